//! Running other programs.

use std::{
    env,
    io::{self, IsTerminal},
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use super::{target_dir, workspace_root};

/// [`bare_cargo`] with `-p PACKAGE...`.
///
/// It also selects `diskmoor-features`, so that dependencies have the features of a workspace
/// build and are not compiled again.
pub fn cargo(subcommand: &str, packages: &[&str]) -> Command {
    let mut command = bare_cargo(subcommand);
    for package in packages.iter().chain(&["diskmoor-features"]) {
        command.args(["-p", package]);
    }
    command
}

/// `cargo SUBCOMMAND` at the workspace root. `DISKMOOR_CARGO` replaces the program.
pub fn bare_cargo(subcommand: &str) -> Command {
    let program = ["DISKMOOR_CARGO", "CARGO"].into_iter().find_map(env::var_os);
    let mut command = Command::new(program.unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace_root()).arg(subcommand);
    if env::var_os("CARGO_TARGET_DIR").is_some() {
        command.env("CARGO_TARGET_DIR", target_dir());
    }
    // `cargo run` describes xtask in these. Build scripts such as aws-lc's watch some of them, and
    // would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Builds `diskmoor-node`'s example, and gives its path.
pub fn build_node_agent() -> Result<PathBuf> {
    run(cargo("build", &["diskmoor-node"]).args(["--example", "node_agent"]))?;
    Ok(target_dir().join("debug/examples/node_agent"))
}

/// Runs `command` to its end, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {}", describe(command)))?;
    ensure!(status.success(), "{} failed ({status})", describe(command));
    Ok(())
}

/// [`run`], giving the standard output without the spaces around it.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {}", describe(command)))?;
    ensure!(output.status.success(), "{} failed ({})", describe(command), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Whether `name` is on the `PATH`.
pub fn has_program(name: &str) -> bool {
    env::var_os("PATH").is_some_and(|path| env::split_paths(&path).any(|d| d.join(name).is_file()))
}

/// Prints `plan`, and fails unless `yes` is set or the user agrees.
pub fn confirm(plan: &str, yes: bool) -> Result<()> {
    eprintln!("{plan}");
    if yes {
        return Ok(());
    }
    ensure!(io::stdin().is_terminal(), "there is no terminal to ask on: pass --yes to go ahead");
    eprint!("Go ahead? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was installed");
    Ok(())
}

pub(super) fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    format!("`{}`", words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
}
