//! What goes into the scheduler and what comes out of it. Nothing here depends on the cloud.

use std::time::Duration;

use diskmoor_core::{
    AttachState, Attachment, DiskId, Error, InstanceId, PowerState, Presence, Result,
};
use tokio::time::Instant;

use crate::{
    driver::Progress,
    goal::{Goal, PowerGoal},
    outcomes::Expectations,
    telemetry::Summary,
};

/// One call that changes something. A later call has a higher number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CallerId(pub(crate) u64);

/// One wanted attach, detach or power change, which repeated calls share. A later one has a higher number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ChangeId(pub(crate) u64);

/// Changes on one instance that are read together, and then share at most one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BatchId(pub(crate) u64);

/// How a change ended. An attach that succeeded has its attachment, and a detach has none.
pub(crate) type ChangeResult = Result<Option<Attachment>>;

/// What a caller gets on success.
#[derive(Debug)]
pub(crate) enum Success {
    Attached(Attachment),
    Detached,
    Power(Presence<PowerState>),
}

/// What a caller asks of an instance's power. The ID is canonical.
#[derive(Debug)]
pub(crate) struct PowerRequest {
    pub(crate) instance: InstanceId,
    pub(crate) goal: PowerGoal,
    pub(crate) timeout: Duration,
}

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
    PowerCalled(CallerId, PowerRequest),
    /// The caller's deadline passed after this long, or its future was dropped.
    CallerLeft(CallerId, Duration),
    /// The time of an [`Action::SetTimer`] has come.
    Timer(ChangeId),
    /// A batch's task has done its last [`Work`], and waits for the next.
    Reported(BatchId, Report),
    /// The same for a power change's task.
    PowerReported(ChangeId, PowerReport),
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
    Answer(CallerId, Result<Success>),
    /// The present call has made a new change.
    ChangeBegan(ChangeId),
    /// The change is over. It has no summary if it was cancelled.
    ChangeEnded(ChangeId, Option<Summary>),
    /// Send [`Event::Timer`] at this time, instead of at any time that was set before.
    SetTimer(ChangeId, Instant),
    /// Start a task for the batch, which begins with [`Report::Ready`]. The change is its cause.
    StartBatch(BatchId, InstanceId, ChangeId),
    /// Start a task for the power change, which begins with a read and ends with the change.
    StartPower(ChangeId, InstanceId, PowerGoal),
    /// The next work for the task that has just reported.
    Perform(NextWork),
    /// The batch has no change left, so its task is dropped.
    StopBatch(BatchId),
    /// A shutdown has begun, and no change is left.
    Drained,
}

/// The next work for a task.
#[derive(Debug)]
pub(crate) enum NextWork {
    Batch(Work),
    Power(PowerWork),
}

/// One step of a power change that needs the cloud.
#[derive(Debug)]
pub(crate) enum PowerWork {
    /// At this time, read the instance by a request of its own.
    Read(Instant),
    WaitForQuota,
    /// Send the stop or the start, with this idempotency key.
    Send(u128),
    /// At this time, ask how its operation stands.
    Poll(Instant),
}

/// The result of a [`PowerWork`].
#[derive(Debug)]
pub(crate) enum PowerReport {
    Read(Result<PowerReading>),
    QuotaGranted,
    /// Whether there is an operation to poll, if the cloud accepted the write.
    Sent(Result<bool>),
    Polled(Result<Progress>),
    /// The driver panicked.
    Panicked,
}

/// What one read shows of an instance whose power is to change.
#[derive(Debug)]
pub(crate) struct PowerReading {
    /// When the request began.
    pub(crate) began: Instant,
    pub(crate) power: Presence<PowerState>,
    /// The machine's unique ID, where the instance's ID is a name.
    pub(crate) machine: Option<String>,
    /// Why the write cannot be sent, if it cannot.
    pub(crate) refusal: Option<Error>,
}

/// One step of a batch that needs the cloud.
#[derive(Debug)]
pub(crate) enum Work {
    /// Wait until this time for more calls, and report [`Report::Ready`] again.
    Gather(Instant),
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
    pub(crate) had_unproven_write: bool,
    pub(crate) expected: Expectations,
}

/// A write that only attaches free disks or only detaches attached ones, without force, on a running
/// instance. Such writes take about the same time as each other. Any other may be far quicker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ordinary {
    Attach,
    Detach,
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
        /// `None` unless the write is an ordinary one.
        kind: Option<Ordinary>,
    },
    /// The poll that began at this time has ended.
    Polled(Instant, Result<Progress>),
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
