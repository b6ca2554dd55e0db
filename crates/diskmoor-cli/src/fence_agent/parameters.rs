//! The agent's parameters: its arguments, or with none, the `name=value` lines on standard input.

use std::{collections::BTreeMap, env, ffi::OsString, time::Duration};

use clap::{Arg, CommandFactory, Parser};
use diskmoor_io::config::parse_bool;

use super::NAME;
use crate::{
    args::{Flags, duration, first_paragraph},
    failure::Failure,
    input,
};

/// Power off or on an instance of AWS, GCE, Azure, OpenStack or vSphere, as a fence agent
#[derive(Parser)]
#[command(name = NAME, version, args_override_self = true, max_term_width = 100)]
#[command(mut_arg("json", |arg| arg.hide(true)))]
pub(super) struct Parameters {
    #[command(flatten)]
    pub(super) request: Request,
    #[command(flatten)]
    pub(super) flags: Flags,
}

#[derive(clap::Args)]
pub(super) struct Request {
    /// What to do
    #[arg(short = 'o', long, ignore_case = true)]
    pub(super) action: Action,
    /// The instance's ID, or a Node's providerID
    #[arg(short = 'n', long, value_name = "INSTANCE")]
    plug: Option<String>,
    /// The older name of plug
    #[arg(long, value_name = "INSTANCE")]
    port: Option<String>,
    /// An instance that monitor reads if no plug is given, to prove the login
    #[arg(long, value_name = "INSTANCE")]
    monitor_plug: Option<String>,
    /// Wait this long before a power-off, such as 5 or 5s
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(super) delay: Option<Duration>,
    /// Stop an instance even if that erases its local disks, such as an instance store
    #[arg(long)]
    pub(super) discard_local_data: bool,
}

/// The made-up target that Pacemaker sends when it validates a device that names none.
const VALIDATION_PLUG: &str = "node1";

impl Request {
    pub(super) fn plug(&self) -> Option<&str> {
        let spare = self.monitor_plug.as_ref().filter(|_| self.action == Action::Monitor);
        self.plug
            .iter()
            .chain(&self.port)
            .chain(spare)
            .map(String::as_str)
            .find(|id| !id.is_empty())
            .filter(|id| self.action != Action::ValidateAll || *id != VALIDATION_PLUG)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Action {
    On,
    Off,
    Reboot,
    Status,
    Monitor,
    Metadata,
    ValidateAll,
}

/// `None` once help or the version has been printed.
pub(super) fn read() -> Result<Option<Parameters>, Failure> {
    let mut arguments: Vec<_> = env::args_os().skip(1).collect();
    if arguments.is_empty() {
        arguments = as_arguments(&input::standard_input()?)?;
    }
    match Parameters::try_parse_from([NAME.into()].into_iter().chain(arguments)) {
        Ok(parameters) => Ok(Some(parameters)),
        Err(error) if error.use_stderr() => Err(Failure::usage(first_paragraph(&error))),
        Err(help) => Ok(help.print().map(|()| None)?),
    }
}

/// The parameter's name on standard input.
pub(super) fn name_of(arg: &Arg) -> &str {
    arg.get_id().as_str()
}

/// Pacemaker adds lines of its own, so a name that is not known is passed over. The last value wins.
fn as_arguments(lines: &str) -> Result<Vec<OsString>, Failure> {
    let pairs = lines.lines().filter_map(|line| line.split_once('='));
    let given: BTreeMap<_, _> =
        pairs.map(|(name, value)| (name.trim().replace('-', "_"), value.trim())).collect();
    let (command, mut arguments) = (Parameters::command(), Vec::new());
    // A misspelt pin would take a guard away in silence.
    let is_known = |name: &str| command.get_arguments().any(|arg| name_of(arg) == name);
    if let Some(name) = given.keys().find(|name| name.starts_with("pin") && !is_known(name)) {
        return Err(Failure::usage(format!("{name} is neither pin_account nor pin_region")));
    }
    for arg in command.get_arguments() {
        let value = given.get(name_of(arg)).filter(|value| !value.is_empty());
        let (Some(long), Some(value)) = (arg.get_long(), value) else { continue };
        let is_on = || {
            let wrong =
                || Failure::usage(format!("{} must be 1 or 0, not {value:?}", name_of(arg)));
            parse_bool(value).ok_or_else(wrong)
        };
        if arg.get_action().takes_values() {
            arguments.push(format!("--{long}={value}").into());
        } else if is_on()? {
            arguments.push(format!("--{long}").into());
        }
    }
    Ok(arguments)
}
