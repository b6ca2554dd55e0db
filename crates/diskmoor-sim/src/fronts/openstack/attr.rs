//! The attributes that stage what only OpenStack has. A flag is on when it is set to anything.

/// World: Nova's newest microversion, such as `2.53`.
pub const NOVA_VERSION: &str = "nova_version";
/// World: Cinder's type in the catalog, in place of `volumev3`.
pub const CINDER_TYPE: &str = "cinder_type";
/// World flag: the catalog also lists an empty `RegionTwo`, and lists it first.
pub const TWO_REGIONS: &str = "two_regions";
/// World: how many seconds a token lasts, in place of 3600.
pub const TOKEN_SECONDS: &str = "token_seconds";
/// World flag: the application credential has been deleted.
pub const NO_APPLICATION_CREDENTIAL: &str = "no_application_credential";
/// World flag: Cinder's API is down, for clients and for Nova.
pub const CINDER_DOWN: &str = "cinder_down";
/// World flag: Nova has `cross_az_attach` turned off.
pub const STRICT_ZONES: &str = "strict_zones";
/// World flag: members do not see `host_status`, as under Nova's default policy. A server on a
/// lost host then reads as `ACTIVE`.
pub const HIDE_HOST_STATUS: &str = "hide_host_status";
/// World flag: the user is an administrator as far as locks go, and so is not bound by one.
pub const OVERRIDES_LOCKS: &str = "overrides_locks";
/// World flag: an operator has archived the deleted servers, so Nova has no history of them.
pub const ARCHIVED: &str = "archived";
/// World: followed by a volume's ID, the server for which Cinder alone holds a reservation.
pub const RESERVATION_OF: &str = "reservation:";

/// Instance or disk: its `status`, in place of the one that follows from the model.
pub const STATUS: &str = "status";

/// Instance: its `OS-EXT-STS:task_state`.
pub const TASK: &str = "task_state";
/// Instance: its `OS-EXT-STS:power_state`, in place of the one that follows from its status.
pub const POWER_STATE: &str = "power_state";
/// Instance or disk: its name.
pub const NAME: &str = "name";
/// Instance flag: it belongs to another project, so only Cinder's records show it.
pub const FOREIGN: &str = "foreign";
/// Instance flag: it is locked.
pub const LOCKED: &str = "locked";
/// Instance flag: its cell's database is unreachable.
pub const CELL_DOWN: &str = "cell_down";
/// Instance flag, at creation: it boots from an image, and has no root volume.
pub const FROM_IMAGE: &str = "from_image";

/// Disk flag: it is bootable.
pub const BOOTABLE: &str = "bootable";

/// Link flag: Cinder has lost its record, as after an operator's reset.
pub const NOVA_ONLY: &str = "nova_only";
/// Link flag: Nova has lost its record.
pub const CINDER_ONLY: &str = "cinder_only";
