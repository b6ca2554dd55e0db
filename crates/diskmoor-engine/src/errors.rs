//! The errors that several parts of the engine give, and how it classes the cloud's.

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind};

/// The error for a task that vanished: it panicked, or the runtime is stopping.
pub(crate) fn task_lost() -> Error {
    Error::new(ErrorKind::Other, "a task of the provider ended early")
}

pub(crate) fn timed_out(timeout: Duration) -> Error {
    Error::new(ErrorKind::Timeout, format!("no answer after {timeout:?}"))
}

pub(crate) fn shut_down() -> Error {
    Error::new(ErrorKind::Unavailable, "the provider is shut down").with_retryable(false)
}

pub(crate) fn instance_not_found() -> Error {
    Error::new(ErrorKind::InstanceNotFound, "the instance does not exist")
}

/// Whether `error` only says "not now". Such an error does not count towards `max_attempts`.
pub(crate) fn is_not_now(error: &Error) -> bool {
    error.is_retryable() && matches!(error.kind(), ErrorKind::Throttled | ErrorKind::Conflict)
}

/// Whether `error` is about the account and not the request, so that splitting the request into
/// smaller ones would only get the same refusal many times.
pub(crate) fn affects_every_request(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Throttled | ErrorKind::Unauthenticated)
}

/// Copies the cloud's code, text and request ID from `source`, unless `error` has its own.
pub(crate) fn with_cloud_details(mut error: Error, source: &Error) -> Error {
    if error.cloud_code().is_some() || error.cloud_message().is_some() {
        return error;
    }
    if let Some(code) = source.cloud_code() {
        error = error.with_cloud_code(code);
    }
    if let Some(text) = source.cloud_message() {
        error = error.with_cloud_message(text);
    }
    match source.request_id() {
        Some(id) => error.with_request_id(id),
        None => error,
    }
}
