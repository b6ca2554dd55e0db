//! When to poll, and how long to back off.

use std::time::Duration;

use diskmoor_core::Error;

/// Every duration from a user or a cloud is capped at this, so that adding it cannot overflow.
pub(crate) const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);
/// The longest pause between two tries, unless the cloud asks for a longer one.
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

/// Polls at an even pace while a change is young, since the mean delay that polling adds is half
/// the interval, and then slows down to spare the quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The pause before the first poll.
    pub first: Duration,
    /// The pause between polls at first.
    pub interval: Duration,
    /// The age from which the pause grows.
    pub slow_after: Duration,
    /// The longest pause, reached at twice that age.
    pub slow_interval: Duration,
}

impl Schedule {
    /// Polls every `interval` for 15 seconds, and in the end an eighth as often.
    pub const fn every(interval: Duration) -> Self {
        Self {
            first: interval,
            interval,
            slow_after: Duration::from_secs(15),
            slow_interval: interval.saturating_mul(8),
        }
    }

    /// For a poll that waits at the server: at once, with a short pause in case it returns early.
    pub const fn long_poll() -> Self {
        Self { first: Duration::ZERO, ..Self::every(Duration::from_millis(250)) }
    }

    /// The pause after a poll, for a wait of this `age`.
    pub(crate) fn pause(&self, age: Duration) -> Duration {
        let Some(overdue) = age.checked_sub(self.slow_after) else { return self.interval };
        if overdue >= self.slow_after {
            return self.slow_interval;
        }
        let growth = self.slow_interval.saturating_sub(self.interval);
        self.interval + growth.mul_f64(overdue.div_duration_f64(self.slow_after))
    }
}

/// The pause after `error`, the last of `failures` in a row. `jitter` is from 0 to 1.
pub(crate) fn pause_after(error: &Error, failures: u32, jitter: f64) -> Duration {
    let asked_for = error.retry_after().unwrap_or_default().min(FOREVER);
    backoff(failures, LONGEST_BACKOFF, jitter).max(asked_for)
}

/// The pause after `failures` failures in a row: 0.2 s, doubling up to `cap`, less up to half by
/// `jitter` (0 to 1), so that clients that failed together do not return together.
fn backoff(failures: u32, cap: Duration, jitter: f64) -> Duration {
    let doublings = failures.saturating_sub(1).min(16);
    (Duration::from_millis(200) * (1 << doublings)).min(cap).mul_f64(1.0 - jitter / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polls_slow_down_between_one_and_two_times_the_age() {
        let schedule = Schedule::every(Duration::from_millis(500));
        let pause = |age| schedule.pause(Duration::from_millis(age)).as_millis();
        assert_eq!([0, 15_000, 22_500, 30_000, 900_000].map(pause), [500, 500, 2250, 4000, 4000]);
    }

    #[test]
    fn backoff_doubles_up_to_its_cap_and_jitter_only_shortens_it() {
        let cap = Duration::from_secs(5);
        let pause = |failures| backoff(failures, cap, 0.0).as_millis();
        assert_eq!([1, 2, 3, 6, u32::MAX].map(pause), [200, 400, 800, 5000, 5000]);
        assert_eq!(backoff(1, cap, 1.0).as_millis(), 100);
    }
}
