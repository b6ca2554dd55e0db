//! Tokens for Resource Manager.

mod identity;
mod transport;

use std::time::{Duration, SystemTime};

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::secrets::{BearerToken, FileReads, bearer_header};
use reqwest::header::HeaderValue;
use tokio::{sync::Mutex, time::Instant};

pub(crate) use self::identity::{Identity, SignIn};

/// A token is renewed this long before it ends.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// The least time between two renewals of a token that still works. The metadata service gives
/// out the same token until shortly before its end.
const RENEWAL_SPACING: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) enum Auth {
    /// The caller supplies the tokens.
    Given(BearerToken, FileReads),
    /// The lock is held while signing in, so that concurrent requests share one sign-in.
    SignedIn(Box<SignIn>, Mutex<Option<Token>>),
}

#[derive(Debug)]
pub(crate) struct Token {
    /// Marked as sensitive, so `Debug` hides it.
    header: HeaderValue,
    renew_at: Instant,
    ends_at: Instant,
}

impl Auth {
    pub(crate) fn signed_in(sign_in: SignIn) -> Self {
        Self::SignedIn(Box::new(sign_in), Mutex::default())
    }

    /// The value of `Authorization`; a new one if the present one is `refused`.
    pub(crate) async fn header(&self, refused: Option<&HeaderValue>) -> Result<HeaderValue> {
        let header = match self {
            Self::Given(token, files) => token.header(*files).await,
            Self::SignedIn(sign_in, kept) => {
                renewed(sign_in, &mut *kept.lock().await, refused).await
            }
        };
        header.map_err(|error| error.with_may_have_happened(false))
    }
}

async fn renewed(
    sign_in: &SignIn,
    kept: &mut Option<Token>,
    refused: Option<&HeaderValue>,
) -> Result<HeaderValue> {
    let now = Instant::now();
    kept.take_if(|token| Some(&token.header) == refused || token.ends_at <= now);
    if let Some(token) = kept.as_ref().filter(|token| now < token.renew_at) {
        return Ok(token.header.clone());
    }
    let soonest = now + RENEWAL_SPACING;
    match (sign_in.token().await, kept.as_mut()) {
        (Ok(issued), _) => {
            let ends_at = now
                + SystemTime::from(issued.expires_on)
                    .duration_since(SystemTime::now())
                    .unwrap_or_default();
            let renew_at =
                ends_at.checked_sub(RENEWAL_MARGIN).map_or(soonest, |at| at.max(soonest));
            let header = bearer_header(issued.token.secret()).map_err(|error| {
                Error::new(ErrorKind::Unauthenticated, format!("cannot sign in to Azure: {error}"))
            })?;
            Ok(kept.insert(Token { header, renew_at, ends_at }).header.clone())
        }
        (Err(error), Some(old)) => {
            tracing::warn!(%error, "keeping the present token until it ends");
            old.renew_at = soonest;
            Ok(old.header.clone())
        }
        (Err(error), None) => Err(error),
    }
}
