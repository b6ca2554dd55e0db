//! Takes one job through as many rounds as it needs, and decides when to stop trying.

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use diskmoor_core::{AttachState, Attachment, Error, ErrorKind};
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use crate::{
    Driver,
    engine::Shared,
    gate::{Attempt, Hold, Verdict, Written},
    job::{Job, Outcome, with_cloud_details},
    ledger::Expected,
    lock, telemetry,
};

/// A change can need writes that only prepare for it, such as adding a controller.
const PREPARING_WRITES: u32 = 4;

/// The pause before the next round, or the end.
type Next = ControlFlow<Outcome, Duration>;

impl<D: Driver> Shared<D> {
    /// Runs the jobs of one disk, from `first` on, until none is left.
    pub(crate) async fn run_lane(self: Arc<Self>, first: Arc<Job>) {
        let mut next = Some(first);
        while let Some(job) = next {
            while self.run_job(&job).instrument(job.span.clone()).await.is_continue() {}
            next = lock(&self.lanes).advance(&job.disk);
        }
    }

    /// Continues, once at most, if the job must run again for callers that joined it late.
    async fn run_job(self: &Arc<Self>, job: &Arc<Job>) -> ControlFlow<()> {
        let limit = self.calls().tuning().follow_limit.max(job.timeout);
        let outcome = tokio::select! {
            biased;
            () = job.ended() => return ControlFlow::Break(()),
            outcome = Pursuit::new(self, job).run() => outcome,
            () = sleep(limit) => Outcome::Ended(Err(job.timed_out(limit))),
        };
        let Outcome::Ended(result) = outcome else {
            job.end(&outcome);
            return ControlFlow::Break(());
        };

        // First the ledger, so that whoever hears of the end finds it there.
        let in_doubt = job.close();
        let result = result.map_err(|error| error.with_may_have_happened(job.may_happen()));
        match &result {
            Ok(attachment) => {
                let mut ledger = lock(&self.ledger);
                ledger.settle(&job.instance, &job.disk);
                if in_doubt {
                    let held = attachment.clone().map(|found| Expected::Held(Some(found)));
                    ledger.expect(&job.instance, &job.disk, held.unwrap_or(Expected::Free));
                }
                tracing::debug!("done");
            }
            Err(error) if in_doubt => {
                lock(&self.ledger).leave_unknown(&job.instance, &job.disk, job.goal.transit());
                tracing::warn!(%error, "the outcome is unknown until the disk is read again");
            }
            Err(error) => tracing::debug!(%error, "failed"),
        }
        if result.is_ok() && job.answer_early_callers(&Outcome::Ended(result.clone())) {
            return ControlFlow::Continue(());
        }
        let operation = if job.goal.is_attach() { "attach" } else { "detach" };
        let took = job.created.elapsed();
        telemetry::operation(self.calls().provider(), operation, took, result.as_ref().err());
        job.end(&Outcome::Ended(result));
        ControlFlow::Break(())
    }
}

struct Pursuit<'a, D: Driver> {
    shared: &'a Arc<Shared<D>>,
    job: &'a Arc<Job>,
    attempt: Attempt,
    began: Instant,
    /// Whether a send before the latest one may have happened.
    earlier_doubt: bool,
    /// Failures that count towards `max_attempts`.
    failures: u32,
    /// All failures, which set the back-off.
    setbacks: u32,
    writes_over: u32,
    attaching_since: Option<Instant>,
    last_failure: Option<Error>,
}

impl<'a, D: Driver> Pursuit<'a, D> {
    fn new(shared: &'a Arc<Shared<D>>, job: &'a Arc<Job>) -> Self {
        let attempt = Attempt {
            token: shared.calls().new_token(),
            group_limit: shared.profile.changes_per_write.max(1),
            veto: None,
            hung: false,
            confirming: false,
        };
        Self {
            shared,
            job,
            attempt,
            began: Instant::now(),
            earlier_doubt: false,
            failures: 0,
            setbacks: 0,
            writes_over: 0,
            attaching_since: None,
            last_failure: None,
        }
    }

    async fn run(mut self) -> Outcome {
        let stuck_after = self.shared.calls().tuning().stuck_attach_after;
        let mut last_hold = Hold::default();
        loop {
            if self.job.is_hurried() {
                return Outcome::SteppedAside;
            }
            self.attempt.hung = self.shared.profile.aborts_attach
                && self.attaching_since.is_some_and(|since| since.elapsed() >= stuck_after);
            let (verdict, hold) =
                self.shared.next_round(self.job, self.attempt.clone(), last_hold).await;
            last_hold = match self.judge(verdict) {
                ControlFlow::Break(outcome) => return outcome,
                ControlFlow::Continue(Duration::ZERO) => hold,
                ControlFlow::Continue(pause) => {
                    drop(hold);
                    sleep(pause).await;
                    Hold::default()
                }
            };
        }
    }

