//! Errors for requests that got no answer, and kinds for those that got a bad one.

use std::{error::Error as StdError, io};

use diskmoor_core::{Error, ErrorKind};
use http::StatusCode;
use rustls::CertificateError;

use crate::{invalid, text::excerpt};

/// How far a failed request got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// No connection was made, so nothing happened.
    Connecting,
    /// The server may have received the request.
    Sent,
}

/// The error for a request that reqwest 0.13 could not complete.
pub fn transport_error(error: reqwest::Error) -> Error {
    let origin = error.url().map(|url| url.origin().ascii_serialization());
    let error = error.without_url();
    if error.is_builder() {
        return invalid(format!("cannot build the request: {}", root_cause(&error)));
    }
    let stage = if error.is_connect() { Stage::Connecting } else { Stage::Sent };
    transport_failure(&error, stage, origin.as_deref().unwrap_or("the server"))
}

/// The error for a request to `server` that any client could not complete.
pub fn transport_failure(error: &(dyn StdError + 'static), stage: Stage, server: &str) -> Error {
    // The error of a user's transport can quote the request.
    let cause = before_any_secret(root_cause(error));
    if stage == Stage::Sent {
        if root_cause(error).contains("timed out") {
            return no_answer_in_time(server);
        }
        let message = format!("lost the connection to {server}: {cause}");
        return Error::new(ErrorKind::Unavailable, message).with_may_have_happened(true);
    }
    let (cause, retryable) = match causes(error).find_map(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(flaw)) => (certificate_flaw(flaw), false),
        Some(rustls::Error::InvalidMessage(_)) => ("it does not speak TLS".to_owned(), false),
        _ => (cause, true),
    };
    Error::new(ErrorKind::Unavailable, format!("cannot connect to {server}: {cause}"))
        .with_retryable(retryable)
}

pub(super) fn no_answer_in_time(server: &str) -> Error {
    Error::new(ErrorKind::Timeout, format!("{server} did not answer in time"))
        .with_may_have_happened(true)
}

/// Cuts `text` off after the first word that a credential could follow.
pub(super) fn before_any_secret(mut text: String) -> String {
    const MARKS: [&str; 9] = [
        "authorization",
        "bearer",
        "token",
        "password",
        "secret",
        "cookie",
        "session",
        "assertion",
        "credential",
    ];
    let lower = text.to_ascii_lowercase();
    let first = MARKS.iter().filter_map(|mark| Some(lower.find(mark)? + mark.len())).min();
    if let Some(end) = first.filter(|end| *end < text.len()) {
        text.truncate(end);
        text.push_str("...");
    }
    text
}

fn certificate_flaw(flaw: &CertificateError) -> String {
    match flaw {
        CertificateError::UnknownIssuer => {
            "its certificate is signed by an unknown authority: configure that authority's CA file"
                .to_owned()
        }
        CertificateError::ApplicationVerificationFailure => {
            "its certificate does not have the configured thumbprint".to_owned()
        }
        other => format!("its certificate is not trusted: {other}"),
    }
}

/// The kind that a status has when the cloud's body says no more. It is never "not found".
pub fn status_kind(status: StatusCode) -> ErrorKind {
    match status.as_u16() {
        401 | 407 => ErrorKind::Unauthenticated,
        403 => ErrorKind::Denied,
        408 | 504 => ErrorKind::Timeout,
        409 | 412 => ErrorKind::Conflict,
        429 => ErrorKind::Throttled,
        501 | 505 => ErrorKind::Other,
        500..=599 => ErrorKind::Unavailable,
        _ => ErrorKind::Other,
    }
}

fn root_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().map(|cause| excerpt(&cause.to_string())).unwrap_or_default()
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    // `io::Error::source` skips the error that it wraps.
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}
