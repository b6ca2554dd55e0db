//! What a PersistentVolume says about its disk.

use diskmoor_core::{DiskId, DiskStatus, InstanceId, Presence, Result, VolumeProvider};

use crate::{
    clouds::{cloud_of_driver, covers},
    lookup::is_refusal,
    wire::Volume,
};

/// Where each in-tree kind of PersistentVolume names its disk, and the cloud that it is for.
const IN_TREE: [(&str, &str); 5] = [
    ("/awsElasticBlockStore/volumeID", "aws"),
    ("/azureDisk/diskURI", "azure"),
    ("/cinder/volumeID", "openstack"),
    ("/gcePersistentDisk/pdName", "gce"),
    ("/vsphereVolume/volumePath", "vsphere"),
];

/// A volume's name for its storage, which need not be a disk of any cloud.
#[derive(Clone, Debug)]
pub(crate) struct Handle {
    pub(crate) id: DiskId,
    /// The cloud whose own driver has the volume.
    pub(crate) cloud: Option<&'static str>,
}

impl Volume {
    pub(crate) fn driver(&self) -> Option<&str> {
        self.spec["csi"]["driver"].as_str()
    }

    pub(crate) fn handle(&self) -> Option<Handle> {
        let at = |path: &str, cloud| {
            Some(Handle { id: self.spec.pointer(path)?.as_str()?.into(), cloud })
        };
        match self.driver() {
            Some(driver) => at("/csi/volumeHandle", cloud_of_driver(driver)),
            None => IN_TREE.iter().find_map(|(path, cloud)| at(path, Some(*cloud))),
        }
    }

    /// The namespace and the name of the claim that it is bound to, or was.
    pub(crate) fn claim(&self) -> Option<(&str, &str)> {
        let claim = &self.spec["claimRef"];
        claim["namespace"].as_str().zip(claim["name"].as_str())
    }

    /// Whether its access modes allow several Nodes.
    pub(crate) fn is_shared(&self) -> bool {
        let mut modes = self.spec["accessModes"].as_array().into_iter().flatten();
        modes.any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany")
    }
}

impl Handle {
    /// The cloud's view of the disk, or `None` if the cloud has no say about this volume.
    ///
    /// The cloud would call another driver's volume gone. So the volume of a driver that is not this
    /// cloud's own counts only if its handle is the canonical ID of a disk that exists.
    pub(crate) async fn ask(
        &self,
        provider: &dyn VolumeProvider,
        near: Option<&InstanceId>,
    ) -> Option<Result<Presence<DiskStatus>>> {
        let answer = match self.resolve(provider, near).await? {
            Ok(disk) => provider.inspect_disks(&[disk]).await.into_values().next()?,
            Err(error) => Err(error),
        };
        self.counts(&answer).then_some(answer)
    }

    /// The first half of [`ask`](Self::ask).
    pub(crate) async fn resolve(
        &self,
        provider: &dyn VolumeProvider,
        near: Option<&InstanceId>,
    ) -> Option<Result<DiskId>> {
        if self.cloud.is_some_and(|cloud| !covers(provider.name(), cloud)) {
            return None;
        }
        let resolved = provider.resolve_disk(&self.id, near).await;
        let may_be_ours = match &resolved {
            Ok(disk) => disk.as_str().eq_ignore_ascii_case(self.id.as_str()),
            Err(error) => !is_refusal(error),
        };
        (self.cloud.is_some() || may_be_ours).then_some(resolved)
    }

    /// The second half.
    pub(crate) fn counts(&self, answer: &Result<Presence<DiskStatus>>) -> bool {
        self.cloud.is_some() || matches!(answer, Ok(Presence::Present(_)))
    }
}
