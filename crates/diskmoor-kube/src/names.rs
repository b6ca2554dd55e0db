//! From the name of a Kubernetes object to the cloud's ID.

use diskmoor_core::{DiskId, InstanceId, Result, VolumeProvider};

use crate::{
    Cluster,
    clouds::is_cloud,
    identity::Identity,
    input::{check_name, invalid},
    lookup::{self, Effort, NoAnswer},
    machine_ids::MachineIds,
    wire::{self, Claim, Node, Volume},
};

/// An object that is missing, or names nothing in a cloud, is
/// [`InvalidInput`](diskmoor_core::ErrorKind::InvalidInput), and never a sign that anything is gone.
impl Cluster {
    /// The instance that a Node names: by its annotation `diskmoor.io/instance-id`, its `providerID`,
    /// or the node ID of a cloud's disk driver.
    pub async fn instance_of_node(&self, name: &str) -> Result<InstanceId> {
        let ids = MachineIds::of(&self.node(name).await?);
        let from_driver = ids.csi.iter().find(|csi| csi.cloud.is_some()).map(|csi| csi.id.as_str());
        // k3s and the like write a providerID that no cloud knows.
        let is_clouds = |id: &&str| {
            let scheme = id.split_once("://").map(|(scheme, _)| scheme);
            ids.annotated.is_some() || scheme.is_none_or(is_cloud)
        };
        let id = ids.stated().filter(is_clouds).or(from_driver);
        id.map(InstanceId::new)
            .ok_or_else(|| invalid(format!("Node {name} names no cloud's instance")))
    }

    /// Refuses a Node that is known to be another machine than the instance that it names.
    pub async fn confirm_node(&self, name: &str, provider: &dyn VolumeProvider) -> Result<()> {
        let node = self.node(name).await?;
        let (ids, stored) = (MachineIds::of(&node), Identity::of(&node).ok().flatten());
        let mismatch = match lookup::ask(provider, &ids, stored.as_ref(), Effort::Full).await {
            Ok(answer) => answer.mismatch_with(&ids, stored.as_ref()),
            Err(NoAnswer::NoInstance(why)) => return Err(invalid(format!("Node {name}: {why}"))),
            Err(NoAnswer::Failed(error)) => return Err(error),
        };
        mismatch.map_or(Ok(()), |it| {
            Err(invalid(format!(
                "Node {name} may be another machine than the one that it names, as {}",
                it.explain()
            )))
        })
    }

    /// The handle of a PersistentVolume. Another driver's handle can look like a disk's ID, so
    /// "gone" proves nothing about it.
    pub async fn disk_of_volume(&self, name: &str) -> Result<DiskId> {
        let handle = self.volume(name).await?.handle();
        Ok(handle.ok_or_else(|| invalid(format!("PersistentVolume {name} is not a disk")))?.id)
    }

    /// The handle of the PersistentVolume that a claim is bound to.
    pub async fn disk_of_claim(&self, namespace: &str, name: &str) -> Result<DiskId> {
        match &*self.claim(namespace, name).await?.spec.volume_name {
            "" => Err(invalid(format!("the claim {namespace}/{name} is not bound to a volume"))),
            volume => self.disk_of_volume(volume).await,
        }
    }

    pub(crate) async fn node(&self, name: &str) -> Result<Node> {
        self.get(wire::NODES, name)
            .await?
            .ok_or_else(|| invalid(format!("there is no Node {name}")))
    }

    pub(crate) async fn volume(&self, name: &str) -> Result<Volume> {
        let found = self.get(wire::VOLUMES, name).await?;
        found.ok_or_else(|| invalid(format!("there is no PersistentVolume {name}")))
    }

    pub(crate) async fn claim(&self, namespace: &str, name: &str) -> Result<Claim> {
        check_name(namespace)?;
        let found = self.get(&wire::namespaced(namespace, "persistentvolumeclaims"), name).await?;
        found.ok_or_else(|| invalid(format!("there is no claim {name} in namespace {namespace}")))
    }
}
