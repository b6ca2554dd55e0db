//! Clause 15: power-off returns only when the instance cannot write.
//!
//! Each case begins with [`Rig::allow_power_changes`], so it does nothing on a rig that has not
//! opted in.

use std::time::Duration;

use diskmoor_core::{
    AttachState, ErrorKind, PowerOffOptions, PowerOnOptions, PowerState, Presence,
};

use super::{
    scene::{Call, Scene, few_attempts, refused, tuning},
    waiting::{PATIENCE, Running, SHORT, pause, until},
};
use crate::{Condition, Fault, Quirk, Rig, Step, fail, skip};

clause!(
    15,
    "c15",
    [
        an_instance_is_powered_off_and_on_again,
        power_off_keeps_the_instance_and_its_disks,
        power_off_waits_for_the_stop,
        power_off_ends_a_hung_guest,
        an_instance_that_is_off_gets_no_write,
        an_instance_that_is_gone_gets_no_write,
        a_repeat_joins_the_power_off,
        a_new_process_waits_for_a_stop_under_way,
        a_lost_reply_to_a_stop_is_made_good,
        a_failed_stop_is_a_failure,
        a_denied_stop_is_an_error_that_did_not_happen,
        a_failed_login_is_not_off,
        a_lost_host_is_an_error_that_may_have_happened,
        a_suspended_instance_is_stopped_or_refused,
        local_disks_are_erased_only_on_request,
        an_instance_that_cannot_be_stopped_is_unsupported,
        a_new_machine_of_the_same_name_is_spared,
        a_dropped_power_off_sends_no_more,
        power_off_overtakes_a_hung_attach,
        power_on_waits_for_the_start,
        power_on_sends_nothing_to_an_instance_that_runs,
        power_on_resumes_no_suspended_instance,
        no_other_call_changes_power,
        shutdown_names_a_stop_under_way
    ]
);

const STOPPED: Presence<PowerState> = Presence::Present(PowerState::Stopped);
const RUNNING: Presence<PowerState> = Presence::Present(PowerState::Running);

impl<'a> Scene<'a> {
    async fn for_power(rig: &'a dyn Rig) -> Step<Self> {
        rig.allow_power_changes().await?;
        if !rig.provider(tuning()).await?.capabilities().power_control {
            return skip("the provider has no power control");
        }
        Self::new(rig).await
    }

    fn power_off(&self) -> Call<Presence<PowerState>> {
        self.power_off_with(PowerOffOptions::default())
    }

    fn power_off_with(&self, options: PowerOffOptions) -> Call<Presence<PowerState>> {
        let Self { provider, instance, .. } = self.clone();
        Box::pin(async move { provider.power_off(&instance, &options).await })
    }

    fn power_on(&self) -> Call<()> {
        let Self { provider, instance, .. } = self.clone();
        Box::pin(async move { provider.power_on(&instance, &PowerOnOptions::default()).await })
    }

    async fn expect_power(&self, expected: Presence<PowerState>) -> Step {
        let power = self.rig.power(&self.instance).await?;
        ensure!(power == expected, "the power of {} is {power}, not {expected}", self.instance);
        Ok(())
    }

    /// `answer` says stopped, and that is true.
    async fn expect_stopped(&self, answer: Presence<PowerState>) -> Step {
        ensure!(answer == STOPPED, "power_off says {answer} of an instance that exists");
        self.expect_power(STOPPED).await
    }

    /// Holds operations, and starts `call`, whose write the cloud has received.
    async fn held<T: std::fmt::Debug + Send + 'static>(&self, call: Call<T>) -> Step<Running<T>> {
        let before = self.writes().await?;
        self.rig.hold_operations().await?;
        let arrived = || async { Ok(self.writes().await? > before) };
        Running::start(call)
            .until("its write has arrived", arrived)
            .await?
            .waits_for("the operation")
            .await
    }
}

async fn an_instance_is_powered_off_and_on_again(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    for _ in 0..2 {
        scene.expect_stopped(scene.power_off().await?).await?;
    }
    for _ in 0..2 {
        scene.power_on().await?;
        scene.expect_power(RUNNING).await?;
    }
    Ok(())
}

async fn power_off_keeps_the_instance_and_its_disks(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    scene.attach().await?;
    scene.expect_stopped(scene.power_off().await?).await?;
    scene.expect_held().await?;
    ensure!(rig.traffic().await?.destructive == 0, "a request could have deleted something");
    scene.detach_if_stopped().await?;
    scene.expect_free().await
}

