//! Clause 17: failures stay local.
//!
//! Each case begins with [`Rig::allow_hangs`], so it does nothing on a rig that has not opted in.

use std::time::Duration;

use diskmoor_core::{
    AttachState, Attachment, DetachOptions, InstanceId, PowerState, Presence, Result,
};
use futures::future::{join_all, select_all, try_join_all};
use tokio::time::timeout;

use super::{
    scene::{Scene, in_context, optional, present, tuning},
    waiting::{PATIENCE, Running, pause, until},
};
use crate::{Condition, Rig, Step, fail, skip};

clause!(
    17,
    "c17",
    [
        a_hung_instance_delays_no_question_about_another,
        a_hung_zone_delays_no_question_about_another,
        a_hung_instance_delays_no_detach_from_another,
        a_hung_zone_delays_no_detach_in_another,
        an_inspect_answers_the_ids_that_do_not_hang,
        a_hung_attach_does_not_pin_another_disk,
        a_hung_attach_does_not_pin_a_disk_whose_caller_left,
        a_forced_detach_overtakes_a_hung_attach_of_its_disk,
        a_forced_detach_overtakes_a_hung_attach_of_another_disk,
        a_forced_detach_overtakes_a_hung_write_for_two_disks,
        a_forced_detach_overtakes_an_attach_that_waits_for_its_disk
    ]
);

/// Ample for a call that is not held up. A hung request or operation lasts four times as long.
const PROMPT: Duration = Duration::from_secs(PATIENCE.as_secs() / 4);
/// Enough instances for a provider to prefer a list to single reads.
const GROUP: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hung {
    Instance,
    Zone,
}

/// Instances that hold a disk each, and share one provider.
struct Fleet<'a> {
    healthy: Vec<Scene<'a>>,
    hung: Vec<Scene<'a>>,
}

impl<'a> Fleet<'a> {
    /// The provider has seen every instance and disk before the requests begin to hang.
    async fn new(rig: &'a dyn Rig, what: Hung, condition: Condition) -> Step<Self> {
        rig.allow_hangs().await?;
        let provider = rig.provider(tuning().request_timeout(PATIENCE)).await?;
        let mut healthy = Vec::new();
        for index in 0..GROUP + if what == Hung::Zone { GROUP } else { 1 } {
            let (instance, disk) = if what == Hung::Zone && index >= GROUP {
                (rig.create_distant_instance().await?, rig.create_distant_disk().await?)
            } else {
                (rig.create_instance().await?, rig.create_disk().await?)
            };
            rig.attach_directly(&instance, &disk).await?;
            rig.set_condition(&instance, condition).await?;
            healthy.push(Scene { rig, provider: provider.clone(), instance, disk });
        }
        for scene in &healthy {
            scene.expect_answer(true).await?;
        }
        let hung = healthy.split_off(GROUP);
        match what {
            Hung::Instance => rig.stall_instance(&hung[0].instance).await?,
            Hung::Zone => rig.stall_zone_of(&hung[0].instance).await?,
        }
        Ok(Self { healthy, hung })
    }

    /// Makes `call` on every instance at once, so that a provider may combine their reads. It must
    /// succeed promptly on each healthy one, and go on waiting on the others.
    async fn call_all<'s, F>(&'s self, name: &str, call: impl Fn(&'s Scene<'a>) -> F) -> Step
    where
        F: Future<Output = Step>,
    {
        let hung = select_all(self.hung.iter().map(&call).map(Box::pin));
        let healthy = timeout(PROMPT, try_join_all(self.healthy.iter().map(&call)));
        tokio::select! {
            biased;
            (step, ..) = hung => fail(format!("{name} did not hang as it was meant to: {step:?}")),
            outcome = healthy => match outcome {
                Ok(step) => in_context(name, step.map(drop)),
                Err(_) => fail(format!("{name} on a healthy instance waits for a hung one")),
            },
        }
    }
}

async fn a_hung_instance_delays_no_question_about_another(rig: &dyn Rig) -> Step {
    questions_are_answered(rig, Hung::Instance).await
}

async fn a_hung_zone_delays_no_question_about_another(rig: &dyn Rig) -> Step {
    questions_are_answered(rig, Hung::Zone).await
}

async fn a_hung_instance_delays_no_detach_from_another(rig: &dyn Rig) -> Step {
    detaches_finish(rig, Hung::Instance).await
}

async fn a_hung_zone_delays_no_detach_in_another(rig: &dyn Rig) -> Step {
    detaches_finish(rig, Hung::Zone).await
}

async fn an_inspect_answers_the_ids_that_do_not_hang(rig: &dyn Rig) -> Step {
    rig.allow_hangs().await?;
    let (good, hung) = (rig.create_instance().await?, rig.create_instance().await?);
    // Some spellings need a look-up before the read, and then it is the look-up that hangs.
    let mut spellings = optional(rig.instance_spellings(&hung).await)?.unwrap_or_default();
    spellings.push(hung.clone());
    rig.stall_instance(&hung).await?;
    let inspect = |spelling: InstanceId| {
        let ids = [spelling, good.clone()];
        async move {
            let provider = rig.provider(tuning().timeout(PROMPT).request_timeout(PATIENCE)).await?;
            let mut answers = provider.inspect_instances(&ids).await;
            let [hung, good] = ids.each_ref().map(|id| answers.remove(id));
            ensure!(matches!(hung, Some(Err(_))), "{} hangs, yet it is {hung:?}", ids[0]);
            let is_answered = matches!(good, Some(Ok(Presence::Present(_))));
            ensure!(is_answered, "beside {}, the good instance is {good:?}", ids[0]);
            Ok(())
        }
    };
    join_all(spellings.into_iter().map(inspect)).await.into_iter().collect()
}

