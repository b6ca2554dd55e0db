//! The next step for one Node. Nothing here does I/O or reads a clock.
//!
//! ```text
//! in service -> Taint ---------> out -> DeletePods -> MarkNotReady
//! deleted    -> CreateStandIn -> out -> Restore        (back and clean)
//!                                out -> DeleteStandIn  (still off, and clean)
//!                                out -> HandOver       (another machine took the stand-in)
//! ```
//!
//! `MarkNotReady` comes last because Kubernetes answers it, up to 5 s later, with a taint of its
//! own, and so with a second eviction that can hit a pod's replacement.
//!
//! Each step is decided afresh from what stands on the Node, so any process can take the next one.

use diskmoor_core::{PowerState, Presence};

use crate::{
    FailoverOptions,
    marks::{self, Mark, Skip},
    wire::Node,
};

/// All that decisions need of a Node, and all that is cached of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct NodeView {
    pub(super) provider_id: String,
    pub(super) ready: bool,
    /// We created it, and `provider_id` is the deleted Node's.
    pub(super) stand_in: bool,
    /// A kubelet has written its status, so it is no mere stand-in.
    pub(super) has_kubelet: bool,
    pub(super) selected: bool,
    /// It has anyone's out-of-service taint.
    pub(super) out: bool,
    pub(super) skip: Option<Skip>,
    pub(super) mark: Mark,
}

impl NodeView {
    pub(super) fn new(node: &Node, options: &FailoverOptions, owner: &str) -> Self {
        let mut mark = Mark::of(node);
        let stand_in = node.spec.provider_id.is_empty()
            && mark.record().is_some_and(|record| record.stand_in_for.is_some());
        // A stand-in lacks its Node's labels if the deletion fell in a break of the watch.
        let own_stand_in = stand_in && mark.record().is_some_and(|record| record.owner == owner);
        let selected = own_stand_in || options.selector.matches(&node.metadata.labels);
        // Outside the selector, only what this very controller wrote is still its business.
        if !selected && mark.record().is_some_and(|record| record.owner != owner) {
            mark = Mark::Foreign;
        }
        Self {
            provider_id: marks::instance_of(node).unwrap_or_default(),
            stand_in,
            ready: node.is_ready(),
            has_kubelet: !node.status.node_info.kubelet_version.is_empty(),
            selected,
            out: marks::is_out(node),
            skip: Skip::of(node),
            mark,
        }
    }

    fn is_mere_stand_in(&self) -> bool {
        self.stand_in && !self.has_kubelet
    }
}

/// What a Node's Lease says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pulse {
    /// We saw it change lately.
    Beating,
    /// We watched it stand still for long enough.
    Stalled,
    /// We have not watched for long enough to tell.
    Unsure,
}

/// What the cloud says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Power {
    NotAsked,
    Failed,
    Is(Presence<PowerState>),
}

/// What is still on a Node.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub(super) attachments: usize,
    /// The attachments that Kubernetes has not yet begun to detach.
    pub(super) held: usize,
    pub(super) terminating: usize,
    /// The pods that are being evicted, or are about to be.
    pub(super) leaving: usize,
    /// The terminating pods that it is safe to delete now.
    pub(super) deletable: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Facts<'a> {
    pub(super) node: &'a NodeView,
    /// The Node object is gone, and `node` is how it last looked.
    pub(super) deleted: bool,
    pub(super) pulse: Pulse,
    pub(super) power: Power,
    pub(super) load: Load,
    /// The limit lets this Node be out.
    pub(super) has_room: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Wait,
    /// Stop remembering a deleted Node.
    Forget,
    /// Decide again with the cloud's answer.
    AskCloud,
    Hold(Hold),
    Act(Action),
}

/// Why nothing is done, where someone would want to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    Skipped(Skip),
    UnknownRecord,
    CloudFailed,
    NotOff,
    NotRunning,
    LimitReached,
    NotClean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    MarkNotReady,
    Taint,
    CreateStandIn,
    DeletePods,
    DeleteStandIn,
    Restore,
    HandOver,
    DropRecord,
}

