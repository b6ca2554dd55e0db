//! Azure's own Python client, against the simulator's Resource Manager front.

use anyhow::Result;

use super::Lab;
use crate::support::{self, Venv};

const CLIENT: &str = "azure-mgmt-compute==39.0.0";

pub(super) fn run(lab: &Lab) -> Result<()> {
    let python = Venv::ensure("azure", &[CLIENT])?.command("python");
    let mut tests = lab.tests()?;
    tests.env("DISKMOOR_AZURE_PYTHON", python.get_program());
    support::run(tests.env("DISKMOOR_AZURE_SCRIPT", lab.files().join("move_disk.py")))
}
