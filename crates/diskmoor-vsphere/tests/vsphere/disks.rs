//! Traps in naming a disk and finding its holders.

use std::{slice, time::Duration};

use diskmoor_contract::Step;
use diskmoor_core::{AttachOptions, DiskId, ErrorKind, VolumeProvider};
use diskmoor_sim::unstable::{
    Effect, Fate, Power, Rule,
    vsphere::{VsphereFront, attr, file_of},
};
use tokio::time::timeout;

use crate::scene::{Scene, refused};

const ON_VSAN: (&str, &str) = (attr::DATASTORE, "vsanDatastore");
const FIRST_CLASS: (&str, &str) = (attr::FIRST_CLASS, "");

fn by_folder_name(disk: &DiskId) -> DiskId {
    let name = disk.as_str().rsplit('/').next().unwrap_or_default();
    format!("[vsanDatastore] kubevols/{name}").into()
}

pub(crate) async fn a_vsan_folder_is_known_by_both_names() -> Step {
    for missing in ["", "ConvertNamespacePathToUuidPath"] {
        let scene = Scene::new().await?;
        scene.set(attr::MISSING_METHODS, missing);
        let vm = scene.vm(&[]);
        let disk = scene.disk_on(&vm, &[ON_VSAN]);
        let named = by_folder_name(&disk);
        assert_ne!(named, disk);
        assert!(scene.holds(&vm, &named).await?);
        refused(
            scene.attach(&scene.vm(&[]), &named).await,
            ErrorKind::AttachedElsewhere,
            vm.as_str(),
        );
        scene.detach(&vm, &named).await?;
        assert_eq!(scene.slot(&vm, &disk), None);
        scene.attach(&vm, &named).await?;
        assert!(scene.holds(&vm, &disk).await?);
        assert!(!scene.holds(&vm, &"[vsanDatastore] nowhere/a.vmdk".into()).await?);
    }
    Ok(())
}

pub(crate) async fn an_untranslated_vsan_name_is_never_detached() -> Step {
    let mut scene = Scene::new().await?;
    let vm = scene.vm(&[]);
    let named = by_folder_name(&scene.disk_on(&vm, &[ON_VSAN]));
    scene.inject(Rule::new(Effect::ServerError).on_call("ConvertNamespacePathToUuidPath"));
    refused(scene.holds(&vm, &named).await, ErrorKind::Unavailable, "SystemError");

    scene.set(attr::HIDDEN_DATASTORE, "vsanDatastore");
    scene.restart().await?;
    refused(scene.detach(&vm, &named).await, ErrorKind::InvalidInput, "cannot see the datastore");
    Ok(())
}

pub(crate) async fn a_disk_under_snapshots_is_attached_and_stays() -> Step {
    for backing in ["FlatVer2", "SeSparse", "RawDiskMappingVer1"] {
        let scene = Scene::new().await?;
        let vm = scene.vm(&[]);
        let disk = scene.disk_on(&vm, &[]);
        scene.set_link(&vm, &disk, attr::SNAPSHOTS, "3");
        scene.set_link(&vm, &disk, attr::BACKING, &format!("VirtualDisk{backing}BackingInfo"));
        assert!(scene.holds(&vm, &disk).await?);
        let status = scene.vsphere.inspect_instances(slice::from_ref(&vm)).await[&vm].clone()?;
        assert!(status.present().is_some_and(|status| status.disks.contains_key(&disk)));
        refused(scene.attach(&scene.vm(&[]), &disk).await, ErrorKind::AttachedElsewhere, "held");
        refused(scene.detach(&vm, &disk).await, ErrorKind::Conflict, "-000003.vmdk");
        assert_eq!(scene.writes().len(), 0);

        let delta = disk.as_str().replace(".vmdk", "-000003.vmdk").into();
        refused(scene.detach(&vm, &delta).await, ErrorKind::Conflict, "InvalidDeviceSpec");
        assert_eq!(scene.writes().len(), 1, "nothing changed, so it is not tried again");
    }
    Ok(())
}

