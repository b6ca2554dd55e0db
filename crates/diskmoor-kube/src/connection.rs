//! The client for the API server, which is replaced when a request gets no answer.
//!
//! When an API server's machine loses power, its connections stay open and silent. Every idle
//! connection to it would swallow one more request, so all of them are dropped together.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use kube::{Client, Config};
use tokio::time::Instant;

/// Requests that hang together time out together, and one new client serves them all.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

type Connect = Box<dyn Fn() -> kube::Result<Client> + Send + Sync>;

pub(crate) struct Connection {
    connect: Connect,
    namespace: String,
    /// The client in use, and when it was made.
    current: Mutex<(Client, Instant)>,
}

impl Connection {
    pub(crate) fn open(config: Config) -> kube::Result<Self> {
        Self::new(Box::new(move || Client::try_from(config.clone())))
    }

    pub(crate) fn new(connect: Connect) -> kube::Result<Self> {
        Ok(Self::with(connect()?, connect))
    }

    /// A connection that can only ever use `client`.
    pub(crate) fn fixed(client: Client) -> Self {
        Self::with(client.clone(), Box::new(move || Ok(client.clone())))
    }

    fn with(client: Client, connect: Connect) -> Self {
        let namespace = client.default_namespace().to_owned();
        Self { connect, namespace, current: Mutex::new((client, Instant::now())) }
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(crate) fn client(&self) -> Client {
        self.current().0.clone()
    }

    /// Makes later requests use new connections. Requests under way are not disturbed.
    pub(crate) fn replace(&self) {
        let mut current = self.current();
        if current.1.elapsed() < SHORTEST_LIFE {
            return;
        }
        current.1 = Instant::now();
        match (self.connect)() {
            Ok(client) => current.0 = client,
            // The error is not logged, since a credential plugin's can quote a secret.
            Err(_) => {
                tracing::warn!("cannot load the cluster's credentials again; keeping the old")
            }
        }
    }

    fn current(&self) -> MutexGuard<'_, (Client, Instant)> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
