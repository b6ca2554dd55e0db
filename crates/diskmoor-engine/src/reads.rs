//! Turns concurrent reads into list calls.
//!
//! A caller joins only a read that has not begun, so every answer is as fresh as its own would be.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use diskmoor_core::{DiskId, ErrorKind, InstanceId, Presence, Result};
use futures::{StreamExt, stream};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use tracing::Instrument;

use crate::{Driver, Purpose, SharedReads, calls::Class, lock, task_lost};

/// Each read in flight holds the next one back this long, so lists fill up as the cloud falls behind.
const LINGER: Duration = Duration::from_millis(20);
const LONGEST_LINGER: Duration = Duration::from_secs(1);
/// With this many changes under way, the profile's `busy_read_spacing` applies.
const BUSY: usize = 32;
/// How many of a group's single reads run at once.
const SINGLE_READS: usize = 64;

pub(crate) type Answer<T> = Result<Presence<Arc<T>>>;

/// An ID that a driver can read singly or in a list.
#[async_trait]
pub(crate) trait Readable<D: Driver>: Clone + Ord + Send + Sync + 'static {
    type Value: Send + Sync + 'static;

    async fn read(&self, driver: &D, purpose: Purpose) -> Result<Presence<Self::Value>>;

    async fn list(
        ids: &[Self],
        driver: &D,
        purpose: Purpose,
    ) -> Result<BTreeMap<Self, Presence<Self::Value>>>;
}

macro_rules! readable {
    ($id:ty, $value:ident, $read:ident, $list:ident) => {
        #[async_trait]
        impl<D: Driver> Readable<D> for $id {
            type Value = D::$value;

            async fn read(&self, driver: &D, purpose: Purpose) -> Result<Presence<D::$value>> {
                driver.$read(self, purpose).await
            }

            async fn list(
                ids: &[Self],
                driver: &D,
                purpose: Purpose,
            ) -> Result<BTreeMap<Self, Presence<D::$value>>> {
                driver.$list(ids, purpose).await
            }
        }
    };
}

readable!(InstanceId, Instance, read_instance, list_instances);
readable!(DiskId, Disk, read_disk, list_disks);

/// Instance and disk reads of one class and purpose.
pub(crate) struct Reads<D: Driver> {
    pub(crate) instances: Arc<Batcher<D, InstanceId>>,
    pub(crate) disks: Arc<Batcher<D, DiskId>>,
}

impl<D: Driver> Reads<D> {
    pub(crate) fn new(source: &Source<D>, class: Class, purpose: Purpose) -> Self {
        Self {
            instances: Batcher::new(source, class, purpose),
            disks: Batcher::new(source, class, purpose),
        }
    }
}

#[async_trait]
impl<D: Driver> SharedReads<D> for Reads<D> {
    async fn instance(&self, instance: &InstanceId) -> Answer<D::Instance> {
        self.instances.one(instance).await
    }

    async fn disk(&self, disk: &DiskId) -> Answer<D::Disk> {
        self.disks.one(disk).await
    }
}

/// What all of an engine's batchers have in common.
pub(crate) struct Source<D> {
    pub(crate) driver: Arc<D>,
    pub(crate) changes_under_way: Arc<AtomicUsize>,
    pub(crate) busy_spacing: Duration,
}

type Askers<T> = Vec<oneshot::Sender<Answer<T>>>;

pub(crate) struct Batcher<D: Driver, Id: Readable<D>> {
    driver: Arc<D>,
    changes_under_way: Arc<AtomicUsize>,
    busy_spacing: Duration,
    class: Class,
    purpose: Purpose,
    state: Mutex<State<Id, Id::Value>>,
}

struct State<Id, T> {
    /// The next group. A task is on its way to take it whenever it is not empty.
    waiting: BTreeMap<Id, Askers<T>>,
    in_flight: u32,
    last_began: Option<Instant>,
}