async fn power_off_waits_for_the_stop(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    let call = scene.held(scene.power_off()).await?;
    rig.release_operations().await?;
    scene.expect_stopped(call.succeeds().await?).await
}

/// The longest that a cloud waits for a guest is GCE's two minutes.
async fn power_off_ends_a_hung_guest(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.add_quirk(&scene.instance, Quirk::HungGuest).await?;
    let options = PowerOffOptions::default().timeout(2 * PATIENCE);
    scene.expect_stopped(scene.power_off_with(options).await?).await
}

async fn an_instance_that_is_off_gets_no_write(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.set_condition(&scene.instance, Condition::Stopped).await?;
    let before = scene.writes().await?;
    scene.expect_stopped(scene.power_off().await?).await?;
    scene.expect_no_write_since(before).await
}

async fn an_instance_that_is_gone_gets_no_write(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.delete_instance(&scene.instance).await?;
    let before = scene.writes().await?;
    let answer = scene.power_off().await?;
    ensure!(answer.is_gone(), "power_off says {answer} of a deleted instance");
    refused(scene.power_on().await, ErrorKind::InstanceNotFound)?;
    scene.expect_no_write_since(before).await
}

async fn a_repeat_joins_the_power_off(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    scene.held(scene.power_off()).await?.abandon().await;
    waits_for_the_same_stop(&scene).await
}

async fn a_new_process_waits_for_a_stop_under_way(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    let _first = scene.held(scene.power_off()).await?;
    waits_for_the_same_stop(&scene.other_client().await?).await
}

async fn waits_for_the_same_stop(scene: &Scene<'_>) -> Step {
    let before = scene.writes().await?;
    let repeat = Running::start(scene.power_off()).waits_for("the stop").await?;
    scene.rig.release_operations().await?;
    scene.expect_stopped(repeat.succeeds().await?).await?;
    scene.expect_no_write_since(before).await
}

async fn a_lost_reply_to_a_stop_is_made_good(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.inject(Fault::LoseNextReply).await?;
    scene.expect_stopped(scene.power_off().await?).await
}

async fn a_failed_stop_is_a_failure(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?.tuned(few_attempts()).await?;
    rig.inject(Fault::FailOperations).await?;
    match scene.power_off().await {
        Ok(answer) if rig.power(&scene.instance).await? == STOPPED => {
            skip(format_args!("the back end fails no stop, and the instance is {answer}"))
        }
        Ok(answer) => fail(format!("power_off says {answer}, and the stop has failed")),
        Err(_) => scene.expect_power(RUNNING).await,
    }
}

async fn a_denied_stop_is_an_error_that_did_not_happen(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.inject(Fault::DenyWrites).await?;
    let error = refused(scene.power_off().await, ErrorKind::Denied)?;
    ensure!(!error.may_have_happened(), "a denial is said to have maybe happened: {error}");
    scene.expect_power(RUNNING).await
}

async fn a_failed_login_is_not_off(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    let wrong = rig.provider_with(crate::Setup::WrongCredentials, few_attempts()).await?;
    refused(scene.through(wrong).power_off().await, ErrorKind::Unauthenticated)?;
    scene.expect_power(RUNNING).await
}

async fn a_lost_host_is_an_error_that_may_have_happened(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    // The second client must not take the first one's stop for done either.
    let clients = [scene.warmed(few_attempts()).await?, scene.warmed(few_attempts()).await?];
    rig.add_quirk(&scene.instance, Quirk::LostHost).await?;
    for client in clients {
        match client.power_off_with(PowerOffOptions::default().timeout(5 * SHORT)).await {
            Ok(answer) => return fail(format!("power_off says {answer} on a lost host")),
            Err(error) => {
                ensure!(error.may_have_happened(), "it is said not to have happened: {error}")
            }
        }
    }
    Ok(())
}

/// Its memory must be gone before it counts as off, since it would resume with its mounts.
async fn a_suspended_instance_is_stopped_or_refused(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.set_condition(&scene.instance, Condition::Suspended).await?;
    match scene.power_off().await {
        Ok(answer) => scene.expect_stopped(answer).await,
        refusal => refused(refusal, ErrorKind::Unsupported).map(drop),
    }
}

