//! Fencing, in scenes whose machines have their Nodes' names.

use std::time::Duration;

use diskmoor_core::PowerState::{self, Running, Starting, Stopped, Stopping, Unknown};
use serde_json::{Value, json};

use super::{api::is_out, cloud::POWER_TIME, scene::Scene, seeds, world::World};
use crate::{
    FailoverOptions, NodeLimit,
    wire::{ATTACHMENTS, NODES, PODS},
};

const WAIT: u64 = 30;
const RECORD: &str = "diskmoor.io/fence";
const NODE_NAMES: [&str; 7] = ["a", "b", "stays", "c", "d", "e", "f"];
const NONE: [&str; 0] = [];

impl World {
    /// The cloud is sent a stop or a start. What must hold at that moment is checked here.
    pub(super) fn sent_power(&mut self, name: &str, during: PowerState) {
        self.note(format!("the cloud begins {during} {name}"));
        self.power_calls.push((self.second, name.to_owned(), during));
        self.just_stepped = true;
        let silence = |node: &str| self.second - self.kubelets[node].last_renewal;
        let heard = self.kubelets.keys().filter(|node| silence(node) <= 13).count();
        let holds = self.holders.values().any(|holder| holder == name);
        let is_stop = during == Stopping;
        let faults = [
            (!self.is_fenced(name), "with no record on its Node"),
            (self.kubelets.keys().filter(|it| self.is_fenced(it)).count() > 1, "beyond the limit"),
            // A renewal in this very second is still on its way to the controller.
            (is_stop && (1..WAIT - 1).contains(&silence(name)), "though its Lease moved"),
            (is_stop && 2 * heard < self.kubelets.len(), "while most Nodes are silent"),
            (holds != is_stop, "whatever it holds"),
        ];
        for (_, fault) in faults.into_iter().filter(|(is_true, _)| *is_true) {
            self.violations.push(format!("at {} s {name} is {during} {fault}", self.second));
        }
        self.machine_of(name)
            .power
            .iter_mut()
            .filter(|it| **it != Unknown)
            .for_each(|it| *it = during);
    }

    fn is_fenced(&self, node: &str) -> bool {
        self.get(NODES, node).is_some_and(|it| it["metadata"]["annotations"][RECORD].is_string())
    }

    /// Gives `node` a pod, and the volume that has the name of the Node `volume`.
    fn schedule(&mut self, node: &str, volume: &str) {
        let volumes = json!([{ "name": format!("kubernetes.io/csi/disks^{volume}") }]);
        self.patch(NODES, node, &json!({ "status": { "volumesAttached": volumes } }));
        let claim = json!({ "persistentVolumeClaim": { "claimName": volume } });
        let spec = json!({ "nodeName": node, "tolerations": [], "volumes": [claim] });
        self.put(PODS, json!({ "metadata": { "name": node, "namespace": "shop" }, "spec": spec }));
        self.put(
            ATTACHMENTS,
            json!({ "metadata": { "name": node }, "spec": { "nodeName": node } }),
        );
        self.holders.retain(|_, holder| holder != node);
        self.holders.insert(volume.into(), node.into());
    }
}

impl Scene {
    fn with<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        change(&mut self.world.lock().unwrap())
    }

    fn hang(&self, nodes: &[&str], is_hung: bool) {
        for node in nodes {
            self.with(|world| world.kubelets.get_mut(*node).unwrap().paused = is_hung);
        }
    }

    fn sent(&self, state: PowerState) -> Vec<String> {
        let calls = self.with(|world| world.power_calls.clone());
        calls.into_iter().filter(|call| call.2 == state).map(|call| call.1).collect()
    }

    fn has_event(&self, node: &str, reason: &str) -> bool {
        let is = |it: &Value| it["reason"] == reason && it["involvedObject"]["name"] == node;
        self.with(|world| world.events.iter().any(is))
    }

    fn has_volume(&self, node: &str) -> bool {
        self.with(|world| world.get(ATTACHMENTS, node).is_some())
    }
}

fn fencing() -> FailoverOptions {
    FailoverOptions {
        enforce: true,
        max_nodes_out: NodeLimit::Count(3),
        fence_after: Some(Duration::from_secs(WAIT)),
        ..Default::default()
    }
}

fn restarting() -> FailoverOptions {
    FailoverOptions { restart_fenced: true, ..fencing() }
}

fn play(seed: u64, options: &FailoverOptions, test: impl AsyncFnOnce(&Scene)) {
    Scene::play_with(seed, &NODE_NAMES[3..], options, 1, async |scene| {
        scene.wait(15).await;
        test(scene).await;
        scene.with(|it| assert!(it.violations.is_empty(), "{:#?}\n{}", it.violations, it.log));
    });
}

