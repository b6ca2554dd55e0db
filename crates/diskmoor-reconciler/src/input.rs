//! What the caller tells the reconciler.

use std::collections::{BTreeMap, BTreeSet};

use diskmoor_core::{AttachOptions, DiskId, InstanceId};
use tokio::sync::oneshot;

use crate::{DiskProgress, Revision};

/// What the caller knows of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Whether its agent is heard from.
    pub healthy: bool,
    /// Whether it does its own attaching, and so is left alone.
    pub self_managed: bool,
    /// Whether an earlier run fenced it, so that it still counts against
    /// [`Policy::max_fenced`](crate::Policy::max_fenced). It matters only while it is unhealthy.
    pub fenced: bool,
}

impl Node {
    /// A node whose agent is heard from.
    pub fn healthy() -> Self {
        Self { healthy: true, self_managed: false, fenced: false }
    }

    /// A node whose agent is silent.
    pub fn unhealthy() -> Self {
        Self { healthy: false, ..Self::healthy() }
    }

    /// Sets [`self_managed`](field@Self::self_managed).
    #[must_use]
    pub fn self_managed(mut self, self_managed: bool) -> Self {
        self.self_managed = self_managed;
        self
    }

    /// Sets [`fenced`](field@Self::fenced).
    #[must_use]
    pub fn fenced(mut self, fenced: bool) -> Self {
        self.fenced = fenced;
        self
    }
}

/// Where a disk is wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The nodes that want it.
    pub nodes: BTreeSet<InstanceId>,
    /// How to attach it. Unless they say `shared`, one node has it at a time.
    pub options: AttachOptions,
}

impl Placement {
    /// Wanted on these nodes.
    pub fn on(nodes: impl IntoIterator<Item = InstanceId>) -> Self {
        Self { nodes: nodes.into_iter().collect(), options: AttachOptions::default() }
    }

    /// Managed, and to be detached from every node.
    pub fn nowhere() -> Self {
        Self::default()
    }

    /// Sets [`options`](field@Self::options).
    #[must_use]
    pub fn options(mut self, options: AttachOptions) -> Self {
        self.options = options;
        self
    }
}

/// The disks that a node has in use, having seen a publication.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub(crate) seen: Revision,
    pub(crate) in_use: BTreeSet<DiskId>,
}

/// One call on a handle. `None` removes.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    Node(InstanceId, Option<Node>),
    Report(InstanceId, Report),
    Disk(DiskId, Option<Placement>),
    Group(Vec<DiskId>, Placement),
}

impl Input {
    /// The disks whose placement it sets or removes.
    pub(crate) fn disks(&self) -> &[DiskId] {
        match self {
            Self::Disk(disk, _) => std::slice::from_ref(disk),
            Self::Group(disks, _) => disks,
            Self::Node(..) | Self::Report(..) => &[],
        }
    }

    pub(crate) fn placement(&self) -> Option<&Placement> {
        match self {
            Self::Disk(_, placement) => placement.as_ref(),
            Self::Group(_, placement) => Some(placement),
            Self::Node(..) | Self::Report(..) => None,
        }
    }
}

/// What a handle sends.
#[derive(Debug)]
pub(crate) enum Message {
    Input(Input),
    Question(Question),
}

/// Where this disk stands, or every disk.
#[derive(Debug)]
pub(crate) struct Question {
    pub(crate) disk: Option<DiskId>,
    pub(crate) answer: oneshot::Sender<BTreeMap<DiskId, DiskProgress>>,
}
