//! `cargo xtask soak`.
//!
//! This process runs the simulator and hands a seeded script of calls to two workers, each with a
//! provider of its own. Afterwards the judge holds every answer against the simulator's record.

pub(crate) mod call;
pub(crate) mod client;
mod faults;
mod fleet;
mod history;
mod judge;
mod operator;
mod report;
mod run;
mod script;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use diskmoor::Cloud;
use futures::{StreamExt, TryStreamExt, stream};

use run::Size;

const FULL: Size = Size { calls: 10_000, at_once: 200, instances: 100 };
const QUICK: Size = Size { calls: 200, at_once: 50, instances: 20 };

/// Runs mixed calls from two clients through failing requests, and checks every answer
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask soak")]
pub(crate) struct Args {
    /// Only these clouds
    #[arg(long)]
    cloud: Vec<Cloud>,
    /// A short run on a small fleet, which only a violation fails
    #[arg(long)]
    quick: bool,
    /// How many calls to make on each cloud [default: 10000, or 200 with --quick]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    calls: Option<u32>,
    /// Decides the calls and seeds the faults. Timing still differs from run to run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub(crate) async fn main(args: Args) -> Result<()> {
    let clouds = if args.cloud.is_empty() { Cloud::ALL } else { &args.cloud };
    let (mut size, together) = if args.quick { (QUICK, clouds.len()) } else { (FULL, 1) };
    size.calls = args.calls.map_or(size.calls, |calls| calls as usize);
    let soak = async |cloud: &Cloud| {
        eprintln!("soaking {cloud}: {} calls, seed {}", size.calls, args.seed);
        let run = run::run(*cloud, size, args.seed).await.with_context(|| format!("on {cloud}"))?;
        report::rows(&run, !args.quick)
    };
    let rows: Vec<_> = stream::iter(clouds).map(soak).buffered(together).try_concat().await?;
    crate::report::print(&rows, args.json)?;
    ensure!(rows.iter().all(|row| row.met != Some(false)), "the soak failed");
    Ok(())
}
