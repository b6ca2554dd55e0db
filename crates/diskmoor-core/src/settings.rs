//! The settings that every provider's builder takes.

use std::time::Duration;

/// A provider's deadlines, retries and share of the cloud's API quota.
///
/// ```
/// use std::time::Duration;
/// use diskmoor_core::Tuning;
///
/// let tuning = Tuning::default().timeout(Duration::from_secs(90)).quota_share(0.25);
/// assert!(tuning.pacing);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tuning {
    /// The deadline of each call on the provider. The default is 5 minutes.
    pub timeout: Duration,
    /// The deadline of one request to the cloud, except those that wait by design. The default is
    /// 30 seconds.
    pub request_timeout: Duration,
    /// How long a change that was sent is followed, with or without a caller, before its outcome
    /// is left unknown. The default is 30 minutes.
    pub follow_limit: Duration,
    /// How long an attach may hang before it is withdrawn, on a cloud that allows that. The
    /// default is 90 seconds.
    pub stuck_attach_after: Duration,
    /// How often a failing request is tried, the first time included. The default is 6.
    pub max_attempts: u32,
    /// Whether requests are paced to the cloud's published quotas, which is the default. A
    /// `Retry-After` is obeyed either way.
    pub pacing: bool,
    /// The part of each quota that this provider may use, above 0. The default is 1; more suits an
    /// account whose quotas were raised.
    pub quota_share: f64,
    /// The label `scope` on this provider's metrics, which tells it from others of the same cloud.
    /// By default there is no such label.
    pub scope_label: Option<String>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(300),
            request_timeout: Duration::from_secs(30),
            follow_limit: Duration::from_secs(1800),
            stuck_attach_after: Duration::from_secs(90),
            max_attempts: 6,
            pacing: true,
            quota_share: 1.0,
            scope_label: None,
        }
    }
}

macro_rules! setters {
    ($($field:ident: $type:ty),+) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $field;
            self
        }
    )+};
}

impl Tuning {
    setters!(
        timeout: Duration,
        request_timeout: Duration,
        follow_limit: Duration,
        stuck_attach_after: Duration,
        max_attempts: u32,
        pacing: bool,
        quota_share: f64,
        scope_label: Option<String>
    );
}

/// How a provider reaches its cloud. The default trusts the system's certificate authorities.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Network {
    /// Certificate authorities to trust besides the system's, each entry one or more in PEM.
    pub extra_cas: Vec<Vec<u8>>,
    /// Accept any certificate, which lets anyone on the path read the credentials.
    pub insecure_skip_verify: bool,
    /// Whether to follow `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`. With `None`, the
    /// default, a builder follows them if it began with `from_env` or `from_file`.
    pub proxy_from_env: Option<bool>,
}

impl Network {
    setters!(insecure_skip_verify: bool);

    /// Sets [`proxy_from_env`](field@Self::proxy_from_env).
    #[must_use]
    pub fn proxy_from_env(mut self, follow: bool) -> Self {
        self.proxy_from_env = Some(follow);
        self
    }

    /// Adds to [`extra_cas`](Self::extra_cas).
    #[must_use]
    pub fn extra_ca(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.extra_cas.push(pem.into());
        self
    }
}
