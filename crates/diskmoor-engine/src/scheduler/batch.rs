//! Takes a batch through its stages, one report at a time.
//!
//! ```text
//! read ─► wait for quota ─► read again ─► read power ─► send ─► poll, poll, ...
//!                           if the wait    if a detach is
//!                           was long       `only_if_stopped`
//! ```
//!
//! After each read, the changes that need no write leave the batch.

use diskmoor_core::{Attachment, Error, ErrorKind, Result};
use tokio::time::Instant;

use super::{
    change::{Change, Effect, Phase},
    polls::Followed,
    retry::WriteEnd,
    rules::{POWER_READING_KEEPS, READS_KEEP},
    state::{BatchKind, Exit, Stage, State},
};
use crate::{
    driver::Progress,
    errors::{is_not_now, task_lost},
    messages::{
        Action, BatchId, ChangeId, Finding, InstanceRead, NextWork, Ordinary, Query, ReadKind,
        Report, Work, WriteKind,
    },
    outcomes::Expected,
    schedule::FOREVER,
};

impl State {
    pub(super) fn on_report(&mut self, id: BatchId, report: Report) {
        // A batch that has been stopped can still deliver one last report.
        let Some(batch) = self.batches.get(&id) else { return };
        match (batch.stage, report) {
            (Stage::Starting, Report::Ready) => {
                if let Some(time) = self.gather_until(batch) {
                    return self.gather(id, time);
                }
                let is_check = batch.kind == BatchKind::Check;
                self.fill(id);
                self.read(id, if is_check { ReadKind::Check } else { ReadKind::First });
            }
            (Stage::Reading(kind), Report::Read { instance, findings }) => {
                self.on_read(id, kind, instance, findings);
            }
            (Stage::WaitingForQuota { since }, Report::QuotaGranted) => {
                if self.now - since > READS_KEEP {
                    self.read(id, ReadKind::Again);
                } else {
                    self.read_power_or_send(id);
                }
            }
            (Stage::Sending { .. }, Report::Sent { left_out, accepted, kind }) => {
                self.on_sent(id, left_out, accepted, kind);
            }
            (Stage::Following(followed), Report::Polled(began, progress)) => {
                self.on_polled(id, followed, began, progress);
            }
            // The driver has panicked. That fails these changes, and frees the instance for others.
            _ => {
                for change in self.changes_in(id) {
                    self.exit(change, Exit::Finished(Err(task_lost())));
                }
            }
        }
    }

    /// Lets more calls join the batch, which is then filled and read.
    fn gather(&mut self, id: BatchId, until: Instant) {
        if let Some(batch) = self.batches.get_mut(&id) {
            batch.has_gathered = true;
        }
        self.perform(id, Stage::Starting, Work::Gather(until));
    }

    fn read(&mut self, id: BatchId, kind: ReadKind) {
        let mut queries = Vec::new();
        for change in self.changes_in(id) {
            let Some(change) = self.changes.get_mut(&change) else { continue };
            // The power reading leaves the disks unread, so it is not enough for a new caller.
            if kind != ReadKind::Power {
                change.callers.cover();
            }
            let hung_at = |since| since + self.rules.tuning.stuck_attach_after;
            queries.push(Query {
                change: change.id,
                disk: change.disk.clone(),
                goal: change.goal.clone(),
                token: change.tries.token,
                final_error: change.tries.final_error.clone(),
                attach_hung: self.rules.profile.aborts_attach
                    && change.tries.attaching_since.map(hung_at).is_some_and(|at| at <= self.now),
                had_unproven_write: change.tries.unproven_writes > 0,
                expected: self.outcomes.expected_of_disk(&change.disk, self.now),
            });
        }
        self.perform(id, Stage::Reading(kind), Work::Read(kind, queries));
    }

