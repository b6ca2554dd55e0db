use std::time::Duration;

use super::Plain;
use crate::unstable::*;

const SECOND: Duration = Duration::from_secs(1);

/// Instances `vm-1` and `vm-2`, disks `disk-3` and `disk-4`, and operations of one second.
fn stage() -> Stage {
    let mut stage = Stage::new(Box::new(Plain));
    stage.world.timing = Timing::fixed(SECOND);
    (0..2).for_each(|_| _ = stage.add_instance(&InstanceSpec::default()));
    (0..2).for_each(|_| _ = stage.add_disk(&DiskSpec::default()));
    stage
}

fn attach(instance: &str, disks: &[&str]) -> NewOperation {
    let attach = |disk: &&str| Change::Attach(Link::new(instance, *disk, *disk));
    NewOperation::new(instance, disks.iter().map(attach).collect())
}

async fn pass(stage: &mut Stage, time: Duration) {
    stage.catch_up();
    tokio::time::advance(time).await;
    stage.catch_up();
}

fn phase(stage: &Stage, disk: &str) -> Option<Phase> {
    let on_instance = stage.world.instance("vm-1").unwrap().link(disk).map(|link| link.phase);
    assert_eq!(stage.world.link("vm-1", disk).map(|link| link.phase), on_instance);
    on_instance
}

fn state(stage: &Stage, id: OperationId) -> OperationState {
    stage.world.operation(id).unwrap().state.clone()
}

