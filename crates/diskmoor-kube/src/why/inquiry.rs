//! Reads everything that bears on a pod's volumes.

use std::collections::BTreeMap;

use diskmoor_core::{DiskId, DiskStatus, InstanceId, PowerState, Presence, Result, VolumeProvider};
use futures::future::join_all;

use super::{Diagnosis, explain::explain};
use crate::{
    Cluster,
    cluster::{check_name, invalid},
    marks,
    wire::{self, Attachment, Claim, Driver, Node, Pod, Volume},
};

const VOLUMES: &str = "/api/v1/persistentvolumes";
const DRIVERS: &str = "/apis/storage.k8s.io/v1/csidrivers";
const CSI_NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";
/// Where a PersistentVolume names its disk: for CSI, and for the in-tree kinds that CSI now serves.
const HANDLES: [&str; 6] = [
    "/csi/volumeHandle",
    "/awsElasticBlockStore/volumeID",
    "/azureDisk/diskURI",
    "/cinder/volumeID",
    "/gcePersistentDisk/pdName",
    "/vsphereVolume/volumePath",
];

/// What Kubernetes shows about one pod's volumes. It only ever reads.
#[derive(Debug)]
pub struct Inquiry {
    pub(super) pod: Pod,
    pub(super) claims: Vec<ClaimFacts>,
    /// The pod's Node, and each that has one of its volumes.
    pub(super) nodes: BTreeMap<String, NodeFacts>,
}

/// `None` if the cloud was not asked.
pub(super) type Answer<T> = Option<Result<Presence<T>>>;

#[derive(Debug, Default)]
pub(super) struct ClaimFacts {
    pub(super) name: String,
    pub(super) exists: bool,
    pub(super) volume: Option<String>,
    /// `None` for a volume that is never attached, such as NFS.
    pub(super) disk: Option<DiskId>,
    /// Its access modes allow several Nodes.
    pub(super) shared: bool,
    pub(super) attachments: Vec<Attachment>,
    pub(super) in_cloud: Answer<DiskStatus>,
}

#[derive(Debug, Default)]
pub(super) struct NodeFacts {
    /// `None` if it is deleted.
    pub(super) node: Option<Node>,
    /// Its pods in the namespace of the pod asked about.
    pub(super) pods: Vec<Pod>,
    pub(super) instance: Option<InstanceId>,
    pub(super) resolved: Option<InstanceId>,
    pub(super) power: Answer<PowerState>,
}

impl Inquiry {
    /// Reads the pod, its claims and volumes, their VolumeAttachments, and the Nodes involved.
    pub async fn read(cluster: &Cluster, namespace: &str, pod: &str) -> Result<Self> {
        check_name(namespace)?;
        let pods = wire::namespaced(namespace, "pods");
        let found: Option<Pod> = cluster.get(&pods, pod).await?;
        let pod = found
            .ok_or_else(|| invalid(format!("there is no pod {pod} in namespace {namespace}")))?;

        let mut claims = Vec::new();
        for name in pod.claims().collect::<Vec<_>>() {
            claims.push(read_claim(cluster, namespace, name).await?);
        }
        let sort = |attachment: Attachment| {
            let volume = Some(&attachment.spec.source.persistent_volume_name);
            for claim in claims.iter_mut().filter(|claim| claim.volume.as_ref() == volume) {
                claim.attachments.push(attachment.clone());
            }
        };
        cluster.for_each(wire::ATTACHMENTS, None, sort).await?;

        let mut nodes = BTreeMap::<String, NodeFacts>::new();
        if !pod.spec.node_name.is_empty() {
            nodes.entry(pod.spec.node_name.clone()).or_default();
        }
        for attachment in claims.iter().flat_map(|claim| &claim.attachments) {
            let facts = nodes.entry(attachment.spec.node_name.clone()).or_default();
            // This outlives the Node.
            facts.instance = attachment.metadata.annotations.get(CSI_NODE_ID).map(InstanceId::new);
        }
        for (name, facts) in &mut nodes {
            facts.node = cluster.get(wire::NODES, name).await?;
            if let Some(node) = &facts.node {
                facts.instance = marks::instance_of(node).map(InstanceId::new);
            }
            cluster
                .for_each(&pods, Some(format!("spec.nodeName={name}")), |pod| facts.pods.push(pod))
                .await?;
        }
        Ok(Self { pod, claims, nodes })
    }

    /// The instances of the Nodes involved. They show which cloud to ask.
    pub fn instances(&self) -> Vec<InstanceId> {
        self.nodes.values().filter_map(|facts| facts.instance.clone()).collect()
    }

    /// Adds the cloud's view, and judges. With no provider, or one that fails, the diagnosis says
    /// what is unknown, and never advises a step that needs the cloud's word.
    pub async fn diagnose(mut self, provider: Option<&dyn VolumeProvider>) -> Diagnosis {
        if let Some(provider) = provider {
            let near = self.instances().into_iter().next();
            let nodes = join_all(self.nodes.values_mut().map(|node| node.ask(provider)));
            let claims =
                join_all(self.claims.iter_mut().map(|claim| claim.ask(provider, near.as_ref())));
            tokio::join!(nodes, claims);
        }
        Diagnosis {
            node: Some(self.pod.spec.node_name.clone()).filter(|name| !name.is_empty()),
            volumes: self.claims.iter().map(|claim| explain(&self, claim)).collect(),
        }
    }
}

impl NodeFacts {
    async fn ask(&mut self, provider: &dyn VolumeProvider) {
        if let Some(instance) = &self.instance {
            let (power, resolved) =
                tokio::join!(provider.power_state(instance), provider.resolve_instance(instance));
            (self.power, self.resolved) = (Some(power), resolved.ok());
        }
    }
}

impl ClaimFacts {
    async fn ask(&mut self, provider: &dyn VolumeProvider, near: Option<&InstanceId>) {
        let Some(disk) = &self.disk else { return };
        self.in_cloud = match provider.resolve_disk(disk, near).await {
            Ok(disk) => provider.inspect_disks(&[disk]).await.into_values().next(),
            Err(error) => Some(Err(error)),
        };
    }
}

async fn read_claim(cluster: &Cluster, namespace: &str, name: String) -> Result<ClaimFacts> {
    let claim: Option<Claim> =
        cluster.get(&wire::namespaced(namespace, "persistentvolumeclaims"), &name).await?;
    let mut facts = ClaimFacts { name, exists: claim.is_some(), ..ClaimFacts::default() };
    let Some(name) = claim.map(|claim| claim.spec.volume_name).filter(|name| !name.is_empty())
    else {
        return Ok(facts);
    };
    let Some(Volume { spec, .. }) = cluster.get(VOLUMES, &name).await? else { return Ok(facts) };
    facts.volume = Some(name);
    let mut modes = spec["accessModes"].as_array().into_iter().flatten();
    facts.shared = modes.any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany");
    let driver: Option<Driver> = match spec["csi"]["driver"].as_str() {
        Some(driver) => cluster.get(DRIVERS, driver).await?,
        None => None,
    };
    if driver.is_none_or(|driver| driver.spec.attach_required != Some(false)) {
        facts.disk = HANDLES.iter().find_map(|path| spec.pointer(path)?.as_str()).map(DiskId::new);
    }
    Ok(facts)
}
