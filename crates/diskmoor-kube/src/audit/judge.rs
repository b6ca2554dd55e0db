//! From one snapshot to its findings. Time is an argument.

use std::{collections::BTreeMap, time::Duration};

use diskmoor_core::{AttachState, DiskId, DiskStatus, InstanceId, Presence, plain_line};
use jiff::Timestamp;

use super::{
    Finding, Trouble,
    snapshot::{NodeState, Snapshot, VolumeState},
};
use crate::wire::Attachment;

pub(super) fn judge(all: &Snapshot, stuck_after: Duration, now: Timestamp) -> Vec<Finding> {
    let mut nodes_of = BTreeMap::<&InstanceId, Vec<&str>>::new();
    for (name, node) in &all.nodes {
        node.machine
            .iter()
            .for_each(|(instance, _)| nodes_of.entry(instance).or_default().push(name));
    }
    // Two volumes can name one disk.
    let mut attached_to = BTreeMap::<&DiskId, Vec<&str>>::new();
    for volume in all.volumes.values() {
        let nodes = volume.attachments.iter().map(|it| it.spec.node_name.as_str());
        attached_to.entry(disk_id(volume)).or_default().extend(nodes);
    }
    let mut findings = Vec::new();
    for (name, volume) in &all.volumes {
        let mut add = |cause, node: Option<&str>, explanation, words: &[&str]| {
            findings.push(Finding {
                cause,
                volume: name.clone(),
                disk: disk_id(volume).clone(),
                node: node.map(str::to_owned),
                explanation: plain_line(explanation),
                pods: volume.waiting_pods.clone(),
                command: plain_line(shlex::try_join(words.iter().copied()).unwrap_or_default()),
            });
        };
        for attachment in &volume.attachments {
            let node = attachment.spec.node_name.as_str();
            let Some(state) = all.nodes.get(node) else { continue };
            let trouble = node_trouble(node, state)
                .or_else(|| stuck(attachment, stuck_after, now))
                .or_else(|| denied(attachment, state, volume));
            if let Some((cause, explanation)) = trouble {
                add(cause, Some(node), explanation, &["diskmoor", "why", &format!("pv/{name}")]);
            }
        }
        let Some(disk) =
            status(volume).filter(|disk| !volume.is_in_tree && !all.boot_disks.contains(&disk.id))
        else {
            continue;
        };
        for holder in unexplained_holders(all, disk, &attached_to[&disk.id], &nodes_of) {
            let node = nodes_of.get(holder).and_then(|names| names.first().copied());
            let place = node.map_or_else(
                || format!("instance {holder}, which is no Node"),
                |it| format!("Node {it}"),
            );
            let explanation = format!(
                "The cloud shows the disk on {place}, and no VolumeAttachment does, so Kubernetes will never detach it."
            );
            let is_off = |name: &str| {
                all.nodes[name].machine.as_ref().is_some_and(|it| it.1.is_stopped_or_gone())
            };
            let words = match node.is_some_and(is_off) {
                true => {
                    &["diskmoor", "detach", holder.as_str(), disk.id.as_str(), "--only-if-stopped"]
                        [..]
                }
                false => &["diskmoor", "disk", disk.id.as_str()][..],
            };
            add(Trouble::NoVolumeAttachment, node, explanation, words);
        }
    }
    findings
}

fn status(volume: &VolumeState) -> Option<&DiskStatus> {
    volume.disk.as_ref()?.as_ref().present()
}

fn disk_id(volume: &VolumeState) -> &DiskId {
    status(volume).map_or(&volume.handle.id, |disk| &disk.id)
}

/// The holders that none of the Nodes in `attached_to` is, or may be.
fn unexplained_holders<'a>(
    all: &Snapshot,
    disk: &'a DiskStatus,
    attached_to: &[&str],
    nodes_of: &BTreeMap<&InstanceId, Vec<&str>>,
) -> Vec<&'a InstanceId> {
    let is_explained = |holder| match nodes_of.get(holder) {
        Some(names) => {
            names.iter().any(|it| attached_to.contains(it) || all.nodes[*it].attaches_itself)
        }
        None => attached_to
            .iter()
            .any(|it| all.nodes.get(*it).is_some_and(|node| node.machine.is_none())),
    };
    let holders = disk.holders.iter().filter(|(_, state)| **state != AttachState::Detaching);
    holders.map(|(holder, _)| holder).filter(|holder| !is_explained(*holder)).collect()
}

fn node_trouble(name: &str, node: &NodeState) -> Option<(Trouble, String)> {
    if node.is_deleted {
        return Some((
            Trouble::NodeGone,
            format!("The volume is still on Node {name}, which was deleted."),
        ));
    }
    let power = node.machine.as_ref()?.1;
    let cause = if power.is_gone() { Trouble::NodeGone } else { Trouble::NodeOff };
    let doubt = match node.reports {
        true => " Its kubelet reported lately, so check the account and the Node's providerID.",
        false => "",
    };
    let explanation =
        format!("The volume is still on Node {name}, whose machine is {power}.{doubt}");
    power.is_stopped_or_gone().then_some((cause, explanation))
}

fn stuck(attachment: &Attachment, limit: Duration, now: Timestamp) -> Option<(Trouble, String)> {
    let Attachment { metadata, spec, status } = attachment;
    let (cause, verb, since, error) = match &metadata.deletion_timestamp {
        Some(since) => (Trouble::DetachStuck, "detaching it from", since, &status.detach_error),
        None if status.attached => return None,
        None => (
            Trouble::AttachStuck,
            "attaching it to",
            metadata.creation_timestamp.as_ref()?,
            &status.attach_error,
        ),
    };
    let age = Duration::try_from(now.duration_since(since.parse().ok()?))
        .ok()
        .filter(|age| *age >= limit)?;
    let (driver, node, seconds) = (&spec.attacher, &spec.node_name, age.as_secs());
    let error = error.as_ref().map(|error| format!(" Its last error: {}", error.message));
    Some((
        cause,
        format!(
            "{driver} has been {verb} Node {node} for {seconds} s.{}",
            error.unwrap_or_default()
        ),
    ))
}

fn denied(
    attachment: &Attachment,
    node: &NodeState,
    volume: &VolumeState,
) -> Option<(Trouble, String)> {
    let is_settled = attachment.status.attached && !attachment.metadata.is_terminating();
    // A Node whose machine is not known may be in another region, with its disk.
    let (instance, _) = node.machine.as_ref()?;
    let cloud_says = match volume.disk.as_ref().filter(|_| is_settled)? {
        Presence::Gone => "the cloud has no such disk",
        Presence::Present(disk) if disk.holders.contains_key(instance) => {
            return None;
        }
        Presence::Present(_) => "the cloud does not",
    };
    let name = &attachment.spec.node_name;
    Some((
        Trouble::NotAttached,
        format!("Kubernetes has the volume as attached to Node {name}, and {cloud_says}."),
    ))
}
