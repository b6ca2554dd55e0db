//! The next step in fencing one Node. Nothing here does I/O or reads a clock.

use std::time::Duration;

use diskmoor_core::{PowerState, Presence};

use super::marks::{Phase, Record, Stored};
use crate::{
    FailoverOptions,
    failover::{
        decide::{LeaseState, Power},
        evidence::Trust,
        view::NodeView,
    },
    marks::TaintState,
};

/// How long the record outlasts the Lease's return. A cloud may take that long to show a stop
/// that was sent just as the Node recovered.
const SETTLING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(super) struct Facts<'a> {
    pub(super) node: &'a NodeView,
    pub(super) lease: LeaseState,
    /// For how long the Lease has stood still while the machine was neither off nor starting.
    pub(super) hung_for: Option<Duration>,
    /// For how long most other Nodes' Leases have been moving, if they are.
    pub(super) majority_for: Option<Duration>,
    /// Most other Leases have been renewed since this one was found to have stalled. Until then,
    /// they may all have stopped together, each up to one period after its last renewal.
    pub(super) is_outlived: bool,
    pub(super) has_room_out: bool,
    pub(super) has_room_to_fence: bool,
    pub(super) attachments: usize,
    pub(super) back_for: Duration,
    /// This Node, or one that held one of its volumes, was restarted within the hour.
    pub(super) restarted_lately: bool,
    pub(super) trust: Trust,
    pub(super) shares_instance: bool,
    /// A kubelet has gone on renewing the Lease since the cloud said stopped or gone.
    pub(super) outlives_instance: bool,
    pub(super) power: Power,
    /// The answer about power is about the instance in the record.
    pub(super) is_recorded_instance: bool,
    /// Whether a fresh read shows one of the volumes on that instance. `None` if it could not tell.
    pub(super) holds_a_volume: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Wait,
    /// Time alone may allow a power-off after this long.
    WaitFor(Duration),
    /// Decide again with the cloud's answers.
    AskCloud,
    Hold(Hold),
    Act(Action),
}

/// Why nothing is done, where someone would want to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    OptedOut,
    ControlPlane,
    Unreadable,
    SharesInstance,
    NoMajority,
    NoRoomOut,
    NoRoomToFence,
    NotHolding,
    CannotReadVolumes,
    RestartedLately,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    PowerOff,
    PowerOn,
    /// Remove the record, which frees the Node's place under the limits.
    Release,
}

pub(super) fn decide(facts: &Facts<'_>, options: &FailoverOptions) -> Step {
    let node = facts.node;
    let has_volumes = !node.volume_handles.is_empty();
    match (facts.lease, node.fence.record.get(), options.fence_after) {
        (LeaseState::Moving, Some(_), _) => release(facts),
        (LeaseState::Moving | LeaseState::Unknown, ..) => Step::Wait,
        _ if !node.is_managed() => Step::Wait,
        // Never power off a Node that is already out. Its machine was off when it was tainted, so
        // if the machine is running now, someone started it on purpose.
        (_, _, Some(wait)) if has_volumes && node.taint == TaintState::None => {
            power_off(facts, wait, options)
        }
        (_, Some(record), _) if options.restart_fenced && !node.fence.opted_out => {
            power_on(facts, record)
        }
        _ => Step::Wait,
    }
}

fn power_off(facts: &Facts<'_>, wait: Duration, options: &FailoverOptions) -> Step {
    let marks = &facts.node.fence;
    let Some(hung_for) = facts.hung_for else { return Step::Wait };
    let hold = match facts.majority_for {
        _ if hung_for < wait => return Step::WaitFor(wait - hung_for),
        _ if marks.opted_out => Hold::OptedOut,
        _ if marks.is_control_plane && !options.fence_control_plane => Hold::ControlPlane,
        _ if marks.record == Stored::Unreadable => Hold::Unreadable,
        _ if facts.shares_instance => Hold::SharesInstance,
        None => Hold::NoMajority,
        // Kubelets return from an outage one by one, and the last must get its full wait.
        Some(time) if time < wait => return Step::WaitFor(wait - time),
        _ if !facts.is_outlived => return Step::Wait,
        _ if !facts.has_room_to_fence => Hold::NoRoomToFence,
        _ if !facts.has_room_out => Hold::NoRoomOut,
        _ => match (facts.power, facts.holds_a_volume) {
            (Power::NotAsked, _) => return Step::AskCloud,
            // The failover's own Events tell of these.
            (Power::NoInstance | Power::Failed, _) => return Step::Wait,
            _ if facts.trust != Trust::Believed => return Step::Wait,
            (Power::Is(power), _) if power.is_stopped_or_gone() => return Step::Wait,
            // Someone else is already stopping the machine. A power-off would not make that faster,
            // so wait, and leave the place for another Node.
            (Power::Is(Presence::Present(PowerState::Stopping)), _) if !marks.is_fenced() => {
                return Step::Wait;
            }
            (_, Some(true)) => return Step::Act(Action::PowerOff),
            (_, Some(false)) => Hold::NotHolding,
            (_, None) => Hold::CannotReadVolumes,
        },
    };
    Step::Hold(hold)
}

fn power_on(facts: &Facts<'_>, record: &Record) -> Step {
    let node = facts.node;
    // Setting Ready to False is the failover's last step.
    let has_failed_over = !node.ready && !node.has_volumes && facts.attachments == 0;
    if !has_failed_over || !record.was_running || record.phase == Phase::Restarted {
        return Step::Wait;
    }
    let is_begun = record.phase == Phase::PowerOn;
    if !is_begun && facts.restarted_lately {
        return Step::Hold(Hold::RestartedLately);
    }
    match facts.power {
        Power::NotAsked => Step::AskCloud,
        _ if facts.trust != Trust::Believed || !facts.is_recorded_instance => Step::Wait,
        _ if facts.holds_a_volume != Some(false) => Step::Wait,
        Power::Is(Presence::Present(PowerState::Stopped)) => Step::Act(Action::PowerOn),
        Power::Is(Presence::Present(PowerState::Running)) if is_begun => Step::Act(Action::PowerOn),
        _ => Step::Wait,
    }
}

fn release(facts: &Facts<'_>) -> Step {
    if matches!(facts.node.taint, TaintState::Ours(_)) {
        return Step::Wait;
    }
    if facts.back_for < SETTLING_TIME {
        return Step::WaitFor(SETTLING_TIME - facts.back_for);
    }
    let is_another_machine = facts.outlives_instance || matches!(facts.trust, Trust::Mismatch(_));
    match facts.power {
        Power::NotAsked => Step::AskCloud,
        Power::Failed => Step::Wait,
        Power::NoInstance | Power::Is(Presence::Present(PowerState::Running)) => {
            Step::Act(Action::Release)
        }
        Power::Is(_) if is_another_machine => Step::Act(Action::Release),
        Power::Is(_) => Step::Wait,
    }
}