    fn on_read(
        &mut self,
        id: BatchId,
        kind: ReadKind,
        instance: InstanceRead,
        findings: Vec<(ChangeId, Finding)>,
    ) {
        if let (InstanceRead::Gone, Some(batch)) = (instance, self.batches.get(&id)) {
            self.outcomes.forget_instance(&batch.instance);
        }
        for (change, finding) in findings {
            // The change may have been cancelled or overtaken during the read.
            if self.get(change).is_some_and(|change| change.phase.batch() == Some(id)) {
                self.apply_finding(change, kind, instance, finding);
            }
        }
        match kind {
            _ if instance == InstanceRead::Gone => self.send(id, WriteKind::ClearLeftovers),
            ReadKind::First if self.batches.get(&id).is_some_and(|it| self.missed_a_burst(it)) => {
                self.gather(id, self.now);
            }
            ReadKind::First | ReadKind::Check => {
                let work = Work::WaitForQuota(self.changes_in(id));
                self.perform(id, Stage::WaitingForQuota { since: self.now }, work);
            }
            ReadKind::Again => self.read_power_or_send(id),
            ReadKind::Power => self.send(id, WriteKind::Planned),
        }
    }

    /// Moves the change out of its batch, unless it is to be part of the write.
    fn apply_finding(
        &mut self,
        id: ChangeId,
        kind: ReadKind,
        read: InstanceRead,
        finding: Finding,
    ) {
        let is_being_started = matches!((self.get(id), read), (Some(it), InstanceRead::Present(began))
            if it.needs_stopped_instance() && self.may_be_starting(&it.instance, began));
        let (Some(change), now) = (self.changes.get_mut(&id), self.now) else { return };
        if read == InstanceRead::Gone && change.goal.is_attach() && change.effect == Effect::Unknown
        {
            change.effect = Effect::Settled;
        }
        let is_unsent = change.is_unsent();
        let power_is_stale = kind == ReadKind::Power
            && change.needs_stopped_instance()
            && matches!(read, InstanceRead::Present(began) if now - began > POWER_READING_KEEPS);
        match finding {
            Finding::Done(_) if is_unsent && self.resume_overtaken_attach(id) => {
                self.queue(id, None)
            }
            Finding::Done(attachment) => self.exit(id, Exit::Finished(Ok(attachment))),
            // Anything else may be different once the write that holds the instance is over.
            _ if kind == ReadKind::Check => self.queue(id, Some(now)),
            Finding::Refused(error) => self.proceed(id, |change, _| change.after_refusal(error)),
            Finding::ReadFailed(error) => {
                self.proceed(id, |change, rules| change.after_failed_read(error, rules));
            }
            Finding::Blocked(error) => {
                self.proceed(id, |change, rules| change.after_obstacle(error, rules, now));
            }
            Finding::UnderWay(shown) => {
                self.proceed(id, |change, rules| change.after_work_under_way(shown, rules, now));
            }
            Finding::NeedsWrite if is_being_started => {
                let error = Error::new(ErrorKind::Conflict, "the instance is being started");
                self.proceed(id, |change, _| change.after_refusal(error));
            }
            Finding::NeedsWrite if power_is_stale => {
                let text = format!(
                    "the cloud took more than {POWER_READING_KEEPS:?} to report the instance's \
                     power, so the instance may have started since"
                );
                let error = Error::new(ErrorKind::Timeout, text);
                self.proceed(id, |change, rules| change.after_obstacle(error, rules, now));
            }
            Finding::NeedsWrite | Finding::NeedsClearing | Finding::NeedsWithdrawal => {
                if let Some(change) = self.changes.get_mut(&id) {
                    change.tries.withdrawing = matches!(finding, Finding::NeedsWithdrawal);
                }
            }
        }
    }

    /// The forced detach `id` has found nothing to detach. If it has overtaken an attach, that may
    /// only mean that reads do not show the attach yet. So the attach goes first again, and this
    /// says whether there is one.
    fn resume_overtaken_attach(&mut self, id: ChangeId) -> bool {
        let mut found = false;
        for earlier in self.earlier_on_pair(id) {
            if let Some(attach) = self.changes.get_mut(&earlier).filter(|it| it.goal.is_attach()) {
                attach.tries.shown_under_way = false;
                found = true;
            }
        }
        found
    }

