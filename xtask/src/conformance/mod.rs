//! `cargo xtask conformance`: turns the contract suite's result files into `docs/conformance.md`.

mod page;
mod results;

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};

use crate::support::{target_dir, workspace_root};

const PAGE: &str = "docs/conformance.md";

/// The arguments of `conformance`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder of result files [default: $DISKMOOR_RESULTS, or else target/conformance]
    #[arg(long, value_name = "FOLDER")]
    results: Option<PathBuf>,
    /// Write nothing, and fail if the page is out of date
    #[arg(long)]
    check: bool,
}

/// Runs the command.
pub fn run(args: &Args) -> Result<()> {
    let named = env::var_os("DISKMOOR_RESULTS").filter(|folder| !folder.is_empty());
    let folder = args.results.clone().or(named.map(PathBuf::from));
    let folder = folder.unwrap_or_else(|| target_dir().join("conformance"));
    let cases: Vec<_> = diskmoor_contract::cases().iter().map(|case| case.name()).collect();
    let text = page::render(&cases, &results::load(&folder, &cases)?);

    let path = workspace_root().join(PAGE);
    if args.check {
        let old = fs::read_to_string(&path).with_context(|| format!("cannot read {PAGE}"))?;
        ensure!(old == text, "{PAGE} is out of date: run `cargo xtask conformance`");
        println!("{PAGE} is up to date");
    } else {
        fs::write(&path, text).with_context(|| format!("cannot write {PAGE}"))?;
        println!("wrote {PAGE}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tempfile::TempDir;

    use super::{results::COLUMNS, *};

    const CASES: [&str; 2] = ["c01_first", "c02_second"];

    fn file(provider: &str, backend: &str, second: Value) -> Value {
        let cases = json!({"c01_first": {"outcome": "passed"}, "c02_second": second});
        json!({"version": 1, "provider": provider, "backend": backend, "cases": cases})
    }

    fn write(folder: &TempDir, name: &str, file: &Value) {
        fs::write(folder.path().join(name), file.to_string()).unwrap();
    }

    fn all_passed() -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (provider, backend, _) in COLUMNS {
            let passed = file(provider, backend, json!({"outcome": "passed"}));
            write(&folder, &format!("{provider}.{backend}.json"), &passed);
        }
        folder
    }

    fn complaint(folder: &TempDir) -> String {
        format!("{:#}", results::load(folder.path(), &CASES).unwrap_err())
    }

    #[test]
    fn the_page_has_a_column_for_each_run_and_a_reason_for_each_skip() {
        let folder = all_passed();
        let skipped = json!({"outcome": "skipped", "reason": "no a|b <here>"});
        write(&folder, "aws.moto.json", &file("aws", "moto", skipped.clone()));
        let mut variant = file("aws", "simulator", skipped);
        variant["variant"] = "old".into();
        write(&folder, "aws.simulator.old.json", &variant);
        write(&folder, "other.json", &file("mine", "memory", json!({"outcome": "failed"})));

        let page = page::render(&CASES, &results::load(folder.path(), &CASES).unwrap());
        for line in [
            "| Case | AWS | AWS (old) | GCE | Azure | OpenStack | vSphere | Real OpenStack | moto | vcsim |",
            "| `c02_second` | pass | skip 1 | pass | pass | pass | pass | pass | skip 1 | pass |",
            "| **Passed** | 2 | 1 | 2 | 2 | 2 | 2 | 2 | 1 | 2 |",
            r"| 1 | no a\|b \<here> |",
        ] {
            assert!(page.lines().any(|found| found == line), "{line} is not in\n{page}");
        }
    }

    #[test]
    fn every_failure_and_gap_is_named() {
        let folder = all_passed();
        let failed = json!({"outcome": "failed", "reason": "two holders"});
        write(&folder, "gce.simulator.json", &file("gce", "simulator", failed));
        write(&folder, "aws.moto.json", &file("aws", "moto", json!({"outcome": "skipped"})));
        let mut partial = file("azure", "simulator", Value::Null);
        partial["cases"].as_object_mut().unwrap().remove("c02_second");
        write(&folder, "azure.simulator.json", &partial);
        fs::remove_file(folder.path().join("vsphere.vcsim.json")).unwrap();

        let complaint = complaint(&folder);
        for part in [
            "GCE: c02_second failed: two holders",
            "moto: c02_second was skipped without a reason",
            "Azure: no result for 1 of the cases, such as c02_second",
            "no results for vsphere on vcsim",
        ] {
            assert!(complaint.contains(part), "{part} is not in\n{complaint}");
        }
    }

    #[test]
    fn a_malformed_or_newer_file_is_named() {
        let folder = all_passed();
        write(&folder, "aws.moto.json", &json!({"version": 2, "shape": "new"}));
        assert!(complaint(&folder).contains("aws.moto.json: its version is 2"));
        fs::write(folder.path().join("aws.moto.json"), "{\n oops").unwrap();
        let complaint = complaint(&folder);
        assert!(complaint.contains("aws.moto.json") && complaint.contains("line 2"), "{complaint}");
    }
}
