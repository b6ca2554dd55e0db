//! A run's figures, and the evidence for each violation.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use diskmoor_sim::unstable::{Event, Phase};

use super::{
    call::{Ended, Outcome, Time},
    judge::{Finding, Judge, Kind},
    run::Run,
};
use crate::report::{Row, Rows};

const MOST_FAILED_PERCENT: f64 = 5.0;
const FEWEST_FAULTS_PERCENT: f64 = 15.0;
const VIOLATIONS_SHOWN: usize = 5;

const FINDINGS: [(Kind, &str); 11] = [
    (Kind::TwoRunningHolders, "a disk with two running holders"),
    (Kind::TwoHolders, "any other second holder"),
    (Kind::UntrueChange, "an attach or detach untruly reported"),
    (Kind::UntrueAnswer, "an untrue answer to a question"),
    (Kind::BystanderDetached, "a bystander detached"),
    (Kind::UnaskedChange, "a change that no call wanted"),
    (Kind::Endangered, "a request that risks data"),
    (Kind::RaceForStoppedVm, "two clients raced for a stopped VM"),
    (Kind::UnseenAttach, "the other client's attach was not yet shown"),
    (Kind::OwnChangeInDoubt, "a change in doubt counted as attached"),
    (Kind::LastingDoubt, "the same, over a minute after its call"),
];

/// Judges `run`. Says on standard error what was violated, and why calls failed.
///
/// Figures that depend on the machine's speed have a target only if `is_timed`.
pub(super) fn rows(run: &Run, is_timed: bool) -> Result<Vec<Row>> {
    let most_failed = is_timed.then_some(MOST_FAILED_PERCENT);
    let Run { history, calls, .. } = run;
    let judge = Judge::new(history, calls);
    let findings = judge.findings();
    let possible: Vec<_> = calls.iter().filter(|call| judge.could_succeed(call)).collect();
    let violations = findings.iter().filter(|finding| finding.kind.is_violation());
    violations.take(VIOLATIONS_SHOWN).for_each(|violation| explain(violation, run));
    explain_failures(&possible, run);

    let abandoned = calls.iter().filter(|call| matches!(call.outcome, Outcome::Abandoned));
    let steps = history.links.values().flat_map(|timeline| timeline.windows(2));
    let changes = steps.filter(|step| {
        let ends = (step[0].1, step[1].1);
        matches!(
            ends,
            (Some(Phase::Attaching), Some(Phase::Attached)) | (Some(Phase::Detaching), None)
        )
    });
    let power_changes =
        history.events.iter().filter(|(_, event)| matches!(event, Event::Power(..)));
    let faulty = 100.0 * run.faulty_requests as f64 / run.requests as f64;
    let changes = changes.count();
    ensure!(
        changes > 0 && faulty >= FEWEST_FAULTS_PERCENT,
        "the run shows nothing: {changes} changes were made, and {faulty:.0}% of requests met a fault"
    );
    let mut times: Vec<_> = calls.iter().map(|call| call.ended - call.began).collect();
    times.sort();
    let percentile = |rank: usize| times[times.len() * rank / 100].as_secs_f64();
    let load = Rows::new("Load", history.cloud)
        .add("calls", calls.len() as f64, None)
        .add("abandoned", abandoned.count() as f64, None)
        .add("attaches and detaches made", changes as f64, None)
        .add("power changes", power_changes.count() as f64, None)
        .add("requests", run.requests as f64, None)
        .add("% that met a fault", faulty, None)
        .add("seconds a call, median", percentile(50), None)
        .add("seconds a call, 99th percentile", percentile(99), None)
        .add("seconds in all", run.took.as_secs_f64().round(), None);

    let changes: Vec<_> =
        possible.iter().copied().filter(|call| call.call.operation.pair().is_some()).collect();
    let success = Rows::new("Could succeed", history.cloud)
        .add("calls", possible.len() as f64, None)
        .add("% that failed", failed_percent(&possible), most_failed)
        .add("attach and detach calls", changes.len() as f64, None)
        .add("% of those that failed", failed_percent(&changes), most_failed);

    let found = FINDINGS.into_iter().flat_map(|(kind, figure)| {
        let count = findings.iter().filter(|finding| finding.kind == kind).count() as f64;
        let section = if kind.is_violation() { "Violations" } else { "Corners" };
        let is_forbidden = kind.is_violation() || (kind == Kind::LastingDoubt && is_timed);
        Rows::new(section, history.cloud).add(figure, count, is_forbidden.then_some(0.0)).rows
    });
    Ok(load.rows.into_iter().chain(success.rows).chain(found).collect())
}

fn failed_percent(calls: &[&Ended]) -> f64 {
    100.0 * calls.iter().filter(|call| !call.succeeded()).count() as f64 / calls.len() as f64
}

/// Prints the finding, with all that happened to its disk in the minute before.
fn explain(finding: &Finding, run: &Run) {
    let Finding { kind, at, disk, text } = finding;
    eprintln!("{}: {kind:?} at {at:.3?}: {text}", run.history.cloud);
    let Some(disk) = disk else { return };
    let mut lines = Vec::new();
    for pair in run.history.pairs_of(disk) {
        let steps = run.history.links[pair].iter();
        lines.extend(steps.map(|(at, phase)| (*at, format!("{phase:?} on {}", pair.instance))));
    }
    for Ended { call, began, ended, outcome, .. } in &run.calls {
        if call.operation.pair().is_some_and(|pair| pair.disk == *disk) {
            let (client, operation) = (call.client, &call.operation);
            let line = format!("client {client}, until {ended:.3?}: {operation:?}: {outcome:?}");
            lines.push((*began, line));
        }
    }
    lines.sort();
    let shown = at.saturating_sub(Time::from_secs(60))..*at + Time::from_secs(5);
    for (at, line) in lines.iter().filter(|(at, _)| shown.contains(at)) {
        eprintln!("    {at:.3?} {line}");
    }
}

fn explain_failures(possible: &[&Ended], run: &Run) {
    let mut by_kind = BTreeMap::new();
    for call in possible {
        if let Outcome::Failed { kind, message, .. } = &call.outcome {
            by_kind.entry(kind).or_insert((0, message)).0 += 1;
        }
    }
    for (kind, (count, example)) in by_kind {
        eprintln!("{}: {count} failed as {kind}, such as: {example}", run.history.cloud);
    }
}
