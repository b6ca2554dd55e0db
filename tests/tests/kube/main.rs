//! `diskmoor failover`, `diskmoor why` and `deploy/` on a real control plane: `cargo xtask lab kube`.
//!
//! The clouds are simulated, and the tests play the kubelets and the CSI attacher.

mod bench;
mod controller;
mod link;
mod manifests;
mod plane;
mod players;
mod scenarios;
mod scene;

use std::process::ExitCode;

use diskmoor_sim::Cloud;
use diskmoor_tests::{lab_variable, skipped};
use futures::{FutureExt, future::LocalBoxFuture};
use libtest_mimic::{Arguments, Trial};
use tokio::runtime::Runtime;

use crate::link::State;

type Scenario = Box<dyn FnOnce(String) -> LocalBoxFuture<'static, ()> + Send>;

/// `run` is given the name, which it uses for its namespace and its Nodes.
fn scenario<F: Future<Output = ()> + 'static>(
    name: &str,
    run: impl FnOnce(String) -> F + Send + 'static,
) -> (String, Scenario) {
    (name.to_owned(), Box::new(move |name| run(name).boxed_local()))
}

fn all_scenarios() -> Vec<(String, Scenario)> {
    let mut all = vec![
        scenario("silent-but-running", scenarios::silent_but_running),
        scenario("suspended", scenarios::suspended),
        scenario("failing-cloud", scenarios::failing_cloud),
        scenario("all-look-gone", scenarios::all_look_gone),
        scenario("persons-taint", scenarios::persons_taint),
        scenario("node-returns", scenarios::node_returns),
        scenario("machine-starts-midway", scenarios::machine_starts_midway),
        scenario("leader-killed", scenarios::leader_killed),
        scenario("node-deleted-before", scenarios::node_deleted_before),
        scenario("node-deleted-after", scenarios::node_deleted_after),
        scenario("stand-in-machine-returns", scenarios::stand_in_machine_returns),
        scenario("stand-in-taken-over", scenarios::stand_in_taken_over),
        scenario("taint-stripped", scenarios::taint_stripped),
        scenario("no-delete-pods", scenarios::no_delete_pods),
        scenario("watch-breaks", |name| scenarios::api_server_lost(name, State::Cut)),
        scenario("api-server-stalls", |name| scenarios::api_server_lost(name, State::Frozen)),
        scenario("stranger-holds-the-disk", scenarios::stranger_holds_the_disk),
        scenario("report-only", scenarios::report_only),
        scenario("skipped-nodes", scenarios::skipped_nodes),
        scenario("bad-input", scenarios::bad_input),
        scenario("least-privilege", manifests::least_privilege),
    ];
    for &cloud in Cloud::ALL {
        all.push(scenario(&format!("stopped-{cloud}"), move |name| {
            scenarios::stopped(name, cloud)
        }));
        all.push(scenario(&format!("deleted-{cloud}"), move |name| {
            scenarios::deleted(name, cloud)
        }));
        all.push(scenario(&format!("overlay-{cloud}"), move |_| manifests::overlay(cloud)));
    }
    all
}

fn main() -> ExitCode {
    let scenarios = match lab_variable("kube --bench", "DISKMOOR_KUBE_BENCH") {
        Ok(_) => vec![scenario("bench", |_| bench::run())],
        Err(_) => all_scenarios(),
    };
    let mut arguments = Arguments::from_args();
    // Scenarios spend their time waiting.
    arguments.test_threads.get_or_insert(scenarios.len());
    let runtime = Runtime::new().expect("a runtime");
    let lab = lab_variable("kube", "DISKMOOR_KUBE_LAB");
    let trial = |(name, run): (String, Scenario)| match &lab {
        Err(reason) => skipped(name, reason),
        Ok(_) => {
            let runtime = runtime.handle().clone();
            Trial::test(name.clone(), move || {
                runtime.block_on(run(name));
                Ok(())
            })
        }
    };
    libtest_mimic::run(&arguments, scenarios.into_iter().map(trial).collect()).exit_code()
}
