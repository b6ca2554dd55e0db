//! Changes that take time.
//!
//! ```text
//! Queued ──► Running ──► Succeeded   attaching links are attached, detaching ones gone
//!    └──────────┴──────► Failed      attaching links are gone, detaching ones attached
//! ```

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use super::{Attrs, Instance, Link, OperationId, Power};

/// One part of an operation.
#[derive(Clone, Debug)]
pub enum Change {
    /// Make this link. The model sets its phase.
    Attach(Link),
    /// Remove the link to a disk.
    Detach {
        /// The disk's ID.
        disk: String,
        /// Whether the client asked for the cloud's forced detach.
        force: bool,
    },
}

impl Change {
    /// An ordinary detach.
    pub fn detach(disk: impl Into<String>) -> Self {
        Self::Detach { disk: disk.into(), force: false }
    }

    /// The disk's ID.
    pub fn disk(&self) -> &str {
        match self {
            Self::Attach(link) => &link.disk,
            Self::Detach { disk, .. } => disk,
        }
    }
}

/// What an operation does to its instance's power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerChange {
    /// Cuts the power.
    Stop,
    /// Asks the guest to shut down, and cuts the power after this long. `None` waits for ever.
    SoftStop(Option<Duration>),
    /// Boots it.
    Start,
}

impl PowerChange {
    /// Whether it is either kind of stop.
    pub fn is_stop(self) -> bool {
        self != Self::Start
    }

    /// How much longer than usual it takes on `instance`, or the fate of never ending.
    pub(super) fn delay(self, instance: &Instance) -> Result<Duration, Fate> {
        match self {
            _ if instance.power == Power::HostLost => Err(Fate::Hang),
            Self::SoftStop(limit) if instance.guest_hangs => limit.ok_or(Fate::Hang),
            _ => Ok(Duration::ZERO),
        }
    }
}

/// An operation to begin.
#[derive(Clone, Debug)]
pub struct NewOperation {
    pub(super) instance: String,
    pub(super) changes: Vec<Change>,
    pub(super) power: Option<PowerChange>,
    pub(super) attrs: Attrs,
    pub(super) queued: bool,
    pub(super) takes_turns: bool,
    pub(super) foreign: bool,
    pub(super) duration: Option<Duration>,
    pub(super) fate: Option<Fate>,
}

impl NewOperation {
    /// An operation that starts at once. It may have no changes, for work that only the front
    /// knows, and then no planned [`Fate`] falls on it.
    pub fn new(instance: impl Into<String>, changes: Vec<Change>) -> Self {
        Self {
            instance: instance.into(),
            changes,
            power: None,
            attrs: Attrs::default(),
            queued: false,
            takes_turns: false,
            foreign: false,
            duration: None,
            fate: None,
        }
    }

    /// A stop or a start, which begins at once. A stop takes a detach's time, and a start an
    /// attach's. On a lost host neither ends.
    pub fn power(instance: impl Into<String>, change: PowerChange) -> Self {
        Self { power: Some(change), ..Self::new(instance, Vec::new()) }
    }

    /// Makes it wait, with no effect on any link, for the instance's earlier operations. It starts
    /// no sooner than the end of this request, if the front's `operation_starting` agrees.
    #[must_use]
    pub fn queued(self) -> Self {
        Self { queued: true, ..self }
    }

    /// Makes it show on its links at once, but begin to use up its time only when the instance's
    /// earlier operations have ended.
    #[must_use]
    pub fn taking_turns(self) -> Self {
        Self { takes_turns: true, ..self }
    }

    /// Marks it as not asked for over the wire, so that no planned [`Fate`] falls on it.
    #[must_use]
    pub fn by_another_client(self) -> Self {
        Self { foreign: true, ..self }
    }

    /// Overrides the world's [`Timing`].
    #[must_use]
    pub fn taking(self, duration: Duration) -> Self {
        Self { duration: Some(duration), ..self }
    }

    /// Decides how it ends.
    #[must_use]
    pub fn fated(self, fate: Fate) -> Self {
        Self { fate: Some(fate), ..self }
    }

    /// Sets an attribute.
    #[must_use]
    pub fn attr(mut self, key: &str, value: impl Into<String>) -> Self {
        self.attrs.set(key, value);
        self
    }
}

/// An operation that the cloud has accepted.
#[derive(Clone, Debug)]
pub struct Operation {
    /// Its number.
    pub id: OperationId,
    /// The instance that it changes.
    pub instance: String,
    /// What it does, all or nothing.
    pub changes: Vec<Change>,
    /// What it does to the instance's power.
    pub power: Option<PowerChange>,
    /// How far it has come.
    pub state: OperationState,
    /// Whether another client began it, so that it has none of the front's attributes.
    pub foreign: bool,
    /// When it was accepted.
    pub accepted_at: SystemTime,
    /// When it succeeded or failed.
    pub finished_at: Option<SystemTime>,
    /// How long it runs, unless it is held or hangs.
    pub duration: Duration,
    /// What only this cloud has.
    pub attrs: Attrs,
    pub(super) fate: Option<Fate>,
    /// Whether its time begins only when it is the instance's oldest operation.
    pub(super) awaits_turn: bool,
    /// The power that a stop or a start began from.
    pub(super) power_before: Option<Power>,
}

impl Operation {
    /// Whether it has succeeded or failed.
    pub fn is_finished(&self) -> bool {
        matches!(self.state, OperationState::Succeeded | OperationState::Failed(_))
    }
}

/// How far an operation has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OperationState {
    /// Accepted, with no effect yet.
    Queued,
    /// Its links are attaching or detaching.
    Running,
    /// Done.
    Succeeded,
    /// Rolled back.
    Failed(Failure),
}

/// Why an operation failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A test asked for it. The front words it as a failure on the host.
    Injected,
    /// Later operations took over all its links, as a detach does with an attach that hangs.
    Superseded,
    /// The instance was deleted meanwhile.
    InstanceDeleted,
    /// A failure in the cloud's own words.
    Cloud {
        /// The cloud's error code.
        code: String,
        /// The cloud's message.
        message: String,
    },
}

impl Failure {
    /// A failure in the cloud's own words.
    pub fn cloud(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Cloud { code: code.into(), message: message.into() }
    }
}

/// An end other than success.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It runs for its time, then rolls back.
    Fail(Failure),
    /// It runs until it is superseded or [finished](super::World::finish) by hand.
    Hang,
}

/// Where operations are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Queued operations do not start, and none finishes.
    BeforeStart,
    /// Operations start, and none finishes.
    BeforeFinish,
}

/// What a waiting reply waits for.
#[derive(Clone, Copy, Debug)]
pub enum Until {
    /// The operation has left the queue.
    Started(OperationId),
    /// The operation has succeeded or failed.
    Finished(OperationId),
    /// Any operation has started or finished.
    AnyProgress,
}

/// How long things take. Each operation's time is drawn evenly from its range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timing {
    /// An operation that detaches nothing.
    pub attach: RangeInclusive<Duration>,
    /// An operation that detaches something.
    pub detach: RangeInclusive<Duration>,
}

impl Timing {
    /// The same time for every operation.
    pub fn fixed(time: Duration) -> Self {
        Self { attach: time..=time, detach: time..=time }
    }
}

impl Default for Timing {
    fn default() -> Self {
        Self::fixed(Duration::from_millis(50))
    }
}
