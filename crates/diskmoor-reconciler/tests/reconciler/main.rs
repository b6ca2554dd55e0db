//! The reconciler and `Move` on the in-memory cloud, on a paused clock.
#![allow(clippy::unwrap_used)]

mod fencing;
mod moves;
mod rules;
mod targets;
