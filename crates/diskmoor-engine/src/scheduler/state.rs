//! The scheduler's data, and the few operations that keep its queues consistent.
//!
//! A change enters by [`State::add`], moves by [`State::set_phase`], and leaves by [`State::exit`].

use std::collections::{BTreeMap, BTreeSet};

use diskmoor_core::{AttachState, DiskId, Error, ErrorKind, InstanceId};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::{
    change::{Change, Effect, Phase, Tries},
    polls::{Followed, Polls},
    power_change::PowerChange,
    retry::Next,
    rules::Rules,
};
use crate::{
    messages::{Action, BatchId, CallerId, ChangeId, ChangeResult, ReadKind, Request, Success},
    outcomes::{Expected, Outcomes},
    telemetry::Summary,
};

#[derive(Debug)]
pub(super) struct State {
    pub(super) rules: Rules,
    pub(super) changes: FxHashMap<ChangeId, Box<Change>>,
    /// Every change to each disk, in order of arrival.
    pub(super) disks: FxHashMap<DiskId, Vec<ChangeId>>,
    pub(super) instances: FxHashMap<InstanceId, InstanceQueue>,
    pub(super) batches: FxHashMap<BatchId, Batch>,
    pub(super) power_changes: BTreeMap<ChangeId, PowerChange>,
    /// Each instance's power changes, in order of arrival. Only the first is under way.
    pub(super) power_queues: BTreeMap<InstanceId, Vec<ChangeId>>,
    pub(super) callers: FxHashMap<CallerId, ChangeId>,
    pub(super) outcomes: Outcomes,
    pub(super) polls: Polls,
    /// The time of the present step.
    pub(super) now: Instant,
    /// What the present step has decided so far.
    pub(super) actions: Vec<Action>,
    /// The disks and instances on which the present step may have let a queued change go on.
    pub(super) moved_disks: BTreeSet<DiskId>,
    pub(super) moved_instances: BTreeSet<InstanceId>,
    /// When the last two changes were made, the later one first.
    pub(super) last_added: [Option<Instant>; 2],
    last_number: u64,
}

#[derive(Debug, Default)]
pub(super) struct InstanceQueue {
    /// Every change on the instance, in any phase.
    pub(super) changes: BTreeSet<ChangeId>,
    /// The queued ones, by whether they attach and then by place. Detaches come first, because
    /// they free a slot here and a disk for elsewhere.
    pub(super) queued: BTreeMap<(bool, u64), ChangeId>,
    pub(super) batches: Vec<BatchId>,
    pub(super) last_check: Option<Instant>,
}

#[derive(Debug)]
pub(super) struct Batch {
    pub(super) instance: InstanceId,
    pub(super) kind: BatchKind,
    pub(super) opened: Instant,
    pub(super) stage: Stage,
    pub(super) changes: Vec<ChangeId>,
    /// Whether it has waited for more calls to join it.
    pub(super) has_gathered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BatchKind {
    /// It takes one of the instance's `writes_per_instance`.
    Normal,
    /// It holds forced detaches, and goes beyond that limit.
    Forced,
    /// It only reads, to finish the changes that need no write while the instance is busy.
    Check,
}

/// The report that a batch waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It is filled only once its task has started, so that calls made together share it.
    Starting,
    Reading(ReadKind),
    WaitingForQuota {
        since: Instant,
    },
    Sending {
        since: Instant,
    },
    Following(Followed),
}

/// Why a change leaves the scheduler.
pub(super) enum Exit {
    /// It ran to its end, or to its time limit.
    Finished(ChangeResult),
    /// Its callers left, or another call or a shutdown ended it.
    Cancelled(Error),
}

