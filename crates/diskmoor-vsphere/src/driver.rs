//! vSphere's part of the engine's work.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use diskmoor_core::{
    AttachOptions, Capabilities, DiskId, DiskStatus, Error, ErrorKind, InstanceId, InstanceStatus,
    PowerState, Presence, Result, Scope,
};
use diskmoor_engine::{
    Calls, Change, Charge, DiskMatches, DiskRead, Driver, Earlier, InstanceMatches, Intent, Link,
    PowerGoal, Profile, Progress, Purpose, Schedule, SharedReads, split_by,
};
use futures::future::join_all;
use tokio::time::Instant;

use crate::{
    admit,
    error::{refused_detach, unavailable},
    id::{DiskName, is_share, parse_instance, recognizes},
    inventory::{Directory, Disk, Instance, Vcenter, read_disks},
    power::{self, PowerTask},
    slots,
    view::attachment,
    wire::{Bus, TaskState},
    write::{self, Operation},
};

/// A rival's task locks a disk before its VM shows it. This long is allowed for that task to end.
const RIVAL_LIMIT: Duration = Duration::from_secs(15);
const RIVAL_POLLS: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct VsphereDriver {
    pub(crate) calls: Calls,
    pub(crate) directory: Directory,
}

#[async_trait]
impl Driver for VsphereDriver {
    type Instance = Instance;
    type Disk = Disk;
    type Operation = Operation;
    type PowerOperation = PowerTask;

    fn profile(&self) -> Profile {
        let mut capabilities = Capabilities::default();
        capabilities.shared = true;
        capabilities.power_control = true;
        capabilities.listing = true;
        capabilities.settings = [admit::DISK_MODE, admit::KEEP].map(str::to_owned).into();
        Profile {
            changes_per_write: slots::MOST_DISKS,
            operation_polls: Schedule::long_poll(),
            state_polls: Schedule::every(Duration::from_millis(250)),
            busy_read_spacing: Duration::from_millis(200),
            ..Profile::new(capabilities)
        }
    }

    fn calls(&self) -> &Calls {
        &self.calls
    }

    async fn scope(&self) -> Result<Scope> {
        let (mut accounts, mut regions) = (Vec::new(), Vec::new());
        for vcenter in &self.directory.vcenters {
            let uuid = vcenter.client.login().await?.content.instance_uuid.clone();
            accounts.push(uuid.unwrap_or_else(|| vcenter.client.transport().host().to_owned()));
            regions.extend(vcenter.datacenters.iter().cloned());
        }
        accounts.dedup();
        let mut scope = Scope::default();
        scope.account = Some(accounts.join(","));
        scope.region = (!regions.is_empty()).then(|| regions.join(","));
        Ok(scope)
    }

