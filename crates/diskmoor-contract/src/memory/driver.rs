//! The provider's driver, whose requests are calls on the cloud in memory.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use diskmoor_core::{
    AttachState, Capabilities, DiskId, DiskStatus, Error, ErrorKind, InstanceId, InstanceStatus,
    ListedDisk, ListedInstance, PowerState, Presence, Result, Scope,
};
use diskmoor_engine::{
    Calls, Change, Charge, DiskMatches, DiskRead, Driver, Goal, InstanceMatches, Link, PowerGoal,
    Profile, Progress, Purpose, Schedule, SharedReads,
};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Action, MemoryCloud, Write,
    world::{InstanceRead, OutcomeSlot, World, check_zones, refusal},
};
use crate::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Login {
    Valid,
    Wrong,
}

#[derive(Debug)]
pub(super) struct MemoryDriver {
    pub(super) cloud: MemoryCloud,
    pub(super) calls: Calls,
    pub(super) login: Login,
    pub(super) one_way: Duration,
}

impl MemoryDriver {
    /// Carries one request to the cloud, where `serve` learns whether a fault has refused it.
    /// `about` has the IDs of the instances or disks that the request names.
    async fn exchange<T>(
        &self,
        write: Option<Kind>,
        about: &[impl AsRef<str> + Sync],
        serve: impl FnOnce(&mut World, Result<()>) -> Result<T>,
    ) -> Result<T> {
        let round_trip = async {
            self.travel().await;
            let (number, silent) = {
                let mut world = self.cloud.world();
                world.traffic.requests += 1;
                world.traffic.writes += u64::from(write.is_some());
                world.traffic.forced += u64::from(write == Some(Kind::Disk(Action::ForceDetach)));
                let is_stalled = about.iter().any(|id| world.stalled.contains(id.as_ref()));
                (world.traffic.requests, is_stalled || world.has(Fault::Silence))
            };
            if silent {
                return std::future::pending().await;
            }
            if write.is_some() {
                self.cloud.outlast(Fault::StallWrites).await;
            }
            let answer = {
                let mut world = self.cloud.world();
                let admitted = self.gate(&world, write.is_some());
                serve(&mut world, admitted)
            };
            self.travel().await;
            answer.map_err(|error| error.with_request_id(request_id(number)))
        };
        timeout(self.calls.tuning().request_timeout, round_trip).await.unwrap_or_else(|_| {
            let error = Error::new(ErrorKind::Timeout, "the cloud did not answer");
            Err(error.with_may_have_happened(write.is_some()))
        })
    }

    async fn travel(&self) {
        if !self.one_way.is_zero() {
            sleep(self.one_way).await;
        }
    }

    fn gate(&self, world: &World, writes: bool) -> Result<()> {
        let hit = |all, only_writes| world.has(all) || (writes && world.has(only_writes));
        if self.login == Login::Wrong {
            Err(refusal(ErrorKind::Unauthenticated, "BadCredentials", "the login is wrong"))
        } else if world.has(Fault::Outage) {
            Err(internal_error().with_may_have_happened(writes))
        } else if hit(Fault::Throttle, Fault::ThrottleWrites) {
            Err(refusal(ErrorKind::Throttled, "SlowDown", "too many requests"))
        } else if hit(Fault::Deny, Fault::DenyWrites) {
            Err(refusal(ErrorKind::Denied, "Forbidden", "the login lacks a permission"))
        } else {
            Ok(())
        }
    }

    async fn read<T>(
        &self,
        call: &'static str,
        about: &[impl AsRef<str> + Sync],
        serve: impl Fn(&mut World) -> Result<T> + Sync,
    ) -> Result<T> {
        let serve = |world: &mut World, admitted: Result<()>| admitted.and_then(|()| serve(world));
        self.calls.read(call, &[], || self.exchange(None, about, serve)).await
    }

    async fn progress(&self, outcome: &OutcomeSlot) -> Result<Progress> {
        let serve = |_: &mut World| Ok(outcome.get().cloned().unwrap_or(Progress::Pending));
        self.read("poll", &[] as &[&str], serve).await
    }

    async fn list<K: AsRef<str> + Clone + Ord + Sync, V>(
        &self,
        call: &'static str,
        ids: &[K],
        read: fn(&mut World, &K) -> V,
    ) -> Result<BTreeMap<K, V>> {
        let small = [Fault::SmallPages, Fault::FailLaterPages];
        let page_size = if small.iter().any(|f| self.cloud.world().has(*f)) { 2 } else { 1000 };
        let mut found = BTreeMap::new();
        for (number, page) in ids.chunks(page_size).enumerate() {
            let serve = |world: &mut World| {
                if number > 0 && world.has(Fault::FailLaterPages) {
                    return Err(internal_error());
                }
                Ok(page.iter().map(|id| (id.clone(), read(world, id))).collect::<Vec<_>>())
            };
            found.extend(self.read(call, page, serve).await?);
        }
        Ok(found)
    }

