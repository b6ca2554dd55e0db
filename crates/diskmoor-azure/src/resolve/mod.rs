//! From the IDs that take a look-up to a VM's own.

mod directory;
mod nodes;

use diskmoor_core::{Error, ErrorKind, Presence, Result};

pub(crate) use self::{directory::is_flexible, nodes::Nodes};
use crate::{client::Client, id::VmPath, wire};

/// Checks that `vm`, which was spelt under `set`, is or may have been a member of it.
pub(crate) async fn check_under_set(client: &Client, vm: &VmPath, set: &str) -> Result<()> {
    let is_the_set = |id: &str| id.rsplit('/').next().is_some_and(|it| it.to_lowercase() == set);
    let cause = match client.vm(vm, false).await? {
        Presence::Present(found) if found.flexible_set.as_deref().is_some_and(is_the_set) => {
            return Ok(());
        }
        Presence::Present(_) => format!("{vm} is not a member of the scale set {set}"),
        Presence::Gone => {
            let sets = match client.scale_sets(&vm.group)?.all().await {
                Err(error) if error.cloud_code() == Some("ResourceGroupNotFound") => Vec::new(),
                sets => sets?,
            };
            let is_uniform = |it: &wire::ScaleSet| is_the_set(&it.name) && !is_flexible(it);
            if !sets.iter().any(is_uniform) {
                return Ok(());
            }
            format!("a member of the Uniform scale set {set} has a number, not {}", vm.name())
        }
    };
    Err(unproven(cause))
}

/// Checks that `vm`, if it exists, is in `location`.
pub(crate) async fn check_location(client: &Client, vm: &VmPath, location: &str) -> Result<()> {
    match client.vm(vm, false).await?.present().and_then(|vm| vm.place.location) {
        Some(found) if found != location => {
            Err(unproven(format!("{vm} is in {found}, and not in {location}")))
        }
        _ => Ok(()),
    }
}

/// The refusal of an ID that may mean a living machine. No caller may take it for "not found".
fn unproven(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message).with_setup_fault(true)
}
