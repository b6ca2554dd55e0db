//! One wanted attach or detach, and everything that the scheduler knows about it.

use std::{collections::BTreeSet, time::Duration};

use diskmoor_core::{DiskId, Error, ErrorKind, InstanceId};
use tokio::time::Instant;

use super::rules::Rules;
use crate::{
    errors::with_cloud_details,
    goal::Goal,
    messages::{BatchId, CallerId, ChangeId, Request},
};

/// Where a change is. The [scheduler's page](super) has the diagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// It waits until both its disk's queue and its instance's let it into a batch.
    Queued {
        /// Its place in the instance's queue. The lowest goes first.
        place: u64,
        /// When a check last found that it cannot finish without waiting for the instance.
        checked: Option<Instant>,
    },
    /// Its batch reads the cloud and waits for quota. Nothing is being sent.
    Reading(BatchId),
    /// Its write is on the way, and the cloud has not replied.
    Sending(BatchId),
    /// The cloud has accepted its write, and the operation is being polled.
    Following(BatchId),
    /// Like `Reading`, to learn what an earlier write of its own has done.
    Confirming(BatchId),
    /// It pauses until this time, and then queues again.
    BackingOff(Instant),
}

impl Phase {
    pub(super) fn batch(self) -> Option<BatchId> {
        match self {
            Self::Reading(batch)
            | Self::Sending(batch)
            | Self::Following(batch)
            | Self::Confirming(batch) => Some(batch),
            Self::Queued { .. } | Self::BackingOff(_) => None,
        }
    }
}

/// What a change's earlier writes have done. A write under way shows in its [`Phase`] instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// There were none, or each is known to have changed nothing.
    None,
    /// One may have taken effect, or may still do so.
    Unknown,
    /// One may have taken effect, and nothing more can come of it.
    Settled,
}

#[derive(Debug)]
pub(super) struct Change {
    pub(super) id: ChangeId,
    pub(super) instance: InstanceId,
    pub(super) disk: DiskId,
    pub(super) goal: Goal,
    /// The timeout of the call that made it.
    pub(super) timeout: Duration,
    pub(super) created: Instant,
    pub(super) phase: Phase,
    pub(super) effect: Effect,
    pub(super) callers: Callers,
    pub(super) tries: Tries,
    /// When its timer fires next.
    pub(super) timer: Option<Instant>,
}

/// Who waits for a change.
#[derive(Debug, Default)]
pub(super) struct Callers {
    pub(super) waiting: BTreeSet<CallerId>,
    /// The last caller that had asked before the latest read or send began. Another client may
    /// have undone a success before a later caller asked, so those need a further read.
    pub(super) last_covered: CallerId,
    /// The change has succeeded once, and goes on only for later callers. Nobody else may join.
    pub(super) only_late: bool,
    /// The opposite call or a shutdown has come since its last call, so a known failure is final.
    pub(super) opposed: bool,
}

impl Callers {
    /// Whether anyone still wants the change made, and does not only wait for it to end.
    pub(super) fn want_it(&self) -> bool {
        !self.waiting.is_empty() && !self.opposed
    }

    /// Takes the callers that a result answers. A success is too old for the late ones, who stay.
    pub(super) fn take_answered(&mut self, is_success: bool) -> BTreeSet<CallerId> {
        let has_late = is_success && self.waiting.last() > Some(&self.last_covered);
        let late = has_late.then(|| self.waiting.split_off(&CallerId(self.last_covered.0 + 1)));
        std::mem::replace(&mut self.waiting, late.unwrap_or_default())
    }

    /// A read or a send is about to begin, so its result is fresh enough for every present caller.
    pub(super) fn cover(&mut self) {
        if let Some(last) = self.waiting.last() {
            self.last_covered = *last;
        }
    }
}

/// What a change's tries so far mean for its next one.
#[derive(Debug)]
pub(super) struct Tries {
    /// When it first entered a batch.
    pub(super) began: Option<Instant>,
    /// The idempotency key for its next write.
    pub(super) token: u128,
    /// The most changes that may share its next write.
    pub(super) batch_limit: usize,
    /// The failures that count towards `max_attempts`.
    pub(super) counted_failures: u32,
    /// All failures, which set the length of the back-off.
    pub(super) all_failures: u32,
    /// How many of its operations ended, or stopped being followed, without a known result.
    pub(super) unproven_writes: u32,
    /// Whether its latest write is a detach that withdraws its own hung attach.
    pub(super) withdrawing: bool,
    /// Whether the cloud last showed work under way that may be this change, whoever sent it, or had
    /// accepted it when it was overtaken. A forced detach may then go first. If that finds nothing
    /// to detach, this is cleared and the change resumes.
    pub(super) shown_under_way: bool,
    /// Since when the cloud has shown the disk as attaching.
    pub(super) attaching_since: Option<Instant>,
    /// Why it has not finished yet, for the error that a caller gets at its deadline.
    pub(super) obstacle: Option<Error>,
    pub(super) last_write_error: Option<Error>,
    /// Set once it may send no more writes. If a read shows that it needs one, this is its result.
    pub(super) final_error: Option<Error>,
}

impl Tries {
    pub(super) fn new(rules: &mut Rules) -> Self {
        Self {
            began: None,
            token: rules.new_token(),
            batch_limit: rules.profile.changes_per_write.max(1),
            counted_failures: 0,
            all_failures: 0,
            unproven_writes: 0,
            withdrawing: false,
            shown_under_way: false,
            attaching_since: None,
            obstacle: None,
            last_write_error: None,
            final_error: None,
        }
    }
}

impl Change {
    /// A change with no caller yet, which is due to be queued at `now`.
    pub(super) fn new(id: ChangeId, request: Request, rules: &mut Rules, now: Instant) -> Self {
        let Request { instance, disk, goal, timeout } = request;
        Self {
            id,
            instance,
            disk,
            goal,
            timeout,
            created: now,
            phase: Phase::BackingOff(now),
            effect: Effect::None,
            callers: Callers::default(),
            tries: Tries::new(rules),
            timer: None,
        }
    }

    /// Whether a write of its own may yet take effect. Such a change outlives its callers.
    pub(super) fn outcome_unknown(&self) -> bool {
        matches!(self.phase, Phase::Sending(_) | Phase::Following(_))
            || self.effect == Effect::Unknown
    }

    /// Whether it has sent nothing that could have had an effect, so that it can be cancelled.
    pub(super) fn is_unsent(&self) -> bool {
        !self.outcome_unknown() && self.effect == Effect::None
    }

    /// Whether an error must say that the change may have happened.
    pub(super) fn may_have_happened(&self) -> bool {
        !self.is_unsent() || self.tries.shown_under_way
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.callers.want_it()
    }

    pub(super) fn needs_stopped_instance(&self) -> bool {
        matches!(&self.goal, Goal::Detach(options) if options.only_if_stopped)
    }

    /// How long the change is pursued, from its first read.
    pub(super) fn time_limit(&self, rules: &Rules) -> Duration {
        rules.tuning.follow_limit.max(self.timeout)
    }

    /// The error for a change that is not done after `waited`.
    pub(super) fn timeout_error(&self, waited: Duration) -> Error {
        let text = format!("not done after {waited:?}");
        match &self.tries.obstacle {
            // What stood in the way tells the caller more than "timeout" does.
            Some(obstacle) if !self.outcome_unknown() => obstacle.clone().with_context(text),
            Some(obstacle) => with_cloud_details(
                Error::new(ErrorKind::Timeout, format!("{text}: {}", obstacle.message())),
                obstacle,
            ),
            None => Error::new(ErrorKind::Timeout, text),
        }
    }
}
