//! What is wanted and what is known. Every key is a resolved ID.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use diskmoor_core::{Attachment, DiskId, InstanceId, PowerState, Presence};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use crate::{Event, Grounds, Node, Placement, input::Report};

/// How long an answer about power counts as fresh, from the time at which its request began.
pub(crate) const FRESH: Duration = Duration::from_secs(1);

pub(crate) type Nodes = FxHashMap<InstanceId, NodeState>;

/// What an instance is to the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Standing {
    Healthy,
    Unhealthy {
        since: Instant,
    },
    Removed {
        unhealthy_since: Instant,
    },
    SelfManaged,
    /// It holds or wants a disk, and the caller has never named it.
    #[default]
    Stranger,
}

impl Standing {
    /// The standing after the caller sets or removes the node's record.
    pub(crate) fn after(self, record: Option<Node>, now: Instant) -> Self {
        let since = self.unhealthy_since().unwrap_or(now);
        match record {
            Some(Node { self_managed: true, .. }) => Self::SelfManaged,
            Some(Node { healthy: true, .. }) => Self::Healthy,
            Some(_) => Self::Unhealthy { since },
            None if self.is_ours() => Self::Removed { unhealthy_since: since },
            None => Self::Stranger,
        }
    }

    pub(crate) fn unhealthy_since(self) -> Option<Instant> {
        match self {
            Self::Unhealthy { since } | Self::Removed { unhealthy_since: since } => Some(since),
            _ => None,
        }
    }

    /// Whether its disks are ours to publish and detach.
    pub(crate) fn is_ours(self) -> bool {
        !matches!(self, Self::SelfManaged | Self::Stranger)
    }

    pub(crate) fn takes_disks(self) -> bool {
        matches!(self, Self::Healthy | Self::Unhealthy { .. })
    }

    pub(crate) fn has_record(self) -> bool {
        self.takes_disks() || self == Self::SelfManaged
    }
}

#[derive(Debug, Default)]
pub(crate) struct NodeState {
    pub(crate) standing: Standing,
    pub(crate) report: Option<Report>,
    /// The revision of its last publication.
    pub(crate) revision: Option<u64>,
    /// When its first publication goes out, whole or not.
    pub(crate) first_list_due: Option<Instant>,
    pub(crate) power: PowerWatch,
    /// The disks that it holds or wants.
    pub(crate) disks: BTreeSet<DiskId>,
}

