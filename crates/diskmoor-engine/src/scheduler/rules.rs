//! The fixed inputs of the scheduler: the cloud's traits, the user's tuning, its own times, and a
//! seeded source of jitter.

use std::time::Duration;

use diskmoor_core::{Error, Tuning};

use crate::{profile::Profile, schedule::pause_after};

/// A healthy attach or detach is over in less than this. Other changes stop waiting for one that
/// takes longer, wherever that is safe.
pub(super) const SLOW: Duration = Duration::from_secs(15);
/// How long a batch must have held an instance before the detaches behind it are checked.
pub(super) const CHECK_DETACHES_AFTER: Duration = Duration::from_millis(500);
/// The least time between two checks on one instance, which spares its read quota.
pub(super) const CHECK_SPACING: Duration = Duration::from_secs(1);
/// Calls that come within this time of each other are arriving together.
pub(super) const TOGETHER: Duration = Duration::from_millis(25);
/// The longest that a batch waits for more of such calls.
pub(super) const LONGEST_GATHERING: Duration = Duration::from_millis(200);
/// After a longer wait for quota than this, the reads are made again before the send.
pub(super) const READS_KEEP: Duration = Duration::from_millis(500);
/// No `only_if_stopped` detach is sent on a power reading whose request began longer ago than this.
pub(super) const POWER_READING_KEEPS: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Rules {
    pub(crate) profile: Profile,
    pub(crate) tuning: Tuning,
    pub(crate) random: fastrand::Rng,
}

impl Rules {
    pub(super) fn new_token(&mut self) -> u128 {
        self.random.u128(1..)
    }

    /// How long to pause after `error`, the last of `failures` in a row.
    pub(super) fn pause_after(&mut self, error: &Error, failures: u32) -> Duration {
        pause_after(error, failures, self.random.f64())
    }
}
