//! What EC2's answers mean: power, status, and how a volume stands on an instance.

use std::time::Duration;

use diskmoor_core::{
    AttachState, AttachedDisk, Attachment, DiskId, DiskStatus, InstanceStatus, PowerState, Presence,
};
use diskmoor_engine::Link;

use crate::{
    device::slot,
    wire::{Instance, Volume},
};

/// How long reads are taken to lag at most. AWS states no bound.
pub(crate) const STALE_WINDOW: Duration = Duration::from_secs(10);

/// A terminated instance stays listed for about an hour.
pub(crate) fn instance_presence(instance: Instance) -> Presence<Instance> {
    if instance.state == "terminated" { Presence::Gone } else { Presence::Present(instance) }
}

pub(crate) fn volume_presence(volume: Volume) -> Presence<Volume> {
    if volume.state == "deleted" { Presence::Gone } else { Presence::Present(volume) }
}

pub(crate) fn power(instance: &Instance) -> PowerState {
    match instance.state.as_str() {
        "pending" => PowerState::Starting,
        "running" => PowerState::Running,
        "stopping" | "shutting-down" => PowerState::Stopping,
        "stopped" if may_be_hibernated(instance) => PowerState::Suspended,
        "stopped" => PowerState::Stopped,
        _ => PowerState::Unknown,
    }
}

/// EC2 calls a hibernated instance `stopped`; only the reason tells. An interrupted Spot instance
/// has the same reason whether it was stopped or hibernated.
fn may_be_hibernated(instance: &Instance) -> bool {
    match instance.reason.as_deref() {
        Some(reason) if reason.contains("Hibernat") => true,
        Some("" | "Server.SpotInstanceShutdown") | None => instance.can_hibernate,
        Some(_) => false,
    }
}

pub(crate) fn instance_status(instance: &Instance) -> InstanceStatus {
    let mut status = InstanceStatus::new(instance.id.clone(), power(instance), &instance.state);
    status.zone.clone_from(&instance.zone);
    for mapping in &instance.mappings {
        let mut disk = AttachedDisk::new(mapping.state);
        disk.boot = is_root(instance, &mapping.device);
        disk.attachment = (mapping.state == AttachState::Attached)
            .then(|| attachment(&mapping.volume, &mapping.device));
        status.disks.insert(mapping.volume.clone(), disk);
    }
    status
}

pub(crate) fn disk_status(volume: &Volume) -> DiskStatus {
    let mut status = DiskStatus::new(volume.id.clone(), &volume.state);
    status.zones.extend(volume.zone.clone());
    status.shareable = volume.multi_attach;
    status.holders.extend(volume.entries.iter().map(|entry| (entry.instance.clone(), entry.state)));
    status
}

/// On Nitro the guest ignores the device name, and shows the volume's ID as the serial number.
pub(crate) fn attachment(volume: &DiskId, device: &str) -> Attachment {
    let serial = volume.as_str().replace('-', "");
    let path = if device.starts_with('/') { device.to_owned() } else { format!("/dev/{device}") };
    let mut attachment = Attachment::default();
    attachment.device_paths =
        vec![format!("/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{serial}"), path.clone()];
    // A Xen guest shows `sdX` as `xvdX`.
    attachment.device_paths.extend(path.strip_prefix("/dev/sd").map(|x| format!("/dev/xvd{x}")));
    attachment.serial = Some(serial);
    attachment.publish_context.insert("devicePath".to_owned(), path);
    attachment
}

/// Either view can lag behind the other, so a volume is usable or free only when both say so.
pub(crate) fn link(instance: &Instance, disk: &DiskId, volume: Option<&Volume>) -> Link {
    let entry = volume.and_then(|volume| volume.entry(&instance.id));
    match (entry, instance.mapping(disk)) {
        (None, None) => Link::Detached,
        (Some(entry), _) if entry.state == AttachState::Detaching => Link::Detaching,
        (Some(entry), Some(mapping)) if entry.state == AttachState::Attached => {
            let attachment = attachment(disk, &entry.device);
            match mapping.state {
                AttachState::Detaching => Link::Detaching,
                AttachState::Attached if slot(&mapping.device) == slot(&entry.device) => {
                    let boots = is_root(instance, &entry.device);
                    if boots { Link::Boot(attachment) } else { Link::Attached(attachment) }
                }
                _ => Link::Attaching,
            }
        }
        // Waiting on one view's word can last for ever, or get a working volume withdrawn as an
        // attach that hangs. The answer to a write settles it.
        (Some(entry), None)
            if entry.state == AttachState::Attached && entry.age() > STALE_WINDOW =>
        {
            Link::Broken
        }
        (None, Some(_)) => Link::Broken,
        (Some(_), _) => Link::Attaching,
    }
}

/// The device under which either view shows the volume on the instance.
pub(crate) fn device_of<'a>(
    instance: &'a Instance,
    disk: &DiskId,
    volume: Option<&'a Volume>,
) -> Option<&'a str> {
    let entry = volume.and_then(|volume| volume.entry(&instance.id));
    let device = entry.map(|entry| &entry.device);
    device.or_else(|| instance.mapping(disk).map(|mapping| &mapping.device)).map(String::as_str)
}

/// Whether any mapping shows the root volume, so that no other volume can be it.
pub(crate) fn shows_root(instance: &Instance) -> bool {
    instance.mappings.iter().any(|mapping| is_root(instance, &mapping.device))
}

/// An image may name its root by the first partition, `/dev/sda1`, and map it as `/dev/xvda`.
pub(crate) fn is_root(instance: &Instance, device: &str) -> bool {
    let whole_disk = |name| slot(name).trim_end_matches('1');
    whole_disk(device) == instance.root_device.as_deref().map_or("a", whole_disk)
}
