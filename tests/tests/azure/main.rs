//! Azure's own Python client moves a disk on the simulator, and stops and starts a VM, over TLS.
//! `cargo xtask lab azure` runs it.

#![allow(clippy::unwrap_used)]

use std::{
    fs,
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use diskmoor_sim::{
    Cloud, Simulator,
    unstable::{Attrs, DiskSpec, InstanceSpec, Timing, azure::attr},
};
use diskmoor_tests::{lab_variable, skipped};
use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

fn main() -> ExitCode {
    let variable = |name| lab_variable("azure", name);
    let lab = variable("DISKMOOR_AZURE_PYTHON")
        .and_then(|python| Ok([python, variable("DISKMOOR_AZURE_SCRIPT")?]));
    let mut trials = Vec::new();
    for kind in ["standalone", "flexible", "uniform"] {
        for route in ["action", "list"] {
            let name = format!("{kind}::the_client_moves_a_disk_by_the_{route}");
            trials.push(match lab.clone() {
                Err(reason) => skipped(name, &reason),
                Ok(command) => Trial::test(name, move || {
                    move_disk(&command, kind, route);
                    Ok(())
                }),
            });
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn move_disk([python, script]: &[String; 2], kind: &str, route: &str) {
    let runtime = Runtime::new().unwrap();
    let sim = runtime.block_on(Simulator::builder(Cloud::Azure).tls(true).start()).unwrap();
    let names = if kind == "uniform" { ["pool1_0", "pool1_1"] } else { ["first", "second"] };
    let (vms, disk) = sim.with(|stage| {
        // The client has to follow a next-page link, and to wait for each operation.
        stage.world.page_limit = Some(1);
        stage.world.timing = Timing::fixed(Duration::from_millis(400));
        let named = |name: &str| Attrs::default().with(attr::NAME, name).with("tag:team", "shop");
        let vms = names.map(|name| {
            let attrs = named(name).with(attr::KIND, kind);
            stage.add_instance(&InstanceSpec { attrs, ..InstanceSpec::default() })
        });
        (vms, stage.add_disk(&DiskSpec { attrs: named("data"), ..DiskSpec::default() }))
    });

    let folder = tempfile::tempdir().unwrap();
    let authority = folder.path().join("ca.pem");
    fs::write(&authority, sim.ca_pem().unwrap()).unwrap();
    let mut command = Command::new(python);
    command.env_clear().envs(sim.environment(folder.path()).unwrap());
    command.env("REQUESTS_CA_BUNDLE", authority).args([script, route]).args(vms).arg(disk);
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "the client failed ({})", output.status);

    let [first, second] = names;
    let expected = json!({
        "statuses": ["ProvisioningState/succeeded", "PowerState/running"],
        "tags": [[{"team": "shop"}, {"team": "shop"}], {"data": {"team": "shop"}}],
        "attached": {
            "listed": {first: [["data", 3, "ReadOnly"]], second: []},
            "state": "Attached",
            "holder": first,
        },
        "second attach": "409 ConflictingUserInput",
        "stale list": "412 PreconditionFailed",
        "detached": {"listed": {first: [], second: []}, "state": "Unattached", "holder": null},
        "missing disk": "404 ResourceNotFound",
        "powered off": ["ProvisioningState/succeeded", "PowerState/stopped"],
        "started": ["ProvisioningState/succeeded", "PowerState/running"],
    });
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), expected);
    assert_eq!(sim.counts().writes, 6);
}
