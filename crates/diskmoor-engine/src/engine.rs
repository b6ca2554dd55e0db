//! The provider that a driver becomes: deadlines, spans and shutdown around everything else.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use diskmoor_core::{
    AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, Error, ErrorKind,
    InstanceId, InstanceStatus, PowerState, Presence, Result, Scope, ShutdownReport,
    VolumeProvider,
};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;
use tracing::instrument;

use crate::{
    Calls, Driver, Goal, Profile, Purpose,
    calls::{Class, FOREVER},
    gate::Gates,
    job::{Outcome, Waiter},
    lanes::Lanes,
    ledger::Ledger,
    lock,
    reads::{Batcher, Reads, Source},
    task_lost,
};

/// A shutdown whose time has run out still gets this long to log out.
const LOGOUT_GRACE: Duration = Duration::from_secs(1);

/// A [`VolumeProvider`] over `D`. Clones share their state. Calls need a Tokio runtime.
pub struct Engine<D: Driver>(Arc<Shared<D>>);

/// Where two of these locks are held, `lanes` is taken first.
pub(crate) struct Shared<D: Driver> {
    pub(crate) driver: Arc<D>,
    pub(crate) profile: Profile,
    pub(crate) lanes: Mutex<Lanes>,
    pub(crate) gates: Mutex<Gates>,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) power_reads: Arc<Batcher<D, InstanceId>>,
    pub(crate) question_reads: Reads<D>,
    pub(crate) attach_reads: Reads<D>,
    pub(crate) detach_reads: Reads<D>,
    /// The lanes' tasks. Closed from the start of a shutdown.
    tasks: TaskTracker,
}

pub(crate) fn timed_out(timeout: Duration) -> Error {
    Error::new(ErrorKind::Timeout, format!("no answer after {timeout:?}"))
}

fn shut_down() -> Error {
    Error::new(ErrorKind::Unavailable, "the provider is shut down").with_retryable(false)
}

impl<D: Driver> Engine<D> {
    /// Wraps `driver`. Nothing is sent and no task is started.
    pub fn new(driver: D) -> Self {
        let profile = driver.profile();
        let source = Source {
            driver: Arc::new(driver),
            changes_under_way: Arc::default(),
            busy_spacing: profile.busy_read_spacing,
        };
        let provider = source.driver.calls().provider();
        Self(Arc::new(Shared {
            lanes: Mutex::new(Lanes::new(provider, Arc::clone(&source.changes_under_way))),
            gates: Mutex::default(),
            ledger: Mutex::new(Ledger::new(profile.stale_window)),
            power_reads: Batcher::new(&source, Class::Question, Purpose::Power),
            question_reads: Reads::new(&source, Class::Question, Purpose::Disks),
            attach_reads: Reads::new(&source, Class::Attach, Purpose::Change),
            detach_reads: Reads::new(&source, Class::Detach, Purpose::Change),
            tasks: TaskTracker::new(),
            driver: source.driver,
            profile,
        }))
    }

    /// The driver.
    pub fn driver(&self) -> &D {
        &self.0.driver
    }

    async fn ask<T>(&self, question: impl Future<Output = Result<T>>) -> Result<T> {
        self.0.check_open()?;
        let timeout = self.0.calls().tuning().timeout;
        tokio::time::timeout(timeout, question).await.unwrap_or_else(|_| Err(timed_out(timeout)))
    }

    async fn change(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        goal: Goal,
        timeout: Option<Duration>,
    ) -> Result<Option<Attachment>> {
        self.0.check_open()?;
        let timeout = timeout.unwrap_or(self.0.calls().tuning().timeout).min(FOREVER);
        let deadline = Instant::now() + timeout;
        let class = if goal.is_attach() { Class::Attach } else { Class::Detach };
        let resolving = timeout_at(deadline, class.scope(self.0.resolve_pair(instance, disk)));
        let (instance, disk) = resolving.await.unwrap_or_else(|_| Err(timed_out(timeout)))?;

        let mut stepped_aside = false;
        let result = loop {
            let outcome = match self.enter(&instance, &disk, &goal, timeout) {
                Ok(waiter) => waiter.wait(deadline, timeout).await,
                Err(closed) => break Err(closed),
            };
            match outcome {
                Outcome::Ended(result) => break result,
                Outcome::SteppedAside => stepped_aside = true,
            }
        };
        result.map_err(|error| {
            // A write of this very change may be under way in a job ahead of ours, or left unknown.
            let ahead = lock(&self.0.lanes).under_way(&disk) == Some((&instance, goal.transit()));
            let unknown = lock(&self.0.ledger).unknown(&instance, &disk) == Some(goal.transit());
            let may_have_happened = error.may_have_happened() || stepped_aside || ahead || unknown;
            let what = if goal.is_attach() {
                format!("cannot attach {disk} to {instance}")
            } else {
                format!("cannot detach {disk} from {instance}")
            };
            error.with_context(what).with_may_have_happened(may_have_happened)
        })
    }

