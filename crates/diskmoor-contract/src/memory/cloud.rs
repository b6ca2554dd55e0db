//! The handle through which a test stages the cloud and reads its truth.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard},
};

use diskmoor_core::{
    AttachState, DiskId, Error, ErrorKind, InstanceId, PowerState, Presence, Result,
};
use tokio::sync::Notify;

use super::{
    MemorySettings, PowerWrite, Write,
    world::{Instance, Machine, Ties, World},
};
use crate::{Fault, Traffic, lock};

/// A cloud in memory. Clones share it, and so do its providers.
///
/// Its own methods take effect at once, whatever faults are in force, and count as no request.
/// An ID is any text without spaces; providers also read it as `memory:///ID`.
#[derive(Clone)]
pub struct MemoryCloud(Arc<Shared>);

struct Shared {
    world: Mutex<World>,
    fault_ended: Notify,
}

impl Default for MemoryCloud {
    fn default() -> Self {
        Self::new(MemorySettings::default())
    }
}

impl MemoryCloud {
    /// An empty cloud.
    pub fn new(settings: MemorySettings) -> Self {
        let world = Mutex::new(World::new(settings.bounded()));
        Self(Arc::new(Shared { world, fault_ended: Notify::new() }))
    }

    /// Adds a running instance, unless it exists. It can take a disk from any zone.
    pub fn add_instance(&self, id: impl AsRef<str>) -> InstanceId {
        let id = InstanceId::new(id);
        let mut world = self.world();
        let machine = Machine { serial: world.next_number(), ..Machine::default() };
        let new = Instance {
            power: PowerState::Running,
            machine,
            zone: None,
            disks: Ties::default(),
            tags: BTreeMap::new(),
        };
        world.instances.entry(id.clone()).or_insert(new);
        id
    }

    /// Adds an exclusive disk, unless it exists. It is tied to no zone.
    pub fn add_disk(&self, id: impl AsRef<str>) -> DiskId {
        let id = DiskId::new(id);
        self.world().disks.entry(id.clone()).or_default();
        id
    }

    /// Adds a disk that several instances can hold at once.
    pub fn add_shared_disk(&self, id: impl AsRef<str>) -> DiskId {
        let id = DiskId::new(id);
        self.world().disks.entry(id.clone()).or_default().shareable = true;
        id
    }

    /// Adds a disk, attached to `instance` as the one that it boots from.
    pub fn add_boot_disk(&self, instance: &InstanceId, id: impl AsRef<str>) -> Result<DiskId> {
        let id = self.add_disk(id);
        self.tie(instance, &id, true).map(|()| id)
    }

    /// Puts `instance` in a zone.
    pub fn set_instance_zone(&self, instance: &InstanceId, zone: &str) -> Result<()> {
        self.world().instance(instance)?.zone = Some(zone.to_owned());
        Ok(())
    }

    /// Puts `disk` in a zone, so that instances in other zones cannot take it.
    pub fn set_disk_zone(&self, disk: &DiskId, zone: &str) -> Result<()> {
        self.world().disk(disk)?.zone = Some(zone.to_owned());
        Ok(())
    }