async fn local_disks_are_erased_only_on_request(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.add_quirk(&scene.instance, Quirk::LocalDisk).await?;
    let before = scene.writes().await?;
    refused(scene.power_off().await, ErrorKind::Conflict)?;
    scene.expect_no_write_since(before).await?;
    let options = PowerOffOptions::default().discard_local_data(true);
    scene.expect_stopped(scene.power_off_with(options).await?).await
}

async fn an_instance_that_cannot_be_stopped_is_unsupported(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.add_quirk(&scene.instance, Quirk::Unstoppable).await?;
    let error = refused(scene.power_off().await, ErrorKind::Unsupported)?;
    ensure!(!error.may_have_happened(), "a refusal is said to have maybe happened: {error}");
    scene.expect_power(RUNNING).await
}

async fn a_new_machine_of_the_same_name_is_spared(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    let call = scene.write_into(Fault::ThrottleWrites, scene.power_off()).await?;
    rig.replace_machine(&scene.instance).await?;
    // A write that was already on its way is the race that remains, so it is throttled too.
    pause().await;
    rig.clear_faults().await?;
    refused(call.result().await?, ErrorKind::Conflict)?;
    pause().await;
    scene.expect_power(RUNNING).await
}

async fn a_dropped_power_off_sends_no_more(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    scene.write_into(Fault::ThrottleWrites, scene.power_off()).await?.abandon().await;
    pause().await;
    let before = scene.writes().await?;
    rig.clear_faults().await?;
    tokio::time::sleep(5 * SHORT).await;
    scene.expect_no_write_since(before).await?;
    scene.expect_power(RUNNING).await
}

/// Whether the stop then ends is up to the cloud: vCenter refuses it while the VM is busy.
async fn power_off_overtakes_a_hung_attach(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.hang_next_operation(&scene.disk).await?;
    let shown = || scene.is_in(AttachState::Attaching);
    let _hung = Running::start(scene.attach()).until("the attach is under way", shown).await?;
    let _queued = Running::start(scene.other_disk().await?.attach());
    pause().await;
    let before = scene.writes().await?;
    let _call = Running::start(scene.power_off());
    let sent = until("the stop is sent", || async { Ok(scene.writes().await? > before) });
    match tokio::time::timeout(PATIENCE / 4, sent).await {
        Ok(step) => step,
        Err(_) => fail("the power-off waits for an attach that hangs"),
    }
}

async fn power_on_waits_for_the_start(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.set_condition(&scene.instance, Condition::Stopped).await?;
    let call = scene.held(scene.power_on()).await?;
    let power = scene.provider.power_state(&scene.instance).await?;
    ensure!(!power.is_stopped_or_gone(), "an instance that is being started is {power}");
    rig.release_operations().await?;
    call.succeeds().await?;
    scene.expect_power(RUNNING).await
}

async fn power_on_sends_nothing_to_an_instance_that_runs(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    let before = scene.writes().await?;
    scene.power_on().await?;
    scene.expect_no_write_since(before).await
}

async fn power_on_resumes_no_suspended_instance(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    rig.set_condition(&scene.instance, Condition::Suspended).await?;
    let before = scene.writes().await?;
    refused(scene.power_on().await, ErrorKind::Conflict)?;
    scene.expect_no_write_since(before).await
}

async fn no_other_call_changes_power(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    scene.attach().await?;
    refused(scene.detach_if_stopped().await, ErrorKind::Conflict)?;
    refused(scene.other_instance().await?.attach().await, ErrorKind::AttachedElsewhere)?;
    scene.expect_power(RUNNING).await?;
    rig.set_condition(&scene.instance, Condition::Stopped).await?;
    scene.detach().await?;
    scene.attach().await?;
    scene.expect_power(STOPPED).await
}

async fn shutdown_names_a_stop_under_way(rig: &dyn Rig) -> Step {
    let scene = Scene::for_power(rig).await?;
    let instance = scene.resolved_instance().await?;
    let call = scene.held(scene.power_off()).await?;
    let report = scene.provider.shutdown(Duration::from_secs(1)).await;
    let named: Vec<_> = report.unsettled_power.iter().map(|it| (&it.instance, it.state)).collect();
    ensure!(named == [(&instance, PowerState::Stopping)], "the report is {report:?}");
    match call.result().await? {
        Ok(answer) => fail(format!("power_off says {answer}, and the stop is held")),
        Err(error) => {
            ensure!(error.may_have_happened(), "it is said not to have happened: {error}");
            Ok(())
        }
    }
}
