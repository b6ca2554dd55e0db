//! Plain list and watch, into the roster. `kube`'s own watcher reconnects without saying so, and
//! the roster must know of every break.

use std::{collections::HashSet, convert::Infallible, pin::pin, time::Duration};

use diskmoor_core::{Error, ErrorKind, Result};
use futures::TryStreamExt;
use kube::api::WatchEvent;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::{Shared, decide::NodeView, roster::Feed};
use crate::{
    cluster::translate,
    wire::{self, Object},
};

/// The server ends each watch after this long, which is how a dead connection is noticed.
const WATCH_SECONDS: u32 = 30;
const OVERDUE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(10);

/// Keeps the roster current, for ever.
pub(super) async fn run(shared: &Shared) -> Infallible {
    let nodes = follow(shared, Feed::Nodes, wire::NODES, |node: wire::Node, deleted| {
        let view = NodeView::new(&node, &shared.options, shared.election.lease());
        let labels = deleted.then_some(node.metadata.labels);
        shared.roster().saw_node(node.metadata.name, view, labels, Instant::now());
    });
    let leases = follow(shared, Feed::Leases, wire::NODE_LEASES, |lease: wire::Lease, deleted| {
        if deleted {
            shared.roster().lease_deleted(&lease.metadata.name);
        } else {
            shared.roster().saw_lease(lease, Instant::now());
        }
    });
    let attachments =
        follow(shared, Feed::Attachments, wire::ATTACHMENTS, |attachment, deleted| {
            shared.roster().saw_attachment(attachment, deleted);
        });
    tokio::select! {
        never = nodes => never,
        never = leases => never,
        never = attachments => never,
    }
}

/// `apply` gets each object, and whether it was deleted.
async fn follow<A, B>(
    shared: &Shared,
    feed: Feed,
    path: &str,
    apply: impl Fn(Object<A, B>, bool),
) -> Infallible
where
    A: DeserializeOwned + Clone + Default,
    B: DeserializeOwned + Clone + Default,
{
    let mut pause = FIRST_RETRY;
    loop {
        let began = Instant::now();
        let Err(error) = until_broken(shared, feed, path, &apply).await;
        shared.roster().feed_broke(feed);
        tracing::warn!(?feed, %error, "a watch broke, and nothing is done until it is back");
        metrics::counter!("diskmoor_failover_errors_total", "in" => "watch").increment(1);
        pause = if began.elapsed() > OVERDUE { FIRST_RETRY } else { (pause * 2).min(LAST_RETRY) };
        sleep(pause).await;
    }
}

async fn until_broken<A, B>(
    shared: &Shared,
    feed: Feed,
    path: &str,
    apply: &impl Fn(Object<A, B>, bool),
) -> Result<Infallible>
where
    A: DeserializeOwned + Clone + Default,
    B: DeserializeOwned + Clone + Default,
{
    let mut names = HashSet::new();
    let list = shared.cluster.for_each(path, None, |object: Object<A, B>| {
        names.insert(object.metadata.name.clone());
        apply(object, false);
    });
    let mut version = list.await?;
    shared.roster().feed_listed(feed, &names, Instant::now());
    drop(names);
    loop {
        let one_watch = async {
            let mut events =
                pin!(shared.cluster.watch::<Object<A, B>>(path, &version, WATCH_SECONDS).await?);
            while let Some(event) = events.try_next().await? {
                let (object, deleted) = match event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, false),
                    WatchEvent::Deleted(object) => (object, true),
                    WatchEvent::Bookmark(bookmark) => {
                        version = bookmark.metadata.resource_version;
                        continue;
                    }
                    WatchEvent::Error(status) => return Err(translate(&kube::Error::Api(status))),
                };
                version.clone_from(&object.metadata.resource_version);
                apply(object, deleted);
            }
            Ok(())
        };
        let began = Instant::now();
        timeout(OVERDUE, one_watch)
            .await
            .map_err(|_| Error::new(ErrorKind::Timeout, "the watch went silent"))??;
        if began.elapsed() < FIRST_RETRY {
            return Err(Error::new(ErrorKind::Unavailable, "the watch ended at once"));
        }
    }
}
