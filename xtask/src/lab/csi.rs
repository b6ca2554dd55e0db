//! csi-sanity, and a client on the official Go bindings, against `diskmoor csi`.

use std::process::Command;

use anyhow::{Result, ensure};

use super::Lab;
use crate::support;

/// A tool of the lab's module, so its go.mod pins the version.
const SANITY: &str = "github.com/kubernetes-csi/csi-test/v5/cmd/csi-sanity";

pub(super) fn run(lab: &Lab) -> Result<()> {
    ensure!(support::has_program("go"), "this lab needs Go: install it from https://go.dev/dl");
    let programs = lab.work_dir()?;
    let mut build = Command::new("go");
    build.current_dir(lab.files()).args(["build", "-buildvcs=false", "-o"]).arg(&programs);
    support::run(build.args(["./client", SANITY]))?;
    support::run(lab.tests()?.env("DISKMOOR_CSI_PROGRAMS", programs))
}
