//! Lets queued changes into batches. This is where the disk's queue and the instance's meet.
//!
//! A change waits while a power-off of its instance is about to be sent, and needs its
//! [disk's queue](super::disk_order) to let it go. It then enters
//!
//! - a normal batch, if the instance has room for another write;
//! - or a forced batch, if it is a forced detach and the instance's writes are only being polled;
//! - or, after a wait, a check: a batch that only reads, and finishes what needs no write.

use diskmoor_core::InstanceId;
use tokio::time::Instant;

use super::{
    change::{Change, Effect, Phase},
    disk_order::{Wait, wait_for},
    rules::{CHECK_DETACHES_AFTER, CHECK_SPACING, LONGEST_GATHERING, SLOW, TOGETHER},
    state::{Batch, BatchKind, Stage, State},
};
use crate::messages::{Action, BatchId, ChangeId};

impl State {
    /// Ends each step: opens a batch for whatever the step has let go on.
    pub(super) fn start_batches(&mut self) {
        while let Some(instance) = self.moved_instances.pop_first() {
            let Some(queue) = self.instances.get(&instance) else { continue };
            if queue.changes.is_empty() && queue.batches.is_empty() {
                self.instances.remove(&instance);
                continue;
            }
            let next = if self.has_room(&instance) {
                self.ready_on(&instance).next()
            } else {
                let mut detaches = self.ready_on(&instance).take_while(|it| !it.goal.is_attach());
                detaches.find(|change| change.goal.is_forced())
            };
            if let Some(id) = next.map(|change| change.id)
                && !self.batches_on(&instance).any(Batch::is_about_to_fill)
            {
                self.try_to_start(id);
            }
        }
        while let Some(disk) = self.moved_disks.pop_first() {
            let queued = self.on_disk(&disk).filter(|it| matches!(it.phase, Phase::Queued { .. }));
            for id in queued.map(|change| change.id).collect::<Vec<_>>() {
                self.try_to_start(id);
            }
        }
    }

    /// Opens a batch that the queued change can enter, and sets its timer for the next try.
    pub(super) fn try_to_start(&mut self, id: ChangeId) {
        let Some(change) = self.get(id) else { return };
        if let Some(until) = self.power_off_first(&change.instance) {
            return self.wake_by(id, until);
        }
        match self.wait_for_disk(change) {
            Wait::No => {}
            Wait::Until(time) => return self.wake_by(id, time),
            Wait::ForProgress => return,
        }
        let (instance, now) = (change.instance.clone(), self.now);
        let force_at = self.may_exceed_limit_at(change);
        let last_check = self.instances.get(&instance).and_then(|queue| queue.last_check);
        let check_at = self.check_time(change).max(last_check.map_or(now, |at| at + CHECK_SPACING));
        if self.has_room(&instance) {
            self.open(&instance, BatchKind::Normal, id);
        } else if force_at.is_some_and(|time| time <= now) {
            self.open(&instance, BatchKind::Forced, id);
        } else if check_at <= now {
            self.open(&instance, BatchKind::Check, id);
        }
        // The batch may fill up without this change, so it needs a timer in any case.
        let next_try = force_at.map_or(check_at, |time| time.min(check_at));
        self.wake_by(id, if next_try > now { next_try } else { now + CHECK_SPACING });
    }

    /// Until when `batch` waits before it is filled. Where a write carries several changes, a call
    /// that just misses one has to wait for all of it, so calls that arrive together get time to
    /// join. A lone call does not wait.
    pub(super) fn gather_until(&self, batch: &Batch) -> Option<Instant> {
        let [Some(last), Some(before)] = self.last_added else { return None };
        let may_grow = batch.kind == BatchKind::Normal && self.rules.profile.changes_per_write > 1;
        let until = (last + TOGETHER).min(batch.opened + LONGEST_GATHERING);
        (may_grow && last - before < TOGETHER && until > self.now).then_some(until)
    }

    /// Whether `batch`, which has just been read, was filled too soon. The first call of a burst
    /// looks like a lone one, and the others arrive while it is read.
    pub(super) fn missed_a_burst(&self, batch: &Batch) -> bool {
        let [Some(last), Some(before)] = self.last_added else { return false };
        let could_take_more = batch.kind == BatchKind::Normal
            && !batch.has_gathered
            && self.batch_limit(batch).is_some_and(|limit| batch.changes.len() < limit);
        could_take_more
            && last > batch.opened
            && last - before < TOGETHER
            && (self.gather_until(batch).is_some()
                || self.ready_on(&batch.instance).next().is_some())
    }

    /// The most changes that may share the write of `batch`, if it has any yet.
    fn batch_limit(&self, batch: &Batch) -> Option<usize> {
        Some(self.get(*batch.changes.first()?)?.tries.batch_limit)
    }

    /// Fills a batch whose task has started. Changes from a failed write stay among themselves, in
    /// ever smaller batches, so that the one bad disk ends up alone and spoils no other write.
    pub(super) fn fill(&mut self, id: BatchId) {
        let Some(batch) = self.batches.get(&id) else { return };
        let (instance, kind) = (batch.instance.clone(), batch.kind);
        let mut candidates = (self.ready_on(&instance))
            .filter(|change| match kind {
                BatchKind::Normal => true,
                BatchKind::Forced => change.goal.is_forced(),
                BatchKind::Check => self.check_time(change) <= self.now,
            })
            .peekable();
        let limit = (self.batch_limit(batch))
            .unwrap_or_else(|| candidates.peek().map_or(0, |first| first.tries.batch_limit));
        let chosen: Vec<_> = match kind {
            BatchKind::Check => candidates.map(|change| change.id).collect(),
            _ => {
                let alike = candidates.filter(|change| change.tries.batch_limit == limit);
                alike
                    .take(limit.saturating_sub(batch.changes.len()))
                    .map(|change| change.id)
                    .collect()
            }
        };
        for change in chosen {
            self.enter_batch(change, id);
        }
        self.moved_instances.insert(instance);
        self.close_if_empty(id);
    }

