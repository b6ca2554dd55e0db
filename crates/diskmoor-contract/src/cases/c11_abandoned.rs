//! Clause 11: calls may be abandoned.

use std::{fmt::Debug, time::Duration};

use diskmoor_core::{AttachOptions, AttachState, ErrorKind, Result, Unsettled};
use tokio::time::sleep;

use super::{
    scene::{Scene, refused, tuning},
    waiting::{PATIENCE, Running, SHORT, pause, until},
};
use crate::{Fault, Rig, Step, fail};

clause!(
    11,
    "c11",
    [
        a_repeat_joins_a_dropped_attach,
        a_repeat_joins_a_dropped_detach,
        a_repeat_joins_an_attach_that_timed_out,
        a_detach_outlasts_a_dropped_attach,
        a_detach_outlasts_a_dropped_attach_that_the_cloud_does_not_show,
        an_attach_outlasts_a_dropped_detach,
        the_opposite_call_cancels_an_unsent_change,
        a_dropped_change_that_is_unsent_is_never_sent,
        a_lost_reply_is_made_good,
        a_detach_outlasts_an_attach_whose_reply_was_lost,
        nothing_polls_for_ever,
        a_new_process_joins_a_pending_attach,
        a_new_process_detaches_after_a_pending_attach,
        a_new_process_attaches_after_a_pending_detach,
        shutdown_waits_for_a_sent_change_and_refuses_new_calls,
        shutdown_names_what_is_unsettled
    ]
);

async fn a_repeat_joins_a_dropped_attach(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    scene.held_attach().await?.abandon().await;
    attach_joins(&scene).await
}

async fn a_repeat_joins_a_dropped_detach(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    scene.held_detach().await?.abandon().await;
    let before = scene.writes().await?;
    detach_outlasts_the_held_operation(&scene).await?;
    scene.expect_no_write_since(before).await
}

async fn a_repeat_joins_an_attach_that_timed_out(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    time_out_in_mid_attach(&scene).await?;
    attach_joins(&scene).await
}

async fn a_detach_outlasts_a_dropped_attach(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    scene.held_attach().await?.abandon().await;
    detach_outlasts_the_held_operation(&scene).await
}

async fn a_detach_outlasts_a_dropped_attach_that_the_cloud_does_not_show(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    scene.write_into(Fault::StallWrites, scene.attach()).await?.abandon().await;
    let detach = Running::start(scene.detach()).waits_for("the attach that was sent").await?;
    rig.clear_faults().await?;
    detach.succeeds().await?;
    stays_free(&scene).await
}

async fn an_attach_outlasts_a_dropped_detach(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    scene.held_detach().await?.abandon().await;
    attach_outlasts_the_held_operation(&scene).await
}

async fn the_opposite_call_cancels_an_unsent_change(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let attach = scene.write_into(Fault::ThrottleWrites, scene.attach()).await?;
    // Waiting for the attach instead would take as long as the throttle lasts.
    match tokio::time::timeout(PATIENCE / 2, scene.detach()).await {
        Ok(detached) => detached?,
        Err(_) => return fail("the detach waits for an attach that was never accepted"),
    }
    rig.clear_faults().await?;
    ensure!(attach.result().await?.is_err(), "the attach went ahead after the detach");
    stays_free(&scene).await
}

async fn a_dropped_change_that_is_unsent_is_never_sent(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    scene.write_into(Fault::ThrottleWrites, scene.attach()).await?.abandon().await;
    pause().await;
    rig.clear_faults().await?;
    pause().await;
    stays_free(&scene).await
}

async fn a_lost_reply_is_made_good(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    rig.inject(Fault::LoseNextReply).await?;
    if !is_done(scene.attach().await)? {
        scene.attach().await?;
    }
    scene.expect_held().await?;
    rig.inject(Fault::LoseNextReply).await?;
    if !is_done(scene.detach().await)? {
        scene.detach().await?;
    }
    stays_free(&scene).await
}

async fn a_detach_outlasts_an_attach_whose_reply_was_lost(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    rig.hold_operations().await?;
    rig.inject(Fault::LoseNextReply).await?;
    let attach = Running::start(scene.attach());
    until("the attach is under way", || scene.is_in(AttachState::Attaching)).await?;
    attach.abandon().await;
    detach_outlasts_the_held_operation(&scene).await
}

