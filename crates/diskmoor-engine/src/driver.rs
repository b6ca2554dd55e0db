//! What one cloud supplies to the engine.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc, time::Duration};

use async_trait::async_trait;
use diskmoor_core::{
    AttachOptions, Attachment, DiskId, DiskStatus, Error, ErrorKind, InstanceId, InstanceStatus,
    Permission, PowerState, Presence, Result, Scope,
};

use crate::{
    calls::{Calls, Charge},
    goal::{Goal, PowerGoal},
    listing::{DiskMatches, InstanceMatches},
    profile::Profile,
};

/// One cloud's IDs, reads and writes. The engine supplies every decision that the contract makes.
///
/// IDs passed in are canonical, except to the methods that check or resolve them, and IDs passed
/// out must be. Every request goes through [`Calls`]. The engine may drop any of these futures.
///
/// How the engine treats an error from [`admit`](Self::admit), [`send`](Self::send) or
/// [`Progress::Failed`]: it reads again and decides afresh, so a refusal that means "already done"
/// or "held elsewhere" needs no decoding. If the change is still needed, then
///
/// | The error is | The engine |
/// |---|---|
/// | `Throttled`, or a retryable `Conflict` | tries until the caller's deadline |
/// | otherwise retryable, or a send that may have happened | tries up to `max_attempts` times |
/// | not retryable, and did not happen or ended an operation | returns it |
#[async_trait]
pub trait Driver: Debug + Send + Sync + Sized + 'static {
    /// What one read says about an instance.
    type Instance: Send + Sync + 'static;
    /// What one read says about a disk.
    type Disk: Send + Sync + 'static;
    /// A write that the cloud has accepted. It is dropped when the engine stops following it.
    type Operation: Send + Sync + 'static;
    /// The same for a stop or a start.
    type PowerOperation: Send + Sync + 'static;

    /// The cloud's fixed traits. Asked once.
    fn profile(&self) -> Profile;

    /// The gateway for this driver's requests, which also carries the user's tuning.
    fn calls(&self) -> &Calls;

    /// Which account and region this driver sees.
    async fn scope(&self) -> Result<Scope>;

    /// Refuses a malformed disk ID without any request, before the instance is resolved.
    fn check_disk_id(&self, disk: &DiskId) -> Result<()>;

    /// The canonical ID of `instance`. A malformed ID or one outside the scope fails before any
    /// request. If a look-up finds nothing, give the likeliest ID: only a read decides what is gone.
    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId>;

    /// The canonical ID of `disk`, under the same rules. `instance` is canonical.
    async fn resolve_disk(&self, disk: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId>;

    /// Reads one instance from the source that can prove it gone.
    async fn read_instance(
        &self,
        instance: &InstanceId,
        purpose: Purpose,
    ) -> Result<Presence<Self::Instance>>;

    /// Splits `instances` into parts that are listed separately, so that one which hangs or fails
    /// delays no other: by zone, say. See [`split_by`](crate::split_by).
    fn split_instances(&self, instances: Vec<InstanceId>) -> Vec<Vec<InstanceId>> {
        vec![instances]
    }

    /// Reads one such part, of two or more instances, in as few requests as it can.
    ///
    /// The engine reads singly whatever is left out, so leave out every miss, and everything if a
    /// list is not worth its cost or not good enough for `purpose`. Return any error as it is: the
    /// engine decides whether to fall back on single reads.
    async fn list_instances(
        &self,
        _instances: &[InstanceId],
        _purpose: Purpose,
    ) -> Result<BTreeMap<InstanceId, Presence<Self::Instance>>> {
        Ok(BTreeMap::new())
    }

    /// Reads one disk and its holders. `purpose` is never [`Purpose::Power`].
    async fn read_disk(&self, disk: &DiskId, purpose: Purpose) -> Result<Presence<Self::Disk>>;

    /// Splits `disks`, as [`split_instances`](Self::split_instances) does instances.
    fn split_disks(&self, disks: Vec<DiskId>) -> Vec<Vec<DiskId>> {
        vec![disks]
    }

    /// Reads two or more disks, under the rules of [`list_instances`](Self::list_instances).
    async fn list_disks(
        &self,
        _disks: &[DiskId],
        _purpose: Purpose,
    ) -> Result<BTreeMap<DiskId, Presence<Self::Disk>>> {
        Ok(BTreeMap::new())
    }

    /// The instance's power.
    fn power(&self, instance: &Self::Instance) -> PowerState;

    /// The instance as callers see it. An error if its list of disks cannot be trusted.
    fn instance_status(&self, instance: &Self::Instance) -> Result<InstanceStatus>;

    /// The disk as callers see it.
    fn disk_status(&self, disk: &Self::Disk) -> DiskStatus;

    /// Whether the instance holds each of `disks`, in their order. Override this where a disk can
    /// be listed under another name.
    async fn holds(&self, instance: &Self::Instance, disks: &[DiskId]) -> Result<Vec<bool>> {
        let status = self.instance_status(instance)?;
        Ok(disks.iter().map(|disk| status.disks.contains_key(disk)).collect())
    }

    /// How `disk` stands on `instance`, for a change. It is first asked with
    /// [`DiskRead::NotRead`], and asked again with the disk if it answers [`Link::NeedsDisk`].
    fn link(
        &self,
        instance: &Self::Instance,
        disk: &DiskId,
        read: DiskRead<'_, Self::Disk>,
    ) -> Result<Link>;

    /// Whether reads that show `disk` off an instance may be from before another process's attach.
    /// A detach is then sent all the same, since only the cloud's answer to it can tell.
    fn may_hide_attach(&self, _disk: &Self::Disk) -> bool {
        false
    }

    /// Refuses a bad value in `options.settings`, before any request. The engine has checked the
    /// names and spelt them as in the capabilities.
    fn check_settings(&self, _options: &AttachOptions) -> Result<()> {
        Ok(())
    }

    /// Refuses to call an existing attachment a match for `options`, for a reason of this cloud's
    /// own. The engine compares `read_only`.
    fn check_repeat(
        &self,
        _instance: &Self::Instance,
        _disk: &DiskId,
        _options: &AttachOptions,
    ) -> Result<()> {
        Ok(())
    }

    /// Whether the disk may get a further holder, when the caller asks to share.
    fn can_share(&self, disk: &Self::Disk, _options: &AttachOptions) -> bool {
        self.disk_status(disk).shareable
    }

    /// Refuses a change that the reads show cannot work: a wrong zone, a state that forbids it.
    /// The engine itself checks the other holders. A retryable error makes the change wait.
    fn admit(&self, _instance: &Self::Instance, _change: &Change<Self>) -> Result<()> {
        Ok(())
    }

    /// Looks for work on the instance that another process may have left running and that
    /// [`link`](Self::link) does not show. Asked once a batch, before anything is concluded or sent.
    ///
    /// Ignore an [`Operation`](Self::Operation) of this driver that is known to be for other
    /// disks. Waiting for it would let one hung write hold up all the instance's disks.
    async fn earlier_work(&self, _instance: &Self::Instance, _intent: Intent) -> Result<Earlier> {
        Ok(Earlier::None)
    }

    /// The quotas that one [`send`](Self::send) draws on. The engine pays them before its last
    /// read, so that no queue lies between that read and the write.
    fn write_charges(&self, instance: &Self::Instance, changes: &[Change<Self>]) -> Vec<Charge>;

    /// Sends one write for `changes`, of which there are 1 to [`Profile::changes_per_write`].
    ///
    /// Never send it twice: the engine reads before it tries again. An error must say whether the
    /// write may have happened. `None` means that there is nothing to follow, and the engine reads
    /// again.
    ///
    /// The instance's power may have been read just before, so nothing may wait ahead of the
    /// request. If it needs a login or meets a 401, return a retryable `Unauthenticated`.
    async fn send(
        &self,
        instance: &Self::Instance,
        changes: &mut [Change<Self>],
    ) -> Result<Option<Self::Operation>>;

    /// Asks once how `operation` stands; a long poll may wait. `reads` are shared with other waits.
    ///
    /// An error says that the poll failed, not the operation. The engine polls on if it is
    /// retryable, and otherwise falls back on reading the instance.
    async fn poll(
        &self,
        operation: &mut Self::Operation,
        reads: &dyn SharedReads<Self>,
    ) -> Result<Progress>;

    /// Removes the records on `disk` that name `instance`, which is gone, and no others. Called
    /// only under [`Profile::clears_leftovers`]; the engine then reads the disk again.
    async fn clear_leftover(&self, _instance: &InstanceId, _disk: &Self::Disk) -> Result<()> {
        Ok(())
    }

    /// What tells this machine from a later one with the same canonical ID, where that is a name.
    fn machine_id(&self, _instance: &Self::Instance) -> Option<String> {
        None
    }

    /// Refuses a stop or a start that cannot work, or that would erase local disks against the
    /// caller's wish. A retryable error makes the change wait. `instance` was read for
    /// [`Purpose::Power`], and is neither stopping nor at the goal.
    async fn admit_power(&self, _instance: &Self::Instance, _goal: PowerGoal) -> Result<()> {
        Ok(())
    }

    /// The quotas that one [`send_power`](Self::send_power) draws on.
    fn power_charges(&self, _instance: &Self::Instance, _goal: PowerGoal) -> Vec<Charge> {
        Vec::new()
    }

    /// Sends the hardest stop that keeps the instance and its disks, or a start, under the rules of
    /// [`send`](Self::send). `token` is as in a [`Change`].
    async fn send_power(
        &self,
        instance: &Self::Instance,
        goal: PowerGoal,
        token: u128,
    ) -> Result<Option<Self::PowerOperation>>;

    /// Asks once whether `operation` is pending, has ended or has failed. It never proves success:
    /// only a read of the instance does.
    async fn poll_power(&self, _operation: &mut Self::PowerOperation) -> Result<Progress> {
        Ok(Progress::Ended)
    }

    /// Adds every instance in the scope to `matches`, a page at a time. Fail if any may be missing.
    async fn all_instances(&self, _matches: &mut InstanceMatches) -> Result<()> {
        Err(no_such_list())
    }

    /// The same for disks.
    async fn all_disks(&self, _matches: &mut DiskMatches) -> Result<()> {
        Err(no_such_list())
    }

    /// Sends the change as a dry run, which tries the permission and nothing else.
    async fn dry_run(&self, _change: Permission, _: &InstanceId, _: &DiskId) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "the cloud has no dry run"))
    }

    /// Logs out.
    async fn close(&self) {}
}

