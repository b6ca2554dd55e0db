//! Five simulated clouds that attach and detach disks, on loopback.

mod cloud;
mod error;
mod front;
mod fronts;
mod host;
mod model;
mod simulator;
mod stage;
#[cfg(test)]
mod tests;

pub use cloud::Cloud;
pub use error::Error;
pub use simulator::{Simulator, SimulatorBuilder};

/// The simulator's insides, for diskmoor's own tests. Anything here may change in any release.
#[doc(hidden)]
pub mod unstable {
    pub use crate::front::*;
    #[allow(unused_imports, unreachable_pub)]
    pub use crate::fronts::*;
    pub use crate::host::fault::*;
    pub use crate::host::log::*;
    pub use crate::host::message::*;
    pub use crate::model::*;
    pub use crate::stage::Stage;
}