async fn nothing_polls_for_ever(rig: &dyn Rig) -> Step {
    /// Longer than the pause between two polls of a young operation.
    const QUIET: Duration = Duration::from_secs(6);
    let scene = Scene::new(rig).await?.tuned(tuning().follow_limit(SHORT)).await?;
    time_out_in_mid_attach(&scene).await?;
    let quiet = || async {
        let before = rig.traffic().await?.requests;
        sleep(QUIET).await;
        Ok(rig.traffic().await?.requests == before)
    };
    until("the provider stops polling", quiet).await?;
    // A repeat sends nothing of its own, and must still say that the attach may happen.
    time_out_in_mid_attach(&scene).await?;

    // The outcome is unknown now, so the next call must read it.
    rig.release_operations().await?;
    until("the attach finishes", || scene.is_in(AttachState::Attached)).await?;
    scene.expect_answer(true).await?;
    scene.detach().await?;
    scene.expect_free().await
}

async fn a_new_process_joins_a_pending_attach(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let attach = scene.held_attach().await?;
    attach_outlasts_the_held_operation(&crash(&scene, attach).await?).await
}

async fn a_new_process_detaches_after_a_pending_attach(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let attach = scene.held_attach().await?;
    detach_outlasts_the_held_operation(&crash(&scene, attach).await?).await
}

async fn a_new_process_attaches_after_a_pending_detach(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    let detach = scene.held_detach().await?;
    attach_outlasts_the_held_operation(&crash(&scene, detach).await?).await
}

async fn shutdown_waits_for_a_sent_change_and_refuses_new_calls(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let _attach = scene.held_attach().await?;
    let provider = scene.provider.clone();
    let shutdown = Running::start(async move { Ok(provider.shutdown(PATIENCE).await) });
    let shutdown = shutdown.waits_for("the attach that was sent").await?;
    rig.release_operations().await?;
    let report = shutdown.succeeds().await?;
    ensure!(report.unsettled.is_empty(), "the attach has finished, but {report:?}");
    for (call, result) in [scene.ask_everything().await, scene.try_changes().await].concat() {
        ensure!(result.is_err(), "{call} still answers after the shutdown");
    }
    scene.expect_held().await
}

async fn shutdown_names_what_is_unsettled(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let (instance, disk) = (scene.resolved_instance().await?, scene.resolved_disk().await?);
    let attach = scene.held_attach().await?;
    let unsettled = scene.provider.shutdown(SHORT).await.unsettled;
    let expected = [Unsettled::new(instance, disk, AttachState::Attaching)];
    ensure!(unsettled == expected, "it reports {unsettled:?}, not {expected:?}");
    rig.release_operations().await?;
    is_done(attach.result().await?).map(drop)
}

/// Ends the process that made `call`, and starts another.
async fn crash<'a, T>(scene: &Scene<'a>, call: Running<T>) -> Step<Scene<'a>>
where
    T: Debug + Send + 'static,
{
    call.abandon().await;
    scene.provider.shutdown(Duration::ZERO).await;
    scene.other_client().await
}

/// Holds operations, and lets an attach miss its deadline after it was sent.
async fn time_out_in_mid_attach(scene: &Scene<'_>) -> Step {
    scene.rig.hold_operations().await?;
    let mut timeout = SHORT;
    loop {
        let result = scene.attach_with(AttachOptions::default().timeout(timeout)).await;
        let error = refused(result, ErrorKind::Timeout)?;
        if scene.is_in(AttachState::Attaching).await? {
            ensure!(error.may_have_happened(), "it is under way, yet nothing may have happened");
            ensure!(error.is_retryable(), "a time-out is not retryable: {error}");
            return Ok(());
        }
        timeout *= 2;
    }
}

async fn attach_joins(scene: &Scene<'_>) -> Step {
    let before = scene.writes().await?;
    attach_outlasts_the_held_operation(scene).await?;
    scene.expect_no_write_since(before).await
}

async fn attach_outlasts_the_held_operation(scene: &Scene<'_>) -> Step {
    let attach = Running::start(scene.attach()).waits_for("the earlier operation").await?;
    scene.rig.release_operations().await?;
    attach.succeeds().await?;
    scene.expect_held().await?;
    pause().await;
    scene.expect_held().await
}

async fn detach_outlasts_the_held_operation(scene: &Scene<'_>) -> Step {
    let detach = Running::start(scene.detach());
    pause().await;
    // It may be over already only by having aborted an attach.
    if detach.has_returned() && scene.state().await?.is_some() {
        return fail(format!("it returned with the disk held: {:?}", detach.result().await?));
    }
    scene.rig.release_operations().await?;
    detach.succeeds().await?;
    stays_free(scene).await
}

async fn stays_free(scene: &Scene<'_>) -> Step {
    scene.expect_free().await?;
    pause().await;
    scene.expect_free().await
}

/// A change that reached the cloud may end in an error, but not in one that denies it.
fn is_done<T>(result: Result<T>) -> Step<bool> {
    match result {
        Ok(_) => Ok(true),
        Err(error) if error.may_have_happened() => Ok(false),
        Err(error) => fail(format!("the change was made, but the error denies it: {error}")),
    }
}