pub(crate) async fn the_longest_snapshot_chain_is_read() -> Step {
    let scene = Scene::new().await?;
    let vm = scene.vm(&[]);
    let disk = scene.disk_on(&vm, &[]);
    scene.set_link(&vm, &disk, attr::SNAPSHOTS, "254");
    assert!(scene.holds(&vm, &disk).await?);
    scene.set_link(&vm, &disk, attr::SNAPSHOTS, "5000");
    assert!(scene.holds(&vm, &disk).await?, "a chain deeper than vSphere allows does no harm");
    Ok(())
}

pub(crate) async fn the_base_of_a_linked_clone_is_in_use_and_not_removed() -> Step {
    let scene = Scene::new().await?;
    let clone = scene.vm(&[]);
    let base = scene.disk_on(&clone, &[]);
    scene.set_link(&clone, &base, attr::LINKED_CLONE, "");
    assert!(scene.holds(&clone, &base).await?);
    refused(scene.detach(&clone, &base).await, ErrorKind::Conflict, "linked clone");
    refused(scene.attach(&clone, &base).await, ErrorKind::Conflict, "linked clone");
    refused(scene.attach(&scene.vm(&[]), &base).await, ErrorKind::AttachedElsewhere, "held");
    assert_eq!(scene.writes().len(), 0);
    Ok(())
}

pub(crate) async fn a_disk_that_storage_vmotion_renamed_is_not_detached() -> Step {
    let scene = Scene::new().await?;
    let vm = scene.vm(&[]);
    let (vmdk, first_class) = (scene.disk(&[]), scene.disk(&[FIRST_CLASS]));
    scene.attach(&vm, &first_class).await?;
    scene.attach(&vm, &vmdk).await?;
    let [new_path, _] = [&vmdk, &first_class].map(|disk| {
        let moved = scene.with(|stage| {
            let (front, world) = stage.front_as::<VsphereFront>()?;
            front.migrate_disk(world, disk.as_str())
        });
        moved.expect("the disk is attached")
    });
    assert!(scene.holds(&vm, &vmdk).await?);
    refused(scene.detach(&vm, &vmdk).await, ErrorKind::Conflict, &new_path);
    scene.detach(&vm, &new_path.into()).await?;
    assert!(!scene.holds(&vm, &vmdk).await?);
    scene.detach(&vm, &first_class).await?;
    assert_eq!([scene.slot(&vm, &vmdk), scene.slot(&vm, &first_class)], [None, None]);
    Ok(())
}

pub(crate) async fn a_path_stays_data() -> Step {
    let scene = Scene::new().await?;
    let vm = scene.vm(&[]);
    let disk = scene.disk(&[(attr::FILE, "[datastore1] my vols/<a> & \"b\" é]]>.vmdk")]);
    scene.attach(&vm, &disk).await?;
    assert!(scene.slot(&vm, &disk).is_some() && scene.holds(&vm, &disk).await?);
    Ok(())
}

pub(crate) async fn a_datastore_name_is_unique_only_in_its_datacenter() -> Step {
    let mut scene = Scene::new().await?;
    let path = "[local] kubevols/db.vmdk";
    let (vm, far_vm) = (scene.vm(&[]), scene.vm_in(1, &[]));
    let far_disk = scene.disk_in(1, &[(attr::FILE, path)]);
    refused(scene.attach(&vm, &path.into()).await, ErrorKind::Conflict, "does not mount");
    scene.attach(&far_vm, &path.into()).await?;

    let near_disk = scene.disk(&[(attr::FILE, path)]);
    refused(scene.attach(&vm, &path.into()).await, ErrorKind::InvalidInput, "several datastores");
    scene.vsphere = scene.builder().pin_region("dc-a").build().await?;
    scene.attach(&vm, &path.into()).await?;
    assert!(scene.slot(&vm, &near_disk).is_some() && scene.slot(&far_vm, &far_disk).is_some());
    Ok(())
}

pub(crate) async fn an_unknown_datastore_is_not_a_deleted_disk() -> Step {
    let scene = Scene::new().await?;
    let disk = DiskId::from("[datastore9] kubevols/a.vmdk");
    let answer = scene.vsphere.inspect_disks(slice::from_ref(&disk)).await[&disk].clone();
    refused(answer, ErrorKind::InvalidInput, "datastore9");
    Ok(())
}

