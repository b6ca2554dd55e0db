//! The trait.

use std::{collections::BTreeMap, fmt::Debug, time::Duration};

use async_trait::async_trait;

use crate::{
    AttachOptions, AttachState, Attachment, DetachOptions, DiskId, DiskStatus, Error, ErrorKind,
    InstanceId, InstanceStatus, ListOptions, ListedDisk, ListedInstance, PowerOffOptions,
    PowerOnOptions, PowerState, Presence, Result,
};

/// Attaches disks to one cloud's instances, detaches them, and reports the state of both.
///
/// These hold for every method:
///
/// - **Gone needs proof.** A failed login, a denial, a throttle, a time-out or a proxy's 404 is an
///   error, never absence. Absence is never cached.
/// - **Questions change nothing.** Only [`attach`](Self::attach), [`detach`](Self::detach),
///   [`power_off`](Self::power_off) and [`power_on`](Self::power_on) write, and only the last two
///   change power.
/// - **IDs are read as people bring them.** A malformed one is
///   [`InvalidInput`](crate::ErrorKind::InvalidInput) before any request.
/// - **Calls may overlap**, and each has a deadline.
/// - **Calls may be abandoned.** If a future is dropped or times out, a change not yet sent is
///   dropped with it, and one that was sent is followed to its end. A repeat joins it. The opposite
///   call cancels it if it is unsent, and otherwise waits for it.
///
/// Methods added in later releases will have default bodies. To wrap a provider, implement
/// [`ProviderLayer`](crate::ProviderLayer), which forwards those too.
#[async_trait]
pub trait VolumeProvider: Debug + Send + Sync {
    /// The provider's short name, such as `aws`.
    fn name(&self) -> &str;

    /// What this cloud can do.
    fn capabilities(&self) -> Capabilities;

    /// Which account and region this provider sees. It may have to log in to learn that.
    async fn scope(&self) -> Result<Scope>;

    /// The canonical ID of `instance`. Success does not say that the instance exists.
    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId>;

    /// The canonical ID of `disk`. Some spellings leave out a part, such as the zone, that only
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

    /// Stops `instance` without asking its guest, as far as the cloud allows, and returns when a
    /// fresh read says that it is stopped or gone. The result says which. It keeps its disks.
    ///
    /// It waits for no attach or detach, and an instance that is off gets no write. The errors are:
    ///
    /// - [`Conflict`](crate::ErrorKind::Conflict), if the stop would erase local disks and `options`
    ///   do not accept that, or if a new machine took the instance's name during the call;
    /// - [`Unsupported`](crate::ErrorKind::Unsupported), if the cloud cannot stop this instance or
    ///   the provider lacks [`Capabilities::power_control`];
    /// - one that [may have happened](Error::may_have_happened), if the cloud does not confirm the
    ///   stop, as on a lost host. The instance may still write.
    ///
    /// To send nothing unless a condition still holds, drop the future when it stops holding. No
    /// stop is sent for a call that has been dropped, and none is sent again. A request that has
    /// already been handed to the network is not recalled.
    ///
    /// A layer that passes another provider's capabilities on must pass this call and
    /// [`power_on`](Self::power_on) on too.
    async fn power_off(
        &self,
        _instance: &InstanceId,
        _options: &PowerOffOptions,
    ) -> Result<Presence<PowerState>> {
        Err(lacks(self.name(), "power an instance off or on"))
    }

    /// Starts `instance`, and returns when a fresh read says that it runs. Its guest may still be
    /// booting.
    ///
    /// An instance that runs gets no write, and one that is gone is
    /// [`InstanceNotFound`](crate::ErrorKind::InstanceNotFound). A suspended one is a
    /// [`Conflict`](crate::ErrorKind::Conflict), since it would resume with its mounts. It is
    /// [`Unsupported`](crate::ErrorKind::Unsupported) without [`Capabilities::power_control`].
    async fn power_on(&self, _instance: &InstanceId, _options: &PowerOnOptions) -> Result<()> {
        Err(lacks(self.name(), "power an instance off or on"))
    }

    /// Every instance in the provider's scope that `options` match, in the order of their IDs.
    ///
    /// The cloud's list is read page by page, and only the matches are kept. A list that is known
    /// to be incomplete is an error. Absence from a list never means gone. It is
    /// [`Unsupported`](crate::ErrorKind::Unsupported) without [`Capabilities::listing`].
    async fn list_instances(&self, _options: &ListOptions) -> Result<Vec<ListedInstance>> {
        Err(lacks(self.name(), "list instances"))
    }

    /// The same for disks, boot disks included.
    async fn list_disks(&self, _options: &ListOptions) -> Result<Vec<ListedDisk>> {
        Err(lacks(self.name(), "list disks"))
    }

    /// Asks the cloud, by a dry run that changes nothing, whether this login may make such a change
    /// to `instance` and `disk`. A power change ignores `disk`.
    ///
    /// It is [`Denied`](crate::ErrorKind::Denied) if it may not, and
    /// [`Unsupported`](crate::ErrorKind::Unsupported) where the cloud has no dry run.
    async fn check_permission(
        &self,
        _permission: Permission,
        _instance: &InstanceId,
        _disk: &DiskId,
    ) -> Result<()> {
        Err(lacks(self.name(), "try a change without making it"))
    }

    /// For a provider over several scopes: the one that has `instance`, or each that says that it
    /// is gone. Any other provider gives none, since [`scope`](Self::scope) is the answer.
    async fn scopes_of(&self, _instance: &InstanceId) -> Result<Vec<Scope>> {
        Ok(Vec::new())
    }

    /// Refuses new calls, drops changes not yet sent, waits up to `timeout` for those that were,
    /// and logs out.
    async fn shutdown(&self, timeout: Duration) -> ShutdownReport;
}

fn lacks(provider: &str, ability: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{provider} cannot {ability}"))
}

/// A kind of change that a login may be allowed to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// [`attach`](VolumeProvider::attach)
    Attach,
    /// [`detach`](VolumeProvider::detach)
    Detach,
    /// [`power_off`](VolumeProvider::power_off)
    PowerOff,
    /// [`power_on`](VolumeProvider::power_on)
    PowerOn,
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
    /// It has [`power_off`](VolumeProvider::power_off) and [`power_on`](VolumeProvider::power_on).
    pub power_control: bool,
    /// It has [`list_instances`](VolumeProvider::list_instances) and
    /// [`list_disks`](VolumeProvider::list_disks).
    pub listing: bool,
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
    /// The attaches and detaches that were sent and whose outcome is unknown.
    pub unsettled: Vec<Unsettled>,
    /// The power changes that were sent and whose outcome is unknown.
    pub unsettled_power: Vec<UnsettledPower>,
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

/// A power change whose outcome is unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnsettledPower {
    /// The instance's resolved ID.
    pub instance: InstanceId,
    /// [`Stopping`](PowerState::Stopping) or [`Starting`](PowerState::Starting).
    pub state: PowerState,
}

impl UnsettledPower {
    /// A change to the power of `instance`.
    pub fn new(instance: InstanceId, state: PowerState) -> Self {
        Self { instance, state }
    }
}
