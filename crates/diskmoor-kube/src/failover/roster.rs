//! What the watches have shown, trimmed to what decisions need. Time is an argument.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use tokio::time::Instant;

use super::decide::{Load, NodeView, Pulse};
use crate::{NodeLimit, wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Feed {
    Nodes,
    Leases,
    Attachments,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) view: NodeView,
    /// Once the Node is deleted: its labels, for a stand-in.
    pub(super) deleted: Option<BTreeMap<String, String>>,
    first_seen: Instant,
    /// It has room under the limit, and the watch may not show its taint yet.
    admitted: bool,
    /// It changed since its last pass began.
    pub(super) changed: bool,
}

#[derive(Debug)]
struct Heartbeat {
    /// Only ever compared: the node's clock may be wrong.
    renew_time: Option<String>,
    since: Instant,
    /// We saw `renew_time` replace another, so the kubelet was alive at `since`.
    witnessed: bool,
}

#[derive(Debug)]
pub(super) struct Roster {
    stall_after: Duration,
    pub(super) nodes: HashMap<String, Entry>,
    heartbeats: HashMap<String, Heartbeat>,
    /// Each VolumeAttachment's node, and whether it is being deleted.
    attachments: HashMap<String, (String, bool)>,
    /// For each feed, since when it has been unbroken.
    up_since: [Option<Instant>; 3],
    /// When the API server last failed us. Watches outlast a stall of etcd, and renewals do not.
    pub(super) last_outage: Option<Instant>,
}

impl Roster {
    pub(super) fn new(stall_after: Duration) -> Self {
        let (nodes, heartbeats, attachments) = Default::default();
        Self { stall_after, nodes, heartbeats, attachments, up_since: [None; 3], last_outage: None }
    }

    pub(super) fn is_current(&self) -> bool {
        self.up_since.iter().all(Option::is_some)
    }

    pub(super) fn feed_broke(&mut self, feed: Feed) {
        self.up_since[feed as usize] = None;
    }

    /// A full list has ended, and showed `names`.
    pub(super) fn feed_listed(&mut self, feed: Feed, names: &HashSet<String>, now: Instant) {
        match feed {
            Feed::Nodes => {
                for (_, entry) in self.nodes.iter_mut().filter(|(name, _)| !names.contains(*name)) {
                    entry.deleted.get_or_insert_default();
                }
            }
            Feed::Leases => {
                self.heartbeats
                    .retain(|name, _| names.contains(name) || self.nodes.contains_key(name));
            }
            Feed::Attachments => self.attachments.retain(|name, _| names.contains(name)),
        }
        self.up_since[feed as usize] = Some(now);
    }

    pub(super) fn saw_node(
        &mut self,
        name: String,
        view: NodeView,
        deleted: Option<BTreeMap<String, String>>,
        now: Instant,
    ) {
        let entry = self.nodes.entry(name).or_insert_with(|| Entry {
            view: view.clone(),
            deleted: None,
            first_seen: now,
            admitted: false,
            changed: true,
        });
        // A Node that registers anew does not inherit the silence of the one that had its name.
        if entry.deleted.is_some() && deleted.is_none() && !view.stand_in {
            entry.first_seen = now;
        }
        entry.changed |= entry.view != view || entry.deleted != deleted;
        entry.admitted &= !view.out;
        (entry.view, entry.deleted) = (view, deleted);
    }

    pub(super) fn saw_lease(&mut self, lease: wire::Lease, now: Instant) {
        let (name, renew_time) = (lease.metadata.name, lease.spec.renew_time);
        let before = self.heartbeats.get(&name);
        if before.is_some_and(|before| before.renew_time == renew_time) {
            return;
        }
        // A change that a list finds after a break may be as old as the break.
        let witnessed = before.is_some() && self.up_since[Feed::Leases as usize].is_some();
        if self.pulse(&name, now) != Pulse::Beating
            && let Some(entry) = self.nodes.get_mut(&name)
        {
            entry.changed = true;
        }
        self.heartbeats.insert(name, Heartbeat { renew_time, since: now, witnessed });
    }