#[test]
fn a_hung_machine_is_powered_off_after_the_wait_and_stays_off_without_its_volume() {
    play(1, &fencing(), async |scene| {
        scene.hang(&["a"], true);
        let renewed = scene.with(|world| world.kubelets["a"].last_renewal);
        scene.wait(WAIT + POWER_TIME + 3).await;
        let calls = scene.with(|world| world.power_calls.clone());
        let [(at, _, Stopping)] = calls[..] else { panic!("{calls:?}") };
        assert!((WAIT..WAIT + 2).contains(&(at - renewed)), "{at} s, renewed at {renewed} s");
        assert!(scene.with(|world| is_out(world.get(NODES, "a").unwrap())));
        scene.wait(200).await;
        assert!(!scene.has_volume("a") && scene.has_event("a", "Fenced"));
        assert_eq!(scene.sent(Starting), NONE);
        assert_eq!(scene.metric("nodes{state=\"fenced\"}"), 1.0);
    });
}

#[test]
fn without_enforce_it_only_reports_and_without_the_wait_it_says_nothing() {
    let reporting = FailoverOptions { enforce: false, ..fencing() };
    for (options, reports) in
        [(reporting, true), (FailoverOptions { fence_after: None, ..fencing() }, false)]
    {
        play(1, &options, async |scene| {
            scene.hang(&["a"], true);
            scene.wait(120).await;
            assert_eq!(scene.sent(Stopping), NONE);
            assert!(!scene.with(|world| world.is_fenced("a")));
            assert_eq!(scene.has_event("a", "WouldFence"), reports);
        });
    }
}

#[test]
fn each_condition_alone_keeps_a_hung_machine_running() {
    fn mark(world: &mut World, field: &str, key: &str) {
        world.patch(NODES, "a", &json!({ "metadata": { field: { key: "true" } } }));
    }
    type Change = fn(&mut World);
    let obstacles: [(Change, &str); 9] = [
        (
            |it| {
                let spec = it.get(NODES, "a").unwrap()["spec"].clone();
                it.put(NODES, json!({ "metadata": { "name": "renamed" }, "spec": spec }));
            },
            "FenceSkipped",
        ),
        (|it| mark(it, "annotations", "diskmoor.io/skip-failover"), "FailoverSkipped"),
        (|it| mark(it, "annotations", "diskmoor.io/skip-fencing"), "FenceSkipped"),
        (|it| mark(it, "annotations", RECORD), "FenceSkipped"),
        (|it| mark(it, "labels", "node-role.kubernetes.io/control-plane"), "FenceSkipped"),
        (|it| drop(it.holders.remove("a")), "FenceSkipped"),
        (
            |it| drop(it.patch(NODES, "a", &json!({ "status": { "volumesAttached": null } }))),
            "InstanceNotOff",
        ),
        (
            |it| {
                let info = json!({ "nodeInfo": { "systemUUID": "another" } });
                it.patch(NODES, "a", &json!({ "status": info }));
            },
            "InstanceMismatch",
        ),
        (
            |it| ["b", "c", "d"].into_iter().for_each(|node| it.machine_of(node).power = None),
            "FenceLacksMajority",
        ),
    ];
    for (number, (obstacle, reason)) in obstacles.into_iter().enumerate() {
        play(1, &fencing(), async |scene| {
            scene.hang(&["a"], true);
            scene.wait(13).await;
            scene.with(obstacle);
            scene.wait(120).await;
            assert_eq!(scene.sent(Stopping), NONE, "obstacle {number}");
            assert!(scene.has_event("a", reason), "{number}: {}", scene.with(|it| it.log.clone()));
        });
    }
}

#[test]
fn a_control_plane_node_is_fenced_with_its_own_flag() {
    play(1, &FailoverOptions { fence_control_plane: true, ..fencing() }, async |scene| {
        let labels = json!({ "labels": { "node-role.kubernetes.io/master": "" } });
        scene.with(|world| world.patch(NODES, "a", &json!({ "metadata": labels })));
        scene.hang(&["a"], true);
        scene.wait(60).await;
        assert_eq!(scene.sent(Stopping), ["a"]);
    });
}

