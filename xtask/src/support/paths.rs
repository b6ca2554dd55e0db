//! Where things are.

use std::{
    env,
    path::{self, Path, PathBuf},
};

/// The folder of the workspace's `Cargo.toml`.
pub fn workspace_root() -> PathBuf {
    // Two clones can share one target folder, so the clone that built this is only the last resort.
    let is_root = |dir: &&Path| dir.join("crates/diskmoor-features").is_dir();
    let here = env::current_dir().unwrap_or_default();
    let built_in = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors().chain(built_in.ancestors()).find(is_root).unwrap_or(&here).to_owned()
}

/// Cargo's target folder.
pub fn target_dir() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR")
        .and_then(|dir| path::absolute(dir).ok())
        .unwrap_or_else(|| workspace_root().join("target"))
}
