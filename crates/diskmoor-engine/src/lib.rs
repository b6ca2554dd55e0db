//! What every diskmoor provider shares. Internal: pinned with `=`, and outside the API promise.
//!
//! A cloud implements [`Driver`], and [`Engine`] turns that into a provider that keeps the contract.
//!
//! # The life of a change
//!
//! ```text
//! caller ──► job ──► lane ──► gate ──► round: read, plan, pay, read again, send, follow
//!            one per  one per  one per    │
//!            change   disk     instance   ▼
//!                       ▲──── verdict: done, refused, wait, or try again
//! ```
//!
//! - A **job** is one wanted change. Callers only wait on it, so dropping a caller stops nothing
//!   that was sent. Until its first send it can be cancelled; from then on it is *in doubt*, and
//!   runs until the outcome is known or the follow limit passes.
//! - A **lane** runs one disk's jobs in order, joins repeats and cancels opposites. A caller that
//!   joins after the job's last read or send began gets its success only from a further round.
//! - A **gate** limits the writes under way on one instance, and groups what queues behind them.
//! - A **round** takes a group through one write. Every round starts from a fresh read, so a retry
//!   is never a blind resend.
//! - The **ledger** remembers recent outcomes, to tell a stale read from a true one.
//!
//! Time comes from Tokio and chance from [`Calls`], and every map is ordered, so a run on a paused
//! clock with a fixed seed always goes the same way.

mod bucket;
mod calls;
mod checks;
mod delegate;
mod driver;
mod engine;
mod follow;
mod gate;
mod job;
mod lanes;
mod ledger;
mod plan;
mod pursue;
mod questions;
mod reads;
mod round;
mod schedule;
mod telemetry;

pub use calls::{Calls, Charge, Quota};
pub use driver::{
    Change, DiskRead, Driver, Earlier, Goal, Intent, Link, Profile, Progress, Purpose, SharedReads,
};
pub use engine::Engine;
pub use schedule::Schedule;

#[doc(hidden)]
pub use diskmoor_core as __core;

/// Locks `mutex`. No critical section here can be left half done, so poison means nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The error for a task that vanished: it panicked, or the runtime is stopping.
fn task_lost() -> diskmoor_core::Error {
    diskmoor_core::Error::new(diskmoor_core::ErrorKind::Other, "a task of the provider ended early")
}
