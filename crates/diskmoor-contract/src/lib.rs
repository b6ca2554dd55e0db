//! The diskmoor contract as a test suite that any provider can run, and a provider in memory.
//!
//! - [`Suite`] runs every case as a named test, on a back end that you describe with a [`Rig`].
//!   Only four of its methods are required. A case that needs another is skipped, with the reason.
//! - [`cases`] gives the same cases without a test harness.
//! - [`live`] runs those that are safe on a real account.
//! - [`memory`] is a cloud and a provider for testing your own code.
//!
//! This is the whole of a test with `harness = false`:
//!
//! ```no_run
//! use std::{collections::BTreeMap, process::ExitCode, sync::Arc};
//!
//! use diskmoor_contract::{Rig, Step, Suite, memory::MemoryCloud};
//! use diskmoor_core::{AttachState, DiskId, InstanceId, Tuning, VolumeProvider, async_trait};
//!
//! struct MyRig(MemoryCloud);
//!
//! #[async_trait]
//! impl Rig for MyRig {
//!     async fn provider(&self, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
//!         Ok(Arc::new(self.0.tuned_provider(tuning)?))
//!     }
//!     async fn create_instance(&self) -> Step<InstanceId> {
//!         Ok(self.0.add_instance(format!("vm-{}", fastrand::u64(..))))
//!     }
//!     async fn create_disk(&self) -> Step<DiskId> {
//!         Ok(self.0.add_disk(format!("disk-{}", fastrand::u64(..))))
//!     }
//!     async fn holders(&self, disk: &DiskId) -> Step<BTreeMap<InstanceId, AttachState>> {
//!         Ok(self.0.holders(disk))
//!     }
//! }
//!
//! fn main() -> ExitCode {
//!     Suite::new("mine", "memory", || async { Ok(MyRig(MemoryCloud::default())) }).run()
//! }
//! ```

mod case;
mod cases;
pub mod live;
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
pub use staging::{Condition, Fault, Quirk, Record, Setup, Traffic};
pub use suite::Suite;

/// Locks `mutex`. No critical section here can be left half done, so poison means nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
