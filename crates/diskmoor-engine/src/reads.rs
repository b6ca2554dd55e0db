//! Collects concurrent reads, so that they can share list calls.
//!
//! A caller joins only a read that has not begun, so every answer is as fresh as its own would be.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicIsize, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use diskmoor_core::{DiskId, InstanceId, Presence, Result};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use tracing::Instrument;

use crate::{
    concurrency::lock,
    context::Class,
    driver::{Driver, Purpose, SharedReads},
    errors::task_lost,
    lists::{Readable, Reading, Recipient, Wanted, read_all},
    profile::{Polling, Profile},
};

/// Each shared read under way delays the next by this much, so that lists get fuller as the cloud
/// falls behind.
const DELAY_PER_READ: Duration = Duration::from_millis(20);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// With this many changes under way, the profile's `busy_read_spacing` applies.
const BUSY: isize = 32;
/// Polls on one tick wake up within this time of each other.
const ONE_TICK: Duration = Duration::from_millis(5);
/// This many questions about power at once are the start of a question about a whole fleet.
const FLEET: usize = 32;
/// Such a read begins once no ID has joined it for this long, or after [`LONGEST_GATHERING`].
const GATHERING_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_GATHERING: Duration = Duration::from_secs(2);

/// Instance and disk reads of one class and purpose.
pub(crate) struct Reads<D: Driver> {
    pub(crate) instances: Arc<ReadQueue<D, InstanceId>>,
    pub(crate) disks: Arc<ReadQueue<D, DiskId>>,
}

#[async_trait]
impl<D: Driver> SharedReads<D> for Reads<D> {
    async fn instance(&self, instance: &InstanceId) -> Result<Presence<Arc<D::Instance>>> {
        Ok(self.instances.read(instance).await?.found)
    }

    async fn disk(&self, disk: &DiskId) -> Result<Presence<Arc<D::Disk>>> {
        Ok(self.disks.read(disk).await?.found)
    }
}

/// The IDs that wait for the next shared read.
pub(crate) struct ReadQueue<D: Driver, Id: Readable<D>> {
    driver: Arc<D>,
    changes_under_way: Arc<AtomicIsize>,
    busy_spacing: Duration,
    polling: Polling,
    lists_at_once: usize,
    class: Class,
    purpose: Purpose,
    state: Mutex<State<Id, Id::Value>>,
}

struct State<Id, T> {
    /// Whenever this is not empty, a task has been started that will take it.
    waiting: Wanted<Id, T>,
    reads_under_way: u32,
    last_began: Option<Instant>,
}

impl<D: Driver, Id: Readable<D>> ReadQueue<D, Id> {
    pub(crate) fn new(
        driver: &Arc<D>,
        profile: &Profile,
        changes_under_way: &Arc<AtomicIsize>,
        class: Class,
        purpose: Purpose,
    ) -> Arc<Self> {
        Arc::new(Self {
            driver: Arc::clone(driver),
            changes_under_way: Arc::clone(changes_under_way),
            busy_spacing: profile.busy_read_spacing,
            polling: profile.polling,
            lists_at_once: profile.lists_at_once,
            class,
            purpose,
            state: Mutex::new(State {
                waiting: Wanted::new(),
                reads_under_way: 0,
                last_began: None,
            }),
        })
    }

    pub(crate) async fn read(self: &Arc<Self>, id: &Id) -> Result<Reading<Id::Value>> {
        let (sender, receiver) = oneshot::channel();
        self.add([(id.clone(), Recipient::One(sender))]);
        receiver.await.unwrap_or_else(|_| Err(task_lost()))
    }

    /// Puts all of `ids` in one shared read, and returns their readings in order.
    pub(crate) fn read_each<'a, I: IntoIterator<Item = &'a Id>>(
        self: &Arc<Self>,
        ids: I,
    ) -> Vec<impl Future<Output = Result<Reading<Id::Value>>> + use<D, Id, I>> {
        let mut readings = Vec::new();
        self.add(ids.into_iter().map(|id| {
            let (sender, receiver) = oneshot::channel();
            readings.push(async { receiver.await.unwrap_or_else(|_| Err(task_lost())) });
            (id.clone(), Recipient::One(sender))
        }));
        readings
    }

    /// Puts all of `wanted` in one shared read.
    pub(crate) fn add(
        self: &Arc<Self>,
        wanted: impl IntoIterator<Item = (Id, Recipient<Id::Value>)>,
    ) {
        let mut state = lock(&self.state);
        let was_empty = state.waiting.is_empty();
        for (id, recipient) in wanted {
            state.waiting.entry(id).or_insert_with(|| Vec::with_capacity(1)).push(recipient);
        }
        let needs_task = was_empty && !state.waiting.is_empty();
        drop(state);
        if needs_task {
            tokio::spawn(self.class.scope(Arc::clone(self).read_waiting()).in_current_span());
        }
    }

    async fn read_waiting(self: Arc<Self>) {
        // Callers that are ready to run get to join.
        tokio::task::yield_now().await;
        let shares_polls = self.polling == Polling::Shared && self.purpose == Purpose::Change;
        if shares_polls && self.changes_under_way.load(Ordering::Relaxed) > 1 {
            sleep(ONE_TICK).await;
        }
        while let Some(wait) = self.time_to_wait() {
            sleep(wait.min(DELAY_PER_READ)).await;
        }
        self.gather_fleet().await;
        let mut wanted = {
            let mut state = lock(&self.state);
            state.reads_under_way += 1;
            state.last_began = Some(Instant::now());
            std::mem::take(&mut state.waiting)
        };
        wanted.retain(|_, waiting| !waiting.iter().all(Recipient::has_left));
        read_all(&*self.driver, self.purpose, self.lists_at_once, wanted).await;
        lock(&self.state).reads_under_way -= 1;
    }

    /// Lets the rest of a fleet's questions arrive. Azure's list cannot be narrowed, so each further
    /// shared read would page through all of it again.
    async fn gather_fleet(&self) {
        let (began, mut before) = (Instant::now(), FLEET - 1);
        while self.purpose == Purpose::Power && began.elapsed() < LONGEST_GATHERING {
            let waiting = lock(&self.state).waiting.len();
            if waiting <= before {
                return;
            }
            before = waiting;
            sleep(GATHERING_PAUSE).await;
        }
    }

    fn time_to_wait(&self) -> Option<Duration> {
        let state = lock(&self.state);
        let mut spacing = (DELAY_PER_READ * state.reads_under_way).min(LONGEST_DELAY);
        if self.changes_under_way.load(Ordering::Relaxed) >= BUSY {
            spacing = spacing.max(self.busy_spacing);
        }
        spacing.checked_sub(state.last_began?.elapsed()).filter(|wait| !wait.is_zero())
    }
}