impl Action {
    /// Whether it needs room under the limit.
    pub(super) fn takes_out(self) -> bool {
        matches!(self, Self::Taint | Self::CreateStandIn)
    }
}

pub(super) fn decide(facts: Facts<'_>, options: &FailoverOptions) -> Step {
    let Facts { node, load, .. } = facts;
    if facts.deleted {
        let ours_to_help = node.selected && node.skip.is_none() && node.mark != Mark::Unreadable;
        return match facts.pulse {
            _ if !ours_to_help || load.held == 0 => Step::Forget,
            Pulse::Stalled => take_out(facts, Action::CreateStandIn),
            _ => Step::Wait,
        };
    }
    match (&node.mark, node.skip) {
        (Mark::Ours(_), _) => while_out(facts, options),
        // Without its record, nothing would ever delete it.
        (Mark::Leftover(_), None) if node.is_mere_stand_in() && node.selected && !node.out => {
            match facts.pulse {
                Pulse::Stalled => take_out(facts, Action::Taint),
                _ => Step::Wait,
            }
        }
        // The record is all that knows its providerID, so it goes only with a verdict on that.
        (Mark::Leftover(_), None) if node.stand_in && node.selected && !node.out => {
            match facts.pulse {
                Pulse::Beating => once_back(facts),
                Pulse::Stalled if node.ready => {
                    if_off(facts.power, Step::Act(Action::MarkNotReady))
                }
                Pulse::Stalled => take_out(facts, Action::Taint),
                Pulse::Unsure => Step::Wait,
            }
        }
        // Azure's cloud controller strips the taint from a Ready Node, and would do so again.
        (Mark::Leftover(_), None)
            if node.ready && node.selected && !node.out && facts.pulse == Pulse::Stalled =>
        {
            if_off(facts.power, Step::Act(Action::MarkNotReady))
        }
        (Mark::Leftover(_), _) => Step::Act(Action::DropRecord),
        _ if !node.selected || facts.pulse != Pulse::Stalled => Step::Wait,
        (Mark::Foreign, _) => Step::Wait,
        (Mark::Unreadable, _) => Step::Hold(Hold::UnknownRecord),
        (Mark::None, Some(skip)) => Step::Hold(Hold::Skipped(skip)),
        (Mark::None, None) => take_out(facts, Action::Taint),
    }
}

fn take_out(facts: Facts<'_>, action: Action) -> Step {
    if_off(
        facts.power,
        if facts.has_room { Step::Act(action) } else { Step::Hold(Hold::LimitReached) },
    )
}

fn while_out(facts: Facts<'_>, options: &FailoverOptions) -> Step {
    let Facts { node, load, power, .. } = facts;
    let clean = load.attachments == 0 && load.terminating == 0;
    let may_delete = options.delete_pods && node.selected && node.skip.is_none();
    match facts.pulse {
        Pulse::Stalled if load.deletable > 0 && may_delete => {
            if_off(power, Step::Act(Action::DeletePods))
        }
        Pulse::Stalled
            if node.ready
                && node.selected
                && node.skip.is_none()
                && (load.leaving == 0 || !may_delete) =>
        {
            if_off(power, Step::Act(Action::MarkNotReady))
        }
        Pulse::Stalled if node.is_mere_stand_in() && clean => {
            if_off(power, Step::Act(Action::DeleteStandIn))
        }
        Pulse::Stalled | Pulse::Unsure => Step::Wait,
        Pulse::Beating if !clean => Step::Hold(Hold::NotClean),
        Pulse::Beating => once_back(facts),
    }
}

/// The Lease moves again. The cloud says whether that is the machine that was taken out.
fn once_back(Facts { node, power, .. }: Facts<'_>) -> Step {
    match power {
        Power::NotAsked => Step::AskCloud,
        Power::Failed => Step::Hold(Hold::CloudFailed),
        Power::Is(Presence::Present(PowerState::Running)) => Step::Act(Action::Restore),
        Power::Is(power) if power.is_stopped_or_gone() && node.stand_in && node.has_kubelet => {
            Step::Act(Action::HandOver)
        }
        Power::Is(_) => Step::Hold(Hold::NotRunning),
    }
}

