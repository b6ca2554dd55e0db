//! One failover, without a running reconciler.

use diskmoor_core::{
    AttachOptions, Attachment, DetachOptions, DiskId, Error, ErrorKind, InstanceId, PowerState,
    Presence, Result, VolumeProvider,
};

use crate::{Grounds, event::joined, survey::unanswered};

/// How to move a disk. The default takes it only from an instance that is stopped or gone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MoveOptions {
    /// The caller vouches that the holder has unmounted the disk, so its power does not matter.
    pub unmounted: bool,
    /// How to attach it to the target.
    pub attach: AttachOptions,
}

impl MoveOptions {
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
}

impl Move {
    /// Finds the holder, and checks that it may lose the disk and that `to` can take it. It only
    /// reads.
    ///
    /// A holder that can still write is a [`Conflict`](ErrorKind::Conflict), as is a boot disk or a
    /// disk with several holders. The error's `holders` names them.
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
        let from = match other_holder(provider, &disk, &to).await.map_err(refuse)? {
            Some(holder) => {
                let grounds = grounds(provider, &disk, &holder, options).await.map_err(refuse)?;
                Some((holder, grounds))
            }
            None => None,
        };
        Ok(Self { disk, from, to, attach: options.attach.clone() })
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

    /// Detaches, and then attaches. A holder that has been started since the plan keeps the disk,
    /// and the result is a [`Conflict`](ErrorKind::Conflict).
    pub async fn run(&self, provider: &dyn VolumeProvider) -> Result<Moved> {
        let attach = provider.attach(&self.to, &self.disk, &self.attach);
        let Some((holder, grounds)) = &self.from else {
            return Ok(Moved { attachment: attach.await?, holder_started: false });
        };
        let options = DetachOptions::default().only_if_stopped(grounds.is_failover());
        provider.detach(holder, &self.disk, &options).await?;

        let aftercheck = async {
            grounds.is_failover() && provider.power_state(holder).await.is_ok_and(has_started)
        };
        let (attachment, holder_started) = futures::join!(attach, aftercheck);
        let half_done = |error: Error| {
            error.with_context(format!("the disk has left {holder}")).with_may_have_happened(true)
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

fn conflict(text: String, holders: impl IntoIterator<Item = InstanceId>) -> Error {
    Error::new(ErrorKind::Conflict, text).with_holders(holders)
}

async fn other_holder(
    provider: &dyn VolumeProvider,
    disk: &DiskId,
    to: &InstanceId,
) -> Result<Option<InstanceId>> {
    let mut statuses = provider.inspect_disks(std::slice::from_ref(disk)).await;
    let Presence::Present(mut status) = statuses.remove(disk).ok_or_else(unanswered)?? else {
        return Err(Error::new(ErrorKind::DiskNotFound, "the disk does not exist"));
    };
    status.holders.remove(to);
    if status.holders.len() > 1 {
        let names = joined(status.holders.keys());
        let text = format!("it is shared by {names}; detach it from the one that should lose it");
        return Err(conflict(text, status.holders.into_keys()));
    }
    Ok(status.holders.into_keys().next())
}

async fn grounds(
    provider: &dyn VolumeProvider,
    disk: &DiskId,
    holder: &InstanceId,
    options: &MoveOptions,
) -> Result<Grounds> {
    // The detach would refuse a boot disk too; looking now keeps a dry run honest.
    let statuses = provider.inspect_instances(std::slice::from_ref(holder)).await;
    if let Some(Ok(Presence::Present(status))) = statuses.get(holder)
        && status.disks.get(disk).is_some_and(|disk| disk.boot)
    {
        return Err(conflict(format!("it is the boot disk of {holder}"), [holder.clone()]));
    }
    match provider.power_state(holder).await? {
        Presence::Gone => Ok(Grounds::Gone),
        Presence::Present(PowerState::Stopped) => Ok(Grounds::Stopped),
        Presence::Present(_) if options.unmounted => Ok(Grounds::Unmounted),
        Presence::Present(power) => {
            let text = format!(
                "{holder} holds it and can still write, as its power is {power}; \
                 stop that instance, or unmount the disk there and say so"
            );
            Err(conflict(text, [holder.clone()]))
        }
    }
}