pub(crate) async fn a_disk_under_its_datastores_old_name_is_never_detached() -> Step {
    for file in ["kubevols/db.vmdk", "db.vmdk"] {
        let mut scene = Scene::new().await?;
        let vm = scene.vm(&[]);
        scene.disk_on(&vm, &[(attr::FILE, &format!("[datastore1] {file}"))]);
        let old = DiskId::from(format!("[old] {file}"));
        refused(scene.holds(&vm, &old).await, ErrorKind::InvalidInput, "[datastore1]");
        refused(scene.detach(&vm, &old).await, ErrorKind::InvalidInput, "[datastore1]");
        // On a datastore that exists, it is another disk.
        scene.restart().await?;
        assert!(!scene.holds(&vm, &format!("[local] {file}").into()).await?);
    }
    Ok(())
}

pub(crate) async fn a_holder_that_shows_no_devices_keeps_its_disks() -> Step {
    let scene = Scene::new().await?;
    let (lost, taker) = (scene.vm(&[(attr::NO_DEVICES, "")]), scene.vm(&[]));
    let held = [scene.disk_on(&lost, &[]), scene.disk_on(&lost, &[FIRST_CLASS])];
    scene.set_power(&lost, Power::HostLost);
    // Its list of files tells.
    for disk in &held {
        refused(scene.attach(&taker, disk).await, ErrorKind::AttachedElsewhere, lost.as_str());
    }
    scene.attach(&taker, &scene.disk(&[])).await?;

    // Without that, only first class disks have a record.
    scene.set_vm(&lost, attr::NO_LAYOUT, "");
    refused(
        scene.attach(&taker, &held[0]).await,
        ErrorKind::Unavailable,
        "cannot tell whether node-1",
    );
    refused(scene.attach(&taker, &held[1]).await, ErrorKind::AttachedElsewhere, lost.as_str());
    scene.attach(&taker, &scene.disk(&[FIRST_CLASS])).await?;
    Ok(())
}

pub(crate) async fn a_holder_that_may_not_be_read_is_not_overlooked() -> Step {
    let scene = Scene::new().await?;
    let disk = scene.disk_on(&scene.vm(&[(attr::UNREADABLE, "")]), &[]);
    refused(
        scene.attach(&scene.vm(&[]), &disk).await,
        ErrorKind::Denied,
        "cannot tell whether vm-1",
    );
    Ok(())
}

pub(crate) async fn a_new_holder_shows_on_a_crowded_datastore() -> Step {
    let scene = Scene::new().await?;
    let vms: Vec<_> = (0..60).map(|_| scene.vm(&[])).collect();
    scene.attach(&vms[0], &scene.disk(&[])).await?;
    let disk = scene.disk_on(&vms[59], &[]);
    scene.with(|stage| stage.log.clear());
    refused(scene.attach(&vms[0], &disk).await, ErrorKind::AttachedElsewhere, vms[59].as_str());
    let device_lists = scene.with(|stage| {
        let replies = stage.log.requests.iter().filter_map(|logged| logged.response.as_ref());
        let lists =
            |body: &[u8]| String::from_utf8_lossy(body).matches("ArrayOfVirtualDevice").count();
        replies.map(|reply| lists(&reply.body)).sum::<usize>()
    });
    assert_eq!(device_lists, 3, "the VM itself, and the two that changed");
    Ok(())
}

pub(crate) async fn a_first_class_disk_is_the_same_by_path() -> Step {
    let scene = Scene::new().await?;
    let vm = scene.vm(&[]);
    let id = scene.disk(&[FIRST_CLASS, ON_VSAN]);
    let path =
        scene.with(|stage| stage.world.disk(id.as_str()).map(|disk| DiskId::from(file_of(disk))));
    let path = path.expect("the disk exists");
    let attachment = scene.attach(&vm, &id).await?;
    assert_eq!(attachment.publish_context["type"], "vSphere CNS Block Volume");
    assert_eq!(attachment.publish_context.get("diskUUID"), attachment.serial.as_ref());
    assert_eq!(scene.attach(&vm, &path).await?, attachment);
    refused(scene.attach(&scene.vm(&[]), &path).await, ErrorKind::AttachedElsewhere, vm.as_str());
    scene.detach(&vm, &path).await?;
    assert!(!scene.holds(&vm, &id).await?);
    Ok(())
}

