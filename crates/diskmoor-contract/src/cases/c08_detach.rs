//! Clause 8: detach returns when this instance no longer holds the disk.

use diskmoor_core::{AttachOptions, AttachState, ErrorKind};

use super::{
    scene::{Scene, in_context, optional, refused},
    waiting::{Running, pause},
};
use crate::{Condition, Fault, Rig, Step, skip};

clause!(
    8,
    "c08",
    [
        detach_returns_with_the_disk_free_to_move,
        detach_waits_for_the_operation,
        detach_of_a_free_disk_succeeds,
        detach_leaves_another_holder_its_disk,
        detach_of_a_deleted_disk_succeeds,
        detach_from_a_stopped_instance_frees_the_disk,
        detach_of_a_shared_disk_leaves_the_other_holder,
        detach_from_a_gone_instance_returns_with_the_disk_free,
        detach_from_a_gone_instance_leaves_the_next_holder,
        detach_clears_a_leftover_record,
        detach_clears_no_record_but_that_instances,
        only_if_stopped_detaches_from_a_stopped_instance,
        only_if_stopped_refuses_a_running_instance,
        only_if_stopped_refuses_every_state_between,
        only_if_stopped_reads_power_again_after_queueing,
        only_if_stopped_reads_power_again_before_every_send
    ]
);

async fn detach_returns_with_the_disk_free_to_move(rig: &dyn Rig) -> Step {
    let first = Scene::attached(rig).await?;
    first.detach().await?;
    first.expect_free().await?;
    first.expect_answer(false).await?;
    let second = first.other_instance().await?;
    second.attach().await?;
    second.expect_held().await
}

async fn detach_waits_for_the_operation(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    let detach = scene.held_detach().await?.waits_for("the operation").await?;
    rig.release_operations().await?;
    detach.succeeds().await?;
    scene.expect_free().await
}

async fn detach_of_a_free_disk_succeeds(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    scene.detach().await?;
    scene.attach().await?;
    scene.detach().await?;
    scene.detach().await?;
    scene.expect_free().await
}

async fn detach_leaves_another_holder_its_disk(rig: &dyn Rig) -> Step {
    let holder = Scene::attached(rig).await?;
    let other = holder.other_instance().await?;
    other.detach().await?;
    other.other_client().await?.detach().await?;
    pause().await;
    holder.expect_held().await
}

async fn detach_of_a_deleted_disk_succeeds(rig: &dyn Rig) -> Step {
    let kept = Scene::attached(rig).await?;
    let deleted = kept.other_disk().await?;
    rig.delete_disk(&deleted.disk).await?;
    deleted.detach().await?;
    kept.expect_held().await
}

async fn detach_from_a_stopped_instance_frees_the_disk(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    rig.set_condition(&scene.instance, Condition::Stopped).await?;
    scene.detach().await?;
    scene.expect_free().await
}

async fn detach_of_a_shared_disk_leaves_the_other_holder(rig: &dyn Rig) -> Step {
    let (leaver, stayer) = two_holders(rig).await?;
    leaver.detach().await?;
    stayer.expect_held().await
}

async fn detach_from_a_gone_instance_returns_with_the_disk_free(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    rig.delete_instance(&scene.instance).await?;
    scene.detach().await?;
    scene.expect_free().await?;
    scene.other_client().await?.detach_if_stopped().await?;
    Ok(())
}

async fn detach_from_a_gone_instance_leaves_the_next_holder(rig: &dyn Rig) -> Step {
    let gone = Scene::attached(rig).await?;
    let next = gone.other_instance().await?.other_client().await?;
    rig.delete_instance(&gone.instance).await?;
    gone.becomes_free().await?;
    next.attach().await?;
    gone.detach().await?;
    next.expect_held().await
}

async fn detach_clears_a_leftover_record(rig: &dyn Rig) -> Step {
    let gone = Scene::attached(rig).await?;
    let next = gone.other_instance().await?;
    rig.delete_instance_leaving_records(&gone.instance).await?;
    next.detach().await?;
    ensure!(gone.state().await?.is_some(), "a detach from another instance cleared the record");
    gone.detach_if_stopped().await?;
    gone.expect_free().await?;
    next.attach().await?;
    next.expect_held().await
}

async fn detach_clears_no_record_but_that_instances(rig: &dyn Rig) -> Step {
    let (gone, stayer) = two_holders(rig).await?;
    rig.delete_instance_leaving_records(&gone.instance).await?;
    gone.detach().await?;
    stayer.expect_held().await
}

async fn only_if_stopped_detaches_from_a_stopped_instance(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    rig.set_condition(&scene.instance, Condition::Stopped).await?;
    scene.detach_if_stopped().await?;
    scene.expect_free().await
}

async fn only_if_stopped_refuses_a_running_instance(rig: &dyn Rig) -> Step {
    keeps_its_disk(&Scene::attached(rig).await?).await
}

async fn only_if_stopped_refuses_every_state_between(rig: &dyn Rig) -> Step {
    use Condition::{HostLost, Paused, Restarting, Starting, Stopping, Suspended};
    let mut staged = false;
    for condition in [Suspended, Paused, Stopping, Starting, HostLost, Restarting] {
        let scene = Scene::attached(rig).await?;
        if optional(rig.set_condition(&scene.instance, condition).await)?.is_some() {
            in_context(condition, keeps_its_disk(&scene).await)?;
            staged = true;
        }
    }
    if staged { Ok(()) } else { skip("the back end has no state between running and stopped") }
}

async fn only_if_stopped_reads_power_again_after_queueing(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    rig.set_condition(&scene.instance, Condition::Stopped).await?;
    let attach = scene.held_attach().await?;
    let detach = Running::start(scene.detach_if_stopped());
    pause().await;
    if !scene.is_in(AttachState::Attaching).await? {
        return skip("the provider aborts an attach at once, so a detach never queues behind one");
    }
    rig.set_condition(&scene.instance, Condition::Running).await?;
    rig.release_operations().await?;
    refused(detach.result().await?, ErrorKind::Conflict)?;
    attach.succeeds().await?;
    scene.expect_held().await
}

async fn only_if_stopped_reads_power_again_before_every_send(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    rig.set_condition(&scene.instance, Condition::Stopped).await?;
    let detach = scene.write_into(Fault::ThrottleWrites, scene.detach_if_stopped()).await?;
    rig.set_condition(&scene.instance, Condition::Running).await?;
    refused(detach.result().await?, ErrorKind::Conflict)?;
    rig.clear_faults().await?;
    pause().await;
    scene.expect_held().await
}

async fn keeps_its_disk(scene: &Scene<'_>) -> Step {
    let error = refused(scene.detach_if_stopped().await, ErrorKind::Conflict)?;
    ensure!(!error.may_have_happened(), "the refusal says that the detach may have happened");
    scene.expect_held().await
}

async fn two_holders(rig: &dyn Rig) -> Step<(Scene<'_>, Scene<'_>)> {
    let first = Scene::sharing(rig).await?;
    let second = first.other_instance().await?;
    second.attach_with(AttachOptions::default().shared(true)).await?;
    Ok((first, second))
}
