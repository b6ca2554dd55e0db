//! Answers recorded from the real clouds, which are kept outside the project.

use std::path::{Path, PathBuf};
use std::{env, fs};

use diskmoor_contract::{Step, fail, skip};

const FOLDER_VARIABLE: &str = "DISKMOOR_SAMPLES";

/// One cloud's folder of recorded answers.
#[derive(Clone, Debug)]
pub struct Samples(PathBuf);

impl Samples {
    /// The folder called `cloud` under `DISKMOOR_SAMPLES`. Skips the test if that is not set.
    pub fn of(cloud: &str) -> Step<Self> {
        let Some(root) = env::var_os(FOLDER_VARIABLE).filter(|root| !root.is_empty()) else {
            return skip(format_args!("{FOLDER_VARIABLE} names no folder of recorded answers"));
        };
        let folder = Path::new(&root).join(cloud);
        if !folder.is_dir() {
            return fail(format_args!("{FOLDER_VARIABLE}: {} is no folder", folder.display()));
        }
        Ok(Self(folder))
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The text of one file.
    pub fn text(&self, name: &str) -> Step<String> {
        let path = self.0.join(name);
        fs::read_to_string(&path).or_else(|e| fail(format_args!("{}: {e}", path.display())))
    }

    /// One file, parsed as JSON.
    pub fn json(&self, name: &str) -> Step<serde_json::Value> {
        serde_json::from_str(&self.text(name)?).or_else(|e| fail(format_args!("{name}: {e}")))
    }
}
