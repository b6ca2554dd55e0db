//! What the providers' tests share: the contract's rig over the simulator, and recorded samples.
//!
//! A provider's test binary implements [`Adapter`], and its `main` is:
//!
//! ```ignore
//! fn main() -> ExitCode {
//!     let suite = diskmoor_testkit::suite(AwsAdapter);
//!     add_tests!(suite, #[paused] traps::{names_rotate, hung_attach_is_withdrawn}, samples::{errors}).run()
//! }
//!
//! // In traps.rs. `rig.provider(..)`, `rig.create_disk()` and so on come from `Rig`.
//! pub(crate) async fn names_rotate() -> Step {
//!     let rig = SimRig::start(AwsAdapter).await?;
//!     rig.with(|stage| stage.world.plan_fate(None, Fate::Hang));
//!     ...
//! }
//!
//! // In samples.rs. Skipped, with the reason, when there are no samples.
//! pub(crate) async fn errors() -> Step {
//!     let answer = Samples::of("aws")?.json("describe.json")?;
//!     ...
//! }
//! ```

mod adapter;
mod damage;
mod faults;
pub mod fixtures;
mod garbled;
mod histories;
mod hung;
mod in_process;
mod pace;
mod recording;
mod rig;
mod samples;
mod suite;

pub use adapter::{Adapter, Client, Feature, power_of};
pub use damage::damaged;
pub use garbled::check_damaged_files;
pub use in_process::{InProcess, paused};
pub use rig::SimRig;
pub use samples::Samples;
pub use suite::suite;
