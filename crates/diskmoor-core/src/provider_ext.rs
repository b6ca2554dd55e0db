//! Shortcuts that every provider has.

use std::slice::from_ref;

use async_trait::async_trait;

use crate::{
    DiskId, DiskStatus, Error, ErrorKind, InstanceId, InstanceStatus, Presence, Result,
    VolumeProvider,
};

/// Shortcuts for every [`VolumeProvider`]. No provider can override them.
#[async_trait]
pub trait VolumeProviderExt: VolumeProvider {
    /// [`inspect_instances`](VolumeProvider::inspect_instances) for one instance.
    async fn inspect_instance(&self, instance: &InstanceId) -> Result<Presence<InstanceStatus>> {
        let answer = self.inspect_instances(from_ref(instance)).await.remove(instance);
        answer.unwrap_or_else(|| Err(left_out(instance.as_str())))
    }

    /// [`inspect_disks`](VolumeProvider::inspect_disks) for one disk.
    async fn inspect_disk(&self, disk: &DiskId) -> Result<Presence<DiskStatus>> {
        let answer = self.inspect_disks(from_ref(disk)).await.remove(disk);
        answer.unwrap_or_else(|| Err(left_out(disk.as_str())))
    }
}

impl<P: VolumeProvider + ?Sized> VolumeProviderExt for P {}

fn left_out(id: &str) -> Error {
    Error::new(ErrorKind::Other, format!("the provider's answer leaves out {id}"))
}
