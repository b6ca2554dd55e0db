//! Instances, disks and the links between them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use super::OperationId;

/// How the key of an attribute that is a tag begins.
const TAG: &str = "tag:";

/// Free-form attributes, for what only one cloud has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attrs(Vec<(Box<str>, Box<str>)>);

impl Attrs {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Whether `key` is set.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Sets `key`.
    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.remove(key);
        // A fleet has half a million of these, so spare capacity adds up.
        self.0.reserve_exact(1);
        self.0.push((key.into(), value.into().into()));
    }

    /// Sets `key`, in a chain.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<String>) -> Self {
        self.set(key, value);
        self
    }

    /// Unsets `key`.
    pub fn remove(&mut self, key: &str) {
        self.0.retain(|(name, _)| &**name != key);
    }

    /// Gives its instance or disk a tag, which each front shows in its cloud's way.
    pub fn tag(&mut self, key: &str, value: &str) {
        self.set(&format!("{TAG}{key}"), value);
    }

    /// Every tag with its value.
    pub fn tags(&self) -> BTreeMap<&str, &str> {
        self.iter().filter_map(|(key, value)| Some((key.strip_prefix(TAG)?, value))).collect()
    }

    /// Every key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl From<&BTreeMap<String, String>> for Attrs {
    fn from(map: &BTreeMap<String, String>) -> Self {
        map.iter().fold(Self::default(), |attrs, (key, value)| attrs.with(key, value))
    }
}

/// An instance's power state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Power {
    /// Running.
    #[default]
    Running,
    /// On its way up.
    Starting,
    /// On its way down.
    Stopping,
    /// Off.
    Stopped,
    /// Paused, and able to resume with its mounts.
    Suspended,
    /// The cloud has lost touch with its host.
    HostLost,
}

/// An instance to create.
#[derive(Clone, Debug, Default)]
pub struct InstanceSpec {
    /// Which of the front's zones it is in, 0 being the usual one. A front has at least two, if the
    /// cloud has zones.
    pub zone: usize,
    /// Its power state.
    pub power: Power,
    /// Cloud-specific wishes, which the front also copies to the instance.
    pub attrs: Attrs,
}

/// A virtual machine.
#[derive(Clone, Debug, Default)]
pub struct Instance {
    /// The ID that a client uses.
    pub id: String,
    /// The cloud's name for its zone.
    pub zone: String,
    /// Its power state.
    pub power: Power,
    /// Its guest ignores a request to shut down.
    pub guest_hangs: bool,
    /// How many machines have had its ID before this one.
    pub generation: u64,
    /// How many disks it can hold besides its boot disk. `None` leaves that to the front.
    pub attach_limit: Option<usize>,
    /// Rises with every change to it or to its links.
    pub version: u64,
    /// Its disks, oldest first. The world keeps these: see [`World::put_link`](super::World::put_link).
    pub links: Vec<Arc<Link>>,
    /// What only this cloud has.
    pub attrs: Attrs,
}

impl Instance {
    /// An instance with no disks, as `spec` asks.
    pub fn new(id: impl Into<String>, zone: impl Into<String>, spec: &InstanceSpec) -> Self {
        let (power, attrs) = (spec.power, spec.attrs.clone());
        Self { id: id.into(), zone: zone.into(), power, attrs, version: 1, ..Self::default() }
    }

    /// Its link to `disk`.
    pub fn link(&self, disk: &str) -> Option<&Link> {
        self.links.iter().map(Arc::as_ref).find(|link| link.disk == disk)
    }

    /// The link in `slot`.
    pub fn link_in(&self, slot: &str) -> Option<&Link> {
        self.links.iter().map(Arc::as_ref).find(|link| link.slot == slot)
    }
}

/// A disk to create.
#[derive(Clone, Debug, Default)]
pub struct DiskSpec {
    /// Which of the front's zones it is in.
    pub zone: usize,
    /// Whether it is made for several writers.
    pub shareable: bool,
    /// Cloud-specific wishes, which the front also copies to the disk.
    pub attrs: Attrs,
}

/// A disk.
#[derive(Clone, Debug, Default)]
pub struct Disk {
    /// The ID that a client uses.
    pub id: String,
    /// The cloud's name for its zone. Empty for a disk that is not bound to one.
    pub zone: String,
    /// Whether it is made for several writers.
    pub shareable: bool,
    /// Its holders, leftover records included. The world keeps these.
    pub links: Vec<Arc<Link>>,
    /// What only this cloud has.
    pub attrs: Attrs,
}

impl Disk {
    /// A free disk, as `spec` asks.
    pub fn new(id: impl Into<String>, zone: impl Into<String>, spec: &DiskSpec) -> Self {
        let (shareable, attrs) = (spec.shareable, spec.attrs.clone());
        Self { id: id.into(), zone: zone.into(), shareable, links: Vec::new(), attrs }
    }

    /// Its link to `instance`.
    pub fn link(&self, instance: &str) -> Option<&Link> {
        self.links.iter().map(Arc::as_ref).find(|link| link.instance == instance)
    }
}

/// How far a link has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// An attach is under way.
    Attaching,
    /// The disk is usable.
    Attached,
    /// A detach is under way.
    Detaching,
}

/// An instance's hold on a disk. It is a leftover record when the instance no longer exists.
#[derive(Clone, Debug)]
pub struct Link {
    /// The instance's ID.
    pub instance: String,
    /// The disk's ID.
    pub disk: String,
    /// The device name, LUN or unit, in the front's own spelling.
    pub slot: String,
    /// How far it has come.
    pub phase: Phase,
    /// Whether the instance can only read.
    pub read_only: bool,
    /// Whether the instance boots from it.
    pub boot: bool,
    /// Whether deleting the instance deletes the disk.
    pub delete_with_instance: bool,
    /// When it was asked for.
    pub since: SystemTime,
    /// The operation that is changing it.
    pub operation: Option<OperationId>,
    /// What only this cloud has.
    pub attrs: Attrs,
}

impl Link {
    /// An attached, writable data disk.
    pub fn new(
        instance: impl Into<String>,
        disk: impl Into<String>,
        slot: impl Into<String>,
    ) -> Self {
        Self {
            instance: instance.into(),
            disk: disk.into(),
            slot: slot.into(),
            phase: Phase::Attached,
            read_only: false,
            boot: false,
            delete_with_instance: false,
            since: super::time_of_day(),
            operation: None,
            attrs: Attrs::default(),
        }
    }
}
