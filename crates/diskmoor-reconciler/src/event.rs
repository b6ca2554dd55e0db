//! What the reconciler tells the caller.

use std::{collections::BTreeMap, fmt};

use diskmoor_core::{Attachment, DiskId, Error, InstanceId, PowerState, plain_line};

/// A decision or a failure. `Display` gives a sentence for the disk's owner.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The disk that it concerns, if one.
    pub disk: Option<DiskId>,
    /// The node that it concerns, if one.
    pub node: Option<InstanceId>,
    /// What happened.
    pub kind: EventKind,
}

/// What happened.
#[derive(Clone, Debug)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum EventKind {
    /// The node has a new list of disks that it may mount. Pass it on.
    Published(Publication),
    /// An attach began.
    Attaching,
    /// The disk is usable on the node.
    Attached,
    /// An attach failed, and will be tried again.
    AttachFailed(Error),
    /// The disk is no longer wanted on the node, and has left its publication.
    Withdrawn,
    /// A detach began.
    Detaching(Grounds),
    /// The node no longer holds the disk.
    Detached,
    /// A detach failed, and will be tried again when it is safe.
    DetachFailed(Error),
    /// An attach or detach lost its reason and was given up. What was already sent runs its course.
    Cancelled,
    /// The node waits for an exclusive disk that these instances hold. Said once for each wait.
    MultiAttach(Vec<InstanceId>),
    /// The healthy node keeps the disk until it reports it unused.
    InUse,
    /// The unhealthy node keeps the disk, because an instance with this power can still write.
    KeptBySilentNode(PowerState),
    /// The holder is none of the caller's nodes, and keeps the disk unless it is gone.
    ForeignHolder,
    /// The node does its own attaching, so nothing is done there.
    SelfManaged,
    /// The disk is wanted on a node that has no record, and is not attached there.
    UnknownNode,
    /// The cloud shows the disk off the node, and we did not see it leave.
    Lost,
    /// The instance was started during a failover detach, and lost the disk all the same.
    StartedDuringFailover,
    /// The cloud could not be asked. Nothing is concluded from that.
    ReadFailed(Error),
    /// A power-off of the unhealthy node began. It now counts against the policy's limit.
    Fencing,
    /// The node's instance is off.
    Fenced,
    /// A power-off failed, and will be tried again. Unless the error may have happened, or an
    /// earlier one may have, the node no longer counts against the limit.
    FenceFailed(Error),
    /// A power-off lost its reason and was given up. A stop that was already sent runs its course.
    FenceCancelled,
    /// The node is not powered off, because half or more of the other nodes are unhealthy too.
    FenceLacksMajority,
    /// The node is not powered off, because as many nodes are fenced as the policy allows.
    FenceLimitReached,
    /// The node cannot take the disk, which leaves no holder for it until a later check succeeds.
    TargetRefused(Error),
    /// The disk is not attached to the node, or not published there, until the rest of its group is ready.
    WaitsForGroup,
}

/// Why a detach may go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Grounds {
    /// The disk is known to be unmounted.
    Unmounted,
    /// The instance is stopped.
    Stopped,
    /// The instance is gone.
    Gone,
    /// The node stayed unhealthy for the policy's wait.
    Overridden,
    /// A [`Move`](crate::Move) powers the instance off first.
    Fenced,
}

impl Grounds {
    /// The stable name, such as `stopped`. `Display` gives the reason in words.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unmounted => "unmounted",
            Self::Stopped => "stopped",
            Self::Gone => "gone",
            Self::Overridden => "overridden",
            Self::Fenced => "fenced",
        }
    }

    /// Whether the detach rests on the instance's power, which can change.
    pub(crate) fn is_failover(self) -> bool {
        matches!(self, Self::Stopped | Self::Gone | Self::Fenced)
    }
}

/// The disks that a node may mount. A mounted disk that is left out stays attached until the node
/// lets it go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Publication {
    /// To be given back in the node's [reports](crate::Handle::report).
    pub revision: Revision,
    /// Each disk, with what the node needs to find it.
    pub disks: BTreeMap<DiskId, Attachment>,
}

impl Publication {
    /// A publication, for testing a node's agent.
    pub fn new(
        revision: impl Into<Revision>,
        disks: impl IntoIterator<Item = (DiskId, Attachment)>,
    ) -> Self {
        Self { revision: revision.into(), disks: disks.into_iter().collect() }
    }
}

