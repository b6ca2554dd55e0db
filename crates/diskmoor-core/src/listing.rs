//! What a list asks for, and what it shows.

use std::collections::BTreeMap;

use crate::{AttachState, DiskId, DiskStatus, InstanceId, PowerState};

/// Which instances or disks to list. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListOptions {
    /// Only those with exactly this name.
    pub name: Option<String>,
    /// Only those that have each of these tags, with exactly this value.
    pub tags: BTreeMap<String, String>,
}

impl ListOptions {
    /// Sets [`name`](field@Self::name).
    #[must_use]
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Adds to [`tags`](Self::tags).
    #[must_use]
    pub fn tag(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.tags.insert(key.into(), value.into());
        self
    }

    /// Whether something with this name and these tags belongs in the list.
    pub fn matches(&self, name: Option<&str>, tags: &BTreeMap<String, String>) -> bool {
        self.name.as_deref().is_none_or(|wanted| name == Some(wanted))
            && self.tags.iter().all(|(key, value)| tags.get(key) == Some(value))
    }
}

/// An instance in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct ListedInstance {
    /// Its resolved ID.
    pub id: InstanceId,
    /// Its name, which need not be unique.
    pub name: Option<String>,
    /// Its power. Lists can lag, so ask [`power_state`](crate::VolumeProvider::power_state) before
    /// you act on this.
    pub power: PowerState,
    /// Its zone, where it has one.
    pub zone: Option<String>,
    /// Its tags, labels, metadata or custom attributes, whichever the cloud has.
    pub tags: BTreeMap<String, String>,
    /// What the cloud's upstream CSI driver calls it, where that is not [`id`](Self::id).
    pub csi_id: Option<String>,
}

impl ListedInstance {
    /// An instance with no name, zone or tags.
    pub fn new(id: InstanceId, power: PowerState) -> Self {
        Self { id, name: None, power, zone: None, tags: BTreeMap::new(), csi_id: None }
    }
}

/// A disk in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct ListedDisk {
    /// Its resolved ID.
    pub id: DiskId,
    /// Its name, which need not be unique.
    pub name: Option<String>,
    /// Its size, if the cloud shows it.
    pub size_bytes: Option<u64>,
    /// As in [`DiskStatus::zones`].
    pub zones: Vec<String>,
    /// As in [`ListedInstance::tags`].
    pub tags: BTreeMap<String, String>,
    /// The instances that the list shows holding it.
    pub holders: BTreeMap<InstanceId, AttachState>,
    /// As in [`ListedInstance::csi_id`].
    pub csi_id: Option<String>,
}

/// A disk with no name, size or tags.
impl From<DiskStatus> for ListedDisk {
    fn from(DiskStatus { id, zones, holders, .. }: DiskStatus) -> Self {
        let tags = BTreeMap::new();
        Self { id, name: None, size_bytes: None, zones, tags, holders, csi_id: None }
    }
}
