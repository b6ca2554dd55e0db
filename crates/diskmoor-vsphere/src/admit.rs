//! The changes that are refused before any write.

use diskmoor_core::{AttachOptions, DiskId, Error, ErrorKind, Result};
use diskmoor_engine::{Change, Driver, Goal, Link};

use crate::{
    error::{conflict, invalid, unreadable},
    inventory::{Disk, Instance},
    slots::Room,
    soap::Ref,
    wire::VirtualDisk,
};

pub(crate) const DISK_MODE: &str = "diskMode";
/// The first keeps the disk out of VM snapshots. The modes not listed discard writes.
const DISK_MODES: [&str; 2] = ["independent_persistent", "persistent"];
const FIRST_CLASS_HARDWARE: u32 = 13;

pub(crate) fn disk_mode(options: &AttachOptions) -> Result<&'static str> {
    let Some(asked) = options.settings.get(DISK_MODE) else { return Ok(DISK_MODES[0]) };
    let known = DISK_MODES.into_iter().find(|mode| mode.eq_ignore_ascii_case(asked.trim()));
    known.ok_or_else(|| invalid(format!("{DISK_MODE} must be {}", DISK_MODES.join(" or "))))
}

pub(crate) fn check_repeat(device: &VirtualDisk, options: &AttachOptions) -> Result<()> {
    let wrong_mode = match options.settings.contains_key(DISK_MODE) {
        true => disk_mode(options)? != device.mode,
        false => device.mode.ends_with("nonpersistent"),
    };
    let difference = match (device.multi_writer, options.shared) {
        (true, false) => "for several writers".to_owned(),
        (false, true) => "for one writer".to_owned(),
        _ if wrong_mode => format!("in the mode {}", device.mode),
        _ => return Ok(()),
    };
    Err(conflict(format!("it is already attached {difference}; detach it to change that")))
}

pub(crate) fn admit(instance: &Instance, change: &Change<impl Driver<Disk = Disk>>) -> Result<()> {
    let vm = &instance.vm;
    if change.link == Link::Broken {
        let new_path = instance.moved_device(&change.disk).and_then(VirtualDisk::path);
        return Err(conflict(match new_path {
            Some(path) => format!("it was moved while attached, and is now {path}"),
            None => format!("{} is a linked clone of it", vm.label),
        }));
    }
    if vm.power == "suspended" {
        return Err(conflict(format!("{} is suspended, so its devices cannot change", vm.label)));
    }
    if vm.failing_over {
        let message = format!("{} is being restarted on another host", vm.label);
        return Err(conflict(message).with_retryable(true));
    }
    match (&change.goal, &change.read) {
        (Goal::Attach(options), Some(disk)) => admit_attach(instance, disk, options),
        (Goal::Attach(_), None) => Err(unreadable("the disk was not read")),
        (Goal::Detach(_), _) => admit_detach(instance, &change.disk),
    }
}

fn admit_attach(instance: &Instance, disk: &Disk, options: &AttachOptions) -> Result<()> {
    let unsupported = |message: String| Err(Error::new(ErrorKind::Unsupported, message));
    if disk.first_class.is_some() {
        if options.shared || options.settings.contains_key(DISK_MODE) {
            return unsupported(format!(
                "a first class disk takes neither sharing nor {DISK_MODE}"
            ));
        }
        if let Some(old) = instance.vm.hardware_version.filter(|v| *v < FIRST_CLASS_HARDWARE) {
            return unsupported(format!(
                "a first class disk needs hardware version {FIRST_CLASS_HARDWARE}, and the VM has {old}"
            ));
        }
    }
    // The engine takes a holder with this UUID for the VM itself.
    let mut alike = disk.holders.iter().filter(|holder| holder.uuid == instance.uuid);
    if let Some(copy) = alike.find(|holder| holder.vm != instance.vm.reference) {
        return Err(conflict(format!("it is held by {}, which has the same UUID", copy.label)));
    }
    datastore_for(instance, disk)?;
    if Room::of(instance.devices()?).is_full() {
        return Err(Room::full_error());
    }
    Ok(())
}

/// The disk's datastore as the VM's host sees it.
pub(crate) fn datastore_for<'a>(instance: &Instance, disk: &'a Disk) -> Result<&'a Ref> {
    let host = instance.vm.host.as_ref();
    let mount = disk.mounts.iter().find(|mount| {
        mount.vcenter == *instance.vcenter.client.origin()
            && (mount.hosts.is_empty() || host.is_none_or(|host| mount.hosts.contains(host)))
    });
    mount.map(|mount| &mount.datastore).ok_or_else(|| {
        let (vm, datastore) = (&instance.vm.label, &disk.path.datastore);
        conflict(format!("the host of {vm} does not mount the datastore {datastore}"))
    })
}

fn admit_detach(instance: &Instance, disk: &DiskId) -> Result<()> {
    let device = instance.device(disk)?.filter(|device| device.first_class.as_ref() != Some(disk));
    // The newest data is in the delta, so whoever attached this path next would get stale data.
    match device.and_then(|device| device.files.first()).filter(|top| *top != disk) {
        Some(top) => Err(conflict(format!(
            "it is part of a VM snapshot, and its newest data is in {top}; delete the snapshot first"
        ))),
        None => Ok(()),
    }
}
