//! Rules 13 and 14, the question of where a disk stands, and `GroupMove`.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_contract::memory::{Fault, MemoryCloud};
use diskmoor_core::{DiskId, ErrorKind, InstanceId, PowerOffOptions, PowerState, Presence};
use diskmoor_reconciler::{
    Event, EventKind, GroupMove, Handle, MoveOptions, Node, Placement, Policy, Publication,
    Reconciler, Stage,
};

/// `data` and `log` are on `a`. `far` is in another zone than `log`, and `data` is in no zone.
struct Scene {
    cloud: MemoryCloud,
    handle: Handle,
    events: Arc<Mutex<Vec<Event>>>,
}

fn cloud() -> MemoryCloud {
    let cloud = MemoryCloud::default();
    for (node, zone) in [("a", "one"), ("b", "one"), ("c", "one"), ("far", "two")] {
        cloud.set_instance_zone(&cloud.add_instance(node), zone).unwrap();
    }
    for disk in both() {
        cloud.add_disk(disk);
    }
    cloud.set_disk_zone(&"log".into(), "one").unwrap();
    both().iter().for_each(|disk| cloud.attach_directly(&"a".into(), disk).unwrap());
    cloud
}

fn both() -> [DiskId; 2] {
    ["data".into(), "log".into()]
}

fn on(nodes: &[&str]) -> Placement {
    Placement::on(nodes.iter().map(InstanceId::new))
}

fn holders(cloud: &MemoryCloud) -> [String; 2] {
    both().map(|disk| cloud.holders(&disk).keys().map(InstanceId::as_str).collect())
}

async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

impl Scene {
    async fn start(policy: Policy, want: impl FnOnce(&Handle)) -> Self {
        let cloud = cloud();
        let (reconciler, handle) = Reconciler::new(Arc::new(cloud.provider()), policy);
        ["a", "b", "c", "far"]
            .iter()
            .for_each(|node| handle.set_node(&(*node).into(), Node::healthy()));
        want(&handle);
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let sink = Arc::clone(&events);
        tokio::spawn(reconciler.run(move |event| sink.lock().unwrap().push(event)));
        pass(1).await;
        Self { cloud, handle, events }
    }

    async fn grouped() -> Self {
        Self::start(Policy::default(), |handle| handle.want_group(both(), on(&["a"]))).await
    }

    fn publications(&self, node: &str) -> Vec<Publication> {
        let of_node = |event: &Event| match &event.kind {
            EventKind::Published(list) if event.node == Some(node.into()) => Some(list.clone()),
            _ => None,
        };
        self.events.lock().unwrap().iter().filter_map(of_node).collect()
    }

    /// How many disks each of the node's publications has had, without repeats.
    fn sizes(&self, node: &str) -> Vec<usize> {
        let mut sizes: Vec<_> =
            self.publications(node).iter().map(|list| list.disks.len()).collect();
        sizes.dedup();
        sizes
    }

