//! What identifies a resource or an operation: the parts of its path, its number and its name.

use crate::model::{Instance, OperationId};

pub(super) const OPERATION_STEM: &str = "operation-1705339800000-";

/// Attributes of an operation.
pub(super) const REQUEST_ID: &str = "request_id";
pub(super) const TARGET_ID: &str = "target_id";

pub(super) fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}

pub(super) fn name_of(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

/// The `projects/p/zones/z` or `projects/p/regions/r` of an ID.
pub(super) fn location_of(id: &str) -> &str {
    id.rsplitn(3, '/').last().unwrap_or(id)
}

pub(super) fn is_regional(id: &str) -> bool {
    id.split('/').nth(2) == Some("regions")
}

/// The numeric ID of the resource at `path`: its FNV-1a hash, in 19 digits or fewer.
pub fn number(path: &str) -> u64 {
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    (path.bytes().fold(0xcbf2_9ce4_8422_2325, mix) >> 1).max(1)
}

/// A VM that is made again under the same name gets another.
pub(super) fn instance_number(instance: &Instance) -> u64 {
    number(&instance.id) + instance.generation
}

pub(super) fn operation_name(id: OperationId) -> String {
    format!("{OPERATION_STEM}{:013x}", id.0)
}

pub(super) fn operation_id(name: &str) -> Option<OperationId> {
    u64::from_str_radix(name.strip_prefix(OPERATION_STEM)?, 16).ok().map(OperationId)
}
