//! The controller on the in-memory cloud. `cargo xtask lab csi` covers the wire.

#![allow(clippy::unwrap_used)]

mod codes;
mod deadlines;
mod scene;
#[cfg(all(unix, feature = "server"))]
mod socket;
