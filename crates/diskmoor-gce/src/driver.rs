//! GCE, as the engine sees it.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use diskmoor_core::{
    AttachOptions, Capabilities, DiskId, DiskStatus, Error, ErrorKind, InstanceId, InstanceStatus,
    PowerState, Presence, Result, Scope,
};
use diskmoor_engine::{
    Calls, Change, Charge, DiskMatches, DiskRead, Driver, Earlier, Goal, InstanceMatches, Intent,
    Link, OwnOperations, PowerGoal, Profile, Progress, Purpose, Schedule, SharedReads,
};

use crate::{
    admit,
    client::Client,
    config::Config,
    error,
    id::{Kind, Resource},
    inventory, listing,
    operation::{self, Operation},
    power::{self, PowerOperation},
    quota,
    resolve::Resolver,
    view::{self, Disk, Instance},
    wire,
};

#[derive(Debug)]
pub(crate) struct GceDriver {
    client: Client,
    resolver: Resolver,
    own_operations: OwnOperations,
}

impl GceDriver {
    pub(crate) fn new(client: Client, config: Config) -> Self {
        Self { client, resolver: Resolver::new(config), own_operations: OwnOperations::default() }
    }
}

fn request_id(token: u128) -> uuid::Uuid {
    uuid::Builder::from_random_bytes(token.to_le_bytes()).into_uuid()
}

#[async_trait]
impl Driver for GceDriver {
    type Instance = Instance;
    type Disk = Disk;
    type Operation = Operation;
    type PowerOperation = PowerOperation;

    fn profile(&self) -> Profile {
        let mut capabilities = Capabilities::default();
        capabilities.read_only = true;
        capabilities.shared = true;
        capabilities.power_control = true;
        capabilities.listing = true;
        // One write at a time on an instance, as `Profile::new` has it. Compute would queue about 32,
        // but what waits there cannot be cancelled, and runs in no reliable order.
        Profile {
            operation_polls: Schedule::long_poll(),
            busy_read_spacing: Duration::from_millis(250),
            ..Profile::new(capabilities)
        }
    }

    fn calls(&self) -> &Calls {
        &self.client.calls
    }

    async fn scope(&self) -> Result<Scope> {
        let mut scope = Scope::default();
        scope.account.clone_from(&self.resolver.config.project);
        scope.region.clone_from(&self.resolver.config.region);
        Ok(scope)
    }

