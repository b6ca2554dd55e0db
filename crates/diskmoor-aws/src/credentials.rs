//! An access key, as a caller gives it.

use std::{fmt, time::SystemTime};

use aws_credential_types::Credentials as Keys;
use diskmoor_core::{Error, ErrorKind, Result};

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
