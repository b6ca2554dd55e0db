//! Inquiries that begin with a claim, a volume or a Node. Each is judged for the pod that waits.

use std::collections::BTreeSet;

use diskmoor_core::Result;

use super::{
    Inquiry,
    facts::ClaimFacts,
    inquiry::{add_volume, read_claim},
};
use crate::{
    Cluster,
    input::{check_name, invalid},
    wire::{self, Attachment, Node, Pod},
};

impl Inquiry {
    /// The same for one PersistentVolumeClaim, and the pod that most needs it, if any does.
    pub async fn read_claim(cluster: &Cluster, namespace: &str, claim: &str) -> Result<Self> {
        cluster.claim(namespace, claim).await?;
        Self::for_claim(cluster, namespace, read_claim(cluster, namespace, claim.to_owned()).await?)
            .await
    }

    /// The same for one PersistentVolume.
    pub async fn read_volume(cluster: &Cluster, volume: &str) -> Result<Self> {
        let found = cluster.volume(volume).await?;
        let namespace = found.claim().map_or("default", |(namespace, _)| namespace);
        check_name(namespace)?;
        if let Some((_, claim)) = found.claim() {
            let facts = read_claim(cluster, namespace, claim.to_owned()).await?;
            // A released volume still names its claim, which may be bound to another by now.
            if facts.volume.as_deref() == Some(volume) {
                return Self::for_claim(cluster, namespace, facts).await;
            }
        }
        let mut facts =
            ClaimFacts { name: format!("pv/{volume}"), exists: true, ..ClaimFacts::default() };
        add_volume(cluster, &mut facts, &found).await?;
        Self::for_claim(cluster, namespace, facts).await
    }

    /// One inquiry for each volume that is on a Node, or that one of its pods wants. The Node may
    /// have been deleted, if it still has volumes.
    pub async fn read_node(cluster: &Cluster, node: &str) -> Result<Vec<Self>> {
        let exists = cluster.get::<Node>(wire::NODES, node).await?.is_some();
        let mut volumes = BTreeSet::new();
        let keep = |Attachment { spec, .. }| {
            let volume = spec.source.persistent_volume_name;
            volumes.extend((spec.node_name == node && !volume.is_empty()).then_some(volume));
        };
        cluster.for_each(wire::ATTACHMENTS, None, keep).await?;
        let (mut inquiries, mut seen) = (Vec::new(), BTreeSet::new());
        for pod in cluster.pods_on(node).await?.iter().filter(|pod| !pod.has_ended()) {
            let namespace = &pod.metadata.namespace;
            for claim in pod.claims().collect::<Vec<_>>() {
                if seen.insert((namespace.clone(), claim.clone())) {
                    let facts = read_claim(cluster, namespace, claim).await?;
                    facts.volume.iter().for_each(|volume| _ = volumes.remove(volume));
                    inquiries.push(Self::for_claim(cluster, namespace, facts).await?);
                }
            }
        }
        for volume in volumes {
            inquiries.push(Self::read_volume(cluster, &volume).await?);
        }
        if !exists && inquiries.is_empty() {
            return Err(invalid(format!("there is no Node {node}")));
        }
        Ok(inquiries)
    }

    async fn for_claim(cluster: &Cluster, namespace: &str, claim: ClaimFacts) -> Result<Self> {
        let mut users = Vec::new();
        let keep = |pod: Pod| {
            if !pod.has_ended() && pod.claims().any(|name| name == claim.name) {
                users.push(pod);
            }
        };
        cluster.for_each(&wire::namespaced(namespace, "pods"), None, keep).await?;
        let neediest =
            users.into_iter().min_by_key(|pod| (pod.metadata.is_terminating(), !pod.is_waiting()));
        let mut pod = neediest.unwrap_or_default();
        namespace.clone_into(&mut pod.metadata.namespace);
        Self::around(cluster, pod, vec![claim]).await
    }
}
