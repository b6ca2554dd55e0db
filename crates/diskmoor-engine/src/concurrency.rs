//! Locking, and running many futures under a limit that hung ones cannot use up.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{
    StreamExt,
    stream::{self, BoxStream, FuturesUnordered},
};
use tokio::time::timeout;

/// How long [`concurrently`] waits for any result before it raises its limit.
const STALL: Duration = Duration::from_secs(1);

/// Locks `mutex`. Poison is ignored, because no driver code runs under any lock of the engine.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, at most `limit` at once, and yields each result as it comes. The limit doubles
/// whenever nothing has finished for a second, so that work which hangs cannot shut out the rest.
pub(crate) fn concurrently<'a, T: 'a>(
    work: impl Iterator<Item = impl Future<Output = T> + Send + 'a> + Send + 'a,
    limit: usize,
) -> BoxStream<'a, T> {
    let start = (work, FuturesUnordered::new(), limit.max(1));
    stream::unfold(start, |(mut waiting, mut running, mut limit)| async move {
        loop {
            running.extend(waiting.by_ref().take(limit - running.len()));
            let result = if running.len() < limit {
                Ok(running.next().await)
            } else {
                timeout(STALL, running.next()).await
            };
            match result {
                Ok(output) => return Some((output?, (waiting, running, limit))),
                Err(_) => limit *= 2,
            }
        }
    })
    .boxed()
}