async fn a_hung_attach_does_not_pin_another_disk(rig: &dyn Rig) -> Step {
    rig.allow_hangs().await?;
    let scene = Scene::new(rig).await?;
    let (second, _hung) = (scene.other_disk().await?, hung_attach(&scene).await?);
    let _queued = Running::start(second.attach());
    pause().await;
    moves_away(&second).await
}

async fn a_hung_attach_does_not_pin_a_disk_whose_caller_left(rig: &dyn Rig) -> Step {
    rig.allow_hangs().await?;
    let scene = Scene::new(rig).await?;
    let (second, _hung) = (scene.other_disk().await?, hung_attach(&scene).await?);
    let queued = Running::start(second.attach());
    pause().await;
    queued.abandon().await;
    moves_away(&second).await
}

async fn a_forced_detach_overtakes_a_hung_attach_of_its_disk(rig: &dyn Rig) -> Step {
    let scene = with_forced_detach(rig).await?;
    let _hung = hung_attach(&scene).await?;
    force(&scene).await
}

async fn a_forced_detach_overtakes_a_hung_attach_of_another_disk(rig: &dyn Rig) -> Step {
    let scene = with_forced_detach(rig).await?;
    scene.attach().await?;
    let _hung = hung_attach(&scene.other_disk().await?).await?;
    force(&scene).await
}

async fn a_forced_detach_overtakes_a_hung_write_for_two_disks(rig: &dyn Rig) -> Step {
    let first = with_forced_detach(rig).await?;
    let second = first.other_disk().await?;
    for scene in [&first, &second] {
        scene.attach().await?;
    }
    // They start together, so a cloud that can detach several disks at once gets one write.
    rig.hang_next_operation(&second.disk).await?;
    let _second = Running::start(second.detach());
    let _first = Running::start(first.detach());
    let is_under_way = || second.is_in(AttachState::Detaching);
    until("the detach is under way", is_under_way).await?;
    pause().await;
    force(&second).await
}

async fn a_forced_detach_overtakes_an_attach_that_waits_for_its_disk(rig: &dyn Rig) -> Step {
    let scene = with_forced_detach(rig).await?;
    scene.attach().await?;
    rig.hang_next_operation(&scene.disk).await?;
    // Another client's detach, which the guest does not let finish.
    let detach = Running::start(scene.other_client().await?.detach());
    let is_under_way = || scene.is_in(AttachState::Detaching);
    detach.until("the detach is under way", is_under_way).await?.abandon().await;

    let target = scene.other_instance().await?;
    let _waiting = Running::start(target.attach());
    pause().await;
    force(&scene).await?;
    promptly("the attach to the other instance", target.attach()).await?;
    target.expect_held().await
}

async fn questions_are_answered(rig: &dyn Rig, what: Hung) -> Step {
    let fleet = Fleet::new(rig, what, Condition::Running).await?;
    fleet.call_all("power_state", is_running).await?;
    fleet.call_all("inspect_instances", is_inspected).await?;
    fleet.call_all("disks_are_attached", |scene| scene.expect_answer(true)).await
}

async fn is_running(scene: &Scene<'_>) -> Step {
    let power = present(scene.provider.power_state(&scene.instance).await?)?;
    ensure!(power == PowerState::Running, "{} runs, and is said to be {power}", scene.instance);
    Ok(())
}

async fn is_inspected(scene: &Scene<'_>) -> Step {
    present(scene.instance_status().await?).map(drop)
}

async fn detaches_finish(rig: &dyn Rig, what: Hung) -> Step {
    let fleet = Fleet::new(rig, what, Condition::Stopped).await?;
    fleet.call_all("detach", is_detached).await
}

async fn is_detached(scene: &Scene<'_>) -> Step {
    scene.detach_if_stopped().await?;
    scene.expect_free().await
}

async fn hung_attach(scene: &Scene<'_>) -> Step<Running<Attachment>> {
    scene.rig.hang_next_operation(&scene.disk).await?;
    let is_under_way = || scene.is_in(AttachState::Attaching);
    Running::start(scene.attach()).until("the attach is under way", is_under_way).await
}

/// The disk is detached from the scene's instance and attached to another, with no delay.
async fn moves_away(scene: &Scene<'_>) -> Step {
    let target = scene.other_instance().await?;
    promptly("the detach of the other disk", scene.detach()).await?;
    promptly("the attach to another instance", target.attach()).await?;
    pause().await;
    target.expect_held().await
}

async fn with_forced_detach(rig: &dyn Rig) -> Step<Scene<'_>> {
    rig.allow_hangs().await?;
    let scene = Scene::new(rig).await?;
    if !scene.provider.capabilities().force_detach {
        return skip("the cloud has no forced detach");
    }
    Ok(scene)
}

async fn force(scene: &Scene<'_>) -> Step {
    promptly("the forced detach", scene.detach_with(DetachOptions::default().force(true))).await?;
    let state = scene.state().await?;
    ensure!(state.is_none(), "the forced detach returned, and the disk is {state:?}");
    Ok(())
}

async fn promptly<T>(what: &str, call: impl Future<Output = Result<T>>) -> Step<T> {
    match timeout(PROMPT, call).await {
        Ok(result) => Ok(result?),
        Err(_) => fail(format!("{what} waits for the operation that hangs")),
    }
}
