//! Runs each publish and unpublish as a job that goes on after its caller has left.
//!
//! When a call's future is dropped, the provider cancels a change that it has not sent yet. CSI
//! callers have short deadlines, so on a slow or throttled cloud no call would ever get as far as
//! the write. Each call therefore runs as a job in a task of its own.
//!
//! An old job must then be kept from undoing what a newer call has already answered OK for. So when
//! a publish and an unpublish have the same target, the job that started later cancels the earlier
//! one before it asks the provider to change anything.
//!
//! Targets are compared by canonical ID, and looking those up can be slow. A job is *resolving*
//! until it knows its target, and *registered* from then on.

use std::{
    collections::BTreeMap,
    future::pending,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use diskmoor_core::{AttachOptions, DiskId, InstanceId};
use rustc_hash::FxHashMap;
use tokio::sync::{SetOnce, oneshot};
use tracing::Instrument;

use crate::{Code, Status, status::Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Publish,
    Unpublish,
}

/// The disk and the instance that a job changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) disk: DiskId,
    /// `None` stands for every instance, as in an unpublish that names no node.
    pub(crate) instance: Option<InstanceId>,
}

impl Target {
    fn overlaps(&self, other: &Self) -> bool {
        let instances = self.instance.as_ref().zip(other.instance.as_ref());
        self.disk == other.disk && instances.is_none_or(|(ours, theirs)| ours == theirs)
    }
}

/// Every job that has not ended.
#[derive(Debug, Default)]
pub(crate) struct Jobs(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// Jobs are numbered in the order in which they start.
    last_number: u64,
    resolving: BTreeMap<u64, Resolving>,
    registered: FxHashMap<DiskId, Vec<Registered>>,
}

#[derive(Debug)]
struct Resolving {
    direction: Direction,
    /// The targets of the opposite jobs that started later and have registered already. This job is
    /// cancelled if its own target turns out to overlap one of them.
    later_opposites: Vec<Target>,
}

#[derive(Debug)]
struct Registered {
    number: u64,
    direction: Direction,
    target: Target,
    options: Option<AttachOptions>,
    signals: Arc<Signals>,
}

#[derive(Debug, Default)]
struct Signals {
    /// Set when the caller has left and the job goes on without it.
    caller_left: SetOnce<()>,
    /// Set when a later job asks for the opposite.
    cancelled: SetOnce<()>,
    /// Set when the job has dropped its call to the provider.
    ended: SetOnce<()>,
}

/// The work of one call. Dropping it ends the job.
#[derive(Debug)]
pub(crate) struct Job {
    jobs: Arc<Jobs>,
    number: u64,
    direction: Direction,
    /// The disk's canonical ID, once the job has registered.
    disk: OnceLock<DiskId>,
    signals: Arc<Signals>,
}

/// The answer to a job that a later, opposite job has cancelled.
fn cancelled_status(direction: Direction) -> Status {
    let message = match direction {
        Direction::Publish => "the publish was cancelled by a later unpublish of this volume",
        Direction::Unpublish => "the unpublish was cancelled by a later publish of this volume",
    };
    Status::new(Code::Aborted, message)
}

