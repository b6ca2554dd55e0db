//! Records a decision, and asks for its actions.

use diskmoor_core::{DetachOptions, DiskId, InstanceId};
use tokio::time::Instant;

use super::{Action, Planner};
use crate::{
    EventKind, Grounds,
    decide::{Decision, Step},
    state::{DiskState, Notice, Operation, OperationKind, Withdrawal},
};

impl Planner {
    pub(super) fn carry_out(
        &mut self,
        id: &DiskId,
        disk: &mut DiskState,
        decision: Decision,
        now: Instant,
    ) {
        disk.targets.retain(|node, _| decision.targets.contains(node));
        if std::mem::replace(&mut disk.is_undecided, decision.is_undecided) && !disk.is_undecided {
            // Their first publications may have been waiting for this.
            self.touched.extend(disk.indexed.iter().cloned());
        }
        for step in decision.steps {
            if !matches!(step, Step::ReadPower(_) | Step::Survey | Step::CheckTarget(_)) {
                // It changes the record, which may allow the next step.
                self.undecided.insert(id.clone());
            }
            self.take_step(id, disk, step, now);
        }
        for (node, notice) in decision.notices.iter().filter(|new| !disk.notices.contains(new)) {
            self.output.say(id, node, notice_event(disk, node, *notice));
        }
        disk.notices = decision.notices;
        self.set_wake(id, disk, decision.wake);
    }

    fn take_step(&mut self, id: &DiskId, disk: &mut DiskState, step: Step, now: Instant) {
        match step {
            Step::List(node, listed) => {
                disk.holds.entry(node.clone()).or_default().listed = listed;
                self.unpublished.insert(node);
            }
            Step::Withdraw(node) => {
                let hold = disk.holds.entry(node.clone()).or_default();
                hold.listed = false;
                hold.withdrawn = Some(Withdrawal { revision: self.last_revision + 1, at: now });
                self.output.say(id, &node, EventKind::Withdrawn);
                // Even if it was never listed: an earlier run may have listed it.
                self.unpublished.insert(node);
            }
            Step::Restore(node) => {
                let hold = disk.holds.entry(node).or_default();
                (hold.withdrawn, hold.detach_backoff, hold.failover_backoff) = (None, None, None);
            }
            Step::PublishNow(node) => {
                self.nodes.entry(node.clone()).or_default().first_list_due = Some(now);
                self.unpublished.insert(node);
            }
            Step::Cancel => self.cancel(id, disk),
            Step::Attach(node) => self.attach(id, disk, node),
            Step::Detach(node, grounds) => self.detach(id, disk, node, grounds),
            Step::ReadPower(id) => {
                self.nodes.entry(id.clone()).or_default().power.asking = true;
                self.output.actions.push(Action::ReadPower(id));
            }
            Step::CheckTarget(node) => {
                self.last_number += 1;
                let (number, options) = (self.last_number, disk.placement.options.clone());
                disk.targets.entry(node.clone()).or_default().running = Some(number);
                self.output.actions.push(Action::CheckTarget {
                    number,
                    disk: id.clone(),
                    node,
                    options,
                    may_fence: self.policy.fence_after.is_some(),
                });
            }
            Step::Survey => self.to_survey.push(id.clone()),
        }
    }

    /// The hold stays, unconfirmed, since the write may be out.
    pub(super) fn cancel(&mut self, id: &DiskId, disk: &mut DiskState) {
        if let Some(Operation { number, node, .. }) = disk.operation.take() {
            disk.survey.requested = true;
            self.output.say(id, &node, EventKind::Cancelled);
            self.output.actions.push(Action::Cancel { number });
        }
    }

    fn attach(&mut self, id: &DiskId, disk: &mut DiskState, node: InstanceId) {
        let held = disk.holds.contains_key(&node);
        let number = self.begin(disk, &node, OperationKind::Attach { held });
        self.output.say(id, &node, EventKind::Attaching);
        let options = disk.placement.options.clone();
        self.output.actions.push(Action::Attach { number, disk: id.clone(), node, options });
    }

    fn detach(&mut self, id: &DiskId, disk: &mut DiskState, node: InstanceId, grounds: Grounds) {
        let number = self.begin(disk, &node, OperationKind::Detach(grounds));
        let hold = disk.holds.entry(node.clone()).or_default();
        (hold.failed_over, hold.is_shown_attached) = (grounds.is_failover(), false);
        self.output.say(id, &node, EventKind::Detaching(grounds));
        let options = DetachOptions::default().only_if_stopped(grounds.is_failover());
        self.output.actions.push(Action::Detach { number, disk: id.clone(), node, options });
    }

    /// From here on the node may or may not hold the disk.
    fn begin(&mut self, disk: &mut DiskState, node: &InstanceId, kind: OperationKind) -> u64 {
        self.last_number += 1;
        disk.holds.entry(node.clone()).or_default().attachment = None;
        disk.survey.running = None;
        disk.operation = Some(Operation { number: self.last_number, node: node.clone(), kind });
        self.last_number
    }
}

pub(super) fn notice_event(disk: &DiskState, node: &InstanceId, notice: Notice) -> EventKind {
    match notice {
        Notice::MultiAttach => {
            EventKind::MultiAttach(disk.holds.keys().filter(|id| *id != node).cloned().collect())
        }
        Notice::InUse => EventKind::InUse,
        Notice::Silent(power) => EventKind::KeptBySilentNode(power),
        Notice::ForeignHolder => EventKind::ForeignHolder,
        Notice::SelfManaged => EventKind::SelfManaged,
        Notice::UnknownNode => EventKind::UnknownNode,
        Notice::WaitsForGroup => EventKind::WaitsForGroup,
    }
}