fn no_such_list() -> Error {
    Error::new(ErrorKind::Unsupported, "the cloud has no such list")
}

/// What a read is for, so that a driver can fetch no more than it must.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Existence and power. Only [`Driver::power`] and a power change will look at the result.
    Power,
    /// A question about disks.
    Disks,
    /// Deciding on a change, or following one.
    Change,
}

/// What the engine knows of a disk when it asks for a [`Link`].
#[derive(Debug)]
pub enum DiskRead<'a, T> {
    /// It has not been read.
    NotRead,
    /// It does not exist.
    Gone,
    /// It exists.
    Present(&'a T),
}

/// How a disk stands on an instance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    /// The instance alone does not tell.
    NeedsDisk,
    /// Nothing ties the two.
    Detached,
    /// An attach is under way, or the cloud's records have yet to agree.
    Attaching,
    /// The disk is usable.
    Attached(Attachment),
    /// The instance boots from it. It is never detached.
    Boot(Attachment),
    /// A detach is under way.
    Detaching,
    /// Something ties the two, but the disk is not usable and nothing is under way. An attach and
    /// a detach both go to [`Driver::admit`] and [`Driver::send`], which mend it or refuse.
    Broken,
}

/// A change as the driver sees it: one disk's part in a write.
pub struct Change<D: Driver> {
    /// The disk.
    pub disk: DiskId,
    /// What to do with it.
    pub goal: Goal,
    /// How it stands now.
    pub link: Link,
    /// The disk as just read: always for an attach, and for a detach if the link needed it.
    pub read: Option<Arc<D::Disk>>,
    /// Random. It stays the same while an earlier send of this change may have happened, and is
    /// new after a known failure, as an idempotency key must be.
    pub token: u128,
    pub(crate) left_out: Option<Error>,
}

