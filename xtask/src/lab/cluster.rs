//! Real kubelets, the real scheduler and the real attacher, with our image installed by our chart.

use std::{os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result, ensure};

use super::Lab;
use crate::{
    dist,
    support::{self, cargo, target_dir},
};

pub(super) fn run(lab: &Lab) -> Result<()> {
    let obstacle = support::output(&mut script(lab, "obstacle"))
        .context("this lab needs Python 3.11 or later")?;
    ensure!(obstacle.is_empty(), "the cluster lab cannot run here: {obstacle}");
    let missing = support::output(&mut script(lab, "missing"))?;
    if !missing.is_empty() {
        lab.confirm(&format!("The cluster lab will install these Debian packages: {missing}"))?;
    }
    let (work, helm) = (lab.work_dir()?, support::helm()?);
    support::run(&mut cargo("build", &["diskmoor-cli"]))?;
    let (program, image) = (target_dir().join("debug/diskmoor"), work.join("diskmoor.oci.tar"));
    dist::image::write(&program, &image)?;

    let mut run = script(lab, "run");
    run.arg("--work").arg(work).arg("--helm").arg(helm);
    run.arg("--program").arg(program).arg("--image").arg(image);
    run.arg("--node-agent").arg(support::build_node_agent()?);
    run.args(lab.bench.then_some("--bench")).args(&lab.test_args);
    // The script takes this process's place, so it gets every signal and cleans up after each.
    Err(run.exec()).context("cannot run python3")
}

fn script(lab: &Lab, command: &str) -> Command {
    let mut script = Command::new("python3");
    script.arg("-B").arg(lab.files().join("lab.py")).arg(command);
    script
}
