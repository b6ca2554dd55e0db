//! What the engine does beyond the contract: pacing, grouping, overtaking, shared reads and
//! telemetry, and a seeded simulation of them all.
//! Tests that need only one thread run on a paused clock, so times are exact and cost nothing.
#![allow(clippy::unwrap_used)]

mod cloud;
mod grouping;
mod isolation;
mod joining;
mod model;
mod model_driver;
mod pacing;
mod power;
mod reads;
mod simulation;
mod telemetry;
