//! `cargo xtask semver`

use anyhow::{Context, Result, ensure};

use crate::support::{self, bare_cargo, published_packages, workspace_root};

/// Published because the providers need them, and pinned with `=`.
const INTERNAL: [&str; 2] = ["diskmoor-engine", "diskmoor-io"];

/// What to compare.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The commit, tag or branch whose API must still hold
    commit: String,
    /// Only these packages [default: all that promise an API]
    packages: Vec<String>,
}

/// Fails if the working tree breaks the API of a commit, unless its version says so.
pub fn run(args: &Args) -> Result<()> {
    let promised: Vec<String> = (published_packages()?.into_iter())
        .filter(|package| package.is_library() && !INTERNAL.contains(&&*package.name))
        .map(|package| package.name)
        .collect();
    for name in &args.packages {
        let list = promised.join(", ");
        ensure!(promised.contains(name), "{name} promises no API; these do: {list}");
    }
    let commit = resolve(&args.commit)?;
    support::output(bare_cargo("semver-checks").arg("--version"))
        .context("install the checker with `cargo install --locked cargo-semver-checks`")?;

    let mut check = bare_cargo("semver-checks");
    check.args(["--all-features", "--baseline-rev", &commit]);
    for name in if args.packages.is_empty() { &promised } else { &args.packages } {
        check.args(["--package", name]);
    }
    support::run(&mut check)
}

fn resolve(commit: &str) -> Result<String> {
    let mut git = std::process::Command::new("git");
    git.current_dir(workspace_root()).args(["rev-parse", "--verify", "--quiet"]);
    support::output(git.arg("--end-of-options").arg(format!("{commit}^{{commit}}")))
        .with_context(|| format!("this clone has no commit {commit:?}"))
}
