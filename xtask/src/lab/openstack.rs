//! Real Keystone, Nova and Cinder from Debian's packages, with a fake hypervisor and fake storage.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};

use super::Lab;
use crate::support::{self, Server};

/// Debian's own, which sees the packages.
const PYTHON: &str = "/usr/bin/python3";
const START_LIMIT: Duration = Duration::from_secs(900);

pub(super) fn run(lab: &Lab) -> Result<()> {
    install_missing(lab)?;
    // Built first, so that the compiler and the cloud do not compete.
    let mut tests = lab.tests()?;
    support::run(support::cargo("build", &["diskmoor-tests"]).args(["--test", "openstack"]))?;

    let work = lab.work_dir()?;
    let cloud = work.join("cloud");
    if cloud.exists() {
        fs::remove_dir_all(&cloud).with_context(|| format!("cannot clear {}", cloud.display()))?;
    }
    eprintln!(
        "Starting OpenStack, which takes about a minute. Its logs go to {}",
        cloud.join("log").display()
    );
    let server =
        Server::start("OpenStack", script(lab).arg("run").arg(&cloud), &work.join("lab.log"))?;
    server.wait_until(START_LIMIT, || cloud.join("lab.json").exists())?;
    support::run(tests.env("DISKMOOR_OPENSTACK_LAB", &cloud))
}

fn install_missing(lab: &Lab) -> Result<()> {
    let missing = support::output(script(lab).arg("missing"))
        .context("this lab needs Debian 12 with python3")?;
    if missing.is_empty() {
        return Ok(());
    }
    lab.confirm(&format!(
        "The OpenStack lab will install these Debian packages with apt-get, as root:\n  {missing}\n\
         With their dependencies that is up to 150 MB to fetch and 750 MB on disk. Nothing is started\n\
         now, but Debian enables MariaDB and RabbitMQ for the next boot, so prefer a throwaway machine."
    ))?;
    let mut install = script(lab);
    install.arg("install");
    if rustix::process::geteuid().is_root() {
        return support::run(&mut install);
    }
    ensure!(support::has_program("sudo"), "installing needs root, and there is no sudo");
    support::run(Command::new("sudo").arg(PYTHON).args(install.get_args()))
}

fn script(lab: &Lab) -> Command {
    let mut command = Command::new(PYTHON);
    command.arg("-B").arg(lab.files().join("lab.py"));
    command
}
