//! The trait.

use std::{collections::BTreeMap, fmt::Debug, time::Duration};

use async_trait::async_trait;

use crate::{
    AttachOptions, AttachState, Attachment, DetachOptions, DiskId, DiskStatus, InstanceId,
    InstanceStatus, PowerState, Presence, Result,
};

/// Attaches disks to one cloud's instances, detaches them, and tells the truth about both.
///
/// These hold for every method:
///
/// - **Gone needs proof.** A failed login, a denial, a throttle, a time-out or a proxy's 404 is an
///   error, never absence. Absence is never cached.
/// - **Questions change nothing.** Only [`attach`](Self::attach) and [`detach`](Self::detach) write.
/// - **IDs are read as people bring them.** A malformed one is
///   [`InvalidInput`](crate::ErrorKind::InvalidInput) before any request.
/// - **Calls may overlap**, and each has a deadline.
/// - **Calls may be abandoned.** If a future is dropped or times out, a change not yet sent is
///   dropped with it, and one that was sent is followed to its end. A repeat joins it. The opposite
///   call cancels it if it is unsent, and otherwise waits for it.
///
/// Methods added in later releases will have default bodies.
#[async_trait]
pub trait VolumeProvider: Debug + Send + Sync {
    /// The provider's short name, such as `aws`.
    fn name(&self) -> &str;

    /// What this cloud can do.
    fn capabilities(&self) -> Capabilities;

    /// Which account and region this provider sees. It may have to log in to learn that.
    async fn scope(&self) -> Result<Scope>;

    /// The one spelling of `instance`. Success does not say that the instance exists.
    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId>;

    /// The one spelling of `disk`. Some spellings leave out a part, such as the zone, that only
    /// `instance` can supply. Success does not say that the disk exists.
    async fn resolve_disk(&self, disk: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId>;

    /// False only when the cloud says that this very instance does not exist. A stopped, suspended
    /// or unreachable instance exists.
    async fn instance_exists(&self, instance: &InstanceId) -> Result<bool> {
        Ok(!self.power_state(instance).await?.is_gone())
    }

    /// The instance's power, from a read that began after this call did.
    async fn power_state(&self, instance: &InstanceId) -> Result<Presence<PowerState>>;

    /// Whether this instance holds each of `disks`, under the caller's spelling and whatever its
    /// power.
    ///
    /// True includes an attach or detach under way. False covers a disk held by another instance
    /// and a deleted disk. For an instance that is gone all are false.
    async fn disks_are_attached(
        &self,
        instance: &InstanceId,
        disks: &[DiskId],
    ) -> Result<BTreeMap<DiskId, bool>>;

    /// The power and disks of many instances, each with its own result under the caller's spelling.
    ///
    /// An instance whose disks cannot be read, as on a lost host, is an error and never an empty
    /// list; [`power_state`](Self::power_state) still answers for it.
    async fn inspect_instances(
        &self,
        instances: &[InstanceId],
    ) -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>>;

    /// The state and holders of many disks, each with its own result under the caller's spelling.
    async fn inspect_disks(
        &self,
        disks: &[DiskId],
    ) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>>;

    /// Whether `instance` could take `disk` once its present holders let go, as far as reads can
    /// tell: both exist, the options are supported, and their zones and states allow it.
    ///
    /// The error is the one that [`attach`](Self::attach) would give. Nothing is changed.
    async fn check_attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<()>;

    /// Attaches `disk`, and returns when it is usable.
    ///
    /// A repeat returns the same attachment and sends no write; a repeat in another mode is a
    /// [`Conflict`](crate::ErrorKind::Conflict). A disk held by another instance, even a stopped
    /// one, is never taken: the error is
    /// [`AttachedElsewhere`](crate::ErrorKind::AttachedElsewhere) and names the holders, unless
    /// the caller asks to share and the disk was made for that. An option that the cloud cannot
    /// enforce is [`Unsupported`](crate::ErrorKind::Unsupported) before any write.
    async fn attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<Attachment>;

    /// Detaches `disk`, and returns when this instance no longer holds it.
    ///
    /// It succeeds if the disk is not attached, is held by another instance (which keeps it), or
    /// is deleted. From an instance that is gone it succeeds once the cloud has let the disk go,
    /// and clears a leftover record that names exactly that instance. A boot disk is never
    /// detached.
    async fn detach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &DetachOptions,
    ) -> Result<()>;

    /// Refuses new calls, drops changes not yet sent, waits up to `timeout` for those that were,
    /// and logs out.
    async fn shutdown(&self, timeout: Duration) -> ShutdownReport;
}

/// What a cloud can do. Start from `default()`, which is nothing, to build one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// It enforces [`AttachOptions::read_only`](field@AttachOptions::read_only).
    pub read_only: bool,
    /// It has disks that several instances can hold at once.
    pub shared: bool,
    /// It has a forced detach.
    pub force_detach: bool,
    /// The names that it takes in [`AttachOptions::settings`].
    pub settings: Vec<String>,
}

/// The part of a cloud that a provider sees. Start from `default()` to build one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scope {
    /// The account, project, subscription or vCenter. `None` if each ID names its own, or the
    /// provider cannot tell.
    pub account: Option<String>,
    /// The region or datacenter. `None` if the provider is tied to none.
    pub region: Option<String>,
}

/// How a shutdown ended. Start from `default()` to build one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShutdownReport {
    /// The changes that were sent and whose outcome is unknown.
    pub unsettled: Vec<Unsettled>,
}

/// A change whose outcome is unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unsettled {
    /// The instance's resolved ID.
    pub instance: InstanceId,
    /// The disk's resolved ID.
    pub disk: DiskId,
    /// [`Attaching`](AttachState::Attaching) or
    /// [`Detaching`](AttachState::Detaching).
    pub state: AttachState,
}

impl Unsettled {
    /// A change to `disk` on `instance`.
    pub fn new(instance: InstanceId, disk: DiskId, state: AttachState) -> Self {
        Self { instance, disk, state }
    }
}
