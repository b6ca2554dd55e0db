//! gRPC statuses, and which one each failure gets.

use std::fmt;

use diskmoor_core::{Error, ErrorKind, plain_line};

pub(crate) type Result<T> = std::result::Result<T, Status>;

/// A status travels in a header, and clients drop those of more than a few KiB.
const LONGEST_MESSAGE: usize = 2048;

/// The gRPC codes that a [`Controller`](crate::Controller) answers with. `code as i32` is the
/// number on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Code {
    /// A field is missing, or asks for what the cloud cannot do.
    InvalidArgument = 3,
    /// The change is not done yet.
    DeadlineExceeded = 4,
    /// The volume or the node does not exist, or its ID is malformed.
    NotFound = 5,
    /// The volume is on this node with other settings.
    AlreadyExists = 6,
    /// The cloud credentials lack a permission, or they or an ID lie outside the pinned scope.
    PermissionDenied = 7,
    /// The node has no free slot, or the volume no room for another node.
    ResourceExhausted = 8,
    /// Another node holds the volume, or the state of either forbids the change.
    FailedPrecondition = 9,
    /// Other work on the volume or the node stands in the way for now.
    Aborted = 10,
    /// Anything else, such as an answer that cannot be understood or a change that was rolled back.
    Internal = 13,
    /// The cloud is unreachable or throttling, or the outcome is unknown.
    Unavailable = 14,
    /// The cloud refused its credentials.
    Unauthenticated = 16,
}

impl Code {
    #[cfg(feature = "server")]
    pub(crate) const ALL: [Self; 11] = [
        Self::InvalidArgument,
        Self::DeadlineExceeded,
        Self::NotFound,
        Self::AlreadyExists,
        Self::PermissionDenied,
        Self::ResourceExhausted,
        Self::FailedPrecondition,
        Self::Aborted,
        Self::Internal,
        Self::Unavailable,
        Self::Unauthenticated,
    ];

    /// Whether a caller takes it to mean that nothing is going on any more.
    fn is_final(self) -> bool {
        use Code::{Aborted, DeadlineExceeded, ResourceExhausted, Unavailable};
        !matches!(self, Aborted | DeadlineExceeded | ResourceExhausted | Unavailable)
    }
}

/// A call's failure, as its caller should be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    code: Code,
    message: String,
}

impl Status {
    /// A status. The message becomes one line of plain text, and is cut at 2 KiB.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let mut message = plain_line(message.into());
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        Self { code, message }
    }

    /// Its code.
    pub fn code(&self) -> Code {
        self.code
    }

    /// What went wrong, with the cloud's own code and request ID if it gave them.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn missing(field: &str) -> Self {
        Self::new(Code::InvalidArgument, format!("{field} is missing"))
    }

    /// For a call whose only input was IDs. To CSI, an ID that can name nothing is not found.
    pub(crate) fn of_lookup(error: Error) -> Self {
        match error.kind() {
            // The cloud's own refusal may be about a setting, such as a mistyped zone.
            ErrorKind::InvalidInput
                if !error.may_have_happened()
                    && !error.is_setup_fault()
                    && error.cloud_code().is_none() =>
            {
                Self::new(Code::NotFound, error.to_string())
            }
            _ => Self::of(error),
        }
    }

    /// For an unpublish whose IDs are well formed. Nomad takes `NOT_FOUND` to mean that the volume
    /// is off the node, which a failure never shows.
    pub(crate) fn of_unpublish(error: Error) -> Self {
        match Self::of(error) {
            Self { code: Code::NotFound, message } => Self::new(Code::FailedPrecondition, message),
            status => status,
        }
    }

    pub(crate) fn of(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::InvalidInput if error.is_setup_fault() => Code::PermissionDenied,
            ErrorKind::InvalidInput | ErrorKind::Unsupported => Code::InvalidArgument,
            ErrorKind::InstanceNotFound | ErrorKind::DiskNotFound => Code::NotFound,
            ErrorKind::Conflict if error.is_retryable() => Code::Aborted,
            ErrorKind::Conflict | ErrorKind::AttachedElsewhere => Code::FailedPrecondition,
            ErrorKind::LimitReached => Code::ResourceExhausted,
            ErrorKind::Throttled | ErrorKind::Unavailable => Code::Unavailable,
            ErrorKind::Unauthenticated => Code::Unauthenticated,
            ErrorKind::Denied => Code::PermissionDenied,
            ErrorKind::Timeout => Code::DeadlineExceeded,
            _ => Code::Internal,
        };
        let mut message = error.to_string();
        for holder in error.holders() {
            if !message.contains(holder.as_str()) {
                message = format!("{message}; it is held by {holder}");
            }
        }
        if error.may_have_happened() && code.is_final() {
            return Self::new(Code::Unavailable, format!("the outcome is unknown: {message}"));
        }
        Self::new(code, message)
    }
}

/// The status that a publish gives for `error`. A change that may have happened never gets a code
/// that means "nothing is going on".
///
/// Do not answer an unpublish with it: some callers take `NOT_FOUND` to mean that the volume is off
/// the node. [`Controller::unpublish`](crate::Controller::unpublish) avoids that code.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self::of(error)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.code, self.message)
    }
}

impl std::error::Error for Status {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_that_may_have_happened_never_gets_a_final_code() {
        for kind in [ErrorKind::Other, ErrorKind::Denied, ErrorKind::InvalidInput] {
            let error = Error::new(kind, "lost").with_may_have_happened(true);
            assert_eq!(Status::of_lookup(error).code(), Code::Unavailable, "{kind}");
        }
    }

    #[test]
    fn a_wrong_account_and_a_failed_detach_are_never_not_found() {
        let invalid = Error::new(ErrorKind::InvalidInput, "no");
        assert_eq!(Status::of_lookup(invalid.clone()).code(), Code::NotFound);
        let by_the_cloud = invalid.clone().with_cloud_code("InvalidSubscriptionId");
        assert_eq!(Status::of_lookup(by_the_cloud).code(), Code::InvalidArgument);
        assert_eq!(Status::of_unpublish(invalid.clone()).code(), Code::InvalidArgument);
        for status_of in [Status::of, Status::of_lookup, Status::of_unpublish] {
            let status = status_of(invalid.clone().with_setup_fault(true));
            assert_eq!(status.code(), Code::PermissionDenied);
        }
        let no_file = Error::new(ErrorKind::DiskNotFound, "no");
        assert_eq!(Status::of_unpublish(no_file).code(), Code::FailedPrecondition);
    }

    #[test]
    fn an_error_of_no_known_kind_is_internal() {
        assert_eq!(Status::from(Error::new(ErrorKind::Other, "garbled")).code(), Code::Internal);
    }

    #[test]
    fn a_message_is_one_plain_line() {
        let error = Error::new(ErrorKind::AttachedElsewhere, "no");
        let status = Status::of(error.with_holders(["a\n\u{1b}b\u{202e}c".into()]));
        assert_eq!(status.message(), "no; it is held by a b c");
    }

    #[test]
    fn holders_are_named_once() {
        let error = Error::new(ErrorKind::AttachedElsewhere, "node-1 has it");
        let status = Status::of(error.with_holders(["node-1".into(), "node-2".into()]));
        assert_eq!(status.message(), "node-1 has it; it is held by node-2");
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(Status::new(Code::Internal, "€".repeat(1000)).message(), "€".repeat(682));
    }
}
