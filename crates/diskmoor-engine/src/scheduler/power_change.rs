//! One wanted power-off or power-on, and what it does after each report.
//!
//! ```text
//!            ┌───────────────── must wait, failed, or over ──────────────────┐
//!            ▼                                                               │
//! Queued ─► Reading ─► WaitingForQuota ─► Rereading ─────► Sending ─► Polling
//!            │                            if the wait was long,
//!            ▼ at the goal, or refused    or the instance's ID is a name
//!           exit
//! ```
//!
//! Only a read leads to success. An operation that is polled can only show a failure sooner.

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind, InstanceId, PowerState, Presence, Result};
use tokio::time::Instant;

use super::{
    change::Callers,
    rules::{POWER_READING_KEEPS, READS_KEEP, Rules, SLOW},
};
use crate::{
    driver::Progress,
    errors::{instance_not_found, is_not_now, task_lost, with_cloud_details},
    goal::PowerGoal,
    messages::{ChangeId, PowerReading, PowerReport, PowerRequest, PowerWork},
    schedule::FOREVER,
};

/// An operation can outlast the change that it makes, so the instance is read this often beside it.
pub(crate) const READ_BESIDE_POLLS: Duration = Duration::from_secs(10);

/// The report that a power change waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Queued,
    Reading,
    WaitingForQuota {
        since: Instant,
    },
    /// The last read before the send.
    Rereading,
    Sending,
    Polling,
}

/// What its latest write has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Write {
    /// There was none, or it is known to have changed nothing.
    None,
    /// Its reply was lost at this time, or its operation failed halfway.
    InDoubt(Instant),
    /// Its operation is running.
    Followed { accepted: Instant, last_read: Instant },
    /// The cloud accepted it, and by this time there was nothing more to poll.
    Accepted(Instant),
}

pub(super) enum PowerStep {
    Work(PowerWork),
    End(Result<Presence<PowerState>>),
}

#[derive(Debug)]
pub(super) struct PowerChange {
    pub(super) id: ChangeId,
    pub(super) instance: InstanceId,
    pub(super) goal: PowerGoal,
    pub(super) created: Instant,
    pub(super) callers: Callers,
    /// Until this time, it is a power-off that the instance's attaches and detaches wait for.
    pub(super) first_until: Option<Instant>,
    timeout: Duration,
    stage: Stage,
    write: Write,
    /// A write before the latest one may have taken effect.
    earlier_in_doubt: bool,
    /// The machine that the first read showed. No other is stopped.
    pub(super) machine: Option<String>,
    token: u128,
    /// The failures that count towards `max_attempts`.
    counted_failures: u32,
    /// All failures, which set the length of the back-off.
    all_failures: u32,
    /// The cloud last showed this change as under way, whoever sent it.
    shown_under_way: bool,
    /// Why it has not finished yet, for the error that a caller gets at its deadline.
    obstacle: Option<Error>,
    /// Set once it may send no more writes. If a read shows that it needs one, this is its result.
    final_error: Option<Error>,
}

impl PowerChange {
    pub(super) fn new(
        id: ChangeId,
        request: PowerRequest,
        rules: &mut Rules,
        now: Instant,
    ) -> Self {
        let PowerRequest { instance, goal, timeout } = request;
        Self {
            id,
            instance,
            goal,
            created: now,
            callers: Callers::default(),
            first_until: goal.is_off().then(|| now + SLOW),
            timeout,
            stage: Stage::Queued,
            write: Write::None,
            earlier_in_doubt: false,
            machine: None,
            token: rules.new_token(),
            counted_failures: 0,
            all_failures: 0,
            shown_under_way: false,
            obstacle: None,
            final_error: None,
        }
    }

