//! A driver for the [`Model`]. Every request takes 10 ms, unless its zone hangs.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use diskmoor_core::*;
use diskmoor_engine::*;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::model::{Model, Write, zone};

const ONE_WAY: Duration = Duration::from_millis(5);
/// The oldest power reading on which the engine promises to send.
const POWER_READING_KEEPS: Duration = Duration::from_secs(5);

/// The ways in which the real clouds differ for the scheduler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Style {
    /// One write at a time on an instance, and no forced detach, as on GCE.
    Serial,
    /// One write carries many changes, as on Azure.
    Grouping,
    /// Many writes at once, a detach can abort an attach, and lists span zones, as on AWS.
    Parallel,
}

/// A fault in the driver, which shows that a check of the simulation can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    ReportsDetachesEarly,
    HidesHolders,
    PausesBeforeSending,
    NeverLetsGo,
    TakesStoppingForStopped,
}

#[derive(Debug)]
pub(crate) struct ModelDriver {
    calls: Calls,
    model: Arc<Mutex<Model>>,
    style: Style,
    pub(crate) flaw: Option<Flaw>,
    /// How far reads of disks lag behind the truth, at most.
    pub(crate) lag: Duration,
    chance: Mutex<fastrand::Rng>,
    /// For each instance, when a prompt read of it alone last came back saying "stopped".
    seen_stopped: Mutex<BTreeMap<InstanceId, Instant>>,
}

pub(crate) fn engine(style: Style) -> Engine<ModelDriver> {
    Engine::new(ModelDriver::new(Arc::default(), style, Tuning::default(), 1))
}

impl ModelDriver {
    pub(crate) fn new(model: Arc<Mutex<Model>>, style: Style, tuning: Tuning, seed: u64) -> Self {
        Self {
            calls: Calls::seeded("model", tuning, seed).unwrap(),
            model,
            style,
            flaw: None,
            lag: Duration::ZERO,
            chance: Mutex::new(fastrand::Rng::with_seed(seed)),
            seen_stopped: Mutex::default(),
        }
    }

    pub(crate) fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock().unwrap()
    }

    /// The moment that a read which arrives now shows.
    fn shown_time(&self) -> Instant {
        Instant::now() - self.lag.mul_f64(self.chance.lock().unwrap().f64())
    }

    /// One request about `instances`. It is served on arrival, and a hung zone delays the reply.
    async fn request<T>(
        &self,
        instances: &[InstanceId],
        serve: impl FnOnce(&mut Model) -> Result<T>,
    ) -> Result<T> {
        let round_trip = async {
            sleep(ONE_WAY).await;
            self.model().catch_up(instances);
            let answer = serve(&mut self.model());
            sleep(ONE_WAY).await;
            let hung_until = |id| self.model().hung_zones.get(&zone(id)).copied();
            let back = instances.iter().filter_map(hung_until).max();
            if let Some(back) = back.filter(|back| *back > Instant::now()) {
                sleep_until(back).await;
            }
            answer
        };
        let silence = |_| Error::new(ErrorKind::Timeout, "no reply").with_may_have_happened(true);
        timeout(self.calls.tuning().request_timeout, round_trip).await.map_err(silence)?
    }

    fn apply(&self, model: &mut Model, on: &InstanceId, changes: &[Change<Self>]) -> Result<()> {
        if let Some(refusal) = model.refusals.pop() {
            return Err(refusal);
        }
        let mut is_lost = false;
        for Change { disk, goal, .. } in changes {
            let mut holders = model.holders(disk, Instant::now());
            let state = holders.remove(on);
            let verb = match goal {
                Goal::Attach(_) => "attach",
                _ if goal.is_forced() => "force",
                _ => "detach",
            };
            let line = format!("{verb} {disk} {on}");
            if goal.is_attach() && !holders.is_empty() {
                let writes = model.recent_writes(disk);
                model.violations.push(format!("second holder: {line} after {writes:?}"));
            }
            model.writes.push(Write {
                line,
                was_stopped: model.stopped.contains(on),
                at: Instant::now(),
            });
            let is_needed = match state {
                None => goal.is_attach(),
                Some(AttachState::Detaching) => goal.is_forced(),
                Some(_) => !goal.is_attach(),
            };
            if is_needed && (goal.is_attach() || self.flaw != Some(Flaw::NeverLetsGo)) {
                model.begin(on, disk, goal.is_attach());
            }
            is_lost |= model.lost_replies.remove(disk);
        }
        let lost = Error::new(ErrorKind::Unavailable, "the connection closed");
        if is_lost { Err(lost.with_may_have_happened(true)) } else { Ok(()) }
    }
}

