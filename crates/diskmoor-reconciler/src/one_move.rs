//! One failover, without a running reconciler.

use std::slice::from_ref;

use diskmoor_core::{
    AttachOptions, AttachState, Attachment, DetachOptions, DiskId, Error, ErrorKind, InstanceId,
    PowerOffOptions, PowerState, Presence, Result, VolumeProvider,
};

use crate::{Grounds, event::joined, fence::fence, survey::unanswered};

/// How to move a disk. The default takes it only from an instance that is stopped or gone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MoveOptions {
    /// The caller vouches that the holder has unmounted the disk, so its power does not matter.
    pub unmounted: bool,
    /// How to attach it to the target.
    pub attach: AttachOptions,
    /// Power off a holder that can still write, in this way. [`unmounted`](field@Self::unmounted)
    /// makes that needless.
    pub fence: Option<PowerOffOptions>,
}

impl MoveOptions {
    /// Sets [`fence`](field@Self::fence).
    #[must_use]
    pub fn fence(mut self, options: Option<PowerOffOptions>) -> Self {
        self.fence = options;
        self
    }

    /// Sets [`unmounted`](field@Self::unmounted).
    #[must_use]
    pub fn unmounted(mut self, unmounted: bool) -> Self {
        self.unmounted = unmounted;
        self
    }

    /// Sets [`attach`](field@Self::attach).
    #[must_use]
    pub fn attach(mut self, options: AttachOptions) -> Self {
        self.attach = options;
        self
    }
}

/// A move of one disk that was safe when it was planned. After an interruption, plan it again.
#[derive(Clone, Debug)]
pub struct Move {
    disk: DiskId,
    from: Option<(InstanceId, Grounds)>,
    to: InstanceId,
    attach: AttachOptions,
    power_off: PowerOffOptions,
}

impl Move {
    /// Finds the holder, and checks that it may lose the disk and that `to` can take it. It only
    /// reads.
    ///
    /// A holder that can still write is a [`Conflict`](ErrorKind::Conflict) unless `options` allow
    /// for it, and so is a boot disk or a disk with several holders. The error's `holders` names them.
    pub async fn plan(
        provider: &dyn VolumeProvider,
        disk: &DiskId,
        to: &InstanceId,
        options: &MoveOptions,
    ) -> Result<Self> {
        let disk = provider.resolve_disk(disk, Some(to)).await?;
        let to = provider.resolve_instance(to).await?;
        let refuse = |error: Error| error.with_context(format!("cannot move {disk} to {to}"));
        provider.check_attach(&to, &disk, &options.attach).await.map_err(refuse)?;
        let (holder, is_on_target) = other_holder(provider, &disk, &to).await.map_err(refuse)?;
        let from = match holder {
            // Two instances that share a disk on purpose are no reason to power one off.
            Some(holder)
                if is_on_target
                    && !options.unmounted
                    && !provider.power_state(&holder).await?.is_stopped_or_gone() =>
            {
                return Err(refuse(shared_by([holder, to.clone()].into())));
            }
            Some(holder) => {
                let grounds = grounds(provider, &disk, &holder, options).await.map_err(refuse)?;
                Some((holder, grounds))
            }
            None => None,
        };
        if matches!(from, Some((_, Grounds::Fenced))) {
            check_reachable(provider, &to).await.map_err(refuse)?;
        }
        let power_off = options.fence.clone().unwrap_or_default();
        Ok(Self { disk, from, to, attach: options.attach.clone(), power_off })
    }

    /// The disk's resolved ID.
    pub fn disk(&self) -> &DiskId {
        &self.disk
    }

    /// The instance that will lose the disk, and why it may. `None` if there is nothing to detach.
    pub fn holder(&self) -> Option<(&InstanceId, Grounds)> {
        self.from.as_ref().map(|(holder, grounds)| (holder, *grounds))
    }

    /// The target's resolved ID.
    pub fn target(&self) -> &InstanceId {
        &self.to
    }

    /// Powers the holder off if the plan says so, detaches, and then attaches. A holder that has
    /// been started again keeps the disk, and the result is a [`Conflict`](ErrorKind::Conflict).
    pub async fn run(&self, provider: &dyn VolumeProvider) -> Result<Moved> {
        if self.fences() {
            self.check_target_again(provider).await?;
        }
        self.free(provider).await?;
        self.arrive(provider).await
    }

    pub(crate) fn fences(&self) -> bool {
        matches!(self.from, Some((_, Grounds::Fenced)))
    }

    /// A plan can be old, and no machine should be lost for a move that cannot end.
    pub(crate) async fn check_target_again(&self, provider: &dyn VolumeProvider) -> Result<()> {
        provider.check_attach(&self.to, &self.disk, &self.attach).await?;
        check_reachable(provider, &self.to).await
    }

