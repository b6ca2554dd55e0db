//! A map for facts that hold only for a while.

use std::{collections::BTreeMap, fmt, sync::Mutex, time::Duration};

use tokio::time::Instant;

use crate::lock;

/// A map whose entries expire on Tokio's clock, and whose size follows the number of live ones.
pub struct ExpiringMap<K, V>(Mutex<Entries<K, V>>);

struct Entries<K, V> {
    by_key: BTreeMap<K, Entry<V>>,
    /// Expired entries are dropped when the map reaches this size.
    sweep_at: usize,
}

struct Entry<V> {
    value: V,
    since: Instant,
    keep: Duration,
}

impl<V> Entry<V> {
    fn is_live(&self) -> bool {
        self.since.elapsed() < self.keep
    }
}

impl<K: Ord, V: Clone> ExpiringMap<K, V> {
    /// The value of `key`, unless it has expired.
    pub fn get(&self, key: &K) -> Option<V> {
        let entries = lock(&self.0);
        entries.by_key.get(key).filter(|entry| entry.is_live()).map(|entry| entry.value.clone())
    }

    /// Stores `value`, which expires after `keep`.
    pub fn put(&self, key: K, value: V, keep: Duration) {
        lock(&self.0).insert(key, value, keep);
    }

    /// Edits the value of `key` in one step, starting from the default if there is no live one.
    /// `edit` returns its result, and how long to keep the value from now on.
    pub fn update<R>(&self, key: K, edit: impl FnOnce(&mut V) -> (R, Duration)) -> R
    where
        V: Default,
    {
        let mut entries = lock(&self.0);
        let live = entries.by_key.remove(&key).filter(Entry::is_live);
        let mut value = live.map(|entry| entry.value).unwrap_or_default();
        let (result, keep) = edit(&mut value);
        entries.insert(key, value, keep);
        result
    }

    /// Makes the entry expire after `keep`, unless it expires sooner already.
    pub fn shorten(&self, key: &K, keep: Duration) {
        if let Some(entry) = lock(&self.0).by_key.get_mut(key) {
            entry.keep = entry.keep.min(entry.since.elapsed().saturating_add(keep));
        }
    }

    /// Removes the entry.
    pub fn forget(&self, key: &K) {
        lock(&self.0).by_key.remove(key);
    }
}

impl<K: Ord, V> Entries<K, V> {
    fn insert(&mut self, key: K, value: V, keep: Duration) {
        if self.by_key.len() >= self.sweep_at {
            self.by_key.retain(|_, entry| entry.is_live());
            self.sweep_at = 64.max(self.by_key.len() * 2);
        }
        self.by_key.insert(key, Entry { value, since: Instant::now(), keep });
    }
}

impl<K, V> Default for ExpiringMap<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Entries { by_key: BTreeMap::new(), sweep_at: 0 }))
    }
}

impl<K, V> fmt::Debug for ExpiringMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ExpiringMap(..)")
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn an_entry_expires_and_can_only_be_shortened() {
        let map = ExpiringMap::default();
        map.put("brief", 1, SECOND);
        map.put("cut", 2, Duration::MAX);
        map.put("lasting", 3, Duration::MAX);
        map.shorten(&"brief", Duration::MAX);
        map.shorten(&"cut", SECOND);
        advance(SECOND).await;
        assert_eq!(["brief", "cut", "lasting"].map(|key| map.get(&key)), [None, None, Some(3)]);
        assert_eq!(["cut", "lasting"].map(|key| map.update(key, |n| (*n, SECOND))), [0, 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn expired_entries_do_not_pile_up() {
        let map = ExpiringMap::default();
        for key in 0..1000 {
            map.put(key, (), SECOND);
            advance(SECOND).await;
        }
        assert!(lock(&map.0).by_key.len() <= 64);
    }
}
