//! The order of an instance's power changes, and their place beside its attaches and detaches.
//!
//! Power changes run one at a time, and never wait for an attach or a detach. A power-off overtakes:
//!
//! - Until the cloud has accepted it, or it has to wait, no attach or detach is sent on its instance.
//!   That lasts for [`SLOW`] at most, so that a power-off which hangs pins no disk. It begins
//!   again if the stop fails because the instance was busy.
//! - It cancels a power-on before it, as soon as that one's request has had its reply.

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind, InstanceId, PowerState, Presence, Result};
use tokio::time::Instant;

use super::{
    power_change::{PowerChange, PowerStep},
    rules::SLOW,
    state::State,
};
use crate::{
    messages::{Action, CallerId, ChangeId, NextWork, PowerReport, PowerRequest, Success},
    telemetry::Summary,
};

impl State {
    /// As for a disk, a call opposes the changes in the other direction, and then joins the last
    /// one or queues a new one.
    pub(super) fn on_power_call(&mut self, caller: CallerId, request: PowerRequest) {
        let (instance, goal) = (request.instance.clone(), request.goal);
        let opposite = self.power_of(&instance).filter(|it| it.goal.is_off() != goal.is_off());
        for id in opposite.map(|change| change.id).collect::<Vec<_>>() {
            let text = "cancelled by the opposite call before anything was sent";
            self.oppose_power(id, Error::new(ErrorKind::Conflict, text));
        }
        let same = self.power_of(&instance).last().filter(|change| change.goal == goal);
        let id = same.map(|change| change.id).unwrap_or_else(|| self.add_power(request));
        if let Some(change) = self.power_changes.get_mut(&id) {
            change.callers.opposed = false;
            change.callers.waiting.insert(caller);
            self.callers.insert(caller, id);
        }
        self.start_power(&instance);
    }

    pub(super) fn on_power_report(&mut self, id: ChangeId, report: PowerReport) {
        // A task that has been stopped can still deliver one last report.
        let Some(change) = self.power_changes.get_mut(&id) else { return };
        let instance = change.instance.clone();
        let missed = match &report {
            PowerReport::Read(Ok(read)) => self.outcomes.missed_power(&instance, read.began),
            _ => None,
        };
        match change.after(report, missed, &mut self.rules, self.now) {
            PowerStep::Work(work) => self.actions.push(Action::Perform(NextWork::Power(work))),
            PowerStep::End(result) => self.exit_power(id, result, true),
        }
        self.moved_instances.insert(instance.clone());
        self.start_power(&instance);
    }

    /// The answer and the cancellation are one step, so "nothing happened" is never followed by a
    /// send.
    pub(super) fn on_power_caller_left(
        &mut self,
        id: ChangeId,
        caller: CallerId,
        waited: Duration,
    ) {
        let Some(change) = self.power_changes.get_mut(&id) else { return };
        change.callers.waiting.remove(&caller);
        let goes_on = !change.callers.waiting.is_empty() || change.outcome_unknown();
        let error = change.timeout_error(waited);
        let may_have_happened = goes_on || change.may_have_happened();
        self.answer_power(caller, Err(error.clone().with_may_have_happened(may_have_happened)));
        if !goes_on {
            self.cancel_power(id, error);
        }
    }

    /// A power change's only timer is its time limit.
    pub(super) fn on_power_timer(&mut self, id: ChangeId) {
        let Some(change) = self.power_changes.get(&id) else { return };
        let error = change.timeout_error(change.time_limit(&self.rules));
        let instance = change.instance.clone();
        self.exit_power(id, Err(error), true);
        self.start_power(&instance);
    }

    /// Cancels the change if it is unsent. Otherwise it is followed to its end, and not sent again.
    pub(super) fn oppose_power(&mut self, id: ChangeId, reason: Error) {
        let Some(change) = self.power_changes.get_mut(&id) else { return };
        change.callers.opposed = true;
        if !change.outcome_unknown() {
            self.cancel_power(id, reason);
        }
    }

    pub(super) fn cancel_power(&mut self, id: ChangeId, reason: Error) {
        let Some(instance) = self.power_changes.get(&id).map(|it| it.instance.clone()) else {
            return;
        };
        self.exit_power(id, Err(reason), false);
        self.start_power(&instance);
    }

    /// The latest first, so that cancelling one does not start another that is to be cancelled.
    pub(super) fn all_power_changes(&self) -> Vec<ChangeId> {
        self.power_changes.keys().rev().copied().collect()
    }

