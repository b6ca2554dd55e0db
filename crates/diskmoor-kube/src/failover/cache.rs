//! What the watches have shown, trimmed to what decisions need. Time is an argument.

mod fencing;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use tokio::time::Instant;

use self::fencing::Fencing;
use super::{
    decide::{LeaseState, Workload},
    evidence::Evidence,
    stand_in::StandIns,
    view::NodeView,
};
use crate::{
    NodeLimit,
    identity::Identity,
    lookup::{Answer, NoAnswer},
    machine_ids::MachineIds,
    wire,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Watch {
    Nodes,
    Leases,
    Attachments,
}

/// The limit counts the two groups apart, so that Nodes with no volume never block one that has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Group {
    WithVolumes,
    Empty,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) view: NodeView,
    /// The Node has been deleted, and `view` is how it last looked.
    pub(super) deleted: bool,
    pub(super) evidence: Evidence,
    pub(super) stand_ins: StandIns,
    pub(super) first_seen: Instant,
    /// It has been given a place under the limit, and the watch may not show its taint yet.
    reserved: Option<Group>,
    /// The same for a place as a fenced Node.
    fence_reserved: bool,
    /// Its group when we saw someone else's taint appear. That taint has no record to say so.
    group_when_tainted: Option<Group>,
    /// It changed since its last pass began.
    pub(super) changed: bool,
}

impl Entry {
    /// The group in which it holds a place under the limit, if it holds one.
    fn place(&self) -> Option<Group> {
        let tainted = self.view.out.then(|| match self.view.taint.record() {
            Some(record) if record.no_volumes => Group::Empty,
            Some(_) => Group::WithVolumes,
            None => self.group_when_tainted.unwrap_or(Group::WithVolumes),
        });
        self.reserved.or(tainted).or(self.is_fenced().then_some(Group::WithVolumes))
    }
}

#[derive(Debug)]
struct Renewal {
    /// This is only compared with the next one, since the node's clock may be wrong.
    renew_time: Option<String>,
    seen_at: Instant,
    /// We saw `renew_time` replace another, so the kubelet was alive at `seen_at`.
    witnessed: bool,
}

#[derive(Debug)]
pub(super) struct Cache {
    stall_after: Duration,
    pub(super) nodes: BTreeMap<String, Entry>,
    renewals: HashMap<String, Renewal>,
    /// Each VolumeAttachment's Node, and whether it is being deleted.
    attachments: HashMap<String, (String, bool)>,
    /// For each watch, since when it has been unbroken.
    up_since: [Option<Instant>; 3],
    /// When a request for the leader's Lease last failed. If etcd stalls, the watches stay open
    /// while no kubelet can renew, so this is the only sign.
    pub(super) last_outage: Option<Instant>,
    fencing: Fencing,
}

impl Cache {
    pub(super) fn new(stall_after: Duration) -> Self {
        let (nodes, renewals, attachments, up_since, fencing) = Default::default();
        Self { stall_after, nodes, renewals, attachments, up_since, last_outage: None, fencing }
    }

    /// Whether every watch is up.
    pub(super) fn is_current(&self) -> bool {
        self.up_since.iter().all(Option::is_some)
    }

    pub(super) fn is_up(&self, watch: Watch) -> bool {
        self.up_since[watch as usize].is_some()
    }

    pub(super) fn watch_broke(&mut self, watch: Watch) {
        self.up_since[watch as usize] = None;
    }

    pub(super) fn watch_is_up(&mut self, watch: Watch, now: Instant) {
        self.up_since[watch as usize].get_or_insert(now);
    }

    /// A full list has ended, and showed `names`.
    pub(super) fn listed(&mut self, watch: Watch, names: &HashSet<String>, now: Instant) {
        match watch {
            Watch::Nodes => {
                for (_, entry) in self.nodes.iter_mut().filter(|(name, _)| !names.contains(*name)) {
                    if !std::mem::replace(&mut entry.deleted, true) && entry.view.stand_in {
                        entry.stand_ins.changed = Some(now);
                    }
                }
            }
            Watch::Leases => {
                self.renewals
                    .retain(|name, _| names.contains(name) || self.nodes.contains_key(name));
            }
            Watch::Attachments => self.attachments.retain(|name, _| names.contains(name)),
        }
        self.watch_is_up(watch, now);
    }

