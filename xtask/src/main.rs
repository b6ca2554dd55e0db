//! `cargo xtask`.

use clap::Parser;

fn main() -> anyhow::Result<()> {
    xtask::Xtask::parse().run()
}
