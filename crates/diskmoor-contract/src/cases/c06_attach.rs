//! Clause 6: attach returns when the disk is usable.

use diskmoor_core::{AttachOptions, ErrorKind};

use super::scene::{Scene, present, refused, tuning};
use crate::{Condition, Fault, Rig, Step, skip};

clause!(
    6,
    "c06",
    [
        attach_returns_with_the_disk_attached,
        attach_waits_for_the_operation,
        the_attachment_leads_to_the_device,
        a_repeat_returns_the_same_attachment,
        a_repeat_sends_no_write,
        a_repeat_in_another_mode_is_a_conflict,
        read_only_is_enforced_or_unsupported,
        an_unsupported_option_is_refused_before_any_write,
        a_stopped_instance_takes_a_disk,
        a_stale_read_does_not_pass_for_an_attach
    ]
);

async fn attach_returns_with_the_disk_attached(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    scene.check_attach().await?;
    let attachment = scene.attach().await?;
    scene.expect_held().await?;
    let findable = !attachment.device_paths.is_empty()
        || attachment.serial.is_some()
        || attachment.lun.is_some();
    ensure!(findable, "a node cannot find the device by {attachment:?}");
    ensure!(!attachment.read_only, "it is read-only, unasked");
    Ok(())
}

async fn attach_waits_for_the_operation(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let attach = scene.held_attach().await?.waits_for("the operation").await?;
    rig.release_operations().await?;
    attach.succeeds().await?;
    scene.expect_held().await
}

async fn the_attachment_leads_to_the_device(rig: &dyn Rig) -> Step {
    let first = Scene::new(rig).await?;
    // Two disks, since the first slot is easily right by luck.
    for scene in [first.other_disk().await?, first] {
        let paths = scene.attach().await?.device_paths;
        let Some(path) = rig.record(&scene.instance, &scene.disk).await?.device_path else {
            return skip("the back end does not know where a guest sees the disk");
        };
        ensure!(paths.contains(&path), "the guest sees it at {path}, which is not in {paths:?}");
    }
    Ok(())
}

async fn a_repeat_returns_the_same_attachment(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let first = scene.attach().await?;
    for repeat in [scene.attach().await?, scene.other_client().await?.attach().await?] {
        ensure!(repeat == first, "the first attach gave {first:?}, and a repeat {repeat:?}");
    }
    let mut listed = present(scene.instance_status().await?)?.disks;
    let listed = listed.remove(&scene.resolved_disk().await?).and_then(|disk| disk.attachment);
    ensure!(listed.iter().all(|listed| *listed == first), "{first:?} is listed as {listed:?}");
    scene.expect_held().await
}

async fn a_repeat_sends_no_write(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    let before = scene.writes().await?;
    scene.attach().await?;
    scene.other_client().await?.attach().await?;
    scene.expect_no_write_since(before).await
}

async fn a_repeat_in_another_mode_is_a_conflict(rig: &dyn Rig) -> Step {
    if !rig.provider(tuning()).await?.capabilities().read_only {
        return skip("the cloud has no read-only attachments, so there is no other mode");
    }
    let scene = Scene::new(rig).await?;
    let mode = |read_only| AttachOptions::default().read_only(read_only);
    for read_only in [false, true] {
        let first = scene.attach_with(mode(read_only)).await?;
        refused(scene.attach_with(mode(!read_only)).await, ErrorKind::Conflict)?;
        let again = scene.attach_with(mode(read_only)).await?;
        ensure!(again == first, "the refused repeat changed {first:?} to {again:?}");
        scene.detach().await?;
    }
    Ok(())
}

async fn read_only_is_enforced_or_unsupported(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let result = scene.attach_with(AttachOptions::default().read_only(true)).await;
    if !scene.provider.capabilities().read_only {
        refused(result, ErrorKind::Unsupported)?;
        return scene.expect_free().await;
    }
    ensure!(result?.read_only, "the attachment does not say read-only");
    scene.expect_held().await?;
    let Some(enforced) = rig.record(&scene.instance, &scene.disk).await?.read_only else {
        return crate::skip("the back end does not show whether it refuses writes");
    };
    ensure!(enforced, "the cloud lets the instance write");
    Ok(())
}

async fn an_unsupported_option_is_refused_before_any_write(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let (can, plain) = (scene.provider.capabilities(), AttachOptions::default);
    let mut unsupported = vec![plain().setting("noSuchSetting", "1")];
    unsupported.extend((!can.read_only).then(|| plain().read_only(true)));
    unsupported.extend((!can.shared).then(|| plain().shared(true)));
    let before = scene.writes().await?;
    for options in unsupported {
        let checked = scene.provider.check_attach(&scene.instance, &scene.disk, &options).await;
        refused(checked, ErrorKind::Unsupported)?;
        refused(scene.attach_with(options).await, ErrorKind::Unsupported)?;
    }
    scene.expect_no_write_since(before).await
}

async fn a_stopped_instance_takes_a_disk(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    rig.set_condition(&scene.instance, Condition::Stopped).await?;
    scene.attach().await?;
    scene.expect_held().await
}

async fn a_stale_read_does_not_pass_for_an_attach(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    rig.inject(Fault::StaleReads).await?;
    scene.detach().await?;
    scene.expect_free().await?;
    scene.attach().await?;
    scene.expect_held().await?;
    scene.detach().await?;
    scene.expect_free().await
}