    fn read_power_or_send(&mut self, id: BatchId) {
        let changes = self.changes_in(id);
        if changes.iter().filter_map(|id| self.get(*id)).any(Change::needs_stopped_instance) {
            self.read(id, ReadKind::Power);
        } else {
            self.send(id, WriteKind::Planned);
        }
    }

    /// Sends the write. From this step on, its changes cannot be cancelled.
    fn send(&mut self, id: BatchId, kind: WriteKind) {
        if self.batches.get(&id).is_some_and(|it| self.power_off_first(&it.instance).is_some()) {
            return self.changes_in(id).into_iter().for_each(|change| self.queue(change, None));
        }
        for change_id in self.changes_in(id) {
            let Some(change) = self.changes.get_mut(&change_id) else { continue };
            // Three writes go out although nobody wants the change any more. An attach whose end was
            // never seen may be queued in the cloud, and only a resend shows that. Withdrawing a
            // hung attach, or clearing a leftover, frees the disk for later calls.
            let may_be_queued = change.goal.is_attach() && change.tries.unproven_writes == 0;
            let must_settle =
                may_be_queued || change.tries.withdrawing || kind == WriteKind::ClearLeftovers;
            if change.is_wanted() || (must_settle && change.outcome_unknown()) {
                change.callers.cover();
                self.set_phase(change_id, Phase::Sending(id));
                self.expect_overtaken_attach(change_id);
            } else {
                let text = "the change was cancelled: its caller left or the opposite call came, and the cloud does not show it";
                let error = Error::new(ErrorKind::Conflict, text);
                self.proceed(change_id, |change, _| change.after_refusal(error));
            }
        }
        self.perform(id, Stage::Sending { since: self.now }, Work::Send(kind, self.changes_in(id)));
    }

    /// If the forced detach `id` is sent over an attach, a stale read from before that attach must
    /// not pass for the detach's success. Once the detach is accepted, its polls guard against that.
    fn expect_overtaken_attach(&mut self, id: ChangeId) {
        for earlier in self.earlier_on_pair(id) {
            if let Some(attach) = self.changes.get(&earlier).filter(|it| it.goal.is_attach()) {
                self.outcomes.expect(
                    &attach.instance,
                    &attach.disk,
                    Expected::Held(None),
                    self.now,
                );
            }
        }
    }

    fn on_sent(
        &mut self,
        id: BatchId,
        left_out: Vec<(ChangeId, Error)>,
        accepted: Result<bool>,
        kind: Option<Ordinary>,
    ) {
        let others_went = self.changes_in(id).len() > left_out.len();
        for (change, reason) in left_out {
            let waits = others_went && is_not_now(&reason);
            let end = if waits { WriteEnd::LeftOut } else { WriteEnd::RefusedOrLost(reason) };
            self.end_write(change, end, 1);
        }
        let changes = self.changes_in(id);
        let shared_by = changes.len();
        let has_operation = match accepted {
            Ok(has_operation) => has_operation,
            Err(error) => return self.end_writes(id, &WriteEnd::RefusedOrLost(error), shared_by),
        };
        if !has_operation {
            return self.end_writes(id, &WriteEnd::Unproven, shared_by);
        }
        for change_id in changes {
            let Some(change) = self.changes.get_mut(&change_id) else { continue };
            change.tries.obstacle = None;
            // A forced detach may have been waiting for this reply.
            self.moved_instances.insert(change.instance.clone());
            self.set_phase(change_id, Phase::Following(id));
        }
        if self.batches.contains_key(&id) {
            let (followed, first_poll) = self.polls.begin(id, shared_by, kind, self.now);
            self.poll(id, followed, first_poll);
        }
    }

    fn poll(&mut self, id: BatchId, followed: Followed, at: Instant) {
        self.perform(id, Stage::Following(followed), Work::Poll(at));
    }

