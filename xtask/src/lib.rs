//! Project chores, one module a command.

pub mod bench;
pub mod conformance;
pub mod dist;
pub mod lab;
pub mod packages;
mod peers;
pub mod picture;
pub mod proto;
pub mod record;
pub mod semver;
pub mod simulate;
pub mod smoke;
pub mod soak;
pub mod support;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Project chores
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
pub struct Xtask {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the contract suite and the command line against a back end that we did not write
    Lab(lab::Args),
    /// Write docs/conformance.md from the contract suite's result files
    Conformance(conformance::Args),
    /// Generate the CSI crate's gRPC code from its .proto file
    Proto(proto::Args),
    /// Run `diskmoor check` on the real account that the environment names
    Smoke(smoke::Args),
    /// Measure the providers against the simulator, or with `peers` against the upstream drivers
    Bench(bench::Args),
    /// Run mixed calls from two clients through failing requests, and check every answer
    Soak(bench::Args),
    /// Record the fixtures that the tests replay
    Record(record::Args),
    /// Run the reconciler or the engine through many seeds of its deterministic simulation
    Simulate(simulate::Args),
    /// Check that the packages can be made, and that no feature compiles another's dependencies
    Packages,
    /// Build the program's archive, its OCI image, the Helm chart and their checksums
    Dist(dist::Args),
    /// Draw the README's picture from a run of the demo
    Picture,
    /// Check with cargo-semver-checks that the API of a commit still holds
    Semver(semver::Args),
}

impl Xtask {
    /// Runs the chosen command.
    pub fn run(self) -> Result<()> {
        match self.command {
            Command::Lab(args) => lab::run(&args),
            Command::Conformance(args) => conformance::run(&args),
            Command::Proto(args) => proto::run(&args),
            Command::Smoke(args) => smoke::run(&args),
            Command::Bench(args) => bench::run(&args),
            Command::Soak(args) => soak::run(&args),
            Command::Record(args) => record::run(&args),
            Command::Simulate(args) => simulate::run(&args),
            Command::Packages => packages::run(),
            Command::Dist(args) => dist::run(&args),
            Command::Picture => picture::run(),
            Command::Semver(args) => semver::run(&args),
        }
    }
}
