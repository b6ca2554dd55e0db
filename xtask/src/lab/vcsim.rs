//! vcsim, VMware's own simulator of vCenter, built from the govmomi module.

use std::process::Command;

use anyhow::{Result, ensure};

use super::Lab;
use crate::support;

pub(super) fn run(lab: &Lab) -> Result<()> {
    ensure!(
        support::has_program("go"),
        "vcsim is built with Go: install it from https://go.dev/dl"
    );
    let launcher = lab.work_dir()?.join("vcsim");
    let mut build = Command::new("go");
    build.current_dir(lab.files()).env("CGO_ENABLED", "0");
    support::run(build.args(["build", "-buildvcs=false", "-o"]).arg(&launcher))?;
    // Each test starts a vcsim of its own, which ends when the test closes its input.
    support::run(lab.tests()?.env("DISKMOOR_VCSIM", launcher))
}
