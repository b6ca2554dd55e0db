//! `cargo xtask bench`, and with `soak` as its first argument, `cargo xtask soak`.
//!
//! This process runs the simulator. Each provider runs in a worker process of its own, so that its
//! CPU time and memory are measured alone.

mod csi_client;
mod peers;
mod protocol;
mod report;
mod rig;
mod soak;
mod upstream;
mod usage;
mod work;
mod worker;

use anyhow::Result;
use clap::Parser;
use diskmoor::Cloud;

use work::{Plan, Work};

/// Measures the providers over HTTP against the simulator
#[derive(Debug, Parser)]
#[command(
    bin_name = "cargo xtask bench",
    after_help = "`cargo xtask bench peers` compares `diskmoor csi` with the upstream CSI drivers."
)]
struct Args {
    /// What to measure; everything by default
    work: Vec<Work>,
    /// Only these clouds
    #[arg(long)]
    cloud: Vec<Cloud>,
    /// Tiny sizes and no verdicts, to show that the benchmark still works
    #[arg(long)]
    quick: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[arg(long, hide = true)]
    worker: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    if std::env::args_os().nth(1).is_some_and(|word| word == "soak") {
        return soak::main(soak::Args::parse_from(std::env::args_os().skip(1))).await;
    }
    if std::env::args_os().nth(1).is_some_and(|word| word == "peers") {
        return peers::main(peers::Args::parse_from(std::env::args_os().skip(1))).await;
    }
    let args = Args::parse();
    if args.worker {
        return worker::serve().await;
    }
    let clouds = if args.cloud.is_empty() { Cloud::ALL.to_vec() } else { args.cloud };
    let plan = Plan { clouds, quick: args.quick };
    let all = <Work as clap::ValueEnum>::value_variants();
    let mut rows = Vec::new();
    for work in if args.work.is_empty() { all } else { &args.work } {
        eprintln!("measuring: {work:?}");
        rows.extend(work.run(&plan).await?);
    }
    report::conclude(rows, args.quick, args.json)
}
