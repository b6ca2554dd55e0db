//! Learns when one kind of operation tends to end.
//!
//! A poll does not show when an operation ended, only that it was after one poll and by the next.

use std::{collections::VecDeque, time::Duration};

use super::rules::SLOW;

/// How many of the latest operations count.
const KEPT: usize = 16;
/// With fewer than this, nothing is assumed.
const ENOUGH: usize = 8;
/// Operations that end within this time of each other are steady.
const STEADY: Duration = Duration::from_secs(2);
/// The longest pause between polls while a steady operation is due.
const CLOSE_POLLS: Duration = Duration::from_millis(333);
/// After this many operations in a row that were over at their first poll, the cloud may have
/// become faster, and the next one gets an early poll to find out.
const DOUBT_AFTER: u32 = 2;

/// An operation ended when it was older than `after`, and no older than `by`.
#[derive(Clone, Copy, Debug)]
struct Ending {
    after: Duration,
    by: Duration,
}

#[derive(Debug, Default)]
pub(super) struct History {
    endings: VecDeque<Ending>,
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
    pub(super) fn next_window(&mut self, interval: Duration) -> Option<Window> {
        if self.endings.len() < ENOUGH {
            return None;
        }
        let earliest = self.endings.iter().map(|ending| ending.after).min()?;
        let mut ends: Vec<_> = self.endings.iter().map(|ending| ending.by).collect();
        ends.sort_unstable();
        // The slowest quarter is left out, so that one operation which hung changes nothing.
        let closes = *ends.get(ends.len() * 3 / 4)?;
        let width = closes.saturating_sub(earliest);
        let (opens, step) = if width <= STEADY {
            (earliest, interval.min(CLOSE_POLLS))
        } else {
            // Where times are scattered, the next may well be shorter than any so far.
            (earliest.saturating_sub(width * 2 / ends.len() as u32), interval)
        };
        let opens = opens.min(SLOW);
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
        window: Option<Window>,
        last_pending: Option<Duration>,
        by: Duration,
    ) {
        let opens = window.map_or(Duration::ZERO, |window| window.opens);
        if by < opens {
            *self = Self::default();
            return;
        }
        // With no poll inside the window, there is no evidence that it should move.
        let seen_inside = last_pending.filter(|age| *age >= opens);
        self.over_at_first_poll = match (window, seen_inside) {
            (Some(_), None) => self.over_at_first_poll + 1,
            _ => 0,
        };
        if self.endings.len() == KEPT {
            self.endings.pop_front();
        }
        self.endings.push_back(Ending { after: seen_inside.unwrap_or(opens), by });
    }
}