    fn on_polled(
        &mut self,
        id: BatchId,
        followed: Followed,
        polled_at: Instant,
        progress: Result<Progress>,
    ) {
        let Followed { accepted, shared_by, .. } = followed;
        if let Ok(Progress::Attached(_) | Progress::Detached | Progress::Ended) = progress {
            self.polls.record_end(&followed, polled_at);
        }
        let next_poll = self.polls.next(&followed, polled_at, self.now);
        let pending = followed.still_pending(polled_at);
        let end = match progress {
            Ok(Progress::Pending | Progress::PendingFor(_))
                if self.is_hung_attach(id, accepted) =>
            {
                WriteEnd::Hung(accepted)
            }
            Ok(Progress::Pending) => return self.poll(id, pending, next_poll),
            Ok(Progress::PendingFor(delay)) => {
                let asked_for = self.now + delay.min(FOREVER);
                return self.poll(id, pending, next_poll.max(asked_for));
            }
            Ok(Progress::Attached(attachment)) => return self.end_proven(id, Some(attachment)),
            Ok(Progress::Detached) => return self.end_proven(id, None),
            Ok(Progress::Ended) => WriteEnd::Unproven,
            Ok(Progress::Failed(error)) => WriteEnd::Failed(error),
            // A failed poll says nothing about the operation.
            Err(error) if error.is_retryable() => {
                for change in self.changes_in(id) {
                    if let Some(change) = self.changes.get_mut(&change) {
                        change.tries.obstacle = Some(error.clone());
                    }
                }
                let backed_off = self.now + self.rules.pause_after(&error, 1);
                return self.poll(id, followed, next_poll.max(backed_off));
            }
            Err(error) => WriteEnd::RefusedOrLost(error.with_may_have_happened(true)),
        };
        self.end_writes(id, &end, shared_by);
    }

    /// Whether the batch only attaches, and has taken so long that it is to be withdrawn.
    fn is_hung_attach(&self, id: BatchId, accepted: Instant) -> bool {
        let attaches = |change: &Change| change.goal.is_attach() && !change.tries.withdrawing;
        self.rules.profile.aborts_attach
            && self.now - accepted >= self.rules.tuning.stuck_attach_after
            && self.changes_in(id).iter().filter_map(|id| self.get(*id)).all(attaches)
    }

    /// The operation has proved that the write took effect.
    fn end_proven(&mut self, id: BatchId, attachment: Option<Attachment>) {
        for change_id in self.changes_in(id) {
            match self.changes.get(&change_id) {
                Some(change) if change.tries.withdrawing => {
                    self.outcomes.expect(&change.instance, &change.disk, Expected::Free, self.now);
                    self.end_write(change_id, WriteEnd::Withdrawn, 1);
                }
                _ => self.exit(change_id, Exit::Finished(Ok(attachment.clone()))),
            }
        }
    }

    fn end_writes(&mut self, id: BatchId, end: &WriteEnd, shared_by: usize) {
        for change in self.changes_in(id) {
            self.end_write(change, end.clone(), shared_by);
        }
    }

    fn end_write(&mut self, id: ChangeId, end: WriteEnd, shared_by: usize) {
        // Only now can a read that contradicts the change before this one be true. A write that
        // was refused, or has failed, changes nothing.
        if let (WriteEnd::Unproven | WriteEnd::Hung(_), Some(change)) =
            (&end, self.changes.get(&id))
        {
            self.outcomes.clear_expected(&change.instance, &change.disk);
        }
        self.take_out(id);
        self.proceed(id, |change, rules| change.after_write(end, shared_by, rules));
    }

    /// Gives the batch its next work, unless its last change has left it.
    fn perform(&mut self, id: BatchId, stage: Stage, work: Work) {
        if let Some(batch) = self.batches.get_mut(&id) {
            batch.stage = stage;
            self.actions.push(Action::Perform(NextWork::Batch(work)));
        }
    }

    fn changes_in(&self, id: BatchId) -> Vec<ChangeId> {
        self.batches.get(&id).map(|batch| batch.changes.clone()).unwrap_or_default()
    }
}
