//! The REST API: sessions and power, under `/api` and under the older `/rest`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::attr;
use super::inventory::{self, USER};
use crate::front::{Call, Class, Rejection};
use crate::host::message::{Request, Response};
use crate::model::World;

const SESSION_HEADER: &str = "vmware-api-session-id";

pub(super) fn classify(request: &Request) -> Call {
    match (request.method.as_str(), request.path.rsplit('/').next()) {
        ("POST", Some("session")) => Call::new(Class::Login, "CreateSession"),
        ("DELETE", Some("session")) => Call::new(Class::Login, "DeleteSession"),
        ("GET", Some("power")) => Call::new(Class::Read, "GetPower"),
        ("GET", _) => Call::new(Class::Read, "Unknown"),
        _ => Call::new(Class::Write, "Unknown"),
    }
}

pub(super) fn handle(world: &mut World, request: &Request) -> Response {
    let segments = request.segments();
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    let token = request.header(SESSION_HEADER).filter(|token| world.auth.accepts(token));
    let is_session =
        matches!(segments[..], ["api", "session"] | ["rest", "com", "vmware", "cis", "session"]);
    let is_served = is_legacy(request)
        || (segments.first() == Some(&"api") && !world.attrs.has(attr::LEGACY_REST));
    match (request.method.as_str(), &segments[..], token) {
        _ if !is_served => Response::text(404, "Not Found"),
        ("POST", _, _) if is_session => {
            let login = BASE64_STANDARD.encode(format!("{USER}:{}", world.auth.secret()));
            if request.header("authorization") != Some(&format!("Basic {login}")) {
                return rejection(request, Rejection::Unauthenticated);
            }
            let status = if is_legacy(request) { 200 } else { 201 };
            success(request, status, json!(world.auth.issue_token()))
        }
        (_, _, None) => rejection(request, Rejection::Unauthenticated),
        ("DELETE", _, Some(token)) if is_session => {
            world.auth.revoke(token);
            Response::empty(if is_legacy(request) { 200 } else { 204 })
        }
        ("GET", [_, "vcenter", "vm", vm, "power"], _) => power(world, request, vm),
        _ => Response::text(404, "Not Found"),
    }
}

/// It gives the last known state of a VM on a lost host, with no sign of that.
fn power(world: &World, request: &Request, reference: &str) -> Response {
    let Some(vm) = inventory::vm_at(world, reference) else {
        return error(request, 404, "NOT_FOUND");
    };
    let state = vm.attrs.get(attr::REST_POWER).unwrap_or(match inventory::power_state(vm) {
        "poweredOn" => "POWERED_ON",
        "suspended" => "SUSPENDED",
        _ => "POWERED_OFF",
    });
    if !inventory::has_config(vm) || state == "RESOURCE_INACCESSIBLE" {
        return error(request, if is_legacy(request) { 400 } else { 500 }, "RESOURCE_INACCESSIBLE");
    }
    success(request, 200, json!({ "state": state }))
}

pub(super) fn rejection(request: &Request, rejection: Rejection) -> Response {
    match rejection {
        Rejection::Throttled => error(request, 429, "SERVICE_UNAVAILABLE"),
        Rejection::Denied => error(request, 403, "UNAUTHORIZED"),
        Rejection::Unauthenticated => error(request, 401, "UNAUTHENTICATED"),
        Rejection::ServerError => error(request, 503, "SERVICE_UNAVAILABLE"),
    }
}

fn is_legacy(request: &Request) -> bool {
    request.path.starts_with("/rest/")
}

fn success(request: &Request, status: u16, value: Value) -> Response {
    Response::json(status, &if is_legacy(request) { json!({ "value": value }) } else { value })
}

fn error(request: &Request, status: u16, kind: &str) -> Response {
    let name = format!("com.vmware.vapi.std.errors.{}", kind.to_lowercase());
    let error = json!({
        "error_type": kind,
        "messages": [{ "id": name, "default_message": "The request failed.", "args": [] }],
    });
    Response::json(
        status,
        &if is_legacy(request) { json!({ "type": name, "value": error }) } else { error },
    )
}
