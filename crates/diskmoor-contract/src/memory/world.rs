//! The cloud's state, and the rules by which it changes.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{Arc, OnceLock},
};

use diskmoor_core::{
    AttachState, AttachedDisk, Attachment, DiskId, DiskStatus, Error, ErrorKind, InstanceId,
    InstanceStatus, PowerState, Presence, Result,
};
use diskmoor_engine::Progress;
use tokio::time::Instant;

use super::{MemorySettings, PowerWrite, Write};
use crate::{Fault, Traffic};

/// How many writes are kept for a reader who does not come.
pub(super) const WRITES_KEPT: usize = 16_384;

/// Empty until the cloud stores an operation's outcome in it. The provider polls its own clone.
pub(super) type OutcomeSlot = Arc<OnceLock<Progress>>;

/// One disk on one instance.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tie {
    pub(super) state: AttachState,
    pub(super) lun: u32,
    pub(super) read_only: bool,
    pub(super) boot: bool,
    /// The operation that may still change it. One that was overtaken finds another number here.
    operation: u64,
}

impl Tie {
    pub(super) fn attachment(&self) -> Attachment {
        let path = format!("/dev/disk/by-path/memory-lun-{}", self.lun);
        let mut attachment = Attachment::default();
        attachment.publish_context.insert("devicePath".to_owned(), path.clone());
        attachment.device_paths.push(path);
        attachment.lun = Some(self.lun);
        attachment.read_only = self.read_only;
        attachment
    }
}

/// The ties of one instance or one disk, and what they were a moment ago.
#[derive(Debug)]
pub(super) struct Ties<K> {
    pub(super) now: BTreeMap<K, Tie>,
    /// Each recent change, oldest first: until when reads may miss it, and what it replaced.
    undo: VecDeque<(Instant, K, Option<Tie>)>,
}

impl<K> Default for Ties<K> {
    fn default() -> Self {
        Self { now: BTreeMap::new(), undo: VecDeque::new() }
    }
}

impl<K: Clone + Ord> Ties<K> {
    fn set(&mut self, key: &K, tie: Option<Tie>, missed_until: Option<Instant>) {
        let before = put(&mut self.now, key, tie);
        let Some(until) = missed_until else { return self.undo.clear() };
        let now = Instant::now();
        self.undo.retain(|(until, ..)| *until > now);
        self.undo.push_back((until, key.clone(), before));
    }

    /// The ties as a read shows them that misses every change which may be missed after `horizon`.
    fn seen(&self, horizon: Option<Instant>) -> BTreeMap<K, Tie> {
        let mut ties = self.now.clone();
        let missed = |until: &Instant| horizon.is_some_and(|horizon| *until > horizon);
        for (_, key, before) in self.undo.iter().rev().take_while(|(until, ..)| missed(until)) {
            put(&mut ties, key, *before);
        }
        ties
    }

    pub(super) fn states(&self) -> BTreeMap<K, AttachState> {
        self.now.iter().map(|(key, tie)| (key.clone(), tie.state)).collect()
    }
}

fn put<K: Clone + Ord>(ties: &mut BTreeMap<K, Tie>, key: &K, tie: Option<Tie>) -> Option<Tie> {
    match tie {
        Some(tie) => ties.insert(key.clone(), tie),
        None => ties.remove(key),
    }
}

#[derive(Debug)]
pub(super) struct Instance {
    pub(super) power: PowerState,
    pub(super) machine: Machine,
    pub(super) zone: Option<String>,
    pub(super) disks: Ties<DiskId>,
    pub(super) tags: BTreeMap<String, String>,
}

/// What matters about an instance only to a stop.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Machine {
    /// It differs between two machines that have had the same ID.
    pub(super) serial: u64,
    pub(super) has_local_disk: bool,
    pub(super) is_unstoppable: bool,
}

/// What a read shows of an instance.
pub(super) struct InstanceRead {
    pub(super) status: InstanceStatus,
    pub(super) machine: Machine,
}

#[derive(Debug, Default)]
pub(super) struct Disk {
    pub(super) shareable: bool,
    pub(super) zone: Option<String>,
    pub(super) holders: Ties<InstanceId>,
    pub(super) tags: BTreeMap<String, String>,
}

#[derive(Debug)]
struct Operation {
    instance: InstanceId,
    disk: DiskId,
    /// What the tie becomes.
    result: Option<Tie>,
    fails: bool,
    outcome: OutcomeSlot,
}

/// A stop or a start under way.
#[derive(Debug)]
pub(super) struct PowerOperation {
    pub(super) instance: InstanceId,
    pub(super) during: PowerState,
    pub(super) after: PowerState,
    pub(super) fails: bool,
    pub(super) outcome: OutcomeSlot,
}

