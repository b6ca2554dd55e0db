//! The program, run as a user would run it.
//!
//! These tests live here so that Cargo builds the program first, for them and for the labs.

#![cfg(test)]

mod check;
mod demo;
mod detach;
mod every_cloud;
mod fence_agent;
mod fleet;
mod group_move;
mod input;
mod logs;
mod power;
mod secrets;
mod sim;
mod simulated;
mod this_machine;
mod usage;

fn diskmoor() -> diskmoor_tests::Diskmoor {
    diskmoor_tests::Diskmoor::at(env!("CARGO_BIN_EXE_diskmoor"))
}