impl NodeState {
    /// Whether a report made on publication `withdrawn` or a later one omits `disk`.
    pub(crate) fn has_released(&self, disk: &DiskId, withdrawn: u64) -> bool {
        self.report.as_ref().zip(self.revision).is_some_and(|(report, latest)| {
            (withdrawn..=latest).contains(&report.seen.0) && !report.in_use.contains(disk)
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct PowerWatch {
    /// The last answer, and the time until which it counts as fresh.
    pub(crate) reading: Option<(Presence<PowerState>, Instant)>,
    pub(crate) asking: bool,
    pub(crate) next_read: Option<Instant>,
    /// Reads in a row that allowed no detach.
    pub(crate) fruitless: u32,
    /// How many answers have arrived too late to be fresh since the last quick one.
    pub(crate) late: u32,
    /// Since when every answer has shown an instance that is neither off nor starting.
    pub(crate) on_since: Option<Instant>,
}

impl PowerWatch {
    /// Records an answer, whose age counts from `asked`, the time at which its request began.
    ///
    /// Where every read takes longer than [`FRESH`], no answer would ever allow a failover. So each
    /// late answer gives the next read four times as long. The provider still reads the power once
    /// more just before it sends the detach.
    pub(crate) fn record(&mut self, power: Presence<PowerState>, asked: Instant, now: Instant) {
        let allowed_age = FRESH * 4_u32.pow(self.late.min(8));
        let fresh_until = (asked + allowed_age).min(now + FRESH);
        self.reading = Some((power, fresh_until));
        let is_on = !power.is_stopped_or_gone() && power != Presence::Present(PowerState::Starting);
        self.on_since = self.on_since.or(Some(asked)).filter(|_| is_on);
        if now < asked + FRESH {
            self.late = 0;
        } else if now >= fresh_until {
            self.late = self.late.saturating_add(1);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct DiskState {
    pub(crate) placement: Placement,
    /// Every disk of its group, itself included, if it is in one.
    pub(crate) group: Option<Arc<[DiskId]>>,
    /// What is known of the nodes that it may go to.
    pub(crate) targets: BTreeMap<InstanceId, Target>,
    /// Whether its publications wait for a check of a target, or for a read of another disk of its group.
    pub(crate) is_undecided: bool,
    /// The last failure that concerned it, until something succeeds or the placement changes.
    pub(crate) last_failure: Option<Box<Event>>,
    /// Whether the cloud has told us its holders yet.
    pub(crate) learnt: bool,
    /// Every instance that holds it or may do so. Boxed, since a map of one has room for eleven.
    pub(crate) holds: BTreeMap<InstanceId, Box<Hold>>,
    pub(crate) operation: Option<Operation>,
    pub(crate) survey: SurveyState,
    pub(crate) attach_backoff: BTreeMap<InstanceId, Backoff>,
    /// The notices that stand, each of which has had its event.
    pub(crate) notices: Vec<(InstanceId, Notice)>,
    /// The nodes in whose `disks` it is.
    pub(crate) indexed: Vec<InstanceId>,
    pub(crate) wake: Option<Instant>,
}

/// Whether a node could take a disk. In a group, the last of these that applies to any disk counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Fit,
    /// The first check has not ended.
    #[default]
    Pending,
    /// The check failed in a way that may pass.
    Unknown,
    Unfit,
}

#[derive(Debug, Default)]
pub(crate) struct Target {
    pub(crate) verdict: Verdict,
    /// The number of the check under way.
    pub(crate) running: Option<u64>,
    /// When the last check found it fit.
    pub(crate) confirmed: Option<Instant>,
    pub(crate) backoff: Option<Backoff>,
}

#[derive(Debug, Default)]
pub(crate) struct Hold {
    /// `None` while it is not known to be usable.
    pub(crate) attachment: Option<Attachment>,
    /// The mode in which it was last known to be attached.
    pub(crate) read_only: Option<bool>,
    pub(crate) listed: bool,
    pub(crate) withdrawn: Option<Withdrawal>,
    /// A survey showed it attached but gave no attachment, and no attach has ended since.
    pub(crate) awaits_attachment: bool,
    /// The last survey showed it attached, and no detach has begun since.
    pub(crate) is_shown_attached: bool,
    pub(crate) detach_backoff: Option<Backoff>,
    /// Apart, so that a guest that would not let go cannot delay the failover after its power-off.
    pub(crate) failover_backoff: Option<Backoff>,
    /// A failover detach was begun.
    pub(crate) failed_over: bool,
}

impl Hold {
    /// Whether the node may have the disk mounted, or could mount it.
    pub(crate) fn is_usable(&self) -> bool {
        self.attachment.is_some() || self.is_shown_attached || self.listed
    }

    pub(crate) fn set_attachment(&mut self, attachment: Option<Attachment>) {
        self.read_only = attachment.as_ref().map(|found| found.read_only).or(self.read_only);
        self.attachment = attachment;
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Withdrawal {
    /// No publication from this one on has the disk.
    pub(crate) revision: u64,
    pub(crate) at: Instant,
}

#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub(crate) number: u64,
    pub(crate) node: InstanceId,
    pub(crate) kind: OperationKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OperationKind {
    /// `held` says whether the node had a hold before.
    Attach {
        held: bool,
    },
    Detach(Grounds),
}

#[derive(Debug, Default)]
pub(crate) struct SurveyState {
    /// The number of the survey under way. An operation clears it, since it outdates the answer.
    pub(crate) running: Option<u64>,
    /// Something suggests that the record is wrong.
    pub(crate) requested: bool,
    /// When the holders were last confirmed, by a survey or an operation.
    pub(crate) confirmed: Option<Instant>,
    pub(crate) backoff: Option<Backoff>,
}

/// Where the disks are wanted that were given before the start, and whose IDs are still being
/// looked up.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum WantedOn {
    Nodes(BTreeSet<InstanceId>),
    /// A placement names a node in a spelling that is not known yet, so it could be any node.
    AnyNode,
}

impl WantedOn {
    pub(crate) fn includes(&self, node: &InstanceId) -> bool {
        match self {
            Self::Nodes(nodes) => nodes.contains(node),
            Self::AnyNode => true,
        }
    }
}

/// A lasting reason for doing nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    MultiAttach,
    InUse,
    Silent(PowerState),
    ForeignHolder,
    SelfManaged,
    UnknownNode,
    WaitsForGroup,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    failures: u32,
    pub(crate) until: Instant,
}

impl Backoff {
    /// Half a second, doubling up to two minutes, and never less than the cloud asked for.
    pub(crate) fn after(last: Option<Self>, asked: Option<Duration>, now: Instant) -> Self {
        let failures = last.map_or(0, |last| last.failures.saturating_add(1));
        let own =
            (Duration::from_millis(500) * (1 << failures.min(8))).min(Duration::from_secs(120));
        let asked = asked.unwrap_or_default().min(Duration::from_secs(3600));
        Self { failures, until: now + own.max(asked) }
    }
}
