//! Reads everything that bears on a pod's volumes.

use std::collections::BTreeMap;

use diskmoor_core::{ErrorKind, InstanceId, Result, VolumeProvider};
use futures::future::join_all;
use jiff::Timestamp;

use super::{
    Diagnosis,
    explain::explain,
    facts::{ClaimFacts, Facts, NodeFacts},
};
use crate::{
    Cluster,
    input::{check_name, invalid},
    lookup::{self, Effort},
    machine_ids::MachineIds,
    reasons::COMPONENT,
    volume::Handle,
    wire::{self, Attachment, Claim, Driver, Lease, Node, Pod, Volume},
};

const DRIVERS: &str = "/apis/storage.k8s.io/v1/csidrivers";

/// What Kubernetes shows about one pod's volumes, or about one volume. It only ever reads.
#[derive(Debug)]
pub struct Inquiry {
    cluster: Cluster,
    facts: Facts,
}

impl Inquiry {
    /// Reads the pod, its claims and volumes, their VolumeAttachments, and the Nodes involved with
    /// their Leases and the failover controller's Events.
    pub async fn read(cluster: &Cluster, namespace: &str, pod: &str) -> Result<Self> {
        check_name(namespace)?;
        let found: Option<Pod> = cluster.get(&wire::namespaced(namespace, "pods"), pod).await?;
        let pod = found
            .ok_or_else(|| invalid(format!("there is no pod {pod} in namespace {namespace}")))?;

        let mut claims = Vec::new();
        for name in pod.claims().collect::<Vec<_>>() {
            claims.push(read_claim(cluster, namespace, name).await?);
        }
        Self::around(cluster, pod, claims).await
    }

    /// Reads the rest. A `pod` with no name stands for none.
    pub(super) async fn around(
        cluster: &Cluster,
        pod: Pod,
        mut claims: Vec<ClaimFacts>,
    ) -> Result<Self> {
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
        for claim in &claims {
            for attachment @ Attachment { spec, .. } in &claim.attachments {
                let ids = &mut nodes.entry(spec.node_name.clone()).or_default().ids;
                // Other drivers put the Node's own name here, which the cloud would call gone.
                let names_instance = |id: &&String| claim.cloud.is_some() || **id != spec.node_name;
                let id = attachment.node_id().filter(names_instance);
                ids.provider_id = id.cloned().or(ids.provider_id.take());
            }
        }
        for (name, facts) in &mut nodes {
            read_node(cluster, &pod.metadata.namespace, name, facts).await?;
        }
        let facts = Facts {
            is_unused: pod.metadata.name.is_empty(),
            pod,
            claims,
            nodes,
            node_names: BTreeMap::new(),
        };
        Ok(Self { cluster: cluster.clone(), facts })
    }

    /// The instances of the Nodes involved. They show which cloud to ask.
    pub fn instances(&self) -> Vec<InstanceId> {
        let nodes = self.facts.nodes.values();
        nodes.filter_map(|facts| facts.ids.stated()).map(InstanceId::new).collect()
    }

    /// As [`Cluster::cloud_hints`], for the Nodes involved.
    pub fn cloud_hints(&self) -> Vec<String> {
        self.facts.nodes.values().flat_map(|facts| facts.ids.cloud_hints()).collect()
    }

    /// Adds the cloud's view, and judges. With no provider, or one that fails, the diagnosis says
    /// what is unknown, and never advises a step that needs the cloud's word.
    pub async fn diagnose(mut self, provider: Option<&dyn VolumeProvider>) -> Diagnosis {
        if let Some(provider) = provider {
            let Facts { nodes, claims, .. } = &mut self.facts;
            join_all(nodes.values_mut().map(|node| ask_about_node(provider, node))).await;
            let near = nodes.values().find_map(NodeFacts::instance);
            join_all(claims.iter_mut().map(|claim| ask_about_disk(provider, claim, near))).await;
            self.name_the_holders(provider).await;
        }
        let facts = &self.facts;
        Diagnosis {
            pod: Some(facts.pod.metadata.name.clone()).filter(|name| !name.is_empty()),
            namespace: facts.pod.metadata.namespace.clone(),
            node: Some(facts.pod.spec.node_name.clone()).filter(|name| !name.is_empty()),
            volumes: facts.claims.iter().map(|claim| explain(facts, claim)).collect(),
        }
    }

