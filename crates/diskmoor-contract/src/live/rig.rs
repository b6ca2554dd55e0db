//! A rig that makes nothing, and hands out what the user named.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use async_trait::async_trait;
use diskmoor_core::{
    AttachState, DiskId, InstanceId, PowerState, Presence, Result, Tuning, VolumeProvider,
};
use futures::future::BoxFuture;

use super::account::Account;
use crate::{Rig, Step, lock, skip};

pub(super) type MakeProvider =
    dyn Fn() -> BoxFuture<'static, Result<Arc<dyn VolumeProvider>>> + Send + Sync;

pub(super) struct LiveRig<'a> {
    /// The IDs as the user wrote them. `account` has the canonical ones.
    named_instances: &'a [InstanceId; 2],
    named_disk: &'a DiskId,
    make_provider: &'a MakeProvider,
    account: &'a Account,
    providers: Mutex<Vec<Arc<dyn VolumeProvider>>>,
    instances_given: AtomicUsize,
    disk_given: AtomicBool,
}

impl<'a> LiveRig<'a> {
    pub(super) fn new(
        named_instances: &'a [InstanceId; 2],
        named_disk: &'a DiskId,
        make_provider: &'a MakeProvider,
        account: &'a Account,
    ) -> Self {
        let (providers, instances_given, disk_given) = Default::default();
        Self {
            named_instances,
            named_disk,
            make_provider,
            account,
            providers,
            instances_given,
            disk_given,
        }
    }

    /// Every provider that the case asked for, oldest first.
    pub(super) fn into_providers(self) -> Vec<Arc<dyn VolumeProvider>> {
        lock(&self.providers).split_off(0)
    }
}

#[async_trait]
impl Rig for LiveRig<'_> {
    /// On a real account the user's deadlines and pacing hold, and not the case's.
    async fn provider(&self, _: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        let provider = (self.make_provider)().await?;
        lock(&self.providers).push(Arc::clone(&provider));
        Ok(provider)
    }

    async fn create_instance(&self) -> Step<InstanceId> {
        match self.account.instances.get(self.instances_given.fetch_add(1, Ordering::Relaxed)) {
            Some(instance) => Ok(instance.clone()),
            None => skip("it needs a third instance"),
        }
    }

    async fn create_disk(&self) -> Step<DiskId> {
        if self.disk_given.swap(true, Ordering::Relaxed) {
            return skip("it needs a second disk");
        }
        Ok(self.account.disk.clone())
    }

    async fn holders(&self, _: &DiskId) -> Step<BTreeMap<InstanceId, AttachState>> {
        Ok(self.account.holders().await?)
    }

    /// The check has decided that before it runs the case.
    async fn allow_power_changes(&self) -> Step {
        Ok(())
    }

    async fn power(&self, instance: &InstanceId) -> Step<Presence<PowerState>> {
        Ok(self.account.power(instance).await?)
    }

    async fn instance_spellings(&self, instance: &InstanceId) -> Step<Vec<InstanceId>> {
        let mut pairs = self.account.instances.iter().zip(self.named_instances);
        match pairs.find(|(resolved, given)| *resolved == instance && resolved != given) {
            Some((_, given)) => Ok(vec![given.clone()]),
            None => skip("the first instance was named by its plain ID"),
        }
    }

    async fn disk_spellings(&self, disk: &DiskId) -> Step<Vec<DiskId>> {
        if disk == self.named_disk {
            return skip("the disk was named by its plain ID");
        }
        Ok(vec![self.named_disk.clone()])
    }
}
