//! Decides, after each read and each write, whether a change ends or tries again, and when.

use std::time::Duration;

use diskmoor_core::{AttachState, Error, ErrorKind};
use tokio::time::Instant;

use super::{
    change::{Change, Effect},
    rules::Rules,
};
use crate::{
    errors::{affects_every_request, is_not_now, with_cloud_details},
    messages::ChangeResult,
};

/// A change can need this many writes that only prepare for it, such as adding a controller.
const PREPARING_WRITES: u32 = 4;

pub(super) enum Next {
    /// Queue again after this pause. Every try begins with a read.
    Retry(Duration),
    End(ChangeResult),
}

const AT_ONCE: Next = Next::Retry(Duration::ZERO);

/// How a write ended, if not in proven success.
#[derive(Clone, Debug)]
pub(super) enum WriteEnd {
    /// It is over, and only a read can tell the result.
    Unproven,
    /// It is an attach that was accepted at this time, and has hung.
    Hung(Instant),
    /// It has withdrawn a hung attach.
    Withdrawn,
    /// The cloud refused it, or we lost track of it. The error says which.
    RefusedOrLost(Error),
    /// It went out without this change, which needs a write of its own.
    LeftOut,
    /// The cloud accepted it, and then its operation failed.
    Failed(Error),
}

impl Change {
    pub(super) fn after_refusal(&mut self, error: Error) -> Next {
        self.tries.shown_under_way = false;
        Next::End(Err(match &self.tries.last_write_error {
            Some(write_error) => with_cloud_details(error, write_error),
            None => error,
        }))
    }

    /// The driver has retried the read already, so only an unknown outcome or a throttle is a
    /// reason to read again.
    pub(super) fn after_failed_read(&mut self, error: Error, rules: &mut Rules) -> Next {
        if let Some(final_error) = self.tries.final_error.take() {
            return Next::End(Err(final_error));
        }
        let has_reason = self.outcome_unknown() || error.kind() == ErrorKind::Throttled;
        let pause = self.count_failure(&error, rules);
        if error.is_retryable() && has_reason && !self.is_out_of_tries(rules) {
            Next::Retry(pause)
        } else {
            Next::End(Err(error))
        }
    }

    pub(super) fn after_obstacle(&mut self, error: Error, rules: &Rules, now: Instant) -> Next {
        self.tries.shown_under_way = false;
        self.tries.obstacle = Some(error.clone());
        // Nothing is under way, so a change that nobody wants has no reason to wait for long.
        self.tries.counted_failures += u32::from(!self.is_wanted());
        if self.is_out_of_tries(rules) { Next::End(Err(error)) } else { self.wait(rules, now) }
    }

    /// A read has shown the disk in the state `shown`, or looked stale.
    pub(super) fn after_work_under_way(
        &mut self,
        shown: Option<AttachState>,
        rules: &Rules,
        now: Instant,
    ) -> Next {
        self.tries.shown_under_way = shown == Some(self.goal.state_under_way());
        self.tries.obstacle = None;
        let since = self.tries.attaching_since.unwrap_or(now);
        self.tries.attaching_since = (shown == Some(AttachState::Attaching)).then_some(since);
        self.wait(rules, now)
    }

    /// `shared_by` changes were in the write. This one has left its batch already.
    pub(super) fn after_write(
        &mut self,
        end: WriteEnd,
        shared_by: usize,
        rules: &mut Rules,
    ) -> Next {
        self.tries.shown_under_way = matches!(end, WriteEnd::Hung(_));
        let failed = matches!(end, WriteEnd::RefusedOrLost(_) | WriteEnd::Failed(_));
        // After a withdrawal that failed, the attach is still hung.
        if !(self.tries.withdrawing && failed) {
            self.tries.attaching_since = None;
        }
        match end {
            WriteEnd::Unproven => self.after_unproven_write(rules),
            WriteEnd::Hung(since) => {
                self.effect = Effect::Unknown;
                self.tries.attaching_since = Some(since);
                AT_ONCE
            }
            WriteEnd::Withdrawn => {
                self.effect = Effect::None;
                let error = Error::new(ErrorKind::Timeout, "the attach hung, and was withdrawn");
                self.after_failed_write(error, 1, rules)
            }
            WriteEnd::RefusedOrLost(error) => self.after_failed_write(error, shared_by, rules),
            WriteEnd::LeftOut if self.outcome_unknown() || self.is_wanted() => AT_ONCE,
            WriteEnd::LeftOut => {
                let text = "the change was cancelled before it was sent";
                Next::End(Err(Error::new(ErrorKind::Conflict, text)))
            }
            WriteEnd::Failed(error) => {
                // The cloud would answer the old token with the same failed operation.
                self.tries.token = rules.new_token();
                // It may have done part of its work, but it is over, and would only fail again.
                if shared_by == 1 && !error.is_retryable() {
                    self.tries.final_error = Some(error.clone());
                }
                self.after_failed_write(error, shared_by, rules)
            }
        }
    }

    fn after_unproven_write(&mut self, rules: &mut Rules) -> Next {
        self.effect = Effect::Unknown;
        self.tries.token = rules.new_token();
        self.tries.unproven_writes += 1;
        let writes = self.tries.unproven_writes;
        let error = Error::new(ErrorKind::Other, "the cloud ended each write without effect");
        if writes >= rules.tuning.max_attempts.saturating_add(PREPARING_WRITES) {
            self.tries.final_error = Some(error.clone().with_retryable(true));
        }
        if writes <= 2 { AT_ONCE } else { Next::Retry(rules.pause_after(&error, writes - 2)) }
    }

    /// Even a write that cannot be retried is followed by one more read, which may show that the
    /// change is done anyway, or name the disk's holder.
    fn after_failed_write(&mut self, error: Error, shared_by: usize, rules: &mut Rules) -> Next {
        if error.may_have_happened() {
            self.effect = Effect::Unknown;
        }
        if !self.outcome_unknown() {
            self.tries.token = rules.new_token();
            if !self.is_wanted() {
                return Next::End(Err(error));
            }
        }
        if shared_by > 1 && !affects_every_request(&error) {
            // Any one of the changes may be the cause, so they are tried again in halves. They do
            // not pause, because jitter would scatter them over more writes.
            self.tries.batch_limit = shared_by / 2;
            return AT_ONCE;
        }
        let pause = self.count_failure(&error, rules);
        self.tries.last_write_error = Some(error.clone());
        let is_final = !error.is_retryable() && !error.may_have_happened();
        // The read that comes next waits for the new login, so the first 401 needs no pause.
        let needs_login =
            error.kind() == ErrorKind::Unauthenticated && self.tries.all_failures == 1;
        if is_final || self.is_out_of_tries(rules) {
            self.tries.final_error = Some(error);
        }
        if is_final || needs_login { AT_ONCE } else { Next::Retry(pause) }
    }

    fn wait(&self, rules: &Rules, now: Instant) -> Next {
        Next::Retry(rules.profile.state_polls.pause(now - self.tries.began.unwrap_or(now)))
    }

    /// Counts a failure, and says how long to back off.
    fn count_failure(&mut self, error: &Error, rules: &mut Rules) -> Duration {
        self.tries.counted_failures += u32::from(!(is_not_now(error) && self.is_wanted()));
        self.tries.all_failures += 1;
        self.tries.obstacle = Some(error.clone());
        rules.pause_after(error, self.tries.all_failures)
    }

    fn is_out_of_tries(&self, rules: &Rules) -> bool {
        self.tries.counted_failures >= rules.tuning.max_attempts
    }
}
