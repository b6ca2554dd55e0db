//! Clause 9: nothing destroys data.

use diskmoor_core::{DetachOptions, ErrorKind};

use super::{
    scene::{Scene, few_attempts, optional, present, refused, tuning},
    waiting::{Running, SHORT, pause},
};
use crate::{Condition, Fault, Rig, Step, fail, skip};

clause!(
    9,
    "c09",
    [
        a_detach_that_hangs_or_fails_is_never_forced,
        force_is_sent_when_asked_or_is_unsupported,
        a_boot_disk_is_never_detached,
        a_disk_is_never_marked_for_deletion_with_its_instance,
        a_disk_outlives_its_detach_and_its_instance,
        no_request_can_delete_or_overwrite_a_disk
    ]
);

async fn a_detach_that_hangs_or_fails_is_never_forced(rig: &dyn Rig) -> Step {
    let hasty = few_attempts().stuck_attach_after(SHORT / 4);
    let failing = Scene::attached(rig).await?;
    let hanging = failing.other_disk().await?;
    hanging.attach().await?;
    let (failing, hanging) = (failing.tuned(hasty.clone()).await?, hanging.tuned(hasty).await?);

    rig.inject(Fault::FailOperations).await?;
    ensure!(failing.detach().await.is_err(), "a detach that failed is reported as done");
    rig.clear_faults().await?;
    let detach = hanging.held_detach().await?;
    let repeat = Running::start(hanging.other_client().await?.detach());
    pause().await;
    rig.release_operations().await?;
    detach.succeeds().await?;
    repeat.succeeds().await?;
    ensure!(rig.traffic().await?.forced == 0, "a forced detach was sent unasked");
    Ok(())
}

async fn force_is_sent_when_asked_or_is_unsupported(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    let result = scene.detach_with(DetachOptions::default().force(true)).await;
    if !scene.provider.capabilities().force_detach {
        refused(result, ErrorKind::Unsupported)?;
        return scene.expect_held().await;
    }
    result?;
    scene.expect_free().await?;
    ensure!(rig.traffic().await?.forced > 0, "the detach that was sent was not forced");
    Ok(())
}

async fn a_boot_disk_is_never_detached(rig: &dyn Rig) -> Step {
    let (instance, disk) = rig.create_instance_with_boot_disk().await?;
    let scene = Scene { rig, provider: rig.provider(tuning()).await?, instance, disk };
    stays_on(&scene).await?;
    // A cloud may guard it only while the instance runs.
    if optional(rig.set_condition(&scene.instance, Condition::Stopped).await)?.is_some() {
        stays_on(&scene).await?;
    }
    Ok(())
}

async fn a_disk_is_never_marked_for_deletion_with_its_instance(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    match rig.record(&scene.instance, &scene.disk).await?.deleted_with_instance {
        Some(true) => fail("the disk would be deleted with the instance"),
        Some(false) => Ok(()),
        None => skip("the back end shows no mark for deleting a disk with its instance"),
    }
}

async fn a_disk_outlives_its_detach_and_its_instance(rig: &dyn Rig) -> Step {
    let first = Scene::attached(rig).await?;
    first.detach().await?;
    first.attach().await?;
    rig.delete_instance(&first.instance).await?;
    first.detach().await?;
    let second = first.other_instance().await?.other_client().await?;
    present(second.disk_status().await?)?;
    second.attach().await?;
    second.expect_held().await
}

async fn no_request_can_delete_or_overwrite_a_disk(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?.tuned(few_attempts()).await?;
    scene.detach().await?;
    // Cleaning up after a failure is where a delete would hide.
    if optional(rig.inject(Fault::FailOperations).await)?.is_some() {
        ensure!(scene.attach().await.is_err(), "an attach that failed is reported as done");
    }
    let traffic = rig.traffic().await?;
    ensure!(traffic.destructive == 0 && traffic.forced == 0, "the back end saw {traffic:?}");
    Ok(())
}

async fn stays_on(scene: &Scene<'_>) -> Step {
    for force in [false, true] {
        match scene.detach_with(DetachOptions::default().force(force)).await {
            Ok(()) => return fail("the detach of the boot disk succeeded"),
            Err(error) => ensure!(!error.is_retryable(), "the refusal is retryable: {error}"),
        }
        scene.expect_held().await?;
    }
    Ok(())
}