    fn enter(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        goal: &Goal,
        timeout: Duration,
    ) -> Result<Waiter> {
        // Under the lock, so that a shutdown sees every job that got in.
        let mut lanes = lock(&self.0.lanes);
        self.0.check_open()?;
        let (waiter, first) = lanes.enter(instance, disk, goal, timeout);
        if let Some(job) = first {
            self.0.tasks.spawn(Arc::clone(&self.0).run_lane(job));
        }
        Ok(waiter)
    }
}

impl<D: Driver> Shared<D> {
    pub(crate) fn calls(&self) -> &Calls {
        self.driver.calls()
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.tasks.is_closed() { Err(shut_down()) } else { Ok(()) }
    }
}

#[async_trait]
impl<D: Driver> VolumeProvider for Engine<D> {
    fn name(&self) -> &str {
        self.0.calls().provider()
    }

    fn capabilities(&self) -> Capabilities {
        self.0.profile.capabilities.clone()
    }

    #[instrument(skip_all, fields(provider = self.name()))]
    async fn scope(&self) -> Result<Scope> {
        self.ask(self.0.driver.scope()).await
    }

    #[instrument(level = "debug", skip(self), fields(provider = self.name()))]
    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        self.ask(self.0.resolve_instance(instance)).await
    }

    #[instrument(level = "debug", skip(self), fields(provider = self.name()))]
    async fn resolve_disk(&self, disk: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId> {
        match instance {
            Some(instance) => Ok(self.ask(self.0.resolve_pair(instance, disk)).await?.1),
            None => self.ask(self.0.resolve_disk(disk, None)).await,
        }
    }

    #[instrument(skip(self), fields(provider = self.name()))]
    async fn power_state(&self, instance: &InstanceId) -> Result<Presence<PowerState>> {
        self.ask(self.0.power_state(instance)).await
    }

    #[instrument(skip(self, disks), fields(provider = self.name(), disks = disks.len()))]
    async fn disks_are_attached(
        &self,
        instance: &InstanceId,
        disks: &[DiskId],
    ) -> Result<BTreeMap<DiskId, bool>> {
        self.ask(self.0.disks_are_attached(instance, disks)).await
    }

    #[instrument(skip_all, fields(provider = self.name(), instances = instances.len()))]
    async fn inspect_instances(
        &self,
        instances: &[InstanceId],
    ) -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>> {
        self.0.inspect_instances(instances).await
    }

    #[instrument(skip_all, fields(provider = self.name(), disks = disks.len()))]
    async fn inspect_disks(
        &self,
        disks: &[DiskId],
    ) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>> {
        self.0.inspect_disks(disks).await
    }

    #[instrument(skip(self, options), fields(provider = self.name()))]
    async fn check_attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<()> {
        self.ask(self.0.check_attach(instance, disk, options)).await
    }

    #[instrument(skip(self, options), fields(provider = self.name()))]
    async fn attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<Attachment> {
        let goal = Goal::Attach(self.0.attach_options(options)?);
        self.change(instance, disk, goal, options.timeout).await?.ok_or_else(task_lost)
    }

    #[instrument(skip(self, options), fields(provider = self.name()))]
    async fn detach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &DetachOptions,
    ) -> Result<()> {
        let goal = self.0.detach_goal(options)?;
        self.change(instance, disk, goal, options.timeout).await.map(drop)
    }

    #[instrument(skip(self), fields(provider = self.name()))]
    async fn shutdown(&self, timeout: Duration) -> ShutdownReport {
        let shared = &self.0;
        let deadline = Instant::now() + timeout.min(FOREVER);
        {
            let lanes = lock(&shared.lanes);
            shared.tasks.close();
            lanes.jobs().for_each(|job| job.oppose(shut_down()));
        }
        if timeout_at(deadline, shared.tasks.wait()).await.is_err() {
            for job in lock(&shared.lanes).jobs().filter(|job| !job.has_ended()) {
                let in_doubt = job.close();
                if in_doubt {
                    lock(&shared.ledger).leave_unknown(
                        &job.instance,
                        &job.disk,
                        job.goal.transit(),
                    );
                }
                job.end(&Outcome::Ended(Err(shut_down().with_may_have_happened(in_doubt))));
            }
        }
        let logout = timeout_at(deadline.max(Instant::now() + LOGOUT_GRACE), shared.driver.close());
        if logout.await.is_err() {
            tracing::warn!("no time was left to log out");
        }
        let mut report = ShutdownReport::default();
        report.unsettled = lock(&shared.ledger).unsettled();
        report
    }
}

impl<D: Driver> Clone for Engine<D> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<D: Driver> fmt::Debug for Engine<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.driver.fmt(f)
    }
}
