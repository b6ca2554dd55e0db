//! One look at a cluster's volumes, in Kubernetes and then in the cloud.

use std::collections::{BTreeMap, BTreeSet};

use diskmoor_core::{
    DiskId, DiskStatus, Error, InstanceId, PowerState, Presence, Result, VolumeProvider,
};
use futures::future::join_all;

use crate::{
    Cluster,
    identity::Identity,
    lookup::{self, Effort, NoAnswer, is_refusal},
    machine_ids::MachineIds,
    marks::{Skip, kubelet_reports},
    volume::Handle,
    wire::{self, Attachment, Node, Pod, Volume},
};

const MIGRATED: &str = "pv.kubernetes.io/migrated-to";

#[derive(Debug, Default)]
pub(super) struct Snapshot {
    /// The PersistentVolumes that the cloud has a say about, by name.
    pub(super) volumes: BTreeMap<String, VolumeState>,
    /// Every Node, and each deleted one that a VolumeAttachment names.
    pub(super) nodes: BTreeMap<String, NodeState>,
    /// The volumes' disks that some instance boots from, or may.
    pub(super) boot_disks: BTreeSet<DiskId>,
    pub(super) unread: Vec<Error>,
}

#[derive(Debug)]
pub(super) struct VolumeState {
    pub(super) handle: Handle,
    pub(super) attachments: Vec<Attachment>,
    /// It is in-tree and not migrated to CSI, so it is attached with no VolumeAttachment.
    pub(super) is_in_tree: bool,
    pub(super) waiting_pods: Vec<String>,
    /// `None` if the cloud did not answer.
    pub(super) disk: Option<Presence<DiskStatus>>,
}

#[derive(Debug, Default)]
pub(super) struct NodeState {
    pub(super) is_deleted: bool,
    /// Its kubelet still reports.
    pub(super) reports: bool,
    /// Its kubelet attaches disks itself, with no VolumeAttachment.
    pub(super) attaches_itself: bool,
    /// `None` if it is not known which machine it is.
    pub(super) machine: Option<(InstanceId, Presence<PowerState>)>,
    ids: MachineIds,
    stored: Option<Identity>,
}

impl Snapshot {
    pub(super) async fn read(cluster: &Cluster, provider: &dyn VolumeProvider) -> Result<Self> {
        let mut snapshot = Self::default();
        snapshot.read_cluster(cluster).await?;
        snapshot.ask_about_nodes(provider).await;
        snapshot.ask_about_disks(provider).await;
        snapshot.find_boot_disks(provider).await;
        Ok(snapshot)
    }

    async fn read_cluster(&mut self, cluster: &Cluster) -> Result<()> {
        let Self { volumes, nodes, .. } = self;
        let add_node = |node: Node| {
            let state = NodeState {
                reports: kubelet_reports(&node),
                attaches_itself: Skip::of(&node) == Some(Skip::AttachesItself),
                ids: MachineIds::of(&node),
                stored: Identity::of(&node).ok().flatten(),
                ..NodeState::default()
            };
            nodes.insert(node.metadata.name, state);
        };
        cluster.for_each(wire::NODES, None, add_node).await?;

        let mut by_claim = BTreeMap::new();
        let add_volume = |volume: Volume| {
            let Some(handle) = volume.handle() else { return };
            let name = &volume.metadata.name;
            by_claim.extend(
                volume.claim().map(|(space, claim)| (format!("{space}/{claim}"), name.clone())),
            );
            let is_in_tree =
                volume.driver().is_none() && !volume.metadata.annotations.contains_key(MIGRATED);
            let (attachments, waiting_pods) = Default::default();
            volumes.insert(
                name.clone(),
                VolumeState { handle, attachments, is_in_tree, waiting_pods, disk: None },
            );
        };
        cluster.for_each(wire::VOLUMES, None, add_volume).await?;

        let add_attachment = |attachment: Attachment| {
            let Some(volume) = volumes.get_mut(&attachment.spec.source.persistent_volume_name)
            else {
                return;
            };
            let node = nodes.entry(attachment.spec.node_name.clone());
            let node =
                node.or_insert_with(|| NodeState { is_deleted: true, ..NodeState::default() });
            if node.is_deleted && volume.handle.cloud.is_some() {
                node.ids.provider_id =
                    attachment.node_id().cloned().or(node.ids.provider_id.take());
            }
            volume.attachments.push(attachment);
        };
        cluster.for_each(wire::ATTACHMENTS, None, add_attachment).await?;

        let add_pod = |pod: Pod| {
            for claim in pod.claims().filter(|_| pod.is_waiting()) {
                let volume = by_claim.get(&format!("{}/{claim}", pod.metadata.namespace));
                if let Some(volume) = volume.and_then(|name| volumes.get_mut(name)) {
                    volume.waiting_pods.push(pod.metadata.full_name());
                }
            }
        };
        cluster.for_each(wire::PODS, None, add_pod).await.map(drop)
    }

