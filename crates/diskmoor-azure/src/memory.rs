//! Things learnt from Azure that hold only for a while.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

/// A map whose entries expire, and whose size follows the number of live ones.
pub(crate) struct Memory<K, V>(Mutex<Entries<K, V>>);

struct Entries<K, V> {
    by_key: BTreeMap<K, (V, Instant)>,
    sweep_at: usize,
}

impl<K: Ord, V: Clone> Memory<K, V> {
    pub(crate) fn get(&self, key: &K) -> Option<V> {
        let entries = self.lock();
        let (value, until) = entries.by_key.get(key)?;
        (*until > Instant::now()).then(|| value.clone())
    }

    pub(crate) fn put(&self, key: K, value: V, keep: Duration) {
        let (mut entries, now) = (self.lock(), Instant::now());
        if entries.by_key.len() >= entries.sweep_at {
            entries.by_key.retain(|_, (_, until)| *until > now);
            entries.sweep_at = 64.max(entries.by_key.len() * 2);
        }
        entries.by_key.insert(key, (value, now + keep));
    }

    /// Keeps the entry for `keep` at most.
    pub(crate) fn shorten(&self, key: &K, keep: Duration) {
        if let Some((_, until)) = self.lock().by_key.get_mut(key) {
            *until = (Instant::now() + keep).min(*until);
        }
    }

    pub(crate) fn forget(&self, key: &K) {
        self.lock().by_key.remove(key);
    }

    fn lock(&self) -> MutexGuard<'_, Entries<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K, V> Default for Memory<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Entries { by_key: BTreeMap::new(), sweep_at: 0 }))
    }
}

impl<K, V> std::fmt::Debug for Memory<K, V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Memory(..)")
    }
}
