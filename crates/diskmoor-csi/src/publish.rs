//! The work of one publish.

use std::time::Duration;

use diskmoor_core::{AttachOptions, DiskId, Error, ErrorKind, InstanceId};
use tokio::time::{Instant, timeout};

use crate::{
    Code, PublishContext, PublishRequest, Status, VolumeCapability,
    controller::Shared,
    jobs::{Job, Target},
    records::{Record, Unheard},
    status::Result,
};

/// A third of the external attacher's deadline: if one read takes longer, the reads of a repeated
/// attach may never fit in it.
const SLOW_READ: Duration = Duration::from_secs(5);

impl Shared {
    pub(crate) async fn publish(
        &self,
        job: &Job,
        request: PublishRequest,
        options: AttachOptions,
    ) -> Result<PublishContext> {
        let PublishRequest { volume_id, node_id, capability, .. } = request;
        let (node, volume) = self.resolve(&node_id.into(), &volume_id.into()).await?;
        let target = Target { disk: volume.clone(), instance: Some(node.clone()) };
        job.place(target, Some(options.clone())).await?;

        let earlier = self.records.get(&node, &volume);
        let seen = earlier.as_ref().map(|record| record.capability.clone());
        let published_as = |other: &VolumeCapability| {
            let how = format!("{:?} and {:?}", other.access_mode, other.access_type);
            Status::new(Code::AlreadyExists, format!("{volume} is already on {node} as {how}"))
        };
        if let Some(other) = &seen
            && *other != capability
            && self.holds(&node, &volume).await?
        {
            return Err(published_as(other));
        }
        let answer = match earlier.and_then(|it| it.unheard).filter(|it| it.answers(&options)) {
            Some(unheard) if self.reads_are_slow(&node, &volume).await => unheard,
            _ => {
                let context = self.attach(&node, &volume, &options).await?;
                Unheard { options, context, at: Instant::now() }
            }
        };
        let unheard = job.is_abandoned().then(|| answer.clone());
        let record = Record { capability, unheard };
        self.records.put(&node, &volume, record, seen.as_ref()).map_err(|it| published_as(&it))?;
        tracing::info!(%volume, %node, "published");
        Ok(answer.context)
    }

    async fn attach(
        &self,
        node: &InstanceId,
        volume: &DiskId,
        options: &AttachOptions,
    ) -> Result<PublishContext> {
        match self.provider.attach(node, volume, options).await {
            Ok(attachment) => Ok(attachment.publish_context),
            // A lasting conflict is a repeat in another mode exactly if the node has the disk.
            Err(error) if is_lasting_conflict(&error) && self.holds(node, volume).await? => {
                Err(Status::new(Code::AlreadyExists, error.to_string()))
            }
            Err(error) => Err(Status::of(error)),
        }
    }

    async fn holds(&self, node: &InstanceId, volume: &DiskId) -> Result<bool> {
        let answers = self.provider.disks_are_attached(node, std::slice::from_ref(volume)).await;
        Ok(answers.map_err(Status::of_lookup)?.get(volume) == Some(&true))
    }

    async fn reads_are_slow(&self, node: &InstanceId, volume: &DiskId) -> bool {
        timeout(SLOW_READ, self.holds(node, volume)).await.is_err()
    }
}

fn is_lasting_conflict(error: &Error) -> bool {
    error.kind() == ErrorKind::Conflict && !error.is_retryable() && !error.may_have_happened()
}
