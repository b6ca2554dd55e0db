//! What the runs that cross crates share: the `diskmoor` program, a walk through its commands, and
//! the switch that skips a lab which is not running.

mod lab;
mod live_check;
#[cfg(doctest)]
mod manual;
mod program;
mod walk_through;

pub use lab::{lab_variable, skipped};
pub use live_check::live_check;
pub use program::{Diskmoor, Outcome};
pub use walk_through::walk_through;
