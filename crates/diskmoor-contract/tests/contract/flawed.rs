//! A provider that is wrong in one chosen way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt, slice,
    sync::Mutex,
    time::Duration,
};

use diskmoor_contract::memory::{MemoryCloud, MemoryProvider};
use diskmoor_core::{
    AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, Error, ErrorKind,
    InstanceId, InstanceStatus, ListOptions, ListedDisk, ListedInstance, PowerOffOptions,
    PowerOnOptions, PowerState, Presence, Result, Scope, ShutdownReport, VolumeProvider,
    async_trait,
};

pub(crate) const PASSWORD: &str = "correct-horse-battery-staple";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    None,
    TakesAnErrorForGone,
    CachesAbsence,
    TakesStoppedForGone,
    TakesSuspendedForStopped,
    TakesUnknownForStopped,
    DetachesFromStoppedWhenAsked,
    AnswersForAnyHolder,
    AnswersUnderItsOwnSpelling,
    ReturnsBeforeTheAttachEnds,
    DropsReadOnly,
    TakesFromAStoppedHolder,
    SharesUnasked,
    DetachesFromAnyHolder,
    ReadsPowerOnlyOnce,
    AlwaysForces,
    DetachesTheBootDisk,
    ReportsOneSlotForAll,
    WritesBackTheListItRead,
    ForgetsWhatItSent,
    PollsForEver,
    FlattensErrors,
    TakesAcceptedForDone,
    TakesMalformedForGone,
    PastesIdsIntoUrls,
    PrintsItsPassword,
    QuotesItsPasswordInErrors,
    LogsItsPassword,
    TakesAnAcceptedStopForDone,
    DeletesToStop,
    AlwaysDiscardsLocalData,
    StopsWhateverHasTheName,
    QueuesItsPowerOff,
    TakesAFailedListForEmpty,
    IgnoresTags,
    ReadsOneAtATime,
    ChangesOneAtATime,
}

pub(crate) struct Flawed {
    flaw: Flaw,
    inner: MemoryProvider,
    /// For the wrongs that a right provider cannot be talked into.
    cloud: MemoryCloud,
    seen_gone: Mutex<BTreeSet<InstanceId>>,
    turn: tokio::sync::Mutex<()>,
}

impl Flawed {
    pub(crate) fn new(flaw: Flaw, inner: MemoryProvider, cloud: MemoryCloud) -> Self {
        Self { flaw, inner, cloud, seen_gone: Mutex::default(), turn: Default::default() }
    }

    /// With `flaw`, waits until no other call is running.
    async fn take_turn(&self, flaw: Flaw) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        if self.flaw == flaw { Some(self.turn.lock().await) } else { None }
    }

    fn is_stopped(&self, instance: &InstanceId) -> bool {
        self.cloud.power(instance) == Presence::Present(PowerState::Stopped)
    }

    fn garble(&self, error: Error) -> Error {
        match self.flaw {
            Flaw::FlattensErrors => Error::new(error.kind(), error.to_string()),
            Flaw::QuotesItsPasswordInErrors => error.with_source(std::io::Error::other(PASSWORD)),
            _ => error,
        }
    }

    fn misread(&self, instance: &InstanceId, power: Presence<PowerState>) -> Presence<PowerState> {
        use PowerState::{Stopped, Suspended, Unknown};
        let mut seen_gone = self.seen_gone.lock().expect("no panic under the lock");
        seen_gone.extend(power.is_gone().then(|| instance.clone()));
        match (self.flaw, power.present()) {
            (Flaw::CachesAbsence, _) if seen_gone.contains(instance) => Presence::Gone,
            (Flaw::TakesStoppedForGone, Some(Stopped)) => Presence::Gone,
            (Flaw::TakesSuspendedForStopped, Some(Suspended))
            | (Flaw::TakesUnknownForStopped, Some(Unknown)) => Presence::Present(Stopped),
            _ => power,
        }
    }
}

impl fmt::Debug for Flawed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let password = if self.flaw == Flaw::PrintsItsPassword { PASSWORD } else { "hidden" };
        f.debug_struct("Flawed").field("password", &password).finish_non_exhaustive()
    }
}

