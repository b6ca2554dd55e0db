use PowerState::{Running, Starting, Stopped, Stopping, Suspended, Unknown};

use super::*;
use crate::{marks::Record, wire::Node};

const OFF: Power = Power::Is(Presence::Present(Stopped));
const GONE: Power = Power::Is(Presence::Gone);
const ON: Power = Power::Is(Presence::Present(Running));
const IDLE: Workload = Workload {
    attachments: 0,
    held: 0,
    terminating: 0,
    leaving: 0,
    leaving_claims: 0,
    staying_claims: 0,
    deletable: 0,
};
const BUSY: Workload = Workload {
    attachments: 1,
    held: 1,
    terminating: 1,
    leaving: 1,
    leaving_claims: 1,
    deletable: 1,
    ..IDLE
};
const TOLERATING: Workload = Workload { attachments: 1, held: 1, staying_claims: 1, ..IDLE };
const MISMATCH: Trust = Trust::Mismatch(Mismatch::SystemUuid);

fn ours() -> TaintState {
    TaintState::Ours(Record::new("a/b".into(), "then".into(), String::new()).into())
}

fn leftover() -> TaintState {
    TaintState::Leftover(ours().record().unwrap().clone().into())
}

fn node(taint: TaintState) -> NodeView {
    let out = matches!(taint, TaintState::Ours(_) | TaintState::Foreign);
    let blank = NodeView::new(&Node::default(), &FailoverOptions::default(), "");
    NodeView { out, skip: None, taint, ..blank }
}

fn dead(node: &NodeView) -> Facts<'_> {
    Facts {
        node,
        deleted: false,
        lease: LeaseState::Stalled,
        power: OFF,
        trust: Trust::Believed,
        outlives_instance: false,
        workload: BUSY,
        has_room: true,
        back_for: Duration::ZERO,
        stand_ins: 0,
        since_stand_in: Duration::ZERO,
    }
}

fn step(facts: Facts<'_>) -> Step {
    decide(&facts, &FailoverOptions::default())
}

