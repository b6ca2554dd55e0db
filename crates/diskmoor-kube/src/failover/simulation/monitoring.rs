//! What the metrics and the Events show of a failover.

use diskmoor_core::PowerState;

use super::scene::Scene;
use crate::{
    FailoverOptions, NodeLimit,
    wire::{ATTACHMENTS, NODES},
};

fn enforcing() -> FailoverOptions {
    FailoverOptions { enforce: true, max_nodes_out: NodeLimit::Count(1), ..Default::default() }
}

#[test]
fn a_failover_creates_no_series_that_was_not_there_at_zero() {
    Scene::play(&enforcing(), 1, async |scene| {
        let series = || -> Vec<_> {
            let page = scene.metrics.render();
            let mut names: Vec<_> =
                page.lines().filter_map(|line| Some(line.rsplit_once(' ')?.0.to_owned())).collect();
            names.sort();
            names
        };
        let (before, taken_out) = (series(), "events_total{reason=\"TakenOutOfService\"}");
        assert_eq!([scene.metric(taken_out), scene.metric("duration_seconds_count")], [0.0; 2]);
        scene.set_power("a", Some(PowerState::Stopped));
        scene.set_power("b", Some(PowerState::Suspended));
        scene.world.lock().unwrap().kill_api_server();
        scene.wait(120).await;
        assert_eq!([scene.metric(taken_out), scene.metric("duration_seconds_count")], [1.0; 2]);
        assert_eq!(series(), before);
    });
}

#[test]
fn a_failover_is_timed_once_from_the_last_renewal_until_the_volume_has_left() {
    for is_node_deleted in [false, true] {
        Scene::play(&enforcing(), 2, async |scene| {
            scene.set_power("a", None);
            if is_node_deleted {
                scene.world.lock().unwrap().delete(NODES, "a");
            }
            let mut took = None;
            for _ in 0..150 {
                scene.wait(1).await;
                let world = scene.world.lock().unwrap();
                if world.get(ATTACHMENTS, "a").is_none() {
                    took.get_or_insert(world.second - world.kubelets["a"].last_renewal);
                }
            }
            let (took, measured) = (took.unwrap() as f64, scene.metric("duration_seconds_sum"));
            assert_eq!(scene.metric("duration_seconds_count"), 1.0);
            assert!((measured - took).abs() < 0.5, "{measured} s for {took} s");
            assert_eq!(scene.states(), [0.0; 3]);
            assert_eq!(scene.pod_events(), ["shop/a NodeOutOfService"]);
        });
    }
}

#[test]
fn a_pod_that_kubernetes_deletes_gets_its_event_too() {
    Scene::play(&FailoverOptions { delete_pods: false, ..enforcing() }, 1, async |scene| {
        scene.set_power("a", Some(PowerState::Stopped));
        scene.wait(90).await;
        assert_eq!(scene.pod_events(), ["shop/a NodeOutOfService"]);
    });
}

#[test]
fn a_stuck_failover_and_a_node_over_the_limit_show_until_they_end() {
    Scene::play(&enforcing(), 1, async |scene| {
        scene.set_power("stays", Some(PowerState::Stopped));
        scene.wait(40).await;
        scene.set_power("a", Some(PowerState::Stopped));
        scene.wait(40).await;
        // One answer in twenty fails, and the gauges must hold through that.
        for _ in 0..600 {
            scene.wait(1).await;
            assert_eq!(scene.states(), [1.0; 3]);
        }
        assert_eq!(scene.pod_events(), ["shop/stays VolumesNotMoved"]);

        scene.set_power("a", Some(PowerState::Running));
        scene.set_power("stays", Some(PowerState::Running));
        scene.wait(90).await;
        assert_eq!(scene.states(), [0.0; 3]);
        assert_eq!(scene.metric("duration_seconds_count"), 0.0);
    });
}

#[test]
fn a_controller_that_only_reports_shows_the_held_volume_and_tells_no_pod() {
    Scene::play(&FailoverOptions::default(), 1, async |scene| {
        scene.set_power("a", Some(PowerState::Stopped));
        scene.wait(90).await;
        assert_eq!(scene.states(), [1.0, 0.0, 0.0]);
        assert_eq!(scene.metric("events_total{reason=\"WouldFailOver\"}"), 1.0);
        assert_eq!(scene.pod_events(), [""; 0]);
    });
}
