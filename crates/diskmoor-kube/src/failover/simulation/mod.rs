//! The whole controller against a model of a cluster and a cloud, on a paused clock.
//!
//! Each seed gives every Node one story (`stories`), and meanwhile kills replicas, breaks their
//! connections and loses evictions. Two things are checked: no running machine's Node is ever
//! taken out, and every stopped machine's volume is freed, long before stock Kubernetes would.
//!
//! `DISKMOOR_SEEDS=1000 cargo test -p diskmoor-kube simulation` runs more seeds, and
//! `DISKMOOR_SEEDS=7..8` runs one again.

mod api;
mod cloud;
mod fencing;
mod kubernetes;
mod monitoring;
mod scene;
mod stories;
mod world;

use std::{
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_core::PowerState;
use serde_json::json;
use tokio::{task::JoinHandle, time::sleep};

use self::{cloud::Cloud, stories::Story, world::World};
use super::{
    Failover, READ_LIMIT,
    controller::{Controller, Decide},
    decide::{Facts, decide},
    evidence::Trust,
};
use crate::{Cluster, FailoverOptions, NodeLimit, connection::Connection, wire::NODES};

type Shared = Arc<Mutex<World>>;

/// The stories begin after a quiet start and are over by second 200. The rest is for settling.
const SECONDS: u64 = 340;
const CHAOS: Range<u64> = 20..200;

fn start_replica(world: &Shared, decide: Decide, account: &'static str) -> JoinHandle<()> {
    let options = FailoverOptions {
        enforce: true,
        max_nodes_out: NodeLimit::Percent(100),
        ..Default::default()
    };
    start_with(world, decide, account, options)
}

fn start_with(
    world: &Shared,
    decide: Decide,
    account: &'static str,
    options: FailoverOptions,
) -> JoinHandle<()> {
    let served = Arc::clone(world);
    let connection = Connection::new(Box::new(move || Ok(api::client(&served)))).unwrap();
    let cluster = Cluster { read_limit: READ_LIMIT, ..Cluster::over(connection) };
    let provider = Arc::new(Cloud { world: Arc::clone(world), account });
    let failover = Failover(Arc::new(Controller::new(cluster, provider, options, decide)));
    tokio::spawn(async move { failover.run(std::future::pending()).await.unwrap() })
}

fn on_a_paused_clock<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(work)
}

/// Runs one seed, and gives the world as it ends.
fn run(seed: u64, decide: Decide) -> World {
    on_a_paused_clock(async {
        let world = Arc::new(Mutex::new(World::new(seed)));
        let mut stories = Story::cast(&mut world.lock().unwrap());
        let mut replicas = [(); 2].map(|()| start_replica(&world, decide, cloud::ACCOUNT));
        let (mut mend_login_at, mut has_restarted) = (None, false);
        for second in 0..SECONDS {
            let restart = {
                let mut world = world.lock().unwrap();
                world.second = second;
                stories.iter_mut().for_each(|story| story.advance(&mut world, has_restarted));
                world.run_kubelets();
                kubernetes::reconcile(&mut world);
                let is_chaos = CHAOS.contains(&second);
                if is_chaos && world.chance(0.004) {
                    world.kill_api_server();
                }
                // A replica is killed at random, and often just after a step of a failover.
                let odds = if std::mem::take(&mut world.just_stepped) { 0.3 } else { 0.005 };
                (is_chaos && world.chance(odds)).then(|| (world.rng.u8(..4), world.chance(0.2)))
            };
            let restart = restart.or((mend_login_at == Some(second)).then_some((2, false)));
            has_restarted = restart.is_some();
            if let Some((which, with_wrong_login)) = restart {
                world
                    .lock()
                    .unwrap()
                    .note(format!("restart {which}, wrong login: {with_wrong_login}"));
                let account = if with_wrong_login { "another" } else { cloud::ACCOUNT };
                if with_wrong_login {
                    mend_login_at = Some(second + 30);
                }
                // 0 and 1 name one replica, and anything else both.
                for (number, replica) in (0..).zip(&mut replicas) {
                    if which == number || which > 1 {
                        replica.abort();
                        *replica = start_replica(&world, decide, account);
                    }
                }
            }
            sleep(Duration::from_secs(1)).await;
        }
        let mut world = world.lock().unwrap();
        stories.iter().for_each(|story| story.judge(&mut world));
        std::mem::replace(&mut *world, World::new(0))
    })
}

