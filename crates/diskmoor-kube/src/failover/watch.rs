//! Lists and watches, into the cache. `kube`'s own watcher reconnects without saying so, and the
//! cache must know of every break.

use std::{collections::HashSet, convert::Infallible, pin::pin, time::Duration};

use diskmoor_core::{Error, ErrorKind, Result};
use futures::TryStreamExt;
use kube::api::WatchEvent;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::{cache::Watch, controller::Controller};
use crate::{
    cluster::translate,
    wire::{self, Object},
};

/// The server ends each watch after this long. A watch that does not end shows that its API server
/// has died, which a quiet connection never would.
const WATCH_SECONDS: u32 = 4;
/// A watch is given up once it is overdue and has been silent for this long.
const SILENCE_LIMIT: Duration = Duration::from_secs(4);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// After a watch has lasted this long, its next failure is retried at once again.
const STABLE: Duration = Duration::from_secs(45);

/// Keeps the cache current, for ever.
pub(super) async fn run(controller: &Controller) -> Infallible {
    let nodes = follow(controller, Watch::Nodes, wire::NODES, |node: wire::Node, deleted| {
        let view = controller.view_of(&node);
        controller.cache().saw_node(node.metadata.name, view, deleted, Instant::now());
    });
    let on_lease = |lease: wire::Lease, deleted| {
        if deleted {
            controller.cache().lease_deleted(&lease.metadata.name);
        } else {
            controller.cache().saw_lease(lease, Instant::now());
            controller.renewal.notify_waiters();
        }
    };
    let leases = follow(controller, Watch::Leases, wire::NODE_LEASES, on_lease);
    let attachments =
        follow(controller, Watch::Attachments, wire::ATTACHMENTS, |attachment, deleted| {
            controller.cache().saw_attachment(attachment, deleted);
        });
    tokio::select! {
        biased;
        never = nodes => never,
        never = attachments => never,
        never = leases => never,
    }
}

/// `apply` gets each object, and whether it was deleted.
async fn follow<A, B>(
    controller: &Controller,
    watch: Watch,
    path: &str,
    apply: impl Fn(Object<A, B>, bool),
) -> Infallible
where
    A: DeserializeOwned + Clone + Default,
    B: DeserializeOwned + Clone + Default,
{
    let follower = Follower { controller, watch, path };
    let mut pause = FIRST_RETRY;
    loop {
        let began = Instant::now();
        let Err(error) = follower.until_broken(&apply).await;
        follower.broke(&error);
        pause = if began.elapsed() > STABLE { FIRST_RETRY } else { (pause * 2).min(LAST_RETRY) };
        sleep(pause).await;
    }
}

struct Follower<'a> {
    controller: &'a Controller,
    watch: Watch,
    path: &'a str,
}

impl Follower<'_> {
    fn broke(&self, error: &Error) {
        let watch = self.watch;
        self.controller.cache().watch_broke(watch);
        tracing::warn!(?watch, %error, "a watch broke, and nothing is done until it is back");
        metrics::counter!("diskmoor_failover_errors_total", "in" => "watch").increment(1);
    }

    async fn until_broken<A, B>(&self, apply: &impl Fn(Object<A, B>, bool)) -> Result<Infallible>
    where
        A: DeserializeOwned + Clone + Default,
        B: DeserializeOwned + Clone + Default,
    {
        let Self { controller, watch, path } = *self;
        let mut names = HashSet::new();
        let list = controller.cluster.for_each(path, None, |object: Object<A, B>| {
            names.insert(object.metadata.name.clone());
            apply(object, false);
        });
        let mut version = list.await?;
        controller.cache().listed(watch, &names, Instant::now());
        drop(names);
        loop {
            let began = Instant::now();
            match self.watch_once(&mut version, apply).await {
                Ok(()) if began.elapsed() < FIRST_RETRY => {
                    return Err(Error::new(ErrorKind::Unavailable, "the watch ended at once"));
                }
                Ok(()) => {}
                // Another API server can go on from the same version, which spares it a full list.
                Err(error) if error.kind() == ErrorKind::Timeout => {
                    controller.cluster.connection.replace();
                    if !controller.cache().is_up(watch) {
                        return Err(error);
                    }
                    self.broke(&error);
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn watch_once<A, B>(
        &self,
        version: &mut String,
        apply: &impl Fn(Object<A, B>, bool),
    ) -> Result<()>
    where
        A: DeserializeOwned + Clone + Default,
        B: DeserializeOwned + Clone + Default,
    {
        let Self { controller, watch, path } = *self;
        let ends = Instant::now() + Duration::from_secs(WATCH_SECONDS.into());
        let patience = || ends.saturating_duration_since(Instant::now()) + SILENCE_LIMIT;
        let silent = |_| Error::new(ErrorKind::Timeout, "the API server went silent");
        let opening = controller.cluster.watch::<Object<A, B>>(path, version, WATCH_SECONDS);
        let mut events = pin!(timeout(patience(), opening).await.map_err(silent)??);
        controller.cache().watch_is_up(watch, Instant::now());
        while let Some(event) = timeout(patience(), events.try_next()).await.map_err(silent)?? {
            let (object, deleted) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, false),
                WatchEvent::Deleted(object) => (object, true),
                WatchEvent::Bookmark(bookmark) => {
                    *version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => return Err(translate(&kube::Error::Api(status))),
            };
            version.clone_from(&object.metadata.resource_version);
            apply(object, deleted);
        }
        Ok(())
    }
}
