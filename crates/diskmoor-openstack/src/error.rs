//! What each refusal means.
//!
//! A body is `{"<kind>": {"code": N, "message": "..."}}`, with no finer code, and its message may
//! be translated. So the wording only ever picks an error's kind: whether a server is gone rests
//! on its ID, and whether a change is done on reading both services.

use std::collections::BTreeMap;

use diskmoor_core::{DiskId, Error, ErrorKind, InstanceId};
use diskmoor_io::{
    http::{Reply, status_kind},
    text::excerpt,
};
use osauth::ApiVersion;
use serde::Deserialize;
use serde_json::Value;

use crate::{id, service::Service};

/// A refusal in a service's own words.
struct Fault {
    kind: String,
    message: String,
}

impl Fault {
    fn of(reply: &Reply) -> Option<Self> {
        #[derive(Deserialize)]
        struct Body {
            message: String,
            /// Keystone's kind is always `error`, and this says more.
            title: Option<String>,
        }
        let mut faults =
            reply.json::<BTreeMap<String, Body>>().ok().filter(|all| all.len() == 1)?;
        let (kind, body) = faults.pop_first()?;
        Some(Self {
            kind: body.title.filter(|_| kind == "error").unwrap_or(kind),
            message: body.message,
        })
    }

    fn names(&self, id: &str) -> bool {
        id::mentioned(&self.message).any(|mentioned| mentioned == id)
    }

    fn to_error(&self, kind: ErrorKind, message: String, reply: &Reply) -> Error {
        let error = Error::new(kind, message)
            .with_cloud_code(excerpt(&self.kind))
            .with_cloud_message(excerpt(&self.message))
            .with_may_have_happened(reply.status.is_server_error() && reply.status != 501);
        let error = with_request_id(error, reply);
        match reply.retry_after() {
            Some(delay) => error.with_retry_after(delay),
            None => error,
        }
    }
}

/// The code of a login that a proxy turned back, so that Keystone never saw the password.
pub(crate) const PROXY_REFUSAL: &str = "Proxy Authentication Required";

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// osauth fails only for want of an endpoint.
pub(crate) fn from_osauth(error: osauth::Error) -> Error {
    invalid(error.to_string()).with_setup_fault(true)
}

pub(crate) fn request_id(reply: &Reply) -> Option<&str> {
    reply.header("x-openstack-request-id").or_else(|| reply.header("x-compute-request-id"))
}

/// Whether the service itself says that `id` does not exist. A wrong path, a missing
/// microversion and a proxy all give a 404 too, but none that names the ID in an `itemNotFound`.
pub(crate) fn says_gone(reply: &Reply, id: &str) -> bool {
    reply.status == 404
        && Fault::of(reply).is_some_and(|fault| fault.kind == "itemNotFound" && fault.names(id))
}

/// Whether a [`refusal`] was the service's own 404. That proves nothing gone: see [`says_gone`].
pub(crate) fn is_item_not_found(error: &Error) -> bool {
    error.cloud_code() == Some("itemNotFound")
}

/// The newest microversion, from a 406, whose message gives it last.
pub(crate) fn newest_version(reply: &Reply) -> Option<ApiVersion> {
    let fault = Fault::of(reply).filter(|_| reply.status == 406)?;
    let numbers = fault.message.rsplit(|c: char| !c.is_ascii_digit() && c != '.');
    numbers.map(|number| number.trim_matches('.')).find(|number| number.contains('.'))?.parse().ok()
}

/// The error for any reply that is not a success. Its kind is never "not found".
pub(crate) fn refusal(service: Service, reply: &Reply) -> Error {
    let name = service.name();
    let Some(fault) = Fault::of(reply) else {
        return with_request_id(reply.status_error().with_context(name), reply);
    };
    let kind = match reply.status.as_u16() {
        406 | 501 => ErrorKind::Unsupported,
        // Both a rate limit and a full quota are an `overLimit`. Only the first names a delay.
        413 if reply.retry_after().is_some_and(|delay| !delay.is_zero()) => ErrorKind::Throttled,
        413 if fault.kind == "overLimit" => ErrorKind::LimitReached,
        _ => status_kind(reply.status),
    };
    fault.to_error(kind, format!("{name} answered HTTP {}", reply.status.as_u16()), reply)
}

