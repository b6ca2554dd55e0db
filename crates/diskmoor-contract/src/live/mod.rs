//! The contract's cases that are safe on a real account, on two instances and a scratch disk.
//!
//! Nothing is created, deleted or forced, no other disk is touched, and nothing is stopped unless
//! [`Check::power`] asks for it. The truth comes from a second provider, with its own login and no
//! memory of the changes.

mod account;
mod check;
mod rig;
mod selection;

pub use check::{Check, Event, Report, Row};