    /// `a` answers its latest publication, and has `in_use` mounted besides what that lists.
    async fn report(&self, in_use: &[&str]) {
        pass(1).await;
        let list = self.publications("a").pop().unwrap();
        let mounted = list.disks.into_keys().chain(in_use.iter().map(DiskId::new));
        self.handle.report(&"a".into(), list.revision, mounted);
        pass(5).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_disk_stays_published_on_its_holder_while_its_target_cannot_take_it() {
    let log = DiskId::new("log");
    let scene = Scene::start(Policy::default(), |handle| handle.want(&log, on(&["a"]))).await;
    scene.handle.set_node(&"no-such-node".into(), Node::healthy());
    for target in ["far", "no-such-node"] {
        scene.handle.want(&log, on(&[target]));
        scene.report(&[]).await;
        let progress = scene.handle.progress(&log).await.unwrap();
        assert_eq!(
            (progress.stage, progress.published_on),
            (Stage::Waiting, BTreeSet::from(["a".into()]))
        );
        assert!(
            matches!(progress.reasons[0].kind, EventKind::TargetRefused(_)),
            "{}",
            progress.reasons[0]
        );
    }
    assert_eq!((scene.sizes("a"), scene.cloud.traffic().writes), (vec![1], 0));

    scene.handle.want(&log, on(&["far", "b"]));
    scene.report(&[]).await;
    assert_eq!(holders(&scene.cloud)[1], "b");
    assert_eq!(scene.handle.progress(&log).await.unwrap().stage, Stage::Settled);
}

#[tokio::test(start_paused = true)]
async fn a_restart_with_an_unfit_target_withdraws_nothing() {
    let scene =
        Scene::start(Policy::default(), |handle| handle.want(&"log".into(), on(&["far"]))).await;
    assert_eq!(scene.sizes("a"), [1]);
}

#[tokio::test(start_paused = true)]
async fn no_node_is_powered_off_for_a_target_that_cannot_take_its_disk() {
    let policy = Policy::default().fence_after(Some(Duration::from_secs(10)));
    let scene = Scene::start(policy, |handle| handle.want(&"log".into(), on(&["far"]))).await;
    scene.handle.set_node(&"a".into(), Node::unhealthy());
    pass(120).await;
    assert_eq!(scene.cloud.power(&"a".into()), Presence::Present(PowerState::Running));
    scene.handle.want(&"log".into(), on(&["b"]));
    pass(30).await;
    assert_eq!(holders(&scene.cloud)[1], "b");
}

#[tokio::test(start_paused = true)]
async fn a_target_that_is_deleted_during_the_wait_gives_the_disks_back() {
    let scene = Scene::grouped().await;
    scene.handle.want_group(both(), on(&["b"]));
    pass(1).await;
    scene.cloud.delete_instance(&"b".into()).unwrap();
    pass(20).await;
    assert_eq!(scene.sizes("a"), [2, 0, 2]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_withdraws_nothing_and_the_move_follows_it() {
    let scene = Scene::grouped().await;
    scene.cloud.inject(Fault::Outage).unwrap();
    scene.handle.want_group(both(), on(&["b"]));
    pass(30).await;
    assert_eq!(scene.sizes("a"), [2]);
    scene.cloud.clear_faults();
    pass(60).await;
    scene.report(&[]).await;
    assert_eq!(holders(&scene.cloud), ["b", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_group_stays_if_one_of_its_disks_cannot_follow() {
    let scene = Scene::grouped().await;
    scene.handle.want_group(both(), on(&["far"]));
    scene.report(&[]).await;
    assert_eq!((holders(&scene.cloud), scene.sizes("a")), (["a", "a"].map(String::from), vec![2]));
    let reasons = scene.handle.progress(&"data".into()).await.unwrap().reasons;
    assert!(reasons[0].to_string().starts_with("log cannot go to far"), "{}", reasons[0]);

    scene.handle.forget(&"log".into());
    scene.report(&[]).await;
    assert_eq!(holders(&scene.cloud), ["far", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_group_leaves_only_when_all_of_it_is_unused_and_is_published_at_once() {
    let scene = Scene::grouped().await;
    scene.handle.want_group(both(), on(&["b", "c"]));
    scene.report(&["log"]).await;
    assert_eq!(holders(&scene.cloud), ["a", "a"]);
    let all = scene.handle.all_progress().await.unwrap();
    assert!(all[&"data".into()].reasons.iter().any(|it| matches!(it.kind, EventKind::InUse)));
    scene.report(&[]).await;
    assert_eq!(
        (holders(&scene.cloud), scene.sizes("b")),
        (["b", "b"].map(String::from), vec![0, 2])
    );
}

#[tokio::test(start_paused = true)]
async fn a_later_call_on_one_disk_is_not_undone_by_the_groups_look_up() {
    let scene = Scene::start(Policy::default(), |handle| {
        handle.want_group(both(), on(&["b"]));
        handle.want(&"log".into(), on(&["a"]));
    })
    .await;
    scene.report(&[]).await;
    assert_eq!(holders(&scene.cloud), ["b", "a"]);
    assert!(scene.handle.progress(&"other".into()).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_group_move_checks_every_disk_before_it_changes_anything() {
    let (cloud, fence) = (cloud(), MoveOptions::default().fence(Some(PowerOffOptions::default())));
    let provider = cloud.provider();
    let refusal = GroupMove::plan(&provider, &both(), &"far".into(), &fence).await.unwrap_err();
    assert!(refusal.message().starts_with("cannot move log to far"), "{refusal}");
    assert_eq!(cloud.traffic().writes, 0);

    let plan =
        GroupMove::plan(&provider, &[both(), both()].concat(), &"b".into(), &fence).await.unwrap();
    assert_eq!(plan.run(&provider).await.unwrap().len(), 2);
    assert_eq!(
        (holders(&cloud), cloud.take_power_writes().len()),
        (["b", "b"].map(String::from), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_group_move_attaches_nothing_if_one_disk_cannot_be_freed() {
    let cloud = cloud();
    let (provider, [_, log]) = (cloud.provider(), both());
    cloud.detach_directly(&"a".into(), &log);
    cloud.attach_directly(&"c".into(), &log).unwrap();
    ["a", "c"]
        .iter()
        .for_each(|node| cloud.set_power(&(*node).into(), PowerState::Stopped).unwrap());
    let plan =
        GroupMove::plan(&provider, &both(), &"b".into(), &MoveOptions::default()).await.unwrap();
    cloud.set_power(&"c".into(), PowerState::Running).unwrap();
    let error = plan.run(&provider).await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_happened()), (ErrorKind::Conflict, true));
    assert!(error.message().contains("detached (data)"), "{error}");
    assert_eq!(holders(&cloud), ["", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_disk_does_not_leave_for_a_node_that_has_been_removed() {
    let scene = Scene::grouped().await;
    scene.handle.remove_node(&"b".into());
    scene.handle.want(&"log".into(), on(&["b", "far"]));
    scene.report(&[]).await;
    assert_eq!((holders(&scene.cloud), scene.sizes("a")), (["a", "a"].map(String::from), vec![2]));
}

#[tokio::test(start_paused = true)]
async fn a_move_powers_off_no_instance_that_shares_the_disk_with_the_target() {
    let (cloud, fence) = (cloud(), MoveOptions::default().fence(Some(PowerOffOptions::default())));
    let shared = cloud.add_shared_disk("shared");
    ["a", "b"].iter().for_each(|node| cloud.attach_directly(&(*node).into(), &shared).unwrap());
    let refusal =
        GroupMove::plan(&cloud.provider(), &[shared], &"b".into(), &fence).await.unwrap_err();
    assert!(refusal.message().contains("it is shared by a, b"), "{refusal}");
}
