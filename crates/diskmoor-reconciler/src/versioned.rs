//! The serialised forms of the two values that travel by themselves, each with its version.

use std::{borrow::Cow, collections::BTreeMap};

use diskmoor_core::{Attachment, DiskId, InstanceId};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Event, EventKind, Publication, Revision};

/// Stands for the number 1, and refuses any other.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        match number {
            1 => Ok(Self),
            _ => Err(format!("this is version {number}, and this diskmoor reads only version 1")),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct PublicationFields<'a> {
    version: Version,
    revision: Revision,
    disks: Cow<'a, BTreeMap<DiskId, Attachment>>,
}

impl Serialize for Publication {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (revision, disks) = (self.revision, Cow::Borrowed(&self.disks));
        PublicationFields { version: Version, revision, disks }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Publication {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let PublicationFields { revision, disks, .. } = Deserialize::deserialize(deserializer)?;
        Ok(Self { revision, disks: disks.into_owned() })
    }
}

#[derive(Serialize, Deserialize)]
struct EventFields<'a> {
    version: Version,
    disk: Option<DiskId>,
    node: Option<InstanceId>,
    kind: Cow<'a, EventKind>,
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (disk, node, kind) = (self.disk.clone(), self.node.clone(), Cow::Borrowed(&self.kind));
        EventFields { version: Version, disk, node, kind }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let EventFields { disk, node, kind, .. } = Deserialize::deserialize(deserializer)?;
        Ok(Self { disk, node, kind: kind.into_owned() })
    }
}
