use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_contract::{Fault, memory::MemoryCloud};
use diskmoor_core::{AttachOptions, DiskId, ErrorKind, InstanceId, PowerState};
use diskmoor_reconciler::{
    Event, EventKind, Handle, Node, Placement, Policy, Publication, Reconciler, Revision,
};

/// Two healthy nodes, and a disk that is wanted and attached on `a`.
struct Scene {
    cloud: MemoryCloud,
    a: InstanceId,
    b: InstanceId,
    disk: DiskId,
    handle: Handle,
    events: Arc<Mutex<Vec<Event>>>,
}

async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

impl Scene {
    async fn new(policy: Policy) -> Self {
        Self::with(policy, |_, _| {}).await
    }

    /// `prepare` runs just before the reconciler does.
    async fn with(policy: Policy, prepare: impl FnOnce(&MemoryCloud, &Handle)) -> Self {
        let cloud = MemoryCloud::default();
        let (a, b, disk) = (cloud.add_instance("a"), cloud.add_instance("b"), cloud.add_disk("d"));
        cloud.attach_directly(&a, &disk).unwrap();
        let (reconciler, handle) = Reconciler::new(Arc::new(cloud.provider()), policy);
        handle.want(&disk, Placement::on([a.clone()]));
        handle.set_node(&a, Node::healthy());
        handle.set_node(&b, Node::healthy());
        prepare(&cloud, &handle);
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let sink = Arc::clone(&events);
        tokio::spawn(reconciler.run(move |event| sink.lock().unwrap().push(event)));
        pass(1).await;
        Self { cloud, a, b, disk, handle, events }
    }

    async fn want_on(&self, node: &InstanceId) {
        self.handle.want(&self.disk, Placement::on([node.clone()]));
        pass(1).await;
    }

    fn lists(&self, node: &InstanceId) -> Vec<Publication> {
        let events = self.events.lock().unwrap();
        let about = events.iter().filter(|event| event.node.as_ref() == Some(node));
        let list = |event: &Event| match &event.kind {
            EventKind::Published(list) => Some(list.clone()),
            _ => None,
        };
        about.filter_map(list).collect()
    }

    fn list(&self, node: &InstanceId) -> Publication {
        self.lists(node).pop().unwrap()
    }

    async fn report(&self, node: &InstanceId, seen: Revision, in_use: &[&str]) {
        self.handle.report(node, seen, in_use.iter().map(DiskId::new));
        pass(1).await;
    }

    fn count(&self, is: impl Fn(&EventKind) -> bool) -> usize {
        self.events.lock().unwrap().iter().filter(|event| is(&event.kind)).count()
    }

