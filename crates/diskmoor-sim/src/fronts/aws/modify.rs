//! AttachVolume and DetachVolume. They act on the world as it is, however stale its reads are.

use super::error::ApiError;
use super::params::{Params, check_instance_id, check_volume_id};
use super::{attr, render};
use crate::model::{Change, Disk, Fate, Instance, Link, NewOperation, Phase, Refusal, World};

/// An m5 has 28 slots, of which its root volume and its network interface take two.
const DATA_VOLUMES: usize = 26;
const MOST_HOLDERS: usize = 16;

pub(super) fn attach(world: &mut World, params: &Params) -> Result<String, ApiError> {
    params.allow_only(&["VolumeId", "InstanceId", "Device", "EbsCardIndex"])?;
    let volume_id = check_volume_id(params.required("VolumeId")?)?;
    let instance_id = check_instance_id(params.required("InstanceId")?)?;
    let device = params.required("Device")?;
    let slot = slot(device).ok_or_else(|| {
        ApiError::bad_value("device", device, &format!("{device} is not a valid EBS device name."))
    })?;
    let (instance, state) = find_instance(world, instance_id)?;
    let disk = world.disk(volume_id).ok_or_else(|| ApiError::no_volumes(&[volume_id]))?;
    if !matches!(state, "running" | "stopped") {
        let message = format!("Instance '{instance_id}' is not 'running'.");
        return Err(ApiError::client("IncorrectState", message));
    }
    check_volume_can_attach(disk)?;
    if disk.attrs.has(attr::MARKETPLACE) && state != "stopped" {
        let message = format!(
            "Cannot attach volume '{volume_id}' with Marketplace codes as the instance \
             '{instance_id}' is not in the 'stopped' state."
        );
        return Err(ApiError::client("IncorrectInstanceState", message));
    }

    let mut link = Link::new(instance_id, volume_id, device);
    if let Some(card) = params.get("EbsCardIndex") {
        let cards = render::ebs_cards(render::instance_type(instance));
        if !card.parse::<usize>().is_ok_and(|index| index < cards) {
            return Err(ApiError::bad_value("ebsCardIndex", card, "There is no such EBS card."));
        }
        link.attrs.set(attr::EBS_CARD, card);
    }
    let in_list = |key| {
        let names = instance.attrs.get(key).unwrap_or_default().split(',');
        names.filter_map(self::slot).any(|listed| listed == slot)
    };
    let is_mapped = instance.links.iter().any(|link| self::slot(&link.slot) == Some(slot));
    let hangs = match world.check_attach(&link, DATA_VOLUMES) {
        Err(Refusal::WrongZone) => {
            let message = format!(
                "The volume '{volume_id}' is not in the same availability zone as instance \
                 '{instance_id}'"
            );
            return Err(ApiError::client("InvalidVolume.ZoneMismatch", message));
        }
        Err(Refusal::AlreadyAttached | Refusal::HeldBy(_)) => return Err(in_use(volume_id)),
        _ if is_mapped || in_list(attr::IMAGE_DEVICES) => {
            let message = format!(
                "Invalid value '{device}' for unixDevice. Attachment point {device} is already in use"
            );
            return Err(ApiError::client("InvalidParameterValue", message));
        }
        Err(_) if instance.attrs.has(attr::HANGS_WHEN_FULL) => true,
        Err(_) => return Err(limit_exceeded(instance_id)),
        Ok(()) if disk.links.len() >= MOST_HOLDERS => return Err(limit_exceeded(volume_id)),
        Ok(()) => in_list(attr::UNRELEASED_DEVICES),
    };
    let answer = render::accepted(&link, "attaching");
    begin(world, instance_id, Change::Attach(link), hangs);
    Ok(answer)
}

fn check_volume_can_attach(disk: &Disk) -> Result<(), ApiError> {
    if !matches!(render::volume_state(disk), "available" | "in-use") {
        return Err(ApiError::client("IncorrectState", format!("{} is not 'available'.", disk.id)));
    }
    if disk.attrs.has(attr::HELD_BY_SERVICE) {
        return Err(in_use(&disk.id));
    }
    if disk.attrs.has(attr::KEY_REVOKED) {
        let message = format!(
            "Volume {} cannot be attached. The encrypted volume was unable to access the KMS key.",
            disk.id
        );
        return Err(ApiError::client("CustomerKeyHasBeenRevoked", message));
    }
    Ok(())
}

