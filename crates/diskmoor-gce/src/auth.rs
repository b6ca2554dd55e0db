//! The headers that authenticate a request.

use std::sync::Mutex;

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::{
    lock,
    login::{Issued, KEY_PAUSE, LogIn, Pause},
    secrets::{BearerToken, FileReads},
    text::excerpt,
};
use google_cloud_auth::credentials::{self, CacheableResource, Credentials};
use reqwest::header::{AUTHORIZATION, HeaderMap};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const ADVICE: &str = "set GOOGLE_APPLICATION_CREDENTIALS to a credentials file, run \
                      `gcloud auth application-default login`, or give a token file";

pub(crate) enum Auth {
    Token(BearerToken, FileReads),
    /// Loaded at the first request, because loading already fetches a token. Loaded again after a
    /// failure, because the library stops renewing for good, and the file may have been rotated.
    ApplicationDefault(Mutex<Option<Credentials>>),
}

impl Auth {
    pub(crate) fn application_default() -> Self {
        Self::ApplicationDefault(Mutex::default())
    }
}

impl LogIn for Auth {
    type Secret = ();
    /// These can carry the quota project as well as the token.
    type Token = HeaderMap;

    async fn secret(&self) -> Result<()> {
        Ok(())
    }

    async fn log_in(&self, (): &()) -> Result<Issued<HeaderMap>> {
        match self {
            Self::Token(token, files) => {
                let issued = token.issue(*files).await?;
                Ok(issued.map(|header| HeaderMap::from_iter([(AUTHORIZATION, header)])))
            }
            // Google's library keeps and renews the token, and does not say when it expires.
            Self::ApplicationDefault(loaded) => {
                default_headers(loaded).await.map(Issued::for_one_read)
            }
        }
    }

    fn pause_after(&self, error: &Error) -> Option<Pause> {
        KEY_PAUSE.if_refused(error).filter(|_| matches!(self, Self::ApplicationDefault(_)))
    }

    fn is_same(one: &HeaderMap, other: &HeaderMap) -> bool {
        one == other
    }

    fn forget(&self) {
        if let Self::ApplicationDefault(loaded) = self {
            *lock(loaded) = None;
        }
    }
}

async fn default_headers(loaded: &Mutex<Option<Credentials>>) -> Result<HeaderMap> {
    // They are put back only after a success, so a fetch that fails or hangs drops them.
    let taken = lock(loaded).take();
    let credentials = taken.map_or_else(load, Ok)?;
    let (cause, retryable) = match credentials.headers(Default::default()).await {
        Ok(CacheableResource::New { data, .. }) => {
            *lock(loaded) = Some(credentials);
            return Ok(data);
        }
        Ok(CacheableResource::NotModified) => ("the library gave no token".to_owned(), true),
        Err(error) => (excerpt(&error.to_string()), error.is_transient()),
    };
    let message = format!("application default credentials gave no token ({ADVICE})");
    Err(Error::new(ErrorKind::Unauthenticated, message)
        .with_cloud_message(cause)
        .with_retryable(retryable))
}

fn load() -> Result<Credentials> {
    credentials::Builder::default().with_scopes([SCOPE]).build().map_err(|error| {
        // The library's own words can quote a value from the file.
        let cause = if error.is_loading() {
            "cannot be read"
        } else if error.is_unknown_type() || error.is_not_supported() {
            "is of a type that is not supported"
        } else {
            "is not valid JSON, or lacks a field that its type needs"
        };
        let file = match std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS") {
            Some(path) => {
                format!("{}, which GOOGLE_APPLICATION_CREDENTIALS names,", path.display())
            }
            None => "gcloud's application_default_credentials.json".to_owned(),
        };
        Error::new(ErrorKind::Unauthenticated, format!("{file} {cause}"))
    })
}
