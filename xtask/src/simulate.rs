//! `cargo xtask simulate`

use std::time::Instant;

use anyhow::{Context, Result};

use crate::support;

/// How many attaches and detaches one seed of the engine's simulation makes.
const OPERATIONS_PER_SEED: u64 = 1000;

/// Which simulation, and which seeds.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Simulate the engine instead of the reconciler; each seed makes 1,000 operations
    #[arg(long)]
    engine: bool,
    /// How many seeds [default: 100000, or 1000 with --engine]
    #[arg(long)]
    seeds: Option<u64>,
    /// The first seed; with `--seeds 1` it replays a failure
    #[arg(long, default_value_t = 0)]
    from: u64,
}

/// Runs the reconciler's or the engine's simulation, optimised.
pub fn run(args: &Args) -> Result<()> {
    let seeds = args.seeds.unwrap_or(if args.engine { 1000 } else { 100_000 });
    let end = args.from.checked_add(seeds).context("--from plus --seeds is too large")?;
    let began = Instant::now();
    // On its own it needs no cloud's SDK, which would take many minutes to optimise.
    let mut test = support::bare_cargo("test");
    test.args(match args.engine {
        true => ["-p", "diskmoor-engine", "--test=engine"],
        false => ["-p", "diskmoor-reconciler", "--lib"],
    });
    test.args(["--release", "--", "simulation::every_seed"]);
    support::run(test.env("DISKMOOR_SEEDS", format!("{}..{end}", args.from)))?;
    let took = began.elapsed();
    if args.engine {
        let operations = seeds.saturating_mul(OPERATIONS_PER_SEED);
        println!(
            "{operations} operations had no false success, no second holder and no send on a \
             stale power reading ({took:.0?})"
        );
    } else {
        println!("{seeds} seeds kept every invariant and converged ({took:.0?})");
    }
    Ok(())
}
