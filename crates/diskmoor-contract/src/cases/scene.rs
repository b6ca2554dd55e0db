//! One provider, one instance and one disk, and what cases do with them.

use std::{collections::BTreeMap, fmt::Debug, slice, sync::Arc};

use diskmoor_core::{
    AttachOptions, AttachState, Attachment, DetachOptions, DiskId, DiskStatus, Error, ErrorKind,
    InstanceId, InstanceStatus, Presence, Result, Tuning, VolumeProvider,
};
use futures::future::BoxFuture;

use super::waiting::{PATIENCE, Running, SHORT, until};
use crate::{Fault, Rig, Step, Stop, fail, skip};

/// A call that has not begun.
pub(super) type Call<T> = BoxFuture<'static, Result<T>>;

/// The results of several calls by name, with each success in words.
pub(super) type Answers = Vec<(&'static str, Result<String>)>;

/// Cases send few requests, and would only wait longer for being paced.
pub(super) fn tuning() -> Tuning {
    Tuning::default().timeout(PATIENCE).pacing(false)
}

/// For a case in which trying again cannot help.
pub(super) fn few_attempts() -> Tuning {
    tuning().max_attempts(2)
}

#[derive(Clone)]
pub(super) struct Scene<'a> {
    pub(super) rig: &'a dyn Rig,
    pub(super) provider: Arc<dyn VolumeProvider>,
    pub(super) instance: InstanceId,
    pub(super) disk: DiskId,
}

/// Setting scenes.
impl<'a> Scene<'a> {
    /// A running instance and a free disk.
    pub(super) async fn new(rig: &'a dyn Rig) -> Step<Self> {
        Self::around(rig, rig.create_disk().await?).await
    }

    pub(super) async fn around(rig: &'a dyn Rig, disk: DiskId) -> Step<Self> {
        let provider = rig.provider(tuning()).await?;
        Ok(Self { rig, provider, instance: rig.create_instance().await?, disk })
    }

    /// A running instance that holds the disk.
    pub(super) async fn attached(rig: &'a dyn Rig) -> Step<Self> {
        let scene = Self::new(rig).await?;
        scene.attach().await?;
        scene.expect_held().await?;
        Ok(scene)
    }

    /// A running instance that holds a shared disk, and has asked to share it.
    pub(super) async fn sharing(rig: &'a dyn Rig) -> Step<Self> {
        if !rig.provider(tuning()).await?.capabilities().shared {
            return skip("the cloud has no shared disks");
        }
        let scene = Self::around(rig, rig.create_shared_disk().await?).await?;
        scene.attach_with(AttachOptions::default().shared(true)).await?;
        scene.expect_held().await?;
        Ok(scene)
    }

    pub(super) fn on(&self, instance: &InstanceId) -> Self {
        Self { instance: instance.clone(), ..self.clone() }
    }

    pub(super) fn with(&self, disk: &DiskId) -> Self {
        Self { disk: disk.clone(), ..self.clone() }
    }

    pub(super) fn through(&self, provider: Arc<dyn VolumeProvider>) -> Self {
        Self { provider, ..self.clone() }
    }

    pub(super) async fn other_instance(&self) -> Step<Self> {
        Ok(self.on(&self.rig.create_instance().await?))
    }

    pub(super) async fn other_disk(&self) -> Step<Self> {
        Ok(self.with(&self.rig.create_disk().await?))
    }

    /// The same, through a provider that has done nothing yet.
    pub(super) async fn other_client(&self) -> Step<Self> {
        self.tuned(tuning()).await
    }

    pub(super) async fn tuned(&self, tuning: Tuning) -> Step<Self> {
        Ok(self.through(self.rig.provider(tuning).await?))
    }

    /// The same, through a new provider that has logged in and seen the instance and the disk.
    pub(super) async fn warmed(&self, tuning: Tuning) -> Step<Self> {
        let scene = self.tuned(tuning).await?;
        scene.provider.instance_exists(&scene.instance).await?;
        scene.is_attached().await?;
        Ok(scene)
    }
}

