//! Records a provider's exchanges with a cloud, and replays them.
//!
//! A [`Fixture`] is one run of one contract case: each call on the provider, the HTTP exchanges
//! that it led to, and its result. [`Recording`] makes fixtures from any [`Recordable`] rig, and
//! [`replay`] makes the same calls on a provider whose cloud is the fixture. A replay needs neither
//! the rig nor the case, so a fixture stays valid when its case is rewritten.

mod call;
mod fixture;
mod layout;
mod record;
mod replay;
mod scrub;
#[cfg(test)]
mod tests;
mod wire;

pub use fixture::Fixture;
pub use record::{AwsKeys, Recordable, Recording, Upstream};
pub use replay::replay;

/// Locks `mutex`. No critical section here can be left half done, so poison means nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Compiles a pattern that is written in this crate.
fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("a valid pattern")
}
