//! Work that outlives its caller, and the order that this makes necessary.
//!
//! A provider drops an unsent change with its caller, so on a slow or throttled cloud no call would
//! get as far as the write. Each call therefore runs as a job in its own task. But then an old job
//! could undo what a newer call has answered OK for. So of two opposite jobs on one target, the one
//! that started later cancels the other before it asks the provider for anything.
//!
//! Targets compare by resolved IDs, and resolving can take long. A job is *resolving* until it knows
//! its target, and *placed* from then on.

use std::{
    collections::BTreeMap,
    future::pending,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use diskmoor_core::{AttachOptions, DiskId, InstanceId};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{Code, Status, status::Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Publish,
    Unpublish,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) disk: DiskId,
    /// `None` is every instance.
    pub(crate) instance: Option<InstanceId>,
}

impl Target {
    fn overlaps(&self, other: &Self) -> bool {
        let instances = self.instance.as_ref().zip(other.instance.as_ref());
        self.disk == other.disk && instances.is_none_or(|(ours, theirs)| ours == theirs)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Jobs(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    started: u64,
    resolving: BTreeMap<u64, Resolving>,
    placed: BTreeMap<DiskId, Vec<Placed>>,
}

#[derive(Debug)]
struct Resolving {
    direction: Direction,
    /// The targets of the later, opposite jobs that were placed meanwhile.
    overtaken_on: Vec<Target>,
}

#[derive(Debug)]
struct Placed {
    number: u64,
    direction: Direction,
    target: Target,
    options: Option<AttachOptions>,
    signals: Arc<Signals>,
}

#[derive(Debug, Default)]
struct Signals {
    /// The caller has left.
    abandoned: CancellationToken,
    cancelled: CancellationToken,
    /// The job has let go of the provider.
    ended: CancellationToken,
}

/// One call's work. Dropping it ends the job.
#[derive(Debug)]
pub(crate) struct Job {
    jobs: Arc<Jobs>,
    number: u64,
    direction: Direction,
    disk: OnceLock<DiskId>,
    signals: Arc<Signals>,
}

fn overtaken() -> Status {
    Status::new(Code::Aborted, "a later call asked for the opposite")
}

impl Jobs {
    /// Runs `work`, which must call [`Job::place`] before it changes anything.
    pub(crate) async fn run<T, F>(
        self: &Arc<Self>,
        direction: Direction,
        work: impl FnOnce(Arc<Job>) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let job = Arc::new(self.start(direction));
        let work = work(Arc::clone(&job));
        let (mut caller, answer) = oneshot::channel();
        let task = async move {
            let result = tokio::select! {
                biased;
                () = job.signals.cancelled.cancelled() => Err(overtaken()),
                () = job.until_redundant(&mut caller) => return,
                result = work => result,
            };
            if let Err(Err(status)) = caller.send(result) {
                tracing::warn!(%status, "failed after its caller had left");
            }
        };
        tokio::spawn(task.in_current_span());
        answer
            .await
            .unwrap_or_else(|_| Err(Status::new(Code::Internal, "the call's task was lost")))
    }

    fn start(self: &Arc<Self>, direction: Direction) -> Job {
        let mut state = self.lock();
        state.started += 1;
        let number = state.started;
        state.resolving.insert(number, Resolving { direction, overtaken_on: Vec::new() });
        let (disk, signals) = Default::default();
        Job { jobs: Arc::clone(self), number, direction, disk, signals }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Job {
    /// Takes this job's place in the order on `target`, which is resolved. On return no earlier
    /// opposite job can send anything more.
    pub(crate) async fn place(&self, target: Target, options: Option<AttachOptions>) -> Result<()> {
        for earlier in self.cancel_earlier(target, options)? {
            earlier.ended.cancelled().await;
        }
        Ok(())
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.signals.abandoned.is_cancelled()
    }

    fn cancel_earlier(
        &self,
        target: Target,
        options: Option<AttachOptions>,
    ) -> Result<Vec<Arc<Signals>>> {
        let Self { number, direction, .. } = *self;
        let mut state = self.jobs.lock();
        let own = state.resolving.remove(&number);
        if own.is_some_and(|own| own.overtaken_on.iter().any(|later| later.overlaps(&target))) {
            return Err(overtaken());
        }
        for (_, earlier) in state.resolving.range_mut(..number) {
            if earlier.direction != direction {
                earlier.overtaken_on.push(target.clone());
            }
        }
        let on_disk = state.placed.entry(self.disk.get_or_init(|| target.disk.clone()).clone());
        let on_disk = on_disk.or_default();
        let opposed = |job: &&Placed| job.direction != direction && job.target.overlaps(&target);
        let earlier: Vec<_> =
            on_disk.iter().filter(opposed).map(|job| Arc::clone(&job.signals)).collect();
        earlier.iter().for_each(|job| job.cancelled.cancel());
        let signals = Arc::clone(&self.signals);
        on_disk.push(Placed { number, direction, target, options, signals });
        Ok(earlier)
    }

    /// Ends if the caller leaves while an abandoned twin is at the same work, so that repeats do
    /// not pile up.
    async fn until_redundant<T>(&self, caller: &mut oneshot::Sender<T>) {
        caller.closed().await;
        if !self.yields_to_twin() {
            pending().await
        }
    }

    fn yields_to_twin(&self) -> bool {
        let state = self.jobs.lock();
        let on_disk = self.disk.get().and_then(|disk| state.placed.get(disk));
        let on_disk = on_disk.map(Vec::as_slice).unwrap_or_default();
        let own = on_disk.iter().find(|job| job.number == self.number);
        let carries_on = |job: &&Placed| {
            job.signals.abandoned.is_cancelled() && !job.signals.cancelled.is_cancelled()
        };
        let has_twin = own.is_some_and(|own| {
            let mut others = on_disk.iter().filter(carries_on);
            others.any(|job| job.target == own.target && job.options == own.options)
        });
        if !has_twin {
            self.signals.abandoned.cancel();
        }
        has_twin
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let mut state = self.jobs.lock();
        state.resolving.remove(&self.number);
        if let Some(disk) = self.disk.get()
            && let Some(on_disk) = state.placed.get_mut(disk)
        {
            on_disk.retain(|job| job.number != self.number);
            if on_disk.is_empty() {
                state.placed.remove(disk);
            }
        }
        self.signals.ended.cancel();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{sleep, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn on(instance: Option<&str>) -> Target {
        Target { disk: "data".into(), instance: instance.map(InstanceId::from) }
    }

    #[tokio::test]
    async fn a_slow_look_up_does_not_let_a_job_act_after_a_later_opposite() {
        let jobs = Arc::new(Jobs::default());
        let [same, other, everywhere] =
            [Direction::Publish, Direction::Publish, Direction::Unpublish].map(|to| jobs.start(to));
        jobs.start(Direction::Unpublish).place(on(Some("a")), None).await.unwrap();
        assert_eq!(same.place(on(Some("a")), None).await, Err(overtaken()));
        assert_eq!(other.place(on(Some("b")), None).await, Ok(()));

        jobs.start(Direction::Publish).place(on(Some("c")), None).await.unwrap();
        assert_eq!(everywhere.place(on(None), None).await, Err(overtaken()));
    }

    #[tokio::test(start_paused = true)]
    async fn abandoned_repeats_leave_one_job_and_its_end_leaves_nothing() {
        let jobs = Arc::new(Jobs::default());
        let work = |job: Arc<Job>| async move {
            job.place(on(None), None).await?;
            sleep(100 * SECOND).await;
            Ok(())
        };
        for _ in 0..20 {
            timeout(SECOND, jobs.run(Direction::Unpublish, work)).await.unwrap_err();
        }
        sleep(SECOND).await;
        assert_eq!(jobs.lock().placed.values().flatten().count(), 1);
        sleep(100 * SECOND).await;
        let state = jobs.lock();
        assert!(state.placed.is_empty() && state.resolving.is_empty());
    }
}