    /// Finds the Node of each instance that holds one of the disks. All Nodes are listed only if a
    /// holder is none of those involved, and if that fails the holder keeps its instance ID.
    async fn name_the_holders(&mut self, provider: &dyn VolumeProvider) {
        let Facts { nodes, claims, node_names, .. } = &mut self.facts;
        let involved =
            nodes.iter().filter_map(|(name, it)| Some((it.instance()?.clone(), name.clone())));
        node_names.extend(involved);
        let mut holders =
            claims.iter().filter_map(ClaimFacts::status).flat_map(|it| it.holders.keys());
        if holders.all(|holder| node_names.contains_key(holder)) {
            return;
        }
        let mut all = Vec::new();
        let keep = |node: Node| all.push((MachineIds::of(&node), node.metadata.name));
        if let Err(error) = self.cluster.for_each(wire::NODES, None, keep).await {
            tracing::debug!(%error, "cannot list the Nodes to name a disk's holder");
        }
        let identify = async |(ids, name): &(MachineIds, String)| {
            Some((lookup::identify(provider, ids).await.ok()?.1, name.clone()))
        };
        for (instance, name) in join_all(all.iter().map(identify)).await.into_iter().flatten() {
            node_names.entry(instance).or_insert(name);
        }
    }
}

async fn ask_about_node(provider: &dyn VolumeProvider, node: &mut NodeFacts) {
    let known = node.stored();
    let mut outcome = lookup::ask(provider, &node.ids, known.as_ref(), Effort::Full).await;
    if let Ok(answer) = &mut outcome
        && answer.power.is_gone()
    {
        answer.scope =
            lookup::scope_for(provider, &answer.instance, known.as_ref(), lookup::scope(provider))
                .await;
    }
    node.in_cloud = Some(outcome);
}

async fn ask_about_disk(
    provider: &dyn VolumeProvider,
    claim: &mut ClaimFacts,
    near: Option<&InstanceId>,
) {
    if let Some(id) = claim.disk.clone() {
        claim.in_cloud = Handle { id, cloud: claim.cloud }.ask(provider, near).await;
    }
}

async fn read_node(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    facts: &mut NodeFacts,
) -> Result<()> {
    facts.node = cluster.get(wire::NODES, name).await?;
    if let Some(node) = &facts.node {
        facts.ids = MachineIds::of(node);
    }
    let (pods, on_node) = (wire::namespaced(namespace, "pods"), format!("spec.nodeName={name}"));
    cluster.for_each(&pods, Some(on_node), |pod| facts.pods.push(pod)).await?;

    let lease = cluster.get::<Lease>(wire::NODE_LEASES, name).await;
    let renewed = optional(lease, "its Lease", &mut facts.unread)?;
    facts.renewed = renewed.and_then(|lease| lease.spec.renew_time?.parse().ok());
    facts.lease_age = facts.renewed.map(|renewed| Timestamp::now().duration_since(renewed));
    let ours = Some(format!("involvedObject.name={name},source={COMPONENT}"));
    let events = cluster.for_each(wire::NODE_EVENTS, ours, |event| facts.events.push(event)).await;
    optional(events, "the failover controller's Events", &mut facts.unread)?;
    facts.events.sort_by(|one, other| one.last_timestamp.cmp(&other.last_timestamp));
    Ok(())
}

/// Someone who may not read `what` still gets the rest of the diagnosis.
fn optional<T: Default>(
    read: Result<T>,
    what: &'static str,
    unread: &mut Vec<&'static str>,
) -> Result<T> {
    match read {
        Err(error) if error.kind() == ErrorKind::Denied => {
            unread.push(what);
            Ok(T::default())
        }
        read => read,
    }
}

pub(super) async fn read_claim(
    cluster: &Cluster,
    namespace: &str,
    name: String,
) -> Result<ClaimFacts> {
    let claim: Option<Claim> =
        cluster.get(&wire::namespaced(namespace, "persistentvolumeclaims"), &name).await?;
    let mut facts = ClaimFacts { name, exists: claim.is_some(), ..ClaimFacts::default() };
    let Some(name) = claim.map(|claim| claim.spec.volume_name).filter(|name| !name.is_empty())
    else {
        return Ok(facts);
    };
    if let Some(volume) = cluster.get(wire::VOLUMES, &name).await? {
        add_volume(cluster, &mut facts, &volume).await?;
    }
    Ok(facts)
}

pub(super) async fn add_volume(
    cluster: &Cluster,
    facts: &mut ClaimFacts,
    volume: &Volume,
) -> Result<()> {
    (facts.volume, facts.shared) = (Some(volume.metadata.name.clone()), volume.is_shared());
    let driver: Option<Driver> = match volume.driver() {
        Some(name) => cluster.get(DRIVERS, name).await?,
        None => None,
    };
    let attaches = driver.is_none_or(|it| it.spec.attach_required != Some(false));
    if let Some(Handle { id, cloud }) = volume.handle() {
        (facts.disk, facts.cloud) = (attaches.then_some(id), cloud);
    }
    Ok(())
}
