//! What a provider reports about instances and disks.

use std::{collections::BTreeMap, fmt};

use crate::{DiskId, InstanceId};

/// Something that exists, or the cloud's word that it does not.
///
/// This is not an `Option`, so that `.ok()` and its relatives cannot turn an error into "gone".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Presence<T> {
    /// It exists.
    Present(T),
    /// The cloud said that this very instance or disk does not exist.
    Gone,
}

impl<T> Presence<T> {
    /// Whether this is [`Gone`](Self::Gone).
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Gone)
    }

    /// The value, if there is one.
    pub fn present(self) -> Option<T> {
        match self {
            Self::Present(value) => Some(value),
            Self::Gone => None,
        }
    }

    /// Borrows the value.
    pub fn as_ref(&self) -> Presence<&T> {
        match self {
            Self::Present(value) => Presence::Present(value),
            Self::Gone => Presence::Gone,
        }
    }

    /// Changes the value.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Presence<U> {
        match self {
            Self::Present(value) => Presence::Present(change(value)),
            Self::Gone => Presence::Gone,
        }
    }
}

impl Presence<PowerState> {
    /// Whether the instance cannot write to any disk.
    pub fn is_stopped_or_gone(&self) -> bool {
        matches!(self, Self::Gone | Self::Present(PowerState::Stopped))
    }
}

/// Prints the value, or `gone`.
impl<T: fmt::Display> fmt::Display for Presence<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Present(value) => value.fmt(f),
            Self::Gone => f.pad("gone"),
        }
    }
}

/// An instance's power. Only [`Stopped`](Self::Stopped) says that it cannot write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum PowerState {
    /// It runs.
    Running,
    /// It is being created or is booting.
    Starting,
    /// It is going down and may still write.
    Stopping,
    /// It is off, and would boot afresh.
    Stopped,
    /// It is paused or hibernated, and can resume with its mounts.
    Suspended,
    /// Nobody can tell: its host is lost, it is being restarted elsewhere, or the state is new to us.
    Unknown,
}

impl PowerState {
    /// The state's stable name, such as `stopped`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Starting => "starting",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Suspended => "suspended",
            Self::Unknown => "unknown",
        }
    }
}

impl fmt::Display for PowerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// How far a disk is on an instance. In every state the instance holds the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum AttachState {
    /// Not yet usable: an attach is under way, or was left half done.
    Attaching,
    /// Usable.
    Attached,
    /// Neither usable nor free: a detach is under way.
    Detaching,
}

impl AttachState {
    /// The state's stable name, such as `attached`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Attaching => "attaching",
            Self::Attached => "attached",
            Self::Detaching => "detaching",
        }
    }
}

impl fmt::Display for AttachState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a node needs to find an attached disk. Start from `default()` to build one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct Attachment {
    /// Where the device may appear on a Linux node, the most reliable path first. These are guesses,
    /// and a link can be stale: `diskmoor-node` finds the device and checks it.
    pub device_paths: Vec<String>,
    /// The serial number that the guest sees, where the cloud sets one.
    pub serial: Option<String>,
    /// The logical unit number, where nodes find the device by it.
    pub lun: Option<u32>,
    /// Whether the cloud refuses writes.
    pub read_only: bool,
    /// The publish context that the cloud's upstream CSI node plugin reads.
    pub publish_context: BTreeMap<String, String>,
}

impl Attachment {
    /// Adds to [`device_paths`](Self::device_paths).
    #[must_use]
    pub fn with_device_path(mut self, path: impl Into<String>) -> Self {
        self.device_paths.push(path.into());
        self
    }

    /// Sets [`serial`](Self::serial).
    #[must_use]
    pub fn with_serial(mut self, serial: impl Into<String>) -> Self {
        self.serial = Some(serial.into());
        self
    }

    /// Sets [`lun`](Self::lun).
    #[must_use]
    pub fn with_lun(mut self, lun: u32) -> Self {
        self.lun = Some(lun);
        self
    }
}

/// One of an instance's disks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct AttachedDisk {
    /// How far it is on the instance.
    pub state: AttachState,
    /// Whether the cloud shows it as the boot disk.
    pub boot: bool,
    /// What [`attach`](crate::VolumeProvider::attach) would return, if the disk is attached and
    /// the read showed enough to tell.
    pub attachment: Option<Attachment>,
}

impl AttachedDisk {
    /// A data disk with no known attachment.
    pub fn new(state: AttachState) -> Self {
        Self { state, boot: false, attachment: None }
    }
}

/// An instance that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct InstanceStatus {
    /// Its resolved ID.
    pub id: InstanceId,
    /// Its power.
    pub power: PowerState,
    /// The cloud's own word for its state.
    pub cloud_state: String,
    /// Its zone, where it has one.
    pub zone: Option<String>,
    /// Every disk that it holds, by resolved ID.
    pub disks: BTreeMap<DiskId, AttachedDisk>,
}

impl InstanceStatus {
    /// An instance with no zone and no disks.
    pub fn new(id: InstanceId, power: PowerState, cloud_state: impl Into<String>) -> Self {
        Self { id, power, cloud_state: cloud_state.into(), zone: None, disks: BTreeMap::new() }
    }
}

/// A disk that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct DiskStatus {
    /// Its resolved ID.
    pub id: DiskId,
    /// The cloud's own word for its state.
    pub cloud_state: String,
    /// Its zone; several for a regional disk, and none if it is tied to no zone.
    pub zones: Vec<String>,
    /// Whether the cloud shows it as made for several instances at once.
    pub shareable: bool,
    /// Every instance that holds it, by resolved ID. A record left over from an instance that is
    /// gone shows here too.
    pub holders: BTreeMap<InstanceId, AttachState>,
}

impl DiskStatus {
    /// An exclusive disk with no zone and no holders.
    pub fn new(id: DiskId, cloud_state: impl Into<String>) -> Self {
        let cloud_state = cloud_state.into();
        Self { id, cloud_state, zones: Vec::new(), shareable: false, holders: BTreeMap::new() }
    }
}