#[test]
fn an_outage_fences_nobody_as_it_begins_or_as_it_ends() {
    for (seed, wait) in [(1, WAIT), (2, 13), (3, 1)] {
        let options = FailoverOptions { fence_after: Some(Duration::from_secs(wait)), ..fencing() };
        play(seed, &options, async |scene| {
            scene.hang(&NODE_NAMES, true);
            scene.wait(120).await;
            scene.hang(&NODE_NAMES[1..], false);
            scene.wait(wait - 1).await;
            scene.hang(&["a"], false);
            scene.wait(60).await;
            assert_eq!(scene.sent(Stopping), NONE, "seed {seed}");
        });
    }
}

#[test]
fn a_fenced_node_holds_its_place_through_a_new_leader_until_it_returns_or_is_deleted() {
    let returns: fn(&mut World, &str) = |world, node| {
        world.machine_of(node).power = Some(Running);
        world.kubelets.get_mut(node).unwrap().paused = false;
    };
    for leave in [returns, |world, node| world.delete(NODES, node)] {
        play(1, &fencing(), async |scene| {
            scene.hang(&["a", "b"], true);
            scene.wait(90).await;
            scene.restart_replicas(2);
            scene.wait(90).await;
            let [first] = &scene.sent(Stopping)[..] else { panic!("{:?}", scene.sent(Stopping)) };
            assert!(scene.has_event(if first == "a" { "b" } else { "a" }, "FenceLimitReached"));
            scene.with(|world| leave(world, first));
            scene.wait(90).await;
            assert_eq!(scene.sent(Stopping).len(), 2);
        });
    }
}

#[test]
fn fencing_needs_a_place_under_max_nodes_out_and_keeps_it() {
    let options = FailoverOptions { max_nodes_out: NodeLimit::Count(1), ..fencing() };
    play(1, &options, async |scene| {
        scene.set_power("b", Some(Stopped));
        scene.hang(&["a"], true);
        scene.wait(120).await;
        assert!(scene.sent(Stopping).is_empty() && scene.has_event("a", "FenceLimitReached"));
    });
    play(1, &options, async |scene| {
        // On a lost host the stop never ends, so the volume stays.
        scene.set_power("a", Some(Unknown));
        scene.wait(60).await;
        scene.set_power("b", Some(Stopped));
        scene.wait(400).await;
        assert!(
            scene.has_event("b", "FailoverLimitReached") && scene.has_event("a", "FenceFailed")
        );
        assert!(scene.has_volume("a") && scene.with(|world| world.is_fenced("a")));
    });
}

#[test]
fn a_lease_that_moves_before_the_send_cancels_it() {
    play(1, &fencing(), async |scene| {
        scene.with(|world| world.send_delay = Duration::from_secs(20));
        scene.hang(&["a"], true);
        scene.wait(WAIT + 1).await;
        assert!(scene.with(|world| world.is_fenced("a")));
        scene.hang(&["a"], false);
        scene.wait(60).await;
        assert_eq!(scene.sent(Stopping), NONE);
        assert!(scene.has_event("a", "FenceCancelled") && !scene.with(|it| it.is_fenced("a")));
    });
}

#[test]
fn an_opt_out_or_an_outage_before_the_send_cancels_it() {
    let changes: [fn(&Scene); 2] = [
        |scene| scene.hang(&NODE_NAMES, true),
        |scene| {
            let marks = json!({ "annotations": { "diskmoor.io/skip-fencing": "true" } });
            scene.with(|world| world.patch(NODES, "a", &json!({ "metadata": marks })));
        },
    ];
    for change in changes {
        play(1, &fencing(), async |scene| {
            scene.with(|world| world.send_delay = Duration::from_secs(30));
            scene.hang(&["a"], true);
            scene.wait(WAIT + 1).await;
            assert!(scene.with(|world| world.is_fenced("a")));
            change(scene);
            scene.wait(120).await;
            assert!(scene.sent(Stopping).is_empty() && scene.has_event("a", "FenceCancelled"));
        });
    }
}

#[test]
fn a_refusal_frees_the_place_that_an_earlier_leader_took_and_is_announced_once() {
    play(1, &fencing(), async |scene| {
        scene.with(|world| world.send_delay = Duration::from_secs(20));
        scene.hang(&["a"], true);
        scene.wait(WAIT + 1).await;
        assert!(scene.with(|world| world.is_fenced("a")));
        scene.restart_replicas(1);
        scene.with(|world| (world.send_delay, world.denies_power) = (Duration::ZERO, true));
        scene.wait(300).await;
        assert!(scene.has_event("a", "FenceFailed") && !scene.with(|it| it.is_fenced("a")));
        let is_request = |it: &&Value| it["reason"] == "FenceRequested";
        assert_eq!(scene.with(|world| world.events.iter().filter(is_request).count()), 2);
    });
}

