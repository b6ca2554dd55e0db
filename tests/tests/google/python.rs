//! The lab's scripts.

use std::{
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use diskmoor_tests::lab_variable;
use serde_json::Value;

pub(crate) struct Python {
    program: String,
    scripts: PathBuf,
}

impl Python {
    pub(crate) fn of_lab() -> Result<Self, String> {
        Ok(Self {
            program: lab_variable("google", "DISKMOOR_GOOGLE_PYTHON")?,
            scripts: lab_variable("google", "DISKMOOR_GOOGLE_SCRIPTS")?.into(),
        })
    }

    /// Runs a script, which reads all of its input before it prints, with none of the user's
    /// variables.
    pub(crate) fn run(&self, script: &str, input: &Value) -> Value {
        let mut command = Command::new(&self.program);
        command.env_clear().arg(self.scripts.join(script));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{script} failed ({})", output.status);
        serde_json::from_slice(&output.stdout).unwrap()
    }
}
