//! The changes that reads alone show cannot work.

use diskmoor_core::{AttachOptions, DiskId, Error, ErrorKind, Result};

use crate::{
    id::{Kind, Resource},
    view::{Access, Disk, Instance},
};

pub(crate) fn attach(instance: &Instance, disk: &Disk, options: &AttachOptions) -> Result<()> {
    let (vm, id) = (&instance.resource, &disk.resource);
    let invalid = |why: String| Err(Error::new(ErrorKind::InvalidInput, why));
    let conflict = |why: String| Error::new(ErrorKind::Conflict, why);

    if vm.place.project != id.place.project {
        return invalid(format!("{id} and {vm} are in different projects"));
    }
    let zone = vm.place.location.name();
    if !disk.zones.iter().any(|reached| reached == zone) {
        let zones = disk.zones.join(" or ");
        return invalid(format!("{id} attaches only in {zones}, and {vm} is in {zone}"));
    }
    match disk.status.as_str() {
        status @ ("CREATING" | "RESTORING") => {
            return Err(conflict(format!("{id} is still {status}")).with_retryable(true));
        }
        status @ ("DELETING" | "FAILED" | "UNAVAILABLE") => {
            return Err(conflict(format!("{id} is {status}")));
        }
        _ => {}
    }
    if disk.access == Access::ManyReaders && !options.read_only {
        return Err(conflict(format!("{id} is READ_ONLY_MANY and can only be attached read-only")));
    }
    let name = id.device_name();
    match instance.devices()?.iter().find(|device| device.name == name) {
        Some(taken) => Err(conflict(format!(
            "{id} needs the device name {name}, which {} has on {vm}",
            taken.disk
        ))),
        None => Ok(()),
    }
}

/// The upstream node plugin finds a disk by one device name, so any other is of no use to it.
pub(crate) fn repeat(instance: &Instance, disk: &DiskId) -> Result<()> {
    let wanted = Resource::from_link(Kind::Disk, disk.as_str())?.device_name();
    match instance.device(disk)? {
        Some(device) if !device.boot && device.name != wanted => Err(Error::new(
            ErrorKind::Conflict,
            format!(
                "{disk} is attached to {} under the device name {}, and nodes look for {wanted}; \
                 detach it first",
                instance.resource, device.name
            ),
        )),
        _ => Ok(()),
    }
}
