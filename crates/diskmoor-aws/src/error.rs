//! Every error code that means something here, and the SDK's failures.

use std::error::Error as StdError;

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use diskmoor_core::{Error, ErrorKind};
use diskmoor_io::{
    http::{Reply, Stage, status_kind, transport_failure},
    text::excerpt,
};
use http::StatusCode;

use crate::xml;

/// The codes that AWS's SDKs, and so the EBS CSI driver, take for throttling.
const THROTTLES: [&str; 14] = [
    "BandwidthLimitExceeded",
    "EC2ThrottledException",
    "LimitExceededException",
    "PriorRequestNotComplete",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "SlowDown",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
    "TransactionInProgressException",
];

/// An answer that parsed, but does not say what it must.
pub(crate) fn lacks(what: &str) -> Error {
    Error::new(ErrorKind::Other, format!("the answer lacks {what}"))
}

pub(crate) fn is_device_in_use(error: &Error) -> bool {
    error
        .cloud_code()
        .is_some_and(|code| names_taken_device(code, error.cloud_message().unwrap_or("")))
}

/// Whether a refused detach proves that the volume is off the instance. `IncorrectState` is also
/// the answer for a root volume and for one in transition, so its text must name the free state.
pub(crate) fn says_not_attached(error: &Error) -> bool {
    match error.cloud_code() {
        Some("InvalidAttachment.NotFound") => true,
        Some("IncorrectState") => error
            .cloud_message()
            .is_some_and(|text| text.contains("'available'") && !text.contains(" not ")),
        _ => error.kind() == ErrorKind::DiskNotFound,
    }
}

pub(crate) fn no_credentials(cause: &CredentialsError) -> Error {
    let message = match cause {
        CredentialsError::CredentialsNotLoaded(_) => {
            "found no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or \
             AWS_PROFILE, or run with an IAM role"
                .to_owned()
        }
        _ => format!("cannot get AWS credentials: {}", root_cause(cause)),
    };
    let passes = matches!(cause, CredentialsError::ProviderTimedOut(_))
        || find::<Error>(cause).is_some_and(Error::is_retryable);
    Error::new(ErrorKind::Unauthenticated, message).with_retryable(passes)
}

/// The SDK's error is never kept as a source: its `Debug` prints the whole exchange.
pub(crate) fn from_sdk<E>(failure: &SdkError<E, HttpResponse>) -> Error
where
    E: StdError + ProvideErrorMetadata + 'static,
{
    if let Some(ours) = find::<Error>(failure) {
        return ours.clone();
    }
    if let Some(cause) = find::<CredentialsError>(failure) {
        return no_credentials(cause);
    }
    let timeout = || {
        Error::new(ErrorKind::Timeout, "AWS did not answer in time").with_may_have_happened(true)
    };
    match failure {
        SdkError::ServiceError(refusal) => from_answer(refusal.err(), refusal.raw()),
        SdkError::TimeoutError(_) => timeout(),
        SdkError::DispatchFailure(cause) if cause.is_timeout() => timeout(),
        SdkError::DispatchFailure(cause) if cause.is_io() || cause.as_other().is_some() => {
            transport_failure(failure, Stage::Sent, "AWS")
        }
        SdkError::ResponseError(_) => transport_failure(failure, Stage::Sent, "AWS"),
        _ => Error::new(ErrorKind::Other, root_cause(failure))
            .with_may_have_happened(!matches!(failure, SdkError::ConstructionFailure(_))),
    }
}

fn from_answer(parsed: &impl ProvideErrorMetadata, raw: &HttpResponse) -> Error {
    let headers = raw.headers().iter();
    let reply = Reply {
        status: StatusCode::from_u16(raw.status().as_u16()).unwrap_or(StatusCode::BAD_GATEWAY),
        headers: headers.filter_map(|(k, v)| Some((k.parse().ok()?, v.parse().ok()?))).collect(),
        body: raw.body().bytes().unwrap_or_default().to_vec().into(),
    };
    let mut error = match parsed.code().filter(|_| xml::is_whole(&reply.body)) {
        Some(code) => from_code(reply.status, code, parsed.message().unwrap_or_default()),
        None => reply.status_error(),
    };
    if let Some(id) = reply.header("x-amzn-requestid").or_else(|| xml::request_id(&reply.body)) {
        error = error.with_request_id(excerpt(id));
    }
    match reply.retry_after() {
        Some(delay) => error.with_retry_after(delay),
        None => error,
    }
}

