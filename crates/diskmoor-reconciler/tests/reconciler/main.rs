//! The reconciler and `Move` on the in-memory cloud, on a paused clock.
#![allow(clippy::unwrap_used)]

mod moves;
mod rules;
