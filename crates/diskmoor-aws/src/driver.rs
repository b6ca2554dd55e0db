//! EC2 as the engine sees it.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use async_trait::async_trait;
use diskmoor_core::{
    Capabilities, DiskId, DiskStatus, Error, ErrorKind, InstanceId, InstanceStatus, Permission,
    PowerState, Presence, Result, Scope,
};
use diskmoor_engine::{
    Calls, Change, Charge, DiskMatches, DiskRead, Driver, Earlier, InstanceMatches, Intent, Link,
    Polling, PowerGoal, Profile, Progress, Purpose, Schedule, SharedReads,
};

use crate::{
    account::Account,
    admit,
    client::{Client, FILTER_VALUES},
    id, listing,
    operation::Operation,
    power::{self, InstanceStores},
    quota, view,
    wire::{Instance, Volume},
    write::Writer,
};

/// EC2 can deny that it knows something which it has just created, so it is asked again after this.
const SECOND_LOOK: Duration = Duration::from_secs(1);
/// Polling adds half of this to a change, on average.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Debug)]
pub(crate) struct AwsDriver {
    client: Client,
    account: Account,
    region: String,
    writer: Writer,
    stores: InstanceStores,
}

impl AwsDriver {
    pub(crate) fn new(client: Client, account: Account, region: String) -> Self {
        let (writer, stores) = Default::default();
        Self { client, account, region, writer, stores }
    }

    /// Reads one thing. `None` means that EC2 twice did not know it, in the pinned account.
    async fn look_up<T, F>(&self, read: impl Fn() -> F) -> Result<Option<T>>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let mut found = read().await?;
        if found.is_none() {
            tokio::time::sleep(SECOND_LOOK).await;
            found = read().await?;
        }
        match found {
            Some(_) => self.account.check_once(&self.client).await?,
            None => self.account.check(&self.client).await?,
        }
        Ok(found)
    }
}

/// Splits `ids` into as many as one filter takes. An ID does not show its zone, so one zone's outage
/// can fail or stall any list. The engine then reads singly, which works for the other zones.
fn filters_of<Id: Clone>(ids: &[Id]) -> Vec<Vec<Id>> {
    ids.chunks(FILTER_VALUES).map(<[Id]>::to_vec).collect()
}

#[async_trait]
impl Driver for AwsDriver {
    type Instance = Instance;
    type Disk = Volume;
    type Operation = Operation;
    type PowerOperation = Infallible;

    fn profile(&self) -> Profile {
        let mut capabilities = Capabilities::default();
        capabilities.shared = true;
        capabilities.force_detach = true;
        capabilities.power_control = true;
        capabilities.listing = true;
        Profile {
            // The most volumes that any instance type takes.
            writes_per_instance: 128,
            operation_polls: Schedule::every(POLL_INTERVAL),
            polling: Polling::Shared,
            state_polls: Schedule::every(POLL_INTERVAL),
            busy_read_spacing: Duration::from_millis(600),
            lists_at_once: 4,
            stale_window: view::STALE_WINDOW,
            aborts_attach: true,
            ..Profile::new(capabilities)
        }
    }

    fn calls(&self) -> &Calls {
        self.client.calls()
    }

    async fn scope(&self) -> Result<Scope> {
        let mut scope = Scope::default();
        scope.account = self.account.current(&self.client).await?;
        scope.region = Some(self.region.clone());
        Ok(scope)
    }

