//! A real etcd, kube-apiserver and kube-controller-manager.

use std::{env, path::PathBuf, process::Command, time::Duration};

use anyhow::{Result, ensure};

use super::Lab;
use crate::support::{self, Server, has_program, workspace_root};

const PROGRAMS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"];

pub(super) fn run(lab: &Lab) -> Result<()> {
    let dir = lab.work_dir()?;
    let script = |verb: &str| {
        let mut command = Command::new("bash");
        command.arg(lab.files().join("kube-lab.sh")).arg(verb).arg(&dir);
        command
    };
    let given = env::var_os("KUBE_LAB_BIN").map(PathBuf::from);
    let bin = given.clone().unwrap_or_else(|| dir.join("env/bin"));
    if let Some(missing) = PROGRAMS.iter().find(|name| !bin.join(name).is_file()) {
        ensure!(given.is_none(), "KUBE_LAB_BIN names {}, which has no {missing}", bin.display());
        ensure!(
            has_program("micromamba"),
            "micromamba is not on PATH, and the kube lab installs Kubernetes from conda-forge with it. \
             Install it (https://mamba.readthedocs.io), or set KUBE_LAB_BIN to a folder with {}",
            PROGRAMS.join(", ")
        );
        support::run(&mut script("install"))?;
    }
    let mut tests = lab.tests()?;

    let mut serve = script("serve");
    if !lab.bench {
        // Dozens of scenarios share one controller manager. At its own 20 requests a second, an
        // eviction can queue for longer than the controller waits for it.
        serve.env("KUBE_LAB_KCM_ARGS", "--kube-api-qps=500 --kube-api-burst=1000");
    }
    let plane = Server::start("kube-lab", &mut serve, &dir.join("kube-lab.log"))?;
    plane.wait_until(Duration::from_secs(400), || {
        plane.log_tail().contains("the control plane is up")
    })?;

    tests.env("DISKMOOR_KUBE_LAB", &dir).env("DISKMOOR_KUBECTL", bin.join("kubectl"));
    tests.env("DISKMOOR_DEPLOY", workspace_root().join("deploy"));
    support::run(tests.env("DISKMOOR_KUBE_BENCH", if lab.bench { "1" } else { "" }))
}
