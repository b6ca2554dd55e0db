//! `cargo xtask smoke CLOUD`: `diskmoor check` on the account that the environment names.

use std::{env, path::PathBuf, process::Command};

use anyhow::{Result, bail};

use crate::support::{self, cargo, target_dir};

/// The arguments of `smoke`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The cloud. `DISKMOOR_SMOKE_<CLOUD>_INSTANCE`, `_OTHER_INSTANCE` and `_DISK` say what to use,
    /// and _WRITE=1 allows attaching and detaching
    #[arg(value_parser = ["aws", "gce", "azure", "openstack", "vsphere"])]
    cloud: String,
    /// More flags for `diskmoor check`, such as --config FILE
    #[arg(last = true)]
    flags: Vec<String>,
}

#[derive(Debug, PartialEq)]
enum Plan {
    /// Skip, for want of these variables.
    Skip(String),
    Run(Vec<String>),
}

/// Runs the command.
pub fn run(args: &Args) -> Result<()> {
    let words = match plan(&args.cloud, |name| env::var(name).ok())? {
        Plan::Run(words) => words,
        Plan::Skip(names) => {
            println!("SKIPPED: the {} smoke test needs {names}", args.cloud);
            return Ok(());
        }
    };
    let mut command = Command::new(program()?);
    command.args(words).args(&args.flags);
    become_program(&mut command)
}

fn plan(cloud: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Plan> {
    let name = |part| format!("DISKMOOR_SMOKE_{}_{part}", cloud.to_uppercase());
    let value = |name: &String| variable(name).filter(|value| !value.trim().is_empty());
    let names = ["INSTANCE", "OTHER_INSTANCE", "DISK"].map(name);
    let missing: Vec<_> = names.iter().filter(|name| value(name).is_none()).cloned().collect();
    if missing.len() == names.len() {
        return Ok(Plan::Skip(missing.join(", ")));
    }
    if !missing.is_empty() {
        bail!("the {cloud} smoke test is half set up: it also needs {}", missing.join(" and "));
    }
    let mut words = ["check", "--provider", cloud].map(str::to_owned).to_vec();
    words.extend(names.iter().filter_map(value));
    let switch = name("WRITE");
    match value(&switch).unwrap_or_default().trim().to_lowercase().as_str() {
        "1" | "true" | "yes" => words.push("--write".to_owned()),
        "" | "0" | "false" | "no" => {}
        other => bail!("{switch} must be 1 or 0, not {other:?}"),
    }
    Ok(Plan::Run(words))
}

/// The program that `DISKMOOR_BIN` names, or else a fresh build.
fn program() -> Result<PathBuf> {
    if let Some(path) = env::var_os("DISKMOOR_BIN") {
        return Ok(path.into());
    }
    support::run(&mut cargo("build", &["diskmoor-cli"]))?;
    Ok(target_dir().join("debug/diskmoor").with_extension(env::consts::EXE_EXTENSION))
}

/// As a parent, xtask would die of a Ctrl-C while the check is still freeing the disk.
#[cfg(unix)]
fn become_program(command: &mut Command) -> Result<()> {
    let error = std::os::unix::process::CommandExt::exec(command);
    bail!("cannot run {}: {error}", command.get_program().display())
}

#[cfg(not(unix))]
fn become_program(command: &mut Command) -> Result<()> {
    support::run(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: [(&str, &str); 3] = [("INSTANCE", "a"), ("OTHER_INSTANCE", "b"), ("DISK", "d")];

    fn plan_with(cloud: &str, set: &[(&str, &str)]) -> Result<Plan> {
        plan(cloud, |name| {
            let part = name.strip_prefix("DISKMOOR_SMOKE_AWS_")?;
            set.iter().find(|(name, _)| *name == part).map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn it_is_skipped_without_that_clouds_variables() {
        let Plan::Skip(names) = plan_with("gce", &IDS).unwrap() else { panic!("it would run") };
        assert!(names.starts_with("DISKMOOR_SMOKE_GCE_INSTANCE, "), "{names}");
    }

    #[test]
    fn half_the_variables_are_an_error() {
        let error = plan_with("aws", &[IDS[0], IDS[1], ("DISK", " ")]).unwrap_err();
        assert!(error.to_string().ends_with("needs DISKMOOR_SMOKE_AWS_DISK"), "{error}");
    }

    #[test]
    fn it_writes_only_when_plainly_told_to() {
        let with = |switch| plan_with("aws", &[&IDS[..], &[("WRITE", switch)]].concat());
        let run = |line: &str| Plan::Run(line.split(' ').map(str::to_owned).collect());
        assert_eq!(with("").unwrap(), run("check --provider aws a b d"));
        assert_eq!(with("0").unwrap(), run("check --provider aws a b d"));
        assert_eq!(with("1").unwrap(), run("check --provider aws a b d --write"));
        assert!(with("perhaps").is_err());
    }
}
