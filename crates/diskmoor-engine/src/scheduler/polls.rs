//! Decides when an accepted write is polled.
//!
//! The cloud's [`Schedule`] is the basis. Three things change it, and none of them changes what a
//! poll has to show before a change succeeds:
//!
//! - An ordinary operation is first polled when those before it [began to end](super::history).
//! - Where polls can share a list call, concurrent ones are moved to a common tick.
//! - Where they cannot, the pause grows with the number of operations under way.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

use super::{
    history::{History, Window},
    rules::SLOW,
};
use crate::{
    messages::{BatchId, Ordinary},
    profile::{Polling, Profile},
    schedule::Schedule,
};

/// Separate polls are this far apart for each operation under way, which makes about seven a second.
const PAUSE_PER_OPERATION: Duration = Duration::from_millis(150);
/// The most that other operations can stretch a pause to.
const LONGEST_CROWDED_PAUSE: Duration = Duration::from_secs(3);

/// One accepted write that is being polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Followed {
    pub(super) accepted: Instant,
    /// How many changes the write carries.
    pub(super) shared_by: usize,
    kind: Option<Ordinary>,
    window: Option<Window>,
    /// Its age when a poll last found it running.
    last_pending: Option<Duration>,
}

impl Followed {
    /// Notes that the poll which began at `polled_at` found it running.
    pub(super) fn still_pending(self, polled_at: Instant) -> Self {
        Self { last_pending: Some(polled_at - self.accepted), ..self }
    }
}

#[derive(Debug)]
pub(super) struct Polls {
    schedule: Schedule,
    polling: Polling,
    attaches: History,
    detaches: History,
    /// The operations under way that are younger than [`SLOW`]. Hung ones slow no other for longer.
    young: BTreeSet<(Instant, BatchId)>,
    first_tick: Instant,
}

impl Polls {
    pub(super) fn new(profile: &Profile, now: Instant) -> Self {
        let (attaches, detaches, young) = Default::default();
        let (schedule, polling) = (profile.operation_polls, profile.polling);
        Self { schedule, polling, attaches, detaches, young, first_tick: now }
    }

    /// Begins to follow a write that was accepted `now`, and gives the time of its first poll.
    pub(super) fn begin(
        &mut self,
        batch: BatchId,
        shared_by: usize,
        kind: Option<Ordinary>,
        now: Instant,
    ) -> (Followed, Instant) {
        let is_adaptive = self.polling != Polling::Fixed;
        let (kind, interval) = (kind.filter(|_| is_adaptive), self.schedule.interval);
        let window = kind.and_then(|kind| self.history(kind).next_window(interval, now));
        if is_adaptive {
            self.young.insert((now, batch));
        }
        let followed = Followed { accepted: now, shared_by, kind, window, last_pending: None };
        let pause = window.map_or(self.schedule.first, |window| {
            window.early_poll.unwrap_or(window.opens + window.step)
        });
        (followed, self.among_others(&followed, now, pause, now))
    }

    /// When to poll after the poll that began at `polled_at`. The pause counts from the start of a
    /// poll, so a long poll is followed by the next at once.
    pub(super) fn next(
        &mut self,
        followed: &Followed,
        polled_at: Instant,
        now: Instant,
    ) -> Instant {
        let age = polled_at - followed.accepted;
        let pause = match followed.window {
            Some(window) if age < window.opens => window.opens + window.step - age,
            Some(window) if age < window.closes => window.step,
            _ => self.schedule.pause(age),
        };
        self.among_others(followed, polled_at, pause, now)
    }

    /// Learns from an operation that the poll which began at `polled_at` found over.
    pub(super) fn record_end(&mut self, followed: &Followed, polled_at: Instant) {
        if let Some(kind) = followed.kind {
            let Followed { window, last_pending, accepted, .. } = *followed;
            self.history(kind).record(accepted, window, last_pending, polled_at - accepted);
        }
    }

    /// The batch is no longer polled, for whatever reason.
    pub(super) fn forget(&mut self, batch: BatchId, followed: &Followed) {
        self.young.remove(&(followed.accepted, batch));
    }

    fn history(&mut self, kind: Ordinary) -> &mut History {
        match kind {
            Ordinary::Attach => &mut self.attaches,
            Ordinary::Detach => &mut self.detaches,
        }
    }

    /// The time `pause` after `from`, moved as the other operations under way call for.
    fn among_others(
        &mut self,
        followed: &Followed,
        from: Instant,
        pause: Duration,
        now: Instant,
    ) -> Instant {
        while self.young.first().is_some_and(|(accepted, _)| now - *accepted >= SLOW) {
            self.young.pop_first();
        }
        match self.polling {
            Polling::Shared if self.young.len() > 1 || now - followed.accepted >= SLOW => {
                self.nearest_tick(from + pause, now)
            }
            // A forced detach, or one from a stopped instance, may be what a failover waits for.
            Polling::Separate if followed.kind.is_some() => {
                let under_way = u32::try_from(self.young.len()).unwrap_or(u32::MAX);
                let crowded = PAUSE_PER_OPERATION.saturating_mul(under_way);
                from + pause.max(crowded.min(LONGEST_CROWDED_PAUSE))
            }
            _ => from + pause,
        }
    }

    /// The tick nearest to `time` among those after `now`.
    fn nearest_tick(&self, time: Instant, now: Instant) -> Instant {
        let interval = self.schedule.interval;
        let last_by = |time: Instant| {
            let since = (time - self.first_tick).as_nanos().checked_rem(interval.as_nanos());
            time - Duration::from_nanos(u64::try_from(since.unwrap_or(0)).unwrap_or(0))
        };
        last_by(time + interval / 2).max(last_by(now) + interval)
    }
}
