//! What follows a write: polling, preemption, and VMs that are busy, failed or going.

use std::time::Duration;

use diskmoor_contract::Step;
use diskmoor_core::{
    AttachOptions, AttachState, DetachOptions, DiskId, ErrorKind, PowerState, Presence,
    VolumeProvider,
};
use diskmoor_sim::unstable::{
    Class, Deletion, Effect, Failure, Fate, Hold, Logged, Phase, Power, Response, Rule, Stage,
    azure::attr,
};
use serde_json::json;

use crate::{
    adapter::{STANDALONE, UNIFORM, azure_json, builder_from},
    scene::Scene,
};

async fn state_of(scene: &Scene, disk: &DiskId) -> Step<Option<AttachState>> {
    let mut all = scene.azure.inspect_instances(std::slice::from_ref(&scene.vm)).await;
    let status = all.remove(&scene.vm).unwrap()?.present().unwrap();
    Ok(status.disks.get(disk).map(|held| held.state))
}

fn hold(scene: &Scene) {
    scene.with(|stage| stage.world.hold(Hold::BeforeFinish));
}

fn release(scene: &Scene) {
    scene.with(|stage| stage.world.release());
}

/// Lets another client's change fail, so that its goal stays in the list of a failed VM.
fn fail_change(scene: &Scene, disk: &DiskId) {
    scene.switch(attr::FAILURES_LINGER, "");
    let begin = if scene.phase(disk).is_some() { Stage::begin_detach } else { Stage::begin_attach };
    scene.with(|stage| {
        let operation = begin(stage, scene.vm.as_str(), disk.as_str());
        stage.world.finish(operation, Err(Failure::Injected));
    });
}

pub(crate) async fn an_accepted_write_is_not_done_whatever_there_is_to_poll() -> Step {
    for (monitor, watched) in [("", Class::Poll), ("location", Class::Poll), ("none", Class::Read)]
    {
        let scene = Scene::new(STANDALONE).await?;
        scene.switch(attr::MONITOR, monitor);
        hold(&scene);
        let attach = scene.start_attach(&scene.disk);
        scene.see_in_all(1, Class::Write).await;
        scene.see(2, watched).await;
        assert!(!attach.is_finished(), "{monitor:?}");
        assert_eq!(state_of(&scene, &scene.disk).await?, Some(AttachState::Attaching));
        release(&scene);
        attach.await??;
        assert_eq!(scene.writes().len(), 1);
        assert!(scene.requests(Class::Poll).iter().all(|poll| poll.status < Some(300)));
    }
    Ok(())
}

pub(crate) async fn retry_after_holds_back_the_polls() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    scene.switch(attr::RETRY_AFTER, "2");
    hold(&scene);
    let attach = scene.start_attach(&scene.disk);
    scene.see_in_all(2, Class::Poll).await;
    release(&scene);
    attach.await??;
    let (write, polls) = (scene.requests(Class::Write)[0].at, scene.requests(Class::Poll));
    assert!(polls[0].at - write >= Duration::from_secs(2));
    assert!(polls[1].at - polls[0].at >= Duration::from_secs(2));
    Ok(())
}

pub(crate) async fn an_operation_that_cannot_be_polled_is_followed_on_the_vm() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    scene.with(|stage| stage.faults.inject(Rule::new(Effect::Deny).on(Class::Poll)));
    scene.attach(&scene.disk).await?;
    assert_eq!((scene.phase(&scene.disk), scene.writes().len()), (Some(Phase::Attached), 1));
    Ok(())
}

pub(crate) async fn a_preempted_attach_that_stands_is_not_sent_again() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    let (client, theirs) = (scene.client(), scene.add_disk_on(&scene.vm));
    let other = builder_from(&azure_json(&client), &client)?.build().await?;
    hold(&scene);
    let attach = scene.start_attach(&scene.disk);
    scene.see_in_all(1, Class::Poll).await;
    let force = DetachOptions::default().force(true);
    let (overtaking, ()) = tokio::join!(other.detach(&scene.vm, &theirs, &force), async {
        scene.rig.sim().until(|stage| stage.log.of(Class::Poll).any(is_canceled)).await;
        scene.see(2, Class::Read).await;
        assert!(!attach.is_finished());
        release(&scene);
    });
    overtaking?;
    attach.await??;
    assert_eq!((scene.phase(&scene.disk), scene.writes().len()), (Some(Phase::Attached), 2));
    Ok(())
}

