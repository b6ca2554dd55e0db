//! Earlier versions of instances and disks, for stale reads.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

/// A read can be stale by at most this many changes to one instance or disk.
const VERSIONS_KEPT: usize = 16;

/// A point in the world's history: see [`World::revision`](super::World::revision).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub(super) u64);

/// How far back a stale read looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staleness {
    /// To that point.
    AsOf(Revision),
    /// By that long.
    Lag(Duration),
}

#[derive(Debug)]
struct Replaced<T> {
    by: Revision,
    at: Instant,
    value: T,
}

#[derive(Debug, Default)]
pub(super) struct Past<T>(BTreeMap<String, VecDeque<Replaced<T>>>);

impl<T> Past<T> {
    pub(super) fn keep(&mut self, id: &str, value: T, by: Revision) {
        let versions = self.0.entry(id.to_owned()).or_default();
        if versions.len() == VERSIONS_KEPT {
            versions.pop_front();
        }
        versions.push_back(Replaced { by, at: Instant::now(), value });
    }

    /// What `id` was back then, or `None` if it has not changed since.
    pub(super) fn get(&self, id: &str, staleness: Staleness) -> Option<&T> {
        let replaced_since = |version: &&Replaced<T>| match staleness {
            Staleness::AsOf(revision) => version.by > revision,
            Staleness::Lag(lag) => version.at.elapsed() < lag,
        };
        self.0.get(id)?.iter().find(replaced_since).map(|version| &version.value)
    }
}
