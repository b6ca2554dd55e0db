//! A machine and the agent on it.

use std::collections::BTreeSet;

use diskmoor_contract::memory::MemoryCloud;
use diskmoor_core::{AttachState, DiskId, InstanceId};
use tokio::time::Instant;

use crate::{Node, Publication, Revision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Machine {
    Running,
    /// Frozen, with its mounts.
    Suspended,
    Stopped,
    Gone,
}

#[derive(Debug)]
pub(super) struct Agent {
    pub(super) id: InstanceId,
    pub(super) machine: Machine,
    pub(super) started: Instant,
    /// Cut off from the control plane.
    pub(super) silent: bool,
    /// What the control plane says of it, which can be wrong either way.
    pub(super) record: Option<Node>,
    /// The reconciler's latest publication, which may not have arrived.
    pub(super) sent: Option<Publication>,
    /// The last one that did. It survives a reboot.
    pub(super) received: Option<Publication>,
    pub(super) mounts: BTreeSet<DiskId>,
    /// Its last report, which it does not repeat.
    pub(super) reported: Option<(Revision, BTreeSet<DiskId>)>,
}

impl Agent {
    pub(super) fn new(id: InstanceId) -> Self {
        Self {
            id,
            machine: Machine::Running,
            started: Instant::now(),
            silent: false,
            record: Some(Node::healthy()),
            sent: None,
            received: None,
            mounts: BTreeSet::new(),
            reported: None,
        }
    }

    pub(super) fn is_heard(&self) -> bool {
        self.machine == Machine::Running && !self.silent
    }

    /// Mounts every disk that it believes it may, and that is there.
    pub(super) fn mount(&mut self, cloud: &MemoryCloud) {
        let present = cloud.disks(&self.id);
        let listed = self.received.iter().flat_map(|list| list.disks.keys());
        let usable = listed.filter(|disk| present.get(disk) == Some(&AttachState::Attached));
        self.mounts.extend(usable.cloned());
    }

    pub(super) fn unmount_withdrawn(&mut self) {
        let list = self.received.as_ref();
        self.mounts.retain(|disk| list.is_some_and(|list| list.disks.contains_key(disk)));
    }
}
