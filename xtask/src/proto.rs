//! `cargo xtask proto`

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::support::{target_dir, workspace_root};

const PROTO_DIR: &str = "crates/diskmoor-csi/proto";
const COMMITTED: &str = "crates/diskmoor-csi/src/server/csi.v1.rs";

/// The arguments of `proto`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write nothing, and fail if the committed code is out of date
    #[arg(long)]
    check: bool,
}

/// Generates the CSI messages and servers, which are committed so that users build no generator.
pub fn run(args: &Args) -> Result<()> {
    let (code, committed) = (generate()?, workspace_root().join(COMMITTED));
    if !args.check {
        return fs::write(&committed, code).with_context(|| format!("cannot write {COMMITTED}"));
    }
    let found =
        fs::read_to_string(&committed).with_context(|| format!("cannot read {COMMITTED}"))?;
    ensure!(found.lines().eq(code.lines()), "{COMMITTED} is out of date: run `cargo xtask proto`");
    Ok(())
}

fn generate() -> Result<String> {
    let out = target_dir().join("proto");
    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    let descriptors = protox::compile(["csi.proto"], [workspace_root().join(PROTO_DIR)])?;
    let generator = tonic_prost_build::configure().build_client(false).emit_rerun_if_changed(false);
    let generator = generator.codec_path("crate::server::codec::SmallCodec");
    generator.btree_map(".").out_dir(&out).compile_fds(descriptors)?;
    Ok(fs::read_to_string(out.join("csi.v1.rs"))?)
}
