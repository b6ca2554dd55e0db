//! Access keys, and when to fetch new ones.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_credential_types::{
    Credentials as Keys,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError, future},
};
use diskmoor_core::Result;
use diskmoor_io::secrets::{FileReads, Source};
use tokio::{sync::Mutex, time::Instant};

use crate::{Credentials, error};

/// Keys are fetched again after this long, whatever their expiry.
const LONGEST_USE: Duration = Duration::from_secs(15 * 60);
/// While a source fails, keys that are still good are used, and it is left alone for this long.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

pub(crate) enum KeySource {
    Given(Source<Credentials>, FileReads),
    Chain(SharedCredentialsProvider),
}

/// The keys in use. It stands in for the SDK's cache, which cannot be told that EC2 refused them.
#[derive(Clone)]
pub(crate) struct Login(Arc<Shared>);

struct Shared {
    source: KeySource,
    held: Mutex<Option<Held>>,
}

struct Held {
    keys: Keys,
    renew_at: Instant,
}

impl Login {
    pub(crate) fn new(source: KeySource) -> Self {
        Self(Arc::new(Shared { source, held: Mutex::default() }))
    }

    pub(crate) async fn keys(&self) -> Result<Keys> {
        let mut held = self.0.held.lock().await;
        if let Some(held) = held.as_ref().filter(|held| Instant::now() < held.renew_at) {
            return Ok(held.keys.clone());
        }
        match (self.fetch().await, held.as_mut()) {
            (Ok(fresh), _) => Ok(held.insert(fresh).keys.clone()),
            (Err(_), Some(old)) if !life_left(&old.keys).is_zero() => {
                old.renew_at = Instant::now() + PAUSE_AFTER_FAILURE;
                Ok(old.keys.clone())
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Asks the source again after AWS refused `keys`, and says whether there are others to try.
    pub(crate) async fn replace(&self, keys: &Keys) -> bool {
        let differ = |held: &Held| {
            let other = &held.keys;
            (other.access_key_id(), other.secret_access_key(), other.session_token())
                != (keys.access_key_id(), keys.secret_access_key(), keys.session_token())
        };
        let mut held = self.0.held.lock().await;
        if !held.as_ref().is_some_and(differ) {
            *held = self.fetch().await.ok();
        }
        held.as_ref().is_some_and(differ)
    }

    async fn fetch(&self) -> Result<Held> {
        let keys = match &self.0.source {
            KeySource::Given(source, files) => source.get(*files).await?.to_keys()?,
            KeySource::Chain(chain) => {
                chain.provide_credentials().await.map_err(|cause| error::no_credentials(&cause))?
            }
        };
        let renew_at = Instant::now() + LONGEST_USE.min(life_left(&keys) / 2);
        Ok(Held { keys, renew_at })
    }
}

fn life_left(keys: &Keys) -> Duration {
    let until = |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default();
    keys.expiry().map_or(Duration::MAX, until)
}

impl ProvideCredentials for Login {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.keys().await.map_err(CredentialsError::provider_error)
        })
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}
