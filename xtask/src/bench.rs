//! `cargo xtask bench`

use std::process::Command;

use anyhow::Result;

use crate::{peers, support};

/// What the benchmark or the soak is given.
#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// Passed on; see `--help`
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

/// Builds the benchmark and runs it.
pub fn run(args: &Args) -> Result<()> {
    match args.arguments.split_first() {
        Some((first, rest)) if first == "peers" => peers::run(|| build(args, true), rest),
        _ => launch(&[], args),
    }
}

pub(crate) fn launch(first_words: &[&str], args: &Args) -> Result<()> {
    support::run(build(args, false)?.args(first_words).args(&args.arguments))
}

/// Builds the benchmark, and the `diskmoor` program beside it if asked. A quick run uses the debug
/// build, which the tests have made.
fn build(args: &Args, with_program: bool) -> Result<Command> {
    let is_quick = args.arguments.iter().any(|word| matches!(&**word, "--quick" | "--help" | "-h"));
    let mut build = support::cargo("build", &["diskmoor-bench"]);
    // Naming the program leaves out the dependencies that only other packages have.
    build.args(["--bin", "diskmoor-bench"]);
    if with_program {
        build.args(["-p", "diskmoor-cli", "--bin", "diskmoor"]);
    }
    support::run(if is_quick { &mut build } else { build.arg("--release") })?;
    let folder = support::target_dir().join(if is_quick { "debug" } else { "release" });
    Ok(Command::new(folder.join("diskmoor-bench")))
}
