//! Reads the result files, and refuses a failure or a gap.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

const VERSION: u32 = 1;

/// The runs that the table must have: provider, back end and heading.
pub(super) const COLUMNS: [(&str, &str, &str); 8] = [
    ("aws", "simulator", "AWS"),
    ("gce", "simulator", "GCE"),
    ("azure", "simulator", "Azure"),
    ("openstack", "simulator", "OpenStack"),
    ("vsphere", "simulator", "vSphere"),
    ("openstack", "openstack", "Real OpenStack"),
    ("aws", "moto", "moto"),
    ("vsphere", "vcsim", "vcsim"),
];

/// One run in which no case failed.
#[derive(Debug)]
pub(super) struct Column {
    pub(super) heading: String,
    /// Why each skipped case was skipped. All others passed.
    pub(super) skips: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct File {
    provider: String,
    backend: String,
    variant: Option<String>,
    cases: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    outcome: Outcome,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Passed,
    Failed,
    Skipped,
}

/// Each of [`COLUMNS`], followed by its variants. Other providers' files are left out.
pub(super) fn load(folder: &Path, cases: &[&str]) -> Result<Vec<Column>> {
    let mut files = Vec::new();
    let listing = fs::read_dir(folder).with_context(|| {
        format!(
            "cannot read {}: run the tests and labs with DISKMOOR_RESULTS set",
            folder.display()
        )
    })?;
    for entry in listing {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            files.push(read(&path).with_context(|| format!("cannot read {}", path.display()))?);
        }
    }
    files.sort_by(|one, other| one.variant.cmp(&other.variant));

    let (mut columns, mut problems) = (Vec::new(), Vec::new());
    for (provider, backend, heading) in COLUMNS {
        let before = columns.len();
        for file in files.iter().filter(|f| f.provider == provider && f.backend == backend) {
            let heading = match &file.variant {
                Some(variant) => format!("{heading} ({variant})"),
                None => heading.to_owned(),
            };
            columns.push(column(heading, file, cases, &mut problems));
        }
        if columns.len() == before {
            problems.push(format!("there are no results for {provider} on {backend}"));
        }
    }
    ensure!(problems.is_empty(), "in {}:\n  {}", folder.display(), problems.join("\n  "));
    Ok(columns)
}

fn read(path: &Path) -> Result<File> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let text = fs::read_to_string(path)?;
    let Versioned { version } = serde_json::from_str(&text)?;
    ensure!(version == VERSION, "its version is {version}, and this xtask reads {VERSION}");
    Ok(serde_json::from_str(&text)?)
}

fn column(heading: String, file: &File, cases: &[&str], problems: &mut Vec<String>) -> Column {
    let (mut skips, mut missing) = (BTreeMap::new(), Vec::new());
    for &case in cases {
        let Some(Entry { outcome, reason }) = file.cases.get(case) else {
            missing.push(case);
            continue;
        };
        match (outcome, reason.as_deref().unwrap_or_default().trim()) {
            (Outcome::Passed, _) => {}
            (Outcome::Failed, why) => problems.push(format!("{heading}: {case} failed: {why}")),
            (Outcome::Skipped, "") => {
                problems.push(format!("{heading}: {case} was skipped without a reason"));
            }
            (Outcome::Skipped, why) => drop(skips.insert(case.to_owned(), why.to_owned())),
        }
    }
    if let Some(first) = missing.first() {
        let count = missing.len();
        problems.push(format!("{heading}: no result for {count} of the cases, such as {first}"));
    }
    if !skips.is_empty() && skips.len() == cases.len() {
        problems.push(format!("{heading}: every case was skipped, so the back end never ran"));
    }
    Column { heading, skips }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_the_first_release_opens_whole() {
        let path = crate::support::workspace_root().join("tests/stored/0.1.0/results.json");
        let (file, mut problems) = (read(&path).unwrap(), Vec::new());
        let cases = ["c01_a_live_instance_exists", "c03_a_lost_host_is_unknown"];
        let skips = column(String::new(), &file, &cases, &mut problems).skips;
        assert_eq!((&*file.provider, &*file.backend, problems), ("mine", "memory", Vec::new()));
        assert_eq!(skips, [(cases[1].to_owned(), "this cloud has no hosts".to_owned())].into());
    }
}