/// The provider's word.
impl Scene<'_> {
    pub(super) fn attach(&self) -> Call<Attachment> {
        self.attach_with(AttachOptions::default())
    }

    pub(super) fn attach_with(&self, options: AttachOptions) -> Call<Attachment> {
        let Self { provider, instance, disk, .. } = self.clone();
        Box::pin(async move { provider.attach(&instance, &disk, &options).await })
    }

    pub(super) fn detach(&self) -> Call<()> {
        self.detach_with(DetachOptions::default())
    }

    pub(super) fn detach_with(&self, options: DetachOptions) -> Call<()> {
        let Self { provider, instance, disk, .. } = self.clone();
        Box::pin(async move { provider.detach(&instance, &disk, &options).await })
    }

    pub(super) fn detach_if_stopped(&self) -> Call<()> {
        self.detach_with(DetachOptions::default().only_if_stopped(true))
    }

    pub(super) async fn check_attach(&self) -> Result<()> {
        self.provider.check_attach(&self.instance, &self.disk, &AttachOptions::default()).await
    }

    pub(super) async fn is_attached(&self) -> Result<bool> {
        let disks = slice::from_ref(&self.disk);
        let mut answers = self.provider.disks_are_attached(&self.instance, disks).await?;
        answers.remove(&self.disk).ok_or_else(|| unanswered(&self.disk))
    }

    pub(super) async fn instance_status(&self) -> Result<Presence<InstanceStatus>> {
        let mut answers = self.provider.inspect_instances(slice::from_ref(&self.instance)).await;
        answers.remove(&self.instance).ok_or_else(|| unanswered(&self.instance))?
    }

    pub(super) async fn disk_status(&self) -> Result<Presence<DiskStatus>> {
        let mut answers = self.provider.inspect_disks(slice::from_ref(&self.disk)).await;
        answers.remove(&self.disk).ok_or_else(|| unanswered(&self.disk))?
    }

    pub(super) async fn resolved_instance(&self) -> Result<InstanceId> {
        self.provider.resolve_instance(&self.instance).await
    }

    pub(super) async fn resolved_disk(&self) -> Result<DiskId> {
        self.provider.resolve_disk(&self.disk, Some(&self.instance)).await
    }

    /// How the disk stands by the instance's status, and by its own.
    pub(super) async fn shown_states(&self) -> Step<[Option<AttachState>; 2]> {
        let (instance, disk) = (self.resolved_instance().await?, self.resolved_disk().await?);
        let listed = present(self.instance_status().await?)?.disks.get(&disk).map(|d| d.state);
        Ok([listed, present(self.disk_status().await?)?.holders.get(&instance).copied()])
    }

    /// Every question that is about the instance.
    pub(super) async fn ask_about_instance(&self) -> Answers {
        let (exists, power, attached, status, check) = tokio::join!(
            biased;
            self.provider.instance_exists(&self.instance),
            self.provider.power_state(&self.instance),
            self.is_attached(),
            self.instance_status(),
            self.check_attach(),
        );
        vec![
            answer("instance_exists", exists),
            answer("power_state", power),
            answer("disks_are_attached", attached),
            answer("inspect_instances", status),
            answer("check_attach", check),
        ]
    }

    /// Every question that needs the cloud's answer.
    pub(super) async fn ask_everything(&self) -> Answers {
        let (mut all, disk) = tokio::join!(biased; self.ask_about_instance(), self.disk_status());
        all.push(answer("inspect_disks", disk));
        all
    }

    /// An attach and then a detach, each with a short deadline.
    pub(super) async fn try_changes(&self) -> Answers {
        vec![
            answer("attach", self.attach_with(AttachOptions::default().timeout(SHORT)).await),
            answer("detach", self.detach_with(DetachOptions::default().timeout(SHORT)).await),
        ]
    }

    pub(super) async fn expect_answer(&self, expected: bool) -> Step {
        let Self { instance, disk, .. } = self;
        let said = self.is_attached().await?;
        ensure!(said == expected, "disks_are_attached says {said} for {disk} on {instance}");
        Ok(())
    }
}

