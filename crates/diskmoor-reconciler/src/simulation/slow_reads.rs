//! Slow and hung reads: an old answer is not acted on, and other nodes' work goes on.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_contract::memory::MemoryCloud;
use diskmoor_core::{DiskId, InstanceId, PowerState};

use super::provider::{Call, TestProvider};
use crate::{Event, EventKind, Handle, Node, Placement, Policy, Reconciler};

const HUNG: u64 = 170;

/// The healthy nodes `a`, `b` and `sick`. `a` holds the disk `d`, and `sick` holds `other`.
struct Scene {
    cloud: MemoryCloud,
    provider: TestProvider,
    handle: Handle,
    events: Arc<Mutex<Vec<Event>>>,
}

async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

impl Scene {
    /// The reconciler starts when the test first waits.
    fn new() -> Self {
        let cloud = MemoryCloud::default();
        let provider = TestProvider::new(&cloud);
        let (reconciler, handle) = Reconciler::new(Arc::new(provider.clone()), Policy::default());
        for node in ["a", "b", "sick"] {
            handle.set_node(&cloud.add_instance(node), Node::healthy());
        }
        for (disk, node) in [("d", "a"), ("other", "sick")] {
            cloud.attach_directly(&node.into(), &cloud.add_disk(disk)).unwrap();
            handle.want(&disk.into(), Placement::on([node.into()]));
        }
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let sink = Arc::clone(&events);
        tokio::spawn(reconciler.run(move |event| sink.lock().unwrap().push(event)));
        Self { cloud, provider, handle, events }
    }

    fn fail_over(&self) {
        self.cloud.set_power(&"a".into(), PowerState::Stopped).unwrap();
        self.handle.set_node(&"a".into(), Node::unhealthy());
        self.handle.want(&"d".into(), Placement::on(["b".into()]));
    }

    /// The disks in each of the node's publications so far.
    fn publications(&self, node: &str) -> Vec<Vec<DiskId>> {
        let disks = |event: &Event| match &event.kind {
            EventKind::Published(list) if event.node == Some(InstanceId::new(node)) => {
                Some(list.disks.keys().cloned().collect())
            }
            _ => None,
        };
        self.events.lock().unwrap().iter().filter_map(disks).collect()
    }

    fn has_failed_over(&self) -> bool {
        self.publications("b").pop() == Some(vec!["d".into()])
    }
}

#[tokio::test(start_paused = true)]
async fn a_power_reading_is_as_old_as_its_request() {
    for delay in [2, HUNG] {
        let scene = Scene::new();
        scene.provider.delay(Call::Power, "a", delay);
        scene.fail_over();
        pass(1).await;
        scene.cloud.set_power(&"a".into(), PowerState::Running).unwrap();
        pass(600).await;
        let events = scene.events.lock().unwrap();
        let detach = events.iter().find(|event| matches!(event.kind, EventKind::Detaching(_)));
        assert!(detach.is_none(), "after {delay} s: {detach:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cloud_whose_reads_are_always_slow_still_fails_over() {
    for (delay, reads) in [(2, 2), (10, 3), (HUNG, 5)] {
        let scene = Scene::new();
        scene.provider.delay(Call::Power, "a", delay);
        scene.fail_over();
        pass(delay * reads + 1).await;
        assert!(scene.has_failed_over(), "with reads of {delay} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_read_of_one_node_or_disk_does_not_delay_a_failover_after_a_start() {
    for call in [Call::Resolve, Call::Inspect] {
        for id in ["sick", "other"] {
            let scene = Scene::new();
            scene.provider.delay(call, id, HUNG);
            scene.fail_over();
            pass(3).await;
            assert!(scene.has_failed_over(), "{call:?} of {id} hangs");

            pass(HUNG + 1).await;
            assert_eq!(scene.publications("sick"), [["other".into()]], "{call:?} of {id} hung");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_publication_waits_for_a_slow_look_up_under_another_spelling_of_the_node() {
    let scene = Scene::new();
    scene.handle.want(&"other".into(), Placement::on(["memory:///sick".into()]));
    scene.provider.delay(Call::Resolve, "other", 30);
    pass(31).await;
    assert_eq!(scene.publications("sick"), [["other".into()]]);
    assert_eq!(scene.publications("a"), [["d".into()]]);
}

#[tokio::test(start_paused = true)]
async fn a_node_removed_during_a_slow_look_up_of_its_disk_still_fails_over() {
    let scene = Scene::new();
    scene.provider.delay(Call::Resolve, "d", 30);
    scene.fail_over();
    pass(10).await;
    scene.handle.remove_node(&"a".into());
    pass(21).await;
    assert!(scene.has_failed_over());
}

#[tokio::test(start_paused = true)]
async fn a_hung_node_does_not_delay_the_periodic_check_of_the_others() {
    let scene = Scene::new();
    pass(1).await;
    scene.provider.delay(Call::Inspect, "sick", HUNG);
    for round in 0..5 {
        scene.cloud.detach_directly(&"a".into(), &"d".into());
        pass(63).await;
        assert_eq!(scene.cloud.holders(&"d".into()).len(), 1, "round {round}");
    }
}