    /// Its name in metrics.
    pub(super) fn name(&self) -> &'static str {
        if self.goal.is_off() { "power_off" } else { "power_on" }
    }

    pub(super) fn is_sending(&self) -> bool {
        self.stage == Stage::Sending
    }

    /// Whether a write of its own may yet take effect. Such a change outlives its callers.
    pub(super) fn outcome_unknown(&self) -> bool {
        self.is_sending() || self.write != Write::None
    }

    pub(super) fn may_have_happened(&self) -> bool {
        self.outcome_unknown() || self.shown_under_way
    }

    pub(super) fn time_limit(&self, rules: &Rules) -> Duration {
        rules.tuning.follow_limit.max(self.timeout)
    }

    /// The error for a change that is not done after `waited`.
    pub(super) fn timeout_error(&self, waited: Duration) -> Error {
        let text = match (self.may_have_happened(), self.goal.is_off()) {
            (true, true) => format!(
                "the cloud has not confirmed the stop after {waited:?}, so the instance may still write"
            ),
            (true, false) => format!("the cloud has not confirmed the start after {waited:?}"),
            (false, _) => format!("not done after {waited:?}"),
        };
        match &self.obstacle {
            Some(obstacle) if !self.may_have_happened() => obstacle.clone().with_context(text),
            Some(obstacle) => with_cloud_details(
                Error::new(ErrorKind::Timeout, format!("{text}: {}", obstacle.message())),
                obstacle,
            ),
            None => Error::new(ErrorKind::Timeout, text),
        }
    }

    /// Leaves the queue for its first read. False if it has left already.
    pub(super) fn start(&mut self) -> bool {
        let is_queued = self.stage == Stage::Queued;
        if is_queued {
            self.stage = Stage::Reading;
            self.callers.cover();
        }
        is_queued
    }

    /// Begins again after a success, for the callers that came after its last read had begun.
    pub(super) fn restart(&mut self, rules: &mut Rules, now: Instant) -> PowerWork {
        (self.write, self.earlier_in_doubt, self.token) = (Write::None, false, rules.new_token());
        (self.shown_under_way, self.obstacle, self.final_error) = (false, None, None);
        self.read_at(now)
    }

    /// `missed` is the earlier power change of ours that a read in `report` may have missed.
    pub(super) fn after(
        &mut self,
        report: PowerReport,
        missed: Option<PowerState>,
        rules: &mut Rules,
        now: Instant,
    ) -> PowerStep {
        match (self.stage, report) {
            (Stage::Reading | Stage::Rereading, PowerReport::Read(Ok(read))) => {
                self.after_read(read, missed, rules, now)
            }
            (Stage::Reading | Stage::Rereading, PowerReport::Read(Err(error))) => {
                self.after_failed_read(error, rules, now)
            }
            (Stage::WaitingForQuota { since }, PowerReport::QuotaGranted) => {
                if self.machine.is_none() && now - since <= READS_KEEP {
                    return self.send();
                }
                let work = self.read_at(now);
                self.stage = Stage::Rereading;
                PowerStep::Work(work)
            }
            (Stage::Sending, PowerReport::Sent(sent)) => {
                PowerStep::Work(self.after_send(sent, rules, now))
            }
            (Stage::Polling, PowerReport::Polled(progress)) => {
                PowerStep::Work(self.after_poll(progress, rules, now))
            }
            _ => PowerStep::End(Err(task_lost())),
        }
    }

    fn after_read(
        &mut self,
        read: PowerReading,
        missed: Option<PowerState>,
        rules: &mut Rules,
        now: Instant,
    ) -> PowerStep {
        let (is_off, under_way) = (self.goal.is_off(), self.goal.state_under_way());
        let refuse = |kind, text: &str| PowerStep::End(Err(Error::new(kind, text)));
        let power = match read.power {
            Presence::Present(power) => power,
            Presence::Gone if is_off => return PowerStep::End(Ok(Presence::Gone)),
            Presence::Gone => {
                (self.write, self.shown_under_way) = (Write::None, false);
                return PowerStep::End(Err(instance_not_found()));
            }
        };
        let is_at_goal = power == if is_off { PowerState::Stopped } else { PowerState::Running };
        if is_at_goal && missed.is_none_or(|change| change == under_way) {
            return PowerStep::End(Ok(read.power));
        }
        if let Some(machine) = read.machine.filter(|_| is_off)
            && *self.machine.get_or_insert_with(|| machine.clone()) != machine
        {
            return refuse(
                ErrorKind::Conflict,
                "a new machine has taken the instance's name, and is left alone",
            );
        }
        self.shown_under_way =
            power == under_way || read.refusal.as_ref().is_some_and(Error::may_have_happened);
        if let Write::Followed { accepted, .. } = self.write {
            self.write = Write::Followed { accepted, last_read: now };
            self.note_power(power);
            return PowerStep::Work(self.poll_at(now));
        }
        let may_be_stale = is_at_goal
            || matches!(self.write, Write::InDoubt(at) | Write::Accepted(at)
                if read.began < at + rules.profile.stale_window);
        if may_be_stale || power == under_way || power == PowerState::Stopping {
            self.note_power(power);
            return self.wait(rules, now);
        }
        match (power, self.final_error.take(), read.refusal) {
            (_, Some(error), _) => PowerStep::End(Err(error)),
            (PowerState::Suspended, ..) if !is_off => refuse(
                ErrorKind::Conflict,
                "it is suspended, and would resume with its mounts; resume it with the cloud's own tools",
            ),
            (PowerState::Unknown, ..) if !is_off => {
                refuse(ErrorKind::Unavailable, "the cloud cannot tell its power")
            }
            (.., Some(refusal)) if refusal.is_retryable() => {
                self.obstacle = Some(refusal);
                self.wait(rules, now)
            }
            (.., Some(refusal)) => PowerStep::End(Err(refusal)),
            _ => self.needs_write(power, now - read.began, rules, now),
        }
    }

    /// The read, which is `age` old, shows nothing under way and nothing against a write.
    fn needs_write(
        &mut self,
        power: PowerState,
        age: Duration,
        rules: &mut Rules,
        now: Instant,
    ) -> PowerStep {
        if let Write::Accepted(at) = self.write {
            let text =
                format!("the cloud accepted the request, but the instance's power is {power}");
            let error = Error::new(ErrorKind::Other, text).with_retryable(true);
            (self.write, self.token) = (Write::InDoubt(at), rules.new_token());
            return PowerStep::Work(self.after_failure(error, rules, now));
        }
        match self.stage {
            _ if !self.is_wanted() => self.send(),
            Stage::Rereading if self.machine.is_some() && age > POWER_READING_KEEPS => {
                let text = format!(
                    "the cloud took more than {POWER_READING_KEEPS:?} to say which machine has the instance's name"
                );
                PowerStep::Work(self.after_failure(
                    Error::new(ErrorKind::Timeout, text),
                    rules,
                    now,
                ))
            }
            Stage::Rereading => self.send(),
            _ => {
                self.stage = Stage::WaitingForQuota { since: now };
                PowerStep::Work(PowerWork::WaitForQuota)
            }
        }
    }

    /// Nothing is sent, or sent again, for a caller that has left: its reason may no longer hold.
    fn send(&mut self) -> PowerStep {
        if !self.is_wanted() {
            let text = "the change was cancelled: its caller left or the opposite call came, and the cloud does not show it";
            return PowerStep::End(Err(Error::new(ErrorKind::Conflict, text)));
        }
        self.stage = Stage::Sending;
        PowerStep::Work(PowerWork::Send(self.token))
    }

    /// The driver has retried the read already, so only an unknown outcome or a throttle is a
    /// reason to read again.
    fn after_failed_read(&mut self, error: Error, rules: &mut Rules, now: Instant) -> PowerStep {
        if let Write::Followed { accepted, .. } = self.write {
            (self.write, self.obstacle) =
                (Write::Followed { accepted, last_read: now }, Some(error));
            return PowerStep::Work(self.poll_at(now));
        }
        let has_reason = self.outcome_unknown() || error.kind() == ErrorKind::Throttled;
        if self.final_error.is_some() || !(error.is_retryable() && has_reason) {
            return PowerStep::End(Err(self.final_error.take().unwrap_or(error)));
        }
        PowerStep::Work(self.after_failure(error, rules, now))
    }

    fn after_send(&mut self, sent: Result<bool>, rules: &mut Rules, now: Instant) -> PowerWork {
        match sent {
            Ok(has_operation) => {
                (self.first_until, self.obstacle) = (None, None);
                self.earlier_in_doubt = self.write != Write::None;
                if has_operation {
                    self.write = Write::Followed { accepted: now, last_read: now };
                    return self.poll_at(now + rules.profile.operation_polls.first);
                }
                self.write = Write::Accepted(now);
                self.read_at(now + rules.profile.state_polls.first)
            }
            Err(error) => {
                if error.may_have_happened() {
                    self.write = Write::InDoubt(now);
                } else if self.write == Write::None {
                    self.token = rules.new_token();
                }
                // The cloud is busy with something else, which the other changes need not wait for.
                self.first_until.take_if(|_| error.kind() == ErrorKind::Conflict);
                self.after_failure(error, rules, now)
            }
        }
    }

    fn after_poll(
        &mut self,
        progress: Result<Progress>,
        rules: &mut Rules,
        now: Instant,
    ) -> PowerWork {
        let Write::Followed { accepted, last_read } = self.write else { return self.read_at(now) };
        let usual = rules.profile.operation_polls.pause(now - accepted);
        let pause = match progress {
            Ok(Progress::Pending) => usual,
            Ok(Progress::PendingFor(delay)) => usual.max(delay.min(FOREVER)),
            // A failed poll says nothing about the operation.
            Err(error) if error.is_retryable() => usual.max(rules.pause_after(&error, 1)),
            Ok(Progress::Failed(error)) => {
                let in_doubt = self.earlier_in_doubt || error.may_have_happened();
                self.write = if in_doubt { Write::InDoubt(now) } else { Write::None };
                // The cloud would answer the old token with the same failed operation.
                self.token = rules.new_token();
                if !error.is_retryable() {
                    self.final_error = Some(error.clone());
                } else if self.goal.is_off() && error.kind() == ErrorKind::Conflict {
                    // A stream of our own attaches could otherwise keep the instance busy for ever.
                    self.first_until = Some(now + SLOW);
                }
                return self.after_failure(error, rules, now);
            }
            _ => {
                self.write = Write::Accepted(now);
                return self.read_at(now);
            }
        };
        let read_at = last_read + READ_BESIDE_POLLS;
        if read_at <= now + pause { self.read_at(read_at) } else { self.poll_at(now + pause) }
    }

    /// Even a final failure is followed by one more read, which may show that the instance is at
    /// the goal anyway.
    fn after_failure(&mut self, error: Error, rules: &mut Rules, now: Instant) -> PowerWork {
        self.counted_failures += u32::from(!(is_not_now(&error) && self.is_wanted()));
        self.all_failures += 1;
        let is_final = !error.is_retryable() && !error.may_have_happened();
        let pause =
            if is_final { Duration::ZERO } else { rules.pause_after(&error, self.all_failures) };
        if is_final || self.counted_failures >= rules.tuning.max_attempts {
            self.final_error = Some(error.clone());
        }
        self.obstacle = Some(error);
        self.read_at(now + pause)
    }

    fn wait(&mut self, rules: &Rules, now: Instant) -> PowerStep {
        self.first_until = None;
        PowerStep::Work(self.read_at(now + rules.profile.state_polls.pause(now - self.created)))
    }

    fn note_power(&mut self, power: PowerState) {
        self.obstacle = Some(Error::new(ErrorKind::Timeout, format!("its power is {power}")));
    }

    fn read_at(&mut self, time: Instant) -> PowerWork {
        self.stage = Stage::Reading;
        self.callers.cover();
        PowerWork::Read(time)
    }

    fn poll_at(&mut self, time: Instant) -> PowerWork {
        self.stage = Stage::Polling;
        PowerWork::Poll(time)
    }

    fn is_wanted(&self) -> bool {
        self.callers.want_it()
    }
}
