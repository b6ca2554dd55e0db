//! Google's Python client on the simulator.

use diskmoor_sim::{
    Cloud, Simulator,
    unstable::{Attrs, DiskSpec, InstanceSpec, gce::attr},
};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::python::Python;

/// A simulator, and the threads on which it serves while a test waits for a script.
pub(crate) fn start() -> (Runtime, Simulator) {
    let runtime = Runtime::new().unwrap();
    let sim = runtime.block_on(Simulator::builder(Cloud::Gce).start()).unwrap();
    (runtime, sim)
}

pub(crate) fn add_vm(sim: &Simulator, attrs: Attrs) -> String {
    sim.with(|stage| stage.add_instance(&InstanceSpec { attrs, ..InstanceSpec::default() }))
}

pub(crate) fn add_disk(sim: &Simulator, attrs: Attrs) -> String {
    sim.with(|stage| stage.add_disk(&DiskSpec { attrs, ..DiskSpec::default() }))
}

pub(crate) fn wish(key: &str, value: &str) -> Attrs {
    Attrs::default().with(key, value)
}

/// Runs the client on an empty simulator, and asserts what it saw.
pub(crate) fn move_disk(python: &Python, sim: &Simulator, disk: Attrs) {
    let task = json!({
        "endpoint": sim.endpoint(),
        "token": sim.with(|stage| stage.world.auth.issue_token()),
        "first": add_vm(sim, wish(attr::NAME, "first").with("tag:role", "db")),
        "second": add_vm(sim, wish(attr::NAME, "second").with(attr::LOCAL_SSD, "")),
        "disk": add_disk(sim, disk.with("tag:role", "data")),
    });
    let expected = json!({
        "project": "sim-project",
        "statuses": ["RUNNING", "404 notFound"],
        "labels": [{"first": {"role": "db"}}, [{"role": "data"}]],
        "attach": null,
        "attached": [{"first": ["data"], "second": ["local-ssd-0"]}, ["first"]],
        "second attach": "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE",
        "detach": null,
        "second detach": "INVALID_USAGE",
        "detached": [{"first": [], "second": ["local-ssd-0"]}, []],
        "stop": "TERMINATED",
        "start": "RUNNING",
        "stop with Local SSD": ["400", "TERMINATED"],
        "operations": 7,
    });
    assert_eq!(python.run("move_disk.py", &task), expected);
    assert_eq!(sim.with(|stage| stage.log.counts.writes), 8);
}

pub(crate) fn moves_a_zonal_disk(python: &Python) {
    let (_runtime, sim) = start();
    move_disk(python, &sim, Attrs::default());
}

pub(crate) fn moves_a_regional_disk(python: &Python) {
    let (_runtime, sim) = start();
    move_disk(python, &sim, wish(attr::REGIONAL, ""));
}