    fn judge(&mut self, verdict: Verdict) -> Next {
        if !matches!(verdict, Verdict::Unread(_)) {
            let transit = self.job.goal.transit();
            self.job
                .note_shown(matches!(verdict, Verdict::UnderWay(Some(shown)) if shown == transit));
        }
        match verdict {
            Verdict::Done(attachment) => done(attachment),
            Verdict::Refused(error) => fail(match &self.last_failure {
                Some(failure) => with_cloud_details(error, failure),
                None => error,
            }),
            Verdict::Unread(error) => self.unread(error),
            Verdict::Blocked(error) => {
                self.job.note_obstacle(Some(error.clone()));
                // Nothing is under way, so a job that nobody wants has nothing to wait for.
                self.failures += u32::from(!self.job.is_wanted());
                if self.is_exhausted() { fail(error) } else { self.wait() }
            }
            Verdict::UnderWay(shown) => {
                self.job.note_obstacle(None);
                let since = self.attaching_since.unwrap_or_else(Instant::now);
                self.attaching_since = (shown == Some(AttachState::Attaching)).then_some(since);
                self.wait()
            }
            Verdict::Wrote { group, withdrawal, result } => self.wrote(group, withdrawal, result),
        }
    }

    fn wait(&self) -> Next {
        ControlFlow::Continue(self.shared.profile.state_polls.pause(self.began.elapsed()))
    }

    /// The read has been retried already, so only an open outcome or a throttle earns another.
    fn unread(&mut self, error: Error) -> Next {
        if let Some(veto) = self.attempt.veto.take() {
            return fail(veto);
        }
        let worth_retrying = self.job.is_in_doubt() || error.kind() == ErrorKind::Throttled;
        let pause = self.count(&error);
        if error.is_retryable() && worth_retrying && !self.is_exhausted() {
            ControlFlow::Continue(pause)
        } else {
            fail(error)
        }
    }

    fn wrote(&mut self, group: usize, withdrawal: bool, result: Written) -> Next {
        if !(withdrawal && matches!(result, Written::Unaccepted(_) | Written::Failed(_))) {
            self.attaching_since = None;
        }
        match result {
            Written::Proven(_) if withdrawal => self.withdrawn(),
            Written::Proven(attachment) => done(attachment),
            Written::Over => self.over(),
            Written::Hung(since) => {
                self.earlier_doubt = true;
                self.attaching_since = Some(since);
                ControlFlow::Continue(Duration::ZERO)
            }
            Written::Unaccepted(error) => self.failed(group, error),
            Written::Deferred if self.earlier_doubt || self.job.clear_doubt() => {
                ControlFlow::Continue(Duration::ZERO)
            }
            Written::Deferred => {
                fail(Error::new(ErrorKind::Conflict, "cancelled before it was sent"))
            }
            Written::Failed(error) => {
                // The cloud would answer the old token with the same failed operation.
                self.attempt.token = self.shared.calls().new_token();
                self.failed(group, error)
            }
            Written::Overtaken => ControlFlow::Break(Outcome::SteppedAside),
        }
    }

    fn withdrawn(&mut self) -> Next {
        lock(&self.shared.ledger).expect(&self.job.instance, &self.job.disk, Expected::Free);
        self.earlier_doubt = false;
        self.failed(1, Error::new(ErrorKind::Timeout, "the attach hung, and was withdrawn"))
    }

    fn over(&mut self) -> Next {
        self.earlier_doubt = true;
        self.attempt.confirming = true;
        self.attempt.token = self.shared.calls().new_token();
        self.writes_over += 1;
        let error = Error::new(ErrorKind::Other, "the cloud ended each write without effect");
        let calls = self.shared.calls();
        if self.writes_over >= calls.tuning().max_attempts.saturating_add(PREPARING_WRITES) {
            self.attempt.veto = Some(error.clone().with_retryable(true));
        }
        ControlFlow::Continue(match self.writes_over {
            0..=2 => Duration::ZERO,
            writes => calls.pause_after(&error, writes - 2),
        })
    }

    /// Every failed write is followed by one more read, which may show that it did not matter.
    fn failed(&mut self, group: usize, error: Error) -> Next {
        tracing::debug!(%error, "a write failed");
        self.earlier_doubt |= error.may_have_happened();
        if !self.earlier_doubt {
            self.attempt.token = self.shared.calls().new_token();
            if !self.job.clear_doubt() {
                return fail(error);
            }
        }
        if group > 1 && error.kind() != ErrorKind::Throttled {
            // Any one of the group may be to blame. Jitter would scatter it over more writes.
            self.attempt.group_limit = group / 2;
            return ControlFlow::Continue(Duration::ZERO);
        }
        let pause = self.count(&error);
        self.last_failure = Some(error.clone());
        if !error.is_retryable() && !error.may_have_happened() {
            self.attempt.veto = Some(error);
            return ControlFlow::Continue(Duration::ZERO);
        }
        if self.is_exhausted() {
            self.attempt.veto = Some(error);
        }
        ControlFlow::Continue(pause)
    }

    /// Counts a failure, and says how long to back off.
    fn count(&mut self, error: &Error) -> Duration {
        self.failures += u32::from(!(will_pass(error) && self.job.is_wanted()));
        self.setbacks += 1;
        self.job.note_obstacle(Some(error.clone()));
        self.shared.calls().pause_after(error, self.setbacks)
    }

    fn is_exhausted(&self) -> bool {
        self.failures >= self.shared.calls().tuning().max_attempts
    }
}

/// Whether `error` only says "not now", and so is waited out rather than counted.
pub(crate) fn will_pass(error: &Error) -> bool {
    error.is_retryable() && matches!(error.kind(), ErrorKind::Throttled | ErrorKind::Conflict)
}

fn done(attachment: Option<Attachment>) -> Next {
    ControlFlow::Break(Outcome::Ended(Ok(attachment)))
}

fn fail(error: Error) -> Next {
    ControlFlow::Break(Outcome::Ended(Err(error)))
}