    fn holders(&self) -> Vec<String> {
        self.cloud.holders(&self.disk).keys().map(ToString::to_string).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_publication_after_a_start_is_whole_and_costs_no_write() {
    let scene = Scene::new(Policy::default()).await;
    let lists = scene.lists(&scene.a);
    assert_eq!(lists.len(), 1);
    assert!(lists[0].disks.contains_key(&scene.disk));
    assert!(scene.list(&scene.b).disks.is_empty());
    assert_eq!(scene.cloud.traffic().writes, 0);
}

#[tokio::test(start_paused = true)]
async fn only_a_report_made_after_the_withdrawal_frees_the_disk() {
    let scene = Scene::new(Policy::default()).await;
    let before = scene.list(&scene.a).revision;
    scene.want_on(&scene.b).await;
    let after = scene.list(&scene.a).revision;
    let of_another_run = Revision::from(u64::from(after) + 1_000_000);

    scene.report(&scene.a, before, &[]).await;
    scene.report(&scene.a, of_another_run, &[]).await;
    scene.report(&scene.a, after, &["d"]).await;
    scene.report(&scene.a, after, &["memory:///d"]).await;
    assert_eq!(scene.holders(), ["a"]);
    scene.report(&scene.a, after, &["other", "not an ID"]).await;
    assert_eq!(scene.holders(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_is_wanted_again_is_put_back_without_a_write() {
    let scene = Scene::new(Policy::default()).await;
    scene.want_on(&scene.b).await;
    let withdrawn = scene.list(&scene.a);
    assert!(withdrawn.disks.is_empty());
    scene.want_on(&scene.a).await;
    assert!(scene.list(&scene.a).disks.contains_key(&scene.disk));

    // The answer to the first withdrawal says nothing about a second.
    scene.want_on(&scene.b).await;
    scene.report(&scene.a, withdrawn.revision, &[]).await;
    assert_eq!(scene.cloud.traffic().writes, 0);
}

#[tokio::test(start_paused = true)]
async fn a_healthy_node_is_never_overridden_and_the_wait_starts_when_it_falls_silent() {
    let scene = Scene::new(Policy::kubernetes()).await;
    scene.want_on(&scene.b).await;
    pass(3600).await;
    scene.handle.set_node(&scene.a, Node::unhealthy());
    pass(359).await;
    assert_eq!(scene.holders(), ["a"]);
    pass(2).await;
    assert_eq!(scene.holders(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn only_stopped_or_gone_frees_a_silent_node() {
    use PowerState::{Starting, Stopped, Stopping, Suspended, Unknown};
    let scene = Scene::new(Policy::default()).await;
    scene.handle.set_node(&scene.a, Node::unhealthy());
    scene.want_on(&scene.b).await;
    for power in [Starting, Stopping, Suspended, Unknown, Stopped] {
        assert_eq!(scene.holders(), ["a"]);
        scene.cloud.set_power(&scene.a, power).unwrap();
        pass(6).await;
    }
    assert_eq!(scene.holders(), ["b"]);
    assert_eq!(scene.count(|kind| matches!(kind, EventKind::KeptBySilentNode(_))), 5);
    assert_eq!(scene.count(|kind| matches!(kind, EventKind::MultiAttach(_))), 1);
}

#[tokio::test(start_paused = true)]
async fn a_foreign_holder_loses_the_disk_only_when_it_is_gone() {
    let scene = Scene::new(Policy::kubernetes()).await;
    let stranger = scene.cloud.add_instance("stranger");
    scene.cloud.detach_directly(&scene.a, &scene.disk);
    scene.cloud.attach_directly(&stranger, &scene.disk).unwrap();
    scene.cloud.set_power(&stranger, PowerState::Stopped).unwrap();
    pass(3600).await;
    assert_eq!(scene.holders(), ["stranger"]);
    assert_eq!(scene.count(|kind| matches!(kind, EventKind::ForeignHolder)), 1);
    assert!(scene.list(&scene.a).disks.is_empty());

    scene.cloud.delete_instance_leaving_records(&stranger).unwrap();
    pass(6).await;
    assert_eq!(scene.holders(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_attach_backs_off_for_its_node_alone() {
    let scene = Scene::new(Policy::default()).await;
    let disk = scene.cloud.add_disk("new");
    scene.cloud.set_disk_zone(&disk, "here").unwrap();
    scene.cloud.set_instance_zone(&scene.a, "there").unwrap();
    scene.handle.want(&disk, Placement::on([scene.a.clone()]));
    pass(600).await;
    assert_eq!(scene.count(|kind| matches!(kind, EventKind::AttachFailed(_))), 12);
    scene.handle.want(&disk, Placement::on([scene.a.clone(), scene.b.clone()]));
    pass(1).await;
    assert!(scene.list(&scene.b).disks.contains_key(&disk));
}

#[tokio::test(start_paused = true)]
async fn an_attach_that_is_stuck_does_not_hold_up_the_way_out() {
    let scene = Scene::new(Policy::default()).await;
    let disk = scene.cloud.add_disk("new");
    scene.cloud.inject(Fault::ThrottleWrites).unwrap();
    scene.handle.want(&disk, Placement::on([scene.a.clone()]));
    pass(30).await;
    scene.handle.want(&disk, Placement::on([scene.b.clone()]));
    pass(1).await;
    scene.cloud.clear_faults();
    pass(6).await;
    assert_eq!(Vec::from_iter(scene.cloud.holders(&disk).into_keys()), ["b".into()]);
    assert_eq!(scene.count(|kind| matches!(kind, EventKind::Cancelled)), 1);
}

#[tokio::test(start_paused = true)]
async fn a_change_of_mode_goes_through_a_safe_detach() {
    let scene = Scene::new(Policy::default()).await;
    let read_only = AttachOptions::default().read_only(true);
    scene.handle.want(&scene.disk, Placement::on([scene.a.clone()]).options(read_only));
    pass(60).await;
    assert_eq!(scene.cloud.traffic().writes, 0);
    scene.report(&scene.a, scene.list(&scene.a).revision, &[]).await;
    assert!(scene.list(&scene.a).disks[&scene.disk].read_only);
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_disk_stays_where_it_is() {
    let scene = Scene::new(Policy::default()).await;
    scene.handle.forget(&scene.disk);
    pass(1).await;
    let list = scene.list(&scene.a);
    assert!(list.disks.is_empty());
    scene.report(&scene.a, list.revision, &[]).await;
    pass(600).await;
    assert_eq!(scene.holders(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn two_spellings_are_one_disk_and_events_use_the_last() {
    let scene = Scene::new(Policy::default()).await;
    let (long_disk, long_b) = (DiskId::new("memory:///d"), InstanceId::new("memory:///b"));
    scene.handle.set_node(&long_b, Node::healthy());
    scene.handle.want(&long_disk, Placement::on([scene.b.clone()]));
    pass(1).await;
    scene.report(&scene.a, scene.list(&scene.a).revision, &[]).await;
    assert_eq!(scene.holders(), ["b"]);
    assert!(scene.list(&long_b).disks.contains_key(&long_disk));
}

#[tokio::test(start_paused = true)]
async fn a_malformed_id_and_an_unknown_node_each_get_one_event() {
    let scene = Scene::new(Policy::default()).await;
    scene.handle.want(&"not an ID".into(), Placement::on([scene.a.clone()]));
    scene.handle.want(&scene.cloud.add_disk("new"), Placement::on(["nobody".into()]));
    pass(600).await;
    let malformed = |kind: &EventKind| matches!(kind, EventKind::ReadFailed(error) if error.kind() == ErrorKind::InvalidInput);
    assert_eq!(scene.count(malformed), 1);
    assert_eq!(scene.count(|kind| matches!(kind, EventKind::UnknownNode)), 1);
    assert_eq!(scene.cloud.traffic().writes, 0);
}

#[tokio::test(start_paused = true)]
async fn with_the_check_off_a_settled_fleet_costs_no_request() {
    let scene = Scene::new(Policy::default().check_every(None)).await;
    let requests = scene.cloud.traffic().requests;
    pass(3600).await;
    assert_eq!(scene.cloud.traffic().requests, requests);
}

#[tokio::test(start_paused = true)]
async fn the_first_publication_waits_for_a_disk_that_cannot_be_read_but_not_for_ever() {
    for (outage, disks_in_first_list) in [(30, 2), (600, 1)] {
        let scene = Scene::new(Policy::default()).await;
        let (c, known, late) = (
            scene.cloud.add_instance("c"),
            scene.cloud.add_disk("known"),
            scene.cloud.add_disk("late"),
        );
        for disk in [&known, &late] {
            scene.cloud.attach_directly(&c, disk).unwrap();
        }
        scene.handle.want(&known, Placement::on([c.clone()]));
        pass(1).await;
        scene.cloud.inject(Fault::Deny).unwrap();
        scene.handle.want(&late, Placement::on([c.clone()]));
        pass(1).await;
        scene.handle.set_node(&c, Node::healthy());
        pass(outage).await;
        scene.cloud.clear_faults();
        pass(200).await;
        assert_eq!(scene.lists(&c)[0].disks.len(), disks_in_first_list);
        assert_eq!(scene.list(&c).disks.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_removed_before_its_disks_are_known_still_fails_over() {
    let scene = Scene::with(Policy::default(), |cloud, handle| {
        cloud.set_power(&"a".into(), PowerState::Stopped).unwrap();
        cloud.inject(Fault::Deny).unwrap();
        handle.want(&"d".into(), Placement::on(["b".into()]));
    })
    .await;
    scene.handle.remove_node(&scene.a);
    pass(1).await;
    scene.cloud.clear_faults();
    pass(10).await;
    assert_eq!(scene.holders(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn failed_detaches_do_not_delay_the_failover_after_a_power_off() {
    let scene = Scene::new(Policy::default()).await;
    scene.cloud.inject(Fault::DenyWrites).unwrap();
    scene.want_on(&scene.b).await;
    scene.report(&scene.a, scene.list(&scene.a).revision, &[]).await;
    pass(130).await;
    scene.cloud.clear_faults();
    scene.cloud.set_power(&scene.a, PowerState::Stopped).unwrap();
    scene.handle.set_node(&scene.a, Node::unhealthy());
    pass(1).await;
    assert_eq!(scene.holders(), ["b"]);
}
