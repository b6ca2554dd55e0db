//! The token endpoints of Entra ID and of the instance metadata service.
//!
//! The world's secret serves both as the client secret and as the federated token.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use super::{CLIENT, TENANT, request_id};
use crate::front::Rejection;
use crate::host::message::{Request, Response};
use crate::model::World;

const LIFE_SECONDS: u64 = 3599;
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

fn refusal(request: &Request, status: u16, error: &str, description: &str) -> Response {
    let body =
        json!({"error": error, "error_description": description, "trace_id": request_id(request)});
    Response::json(status, &body)
}

fn wrong_secret(request: &Request) -> Response {
    refusal(request, 401, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
}

pub(super) fn application(world: &mut World, request: &Request, tenant: &str) -> Response {
    let field = |name: &str| {
        let mut fields = form_urlencoded::parse(&request.body);
        fields.find(|(key, _)| key == name).map(|(_, value)| value.into_owned()).unwrap_or_default()
    };
    let refuse = |error, description| refusal(request, 400, error, description);
    let proof = match field("client_assertion_type").as_str() {
        ASSERTION_TYPE => field("client_assertion"),
        _ => field("client_secret"),
    };
    if tenant != TENANT {
        refuse("invalid_request", "AADSTS90002: Tenant not found.")
    } else if field("grant_type") != "client_credentials" {
        refuse("unsupported_grant_type", "AADSTS70003: The grant type is not supported.")
    } else if field("client_id") != CLIENT {
        refuse(
            "unauthorized_client",
            "AADSTS700016: The application was not found in the directory.",
        )
    } else if !field("scope").ends_with("/.default") {
        refuse("invalid_scope", "AADSTS1002012: The scope must end in /.default.")
    } else if proof != world.auth.secret() {
        wrong_secret(request)
    } else {
        let body = json!({
            "token_type": "Bearer",
            "expires_in": LIFE_SECONDS,
            "ext_expires_in": LIFE_SECONDS,
            "access_token": world.auth.issue_token(),
        });
        Response::json(200, &body)
    }
}

pub(super) fn managed_identity(world: &mut World, request: &Request) -> Response {
    let refuse = |description| refusal(request, 400, "invalid_request", description);
    if request.header("metadata") != Some("true") {
        return refuse("Required metadata header not specified");
    }
    let (Some(resource), Some(_)) = (request.param("resource"), request.param("api-version"))
    else {
        return refuse("Required query variable is missing");
    };
    let is_identity = |id: String| id.to_lowercase().contains("/userassignedidentities/");
    if request.param("client_id").is_some_and(|client| client != CLIENT)
        || !request.param("msi_res_id").is_none_or(is_identity)
    {
        return refuse("Identity not found");
    }
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let body = json!({
        "token_type": "Bearer",
        "expires_in": LIFE_SECONDS.to_string(),
        "expires_on": (now + LIFE_SECONDS).to_string(),
        "resource": resource,
        "access_token": world.auth.issue_token(),
    });
    Response::json(200, &body)
}

pub(super) fn rejected(request: &Request, rejection: Rejection) -> Response {
    let unavailable = |status, text| refusal(request, status, "temporarily_unavailable", text);
    match rejection {
        Rejection::Throttled => unavailable(429, "AADSTS90055: There are too many requests."),
        Rejection::ServerError => unavailable(503, "AADSTS90033: A transient error has occurred."),
        Rejection::Denied | Rejection::Unauthenticated => wrong_secret(request),
    }
}