    async fn write<T>(
        &self,
        action: Action,
        instance: &InstanceId,
        disk: &DiskId,
        act: impl FnOnce(&mut World) -> Result<T>,
    ) -> Result<T> {
        let serve = |world: &mut World, admitted: Result<()>| {
            let answer = admitted.and_then(|()| act(world));
            let (at, power, accepted) = (Instant::now(), world.power(instance), answer.is_ok());
            let (instance, disk) = (instance.clone(), disk.clone());
            world.note(Write { at, action, instance, disk, power, accepted });
            reply(world, answer)
        };
        let call = if action == Action::Attach { "attach" } else { "detach" };
        self.calls
            .write(call, &[], self.exchange(Some(Kind::Disk(action)), &[instance], serve))
            .await
    }
}

/// What a write is about.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Disk(Action),
    Power,
}

/// The answer to a write as it arrives, unless its reply is to be lost.
fn reply<T>(world: &mut World, answer: Result<T>) -> Result<T> {
    if answer.is_ok() && world.end(Fault::LoseNextReply) {
        let lost = Error::new(ErrorKind::Unavailable, "the connection closed");
        return Err(lost.with_may_have_happened(true));
    }
    answer
}

pub(super) fn request_id(number: u64) -> String {
    format!("request-{number}")
}

fn internal_error() -> Error {
    refusal(ErrorKind::Unavailable, "InternalError", "the cloud is out of order")
}

/// The ID in `text`, without its optional prefix.
fn bare<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    let id = text.strip_prefix("memory:///").unwrap_or(text);
    let problem = if id.is_empty() || id.contains(|c: char| c.is_whitespace() || c.is_control()) {
        "is empty or has a space in it"
    } else if id.starts_with("memory://") {
        "names another cloud"
    } else {
        return Ok(id);
    };
    Err(Error::new(ErrorKind::InvalidInput, format!("the {what} ID {text:?} {problem}")))
}

#[async_trait]
impl Driver for MemoryDriver {
    type Instance = InstanceRead;
    type Disk = DiskStatus;
    type Operation = OutcomeSlot;
    type PowerOperation = OutcomeSlot;

    fn profile(&self) -> Profile {
        let mut capabilities = Capabilities::default();
        capabilities.read_only = true;
        capabilities.shared = true;
        capabilities.force_detach = true;
        capabilities.power_control = true;
        capabilities.listing = true;
        let settings = self.cloud.world().settings.clone();
        let quickest = settings.attach_time.min(settings.detach_time);
        let interval = (quickest / 4).clamp(Duration::from_millis(10), Duration::from_millis(500));
        let polls = Schedule::every(interval);
        Profile {
            writes_per_instance: settings.writes_per_instance,
            operation_polls: Schedule { first: interval.min(quickest), ..polls },
            state_polls: polls,
            stale_window: settings.stale_window,
            aborts_attach: true,
            clears_leftovers: true,
            ..Profile::new(capabilities)
        }
    }

    fn calls(&self) -> &Calls {
        &self.calls
    }

    async fn scope(&self) -> Result<Scope> {
        Ok(Scope::default())
    }

