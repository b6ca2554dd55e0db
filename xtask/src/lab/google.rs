//! Google's discovery document and Python client, against the GCE provider and the simulator.

use anyhow::Result;

use super::Lab;
use crate::support::{self, Venv};

/// The package holds the Compute discovery document, so this pins that as well.
const CLIENT: &str = "google-api-python-client==2.204.1";

pub(super) fn run(lab: &Lab) -> Result<()> {
    let python = Venv::ensure("google", &[CLIENT])?.command("python");
    let mut tests = lab.tests()?;
    tests.env("DISKMOOR_GOOGLE_PYTHON", python.get_program());
    support::run(tests.env("DISKMOOR_GOOGLE_SCRIPTS", lab.files()))
}
