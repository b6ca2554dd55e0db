//! One wanted change, and the callers that wait for it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_core::{AttachState, Attachment, DiskId, Error, ErrorKind, InstanceId, Result};
use tokio::{sync::oneshot, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{Goal, lock};

/// How a job ended.
#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    /// An attach has its attachment; a detach has none.
    Ended(Result<Option<Attachment>>),
    /// It made way for a forced detach. Its callers queue again.
    SteppedAside,
}

#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) instance: InstanceId,
    pub(crate) disk: DiskId,
    pub(crate) goal: Goal,
    /// The timeout of the call that made it.
    pub(crate) timeout: Duration,
    pub(crate) created: Instant,
    pub(crate) span: tracing::Span,
    state: Mutex<State>,
    ended: CancellationToken,
}

#[derive(Debug, Default)]
struct State {
    waiters: BTreeMap<u64, oneshot::Sender<Outcome>>,
    waiters_so_far: u64,
    /// The callers up to this number had asked before the latest read or send began.
    early_waiters: u64,
    /// It succeeded once, and goes on only for the callers that had joined too late for that.
    repeating: bool,
    /// That success came of a write of its own.
    made: bool,
    /// A write may have reached the cloud, and its outcome is not known.
    in_doubt: bool,
    /// The cloud last showed this change as under way, whoever sent it.
    shown: bool,
    /// Its result is decided, so no round may send for it any more.
    closed: bool,
    ended: bool,
    /// The opposite call, or a shutdown, waits for this job to end.
    opposed: bool,
    /// A forced detach waits behind this job.
    hurried: bool,
    /// Why it has not finished yet.
    obstacle: Option<Error>,
}

impl State {
    fn is_wanted(&self) -> bool {
        !self.waiters.is_empty() && !self.opposed
    }
}

impl Job {
    /// A job and its first caller.
    pub(crate) fn new(
        instance: InstanceId,
        disk: DiskId,
        goal: Goal,
        timeout: Duration,
    ) -> (Arc<Self>, Waiter) {
        let job = Arc::new(Self {
            instance,
            disk,
            goal,
            timeout,
            created: Instant::now(),
            span: tracing::Span::current(),
            state: Mutex::default(),
            ended: CancellationToken::new(),
        });
        let waiter = job.add_waiter(&mut lock(&job.state));
        (job, waiter)
    }

    /// Adds a caller, unless the job has ended.
    pub(crate) fn join(self: &Arc<Self>) -> Option<Waiter> {
        let mut state = lock(&self.state);
        if state.ended || state.closed || state.repeating {
            return None;
        }
        // A job is joined only when no opposite call is left behind it.
        state.opposed = false;
        Some(self.add_waiter(&mut state))
    }

    fn add_waiter(self: &Arc<Self>, state: &mut State) -> Waiter {
        let (sender, receiver) = oneshot::channel();
        state.waiters_so_far += 1;
        state.waiters.insert(state.waiters_so_far, sender);
        Waiter { job: Arc::clone(self), number: state.waiters_so_far, receiver }
    }

    /// A fresh read begins, so its result will do for everyone who has asked so far.
    pub(crate) fn note_read(&self) {
        let mut state = lock(&self.state);
        state.early_waiters = state.waiters_so_far;
    }

    /// Gives a success to the callers that it is fresh enough for. Another client may have undone
    /// it before the rest asked, so if there are any the job opens again, and this says so.
    pub(crate) fn answer_early_callers(&self, success: &Outcome) -> bool {
        let mut state = lock(&self.state);
        let first_late = state.early_waiters + 1;
        let late = state.waiters.split_off(&first_late);
        if late.is_empty() {
            return false;
        }
        answer(std::mem::replace(&mut state.waiters, late), success);
        state.made = std::mem::take(&mut state.in_doubt);
        (state.repeating, state.closed) = (true, false);
        true
    }

    /// Takes the right to send. After this the job cannot be cancelled.
    pub(crate) fn commit(&self, even_if_unwanted: bool) -> bool {
        let mut state = lock(&self.state);
        let has_reason = state.is_wanted() || (even_if_unwanted && state.in_doubt);
        let open = !state.ended && !state.closed && has_reason;
        state.in_doubt |= open;
        state.early_waiters = state.waiters_so_far;
        open
    }

    /// Bars any further send, and says whether the job is in doubt.
    pub(crate) fn close(&self) -> bool {
        let mut state = lock(&self.state);
        state.closed = true;
        state.in_doubt
    }

    /// Every send so far is known to have changed nothing. Says whether the job is still wanted;
    /// if not, it must end now, as it would have done had it never sent.
    #[must_use]
    pub(crate) fn clear_doubt(&self) -> bool {
        lock(&self.state).in_doubt = false;
        self.is_wanted()
    }