#[test]
fn a_refused_stop_is_reported_and_holds_no_place() {
    play(1, &fencing(), async |scene| {
        scene.with(|world| world.denies_power = true);
        scene.hang(&["a"], true);
        scene.wait(WAIT + 5).await;
        assert!(scene.has_event("a", "FenceFailed") && !scene.with(|it| it.is_fenced("a")));
        scene.with(|world| world.denies_power = false);
        scene.wait(60).await;
        assert_eq!(scene.sent(Stopping), ["a"]);
    });
}

#[test]
fn a_machine_that_someone_starts_gets_time_to_boot() {
    play(1, &fencing(), async |scene| {
        scene.hang(&["a", "stays"], true);
        scene.set_power("a", Some(Starting));
        scene.wait(120).await;
        // One is tainted, and keeps its volume. The other has been silent for minutes.
        assert_eq!(scene.sent(Stopping), ["stays"]);
        scene.set_power("stays", Some(Running));
        scene.wait(120).await;
        scene.hang(&["stays"], false);
        scene.wait(90).await;
        scene.set_power("a", Some(Running));
        scene.wait(WAIT - 1).await;
        assert_eq!(scene.sent(Stopping), ["stays"]);
        scene.wait(120).await;
        assert_eq!(scene.sent(Stopping), ["stays", "a"]);
    });
}

#[test]
fn a_restart_is_not_repeated_within_the_hour_for_a_node_or_a_volume() {
    for (node, volume, is_restarted) in [("a", "new", false), ("b", "a", false), ("b", "b", true)] {
        play(1, &restarting(), async |scene| {
            scene.hang(&["a"], true);
            scene.wait(180).await;
            assert_eq!(scene.sent(Starting), ["a"]);
            let is_back =
                |it: &mut World| !it.is_fenced("a") && !is_out(it.get(NODES, "a").unwrap());
            assert!(scene.with(is_back) && scene.has_event("a", "FenceReleased"));

            scene.restart_replicas(1);
            scene.with(|world| world.schedule(node, volume));
            scene.hang(&[node], true);
            scene.wait(240).await;
            assert_eq!(scene.sent(Stopping), ["a", node]);
            assert_eq!(
                scene.sent(Starting).len(),
                1 + usize::from(is_restarted),
                "{node} {volume}"
            );
            assert_eq!(scene.has_event(node, "RestartSkipped"), !is_restarted);
            if node == "a" {
                scene.wait(3600).await;
                assert_eq!(scene.sent(Starting), ["a", "a"]);
            }
        });
    }
}

#[test]
fn a_machine_that_keeps_a_volume_or_that_someone_was_stopping_is_not_restarted() {
    play(1, &restarting(), async |scene| {
        scene.hang(&["stays"], true);
        scene.wait(240).await;
        assert_eq!((scene.sent(Stopping).len(), scene.sent(Starting).len()), (1, 0));
    });
    play(1, &restarting(), async |scene| {
        scene.set_power("a", Some(Stopping));
        scene.wait(60).await;
        assert!(!scene.with(|world| world.is_fenced("a")));
        scene.set_power("a", Some(Stopped));
        scene.wait(240).await;
        assert!(!scene.has_volume("a") && scene.sent(Starting).is_empty());
    });
}

/// Kubelets pause, the network fails and replicas are killed. Then one kubelet hangs for good.
#[test]
fn no_seed_stops_a_machine_against_the_rules_and_a_hung_one_loses_its_volume() {
    for seed in seeds() {
        play(seed, &restarting(), async |scene| {
            for _ in 0..600 {
                let (event, node, was_step) = scene.with(|world| {
                    let node = NODE_NAMES[world.rng.usize(3..NODE_NAMES.len())];
                    (world.rng.u32(..400), node, std::mem::take(&mut world.just_stepped))
                });
                match event {
                    _ if was_step && event < 120 => scene.restart_replicas(2),
                    0..6 => scene.hang(&[node], true),
                    6..18 => scene.hang(&[node, "a", "b", "stays"], false),
                    18 => scene.hang(&NODE_NAMES, true),
                    19..23 => scene.hang(&NODE_NAMES, false),
                    23 => scene.restart_replicas(2),
                    24 => scene.with(World::kill_api_server),
                    _ => {}
                }
                scene.wait(1).await;
            }
            scene.hang(&NODE_NAMES, false);
            scene.wait(180).await;
            scene.hang(&["a"], true);
            scene.wait(150).await;
            assert!(!scene.has_volume("a"), "seed {seed}\n{}", scene.with(|it| it.log.clone()));
        });
    }
}