/// The back end's truth.
impl Scene<'_> {
    pub(super) async fn state(&self) -> Step<Option<AttachState>> {
        Ok(self.rig.holders(&self.disk).await?.remove(&self.instance))
    }

    pub(super) async fn is_in(&self, state: AttachState) -> Step<bool> {
        Ok(self.state().await? == Some(state))
    }

    /// The disk is attached to exactly these instances.
    pub(super) async fn expect_holders(&self, holders: &[&InstanceId]) -> Step {
        let expected: BTreeMap<_, _> =
            holders.iter().map(|holder| ((*holder).clone(), AttachState::Attached)).collect();
        let found = self.rig.holders(&self.disk).await?;
        ensure!(found == expected, "the holders of {} are {found:?}, not {expected:?}", self.disk);
        Ok(())
    }

    pub(super) async fn expect_held(&self) -> Step {
        self.expect_holders(&[&self.instance]).await
    }

    pub(super) async fn expect_free(&self) -> Step {
        self.expect_holders(&[]).await
    }

    pub(super) async fn becomes_free(&self) -> Step {
        let free = || async { Ok(self.rig.holders(&self.disk).await?.is_empty()) };
        until("the disk is free", free).await
    }

    pub(super) async fn writes(&self) -> Step<u64> {
        Ok(self.rig.traffic().await?.writes)
    }

    pub(super) async fn expect_no_write_since(&self, before: u64) -> Step {
        let now = self.writes().await?;
        ensure!(now == before, "the count of writes went from {before} to {now}");
        Ok(())
    }
}

/// Calls caught in mid-course.
impl Scene<'_> {
    /// Holds operations, and starts an attach that the cloud shows as under way.
    pub(super) async fn held_attach(&self) -> Step<Running<Attachment>> {
        self.rig.hold_operations().await?;
        let shown = || self.is_in(AttachState::Attaching);
        Running::start(self.attach()).until("the attach is under way", shown).await
    }

    /// Holds operations, and starts a detach that the cloud shows as under way.
    pub(super) async fn held_detach(&self) -> Step<Running<()>> {
        self.rig.hold_operations().await?;
        let shown = || self.is_in(AttachState::Detaching);
        Running::start(self.detach()).until("the detach is under way", shown).await
    }

    /// Injects `fault`, and starts `call`, whose write runs into it.
    pub(super) async fn write_into<T>(&self, fault: Fault, call: Call<T>) -> Step<Running<T>>
    where
        T: Debug + Send + 'static,
    {
        let before = self.writes().await?;
        self.rig.inject(fault).await?;
        let arrived = || async { Ok(self.writes().await? > before) };
        Running::start(call).until("its write is answered", arrived).await
    }
}

fn unanswered(id: impl Debug) -> Error {
    Error::new(ErrorKind::Other, format!("the provider's answer leaves out {id:?}"))
}

pub(super) fn answer<T: Debug>(
    call: &'static str,
    result: Result<T>,
) -> (&'static str, Result<String>) {
    (call, result.map(|value| format!("{value:?}")))
}

pub(super) fn present<T>(presence: Presence<T>) -> Step<T> {
    presence.present().map_or_else(|| fail("something that exists is reported as gone"), Ok)
}

/// The error of a call that must fail with `kind`.
pub(super) fn refused<T: Debug>(result: Result<T>, kind: ErrorKind) -> Step<Error> {
    match result {
        Err(error) if error.kind() == kind => Ok(error),
        Err(error) => fail(format!("expected {kind}, got {}: {error}", error.kind())),
        Ok(value) => fail(format!("expected {kind}, got success: {value:?}")),
    }
}

/// Every one of `answers` must be an error of `kind`.
pub(super) fn all_refused(answers: Answers, kind: ErrorKind) -> Step<Vec<Error>> {
    let check = |(call, result)| in_context(call, refused(result, kind));
    answers.into_iter().map(check).collect()
}

/// Puts `context` in front of a failure's reason.
pub(super) fn in_context<T>(context: impl Debug, step: Step<T>) -> Step<T> {
    step.map_err(|stop| match stop {
        Stop::Fail(reason) => Stop::Fail(format!("{context:?}: {reason}")),
        skip => skip,
    })
}

/// For a step that widens a case which is worth running without it.
pub(super) fn optional<T>(step: Step<T>) -> Step<Option<T>> {
    match step {
        Err(Stop::Skip(_)) => Ok(None),
        step => step.map(Some),
    }
}