    fn check_disk_id(&self, disk: &DiskId) -> Result<()> {
        self.resolver.parse(Kind::Disk, disk.as_str()).map(drop)
    }

    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        let found = self.resolver.resolve::<wire::Instance>(&self.client, instance.as_str(), None);
        Ok(found.await?.instance_id())
    }

    async fn resolve_disk(&self, disk: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId> {
        let near =
            instance.map(|id| Resource::from_link(Kind::Instance, id.as_str())).transpose()?;
        let near = near.as_ref();
        Ok(self.resolver.resolve::<wire::Disk>(&self.client, disk.as_str(), near).await?.disk_id())
    }

    async fn read_instance(&self, instance: &InstanceId, _: Purpose) -> Result<Presence<Instance>> {
        let wanted = Resource::from_link(Kind::Instance, instance.as_str())?;
        let Some((resource, answer)) = inventory::one(&self.client, &wanted).await? else {
            return Ok(Presence::Gone);
        };
        let mut found = Instance::new(resource, answer)?;
        operation::note_starts(&self.client, std::slice::from_mut(&mut found)).await;
        Ok(Presence::Present(found))
    }

    fn split_instances(&self, instances: Vec<InstanceId>) -> Vec<Vec<InstanceId>> {
        inventory::split(Kind::Instance, instances)
    }

    async fn list_instances(
        &self,
        instances: &[InstanceId],
        _: Purpose,
    ) -> Result<BTreeMap<InstanceId, Presence<Instance>>> {
        let found = inventory::many(&self.client, instances).await?.into_iter();
        let mut found: Vec<_> =
            found.filter_map(|(resource, answer)| Instance::new(resource, answer).ok()).collect();
        operation::note_starts(&self.client, &mut found).await;
        Ok(found
            .into_iter()
            .map(|instance| (instance.resource.instance_id(), Presence::Present(instance)))
            .collect())
    }

    async fn read_disk(&self, disk: &DiskId, _: Purpose) -> Result<Presence<Disk>> {
        let wanted = Resource::from_link(Kind::Disk, disk.as_str())?;
        Ok(match inventory::one(&self.client, &wanted).await? {
            Some((resource, answer)) => Presence::Present(Disk::new(resource, answer)?),
            None => Presence::Gone,
        })
    }

    fn split_disks(&self, disks: Vec<DiskId>) -> Vec<Vec<DiskId>> {
        inventory::split(Kind::Disk, disks)
    }

    async fn list_disks(
        &self,
        disks: &[DiskId],
        _: Purpose,
    ) -> Result<BTreeMap<DiskId, Presence<Disk>>> {
        let found = inventory::many(&self.client, disks).await?.into_iter();
        Ok(found
            .filter_map(|(resource, answer)| Disk::new(resource, answer).ok())
            .map(|disk| (disk.resource.disk_id(), Presence::Present(disk)))
            .collect())
    }

    async fn all_instances(&self, matches: &mut InstanceMatches) -> Result<()> {
        listing::instances(&self.client, &self.resolver.config, matches).await
    }

    async fn all_disks(&self, matches: &mut DiskMatches) -> Result<()> {
        listing::disks(&self.client, &self.resolver.config, matches).await
    }

    fn power(&self, instance: &Instance) -> PowerState {
        instance.power()
    }

    fn instance_status(&self, instance: &Instance) -> Result<InstanceStatus> {
        instance.status()
    }

    fn disk_status(&self, disk: &Disk) -> DiskStatus {
        disk.status()
    }

    fn link(&self, instance: &Instance, disk: &DiskId, _: DiskRead<'_, Disk>) -> Result<Link> {
        Ok(match instance.device(disk)? {
            Some(device) if device.boot => Link::Boot(device.attachment()),
            Some(device) => Link::Attached(device.attachment()),
            None => Link::Detached,
        })
    }

    fn check_repeat(&self, instance: &Instance, disk: &DiskId, _: &AttachOptions) -> Result<()> {
        admit::repeat(instance, disk)
    }

    fn can_share(&self, disk: &Disk, options: &AttachOptions) -> bool {
        disk.can_share(options)
    }

    fn admit(&self, instance: &Instance, change: &Change<Self>) -> Result<()> {
        match (&change.goal, &change.read) {
            (Goal::Attach(options), Some(disk)) => admit::attach(instance, disk, options),
            _ => Ok(()),
        }
    }

    async fn earlier_work(&self, instance: &Instance, intent: Intent) -> Result<Earlier> {
        operation::earlier_work(&self.client, &self.own_operations, instance, intent).await
    }

    fn write_charges(&self, instance: &Instance, _: &[Change<Self>]) -> Vec<Charge> {
        vec![quota::write(&instance.resource.place)]
    }

    async fn send(
        &self,
        instance: &Instance,
        changes: &mut [Change<Self>],
    ) -> Result<Option<Operation>> {
        let [change] = changes else {
            return Err(Error::new(ErrorKind::Other, "Compute takes one disk in each request"));
        };
        let (vm, id) = (&instance.resource, instance.resource.instance_id());
        let users = change.read.as_ref().map(|disk| disk.users.clone()).unwrap_or_default();
        let request_id = request_id(change.token);
        let (accepted, attachment) = match &change.goal {
            Goal::Attach(options) => {
                let body = wire::AttachRequest {
                    source: change.disk.to_string(),
                    device_name: Resource::from_link(Kind::Disk, change.disk.as_str())?
                        .device_name(),
                    mode: if options.read_only { "READ_ONLY" } else { "READ_WRITE" },
                    r#type: "PERSISTENT",
                };
                let attachment = view::attachment(&body.device_name, options.read_only);
                (self.client.attach_disk(vm, &body, request_id).await, Some(attachment))
            }
            Goal::Detach(_) => {
                let Some(device) = instance.device(&change.disk)? else { return Ok(None) };
                (self.client.detach_disk(vm, &device.name, request_id).await, None)
            }
        };
        let accepted = accepted.map_err(|error| error::name_holders(error, &id, &users))?;
        let zone = vm.place.clone();
        let _own = self.own_operations.add(&accepted.name, vec![change.disk.clone()]);
        Ok(Some(Operation { zone, accepted, instance: id, attachment, users, _own }))
    }

    async fn poll(&self, operation: &mut Operation, _: &dyn SharedReads<Self>) -> Result<Progress> {
        operation.poll(&self.client).await
    }

    /// A managed group makes a VM again under the same name.
    fn machine_id(&self, instance: &Instance) -> Option<String> {
        Some(instance.number.to_string())
    }

    async fn admit_power(&self, instance: &Instance, goal: PowerGoal) -> Result<()> {
        power::admit(instance, goal)
    }

    fn power_charges(&self, instance: &Instance, _: PowerGoal) -> Vec<Charge> {
        vec![quota::write(&instance.resource.place)]
    }

    async fn send_power(
        &self,
        instance: &Instance,
        goal: PowerGoal,
        token: u128,
    ) -> Result<Option<PowerOperation>> {
        PowerOperation::send(&self.client, instance, goal, request_id(token)).await.map(Some)
    }

    async fn poll_power(&self, operation: &mut PowerOperation) -> Result<Progress> {
        operation.poll(&self.client).await
    }

    async fn close(&self) {
        self.client.close().await;
    }
}
