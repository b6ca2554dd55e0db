//! csi-sanity. Each of its cases is a test here, which passes on all five clouds or is skipped for
//! a reason below.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    process::Command,
    sync::{Arc, LazyLock},
};

use diskmoor_tests::skipped;
use libtest_mimic::Trial;
use serde_json::Value;

use crate::{CLOUDS, service::Service};

const NO_SNAPSHOTS: &str = "the service takes no snapshots";
const NO_VOLUME: &str =
    "it begins with CreateVolume; the Go client covers it on a disk that exists";

/// A part of a case's name, which is also a regular expression for itself, and why it is skipped.
const SKIPPED: [(&str, &str); 17] = [
    ("Node Service", "the service does not mount, so it has no Node service"),
    ("GroupController", NO_SNAPSHOTS),
    ("Snapshot", NO_SNAPSHOTS),
    ("CreateVolume", "the service does not provision"),
    ("DeleteVolume", "the service does not provision"),
    ("GetCapacity", "the service does not provision"),
    ("ExpandVolume", "the service does not resize"),
    ("ModifyVolume", "the service does not modify disks"),
    ("ListVolumes check the presence of new volumes", "the service does not provision"),
    ("ListVolumes pagination should detect volumes added", "the service does not provision"),
    ("volume lifecycle should work", "it provisions and mounts"),
    ("volume lifecycle should be idempotent", "it provisions and mounts"),
    ("ValidateVolumeCapabilities should fail when no volume capabilities", NO_VOLUME),
    ("ValidateVolumeCapabilities should return appropriate values", NO_VOLUME),
    ("ControllerPublishVolume should fail when the node does not exist", NO_VOLUME),
    ("ControllerPublishVolume should fail when the volume is already published", NO_VOLUME),
    ("ControllerPublishVolume should fail when publishing more volumes", NO_VOLUME),
];

/// Each case's entry in Ginkgo's report, by name.
type Report = BTreeMap<String, Value>;

fn run(programs: &Path, endpoint: &str, flag: &str) -> Report {
    let dir = tempfile::tempdir().unwrap();
    let mut command = Command::new(programs.join("csi-sanity"));
    command.env_clear().env("TMPDIR", dir.path()).current_dir(dir.path());
    command.args(["--csi.endpoint", endpoint, "--ginkgo.json-report=report.json", flag]);
    let output = command.output().unwrap();
    let report = fs::read(dir.path().join("report.json"));
    let report = report.unwrap_or_else(|_| panic!("csi-sanity left no report: {output:?}"));
    let report: Value = serde_json::from_slice(&report).unwrap();
    let cases = report[0]["SpecReports"].as_array().unwrap().iter();
    cases
        .filter(|case| case["LeafNodeType"] == "It")
        .map(|case| (name(case), case.clone()))
        .collect()
}

fn name(case: &Value) -> String {
    let groups = case["ContainerHierarchyTexts"].as_array().unwrap().iter();
    let words = groups.chain([&case["LeafNodeText"]]).map(|text| text.as_str().unwrap());
    words.collect::<Vec<_>>().join(" ").trim().to_owned()
}

pub(crate) fn trials(programs: &Path) -> Vec<Trial> {
    let cases = run(programs, "unix:///nonexistent/csi.sock", "--ginkgo.dry-run");
    for (part, _) in SKIPPED {
        assert!(cases.keys().any(|name| name.contains(part)), "no case is called {part:?}");
    }
    let programs = programs.to_owned();
    let reports = Arc::new(LazyLock::new(move || {
        let skip = format!("--ginkgo.skip={}", SKIPPED.map(|(part, _)| part).join("|"));
        CLOUDS.map(|cloud| {
            let service = Service::start(cloud, &programs);
            (cloud, run(&programs, &service.endpoint(), &skip))
        })
    }));
    let trial = |name: String| {
        let (title, reports) = (format!("sanity::{name}"), Arc::clone(&reports));
        if let Some((_, reason)) = SKIPPED.iter().find(|(part, _)| name.contains(part)) {
            return skipped(title, reason);
        }
        Trial::test(title, move || {
            for (cloud, report) in reports.iter() {
                let case = &report[&name];
                assert_eq!(case["State"], "passed", "on {cloud}: {}", case["Failure"]["Message"]);
            }
            Ok(())
        })
    };
    cases.into_keys().map(trial).collect()
}