pub(crate) async fn a_detach_by_path_waits_for_a_hung_attach_by_id() -> Step {
    let scene = Scene::new().await?;
    let (vm, id) = (scene.vm(&[]), scene.disk(&[FIRST_CLASS]));
    let path = scene.with(|stage| {
        stage.world.plan_fate(Some(id.as_str()), Fate::Hang);
        stage.world.disk(id.as_str()).map(|disk| DiskId::from(file_of(disk)))
    });
    let (path, wait) = (path.expect("the disk exists"), Duration::from_secs(5));
    assert!(timeout(wait, scene.attach(&vm, &id)).await.is_err());
    let detach = timeout(wait, scene.detach(&vm, &path)).await;
    assert!(detach.is_err(), "it ended while the attach could still land: {detach:?}");
    Ok(())
}

pub(crate) async fn a_first_class_disk_is_made_to_outlive_its_vm() -> Step {
    let scene = Scene::new().await?;
    scene.attach(&scene.vm(&[]), &scene.disk(&[FIRST_CLASS, (attr::NOT_KEPT, "")])).await?;
    assert!(scene.with(|stage| stage.world.record.marked_for_deletion.is_empty()));
    scene.attach(&scene.vm(&[]), &scene.disk(&[FIRST_CLASS])).await?;
    assert_eq!(scene.count("SetVStorageObjectControlFlags"), 1);
    Ok(())
}

pub(crate) async fn what_a_first_class_disk_cannot_do_is_refused_early() -> Step {
    let scene = Scene::new().await?;
    let (vm, disk) = (scene.vm(&[]), scene.disk(&[FIRST_CLASS]));
    let old = scene.vm(&[(attr::HARDWARE_VERSION, "11")]);
    refused(scene.attach(&old, &disk).await, ErrorKind::Unsupported, "hardware version 13");
    let plain = AttachOptions::default;
    for options in [plain().shared(true), plain().setting("diskMode", "persistent")] {
        refused(
            scene.vsphere.attach(&vm, &disk, &options).await,
            ErrorKind::Unsupported,
            "neither",
        );
    }
    refused(
        scene.attach(&vm, &format!("file:{disk}").into()).await,
        ErrorKind::Unsupported,
        "share",
    );
    assert_eq!(scene.writes().len(), 0);
    Ok(())
}

pub(crate) async fn a_datastore_that_cannot_be_asked_is_no_proof() -> Step {
    let scene = Scene::new().await?;
    let disk = scene.disk(&[FIRST_CLASS]);
    scene.inject(Rule::new(Effect::Deny).on_call("RetrieveVStorageObject").times(1));
    let answer = scene.vsphere.inspect_disks(slice::from_ref(&disk)).await[&disk].clone();
    refused(answer, ErrorKind::Denied, "NoPermission");
    Ok(())
}

pub(crate) async fn the_boot_disk_is_told_from_data_disks() -> Step {
    let scene = Scene::new().await?;
    let vm = scene.vm(&[(attr::BOOTS_FROM_SATA, "")]);
    let (first, second) = (scene.disk_on(&vm, &[]), scene.disk_on(&vm, &[]));
    assert_eq!(scene.slot(&vm, &first).as_deref(), Some("0:0"));
    let on_sata = "[datastore1] node-1/node-1.vmdk".into();
    refused(scene.detach(&vm, &on_sata).await, ErrorKind::Conflict, "boot disk");
    scene.detach(&vm, &first).await?;

    scene.set_vm(&vm, attr::BOOT_KEY, "2001");
    refused(scene.detach(&vm, &second).await, ErrorKind::Conflict, "boot disk");
    Ok(())
}
