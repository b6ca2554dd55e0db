//! A rig whose providers are recorded, and which stages only what a replay can repeat.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use diskmoor_contract::{Condition, Fault, Record, Rig, Setup, Step, Traffic, skip};
use diskmoor_core::{AttachState, DiskId, InstanceId, Tuning, VolumeProvider};

use super::Recordable;
use super::tape::Tape;
use crate::lock;

pub(super) struct TapedRig<'a> {
    pub(super) inner: &'a dyn Recordable,
    pub(super) tape: Arc<Tape>,
}

impl TapedRig<'_> {
    fn staged(&self, what: String, step: Step) -> Step {
        step.inspect(|()| lock(&self.tape.state).staged.push(what))
    }
}

#[async_trait]
impl Rig for TapedRig<'_> {
    async fn provider(&self, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        let attempts = tuning.max_attempts;
        let provider = self.inner.provider_at(&self.tape.proxy.origin, tuning).await?;
        Ok(Arc::new(self.tape.wrap(provider, attempts)))
    }

    async fn provider_with(&self, _: Setup, _: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        skip("it is about credentials, scope or TLS, which a replay does not have")
    }

    async fn secrets(&self) -> Step<Vec<String>> {
        skip("it looks for secrets, which a fixture does not hold")
    }

    async fn inject(&self, _: Fault) -> Step {
        skip("it injects a fault, whose answers are not the source's own")
    }

    async fn hold_operations(&self) -> Step {
        skip("it holds an operation in mid-course, so its requests depend on speed")
    }

    async fn create_instance(&self) -> Step<InstanceId> {
        self.inner.create_instance().await
    }

    async fn create_disk(&self) -> Step<DiskId> {
        self.inner.create_disk().await
    }

    async fn create_shared_disk(&self) -> Step<DiskId> {
        self.inner.create_shared_disk().await
    }

    async fn create_distant_disk(&self) -> Step<DiskId> {
        self.inner.create_distant_disk().await
    }

    async fn create_instance_with_boot_disk(&self) -> Step<(InstanceId, DiskId)> {
        self.inner.create_instance_with_boot_disk().await
    }

    async fn create_full_instance(&self) -> Step<InstanceId> {
        self.inner.create_full_instance().await
    }

    async fn holders(&self, disk: &DiskId) -> Step<BTreeMap<InstanceId, AttachState>> {
        self.inner.holders(disk).await
    }

    async fn record(&self, instance: &InstanceId, disk: &DiskId) -> Step<Record> {
        self.inner.record(instance, disk).await
    }

    async fn set_condition(&self, instance: &InstanceId, condition: Condition) -> Step {
        let step = self.inner.set_condition(instance, condition).await;
        self.staged(format!("{instance} became {condition:?}"), step)
    }

    async fn delete_instance(&self, instance: &InstanceId) -> Step {
        self.staged(format!("{instance} was deleted"), self.inner.delete_instance(instance).await)
    }

    async fn delete_instance_leaving_records(&self, instance: &InstanceId) -> Step {
        let step = self.inner.delete_instance_leaving_records(instance).await;
        self.staged(format!("{instance} was deleted, leaving its records"), step)
    }

    async fn restore_instance(&self, instance: &InstanceId) -> Step {
        self.staged(format!("{instance} came back"), self.inner.restore_instance(instance).await)
    }

    async fn delete_disk(&self, disk: &DiskId) -> Step {
        self.staged(format!("{disk} was deleted"), self.inner.delete_disk(disk).await)
    }

    async fn attach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Step {
        let step = self.inner.attach_directly(instance, disk).await;
        self.staged(format!("another client attached {disk} to {instance}"), step)
    }

    async fn detach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Step {
        let step = self.inner.detach_directly(instance, disk).await;
        self.staged(format!("another client detached {disk} from {instance}"), step)
    }

    async fn instance_spellings(&self, instance: &InstanceId) -> Step<Vec<InstanceId>> {
        self.inner.instance_spellings(instance).await
    }

    async fn disk_spellings(&self, disk: &DiskId) -> Step<Vec<DiskId>> {
        self.inner.disk_spellings(disk).await
    }

    fn malformed_instances(&self) -> Vec<InstanceId> {
        self.inner.malformed_instances()
    }

    fn malformed_disks(&self) -> Vec<DiskId> {
        self.inner.malformed_disks()
    }

    async fn foreign_instances(&self) -> Step<Vec<InstanceId>> {
        self.inner.foreign_instances().await
    }

    async fn traffic(&self) -> Step<Traffic> {
        Ok(lock(&self.tape.proxy.heard).traffic)
    }

    async fn clean_up(&self) -> Step {
        self.inner.clean_up().await
    }
}
