use diskmoor_contract::{Fault, memory::MemoryCloud};
use diskmoor_core::{DiskId, ErrorKind, InstanceId, PowerOffOptions, PowerState, Result};
use diskmoor_reconciler::{Grounds, Move, MoveOptions};

struct Scene {
    cloud: MemoryCloud,
    from: InstanceId,
    to: InstanceId,
    disk: DiskId,
}

impl Scene {
    fn new(power: PowerState) -> Self {
        let cloud = MemoryCloud::default();
        let (from, to) = (cloud.add_instance("from"), cloud.add_instance("to"));
        let disk = cloud.add_disk("data");
        cloud.attach_directly(&from, &disk).unwrap();
        cloud.set_power(&from, power).unwrap();
        Self { cloud, from, to, disk }
    }

    async fn plan(&self, unmounted: bool) -> Result<Move> {
        let options = MoveOptions::default().unmounted(unmounted);
        Move::plan(&self.cloud.provider(), &self.disk, &self.to, &options).await
    }

    async fn moves(&self, unmounted: bool, grounds: Option<Grounds>) {
        let writes = self.cloud.traffic().writes;
        let plan = self.plan(unmounted).await.unwrap();
        assert_eq!(self.cloud.traffic().writes, writes, "planning wrote");
        assert_eq!(plan.holder(), grounds.map(|grounds| (&self.from, grounds)));
        plan.run(&self.cloud.provider()).await.unwrap();
        assert_eq!(self.holders(), std::slice::from_ref(&self.to));
    }

    fn holders(&self) -> Vec<InstanceId> {
        self.cloud.holders(&self.disk).into_keys().collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_disk_leaves_a_stopped_holder_and_a_second_run_writes_nothing() {
    let scene = Scene::new(PowerState::Stopped);
    scene.moves(false, Some(Grounds::Stopped)).await;
    scene.moves(false, None).await;
    assert_eq!(scene.cloud.traffic().writes, 2);
}

#[tokio::test(start_paused = true)]
async fn a_disk_leaves_the_leftover_record_of_a_deleted_holder() {
    let scene = Scene::new(PowerState::Running);
    scene.cloud.delete_instance_leaving_records(&scene.from).unwrap();
    scene.moves(false, Some(Grounds::Gone)).await;
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_can_write_keeps_the_disk_unless_the_caller_vouches() {
    use PowerState::{Running, Starting, Stopping, Suspended, Unknown};
    for power in [Running, Starting, Stopping, Suspended, Unknown] {
        let scene = Scene::new(power);
        let refused = scene.plan(false).await.unwrap_err();
        assert_eq!((refused.kind(), refused.holders()), (ErrorKind::Conflict, &*scene.holders()));
        assert!(refused.to_string().contains(power.as_str()), "{refused}");
        scene.moves(true, Some(Grounds::Unmounted)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_holder_started_after_the_plan_keeps_the_disk() {
    let scene = Scene::new(PowerState::Stopped);
    let plan = scene.plan(false).await.unwrap();
    scene.cloud.set_power(&scene.from, PowerState::Running).unwrap();
    assert_eq!(plan.run(&scene.cloud.provider()).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(scene.cloud.traffic().writes, 0);
}

#[tokio::test(start_paused = true)]
async fn a_target_that_cannot_take_the_disk_is_found_before_the_detach() {
    let scene = Scene::new(PowerState::Stopped);
    scene.cloud.set_disk_zone(&scene.disk, "a").unwrap();
    scene.cloud.set_instance_zone(&scene.to, "b").unwrap();
    assert!(scene.plan(false).await.unwrap_err().to_string().contains("zone"));
    scene.cloud.delete_instance(&scene.to).unwrap();
    assert_eq!(scene.plan(false).await.unwrap_err().kind(), ErrorKind::InstanceNotFound);
}

#[tokio::test(start_paused = true)]
async fn a_boot_disk_and_a_disk_with_two_holders_are_refused() {
    let mut scene = Scene::new(PowerState::Stopped);
    scene.disk = scene.cloud.add_boot_disk(&scene.from, "root").unwrap();
    assert!(scene.plan(true).await.unwrap_err().to_string().contains("boot disk"));

    scene.disk = scene.cloud.add_shared_disk("shared");
    for holder in [scene.from.clone(), scene.cloud.add_instance("other")] {
        scene.cloud.attach_directly(&holder, &scene.disk).unwrap();
    }
    assert_eq!(scene.plan(true).await.unwrap_err().holders(), scene.holders());
}

#[tokio::test(start_paused = true)]
async fn a_move_that_stopped_half_way_can_be_run_again() {
    let scene = Scene::new(PowerState::Stopped);
    scene.cloud.inject(Fault::Outage).unwrap();
    assert_eq!(scene.plan(false).await.unwrap_err().kind(), ErrorKind::Unavailable);
    scene.cloud.clear_faults();
    scene.cloud.detach_directly(&scene.from, &scene.disk);
    scene.moves(false, None).await;
}

impl Scene {
    async fn plan_a_fence(&self) -> Result<Move> {
        let options = MoveOptions::default().fence(Some(PowerOffOptions::default()));
        Move::plan(&self.cloud.provider(), &self.disk, &self.to, &options).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_fence_powers_off_only_a_holder_that_can_write() {
    for (power, stops) in [(PowerState::Running, 1), (PowerState::Stopped, 0)] {
        let scene = Scene::new(power);
        let plan = scene.plan_a_fence().await.unwrap();
        assert_eq!(scene.cloud.traffic().writes, 0);
        plan.run(&scene.cloud.provider()).await.unwrap();
        assert_eq!(scene.holders(), std::slice::from_ref(&scene.to));
        assert_eq!(scene.cloud.take_power_writes().len(), stops);
        assert!(scene.cloud.take_writes()[0].power.is_stopped_or_gone());
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_powered_off_for_a_plan_that_no_longer_holds() {
    let mishaps: [(fn(&Scene), _); 3] = [
        (|it| it.cloud.set_power(&it.to, PowerState::Unknown).unwrap(), ErrorKind::Unavailable),
        (|it| it.cloud.delete_instance(&it.to).unwrap(), ErrorKind::InstanceNotFound),
        (|it| it.cloud.detach_directly(&it.from, &it.disk), ErrorKind::Conflict),
    ];
    for (mishap, kind) in mishaps {
        let scene = Scene::new(PowerState::Running);
        let plan = scene.plan_a_fence().await.unwrap();
        mishap(&scene);
        assert_eq!(plan.run(&scene.cloud.provider()).await.unwrap_err().kind(), kind);
        assert_eq!(scene.cloud.traffic().writes, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_disk_stays_on_a_lost_host_whose_stop_is_not_confirmed() {
    let scene = Scene::new(PowerState::Unknown);
    let plan = scene.plan_a_fence().await.unwrap();
    assert!(plan.run(&scene.cloud.provider()).await.unwrap_err().may_have_happened());
    assert_eq!(scene.holders(), [scene.from]);
}
