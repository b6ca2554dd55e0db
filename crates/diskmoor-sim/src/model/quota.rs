//! API quotas, as token buckets.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// The size and refill of one quota.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    size: f64,
    refill: Refill,
}

#[derive(Clone, Copy, Debug)]
enum Refill {
    PerSecond(f64),
    Every(Duration),
}

impl Bucket {
    /// Holds `burst` tokens and gains `per_second` steadily.
    pub const fn steady(burst: u32, per_second: f64) -> Self {
        Self { size: burst as f64, refill: Refill::PerSecond(per_second) }
    }

    /// Holds `size` tokens and is filled at the end of each `window`.
    pub const fn windowed(size: u32, window: Duration) -> Self {
        Self { size: size as f64, refill: Refill::Every(window) }
    }
}

/// Every quota of the account.
#[derive(Debug, Default)]
pub struct Quotas {
    /// Whether quotas are enforced. They are not by default.
    pub enabled: bool,
    levels: BTreeMap<String, Level>,
}

#[derive(Debug)]
struct Level {
    tokens: f64,
    at: Instant,
}

impl Quotas {
    /// Takes a token from the bucket called `name`, which starts full.
    ///
    /// Returns how many are left, or how long until there is one.
    pub fn take(&mut self, name: &str, bucket: Bucket) -> Result<u32, Duration> {
        self.take_many(name, bucket, 1)
    }

    /// Like [`take`](Self::take), for a request that costs `cost` tokens.
    pub fn take_many(&mut self, name: &str, bucket: Bucket, cost: u32) -> Result<u32, Duration> {
        let cost = f64::from(cost).min(bucket.size);
        if !self.enabled {
            return Ok((bucket.size - cost) as u32);
        }
        let now = Instant::now();
        let full = Level { tokens: bucket.size, at: now };
        let level = self.levels.entry(name.to_owned()).or_insert(full);
        let elapsed = now - level.at;
        let wait = match bucket.refill {
            Refill::PerSecond(rate) => {
                level.tokens = (level.tokens + elapsed.as_secs_f64() * rate).min(bucket.size);
                level.at = now;
                Duration::try_from_secs_f64((cost - level.tokens) / rate).unwrap_or_default()
            }
            Refill::Every(window) => {
                let windows = elapsed.div_duration_f64(window) as u32;
                if windows > 0 {
                    *level = Level { tokens: bucket.size, at: level.at + window * windows };
                }
                level.at + window - now
            }
        };
        if level.tokens < cost {
            return Err(wait);
        }
        level.tokens -= cost;
        Ok(level.tokens as u32)
    }
}
