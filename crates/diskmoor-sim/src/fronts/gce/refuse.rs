//! Compute's immediate errors.

use serde_json::{Value, json};

use crate::host::message::Response;

pub(super) fn json(status: u16, body: &Value) -> Response {
    Response::new(status, "application/json; charset=UTF-8", body.to_string())
}

fn envelope(status: u16, domain: &str, reason: &str, message: &str) -> Value {
    json!({"error": {
        "code": status,
        "message": message,
        "errors": [{"message": message, "domain": domain, "reason": reason}],
    }})
}

pub(super) fn with_reason(status: u16, reason: &str, message: &str) -> Response {
    json(status, &envelope(status, "global", reason, message))
}

pub(super) fn not_found_text(path: &str) -> String {
    format!("The resource '{path}' was not found")
}

pub(super) fn not_found(path: &str) -> Response {
    with_reason(404, "notFound", &not_found_text(path))
}

pub(super) fn invalid(field: &str, value: &str, why: &str) -> Response {
    with_reason(400, "invalid", &format!("Invalid value for field '{field}': '{value}'. {why}"))
}

pub(super) fn required(field: &str) -> Response {
    with_reason(400, "required", &format!("Required field '{field}' not specified"))
}

pub(super) fn unauthenticated() -> Response {
    let mut body = envelope(401, "global", "authError", "Invalid Credentials");
    body["error"]["status"] = json!("UNAUTHENTICATED");
    json(401, &body).header("www-authenticate", "Bearer realm=\"https://accounts.google.com/\"")
}

pub(super) fn forbidden(call: &str) -> Response {
    with_reason(403, "forbidden", &format!("Required 'compute.{call}' permission"))
}

pub(super) fn backend_error() -> Response {
    with_reason(503, "backendError", "Internal error. Please try again or contact Google Support.")
}

/// Compute throttles with 403, and sends no `Retry-After`.
fn throttle(message: &str, detail: Option<&str>) -> Response {
    let mut body = envelope(403, "usageLimits", "rateLimitExceeded", message);
    if let Some(reason) = detail {
        body["error"]["status"] = json!("PERMISSION_DENIED");
        body["error"]["details"] = json!([{
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": reason,
            "domain": "googleapis.com",
        }]);
    }
    json(403, &body).throttled()
}

pub(super) fn rate_limit(of: &str) -> Response {
    let message = format!("Quota exceeded for {of} per minute per region.");
    throttle(&message, Some("RATE_LIMIT_EXCEEDED"))
}

pub(super) fn too_many_operations() -> Response {
    throttle("Rate Limit Exceeded", Some("CONCURRENT_OPERATIONS_QUOTA_EXCEEDED"))
}

pub(super) fn full_queue() -> Response {
    throttle("Too many pending operations on a resource.", None)
}

/// These two come from Google's front end, before Compute sees the request.
pub(super) fn length_required() -> Response {
    page(411, "Length Required", "POST requests require a <code>Content-length</code> header.")
}

pub(super) fn no_such_url() -> Response {
    page(404, "Not Found", "The requested URL was not found on this server.")
}

fn page(status: u16, title: &str, text: &str) -> Response {
    let head = format!("<!DOCTYPE html>\n<html lang=en>\n<title>Error {status} ({title})</title>");
    Response::html(status, format!("{head}\n<p>{text}\n"))
}