impl<D: Driver> Change<D> {
    /// Marks this change as not part of the write, because of `reason`. A retryable `Conflict`
    /// keeps it for a later write.
    pub fn leave_out(&mut self, reason: Error) {
        self.left_out = Some(reason);
    }

    /// Whether [`leave_out`](Self::leave_out) was called.
    pub fn is_left_out(&self) -> bool {
        self.left_out.is_some()
    }
}

impl<D: Driver> Clone for Change<D> {
    fn clone(&self) -> Self {
        Self {
            disk: self.disk.clone(),
            goal: self.goal.clone(),
            link: self.link.clone(),
            read: self.read.clone(),
            token: self.token,
            left_out: self.left_out.clone(),
        }
    }
}

impl<D: Driver> Debug for Change<D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Change")
            .field("disk", &self.disk)
            .field("goal", &self.goal)
            .field("link", &self.link)
            .finish_non_exhaustive()
    }
}

/// What a batch is about to do, for [`Driver::earlier_work`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Intent {
    /// The disks whose changes it would report as done without having sent them.
    pub concludes: Vec<DiskId>,
    /// It would confirm a change whose own operation has ended.
    pub confirms: bool,
    /// It would send an attach.
    pub attaches: bool,
    /// It would send a detach.
    pub detaches: bool,
    /// That detach is forced.
    pub forces: bool,
}

/// Work left by someone else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Earlier {
    /// There is none, and the read stands.
    None,
    /// There is none now, but some may have ended since the read. The engine reads once more.
    Ended,
    /// Some is running. The engine waits, and reads again.
    Running,
    /// The driver could not look. The engine reads once more and sends what that read calls for,
    /// but a change that seems to need nothing waits for the next batch.
    Unknown,
}

/// How an operation stands.
#[derive(Clone, Debug)]
pub enum Progress {
    /// It is running.
    Pending,
    /// It is running, and the cloud asked not to be polled for this long.
    PendingFor(Duration),
    /// Its one change is proven: the disk is usable.
    Attached(Attachment),
    /// Its changes are proven: the disks are off the instance.
    Detached,
    /// It is over, or can no longer be followed. The engine reads the instance to learn the result.
    Ended,
    /// It failed.
    Failed(Error),
}

/// Fresh reads that concurrent waits share.
#[async_trait]
pub trait SharedReads<D: Driver>: Send + Sync {
    /// Reads an instance, for [`Purpose::Change`].
    async fn instance(&self, instance: &InstanceId) -> Result<Presence<Arc<D::Instance>>>;

    /// Reads a disk, for [`Purpose::Change`].
    async fn disk(&self, disk: &DiskId) -> Result<Presence<Arc<D::Disk>>>;
}
