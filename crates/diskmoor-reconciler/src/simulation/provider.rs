//! The in-memory provider, with calls that a test can slow down or alter.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use diskmoor_contract::memory::{MemoryCloud, MemoryProvider};
use diskmoor_core::{
    AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, Error, ErrorKind,
    InstanceId, InstanceStatus, PowerOffOptions, PowerState, Presence, Result, Scope,
    ShutdownReport, VolumeProvider, async_trait,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Call {
    Resolve,
    Power,
    Inspect,
}

#[derive(Clone, Debug)]
pub(super) struct TestProvider {
    inner: MemoryProvider,
    delays: Arc<Mutex<BTreeMap<(Call, String), Duration>>>,
    /// Whether the login is for the wrong account, which the look-up of a disk notices.
    pub(super) has_wrong_login: Arc<AtomicBool>,
    pub(super) drops_only_if_stopped: bool,
    /// A power-off goes on after its caller has left.
    pub(super) ignores_cancellation: bool,
}

impl TestProvider {
    pub(super) fn new(cloud: &MemoryCloud) -> Self {
        Self {
            inner: cloud.provider(),
            delays: Arc::default(),
            has_wrong_login: Arc::default(),
            drops_only_if_stopped: false,
            ignores_cancellation: false,
        }
    }

    /// From now on, the answer to each such call that names `id` arrives this late.
    pub(super) fn delay(&self, call: Call, id: &str, seconds: u64) {
        self.delays.lock().unwrap().insert((call, id.to_owned()), Duration::from_secs(seconds));
    }

    fn check_login(&self) -> Result<()> {
        if self.has_wrong_login.load(Ordering::Relaxed) { Err(outside_the_pin()) } else { Ok(()) }
    }

    async fn deliver<T>(&self, call: Call, ids: &[impl AsRef<str>], answer: T) -> T {
        let delay = |id: &str| self.delays.lock().unwrap().get(&(call, id.to_owned())).copied();
        if let Some(longest) = ids.iter().filter_map(|id| delay(id.as_ref())).max() {
            tokio::time::sleep(longest).await;
        }
        answer
    }
}

/// A well-formed disk ID that the provider's pin does not cover.
pub(super) const PINNED_OUT: &str = "another-accounts-disk";

fn outside_the_pin() -> Error {
    Error::new(ErrorKind::InvalidInput, "another account is pinned").with_setup_fault(true)
}

#[async_trait]
impl VolumeProvider for TestProvider {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    async fn scope(&self) -> Result<Scope> {
        self.check_login()?;
        self.inner.scope().await
    }

    async fn resolve_instance(&self, id: &InstanceId) -> Result<InstanceId> {
        self.deliver(Call::Resolve, &[id], self.inner.resolve_instance(id).await).await
    }

    async fn resolve_disk(&self, id: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId> {
        self.check_login()?;
        if id.as_str() == PINNED_OUT {
            return Err(outside_the_pin());
        }
        self.deliver(Call::Resolve, &[id], self.inner.resolve_disk(id, instance).await).await
    }

    async fn power_state(&self, id: &InstanceId) -> Result<Presence<PowerState>> {
        self.deliver(Call::Power, &[id], self.inner.power_state(id).await).await
    }

    async fn disks_are_attached(
        &self,
        instance: &InstanceId,
        disks: &[DiskId],
    ) -> Result<BTreeMap<DiskId, bool>> {
        self.inner.disks_are_attached(instance, disks).await
    }

    async fn inspect_instances(
        &self,
        ids: &[InstanceId],
    ) -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>> {
        self.deliver(Call::Inspect, ids, self.inner.inspect_instances(ids).await).await
    }

    async fn inspect_disks(
        &self,
        ids: &[DiskId],
    ) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>> {
        self.deliver(Call::Inspect, ids, self.inner.inspect_disks(ids).await).await
    }

    async fn check_attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<()> {
        self.inner.check_attach(instance, disk, options).await
    }

    async fn attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<Attachment> {
        self.inner.attach(instance, disk, options).await
    }

    async fn detach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &DetachOptions,
    ) -> Result<()> {
        let only_if_stopped = options.only_if_stopped && !self.drops_only_if_stopped;
        self.inner.detach(instance, disk, &options.clone().only_if_stopped(only_if_stopped)).await
    }

    async fn power_off(
        &self,
        instance: &InstanceId,
        options: &PowerOffOptions,
    ) -> Result<Presence<PowerState>> {
        let (inner, instance, options) = (self.inner.clone(), instance.clone(), options.clone());
        let call = async move { inner.power_off(&instance, &options).await };
        if self.ignores_cancellation { tokio::spawn(call).await.unwrap() } else { call.await }
    }

    async fn shutdown(&self, timeout: Duration) -> ShutdownReport {
        self.inner.shutdown(timeout).await
    }
}
