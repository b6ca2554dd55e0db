use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_contract::{Fault, memory::MemoryCloud};
use diskmoor_core::{InstanceId, PowerState};
use diskmoor_reconciler::{Event, EventKind, Handle, Node, Placement, Policy, Reconciler};

/// Five healthy nodes, `a` to `e`. Each holds a disk of its own name.
struct Scene {
    cloud: MemoryCloud,
    handle: Handle,
    events: Arc<Mutex<Vec<Event>>>,
}

async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

impl Scene {
    async fn new() -> Self {
        Self::with(Policy::default().fence_after(Some(Duration::from_secs(30)))).await
    }

    async fn with(policy: Policy) -> Self {
        let cloud = MemoryCloud::default();
        let (reconciler, handle) = Reconciler::new(Arc::new(cloud.provider()), policy);
        for name in ["a", "b", "c", "d", "e"] {
            let (node, disk) = (cloud.add_instance(name), cloud.add_disk(name));
            cloud.attach_directly(&node, &disk).unwrap();
            handle.set_node(&node, Node::healthy());
            handle.want(&disk, Placement::on([node]));
        }
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let sink = Arc::clone(&events);
        tokio::spawn(reconciler.run(move |event| sink.lock().unwrap().push(event)));
        pass(100).await;
        Self { cloud, handle, events }
    }

    /// The node falls silent, and its disk is wanted on `e`.
    fn hang(&self, name: &str) {
        self.handle.set_node(&name.into(), Node::unhealthy());
        self.handle.want(&name.into(), Placement::on(["e".into()]));
    }

    fn recover(&self, name: &str) {
        self.handle.set_node(&name.into(), Node::healthy());
    }

    /// The nodes that were sent a stop since the last call.
    fn stopped(&self) -> Vec<String> {
        self.cloud.take_power_writes().iter().map(|write| write.instance.to_string()).collect()
    }

    fn holder(&self, disk: &str) -> InstanceId {
        self.cloud.holders(&disk.into()).into_keys().next().unwrap()
    }

    fn count(&self, is: impl Fn(&EventKind) -> bool) -> usize {
        self.events.lock().unwrap().iter().filter(|event| is(&event.kind)).count()
    }
}

const NONE: [&str; 0] = [];

#[tokio::test(start_paused = true)]
async fn a_hung_node_is_powered_off_after_the_wait_and_its_disk_moves() {
    let scene = Scene::new().await;
    scene.hang("a");
    pass(29).await;
    assert_eq!(scene.stopped(), NONE);
    pass(2).await;
    assert_eq!((scene.stopped(), scene.holder("a")), (vec!["a".to_owned()], "e".into()));
    assert!(scene.cloud.take_writes()[0].power.is_stopped_or_gone());
    assert_eq!(scene.count(|kind| matches!(kind, EventKind::Fenced)), 1);
}

