//! Learns when one kind of operation tends to end.
//!
//! A poll does not show when an operation ended, only that it was after one poll and by the next.

use std::time::Duration;

use tokio::time::Instant;

use super::rules::SLOW;

/// How many operations count. They are the last to have been accepted, because the last to end in
/// a burst are its slowest.
const KEPT: usize = 16;
/// What a cloud did longer ago than this says nothing about now.
const FORGET_AFTER: Duration = Duration::from_secs(3600);
/// The first poll is never put off for longer. Kubernetes' attacher gives up after 15 seconds.
const LATEST_OPENING: Duration = Duration::from_secs(10);
/// With fewer than this, nothing is assumed.
const ENOUGH: usize = 8;
/// Operations that end within this time of each other are steady.
const STEADY: Duration = Duration::from_secs(2);
/// The longest pause between polls while a steady operation is due.
const CLOSE_POLLS: Duration = Duration::from_millis(380);
/// After this many operations in a row that were over at their first poll, the cloud may have
/// become faster, and the next one gets an early poll to find out.
const DOUBT_AFTER: u32 = 2;

/// An operation ended when it was older than `after`, and no older than `by`.
#[derive(Clone, Copy, Debug)]
struct Ending {
    accepted: Instant,
    after: Duration,
    by: Duration,
}

#[derive(Debug, Default)]
pub(super) struct History {
    /// In the order in which they were accepted.
    endings: Vec<Ending>,
    over_at_first_poll: u32,
}

/// The ages between which the next operation is expected to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Window {
    pub(super) opens: Duration,
    pub(super) closes: Duration,
    /// The pause between polls inside it.
    pub(super) step: Duration,
    /// The age for a poll before it opens, which tests whether it still holds.
    pub(super) early_poll: Option<Duration>,
}

impl History {
    /// The window for an operation that has just been accepted, if enough is known. `interval` is
    /// the cloud's usual pause between polls.
    pub(super) fn next_window(&mut self, interval: Duration, now: Instant) -> Option<Window> {
        self.endings.retain(|ending| now - ending.accepted < FORGET_AFTER);
        if self.endings.len() < ENOUGH {
            return None;
        }
        let earliest = self.endings.iter().map(|ending| ending.after).min()?;
        let mut ends: Vec<_> = self.endings.iter().map(|ending| ending.by).collect();
        ends.sort_unstable();
        // The slowest quarter is left out, so that a straggler changes nothing.
        let closes = *ends.get(ends.len() * 3 / 4)?;
        let width = closes.saturating_sub(earliest);
        let (opens, step) = if width <= STEADY {
            (earliest, interval.min(CLOSE_POLLS))
        } else {
            // Where times are scattered, the next may well be shorter than any so far.
            (earliest.saturating_sub(width * 2 / ends.len() as u32), interval)
        };
        let opens = opens.min(LATEST_OPENING);
        let is_doubted = self.over_at_first_poll >= DOUBT_AFTER;
        if is_doubted {
            self.over_at_first_poll = 0;
        }
        let early_poll = opens.checked_sub(step).filter(|age| is_doubted && *age >= step);
        Some(Window { opens, closes, step, early_poll })
    }

    /// Records an operation that a poll found over at the age `by`. `last_pending` is the age at
    /// which a poll last found it running, and `window` the one that it was polled by.
    pub(super) fn record(
        &mut self,
        accepted: Instant,
        window: Option<Window>,
        last_pending: Option<Duration>,
        by: Duration,
    ) {
        let opens = window.map_or(Duration::ZERO, |window| window.opens);
        if by < opens {
            *self = Self::default();
            return;
        }
        // Operations that hung in one zone must not put off the polls of all the others.
        if by >= SLOW {
            return;
        }
        // With no poll inside the window, there is no evidence that it should move.
        let seen_inside = last_pending.filter(|age| *age >= opens);
        self.over_at_first_poll = match (window, seen_inside) {
            (Some(_), None) => self.over_at_first_poll + 1,
            _ => 0,
        };
        let place = self.endings.partition_point(|ending| ending.accepted <= accepted);
        self.endings.insert(place, Ending { accepted, after: seen_inside.unwrap_or(opens), by });
        if self.endings.len() > KEPT {
            self.endings.remove(0);
        }
    }
}