    /// Until when the instance's attaches and detaches wait for a power-off, if they do.
    pub(super) fn power_off_first(&self, instance: &InstanceId) -> Option<Instant> {
        self.power_of(instance)
            .filter_map(|change| change.first_until)
            .find(|until| *until > self.now)
    }

    /// Whether a read of `instance` that began at `began` may have missed a start of ours.
    pub(super) fn may_be_starting(&self, instance: &InstanceId, began: Instant) -> bool {
        self.power_of(instance).any(|change| !change.goal.is_off() && change.outcome_unknown())
            || self.outcomes.missed_power(instance, began) == Some(PowerState::Starting)
    }

    fn power_of(&self, instance: &InstanceId) -> impl Iterator<Item = &PowerChange> {
        let ids = self.power_queues.get(instance).into_iter().flatten();
        ids.filter_map(|id| self.power_changes.get(id))
    }

    fn add_power(&mut self, request: PowerRequest) -> ChangeId {
        let id = ChangeId(self.next_number());
        let change = PowerChange::new(id, request, &mut self.rules, self.now);
        self.power_queues.entry(change.instance.clone()).or_default().push(id);
        self.actions.push(Action::ChangeBegan(id));
        self.actions.push(Action::SetTimer(id, self.now + change.time_limit(&self.rules)));
        self.power_changes.insert(id, change);
        id
    }

    /// Starts the instance's first power change, if it is still queued.
    fn start_power(&mut self, instance: &InstanceId) {
        let Some(first) = self.power_of(instance).next() else { return };
        let id = first.id;
        let is_overtaken = !first.goal.is_off()
            && !first.is_sending()
            && self.power_of(instance).any(|later| later.goal.is_off());
        if is_overtaken {
            return self
                .cancel_power(id, Error::new(ErrorKind::Conflict, "a power-off overtook it"));
        }
        if let Some(change) = self.power_changes.get_mut(&id)
            && change.start()
        {
            self.actions.push(Action::StartPower(id, instance.clone(), change.goal));
        }
    }

    /// The only way out. It records the outcome before any caller hears of it. A success that is
    /// too old for some callers reads once more for them.
    fn exit_power(
        &mut self,
        id: ChangeId,
        result: Result<Presence<PowerState>>,
        is_finished: bool,
    ) {
        let Some(change) = self.power_changes.get_mut(&id) else { return };
        let result =
            result.map_err(|error| error.with_may_have_happened(change.may_have_happened()));
        let (instance, state) = (change.instance.clone(), change.goal.state_under_way());
        let outcome_unknown = change.outcome_unknown() && result.is_err();
        let lag = self.rules.profile.stale_window;
        if result.as_ref().is_ok_and(Presence::is_gone) {
            self.outcomes.forget_instance(&instance);
        } else if change.outcome_unknown() {
            // A write whose reply was lost may take effect a little later.
            let lag = if outcome_unknown { lag.max(SLOW) } else { lag };
            self.outcomes.record_power(&instance, state, outcome_unknown, lag, self.now);
        } else if result.is_ok() {
            self.outcomes.settle_power(&instance, state);
        }

        let answered = change.callers.take_answered(result.is_ok());
        let again =
            (!change.callers.waiting.is_empty()).then(|| change.restart(&mut self.rules, self.now));
        let (operation, took) = (change.name(), self.now - change.created);
        for caller in answered {
            self.answer_power(caller, result.clone());
        }
        if let Some(work) = again {
            return self.actions.push(Action::Perform(NextWork::Power(work)));
        }

        let machine = self.power_changes.remove(&id).and_then(|change| change.machine);
        if let Some(queue) = self.power_queues.get_mut(&instance) {
            queue.retain(|other| *other != id);
            // A power-off that has waited behind this one was meant for the same machine.
            let next = queue.first().and_then(|next| self.power_changes.get_mut(next));
            if let Some(next) = next.filter(|it| it.goal.is_off() && it.machine.is_none()) {
                next.machine = machine;
            }
            if queue.is_empty() {
                self.power_queues.remove(&instance);
            }
        }
        self.moved_instances.insert(instance);
        let summary =
            is_finished.then(|| Summary { operation, took, error: result.err(), outcome_unknown });
        self.actions.push(Action::ChangeEnded(id, summary));
    }

    fn answer_power(&mut self, caller: CallerId, result: Result<Presence<PowerState>>) {
        self.callers.remove(&caller);
        self.actions.push(Action::Answer(caller, result.map(Success::Power)));
    }
}
