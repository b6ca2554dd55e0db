//! Python packages, kept away from the system's.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};

use super::{run, target_dir};

/// A virtual environment under the target folder.
#[derive(Debug)]
pub struct Venv(PathBuf);

impl Venv {
    /// The environment called `name`, made anew unless it already has exactly `requirements`.
    pub fn ensure(name: &str, requirements: &[&str]) -> Result<Self> {
        let venv = Self(target_dir().join("venvs").join(name));
        let stamp = venv.0.join("installed.txt");
        // An environment cannot be moved: its scripts hold its path.
        let wanted = format!("{}\n{}\n", venv.0.display(), requirements.join("\n"));
        if fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
            return Ok(venv);
        }
        eprintln!("Installing {} into {}", requirements.join(", "), venv.0.display());
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&venv.0))
            .context("this needs Python 3 with its venv module (Debian: python3-venv)")?;
        let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"];
        run(venv.command("python").args(install).args(requirements))?;
        fs::write(stamp, wanted)?;
        Ok(venv)
    }

    /// One of its programs, such as `python`.
    pub fn command(&self, program: &str) -> Command {
        Command::new(self.0.join("bin").join(program))
    }
}