    fn check_disk_id(&self, disk: &DiskId) -> Result<()> {
        DiskName::parse(disk).map(drop)
    }

    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        let (uuid, is_bare) = (parse_instance(instance)?, !recognizes(instance.as_str()));
        Ok(self.directory.resolve(uuid, is_bare).await?.instance_id())
    }

    async fn resolve_disk(&self, disk: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId> {
        let near = instance.and_then(|id| self.directory.vcenter_of(parse_instance(id).ok()?));
        match DiskName::parse(disk)? {
            DiskName::Path(path) => Ok(self.directory.true_path(path, near).await?.id()),
            name => Ok(name.id()),
        }
    }

    async fn read_instance(
        &self,
        instance: &InstanceId,
        purpose: Purpose,
    ) -> Result<Presence<Instance>> {
        self.directory.read(parse_instance(instance)?, purpose).await
    }

    fn split_instances(&self, instances: Vec<InstanceId>) -> Vec<Vec<InstanceId>> {
        split_by(instances, |id| self.directory.vcenter_of(parse_instance(id).ok()?))
    }

    async fn list_instances(
        &self,
        instances: &[InstanceId],
        purpose: Purpose,
    ) -> Result<BTreeMap<InstanceId, Presence<Instance>>> {
        let uuids: Vec<_> = instances.iter().map(parse_instance).collect::<Result<_>>()?;
        let found = self.directory.list(&uuids, purpose).await?.into_iter();
        Ok(found.map(|found| (found.uuid.instance_id(), Presence::Present(found))).collect())
    }

    async fn read_disk(&self, disk: &DiskId, purpose: Purpose) -> Result<Presence<Disk>> {
        let found = self.read_disks(std::slice::from_ref(disk), purpose).await.pop();
        found.unwrap_or_else(|| Err(unavailable("the disk was not read")))
    }

    fn split_disks(&self, disks: Vec<DiskId>) -> Vec<Vec<DiskId>> {
        // Disks on one datastore share the search for holders. A first class disk's ID shows none.
        split_by(disks, |id| match DiskName::parse(id) {
            Ok(DiskName::Path(path)) => Some(path.datastore),
            _ => None,
        })
    }

    async fn list_disks(
        &self,
        disks: &[DiskId],
        purpose: Purpose,
    ) -> Result<BTreeMap<DiskId, Presence<Disk>>> {
        let read = self.read_disks(disks, purpose).await;
        if let Some(Err(error)) = read.first().filter(|_| read.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        Ok(disks.iter().zip(read).filter_map(|(id, disk)| Some((id.clone(), disk.ok()?))).collect())
    }

    async fn all_instances(&self, matches: &mut InstanceMatches) -> Result<()> {
        self.directory.all_instances(matches).await
    }

    async fn all_disks(&self, matches: &mut DiskMatches) -> Result<()> {
        self.directory.all_disks(matches).await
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

    async fn holds(&self, instance: &Instance, disks: &[DiskId]) -> Result<Vec<bool>> {
        let mut held = Vec::new();
        for disk in disks {
            let link = instance.link(disk, &DiskRead::NotRead)?;
            let is_held = match link {
                Link::NeedsDisk => !self.directory.has_file(disk).await?,
                _ => link != Link::Detached,
            };
            if is_held && let Some(doubt) = instance.may_have_moved(disk) {
                return Err(doubt);
            }
            held.push(is_held);
        }
        Ok(held)
    }

    fn link(&self, instance: &Instance, disk: &DiskId, read: DiskRead<'_, Disk>) -> Result<Link> {
        instance.link(disk, &read)
    }

    fn check_settings(&self, options: &AttachOptions) -> Result<()> {
        admit::disk_mode(options).and(admit::keeps(options)).map(drop)
    }

    fn check_repeat(
        &self,
        instance: &Instance,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<()> {
        instance.device(disk)?.map_or(Ok(()), |device| admit::check_repeat(device, options))
    }

    fn can_share(&self, disk: &Disk, _: &AttachOptions) -> bool {
        disk.holders.iter().all(|holder| holder.multi_writer)
    }

    fn admit(&self, instance: &Instance, change: &Change<Self>) -> Result<()> {
        admit::admit(instance, change)
    }

    /// A task does not say which disk it is about, so any that changes the VM counts, except one
    /// that we are following: that is for other disks, unless it names them in the other way. A
    /// first class disk has both a path and an ID, and the engine takes those for two disks.
    async fn earlier_work(&self, instance: &Instance, intent: Intent) -> Result<Earlier> {
        let is_path = |disk: &DiskId| matches!(DiskName::parse(disk), Ok(DiskName::Path(_)));
        let is_for_others = |ours: Vec<DiskId>| {
            ours.iter().all(|one| intent.concludes.iter().all(|it| is_path(it) == is_path(one)))
        };
        let mut tasks = (instance.vm.tasks.iter()).filter(|task| {
            let ours = instance.vcenter.own_tasks.disks_of(&task.reference.id);
            task.changes_disks() && !ours.is_some_and(is_for_others)
        });
        // No task can attach a file share, so no task can change what is concluded about one.
        let only_confirms =
            !(intent.attaches || intent.detaches) && intent.concludes.iter().all(is_share);
        Ok(if only_confirms {
            Earlier::None
        } else if tasks.clone().any(|task| task.is_running()) {
            Earlier::Running
        } else if !intent.concludes.is_empty()
            && tasks.any(|task| task.state == TaskState::Succeeded)
        {
            // The server reads the devices first, and the task may have ended just after.
            Earlier::Ended
        } else {
            Earlier::None
        })
    }

    fn write_charges(&self, instance: &Instance, _: &[Change<Self>]) -> Vec<Charge> {
        instance.vcenter.client.transport().charges.to_vec()
    }

    async fn send(
        &self,
        instance: &Instance,
        changes: &mut [Change<Self>],
    ) -> Result<Option<Operation>> {
        write::send(instance, changes).await
    }

    async fn poll(
        &self,
        operation: &mut Operation,
        reads: &dyn SharedReads<Self>,
    ) -> Result<Progress> {
        if let Some((since, error)) = &operation.locked_out {
            return Ok(wait_for_rival(&operation.attaches, *since, error, reads).await);
        }
        let Some(task) = operation.vcenter.tasks.wait(&operation.task).await? else {
            return Ok(Progress::Ended);
        };
        Ok(match task.state {
            TaskState::Unfinished => Progress::Pending,
            TaskState::Succeeded => {
                operation.adds.take().map_or(Progress::Ended, |(path, uuid)| {
                    self.directory.note_disk(operation.vm, path, uuid);
                    Progress::Attached(attachment(Some(uuid), Some(Bus::Scsi)))
                })
            }
            TaskState::Failed if task.may_have_met_a_lock() && !operation.attaches.is_empty() => {
                let (since, error) = operation.locked_out.insert((Instant::now(), task.error()));
                wait_for_rival(&operation.attaches, *since, error, reads).await
            }
            TaskState::Failed if task.error().kind() == ErrorKind::Conflict => {
                // A unit may have been taken meanwhile. Another try helps only if something changed.
                let now = reads
                    .instance(&operation.vm.instance_id())
                    .await
                    .ok()
                    .and_then(Presence::present);
                let version = now.as_ref().and_then(|now| now.vm.change_version.as_ref());
                let changed = version.is_some_and(|version| *version != operation.planned_on);
                let error = task.error();
                let retryable = error.is_retryable() || changed;
                Progress::Failed(error.with_retryable(retryable))
            }
            TaskState::Failed if operation.detaches => {
                Progress::Failed(refused_detach(task.error()))
            }
            TaskState::Failed => Progress::Failed(task.error()),
        })
    }

    async fn admit_power(&self, instance: &Instance, _: PowerGoal) -> Result<()> {
        power::admit(instance)
    }

    fn power_charges(&self, instance: &Instance, _: PowerGoal) -> Vec<Charge> {
        instance.vcenter.client.transport().charges.to_vec()
    }

    async fn send_power(
        &self,
        instance: &Instance,
        goal: PowerGoal,
        _: u128,
    ) -> Result<Option<PowerTask>> {
        PowerTask::send(instance, goal).await.map(Some)
    }

    async fn poll_power(&self, task: &mut PowerTask) -> Result<Progress> {
        task.poll().await
    }

    async fn close(&self) {
        let close = async |vcenter: &Vcenter| {
            if let Some(rest) = &vcenter.rest {
                rest.close().await;
            }
            vcenter.client.close().await;
        };
        let closing: Vec<_> =
            self.directory.vcenters.iter().map(|vcenter| close(vcenter)).collect();
        join_all(closing).await;
    }
}

impl VsphereDriver {
    /// For a change, a disk whose holders are in doubt is returned all the same, and an attach is
    /// refused later. Otherwise a sick VM on the datastore would block a detach from another.
    async fn read_disks(&self, disks: &[DiskId], purpose: Purpose) -> Vec<Result<Presence<Disk>>> {
        let check = |read: Result<Presence<Disk>>| match read? {
            Presence::Present(disk) if purpose != Purpose::Change => {
                disk.check_holders().map(|()| Presence::Present(disk))
            }
            found => Ok(found),
        };
        read_disks(&self.directory, disks).await.into_iter().map(check).collect()
    }
}

/// Holds back the `error` of an attach that met a lock until one of `disks` shows a holder, which
/// the engine's next read then names.
async fn wait_for_rival(
    disks: &[DiskId],
    since: Instant,
    error: &Error,
    reads: &dyn SharedReads<VsphereDriver>,
) -> Progress {
    let found = join_all(disks.iter().map(|disk| reads.disk(disk)).collect::<Vec<_>>()).await;
    let all_free = found
        .iter()
        .all(|read| matches!(read, Ok(Presence::Present(disk)) if disk.holders.is_empty()));
    match all_free && since.elapsed() < RIVAL_LIMIT {
        true => Progress::PendingFor(RIVAL_POLLS),
        false => Progress::Failed(error.clone()),
    }
}
