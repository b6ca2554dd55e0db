//! Reads a set of IDs by list calls, and holds the one rule for falling back on single reads.
//!
//! The driver splits the IDs into parts that cannot delay each other, such as zones. Each part is
//! listed by itself and answered as soon as it is in. An ID is read singly if
//!
//! - it is alone in its part, or the list leaves it out, since a miss in a list proves nothing;
//! - the list fails, unless single reads would get the same refusal;
//! - or the list stalls. The list goes on meanwhile, and the first answer counts.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use diskmoor_core::{DiskId, InstanceId, Presence, Result};
use futures::{FutureExt, StreamExt, future::join};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use crate::{
    concurrency::concurrently,
    context::Timing,
    driver::{Driver, Purpose},
    errors::affects_every_request,
};

/// How many of a part's single reads run at once.
const SINGLE_READS: usize = 64;

/// How long a list of `ids` IDs may go without an answer before it counts as stalled. A long list
/// gets longer, because its pages are slow to make and its single reads would be many.
fn patience(ids: usize) -> Duration {
    Duration::from_secs(2) + Duration::from_millis(20) * ids.min(400) as u32
}

/// What a read found, and when its request began. The cloud's answer is no older than that.
pub(crate) struct Reading<T> {
    pub(crate) found: Presence<Arc<T>>,
    pub(crate) began: Instant,
}

impl<T> Clone for Reading<T> {
    fn clone(&self) -> Self {
        Self { found: self.found.clone(), began: self.began }
    }
}

/// Where a reading is to be sent.
pub(crate) enum Recipient<T> {
    One(oneshot::Sender<Result<Reading<T>>>),
    /// A caller that has asked about many IDs, and its own number for this one.
    Many(mpsc::UnboundedSender<(usize, Result<Reading<T>>)>, usize),
}

impl<T> Recipient<T> {
    /// A recipient that has left needs no answer, so a failure to send is ignored.
    fn send(self, reading: Result<Reading<T>>) {
        match self {
            Self::One(sender) => _ = sender.send(reading),
            Self::Many(sender, number) => _ = sender.send((number, reading)),
        }
    }

    pub(crate) fn has_left(&self) -> bool {
        match self {
            Self::One(sender) => sender.is_closed(),
            Self::Many(sender, _) => sender.is_closed(),
        }
    }

    async fn left(&mut self) {
        match self {
            Self::One(sender) => sender.closed().await,
            Self::Many(sender, _) => sender.closed().await,
        }
    }
}

/// The IDs to read, and who waits for each.
pub(crate) type Wanted<Id, T> = BTreeMap<Id, Vec<Recipient<T>>>;

/// An ID that a driver can read singly or in a list.
#[async_trait]
pub(crate) trait Readable<D: Driver>: Clone + Ord + Send + Sync + 'static {
    type Value: Send + Sync + 'static;

    async fn read(&self, driver: &D, purpose: Purpose) -> Result<Presence<Self::Value>>;

    fn split(ids: Vec<Self>, driver: &D) -> Vec<Vec<Self>>;

    async fn list(
        ids: &[Self],
        driver: &D,
        purpose: Purpose,
    ) -> Result<BTreeMap<Self, Presence<Self::Value>>>;
}