/// The error for an attach or detach that Nova did not accept.
pub(crate) fn change_refusal(reply: &Reply, server: &InstanceId, disk: &DiskId) -> Error {
    use ErrorKind::{
        AttachedElsewhere, Conflict, DiskNotFound, InstanceNotFound, InvalidInput, LimitReached,
        Unavailable, Unsupported,
    };

    let Some(fault) = Fault::of(reply) else { return refusal(Service::Nova, reply) };
    let says = |words: &str| fault.message.contains(words);
    let holders = fault.message.split_once("already attached to instances:").map(|(_, list)| list);
    let holders = id::mentioned(holders.unwrap_or_default()).map(InstanceId::from);
    let others: Vec<_> = holders.filter(|holder| holder != server).collect();
    let gone = |id: &str| says_gone(reply, id);
    let (kind, retryable) = match reply.status.as_u16() {
        // Only Nova knows of this holder if an operator has reset the volume.
        400 if !others.is_empty() => (AttachedElsewhere, false),
        400 if says("already attached") || says("status must be") => (Conflict, true),
        400 if says("error state") || says("root device") => (Conflict, false),
        400 | 409 if says("ultiattach") || says("multi-attach") => (Unsupported, false),
        400 => (InvalidInput, false),
        403 if says("number of disk devices") => (LimitReached, false),
        // "Not attached": someone else detached it, or Nova has yet to list it.
        404 if gone(server.as_str()) && gone(disk.as_str()) => (Conflict, true),
        404 if gone(server.as_str()) => (InstanceNotFound, false),
        404 if gone(disk.as_str()) => (DiskNotFound, false),
        409 if says("Service is unavailable") => (Unavailable, true),
        // Another attach can take the device name that Nova had chosen.
        409 => (Conflict, says("task_state") || says("vm_state building") || says("device path")),
        _ => return refusal(Service::Nova, reply),
    };
    let message = match kind {
        Unavailable => format!("the host of server {server} is down"),
        Conflict if says("is locked") => format!("server {server} is locked; unlock it first"),
        _ => "Nova refused".to_owned(),
    };
    fault.to_error(kind, message, reply).with_retryable(retryable).with_holders(others)
}

/// The error for a stop or a start that Nova did not accept.
pub(crate) fn power_refusal(reply: &Reply, server: &InstanceId) -> Error {
    let Some(fault) = Fault::of(reply).filter(|_| reply.status == 409) else {
        return refusal(Service::Nova, reply);
    };
    if fault.message.contains("is locked") {
        let message = format!("server {server} is locked; unlock it first");
        return fault.to_error(ErrorKind::Unsupported, message, reply);
    }
    // The state has changed since it was read, and the next read tells what to do.
    let is_about_state = fault.message.contains("_state");
    fault
        .to_error(ErrorKind::Conflict, "Nova refused".to_owned(), reply)
        .with_retryable(is_about_state)
}

/// The error for a login that Keystone refused. `sent` is the request, which Keystone can quote.
pub(crate) fn login_refusal(reply: &Reply, sent: &Value) -> Error {
    let Some(mut fault) = Fault::of(reply) else {
        let error = with_request_id(reply.status_error(), reply);
        return match reply.status.as_u16() {
            300..=399 | 404 | 405 => {
                error.with_context("the auth URL does not lead to Keystone v3")
            }
            407 => error.with_cloud_code(PROXY_REFUSAL),
            _ => error,
        };
    };
    for place in ["password/user/password", "application_credential/secret", "token/id"] {
        if let Some(secret) =
            sent.pointer(&format!("/auth/identity/{place}")).and_then(Value::as_str)
        {
            fault.message = fault.message.replace(secret, "[secret]");
        }
    }
    let kind = match reply.status.as_u16() {
        // The message of a 400 quotes the request with escapes, so it could hide the secret from us.
        400 => {
            fault.message.truncate(fault.message.find('{').unwrap_or(fault.message.len()));
            ErrorKind::InvalidInput
        }
        // A deleted application credential or token.
        404 => ErrorKind::Unauthenticated,
        _ => status_kind(reply.status),
    };
    fault.to_error(kind, format!("it answered HTTP {}", reply.status.as_u16()), reply)
}

fn with_request_id(error: Error, reply: &Reply) -> Error {
    match request_id(reply) {
        Some(id) => error.with_request_id(excerpt(id)),
        None => error,
    }
}
