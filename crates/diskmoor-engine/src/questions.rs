//! Answers questions from fresh reads, corrected by what this provider itself has done.

use std::{collections::BTreeMap, sync::Arc};

use diskmoor_core::{
    AttachOptions, AttachState, AttachedDisk, DiskId, DiskStatus, InstanceId, InstanceStatus,
    PowerState, Presence, Result,
};
use futures::{StreamExt, future::try_join_all, stream};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    Driver, SharedReads,
    engine::{Shared, timed_out},
    lock,
    plan::{Scene, instance_not_found},
    reads::{Batcher, Readable},
};

/// How many IDs are resolved at once, where that takes a look-up.
const RESOLVES: usize = 256;

type Answers<Id, T> = BTreeMap<Id, Result<Presence<T>>>;

impl<D: Driver> Shared<D> {
    pub(crate) async fn power_state(&self, instance: &InstanceId) -> Result<Presence<PowerState>> {
        let instance = self.resolve_instance(instance).await?;
        Ok(self.power_reads.one(&instance).await?.map(|read| self.driver.power(&read)))
    }

    pub(crate) async fn disks_are_attached(
        &self,
        instance: &InstanceId,
        asked: &[DiskId],
    ) -> Result<BTreeMap<DiskId, bool>> {
        asked.iter().try_for_each(|disk| self.check_disk_id(disk))?;
        let instance = self.resolve_instance(instance).await?;
        if asked.is_empty() {
            return Ok(BTreeMap::new());
        }
        let resolving: Vec<_> =
            asked.iter().map(|disk| self.resolve_disk(disk, Some(&instance))).collect();
        let held = self.holds(&instance, &try_join_all(resolving).await?).await?;
        Ok(asked.iter().cloned().zip(held).collect())
    }

    async fn holds(&self, instance: &InstanceId, disks: &[DiskId]) -> Result<Vec<bool>> {
        let under_way =
            |disk| lock(&self.lanes).under_way(disk).is_some_and(|(on, _)| on == instance);
        loop {
            // A write can begin or end while the read is on its way, so look on both sides of it.
            let before: Vec<bool> = disks.iter().map(under_way).collect();
            let Presence::Present(read) = self.question_reads.instance(instance).await? else {
                lock(&self.ledger).settle_instance(instance);
                return Ok(vec![false; disks.len()]);
            };
            let mut held = self.driver.holds(&read, disks).await?;
            let mut stale = false;
            for ((disk, held), before) in disks.iter().zip(&mut held).zip(before) {
                if before || under_way(disk) {
                    *held = true;
                    continue;
                }
                let mut ledger = lock(&self.ledger);
                stale |= ledger.doubts(instance, disk, *held);
                ledger.settle_if_shown(instance, disk, *held);
            }
            if !stale {
                return Ok(held);
            }
            sleep(self.profile.state_polls.interval).await;
        }
    }

    pub(crate) async fn check_attach(
        &self,
        instance: &InstanceId,
        disk: &DiskId,
        options: &AttachOptions,
    ) -> Result<()> {
        let options = self.attach_options(options)?;
        let (instance_id, disk_id) = self.resolve_pair(instance, disk).await?;
        let instance = self.attach_reads.instance(&instance_id).await?;
        let instance = instance.present().ok_or_else(instance_not_found)?;
        let disk = self.attach_reads.disk(&disk_id).await?;
        let (instance_id, disk_id, disk) = (&instance_id, &disk_id, Some(&disk));
        Scene { shared: self, instance_id, instance: &instance, disk_id, disk }
            .check_attach(&options)
    }

    pub(crate) async fn inspect_instances(
        &self,
        asked: &[InstanceId],
    ) -> Answers<InstanceId, InstanceStatus> {
        let resolving = asked.iter().map(|id| self.resolve_instance(id)).collect();
        let status = |read: &D::Instance| self.driver.instance_status(read);
        self.inspect(asked, resolving, &self.question_reads.instances, status).await
    }

    pub(crate) async fn inspect_disks(&self, asked: &[DiskId]) -> Answers<DiskId, DiskStatus> {
        let resolving = asked.iter().map(|id| self.resolve_disk(id, None)).collect();
        let status = |read: &D::Disk| Ok(self.driver.disk_status(read));
        self.inspect(asked, resolving, &self.question_reads.disks, status).await
    }

