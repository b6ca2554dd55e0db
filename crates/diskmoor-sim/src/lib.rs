//! Five simulated clouds that attach and detach disks, on loopback.
//!
//! A [`Simulator`] speaks the wire protocol of EC2, Compute Engine, Azure Resource Manager,
//! OpenStack or vCenter, and refuses what that service refuses. Point a diskmoor provider or any
//! other client at its [`endpoint`](Simulator::endpoint).
//!
//! ```
//! use diskmoor_sim::{Cloud, Fault, FaultKind, Power, RequestClass, Simulator};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), diskmoor_sim::Error> {
//! let sim = Simulator::builder(Cloud::Gce).start().await?;
//! let (instance, disk) = (sim.add_instance(), sim.add_disk());
//! sim.attach(&instance, &disk)?;
//! sim.set_power(&instance, Power::Stopped)?;
//! sim.inject(&Fault::new(FaultKind::Throttle).on(RequestClass::Write).times(2));
//!
//! // Run the code under test here, with `sim.endpoint()` and `sim.issue_token()`.
//!
//! assert_eq!(sim.holders(&disk)?, [instance]);
//! assert_eq!(sim.counts().writes, 0);
//! # Ok(())
//! # }
//! ```

mod actions;
mod cloud;
mod error;
mod fault;
mod front;
mod fronts;
mod host;
mod model;
mod scenario;
mod simulator;
mod stage;
#[cfg(test)]
mod tests;

pub use cloud::Cloud;
pub use error::Error;
pub use fault::{Fault, FaultKind};
pub use front::Class as RequestClass;
pub use host::log::Counts;
pub use model::Power;
pub use scenario::Scenario;
pub use simulator::{Simulator, SimulatorBuilder};

/// The simulator's insides, for diskmoor's own tests. Anything here may change in any release.
#[doc(hidden)]
pub mod unstable {
    pub use crate::front::*;
    pub use crate::fronts::*;
    pub use crate::host::fault::*;
    pub use crate::host::listener::Listener;
    pub use crate::host::log::*;
    pub use crate::host::message::*;
    pub use crate::model::*;
    pub use crate::stage::Stage;
}