#[derive(Debug)]
pub(super) struct World {
    pub(super) settings: MemorySettings,
    pub(super) chance: fastrand::Rng,
    pub(super) instances: BTreeMap<InstanceId, Instance>,
    pub(super) disks: BTreeMap<DiskId, Disk>,
    pub(super) faults: Vec<Fault>,
    /// The IDs of the instances and disks about which no request is answered.
    pub(super) stalled: BTreeSet<String>,
    /// The disks whose next operation never finishes.
    pub(super) hang_next: BTreeSet<DiskId>,
    pub(super) holding: bool,
    pub(super) traffic: Traffic,
    pub(super) writes: VecDeque<Write>,
    pub(super) power_writes: VecDeque<PowerWrite>,
    /// By due time and number.
    pub(super) power_operations: BTreeMap<(Instant, u64), PowerOperation>,
    /// The same.
    operations: BTreeMap<(Instant, u64), Operation>,
    last_number: u64,
}

impl World {
    pub(super) fn new(settings: MemorySettings) -> Self {
        Self {
            chance: fastrand::Rng::with_seed(settings.seed),
            settings,
            instances: BTreeMap::new(),
            disks: BTreeMap::new(),
            faults: Vec::new(),
            stalled: BTreeSet::new(),
            hang_next: BTreeSet::new(),
            holding: false,
            traffic: Traffic::default(),
            writes: VecDeque::new(),
            power_writes: VecDeque::new(),
            power_operations: BTreeMap::new(),
            operations: BTreeMap::new(),
            last_number: 0,
        }
    }

    /// A number that has not been given out before.
    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub(super) fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// Ends `fault`, and says whether it was in force.
    pub(super) fn end(&mut self, fault: Fault) -> bool {
        let had = self.has(fault);
        self.faults.retain(|other| *other != fault);
        had
    }

    /// Finishes the operations that are due. Every access begins with this, so no task is needed.
    pub(super) fn catch_up(&mut self) {
        if !self.holding {
            self.finish_power_operations();
        }
        while !self.holding
            && let Some(next) = self.operations.first_entry()
            && next.key().0 <= Instant::now()
        {
            let ((_, number), operation) = next.remove_entry();
            let Operation { instance, disk, result, fails, outcome } = operation;
            let overtaken = self.tie(&instance, &disk).is_none_or(|tie| tie.operation != number);
            if !overtaken {
                self.set_tie(&instance, &disk, result);
            }
            outcome.get_or_init(|| match result {
                _ if overtaken => Progress::Ended,
                _ if fails => Progress::Failed(refusal(
                    ErrorKind::Other,
                    "OperationFailed",
                    format!("the host could not change {disk}"),
                )),
                Some(tie) => Progress::Attached(tie.attachment()),
                None => Progress::Detached,
            });
        }
    }

    /// Finishes the stops and starts that are due, unless something else has set the power meanwhile.
    fn finish_power_operations(&mut self) {
        while let Some(next) = self.power_operations.first_entry()
            && next.key().0 <= Instant::now()
        {
            let PowerOperation { instance, during, after, fails, outcome } = next.remove();
            if let Some(found) = self.instances.get_mut(&instance).filter(|it| it.power == during) {
                found.power = after;
            }
            let failure = || {
                refusal(ErrorKind::Other, "OperationFailed", "the host could not change the power")
            };
            outcome
                .get_or_init(|| if fails { Progress::Failed(failure()) } else { Progress::Ended });
        }
    }

    pub(super) fn instance(&mut self, id: &InstanceId) -> Result<&mut Instance> {
        let missing = || format!("there is no instance {id}");
        let missing = || refusal(ErrorKind::InstanceNotFound, "InstanceNotFound", missing());
        self.instances.get_mut(id).ok_or_else(missing)
    }

    pub(super) fn disk(&mut self, id: &DiskId) -> Result<&mut Disk> {
        let missing = || format!("there is no disk {id}");
        let missing = || refusal(ErrorKind::DiskNotFound, "DiskNotFound", missing());
        self.disks.get_mut(id).ok_or_else(missing)
    }

    pub(super) fn power(&self, id: &InstanceId) -> Presence<PowerState> {
        self.instances.get(id).map_or(Presence::Gone, |instance| Presence::Present(instance.power))
    }

    pub(super) fn tie(&self, instance: &InstanceId, disk: &DiskId) -> Option<Tie> {
        self.instances.get(instance)?.disks.now.get(disk).copied()
    }

    /// Changes both sides' records, of those that exist.
    pub(super) fn set_tie(&mut self, instance: &InstanceId, disk: &DiskId, tie: Option<Tie>) {
        let missed_until =
            self.has(Fault::StaleReads).then(|| Instant::now() + self.settings.stale_window);
        if let Some(record) = self.instances.get_mut(instance) {
            record.disks.set(disk, tie, missed_until);
        }
        if let Some(record) = self.disks.get_mut(disk) {
            record.holders.set(instance, tie, missed_until);
        }
    }

