//! Debian's Pacemaker fencer, with `fence_diskmoor` as its agent, on five simulated clouds.

use std::process::Command;

use anyhow::Result;

use super::Lab;
use crate::support::{self, cargo, target_dir};

pub(super) fn run(lab: &Lab) -> Result<()> {
    support::run(&mut cargo("build", &["diskmoor-cli"]))?;
    let mut script = Command::new("bash");
    script.arg(lab.files().join("lab.sh")).arg(lab.work_dir()?);
    support::run(script.arg(target_dir().join("debug/diskmoor")).args(&lab.test_args))
}
