//! What the runs that cross crates share: the `diskmoor` program, a walk through its commands, and
//! the switch that skips a lab which is not running.

mod lab;
mod program;
mod walk_through;

pub use lab::{lab_variable, skipped};
pub use program::{Diskmoor, Outcome};
pub use walk_through::walk_through;