impl Jobs {
    /// Runs `work` as a job. It must call [`Job::register`] before it changes anything.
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
                _ = job.signals.cancelled.wait() => Err(cancelled_status(direction)),
                () = job.until_redundant(&mut caller) => return,
                result = work => result,
            };
            if let Err(Err(status)) = caller.send(result) {
                tracing::warn!(%status, "the call failed after its caller had left");
            }
        };
        tokio::spawn(task.in_current_span());
        answer.await.unwrap_or_else(|_| {
            Err(Status::new(Code::Internal, "the call's task panicked or was stopped"))
        })
    }

    fn start(self: &Arc<Self>, direction: Direction) -> Job {
        let mut state = self.lock();
        state.last_number += 1;
        let number = state.last_number;
        state.resolving.insert(number, Resolving { direction, later_opposites: Vec::new() });
        let (disk, signals) = Default::default();
        Job { jobs: Arc::clone(self), number, direction, disk, signals }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Job {
    /// Registers the job for `target`, whose IDs are canonical. When this returns, every earlier
    /// opposite job has ended and can send nothing more. It fails if a later one has registered.
    pub(crate) async fn register(
        &self,
        target: Target,
        options: Option<AttachOptions>,
    ) -> Result<()> {
        for earlier in self.cancel_earlier_opposites(target, options)? {
            earlier.ended.wait().await;
        }
        Ok(())
    }

    pub(crate) fn caller_has_left(&self) -> bool {
        self.signals.caller_left.initialized()
    }

    /// Registers the job, cancels the earlier opposite jobs, and returns their signals.
    fn cancel_earlier_opposites(
        &self,
        target: Target,
        options: Option<AttachOptions>,
    ) -> Result<Vec<Arc<Signals>>> {
        let Self { number, direction, .. } = *self;
        let mut state = self.jobs.lock();
        let own = state.resolving.remove(&number);
        if own.is_some_and(|own| own.later_opposites.iter().any(|later| later.overlaps(&target))) {
            return Err(cancelled_status(direction));
        }
        for (_, earlier) in state.resolving.range_mut(..number) {
            if earlier.direction != direction {
                earlier.later_opposites.push(target.clone());
            }
        }
        let disk = self.disk.get_or_init(|| target.disk.clone());
        let on_disk = state.registered.entry(disk.clone()).or_default();
        let is_opposite =
            |job: &&Registered| job.direction != direction && job.target.overlaps(&target);
        let earlier: Vec<_> =
            on_disk.iter().filter(is_opposite).map(|job| Arc::clone(&job.signals)).collect();
        earlier.iter().for_each(|job| _ = job.cancelled.set(()));
        let signals = Arc::clone(&self.signals);
        on_disk.push(Registered { number, direction, target, options, signals });
        Ok(earlier)
    }

    /// Returns only if the caller leaves while an identical job is already going on without its
    /// own caller. One such job is enough, and otherwise every retry would leave another behind.
    async fn until_redundant<T>(&self, caller: &mut oneshot::Sender<T>) {
        caller.closed().await;
        if self.go_on_without_caller() {
            pending().await
        }
    }

    /// Marks this job as going on without its caller, unless an identical job already does so.
    /// Both steps are under one lock, so that two identical jobs cannot both stay.
    fn go_on_without_caller(&self) -> bool {
        let state = self.jobs.lock();
        let on_disk = self.disk.get().and_then(|disk| state.registered.get(disk));
        let on_disk = on_disk.map(Vec::as_slice).unwrap_or_default();
        let own = on_disk.iter().find(|job| job.number == self.number);
        let has_no_caller = |job: &&Registered| {
            job.signals.caller_left.initialized() && !job.signals.cancelled.initialized()
        };
        let is_duplicate = own.is_some_and(|own| {
            let mut others = on_disk.iter().filter(has_no_caller);
            others.any(|job| job.target == own.target && job.options == own.options)
        });
        if !is_duplicate {
            _ = self.signals.caller_left.set(());
        }
        !is_duplicate
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let mut state = self.jobs.lock();
        state.resolving.remove(&self.number);
        if let Some(disk) = self.disk.get()
            && let Some(on_disk) = state.registered.get_mut(disk)
        {
            on_disk.retain(|job| job.number != self.number);
            if on_disk.is_empty() {
                state.registered.remove(disk);
            }
        }
        _ = self.signals.ended.set(());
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
        jobs.start(Direction::Unpublish).register(on(Some("a")), None).await.unwrap();
        assert_eq!(
            same.register(on(Some("a")), None).await,
            Err(cancelled_status(Direction::Publish))
        );
        assert_eq!(other.register(on(Some("b")), None).await, Ok(()));

        jobs.start(Direction::Publish).register(on(Some("c")), None).await.unwrap();
        assert_eq!(
            everywhere.register(on(None), None).await,
            Err(cancelled_status(Direction::Unpublish))
        );
    }

    #[tokio::test(start_paused = true)]
    async fn retries_whose_callers_left_keep_one_job_and_its_end_frees_everything() {
        let jobs = Arc::new(Jobs::default());
        let work = |job: Arc<Job>| async move {
            job.register(on(None), None).await?;
            sleep(100 * SECOND).await;
            Ok(())
        };
        for _ in 0..20 {
            timeout(SECOND, jobs.run(Direction::Unpublish, work)).await.unwrap_err();
        }
        sleep(SECOND).await;
        assert_eq!(jobs.lock().registered.values().flatten().count(), 1);
        sleep(100 * SECOND).await;
        let state = jobs.lock();
        assert!(state.registered.is_empty() && state.resolving.is_empty());
    }
}
