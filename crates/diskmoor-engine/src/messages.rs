//! What goes into the scheduler and what comes out of it. Nothing here depends on the cloud.

use std::time::Duration;

use diskmoor_core::{AttachState, Attachment, DiskId, Error, InstanceId, Result};
use tokio::time::Instant;

use crate::{
    driver::{Goal, Progress},
    outcomes::Expectations,
    telemetry::Summary,
};

/// One call of `attach` or `detach`. A later call has a higher number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallerId(pub(crate) u64);

/// One wanted attach or detach, which repeated calls share. A later one has a higher number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChangeId(pub(crate) u64);

/// Changes on one instance that are read together, and then share at most one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BatchId(pub(crate) u64);

/// How a change ended. An attach that succeeded has its attachment, and a detach has none.
pub(crate) type ChangeResult = Result<Option<Attachment>>;

/// What a caller asks for. Both IDs are canonical.
#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) instance: InstanceId,
    pub(crate) disk: DiskId,
    pub(crate) goal: Goal,
    pub(crate) timeout: Duration,
}

/// Something that has happened.
#[derive(Debug)]
pub(crate) enum Event {
    Called(CallerId, Request),
    /// The caller's deadline passed after this long, or its future was dropped.
    CallerLeft(CallerId, Duration),
    /// The time of an [`Action::SetTimer`] has come.
    Timer(ChangeId),
    /// A batch's task has done its last [`Work`], and waits for the next.
    Reported(BatchId, Report),
    /// The read for a question showed whether the instance holds each of these disks.
    DisksSeen(InstanceId, Vec<(DiskId, bool)>),
    /// The read for a question showed that the instance is gone.
    InstanceGone(InstanceId),
    ShutdownBegan,
    ShutdownTimedOut,
}

/// Something that the runner must do.
#[derive(Debug)]
pub(crate) enum Action {
    Answer(CallerId, ChangeResult),
    /// The present call has made a new change.
    ChangeBegan(ChangeId),
    /// The change is over. It has no summary if it was cancelled.
    ChangeEnded(ChangeId, Option<Summary>),
    /// Send [`Event::Timer`] at this time, instead of at any time that was set before.
    SetTimer(ChangeId, Instant),
    /// Start a task for the batch, which begins with [`Report::Ready`]. The change is its cause.
    StartBatch(BatchId, InstanceId, ChangeId),
    /// The next work for the batch that has just reported.
    Perform(Work),
    /// The batch has no change left, so its task is dropped.
    StopBatch(BatchId),
    /// A shutdown has begun, and no change is left.
    Drained,
}

/// One step of a batch that needs the cloud.
#[derive(Debug)]
pub(crate) enum Work {
    Read(ReadKind, Vec<Query>),
    /// Wait until the quotas allow the write for these changes.
    WaitForQuota(Vec<ChangeId>),
    Send(WriteKind, Vec<ChangeId>),
    /// At this time, ask how the write's operation stands.
    Poll(Instant),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadKind {
    /// Read the instance and the disks, and look for other processes' work.
    First,
    /// Like the first, for a batch that will not write. It only finds the changes that are done.
    Check,
    /// Read the instance and the disks again, after a long wait for quota.
    Again,
    /// Read the instance by a request of its own, as the last thing before the send.
    Power,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WriteKind {
    /// The attaches and detaches that the last read planned.
    Planned,
    /// Deleting the records by which the disks still name the instance, which is gone.
    ClearLeftovers,
}

/// What a read must find out for one change, and what the change's past means for the answer.
#[derive(Debug)]
pub(crate) struct Query {
    pub(crate) change: ChangeId,
    pub(crate) disk: DiskId,
    pub(crate) goal: Goal,
    /// The idempotency key for a write.
    pub(crate) token: u128,
    /// Set if the change may send no more writes. If it still needs one, this is its result.
    pub(crate) final_error: Option<Error>,
    /// The attach that the cloud shows has hung, and a detach may abort it.
    pub(crate) attach_hung: bool,
    /// The change has had an operation of its own, which is no longer followed.
    pub(crate) confirming: bool,
    pub(crate) expected: Expectations,
}

/// The result of a [`Work`].
#[derive(Debug)]
pub(crate) enum Report {
    /// The task has started, and the batch can be filled.
    Ready,
    Read {
        instance: InstanceRead,
        findings: Vec<(ChangeId, Finding)>,
    },
    QuotaGranted,
    Sent {
        /// The changes that the driver left out of the write, and why.
        left_out: Vec<(ChangeId, Error)>,
        /// Whether there is an operation to poll, if the cloud accepted the write.
        accepted: Result<bool>,
    },
    Polled(Result<Progress>),
    /// The driver panicked.
    Panicked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InstanceRead {
    /// The instance exists, according to a request that began at this time.
    Present(Instant),
    Gone,
    Failed,
}

/// What a read means for one change.
#[derive(Clone, Debug)]
pub(crate) enum Finding {
    /// The goal is reached.
    Done(Option<Attachment>),
    /// The change cannot be made.
    Refused(Error),
    /// The read failed.
    ReadFailed(Error),
    /// Something temporary stands in the way.
    Blocked(Error),
    /// The cloud is taking the disk through this state. `None` means that the read looks stale.
    UnderWay(Option<AttachState>),
    /// The change needs its write.
    NeedsWrite,
    /// The change is an attach that has hung, and needs a detach to withdraw it.
    NeedsWithdrawal,
    /// The instance is gone, and the disk has a leftover record of it that must be deleted.
    NeedsClearing,
}
