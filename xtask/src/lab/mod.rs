//! `cargo xtask lab NAME`: installs what is missing, starts it on loopback, tests, and stops it.
//!
//! A lab is a module here, its other files in `xtask/labs/NAME/`, and its Rust tests in
//! `tests/tests/NAME/`.

mod azure;
mod chart;
mod cluster;
mod csi;
mod google;
mod guest;
mod kube;
mod moto;
mod openstack;
mod pacemaker;
mod vcsim;

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, bail};

use crate::support::{self, cargo, target_dir, workspace_root};

type Run = fn(&Lab) -> Result<()>;

/// Every lab, by name.
#[rustfmt::skip]
const LABS: &[(&str, Run)] = &[
    // ("name", name::run),
    ("azure", azure::run),
    ("chart", chart::run),
    ("cluster", cluster::run),
    ("csi", csi::run),
    ("google", google::run),
    ("guest", guest::run),
    ("kube", kube::run),
    ("moto", moto::run),
    ("openstack", openstack::run),
    ("pacemaker", pacemaker::run),
    ("vcsim", vcsim::run),
];

/// The arguments of `lab`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The lab to run
    #[arg(required_unless_present = "list")]
    name: Option<String>,
    /// Print the name of every lab
    #[arg(long)]
    list: bool,
    /// Install system packages without asking
    #[arg(short, long)]
    yes: bool,
    /// Run the benchmark of the kube or cluster lab in place of its tests
    #[arg(long)]
    bench: bool,
    /// Arguments for the test binary, such as a filter
    #[arg(last = true)]
    test_args: Vec<String>,
}

/// Runs the command.
pub fn run(args: &Args) -> Result<()> {
    let names: Vec<_> = LABS.iter().map(|(name, _)| *name).collect();
    let Some(wanted) = args.name.as_deref().filter(|_| !args.list) else {
        names.iter().for_each(|name| println!("{name}"));
        return Ok(());
    };
    let Some((name, run)) = LABS.iter().find(|(name, _)| *name == wanted) else {
        bail!("there is no lab called {wanted}; the labs are {}", names.join(", "));
    };
    if args.bench && !["cluster", "kube"].contains(name) {
        bail!("only the cluster and kube labs have a benchmark");
    }
    run(&Lab { name, yes: args.yes, bench: args.bench, test_args: args.test_args.clone() })
}

/// One run of one lab.
#[derive(Debug)]
pub struct Lab {
    name: &'static str,
    yes: bool,
    bench: bool,
    test_args: Vec<String>,
}

impl Lab {
    /// `xtask/labs/NAME`.
    pub fn files(&self) -> PathBuf {
        workspace_root().join("xtask/labs").join(self.name)
    }

    /// A folder under the target folder that is kept between runs, for tools, state and logs.
    pub fn work_dir(&self) -> Result<PathBuf> {
        let dir = target_dir().join("labs").join(self.name);
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        Ok(dir)
    }

    /// Says what is about to be done to this machine, and fails unless the user agrees.
    pub fn confirm(&self, plan: &str) -> Result<()> {
        support::confirm(plan, self.yes)
    }

    /// Builds the `diskmoor` program, and gives the command that runs `tests/tests/NAME` on it.
    /// Add the lab's variables, and hand it to [`support::run`].
    pub fn tests(&self) -> Result<Command> {
        support::run(&mut cargo("build", &["diskmoor-cli"]))?;
        let mut command = cargo("test", &["diskmoor-tests"]);
        command.args(["--test", self.name, "--"]).args(&self.test_args);
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("DISKMOOR_XTASK", std::env::current_exe()?);
        // A lab is on loopback, whatever proxy this machine uses.
        command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, no_proxy())));
        Ok(command)
    }
}

pub(crate) fn no_proxy() -> String {
    let own = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy"));
    own.into_iter().chain(["127.0.0.1,localhost".to_owned()]).collect::<Vec<_>>().join(",")
}
