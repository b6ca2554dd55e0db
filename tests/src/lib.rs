//! Runs that cross crates.
