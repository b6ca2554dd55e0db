//! Credentials that may change while a provider lives.

use std::{
    fmt,
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
};

use diskmoor_core::{Error, ErrorKind, Result};
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use crate::{config::ConfigFile, invalid, login::Issued};

type Fetch<T> = dyn Fn() -> Pin<Box<dyn Future<Output = Result<T>> + Send>> + Send + Sync;

/// Where a provider reads the files that hold its credentials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileReads {
    /// On one of Tokio's blocking threads, so that a slow file system stalls nothing else.
    #[default]
    OnBlockingThread,
    /// In the calling task. A provider with a custom transport promises to start no thread.
    Inline,
}

impl FileReads {
    /// Runs `read`, which may block.
    pub async fn run<T: Send + 'static>(
        self,
        read: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Inline => read(),
            Self::OnBlockingThread => tokio::task::spawn_blocking(read).await.map_err(|_| {
                Error::new(ErrorKind::Unavailable, "reading the credentials was interrupted")
            })?,
        }
    }

    /// Reads the file at `path`.
    pub async fn read(self, path: &Path) -> Result<ConfigFile> {
        let path = path.to_owned();
        self.run(|| ConfigFile::read(path)).await
    }
}

/// A fixed value, or a closure that is asked each time. `Debug` shows neither.
#[derive(Clone)]
pub struct Source<T>(Kind<T>);

#[derive(Clone)]
enum Kind<T> {
    Fixed(T),
    Fetched(Arc<Fetch<T>>),
    Files(Arc<dyn Fn() -> Result<T> + Send + Sync>),
}

impl<T: Clone + Send + 'static> Source<T> {
    /// Always `value`.
    pub fn fixed(value: T) -> Self {
        Self(Kind::Fixed(value))
    }

    /// Whatever `fetch` gives at the time.
    pub fn from_fn<F, Fut>(fetch: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<T>> + Send + 'static,
    {
        Self(Kind::Fetched(Arc::new(move || Box::pin(fetch()))))
    }

    /// Whatever `read` finds in files at the time.
    pub fn from_files(read: impl Fn() -> Result<T> + Send + Sync + 'static) -> Self {
        Self(Kind::Files(Arc::new(read)))
    }

    /// The value, if it never changes.
    pub fn as_fixed(&self) -> Option<&T> {
        match &self.0 {
            Kind::Fixed(value) => Some(value),
            Kind::Fetched(_) | Kind::Files(_) => None,
        }
    }

    /// The present value.
    pub async fn get(&self, files: FileReads) -> Result<T> {
        match &self.0 {
            Kind::Fixed(value) => Ok(value.clone()),
            Kind::Fetched(fetch) => fetch().await,
            Kind::Files(read) => {
                let read = Arc::clone(read);
                files.run(move || read()).await
            }
        }
    }
}

impl<T> fmt::Debug for Source<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Source(..)")
    }
}

/// A bearer token. Spaces around it and a leading `Bearer ` are dropped.
#[derive(Clone, Debug)]
pub struct BearerToken(Token);

#[derive(Clone, Debug)]
enum Token {
    Text(SecretString),
    File(PathBuf),
    Fetched(Source<String>),
}

impl BearerToken {
    /// Always `token`.
    pub fn text(token: impl Into<String>) -> Self {
        Self(Token::Text(token.into().into()))
    }

    /// What `path` holds. It is read each time, so a rotation takes effect at once.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Token::File(path.into()))
    }

    /// Whatever `fetch` gives. It is asked each time.
    pub fn from_fn<F, Fut>(fetch: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String>> + Send + 'static,
    {
        Self(Token::Fetched(Source::from_fn(fetch)))
    }

    /// Checks a text or a file, for a builder. A closure is not called.
    pub async fn validate(&mut self, files: FileReads) -> Result<()> {
        match &self.0 {
            Token::Text(token) => bearer_header(token.expose_secret()).map(drop),
            Token::File(path) => {
                let file = files.read(path).await?;
                bearer_header(file.text()).map_err(|error| file.error(error))?;
                // A pipe, as in `<(gcloud auth print-access-token)`, can be read only once.
                if !path.is_file() {
                    *self = Self::text(file.text());
                }
                Ok(())
            }
            Token::Fetched(_) => Ok(()),
        }
    }

    /// [`header`](Self::header), as a [`LoginCache`](crate::login::LoginCache) keeps it.
    pub async fn issue(&self, files: FileReads) -> Result<Issued<HeaderValue>> {
        let header = self.header(files).await?;
        Ok(match self.0 {
            Token::Text(_) => Issued::until_rejected(header),
            Token::File(_) | Token::Fetched(_) => Issued::for_one_read(header),
        })
    }

    /// The value of `Authorization`.
    pub async fn header(&self, files: FileReads) -> Result<HeaderValue> {
        match &self.0 {
            Token::Text(token) => bearer_header(token.expose_secret()),
            Token::Fetched(source) => bearer_header(&source.get(files).await?),
            Token::File(path) => files
                .read(path)
                .await
                .and_then(|file| bearer_header(file.text()).map_err(|error| file.error(error)))
                // It may have been caught in the middle of a rotation.
                .map_err(|error| {
                    Error::new(ErrorKind::Unauthenticated, error.message()).with_retryable(true)
                }),
        }
    }
}

/// `Bearer <token>`, marked as sensitive. Blank lines, `#` comments and quotes around it are dropped.
pub fn bearer_header(text: &str) -> Result<HeaderValue> {
    let words: Vec<_> = (text.trim_start_matches('\u{feff}').lines())
        .flat_map(|line| line.split_whitespace().take_while(|word| !word.starts_with('#')))
        .map(|word| word.trim_matches(['"', '\'']))
        .filter(|word| !word.is_empty())
        .collect();
    let token = match words[..] {
        [] => return Err(invalid("the token is empty")),
        [token] => token,
        [scheme, token] if scheme.eq_ignore_ascii_case("bearer") => token,
        _ => return Err(invalid("expected one bearer token, and found several words")),
    };
    sensitive_header(&format!("Bearer {token}"))
}

/// A header value that `Debug` hides.
pub fn sensitive_header(value: &str) -> Result<HeaderValue> {
    let mut header = HeaderValue::from_str(value)
        .ok()
        .filter(|_| value.is_ascii())
        .ok_or_else(|| invalid("the token has a character that HTTP cannot carry"))?;
    header.set_sensitive(true);
    Ok(header)
}
