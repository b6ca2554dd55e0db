//! What the engine and [`Calls`](crate::Calls) tell each other about a request, without the driver
//! between them having to pass it on. Both values are task-local.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::concurrency::lock;

tokio::task_local! {
    static CLASS: Class;
    static TIMING: Timing;
}

/// Whose request it is. Each class has its own queue for quota, so that none can starve another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Question,
    Attach,
    Detach,
    Power,
}

impl Class {
    pub(crate) const COUNT: usize = 4;

    /// Whether a failover may be waiting for it, so that it can use a bucket's reserve.
    pub(crate) fn is_urgent(self) -> bool {
        matches!(self, Self::Detach | Self::Power)
    }

    /// Runs `work`, whose requests belong to this class.
    pub(crate) fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CLASS.scope(self, work)
    }

    pub(crate) fn current() -> Self {
        CLASS.try_with(|class| *class).unwrap_or(Self::Question)
    }
}

/// The timing of one read by the driver, which may take several requests.
#[derive(Clone)]
pub(crate) struct Timing(Arc<Mutex<Times>>);

struct Times {
    created: Instant,
    /// When the earliest of the requests that succeeded began.
    first_request: Option<Instant>,
    last_progress: Instant,
    waiting_for_quota: u32,
}

impl Timing {
    pub(crate) fn start() -> Self {
        let now = Instant::now();
        let times =
            Times { created: now, first_request: None, last_progress: now, waiting_for_quota: 0 };
        Self(Arc::new(Mutex::new(times)))
    }

    /// Runs `read`, and records its requests here.
    pub(crate) fn scope<F: Future>(&self, read: F) -> impl Future<Output = F::Output> + use<F> {
        TIMING.scope(self.clone(), read)
    }

    /// When the read's first successful request began. Waiting for quota and failed tries come
    /// before that, and do not make the answer any older.
    pub(crate) fn began(&self) -> Instant {
        let times = lock(&self.0);
        times.first_request.unwrap_or(times.created)
    }

    /// Returns once the read has gone for `limit` with no answer and no wait for quota.
    pub(crate) async fn stalled(&self, limit: Duration) {
        while let Some(left) = limit.checked_sub(self.silence()).filter(|left| !left.is_zero()) {
            sleep(left).await;
        }
    }

    fn silence(&self) -> Duration {
        let times = lock(&self.0);
        if times.waiting_for_quota > 0 { Duration::ZERO } else { times.last_progress.elapsed() }
    }

    /// Records, for the read under way if there is one, that a request sent at `began` succeeded.
    pub(crate) fn record_answer(began: Instant) {
        Self::update(|times| {
            times.first_request = Some(times.first_request.map_or(began, |first| first.min(began)));
            times.last_progress = Instant::now();
        });
    }

    /// Runs `wait`, a wait for quota, which does not count as a stall of the read under way.
    pub(crate) async fn excuse(wait: impl Future<Output = ()>) {
        let began = Instant::now();
        Self::update(|times| times.waiting_for_quota += 1);
        wait.await;
        Self::update(|times| {
            times.waiting_for_quota -= 1;
            times.last_progress = Instant::now().min(times.last_progress + began.elapsed());
        });
    }

    fn update(change: impl FnOnce(&mut Times)) {
        // Writes and polls run outside any read, and have no timing to update.
        let _ = TIMING.try_with(|timing| change(&mut lock(&timing.0)));
    }
}
