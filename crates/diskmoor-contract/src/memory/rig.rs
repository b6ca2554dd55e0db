//! The contract's rig over the cloud in memory.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use async_trait::async_trait;
use diskmoor_core::{
    AttachState, DiskId, InstanceId, PowerState, Presence, Tuning, VolumeProvider,
};

use super::{
    MemoryCloud, MemoryProvider,
    driver::{Login, request_id},
};
use crate::{Condition, Fault, Quirk, Record, Rig, Setup, Step, Traffic, fail, skip};

type Wrap = dyn Fn(MemoryProvider) -> Arc<dyn VolumeProvider> + Send + Sync;

/// A [`Rig`] over a [`MemoryCloud`].
pub struct MemoryRig {
    cloud: MemoryCloud,
    made: AtomicU64,
    wrap: Box<Wrap>,
    secrets: Vec<String>,
    allows_power_changes: bool,
    allows_listing: bool,
}

impl fmt::Debug for MemoryRig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryRig").finish_non_exhaustive()
    }
}

impl MemoryRig {
    /// A rig for one case. Faults reach the whole cloud, so give each case its own.
    pub fn new(cloud: MemoryCloud) -> Self {
        let wrap: Box<Wrap> = Box::new(|provider| Arc::new(provider));
        Self {
            cloud,
            made: AtomicU64::new(0),
            wrap,
            secrets: Vec::new(),
            allows_power_changes: true,
            allows_listing: true,
        }
    }

    /// Tests a layer of your own, such as a cache, that `wrap` puts around each provider.
    ///
    /// The cases of clauses 15 and 16 are then skipped, unless
    /// [`with_power_changes`](Self::with_power_changes) and [`with_listing`](Self::with_listing) follow.
    #[must_use]
    pub fn wrapping<P: VolumeProvider + 'static>(
        self,
        wrap: impl Fn(MemoryProvider) -> P + Send + Sync + 'static,
    ) -> Self {
        let wrap: Box<Wrap> = Box::new(move |provider| Arc::new(wrap(provider)));
        Self { wrap, allows_power_changes: false, allows_listing: false, ..self }
    }

    /// Says that such a layer passes `power_off` and `power_on` on, so that clause 15 is tested.
    #[must_use]
    pub fn with_power_changes(self) -> Self {
        Self { allows_power_changes: true, ..self }
    }

    /// Says that such a layer passes the two lists on, so that clause 16 is tested.
    #[must_use]
    pub fn with_listing(self) -> Self {
        Self { allows_listing: true, ..self }
    }

    /// Names a secret that such a layer holds.
    #[must_use]
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.secrets.push(secret.into());
        self
    }

    fn name(&self, kind: &str) -> String {
        format!("{kind}-{}", self.made.fetch_add(1, Ordering::Relaxed))
    }
}

#[async_trait]
impl Rig for MemoryRig {
    async fn provider(&self, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        Ok((self.wrap)(self.cloud.tuned_provider(tuning)?))
    }

    async fn create_instance(&self) -> Step<InstanceId> {
        let instance = self.cloud.add_instance(self.name("instance"));
        self.cloud.set_instance_zone(&instance, "near")?;
        Ok(instance)
    }

    async fn create_disk(&self) -> Step<DiskId> {
        Ok(self.cloud.add_disk(self.name("disk")))
    }

    async fn holders(&self, disk: &DiskId) -> Step<BTreeMap<InstanceId, AttachState>> {
        Ok(self.cloud.holders(disk))
    }

    async fn provider_with(&self, setup: Setup, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        match setup {
            Setup::WrongCredentials => {
                Ok((self.wrap)(MemoryProvider::new(self.cloud.clone(), tuning, Login::Wrong)?))
            }
            Setup::WrongScope => skip("the in-memory cloud has no accounts or regions"),
            _ => skip("the in-memory cloud has no TLS"),
        }
    }

    async fn create_shared_disk(&self) -> Step<DiskId> {
        Ok(self.cloud.add_shared_disk(self.name("shared")))
    }

    async fn create_distant_disk(&self) -> Step<DiskId> {
        let disk = self.create_disk().await?;
        self.cloud.set_disk_zone(&disk, "far")?;
        Ok(disk)
    }

    async fn create_distant_instance(&self) -> Step<InstanceId> {
        let instance = self.create_instance().await?;
        self.cloud.set_instance_zone(&instance, "far")?;
        Ok(instance)
    }

    async fn create_instance_with_boot_disk(&self) -> Step<(InstanceId, DiskId)> {
        let instance = self.create_instance().await?;
        let disk = self.cloud.add_boot_disk(&instance, self.name("boot"))?;
        Ok((instance, disk))
    }

    async fn create_full_instance(&self) -> Step<InstanceId> {
        let instance = self.create_instance().await?;
        let room = self.cloud.world().settings.disks_per_instance;
        for _ in 0..room {
            self.cloud.attach_directly(&instance, &self.create_disk().await?)?;
        }
        Ok(instance)
    }

    async fn record(&self, instance: &InstanceId, disk: &DiskId) -> Step<Record> {
        let Some(tie) = self.cloud.world().tie(instance, disk) else {
            return fail(format_args!("{instance} does not hold {disk}"));
        };
        Ok(Record {
            slot: Some(tie.lun.to_string()),
            device_path: tie.attachment().device_paths.pop(),
            read_only: Some(tie.read_only),
            deleted_with_instance: None,
        })
    }

