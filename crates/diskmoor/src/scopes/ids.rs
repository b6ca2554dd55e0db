//! What the form of an ID says about the scopes that could hold it.

use diskmoor_core::{
    DiskId, DiskStatus, InstanceId, InstanceStatus, ListOptions, PowerState, Result,
    VolumeProvider, async_trait,
};

use crate::Cloud;

/// An instance's ID or a disk's.
#[async_trait]
pub(super) trait Id: AsRef<str> + Clone + Ord + Send + Sync {
    const NOUN: &'static str;

    async fn resolve(&self, provider: &dyn VolumeProvider) -> Result<Self>;

    async fn list(provider: &dyn VolumeProvider) -> Result<Vec<Self>>;

    /// Whether one that `provider` has shown can never turn up in another scope.
    fn stays_in(provider: &dyn VolumeProvider) -> bool;
}

#[async_trait]
impl Id for InstanceId {
    const NOUN: &'static str = "instance";

    async fn resolve(&self, provider: &dyn VolumeProvider) -> Result<Self> {
        provider.resolve_instance(self).await
    }

    async fn list(provider: &dyn VolumeProvider) -> Result<Vec<Self>> {
        let listed = provider.list_instances(&ListOptions::default()).await?;
        Ok(listed.into_iter().map(|instance| instance.id).collect())
    }

    /// A VM keeps its UUID when it moves to another vCenter.
    fn stays_in(provider: &dyn VolumeProvider) -> bool {
        cloud_of(provider).is_some_and(|cloud| cloud != Cloud::Vsphere)
    }
}

#[async_trait]
impl Id for DiskId {
    const NOUN: &'static str = "disk";

    async fn resolve(&self, provider: &dyn VolumeProvider) -> Result<Self> {
        provider.resolve_disk(self, None).await
    }

    async fn list(provider: &dyn VolumeProvider) -> Result<Vec<Self>> {
        let listed = provider.list_disks(&ListOptions::default()).await?;
        Ok(listed.into_iter().map(|disk| disk.id).collect())
    }

    /// Cinder can also transfer a volume to another project.
    fn stays_in(provider: &dyn VolumeProvider) -> bool {
        matches!(cloud_of(provider), Some(Cloud::Aws | Cloud::Gce | Cloud::Azure))
    }
}

/// What a scope shows of an instance or a disk.
pub(super) trait Shown: Send {
    fn is_stopped(&self) -> bool;
}

impl Shown for PowerState {
    fn is_stopped(&self) -> bool {
        *self == Self::Stopped
    }
}

impl Shown for InstanceStatus {
    fn is_stopped(&self) -> bool {
        self.power.is_stopped()
    }
}

impl Shown for DiskStatus {
    fn is_stopped(&self) -> bool {
        false
    }
}

/// Whether no other scope need be heard once `provider` has shown `id`. A stopped vSphere VM may be
/// the replica of one that runs in another vCenter under the same UUID.
pub(super) fn settles(id: &str, provider: &dyn VolumeProvider, shown: &impl Shown) -> bool {
    is_unique(id) && !(shown.is_stopped() && cloud_of(provider) == Some(Cloud::Vsphere))
}

fn cloud_of(provider: &dyn VolumeProvider) -> Option<Cloud> {
    provider.name().parse().ok()
}

/// Whether `id` could be of the cloud that `provider` is for.
pub(super) fn fits(id: &str, provider: &dyn VolumeProvider) -> bool {
    match (cloud_of(provider), Cloud::of_id(id)) {
        (None, _) => true,
        (Some(cloud), Some(shown)) => cloud == shown,
        (Some(Cloud::OpenStack | Cloud::Vsphere), None) => is_uuid(id),
        (Some(cloud), None) => cloud != Cloud::Aws && !is_uuid(id),
    }
}

/// Whether `id` means the same thing in every scope, unlike a name or a datastore path.
pub(super) fn is_unique(id: &str) -> bool {
    match Cloud::of_id(id) {
        Some(Cloud::Gce) => {
            (id.contains("projects/") || id.contains("://")) && !id.contains("UNSPECIFIED")
        }
        Some(Cloud::Azure) => id.to_lowercase().contains("/subscriptions/"),
        Some(Cloud::Vsphere) => !id.contains('['),
        Some(_) => true,
        None => is_uuid(id),
    }
}

fn is_uuid(id: &str) -> bool {
    let digits = || id.trim().bytes().filter(|byte| !b"- {}".contains(byte));
    digits().count() == 32 && digits().all(|byte| byte.is_ascii_hexdigit())
}
