//! Azure, as the engine sees it.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use diskmoor_core::{
    AttachOptions, Capabilities, DiskId, DiskStatus, Error, ErrorKind, InstanceId, InstanceStatus,
    PowerState, Presence, Result, Scope,
};
use diskmoor_engine::{
    Calls, Change, Charge, DiskMatches, DiskRead, Driver, Earlier, Goal, InstanceMatches, Intent,
    Link, Polling, PowerGoal, Profile, Progress, Purpose, Schedule, SharedReads,
};
use diskmoor_io::expiring::ExpiringMap;

use crate::{
    admit,
    client::Client,
    id::{DiskPath, Group, Instance, VmPath},
    inventory,
    listing::{self, Extent, Home},
    operation::Operation,
    power::{self, PowerOperation},
    quota,
    resolve::{self, Nodes},
    settings::{CACHING_MODE, EXCLUDE_LUNS, Settings},
    updates::Updates,
    view::{Disk, Place, Provisioning, Vm},
    write::Writer,
};

/// How long lists are assumed to lag behind what this provider has done or seen.
const LIST_LAG: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(crate) struct AzureDriver {
    client: Client,
    /// The subscription and location that the user has pinned.
    pins: Scope,
    home: Home,
    /// An error if the settings give no one group in which to look for node names.
    nodes: Result<Nodes>,
    writer: Writer,
    updates: Updates,
    /// What was lately changed, or seen gone or stopped, so that a list could contradict it.
    unlistable_vms: ExpiringMap<InstanceId, ()>,
    unlistable_disks: ExpiringMap<DiskId, ()>,
}

impl AzureDriver {
    pub(crate) fn new(client: Client, pins: Scope, home: Home, nodes: Result<Nodes>) -> Self {
        Self {
            home,
            client,
            pins,
            nodes,
            writer: Writer::default(),
            updates: Updates::default(),
            unlistable_vms: ExpiringMap::default(),
            unlistable_disks: ExpiringMap::default(),
        }
    }

    fn extent(&self) -> Result<Extent<'_>> {
        let subscription =
            self.pins.account.as_deref().or(self.home.subscription.as_deref()).ok_or_else(
                || {
                    let message =
                        "the subscription is not known: pin it, or set AZURE_SUBSCRIPTION_ID";
                    Error::new(ErrorKind::InvalidInput, message).with_setup_fault(true)
                },
            )?;
        Ok(Extent {
            subscription,
            location: self.pins.region.as_deref(),
            group: self.home.group.as_deref(),
        })
    }

    fn check_subscription(&self, group: &Group) -> Result<()> {
        check_pin("subscription", &self.pins.account, Some(&group.subscription))
    }

    fn check_location(&self, place: &Place) -> Result<()> {
        check_pin("location", &self.pins.region, place.location.as_ref())
    }

    async fn resolve_node(&self, node: &str) -> Result<VmPath> {
        let nodes = self.nodes.as_ref().map_err(|cause| {
            let message = format!("{node:?} is no Azure resource ID, and {cause}");
            Error::new(ErrorKind::InvalidInput, message).with_setup_fault(true)
        })?;
        self.check_subscription(nodes.group())?;
        nodes.resolve(&self.client, node).await
    }

    fn disk_path(&self, disk: &DiskId) -> Result<DiskPath> {
        let path = DiskPath::parse(disk.as_str())?;
        self.check_subscription(&path.group)?;
        Ok(path)
    }
}

fn check_pin(what: &str, pinned: &Option<String>, found: Option<&String>) -> Result<()> {
    match (pinned, found) {
        (Some(pinned), Some(found)) if pinned != found => {
            let message = format!("{what} {found} is outside the pinned {what}, {pinned}");
            Err(Error::new(ErrorKind::InvalidInput, message).outside_scope())
        }
        _ => Ok(()),
    }
}

#[async_trait]
impl Driver for AzureDriver {
    type Instance = Vm;
    type Disk = Disk;
    type Operation = Operation;
    type PowerOperation = PowerOperation;

