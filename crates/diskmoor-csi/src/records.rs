//! What this process has published. Only the cloud says whether it is still so.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use diskmoor_core::{AttachOptions, DiskId, InstanceId};
use tokio::time::Instant;

use crate::{PublishContext, VolumeCapability, jobs::Target};

/// Just over the external attacher's longest pause between tries.
const UNHEARD_KEEPS: Duration = Duration::from_secs(6 * 60);

#[derive(Clone, Debug)]
pub(crate) struct Record {
    /// No cloud stores this.
    pub(crate) capability: VolumeCapability,
    pub(crate) unheard: Option<Unheard>,
}

/// The answer of a publish that succeeded after its caller had left.
#[derive(Clone, Debug)]
pub(crate) struct Unheard {
    pub(crate) options: AttachOptions,
    pub(crate) context: PublishContext,
    pub(crate) at: Instant,
}

impl Unheard {
    pub(crate) fn answers(&self, options: &AttachOptions) -> bool {
        self.options == *options && self.at.elapsed() < UNHEARD_KEEPS
    }
}

type ByDisk = BTreeMap<DiskId, Vec<(InstanceId, Record)>>;

/// By resolved IDs.
#[derive(Debug, Default)]
pub(crate) struct Records(Mutex<ByDisk>);

impl Records {
    pub(crate) fn get(&self, instance: &InstanceId, disk: &DiskId) -> Option<Record> {
        let all = self.lock();
        all.get(disk)?.iter().find(|(on, _)| on == instance).map(|(_, record)| record.clone())
    }

    /// Fails with the capability that another publish has recorded in place of `seen`.
    pub(crate) fn put(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        record: Record,
        seen: Option<&VolumeCapability>,
    ) -> Result<(), VolumeCapability> {
        let mut all = self.lock();
        let of_disk = all.entry(disk.clone()).or_insert_with(|| Vec::with_capacity(1));
        let now = of_disk.iter().find(|(on, _)| on == instance).map(|(_, it)| &it.capability);
        if let Some(other) = now.filter(|now| Some(*now) != seen && **now != record.capability) {
            return Err(other.clone());
        }
        of_disk.retain(|(on, _)| on != instance);
        // The disk may have left the others to come here.
        of_disk.iter_mut().for_each(|(_, other)| other.unheard = None);
        of_disk.push((instance.clone(), record));
        Ok(())
    }

    pub(crate) fn forget(&self, Target { disk, instance }: &Target) {
        let mut all = self.lock();
        let Some(of_disk) = all.get_mut(disk) else { return };
        of_disk.retain(|(on, _)| instance.as_ref().is_some_and(|instance| on != instance));
        if of_disk.is_empty() {
            all.remove(disk);
        }
    }

    fn lock(&self) -> MutexGuard<'_, ByDisk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