fn seeds() -> Range<u64> {
    let given = std::env::var("DISKMOOR_SEEDS").unwrap_or_else(|_| "3".to_owned());
    let (first, end) = given.split_once("..").unwrap_or(("0", &given));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_running_machine_loses_its_node_and_every_stopped_one_frees_its_volume() {
    for seed in seeds() {
        let world = run(seed, decide);
        assert!(world.violations.is_empty(), "seed {seed}: {:#?}\n{}", world.violations, world.log);
    }
}

/// In this seed a Node's first answer comes in a pass, and the login then changes its account.
#[test]
fn an_instance_that_a_pass_sees_first_is_stored_with_its_account() {
    assert_eq!(run(59, decide).violations, [""; 0]);
}

#[test]
fn without_the_evidence_a_running_machine_loses_its_node() {
    let credulous: Decide =
        |facts, options| decide(&Facts { trust: Trust::Believed, ..facts.clone() }, options);
    let violations = run(0, credulous).violations;
    for story in ["replaced", "other-account"] {
        let is_caught = |text: &String| text.contains(story) && text.contains("while it ran");
        assert!(violations.iter().any(is_caught), "{story}: {violations:#?}");
    }
}

/// The second at which a quiet cluster's Node `lost` is tainted, after `prepare` and then, at
/// second 30, the loss of its machine and `mishap`.
fn tainted_at(seed: u64, prepare: fn(&mut World), mishap: fn(&mut World)) -> u64 {
    on_a_paused_clock(async {
        let mut world = World::new(seed);
        world.launch("lost", "lost", cloud::ACCOUNT);
        world.register("lost", "lost", &json!([]));
        prepare(&mut world);
        let world = Arc::new(Mutex::new(world));
        let _replica = start_replica(&world, decide, cloud::ACCOUNT);
        for second in 0..SECONDS {
            {
                let mut world = world.lock().unwrap();
                world.second = second;
                world.run_kubelets();
                if second == 30 + seed % 10 {
                    world.machine_of("lost").power = Some(PowerState::Stopped);
                    mishap(&mut world);
                }
                if world.get(NODES, "lost").is_some_and(api::is_out) {
                    return second - seed % 10;
                }
            }
            sleep(Duration::from_secs(1)).await;
        }
        SECONDS
    })
}

#[test]
fn the_taint_comes_within_25_s_when_the_api_server_dies_with_the_node() {
    for seed in 0..10 {
        let took = tainted_at(seed, |_| (), World::kill_api_server) - 30;
        assert!(took <= 25, "seed {seed}: {took} s");
    }
}

#[test]
fn nodes_whose_zone_hangs_delay_no_other() {
    let add_a_dead_zone = |world: &mut World| {
        for node in (0..100).map(|number| format!("dark-{number}")) {
            world.launch(&node, &node, cloud::ACCOUNT);
            world.register(&node, &node, &json!([]));
            let machine = world.machine_of(&node);
            (machine.power, machine.hangs) = (Some(PowerState::Unknown), true);
        }
    };
    let took = tainted_at(0, add_a_dead_zone, |_| ()) - 30;
    assert!(took <= 16, "{took} s");
}

#[test]
fn a_controller_that_does_nothing_leaves_volumes_stuck() {
    let violations = run(0, |_, _| super::decide::Step::Wait).violations;
    assert!(violations.iter().any(|text| text.contains("still has its volume")), "{violations:#?}");
}
