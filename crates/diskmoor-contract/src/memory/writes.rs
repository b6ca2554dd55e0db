//! The records of the writes that providers have sent, for a test to read.

use diskmoor_core::{DiskId, InstanceId, PowerState, Presence};
use tokio::time::Instant;

/// A write about a disk that reached the cloud.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Write {
    /// When it arrived.
    pub at: Instant,
    /// What it asked for.
    pub action: Action,
    /// The instance that it named.
    pub instance: InstanceId,
    /// The disk that it named.
    pub disk: DiskId,
    /// The instance's power when it arrived.
    pub power: Presence<PowerState>,
    /// Whether the cloud took it on. An accepted operation can still fail.
    pub accepted: bool,
}

/// What a [`Write`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// An attach.
    Attach,
    /// An ordinary detach.
    Detach,
    /// A forced detach.
    ForceDetach,
    /// The removal of a record that names a deleted instance.
    ClearLeftover,
}

/// A stop or a start that the cloud has accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PowerWrite {
    /// When it arrived.
    pub at: Instant,
    /// The instance that it named.
    pub instance: InstanceId,
    /// [`Stopping`](PowerState::Stopping) or [`Starting`](PowerState::Starting).
    pub state: PowerState,
}
