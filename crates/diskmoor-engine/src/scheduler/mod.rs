//! The state machine behind every attach, detach and power change. It does no I/O and reads no clock.
//!
//! ```text
//!            ┌───────────────────── BackingOff ◄────────────────────────┐
//!            ▼                          ▲ must wait                     │ failed
//! call ─► Queued ─► Reading ────────────┤                               │
//!            ▲      or Confirming ──────┴─► Sending ─► Following ───────┤
//!            │          │ done, or refused                 │ proven     │ result unknown,
//!            │          └──────────────► exit ◄────────────┘            │ or overtaken
//!            └──────────────────────────────────────────────────────────┘
//! ```
//!
//! A change is `Confirming` instead of `Reading` when an earlier write of its own has an unknown
//! outcome. A cancellation, the follow limit and a shutdown lead to the exit from other phases too.
//!
//! | File | Decides |
//! |---|---|
//! | this one | What a call, a caller's leaving, a timer and a shutdown do |
//! | [`disk_order`] | Which changes to one disk wait for which, and which overtake |
//! | [`start`] | When a queued change enters a batch |
//! | [`batch`] | What a batch does next: read, send or poll |
//! | [`polls`] | When an accepted write is polled |
//! | [`history`] | When an operation is likely to end |
//! | [`retry`] | Whether a change tries again, and when |
//! | [`power_order`] | Which power changes wait for which, and how a power-off overtakes |
//! | [`power_change`] | What a power change does next: read, send or poll |
//! | [`state`] | Nothing: it holds the queues, and the one exit |
//!
//! # A forced detach that arrives during a hung attach of the same disk
//!
//! 1. The attach is `Following`, so it cannot be cancelled. It is marked as opposed, so it will not
//!    be tried again if it fails. The detach is `Queued` behind it.
//! 2. The cloud has accepted the attach, so the detach [overtakes](disk_order::overtakes) it at once,
//!    even if the instance has no room for another write. The attach goes back to `Queued` with its
//!    outcome unknown, and is no longer polled.
//! 3. The detach reads, finds the disk attaching, sends, and is followed like any change.
//! 4. If it succeeds, the attach's callers get a `conflict` that may have happened. If it fails, is
//!    cancelled, or finds nothing to detach, the attach resumes with a read.
//!
//! While the attach's request is unanswered, or its reply was lost and no read has shown it, the
//! detach waits: the attach could still take effect after it. An ordinary detach always waits.
//!
//! Other work can also delay a forced detach:
//!
//! - On an instance with no room for another write, it waits until the cloud has accepted the
//!   writes there. It gives another disk's forced detach up to 15 s more to finish.
//! - It waits up to 15 s for each try of a power-off of the instance, and for a change to the same
//!   disk on another instance.
//! - It never overtakes an earlier forced detach of the same disk from the same instance.
//!
//! If the hung attach is of another disk, it is neither opposed nor set aside. The forced detach
//! gets a batch of its own beyond the instance's limit, as soon as every other write there has been
//! accepted. If the cloud aborts the attach for it, that is a failed write like any other:
//! the attach is tried again if the error is retryable and it has tries left.

mod batch;
mod change;
mod disk_order;
mod history;
mod polls;
mod power_change;
mod power_order;
mod retry;
mod rules;
mod start;
mod state;

use std::{collections::BTreeSet, time::Duration, vec::Drain};

use diskmoor_core::{AttachState, DiskId, Error, ErrorKind, InstanceId, PowerState};
use tokio::time::Instant;

use self::{
    change::Phase,
    state::{Exit, State},
};
pub(crate) use self::{power_change::READ_BESIDE_POLLS, rules::Rules};
use crate::{
    errors::shut_down,
    messages::{Action, CallerId, ChangeId, Event, Request},
    outcomes::Outcomes,
};

#[derive(Debug)]
pub(crate) struct Scheduler {
    state: State,
    is_shut_down: bool,
}

impl Scheduler {
    pub(crate) fn new(rules: Rules, now: Instant) -> Self {
        Self { state: State::new(rules, now), is_shut_down: false }
    }