    /// The tie that an attach would make, if the cloud allows it.
    pub(super) fn new_tie(&mut self, id: &InstanceId, disk_id: &DiskId) -> Result<Tie> {
        let MemorySettings { disks_per_instance, refuses_second_holder, .. } = self.settings;
        let instance = self.instance(id)?;
        if instance.disks.now.contains_key(disk_id) {
            return Err(busy(format!("{id} already holds {disk_id}")));
        }
        let taken: BTreeSet<u32> = instance.disks.now.values().map(|tie| tie.lun).collect();
        let zone = instance.zone.clone();
        let disk = self.disk(disk_id)?;
        check_zones(zone.as_deref(), disk.zone.as_deref())?;
        if refuses_second_holder && !disk.shareable && !disk.holders.now.is_empty() {
            return Err(busy(format!("{disk_id} is in use")));
        }
        let full = || refusal(ErrorKind::LimitReached, "TooManyDisks", format!("{id} is full"));
        let lun = (0..disks_per_instance).find(|lun| !taken.contains(lun)).ok_or_else(full)?;
        Ok(Tie { state: AttachState::Attached, lun, read_only: false, boot: false, operation: 0 })
    }

    pub(super) fn begin_attach(
        &mut self,
        instance: &InstanceId,
        disk: &DiskId,
        read_only: bool,
    ) -> Result<OutcomeSlot> {
        let tie = Tie { read_only, ..self.new_tie(instance, disk)? };
        Ok(self.begin(instance, disk, Tie { state: AttachState::Attaching, ..tie }, false))
    }

    pub(super) fn begin_detach(
        &mut self,
        instance: &InstanceId,
        disk: &DiskId,
    ) -> Result<OutcomeSlot> {
        self.instance(instance)?;
        let tie = self.tie(instance, disk);
        let tie = tie.ok_or_else(|| busy(format!("{instance} does not hold {disk}")))?;
        let aborts = tie.state == AttachState::Attaching;
        Ok(self.begin(instance, disk, Tie { state: AttachState::Detaching, ..tie }, aborts))
    }

    /// An operation that `aborts` an attach cannot fail: there is no state to fall back on.
    fn begin(
        &mut self,
        instance: &InstanceId,
        disk: &DiskId,
        tie: Tie,
        aborts: bool,
    ) -> OutcomeSlot {
        let number = self.next_number();
        self.set_tie(instance, disk, Some(Tie { operation: number, ..tie }));
        if self.hang_next.remove(disk) {
            return OutcomeSlot::default();
        }

        let attaches = tie.state == AttachState::Attaching;
        let time = if attaches { self.settings.attach_time } else { self.settings.detach_time };
        let fails = self.has(Fault::FailOperations) && !aborts;
        let result = (attaches != fails).then_some(Tie { state: AttachState::Attached, ..tie });
        let (instance, disk, outcome) = (instance.clone(), disk.clone(), OutcomeSlot::default());
        let operation = Operation { instance, disk, result, fails, outcome: Arc::clone(&outcome) };
        self.operations.insert((Instant::now() + time, number), operation);
        outcome
    }

    pub(super) fn note(&mut self, write: Write) {
        if self.writes.len() == WRITES_KEPT {
            self.writes.pop_front();
        }
        self.writes.push_back(write);
    }

    /// Half of the reads lag, each by its own amount, so that they can also move backwards.
    fn horizon(&mut self) -> Option<Instant> {
        (self.has(Fault::StaleReads) && self.chance.bool())
            .then(|| Instant::now() + self.settings.stale_window.mul_f64(self.chance.f64()))
    }

    pub(super) fn read_instance(&mut self, id: &InstanceId) -> Presence<InstanceRead> {
        let horizon = self.horizon();
        let Some(instance) = self.instances.get(id) else { return Presence::Gone };
        let mut status = InstanceStatus::new(id.clone(), instance.power, instance.power.as_str());
        status.zone.clone_from(&instance.zone);
        for (disk, tie) in instance.disks.seen(horizon) {
            let mut entry = AttachedDisk::new(tie.state);
            entry.boot = tie.boot;
            entry.attachment = (tie.state == AttachState::Attached).then(|| tie.attachment());
            status.disks.insert(disk, entry);
        }
        Presence::Present(InstanceRead { status, machine: instance.machine })
    }

    pub(super) fn read_disk(&mut self, id: &DiskId) -> Presence<DiskStatus> {
        let horizon = self.horizon();
        let Some(disk) = self.disks.get(id) else { return Presence::Gone };
        let holders = disk.holders.seen(horizon);
        let word = if holders.is_empty() { "free" } else { "in-use" };
        let mut status = DiskStatus::new(id.clone(), word);
        status.zones.extend(disk.zone.clone());
        status.shareable = disk.shareable;
        status.holders = holders.into_iter().map(|(holder, tie)| (holder, tie.state)).collect();
        Presence::Present(status)
    }
}

pub(super) fn check_zones(instance: Option<&str>, disk: Option<&str>) -> Result<()> {
    match instance.zip(disk) {
        Some((here, there)) if here != there => {
            let text = format!("the instance is in zone {here}, and the disk in {there}");
            Err(refusal(ErrorKind::InvalidInput, "ZoneMismatch", text))
        }
        _ => Ok(()),
    }
}

pub(super) fn refusal(kind: ErrorKind, code: &str, text: impl Into<String>) -> Error {
    Error::new(kind, "the cloud refused").with_cloud_code(code).with_cloud_message(text)
}

/// A refusal that a fresh read explains.
fn busy(text: String) -> Error {
    refusal(ErrorKind::Conflict, "IncorrectState", text).with_retryable(true)
}
