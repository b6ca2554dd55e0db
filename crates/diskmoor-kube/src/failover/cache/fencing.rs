//! What the cache knows that only fencing needs. Time is an argument.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::{Cache, Entry};
use crate::{
    NodeLimit,
    failover::{decide::LeaseState, fence::marks::Restart},
};

/// No Node or volume gets two restarts in this time.
const RESTART_GAP: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(super) struct Fencing {
    /// Since when, as any silent Node sees it, most other Nodes' Leases have been moving.
    majority_since: Option<Instant>,
    /// When each may next have a restart. It outlasts the Node, whose volumes live on.
    resting: HashMap<Subject, Instant>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Subject {
    Node(String),
    Volume(String),
}

fn subjects<'a>(node: &str, volumes: &'a [String]) -> impl Iterator<Item = Subject> + use<'a> {
    volumes.iter().cloned().map(Subject::Volume).chain([Subject::Node(node.to_owned())])
}

impl Entry {
    pub(in crate::failover) fn is_fenced(&self) -> bool {
        !self.deleted && (self.fence_reserved || self.view.fence.is_fenced())
    }
}

impl Cache {
    /// Whether `holds` for most of the Nodes that have a Lease, not counting one that is silent.
    /// Nodes outside the selector count too, since they share the network.
    fn holds_for_most(&self, holds: impl Fn(&str) -> bool) -> bool {
        let (mut all, mut holding) = (0_usize, 0);
        for (name, _) in self.nodes.iter().filter(|(name, it)| !it.deleted && self.has_lease(name))
        {
            all += 1;
            holding += usize::from(holds(name));
        }
        2 * holding > all.saturating_sub(1)
    }

    /// Called at every tick.
    pub(in crate::failover) fn count_majority(&mut self, now: Instant) {
        let holds = self.holds_for_most(|name| self.lease_state(name, now) == LeaseState::Moving);
        self.fencing.majority_since = self.fencing.majority_since.or(Some(now)).filter(|_| holds);
    }

    pub(in crate::failover) fn majority_for(&self, now: Instant) -> Option<Duration> {
        self.fencing.majority_since.map(|since| now - since)
    }

    /// Whether most other Leases have been renewed since this Node's counted as stalled.
    pub(in crate::failover) fn is_outlived(&self, name: &str) -> bool {
        let stalled = self.last_renewal(name).and_then(|last| last.checked_add(self.stall_after));
        stalled.is_some() && self.holds_for_most(|other| self.last_renewal(other) > stalled)
    }

    /// For how long the Lease has stood still while the machine was neither off nor starting. So a
    /// machine that has just been started gets the full wait to boot in.
    pub(in crate::failover) fn hung_for(&self, name: &str, now: Instant) -> Option<Duration> {
        let on_since = self.nodes.get(name)?.evidence.on_since()?;
        Some(self.silence(name, now).min(now - on_since))
    }

    /// Whether another Node names this one's instance, as when a machine has joined again under a
    /// new name. The old Node's silence then says nothing about the machine.
    pub(in crate::failover) fn shares_instance(&self, name: &str) -> bool {
        let Some(own) = self.nodes.get(name) else { return false };
        let (stated, known) = (own.view.ids.stated(), own.evidence.identity());
        let is_same = |other: &Entry| {
            (stated.is_some() && other.view.ids.stated() == stated)
                || known.zip(other.evidence.identity()).is_some_and(|(a, b)| a.is_of_same(b))
        };
        self.nodes.iter().any(|(other, it)| other != name && !it.deleted && is_same(it))
    }

    pub(in crate::failover) fn has_room_to_fence(&self, name: &str, limit: NodeLimit) -> bool {
        let count = |is: fn(&Entry) -> bool| self.nodes.values().filter(|it| is(it)).count();
        self.nodes.get(name).is_some_and(Entry::is_fenced)
            || count(Entry::is_fenced) < limit.of(count(|it| it.view.selected && !it.deleted))
    }

    pub(in crate::failover) fn reserve_fence(&mut self, name: &str, is_reserved: bool) {
        if let Some(entry) = self.nodes.get_mut(name) {
            entry.fence_reserved = is_reserved;
        }
    }

    pub(in crate::failover) fn saw_restart(&mut self, node: &str, restart: &Restart, now: Instant) {
        let ends = now + RESTART_GAP.saturating_sub(restart.age());
        for subject in subjects(node, &restart.volumes) {
            let known = self.fencing.resting.entry(subject).or_insert(ends);
            *known = ends.max(*known);
        }
        self.fencing.resting.retain(|_, ends| *ends > now);
    }

    pub(in crate::failover) fn restarted_lately(
        &self,
        node: &str,
        volumes: &[String],
        now: Instant,
    ) -> bool {
        subjects(node, volumes).any(|it| self.fencing.resting.get(&it).is_some_and(|at| *at > now))
    }
}
