//! `cargo xtask simulate`

use std::time::Instant;

use anyhow::{Context, Result};

use crate::support;

/// Which seeds to run.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many seeds
    #[arg(long, default_value_t = 100_000)]
    seeds: u64,
    /// The first seed; with `--seeds 1` it replays a failure
    #[arg(long, default_value_t = 0)]
    from: u64,
}

/// Runs the reconciler's simulation, optimised, on every core.
pub fn run(args: &Args) -> Result<()> {
    let end = args.from.checked_add(args.seeds).context("--from plus --seeds is too large")?;
    let began = Instant::now();
    // On its own it needs no cloud's SDK, which would take many minutes to optimise.
    let mut test = support::bare_cargo("test");
    test.args(["-p", "diskmoor-reconciler", "--release", "--lib", "--", "simulation::every_seed"]);
    support::run(test.env("DISKMOOR_SEEDS", format!("{}..{end}", args.from)))?;
    println!("{} seeds kept every invariant and converged ({:.0?})", args.seeds, began.elapsed());
    Ok(())
}
