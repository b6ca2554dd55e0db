//! `diskmoor failover`, `diskmoor why` and `deploy/` on a real control plane: `cargo xtask lab kube`.
//!
//! The clouds are simulated, and the tests play the kubelets and the CSI attacher.

mod bench;
mod bounds;
mod controller;
mod fleet;
mod identity;
mod link;
mod manifests;
mod plane;
mod players;
mod round;
mod scenarios;
mod scene;
mod setup;
mod stand_ins;
mod why;

use std::process::ExitCode;

use diskmoor_sim::Cloud;
use diskmoor_tests::{lab_variable, skipped};
use futures::{FutureExt, future::LocalBoxFuture};
use libtest_mimic::{Arguments, Trial};
use tokio::runtime::Runtime;

use crate::{link::State, scene::Scene};

/// More than this starves the API server on 2 cores.
const AT_ONCE: usize = 30;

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
        scenario("all-are-gone", scenarios::all_are_gone),
        scenario("persons-taint", scenarios::persons_taint),
        scenario("node-returns", scenarios::node_returns),
        scenario("machine-starts-midway", scenarios::machine_starts_midway),
        scenario("leader-killed", scenarios::leader_killed),
        scenario("node-deleted-before", stand_ins::node_deleted_before),
        scenario("node-deleted-after", stand_ins::node_deleted_after),
        scenario("stand-in-machine-returns", stand_ins::machine_returns),
        scenario("stand-in-taken-over", stand_ins::taken_over),
        scenario("taint-stripped", scenarios::taint_stripped),
        scenario("no-delete-pods", scenarios::no_delete_pods),
        scenario("watch-breaks", |name| scenarios::api_server_lost(name, State::Cut)),
        scenario("api-server-stalls", |name| scenarios::api_server_lost(name, State::Frozen)),
        scenario("stranger-holds-the-disk", why::stranger_holds_the_disk),
        scenario("why-another-driver", why::another_drivers_volume),
        scenario("why-fresh-hang", why::fresh_hang),
        scenario("audit", fleet::audit),
        scenario("audit-stuck-detach", fleet::audit_of_a_stuck_detach),
        scenario("names-and-why", fleet::names_and_why),
        scenario("doctor", fleet::doctor),
        scenario("scopes", fleet::failover_with_a_scope_down),
        scenario("stand-ins-off", stand_ins::turned_off),
        scenario("stand-in-short-life", stand_ins::short_life),
        scenario("stand-in-finalizer", stand_ins::finalizer),
        scenario("stand-in-cloud-controller", stand_ins::cloud_controller_deletes_them),
        scenario("stale-id-stopped", |name| identity::stale_provider_id(name, false)),
        scenario("stale-id-deleted", |name| identity::stale_provider_id(name, true)),
        scenario("replaced-between-rounds", identity::replaced_between_rounds),
        scenario("system-uuid-changes", identity::system_uuid_changes),
        scenario("csi-node-id-disagrees", identity::csi_node_id_disagrees),
        scenario("other-account", identity::other_account),
        scenario("released-annotation", identity::released_annotation),
        scenario("gone-after-a-restart", identity::gone_after_a_restart),
        scenario("rke2", identity::rke2),
        scenario("rke2-on-azure", identity::rke2_on_azure),
        scenario("foreign-node", identity::foreign_node),
        scenario("wrong-flags", setup::wrong_flags),
        scenario("wrong-provider", |name| setup::no_usable_ids(name, "gce://shop/us-east1-b/vm-")),
        scenario("only-rke2-ids", |name| setup::no_usable_ids(name, "rke2://node-")),
        scenario("missing-permission", setup::missing_permission),
        scenario("empty-nodes", bounds::empty_nodes_block_nothing),
        scenario("limit-reached", bounds::limit_reached),
        scenario("lost-eviction", bounds::lost_eviction),
        scenario("tolerating-pod-returns", bounds::tolerating_pod_keeps_no_taint),
        scenario("api-server-dies", async |name| {
            bounds::api_server_dies_with_the_node(&Scene::new(name, Cloud::Aws).await).await;
        }),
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
        all.push(scenario(&format!("wrong-login-{cloud}"), move |name| {
            setup::wrong_login(name, cloud)
        }));
        all.push(scenario(&format!("overlay-{cloud}"), move |_| manifests::overlay(cloud)));
    }
    all
}

fn main() -> ExitCode {
    let bench = lab_variable("kube --bench", "DISKMOOR_KUBE_BENCH");
    let scenarios = match bench {
        Ok(_) => vec![
            scenario("bench-rounds", |_| bench::rounds()),
            scenario("bench-failover", |_| bench::run()),
        ],
        Err(_) => all_scenarios(),
    };
    let mut arguments = Arguments::from_args();
    // Scenarios spend their time waiting, whereas a benchmark needs the machine to itself.
    arguments.test_threads.get_or_insert(if bench.is_ok() { 1 } else { AT_ONCE });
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
