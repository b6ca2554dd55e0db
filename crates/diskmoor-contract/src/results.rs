//! The result files from which the conformance table is made.

use std::{collections::BTreeMap, fs, io, path::Path};

use serde_json::{Map, Value, json};

use crate::Outcome;

/// Names the folder for result files.
pub(crate) const FOLDER_VARIABLE: &str = "DISKMOOR_RESULTS";
const VERSION: u32 = 1;

/// The outcomes of one provider on one back end.
#[derive(Debug)]
pub(crate) struct Results<'a> {
    pub(crate) provider: &'a str,
    pub(crate) backend: &'a str,
    pub(crate) variant: Option<&'a str>,
    pub(crate) outcomes: &'a BTreeMap<&'static str, Outcome>,
}

impl Results<'_> {
    /// Writes `PROVIDER.BACKEND.json` or `PROVIDER.BACKEND.VARIANT.json` in `folder`.
    pub(crate) fn write(&self, folder: &Path) -> io::Result<()> {
        let entry = |(name, outcome): (&&str, &Outcome)| {
            ((*name).to_owned(), json!({"outcome": outcome.as_str(), "reason": outcome.reason()}))
        };
        let file = json!({
            "version": VERSION,
            "provider": self.provider,
            "backend": self.backend,
            "variant": self.variant,
            "cases": self.outcomes.iter().map(entry).collect::<Map<String, Value>>(),
        });
        let parts = [Some(self.provider), Some(self.backend), self.variant, Some("json")];
        let name = parts.into_iter().flatten().collect::<Vec<_>>().join(".");
        fs::create_dir_all(folder)?;
        fs::write(folder.join(name.replace(['/', '\\'], "-")), format!("{file:#}\n"))
    }
}