    pub(super) fn saw_node(&mut self, name: String, view: NodeView, deleted: bool, now: Instant) {
        let before = self.nodes.get(&name).map(|entry| &entry.view);
        let is_new_object = before.is_none_or(|before| before.uid != view.uid);
        let just_tainted = view.out && before.is_some_and(|before| !before.out);
        let has_new_restart =
            before.is_none_or(|before| before.fence.restart != view.fence.restart);
        if let Some(restart) = view.fence.restart.get().filter(|_| has_new_restart) {
            self.saw_restart(&name, restart, now);
        }
        let group = (just_tainted && self.is_current()).then(|| self.group_by_volumes(&name));
        let entry = self.nodes.entry(name).or_insert_with(|| Entry {
            view: NodeView { stored: None, ..view.clone() },
            deleted: false,
            evidence: Evidence::new(now),
            stand_ins: StandIns::default(),
            first_seen: now,
            reserved: None,
            fence_reserved: false,
            group_when_tainted: None,
            changed: true,
        });
        if view.stand_in && (is_new_object || deleted) {
            let count = entry.stand_ins.count + u32::from(is_new_object);
            entry.stand_ins = StandIns { count, changed: Some(now) };
        } else if is_new_object {
            // A Node that registers anew does not inherit the silence of the one that had its name.
            (entry.first_seen, entry.stand_ins) = (now, StandIns::default());
        } else if view.has_kubelet && !view.stand_in {
            entry.stand_ins = StandIns::default();
        }
        if entry.view.ids != view.ids {
            entry.evidence.ids_changed(now);
        }
        if entry.view.stored != view.stored {
            entry.evidence.annotation_changed(view.stored.as_ref());
        }
        entry.changed |= entry.view != view || entry.deleted != deleted;
        entry.reserved = entry.reserved.filter(|_| !view.out);
        entry.fence_reserved &= !view.fence.is_fenced() && !is_new_object;
        entry.group_when_tainted = group.or(entry.group_when_tainted).filter(|_| view.out);
        (entry.view, entry.deleted) = (view, deleted);
    }

    pub(super) fn saw_lease(&mut self, lease: wire::Lease, now: Instant) {
        let (name, renew_time) = (lease.metadata.name, lease.spec.renew_time);
        let before = self.renewals.get(&name);
        if before.is_some_and(|before| before.renew_time == renew_time) {
            return;
        }
        // A change that a list finds after a break may be as old as the break.
        let witnessed = before.is_some() && self.is_up(Watch::Leases);
        let resumed = self.lease_state(&name, now) != LeaseState::Moving;
        if let Some(entry) = self.nodes.get_mut(&name) {
            entry.changed |= resumed;
            entry.evidence.lease_renewed(&entry.view.ids, resumed, now);
        }
        self.renewals.insert(name, Renewal { renew_time, seen_at: now, witnessed });
    }

    /// A Lease is deleted with its Node. That is no sign of life, so its silence goes on counting.
    pub(super) fn lease_deleted(&mut self, name: &str) {
        if !self.nodes.contains_key(name) {
            self.renewals.remove(name);
        }
    }

    pub(super) fn saw_attachment(&mut self, attachment: wire::Attachment, deleted: bool) {
        let wire::Attachment { metadata, spec, .. } = attachment;
        if deleted {
            self.attachments.remove(&metadata.name);
        } else {
            let detaching = metadata.is_terminating();
            self.attachments.insert(metadata.name, (spec.node_name, detaching));
        }
    }

    /// Takes in the cloud's answer about `ids`. Says false if the answer is out of date: the Node
    /// has other IDs by now, or a later question has been answered.
    pub(super) fn saw_answer(
        &mut self,
        name: &str,
        ids: &MachineIds,
        outcome: Result<Answer, NoAnswer>,
        asked_at: Instant,
        now: Instant,
    ) -> bool {
        let lease_moves = self.lease_state(name, now) == LeaseState::Moving;
        let entry = self.nodes.get_mut(name).filter(|entry| entry.view.ids == *ids);
        entry.is_some_and(|entry| entry.evidence.answered(ids, outcome, asked_at, lease_moves))
    }

    /// What is known of the Node's instance.
    pub(super) fn identity(&self, name: &str) -> Option<Identity> {
        self.nodes.get(name)?.evidence.identity().cloned()
    }

    /// Drops a deleted Node, unless it has been created again.
    pub(super) fn forget(&mut self, name: &str) {
        if self.nodes.get(name).is_some_and(|entry| entry.deleted) {
            self.nodes.remove(name);
            self.renewals.remove(name);
        }
    }

