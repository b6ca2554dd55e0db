//! Questions about many machines, and what a lagging list may not decide.

use diskmoor_contract::Step;
use diskmoor_core::{DiskId, InstanceId, PowerState, Presence, VolumeProvider};
use diskmoor_sim::unstable::{Class, Deletion, Effect, Power, Rule, Stage, Staleness, azure::attr};
use futures::future::join_all;

use crate::{
    adapter::{FLEXIBLE, STANDALONE, UNIFORM, node_name},
    scene::Scene,
};

/// VMs with one data disk each.
fn fleet(scene: &Scene, size: usize) -> (Vec<InstanceId>, Vec<DiskId>) {
    (0..size).map(|_| scene.add_vm(&[])).map(|vm| (vm.clone(), scene.add_disk_on(&vm))).unzip()
}

/// Makes lists show the present for good.
fn freeze_lists(stage: &mut Stage) {
    let stale = Effect::Stale(Staleness::AsOf(stage.world.revision()));
    stage.faults.inject(Rule::new(stale).on(Class::Read));
}

pub(crate) async fn a_fleet_costs_a_request_for_each_page() -> Step {
    // 150 machines are three pages, or four with the scene's own. VMs outside Uniform sets have
    // their power in one list and their disks in another.
    for (adapter, most) in [(UNIFORM, 4), (STANDALONE, 8), (FLEXIBLE, 8)] {
        let scene = Scene::new(adapter).await?;
        let (vms, disks) = fleet(&scene, 150);
        let mut found = scene.azure.inspect_instances(&vms).await;
        for (vm, disk) in vms.iter().zip(&disks) {
            let status = found.remove(vm).unwrap()?.present().unwrap();
            assert_eq!(status.power, PowerState::Running);
            assert_eq!(status.zone.as_deref(), Some("eastus2-1"));
            assert_eq!(status.disks[disk].attachment.as_ref().unwrap().lun, Some(0));
        }
        assert!(scene.requests(Class::Read).len() <= most, "{:?}", scene.rig.sim().counts());
    }
    Ok(())
}

pub(crate) async fn many_node_names_share_their_lists() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    let (vms, _) = fleet(&scene, 99);
    let name = |vm: &InstanceId| scene.with(|stage| node_name(&stage.world, vm.as_str())).into();
    let names: Vec<InstanceId> = vms.iter().map(name).collect();
    let found = scene.azure.inspect_instances(&names).await;
    for (name, vm) in names.iter().zip(&vms) {
        assert_eq!(found[name].clone()?.present().unwrap().id, *vm);
    }
    assert!(scene.requests(Class::Read).len() <= 6, "{:?}", scene.rig.sim().counts());
    Ok(())
}

pub(crate) async fn a_list_alone_never_says_stopped_or_gone() -> Step {
    for adapter in [UNIFORM, STANDALONE] {
        let scene = Scene::new(adapter).await?;
        let (mut vms, _) = fleet(&scene, 8);
        vms.push(scene.add_vm(&[(attr::UNLISTED, "")]));
        scene.with(|stage| {
            stage.world.set_power(vms[0].as_str(), Power::Stopped);
            freeze_lists(stage);
            stage.world.set_power(vms[0].as_str(), Power::Running);
        });
        for status in scene.azure.inspect_instances(&vms).await.into_values() {
            assert_eq!(status?.map(|status| status.power), Presence::Present(PowerState::Running));
        }
        assert!(scene.requests(Class::Read).len() < vms.len(), "no list was used");
    }
    Ok(())
}

pub(crate) async fn a_list_alone_never_says_detached_or_free() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    let (vms, mut disks) = fleet(&scene, 8);
    scene.with(|stage| {
        freeze_lists(stage);
        stage.attach_now(vms[0].as_str(), scene.disk.as_str());
    });
    disks[0] = scene.disk.clone();
    let asked = vms.iter().zip(disks.chunks(1));
    for held in join_all(asked.map(|(vm, disk)| scene.azure.disks_are_attached(vm, disk))).await {
        assert!(held?.into_values().all(|held| held));
    }
    for status in scene.azure.inspect_disks(&disks).await.into_values() {
        assert_eq!(status?.present().unwrap().holders.len(), 1);
    }
    let calls = scene.rig.sim().counts().by_call;
    assert!(calls.contains_key("VirtualMachineScaleSetVMs_List"), "{calls:?}");
    assert_eq!((calls["Disks_ListByResourceGroup"], calls["Disks_Get"]), (1, 1));
    Ok(())
}

pub(crate) async fn a_list_does_not_contradict_what_the_provider_has_done_or_seen() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    let (mut vms, _) = fleet(&scene, 8);
    scene.with(|stage| {
        freeze_lists(stage);
        stage.world.delete_instance(vms[0].as_str(), Deletion::Clean);
    });
    assert!(!scene.azure.instance_exists(&vms[0]).await?);
    scene.attach(&scene.disk).await?;
    vms.push(scene.vm.clone());
    let found = scene.azure.inspect_instances(&vms).await;
    assert!(found[&vms[0]].clone()?.is_gone());
    assert!(found[&scene.vm].clone()?.present().unwrap().disks.contains_key(&scene.disk));
    Ok(())
}

pub(crate) async fn a_change_reads_no_list() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    let (vms, disks) = fleet(&scene, 8);
    let options = Default::default();
    let pairs = vms.iter().zip(&disks);
    for detached in join_all(pairs.map(|(vm, disk)| scene.azure.detach(vm, disk, &options))).await {
        detached?;
    }
    let calls = scene.rig.sim().counts().by_call;
    assert!(!calls.keys().any(|call| call.contains("List")), "{calls:?}");
    Ok(())
}
