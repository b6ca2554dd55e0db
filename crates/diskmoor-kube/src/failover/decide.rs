//! The next step for one Node. Nothing here does I/O or reads a clock.
//!
//! ```text
//! in service -> Taint ---------> out -> DeletePods -> MarkNotReady
//! deleted    -> CreateStandIn -> out -> Restore        (its machine is back)
//!                                out -> HandOver       (another machine has the Node)
//!                                out -> DeleteStandIn  (its work is done, or its time is up)
//! ```
//!
//! Every step that takes something from a Node goes through [`if_off`], the one place where the
//! cloud's answer is checked. `MarkNotReady` comes last because Kubernetes answers it, up to 5 s
//! later, with a taint of its own, and so with a second eviction that can hit a pod's replacement.
//!
//! Each step is decided afresh from what is on the Node, so any replica can take the next one.

use std::time::Duration;

use diskmoor_core::{PowerState, Presence};

use super::{evidence::Trust, stand_in, view::NodeView};
use crate::{
    FailoverOptions,
    identity::Mismatch,
    lookup::{Answer, NoAnswer},
    marks::{Skip, TaintState},
};

/// How long a Node that is back keeps the taint while volumes or pods are still leaving it.
const RETURN_LIMIT: Duration = Duration::from_secs(300);
/// How long Kubernetes may take to act on a pod or a stand-in that has come or gone.
const REACTION_TIME: Duration = Duration::from_secs(10);

/// What a Node's Lease shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LeaseState {
    /// We saw it renewed lately.
    Moving,
    /// We watched it stand still for long enough.
    Stalled,
    /// We have not watched for long enough to tell.
    Unknown,
}

/// What the cloud says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Power {
    NotAsked,
    /// The Node names no instance of this cloud.
    NoInstance,
    Failed,
    Is(Presence<PowerState>),
}

impl Power {
    pub(super) fn of(outcome: &Result<Answer, NoAnswer>) -> Self {
        match outcome {
            Ok(answer) => Self::Is(answer.power),
            Err(NoAnswer::NoInstance(_)) => Self::NoInstance,
            Err(NoAnswer::Failed(_)) => Self::Failed,
        }
    }
}

/// What is still on a Node.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Workload {
    pub(super) attachments: usize,
    /// The attachments that Kubernetes has not yet begun to detach.
    pub(super) held: usize,
    pub(super) terminating: usize,
    /// The pods that are being evicted, or are about to be.
    pub(super) leaving: usize,
    /// The claims of those pods.
    pub(super) leaving_claims: usize,
    /// The claims of the pods that tolerate the taint. Each may account for one attachment.
    pub(super) staying_claims: usize,
    /// The pods that it is safe to delete now.
    pub(super) deletable: usize,
}

impl Workload {
    /// How long a Node that is back keeps the taint for the sake of what is still on it. If nothing
    /// has begun to leave, Kubernetes has lost its evictions, and the pods may as well stay.
    fn time_to_drain(&self) -> Duration {
        if self.terminating > 0 || self.held < self.attachments {
            RETURN_LIMIT
        } else if self.is_drained() {
            Duration::ZERO
        } else {
            REACTION_TIME
        }
    }