/// An accepted write: its instance, and each disk with whether it is being attached.
pub(crate) struct Operation(InstanceId, Vec<(DiskId, bool)>);

#[async_trait]
impl Driver for ModelDriver {
    type Instance = InstanceStatus;
    type Disk = DiskStatus;
    type Operation = Operation;
    type PowerOperation = InstanceId;

    fn profile(&self) -> Profile {
        let mut capabilities = Capabilities::default();
        capabilities.force_detach = self.style != Style::Serial;
        Profile {
            changes_per_write: if self.style == Style::Grouping { 64 } else { 1 },
            writes_per_instance: if self.style == Style::Parallel { 128 } else { 1 },
            aborts_attach: self.style == Style::Parallel,
            stale_window: self.lag * 2,
            polling: match self.style {
                Style::Parallel => Polling::Shared,
                Style::Grouping => Polling::Separate,
                _ => Polling::Fixed,
            },
            ..Profile::new(capabilities)
        }
    }

    fn calls(&self) -> &Calls {
        &self.calls
    }

    async fn scope(&self) -> Result<Scope> {
        Ok(Scope::default())
    }

    fn check_disk_id(&self, _: &DiskId) -> Result<()> {
        Ok(())
    }

    async fn resolve_instance(&self, id: &InstanceId) -> Result<InstanceId> {
        if id.as_str().starts_with("stalled") {
            std::future::pending::<()>().await;
        }
        Ok(id.clone())
    }

    async fn resolve_disk(&self, id: &DiskId, _: Option<&InstanceId>) -> Result<DiskId> {
        Ok(id.clone())
    }

    async fn read_instance(&self, id: &InstanceId, _: Purpose) -> Result<Presence<InstanceStatus>> {
        let request = || async {
            let began = Instant::now();
            let serve = |model: &mut Model| Ok(model.instance(id, self.shown_time()));
            let read = self.request(std::slice::from_ref(id), serve).await?;
            let power = read.as_ref().map(|status| status.power);
            if power.is_stopped_or_gone() && began.elapsed() <= POWER_READING_KEEPS {
                self.seen_stopped.lock().unwrap().insert(id.clone(), Instant::now());
            }
            Ok(read)
        };
        self.calls.read("get", &[], request).await
    }

    fn split_instances(&self, ids: Vec<InstanceId>) -> Vec<Vec<InstanceId>> {
        if self.style == Style::Parallel { vec![ids] } else { split_by(ids, zone) }
    }

    async fn list_instances(
        &self,
        ids: &[InstanceId],
        _: Purpose,
    ) -> Result<BTreeMap<InstanceId, Presence<InstanceStatus>>> {
        let serve = |model: &mut Model| {
            Ok(ids.iter().map(|id| (id.clone(), model.instance(id, self.shown_time()))).collect())
        };
        self.calls.read("list", &[], || self.request(ids, serve)).await
    }

    async fn read_disk(&self, id: &DiskId, _: Purpose) -> Result<Presence<DiskStatus>> {
        let serve = |model: &mut Model| {
            let mut status = DiskStatus::new(id.clone(), "");
            if self.flaw != Some(Flaw::HidesHolders) {
                status.holders = model.holders(id, self.shown_time());
            }
            Ok(Presence::Present(status))
        };
        self.calls.read("get_disk", &[], || self.request(&[], serve)).await
    }

    fn power(&self, instance: &InstanceStatus) -> PowerState {
        match (instance.power, self.flaw) {
            (PowerState::Stopping, Some(Flaw::TakesStoppingForStopped)) => PowerState::Stopped,
            (power, _) => power,
        }
    }

    fn machine_id(&self, instance: &InstanceStatus) -> Option<String> {
        Some(instance.cloud_state.clone()).filter(|id| !id.is_empty())
    }

