//! `cargo xtask bench`

use anyhow::Result;

use crate::support;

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
    launch(&[], args)
}

/// A quick run uses the debug build, which the tests have made.
pub(crate) fn launch(first_words: &[&str], args: &Args) -> Result<()> {
    let is_quick = args.arguments.iter().any(|word| matches!(&**word, "--quick" | "--help" | "-h"));
    let mut build = support::cargo("build", &["diskmoor-bench"]);
    // Naming the program leaves out the dependencies that only other packages have.
    build.args(["--bin", "diskmoor-bench"]);
    support::run(if is_quick { &mut build } else { build.arg("--release") })?;
    let folder = support::target_dir().join(if is_quick { "debug" } else { "release" });
    let mut program = std::process::Command::new(folder.join("diskmoor-bench"));
    support::run(program.args(first_words).args(&args.arguments))
}
