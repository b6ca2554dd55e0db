//! Device names, regional disks and sharing.

use diskmoor_contract::Step;
use diskmoor_core::{AttachOptions, DiskId, ErrorKind, InstanceId, Presence, VolumeProvider};
use diskmoor_sim::unstable::{DiskSpec, Link, gce::attr};

use crate::scene::{Scene, attrs};

fn attach_as(scene: &Scene, disk: &DiskId, device_name: &str) {
    let link = Link::new(scene.vm.as_str(), disk.as_str(), device_name);
    scene.with(|stage| stage.world.put_link(link));
}

pub(crate) async fn zonal_and_regional_namesakes_get_the_upstream_device_names() -> Step {
    let scene = Scene::new().await?;
    let zonal = scene.add_disk(&[(attr::NAME, "data")]);
    let regional = scene.add_disk(&[(attr::NAME, "data"), (attr::REGIONAL, "")]);

    let attachment = scene.attach(&regional).await?;
    let paths = ["google-data_regional", "scsi-0Google_PersistentDisk_data_regional"];
    assert_eq!(attachment.device_paths, paths.map(|name| format!("/dev/disk/by-id/{name}")));
    assert!(attachment.publish_context.is_empty());
    assert!(!scene.is_attached(&zonal).await?);

    assert_eq!(scene.attach(&zonal).await?.serial.as_deref(), Some("data"));
    scene.detach(&regional).await?;
    assert_eq!(scene.device_name(&zonal).as_deref(), Some("data"));
    assert_eq!(scene.device_name(&regional), None);
    Ok(())
}

pub(crate) async fn a_disk_under_another_device_name_is_found_through_its_source() -> Step {
    let scene = Scene::new().await?;
    attach_as(&scene, &scene.disk, "persistent-disk-1");
    assert!(scene.is_attached(&scene.disk).await?);
    assert_eq!(scene.attach(&scene.disk).await.unwrap_err().kind(), ErrorKind::Conflict);
    scene.detach(&scene.disk).await?;
    assert_eq!((scene.device_name(&scene.disk), scene.writes()), (None, 1));
    Ok(())
}