impl State {
    pub(super) fn new(rules: Rules, now: Instant) -> Self {
        let outcomes = Outcomes::new(rules.profile.stale_window);
        let (changes, disks, instances, batches, callers) = Default::default();
        let (power_changes, power_queues, actions, moved_disks, moved_instances) =
            Default::default();
        Self {
            polls: Polls::new(&rules.profile, now),
            rules,
            changes,
            disks,
            instances,
            batches,
            power_changes,
            power_queues,
            callers,
            outcomes,
            now,
            actions,
            moved_disks,
            moved_instances,
            last_added: [None; 2],
            last_number: 0,
        }
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub(super) fn get(&self, id: ChangeId) -> Option<&Change> {
        self.changes.get(&id).map(Box::as_ref)
    }

    /// The changes to `disk`, in order of arrival.
    pub(super) fn on_disk(&self, disk: &DiskId) -> impl Iterator<Item = &Change> {
        self.disks.get(disk).into_iter().flatten().filter_map(|id| self.get(*id))
    }

    /// The changes to `disk` on `instance`, in order of arrival.
    pub(super) fn on_pair(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
    ) -> impl Iterator<Item = &Change> {
        self.on_disk(disk).filter(move |change| change.instance == *instance)
    }

    /// The changes that came before `id` on the same disk and instance. Once `id` is in a batch,
    /// these are the ones that it has overtaken.
    pub(super) fn earlier_on_pair(&self, id: ChangeId) -> Vec<ChangeId> {
        let Some(change) = self.get(id) else { return Vec::new() };
        let ids = self.on_pair(&change.instance, &change.disk).map(|other| other.id);
        ids.take_while(|other| *other < id).collect()
    }

    /// Queues a new change.
    pub(super) fn add(&mut self, request: Request) -> ChangeId {
        let id = ChangeId(self.next_number());
        let change = Change::new(id, request, &mut self.rules, self.now);
        self.disks.entry(change.disk.clone()).or_default().push(id);
        self.instances.entry(change.instance.clone()).or_default().changes.insert(id);
        self.changes.insert(id, Box::new(change));
        self.last_added = [Some(self.now), self.last_added[0]];
        self.actions.push(Action::ChangeBegan(id));
        self.queue(id, None);
        id
    }

    /// Puts the change at the back of its instance's queue.
    pub(super) fn queue(&mut self, id: ChangeId, checked: Option<Instant>) {
        let place = self.next_number();
        self.set_phase(id, Phase::Queued { place, checked });
    }

    /// Moves the change to `phase`, and into or out of the instance's queue and a batch with it.
    pub(super) fn set_phase(&mut self, id: ChangeId, phase: Phase) {
        let Some(change) = self.changes.get_mut(&id) else { return };
        let old = std::mem::replace(&mut change.phase, phase);
        self.moved_disks.insert(change.disk.clone());
        if let Some(queue) = self.instances.get_mut(&change.instance) {
            if let Phase::Queued { place, .. } = old {
                queue.queued.remove(&(change.goal.is_attach(), place));
            }
            if let Phase::Queued { place, .. } = phase {
                queue.queued.insert((change.goal.is_attach(), place), id);
            }
        }
        if old.batch() == phase.batch() {
            return;
        }
        if let Some(batch) = phase.batch().and_then(|batch| self.batches.get_mut(&batch)) {
            batch.changes.push(id);
        }
        if let Some(left) = old.batch()
            && let Some(batch) = self.batches.get_mut(&left)
        {
            batch.changes.retain(|other| *other != id);
            self.close_if_empty(left);
        }
    }

    /// Takes the change out of its batch or queue, until the caller gives it its next phase.
    pub(super) fn take_out(&mut self, id: ChangeId) {
        self.set_phase(id, Phase::BackingOff(self.now));
    }

    pub(super) fn close_if_empty(&mut self, id: BatchId) {
        let Some(batch) = self.batches.get(&id).filter(|batch| batch.changes.is_empty()) else {
            return;
        };
        if let Some(queue) = self.instances.get_mut(&batch.instance) {
            queue.batches.retain(|other| *other != id);
        }
        if let Stage::Following(followed) = &batch.stage {
            self.polls.forget(id, followed);
        }
        self.moved_instances.insert(batch.instance.clone());
        self.batches.remove(&id);
        self.actions.push(Action::StopBatch(id));
    }

    /// Makes sure that the change's timer fires at `time` or before. One that fires early is
    /// simply set again.
    pub(super) fn wake_by(&mut self, id: ChangeId, time: Instant) {
        if let Some(change) = self.changes.get_mut(&id)
            && change.timer.is_none_or(|set| time < set)
        {
            change.timer = Some(time);
            self.actions.push(Action::SetTimer(id, time));
        }
    }

    /// Asks `decide` what comes next for the change, and does that.
    pub(super) fn proceed(
        &mut self,
        id: ChangeId,
        decide: impl FnOnce(&mut Change, &mut Rules) -> Next,
    ) {
        let Some(change) = self.changes.get_mut(&id) else { return };
        match decide(change, &mut self.rules) {
            Next::End(result) => self.exit(id, Exit::Finished(result)),
            Next::Retry(pause) if pause.is_zero() => self.queue(id, None),
            Next::Retry(pause) => {
                self.set_phase(id, Phase::BackingOff(self.now + pause));
                self.wake_by(id, self.now + pause);
            }
        }
    }

    /// The only way out of the scheduler. It records the outcome, known or not, before any caller
    /// hears of it. A success that is too old for some callers queues the change again for them.
    pub(super) fn exit(&mut self, id: ChangeId, exit: Exit) {
        let (result, is_finished) = match exit {
            Exit::Finished(result) => (result, true),
            Exit::Cancelled(error) => (Err(error), false),
        };
        let Some(change) = self.get(id) else { return };
        let outcome_unknown = change.outcome_unknown() && result.is_err();
        let result =
            result.map_err(|error| error.with_may_have_happened(change.may_have_happened()));
        self.record_outcome(id, &result);
        self.take_out(id);
        if result.is_ok() {
            self.settle_overtaken(id);
        }

        let Some(change) = self.changes.get_mut(&id) else { return };
        for caller in change.callers.take_answered(result.is_ok()) {
            self.answer(caller, result.clone());
        }
        let Some(change) = self.changes.get_mut(&id) else { return };
        if !change.callers.waiting.is_empty() {
            change.callers.only_late = true;
            change.tries = Tries::new(&mut self.rules);
            return self.queue(id, None);
        }
        let summary = is_finished.then(|| Summary {
            operation: if change.goal.is_attach() { "attach" } else { "detach" },
            took: self.now - change.created,
            error: result.err(),
            outcome_unknown,
        });
        self.remove(id);
        self.actions.push(Action::ChangeEnded(id, summary));
    }

    fn record_outcome(&mut self, id: ChangeId, result: &ChangeResult) {
        let Some(change) = self.changes.get_mut(&id) else { return };
        let (instance, disk, now) = (&change.instance, &change.disk, self.now);
        if result.is_ok() {
            self.outcomes.clear_unknown(instance, disk);
        }
        if !change.outcome_unknown() {
            return;
        }
        match result {
            Ok(None) => self.outcomes.expect(instance, disk, Expected::Free, now),
            Ok(attachment) => {
                self.outcomes.expect(instance, disk, Expected::Held(attachment.clone()), now)
            }
            Err(_) => {
                self.outcomes.record_unknown(instance, disk, change.goal.state_under_way(), now)
            }
        }
        change.effect = Effect::Settled;
    }

    /// The forced detach `id` has succeeded, so nothing more can come of the writes that it
    /// overtook. An attach has failed. A detach reads once more for its callers, if it has any.
    fn settle_overtaken(&mut self, id: ChangeId) {
        for earlier in self.earlier_on_pair(id) {
            let Some(change) = self.changes.get_mut(&earlier) else { continue };
            if change.effect == Effect::Unknown {
                change.effect = Effect::Settled;
                self.outcomes.expect(&change.instance, &change.disk, Expected::Free, self.now);
            }
            if change.goal.is_attach() || change.callers.waiting.is_empty() {
                let error = Error::new(ErrorKind::Conflict, "a forced detach aborted it");
                self.exit(earlier, Exit::Cancelled(error));
            }
        }
    }

    fn remove(&mut self, id: ChangeId) {
        let Some(change) = self.changes.remove(&id) else { return };
        if let Some(queue) = self.disks.get_mut(&change.disk) {
            queue.retain(|other| *other != id);
            if queue.is_empty() {
                self.disks.remove(&change.disk);
            }
        }
        if let Some(queue) = self.instances.get_mut(&change.instance) {
            queue.changes.remove(&id);
        }
        self.moved_instances.insert(change.instance);
    }

    /// Answers a caller. An error also says "may have happened" if another change with the same
    /// aim is under way, or has left its outcome unknown.
    pub(super) fn answer(&mut self, caller: CallerId, result: ChangeResult) {
        let Some(change) = self.callers.remove(&caller).and_then(|id| self.get(id)) else { return };
        let result = result.map_err(|error| {
            let (instance, disk, aim) =
                (&change.instance, &change.disk, change.goal.state_under_way());
            let may_have_happened = error.may_have_happened()
                || self.writes_on_pair(instance, disk).any(|state| state == aim)
                || self.outcomes.unknown(instance, disk, self.now) == Some(aim);
            error.with_may_have_happened(may_have_happened)
        });
        let success =
            |attachment: Option<_>| attachment.map_or(Success::Detached, Success::Attached);
        self.actions.push(Action::Answer(caller, result.map(success)));
    }

    /// The states that our writes under way are taking `disk` through on `instance`.
    pub(super) fn writes_on_pair(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
    ) -> impl Iterator<Item = AttachState> {
        let writing = self.on_pair(instance, disk).filter(|change| change.outcome_unknown());
        writing.map(|change| change.goal.state_under_way())
    }
}