    fn check_disk_id(&self, disk: &DiskId) -> Result<()> {
        bare("disk", disk.as_str()).map(drop)
    }

    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        let id = bare("instance", instance.as_str())?;
        Ok(if id == instance.as_str() { instance.clone() } else { id.into() })
    }

    async fn resolve_disk(&self, disk: &DiskId, _: Option<&InstanceId>) -> Result<DiskId> {
        let id = bare("disk", disk.as_str())?;
        Ok(if id == disk.as_str() { disk.clone() } else { id.into() })
    }

    async fn read_instance(&self, id: &InstanceId, _: Purpose) -> Result<Presence<InstanceRead>> {
        self.read("read_instance", &[id], |world| Ok(world.read_instance(id))).await
    }

    async fn list_instances(
        &self,
        ids: &[InstanceId],
        _: Purpose,
    ) -> Result<BTreeMap<InstanceId, Presence<InstanceRead>>> {
        self.list("list_instances", ids, World::read_instance).await
    }

    async fn read_disk(&self, id: &DiskId, _: Purpose) -> Result<Presence<DiskStatus>> {
        self.read("read_disk", &[id], |world| Ok(world.read_disk(id))).await
    }

    async fn list_disks(
        &self,
        ids: &[DiskId],
        _: Purpose,
    ) -> Result<BTreeMap<DiskId, Presence<DiskStatus>>> {
        self.list("list_disks", ids, World::read_disk).await
    }

    async fn all_instances(&self, matches: &mut InstanceMatches) -> Result<()> {
        let ids = self
            .read("all_instances", &[] as &[&str], |world| {
                Ok(Vec::from_iter(world.instances.keys().cloned()))
            })
            .await?;
        let read = |world: &mut World, id: &InstanceId| {
            let found = world.instances.get(id)?;
            let mut listed = ListedInstance::new(id.clone(), found.power);
            (listed.name, listed.zone) = (Some(id.to_string()), found.zone.clone());
            listed.tags.clone_from(&found.tags);
            Some(listed)
        };
        self.list("all_instances", &ids, read)
            .await?
            .into_values()
            .flatten()
            .for_each(|it| matches.add(it));
        Ok(())
    }

    async fn all_disks(&self, matches: &mut DiskMatches) -> Result<()> {
        let ids = self
            .read("all_disks", &[] as &[&str], |world| {
                Ok(Vec::from_iter(world.disks.keys().cloned()))
            })
            .await?;
        let read = |world: &mut World, id: &DiskId| {
            let mut listed = ListedDisk::from(world.read_disk(id).present()?);
            (listed.name, listed.tags) = (Some(id.to_string()), world.disks.get(id)?.tags.clone());
            Some(listed)
        };
        self.list("all_disks", &ids, read)
            .await?
            .into_values()
            .flatten()
            .for_each(|it| matches.add(it));
        Ok(())
    }

    fn power(&self, InstanceRead { status: instance, .. }: &InstanceRead) -> PowerState {
        instance.power
    }

    fn instance_status(
        &self,
        InstanceRead { status: instance, .. }: &InstanceRead,
    ) -> Result<InstanceStatus> {
        Ok(instance.clone())
    }

    fn disk_status(&self, disk: &DiskStatus) -> DiskStatus {
        disk.clone()
    }

    fn link(
        &self,
        InstanceRead { status: instance, .. }: &InstanceRead,
        disk: &DiskId,
        _: DiskRead<'_, DiskStatus>,
    ) -> Result<Link> {
        let Some(entry) = instance.disks.get(disk) else { return Ok(Link::Detached) };
        Ok(match entry.attachment.clone() {
            Some(attachment) if entry.boot => Link::Boot(attachment),
            Some(attachment) => Link::Attached(attachment),
            None if entry.state == AttachState::Detaching => Link::Detaching,
            None => Link::Attaching,
        })
    }

    fn admit(
        &self,
        InstanceRead { status: instance, .. }: &InstanceRead,
        change: &Change<Self>,
    ) -> Result<()> {
        let attached = change.read.as_deref().filter(|_| change.goal.is_attach());
        let zone = attached.and_then(|disk| disk.zones.first());
        check_zones(instance.zone.as_deref(), zone.map(String::as_str))
    }

    fn write_charges(&self, _: &InstanceRead, _: &[Change<Self>]) -> Vec<Charge> {
        Vec::new()
    }

    async fn send(
        &self,
        InstanceRead { status: instance, .. }: &InstanceRead,
        changes: &mut [Change<Self>],
    ) -> Result<Option<OutcomeSlot>> {
        let [Change { disk, goal, .. }] = &*changes else {
            return Err(Error::new(ErrorKind::Other, "a write carries exactly one change"));
        };
        let action = match goal {
            Goal::Attach(_) => Action::Attach,
            Goal::Detach(options) if options.force => Action::ForceDetach,
            Goal::Detach(_) => Action::Detach,
        };
        let act = |world: &mut World| match goal {
            Goal::Attach(options) => world.begin_attach(&instance.id, disk, options.read_only),
            Goal::Detach(_) => world.begin_detach(&instance.id, disk),
        };
        self.write(action, &instance.id, disk, act).await.map(Some)
    }

    async fn poll(&self, outcome: &mut OutcomeSlot, _: &dyn SharedReads<Self>) -> Result<Progress> {
        self.progress(outcome).await
    }

    fn machine_id(&self, read: &InstanceRead) -> Option<String> {
        Some(read.machine.serial.to_string())
    }

    async fn admit_power(&self, read: &InstanceRead, goal: PowerGoal) -> Result<()> {
        if read.machine.has_local_disk { goal.check_erasing("its local disk") } else { Ok(()) }
    }

    async fn send_power(
        &self,
        read: &InstanceRead,
        goal: PowerGoal,
        _: u128,
    ) -> Result<Option<OutcomeSlot>> {
        let id = &read.status.id;
        let serve = |world: &mut World, admitted: Result<()>| {
            let answer = admitted.and_then(|()| world.begin_power(id, goal.is_off()));
            reply(world, answer)
        };
        let call = if goal.is_off() { "stop" } else { "start" };
        self.calls.write(call, &[], self.exchange(Some(Kind::Power), &[id], serve)).await.map(Some)
    }

    async fn poll_power(&self, outcome: &mut OutcomeSlot) -> Result<Progress> {
        self.progress(outcome).await
    }

    async fn clear_leftover(&self, instance: &InstanceId, disk: &DiskStatus) -> Result<()> {
        let act = |world: &mut World| {
            // An instance that is back under the same ID may have a live attachment by now.
            if world.tie(instance, &disk.id).is_none() {
                world.set_tie(instance, &disk.id, None);
            }
            Ok(())
        };
        self.write(Action::ClearLeftover, instance, &disk.id, act).await
    }
}
