//! One vcsim, and the commands of its launcher in `xtask/labs/vcsim`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    sync::{Mutex, PoisonError},
};

use diskmoor_contract::{Step, fail, skip};
use diskmoor_tests::lab_variable;
use serde_json::Value;
use tempfile::TempDir;

#[derive(Debug)]
pub(crate) struct Vcsim {
    process: Mutex<(Child, BufReader<ChildStdout>)>,
    about: Value,
    /// Holds its datastores.
    pub(crate) folder: TempDir,
}

impl Vcsim {
    pub(crate) fn start() -> Step<Self> {
        let program = lab_variable("vcsim", "DISKMOOR_VCSIM").or_else(skip)?;
        let folder = tempfile::tempdir()?;
        let mut command = Command::new(program);
        command.env("TMPDIR", folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let mut output = BufReader::new(child.stdout.take().expect("it is piped"));
        let about = read_line(&mut output)?;
        Ok(Self { process: Mutex::new((child, output)), about, folder })
    }

    /// Its `origin`, `user`, `password`, `ca` or `thumbprint`.
    pub(crate) fn about(&self, key: &str) -> &str {
        self.about[key].as_str().expect("the launcher says so")
    }

    pub(crate) fn ask(&self, command: &Value) -> Step<Value> {
        let (child, output) = &mut *self.process.lock().unwrap_or_else(PoisonError::into_inner);
        writeln!(child.stdin.as_ref().expect("it is piped"), "{command}")?;
        let mut answer = read_line(output)?;
        match answer["error"].as_str() {
            Some(error) => fail(format_args!("vcsim refused {command}: {error}")),
            None => Ok(answer["result"].take()),
        }
    }
}

fn read_line(output: &mut impl BufRead) -> Step<Value> {
    let mut line = String::new();
    if output.read_line(&mut line)? == 0 {
        return fail("vcsim ended");
    }
    Ok(serde_json::from_str(&line)?)
}

impl Drop for Vcsim {
    fn drop(&mut self) {
        // Waiting closes its input, on which it ends.
        let _ = self.process.get_mut().unwrap_or_else(PoisonError::into_inner).0.wait();
    }
}