fn is_canceled(poll: &Logged) -> bool {
    let body = poll.response.as_ref().map(|response| String::from_utf8_lossy(&response.body));
    body.is_some_and(|body| body.contains("Canceled"))
}

pub(crate) async fn a_preempted_attach_that_was_undone_is_sent_again() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    scene.with(|stage| stage.world.plan_fate(None, Fate::Fail(Failure::Superseded)));
    scene.attach(&scene.disk).await?;
    assert_eq!((scene.phase(&scene.disk), scene.writes().len()), (Some(Phase::Attached), 2));
    Ok(())
}

pub(crate) async fn another_clients_write_is_not_preempted() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let (settled, theirs) = (scene.add_disk_on(&scene.vm), scene.add_disk(&[]));
    hold(&scene);
    scene.with(|stage| stage.begin_attach(scene.vm.as_str(), theirs.as_str()));
    assert_eq!(scene.attach(&settled).await?.lun, Some(0), "a repeat has nothing to wait for");
    let attach = scene.start_attach(&scene.disk);
    scene.see(5, Class::Read).await;
    assert_eq!(scene.writes(), [""; 0]);
    release(&scene);
    assert_eq!(attach.await??.lun, Some(2));
    Ok(())
}

pub(crate) async fn a_listed_disk_on_a_failed_vm_is_mended_with_an_empty_update() -> Step {
    for (adapter, write) in [(STANDALONE, "PATCH 200"), (UNIFORM, "PUT 200")] {
        let scene = Scene::new(adapter).await?;
        fail_change(&scene, &scene.disk);
        assert_eq!(state_of(&scene, &scene.disk).await?, Some(AttachState::Attaching));
        assert_eq!(scene.writes(), [""; 0], "a question mends nothing");
        scene.attach(&scene.disk).await?;
        assert_eq!((scene.writes(), scene.last_write()), (vec![write.to_owned()], json!({})));
        assert_eq!(scene.phase(&scene.disk), Some(Phase::Attached));
    }
    Ok(())
}

pub(crate) async fn an_attach_that_keeps_failing_is_an_error_and_can_be_detached() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    scene.switch(attr::FAILURES_LINGER, "");
    scene.with(|stage| stage.world.plan_every_fate(Fate::Fail(Failure::Injected)));
    let error = scene.attach(&scene.disk).await.unwrap_err();
    assert_eq!(error.cloud_code(), Some("InternalDiskManagementError"));
    assert!(error.may_have_happened());
    scene.with(|stage| stage.world.clear_fates());
    scene.detach(&scene.disk).await?;
    assert_eq!(scene.phase(&scene.disk), None);
    Ok(())
}

pub(crate) async fn a_vm_that_failed_for_another_reason_keeps_its_power_and_disks() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    scene.set_on_vm(attr::PROVISIONING, "Failed");
    let first = scene.attach(&scene.disk).await?;
    assert_eq!(scene.attach(&scene.disk).await?, first);
    assert_eq!(scene.writes().len(), 1);
    assert_eq!(scene.azure.power_state(&scene.vm).await?, Presence::Present(PowerState::Running));
    scene.set_on_vm(attr::ALLOCATED, "");
    scene.with(|stage| stage.world.set_power(scene.vm.as_str(), Power::Stopped));
    scene.start_detach(&scene.disk, DetachOptions::default().only_if_stopped(true)).await??;
    assert_eq!(scene.phase(&scene.disk), None);
    Ok(())
}

