//! Answers a question about many instances or disks. Each ID is resolved, read and answered by
//! itself, so one that is bad or stalls spoils no other.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use diskmoor_core::{
    AttachState, AttachedDisk, DiskId, DiskStatus, InstanceId, InstanceStatus, Presence, Result,
};
use futures::StreamExt;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use crate::{
    cloud::Cloud,
    concurrency::concurrently,
    driver::Driver,
    errors::timed_out,
    lists::{Readable, Reading, Recipient},
    messages::Event,
    outcomes::Expected,
    reads::ReadQueue,
    runner::Runner,
    scheduler::Scheduler,
};

/// How many IDs are resolved at once, where that takes a look-up.
const RESOLVES: usize = 256;
/// How long resolved IDs wait for the rest, so that they can all share their lists.
const WAIT_FOR_RESOLVES: Duration = Duration::from_secs(1);

/// The answer for each of `asked`, under the caller's spelling.
pub(crate) async fn inspect<D: Driver, Id: Inspected<D>>(
    runner: &Arc<Runner<D>>,
    asked: &[Id],
) -> BTreeMap<Id, Result<Presence<Id::Status>>> {
    if let Err(closed) = runner.check_open() {
        return asked.iter().map(|id| (id.clone(), Err(closed.clone()))).collect();
    }
    let cloud = &runner.cloud;
    let timeout = cloud.calls().tuning().timeout;
    let mut deadline = pin!(sleep_until(Instant::now() + timeout));
    let resolve = |number: usize| async move { (number, asked[number].resolve(cloud).await) };
    let mut resolving = concurrently((0..asked.len()).map(resolve), RESOLVES);
    let (sender, mut readings) = mpsc::unbounded_channel();

    // IDs go by their position in `asked`.
    let mut resolved: Vec<Resolved<Id, Id::Other>> = vec![None; asked.len()];
    let (mut unresolved, mut unanswered) = (asked.len(), asked.len());
    let mut to_read = Vec::new();
    let mut next_read = pin!(sleep_until(deadline.deadline()));
    let mut answers = BTreeMap::new();
    while unanswered > 0 {
        let (number, answer) = tokio::select! {
            biased;
            Some((number, reading)) = readings.recv() => {
                let Some((id, writes)) = &mut resolved[number] else { continue };
                match judge(runner, id, std::mem::take(writes), reading).transpose() {
                    Some(answer) => (number, answer),
                    None => {
                        if to_read.is_empty() {
                            let pause = cloud.profile.state_polls.interval;
                            next_read.as_mut().reset(Instant::now() + pause);
                        }
                        to_read.push(number);
                        continue;
                    }
                }
            }
            () = &mut deadline => break,
            () = &mut next_read, if !to_read.is_empty() => {
                read(runner, &mut to_read, &mut resolved, &sender);
                continue;
            }
            Some((number, id)) = resolving.next(), if unresolved > 0 => {
                unresolved -= 1;
                let failure = id.map(|id| resolved[number] = Some((id, Vec::new()))).err();
                if failure.is_none() {
                    if to_read.is_empty() {
                        let wait = WAIT_FOR_RESOLVES.min(timeout / 4);
                        next_read.as_mut().reset(Instant::now() + wait);
                    }
                    to_read.push(number);
                }
                if unresolved == 0 {
                    read(runner, &mut to_read, &mut resolved, &sender);
                }
                let Some(error) = failure else { continue };
                (number, Err(error))
            }
        };
        answers.insert(asked[number].clone(), answer);
        unanswered -= 1;
    }
    if unanswered > 0 {
        for id in asked {
            answers.entry(id.clone()).or_insert_with(|| Err(timed_out(timeout)));
        }
    }
    answers
}

/// Our own writes under way for one ID: the other side of each, and the state that it causes.
type Writes<Other> = Vec<(Other, AttachState)>;

/// A canonical ID, once it is known, and our writes as they were when its read was queued.
type Resolved<Id, Other> = Option<(Id, Writes<Other>)>;

/// Puts the IDs of `numbers` in one shared read. A write can begin or end while that is on its
/// way, so our writes are noted both now and when the reading arrives.
fn read<D: Driver, Id: Inspected<D>>(
    runner: &Runner<D>,
    numbers: &mut Vec<usize>,
    resolved: &mut [Resolved<Id, Id::Other>],
    sender: &mpsc::UnboundedSender<(usize, Result<Reading<Id::Value>>)>,
) {
    let mut wanted = Vec::with_capacity(numbers.len());
    for number in std::mem::take(numbers) {
        if let Some((id, writes)) = &mut resolved[number] {
            *writes = runner.view(|scheduler| id.writes(scheduler));
            wanted.push((id.clone(), Recipient::Many(sender.clone(), number)));
        }
    }
    Id::queue(&runner.cloud).add(wanted);
}

