//! The Controller calls.

use std::sync::Arc;

use diskmoor_core::{DiskId, InstanceId, Presence, VolumeProvider, VolumeProviderExt, plain_line};

use crate::{
    Code, ControllerCapability, PublishContext, PublishRequest, Status, VolumeCapability,
    VolumePage,
    jobs::{Direction, Job, Target},
    page::Remainder,
    records::Records,
    request::require,
    shared::Shared,
};

/// CSI's Controller calls for attach and detach. Clones share their state.
///
/// A publish or unpublish runs in a Tokio task of its own. If its future is dropped, as on a
/// deadline, the work goes on until the provider's timeout, and a repeat joins it with no second
/// write. The opposite call cancels work that is unsent, and otherwise waits for it.
#[derive(Clone, Debug)]
pub struct Controller(Arc<Shared>);

/// The answer of `ValidateVolumeCapabilities` for a volume that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Validation {
    /// The volume has every capability that was asked about.
    Confirmed,
    /// It lacks one, or the cloud does not show it, for this reason.
    Unconfirmed(String),
}

impl Controller {
    /// A controller over `provider`, which its owner still has to shut down.
    pub fn new(provider: Arc<dyn VolumeProvider>) -> Self {
        let (can, records, jobs) = (provider.capabilities(), Records::default(), Arc::default());
        Self(Arc::new(Shared { provider, records, remainder: Remainder::default(), can, jobs }))
    }

    /// `ControllerGetCapabilities`. A driver that provisions adds its own, and one that serves
    /// [`list_volumes`](Self::list_volumes) adds [`list_capabilities`](Self::list_capabilities).
    pub fn capabilities(&self) -> Vec<ControllerCapability> {
        use ControllerCapability::{
            PublishReadonly, PublishUnpublishVolume, SingleNodeMultiWriter,
        };
        let mut listed = vec![PublishUnpublishVolume, SingleNodeMultiWriter];
        listed.extend(self.0.can.read_only.then_some(PublishReadonly));
        listed
    }

    /// The capabilities that go with [`list_volumes`](Self::list_volumes), if the provider can list.
    pub fn list_capabilities(&self) -> Vec<ControllerCapability> {
        use ControllerCapability::{ListVolumes, ListVolumesPublishedNodes};
        if self.0.can.listing { vec![ListVolumes, ListVolumesPublishedNodes] } else { Vec::new() }
    }

    /// `ListVolumes`: the disks of the provider's scope, with the nodes that each is usable on.
    /// `max_entries` is 0 for all of them, and `starting_token` is empty for the first page.
    ///
    /// Kubernetes' attacher compares these IDs with its own as text. So a volume that this
    /// controller has published is listed under the IDs of that call, and any other as the cloud's
    /// upstream driver writes it.
    pub async fn list_volumes(
        &self,
        max_entries: usize,
        starting_token: &str,
    ) -> Result<VolumePage, Status> {
        self.0.list(max_entries, starting_token).await
    }

    /// `ControllerPublishVolume`: returns when the volume is usable on the node.
    pub async fn publish(&self, request: PublishRequest) -> Result<PublishContext, Status> {
        let (shared, options) = (Arc::clone(&self.0), request.options(&self.0.can)?);
        let work = |job: Arc<Job>| async move { shared.publish(&job, request, options).await };
        self.0.jobs.run(Direction::Publish, work).await
    }

    /// `ControllerUnpublishVolume`: succeeds only when the volume is certainly off the node, or off
    /// every node if `node_id` is empty.
    pub async fn unpublish(&self, volume_id: &str, node_id: &str) -> Result<(), Status> {
        require("volume_id", volume_id)?;
        let (shared, disk) = (Arc::clone(&self.0), DiskId::new(volume_id));
        let instance = (!node_id.is_empty()).then(|| InstanceId::new(node_id));
        let work =
            |job: Arc<Job>| async move { shared.unpublish(&job, Target { disk, instance }).await };
        self.0.jobs.run(Direction::Unpublish, work).await
    }

    /// `ValidateVolumeCapabilities`.
    pub async fn validate(
        &self,
        volume_id: &str,
        capabilities: &[VolumeCapability],
    ) -> Result<Validation, Status> {
        require("volume_id", volume_id)?;
        if capabilities.is_empty() {
            return Err(Status::missing("volume_capabilities"));
        }
        let disk = self.0.provider.inspect_disk(&DiskId::new(volume_id)).await;
        let disk = disk.map_err(Status::of_lookup)?;
        let Presence::Present(disk) = disk else {
            return Err(Status::new(Code::NotFound, format!("{volume_id} does not exist")));
        };
        let lack = |capability: &VolumeCapability| match capability.options(false, &self.0.can) {
            Ok(options) if options.shared && !disk.shareable => {
                Some(format!("the cloud does not show {volume_id} as made for several nodes"))
            }
            outcome => outcome.err(),
        };
        Ok(capabilities
            .iter()
            .find_map(lack)
            .map(plain_line)
            .map_or(Validation::Confirmed, Validation::Unconfirmed))
    }
}