pub(super) fn detach(world: &mut World, params: &Params) -> Result<String, ApiError> {
    params.allow_only(&["VolumeId", "InstanceId", "Device", "Force"])?;
    let volume_id = check_volume_id(params.required("VolumeId")?)?;
    let named = params.get("InstanceId").map(check_instance_id).transpose()?;
    let force = params.flag("Force")?;
    let disk = world.disk(volume_id).ok_or_else(|| ApiError::no_volumes(&[volume_id]))?;
    named.map(|id| find_instance(world, id)).transpose()?;
    if disk.attrs.has(attr::HELD_BY_SERVICE) {
        let message = format!("Volume '{volume_id}' is attached to a resource that AWS manages.");
        return Err(ApiError::client("UnsupportedOperationException", message));
    }
    let Some(first) = disk.links.first() else {
        let state = render::volume_state(disk);
        let message = format!("Volume '{volume_id}' is in the '{state}' state.");
        return Err(ApiError::client("IncorrectState", message));
    };
    let instance_id = match named {
        Some(id) => id,
        None if disk.shareable => params.required("InstanceId")?,
        // Whoever holds it now loses it.
        None => &first.instance,
    };
    let at_device =
        |link: &&Link| params.get("Device").is_none_or(|it| slot(it) == slot(&link.slot));
    let link = disk.link(instance_id).filter(at_device).cloned().ok_or_else(|| {
        let message =
            format!("The volume '{volume_id}' is not attached to instance '{instance_id}'");
        ApiError::client("InvalidAttachment.NotFound", message)
    })?;
    let state = world.instance(instance_id).map_or("terminated", render::instance_state);
    if link.boot && state != "stopped" {
        let message =
            format!("Unable to detach root volume '{volume_id}' from instance '{instance_id}'");
        return Err(ApiError::client("IncorrectState", message));
    }
    let is_busy = !force && state == "running" && disk.attrs.has(attr::MOUNTED);
    if force || link.phase != Phase::Detaching {
        begin(world, &link.instance, Change::Detach { disk: link.disk.clone(), force }, is_busy);
    }
    Ok(render::accepted(&link, "detaching"))
}

fn begin(world: &mut World, instance: &str, change: Change, hangs: bool) {
    let operation = NewOperation::new(instance, vec![change]);
    world.begin(if hangs { operation.fated(Fate::Hang) } else { operation });
}

pub(super) fn find_instance<'w>(
    world: &'w World,
    id: &str,
) -> Result<(&'w Instance, &'w str), ApiError> {
    match (world.instance(id), world.deleted_instance(id)) {
        (Some(instance), _) => Ok((instance, render::instance_state(instance))),
        (None, Some(instance)) if !world.attrs.has(attr::PURGE_TERMINATED) => {
            Ok((instance, "terminated"))
        }
        _ => Err(ApiError::no_instances(&[id])),
    }
}

/// The letters of a valid device name, with any partition. `sdf` and `xvdf` are one device.
fn slot(device: &str) -> Option<&str> {
    let name = device.strip_prefix("/dev/").unwrap_or(device);
    let slot = name.strip_prefix("xvd").or(name.strip_prefix("sd"))?;
    let letters = slot.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_valid = matches!(letters.as_bytes(), [b'a'..=b'z'] | [b'a'..=b'd', b'a'..=b'z']);
    is_valid.then_some(slot)
}

/// The text names no holder.
fn in_use(volume: &str) -> ApiError {
    ApiError::client("VolumeInUse", format!("{volume} is already attached to an instance"))
}

fn limit_exceeded(id: &str) -> ApiError {
    let message = format!("You have reached the maximum number of attachments for '{id}'.");
    ApiError::client("AttachmentLimitExceeded", message)
}