pub(crate) async fn another_disk_under_this_disks_name_is_left_alone() -> Step {
    let scene = Scene::new().await?;
    let data = scene.add_disk(&[(attr::NAME, "data")]);
    attach_as(&scene, &scene.disk, "data");
    assert!(!scene.is_attached(&data).await?);
    scene.detach(&data).await?;
    assert_eq!(scene.attach(&data).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(scene.writes(), 0);
    Ok(())
}

pub(crate) async fn a_holder_whose_name_begins_alike_is_another_instance() -> Step {
    let scene = Scene::new().await?;
    let holder = scene.add_vm(&[(attr::NAME, "vm-10")]);
    assert!(holder.as_str().starts_with(scene.vm.as_str()));
    scene.with(|stage| stage.attach_now(holder.as_str(), scene.disk.as_str()));
    assert_eq!(scene.attach(&scene.disk).await.unwrap_err().holders(), [holder]);
    Ok(())
}

pub(crate) async fn a_local_ssd_does_not_get_in_the_way() -> Step {
    let mut scene = Scene::new().await?;
    scene.vm = scene.add_vm(&[(attr::LOCAL_SSD, "")]);
    scene.attach(&scene.disk).await?;
    assert!(scene.is_attached(&scene.disk).await?);
    Ok(())
}

pub(crate) async fn a_regional_disk_attaches_in_its_two_zones_only() -> Step {
    let mut scene = Scene::new().await?;
    let disk = scene.add_disk(&[(attr::REGIONAL, "")]);
    let status = scene.gce.inspect_disks(std::slice::from_ref(&disk)).await[&disk].clone()?;
    assert_eq!(status.present().unwrap().zones, ["us-central1-a", "us-central1-b"]);

    scene.vm = scene.add_vm(&[(attr::ZONE, "us-central1-c")]);
    assert_eq!(scene.attach(&disk).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(scene.writes(), 0);
    scene.vm = scene.add_vm(&[(attr::ZONE, "us-central1-b")]);
    scene.attach(&disk).await?;
    assert_eq!(scene.requests("instances.attachDisk")[0].param("forceAttach"), None);
    Ok(())
}

pub(crate) async fn zonal_and_regional_disks_are_listed_apart() -> Step {
    let scene = Scene::new().await?;
    let kinds = [&[][..], &[], &[(attr::REGIONAL, "")], &[(attr::REGIONAL, "")]];
    let answers = scene.gce.inspect_disks(&kinds.map(|kind| scene.add_disk(kind))).await;
    assert!(answers.values().all(|answer| matches!(answer, Ok(Presence::Present(_)))));
    let mut calls = scene.calls();
    calls.sort_unstable();
    assert_eq!(calls, ["disks.list", "regionDisks.list"]);
    Ok(())
}

/// The scene's instance holds `disk` with `first`. How does a second instance fare with `second`?
async fn second_holder(
    scene: &Scene,
    disk: &DiskId,
    [first, second]: [&AttachOptions; 2],
) -> Step<Option<ErrorKind>> {
    scene.gce.attach(&scene.vm, disk, first).await?;
    let Err(error) = scene.gce.attach(&scene.add_vm(&[]), disk, second).await else {
        return Ok(None);
    };
    if error.kind() == ErrorKind::AttachedElsewhere {
        assert!(error.holders().contains(&scene.vm), "{error:?}");
    }
    Ok(Some(error.kind()))
}

pub(crate) async fn readers_share_a_persistent_disk_but_never_with_a_writer() -> Step {
    let scene = Scene::new().await?;
    let writer = &AttachOptions::default().shared(true);
    let reader = &writer.clone().read_only(true);
    let lone_reader = &AttachOptions::default().read_only(true);
    let held = Some(ErrorKind::AttachedElsewhere);
    for (pair, outcome, writes) in [
        ([reader, reader], None, 2),
        ([reader, lone_reader], held, 1),
        ([reader, writer], held, 1),
        // A disk does not show its holder's mode, so Compute is the one to refuse.
        ([writer, reader], held, 2),
    ] {
        let before = scene.writes();
        assert_eq!(second_holder(&scene, &scene.add_disk(&[]), pair).await?, outcome, "{pair:?}");
        assert_eq!(scene.writes() - before, writes, "{pair:?}");
    }
    Ok(())
}

pub(crate) async fn compute_decides_whether_an_ssd_is_multi_writer() -> Step {
    let scene = Scene::new().await?;
    let shared = &AttachOptions::default().shared(true);
    let ssd = |shareable| -> DiskId {
        let spec = DiskSpec { shareable, zone: 0, attrs: attrs(&[(attr::TYPE, "pd-ssd")]) };
        scene.with(|stage| stage.add_disk(&spec)).into()
    };
    let refused = second_holder(&scene, &ssd(false), [shared; 2]).await?;
    assert_eq!(refused, Some(ErrorKind::AttachedElsewhere));
    let multi_writer = ssd(true);
    assert_eq!(second_holder(&scene, &multi_writer, [shared; 2]).await?, None);
    let third = second_holder(&scene, &multi_writer, [shared; 2]).await?;
    assert_eq!(third, Some(ErrorKind::LimitReached));
    Ok(())
}

pub(crate) async fn a_hyperdisk_is_shared_as_its_access_mode_says() -> Step {
    let scene = Scene::new().await?;
    let reader = &AttachOptions::default().shared(true).read_only(true);
    let ml = |mode| scene.add_disk(&[(attr::TYPE, "hyperdisk-ml"), (attr::ACCESS_MODE, mode)]);

    let refused = second_holder(&scene, &ml("READ_WRITE_SINGLE"), [reader; 2]).await?;
    assert_eq!((refused, scene.writes()), (Some(ErrorKind::AttachedElsewhere), 1));
    let many = ml("READ_ONLY_MANY");
    assert_eq!(scene.attach(&many).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(second_holder(&scene, &many, [reader; 2]).await?, None);
    Ok(())
}

pub(crate) async fn an_attach_waits_for_a_new_disk_and_refuses_an_unavailable_one() -> Step {
    let scene = Scene::new().await?;
    let creating = scene.add_disk(&[(attr::STATUS, "CREATING")]);
    let (attached, ()) = tokio::join!(scene.attach(&creating), async {
        scene.rig.sim().until(|stage| stage.log.counts.by_call.get("disks.get") > Some(&1)).await;
        scene
            .with(|s| s.world.edit_disk(creating.as_str(), |disk| disk.attrs.remove(attr::STATUS)));
    });
    attached?;
    let error = scene.attach(&scene.add_disk(&[(attr::STATUS, "UNAVAILABLE")])).await.unwrap_err();
    assert_eq!((error.kind(), scene.writes()), (ErrorKind::Conflict, 1));
    Ok(())
}

pub(crate) async fn an_instance_is_never_looked_up_in_the_disks_project() -> Step {
    let scene = Scene::new().await?;
    let other = (attr::PROJECT, "example.com:other");
    let namesake: InstanceId = scene.add_vm(&[other, (attr::NAME, "vm-1")]);
    let disk = scene.add_disk(&[other]);
    assert_eq!(scene.attach(&disk).await.unwrap_err().kind(), ErrorKind::InvalidInput);

    scene.gce.attach(&namesake, &disk, &AttachOptions::default()).await?;
    assert!(!scene.is_attached(&disk).await?);
    scene.detach(&disk).await?;
    assert_eq!(scene.writes(), 1);
    Ok(())
}
