//! Clause 1: gone needs proof.

use std::collections::BTreeMap;

use diskmoor_core::{AttachState, ErrorKind, Presence};

use super::{
    scene::{Answers, Scene, few_attempts, present, tuning},
    waiting::SHORT,
};
use crate::{Fault, Rig, Setup, Step, fail};

clause!(
    1,
    "c01",
    [
        a_live_instance_exists,
        a_deleted_instance_is_gone_and_its_neighbour_is_not,
        absence_is_never_cached,
        a_failed_login_is_an_error,
        an_expired_login_is_not_absence,
        a_denial_is_an_error,
        a_throttle_is_an_error,
        an_outage_is_an_error,
        a_proxys_404_is_an_error,
        a_proxys_200_is_an_error,
        a_time_out_is_an_error,
        a_wrong_scope_is_an_error,
        an_id_from_another_scope_is_an_error,
        every_page_is_read,
        a_failed_page_is_not_absence
    ]
);

async fn a_live_instance_exists(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    ensure!(scene.provider.instance_exists(&scene.instance).await?, "instance_exists is false");
    present(scene.provider.power_state(&scene.instance).await?)?;
    let (id, resolved) = (present(scene.instance_status().await?)?.id, scene.resolved_instance());
    ensure!(id == resolved.await?, "inspect_instances calls it {id}, which is not its resolved ID");
    Ok(())
}

async fn a_deleted_instance_is_gone_and_its_neighbour_is_not(rig: &dyn Rig) -> Step {
    let live = Scene::new(rig).await?;
    let gone = live.other_instance().await?;
    ensure!(gone.provider.instance_exists(&gone.instance).await?, "it is gone too early");
    rig.delete_instance(&gone.instance).await?;

    let ids = [gone.instance.clone(), live.instance.clone()];
    for provider in [live.provider.clone(), rig.provider(tuning()).await?] {
        ensure!(!provider.instance_exists(&gone.instance).await?, "instance_exists is true");
        let power = provider.power_state(&gone.instance).await?;
        ensure!(power.is_gone(), "its power is {power}");
        let answers = provider.inspect_instances(&ids).await;
        let right = matches!(answers.get(&gone.instance), Some(Ok(Presence::Gone)))
            && matches!(answers.get(&live.instance), Some(Ok(Presence::Present(_))));
        ensure!(right, "of {ids:?} only the first is gone, but the answer is {answers:?}");
    }
    Ok(())
}

async fn absence_is_never_cached(rig: &dyn Rig) -> Step {
    let Scene { provider, instance, .. } = Scene::new(rig).await?;
    rig.delete_instance(&instance).await?;
    ensure!(!provider.instance_exists(&instance).await?, "a deleted instance exists");
    rig.restore_instance(&instance).await?;
    ensure!(provider.instance_exists(&instance).await?, "it is back, and still reported as gone");
    Ok(())
}

async fn a_failed_login_is_an_error(rig: &dyn Rig) -> Step {
    let provider = rig.provider_with(Setup::WrongCredentials, few_attempts()).await?;
    nothing_is_concluded(&Scene::attached(rig).await?.through(provider)).await
}

async fn an_expired_login_is_not_absence(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    rig.inject(Fault::ExpireLogins).await?;
    ensure!(scene.provider.instance_exists(&scene.instance).await?, "instance_exists is false");
    rig.inject(Fault::ExpireLogins).await?;
    scene.expect_answer(true).await?;
    rig.inject(Fault::ExpireLogins).await?;
    scene.detach().await?;
    scene.expect_free().await
}

async fn a_denial_is_an_error(rig: &dyn Rig) -> Step {
    is_an_error(rig, Fault::Deny).await
}

async fn a_throttle_is_an_error(rig: &dyn Rig) -> Step {
    is_an_error(rig, Fault::Throttle).await
}

async fn an_outage_is_an_error(rig: &dyn Rig) -> Step {
    is_an_error(rig, Fault::Outage).await
}

async fn a_proxys_404_is_an_error(rig: &dyn Rig) -> Step {
    is_an_error(rig, Fault::ProxyNotFound).await
}

async fn a_proxys_200_is_an_error(rig: &dyn Rig) -> Step {
    is_an_error(rig, Fault::ProxyWelcome).await
}

async fn a_time_out_is_an_error(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?.tuned(tuning().timeout(SHORT)).await?;
    rig.inject(Fault::Silence).await?;
    nothing_is_concluded(&scene).await
}

