//! Every status of a volume and of a server.

use diskmoor_contract::{Condition, Rig, Step};
use diskmoor_core::{AttachState, DetachOptions, ErrorKind, PowerState, Presence, VolumeProvider};
use diskmoor_sim::unstable::{Effect, Rule, openstack::attr};

use crate::scene::{Scene, fault, refused};

const BUSY: [&str; 12] = [
    "reserved",
    "attaching",
    "detaching",
    "creating",
    "managing",
    "downloading",
    "backing-up",
    "restoring-backup",
    "uploading",
    "retyping",
    "extending",
    "maintenance",
];
const BROKEN: [&str; 8] = [
    "awaiting-transfer",
    "error",
    "error_deleting",
    "error_managing",
    "error_restoring",
    "error_backing-up",
    "error_extending",
    "deleting",
];

pub(crate) async fn a_busy_volume_is_worth_waiting_for_and_a_broken_one_is_not() -> Step {
    let scene = Scene::new().await?;
    for status in BUSY.iter().chain(&BROKEN) {
        scene.set_volume_status(Some(status));
        let refusal = refused(scene.check_attach().await, ErrorKind::Conflict);
        assert_eq!(refusal.is_retryable(), BUSY.contains(status), "{refusal}");
        assert!(!scene.is_attached().await?);
    }
    Ok(())
}

pub(crate) async fn no_status_hides_a_holder() -> Step {
    let scene = Scene::attached().await?;
    for status in BUSY.iter().chain(&BROKEN).chain(&["available", "in-use", "a-new-status"]) {
        scene.set_volume_status(Some(status));
        let volume = scene.volume_status().await?;
        assert!(
            volume.holders.contains_key(&scene.server) && scene.is_attached().await?,
            "{status}"
        );
        assert_eq!(volume.cloud_state, *status);
    }
    Ok(())
}

pub(crate) async fn a_change_waits_out_a_backup_and_a_reboot() -> Step {
    let scene = Scene::attached().await?;
    scene.set_volume_status(Some("backing-up"));
    scene.set_server(attr::TASK, "rebooting");
    let both_end = async {
        scene.until_calls("show_volume", 2).await;
        scene.with(|stage| {
            stage
                .world
                .edit_instance(scene.server.as_str(), |server| server.attrs.remove(attr::TASK))
        });
        scene.until_calls("show_volume", scene.calls("show_volume") + 2).await;
        scene.set_volume_status(None);
    };
    tokio::join!(scene.detach(), both_end).0?;
    assert_eq!((scene.writes(), scene.is_linked()), (1, false));
    Ok(())
}

pub(crate) async fn each_server_status_allows_what_nova_allows() -> Step {
    for (key, value, allowed) in [
        (attr::STATUS, "SHUTOFF", true),
        (attr::STATUS, "PAUSED", true),
        (attr::STATUS, "SHELVED", true),
        (attr::STATUS, "SOFT_DELETED", true),
        (attr::STATUS, "VERIFY_RESIZE", true),
        (attr::STATUS, "SUSPENDED", false),
        (attr::STATUS, "RESCUE", false),
        (attr::STATUS, "ERROR", false),
        (attr::LOCKED, "locked", false),
    ] {
        let scene = if allowed { Scene::new().await? } else { Scene::attached().await? };
        scene.set_server(key, value);
        scene.attach().await?;
        if allowed {
            scene.detach().await?;
        } else {
            let refusal = refused(scene.detach().await, ErrorKind::Conflict);
            assert!(!refusal.is_retryable() && refusal.message().contains(value), "{refusal}");
        }
        assert_eq!(scene.is_linked(), !allowed, "{value}");
    }
    Ok(())
}

pub(crate) async fn a_lock_that_nova_waives_blocks_no_detach() -> Step {
    let scene = Scene::attached().await?;
    scene.set_server(attr::LOCKED, "true");
    scene.set_world(attr::OVERRIDES_LOCKS, "true");
    scene.detach().await?;
    assert!(!scene.is_linked());
    Ok(())
}

pub(crate) async fn a_server_put_away_while_it_runs_is_not_stopped() -> Step {
    for status in ["SOFT_DELETED", "SHELVED"] {
        let scene = Scene::attached().await?;
        scene.set_server(attr::STATUS, status);
        scene.set_server(attr::POWER_STATE, "1");
        assert_eq!(scene.power().await?, Presence::Present(PowerState::Unknown));
        let careful = DetachOptions::default().only_if_stopped(true);
        let detach = scene.provider.detach(&scene.server, &scene.volume, &careful).await;
        refused(detach, ErrorKind::Conflict);
        assert_eq!(scene.writes(), 0);
    }
    Ok(())
}

pub(crate) async fn a_refusal_that_only_a_person_can_cure_is_sent_once() -> Step {
    let over_limit = || fault(413, "overLimit", "Quota exceeded");
    for (answer, kind, is_final) in [
        (over_limit().header("retry-after", "0"), ErrorKind::LimitReached, true),
        (fault(501, "notImplemented", "Not implemented"), ErrorKind::Unsupported, true),
        (over_limit().header("retry-after", "1"), ErrorKind::Throttled, false),
        (
            fault(409, "conflictingRequest", "The supplied device path (/dev/vdb) is in use."),
            ErrorKind::Conflict,
            false,
        ),
    ] {
        let scene = Scene::new().await?;
        let rule = Rule::new(Effect::Answer(answer)).on_call("attach_volume").times(1);
        scene.with(|stage| stage.faults.inject(rule));
        let refusal = scene.attach().await.err().map(|error| error.kind());
        assert_eq!(refusal, is_final.then_some(kind));
        assert_eq!(scene.writes(), if is_final { 1 } else { 2 }, "{kind}");
    }
    Ok(())
}

