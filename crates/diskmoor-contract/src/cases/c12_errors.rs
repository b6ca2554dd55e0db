//! Clause 12: errors say what to do.

use diskmoor_core::{AttachOptions, Error, ErrorKind};

use super::{
    scene::{Scene, all_refused, few_attempts, refused, tuning},
    waiting::{PATIENCE, SHORT},
};
use crate::{Fault, Rig, Setup, Step, fail};

clause!(
    12,
    "c12",
    [
        a_missing_instance_is_instance_not_found,
        a_missing_disk_is_disk_not_found,
        a_full_instance_is_limit_reached,
        a_disk_in_another_zone_is_refused_for_good,
        a_failed_login_is_unauthenticated,
        a_denial_keeps_the_clouds_code_and_text,
        an_error_keeps_the_request_id,
        a_throttled_read_is_retryable,
        an_outage_is_unavailable_and_retryable,
        a_throttled_write_did_not_happen,
        a_passing_throttle_is_no_error,
        every_call_has_a_deadline,
        an_attach_that_fails_after_acceptance_is_a_failure,
        a_detach_that_fails_after_acceptance_is_a_failure
    ]
);

async fn a_missing_instance_is_instance_not_found(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    rig.delete_instance(&scene.instance).await?;
    refused(scene.check_attach().await, ErrorKind::InstanceNotFound)?;
    is_final(&refused(scene.attach().await, ErrorKind::InstanceNotFound)?)?;
    scene.expect_free().await
}

async fn a_missing_disk_is_disk_not_found(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    rig.delete_disk(&scene.disk).await?;
    refused(scene.check_attach().await, ErrorKind::DiskNotFound)?;
    is_final(&refused(scene.attach().await, ErrorKind::DiskNotFound)?)
}

async fn a_full_instance_is_limit_reached(rig: &dyn Rig) -> Step {
    let (instance, disk) = (rig.create_full_instance().await?, rig.create_disk().await?);
    let scene = Scene { rig, provider: rig.provider(tuning()).await?, instance, disk };
    is_final(&refused(scene.attach().await, ErrorKind::LimitReached)?)?;
    scene.expect_free().await
}

async fn a_disk_in_another_zone_is_refused_for_good(rig: &dyn Rig) -> Step {
    let scene = Scene::around(rig, rig.create_distant_disk().await?).await?;
    let Err(error) = scene.attach().await else { return fail("the attach succeeded") };
    let kind = error.kind();
    ensure!(matches!(kind, ErrorKind::InvalidInput | ErrorKind::Conflict), "{kind}: {error}");
    is_final(&error)?;
    refused(scene.check_attach().await, kind)?;
    scene.expect_free().await
}

async fn a_failed_login_is_unauthenticated(rig: &dyn Rig) -> Step {
    let provider = rig.provider_with(Setup::WrongCredentials, few_attempts()).await?;
    let scene = Scene::new(rig).await?.through(provider);
    all_refused(scene.ask_everything().await, ErrorKind::Unauthenticated)?;
    did_not_happen(&refused(scene.attach().await, ErrorKind::Unauthenticated)?)
}

async fn a_denial_keeps_the_clouds_code_and_text(rig: &dyn Rig) -> Step {
    for error in denials(rig).await? {
        is_final(&error)?;
        let kept = [error.cloud_code(), error.cloud_message()];
        ensure!(kept.iter().all(|part| part.is_some_and(|text| !text.is_empty())), "{error:?}");
    }
    Ok(())
}

async fn an_error_keeps_the_request_id(rig: &dyn Rig) -> Step {
    let errors = denials(rig).await?;
    let issued = rig.request_ids().await?;
    for error in errors {
        let known = error.request_id().is_some_and(|id| issued.iter().any(|other| other == id));
        ensure!(known, "it has no request ID that the cloud gave: {error:?}");
    }
    Ok(())
}

async fn a_throttled_read_is_retryable(rig: &dyn Rig) -> Step {
    reads_can_be_retried(rig, Fault::Throttle, ErrorKind::Throttled).await
}

async fn an_outage_is_unavailable_and_retryable(rig: &dyn Rig) -> Step {
    reads_can_be_retried(rig, Fault::Outage, ErrorKind::Unavailable).await
}

