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
use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::secrets::Source;
use tokio::{sync::Mutex, time::Instant};

use crate::error;

/// Keys are fetched again after this long, whatever their expiry.
const LONGEST_USE: Duration = Duration::from_secs(15 * 60);
/// While a source fails, keys that are still good are used, and it is left alone for this long.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// An AWS access key. `Debug` shows no part of it.
#[derive(Clone)]
pub struct Credentials {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiry: Option<SystemTime>,
}

impl Credentials {
    /// A key with no session token and no expiry.
    pub fn new(access_key_id: impl Into<String>, secret_access_key: impl Into<String>) -> Self {
        Self {
            access_key_id: access_key_id.into(),
            secret_access_key: secret_access_key.into(),
            session_token: None,
            expiry: None,
        }
    }

    /// Sets the session token of a temporary key.
    #[must_use]
    pub fn session_token(mut self, token: impl Into<String>) -> Self {
        self.session_token = Some(token.into());
        self
    }

    /// Sets when the key expires, so that its source is asked again before then.
    #[must_use]
    pub fn expires_at(mut self, time: SystemTime) -> Self {
        self.expiry = Some(time);
        self
    }

    pub(crate) fn to_keys(&self) -> Result<Keys> {
        // A value read from a file or a Secret often ends in a line break.
        let clean = |what: &str, text: &str| match text.trim() {
            text if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(text.to_owned())
            }
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("the AWS {what} is empty, or holds a space or a character outside ASCII"),
            )),
        };
        let token = self.session_token.as_deref().filter(|token| !token.trim().is_empty());
        Ok(Keys::new(
            clean("access key ID", &self.access_key_id)?,
            clean("secret access key", &self.secret_access_key)?,
            token.map(|token| clean("session token", token)).transpose()?,
            self.expiry,
            "diskmoor",
        ))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

pub(crate) enum KeySource {
    Given(Source<Credentials>),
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
            KeySource::Given(source) => source.get().await?.to_keys()?,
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