/// Names one [`Publication`]. It converts to and from a number below 2<sup>53</sup>, to cross any
/// wire. One from another run of the reconciler counts as no report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct Revision(pub(crate) u64);

impl From<u64> for Revision {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl From<Revision> for u64 {
    fn from(revision: Revision) -> Self {
        revision.0
    }
}

impl fmt::Display for Grounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unmounted => "it is unmounted there",
            Self::Stopped => "the instance is stopped",
            Self::Gone => "the instance is gone",
            Self::Overridden => "the node stayed unhealthy for longer than the policy waits",
            Self::Fenced => "the instance is powered off for this move",
        })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An ID may come from the cloud, or be one that was refused.
        let mut sentence = String::new();
        self.write_sentence(&mut sentence)?;
        f.write_str(&plain_line(sentence))
    }
}

impl Event {
    /// An event, for testing code that handles them.
    pub fn new(disk: Option<DiskId>, node: Option<InstanceId>, kind: EventKind) -> Self {
        Self { disk, node, kind }
    }

    fn write_sentence(&self, f: &mut impl fmt::Write) -> fmt::Result {
        let disk = self.disk.as_ref().map_or("its disks", DiskId::as_str);
        let node = self.node.as_ref().map_or("its nodes", InstanceId::as_str);
        match &self.kind {
            EventKind::Published(list) if list.disks.is_empty() => {
                write!(f, "{node} may mount nothing")
            }
            EventKind::Published(list) => {
                write!(f, "{node} may mount {}", joined(list.disks.keys()))
            }
            EventKind::Attaching => write!(f, "attaching {disk} to {node}, which wants it"),
            EventKind::Attached => write!(f, "{disk} is attached to {node}"),
            EventKind::AttachFailed(error)
            | EventKind::DetachFailed(error)
            | EventKind::FenceFailed(error) => write!(f, "{error}"),
            EventKind::Withdrawn => write!(f, "{disk} is no longer wanted on {node}"),
            EventKind::Detaching(why) => write!(f, "detaching {disk} from {node}: {why}"),
            EventKind::Detached => write!(f, "{disk} is detached from {node}"),
            EventKind::Cancelled => {
                write!(f, "gave up the change to {disk} on {node}: its reason no longer holds")
            }
            EventKind::MultiAttach(holders) => {
                write!(f, "{node} waits for {disk}, which {} holds", joined(holders))
            }
            EventKind::InUse => write!(f, "{node} keeps {disk} until it reports it unused"),
            EventKind::KeptBySilentNode(power) => {
                write!(f, "{node} is unhealthy but keeps {disk}: its power is {power}")
            }
            EventKind::ForeignHolder => {
                write!(f, "{disk} is held by {node}, which is none of our nodes")
            }
            EventKind::SelfManaged => {
                write!(f, "{node} does its own attaching, so {disk} is left to it")
            }
            EventKind::UnknownNode => write!(f, "{disk} is wanted on {node}, which has no record"),
            EventKind::Lost => write!(f, "{disk} was detached from {node} behind our back"),
            EventKind::StartedDuringFailover => {
                write!(f, "{node} was started while {disk} was being detached, and has lost it")
            }
            EventKind::Fencing => {
                write!(f, "powering off {node}, which is unhealthy and keeps a disk waiting")
            }
            EventKind::Fenced => write!(f, "{node} is powered off"),
            EventKind::FenceCancelled => {
                write!(f, "gave up powering off {node}: its reason no longer holds")
            }
            EventKind::FenceLacksMajority => {
                write!(f, "{node} is not powered off, as too few other nodes are healthy")
            }
            EventKind::FenceLimitReached => {
                write!(f, "{node} is not powered off, as the limit of fenced nodes is reached")
            }
            EventKind::TargetRefused(error) => {
                write!(f, "{disk} cannot go to {node} for now: {error}")
            }
            EventKind::WaitsForGroup => {
                write!(f, "{disk} waits for the rest of its group, which goes to {node}")
            }
            EventKind::ReadFailed(error) => match (&self.disk, &self.node) {
                (Some(_), Some(_)) => {
                    write!(f, "cannot tell whether {disk} can go to {node}: {error}")
                }
                (Some(_), None) => write!(f, "cannot read {disk}: {error}"),
                (None, _) => write!(f, "cannot read {node}: {error}"),
            },
        }
    }
}

pub(crate) fn joined(ids: impl IntoIterator<Item = impl fmt::Display>) -> String {
    ids.into_iter().map(|id| id.to_string()).collect::<Vec<_>>().join(", ")
}
