//! The work of one unpublish.
//!
//! An OK lets another node write to the volume, so it is given only after the cloud has confirmed
//! the detach, and never from this process's records.

use diskmoor_core::{DetachOptions, DiskId, InstanceId, VolumeProviderExt};

use crate::{
    Code, Status,
    jobs::{Job, Target},
    shared::Shared,
    status::Result,
};

/// How many times a volume is detached from all its holders. If it still has one after that, another
/// client keeps attaching it, and the call fails.
const DETACH_ROUNDS: u32 = 3;

impl Shared {
    pub(crate) async fn unpublish(&self, job: &Job, asked: Target) -> Result<()> {
        let (instance, disk) = match &asked.instance {
            Some(instance) => {
                let (instance, disk) = self.resolve(instance, &asked.disk).await?;
                (Some(instance), disk)
            }
            None => {
                let disk = self.provider.resolve_disk(&asked.disk, None).await;
                (None, disk.map_err(Status::of_lookup)?)
            }
        };
        let target = Target { disk, instance };
        job.register(target.clone(), None).await?;
        self.records.forget(&target);
        match &target.instance {
            Some(node) => self.detach(node, &target.disk).await,
            None => self.detach_everywhere(&target.disk).await,
        }
    }

    async fn detach(&self, node: &InstanceId, volume: &DiskId) -> Result<()> {
        let detached = self.provider.detach(node, volume, &DetachOptions::default()).await;
        detached.map_err(Status::of_unpublish)?;
        tracing::info!(%volume, %node, "unpublished");
        Ok(())
    }

    async fn detach_everywhere(&self, volume: &DiskId) -> Result<()> {
        let mut holders = self.holders(volume).await?;
        for _ in 0..DETACH_ROUNDS {
            if holders.is_empty() {
                break;
            }
            // If one detach fails, the others are still tried.
            let mut outcome = Ok(());
            for node in &holders {
                outcome = outcome.and(self.detach(node, volume).await);
            }
            outcome?;
            holders = self.holders(volume).await?;
        }
        match holders.first() {
            None => Ok(()),
            Some(node) => Err(Status::new(Code::Aborted, format!("{node} still holds {volume}"))),
        }
    }

    async fn holders(&self, volume: &DiskId) -> Result<Vec<InstanceId>> {
        let disk =
            self.provider.inspect_disk(volume).await.map_err(Status::of_unpublish)?.present();
        // A disk file can be moved while it is attached, so a missing one may still have a holder.
        if disk.is_none() && volume.as_str().ends_with(".vmdk") {
            let message =
                format!("there is no file {volume}, but it may have moved: give a node_id");
            return Err(Status::new(Code::FailedPrecondition, message));
        }
        Ok(disk.into_iter().flat_map(|disk| disk.holders.into_keys()).collect())
    }
}
