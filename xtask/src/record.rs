//! `cargo xtask record CLOUD`: records the contract's cases, replays them, and then keeps them.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    lab::no_proxy,
    support::{self, cargo, target_dir, workspace_root},
};

/// The arguments of `record`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The cloud. Without --disk the source is its lab, or for gce and azure the simulator
    #[arg(value_parser = ["aws", "gce", "azure", "openstack", "vsphere"])]
    cloud: String,
    /// Where the fixtures go [default: fixtures/CLOUD]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Do not ask before installing a lab or writing to an account
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    account: Account,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "A real account, configured as for the diskmoor program")]
struct Account {
    /// A free scratch disk, which is attached and detached many times
    #[arg(long, requires = "instances")]
    disk: Option<String>,
    /// Two running instances that can take the disk
    #[arg(long, num_args = 2, value_name = "INSTANCE", requires = "disk")]
    instances: Vec<String>,
    /// The cloud's origin, or Keystone's URL, unless the usual variables alone give it
    #[arg(long, value_name = "URL", requires = "disk")]
    endpoint: Option<String>,
    /// An azure.json, clouds.yaml, cloud.conf or vsphere.conf
    #[arg(long, value_name = "FILE", requires = "disk")]
    config: Option<PathBuf>,
    /// A file that holds a bearer token for GCE or Azure
    #[arg(long, value_name = "FILE", requires = "disk")]
    token_file: Option<PathBuf>,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE", requires = "disk")]
    ca_file: Option<PathBuf>,
}

/// Runs the command.
pub fn run(args: &Args) -> Result<()> {
    let cloud = args.cloud.as_str();
    let root = target_dir().join("recordings");
    let fresh = root.join(cloud);
    remove_fixtures(&fresh)?;

    let mut recorder = match (&args.account.disk, cloud) {
        (Some(disk), _) => from_account(args, disk)?,
        (None, "aws") => from_lab("moto", args.yes)?,
        (None, "openstack") => from_lab("openstack", args.yes)?,
        (None, "vsphere") => from_lab("vcsim", args.yes)?,
        (None, _) => tests(&format!("diskmoor-{cloud}"), cloud),
    };
    recorder.args(["--exact", "record"]).env("DISKMOOR_RECORD", &fresh);
    if args.account.disk.is_some() {
        run_until_the_disk_is_free(&mut recorder)?;
    } else {
        support::run(&mut recorder)?;
    }
    ensure!(fresh.join("README.md").is_file(), "nothing was recorded");

    let mut replay = tests("diskmoor-tests", "fixtures");
    support::run(replay.arg(format!("{cloud}::")).env("DISKMOOR_FIXTURES", &root))
        .with_context(|| format!("the recording in {} does not replay", fresh.display()))?;

    let out = args.out.clone().unwrap_or_else(|| workspace_root().join("fixtures").join(cloud));
    remove_fixtures(&out)?;
    for entry in fs::read_dir(&fresh)? {
        let entry = entry?;
        fs::copy(entry.path(), out.join(entry.file_name()))?;
    }
    eprintln!("The fixtures are in {}.", out.display());
    Ok(())
}

/// Runs one test binary, whose own arguments come next.
fn tests(package: &str, binary: &str) -> Command {
    let mut command = cargo("test", &[package]);
    command.args(["--test", binary, "--"]);
    command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, no_proxy())));
    command
}

fn from_lab(lab: &str, yes: bool) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["lab", lab]).args(yes.then_some("--yes")).arg("--");
    Ok(command)
}

fn from_account(Args { cloud, yes, account, .. }: &Args, disk: &str) -> Result<Command> {
    let [first, second] = &account.instances[..] else { bail!("name exactly two instances") };
    let plan =
        format!("This attaches {disk} to {first} and to {second}, and detaches it, many times.");
    support::confirm(&plan, *yes)?;
    let absolute = |path: &Option<PathBuf>| path.as_ref().map(std::path::absolute).transpose();
    let described = serde_json::json!({
        "cloud": cloud,
        "instances": [first, second],
        "disk": disk,
        "endpoint": account.endpoint,
        "config": absolute(&account.config)?,
        "token_file": absolute(&account.token_file)?,
        "ca_file": absolute(&account.ca_file)?,
    });
    let mut command = tests("diskmoor-tests", "fixtures");
    command.env("DISKMOOR_RECORD_ACCOUNT", described.to_string());
    Ok(command)
}

/// Ctrl-C ends cargo at once, while the recorder under it is still freeing the disk. The recorder
/// holds the pipe, so reading that to its end waits for it.
fn run_until_the_disk_is_free(recorder: &mut Command) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _outlives_ctrl_c = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
    let mut cargo = recorder.stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
    if let Some(mut output) = cargo.stdout.take() {
        io::copy(&mut output, &mut io::stdout())?;
    }
    ensure!(cargo.wait()?.success(), "the recording failed, or was interrupted");
    Ok(())
}

/// Leaves `folder` in place, without what an earlier recording wrote there.
fn remove_fixtures(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let text = fs::read_to_string(&path).unwrap_or_default();
        if text.starts_with("# Fixtures: ")
            || text.starts_with("version:") && text.contains("\nturns:")
        {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
    }
    Ok(())
}
