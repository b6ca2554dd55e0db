//! The provider that a driver becomes: deadlines, spans and shutdown around everything else.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use diskmoor_core::{
    AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, InstanceId,
    InstanceStatus, ListOptions, ListedDisk, ListedInstance, Permission, PowerOffOptions,
    PowerOnOptions, PowerState, Presence, Result, Scope, ShutdownReport, VolumeProvider,
};
use tokio::time::{Instant, timeout_at};
use tracing::instrument;

use crate::{
    cloud::Cloud,
    context::Class,
    driver::Driver,
    errors::{task_lost, timed_out},
    goal::{Goal, PowerGoal},
    inspect::inspect,
    listing::Matches,
    messages::{Event, PowerRequest, Request, Success},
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
    ) -> Result<Success> {
        self.0.check_open()?;
        let cloud = &self.0.cloud;
        let timeout = timeout.unwrap_or(cloud.calls().tuning().timeout).min(FOREVER);
        let deadline = Instant::now() + timeout;
        let is_attach = goal.is_attach();
        let class = if is_attach { Class::Attach } else { Class::Detach };
        let resolving = timeout_at(deadline, class.scope(cloud.resolve_pair(instance, disk)));
        let (instance, disk) = resolving.await.unwrap_or_else(|_| Err(timed_out(timeout)))?;

        let request = Request { instance: instance.clone(), disk: disk.clone(), goal, timeout };
        let result = self.0.call(|caller| Event::Called(caller, request), timeout, deadline).await;
        result.map_err(|error| match is_attach {
            true => error.with_context(format_args!("cannot attach {disk} to {instance}")),
            false => error.with_context(format_args!("cannot detach {disk} from {instance}")),
        })
    }

    async fn change_power(
        &self,
        instance: &InstanceId,
        goal: PowerGoal,
        timeout: Option<Duration>,
    ) -> Result<Presence<PowerState>> {
        self.0.check_open()?;
        let cloud = &self.0.cloud;
        let timeout = timeout.unwrap_or(cloud.calls().tuning().timeout).min(FOREVER);
        let deadline = Instant::now() + timeout;
        let resolving = timeout_at(deadline, Class::Power.scope(cloud.resolve_instance(instance)));
        let instance = resolving.await.unwrap_or_else(|_| Err(timed_out(timeout)))?;

        let request = PowerRequest { instance: instance.clone(), goal, timeout };
        match self.0.call(|caller| Event::PowerCalled(caller, request), timeout, deadline).await {
            Ok(Success::Power(power)) => Ok(power),
            Ok(_) => Err(task_lost()),
            Err(error) => {
                let verb = if goal.is_off() { "power off" } else { "power on" };
                Err(error.with_context(format_args!("cannot {verb} {instance}")))
            }
        }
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
        match self.change(instance, disk, goal, options.timeout).await? {
            Success::Attached(attachment) => Ok(attachment),
            _ => Err(task_lost()),
        }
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

    #[instrument(skip(self, options), fields(provider = self.name()))]
    async fn power_off(
        &self,
        instance: &InstanceId,
        options: &PowerOffOptions,
    ) -> Result<Presence<PowerState>> {
        let goal = PowerGoal::Off { discard_local_data: options.discard_local_data };
        self.change_power(instance, goal, options.timeout).await
    }

    #[instrument(skip(self, options), fields(provider = self.name()))]
    async fn power_on(&self, instance: &InstanceId, options: &PowerOnOptions) -> Result<()> {
        self.change_power(instance, PowerGoal::On, options.timeout).await.map(drop)
    }

    #[instrument(skip_all, fields(provider = self.name()))]
    async fn list_instances(&self, options: &ListOptions) -> Result<Vec<ListedInstance>> {
        let mut matches = Matches::new(options);
        let listed = self.ask(self.driver().all_instances(&mut matches)).await;
        listed.map_err(|error| error.with_context("cannot list the instances"))?;
        Ok(matches.into_list())
    }

    #[instrument(skip_all, fields(provider = self.name()))]
    async fn list_disks(&self, options: &ListOptions) -> Result<Vec<ListedDisk>> {
        let mut matches = Matches::new(options);
        let listed = self.ask(self.driver().all_disks(&mut matches)).await;
        listed.map_err(|error| error.with_context("cannot list the disks"))?;
        Ok(matches.into_list())
    }

    #[instrument(skip(self), fields(provider = self.name()))]
    async fn check_permission(
        &self,
        permission: Permission,
        instance: &InstanceId,
        disk: &DiskId,
    ) -> Result<()> {
        self.ask(async {
            let (instance, disk) = self.0.cloud.resolve_pair(instance, disk).await?;
            self.driver().dry_run(permission, &instance, &disk).await
        })
        .await
    }

    #[instrument(skip(self), fields(provider = self.name()))]
    async fn shutdown(&self, timeout: Duration) -> ShutdownReport {
        let deadline = Instant::now() + timeout.min(FOREVER);
        self.0.begin_shutdown();
        if timeout_at(deadline, self.0.drained()).await.is_err() {
            self.0.step(Event::ShutdownTimedOut);
        }
        let logout = timeout_at(deadline.max(Instant::now() + LOGOUT_GRACE), self.driver().close());
        if logout.await.is_err() {
            tracing::warn!("no time was left to log out");
        }
        let mut report = ShutdownReport::default();
        self.0.view(|scheduler| {
            report.unsettled = scheduler.outcomes().unsettled(Instant::now());
            report.unsettled_power = scheduler.outcomes().unsettled_power(Instant::now());
        });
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
