//! A token bucket that mirrors one of the cloud's, and learns from being throttled.

use std::{sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{concurrency::lock, context::Class};

/// Requests do not reach the cloud as evenly as they leave, so stay a little under its rate.
const SAFETY: f64 = 0.98;
/// The part of the burst that only a detach or a power change may use.
const RESERVE: f64 = 0.1;
/// After a throttle the rate halves, down to this part of the quota.
const SLOWEST: f64 = 0.05;
/// The part of the quota that is regained in each second without a throttle.
const RECOVERY: f64 = 0.02;
/// A waiter looks again this often, since the rate changes while it sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Bucket {
    level: Mutex<Level>,
    /// One first-come queue for each class.
    queues: [tokio::sync::Mutex<()>; Class::COUNT],
    /// The heads of the attach and question queues take turns, so neither starves the other.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
struct Level {
    /// Burst and refill per second; `None` when pacing is off.
    size: Option<(f64, f64)>,
    tokens: f64,
    /// The part of the refill rate in use.
    speed: f64,
    updated: Instant,
    slowed: Option<Instant>,
    closed_until: Instant,
}

impl Bucket {
    pub(crate) fn new(size: Option<(f64, f64)>) -> Self {
        let size = size.map(|(burst, rate)| (burst.max(1.0), rate * SAFETY));
        let now = Instant::now();
        let tokens = size.map_or(0.0, |(burst, _)| burst);
        let level =
            Level { size, tokens, speed: 1.0, updated: now, slowed: None, closed_until: now };
        Self { level: Mutex::new(level), queues: Default::default(), turn: Default::default() }
    }

    /// Waits for `units` tokens and takes them.
    pub(crate) async fn take(&self, units: f64, class: Class) {
        let _head_of_queue = self.queues[class as usize].lock().await;
        let _turn = if class.is_urgent() { None } else { Some(self.turn.lock().await) };
        loop {
            let wait = lock(&self.level).take(units, class);
            let Some(wait) = wait else { return };
            sleep(wait.min(LONGEST_SLEEP)).await;
        }
    }

    /// Empties this bucket and slows it down. A throttle shows that other clients use the quota too.
    pub(crate) fn throttled(&self, retry_after: Option<Duration>) {
        let mut level = lock(&self.level);
        let now = level.refill();
        level.tokens = level.tokens.min(0.0);
        // Requests that were in flight together are throttled together, and count once.
        if level.slowed.is_none_or(|at| now - at >= Duration::from_secs(1)) {
            level.speed = (level.speed / 2.0).max(SLOWEST);
            level.slowed = Some(now);
        }
        if let Some(delay) = retry_after {
            level.closed_until = level.closed_until.max(now + delay);
        }
    }

    /// Whether a new bucket would behave the same.
    pub(crate) fn is_idle(&self) -> bool {
        let mut level = lock(&self.level);
        let now = level.refill();
        level.closed_until <= now
            && level.size.is_none_or(|(burst, _)| level.tokens >= burst && level.speed >= 1.0)
    }
}

impl Level {
    fn refill(&mut self) -> Instant {
        let now = Instant::now();
        let seconds = (now - self.updated).as_secs_f64();
        self.updated = now;
        if let Some((burst, rate)) = self.size {
            self.tokens = (self.tokens + seconds * rate * self.speed).min(burst);
            self.speed = (self.speed + seconds * RECOVERY).min(1.0);
        }
        now
    }

    /// Takes the tokens, or says how long to wait for them.
    fn take(&mut self, units: f64, class: Class) -> Option<Duration> {
        let now = self.refill();
        if self.closed_until > now {
            return Some(self.closed_until - now);
        }
        let (burst, rate) = self.size?;
        let reserve = if class.is_urgent() { 0.0 } else { (burst * RESERVE).floor() };
        // A charge above the burst waits for a full bucket and leaves a debt.
        let missing = (units + reserve).min(burst) - self.tokens;
        if missing <= 0.0 {
            self.tokens -= units;
            return None;
        }
        let wait = Duration::try_from_secs_f64(missing / (rate * self.speed));
        Some(wait.unwrap_or(LONGEST_SLEEP).max(Duration::from_millis(1)))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    async fn seconds_behind_a_flood_of_questions(class: Class) -> f64 {
        let bucket = Arc::new(Bucket::new(Some((20.0, 10.0))));
        for _ in 0..1000 {
            let bucket = Arc::clone(&bucket);
            tokio::spawn(async move { bucket.take(1.0, Class::Question).await });
        }
        sleep(Duration::from_secs(1)).await;
        let began = Instant::now();
        bucket.take(1.0, class).await;
        bucket.take(1.0, class).await;
        began.elapsed().as_secs_f64()
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_questions_delays_no_detach_and_starves_no_attach() {
        assert_eq!(seconds_behind_a_flood_of_questions(Class::Detach).await, 0.0);
        assert!(seconds_behind_a_flood_of_questions(Class::Attach).await < 0.5);
        assert!(seconds_behind_a_flood_of_questions(Class::Question).await > 90.0);
    }
}
