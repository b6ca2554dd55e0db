//! Names every third-party crate of the workspace, and has no code.
//!
//! Cargo resolves features from the packages that a command selects, and a change under
//! `aws-sdk-ec2` compiles it again. With this package selected, `cargo run`, `cargo test
//! --workspace` and `cargo test -p diskmoor-gce -p diskmoor-features` all share one build.