/// The status in `reading` with our own writes added, or `None` if the reading is likely stale.
fn judge<D: Driver, Id: Inspected<D>>(
    runner: &Arc<Runner<D>>,
    id: &Id,
    mut writes: Writes<Id::Other>,
    reading: Result<Reading<Id::Value>>,
) -> Result<Option<Presence<Id::Status>>> {
    let Reading { found, began } = reading?;
    let Presence::Present(value) = found else {
        if let Some(event) = id.gone_event() {
            runner.step(event);
        }
        return Ok(Some(Presence::Gone));
    };
    let mut status = Id::status(&runner.cloud.driver, &value)?;
    let expected = runner.view(|scheduler| {
        writes.extend(id.writes(scheduler));
        id.correct_power(&mut status, scheduler, began);
        id.expected(scheduler, began)
    });
    let is_stale = expected.iter().any(|(other, expected)| {
        expected.contradicts(Id::shows(&status, other))
            && writes.iter().all(|(written, _)| written != other)
    });
    for (other, state) in writes {
        Id::set(&mut status, other, state);
    }
    Ok((!is_stale).then_some(Presence::Present(status)))
}

/// An instance, whose status lists disks, or a disk, whose status lists instances.
pub(crate) trait Inspected<D: Driver>: Readable<D> {
    type Status: Send;
    /// The ID of what the status lists.
    type Other: Clone + PartialEq + Send;

    fn resolve(&self, cloud: &Cloud<D>) -> impl Future<Output = Result<Self>> + Send;
    fn queue(cloud: &Cloud<D>) -> &Arc<ReadQueue<D, Self>>;
    fn status(driver: &D, value: &Self::Value) -> Result<Self::Status>;
    fn shows(status: &Self::Status, other: &Self::Other) -> bool;
    fn set(status: &mut Self::Status, other: Self::Other, state: AttachState);
    fn writes(&self, scheduler: &Scheduler) -> Writes<Self::Other>;
    /// What a read that began at `began` should show.
    fn expected(&self, scheduler: &Scheduler, began: Instant) -> Vec<(Self::Other, Expected)>;
    /// Allows for a start of our own that a read which began at `began` may have missed.
    fn correct_power(&self, _: &mut Self::Status, _: &Scheduler, _began: Instant) {}
    /// What the scheduler must be told if this is gone.
    fn gone_event(&self) -> Option<Event>;
}

impl<D: Driver> Inspected<D> for InstanceId {
    type Status = InstanceStatus;
    type Other = DiskId;

    fn resolve(&self, cloud: &Cloud<D>) -> impl Future<Output = Result<Self>> + Send {
        cloud.resolve_instance(self)
    }

    fn queue(cloud: &Cloud<D>) -> &Arc<ReadQueue<D, Self>> {
        &cloud.question_reads.instances
    }

    fn status(driver: &D, value: &D::Instance) -> Result<InstanceStatus> {
        driver.instance_status(value)
    }

    fn shows(status: &InstanceStatus, disk: &DiskId) -> bool {
        status.disks.contains_key(disk)
    }

    fn set(status: &mut InstanceStatus, disk: DiskId, state: AttachState) {
        status.disks.insert(disk, AttachedDisk::new(state));
    }

    fn writes(&self, scheduler: &Scheduler) -> Writes<DiskId> {
        scheduler.writes_on_instance(self).map(|(disk, state)| (disk.clone(), state)).collect()
    }

    fn expected(&self, scheduler: &Scheduler, began: Instant) -> Vec<(DiskId, Expected)> {
        let expected = scheduler.outcomes().expected_of_instance(self, began);
        expected.map(|(disk, expected)| (disk.clone(), expected.clone())).collect()
    }

    fn correct_power(&self, status: &mut InstanceStatus, scheduler: &Scheduler, began: Instant) {
        status.power = scheduler.power(self, status.power, began);
    }

    fn gone_event(&self) -> Option<Event> {
        Some(Event::InstanceGone(self.clone()))
    }
}

impl<D: Driver> Inspected<D> for DiskId {
    type Status = DiskStatus;
    type Other = InstanceId;

    fn resolve(&self, cloud: &Cloud<D>) -> impl Future<Output = Result<Self>> + Send {
        cloud.resolve_disk(self, None)
    }

    fn queue(cloud: &Cloud<D>) -> &Arc<ReadQueue<D, Self>> {
        &cloud.question_reads.disks
    }

    fn status(driver: &D, value: &D::Disk) -> Result<DiskStatus> {
        Ok(driver.disk_status(value))
    }

    fn shows(status: &DiskStatus, instance: &InstanceId) -> bool {
        status.holders.contains_key(instance)
    }

    fn set(status: &mut DiskStatus, instance: InstanceId, state: AttachState) {
        status.holders.insert(instance, state);
    }

    fn writes(&self, scheduler: &Scheduler) -> Writes<InstanceId> {
        scheduler.writes_to_disk(self).map(|(on, state)| (on.clone(), state)).collect()
    }

    fn expected(&self, scheduler: &Scheduler, began: Instant) -> Vec<(InstanceId, Expected)> {
        let expected = scheduler.outcomes().expected_of_disk(self, began);
        expected.iter().map(|(on, expected)| (on.clone(), expected.clone())).collect()
    }

    fn gone_event(&self) -> Option<Event> {
        None
    }
}
