//! The state that all Controller calls share, and the look-up that publish and unpublish make.

use std::sync::Arc;

use diskmoor_core::{Capabilities, DiskId, InstanceId, VolumeProvider};

use crate::{Status, jobs::Jobs, page::Remainder, records::Records};

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) provider: Arc<dyn VolumeProvider>,
    pub(crate) records: Records,
    pub(crate) remainder: Remainder,
    pub(crate) can: Capabilities,
    pub(crate) jobs: Arc<Jobs>,
}

impl Shared {
    pub(crate) async fn resolve(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
    ) -> Result<(InstanceId, DiskId), Status> {
        let instance = self.provider.resolve_instance(instance).await.map_err(Status::of_lookup)?;
        let disk = self.provider.resolve_disk(disk, Some(&instance)).await;
        Ok((instance, disk.map_err(Status::of_lookup)?))
    }
}
