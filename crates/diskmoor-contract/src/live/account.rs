//! The user's instances and disk: vetting them, watching them, and putting them back.

use std::{collections::BTreeMap, slice, sync::Arc, time::Duration};

use diskmoor_core::{
    AttachOptions, AttachState, DetachOptions, DiskId, DiskStatus, Error, ErrorKind, InstanceId,
    PowerOnOptions, PowerState, Presence, Result, VolumeProvider,
};
use tokio::time::sleep;

/// How often, a second apart, the cloud is read until its two views agree.
const READS_TO_AGREE: u32 = 30;

type Holders = BTreeMap<InstanceId, AttachState>;

/// All IDs here are resolved.
pub(super) struct Account {
    /// It makes no change of its own unless the cases' providers fail to undo theirs.
    observer: Arc<dyn VolumeProvider>,
    pub(super) instances: [InstanceId; 2],
    pub(super) disk: DiskId,
    pub(super) first_runs: bool,
    pub(super) shareable: bool,
}

impl Account {
    /// Reads what the user named, and refuses what is not fit for the check.
    pub(super) async fn vet(
        observer: Arc<dyn VolumeProvider>,
        [first, second]: &[InstanceId; 2],
        disk: &DiskId,
        for_writing: bool,
    ) -> Result<Self> {
        let instances =
            [observer.resolve_instance(first).await?, observer.resolve_instance(second).await?];
        let disk = observer.resolve_disk(disk, Some(first)).await?;
        if instances[0] == instances[1] {
            let text = format!("the check needs two instances, but both IDs name {}", instances[0]);
            return Err(Error::new(ErrorKind::InvalidInput, text));
        }
        let mut runs = Vec::new();
        for instance in &instances {
            let Presence::Present(power) = observer.power_state(instance).await? else {
                let text = format!("the instance {instance} does not exist");
                return Err(Error::new(ErrorKind::InstanceNotFound, text));
            };
            runs.push(power == PowerState::Running);
        }
        let mut account = Self { observer, instances, disk, first_runs: runs[0], shareable: false };
        account.shareable = account.disk_status().await?.shareable;
        let (holders, _) = account.read().await?;
        account
            .expect_free(holders)
            .map_err(|error| error.with_context("the check needs a free disk"))?;
        for instance in account.instances.iter().filter(|_| for_writing) {
            let (disk, options) = (&account.disk, AttachOptions::default());
            let fit = account.observer.check_attach(instance, disk, &options).await;
            fit.map_err(|error| error.with_context(format!("{instance} cannot take {disk}")))?;
        }
        Ok(account)
    }

    /// The disk's holders, once the disk and the instances agree on them, as reads that lag do not.
    pub(super) async fn holders(&self) -> Result<Holders> {
        for _ in 1..READS_TO_AGREE {
            if let (holders, true) = self.read().await? {
                return Ok(holders);
            }
            sleep(Duration::from_secs(1)).await;
        }
        Ok(self.read().await?.0)
    }

    pub(super) async fn power(&self, instance: &InstanceId) -> Result<Presence<PowerState>> {
        self.observer.power_state(instance).await
    }

    /// Starts the first instance again, through the provider that may still be stopping it.
    pub(super) async fn restore_power(&self, used: &[Arc<dyn VolumeProvider>]) -> Result<()> {
        let provider = used.last().unwrap_or(&self.observer);
        provider.power_on(&self.instances[0], &PowerOnOptions::default()).await
    }

    /// Frees the disk from both instances, and from no other.
    ///
    /// The providers that made the changes go first, since only they know of a write that the
    /// cloud does not show yet.
    pub(super) async fn restore(&self, used: &[Arc<dyn VolumeProvider>]) -> Result<()> {
        let mut unsettled = None;
        for provider in used {
            let doubt = self.detach(provider.as_ref()).await.err();
            unsettled = unsettled.or(doubt.filter(|error| error.kind() == ErrorKind::Timeout));
        }
        let mut holders = self.holders().await?;
        if self.instances.iter().any(|instance| holders.contains_key(instance)) {
            self.detach(self.observer.as_ref()).await?;
            holders = self.holders().await?;
        } else if let Some(error) = unsettled {
            // The detach was still waiting for an attach that no read shows.
            return Err(error);
        }
        self.expect_free(holders)
    }

    async fn detach(&self, provider: &dyn VolumeProvider) -> Result<()> {
        let [first, second] = &self.instances;
        let options = DetachOptions::default();
        let earlier = provider.detach(first, &self.disk, &options).await;
        earlier.and(provider.detach(second, &self.disk, &options).await)
    }

    /// Every holder that either view shows, and whether the views agree.
    async fn read(&self) -> Result<(Holders, bool)> {
        let mut holders = self.disk_status().await?.holders;
        let mut agreed = true;
        for (instance, status) in self.observer.inspect_instances(&self.instances).await {
            let disks = status?.present().map(|status| status.disks).unwrap_or_default();
            let listed = disks.get(&self.disk).map(|disk| disk.state);
            agreed &= listed == holders.get(&instance).copied();
            if let Some(state) = listed {
                holders.entry(instance).or_insert(state);
            }
        }
        Ok((holders, agreed))
    }

    async fn disk_status(&self) -> Result<DiskStatus> {
        let disk = &self.disk;
        let status = self.observer.inspect_disks(slice::from_ref(disk)).await.remove(disk);
        let missing = || format!("the disk {disk} does not exist");
        let status = status.transpose()?.and_then(Presence::present);
        status.ok_or_else(|| Error::new(ErrorKind::DiskNotFound, missing()))
    }

    fn expect_free(&self, holders: Holders) -> Result<()> {
        if holders.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = holders.keys().map(InstanceId::as_str).collect();
        let text = format!("{} is held by {}", self.disk, names.join(", "));
        Err(Error::new(ErrorKind::AttachedElsewhere, text).with_holders(holders.into_keys()))
    }
}
