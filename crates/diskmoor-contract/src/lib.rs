//! The diskmoor contract as a test suite that any provider can run.
//!
//! Implement [`Rig`], which stages one case on your back end, and hand it to a [`Suite`] in a test
//! with `harness = false`. Only four methods are required. A case that needs another one is
//! skipped, with the reason. [`cases`] runs the same cases without a test harness.

mod case;
mod cases;
pub mod memory;
mod outcome;
mod results;
mod rig;
mod staging;
mod suite;

pub use case::Case;
pub use cases::cases;
pub use outcome::{Outcome, Step, Stop, fail, skip};
pub use rig::Rig;
pub use staging::{Condition, Fault, Record, Setup, Traffic};
pub use suite::Suite;

/// Locks `mutex`. No critical section here can be left half done, so poison means nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