    /// Applies `event`, and says what must be done because of it. The cost depends only on the
    /// queues of the disks and the instance concerned, except in a shutdown.
    pub(crate) fn step(&mut self, event: Event, now: Instant) -> Drain<'_, Action> {
        self.state.now = now;
        match event {
            Event::Called(caller, request) => self.on_call(caller, request),
            Event::PowerCalled(caller, _) if self.is_shut_down => {
                self.state.actions.push(Action::Answer(caller, Err(shut_down())));
            }
            Event::PowerCalled(caller, request) => self.state.on_power_call(caller, request),
            Event::CallerLeft(caller, waited) => self.on_caller_left(caller, waited),
            Event::Timer(change) => self.on_timer(change),
            Event::PowerReported(change, report) => self.state.on_power_report(change, report),
            Event::Reported(batch, report) => self.state.on_report(batch, report),
            Event::DisksSeen(instance, disks) => self.on_disks_seen(&instance, disks),
            Event::InstanceGone(instance) => self.state.outcomes.forget_instance(&instance),
            Event::ShutdownBegan => {
                self.is_shut_down = true;
                self.all_changes().into_iter().for_each(|id| self.oppose(id, shut_down()));
                for id in self.state.all_power_changes() {
                    self.state.oppose_power(id, shut_down());
                }
            }
            Event::ShutdownTimedOut => {
                for id in self.all_changes() {
                    self.state.exit(id, Exit::Cancelled(shut_down()));
                }
                for id in self.state.all_power_changes() {
                    self.state.cancel_power(id, shut_down());
                }
            }
        }
        self.state.start_batches();
        if self.is_shut_down && self.state.changes.is_empty() && self.state.power_changes.is_empty()
        {
            self.state.actions.push(Action::Drained);
        }
        self.state.actions.drain(..)
    }

    /// A call opposes the changes in the other direction. It then joins the last change on its
    /// disk and instance if that has the same goal, and otherwise queues a new one.
    fn on_call(&mut self, caller: CallerId, request: Request) {
        if self.is_shut_down {
            return self.state.actions.push(Action::Answer(caller, Err(shut_down())));
        }
        let Request { instance, disk, goal, .. } = &request;
        let opposite = (self.state.on_pair(instance, disk))
            .filter(|change| change.goal.is_attach() != goal.is_attach());
        for id in opposite.map(|change| change.id).collect::<Vec<_>>() {
            let text = "cancelled by the opposite call before anything was sent";
            self.oppose(id, Error::new(ErrorKind::Conflict, text));
        }
        let last = self.state.on_pair(instance, disk).last();
        let same = last.filter(|change| change.goal == *goal && !change.callers.only_late);
        let id = same.map(|change| change.id).unwrap_or_else(|| self.state.add(request));
        if let Some(change) = self.state.changes.get_mut(&id) {
            // It is the last on its disk and instance, so no opposite call waits for it any more.
            change.callers.opposed = false;
            change.callers.waiting.insert(caller);
            self.state.callers.insert(caller, id);
        }
    }

    /// Cancels the change if it is unsent. Otherwise it is followed to its end. It is sent again
    /// only if it is an attach that no read shows and whose end was never seen, as after a lost
    /// reply, since nothing else can settle that.
    fn oppose(&mut self, id: ChangeId, reason: Error) {
        let Some(change) = self.state.changes.get_mut(&id) else { return };
        change.callers.opposed = true;
        if change.is_unsent() {
            self.state.exit(id, Exit::Cancelled(reason));
        }
    }

    /// The answer and the cancellation are one step, so "nothing happened" is never followed by a
    /// send.
    fn on_caller_left(&mut self, caller: CallerId, waited: Duration) {
        let Some(&id) = self.state.callers.get(&caller) else { return };
        let Some(change) = self.state.changes.get_mut(&id) else {
            return self.state.on_power_caller_left(id, caller, waited);
        };
        change.callers.waiting.remove(&caller);
        let goes_on = !change.callers.waiting.is_empty() || change.outcome_unknown();
        let may_have_happened = goes_on || change.may_have_happened();
        let error = change.timeout_error(waited).with_may_have_happened(may_have_happened);
        self.state.answer(caller, Err(error.clone()));
        if !goes_on {
            self.state.exit(id, Exit::Cancelled(error));
        }
    }

    fn on_timer(&mut self, id: ChangeId) {
        let state = &mut self.state;
        let Some(change) = state.changes.get_mut(&id) else { return state.on_power_timer(id) };
        change.timer = None;
        let limit = change.time_limit(&state.rules);
        let give_up_at = change.tries.began.map(|began| began + limit);
        if give_up_at.is_some_and(|time| time <= state.now) {
            let error = change.timeout_error(limit);
            return state.exit(id, Exit::Finished(Err(error)));
        }
        match change.phase {
            Phase::BackingOff(until) if until <= state.now => state.queue(id, None),
            Phase::BackingOff(until) => state.wake_by(id, until),
            Phase::Queued { .. } => state.try_to_start(id),
            _ => {}
        }
        if let Some(time) = give_up_at {
            state.wake_by(id, time);
        }
    }

    /// An unknown outcome becomes known when a read shows the change as made.
    fn on_disks_seen(&mut self, instance: &InstanceId, disks: Vec<(DiskId, bool)>) {
        let State { outcomes, now, .. } = &mut self.state;
        for (disk, held) in disks {
            let unknown = outcomes.unknown(instance, &disk, *now);
            if unknown.is_some_and(|state| (state == AttachState::Attaching) == held) {
                outcomes.clear_unknown(instance, &disk);
            }
        }
    }

    /// Every attach and detach, oldest first.
    fn all_changes(&self) -> BTreeSet<ChangeId> {
        self.state.changes.keys().copied().collect()
    }

    pub(crate) fn outcomes(&self) -> &Outcomes {
        &self.state.outcomes
    }

    /// What to make of `power`, from a read of `instance` that began at `began`. A start of our own
    /// that the read may have missed means that the instance is not stopped.
    pub(crate) fn power(
        &self,
        instance: &InstanceId,
        power: PowerState,
        began: Instant,
    ) -> PowerState {
        let is_starting =
            power == PowerState::Stopped && self.state.may_be_starting(instance, began);
        if is_starting { PowerState::Starting } else { power }
    }

    /// Our writes to `disk` that may yet take effect, oldest first.
    pub(crate) fn writes_to_disk(
        &self,
        disk: &DiskId,
    ) -> impl Iterator<Item = (&InstanceId, AttachState)> {
        let writing = self.state.on_disk(disk).filter(|change| change.outcome_unknown());
        writing.map(|change| (&change.instance, change.goal.state_under_way()))
    }

    /// Our writes on `instance` that may yet take effect, oldest first.
    pub(crate) fn writes_on_instance(
        &self,
        instance: &InstanceId,
    ) -> impl Iterator<Item = (&DiskId, AttachState)> {
        let ids = self.state.instances.get(instance).into_iter().flat_map(|queue| &queue.changes);
        let writing = ids.filter_map(|id| self.state.get(*id)).filter(|it| it.outcome_unknown());
        writing.map(|change| (&change.disk, change.goal.state_under_way()))
    }
}
