//! The attributes that this front reads, on the world, on instances and on disks.

/// World: `denied` for a role without the action, `disabled` for a region without it.
pub const ACTION: &str = "action";
/// World: `location` answers the action with 202 and `Location`; `none` names nothing to poll.
pub const MONITOR: &str = "monitor";
/// World: the seconds of `Retry-After` on accepted writes and on pending polls.
pub const RETRY_AFTER: &str = "retry_after";
/// World: when set, a failed operation leaves its goal in the list and is not rolled back.
pub const FAILURES_LINGER: &str = "failures_linger";
/// World: when set, VMs have no etag, as under API versions before 2023-09-01.
pub const NO_ETAGS: &str = "no_etags";

/// Instance: `standalone`, which is the default, `flexible` or `uniform`.
pub const KIND: &str = "kind";
/// Instance: its scale set. By default, members fill sets of 100.
pub const SCALE_SET: &str = "scale_set";
/// Instance or disk: its name. A Uniform member has a number instead.
pub const NAME: &str = "name";
/// Instance or disk: its resource group.
pub const GROUP: &str = "group";
/// Instance: its computer name, which the front sets if it is not given.
pub const COMPUTER_NAME: &str = "computer_name";
/// Instance: a `provisioningState` that it keeps whatever happens, such as `Deleting`.
pub const PROVISIONING: &str = "provisioning";
/// Instance: when set and the instance is stopped, it is still on its host.
pub const ALLOCATED: &str = "allocated";
/// Instance: when set, lists do not show it yet.
pub const UNLISTED: &str = "unlisted";
/// Instance: the LUN of an unmanaged data disk that it has.
pub const UNMANAGED_LUN: &str = "unmanaged_lun";

/// Disk: its SKU. The default is `Premium_LRS`, and one that ends in `_ZRS` has no zone.
pub const SKU: &str = "sku";
/// Disk: its size. The default is 32.
pub const SIZE_GIB: &str = "size_gib";
/// Disk: how many VMs can hold it, if it is shareable. The default is 5.
pub const MAX_SHARES: &str = "max_shares";
/// Disk: a `diskState` that it keeps whatever happens, such as `ActiveSAS`.
pub const STATE: &str = "state";

/// Link: its host caching.
pub const CACHING: &str = "caching";
/// Link: set when it has Write Accelerator, which a list write must repeat to keep.
pub const WRITE_ACCELERATOR: &str = "write_accelerator";

/// Instance: set while its last write has failed.
pub(super) const LAST_WRITE_FAILED: &str = "last_write_failed";
/// Link: set while it is being detached by force.
pub(super) const FORCED: &str = "forced";
/// Operation: the error code with which a later write has cancelled it.
pub(super) const CANCELED: &str = "canceled";