    /// Each ID gets its own result, so one that is slow or bad spoils no other.
    async fn inspect<Id: Readable<D>, S: Status<Id = Id>>(
        &self,
        asked: &[Id],
        resolving: Vec<impl Future<Output = Result<Id>>>,
        batcher: &Arc<Batcher<D, Id>>,
        status: impl Fn(&Id::Value) -> Result<S>,
    ) -> Answers<Id, S> {
        if let Err(closed) = self.check_open() {
            return asked.iter().map(|id| (id.clone(), Err(closed.clone()))).collect();
        }
        let timeout = self.calls().tuning().timeout;
        let deadline = Instant::now() + timeout;
        let resolving: Vec<_> = resolving.into_iter().map(|id| timeout_at(deadline, id)).collect();
        let resolved: Vec<_> = stream::iter(resolving).buffered(RESOLVES).collect().await;

        let mut answers = Answers::new();
        let mut unread = Vec::new();
        for (spelling, id) in asked.iter().zip(resolved) {
            match id.unwrap_or_else(|_| Err(timed_out(timeout))) {
                Ok(id) => unread.push((spelling, id)),
                Err(error) => drop(answers.insert(spelling.clone(), Err(error))),
            }
        }
        while !unread.is_empty() {
            let mut ours = Ours::<S>::default();
            ours.note_writes(self);
            let mut found = Vec::with_capacity(unread.len());
            for read in batcher.ask(unread.iter().map(|(_, id)| id)) {
                let read =
                    timeout_at(deadline, read).await.unwrap_or_else(|_| Err(timed_out(timeout)));
                found.push(read.and_then(|read| match read {
                    Presence::Present(value) => status(&value).map(Presence::Present),
                    Presence::Gone => Ok(Presence::Gone),
                }));
            }
            ours.note_writes(self);
            ours.note_expectations(self);

            let mut stale = Vec::new();
            for ((spelling, id), mut answer) in unread.into_iter().zip(found) {
                if let Ok(Presence::Present(status)) = &mut answer
                    && !ours.correct(&id, status)
                {
                    stale.push((spelling, id));
                    continue;
                }
                answers.insert(spelling.clone(), answer);
            }
            unread = stale;
            if !unread.is_empty() {
                sleep(self.profile.state_polls.interval).await;
            }
        }
        answers
    }
}

/// An instance with its disks, or a disk with its holders.
trait Status {
    type Id: Ord;
    type Other: Ord;

    /// A pair, this side first.
    fn orient(instance: InstanceId, disk: DiskId) -> (Self::Id, Self::Other);
    fn has(&self, other: &Self::Other) -> bool;
    fn set(&mut self, other: &Self::Other, state: AttachState);
}

impl Status for InstanceStatus {
    type Id = InstanceId;
    type Other = DiskId;

    fn orient(instance: InstanceId, disk: DiskId) -> (InstanceId, DiskId) {
        (instance, disk)
    }

    fn has(&self, disk: &DiskId) -> bool {
        self.disks.contains_key(disk)
    }

    fn set(&mut self, disk: &DiskId, state: AttachState) {
        self.disks.insert(disk.clone(), AttachedDisk::new(state));
    }
}

impl Status for DiskStatus {
    type Id = DiskId;
    type Other = InstanceId;

    fn orient(instance: InstanceId, disk: DiskId) -> (DiskId, InstanceId) {
        (disk, instance)
    }

    fn has(&self, instance: &InstanceId) -> bool {
        self.holders.contains_key(instance)
    }

    fn set(&mut self, instance: &InstanceId, state: AttachState) {
        self.holders.insert(instance.clone(), state);
    }
}

#[derive(Clone, Copy)]
enum Knowledge {
    UnderWay(AttachState),
    ShouldHold(bool),
}

/// What this provider knows of each pair, beyond the reads.
struct Ours<S: Status>(BTreeMap<S::Id, BTreeMap<S::Other, Knowledge>>);

impl<S: Status> Default for Ours<S> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<S: Status> Ours<S> {
    fn note(&mut self, instance: InstanceId, disk: DiskId, knowledge: Knowledge) {
        let (id, other) = S::orient(instance, disk);
        self.0.entry(id).or_default().entry(other).or_insert(knowledge);
    }

    fn note_writes<D: Driver>(&mut self, shared: &Shared<D>) {
        for job in lock(&shared.lanes).jobs() {
            if let Some(state) = job.under_way() {
                self.note(job.instance.clone(), job.disk.clone(), Knowledge::UnderWay(state));
            }
        }
    }

    fn note_expectations<D: Driver>(&mut self, shared: &Shared<D>) {
        for (instance, disk, held) in lock(&shared.ledger).expectations() {
            self.note(instance, disk, Knowledge::ShouldHold(held));
        }
    }

    /// Adds our writes to `status`. False if it is likely stale.
    fn correct(&self, id: &S::Id, status: &mut S) -> bool {
        self.0.get(id).into_iter().flatten().all(|(other, knowledge)| match *knowledge {
            Knowledge::UnderWay(state) => {
                status.set(other, state);
                true
            }
            Knowledge::ShouldHold(held) => status.has(other) == held,
        })
    }
}
