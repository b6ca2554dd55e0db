//! `cargo xtask soak`

use anyhow::Result;

use crate::bench;

/// Builds the soak, which shares the benchmark's program, and runs it.
pub fn run(args: &bench::Args) -> Result<()> {
    bench::launch(&["soak"], args)
}