async fn a_throttled_write_did_not_happen(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    rig.inject(Fault::ThrottleWrites).await?;
    // A deadline that falls before or during a write is a mere time-out, so try other ones.
    let mut timeout = SHORT;
    let error = loop {
        match scene.attach_with(AttachOptions::default().timeout(timeout)).await {
            Err(error) if error.kind() == ErrorKind::Timeout && timeout < PATIENCE / 4 => {
                timeout = timeout * 3 / 2;
            }
            result => break refused(result, ErrorKind::Throttled)?,
        }
    };
    ensure!(error.is_retryable(), "a throttle is not retryable: {error}");
    did_not_happen(&error)?;
    scene.expect_free().await
}

async fn a_passing_throttle_is_no_error(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let attach = scene.write_into(Fault::ThrottleWrites, scene.attach()).await?;
    rig.clear_faults().await?;
    attach.succeeds().await?;
    scene.expect_held().await
}

async fn every_call_has_a_deadline(rig: &dyn Rig) -> Step {
    let patient = tuning().request_timeout(PATIENCE * 2);
    let hasty = Scene::new(rig).await?.tuned(patient.clone().timeout(SHORT)).await?;
    let by_option = hasty.tuned(patient.timeout(PATIENCE * 2)).await?;
    rig.inject(Fault::Silence).await?;
    let calls = async {
        let (questions, attach, options) =
            tokio::join!(biased; hasty.ask_everything(), hasty.attach(), by_option.try_changes());
        refused(attach, ErrorKind::Timeout)?;
        refused(hasty.detach().await, ErrorKind::Timeout)?;
        all_refused([questions, options].concat(), ErrorKind::Timeout).map(drop)
    };
    let overrun = |_| fail(format!("calls with a deadline of {SHORT:?} do not return"));
    tokio::time::timeout(PATIENCE / 2, calls).await.unwrap_or_else(overrun)
}

async fn an_attach_that_fails_after_acceptance_is_a_failure(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?.tuned(few_attempts()).await?;
    rig.inject(Fault::FailOperations).await?;
    is_noticed(scene.attach().await.err())?;
    scene.expect_free().await?;
    rig.clear_faults().await?;
    scene.attach().await?;
    scene.expect_held().await
}

async fn a_detach_that_fails_after_acceptance_is_a_failure(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?.tuned(few_attempts()).await?;
    rig.inject(Fault::FailOperations).await?;
    is_noticed(scene.detach().await.err())?;
    scene.expect_held().await?;
    rig.clear_faults().await?;
    scene.detach().await?;
    scene.expect_free().await
}

/// The errors of a denied write and of a denied read.
async fn denials(rig: &dyn Rig) -> Step<[Error; 2]> {
    let scene = Scene::new(rig).await?;
    rig.inject(Fault::DenyWrites).await?;
    let write = refused(scene.attach().await, ErrorKind::Denied)?;
    rig.inject(Fault::Deny).await?;
    let read = refused(scene.provider.instance_exists(&scene.instance).await, ErrorKind::Denied)?;
    Ok([write, read])
}

async fn reads_can_be_retried(rig: &dyn Rig, fault: Fault, kind: ErrorKind) -> Step {
    let scene = Scene::new(rig).await?.warmed(few_attempts()).await?;
    rig.inject(fault).await?;
    for error in all_refused(scene.ask_everything().await, kind)? {
        ensure!(error.is_retryable(), "it is not retryable: {error}");
        did_not_happen(&error)?;
    }
    Ok(())
}

fn is_noticed(error: Option<Error>) -> Step {
    let Some(error) = error else { return fail("the operation failed, but the call succeeded") };
    ensure!(error.kind() != ErrorKind::Timeout, "the failure went unnoticed: {error}");
    Ok(())
}

fn is_final(error: &Error) -> Step {
    ensure!(!error.is_retryable(), "no retry can help, but the error is retryable: {error}");
    did_not_happen(error)
}

fn did_not_happen(error: &Error) -> Step {
    ensure!(!error.may_have_happened(), "nothing happened, but the error doubts it: {error}");
    Ok(())
}