    /// Ends the job with `reason` if nothing was sent. Otherwise it gets no further try once its
    /// outcome is known.
    pub(crate) fn oppose(&self, reason: Error) {
        let mut state = lock(&self.state);
        state.opposed = true;
        if !state.in_doubt && !state.made {
            self.end_locked(&mut state, &Outcome::Ended(Err(reason)));
        }
    }

    /// Asks the job to step aside when it is next only waiting.
    pub(crate) fn hurry(&self) {
        lock(&self.state).hurried = true;
    }

    pub(crate) fn note_shown(&self, shown: bool) {
        lock(&self.state).shown = shown;
    }

    pub(crate) fn may_happen(&self) -> bool {
        let state = lock(&self.state);
        state.in_doubt || state.made || state.shown
    }

    pub(crate) fn note_obstacle(&self, obstacle: Option<Error>) {
        lock(&self.state).obstacle = obstacle;
    }

    pub(crate) fn end(&self, outcome: &Outcome) {
        self.end_locked(&mut lock(&self.state), outcome);
    }

    fn end_locked(&self, state: &mut State, outcome: &Outcome) {
        state.ended = true;
        answer(std::mem::take(&mut state.waiters), outcome);
        self.ended.cancel();
    }

    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }

    pub(crate) fn has_ended(&self) -> bool {
        lock(&self.state).ended
    }

    pub(crate) fn is_in_doubt(&self) -> bool {
        lock(&self.state).in_doubt
    }

    pub(crate) fn is_hurried(&self) -> bool {
        lock(&self.state).hurried
    }

    /// Whether anyone still wants the change itself, rather than just its end.
    pub(crate) fn is_wanted(&self) -> bool {
        lock(&self.state).is_wanted()
    }

    /// The state that the job's write, if it has one under way, puts the disk in.
    pub(crate) fn under_way(&self) -> Option<AttachState> {
        let state = lock(&self.state);
        (state.in_doubt && !state.ended).then(|| self.goal.transit())
    }

    /// The error for having waited for `waited` in vain.
    pub(crate) fn timed_out(&self, waited: Duration) -> Error {
        timeout_error(&lock(&self.state), waited)
    }
}

/// A caller's hold on a job. Dropping the last one cancels a job that has sent nothing.
#[derive(Debug)]
pub(crate) struct Waiter {
    job: Arc<Job>,
    number: u64,
    receiver: oneshot::Receiver<Outcome>,
}

impl Waiter {
    /// Waits for the job until `deadline`, which ends a wait of `timeout`.
    pub(crate) async fn wait(mut self, deadline: Instant, timeout: Duration) -> Outcome {
        if let Ok(Ok(outcome)) = tokio::time::timeout_at(deadline, &mut self.receiver).await {
            return outcome;
        }
        // Under one lock, so that "nothing happened" cannot be followed by a send.
        let mut state = lock(&self.job.state);
        self.receiver.try_recv().unwrap_or_else(|_| {
            self.leave(&mut state);
            Outcome::Ended(Err(timeout_error(&state, timeout)))
        })
    }

    fn leave(&self, state: &mut State) {
        state.waiters.remove(&self.number);
        if state.waiters.is_empty() && !state.in_doubt && !state.ended {
            state.ended = true;
            self.job.ended.cancel();
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.leave(&mut lock(&self.job.state));
    }
}

fn answer(waiters: BTreeMap<u64, oneshot::Sender<Outcome>>, outcome: &Outcome) {
    for waiter in waiters.into_values() {
        // A waiter that is being dropped needs no answer.
        let _ = waiter.send(outcome.clone());
    }
}

fn timeout_error(state: &State, waited: Duration) -> Error {
    let may_happen = state.in_doubt || state.made || state.shown || !state.waiters.is_empty();
    let text = format!("not done after {waited:?}");
    let error = match &state.obstacle {
        // What stood in the way says more than "timeout" does.
        Some(obstacle) if !state.in_doubt => obstacle.clone().with_context(text),
        Some(obstacle) => with_cloud_details(
            Error::new(ErrorKind::Timeout, format!("{text}: {}", obstacle.message())),
            obstacle,
        ),
        None => Error::new(ErrorKind::Timeout, text),
    };
    error.with_may_have_happened(may_happen)
}

/// Gives `error`, if it has none of its own, what the cloud said in `said`.
pub(crate) fn with_cloud_details(mut error: Error, said: &Error) -> Error {
    if error.cloud_code().is_some() || error.cloud_message().is_some() {
        return error;
    }
    if let Some(code) = said.cloud_code() {
        error = error.with_cloud_code(code);
    }
    if let Some(text) = said.cloud_message() {
        error = error.with_cloud_message(text);
    }
    match said.request_id() {
        Some(id) => error.with_request_id(id),
        None => error,
    }
}
