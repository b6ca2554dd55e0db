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
/// World: the application's certificate, as its SHA-1 thumbprint in base64url.
pub const CERTIFICATE_THUMBPRINT: &str = "certificate_thumbprint";
/// World: that certificate's RSA public key, as PKCS#1 in base64url.
pub const CERTIFICATE_KEY: &str = "certificate_key";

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
/// Instance: the host name that its guest reports. The default is its computer name.
pub const HOST_NAME: &str = "host_name";
/// Instance: when set and the instance is starting, it shows as `stopped` and `Updating`.
pub const FROM_DEALLOCATED: &str = "from_deallocated";
/// Instance: when set, a write changes its disks, and the operation then waits for the guest agent
/// for ever.
pub const AGENT_DEAD: &str = "agent_dead";
/// Instance: the status that all its disks show, such as `updating`, or `none`.
pub const DISK_STATUS: &str = "disk_status";
/// Instance: a `provisioningState` that it keeps whatever happens, such as `Deleting`.
pub const PROVISIONING: &str = "provisioning";
/// Instance: when set and the instance is stopping or stopped, it stays on its host.
pub const ALLOCATED: &str = "allocated";
/// Instance: when set, its OS disk is ephemeral.
pub const EPHEMERAL: &str = "ephemeral";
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

/// Instance: the error code of its last write, while that has failed.
pub(super) const LAST_WRITE_FAILED: &str = "last_write_failed";
/// Instance: the message that goes with that code.
pub(super) const FAILURE_MESSAGE: &str = "failure_message";
/// Instance or operation: set while it waits for a dead guest agent.
pub(super) const AWAITS_AGENT: &str = "awaits_agent";
/// Link: set while it is being detached by force.
pub(super) const FORCED: &str = "forced";
/// Operation: the error code with which a later write has cancelled it.
pub(super) const CANCELED: &str = "canceled";