    fn enter_batch(&mut self, id: ChangeId, batch: BatchId) {
        let Some(change) = self.changes.get_mut(&id) else { return };
        let give_up_at =
            *change.tries.began.get_or_insert(self.now) + change.time_limit(&self.rules);
        let phase = if change.outcome_unknown() { Phase::Confirming } else { Phase::Reading };
        self.set_phase(id, phase(batch));
        self.wake_by(id, give_up_at);
        // Only now, since one of these may be the batch's last change, and would close it.
        for overtaken in self.earlier_on_pair(id) {
            self.set_aside(overtaken);
        }
    }

    /// Takes a change that a forced detach overtakes out of its batch. It stays queued until the
    /// forced detach has ended, so a shutdown still names it.
    fn set_aside(&mut self, id: ChangeId) {
        let Some(change) = self.changes.get_mut(&id) else { return };
        if matches!(change.phase, Phase::Following(_)) {
            change.effect = Effect::Unknown;
            change.tries.shown_under_way = true;
            // The cloud has accepted this write, so it must not be resent as if its reply were lost.
            change.tries.unproven_writes += 1;
        }
        if change.phase.batch().is_some() {
            self.queue(id, None);
        }
    }

    fn open(&mut self, instance: &InstanceId, kind: BatchKind, cause: ChangeId) {
        let (id, opened) = (BatchId(self.next_number()), self.now);
        let Some(queue) = self.instances.get_mut(instance) else { return };
        queue.batches.push(id);
        if kind == BatchKind::Check {
            queue.last_check = Some(opened);
        }
        let (stage, changes) = (Stage::Starting, Vec::new());
        let batch =
            Batch { instance: instance.clone(), kind, opened, stage, changes, has_gathered: false };
        self.batches.insert(id, batch);
        self.actions.push(Action::StartBatch(id, instance.clone(), cause));
    }

    /// The first wait that the disk's queue imposes. The change is tried again when that is over.
    fn wait_for_disk(&self, change: &Change) -> Wait {
        let others = self.on_disk(&change.disk).filter(|other| other.id != change.id);
        let mut waits = others.map(|other| wait_for(change, other, self.now));
        waits.find(|wait| *wait != Wait::No).unwrap_or(Wait::No)
    }

    /// The changes queued on `instance` that need not wait for their disks, in the queue's order.
    fn ready_on(&self, instance: &InstanceId) -> impl Iterator<Item = &Change> {
        let queued =
            self.instances.get(instance).into_iter().flat_map(|queue| queue.queued.values());
        queued
            .filter_map(|id| self.get(*id))
            .filter(|change| self.wait_for_disk(change) == Wait::No)
    }

    fn batches_on(&self, instance: &InstanceId) -> impl Iterator<Item = &Batch> {
        let ids = self.instances.get(instance).into_iter().flat_map(|queue| &queue.batches);
        ids.filter_map(|id| self.batches.get(id))
    }

    /// The batches on `instance` that may write, oldest first.
    fn writers_on(&self, instance: &InstanceId) -> impl Iterator<Item = &Batch> {
        self.batches_on(instance).filter(|batch| batch.kind != BatchKind::Check)
    }

    fn has_room(&self, instance: &InstanceId) -> bool {
        self.writers_on(instance).count() < self.rules.profile.writes_per_instance.max(1)
    }

    /// When `change`, if it is a forced detach, may go beyond the instance's limit. The cloud may
    /// abort the writes under way for it, so another forced detach first gets time to finish.
    fn may_exceed_limit_at(&self, change: &Change) -> Option<Instant> {
        if !change.goal.is_forced() {
            return None;
        }
        self.writers_on(&change.instance).try_fold(self.now, |time, batch| {
            let mut changes = batch.changes.iter().filter_map(|id| self.get(*id));
            let forces = changes.any(|change| change.goal.is_forced());
            let accepted = batch.accepted()?;
            Some(if forces { time.max(accepted + SLOW) } else { time })
        })
    }

    /// When to check whether `change` needs a write at all. Most attaches do, so they are checked
    /// only behind a slow write. A detach is checked soon, since its disk may be needed elsewhere.
    fn check_time(&self, change: &Change) -> Instant {
        let (now, mut writers) = (self.now, self.writers_on(&change.instance));
        // The write whose outcome is unknown may be the very one that holds the instance.
        if self.outcomes.unknown(&change.instance, &change.disk, now).is_some() {
            return now + SLOW;
        }
        let first = if change.goal.is_attach() {
            writers.find_map(Batch::writing_since).unwrap_or(now) + SLOW
        } else {
            writers.next().map_or(now, |batch| batch.opened) + CHECK_DETACHES_AFTER
        };
        match change.phase {
            Phase::Queued { checked: Some(checked), .. } => first.max(checked + SLOW),
            _ => first,
        }
    }
}

impl Batch {
    fn is_about_to_fill(&self) -> bool {
        self.kind == BatchKind::Normal && self.stage == Stage::Starting
    }

    /// When the batch's write was accepted or, until then, sent.
    fn writing_since(&self) -> Option<Instant> {
        match self.stage {
            Stage::Sending { since } => Some(since),
            _ => self.accepted(),
        }
    }

    /// When the cloud accepted the batch's write, if it has.
    fn accepted(&self) -> Option<Instant> {
        match self.stage {
            Stage::Following(followed) => Some(followed.accepted),
            _ => None,
        }
    }
}