pub(crate) async fn a_server_in_an_unreachable_cell_exists_with_unknown_disks() -> Step {
    let scene = Scene::attached().await?;
    scene.set_server(attr::CELL_DOWN, "true");
    assert_eq!(scene.power().await?, Presence::Present(PowerState::Unknown));
    refused(scene.is_attached().await, ErrorKind::Unavailable);
    refused(scene.detach().await, ErrorKind::Unavailable);
    refused(scene.provider.list_instances(&Default::default()).await, ErrorKind::Unavailable);
    Ok(())
}

pub(crate) async fn a_lost_host_that_nova_hides_is_never_stopped_or_detached() -> Step {
    let scene = Scene::attached().await?;
    scene.set_world(attr::HIDE_HOST_STATUS, "true");
    scene.rig.set_condition(&scene.server, Condition::HostLost).await?;
    assert_eq!(scene.power().await?, Presence::Present(PowerState::Running));
    let refusal = refused(scene.detach().await, ErrorKind::Unavailable);
    assert!(refusal.message().contains("host") && !refusal.may_have_happened(), "{refusal}");
    Ok(())
}

pub(crate) async fn power_needs_no_cinder_and_a_detach_does() -> Step {
    let scene = Scene::attached().await?;
    scene.set_world(attr::CINDER_DOWN, "true");
    assert_eq!(scene.power().await?, Presence::Present(PowerState::Running));
    refused(scene.detach().await, ErrorKind::Unavailable);

    scene.set_world(attr::CINDER_TYPE, "not-cinder");
    let scene = Scene { provider: scene.builder().build().await?, ..scene };
    assert_eq!(scene.power().await?, Presence::Present(PowerState::Running));
    assert!(
        refused(scene.detach().await, ErrorKind::InvalidInput)
            .message()
            .contains("endpoint for Cinder")
    );
    Ok(())
}

pub(crate) async fn a_new_process_sees_a_detach_under_way_and_the_boot_volume() -> Step {
    let scene = Scene::attached().await?;
    scene.rig.hold_operations().await?;
    scene.with(|stage| stage.begin_detach(scene.server.as_str(), scene.volume.as_str()));
    let disks = scene.server_status().await?.disks;
    let seen: Vec<_> = disks.values().map(|disk| (disk.boot, disk.state)).collect();
    assert_eq!(seen, [(true, AttachState::Attached), (false, AttachState::Detaching)]);
    Ok(())
}

pub(crate) async fn only_an_item_not_found_that_names_the_server_is_gone() -> Step {
    let scene = Scene::new().await?;
    let id = scene.server.as_str();
    let other = "0b7e5d1c-42aa-4c6f-9d10-5f3e8a7b6c21";
    let described = |id| {
        diskmoor_sim::unstable::Response::json(
            200,
            &serde_json::json!({"server": {"id": id, "status": "SHUTOFF"}}),
        )
    };
    for (answer, gone) in [
        (fault(404, "itemNotFound", &format!("找不到实例{id}。")), true),
        (
            fault(
                404,
                "itemNotFound",
                &format!("Instance {} could not be found.", id.to_uppercase()),
            ),
            true,
        ),
        (fault(404, "itemNotFound", "The resource could not be found."), false),
        (fault(404, "itemNotFound", &format!("Instance {other} could not be found.")), false),
        (fault(404, "error", &format!("No route for /servers/{id}")), false),
        (fault(500, "itemNotFound", &format!("Instance {id} could not be found.")), false),
        (described(other), false),
    ] {
        scene.with(|stage| {
            stage.faults.clear();
            stage.faults.inject(Rule::new(Effect::Answer(answer.clone())).on_call("show_server"));
        });
        assert_eq!(scene.power().await.ok(), gone.then_some(Presence::Gone), "{answer:?}");
    }
    Ok(())
}

pub(crate) async fn a_volume_crosses_zones_unless_nova_forbids_it() -> Step {
    let scene = Scene::new().await?;
    let scene = Scene { volume: scene.rig.create_distant_disk().await?, ..scene };
    let refusal = refused(scene.attach().await, ErrorKind::InvalidInput);
    assert!(refusal.cloud_message().unwrap().contains("availability_zone"));
    scene.with(|stage| stage.world.attrs.remove(attr::STRICT_ZONES));
    scene.attach().await?;
    Ok(())
}

pub(crate) async fn the_device_is_found_by_id_and_never_by_novas_guess() -> Step {
    let scene = Scene::new().await?;
    let attachment = scene.attach().await?;
    assert_eq!(scene.volume.as_str(), "00000003-d15c-4e2f-8a4b-1c6d7e8f9a0b");
    let names: Vec<_> = attachment
        .device_paths
        .iter()
        .map(|path| path.strip_prefix("/dev/disk/by-id/").unwrap())
        .collect();
    let expected = [
        "virtio-00000003-d15c-4e2f-8",
        "virtio-00000003-d15c-4e2f-8a4b-1c6d7e8f9a0b",
        "scsi-0QEMU_QEMU_HARDDISK_00000003-d15c-4e2f-8",
        "scsi-0QEMU_QEMU_HARDDISK_00000003-d15c-4e2f-8a4b-1c6d7e8f9a0b",
        "wwn-0x00000003d15c4e2f8a4b1c6d7e8f9a0b",
    ];
    assert_eq!(names, expected);
    assert_eq!(attachment.publish_context["DevicePath"], "/dev/vdb");
    Ok(())
}