    async fn ask_about_nodes(&mut self, provider: &dyn VolumeProvider) {
        let asking = self
            .nodes
            .values()
            .map(|node| lookup::ask(provider, &node.ids, node.stored.as_ref(), Effort::Bulk));
        let answers = join_all(asking.collect::<Vec<_>>()).await;
        for ((name, node), answer) in self.nodes.iter_mut().zip(answers) {
            match answer {
                Ok(answer) if answer.mismatch_with(&node.ids, node.stored.as_ref()).is_none() => {
                    node.machine = Some((answer.instance, answer.power))
                }
                Err(NoAnswer::Failed(error)) => {
                    self.unread.push(error.with_context(format_args!("Node {name}")))
                }
                Ok(_) | Err(NoAnswer::NoInstance(_)) => {}
            }
        }
    }

    /// Also drops the volumes that turn out to be another driver's.
    async fn ask_about_disks(&mut self, provider: &dyn VolumeProvider) {
        let resolving = self.volumes.values().map(|volume| {
            let nodes =
                volume.attachments.iter().filter_map(|it| self.nodes.get(&it.spec.node_name));
            let near = nodes.filter_map(|node| node.machine.as_ref()).map(|it| &it.0).next();
            volume.handle.resolve(provider, near)
        });
        let resolved = join_all(resolving.collect::<Vec<_>>()).await;
        let ids: Vec<_> = resolved.iter().flatten().flatten().cloned().collect();
        let answers = provider.inspect_disks(&ids).await;
        for ((name, mut volume), resolved) in
            std::mem::take(&mut self.volumes).into_iter().zip(resolved)
        {
            let answer = match resolved {
                Some(Ok(id)) => answers.get(&id).cloned(),
                other => other.and_then(Result::err).map(Err),
            };
            // A failed read leaves open whether another driver's volume is a disk of this cloud.
            let is_open =
                |answer: &Result<_>| answer.as_ref().is_err_and(|error| !is_refusal(error));
            match answer.filter(|answer| volume.handle.counts(answer) || is_open(answer)) {
                Some(Ok(disk)) => volume.disk = Some(disk),
                Some(Err(error)) => {
                    self.unread.push(error.with_context(format_args!("volume {name}")))
                }
                None => continue,
            }
            self.volumes.insert(name, volume);
        }
    }

    /// Only an instance shows which disk it boots from. Such a disk never has a VolumeAttachment.
    async fn find_boot_disks(&mut self, provider: &dyn VolumeProvider) {
        let unattached = self.volumes.values().filter(|volume| volume.attachments.is_empty());
        let disks = unattached.filter_map(|volume| volume.disk.as_ref()?.as_ref().present());
        let held: Vec<_> = disks
            .flat_map(|disk| disk.holders.keys().map(move |holder| (holder, &disk.id)))
            .collect();
        let holders: Vec<_> = held.iter().map(|(holder, _)| (*holder).clone()).collect();
        let answers = provider.inspect_instances(&holders).await;
        for (holder, disk) in held {
            let may_boot = match answers.get(holder) {
                Some(Ok(Presence::Present(status))) => {
                    status.disks.get(disk).is_some_and(|it| it.boot)
                }
                Some(Err(error)) => {
                    self.unread
                        .push(error.clone().with_context(format_args!("the holder of {disk}")));
                    true
                }
                _ => false,
            };
            self.boot_disks.extend(may_boot.then(|| disk.clone()));
        }
    }
}
