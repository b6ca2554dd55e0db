//! A costly read that concurrent callers share.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_core::{Error, Result};
use diskmoor_io::lock;
use tokio::time::Instant;

#[derive(Debug)]
pub(super) struct SharedRead<T> {
    /// The last answer, and when its read began.
    latest: Mutex<Option<(Instant, Arc<T>)>>,
    /// Held while reading. It keeps the last failure and its time, for those who queued behind it.
    turn: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

impl<T> Default for SharedRead<T> {
    fn default() -> Self {
        Self { latest: Mutex::default(), turn: tokio::sync::Mutex::default() }
    }
}

impl<T> SharedRead<T> {
    /// The last answer, however old.
    pub(super) fn latest(&self) -> Option<Arc<T>> {
        lock(&self.latest).as_ref().map(|(_, value)| Arc::clone(value))
    }

    /// An answer whose read began no more than `age` before this call.
    ///
    /// A read's future is large and a thousand callers may wait here, so only the one whose turn it
    /// is makes it.
    pub(super) async fn get<F: Future<Output = Result<T>>>(
        &self,
        age: Duration,
        read: impl FnOnce() -> F,
    ) -> Result<Arc<T>> {
        let asked = Instant::now();
        let good_enough = || {
            let latest = lock(&self.latest).clone();
            latest.filter(|(began, _)| *began + age > asked).map(|(_, value)| value)
        };
        if let Some(value) = good_enough() {
            return Ok(value);
        }
        let mut failure = self.turn.lock().await;
        if let Some(value) = good_enough() {
            return Ok(value);
        }
        if let Some((_, error)) = failure.as_ref().filter(|(ended, _)| *ended > asked) {
            return Err(error.clone());
        }
        let began = Instant::now();
        let result = Box::pin(read()).await.map(Arc::new);
        match &result {
            Ok(value) => *lock(&self.latest) = Some((began, Arc::clone(value))),
            Err(error) => *failure = Some((Instant::now(), error.clone())),
        }
        result
    }
}