pub(crate) async fn a_failed_detach_is_finished_before_any_attach() -> Step {
    for adapter in [STANDALONE, STANDALONE.without_action()] {
        let scene = Scene::new(adapter).await?;
        let stuck = scene.add_disk_on(&scene.vm);
        fail_change(&scene, &stuck);
        assert_eq!(state_of(&scene, &stuck).await?, Some(AttachState::Detaching));
        assert_eq!(scene.attach(&scene.disk).await?.lun, Some(1), "a leaving disk keeps its LUN");
        assert_eq!(scene.phase(&stuck), None);

        fail_change(&scene, &scene.disk);
        scene.attach(&scene.disk).await?;
        assert_eq!(scene.phase(&scene.disk), Some(Phase::Attached));
        assert!(!scene.writes().iter().any(|write| write.ends_with("409")), "{:?}", scene.writes());
    }
    Ok(())
}

pub(crate) async fn a_vm_that_is_being_deleted_exists_and_holds_its_disks() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let held = scene.add_disk_on(&scene.vm);
    scene.set_on_vm(attr::PROVISIONING, "Deleting");
    assert_eq!(scene.azure.power_state(&scene.vm).await?, Presence::Present(PowerState::Stopping));
    assert_eq!(scene.attach(&scene.disk).await.unwrap_err().kind(), ErrorKind::Conflict);
    let detach = scene.start_detach(&held, DetachOptions::default());
    scene.see(2, Class::Read).await;
    hold(&scene);
    scene.with(|stage| stage.world.delete_instance(scene.vm.as_str(), Deletion::Gradual));
    scene.see(3, Class::Read).await;
    assert!(!detach.is_finished(), "the disk still names the VM");
    release(&scene);
    detach.await??;
    assert_eq!((scene.phase(&held), scene.writes().len()), (None, 0));
    Ok(())
}

pub(crate) async fn a_disk_held_by_an_earlier_vm_of_the_same_name_is_not_yet_detached() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let (vm, held) = (scene.vm.as_str(), scene.add_disk_on(&scene.vm));
    scene.with(|stage| {
        stage.world.delete_instance(vm, Deletion::Leftover);
        stage.restore_instance(vm);
    });
    let detach = scene.start_detach(&held, DetachOptions::default().force(true));
    scene.see(4, Class::Read).await;
    assert!(!detach.is_finished());
    scene.with(|stage| stage.world.remove_link(vm, held.as_str()));
    detach.await??;
    assert_eq!(scene.writes(), [""; 0]);
    Ok(())
}

pub(crate) async fn refusals_that_pass_are_tried_again() -> Step {
    for (status, code, message) in [
        (409, "ConflictingUserInput", "The disk is already owned by another VM."),
        (409, "Conflict", "The request failed due to conflict with a concurrent request."),
        (409, "OperationNotAllowed", "Another operation is in progress on the VM."),
        (409, "AttachDiskWhileBeingDetached", "Cannot attach data disk 'other'."),
        (429, "SubscriptionRequestsThrottled", "Too many write requests."),
    ] {
        let scene = Scene::new(STANDALONE).await?;
        let refusal = Response::json(status, &json!({"error": {"code": code, "message": message}}));
        let rule = Rule::new(Effect::Answer(refusal)).on(Class::Write).times(2);
        scene.with(|stage| stage.faults.inject(rule));
        let shared = scene.add_shared_disk(&[]);
        scene.azure.attach(&scene.vm, &shared, &AttachOptions::default().shared(true)).await?;
        assert_eq!(scene.writes().pop().unwrap(), "POST 200", "{code}");
    }
    Ok(())
}

pub(crate) async fn a_404_on_a_write_does_not_mean_that_the_vm_is_gone() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    let held = scene.add_disk_on(&scene.vm);
    let error = json!({"code": "NotFound", "message": "The entity was not found."});
    let refusal = Effect::Answer(Response::json(404, &json!({"error": error})));
    scene.with(|stage| stage.faults.inject(Rule::new(refusal).on(Class::Write)));
    for error in
        [scene.detach(&held).await.unwrap_err(), scene.attach(&scene.disk).await.unwrap_err()]
    {
        assert_eq!((error.kind(), error.cloud_code()), (ErrorKind::Other, Some("NotFound")));
    }
    Ok(())
}