    /// A Lease is deleted with its Node. That is no sign of life, so its clock runs on.
    pub(super) fn lease_deleted(&mut self, name: &str) {
        if !self.nodes.contains_key(name) {
            self.heartbeats.remove(name);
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

    /// Drops a Node, unless it has been created again.
    pub(super) fn forget(&mut self, name: &str) {
        if self.nodes.get(name).is_some_and(|entry| entry.deleted.is_some()) {
            self.nodes.remove(name);
            self.heartbeats.remove(name);
        }
    }

    /// For how long we have watched the Lease stand still. A break in the watch starts the count
    /// again, since whatever broke it may have kept the kubelet from renewing too.
    pub(super) fn silence(&self, name: &str, now: Instant) -> Duration {
        let last_sign = match (self.heartbeats.get(name), self.nodes.get(name)) {
            (Some(heartbeat), Some(entry)) => Some(heartbeat.since.max(entry.first_seen)),
            (Some(heartbeat), None) => Some(heartbeat.since),
            // A Ready Node with no Lease reports through its status alone.
            (None, Some(entry)) if !entry.view.ready || entry.deleted.is_some() => {
                Some(entry.first_seen)
            }
            (None, _) => None,
        };
        match (last_sign, self.up_since[Feed::Leases as usize]) {
            (Some(sign), Some(watching)) if self.is_current() => {
                now - sign.max(watching).max(self.last_outage.unwrap_or(watching))
            }
            _ => Duration::ZERO,
        }
    }

    pub(super) fn pulse(&self, name: &str, now: Instant) -> Pulse {
        let recent = |beat: &Heartbeat| beat.witnessed && now - beat.since < self.stall_after;
        if self.silence(name, now) >= self.stall_after {
            Pulse::Stalled
        } else if self.is_current() && self.heartbeats.get(name).is_some_and(recent) {
            Pulse::Beating
        } else {
            Pulse::Unsure
        }
    }

    /// Whether the kubelet was seen to be alive later than `moment`.
    pub(super) fn renewed_after(&self, name: &str, moment: Instant) -> bool {
        self.heartbeats.get(name).is_some_and(|beat| beat.witnessed && beat.since > moment)
    }

    /// Whether the last heartbeat that the watch showed is the one in `lease`.
    pub(super) fn agrees_with(&self, lease: &wire::Lease) -> bool {
        let known = self.heartbeats.get(&lease.metadata.name);
        known.is_some_and(|known| known.renew_time == lease.spec.renew_time)
    }

    /// Whether a pass could have anything to do. A healthy Node costs no request.
    pub(super) fn needs_attention(&self, name: &str, entry: &Entry, now: Instant) -> bool {
        entry.deleted.is_some()
            || entry.admitted
            || entry.view.mark.record().is_some()
            || (entry.view.selected && self.pulse(name, now) == Pulse::Stalled)
    }

    pub(super) fn attachments_on(&self, name: &str) -> Load {
        let mut load = Load::default();
        for (_, detaching) in self.attachments.values().filter(|(node, _)| node == name) {
            load.attachments += 1;
            load.held += usize::from(!detaching);
        }
        load
    }

    /// A Node that was out when it was deleted keeps its place.
    pub(super) fn has_room(&self, name: &str, limit: NodeLimit) -> bool {
        let is_out = |entry: &Entry| entry.admitted || entry.view.out;
        let (mut selected, mut out) = (0, 0);
        for entry @ Entry { view, .. } in self.nodes.values() {
            selected += usize::from(view.selected);
            // A Node that we took out keeps its place when it loses its labels.
            out += usize::from(is_out(entry) && (view.selected || view.mark.record().is_some()));
        }
        self.nodes.get(name).is_some_and(is_out) || out < limit.of(selected)
    }

    pub(super) fn set_admitted(&mut self, name: &str, admitted: bool) {
        if let Some(entry) = self.nodes.get_mut(name) {
            entry.admitted = admitted;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        FailoverOptions,
        marks::{RECORD, Record},
    };

    /// Nodes `a` and `b`, listed at second 0, and a clock.
    fn listed() -> (Roster, impl Fn(u64) -> Instant) {
        let (mut roster, start) = (Roster::new(Duration::from_secs(12)), Instant::now());
        let view = NodeView::new(&wire::Node::default(), &FailoverOptions::default(), "");
        for name in names() {
            roster.saw_node(name, view.clone(), None, start);
        }
        roster.saw_lease(lease("2030"), start);
        for feed in [Feed::Nodes, Feed::Leases, Feed::Attachments] {
            roster.feed_listed(feed, &names(), start);
        }
        (roster, move |seconds| start + Duration::from_secs(seconds))
    }

    fn names() -> HashSet<String> {
        ["a".into(), "b".into()].into()
    }

    fn lease(renew_time: &str) -> wire::Lease {
        let mut lease = wire::Lease::default();
        (lease.metadata.name, lease.spec.renew_time) = ("a".into(), Some(renew_time.into()));
        lease
    }

    #[test]
    fn a_lease_is_judged_by_when_we_saw_it_change() {
        let (mut roster, at) = listed();
        assert_eq!(roster.pulse("a", at(11)), Pulse::Unsure);
        roster.saw_lease(lease("1970"), at(11));
        roster.saw_lease(lease("1970"), at(20));
        roster.lease_deleted("a");
        assert!(roster.renewed_after("a", at(10)) && !roster.renewed_after("a", at(11)));
        assert_eq!(roster.pulse("a", at(22)), Pulse::Beating);
        assert_eq!(roster.pulse("a", at(23)), Pulse::Stalled);
    }

    #[test]
    fn silence_does_not_count_while_the_watch_is_broken() {
        let (mut roster, at) = listed();
        roster.feed_broke(Feed::Leases);
        assert_eq!(roster.pulse("a", at(100)), Pulse::Unsure);
        roster.feed_listed(Feed::Leases, &names(), at(100));
        assert_eq!(roster.pulse("a", at(111)), Pulse::Unsure);
        assert_eq!(roster.pulse("a", at(112)), Pulse::Stalled);
        roster.last_outage = Some(at(110));
        assert_eq!(roster.pulse("a", at(121)), Pulse::Unsure);
    }

    #[test]
    fn a_node_counts_against_the_limit_before_its_taint_shows() {
        let (mut roster, _) = listed();
        let one = NodeLimit::Count(1);
        assert!(roster.has_room("b", one));
        roster.set_admitted("a", true);
        assert!(roster.has_room("a", one) && !roster.has_room("b", one));
    }

    /// A Node with no labels that `owner` took out, as controller `us` sees it with a selector.
    fn taken_out(owner: &str, stand_in: bool) -> NodeView {
        let mut record = Record::new(owner.into(), "then".into(), String::new());
        record.stand_in_for = stand_in.then(|| "i".into());
        let mut node = wire::Node::default();
        node.metadata.annotations.insert(RECORD.into(), record.annotation());
        node.spec.taints.push(record.taint());
        let options = FailoverOptions { selector: "pool".parse().unwrap(), ..Default::default() };
        NodeView::new(&node, &options, "us")
    }

    #[test]
    fn what_we_took_out_counts_against_the_limit_whatever_its_labels() {
        for (owner, stand_in, deleted, counts) in [
            ("us", false, false, true),
            ("us", true, false, true),
            ("us", true, true, true),
            ("them", false, false, false),
            ("them", true, false, false),
        ] {
            let (mut roster, at) = listed();
            let labels = deleted.then(BTreeMap::new);
            roster.saw_node("c".into(), taken_out(owner, stand_in), labels, at(1));
            assert_eq!(roster.has_room("a", NodeLimit::Count(1)), !counts, "{owner} {stand_in}");
        }
    }

    #[test]
    fn a_stand_in_inherits_the_silence_of_a_deleted_node_and_a_new_node_does_not() {
        for (stand_in, pulse) in [(true, Pulse::Stalled), (false, Pulse::Unsure)] {
            let (mut roster, at) = listed();
            let view = roster.nodes["a"].view.clone();
            roster.saw_node("a".into(), view.clone(), Some(BTreeMap::new()), at(1));
            roster.saw_node("a".into(), NodeView { stand_in, ..view }, None, at(20));
            assert_eq!(roster.pulse("a", at(21)), pulse);
        }
    }

    #[test]
    fn a_node_that_a_new_list_lacks_is_remembered_as_deleted() {
        let (mut roster, at) = listed();
        roster.feed_listed(Feed::Nodes, &["b".into()].into(), at(1));
        assert!(roster.needs_attention("a", &roster.nodes["a"], at(1)));
        names().iter().for_each(|name| roster.forget(name));
        assert_eq!(roster.nodes.keys().collect::<Vec<_>>(), ["b"]);
    }
}