fn if_off(power: Power, then: Step) -> Step {
    match power {
        Power::NotAsked => Step::AskCloud,
        Power::Failed => Step::Hold(Hold::CloudFailed),
        Power::Is(power) if power.is_stopped_or_gone() => then,
        Power::Is(_) => Step::Hold(Hold::NotOff),
    }
}

#[cfg(test)]
mod tests {
    use PowerState::{Running, Starting, Stopped, Stopping, Suspended, Unknown};

    use super::*;
    use crate::marks::Record;

    const OFF: Power = Power::Is(Presence::Present(Stopped));
    const ON: Power = Power::Is(Presence::Present(Running));
    const BUSY: Load = Load { attachments: 1, held: 1, terminating: 1, leaving: 1, deletable: 1 };

    fn record() -> Box<Record> {
        Record::new("a/b".into(), "then".into(), String::new()).into()
    }

    fn node(mark: Mark) -> NodeView {
        let out = matches!(mark, Mark::Ours(_) | Mark::Foreign);
        NodeView {
            provider_id: "i".into(),
            ready: false,
            stand_in: false,
            has_kubelet: false,
            selected: true,
            out,
            skip: None,
            mark,
        }
    }

    fn dead(node: &NodeView) -> Facts<'_> {
        Facts {
            node,
            deleted: false,
            pulse: Pulse::Stalled,
            power: OFF,
            load: BUSY,
            has_room: true,
        }
    }

    fn step(facts: Facts<'_>) -> Step {
        decide(facts, &FailoverOptions::default())
    }

    /// Calls `check` with every combination of facts.
    fn every_case(check: impl Fn(Facts<'_>, Step)) {
        let marks = [
            Mark::None,
            Mark::Foreign,
            Mark::Unreadable,
            Mark::Leftover(record()),
            Mark::Ours(record()),
        ];
        let states = [Running, Starting, Stopping, Stopped, Suspended, Unknown];
        let mut powers = vec![Power::NotAsked, Power::Failed, Power::Is(Presence::Gone)];
        powers.extend(states.map(|state| Power::Is(Presence::Present(state))));
        for (mark, bits) in marks.iter().flat_map(|mark| (0..256).map(move |bits| (mark, bits))) {
            let [ready, selected, skip, deleted, has_room, busy, stand_in, has_kubelet] =
                std::array::from_fn(|bit| (bits >> bit) & 1 == 1);
            let node = NodeView {
                ready,
                selected,
                stand_in,
                has_kubelet,
                skip: skip.then_some(Skip::OptedOut),
                ..node(mark.clone())
            };
            let load = if busy { BUSY } else { Load::default() };
            for pulse in [Pulse::Beating, Pulse::Stalled, Pulse::Unsure] {
                for &power in &powers {
                    let facts = Facts { node: &node, deleted, pulse, power, load, has_room };
                    check(facts, step(facts));
                }
            }
        }
    }

    #[test]
    fn nothing_is_taken_without_a_stalled_lease_and_a_machine_that_is_off() {
        every_case(|facts, step| {
            let Step::Act(action) = step else { return };
            if !matches!(action, Action::Restore | Action::HandOver | Action::DropRecord) {
                assert_eq!(facts.pulse, Pulse::Stalled, "{facts:?}");
                assert!([OFF, Power::Is(Presence::Gone)].contains(&facts.power), "{facts:?}");
            }
            if action.takes_out() || matches!(action, Action::DeletePods | Action::MarkNotReady) {
                assert!(facts.node.selected && facts.node.skip.is_none(), "{facts:?}");
            }
            assert!(facts.has_room || !action.takes_out(), "{facts:?}");
            assert!(facts.node.is_mere_stand_in() || action != Action::DeleteStandIn, "{facts:?}");
        });
    }

    #[test]
    fn what_is_not_ours_is_left_alone_and_a_live_node_costs_no_cloud_call() {
        every_case(|facts, step| {
            let theirs = facts.node.mark == Mark::Unreadable
                || (facts.node.mark == Mark::Foreign && !facts.deleted);
            let healthy = facts.node.mark == Mark::None && facts.pulse != Pulse::Stalled;
            if theirs || healthy {
                assert!(!matches!(step, Step::Act(_) | Step::AskCloud), "{facts:?}");
            }
        });
    }

    #[test]
    fn the_taint_goes_exactly_when_the_node_is_back_and_clean() {
        every_case(|facts, step| {
            if matches!(facts.node.mark, Mark::Leftover(_)) {
                return;
            }
            let ours = matches!(facts.node.mark, Mark::Ours(_)) && !facts.deleted;
            let back = facts.pulse == Pulse::Beating && facts.power == ON;
            assert_eq!(
                step == Step::Act(Action::Restore),
                ours && back && facts.load.attachments == 0,
                "{facts:?}"
            );
            let replaced = facts.pulse == Pulse::Beating
                && [OFF, Power::Is(Presence::Gone)].contains(&facts.power)
                && facts.node.stand_in
                && facts.node.has_kubelet;
            assert_eq!(
                step == Step::Act(Action::HandOver),
                ours && replaced && facts.load.attachments == 0,
                "{facts:?}"
            );
        });
    }

    #[test]
    fn an_adopted_stand_in_keeps_its_instance_when_its_taint_is_stripped() {
        let adopted =
            NodeView { stand_in: true, has_kubelet: true, ..node(Mark::Leftover(record())) };
        let with = |pulse, power| step(Facts { pulse, power, ..dead(&adopted) });
        assert_eq!(with(Pulse::Beating, ON), Step::Act(Action::Restore));
        assert_eq!(with(Pulse::Beating, OFF), Step::Act(Action::HandOver));
        assert_eq!(with(Pulse::Beating, Power::Failed), Step::Hold(Hold::CloudFailed));
        assert_eq!(with(Pulse::Stalled, OFF), Step::Act(Action::Taint));
        assert_eq!(with(Pulse::Unsure, ON), Step::Wait);
    }

    #[test]
    fn a_dead_node_goes_through_the_sequence() {
        let (plain, ours) = (node(Mark::None), node(Mark::Ours(record())));
        let stand_in = NodeView { stand_in: true, ..ours.clone() };
        let ready = NodeView { ready: true, ..plain.clone() };
        let load = Load::default();
        assert_eq!(step(Facts { power: Power::NotAsked, ..dead(&ready) }), Step::AskCloud);
        assert_eq!(step(dead(&ready)), Step::Act(Action::Taint));
        let tainted = NodeView { ready: true, ..ours.clone() };
        assert_eq!(
            step(Facts { load: Load { deletable: 0, ..BUSY }, ..dead(&tainted) }),
            Step::Wait
        );
        assert_eq!(step(Facts { load, ..dead(&tainted) }), Step::Act(Action::MarkNotReady));
        let stripped = NodeView { ready: true, ..node(Mark::Leftover(record())) };
        assert_eq!(step(dead(&stripped)), Step::Act(Action::MarkNotReady));
        assert_eq!(step(dead(&plain)), Step::Act(Action::Taint));
        assert_eq!(step(dead(&ours)), Step::Act(Action::DeletePods));
        assert_eq!(step(Facts { load, ..dead(&ours) }), Step::Wait);
        assert_eq!(step(Facts { deleted: true, ..dead(&ours) }), Step::Act(Action::CreateStandIn));
        assert_eq!(step(Facts { load, ..dead(&stand_in) }), Step::Act(Action::DeleteStandIn));
        assert_eq!(step(Facts { deleted: true, load, ..dead(&stand_in) }), Step::Forget);
        let stripped = NodeView { stand_in: true, ..node(Mark::Leftover(record())) };
        assert_eq!(step(dead(&stripped)), Step::Act(Action::Taint));
        let adopted = NodeView { has_kubelet: true, ..stand_in.clone() };
        assert_eq!(step(Facts { load, ..dead(&adopted) }), Step::Wait);
        let gentle = FailoverOptions { delete_pods: false, ..FailoverOptions::default() };
        assert_eq!(decide(dead(&ours), &gentle), Step::Wait);
    }
}
