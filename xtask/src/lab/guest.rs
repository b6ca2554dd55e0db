//! A real Linux guest under QEMU's software emulation, with disks that carry each cloud's serials.

use std::process::Command;

use anyhow::Result;

use super::Lab;
use crate::support::{self, cargo, target_dir};

pub(super) fn run(lab: &Lab) -> Result<()> {
    support::run(&mut cargo("build", &["diskmoor-cli"]))?;
    let mut script = Command::new("python3");
    script.arg("-B").arg(lab.files().join("test_guest.py")).arg("--verbose").args(&lab.test_args);
    script.env("GUEST_WORK", lab.work_dir()?).env("GUEST_AGENT", support::build_node_agent()?);
    support::run(script.env("GUEST_PROGRAM", target_dir().join("debug/diskmoor")))
}
