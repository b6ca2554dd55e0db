//! The one error type.

use std::{fmt, sync::Arc, time::Duration};

use crate::{InstanceId, plain_line};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Whether to try again is a separate question: see [`Error::is_retryable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An ID, an option or the configuration is malformed, or lies outside the provider's scope.
    /// [`Error::is_setup_fault`] tells a wrong login or pin from a malformed ID.
    InvalidInput,
    /// The call needs an instance that does not exist.
    InstanceNotFound,
    /// The call needs a disk that does not exist.
    DiskNotFound,
    /// Another instance holds the disk: see [`Error::holders`].
    AttachedElsewhere,
    /// The state of the instance or the disk does not allow the change.
    Conflict,
    /// The instance has no room for another disk, or the disk for another instance.
    LimitReached,
    /// The cloud asks for fewer requests.
    Throttled,
    /// The credentials are missing, wrong or expired.
    Unauthenticated,
    /// The credentials lack a permission.
    Denied,
    /// This cloud cannot do what was asked.
    Unsupported,
    /// A deadline passed.
    Timeout,
    /// The cloud could not be reached, or failed.
    Unavailable,
    /// Anything else, such as an answer that cannot be understood.
    Other,
}

impl ErrorKind {
    /// The kind's stable name, such as `attached_elsewhere`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidInput => "invalid_input",
            Self::InstanceNotFound => "instance_not_found",
            Self::DiskNotFound => "disk_not_found",
            Self::AttachedElsewhere => "attached_elsewhere",
            Self::Conflict => "conflict",
            Self::LimitReached => "limit_reached",
            Self::Throttled => "throttled",
            Self::Unauthenticated => "unauthenticated",
            Self::Denied => "denied",
            Self::Unsupported => "unsupported",
            Self::Timeout => "timeout",
            Self::Unavailable => "unavailable",
            Self::Other => "other",
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A failed call. No error ever means that an instance is gone or that a disk is detached.
///
/// Each text in it is one line that is safe to print. Line ends, control characters, invisible
/// characters and the marks that change the direction of writing become spaces when the error is
/// made.
///
/// ```
/// use diskmoor_core::{Error, ErrorKind};
///
/// let error = Error::new(ErrorKind::Throttled, "cannot attach vol-1")
///     .with_cloud_code("RequestLimitExceeded")
///     .with_request_id("7a62c49f");
/// assert!(error.is_retryable() && !error.may_have_happened());
/// assert_eq!(error.to_string(), "cannot attach vol-1 (RequestLimitExceeded, request 7a62c49f)");
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    retryable: bool,
    may_have_happened: bool,
    setup_fault: bool,
    outside_scope: bool,
    retry_after: Option<Duration>,
    cloud_code: Option<String>,
    cloud_message: Option<String>,
    request_id: Option<String>,
    holders: Vec<InstanceId>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of which nothing may have happened. It is retryable if `kind` is
    /// [`Throttled`](ErrorKind::Throttled), [`Timeout`](ErrorKind::Timeout) or
    /// [`Unavailable`](ErrorKind::Unavailable).
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: plain_line(message.into()),
            retryable: matches!(
                kind,
                ErrorKind::Throttled | ErrorKind::Timeout | ErrorKind::Unavailable
            ),
            may_have_happened: false,
            setup_fault: false,
            outside_scope: false,
            retry_after: None,
            cloud_code: None,
            cloud_message: None,
            request_id: None,
            holders: Vec::new(),
            source: None,
        }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Our own words, without the cloud's. `Display` gives both.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether the same call can succeed later with nobody stepping in. Repeating is always safe.
    pub fn is_retryable(&self) -> bool {
        self.0.retryable
    }

    /// Whether the attach, detach or power change may have taken effect, or may still do so.
    pub fn may_have_happened(&self) -> bool {
        self.0.may_have_happened
    }

    /// For [`ErrorKind::InvalidInput`], whether the cause is the provider's login, pins or
    /// configuration, as when the credentials are for another account. The call's IDs may then name
    /// things that exist, and the same call can succeed once the set-up is mended.
    pub fn is_setup_fault(&self) -> bool {
        self.0.setup_fault
    }

    /// Whether the call's ID itself names another region, project or subscription than the
    /// provider's. So this provider cannot have it, and another may.
    pub fn is_outside_scope(&self) -> bool {
        self.0.outside_scope
    }

    /// How long the cloud asked its clients to stay away.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The cloud's own error code.
    pub fn cloud_code(&self) -> Option<&str> {
        self.0.cloud_code.as_deref()
    }

    /// The cloud's own error text.
    pub fn cloud_message(&self) -> Option<&str> {
        self.0.cloud_message.as_deref()
    }

    /// The cloud's ID for the failed request or operation.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// For [`ErrorKind::AttachedElsewhere`], the resolved IDs of the instances that hold the disk.
    pub fn holders(&self) -> &[InstanceId] {
        &self.0.holders
    }

    /// Sets [`is_retryable`](Self::is_retryable).
    #[must_use]
    pub fn with_retryable(mut self, retryable: bool) -> Self {
        self.0.retryable = retryable;
        self
    }

    /// Sets [`may_have_happened`](Self::may_have_happened).
    #[must_use]
    pub fn with_may_have_happened(mut self, may_have_happened: bool) -> Self {
        self.0.may_have_happened = may_have_happened;
        self
    }

    /// Sets [`is_outside_scope`](Self::is_outside_scope), and with it
    /// [`is_setup_fault`](Self::is_setup_fault).
    #[must_use]
    pub fn outside_scope(mut self) -> Self {
        self.0.outside_scope = true;
        self.with_setup_fault(true)
    }

    /// Sets [`is_setup_fault`](Self::is_setup_fault).
    #[must_use]
    pub fn with_setup_fault(mut self, setup_fault: bool) -> Self {
        self.0.setup_fault = setup_fault;
        self
    }

    /// Sets [`retry_after`](Self::retry_after).
    #[must_use]
    pub fn with_retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay);
        self
    }

    /// Sets [`cloud_code`](Self::cloud_code).
    #[must_use]
    pub fn with_cloud_code(mut self, code: impl Into<String>) -> Self {
        self.0.cloud_code = Some(plain_line(code.into()));
        self
    }

    /// Sets [`cloud_message`](Self::cloud_message).
    #[must_use]
    pub fn with_cloud_message(mut self, text: impl Into<String>) -> Self {
        self.0.cloud_message = Some(plain_line(text.into()));
        self
    }

    /// Sets [`request_id`](Self::request_id).
    #[must_use]
    pub fn with_request_id(mut self, id: impl Into<String>) -> Self {
        self.0.request_id = Some(plain_line(id.into()));
        self
    }

    /// Sets [`holders`](Self::holders).
    #[must_use]
    pub fn with_holders(mut self, holders: impl IntoIterator<Item = InstanceId>) -> Self {
        self.0.holders = holders.into_iter().collect();
        self
    }

    /// Sets the underlying cause. It is kept as it is, so it must not print a secret or a cloud's
    /// own text.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Puts `context` in front of the message.
    #[must_use]
    pub fn with_context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = plain_line(format!("{context}: {}", self.0.message));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some(text) = self.cloud_message() {
            write!(f, ": {text}")?;
        }
        match (self.cloud_code(), self.request_id()) {
            (Some(code), Some(id)) => write!(f, " ({code}, request {id})"),
            (Some(code), None) => write!(f, " ({code})"),
            (None, Some(id)) => write!(f, " (request {id})"),
            (None, None) => Ok(()),
        }
    }
}