macro_rules! readable {
    ($id:ty, $value:ident, $read:ident, $split:ident, $list:ident) => {
        #[async_trait]
        impl<D: Driver> Readable<D> for $id {
            type Value = D::$value;

            async fn read(&self, driver: &D, purpose: Purpose) -> Result<Presence<D::$value>> {
                driver.$read(self, purpose).await
            }

            fn split(ids: Vec<Self>, driver: &D) -> Vec<Vec<Self>> {
                driver.$split(ids)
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

readable!(InstanceId, Instance, read_instance, split_instances, list_instances);
readable!(DiskId, Disk, read_disk, split_disks, list_disks);

/// Groups `ids` by `key`, for [`Driver::split_instances`] and [`Driver::split_disks`].
pub fn split_by<Id, K: Ord>(ids: Vec<Id>, key: impl Fn(&Id) -> K) -> Vec<Vec<Id>> {
    let mut parts = BTreeMap::<K, Vec<Id>>::new();
    for id in ids {
        parts.entry(key(&id)).or_default().push(id);
    }
    parts.into_values().collect()
}

/// Reads `id` by a request that is shared with nobody.
pub(crate) async fn read_alone<D: Driver, Id: Readable<D>>(
    driver: &D,
    id: &Id,
    purpose: Purpose,
) -> Result<Reading<Id::Value>> {
    let timing = Timing::start();
    let found = timing.scope(id.read(driver, purpose)).await?;
    Ok(Reading { found: found.map(Arc::new), began: timing.began() })
}

/// Reads everything in `wanted`, and answers each recipient as soon as it can.
pub(crate) async fn read_all<D: Driver, Id: Readable<D>>(
    driver: &D,
    purpose: Purpose,
    lists_at_once: usize,
    mut wanted: Wanted<Id, Id::Value>,
) {
    let reader = Reader { driver, purpose };
    let mut lists = Vec::new();
    if wanted.len() > 1 {
        for ids in Id::split(wanted.keys().cloned().collect(), driver) {
            if ids.len() > 1 {
                lists.push(ids.iter().filter_map(|id| wanted.remove_entry(id)).collect());
            }
        }
    }
    // A part's single reads begin when its list ends, and do not keep the next list waiting.
    let listed = concurrently(lists.into_iter().map(|part| reader.list(part)), lists_at_once)
        .for_each_concurrent(None, |missed| reader.read_singly(missed))
        .boxed();
    join(listed, reader.read_singly(wanted)).await;
}

struct Reader<'a, D> {
    driver: &'a D,
    purpose: Purpose,
}

impl<D: Driver> Reader<'_, D> {
    /// Lists one part, and returns the IDs that still need single reads.
    async fn list<Id: Readable<D>>(
        &self,
        mut part: Wanted<Id, Id::Value>,
    ) -> Wanted<Id, Id::Value> {
        let ids: Vec<Id> = part.keys().cloned().collect();
        let timing = Timing::start();
        let mut list = std::pin::pin!(timing.scope(Id::list(&ids, self.driver, self.purpose)));
        let on_time = tokio::select! {
            biased;
            listed = &mut list => Some(listed),
            () = async { for waiting in part.values_mut() { all_left(waiting).await } } => {
                return Wanted::new();
            }
            () = timing.stalled(patience(ids.len())) => None,
        };
        let listed = match on_time {
            Some(listed) => listed,
            None => {
                tracing::debug!("a list has stalled, so its IDs are read singly too");
                tokio::select! {
                    biased;
                    listed = &mut list => listed,
                    () = self.read_in_place(&mut part) => return Wanted::new(),
                }
            }
        };
        part.retain(|_, waiting| !waiting.is_empty());
        match listed {
            Ok(found) => {
                let began = timing.began();
                for (id, found) in found {
                    let reading = Ok(Reading { found: found.map(Arc::new), began });
                    answer(&mut part.remove(&id).unwrap_or_default(), &reading);
                }
            }
            Err(error) if affects_every_request(&error) => {
                let refusal = Err(error);
                std::mem::take(&mut part)
                    .values_mut()
                    .for_each(|waiting| answer(waiting, &refusal));
            }
            Err(error) => tracing::debug!(%error, "a list failed, so its IDs are read singly"),
        }
        part
    }

    async fn read_singly<Id: Readable<D>>(&self, mut wanted: Wanted<Id, Id::Value>) {
        self.read_in_place(&mut wanted).await;
    }

    /// Reads each ID singly. If this is dropped, `wanted` keeps the recipients without an answer.
    async fn read_in_place<Id: Readable<D>>(&self, wanted: &mut Wanted<Id, Id::Value>) {
        let reads = wanted.iter_mut().map(|(id, waiting)| self.read_one(id, waiting));
        concurrently(reads, SINGLE_READS).count().await;
    }

    async fn read_one<Id: Readable<D>>(&self, id: &Id, waiting: &mut Vec<Recipient<Id::Value>>) {
        tokio::select! {
            biased;
            () = all_left(waiting) => {}
            reading = read_alone(self.driver, id, self.purpose) => answer(waiting, &reading),
        }
    }
}

async fn all_left<T>(waiting: &mut [Recipient<T>]) {
    for recipient in waiting {
        recipient.left().await;
    }
}

fn answer<T>(waiting: &mut Vec<Recipient<T>>, reading: &Result<Reading<T>>) {
    for recipient in waiting.drain(..) {
        recipient.send(reading.clone());
    }
}
