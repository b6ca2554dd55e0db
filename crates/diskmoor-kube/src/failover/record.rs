//! The leader writes down what it knows of each Node's instance: in an Event when it is bad news,
//! and under `--enforce` in an annotation, which outlives this process.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::{
    cache::{Cache, Entry},
    controller::Controller,
    coverage::{Reason, Standing, standing},
    decide::Hold,
    events::{Notice, REPEAT_AFTER},
    evidence::Trust,
};
use crate::{
    identity::{IDENTITY, Identity},
    lookup,
};

const TICK: Duration = Duration::from_millis(250);
/// So 40 Events and 40 annotations a second, which annotates 5,000 Nodes in about two minutes.
const WRITES_PER_TICK: usize = 10;
/// A write is not repeated for this long, since the watch may be slow to show it.
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub(super) async fn run(controller: &Controller) -> Infallible {
    let (mut warned, mut written) = (HashMap::new(), HashMap::new());
    loop {
        sleep(TICK).await;
        if !controller.election.leads() {
            continue;
        }
        let writes = {
            let (cache, now) = (controller.cache(), Instant::now());
            warn(controller, &cache, &mut warned, now);
            if controller.options.enforce {
                unstored(&cache, &mut written, now)
            } else {
                Vec::new()
            }
        };
        join_all(writes.iter().map(|write| write.send(controller))).await;
    }
}

fn managed(cache: &Cache) -> impl Iterator<Item = (&String, &Entry)> {
    cache.nodes.iter().filter(|(_, entry)| entry.view.is_managed() && !entry.deleted)
}

/// The last warning about a Node. It includes the Node's `diskmoor.io/instance-id` annotation, so
/// that an operator who edits the annotation gets a new Event at once if the problem remains.
#[derive(PartialEq)]
struct Warning {
    hold: Hold,
    annotated: Option<String>,
}

impl Warning {
    fn new(hold: Hold, entry: &Entry) -> Self {
        Self { hold, annotated: entry.view.ids.annotated.clone() }
    }
}

/// A failure of the cloud gets no Event here, since it would give every Node the same one.
fn warn(
    controller: &Controller,
    cache: &Cache,
    warned: &mut HashMap<String, (Warning, Instant)>,
    now: Instant,
) {
    warned.retain(|name, _| cache.nodes.contains_key(name));
    let mut room = WRITES_PER_TICK;
    for (name, entry) in managed(cache) {
        let trust = || entry.evidence.trust(&entry.view.ids);
        let hold = match standing(cache, name, entry, now) {
            Standing::Protected => None,
            Standing::Unprotected(Reason::NoInstance) => Some(Hold::NoInstance),
            Standing::Unprotected(Reason::InstanceNotFound | Reason::InstanceMismatch) => {
                Some(if let Trust::Mismatch(it) = trust() {
                    Hold::Mismatch(it)
                } else {
                    Hold::NeverSeen
                })
            }
            Standing::Pending | Standing::Unprotected(_) => continue,
        };
        let notice = match (hold.map(|hold| Warning::new(hold, entry)), warned.get(name)) {
            (None, None) => continue,
            (Some(warning), Some((told, at))) if warning == *told && now - *at < REPEAT_AFTER => {
                continue;
            }
            (Some(warning), _) => {
                let notice = Notice::Held(warning.hold.clone());
                warned.insert(name.clone(), (warning, now));
                notice
            }
            (None, Some(_)) => {
                warned.remove(name);
                Notice::Confirmed
            }
        };
        let said =
            entry.evidence.latest().map(|it| lookup::describe(controller.provider.name(), it));
        let evidence = format!("At the last check, {}.", said.unwrap_or_default());
        controller.tell(name, Some(&entry.view.uid), &notice, &evidence);
        room -= 1;
        if room == 0 {
            return;
        }
    }
}

struct Write {
    node: String,
    uid: String,
    identity: Identity,
}

/// The next annotations to write. A mismatch goes first, since it is what keeps a Node safe.
fn unstored(
    cache: &Cache,
    written: &mut HashMap<String, (Identity, Instant)>,
    now: Instant,
) -> Vec<Write> {
    written.retain(|_, (_, at)| now - *at < RETRY_AFTER);
    let mut due: Vec<_> = managed(cache)
        .filter_map(|(name, entry)| Some((name, &entry.view, entry.evidence.identity()?)))
        .filter(|(_, view, identity)| view.stored.as_ref() != Some(identity))
        .filter(|(name, _, identity)| written.get(*name).is_none_or(|(it, _)| it != *identity))
        .collect();
    due.sort_by_key(|(.., identity)| identity.mismatch.is_none());
    let writes = due.into_iter().take(WRITES_PER_TICK).map(|(name, view, identity)| {
        written.insert(name.clone(), (identity.clone(), now));
        Write { node: name.clone(), uid: view.uid.clone(), identity: identity.clone() }
    });
    writes.collect()
}

impl Write {
    async fn send(&self, controller: &Controller) {
        let text = self.identity.annotation();
        if let Err(error) =
            controller.cluster.annotate(&self.node, &self.uid, IDENTITY, Some(&text)).await
        {
            tracing::warn!(node = self.node, %error, "cannot write the annotation {IDENTITY}");
            metrics::counter!("diskmoor_failover_errors_total", "in" => "annotation").increment(1);
        }
    }
}