    /// Gives `instance` a tag. In a list, its name is its ID.
    pub fn tag_instance(&self, instance: &InstanceId, key: &str, value: &str) -> Result<()> {
        self.world().instance(instance)?.tags.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// The same for `disk`.
    pub fn tag_disk(&self, disk: &DiskId, key: &str, value: &str) -> Result<()> {
        self.world().disk(disk)?.tags.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// Sets the power of `instance`. Disks can be attached and detached in every state.
    /// [`Unknown`](PowerState::Unknown) is a lost host, on which a stop never ends.
    pub fn set_power(&self, instance: &InstanceId, power: PowerState) -> Result<()> {
        self.world().instance(instance)?.power = power;
        Ok(())
    }

    /// Deletes `instance`, and frees its disks.
    pub fn delete_instance(&self, instance: &InstanceId) -> Result<()> {
        self.remove_instance(instance, false)
    }

    /// Deletes `instance`, whose disks go on naming it until a detach clears each record.
    pub fn delete_instance_leaving_records(&self, instance: &InstanceId) -> Result<()> {
        self.remove_instance(instance, true)
    }

    /// Deletes `disk`. It is a conflict if anything holds it.
    pub fn delete_disk(&self, disk: &DiskId) -> Result<()> {
        let mut world = self.world();
        if let Some(holder) = world.disk(disk)?.holders.now.keys().next() {
            return Err(Error::new(ErrorKind::Conflict, format!("{holder} holds {disk}")));
        }
        world.disks.remove(disk);
        Ok(())
    }

    /// Attaches `disk` behind the providers' backs, if the cloud's rules allow it.
    pub fn attach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Result<()> {
        self.tie(instance, disk, false)
    }

    /// Takes `disk` off `instance` behind the providers' backs, if it is there.
    pub fn detach_directly(&self, instance: &InstanceId, disk: &DiskId) {
        self.world().set_tie(instance, disk, None);
    }

    /// Starts `fault`. Those that need HTTP or a login are unsupported, and so is
    /// [`Fault::StaleReads`] without a [`stale_window`](field@MemorySettings::stale_window).
    pub fn inject(&self, fault: Fault) -> Result<()> {
        let mut world = self.world();
        let lacking = match fault {
            Fault::ExpireLogins => "logins",
            Fault::ProxyNotFound
            | Fault::ProxyWelcome
            | Fault::RedirectElsewhere
            | Fault::PollElsewhere
            | Fault::PageElsewhere => "HTTP",
            Fault::StaleReads if world.settings.stale_window.is_zero() => "stale window",
            _ => {
                world.end(fault);
                world.faults.push(fault);
                return Ok(());
            }
        };
        Err(Error::new(ErrorKind::Unsupported, format!("this in-memory cloud has no {lacking}")))
    }

    /// Ends `fault`.
    pub fn clear_fault(&self, fault: Fault) {
        self.world().end(fault);
        self.0.fault_ended.notify_waiters();
    }

    /// Ends every fault.
    pub fn clear_faults(&self) {
        let mut world = self.world();
        world.faults.clear();
        world.stalled.clear();
        world.hang_next.clear();
        self.0.fault_ended.notify_waiters();
    }

    /// Keeps attaches, detaches, stops and starts from finishing.
    pub fn hold_operations(&self) {
        self.world().holding = true;
    }

    /// Lets them finish again.
    pub fn release_operations(&self) {
        self.world().holding = false;
    }

    /// The true power of `instance`.
    pub fn power(&self, instance: &InstanceId) -> Presence<PowerState> {
        self.world().power(instance)
    }

    /// Who truly holds `disk`, leftover records included.
    pub fn holders(&self, disk: &DiskId) -> BTreeMap<InstanceId, AttachState> {
        self.world().disks.get(disk).map(|disk| disk.holders.states()).unwrap_or_default()
    }

    /// What `instance` truly holds.
    pub fn disks(&self, instance: &InstanceId) -> BTreeMap<DiskId, AttachState> {
        self.world().instances.get(instance).map(|found| found.disks.states()).unwrap_or_default()
    }

    /// How many requests and writes providers have sent.
    pub fn traffic(&self) -> Traffic {
        self.world().traffic
    }

    /// The writes about disks since the last call, oldest first. Only the latest 16,384 are kept.
    pub fn take_writes(&self) -> Vec<Write> {
        self.world().writes.drain(..).collect()
    }

    /// The same for the stops and starts that the cloud has accepted.
    pub fn take_power_writes(&self) -> Vec<PowerWrite> {
        self.world().power_writes.drain(..).collect()
    }

    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        let mut world = lock(&self.0.world);
        world.catch_up();
        world
    }

    /// Waits until `fault` is not in force.
    pub(super) async fn outlast(&self, fault: Fault) {
        loop {
            let ended = self.0.fault_ended.notified();
            if !self.world().has(fault) {
                return;
            }
            ended.await;
        }
    }

    fn tie(&self, instance: &InstanceId, disk: &DiskId, boot: bool) -> Result<()> {
        let mut world = self.world();
        let mut tie = world.new_tie(instance, disk)?;
        tie.boot = boot;
        world.set_tie(instance, disk, Some(tie));
        Ok(())
    }

    fn remove_instance(&self, id: &InstanceId, leave_records: bool) -> Result<()> {
        let mut world = self.world();
        let disks = std::mem::take(&mut world.instance(id)?.disks.now);
        world.instances.remove(id);
        for (disk, mut tie) in disks {
            // No operation will ever finish a leftover record.
            tie.state = AttachState::Attached;
            world.set_tie(id, &disk, leave_records.then_some(tie));
        }
        Ok(())
    }
}

impl fmt::Debug for MemoryCloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryCloud").finish_non_exhaustive()
    }
}