fn from_code(status: StatusCode, code: &str, text: &str) -> Error {
    use ErrorKind::*;

    let refused = |kind| Error::new(kind, "AWS refused the request");
    // The engine reads again after these, and learns whether the change is done or cannot be.
    let passing = || refused(Conflict).with_retryable(true);
    let error = match code {
        "InvalidInstanceID.NotFound" if status.is_client_error() => refused(InstanceNotFound),
        "InvalidVolume.NotFound" if status.is_client_error() => refused(DiskNotFound),
        _ if names_taken_device(code, text) => passing(),
        "IncorrectState" | "IncorrectInstanceState" | "OperationNotPermitted"
            if needs_stopped_instance(text) =>
        {
            Error::new(Conflict, "the instance must be stopped first")
        }
        "OperationNotPermitted" if text.contains("disableApiStop") => {
            Error::new(Unsupported, "the instance has stop protection")
        }
        "VolumeInUse" | "IncorrectState" | "IncorrectInstanceState" => passing(),
        "InvalidAttachment.NotFound" => passing(),
        "InvalidInstanceID.Malformed"
        | "InvalidVolumeID.Malformed"
        | "InvalidParameter"
        | "InvalidParameterValue"
        | "MissingParameter"
        | "ValidationError"
        | "InvalidParameterCombination"
        | "InvalidVolume.ZoneMismatch"
        | "InvalidVolumeID.ZoneMismatch" => refused(InvalidInput),
        "AttachmentLimitExceeded" => refused(LimitReached),
        "UnsupportedOperation"
        | "UnsupportedOperationException"
        | "Unsupported"
        | "EncryptedVolumesNotSupported"
        | "UnknownParameter"
        | "InvalidAction"
        | "NoSuchVersion" => refused(Unsupported),
        "UnauthorizedOperation"
        | "CustomerKeyHasBeenRevoked"
        | "OperationNotPermitted"
        | "AccessDenied"
        | "AccessDeniedException"
        | "PendingVerification"
        | "OptInRequired"
        | "Blocked" => refused(Denied),
        "AuthFailure"
        | "RequestExpired"
        | "ExpiredToken"
        | "ExpiredTokenException"
        | "InvalidClientTokenId"
        | "IncompleteSignature"
        | "MissingAuthenticationToken"
        | "SignatureDoesNotMatch" => refused(Unauthenticated),
        // These can come with HTTP 503, but nothing has happened.
        _ if THROTTLES.contains(&code) => refused(Throttled),
        "RequestTimeout" | "RequestTimeoutException" => {
            Error::new(Timeout, "AWS gave up on the request").with_may_have_happened(true)
        }
        _ if status.is_server_error() => {
            Error::new(Unavailable, "AWS failed").with_may_have_happened(true)
        }
        _ => refused(status_kind(status)),
    };
    // A bad signature's text goes on to quote the signed request, session token included.
    let text = text.split("The Canonical String").next().unwrap_or_default();
    let error = error.with_cloud_code(excerpt(code));
    match code {
        "IncompleteSignature" => error,
        // It ends in a long encoded reason, which STS can decode only if it is whole.
        "UnauthorizedOperation" => error.with_cloud_message(text),
        _ => error.with_cloud_message(excerpt(text)),
    }
}

/// EC2 attaches a Marketplace volume, and detaches a root volume, only while the instance is
/// stopped. It refuses with the codes that otherwise mean a passing state.
fn needs_stopped_instance(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    ["marketplace", "not in the 'stopped' state", "root volume"].iter().any(|it| text.contains(it))
}

fn names_taken_device(code: &str, text: &str) -> bool {
    code == "InvalidDevice.InUse"
        || code == "InvalidParameterValue" && text.contains("already in use")
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn find<'a, T: StdError + 'static>(error: &'a (dyn StdError + 'static)) -> Option<&'a T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

pub(crate) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().map(|cause| excerpt(&cause.to_string())).unwrap_or_default()
}