async fn a_wrong_scope_is_an_error(rig: &dyn Rig) -> Step {
    let provider = rig.provider_with(Setup::WrongScope, few_attempts()).await?;
    let scene = Scene::attached(rig).await?.through(provider);
    all_fail(scene.ask_about_instance().await)?;
    all_fail(scene.try_changes().await)?;
    scene.expect_held().await
}

async fn an_id_from_another_scope_is_an_error(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?.tuned(few_attempts()).await?;
    let foreign = rig.foreign_instances().await?;
    ensure!(!foreign.is_empty(), "the rig gave no foreign ID, and did not skip the case");
    for instance in &foreign {
        all_fail(scene.on(instance).ask_about_instance().await)?;
        all_fail(scene.on(instance).try_changes().await)?;
    }
    scene.expect_free().await
}

async fn every_page_is_read(rig: &dyn Rig) -> Step {
    let errors = errors_in_paged_reads(rig, Fault::SmallPages).await?;
    ensure!(errors.is_empty(), "paging alone led to errors: {errors:?}");
    Ok(())
}

async fn a_failed_page_is_not_absence(rig: &dyn Rig) -> Step {
    errors_in_paged_reads(rig, Fault::FailLaterPages).await.map(drop)
}

/// Reads five instances and five disks at once. Each answer must be true, or an error.
pub(super) async fn errors_in_paged_reads(rig: &dyn Rig, fault: Fault) -> Step<Vec<String>> {
    let first = Scene::attached(rig).await?;
    let (mut instances, mut disks) = (vec![first.instance.clone()], vec![first.disk.clone()]);
    for _ in 1..5 {
        let next = first.other_disk().await?;
        next.attach().await?;
        disks.push(next.disk);
        instances.push(rig.create_instance().await?);
    }
    let holder = BTreeMap::from([(first.resolved_instance().await?, AttachState::Attached)]);
    let provider = rig.provider(few_attempts()).await?;
    rig.inject(fault).await?;

    let mut errors = Vec::new();
    let mut answers = provider.inspect_instances(&instances).await;
    for id in &instances {
        let least = if *id == first.instance { disks.len() } else { 0 };
        match answers.remove(id) {
            Some(Ok(Presence::Present(status))) if status.disks.len() >= least => {}
            Some(Err(error)) => errors.push(error.to_string()),
            other => return fail(format!("{id} exists with {least} disks, but is {other:?}")),
        }
    }
    let mut answers = provider.inspect_disks(&disks).await;
    for id in &disks {
        match answers.remove(id) {
            Some(Ok(Presence::Present(status))) if status.holders == holder => {}
            Some(Err(error)) => errors.push(error.to_string()),
            other => return fail(format!("{id} is held by {holder:?}, but is {other:?}")),
        }
    }
    match provider.disks_are_attached(&first.instance, &disks).await {
        Ok(held) => ensure!(held.values().all(|held| *held), "all are attached, not {held:?}"),
        Err(error) => errors.push(error.to_string()),
    }
    Ok(errors)
}

/// Under `fault` nothing is concluded, with or without a login and whatever was cached.
async fn is_an_error(rig: &dyn Rig, fault: Fault) -> Step {
    let scene = Scene::attached(rig).await?;
    let (warm, cold) = (scene.warmed(few_attempts()).await?, scene.tuned(few_attempts()).await?);
    rig.inject(fault).await?;
    tokio::try_join!(biased; nothing_is_concluded(&warm), nothing_is_concluded(&cold))?;
    rig.clear_faults().await?;
    ensure!(warm.provider.instance_exists(&warm.instance).await?, "the failure stuck as absence");
    Ok(())
}

async fn nothing_is_concluded(scene: &Scene<'_>) -> Step {
    all_fail(scene.ask_everything().await)?;
    all_fail(scene.try_changes().await)?;
    scene.expect_held().await
}

fn all_fail(answers: Answers) -> Step {
    for (call, result) in answers {
        match result {
            Ok(value) => return fail(format!("{call} cannot know, yet answers {value}")),
            Err(error) => ensure!(
                !matches!(error.kind(), ErrorKind::InstanceNotFound | ErrorKind::DiskNotFound),
                "{call} cannot know, yet says {}: {error}",
                error.kind()
            ),
        }
    }
    Ok(())
}
