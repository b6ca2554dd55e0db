//! What this process remembers of the volumes that it has published.
//!
//! A record does not prove that the volume is still attached. Only the cloud can say that.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use diskmoor_core::{AttachOptions, DiskId, InstanceId};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use crate::{PublishContext, VolumeCapability, jobs::Target};

/// How long a saved answer may be used. The external attacher retries at least every five minutes.
const SAVED_ANSWER_LIFETIME: Duration = Duration::from_secs(6 * 60);

#[derive(Clone, Debug)]
pub(crate) struct Record {
    /// No cloud stores the capability, and CSI requires an error for a repeat with another one.
    pub(crate) capability: VolumeCapability,
    pub(crate) saved_answer: Option<SavedAnswer>,
    /// The two IDs as the caller wrote them, which is how it expects them in a list.
    pub(crate) volume_id: String,
    pub(crate) node_id: String,
}

/// The answer of a publish that succeeded after its caller had left, kept for the retry.
#[derive(Clone, Debug)]
pub(crate) struct SavedAnswer {
    pub(crate) options: AttachOptions,
    pub(crate) context: PublishContext,
    pub(crate) at: Instant,
}

impl SavedAnswer {
    /// Whether it is recent enough, and was made for the same options.
    pub(crate) fn is_valid_for(&self, options: &AttachOptions) -> bool {
        self.options == *options && self.at.elapsed() < SAVED_ANSWER_LIFETIME
    }
}

type ByDisk = FxHashMap<DiskId, Vec<(InstanceId, Record)>>;

/// The records, by canonical IDs.
#[derive(Debug, Default)]
pub(crate) struct Records(Mutex<ByDisk>);

impl Records {
    pub(crate) fn get(&self, instance: &InstanceId, disk: &DiskId) -> Option<Record> {
        let all = self.lock();
        all.get(disk)?.iter().find(|(on, _)| on == instance).map(|(_, record)| record.clone())
    }

    /// Stores `record`. `seen` is the capability that was on record when this publish began. If a
    /// concurrent publish has since stored a different one, that one stays and is the error.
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
        // The disk may have been detached from the other instances, so their answers are outdated.
        of_disk.iter_mut().for_each(|(_, other)| other.saved_answer = None);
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
