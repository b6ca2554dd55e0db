//! Runs the scheduler: feeds it events, and carries out its actions. It decides nothing.
//!
//! Each batch and each power change has a task for its I/O, and one more task waits for the timers.
//! They run on the runtime of the call that made the change, and none is left when no change is.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use diskmoor_core::{InstanceId, Result};
use futures::{
    FutureExt,
    future::{AbortHandle, AbortRegistration, Abortable},
};
use rustc_hash::FxHashMap;
use tokio::{
    runtime::{self, Handle},
    sync::{Notify, oneshot},
    task::yield_now,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use crate::{
    batch_io::{BatchIo, gather},
    cloud::Cloud,
    concurrency::lock,
    driver::Driver,
    errors::{shut_down, task_lost},
    goal::PowerGoal,
    messages::{
        Action, BatchId, CallerId, ChangeId, Event, NextWork, PowerReport, PowerWork, Report,
        Success, Work,
    },
    power_io::PowerIo,
    scheduler::{Rules, Scheduler},
    telemetry::{self, Summary},
    timers::{Due, Timers},
};

pub(crate) struct Runner<D: Driver> {
    pub(crate) cloud: Cloud<D>,
    inner: Mutex<Inner>,
    /// Every call checks this first, so it is kept outside the lock.
    is_shut_down: AtomicBool,
    drained: CancellationToken,
}

struct Inner {
    scheduler: Scheduler,
    last_caller: CallerId,
    callers: FxHashMap<CallerId, oneshot::Sender<Result<Success>>>,
    changes: FxHashMap<ChangeId, ChangeContext>,
    batches: FxHashMap<BatchId, AbortHandle>,
    /// Apart for each runtime, so that one which has stopped holds up only its own changes.
    timers: FxHashMap<runtime::Id, Timers>,
}

/// The runtime and the span of the call that made a change, its timer, and a power change's task.
struct ChangeContext {
    runtime: Handle,
    span: Span,
    timer: Option<Instant>,
    task: Option<AbortHandle>,
}

/// An action that is slow or may wake another thread. It is carried out after the lock is released,
/// since that thread is likely to want the lock next.
enum Wake {
    Start(Handle, AbortRegistration, BatchId, InstanceId),
    /// The number of changes has moved by this much.
    Count(isize),
    Answer(oneshot::Sender<Result<Success>>, Result<Success>),
    End(Span, Summary),
    Drained,
}

impl<D: Driver> Runner<D> {
    pub(crate) fn new(cloud: Cloud<D>) -> Arc<Self> {
        let (tuning, random) = (cloud.calls().tuning().clone(), cloud.calls().fork_random());
        let rules = Rules { profile: cloud.profile.clone(), tuning, random };
        let (last_caller, callers, changes, batches, timers) = Default::default();
        let scheduler = Scheduler::new(rules, Instant::now());
        let inner = Mutex::new(Inner { scheduler, last_caller, callers, changes, batches, timers });
        let (is_shut_down, drained) = Default::default();
        Arc::new(Self { cloud, inner, is_shut_down, drained })
    }

    /// Gives the scheduler the event that `ask` makes, and waits for its answer until `deadline`,
    /// which is `timeout` after the call began.
    pub(crate) async fn call(
        self: &Arc<Self>,
        ask: impl FnOnce(CallerId) -> Event,
        timeout: Duration,
        deadline: Instant,
    ) -> Result<Success> {
        let (sender, mut receiver) = oneshot::channel();
        let id = {
            let mut inner = lock(&self.inner);
            inner.last_caller.0 += 1;
            let id = inner.last_caller;
            inner.callers.insert(id, sender);
            self.step_and_unlock(inner, ask(id));
            id
        };
        let mut caller = Caller { runner: self, id, timeout, is_answered: false };
        if let Ok(answer) = timeout_at(deadline, &mut receiver).await {
            caller.is_answered = answer.is_ok();
            return answer.unwrap_or_else(|_| Err(task_lost()));
        }
        // The scheduler answers a caller that leaves, if it has not just done so.
        drop(caller);
        // Another thread may still be about to send that answer, so wait for it. If there is none,
        // dropping the sender ends the wait.
        lock(&self.inner).callers.remove(&id);
        receiver.await.unwrap_or_else(|_| Err(task_lost()))
    }

    /// Looks at the scheduler's state.
    pub(crate) fn view<T>(&self, look: impl FnOnce(&Scheduler) -> T) -> T {
        look(&lock(&self.inner).scheduler)
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.is_shut_down.load(Ordering::Acquire) { Err(shut_down()) } else { Ok(()) }
    }

    pub(crate) fn begin_shutdown(self: &Arc<Self>) {
        let inner = lock(&self.inner);
        // Set under the lock, so that no step lies between this and the scheduler's own shutdown.
        self.is_shut_down.store(true, Ordering::Release);
        self.step_and_unlock(inner, Event::ShutdownBegan);
    }

    /// Returns once a shutdown has begun and no change is left.
    pub(crate) async fn drained(&self) {
        self.drained.cancelled().await;
    }

    /// Gives `event` to the scheduler. If it is a task's report, returns that task's next work.
    pub(crate) fn step(self: &Arc<Self>, event: Event) -> Option<NextWork> {
        self.step_and_unlock(lock(&self.inner), event)
    }

    /// A batch is registered and stopped under the lock, so the two keep their order. No action waits.
    fn step_and_unlock(
        self: &Arc<Self>,
        mut guard: MutexGuard<'_, Inner>,
        event: Event,
    ) -> Option<NextWork> {
        let (inner, mut next_work, mut wakes) = (&mut *guard, None, Vec::new());
        for action in inner.scheduler.step(event, Instant::now()) {
            match action {
                Action::Answer(caller, result) => {
                    wakes.extend(inner.callers.remove(&caller).map(|to| Wake::Answer(to, result)));
                }
                Action::ChangeBegan(id) => {
                    let (runtime, span) = (Handle::current(), Span::current());
                    inner
                        .changes
                        .insert(id, ChangeContext { runtime, span, timer: None, task: None });
                    wakes.push(Wake::Count(1));
                }
                Action::ChangeEnded(id, summary) => {
                    let Some(change) = inner.changes.remove(&id) else { continue };
                    wakes.push(Wake::Count(-1));
                    change.task.inspect(AbortHandle::abort);
                    let runtime = change.runtime.id();
                    if let (Some(timers), Some(time)) =
                        (inner.timers.get_mut(&runtime), change.timer)
                    {
                        timers.cancel(id, time);
                        if timers.is_empty() {
                            inner.timers.remove(&runtime);
                        }
                    }
                    wakes.extend(summary.map(|summary| Wake::End(change.span, summary)));
                }
                Action::SetTimer(id, time) => {
                    let Some(change) = inner.changes.get_mut(&id) else { continue };
                    let runtime = &change.runtime;
                    let spawn =
                        |wake| runtime.spawn(Arc::clone(self).run_timers(wake)).abort_handle();
                    let timers =
                        inner.timers.entry(runtime.id()).or_insert_with(|| Timers::new(spawn));
                    if let Some(earlier) = change.timer.replace(time) {
                        timers.cancel(id, earlier);
                    }
                    timers.set(id, time);
                }
                Action::StartBatch(id, instance, cause) => {
                    let Some(cause) = inner.changes.get(&cause) else { continue };
                    let (handle, registration) = AbortHandle::new_pair();
                    inner.batches.insert(id, handle);
                    wakes.push(Wake::Start(cause.runtime.clone(), registration, id, instance));
                }
                Action::StartPower(id, instance, goal) => {
                    let Some(change) = inner.changes.get_mut(&id) else { continue };
                    let (handle, registration) = AbortHandle::new_pair();
                    let task = Arc::clone(self)
                        .run_power(id, instance, goal)
                        .instrument(change.span.clone());
                    change.runtime.spawn(Abortable::new(task, registration));
                    change.task = Some(handle);
                }
                Action::Perform(work) => next_work = Some(work),
                Action::StopBatch(id) => _ = inner.batches.remove(&id).inspect(AbortHandle::abort),
                Action::Drained => wakes.push(Wake::Drained),
            }
        }
        drop(guard);
        wakes.into_iter().for_each(|wake| self.wake(wake));
        next_work
    }

    fn wake(self: &Arc<Self>, wake: Wake) {
        match wake {
            Wake::Start(runtime, registration, id, instance) => {
                runtime
                    .spawn(Abortable::new(Arc::clone(self).run_batch(id, instance), registration));
            }
            Wake::Count(step) => self.cloud.count_changes(step),
            // A caller whose future was dropped needs no answer.
            Wake::Answer(sender, result) => _ = sender.send(result),
            Wake::End(span, summary) => {
                let labels = self.cloud.calls().labels();
                span.in_scope(|| telemetry::change_ended(labels, &summary));
            }
            Wake::Drained => self.drained.cancel(),
        }
    }

    async fn run_timers(self: Arc<Self>, wake: Arc<Notify>) {
        while let Some(next) = self.fire_timers(&wake) {
            let _ = timeout_at(next, wake.notified()).await;
        }
    }

    /// Fires this runtime's timers that are due, and returns the time of the next one.
    fn fire_timers(self: &Arc<Self>, wake: &Arc<Notify>) -> Option<Instant> {
        let runtime = Handle::current().id();
        loop {
            let mut inner = lock(&self.inner);
            // A task that has been aborted may still be running, beside its successor.
            let timers = inner.timers.get_mut(&runtime).filter(|timers| timers.wakes(wake))?;
            match timers.next(Instant::now()) {
                Some(Due::Now(change)) => _ = self.step_and_unlock(inner, Event::Timer(change)),
                Some(Due::At(time)) => return Some(time),
                None => {
                    inner.timers.remove(&runtime);
                    return None;
                }
            }
        }
    }

    /// Does a batch's work until the scheduler has no more. The step that decides on a write and
    /// the write itself run in this one task, with nothing between them.
    async fn run_batch(self: Arc<Self>, id: BatchId, instance: InstanceId) {
        // Calls that are ready to run get to queue first, and so share the batch.
        yield_now().await;
        let report = |report| match self.step(Event::Reported(id, report)) {
            Some(NextWork::Batch(work)) => Some(work),
            _ => None,
        };
        let mut next = report(Report::Ready);
        while let Some(Work::Gather(time)) = next {
            next = report(gather(time).await);
        }
        let Some(Work::Read(_, queries)) = &next else { return };
        let span = queries.first().and_then(|first| {
            lock(&self.inner).changes.get(&first.change).map(|change| change.span.clone())
        });
        let span = span.unwrap_or_else(Span::none);
        let mut io = BatchIo::new(&self.cloud, instance, queries);
        while let Some(work) = next {
            let done = AssertUnwindSafe(io.perform(work).instrument(span.clone())).catch_unwind();
            next = report(done.await.unwrap_or(Report::Panicked));
        }
    }

    /// The same for a power change.
    async fn run_power(self: Arc<Self>, id: ChangeId, instance: InstanceId, goal: PowerGoal) {
        let mut io = PowerIo::new(&self.cloud, instance, goal);
        let mut next = Some(NextWork::Power(PowerWork::Read(Instant::now())));
        while let Some(NextWork::Power(work)) = next {
            let done = AssertUnwindSafe(io.perform(work)).catch_unwind().await;
            next = self.step(Event::PowerReported(id, done.unwrap_or(PowerReport::Panicked)));
        }
    }
}

/// Tells the scheduler when a caller stops waiting, also if its future is dropped.
struct Caller<'a, D: Driver> {
    runner: &'a Arc<Runner<D>>,
    id: CallerId,
    timeout: Duration,
    is_answered: bool,
}

impl<D: Driver> Drop for Caller<'_, D> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.runner.step(Event::CallerLeft(self.id, self.timeout));
        }
    }
}
