//! The invariants. They are checked before anything that they depend on changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use diskmoor_contract::memory::{Action, MemoryCloud, Write};
use diskmoor_core::{DiskId, InstanceId, PowerState, Presence};
use tokio::time::Instant;

use super::agent::Agent;
use crate::{Event, EventKind, Grounds};

pub(super) const ROUND_TRIP: Duration = Duration::from_millis(60);

#[derive(Debug)]
pub(super) struct Judge {
    pub(super) cloud: MemoryCloud,
    pub(super) agents: Vec<Agent>,
    pub(super) exclusive: Vec<DiskId>,
    pub(super) shared: DiskId,
    /// Those of the exclusive disks that must never be on two nodes.
    pub(super) group: Vec<DiskId>,
    /// An instance that does its own attaching.
    pub(super) independent: InstanceId,
    pub(super) override_after: Option<Duration>,
    /// When each node's record last stopped saying that it is healthy.
    pub(super) unhealthy_since: BTreeMap<InstanceId, Instant>,
    /// What this run of the reconciler has attached and not seen leave.
    pub(super) attached: BTreeSet<(DiskId, InstanceId)>,
    /// Detaches that the policy allows.
    pub(super) overridden: BTreeSet<(DiskId, InstanceId)>,
    /// When each node's record last came to say that it is healthy.
    pub(super) healthy_since: BTreeMap<InstanceId, Instant>,
    pub(super) fence_after: Option<Duration>,
    pub(super) removed_since: BTreeMap<InstanceId, Instant>,
    /// The nodes that count against the limit of one.
    pub(super) fenced: BTreeSet<InstanceId>,
    /// Only the latest power-off gave its node that place.
    pub(super) is_first_try: bool,
    pub(super) began: Instant,
    pub(super) log: Vec<String>,
    pub(super) broken: Option<String>,
}

impl Judge {
    pub(super) fn note(&mut self, what: impl std::fmt::Display) {
        self.log.push(format!("{:>9.3} {what}", self.began.elapsed().as_secs_f64()));
    }

    pub(super) fn break_invariant(&mut self, why: String) {
        self.note(format_args!("BROKEN: {why}"));
        self.broken.get_or_insert(why);
    }

    fn agent(&mut self, id: &InstanceId) -> Option<&mut Agent> {
        self.agents.iter_mut().find(|agent| agent.id == *id)
    }

    /// Judges what the cloud has seen since the last call.
    pub(super) fn check(&mut self) {
        for write in self.cloud.take_writes() {
            let Write { action, instance, disk, accepted, .. } = &write;
            self.note(format_args!("cloud: {action:?} {disk} on {instance}, accepted: {accepted}"));
            if let Some(why) = self.fault_in(&write) {
                self.break_invariant(format!("{action:?} of {disk} on {instance} {why}"));
            }
        }
        self.check_power();
        if let Some(disk) = self.exclusive.iter().find(|disk| self.cloud.holders(disk).len() > 1) {
            self.break_invariant(format!("{disk} has two holders"));
        }
    }

    fn fault_in(&mut self, write: &Write) -> Option<&'static str> {
        let disk = &write.disk;
        if !self.exclusive.contains(disk) && *disk != self.shared {
            return Some("touches a disk that is not managed");
        }
        if write.instance == self.independent {
            return Some("touches a node that does its own attaching");
        }
        if write.action == Action::Attach || !write.accepted {
            return None;
        }
        let recovered =
            self.healthy_since.get(&write.instance).is_some_and(|at| write.at > *at + ROUND_TRIP);
        let overridden =
            !recovered && self.overridden.contains(&(disk.clone(), write.instance.clone()));
        let agent = self.agent(&write.instance)?;
        // Started after the last read of its power, which no one can rule out.
        let raced = write.at <= agent.started + ROUND_TRIP;
        let can_write =
            matches!(write.power, Presence::Present(power) if power != PowerState::Stopped);
        if agent.sent.as_ref().is_some_and(|list| list.disks.contains_key(disk)) {
            return Some("while it is published there");
        }
        let was_mounted = agent.mounts.remove(disk);
        (was_mounted && can_write && !raced && !overridden).then_some("while it is mounted there")
    }

    pub(super) fn hear(&mut self, event: Event) {
        self.check();
        self.note(&event);
        let Some(node) = event.node else { return };
        let Some(disk) = event.disk else {
            self.hear_of_fence(&node, &event.kind);
            if let (EventKind::Published(list), Some(agent)) = (event.kind, self.agent(&node)) {
                agent.sent = Some(list);
            }
            return;
        };
        let pair = (disk.clone(), node.clone());
        match event.kind {
            EventKind::Attaching if disk != self.shared => {
                let elsewhere = self.attached.iter().find(|(of, on)| *of == disk && *on != node);
                if let Some((_, holder)) = elsewhere {
                    let why = format!("attaching {disk} while it is still attached to {holder}");
                    self.break_invariant(why);
                }
                let splits =
                    |(of, on): &(DiskId, InstanceId)| self.group.contains(of) && *on != node;
                if self.group.contains(&disk) && self.attached.iter().any(splits) {
                    self.break_invariant(format!("attaching {disk} to {node} splits its group"));
                }
            }
            EventKind::Attached => {
                self.overridden.remove(&pair);
                self.attached.insert(pair);
            }
            EventKind::Detached | EventKind::Lost => {
                self.overridden.remove(&pair);
                self.attached.remove(&pair);
            }
            EventKind::Detaching(Grounds::Overridden) => {
                let waited = self.unhealthy_since.get(&node).map(Instant::elapsed);
                if waited.zip(self.override_after).is_none_or(|(waited, wait)| waited < wait) {
                    self.break_invariant(format!("the report of {node} is overridden too soon"));
                }
                self.overridden.insert(pair);
            }
            _ => {}
        }
    }
}
