//! `diskmoor check`, on the simulator.

use std::{
    io::{BufRead, BufReader},
    process::Child,
};

use diskmoor_sim::{
    Cloud,
    unstable::{Class, Effect, Hold, Rule},
};
use diskmoor_tests::{Outcome, live_check};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::simulated::Simulated;

pub(crate) fn check_passes_and_leaves_the_disk_free(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    live_check(&sim.cli, cloud.as_str(), &sim.first, &sim.second, &sim.disk);
    assert_free(&sim);
    assert!(sim.with(|stage| stage.world.record.held_twice.is_empty()));
}

pub(crate) fn check_frees_the_disk_after_ctrl_c(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let child = interrupted_in_mid_attach(&sim);
    sim.with(|stage| stage.world.release());
    let report = ended(child).expect_status(130).json();
    assert_eq!(report["restored"], true, "{report}");
    assert_eq!(last_reason(&report), "interrupted");
    assert_free(&sim);
}

#[test]
fn a_second_ctrl_c_leaves_at_once_and_names_what_may_have_happened() {
    let sim = Simulated::start(Cloud::Gce);
    let child = interrupted_in_mid_attach(&sim);
    interrupt(&child);
    let error = ended(child).expect_status(130).json()["error"].take();
    assert_eq!(error["may_have_happened"], true, "{error}");
}

#[test]
fn by_default_it_prints_a_table_and_writes_nothing() {
    let sim = Simulated::start(Cloud::Gce);
    let table = sim.inferring.run(&["check", &sim.first, &sim.second, &sim.disk]).expect_status(0);
    let row = |name: &str| {
        let line = table.stdout.lines().find(|line| line.starts_with(name)).unwrap();
        line.split_whitespace().skip(1).take(2).collect::<Vec<_>>()
    };
    assert_eq!(row("CASE"), ["RESULT", "TIME"]);
    assert!(matches!(row("c01_")[..], ["passed", time] if time.ends_with('s')), "{table:#?}");
    assert_eq!(row("c06_"), ["skipped", "-"]);
    assert!(table.stdout.contains(" 0 failed, ") && table.stdout.contains("--write"));
    assert_eq!(sim.with(|stage| stage.log.counts.writes), 0);
}

#[test]
fn a_failed_case_fails_the_check_and_the_disk_is_freed() {
    let sim = Simulated::start(Cloud::Gce);
    sim.with(|stage| stage.world.hold(Hold::BeforeFinish));
    let child = sim.cli.command(&writing(&sim)).spawn().unwrap();
    sim.until(|stage| stage.world.link(&sim.first, &sim.disk).is_some());
    // The case attaches, and then finds that the other instance has gone.
    sim.simulator.delete_instance(&sim.second).unwrap();
    sim.with(|stage| stage.world.release());
    let report = ended(child).expect_status(1).json();
    assert!(report["failed"].as_u64() > Some(0) && report["passed"].as_u64() > Some(0), "{report}");
    assert_eq!(report["restored"], true, "{report}");
    assert_free(&sim);
}

#[test]
fn a_disk_that_cannot_be_freed_is_told_with_the_command_that_frees_it() {
    let sim = Simulated::start(Cloud::Gce);
    sim.with(|stage| stage.world.hold(Hold::BeforeFinish));
    let child = sim.cli.command(&writing(&sim)).spawn().unwrap();
    sim.until(|stage| stage.world.link(&sim.first, &sim.disk).is_some());
    sim.with(|stage| {
        stage.faults.inject(Rule::new(Effect::Deny).on(Class::Write));
        stage.world.release();
    });
    let outcome = ended(child).expect_status(1);
    let report = outcome.json();
    assert_eq!(report["restored"], false, "{report}");
    assert_eq!(report["error"]["kind"], "denied", "{report}");
    assert_eq!(last_reason(&report), "the disk is not free");
    assert!(outcome.stderr.contains(&format!("diskmoor detach {} {}", sim.first, sim.disk)));
}

fn writing(sim: &Simulated) -> [&str; 6] {
    ["check", &sim.first, &sim.second, &sim.disk, "--write", "--json"]
}

/// A check that has had one Ctrl-C, and is freeing a disk whose attach the cloud still holds.
fn interrupted_in_mid_attach(sim: &Simulated) -> Child {
    sim.with(|stage| stage.world.hold(Hold::BeforeFinish));
    let mut child = sim.cli.command(&writing(sim)).spawn().unwrap();
    sim.until(|stage| stage.world.link(&sim.first, &sim.disk).is_some());
    interrupt(&child);
    let mut notes = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(notes.any(|line| line.unwrap().starts_with("Freeing the disk")));
    child
}

fn interrupt(child: &Child) {
    kill_process(Pid::from_child(child), Signal::INT).unwrap();
}

fn ended(child: Child) -> Outcome {
    Outcome::new(&["check"], &child.wait_with_output().unwrap())
}

fn last_reason(report: &Value) -> &Value {
    &report["cases"].as_array().unwrap().last().unwrap()["reason"]
}

#[track_caller]
fn assert_free(sim: &Simulated) {
    sim.with(|stage| {
        assert!(stage.world.disk(&sim.disk).unwrap().links.is_empty());
        assert_eq!(stage.world.unfinished().count(), 0);
    });
}
