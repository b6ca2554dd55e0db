//! The command line, and its commands. Each command has one file, with an `Args` and a `run`.

mod attach;
mod attached;
mod audit;
mod check;
mod completions;
#[cfg(unix)]
mod csi;
mod demo;
mod detach;
mod disk;
mod doctor;
mod exists;
mod failover;
mod inspect;
mod list;
mod man_pages;
mod move_disk;
mod power;
mod sim;
mod start;
pub(crate) mod stop;
mod this_machine;
mod why;

use std::{env, process::ExitCode};

use clap::Parser;

use crate::{
    args::{Flags, first_paragraph},
    cluster_flags::ClusterFlags,
    context::Context,
    failure::Failure,
    guest::GuestFlags,
};

const AFTER_HELP: &str = "\
The exit status is 0 whenever the question was answered, \"no\" and \"gone\" included; \
1 for a failure; and 2 for wrong usage.

Wherever an ID goes, so do name:NAME and tag:KEY=VALUE, and node/NAME, pv/NAME and pvc/NAME. \
The instance `self` is this machine.

Try it with no account: diskmoor demo";

/// Attach and detach disks on AWS, GCE, Azure, OpenStack and vSphere
#[derive(Parser)]
#[command(name = "diskmoor", version, after_help = AFTER_HELP, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) flags: Flags,
    #[command(flatten)]
    pub(crate) cluster: ClusterFlags,
    #[command(flatten)]
    pub(crate) guest: GuestFlags,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Say whether an instance exists; a stopped one does
    Exists(exists::Args),
    /// Print running, starting, stopping, stopped, suspended, unknown or gone
    Power(power::Args),
    /// Say whether an instance holds each disk
    Attached(attached::Args),
    /// Attach a disk, and wait until it is usable
    Attach(attach::Args),
    /// Print the instance ID of this machine
    #[command(name = "self")]
    ThisMachine,
    /// Detach a disk, and wait until the instance no longer holds it
    Detach(detach::Args),
    /// Power an instance off without asking its guest, and wait until it cannot write
    Stop(stop::Args),
    /// Power an instance on, and wait until it runs
    Start(start::Args),
    /// Show the power and the disks of many instances
    Inspect(inspect::Args),
    /// List the instances or the disks, with their names and tags
    List(list::Args),
    /// Show a disk's state, who holds it, and the next safe command
    Disk(disk::Args),
    /// Move disks from a stopped, deleted or fenced instance to another
    Move(move_disk::Args),
    /// Free the volumes of Kubernetes Nodes whose machines are off
    Failover(failover::Args),
    /// Say why the volume of a pod, a claim or a Node is stuck, and the next safe step
    Why(why::Args),
    /// Find every volume that is stuck, or on which a cluster and its cloud disagree
    Audit(audit::Args),
    /// Check the login, its permissions and each Node's identity, and change nothing
    Doctor(doctor::Args),
    /// Watch a disk move on five simulated clouds; needs no account
    Demo,
    /// Run the contract's safe cases on your own account, with a scratch disk
    Check(check::Args),
    /// Serve CSI's attach and detach calls; it neither provisions nor mounts
    #[cfg(unix)]
    Csi(csi::Args),
    /// Serve five simulated clouds on loopback, and print the variables that lead to them
    Sim(sim::Args),
    /// Print the completion script for a shell
    Completions(completions::Args),
    /// Write a man page for each command
    ManPages(man_pages::Args),
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::Exists(args) => exists::run(args, context).await,
            Self::Power(args) => power::run(args, context).await,
            Self::Attached(args) => attached::run(args, context).await,
            Self::Attach(args) => attach::run(args, context).await,
            Self::ThisMachine => this_machine::run(context).await,
            Self::Detach(args) => detach::run(args, context).await,
            Self::Stop(args) => stop::run(args, context).await,
            Self::Start(args) => start::run(args, context).await,
            Self::Inspect(args) => inspect::run(args, context).await,
            Self::Disk(args) => disk::run(args, context).await,
            Self::Move(args) => move_disk::run(args, context).await,
            Self::Failover(args) => failover::run(args, context).await,
            Self::Why(args) => why::run(args, context).await,
            Self::List(args) => list::run(args, context).await,
            Self::Audit(args) => audit::run(args, context).await,
            Self::Doctor(args) => doctor::run(args, context).await,
            Self::Demo => demo::run(context).await,
            Self::Check(args) => check::run(args, context).await,
            #[cfg(unix)]
            Self::Csi(args) => csi::run(args, context).await,
            Self::Sim(args) => sim::run(args, context).await,
            Self::Completions(args) => completions::run(args),
            Self::ManPages(args) => man_pages::run(args, context),
        }
    }

    /// Whether it has cleaning up to do after the first signal, as a service has.
    pub(crate) fn stops_by_itself(&self) -> bool {
        self.is_service() || matches!(self, Self::Check(_))
    }

    /// A service logs at `info`, and the first signal only cancels its [`Context::stop`]. Any
    /// other command is dropped where it stands.
    pub(crate) fn is_service(&self) -> bool {
        match self {
            #[cfg(unix)]
            Self::Csi(_) => true,
            Self::Failover(_) | Self::Sim(_) => true,
            _ => false,
        }
    }
}

/// The arguments, or else the exit status once help or wrong usage has been printed.
pub(crate) fn parse() -> Result<Cli, ExitCode> {
    Cli::try_parse().map_err(|error| {
        let wants_json = env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json");
        // Printing fails only when nobody is reading.
        let _ = error.print();
        match (error.use_stderr(), wants_json) {
            (false, _) => ExitCode::SUCCESS,
            (true, false) => ExitCode::from(2),
            (true, true) => Failure::usage(first_paragraph(&error)).report(true),
        }
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn no_command_clashes_with_a_common_flag() {
        Cli::command().debug_assert();
    }
}