    async fn set_condition(&self, instance: &InstanceId, condition: Condition) -> Step {
        let power = match condition {
            Condition::Running => PowerState::Running,
            Condition::Starting => PowerState::Starting,
            Condition::Stopping => PowerState::Stopping,
            Condition::Stopped => PowerState::Stopped,
            Condition::Suspended | Condition::Paused => PowerState::Suspended,
            Condition::HostLost | Condition::Restarting => PowerState::Unknown,
        };
        Ok(self.cloud.set_power(instance, power)?)
    }

    async fn delete_instance(&self, instance: &InstanceId) -> Step {
        Ok(self.cloud.delete_instance(instance)?)
    }

    async fn delete_instance_leaving_records(&self, instance: &InstanceId) -> Step {
        Ok(self.cloud.delete_instance_leaving_records(instance)?)
    }

    async fn restore_instance(&self, instance: &InstanceId) -> Step {
        self.cloud.add_instance(instance);
        Ok(())
    }

    async fn delete_disk(&self, disk: &DiskId) -> Step {
        Ok(self.cloud.delete_disk(disk)?)
    }

    async fn attach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Step {
        Ok(self.cloud.attach_directly(instance, disk)?)
    }

    async fn detach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Step {
        self.cloud.detach_directly(instance, disk);
        Ok(())
    }

    async fn instance_spellings(&self, instance: &InstanceId) -> Step<Vec<InstanceId>> {
        Ok(vec![format!("memory:///{instance}").into()])
    }

    async fn disk_spellings(&self, disk: &DiskId) -> Step<Vec<DiskId>> {
        Ok(vec![format!("memory:///{disk}").into()])
    }

    fn malformed_instances(&self) -> Vec<InstanceId> {
        vec!["two words".into(), "memory:///".into()]
    }

    fn malformed_disks(&self) -> Vec<DiskId> {
        vec!["two words".into(), "memory:///".into()]
    }

    async fn foreign_instances(&self) -> Step<Vec<InstanceId>> {
        Ok(vec!["memory://elsewhere/instance-0".into()])
    }

    async fn inject(&self, fault: Fault) -> Step {
        self.cloud.inject(fault).or_else(skip)
    }

    async fn allow_listing(&self) -> Step {
        if self.allows_listing {
            Ok(())
        } else {
            skip("the layer under test has not opted in with `with_listing`")
        }
    }

    async fn tag_instance(&self, instance: &InstanceId, key: &str, value: &str) -> Step {
        Ok(self.cloud.tag_instance(instance, key, value)?)
    }

    async fn tag_disk(&self, disk: &DiskId, key: &str, value: &str) -> Step {
        Ok(self.cloud.tag_disk(disk, key, value)?)
    }

    async fn allow_power_changes(&self) -> Step {
        if !self.allows_power_changes {
            return skip("the layer under test has not opted in with `with_power_changes`");
        }
        Ok(())
    }

    async fn power(&self, instance: &InstanceId) -> Step<Presence<PowerState>> {
        Ok(self.cloud.power(instance))
    }

    async fn add_quirk(&self, instance: &InstanceId, quirk: Quirk) -> Step {
        let mut world = self.cloud.world();
        let instance = world.instance(instance)?;
        match quirk {
            Quirk::HungGuest => return skip("the in-memory cloud has no guests"),
            Quirk::LostHost => instance.power = PowerState::Unknown,
            Quirk::LocalDisk => instance.machine.has_local_disk = true,
            Quirk::Unstoppable => instance.machine.is_unstoppable = true,
        }
        Ok(())
    }

    async fn replace_machine(&self, instance: &InstanceId) -> Step {
        self.cloud.delete_instance(instance)?;
        self.restore_instance(instance).await
    }

    async fn allow_hangs(&self) -> Step {
        Ok(())
    }

    async fn stall_instance(&self, instance: &InstanceId) -> Step {
        self.cloud.world().stalled.insert(instance.to_string());
        Ok(())
    }

    async fn stall_zone_of(&self, instance: &InstanceId) -> Step {
        let world = &mut *self.cloud.world();
        let zone = world.instance(instance)?.zone.clone();
        let instances = world.instances.iter().filter(|(_, it)| it.zone == zone);
        let disks = world.disks.iter().filter(|(_, it)| it.zone == zone);
        world.stalled.extend(instances.map(|(id, _)| id.to_string()));
        world.stalled.extend(disks.map(|(id, _)| id.to_string()));
        Ok(())
    }

    async fn hang_next_operation(&self, disk: &DiskId) -> Step {
        self.cloud.world().hang_next.insert(disk.clone());
        Ok(())
    }

    async fn clear_faults(&self) -> Step {
        self.cloud.clear_faults();
        Ok(())
    }

    async fn hold_operations(&self) -> Step {
        self.cloud.hold_operations();
        Ok(())
    }

    async fn release_operations(&self) -> Step {
        self.cloud.release_operations();
        Ok(())
    }

    async fn traffic(&self) -> Step<Traffic> {
        Ok(self.cloud.traffic())
    }

    async fn request_ids(&self) -> Step<Vec<String>> {
        Ok((1..=self.cloud.traffic().requests).map(request_id).collect())
    }

    async fn secrets(&self) -> Step<Vec<String>> {
        if self.secrets.is_empty() {
            return skip("the in-memory cloud has no secrets");
        }
        Ok(self.secrets.clone())
    }
}