#[tokio::test(start_paused = true)]
async fn by_default_nothing_is_powered_off() {
    let scene = Scene::with(Policy::kubernetes()).await;
    scene.hang("a");
    pass(3600).await;
    assert_eq!(scene.stopped(), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_removed_node_and_one_that_no_disk_waits_for_are_left_running() {
    let scene = Scene::new().await;
    scene.hang("a");
    scene.handle.remove_node(&"a".into());
    scene.handle.set_node(&"b".into(), Node::unhealthy());
    pass(3600).await;
    assert_eq!(scene.stopped(), NONE);
}

#[tokio::test(start_paused = true)]
async fn an_outage_fences_nobody_and_its_end_starts_the_wait_again() {
    let scene = Scene::new().await;
    ["a", "b", "c"].into_iter().for_each(|node| scene.hang(node));
    pass(3600).await;
    assert_eq!(scene.count(|kind| matches!(kind, EventKind::FenceLacksMajority)), 3);
    ["b", "c"].into_iter().for_each(|node| scene.recover(node));
    pass(29).await;
    assert_eq!(scene.stopped(), NONE);
    pass(2).await;
    assert_eq!(scene.stopped(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_fenced_node_holds_its_place_until_it_is_healthy_or_removed() {
    let leaves: [fn(&Scene); 2] = [|it| it.recover("a"), |it| it.handle.remove_node(&"a".into())];
    for leave in leaves {
        let scene = Scene::new().await;
        ["a", "b"].into_iter().for_each(|node| scene.hang(node));
        pass(3600).await;
        assert_eq!(scene.stopped(), ["a"]);
        assert_eq!(scene.count(|kind| matches!(kind, EventKind::FenceLimitReached)), 1);
        leave(&scene);
        pass(1).await;
        assert_eq!(scene.stopped(), ["b"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_an_earlier_run_fenced_holds_its_place() {
    let scene = Scene::new().await;
    scene.handle.set_node(&"a".into(), Node::unhealthy().fenced(true));
    scene.hang("b");
    pass(3600).await;
    assert_eq!(scene.stopped(), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_recovery_before_the_send_cancels_the_power_off() {
    let scene = Scene::new().await;
    scene.cloud.inject(Fault::ThrottleWrites).unwrap();
    scene.hang("a");
    pass(35).await;
    scene.recover("a");
    pass(1).await;
    scene.cloud.clear_faults();
    pass(3600).await;
    assert_eq!(scene.stopped(), NONE);
    assert_eq!(scene.count(|kind| matches!(kind, EventKind::FenceCancelled)), 1);
}

#[tokio::test(start_paused = true)]
async fn the_wait_does_not_run_while_the_machine_is_starting() {
    let scene = Scene::new().await;
    scene.cloud.set_power(&"a".into(), PowerState::Starting).unwrap();
    scene.hang("a");
    pass(600).await;
    scene.cloud.set_power(&"a".into(), PowerState::Running).unwrap();
    pass(29).await;
    assert_eq!(scene.stopped(), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_refused_stop_gives_up_its_place_and_one_on_a_lost_host_does_not() {
    let scene = Scene::new().await;
    scene.cloud.inject(Fault::DenyWrites).unwrap();
    scene.hang("a");
    pass(60).await;
    assert!(scene.count(|kind| matches!(kind, EventKind::FenceFailed(_))) > 1);
    scene.handle.want(&"a".into(), Placement::on(["a".into()]));
    scene.cloud.clear_faults();
    scene.cloud.set_power(&"b".into(), PowerState::Unknown).unwrap();
    scene.hang("b");
    pass(60).await;
    scene.recover("a");
    scene.hang("c");
    pass(3600).await;
    let mut stopped = scene.stopped();
    stopped.dedup();
    assert_eq!((stopped, scene.holder("b")), (vec!["b".to_owned()], "b".into()));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_reports_while_its_stop_is_out_keeps_its_place_for_a_while() {
    for goes_off in [true, false] {
        let scene = Scene::new().await;
        scene.cloud.set_power(&"a".into(), PowerState::Unknown).unwrap();
        ["a", "b"].into_iter().for_each(|node| scene.hang(node));
        pass(31).await;
        scene.recover("a");
        pass(120).await;
        assert!(!scene.stopped().contains(&"b".into()));
        if goes_off {
            scene.cloud.set_power(&"a".into(), PowerState::Stopped).unwrap();
            scene.hang("a");
        }
        pass(60).await;
        assert_eq!(scene.stopped().contains(&"b".into()), !goes_off);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_frees_a_place_that_an_earlier_run_took() {
    let scene = Scene::new().await;
    scene.cloud.inject(Fault::DenyWrites).unwrap();
    scene.hang("a");
    scene.handle.set_node(&"a".into(), Node::unhealthy().fenced(true));
    pass(60).await;
    scene.handle.want(&"a".into(), Placement::on(["a".into()]));
    scene.cloud.clear_faults();
    scene.hang("b");
    pass(60).await;
    assert_eq!(scene.stopped(), ["b"]);
}
