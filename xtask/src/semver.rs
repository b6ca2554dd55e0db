//! `cargo xtask semver`

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::support::{self, bare_cargo, published_packages, target_dir, workspace_root};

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

    let work = target_dir().join("semver");
    let baseline = work.join(&commit);
    if !baseline.exists() {
        unpack(&commit, &baseline)?;
    }
    let (before, after) = (work.join("before"), work.join("after"));
    describe(&baseline, &before)?;
    describe(&workspace_root(), &after)?;

    let mut broken = Vec::new();
    for name in if args.packages.is_empty() { &promised } else { &args.packages } {
        let file = format!("{}.json", name.replace('-', "_"));
        if !baseline.join("crates").join(name).exists() {
            eprintln!("{name} is new since {}", args.commit);
            continue;
        }
        let mut check = bare_cargo("semver-checks");
        check.arg("--baseline-rustdoc").arg(before.join(&file));
        if support::run(check.arg("--current-rustdoc").arg(after.join(&file))).is_err() {
            broken.push(&**name);
        }
    }
    ensure!(broken.is_empty(), "the check failed for {}", broken.join(", "));
    Ok(())
}

fn unpack(commit: &str, to: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(target_dir())?;
    let (archive, tree) = (scratch.path().join("tree.tar"), scratch.path().join("tree"));
    let mut git = Command::new("git");
    support::run(git.current_dir(workspace_root()).args(["archive", commit, "-o"]).arg(&archive))?;
    tar::Archive::new(fs::File::open(archive)?).unpack(&tree)?;
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    Ok(fs::rename(tree, to)?)
}

/// Writes the API of each crate in the workspace at `tree` to the folder `to`.
///
/// The checker can do this itself, but it compiles the AWS SDK anew for each crate and each side.
fn describe(tree: &Path, to: &Path) -> Result<()> {
    let mut doc = bare_cargo("doc");
    doc.current_dir(tree).args(["--workspace", "--lib", "--all-features", "--no-deps", "--locked"]);
    doc.env("CARGO_TARGET_DIR", target_dir())
        .env("RUSTDOC", workspace_root().join("xtask/rustdoc-json.sh"));
    support::run(&mut doc)?;
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(target_dir().join("doc"))? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "json") {
            fs::rename(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

fn resolve(commit: &str) -> Result<String> {
    let mut git = Command::new("git");
    git.current_dir(workspace_root()).args(["rev-parse", "--verify", "--quiet"]);
    support::output(git.arg("--end-of-options").arg(format!("{commit}^{{commit}}")))
        .with_context(|| format!("this clone has no commit {commit:?}"))
}
