//! What happened, for tests to check invariants against.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::{OperationId, Phase, Power};

/// One thing that happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A link appeared, changed phase or went.
    Link {
        /// The instance's ID.
        instance: String,
        /// The disk's ID.
        disk: String,
        /// The new phase, or `None` once the link is gone.
        phase: Option<Phase>,
    },
    /// An instance's power changed.
    Power(String, Power),
    /// An instance was deleted.
    InstanceDeleted(String),
    /// An operation was accepted.
    Accepted(OperationId),
    /// An operation succeeded or failed.
    Finished(OperationId),
}

/// What happened. Each set holds disk IDs, and is kept even when events are not.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// Every event in order, with its time.
    pub events: Vec<(Instant, Event)>,
    /// Disks not made for sharing that had two living holders at once, one of them a writer.
    pub held_twice: BTreeSet<String>,
    /// Disks that a client detached by force.
    pub forced: BTreeSet<String>,
    /// Disks that a client attached so that they would be deleted with the instance.
    pub marked_for_deletion: BTreeSet<String>,
    /// Boot disks that a client began to detach.
    pub boot_detached: BTreeSet<String>,
    /// Disks that were deleted, by anyone.
    pub deleted: BTreeSet<String>,
    pub(crate) skip_events: bool,
}

impl Record {
    pub(super) fn note(&mut self, event: impl FnOnce() -> Event) {
        if !self.skip_events {
            self.events.push((Instant::now(), event()));
        }
    }
}
