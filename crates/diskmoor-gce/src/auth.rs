//! The headers that authenticate a request.

use std::{fmt, sync::Arc};

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::{
    secrets::{BearerToken, FileReads},
    text::excerpt,
};
use google_cloud_auth::credentials::{self, CacheableResource, Credentials};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use tokio::sync::Mutex;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const ADVICE: &str = "set GOOGLE_APPLICATION_CREDENTIALS to a credentials file, run \
                      `gcloud auth application-default login`, or give a token file";

pub(crate) enum Auth {
    Token(BearerToken, FileReads),
    /// Loaded at the first request, because loading already fetches a token. Loaded again after a
    /// failure, because the library stops renewing for good, and the file may have been rotated.
    ApplicationDefault(Mutex<Option<Arc<Credentials>>>),
}

/// The headers for one request, and where they came from.
pub(crate) struct Grant {
    pub(crate) headers: HeaderMap,
    source: Option<Arc<Credentials>>,
}

impl Auth {
    pub(crate) fn application_default() -> Self {
        Self::ApplicationDefault(Mutex::default())
    }

    pub(crate) async fn grant(&self) -> Result<Grant> {
        let loaded = match self {
            Self::Token(token, files) => {
                let headers = HeaderMap::from_iter([(AUTHORIZATION, token.header(*files).await?)]);
                return Ok(Grant { headers, source: None });
            }
            Self::ApplicationDefault(loaded) => loaded,
        };
        let source = match &mut *loaded.lock().await {
            Some(credentials) => Arc::clone(credentials),
            empty => Arc::clone(empty.insert(Arc::new(load()?))),
        };
        // These carry the quota project as well as the token.
        let (cause, retryable) = match source.headers(Default::default()).await {
            Ok(CacheableResource::New { data, .. }) => {
                return Ok(Grant { headers: data, source: Some(source) });
            }
            Ok(CacheableResource::NotModified) => ("the library gave no token".to_owned(), true),
            Err(error) => (excerpt(&error.to_string()), error.is_transient()),
        };
        self.forget(&source).await;
        let message = format!("application default credentials gave no token ({ADVICE})");
        Err(Error::new(ErrorKind::Unauthenticated, message)
            .with_cloud_message(cause)
            .with_retryable(retryable))
    }

    /// Compute refused `grant`, so the next one must not come from a cache of ours.
    pub(crate) async fn refused(&self, grant: &Grant) {
        if let Some(source) = &grant.source {
            self.forget(source).await;
        }
    }

    /// Drops the loaded credentials, which a fetch that hangs would otherwise block for good.
    pub(crate) async fn reset(&self) {
        if let Self::ApplicationDefault(loaded) = self {
            *loaded.lock().await = None;
        }
    }

    /// Requests that fail together cause one new login between them.
    async fn forget(&self, source: &Arc<Credentials>) {
        if let Self::ApplicationDefault(loaded) = self {
            loaded.lock().await.take_if(|current| Arc::ptr_eq(current, source));
        }
    }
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

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Token(..) => "Token",
            Self::ApplicationDefault(_) => "ApplicationDefault",
        })
    }
}