/// Calls `check` with every combination of facts, both before and after every bound has passed.
fn every_case(check: impl Fn(&Facts<'_>, Step)) {
    let taints =
        [TaintState::None, TaintState::Foreign, TaintState::Unreadable, leftover(), ours()];
    let states = [Running, Starting, Stopping, Stopped, Suspended, Unknown];
    let mut powers = vec![Power::NotAsked, Power::NoInstance, Power::Failed, GONE];
    powers.extend(states.map(|state| Power::Is(Presence::Present(state))));
    let options = FailoverOptions::default();
    for (taint, bits) in taints.iter().flat_map(|taint| (0..512).map(move |bits| (taint, bits))) {
        let [ready, selected, skip, deleted, has_room, busy, stand_in, has_kubelet, late] =
            std::array::from_fn(|bit| (bits >> bit) & 1 == 1);
        let skip = skip.then_some(Skip::OptedOut);
        let node = NodeView { ready, selected, stand_in, has_kubelet, skip, ..node(taint.clone()) };
        let waited = if late { Duration::MAX } else { Duration::ZERO };
        let mut facts = Facts {
            deleted,
            has_room,
            workload: if busy { BUSY } else { IDLE },
            back_for: waited,
            since_stand_in: waited,
            ..dead(&node)
        };
        for lease in [LeaseState::Moving, LeaseState::Stalled, LeaseState::Unknown] {
            for trust in [Trust::Believed, Trust::NeverSeen, MISMATCH] {
                for &power in &powers {
                    (facts.lease, facts.trust, facts.power) = (lease, trust.clone(), power);
                    check(&facts, decide(&facts, &options));
                }
            }
        }
    }
}

#[test]
fn nothing_is_taken_without_a_stalled_lease_and_a_believed_off() {
    every_case(|facts, step| {
        let Step::Act(action) = step else { return };
        if action.takes_out() || matches!(action, Action::DeletePods | Action::MarkNotReady) {
            assert_eq!(facts.lease, LeaseState::Stalled, "{facts:?}");
            assert!([OFF, GONE].contains(&facts.power), "{facts:?}");
            assert!(facts.trust == Trust::Believed && facts.node.is_managed(), "{facts:?}");
        }
        assert!(facts.has_room || !action.takes_out(), "{facts:?}");
        assert!(facts.node.is_bare_stand_in() || action != Action::DeleteStandIn, "{facts:?}");
    });
}

#[test]
fn what_is_not_ours_is_left_alone_and_a_live_node_needs_no_step() {
    every_case(|facts, step| {
        let theirs = matches!(facts.node.taint, TaintState::Unreadable | TaintState::Foreign);
        let healthy = facts.node.taint == TaintState::None && facts.lease != LeaseState::Stalled;
        if (theirs && !facts.deleted) || healthy {
            assert!(!matches!(step, Step::Act(_) | Step::AskCloud), "{facts:?}");
        }
    });
}

#[test]
fn a_stand_in_whose_time_is_up_is_deleted_whatever_else_holds() {
    every_case(|facts, step| {
        let is_ours = facts.node.is_bare_stand_in() && facts.node.taint.record().is_some();
        if is_ours && !facts.deleted && facts.since_stand_in >= stand_in::LIFE {
            assert_eq!(step, Step::Act(Action::DeleteStandIn), "{facts:?}");
        }
    });
}

#[test]
fn the_taint_goes_exactly_when_the_node_is_back_and_drained_or_has_waited_its_limit() {
    every_case(|facts, step| {
        if matches!(facts.node.taint, TaintState::Leftover(_)) || facts.node.is_bare_stand_in() {
            return;
        }
        let back = matches!(facts.node.taint, TaintState::Ours(_))
            && !facts.deleted
            && facts.lease == LeaseState::Moving
            && (facts.workload.attachments == 0 || facts.back_for >= RETURN_LIMIT);
        let replaced = facts.trust == MISMATCH && matches!(facts.power, Power::Is(_));
        let restored = back && facts.power == ON && !replaced;
        assert_eq!(step == Step::Act(Action::Restore), restored, "{facts:?}");
        assert_eq!(step == Step::Act(Action::HandOver), back && replaced, "{facts:?}");
    });
}

#[test]
fn an_adopted_stand_in_keeps_its_instance_when_its_taint_is_stripped() {
    let adopted = NodeView { stand_in: true, has_kubelet: true, ..node(leftover()) };
    let with = |lease, power| Facts { lease, power, ..dead(&adopted) };
    assert_eq!(step(with(LeaseState::Moving, ON)), Step::Act(Action::Restore));
    assert_eq!(step(with(LeaseState::Moving, OFF)), Step::Hold(Hold::NotRunning));
    let outlived = Facts { outlives_instance: true, ..with(LeaseState::Moving, OFF) };
    assert_eq!(step(outlived), Step::Act(Action::HandOver));
    assert_eq!(step(with(LeaseState::Moving, Power::Failed)), Step::Hold(Hold::CloudFailed));
    assert_eq!(step(with(LeaseState::Stalled, OFF)), Step::Act(Action::Taint));
    assert_eq!(step(with(LeaseState::Unknown, ON)), Step::Wait);
}

#[test]
fn a_dead_node_goes_through_the_sequence() {
    let ready = NodeView { ready: true, ..node(TaintState::None) };
    assert_eq!(step(Facts { power: Power::NotAsked, ..dead(&ready) }), Step::AskCloud);
    assert_eq!(step(dead(&ready)), Step::Act(Action::Taint));
    let tainted = NodeView { ready: true, ..node(ours()) };
    let evicting = Workload { deletable: 0, ..BUSY };
    assert_eq!(step(Facts { workload: evicting, ..dead(&tainted) }), Step::Wait);
    assert_eq!(step(dead(&tainted)), Step::Act(Action::DeletePods));
    assert_eq!(step(Facts { workload: IDLE, ..dead(&tainted) }), Step::Act(Action::MarkNotReady));
    assert_eq!(step(Facts { workload: IDLE, ..dead(&node(ours())) }), Step::Wait);
    let stripped = NodeView { ready: true, ..node(leftover()) };
    assert_eq!(step(dead(&stripped)), Step::Act(Action::MarkNotReady));
}

#[test]
fn no_bound_deletes_a_pod_under_no_delete_pods() {
    let (out, gentle) =
        (node(ours()), FailoverOptions { delete_pods: false, ..Default::default() });
    assert_eq!(decide(&dead(&out), &gentle), Step::Wait);
    let never_evicted = Facts { workload: Workload { terminating: 0, ..BUSY }, ..dead(&out) };
    assert_eq!(decide(&never_evicted, &gentle), Step::Hold(Hold::PodsOverdue));
}

#[test]
fn a_stand_in_is_made_while_it_can_help_and_a_few_times_at_most() {
    let plain = node(TaintState::None);
    let deleted = |workload, stand_ins, seconds| {
        let since_stand_in = Duration::from_secs(seconds);
        Facts { deleted: true, workload, stand_ins, since_stand_in, ..dead(&plain) }
    };
    let (create, collected) =
        (Step::Act(Action::CreateStandIn), Workload { staying_claims: 0, ..TOLERATING });
    assert_eq!(step(deleted(BUSY, 0, 0)), create);
    assert_eq!(step(deleted(TOLERATING, 0, 0)), Step::Wait);
    assert_eq!(step(deleted(collected, 1, 10)), create);
    assert_eq!(step(deleted(BUSY, 1, 69)), Step::Wait);
    assert_eq!(step(deleted(BUSY, 2, 70)), create);
    assert_eq!(step(deleted(BUSY, 3, 70)), Step::Hold(Hold::NoMoreStandIns));
    assert_eq!(step(deleted(IDLE, 1, 0)), Step::Forget);
    let off = FailoverOptions { stand_ins: false, ..Default::default() };
    assert_eq!(decide(&deleted(BUSY, 0, 0), &off), Step::Forget);
}

#[test]
fn a_stand_in_is_deleted_once_and_a_tolerating_pod_keeps_no_taint() {
    let stand_in = NodeView { stand_in: true, ..node(ours()) };
    let done = |node| step(Facts { workload: IDLE, ..dead(node) });
    assert_eq!(done(&stand_in), Step::Act(Action::DeleteStandIn));
    let (finalizer, adopted) = (
        NodeView { terminating: true, ..stand_in.clone() },
        NodeView { has_kubelet: true, ..stand_in.clone() },
    );
    assert_eq!([done(&finalizer), done(&adopted)], [Step::Wait, Step::Wait]);
    let stays = Facts { workload: TOLERATING, since_stand_in: REACTION_TIME, ..dead(&stand_in) };
    assert_eq!(step(stays), Step::Act(Action::DeleteStandIn));

    let out = node(ours());
    let back = Facts { lease: LeaseState::Moving, power: ON, workload: TOLERATING, ..dead(&out) };
    assert_eq!(step(back.clone()), Step::Act(Action::Restore));
    let never_evicted = Facts { workload: Workload { terminating: 0, ..BUSY }, ..back };
    assert_eq!(step(never_evicted.clone()), Step::Hold(Hold::NotDrained));
    assert_eq!(
        step(Facts { back_for: REACTION_TIME, ..never_evicted }),
        Step::Act(Action::Restore)
    );
}