    pub(super) fn has_lease(&self, name: &str) -> bool {
        self.renewals.contains_key(name)
    }

    /// When the watch last showed a new renewal time in the Node's Lease.
    pub(super) fn last_renewal(&self, name: &str) -> Option<Instant> {
        self.renewals.get(name).map(|renewal| renewal.seen_at)
    }

    /// For how long we have watched the Lease stand still. A break in the watch starts the count
    /// again, since whatever broke it may have kept the kubelet from renewing too.
    pub(super) fn silence(&self, name: &str, now: Instant) -> Duration {
        let last_sign = match (self.renewals.get(name), self.nodes.get(name)) {
            (Some(renewal), Some(entry)) => Some(renewal.seen_at.max(entry.first_seen)),
            (Some(renewal), None) => Some(renewal.seen_at),
            // A Ready Node with no Lease reports through its status alone.
            (None, Some(entry)) if !entry.view.ready || entry.deleted => Some(entry.first_seen),
            (None, _) => None,
        };
        match (last_sign, self.up_since[Watch::Leases as usize]) {
            (Some(sign), Some(watching)) if self.is_current() => {
                now - sign.max(watching).max(self.last_outage.unwrap_or(watching))
            }
            _ => Duration::ZERO,
        }
    }

    pub(super) fn lease_state(&self, name: &str, now: Instant) -> LeaseState {
        let recent = |last: &Renewal| last.witnessed && now - last.seen_at < self.stall_after;
        if self.silence(name, now) >= self.stall_after {
            LeaseState::Stalled
        } else if self.is_current() && self.renewals.get(name).is_some_and(recent) {
            LeaseState::Moving
        } else {
            LeaseState::Unknown
        }
    }

    /// Whether the last renewal that the watch showed is the one in `lease`.
    pub(super) fn agrees_with(&self, lease: &wire::Lease) -> bool {
        let known = self.renewals.get(&lease.metadata.name);
        known.is_some_and(|known| known.renew_time == lease.spec.renew_time)
    }

    /// Whether a pass could have anything to do.
    pub(super) fn needs_attention(&self, name: &str, entry: &Entry, now: Instant) -> bool {
        entry.deleted
            || entry.reserved.is_some()
            || entry.is_fenced()
            || entry.view.taint.record().is_some()
            || (entry.view.selected && self.lease_state(name, now) == LeaseState::Stalled)
    }

    /// The Node's VolumeAttachments. The counts of pods are left at zero.
    pub(super) fn attachments_on(&self, name: &str) -> Workload {
        let mut workload = Workload::default();
        for (_, detaching) in self.attachments.values().filter(|(node, _)| node == name) {
            workload.attachments += 1;
            workload.held += usize::from(!detaching);
        }
        workload
    }

    pub(super) fn nodes_with_attachments(&self) -> HashSet<&str> {
        self.attachments.values().map(|(node, _)| node.as_str()).collect()
    }

    fn group_by_volumes(&self, name: &str) -> Group {
        // A volume that an in-tree plugin attached has no VolumeAttachment.
        let in_status = self.nodes.get(name).is_some_and(|entry| entry.view.has_volumes);
        let has_volumes = in_status || self.attachments_on(name).attachments > 0;
        if has_volumes { Group::WithVolumes } else { Group::Empty }
    }

    /// The group in which the limit lets this Node be out, if it does. A Node that was out when it
    /// was deleted keeps its place.
    pub(super) fn place_for(&self, name: &str, limit: NodeLimit) -> Option<Group> {
        let entry = self.nodes.get(name)?;
        if let Some(held) = entry.place() {
            return Some(held);
        }
        let group = match entry.view.taint.record() {
            Some(record) if !record.no_volumes => Group::WithVolumes,
            _ => self.group_by_volumes(name),
        };
        let (mut selected, mut out) = (0, 0);
        for other @ Entry { view, .. } in self.nodes.values() {
            selected += usize::from(view.selected);
            // A Node that we took out keeps its place when it loses its labels.
            let counts = view.selected || view.taint.record().is_some() || other.is_fenced();
            out += usize::from(counts && other.place() == Some(group));
        }
        (out < limit.of(selected)).then_some(group)
    }

    pub(super) fn reserve(&mut self, name: &str, place: Option<Group>) {
        if let Some(entry) = self.nodes.get_mut(name) {
            entry.reserved = place;
        }
    }
}

#[cfg(test)]
mod tests;
