//! `cargo xtask bench peers`: builds the upstream CSI drivers, and runs the comparison where it
//! can reach nothing but loopback.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::support::{self, target_dir, workspace_root};

/// Each driver's cloud, the Go module that pins it as a tool, and its package.
const DRIVERS: [(&str, &str, &str); 3] = [
    ("azure", "xtask/peers/azure", "sigs.k8s.io/azuredisk-csi-driver/pkg/azurediskplugin"),
    (
        "gce",
        "xtask/peers/gce",
        "sigs.k8s.io/gcp-compute-persistent-disk-csi-driver/cmd/gce-pd-csi-driver",
    ),
    (
        "openstack",
        "xtask/labs/cluster/programs",
        "k8s.io/cloud-provider-openstack/cmd/cinder-csi-plugin",
    ),
];

/// Runs `bench`, the benchmark's program, with `arguments` after `peers`.
pub(crate) fn run(bench: impl FnOnce() -> Result<Command>, arguments: &[String]) -> Result<()> {
    let drivers = target_dir().join("peers");
    if arguments.iter().any(|word| matches!(&**word, "--help" | "-h")) {
        return support::run(bench()?.args(["peers", "--help"]));
    }
    for (program, source) in
        [("go", "https://go.dev/dl"), ("ip", "iproute2"), ("unshare", "util-linux")]
    {
        ensure!(support::has_program(program), "this needs `{program}`: install it from {source}");
    }
    let names = |name: &str| arguments.iter().any(|word| word.split('=').any(|part| part == name));
    for (cloud, module, package) in DRIVERS {
        if names(cloud) || !names("--cloud") {
            eprintln!("Building {package}, which takes minutes the first time");
            let mut build = Command::new("go");
            build.current_dir(workspace_root().join(module)).env("CGO_ENABLED", "0");
            build.args(["build", "-buildvcs=false", "-gcflags=all=-dwarf=false"]);
            // The GCE driver refuses to start with no version.
            let version = if cloud == "gce" { " -X main.version=peer" } else { "" };
            build.arg(format!("-ldflags=-s -w{version}")).arg("-o");
            support::run(build.arg(format!("{}/", drivers.display())).arg(package))?;
        }
    }
    let mut isolated = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        isolated.arg("--map-root-user");
    }
    // With a PID namespace too, no driver outlives the run.
    isolated.args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    isolated.args(["sh", "-c", r#"ip link set lo up && "$@""#, "sh"]).arg(bench()?.get_program());
    support::run(isolated.args(["peers", "--drivers"]).arg(drivers).args(arguments))
}
