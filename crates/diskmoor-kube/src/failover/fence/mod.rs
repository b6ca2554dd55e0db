//! Fencing: powers off the machine of a Node that hangs, so that the usual failover can begin.
//!
//! ```text
//! hung -> PowerOff -> (the Node is taken out, and its volumes leave) -> PowerOn -> Release
//! ```
//!
//! `rules` chooses a step from the facts, with no I/O. `pass` gathers those facts, and `act` takes
//! the step. The state is in the annotations that `marks` defines, so any replica can go on.

mod act;
mod events;
pub(super) mod marks;
mod pass;
mod rules;

pub(super) use self::{events::Notice, pass::History};
