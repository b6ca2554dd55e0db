//! The work of one publish.

use std::time::Duration;

use diskmoor_core::{AttachOptions, DiskId, Error, ErrorKind, InstanceId};
use tokio::time::{Instant, timeout};

use crate::{
    Code, PublishContext, PublishRequest, Status, VolumeCapability,
    jobs::{Job, Target},
    records::{Record, SavedAnswer},
    shared::Shared,
    status::Result,
};

/// The setting that asks for host caching, which affects only speed.
const CACHING_MODE: &str = "cachingMode";
/// A third of the external attacher's deadline. If one read takes longer, a retry's reads may never
/// finish within that deadline, so the retry is given the saved answer.
const SLOW_READ: Duration = Duration::from_secs(5);

impl Shared {
    pub(crate) async fn publish(
        &self,
        job: &Job,
        request: PublishRequest,
        options: AttachOptions,
    ) -> Result<PublishContext> {
        let PublishRequest { volume_id, node_id, capability, .. } = request;
        let (node, volume) =
            self.resolve(&node_id.as_str().into(), &volume_id.as_str().into()).await?;
        let target = Target { disk: volume.clone(), instance: Some(node.clone()) };
        job.register(target, Some(options.clone())).await?;

        let earlier = self.records.get(&node, &volume);
        let seen = earlier.as_ref().map(|record| record.capability.clone());
        let already_published = |other: &VolumeCapability| {
            let how = format!("{:?} and {:?}", other.access_mode, other.access_type);
            Status::new(
                Code::AlreadyExists,
                format!("{volume} is already published on {node} as {how}"),
            )
        };
        if let Some(other) = &seen
            && *other != capability
            && self.holds(&node, &volume).await?
        {
            return Err(already_published(other));
        }
        let answer =
            match earlier.and_then(|it| it.saved_answer).filter(|it| it.is_valid_for(&options)) {
                Some(saved) if self.reads_are_slow(&node, &volume).await => saved,
                _ => {
                    let context = self.attach(&node, &volume, &options).await?;
                    SavedAnswer { options, context, at: Instant::now() }
                }
            };
        let saved_answer = job.caller_has_left().then(|| answer.clone());
        let record = Record { capability, saved_answer, volume_id, node_id };
        self.records
            .put(&node, &volume, record, seen.as_ref())
            .map_err(|it| already_published(&it))?;
        tracing::info!(%volume, %node, "published");
        Ok(answer.context)
    }

    async fn attach(
        &self,
        node: &InstanceId,
        volume: &DiskId,
        options: &AttachOptions,
    ) -> Result<PublishContext> {
        let mut attached = self.provider.attach(node, volume, options).await;
        // A disk can outgrow host caching, and nobody can edit the attributes of its volume.
        if let Err(error) = &attached
            && error.kind() == ErrorKind::Unsupported
            && let Some(uncached) = without_caching(options)
        {
            tracing::warn!(%volume, %error, "publishing without {CACHING_MODE}");
            attached = self.provider.attach(node, volume, &uncached).await;
        }
        match attached {
            Ok(attachment) => Ok(attachment.publish_context),
            // If the node already has the disk, the conflict means that it has it in another mode.
            Err(error) if is_permanent_conflict(&error) && self.holds(node, volume).await? => {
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

/// `options` without their caching mode, if they have one.
fn without_caching(options: &AttachOptions) -> Option<AttachOptions> {
    let mut rest = options.clone();
    rest.settings.retain(|name, _| !name.eq_ignore_ascii_case(CACHING_MODE));
    (rest != *options).then_some(rest)
}

fn is_permanent_conflict(error: &Error) -> bool {
    error.kind() == ErrorKind::Conflict && !error.is_retryable() && !error.may_have_happened()
}
