//! Sending a request with the cached token, and what follows when the cloud rejects it.

use std::sync::Arc;

use diskmoor_core::{Error, ErrorKind, Result};

use super::{LogIn, LoginCache};

impl<L: LogIn> LoginCache<L> {
    /// Sends a request that changes nothing, after a login if one is needed. If the cloud rejects
    /// the token and there is another, the request is sent once more.
    pub async fn read<T, F>(&self, send: impl Fn(Arc<L::Token>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let token = self.get().await?;
        let rejection = match send(Arc::clone(&token)).await {
            Err(error) if L::rejects_token(&error) => error,
            result => return result,
        };
        match self.replace(&token).await? {
            Some(newer) => send(newer).await,
            None => Err(rejection),
        }
    }

    /// Like [`read`](Self::read), but leaves the resend to the caller's own retries, which pay for
    /// their quota. A rejection is retryable if there is another token.
    pub async fn read_once<T, F>(&self, send: impl FnOnce(Arc<L::Token>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.send_once(self.get().await?, send).await
    }

    /// Sends a write once and at once, with the token that the reads before it used.
    ///
    /// A write rests on those reads, and an instance can start while a login runs. So a write never
    /// waits for a login, and is never sent again from here. If there is no token, or the cloud
    /// rejects it and there is another, the error is retryable: the engine then reads again, power
    /// included, and decides again.
    pub async fn write<T, F>(&self, send: impl FnOnce(Arc<L::Token>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let Some(token) = self.latest() else {
            let message = "the login ended before the write was sent";
            return Err(Error::new(ErrorKind::Unauthenticated, message).with_retryable(true));
        };
        self.send_once(token, send).await
    }

    async fn send_once<T, F>(
        &self,
        token: Arc<L::Token>,
        send: impl FnOnce(Arc<L::Token>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        match send(Arc::clone(&token)).await {
            Err(rejection) if L::rejects_token(&rejection) => {
                let has_another = self.replace(&token).await?.is_some();
                Err(rejection.with_retryable(has_another))
            }
            result => result,
        }
    }
}
