//! The answer to "where does this disk stand?".

use std::collections::BTreeSet;

use diskmoor_core::InstanceId;

use crate::Event;

/// Where a disk stands, as far as the reconciler knows. Asking sends nothing to the cloud.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct DiskProgress {
    /// What is being done about it.
    pub stage: Stage,
    /// The nodes that want it.
    pub wanted_on: BTreeSet<InstanceId>,
    /// The instances that hold it, or may.
    pub holders: BTreeSet<InstanceId>,
    /// The nodes that may mount it.
    pub published_on: BTreeSet<InstanceId>,
    /// What holds it up: the last failure, and each reason to wait that still stands.
    pub reasons: Vec<Event>,
}

/// What the reconciler is doing about a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Stage {
    /// Its IDs or its holders are not known yet.
    Reading,
    /// It is not where it is wanted, and no attach or detach is under way.
    Waiting,
    /// A detach is under way.
    Detaching,
    /// An attach is under way.
    Attaching,
    /// It is attached and published where it is wanted, and nowhere else.
    Settled,
}
