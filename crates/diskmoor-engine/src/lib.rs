//! What every diskmoor provider shares. Internal: pinned with `=`, and outside the API promise.

#![allow(dead_code)]

mod bucket;
mod calls;
mod driver;
mod schedule;
mod telemetry;

pub use calls::{Calls, Charge, Quota};
pub use driver::{
    Change, DiskRead, Driver, Earlier, Goal, Intent, Link, Profile, Progress, Purpose, SharedReads,
};
pub use schedule::Schedule;

/// Locks `mutex`. No critical section here can be left half done, so poison means nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
