//! `diskmoor completions SHELL`

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::{failure::Failure, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

pub(crate) fn run(Args { shell }: Args) -> Result<(), Failure> {
    // The generator panics if a write fails, so it never gets the real output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "diskmoor", &mut script);
    output::bytes(&script)
}