    fn profile(&self) -> Profile {
        let mut capabilities = Capabilities::default();
        capabilities.shared = true;
        capabilities.force_detach = true;
        capabilities.power_control = true;
        capabilities.listing = true;
        capabilities.settings = vec![CACHING_MODE.to_owned(), EXCLUDE_LUNS.to_owned()];
        Profile {
            changes_per_write: 64,
            // Stays within an operation's own bucket of 45 polls, refilled every 4 seconds.
            operation_polls: Schedule::every(Duration::from_millis(500)),
            polling: Polling::Separate,
            // Leaves half of a VM's 36 reads for questions, and ends just under their refill rate.
            state_polls: Schedule {
                first: Duration::from_millis(500),
                interval: Duration::from_secs(1),
                slow_after: Duration::from_secs(12),
                slow_interval: Duration::from_secs(6),
            },
            ..Profile::new(capabilities)
        }
    }

    fn calls(&self) -> &Calls {
        &self.client.calls
    }

    async fn scope(&self) -> Result<Scope> {
        Ok(self.pins.clone())
    }

    fn check_disk_id(&self, disk: &DiskId) -> Result<()> {
        self.disk_path(disk).map(drop)
    }

    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        match Instance::parse(instance.as_str())? {
            Instance::Path(vm) => self.check_subscription(&vm.group).map(|()| vm.id()),
            Instance::Node(node) => Ok(self.resolve_node(&node).await?.id()),
            Instance::Located { location, node } => {
                check_pin("location", &self.pins.region, Some(&location))?;
                let vm = self.resolve_node(&node).await?;
                resolve::check_location(&self.client, &vm, &location).await.map(|()| vm.id())
            }
            Instance::UnderSet { vm, set } => {
                self.check_subscription(&vm.group)?;
                resolve::check_under_set(&self.client, &vm, &set).await.map(|()| vm.id())
            }
        }
    }

    async fn resolve_disk(&self, disk: &DiskId, _instance: Option<&InstanceId>) -> Result<DiskId> {
        Ok(self.disk_path(disk)?.id())
    }

    async fn read_instance(&self, instance: &InstanceId, purpose: Purpose) -> Result<Presence<Vm>> {
        let path = VmPath::parse(instance.as_str())?;
        let mut read = self.client.vm(&path, purpose == Purpose::Change).await?;
        if let Ok(nodes) = &self.nodes {
            nodes.check(&self.client, &path, &read).await?;
        }
        if let Presence::Present(vm) = &mut read {
            self.check_location(&vm.place)?;
            self.updates.observe(vm);
        }
        if read.as_ref().map(|vm| vm.power).is_stopped_or_gone() {
            self.unlistable_vms.put(instance.clone(), (), LIST_LAG);
        }
        Ok(read)
    }

    fn split_instances(&self, instances: Vec<InstanceId>) -> Vec<Vec<InstanceId>> {
        inventory::split_vms(instances)
    }

    async fn list_instances(
        &self,
        instances: &[InstanceId],
        purpose: Purpose,
    ) -> Result<BTreeMap<InstanceId, Presence<Vm>>> {
        if purpose == Purpose::Change {
            return Ok(BTreeMap::new());
        }
        let listable = instances.iter().filter(|id| self.unlistable_vms.get(id).is_none());
        let paths = listable.filter_map(|id| VmPath::parse(id.as_str()).ok()).collect();
        let with_disks = purpose == Purpose::Disks;
        let mut vms = inventory::vms(&self.client, paths, with_disks).await?;
        vms.retain(|vm| self.check_location(&vm.place).is_ok());
        vms.retain(|vm| !with_disks || vm.storage().is_ok());
        Ok(vms.into_iter().map(|vm| (vm.id.clone(), Presence::Present(vm))).collect())
    }

    async fn read_disk(&self, disk: &DiskId, _purpose: Purpose) -> Result<Presence<Disk>> {
        let read = self.client.disk(&self.disk_path(disk)?).await?;
        if let Presence::Present(disk) = &read {
            self.check_location(&disk.place)?;
        }
        Ok(read)
    }

    fn split_disks(&self, disks: Vec<DiskId>) -> Vec<Vec<DiskId>> {
        inventory::split_disks(disks)
    }

    async fn list_disks(
        &self,
        disks: &[DiskId],
        purpose: Purpose,
    ) -> Result<BTreeMap<DiskId, Presence<Disk>>> {
        if purpose == Purpose::Change {
            return Ok(BTreeMap::new());
        }
        let listable = disks.iter().filter(|id| self.unlistable_disks.get(id).is_none());
        let paths = listable.filter_map(|id| self.disk_path(id).ok()).collect();
        let mut disks = inventory::disks(&self.client, paths).await?;
        disks.retain(|disk| self.check_location(&disk.place).is_ok());
        Ok(disks.into_iter().map(|disk| (disk.path.id(), Presence::Present(disk))).collect())
    }

    async fn all_instances(&self, matches: &mut InstanceMatches) -> Result<()> {
        listing::instances(&self.client, self.extent()?, matches).await
    }

    async fn all_disks(&self, matches: &mut DiskMatches) -> Result<()> {
        listing::disks(&self.client, self.extent()?, matches).await
    }

    fn power(&self, vm: &Vm) -> PowerState {
        vm.power
    }

    fn instance_status(&self, vm: &Vm) -> Result<InstanceStatus> {
        vm.status()
    }

    fn disk_status(&self, disk: &Disk) -> DiskStatus {
        disk.status()
    }

    /// A list alone never says that a disk is not attached.
    async fn holds(&self, vm: &Vm, disks: &[DiskId]) -> Result<Vec<bool>> {
        let held_by = |vm: &Vm| disks.iter().map(|disk| vm.holds(disk)).collect::<Result<Vec<_>>>();
        let held = held_by(vm)?;
        if !vm.is_listed || !held.contains(&false) {
            return Ok(held);
        }
        match self.read_instance(&vm.id, Purpose::Disks).await? {
            Presence::Present(fresh) => held_by(&fresh),
            Presence::Gone => Ok(vec![false; disks.len()]),
        }
    }

    fn link(&self, vm: &Vm, disk: &DiskId, read: DiskRead<'_, Disk>) -> Result<Link> {
        vm.link(disk, read)
    }

    fn check_settings(&self, options: &AttachOptions) -> Result<()> {
        Settings::of(options).map(drop)
    }

    fn check_repeat(&self, vm: &Vm, disk: &DiskId, options: &AttachOptions) -> Result<()> {
        admit::repeat(vm, disk, options)
    }

    fn admit(&self, vm: &Vm, change: &Change<Self>) -> Result<()> {
        match (&change.goal, &change.read) {
            (Goal::Attach(options), Some(disk)) => admit::attach(vm, disk, options),
            _ => admit::detach(vm, &change.disk),
        }
    }

    /// A write would preempt the one under way. A forced detach is meant to, and any other detach
    /// may once that work is overdue. Pending work on a disk shows in the list, so nothing else
    /// has to wait.
    async fn earlier_work(&self, vm: &Vm, intent: Intent) -> Result<Earlier> {
        let is_busy = matches!(vm.provisioning, Provisioning::Updating | Provisioning::Creating);
        let may_preempt = intent.forces || (intent.detaches && self.updates.is_overdue(vm));
        let must_wait = is_busy && (intent.attaches || intent.detaches) && !may_preempt;
        Ok(if must_wait { Earlier::Running } else { Earlier::None })
    }

    fn write_charges(&self, vm: &Vm, changes: &[Change<Self>]) -> Vec<Charge> {
        self.writer.charges(vm, changes)
    }

    async fn send(&self, vm: &Vm, changes: &mut [Change<Self>]) -> Result<Option<Operation>> {
        self.unlistable_vms.put(vm.id.clone(), (), LIST_LAG);
        for change in &*changes {
            self.unlistable_disks.put(change.disk.clone(), (), LIST_LAG);
        }
        self.writer.send(&self.client, vm, changes).await
    }

    async fn poll(
        &self,
        operation: &mut Operation,
        reads: &dyn SharedReads<Self>,
    ) -> Result<Progress> {
        operation.poll(&self.client, reads).await
    }

    fn machine_id(&self, vm: &Vm) -> Option<String> {
        vm.unique_id.clone()
    }

    async fn admit_power(&self, vm: &Vm, goal: PowerGoal) -> Result<()> {
        power::admit(vm, goal)
    }

    fn power_charges(&self, vm: &Vm, _: PowerGoal) -> Vec<Charge> {
        quota::update(&vm.path)
    }

    async fn send_power(
        &self,
        vm: &Vm,
        goal: PowerGoal,
        _: u128,
    ) -> Result<Option<PowerOperation>> {
        self.unlistable_vms.put(vm.id.clone(), (), LIST_LAG);
        PowerOperation::send(&self.client, vm, goal).await
    }

    async fn poll_power(&self, operation: &mut PowerOperation) -> Result<Progress> {
        operation.poll(&self.client).await
    }
}
