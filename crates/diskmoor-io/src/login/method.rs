//! What each cloud says about its own way of logging in.

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind, Result, Tuning};

/// How long a refused secret is not sent again. The pause doubles with each refusal in a row.
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    /// The pause after the first refusal.
    pub first: Duration,
    /// The pause never grows beyond this.
    pub longest: Duration,
}

/// For a password, where a few failures in a row can lock the account. vCenter's default is five
/// in three minutes.
pub const PASSWORD_PAUSE: Pause =
    Pause { first: Duration::from_secs(60), longest: Duration::from_secs(15 * 60) };

/// For a key or a machine's identity. Failures lock nothing, and a new role should work soon.
pub const KEY_PAUSE: Pause =
    Pause { first: Duration::from_secs(5), longest: Duration::from_secs(30) };

/// One way of logging in.
pub trait LogIn: Send + Sync + 'static {
    /// What is shown at a login. A secret that differs from the refused one ends the pause.
    type Secret: PartialEq + Send + Sync;
    /// What a login yields.
    type Token: Send + Sync;

    /// The present secret, from the user's source or file. This sends nothing to the cloud.
    fn secret(&self) -> impl Future<Output = Result<Self::Secret>> + Send;

    /// Logs in. Only one call runs at a time.
    fn log_in(
        &self,
        secret: &Self::Secret,
    ) -> impl Future<Output = Result<Issued<Self::Token>>> + Send;

    /// The pause that follows this error of [`log_in`](Self::log_in), if any.
    fn pause_after(&self, error: &Error) -> Option<Pause>;

    /// The deadline of [`log_in`](Self::log_in).
    fn deadline(tuning: &Tuning) -> Duration {
        tuning.request_timeout
    }

    /// Whether this error of a request says that the cloud did not accept the token.
    fn rejects_token(error: &Error) -> bool {
        error.kind() == ErrorKind::Unauthenticated
    }

    /// Whether two logins gave the same token, so that trying the second is pointless.
    fn is_same(_one: &Self::Token, _other: &Self::Token) -> bool {
        false
    }

    /// Called when the token in use is rejected, so that a library's own cache can be dropped.
    fn forget(&self) {}
}

impl Pause {
    /// This pause if `error` says that the credentials were refused, and none otherwise.
    pub fn if_refused(self, error: &Error) -> Option<Self> {
        (error.kind() == ErrorKind::Unauthenticated && !error.is_retryable()).then_some(self)
    }
}

/// A new token. Its times count from the start of the login, on Tokio's clock.
#[derive(Debug)]
pub struct Issued<T> {
    /// The token.
    pub token: T,
    /// When to start getting the next one, while this one is still in use.
    pub renew_after: Duration,
    /// When it expires.
    pub lifetime: Duration,
}

impl<T> Issued<T> {
    /// A token that is used until the cloud rejects it.
    pub fn until_rejected(token: T) -> Self {
        Self { token, renew_after: Duration::MAX, lifetime: Duration::MAX }
    }

    /// The same times, for the token that `convert` makes of this one.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Issued<U> {
        Issued {
            token: convert(self.token),
            renew_after: self.renew_after,
            lifetime: self.lifetime,
        }
    }

    /// A token from a source that keeps its own cache. The next read asks that source again.
    pub fn for_one_read(token: T) -> Self {
        Self { token, renew_after: Duration::ZERO, lifetime: Duration::ZERO }
    }
}