    fn check_disk_id(&self, disk: &DiskId) -> Result<()> {
        id::volume(disk.as_str())?.check_region(&self.region)
    }

    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        let parsed = id::instance(instance.as_str())?;
        parsed.check_region(&self.region)?;
        Ok(parsed.bare.into())
    }

    async fn resolve_disk(&self, disk: &DiskId, _: Option<&InstanceId>) -> Result<DiskId> {
        let parsed = id::volume(disk.as_str())?;
        parsed.check_region(&self.region)?;
        Ok(parsed.bare.into())
    }

    async fn read_instance(&self, instance: &InstanceId, _: Purpose) -> Result<Presence<Instance>> {
        let read = || async {
            let found = self.client.instance(instance).await?;
            Ok(found.inspect(|found| self.account.note_owner(found)))
        };
        let found = self.look_up(read).await?;
        Ok(found.map_or(Presence::Gone, view::instance_presence))
    }

    fn split_instances(&self, instances: Vec<InstanceId>) -> Vec<Vec<InstanceId>> {
        filters_of(&instances)
    }

    async fn list_instances(
        &self,
        instances: &[InstanceId],
        _: Purpose,
    ) -> Result<BTreeMap<InstanceId, Presence<Instance>>> {
        let found = self.client.instances(instances).await?;
        found.iter().for_each(|found| self.account.note_owner(found));
        self.account.check_once(&self.client).await?;
        Ok(found
            .into_iter()
            .map(|found| (found.id.clone(), view::instance_presence(found)))
            .collect())
    }

    async fn read_disk(&self, disk: &DiskId, _: Purpose) -> Result<Presence<Volume>> {
        let found = self.look_up(|| self.client.volume(disk)).await?;
        Ok(found.map_or(Presence::Gone, view::volume_presence))
    }

    fn split_disks(&self, disks: Vec<DiskId>) -> Vec<Vec<DiskId>> {
        filters_of(&disks)
    }

    async fn list_disks(
        &self,
        disks: &[DiskId],
        _: Purpose,
    ) -> Result<BTreeMap<DiskId, Presence<Volume>>> {
        self.account.check_once(&self.client).await?;
        let found = self.client.volumes(disks).await?.into_iter();
        Ok(found.map(|found| (found.id.clone(), view::volume_presence(found))).collect())
    }

    async fn all_instances(&self, matches: &mut InstanceMatches) -> Result<()> {
        self.account.check(&self.client).await?;
        listing::instances(&self.client, matches).await
    }

    async fn all_disks(&self, matches: &mut DiskMatches) -> Result<()> {
        self.account.check(&self.client).await?;
        listing::disks(&self.client, matches).await
    }

    async fn dry_run(
        &self,
        change: Permission,
        instance: &InstanceId,
        disk: &DiskId,
    ) -> Result<()> {
        self.client.dry_run(change, instance, disk).await
    }

    fn power(&self, instance: &Instance) -> PowerState {
        view::power(instance)
    }

    fn instance_status(&self, instance: &Instance) -> Result<InstanceStatus> {
        Ok(view::instance_status(instance))
    }

    fn disk_status(&self, disk: &Volume) -> DiskStatus {
        view::disk_status(disk)
    }

    async fn holds(&self, instance: &Instance, disks: &[DiskId]) -> Result<Vec<bool>> {
        Ok(disks.iter().map(|disk| instance.mapping(disk).is_some()).collect())
    }

    fn link(&self, instance: &Instance, disk: &DiskId, read: DiskRead<'_, Volume>) -> Result<Link> {
        Ok(match read {
            DiskRead::NotRead => Link::NeedsDisk,
            DiskRead::Gone => view::link(instance, disk, None),
            DiskRead::Present(volume) => view::link(instance, disk, Some(volume)),
        })
    }

    /// A volume that AWS's own resource holds cannot be on an instance, and refuses every detach.
    fn may_hide_attach(&self, volume: &Volume) -> bool {
        volume.managed_holders.is_empty()
    }

    fn admit(&self, instance: &Instance, change: &Change<Self>) -> Result<()> {
        match (change.goal.is_attach(), change.read.as_deref()) {
            (true, Some(volume)) => admit::attach(instance, volume),
            (true, None) => Ok(()),
            (false, volume) => admit::detach(instance, &change.disk, volume),
        }
    }

    /// The reads show all work under way. This is the last point at which an attach may wait for a
    /// request, so the instance's cards are counted here.
    async fn earlier_work(&self, instance: &Instance, intent: Intent) -> Result<Earlier> {
        if intent.attaches {
            self.writer.cards.learn(&self.client, instance).await;
        }
        Ok(Earlier::None)
    }

    fn write_charges(&self, _: &Instance, changes: &[Change<Self>]) -> Vec<Charge> {
        let quota = |attaches| if attaches { &quota::ATTACH } else { &quota::DETACH };
        changes.iter().map(|change| quota(change.goal.is_attach()).charge()).collect()
    }

    async fn send(
        &self,
        instance: &Instance,
        changes: &mut [Change<Self>],
    ) -> Result<Option<Operation>> {
        let [change] = changes else {
            return Err(Error::new(ErrorKind::Other, "an EC2 write carries exactly one change"));
        };
        Ok(Some(match change.goal.is_attach() {
            true => self.writer.attach(&self.client, instance, change).await?,
            false => self.writer.detach(&self.client, instance, change).await?,
        }))
    }

    async fn poll(
        &self,
        operation: &mut Operation,
        reads: &dyn SharedReads<Self>,
    ) -> Result<Progress> {
        operation.poll(reads).await
    }

    async fn admit_power(&self, instance: &Instance, goal: PowerGoal) -> Result<()> {
        power::admit(&self.client, &self.stores, instance, goal).await
    }

    fn power_charges(&self, _: &Instance, goal: PowerGoal) -> Vec<Charge> {
        vec![if goal.is_off() { quota::STOP.charge() } else { quota::START.charge() }]
    }

    async fn send_power(
        &self,
        instance: &Instance,
        goal: PowerGoal,
        _: u128,
    ) -> Result<Option<Infallible>> {
        match goal {
            PowerGoal::Off { .. } => self.client.stop_instance(&instance.id).await?,
            PowerGoal::On => self.client.start_instance(&instance.id).await?,
        }
        Ok(None)
    }
}