    /// The parallel style has no operation to poll, as on AWS.
    async fn send_power(
        &self,
        on: &InstanceStatus,
        goal: PowerGoal,
        _: u128,
    ) -> Result<Option<InstanceId>> {
        let serve = |model: &mut Model| {
            model.refusals.pop().map_or(Ok(()), Err)?;
            if model.power_failures.is_empty() {
                model.begin_power(&on.id, goal.is_off());
            }
            let lost = Error::new(ErrorKind::Unavailable, "the connection closed");
            let is_lost = model.lost_replies.remove(&on.id.as_str().into());
            if is_lost { Err(lost.with_may_have_happened(true)) } else { Ok(()) }
        };
        self.calls.write("power", &[], self.request(std::slice::from_ref(&on.id), serve)).await?;
        Ok((self.style != Style::Parallel).then(|| on.id.clone()))
    }

    async fn poll_power(&self, on: &mut InstanceId) -> Result<Progress> {
        let serve = |model: &mut Model| {
            Ok(if model.power_changes.contains_key(on) {
                Progress::Pending
            } else {
                model.power_failures.pop().map_or(Progress::Ended, Progress::Failed)
            })
        };
        self.calls.read("poll", &[], || self.request(std::slice::from_ref(on), serve)).await
    }

    fn instance_status(&self, instance: &InstanceStatus) -> Result<InstanceStatus> {
        Ok(instance.clone())
    }

    fn disk_status(&self, disk: &DiskStatus) -> DiskStatus {
        disk.clone()
    }

    fn link(
        &self,
        on: &InstanceStatus,
        disk: &DiskId,
        _: DiskRead<'_, DiskStatus>,
    ) -> Result<Link> {
        Ok(match on.disks.get(disk).map(|disk| disk.state) {
            None => Link::Detached,
            Some(AttachState::Attaching) => Link::Attaching,
            Some(AttachState::Detaching) => Link::Detaching,
            Some(_) => Link::Attached(Attachment::default()),
        })
    }

    fn write_charges(&self, _: &InstanceStatus, _: &[Change<Self>]) -> Vec<Charge> {
        Vec::new()
    }

    async fn send(
        &self,
        on: &InstanceStatus,
        changes: &mut [Change<Self>],
    ) -> Result<Option<Operation>> {
        if self.flaw == Some(Flaw::PausesBeforeSending) {
            sleep(ONE_WAY).await;
        }
        let is_fresh = self.seen_stopped.lock().unwrap().get(&on.id) == Some(&Instant::now());
        for Change { disk, goal, .. } in &*changes {
            if matches!(goal, Goal::Detach(options) if options.only_if_stopped) && !is_fresh {
                let violation = format!("stale power reading: detach {disk} {}", on.id);
                self.model().violations.push(violation);
            }
        }
        let serve = |model: &mut Model| self.apply(model, &on.id, changes);
        self.calls.write("write", &[], self.request(std::slice::from_ref(&on.id), serve)).await?;
        let disks = changes.iter().map(|change| (change.disk.clone(), change.goal.is_attach()));
        Ok(Some(Operation(on.id.clone(), disks.collect())))
    }

    async fn poll(&self, operation: &mut Operation, _: &dyn SharedReads<Self>) -> Result<Progress> {
        let Operation(on, disks) = &*operation;
        let serve = |model: &mut Model| {
            let states: Vec<_> = (disks.iter())
                .map(|(disk, attach)| (*attach, model.holders(disk, Instant::now()).remove(on)))
                .collect();
            let is_running = |(_, state): &(bool, Option<AttachState>)| {
                state.is_some_and(|state| state != AttachState::Attached)
            };
            Ok(match states[..] {
                [(false, _)] if self.flaw == Some(Flaw::ReportsDetachesEarly) => Progress::Detached,
                _ if states.iter().any(is_running) => Progress::Pending,
                _ if self.style == Style::Grouping => Progress::Ended,
                [(true, Some(_))] => Progress::Attached(Attachment::default()),
                [(false, None)] => Progress::Detached,
                _ => Progress::Ended,
            })
        };
        self.calls.read("poll", &[], || self.request(std::slice::from_ref(on), serve)).await
    }
}
