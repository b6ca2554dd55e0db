//! One call on a provider, and what came of it.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A reading of the machine's monotonic clock, which the simulator and both clients share.
pub(crate) type Time = Duration;

pub(crate) fn now() -> Time {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Pair {
    pub(crate) disk: String,
    pub(crate) instance: String,
}

impl Pair {
    pub(crate) fn new(instance: impl ToString, disk: impl ToString) -> Self {
        Self { disk: disk.to_string(), instance: instance.to_string() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Operation {
    Attach(Pair),
    Detach { pair: Pair, only_if_stopped: bool },
    Exists(String),
    Power(String),
    AreAttached { instance: String, disks: Vec<String> },
    InspectInstances(Vec<String>),
    InspectDisks(Vec<String>),
}

impl Operation {
    /// What it changes, if it is no question.
    pub(crate) fn pair(&self) -> Option<&Pair> {
        match self {
            Self::Attach(pair) | Self::Detach { pair, .. } => Some(pair),
            _ => None,
        }
    }

    pub(crate) fn is_attach(&self) -> bool {
        matches!(self, Self::Attach(_))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    /// 0 or 1.
    pub(crate) client: usize,
    pub(crate) operation: Operation,
    /// How long the client waits before it begins.
    pub(crate) delay: Duration,
    /// When its future is dropped, unless it has ended by then.
    pub(crate) abandon_after: Option<Duration>,
}

/// What an answer says about the cloud.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Claim {
    /// An attach succeeded.
    Usable(Pair),
    /// A detach succeeded.
    Released(Pair),
    Holds(Pair, bool),
    /// The instance holds these disks, and no others.
    Disks(String, Vec<String>),
    /// The disk has these holders, and no others.
    Holders(String, Vec<String>),
    Exists(String, bool),
    /// The instance's power, by its stable name.
    Power(String, String),
    DiskGone(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Succeeded,
    Failed { kind: String, message: String, may_have_happened: bool },
    Abandoned,
}

/// A call that is over. Its client read the clock just before and just after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ended {
    pub(crate) call: Call,
    pub(crate) began: Time,
    pub(crate) ended: Time,
    pub(crate) outcome: Outcome,
    /// A failure can have some too, such as "the instance does not exist".
    pub(crate) claims: Vec<Claim>,
}

impl Ended {
    pub(crate) fn succeeded(&self) -> bool {
        matches!(self.outcome, Outcome::Succeeded)
    }
}
