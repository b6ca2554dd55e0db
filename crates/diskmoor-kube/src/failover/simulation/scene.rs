//! A small, quiet cluster, in which a test makes things happen.

use std::{
    cell::RefCell,
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_core::PowerState;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::sleep};

use super::{Shared, cloud::ACCOUNT, kubernetes, on_a_paused_clock, start_with, world::World};
use crate::{FailoverOptions, failover::decide::decide};

pub(super) struct Scene {
    pub(super) world: Shared,
    pub(super) metrics: PrometheusHandle,
    options: FailoverOptions,
    replicas: RefCell<Vec<JoinHandle<()>>>,
}

impl Scene {
    /// Runs `test` once the replicas have watched three healthy Nodes for 30 s. The pod on `stays`
    /// tolerates every taint. The replicas share one recorder.
    pub(super) fn play(options: &FailoverOptions, replicas: usize, test: impl AsyncFnOnce(&Self)) {
        Self::play_with(1, &[], options, replicas, test);
    }

    /// The same with another seed, and with more Nodes.
    pub(super) fn play_with(
        seed: u64,
        more: &[&str],
        options: &FailoverOptions,
        replicas: usize,
        test: impl AsyncFnOnce(&Self),
    ) {
        let recorder = PrometheusBuilder::new().build_recorder();
        let _guard = metrics::set_default_local_recorder(&recorder);
        on_a_paused_clock(async {
            let mut world = World::new(seed);
            let plain = |node| (node, json!([]));
            let usual = [plain("a"), plain("b"), ("stays", json!([{ "operator": "Exists" }]))];
            for (node, tolerations) in usual.into_iter().chain(more.iter().copied().map(plain)) {
                world.launch(node, node, ACCOUNT);
                world.register(node, node, &tolerations);
            }
            let scene = Self {
                world: Arc::new(Mutex::new(world)),
                metrics: recorder.handle(),
                options: options.clone(),
                replicas: RefCell::default(),
            };
            scene.restart_replicas(replicas);
            scene.wait(30).await;
            test(&scene).await;
        });
    }

    /// Kills the replicas, and starts this many.
    pub(super) fn restart_replicas(&self, count: usize) {
        let start = |_| start_with(&self.world, decide, ACCOUNT, self.options.clone());
        self.replicas.replace((0..count).map(start).collect()).iter().for_each(JoinHandle::abort);
    }

    pub(super) async fn wait(&self, seconds: u64) {
        for _ in 0..seconds {
            {
                let mut world = self.world.lock().unwrap();
                world.second += 1;
                world.run_kubelets();
                kubernetes::reconcile(&mut world);
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    pub(super) fn set_power(&self, node: &str, power: Option<PowerState>) {
        self.world.lock().unwrap().machine_of(node).power = power;
    }

    #[track_caller]
    pub(super) fn metric(&self, series: &str) -> f64 {
        let (page, series) = (self.metrics.render(), format!("diskmoor_failover_{series} "));
        let value = page.lines().find_map(|line| line.strip_prefix(&series));
        value.unwrap_or_else(|| panic!("no {series}in\n{page}")).parse().unwrap()
    }

    /// The Nodes that are holding volumes, failing over and over the limit.
    pub(super) fn states(&self) -> [f64; 3] {
        ["holding_volumes", "failing_over", "over_limit"]
            .map(|state| self.metric(&format!("nodes{{state=\"{state}\"}}")))
    }

    /// Each as `namespace/name reason`.
    pub(super) fn pod_events(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let world = self.world.lock().unwrap();
        let events = world.events.iter().filter(|event| event["involvedObject"]["kind"] == "Pod");
        let line = |event: &Value| {
            let pod = &event["involvedObject"];
            format!("{}/{} {}", text(&pod["namespace"]), text(&pod["name"]), text(&event["reason"]))
        };
        events.map(line).collect()
    }
}