    /// Whether the taint has moved all that it can move.
    fn is_drained(&self) -> bool {
        self.terminating == 0
            && self.held == self.attachments
            && (self.attachments == 0
                || (self.attachments <= self.staying_claims && self.leaving_claims == 0))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Facts<'a> {
    pub(super) node: &'a NodeView,
    /// The Node object is gone, and `node` is how it last looked.
    pub(super) deleted: bool,
    pub(super) lease: LeaseState,
    pub(super) power: Power,
    pub(super) trust: Trust,
    /// A kubelet has gone on renewing the Lease since the cloud said stopped or gone.
    pub(super) outlives_instance: bool,
    pub(super) workload: Workload,
    /// The limit lets this Node be out.
    pub(super) has_room: bool,
    /// For how long the Lease has been moving again.
    pub(super) back_for: Duration,
    /// How many stand-ins this Node has had.
    pub(super) stand_ins: u32,
    /// The time since the latest stand-in was created or, if it is gone, deleted.
    pub(super) since_stand_in: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    Skipped(Skip),
    NoInstance,
    CloudFailed,
    NeverSeen,
    Mismatch(Mismatch),
    NotOff(Presence<PowerState>),
    NotRunning,
    LimitReached,
    NotDrained,
    /// Pods should have been deleted by now, and this controller may not delete them.
    PodsOverdue,
    NoMoreStandIns,
}

impl Hold {
    /// Whether it is not known which machine the Node is.
    pub(super) fn is_about_identity(&self) -> bool {
        matches!(self, Self::NoInstance | Self::NeverSeen | Self::Mismatch(_))
    }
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
    /// Whether it needs a place under the limit.
    pub(super) fn takes_out(self) -> bool {
        matches!(self, Self::Taint | Self::CreateStandIn)
    }
}

pub(super) fn decide(facts: &Facts<'_>, options: &FailoverOptions) -> Step {
    let node = facts.node;
    if facts.deleted {
        return while_deleted(facts, options);
    }
    if node.taint.record().is_some() && stand_in_is_due(facts) {
        return Step::Act(Action::DeleteStandIn);
    }
    match (&node.taint, node.skip) {
        (TaintState::Ours(_), _) => while_out(facts, options),
        (TaintState::Leftover(_), _) => after_taint_was_removed(facts),
        _ if !node.selected || facts.lease != LeaseState::Stalled => Step::Wait,
        (TaintState::Foreign, _) => Step::Wait,
        (_, Some(skip)) => Step::Hold(Hold::Skipped(skip)),
        (TaintState::Unreadable, None) => Step::Wait,
        (TaintState::None, None) => take_out(facts, Action::Taint),
    }
}

/// A stand-in is made only while it can free a volume. Otherwise it would just keep Kubernetes from
/// collecting the pods that tolerate the taint. Once those are collected, it frees their volumes.
fn while_deleted(facts: &Facts<'_>, options: &FailoverOptions) -> Step {
    let workload = facts.workload;
    if !facts.node.is_managed() || !options.stand_ins || workload.held == 0 {
        return Step::Forget;
    }
    let can_free = workload.leaving_claims > 0 || workload.held > workload.staying_claims;
    let has_pods = workload.leaving_claims + workload.staying_claims > 0;
    let pause = if has_pods { stand_in::COLLECTION_TIME } else { REACTION_TIME };
    if facts.lease != LeaseState::Stalled || !can_free {
        Step::Wait
    } else if facts.stand_ins >= stand_in::TRIES {
        Step::Hold(Hold::NoMoreStandIns)
    } else if facts.stand_ins > 0 && facts.since_stand_in < pause {
        Step::Wait
    } else {
        take_out(facts, Action::CreateStandIn)
    }
}

/// Deleting a stand-in leaves the cluster as stock Kubernetes would have it, so the cloud is not
/// asked.
fn stand_in_is_due(facts: &Facts<'_>) -> bool {
    let Facts { node, workload, since_stand_in, .. } = *facts;
    let is_done = facts.lease == LeaseState::Stalled
        && workload.is_drained()
        && (workload.attachments == 0 || since_stand_in >= REACTION_TIME);
    node.is_bare_stand_in() && !node.terminating && (is_done || since_stand_in >= stand_in::LIFE)
}

/// Our record is on the Node, and someone has removed or replaced our taint.
fn after_taint_was_removed(facts: &Facts<'_>) -> Step {
    let node = facts.node;
    if !node.is_managed() || node.out {
        // Only the record marks a stand-in as ours to delete.
        return if node.is_bare_stand_in() { Step::Wait } else { Step::Act(Action::DropRecord) };
    }
    match facts.lease {
        // Azure's cloud controller strips the taint from a Ready Node, and would do so again.
        LeaseState::Stalled if node.ready => if_off(facts, Step::Act(Action::MarkNotReady)),
        _ if !node.stand_in => Step::Act(Action::DropRecord),
        // Only the record names a stand-in's instance, so it is kept until the cloud has answered.
        LeaseState::Stalled => take_out(facts, Action::Taint),
        LeaseState::Moving if node.has_kubelet => once_back(facts),
        LeaseState::Moving | LeaseState::Unknown => Step::Wait,
    }
}

fn take_out(facts: &Facts<'_>, action: Action) -> Step {
    if_off(facts, if facts.has_room { Step::Act(action) } else { Step::Hold(Hold::LimitReached) })
}

fn while_out(facts: &Facts<'_>, options: &FailoverOptions) -> Step {
    let Facts { node, workload, .. } = *facts;
    let may_delete = options.delete_pods && node.is_managed();
    match facts.lease {
        LeaseState::Stalled if workload.deletable > 0 && may_delete => {
            if_off(facts, Step::Act(Action::DeletePods))
        }
        LeaseState::Stalled
            if node.ready && node.is_managed() && (workload.leaving == 0 || !may_delete) =>
        {
            if_off(facts, Step::Act(Action::MarkNotReady))
        }
        LeaseState::Stalled if workload.deletable > workload.terminating => {
            Step::Hold(Hold::PodsOverdue)
        }
        LeaseState::Stalled | LeaseState::Unknown => Step::Wait,
        LeaseState::Moving if facts.back_for < workload.time_to_drain() => {
            Step::Hold(Hold::NotDrained)
        }
        LeaseState::Moving => once_back(facts),
    }
}

/// The Lease moves again. The cloud says whether that is the machine that was taken out.
fn once_back(facts: &Facts<'_>) -> Step {
    // A Lease counts as moving for a while after its machine stops, so "off" alone proves nothing.
    let is_another_machine = facts.outlives_instance || matches!(facts.trust, Trust::Mismatch(_));
    match facts.power {
        Power::NotAsked => Step::AskCloud,
        Power::NoInstance => Step::Hold(Hold::NoInstance),
        Power::Failed => Step::Hold(Hold::CloudFailed),
        Power::Is(_) if is_another_machine => Step::Act(Action::HandOver),
        Power::Is(Presence::Present(PowerState::Running)) => Step::Act(Action::Restore),
        Power::Is(_) => Step::Hold(Hold::NotRunning),
    }
}

/// Gives `then` only if the cloud says stopped or gone, and says so of this Node's machine.
fn if_off(facts: &Facts<'_>, then: Step) -> Step {
    match (facts.power, &facts.trust) {
        (Power::NotAsked, _) => Step::AskCloud,
        (Power::NoInstance, _) => Step::Hold(Hold::NoInstance),
        (Power::Failed, _) => Step::Hold(Hold::CloudFailed),
        (Power::Is(power), _) if !power.is_stopped_or_gone() => Step::Hold(Hold::NotOff(power)),
        (Power::Is(_), Trust::NeverSeen) => Step::Hold(Hold::NeverSeen),
        (Power::Is(_), Trust::Mismatch(mismatch)) => Step::Hold(Hold::Mismatch(mismatch.clone())),
        (Power::Is(_), Trust::Believed) => then,
    }
}

#[cfg(test)]
mod tests;
