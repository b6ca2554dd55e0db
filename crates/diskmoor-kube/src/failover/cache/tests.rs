use super::*;
use crate::{
    FailoverOptions,
    marks::{RECORD, Record},
};

const ONE: NodeLimit = NodeLimit::Count(1);

/// Nodes `a` and `b` with a volume each, listed at second 0, and a clock.
fn listed() -> (Cache, impl Fn(u64) -> Instant) {
    let (mut cache, start) = (Cache::new(Duration::from_secs(12)), Instant::now());
    for name in names() {
        cache.saw_node(name.clone(), plain(), false, start);
        let mut attachment = wire::Attachment::default();
        (attachment.metadata.name, attachment.spec.node_name) = (name.clone(), name);
        cache.saw_attachment(attachment, false);
    }
    cache.saw_lease(lease("2030"), start);
    for watch in [Watch::Nodes, Watch::Leases, Watch::Attachments] {
        cache.listed(watch, &names(), start);
    }
    (cache, move |seconds| start + Duration::from_secs(seconds))
}

fn plain() -> NodeView {
    NodeView::new(&wire::Node::default(), &FailoverOptions::default(), "")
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
    let (mut cache, at) = listed();
    assert_eq!(cache.lease_state("a", at(11)), LeaseState::Unknown);
    cache.saw_lease(lease("1970"), at(11));
    cache.saw_lease(lease("1970"), at(20));
    cache.lease_deleted("a");
    assert_eq!(cache.lease_state("a", at(22)), LeaseState::Moving);
    assert_eq!(cache.lease_state("a", at(23)), LeaseState::Stalled);
}

#[test]
fn silence_does_not_count_while_the_watch_is_broken() {
    let (mut cache, at) = listed();
    cache.watch_broke(Watch::Leases);
    assert_eq!(cache.lease_state("a", at(100)), LeaseState::Unknown);
    cache.listed(Watch::Leases, &names(), at(100));
    assert_eq!(cache.lease_state("a", at(111)), LeaseState::Unknown);
    assert_eq!(cache.lease_state("a", at(112)), LeaseState::Stalled);
    cache.last_outage = Some(at(110));
    assert_eq!(cache.lease_state("a", at(121)), LeaseState::Unknown);
}

#[test]
fn a_node_counts_against_the_limit_before_its_taint_shows() {
    let (mut cache, _) = listed();
    assert!(cache.place_for("b", ONE).is_some());
    cache.reserve("a", Some(Group::WithVolumes));
    assert!(cache.place_for("a", ONE).is_some() && cache.place_for("b", ONE).is_none());
}

/// A Node with no labels that `owner` took out, as controller `us` sees it with a selector.
fn taken_out(owner: &str, change: impl FnOnce(&mut Record)) -> NodeView {
    let mut record = Record::new(owner.into(), "then".into(), String::new());
    change(&mut record);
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
        let (mut cache, at) = listed();
        let view = taken_out(owner, |record| record.stand_in_for = stand_in.then(|| "i".into()));
        cache.saw_node("c".into(), view, deleted, at(1));
        assert_eq!(cache.place_for("a", ONE).is_none(), counts, "{owner} {stand_in}");
    }
}

#[test]
fn nodes_with_no_volume_block_only_each_other_whoever_tainted_them() {
    let by_us = taken_out("us", |record| record.no_volumes = true);
    for tainted in [by_us, NodeView { out: true, ..plain() }] {
        let (mut cache, at) = listed();
        cache.saw_node("c".into(), plain(), false, at(1));
        cache.saw_node("d".into(), plain(), false, at(1));
        cache.saw_node("c".into(), tainted, false, at(2));
        assert_eq!(cache.place_for("a", ONE), Some(Group::WithVolumes));
        assert_eq!(cache.place_for("d", ONE), None);
    }
}

#[test]
fn a_stand_in_inherits_the_silence_of_a_deleted_node_and_a_new_node_does_not() {
    for (stand_in, state) in [(true, LeaseState::Stalled), (false, LeaseState::Unknown)] {
        let (mut cache, at) = listed();
        cache.saw_node("a".into(), plain(), true, at(1));
        let successor = NodeView { stand_in, uid: "new".into(), ..plain() };
        cache.saw_node("a".into(), successor, false, at(20));
        assert_eq!(cache.lease_state("a", at(21)), state);
        assert_eq!(cache.nodes["a"].stand_ins.count, u32::from(stand_in));
    }
}

#[test]
fn a_node_that_a_new_list_lacks_is_remembered_as_deleted() {
    let (mut cache, at) = listed();
    cache.listed(Watch::Nodes, &["b".into()].into(), at(1));
    assert!(cache.needs_attention("a", &cache.nodes["a"], at(1)));
    names().iter().for_each(|name| cache.forget(name));
    assert_eq!(cache.nodes.keys().collect::<Vec<_>>(), ["b"]);
}