/// Rust prints this form when `main` returns the error, so it is one line for a person: the message,
/// its causes, and what to do about it. `{:#?}` shows every field.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            return f.debug_tuple("Error").field(&self.0).finish();
        }
        write!(f, "{self}")?;
        let first = std::error::Error::source(self);
        for cause in std::iter::successors(first, |cause| cause.source()) {
            write!(f, ": {}", plain_line(cause.to_string()))?;
        }
        let retry = if self.is_retryable() { "; a retry may succeed" } else { "" };
        let doubt = if self.may_have_happened() { "; the change may have happened" } else { "" };
        write!(f, " [{:?}{retry}{doubt}]", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_text_is_one_plain_line() {
        let text = "a\u{1b}[2J\u{7}b\r\nNext: c\u{202e}d\u{2066}e\u{2028}f\u{9b}g\n";
        let plain = "a [2J b Next: c d e f g";
        let error = Error::new(ErrorKind::Other, text)
            .with_cloud_code(text)
            .with_cloud_message(text)
            .with_request_id(text);
        let texts = [error.cloud_code(), error.cloud_message(), error.request_id()];
        assert_eq!((error.message(), texts), (plain, [Some(plain); 3]));
        assert_eq!(error.with_context("x\ny").message(), format!("x y: {plain}"));
    }

    #[test]
    fn debug_is_a_sentence_and_its_alternate_form_has_the_fields() {
        let error = Error::new(ErrorKind::Timeout, "cannot attach vol-1")
            .with_source(std::io::Error::other("no\nroute"))
            .with_may_have_happened(true);
        assert_eq!(
            format!("{error:?}"),
            "cannot attach vol-1: no route [Timeout; a retry may succeed; the change may have happened]"
        );
        assert!(format!("{error:#?}").contains("may_have_happened: true"));
    }

    #[test]
    fn invisible_characters_cannot_hide_text() {
        let error = Error::new(ErrorKind::Other, "a\u{200b}b\u{feff}c\u{e0041}\u{e0042}d\u{206e}e");
        assert_eq!(error.message(), "a b c d e");
    }

    #[test]
    fn ordinary_text_is_kept_as_it_is() {
        let text = " [two  spaces] ディスク דיסק می\u{200c}شود.vmdk ";
        assert_eq!(Error::new(ErrorKind::Other, text).message(), text);
    }
}