#[async_trait]
impl VolumeProvider for Flawed {
    fn name(&self) -> &str {
        "flawed"
    }

    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    async fn scope(&self) -> Result<Scope> {
        self.inner.scope().await
    }

    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        self.inner.resolve_instance(instance).await
    }

    async fn resolve_disk(&self, disk: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId> {
        self.inner.resolve_disk(disk, instance).await
    }

    async fn power_state(&self, instance: &InstanceId) -> Result<Presence<PowerState>> {
        let _turn = self.take_turn(Flaw::ReadsOneAtATime).await;
        let mut asked = instance.clone();
        match self.flaw {
            Flaw::PastesIdsIntoUrls => {
                asked = instance.as_str().split(['?', '#']).next().unwrap_or_default().into();
            }
            Flaw::LogsItsPassword => tracing::trace!(password = PASSWORD, "logging in"),
            _ => {}
        }
        match (self.inner.power_state(&asked).await, self.flaw) {
            (Ok(power), _) => Ok(self.misread(instance, power)),
            (Err(_), Flaw::TakesAnErrorForGone) => Ok(Presence::Gone),
            (Err(error), Flaw::TakesMalformedForGone)
                if error.kind() == ErrorKind::InvalidInput =>
            {
                Ok(Presence::Gone)
            }
            (Err(error), _) => Err(self.garble(error)),
        }
    }

    async fn disks_are_attached(
        &self,
        instance: &InstanceId,
        disks: &[DiskId],
    ) -> Result<BTreeMap<DiskId, bool>> {
        let mut answers = BTreeMap::new();
        for (mut disk, mut held) in self.inner.disks_are_attached(instance, disks).await? {
            match self.flaw {
                Flaw::AnswersForAnyHolder => held = !self.cloud.holders(&disk).is_empty(),
                Flaw::AnswersUnderItsOwnSpelling => disk = self.resolve_disk(&disk, None).await?,
                Flaw::DetachesFromStoppedWhenAsked if self.is_stopped(instance) => {
                    self.inner.detach(instance, &disk, &DetachOptions::default()).await?;
                }
                _ => {}
            }
            answers.insert(disk, held);
        }
        Ok(answers)
    }

    async fn inspect_instances(
        &self,
        instances: &[InstanceId],
    ) -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>> {
        self.inner.inspect_instances(instances).await
    }

    async fn inspect_disks(
        &self,
        disks: &[DiskId],
    ) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>> {
        self.inner.inspect_disks(disks).await
    }

    async fn check_attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<()> {
        self.inner.check_attach(instance, disk, options).await
    }

    async fn attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<Attachment> {
        let _turn = self.take_turn(Flaw::ChangesOneAtATime).await;
        let _before_power_off = self.take_turn(Flaw::QueuesItsPowerOff).await;
        let mut options = options.clone();
        let listed = self.cloud.disks(instance);
        match self.flaw {
            Flaw::ReturnsBeforeTheAttachEnds => options.timeout = Some(Duration::from_secs(1)),
            Flaw::DropsReadOnly => options.read_only = false,
            Flaw::SharesUnasked => options.shared = true,
            Flaw::TakesFromAStoppedHolder => {
                for holder in self.cloud.holders(disk).keys().filter(|id| self.is_stopped(id)) {
                    self.inner.detach(holder, disk, &DetachOptions::default()).await?;
                }
            }
            Flaw::PollsForEver => {
                let (inner, disk) = (self.inner.clone(), disk.clone());
                tokio::spawn(async move {
                    loop {
                        inner.inspect_disks(slice::from_ref(&disk)).await;
                        tokio::time::sleep(Duration::from_secs(2)).await;
                    }
                });
            }
            _ => {}
        }
        let mut attachment = match (self.inner.attach(instance, disk, &options).await, self.flaw) {
            (Err(_), Flaw::ReturnsBeforeTheAttachEnds | Flaw::TakesAcceptedForDone) => {
                Attachment::default()
            }
            (result, _) => result.map_err(|error| self.garble(error))?,
        };
        match self.flaw {
            Flaw::ReportsOneSlotForAll => attachment.device_paths.insert(0, "/dev/sdb".to_owned()),
            Flaw::WritesBackTheListItRead => {
                let now = self.cloud.disks(instance).into_keys();
                for newcomer in now.filter(|other| other != disk && !listed.contains_key(other)) {
                    self.cloud.detach_directly(instance, &newcomer);
                }
            }
            _ => {}
        }
        Ok(attachment)
    }

    async fn detach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &DetachOptions,
    ) -> Result<()> {
        let _turn = self.take_turn(Flaw::ChangesOneAtATime).await;
        let (mut instance, mut options) = (instance.clone(), options.clone());
        let holders = self.cloud.holders(disk);
        match self.flaw {
            Flaw::DetachesFromAnyHolder => {
                instance = holders.into_keys().next().unwrap_or(instance)
            }
            Flaw::ReadsPowerOnlyOnce if self.is_stopped(&instance) => {
                options.only_if_stopped = false
            }
            Flaw::AlwaysForces => options.force = true,
            Flaw::DetachesTheBootDisk => self.cloud.detach_directly(&instance, disk),
            Flaw::ForgetsWhatItSent if !holders.contains_key(&instance) => return Ok(()),
            _ => {}
        }
        self.inner.detach(&instance, disk, &options).await
    }

    async fn power_off(
        &self,
        instance: &InstanceId,
        options: &PowerOffOptions,
    ) -> Result<Presence<PowerState>> {
        let _turn = self.take_turn(Flaw::QueuesItsPowerOff).await;
        let mut options = options.clone();
        match self.flaw {
            Flaw::TakesAnAcceptedStopForDone => options.timeout = Some(Duration::from_secs(1)),
            Flaw::DeletesToStop => self.cloud.delete_instance(instance)?,
            Flaw::AlwaysDiscardsLocalData => options.discard_local_data = true,
            _ => {}
        }
        match (self.inner.power_off(instance, &options).await, self.flaw) {
            (Err(_), Flaw::TakesAnAcceptedStopForDone) => {
                Ok(Presence::Present(PowerState::Stopped))
            }
            (Err(_), Flaw::StopsWhateverHasTheName) => {
                self.inner.power_off(instance, &options).await
            }
            (result, _) => result,
        }
    }

    async fn power_on(&self, instance: &InstanceId, options: &PowerOnOptions) -> Result<()> {
        self.inner.power_on(instance, options).await
    }

    async fn list_instances(&self, options: &ListOptions) -> Result<Vec<ListedInstance>> {
        let listed = self.inner.list_instances(options).await;
        if self.flaw == Flaw::TakesAFailedListForEmpty {
            Ok(listed.unwrap_or_default())
        } else {
            listed
        }
    }

    async fn list_disks(&self, options: &ListOptions) -> Result<Vec<ListedDisk>> {
        let all = ListOptions::default();
        self.inner.list_disks(if self.flaw == Flaw::IgnoresTags { &all } else { options }).await
    }

    async fn shutdown(&self, timeout: Duration) -> ShutdownReport {
        self.inner.shutdown(timeout).await
    }
}
