//! Resource Manager's errors.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::CLIENT;
use crate::host::message::{Request, Response};

pub(super) struct Refusal {
    status: u16,
    error: Value,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub(super) fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, error: json!({"code": code, "message": message.into()}), retry_after: None }
    }

    pub(super) fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.error[field] = value.into();
        self
    }

    pub(super) fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }
}

impl From<Refusal> for Response {
    fn from(Refusal { status, error, retry_after }: Refusal) -> Self {
        let response = Self {
            status,
            is_throttle: status == 429,
            ..super::render::json(&json!({"error": error}))
        };
        retry_after.into_iter().fold(response, Self::retry_after)
    }
}

pub(super) fn no_token() -> Refusal {
    let message = "Authentication failed. The 'Authorization' header is missing.";
    Refusal::new(401, "AuthenticationFailed", message)
}

pub(super) fn bad_token() -> Refusal {
    Refusal::new(401, "InvalidAuthenticationToken", "The access token is invalid.")
}

pub(super) fn denied(request: &Request) -> Refusal {
    let segments = request.segments();
    let types =
        segments.iter().skip(6).step_by(2).map(String::as_str).collect::<Vec<_>>().join("/");
    let verb = match request.method {
        Method::GET => "read",
        Method::POST => "action",
        _ => "write",
    };
    let message = format!(
        "The client '{CLIENT}' does not have authorization to perform action \
         'Microsoft.Compute/{types}/{verb}' over scope '{}' or the scope is invalid.",
        request.path
    );
    Refusal::new(403, "AuthorizationFailed", message)
}

/// No recording shows this one: its status and code are a guess.
pub(super) fn action_disabled() -> Refusal {
    let message = "The AttachDetachDataDisks API is not enabled for this subscription or region.";
    Refusal::new(409, "OperationNotAllowed", message)
}

pub(super) fn internal() -> Refusal {
    let message = "An internal execution error occurred. Please retry later.";
    Refusal::new(500, "InternalExecutionError", message)
}

pub(super) fn no_api_version() -> Refusal {
    let message = "The api-version query parameter (?api-version=) is required for all requests.";
    Refusal::new(400, "MissingApiVersionParameter", message)
}

pub(super) fn bad_api_version(version: &str) -> Refusal {
    let message = format!("No registered resource provider found for API version '{version}'.");
    Refusal::new(400, "NoRegisteredProviderFound", message)
}

pub(super) fn bad_method(method: &Method) -> Refusal {
    let message = format!("The requested resource does not support http method '{method}'.");
    Refusal::new(405, "MethodNotAllowed", message)
}

pub(super) fn unknown_type() -> Refusal {
    let message = "The resource type could not be found in the namespace 'Microsoft.Compute'.";
    Refusal::new(404, "InvalidResourceType", message)
}

pub(super) fn no_subscription_in_path() -> Refusal {
    let message =
        "The request did not have a subscription or a valid tenant level resource provider.";
    Refusal::new(404, "MissingSubscription", message)
}

pub(super) fn no_subscription(id: &str) -> Refusal {
    Refusal::new(
        404,
        "SubscriptionNotFound",
        format!("The subscription '{id}' could not be found."),
    )
}

pub(super) fn no_group(name: &str) -> Refusal {
    Refusal::new(
        404,
        "ResourceGroupNotFound",
        format!("Resource group '{name}' could not be found."),
    )
}

pub(super) fn no_scale_set(name: &str) -> Refusal {
    let message = format!(
        "Can not perform requested operation on nested resource. Parent resource '{name}' not found."
    );
    Refusal::new(404, "ParentResourceNotFound", message)
}

pub(super) fn flexible_through_set() -> Refusal {
    let message = "This operation is not allowed on a Virtual Machine Scale Set with Flexible \
                   orchestration mode.";
    Refusal::new(400, "BadRequest", message)
}

pub(super) fn not_found(kind: &str, name: &str, group: &str) -> Refusal {
    let message = format!(
        "The Resource 'Microsoft.Compute/{kind}/{name}' under resource group '{group}' was not \
         found. For more details please go to https://aka.ms/ARMResourceNotFoundFix"
    );
    Refusal::new(404, "ResourceNotFound", message)
}

pub(super) fn no_entity() -> Refusal {
    Refusal::new(404, "NotFound", "The entity was not found in this Azure location.")
}

pub(super) fn parameter(target: &str, message: impl Into<String>) -> Refusal {
    Refusal::new(400, "InvalidParameter", message).with("target", target)
}

pub(super) fn member_not_a_number() -> Refusal {
    parameter("instanceId", "Virtual Machine Scale Set VM instanceId must be a number.")
}

pub(super) fn inactive_member(number: &str) -> Refusal {
    let message = format!(
        "The provided instanceId {number} is not an active Virtual Machine Scale Set VM instanceId."
    );
    parameter("instanceIds", message)
}

pub(super) fn bad_request(message: impl Into<String>) -> Refusal {
    Refusal::new(400, "BadRequest", message)
}

pub(super) fn not_allowed(message: impl Into<String>) -> Refusal {
    Refusal::new(409, "OperationNotAllowed", message)
}

pub(super) fn stale_etag(given: &str, etag: &str) -> Refusal {
    let message = format!(
        "Etag provided in if-match header \"{}\" does not match etag {etag} of resource.",
        given.trim_matches('"')
    );
    Refusal::new(412, "PreconditionFailed", message)
}

pub(super) fn being_detached(disk: &str, vm: &str) -> Refusal {
    let message = format!(
        "Cannot attach data disk '{disk}' to VM '{vm}' because the disk is currently being \
         detached or the last detach operation failed."
    );
    Refusal::new(409, "AttachDiskWhileBeingDetached", message)
}

pub(super) fn not_attached(disk: &str) -> Refusal {
    let message = format!("Cannot detach data disk '{disk}' because it is not attached to the VM.");
    Refusal::new(409, "DetachUnattachedDisk", message)
}
