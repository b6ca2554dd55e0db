//! The provider that a driver becomes: deadlines, spans and shutdown around everything else.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use diskmoor_core::{
    AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, InstanceId,
    InstanceStatus, PowerState, Presence, Result, Scope, ShutdownReport, VolumeProvider,
};
use tokio::time::{Instant, timeout_at};
use tracing::instrument;

use crate::{
    cloud::Cloud,
    context::Class,
    driver::{Driver, Goal},
    errors::{task_lost, timed_out},
    inspect::inspect,
    messages::{ChangeResult, Event, Request},
    questions,
    runner::Runner,
    schedule::FOREVER,
};

/// A shutdown whose time has run out still gets this long to log out.
const LOGOUT_GRACE: Duration = Duration::from_secs(1);

/// A [`VolumeProvider`] over `D`. Clones share their state. Calls need a Tokio runtime.
pub struct Engine<D: Driver>(Arc<Runner<D>>);

impl<D: Driver> Engine<D> {
    /// Wraps `driver`. Nothing is sent and no task is started.
    pub fn new(driver: D) -> Self {
        Self(Runner::new(Cloud::new(driver)))
    }

    /// The driver.
    pub fn driver(&self) -> &D {
        &self.0.cloud.driver
    }

    async fn ask<T>(&self, question: impl Future<Output = Result<T>>) -> Result<T> {
        self.0.check_open()?;
        let timeout = self.0.cloud.calls().tuning().timeout;
        tokio::time::timeout(timeout, question).await.unwrap_or_else(|_| Err(timed_out(timeout)))
    }

    async fn change(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        goal: Goal,
        timeout: Option<Duration>,
    ) -> ChangeResult {
        self.0.check_open()?;
        let cloud = &self.0.cloud;
        let timeout = timeout.unwrap_or(cloud.calls().tuning().timeout).min(FOREVER);
        let deadline = Instant::now() + timeout;
        let is_attach = goal.is_attach();
        let class = if is_attach { Class::Attach } else { Class::Detach };
        let resolving = timeout_at(deadline, class.scope(cloud.resolve_pair(instance, disk)));
        let (instance, disk) = resolving.await.unwrap_or_else(|_| Err(timed_out(timeout)))?;

        let request = Request { instance: instance.clone(), disk: disk.clone(), goal, timeout };
        self.0.call(request, deadline).await.map_err(|error| match is_attach {
            true => error.with_context(format_args!("cannot attach {disk} to {instance}")),
            false => error.with_context(format_args!("cannot detach {disk} from {instance}")),
        })
    }
}

#[async_trait]
impl<D: Driver> VolumeProvider for Engine<D> {
    fn name(&self) -> &str {
        self.0.cloud.calls().provider()
    }

    fn capabilities(&self) -> Capabilities {
        self.0.cloud.profile.capabilities.clone()
    }

    #[instrument(skip_all, fields(provider = self.name()))]
    async fn scope(&self) -> Result<Scope> {
        self.ask(self.driver().scope()).await
    }

    #[instrument(level = "debug", skip(self), fields(provider = self.name()))]
    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        self.ask(self.0.cloud.resolve_instance(instance)).await
    }

    #[instrument(level = "debug", skip(self), fields(provider = self.name()))]
    async fn resolve_disk(&self, disk: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId> {
        match instance {
            Some(instance) => Ok(self.ask(self.0.cloud.resolve_pair(instance, disk)).await?.1),
            None => self.ask(self.0.cloud.resolve_disk(disk, None)).await,
        }
    }

    #[instrument(skip(self), fields(provider = self.name()))]
    async fn power_state(&self, instance: &InstanceId) -> Result<Presence<PowerState>> {
        self.ask(questions::power_state(&self.0, instance)).await
    }

    #[instrument(skip(self, disks), fields(provider = self.name(), disks = disks.len()))]
    async fn disks_are_attached(
        &self,
        instance: &InstanceId,
        disks: &[DiskId],
    ) -> Result<BTreeMap<DiskId, bool>> {
        self.ask(questions::disks_are_attached(&self.0, instance, disks)).await
    }

    #[instrument(skip_all, fields(provider = self.name(), instances = instances.len()))]
    async fn inspect_instances(
        &self,
        instances: &[InstanceId],
    ) -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>> {
        inspect(&self.0, instances).await
    }

    #[instrument(skip_all, fields(provider = self.name(), disks = disks.len()))]
    async fn inspect_disks(
        &self,
        disks: &[DiskId],
    ) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>> {
        inspect(&self.0, disks).await
    }

    #[instrument(skip(self, options), fields(provider = self.name()))]
    async fn check_attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<()> {
        self.ask(questions::check_attach(&self.0, instance, disk, options)).await
    }

    #[instrument(skip(self, options), fields(provider = self.name()))]
    async fn attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<Attachment> {
        let goal = Goal::Attach(self.0.cloud.attach_options(options)?);
        self.change(instance, disk, goal, options.timeout).await?.ok_or_else(task_lost)
    }

    #[instrument(skip(self, options), fields(provider = self.name()))]
    async fn detach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &DetachOptions,
    ) -> Result<()> {
        let goal = self.0.cloud.detach_goal(options)?;
        self.change(instance, disk, goal, options.timeout).await.map(drop)
    }

    #[instrument(skip(self), fields(provider = self.name()))]
    async fn shutdown(&self, timeout: Duration) -> ShutdownReport {
        let deadline = Instant::now() + timeout.min(FOREVER);
        self.0.step(Event::ShutdownBegan);
        if timeout_at(deadline, self.0.drained()).await.is_err() {
            self.0.step(Event::ShutdownTimedOut);
        }
        let logout = timeout_at(deadline.max(Instant::now() + LOGOUT_GRACE), self.driver().close());
        if logout.await.is_err() {
            tracing::warn!("no time was left to log out");
        }
        let mut report = ShutdownReport::default();
        report.unsettled = self.0.view(|scheduler| scheduler.outcomes().unsettled(Instant::now()));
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
        self.driver().fmt(f)
    }
}