    /// Takes the disk off its holder, if it has one.
    pub(crate) async fn free(&self, provider: &dyn VolumeProvider) -> Result<()> {
        let Some((holder, grounds)) = &self.from else { return Ok(()) };
        if self.fences() {
            fence(provider, holder, from_ref(&self.disk), &self.power_off).await?;
        }
        let options = DetachOptions::default().only_if_stopped(grounds.is_failover());
        provider.detach(holder, &self.disk, &options).await.map_err(|error| match self.fences() {
            true => error.with_context(format!("{holder} was powered off")),
            false => error,
        })
    }

    /// Attaches the disk, which has been freed.
    pub(crate) async fn arrive(&self, provider: &dyn VolumeProvider) -> Result<Moved> {
        let attach = provider.attach(&self.to, &self.disk, &self.attach);
        let Some((holder, grounds)) = &self.from else {
            return Ok(Moved { attachment: attach.await?, holder_started: false });
        };
        let aftercheck = async {
            grounds.is_failover() && provider.power_state(holder).await.is_ok_and(has_started)
        };
        let (attachment, holder_started) = futures::join!(attach, aftercheck);
        let half_done = |error: Error| {
            let fenced = if self.fences() { ", which was powered off" } else { "" };
            let text = format!("the disk has left {holder}{fenced}");
            error.with_context(text).with_may_have_happened(true)
        };
        Ok(Moved { attachment: attachment.map_err(half_done)?, holder_started })
    }
}

/// A finished [`Move`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Moved {
    /// What the target needs to find the disk.
    pub attachment: Attachment,
    /// The holder was seen to have started during the detach, and lost the disk all the same.
    pub holder_started: bool,
}

/// Whether an instance that was stopped or gone is known to be so no longer.
pub(crate) fn has_started(power: Presence<PowerState>) -> bool {
    !power.is_stopped_or_gone() && power != Presence::Present(PowerState::Unknown)
}

/// Some clouds attach a disk to a machine on a lost host, from which no fence could take it back.
pub(crate) async fn check_reachable(
    provider: &dyn VolumeProvider,
    target: &InstanceId,
) -> Result<()> {
    if provider.power_state(target).await? == Presence::Present(PowerState::Unknown) {
        let text = format!("the power of {target} is unknown, as on a lost host");
        return Err(Error::new(ErrorKind::Unavailable, text));
    }
    Ok(())
}

fn conflict(text: String, holders: impl IntoIterator<Item = InstanceId>) -> Error {
    Error::new(ErrorKind::Conflict, text).with_holders(holders)
}

/// The one holder besides `to`, if there is one, and whether `to` holds the disk too.
async fn other_holder(
    provider: &dyn VolumeProvider,
    disk: &DiskId,
    to: &InstanceId,
) -> Result<(Option<InstanceId>, bool)> {
    let mut statuses = provider.inspect_disks(from_ref(disk)).await;
    let Presence::Present(mut status) = statuses.remove(disk).ok_or_else(unanswered)?? else {
        return Err(Error::new(ErrorKind::DiskNotFound, "the disk does not exist"));
    };
    let is_on_target = status.holders.remove(to) == Some(AttachState::Attached);
    if status.holders.len() > 1 {
        return Err(shared_by(status.holders.into_keys().collect()));
    }
    Ok((status.holders.into_keys().next(), is_on_target))
}

fn shared_by(holders: Vec<InstanceId>) -> Error {
    let names = joined(&holders);
    conflict(
        format!("it is shared by {names}; detach it from the one that should lose it"),
        holders,
    )
}

async fn grounds(
    provider: &dyn VolumeProvider,
    disk: &DiskId,
    holder: &InstanceId,
    options: &MoveOptions,
) -> Result<Grounds> {
    // The detach would refuse a boot disk too; looking now keeps a dry run honest.
    let status = match provider.inspect_instances(from_ref(holder)).await.remove(holder) {
        // By the time of that refusal, a fence would have stopped the holder.
        status if options.fence.is_some() => Some(status.ok_or_else(unanswered)??),
        status => status.and_then(Result::ok),
    };
    if let Some(Presence::Present(status)) = status
        && status.disks.get(disk).is_some_and(|disk| disk.boot)
    {
        return Err(conflict(format!("it is the boot disk of {holder}"), [holder.clone()]));
    }
    match provider.power_state(holder).await? {
        Presence::Gone => Ok(Grounds::Gone),
        Presence::Present(PowerState::Stopped) => Ok(Grounds::Stopped),
        Presence::Present(_) if options.unmounted => Ok(Grounds::Unmounted),
        Presence::Present(_) if options.fence.is_some() => {
            let text = format!("{} cannot power {holder} off", provider.name());
            let can_fence = provider.capabilities().power_control;
            can_fence.then_some(Grounds::Fenced).ok_or(Error::new(ErrorKind::Unsupported, text))
        }
        Presence::Present(power) => {
            let text = format!(
                "{holder} holds it and can still write, as its power is {power}; \
                 stop that instance, or unmount the disk there and say so"
            );
            Err(conflict(text, [holder.clone()]))
        }
    }
}
