//! The fixed traits of a cloud, by which the engine orders, groups and polls its changes.

use std::time::Duration;

use diskmoor_core::Capabilities;

use crate::schedule::Schedule;

/// A cloud's fixed traits. Start from [`Profile::new`].
#[derive(Clone, Debug)]
pub struct Profile {
    /// What the cloud can do.
    pub capabilities: Capabilities,
    /// How many writes may be under way on one instance.
    pub writes_per_instance: usize,
    /// How many changes one write can carry.
    pub changes_per_write: usize,
    /// When to call [`Driver::poll`](crate::Driver::poll).
    pub operation_polls: Schedule,
    /// How the engine may depart from `operation_polls`.
    pub polling: Polling,
    /// When to read again while waiting for something that has no operation to poll.
    pub state_polls: Schedule,
    /// The least time between shared reads while many changes are under way. Longer means fewer,
    /// fuller list calls. Zero suits a cloud that lists nothing for a change.
    pub busy_read_spacing: Duration,
    /// How many parts of one shared read are listed at once, which bounds their memory.
    pub lists_at_once: usize,
    /// How long reads can lag behind a finished change. For this long, a read that contradicts
    /// one of our own changes is not believed.
    pub stale_window: Duration,
    /// Whether an ordinary detach can withdraw an attach that hangs. A forced one always can.
    pub aborts_attach: bool,
    /// Whether a record that names a deleted instance stays until someone removes it. Otherwise
    /// the engine waits for the cloud to let the disk go.
    pub clears_leftovers: bool,
}

impl Profile {
    /// One change at a time on each instance, consistent reads, and two polls a second at first.
    pub fn new(capabilities: Capabilities) -> Self {
        let polls = Schedule::every(Duration::from_millis(500));
        Self {
            capabilities,
            writes_per_instance: 1,
            changes_per_write: 1,
            operation_polls: polls,
            polling: Polling::Fixed,
            state_polls: polls,
            busy_read_spacing: Duration::ZERO,
            lists_at_once: 8,
            stale_window: Duration::ZERO,
            aborts_attach: false,
            clears_leftovers: false,
        }
    }
}

/// What a cloud's polls cost. Unless it is `Fixed`, the engine learns how long operations take, and
/// leaves out the polls that would come too early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Polling {
    /// The schedule is followed as it is. This suits a long poll.
    Fixed,
    /// Polls made at the same moment share one list call, so they are put on one tick.
    Shared,
    /// Each poll is a request of its own, so many operations at once are polled less often.
    Separate,
}