impl<D: Driver, Id: Readable<D>> Batcher<D, Id> {
    pub(crate) fn new(source: &Source<D>, class: Class, purpose: Purpose) -> Arc<Self> {
        Arc::new(Self {
            driver: Arc::clone(&source.driver),
            changes_under_way: Arc::clone(&source.changes_under_way),
            busy_spacing: source.busy_spacing,
            class,
            purpose,
            state: Mutex::new(State { waiting: BTreeMap::new(), in_flight: 0, last_began: None }),
        })
    }

    pub(crate) async fn one(self: &Arc<Self>, id: &Id) -> Answer<Id::Value> {
        match self.ask([id]).pop() {
            Some(answer) => answer.await,
            None => Err(task_lost()),
        }
    }

    /// Puts all of `ids` in one group, and returns their answers in order.
    pub(crate) fn ask<'a, I: IntoIterator<Item = &'a Id>>(
        self: &Arc<Self>,
        ids: I,
    ) -> Vec<impl Future<Output = Answer<Id::Value>> + use<D, Id, I>> {
        let mut state = lock(&self.state);
        let was_empty = state.waiting.is_empty();
        let mut answers = Vec::new();
        for id in ids {
            let (sender, receiver) = oneshot::channel();
            state.waiting.entry(id.clone()).or_default().push(sender);
            answers.push(async { receiver.await.unwrap_or_else(|_| Err(task_lost())) });
        }
        let needs_task = was_empty && !answers.is_empty();
        drop(state);
        if needs_task {
            tokio::spawn(self.class.scope(Arc::clone(self).dispatch()).in_current_span());
        }
        answers
    }

    async fn dispatch(self: Arc<Self>) {
        // Callers that are ready to run get to join.
        tokio::task::yield_now().await;
        while let Some(wait) = self.time_to_wait() {
            sleep(wait.min(LINGER)).await;
        }
        let group = {
            let mut state = lock(&self.state);
            state.in_flight += 1;
            state.last_began = Some(Instant::now());
            std::mem::take(&mut state.waiting)
        };
        self.serve(group).await;
        lock(&self.state).in_flight -= 1;
    }

    fn time_to_wait(&self) -> Option<Duration> {
        let state = lock(&self.state);
        let mut spacing = (LINGER * state.in_flight).min(LONGEST_LINGER);
        if self.changes_under_way.load(Ordering::Relaxed) >= BUSY {
            spacing = spacing.max(self.busy_spacing);
        }
        spacing.checked_sub(state.last_began?.elapsed()).filter(|wait| !wait.is_zero())
    }

    async fn serve(&self, mut group: BTreeMap<Id, Askers<Id::Value>>) {
        group.retain(|_, askers| askers.iter().any(|asker| !asker.is_closed()));
        if group.len() > 1 {
            let ids: Vec<Id> = group.keys().cloned().collect();
            let listed = tokio::select! {
                biased;
                listed = Id::list(&ids, &self.driver, self.purpose) => listed,
                () = async { for askers in group.values_mut() { abandoned(askers).await } } => return,
            };
            match listed {
                Ok(found) => {
                    for (id, value) in found {
                        answer(group.remove(&id).unwrap_or_default(), Ok(value));
                    }
                }
                // Single reads would only meet the same refusal, many times over.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Throttled | ErrorKind::Unauthenticated
                    ) =>
                {
                    return group
                        .into_values()
                        .for_each(|askers| answer(askers, Err(error.clone())));
                }
                Err(error) => tracing::debug!(%error, "a list failed; reading singly"),
            }
        }
        // A miss in a list proves nothing, so each is confirmed by a read of its own.
        let confirm = |(id, mut askers): (Id, Askers<Id::Value>)| async move {
            tokio::select! {
                biased;
                () = abandoned(&mut askers) => {}
                read = id.read(&self.driver, self.purpose) => answer(askers, read),
            }
        };
        stream::iter(group).for_each_concurrent(SINGLE_READS, confirm).await;
    }
}

async fn abandoned<T>(askers: &mut Askers<T>) {
    for asker in askers {
        asker.closed().await;
    }
}

fn answer<T>(askers: Askers<T>, read: Result<Presence<T>>) {
    let read = read.map(|presence| presence.map(Arc::new));
    for asker in askers {
        // An asker that has left needs no answer.
        let _ = asker.send(read.clone());
    }
}
