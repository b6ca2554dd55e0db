//! How many requests the work takes.

use diskmoor_contract::Step;
use diskmoor_core::{InstanceId, Presence, VolumeProvider};

use crate::scene::Scene;

pub(crate) async fn an_attach_takes_four_requests() -> Step {
    let scene = Scene::new().await?;
    scene.attach(&scene.disk).await?;
    let calls = scene.calls();
    // On a slow machine the reads are made again, since a write goes out only on fresh ones.
    let expected = ["instances.get", "disks.get", "instances.attachDisk", "zoneOperations.wait"];
    assert!(calls == expected || calls == [&expected[..2], &expected].concat(), "{calls:?}");
    Ok(())
}

pub(crate) async fn a_detach_takes_four_requests_and_its_repeat_three() -> Step {
    let scene = Scene::new().await?;
    scene.with(|stage| stage.attach_now(scene.vm.as_str(), scene.disk.as_str()));
    scene.detach(&scene.disk).await?;
    let calls = scene.calls();
    let expected =
        ["instances.get", "zoneOperations.list", "instances.detachDisk", "zoneOperations.wait"];
    let on_a_slow_machine = [&expected[..2], &expected[..1], &expected[2..]].concat();
    assert!(calls == expected || calls == on_a_slow_machine, "{calls:?}");

    scene.with(|stage| stage.log.clear());
    scene.detach(&scene.disk).await?;
    assert_eq!(scene.calls(), ["instances.get", "zoneOperations.list", "instances.get"]);
    Ok(())
}

async fn all_exist(scene: &Scene, vms: &[InstanceId]) -> bool {
    let answers = scene.gce.inspect_instances(vms).await;
    vms.iter().all(|vm| matches!(answers[vm], Ok(Presence::Present(_))))
}

pub(crate) async fn a_fleet_is_read_in_full_pages() -> Step {
    let scene = Scene::new().await?;
    let vms: Vec<_> = (0..4999).map(|_| scene.add_vm(&[])).collect();
    assert!(all_exist(&scene, &vms).await);
    assert_eq!(scene.calls(), ["instances.list"; 10]);
    Ok(())
}

pub(crate) async fn a_zone_far_larger_than_the_question_is_not_read_to_its_end() -> Step {
    let scene = Scene::new().await?;
    scene.with(|stage| stage.world.page_limit = Some(25));
    for _ in 0..1000 {
        scene.add_vm(&[]);
    }
    let long_name = |n| scene.add_vm(&[("name", &format!("z{n:062}"))]);
    let vms: Vec<_> = (0..110).map(long_name).collect();
    assert!(all_exist(&scene, &vms).await);
    assert_eq!(scene.calls(), ["instances.list"; 10]);
    Ok(())
}