#[tokio::test(start_paused = true)]
async fn an_operation_takes_its_time_and_can_be_held() {
    let mut stage = stage();
    stage.world.begin(attach("vm-1", &["disk-3", "disk-4"]));
    pass(&mut stage, SECOND / 2).await;
    assert_eq!(phase(&stage, "disk-3"), Some(Phase::Attaching));
    stage.world.hold(Hold::BeforeFinish);
    pass(&mut stage, SECOND * 100).await;
    assert_eq!(phase(&stage, "disk-3"), Some(Phase::Attaching));
    stage.world.release();
    stage.catch_up();
    assert_eq!([phase(&stage, "disk-3"), phase(&stage, "disk-4")], [Some(Phase::Attached); 2]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_rolls_every_change_back() {
    let mut stage = stage();
    stage.attach_now("vm-1", "disk-3");
    stage.world.plan_fate(Some("disk-4"), Fate::Fail(Failure::Injected));
    let changes = vec![Change::detach("disk-3"), Change::Attach(Link::new("vm-1", "disk-4", "b"))];
    let id = stage.world.begin(NewOperation::new("vm-1", changes));
    pass(&mut stage, SECOND).await;
    assert_eq!(state(&stage, id), OperationState::Failed(Failure::Injected));
    assert_eq!([phase(&stage, "disk-3"), phase(&stage, "disk-4")], [Some(Phase::Attached), None]);

    let again = stage.world.begin(attach("vm-1", &["disk-4"]));
    pass(&mut stage, SECOND).await;
    assert_eq!(state(&stage, again), OperationState::Succeeded);
}

#[tokio::test(start_paused = true)]
async fn a_detach_ends_an_attach_that_hangs() {
    let mut stage = stage();
    let hung = stage.world.begin(attach("vm-1", &["disk-3"]).fated(Fate::Hang));
    pass(&mut stage, SECOND * 100).await;
    assert_eq!(state(&stage, hung), OperationState::Running);
    stage.begin_detach("vm-1", "disk-3");
    assert_eq!(state(&stage, hung), OperationState::Failed(Failure::Superseded));
    pass(&mut stage, SECOND).await;
    assert_eq!(phase(&stage, "disk-3"), None);
}

#[tokio::test(start_paused = true)]
async fn queued_operations_take_turns_and_are_judged_when_they_start() {
    let mut stage = stage();
    let ids =
        ["disk-3", "disk-3", "disk-4"].map(|d| stage.world.begin(attach("vm-1", &[d]).queued()));
    pass(&mut stage, SECOND / 2).await;
    assert_eq!((state(&stage, ids[2]), phase(&stage, "disk-4")), (OperationState::Queued, None));
    pass(&mut stage, SECOND / 2).await;
    let refused = OperationState::Failed(Failure::cloud("AlreadyAttached", ""));
    let states = ids.map(|id| state(&stage, id));
    assert_eq!(states, [OperationState::Succeeded, refused, OperationState::Running]);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_instance_lets_its_disks_go_in_one_of_three_ways() {
    for (deletion, at_once, later) in
        [(Deletion::Clean, 0, 0), (Deletion::Gradual, 1, 0), (Deletion::Leftover, 1, 1)]
    {
        let mut stage = stage();
        stage.attach_now("vm-1", "disk-3");
        let link = Link { delete_with_instance: true, ..Link::new("vm-1", "disk-4", "b") };
        stage.world.put_link(link);
        stage.world.delete_instance("vm-1", deletion);
        assert!(stage.world.instance("vm-1").is_none() && stage.world.disk("disk-4").is_none());
        assert_eq!(stage.world.disk("disk-3").unwrap().links.len(), at_once);
        pass(&mut stage, SECOND).await;
        assert_eq!(stage.world.disk("disk-3").unwrap().links.len(), later);
    }
}

#[test]
fn the_record_shows_what_must_never_happen() {
    let mut stage = stage();
    stage.world.put_link(Link { boot: true, ..Link::new("vm-1", "disk-3", "a") });
    assert!(stage.world.record.held_twice.is_empty());
    let link = Link { delete_with_instance: true, ..Link::new("vm-2", "disk-3", "a") };
    assert_eq!(stage.world.check_attach(&link, 8), Err(Refusal::HeldBy("vm-1".into())));
    stage.world.begin(NewOperation::new("vm-2", vec![Change::Attach(link)]));
    let forced = Change::Detach { disk: "disk-3".into(), force: true };
    stage.world.begin(NewOperation::new("vm-1", vec![forced]));
    let record = stage.world.record;
    let sets = [record.held_twice, record.marked_for_deletion, record.forced, record.boot_detached];
    assert!(sets.iter().all(|set| set.iter().eq(["disk-3"])), "{sets:?}");
}

#[tokio::test(start_paused = true)]
async fn a_stale_read_sees_the_past() {
    let mut stage = stage();
    stage.attach_now("vm-1", "disk-3");
    let while_attached = stage.world.revision();
    pass(&mut stage, SECOND * 10).await;
    stage.world.remove_link("vm-1", "disk-3");
    pass(&mut stage, SECOND * 2).await;
    for (staleness, links) in [
        (Staleness::AsOf(while_attached), 1),
        (Staleness::Lag(SECOND), 0),
        (Staleness::Lag(SECOND * 3), 1),
        (Staleness::Lag(SECOND * 13), 0),
    ] {
        stage.world.staleness = Some(staleness);
        assert_eq!(stage.world.seen_disk("disk-3").unwrap().links.len(), links, "{staleness:?}");
        assert_eq!(stage.world.seen_instance("vm-1").unwrap().links.len(), links);
    }
}

#[tokio::test(start_paused = true)]
async fn quotas_refill_steadily_or_by_the_window() {
    let (steady, windowed) = (Bucket::steady(2, 0.5), Bucket::windowed(1, SECOND * 60));
    let mut quotas = Quotas::default();
    assert!((0..10).all(|_| quotas.take("a", steady).is_ok()));
    quotas.enabled = true;
    assert_eq!([(); 3].map(|()| quotas.take("a", steady)), [Ok(1), Ok(0), Err(SECOND * 2)]);
    assert_eq!(quotas.take("b", windowed), Ok(0));
    tokio::time::advance(SECOND * 59).await;
    assert_eq!([quotas.take("a", steady), quotas.take("b", windowed)], [Ok(1), Err(SECOND)]);
    tokio::time::advance(SECOND).await;
    assert_eq!([(); 2].map(|()| quotas.take("b", windowed)), [Ok(0), Err(SECOND * 60)]);
}

#[test]
fn a_range_keeps_to_its_prefix_and_marker() {
    let world = stage().world;
    let ids = |prefix, after| world.instances(prefix, after).map(|i| &*i.id).collect::<Vec<_>>();
    assert_eq!(ids("vm", ""), ["vm-1", "vm-2"]);
    assert_eq!(ids("vm", "vm-1"), ["vm-2"]);
    assert_eq!(ids("vm-1", ""), ["vm-1"]);
    assert!(ids("a", "").is_empty());
}
