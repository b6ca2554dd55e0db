//! The time of day that the simulated cloud shows.

use std::time::{Instant, SystemTime};

/// The wall clock, plus however far a paused Tokio clock has run ahead of the real one.
pub(crate) fn time_of_day() -> SystemTime {
    let tokio_now = tokio::time::Instant::now().into_std();
    SystemTime::now() + tokio_now.saturating_duration_since(Instant::now())
}
