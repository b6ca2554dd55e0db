//! What each metric means, the series that exist from the start, and the timing of failovers.

use std::{collections::HashMap, time::Duration};

use diskmoor_core::{PowerState, Presence};
use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram};
use tokio::time::Instant;

use super::{cache::Cache, decide::LeaseState, events::reasons};

const DURATION: &str = "diskmoor_failover_duration_seconds";
const EVENTS: &str = "diskmoor_failover_events_total";
const CLOUD_CHECKS: &str = "diskmoor_failover_cloud_checks_total";
const ERRORS: &str = "diskmoor_failover_errors_total";

const GAUGES: [(&str, &str); 6] = [
    ("diskmoor_failover_cannot_work", "1 while this cause keeps the controller from working"),
    ("diskmoor_failover_protected_nodes", "Nodes that would be failed over if they went off"),
    ("diskmoor_failover_unprotected_nodes", "Selected Nodes that would not be, by reason"),
    ("diskmoor_failover_leader", "1 on the replica that may write"),
    ("diskmoor_failover_watching", "1 while every watch is up"),
    ("diskmoor_failover_nodes", "Nodes in each state. A Node can be in several"),
];

/// Creates every counter at zero. Prometheus cannot see the increase that creates a series, and
/// the first failover may be the only one.
pub(super) fn start() {
    for (name, meaning) in GAUGES {
        describe_gauge!(name, meaning);
    }
    describe_counter!(EVENTS, "Events on Nodes and pods, by reason");
    describe_counter!(CLOUD_CHECKS, "Questions to the cloud about a Node that is silent or out");
    describe_counter!(ERRORS, "Failures, by the work in which they happened");
    describe_histogram!(DURATION, "From a Node's last Lease renewal until its volumes have left");

    for reason in reasons() {
        counter!(EVENTS, "reason" => reason).increment(0);
    }
    let powers = [
        PowerState::Running,
        PowerState::Starting,
        PowerState::Stopping,
        PowerState::Stopped,
        PowerState::Suspended,
        PowerState::Unknown,
    ];
    let answers = powers.map(Presence::Present).into_iter().chain([Presence::Gone]);
    for answer in answers.map(|answer| answer.to_string()).chain(["error".to_owned()]) {
        counter!(CLOUD_CHECKS, "answer" => answer).increment(0);
    }
    for work in ["watch", "election", "step", "annotation", "event"] {
        counter!(ERRORS, "in" => work).increment(0);
    }
    drop(histogram!(DURATION));
}

/// The silent Nodes whose volumes have yet to leave. A standby follows them too, so that it can
/// time a failover that it takes over.
#[derive(Debug, Default)]
pub(super) struct Outages(HashMap<String, Outage>);

#[derive(Debug)]
struct Outage {
    began: Instant,
    /// We have seen our taint on the Node, or on its stand-in.
    taken_out: bool,
    has_volumes: bool,
}

impl Outages {
    /// Updates the gauges, and on the leader records each failover that has ended.
    pub(super) fn report(&mut self, cache: &Cache, leads: bool, now: Instant) {
        let ended = if cache.is_current() { self.follow(cache, now) } else { Vec::new() };
        for (node, took) in ended.into_iter().filter(|_| leads) {
            histogram!(DURATION).record(took);
            let seconds = took.as_secs_f32();
            tracing::info!(node, seconds, "the Node's volumes have left it");
        }
        for (state, taken_out) in [("holding_volumes", false), ("failing_over", true)] {
            let waiting = self.0.values().filter(|it| it.has_volumes && it.taken_out == taken_out);
            gauge!("diskmoor_failover_nodes", "state" => state).set(waiting.count() as f64);
        }
    }

    /// Gives each Node whose failover has just ended, with the time that it took.
    fn follow(&mut self, cache: &Cache, now: Instant) -> Vec<(String, Duration)> {
        let is_silent = |name: &str| cache.lease_state(name, now) == LeaseState::Stalled;
        let mut suspects = cache.nodes.iter().filter(|(name, entry)| {
            entry.view.taint.record().is_some() || (entry.view.is_managed() && is_silent(name))
        });
        let first = suspects.next();
        if first.is_none() && self.0.is_empty() {
            return Vec::new();
        }
        let holders = cache.nodes_with_attachments();
        for (name, entry) in first.into_iter().chain(suspects) {
            if holders.contains(name.as_str()) && !self.0.contains_key(name) {
                let began = cache.last_renewal(name).unwrap_or(entry.first_seen);
                self.0.insert(name.clone(), Outage { began, taken_out: false, has_volumes: true });
            }
        }

        let mut ended = Vec::new();
        self.0.retain(|name, outage| {
            let entry = cache.nodes.get(name);
            let is_tainted = entry.is_some_and(|entry| entry.view.taint.record().is_some());
            outage.taken_out |= is_tainted;
            outage.has_volumes = holders.contains(name.as_str());
            if outage.taken_out && !outage.has_volumes {
                ended.push((name.clone(), now - outage.began));
                return false;
            }
            match entry {
                // A Node with no volume left stays, since its taint may be yet to show in the watch.
                Some(entry) => {
                    let is_back = cache.lease_state(name, now) == LeaseState::Moving;
                    is_tainted || (entry.view.is_managed() && !is_back)
                }
                None => outage.has_volumes,
            }
        });
        ended
    }
}
