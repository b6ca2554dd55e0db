//! Calls in the background, and waiting for conditions.

use std::{fmt::Debug, time::Duration};

use diskmoor_core::Result;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use crate::{Step, fail};

/// How long anything that should happen may take.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);
/// The deadline of a call that is meant to miss it.
pub(super) const SHORT: Duration = Duration::from_secs(2);

/// Gives something that should not happen the time to happen.
pub(super) async fn pause() {
    sleep(Duration::from_secs(2)).await;
}

/// Waits until `holds` says that `what` has come about.
pub(super) async fn until<F>(what: &str, mut holds: impl FnMut() -> F) -> Step
where
    F: Future<Output = Step<bool>>,
{
    let deadline = Instant::now() + PATIENCE;
    while !holds().await? {
        ensure!(Instant::now() < deadline, "waited {PATIENCE:?} in vain until {what}");
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// A call that runs in the background until this is dropped.
pub(super) struct Running<T>(JoinHandle<Result<T>>);

impl<T: Debug + Send + 'static> Running<T> {
    pub(super) fn start(call: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(tokio::spawn(call))
    }

    pub(super) fn has_returned(&self) -> bool {
        self.0.is_finished()
    }

    /// The call's own result.
    pub(super) async fn result(mut self) -> Step<Result<T>> {
        Ok((&mut self.0).await?)
    }

    pub(super) async fn succeeds(self) -> Step<T> {
        Ok(self.result().await??)
    }

    /// Drops the call's future.
    pub(super) async fn abandon(mut self) {
        self.0.abort();
        // Its end is awaited only so that the future is gone when this returns.
        let _ = (&mut self.0).await;
    }

    /// Like [`until`], and the call must not return meanwhile.
    pub(super) async fn until<F>(self, what: &str, mut holds: impl FnMut() -> F) -> Step<Self>
    where
        F: Future<Output = Step<bool>>,
    {
        until(what, || {
            let (returned, holds) = (self.has_returned(), holds());
            async move { Ok(returned || holds.await?) }
        })
        .await?;
        self.not_returned(&format!("instead of waiting until {what}")).await
    }

    /// Checks that the call goes on waiting for `what`.
    pub(super) async fn waits_for(self, what: &str) -> Step<Self> {
        pause().await;
        self.not_returned(&format!("without waiting for {what}")).await
    }

    async fn not_returned(self, complaint: &str) -> Step<Self> {
        if self.has_returned() {
            return fail(format!("the call returned {complaint}: {:?}", self.result().await?));
        }
        Ok(self)
    }
}

impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
