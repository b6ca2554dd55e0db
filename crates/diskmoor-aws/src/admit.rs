//! Changes that the reads show cannot work.

use diskmoor_core::{DiskId, Error, ErrorKind, Result};

use crate::{
    view::{device_of, is_root},
    wire::{Instance, Volume},
};

/// The most instances that can share a multi-attach volume.
const MOST_HOLDERS: usize = 16;

pub(crate) fn attach(instance: &Instance, volume: &Volume) -> Result<()> {
    let (id, disk) = (&instance.id, &volume.id);
    if let (Some(here), Some(there)) = (&instance.zone, &volume.zone)
        && here != there
        && !volume.multi_zone
    {
        let message = format!("{disk} is in zone {there}, but {id} is in zone {here}");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    if !volume.managed_holders.is_empty() {
        let message = format!("{disk} is held by {}", volume.managed_holders.join(", "));
        return Err(Error::new(ErrorKind::AttachedElsewhere, message));
    }
    if volume.entries.len() >= MOST_HOLDERS && volume.entry(id).is_none() {
        let message = format!("{disk} is on {MOST_HOLDERS} instances, which is EC2's limit");
        return Err(Error::new(ErrorKind::LimitReached, message));
    }
    let conflict = |what: &dyn std::fmt::Display, state: &str, passes: bool| {
        let message = format!("{what} is in state {state}, which allows no attach");
        Err(Error::new(ErrorKind::Conflict, message).with_retryable(passes))
    };
    match (instance.state.as_str(), volume.state.as_str()) {
        (_, state @ ("deleting" | "error")) => conflict(disk, state, false),
        (state @ "shutting-down", _) => conflict(id, state, false),
        (state @ ("pending" | "stopping"), _) => conflict(id, state, true),
        (_, state @ "creating") => conflict(disk, state, true),
        _ => Ok(()),
    }
}

/// Guards a root volume that is in transition, whose link does not show it as the boot disk.
pub(crate) fn detach(instance: &Instance, disk: &DiskId, volume: Option<&Volume>) -> Result<()> {
    if device_of(instance, disk, volume).is_some_and(|device| is_root(instance, device)) {
        let message = format!("{disk} is the boot disk of {}", instance.id);
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    Ok(())
}
