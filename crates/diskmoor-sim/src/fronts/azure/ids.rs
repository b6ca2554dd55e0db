//! The model's IDs, made from the names of groups and resources.

use super::SUBSCRIPTION;

/// The path of a group's Compute resources.
pub(super) fn compute(group: &str) -> String {
    let group = group.to_lowercase();
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}/providers/Microsoft.Compute")
}

pub(super) fn disk_id(group: &str, name: &str) -> String {
    format!("{}/disks/{}", compute(group), name.to_lowercase())
}

pub(super) fn set_id(group: &str, name: &str) -> String {
    format!("{}/virtualMachineScaleSets/{}", compute(group), name.to_lowercase())
}
