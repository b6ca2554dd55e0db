//! The token endpoints of Entra ID, the instance metadata service and App Service, and the list of
//! endpoints that leads a client to them.
//!
//! The world's secret serves as the client secret, the federated token and the identity header.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::{CLIENT, CLOUD, TENANT, attr, request_id};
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
        let description = format!(
            "AADSTS700016: Application with identifier '{}' was not found in the directory.",
            field("client_id")
        );
        refusal(request, 400, "unauthorized_client", &description)
    } else if !field("scope").ends_with("/.default") {
        refuse("invalid_scope", "AADSTS1002012: The scope must end in /.default.")
    } else if proof != world.auth.secret() && signed_by_certificate(world, &proof).is_none() {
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

/// `Some` if `jwt` is the application's own assertion: current, meant for this tenant's token
/// endpoint, and signed with the key of the registered certificate.
fn signed_by_certificate(world: &World, jwt: &str) -> Option<()> {
    let bytes = |part: &str| URL_SAFE_NO_PAD.decode(part).ok();
    let object = |part: &str| serde_json::from_slice::<Value>(&bytes(part)?).ok();
    let (signed, signature) = jwt.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let (header, claims) = (object(header)?, object(claims)?);
    let key = bytes(world.attrs.get(attr::CERTIFICATE_KEY)?)?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key);
    key.verify(signed.as_bytes(), &bytes(signature)?).ok()?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs();
    let is_valid = header["alg"] == "RS256"
        && header["x5t"] == world.attrs.get(attr::CERTIFICATE_THUMBPRINT)?
        && claims["aud"].as_str()?.ends_with(&format!("/{TENANT}/oauth2/v2.0/token"))
        && claims["iss"] == CLIENT
        && claims["sub"] == CLIENT
        && claims["jti"].is_string()
        && (claims["nbf"].as_u64()?..claims["exp"].as_u64()?).contains(&now);
    is_valid.then_some(())
}

pub(super) fn managed_identity(world: &mut World, request: &Request) -> Response {
    if request.header("metadata") != Some("true") {
        return refusal(request, 400, "invalid_request", "Required metadata header not specified");
    }
    identity_token(world, request)
}

/// What `IDENTITY_ENDPOINT` leads to.
pub(super) fn app_service(world: &mut World, request: &Request) -> Response {
    if request.header("x-identity-header") != Some(&world.auth.secret()) {
        return refusal(request, 401, "invalid_request", "The identity header is missing or wrong");
    }
    identity_token(world, request)
}

/// Resource Manager's description of its cloud, which needs no token.
pub(super) fn endpoints(request: &Request) -> Response {
    if request.param("api-version").is_none() {
        return super::refuse::no_api_version().into();
    }
    let origin = format!("{}/", request.origin);
    let authentication = json!({"loginEndpoint": origin, "audiences": [origin]});
    let cloud = json!({"name": CLOUD, "resourceManager": origin, "authentication": authentication});
    Response::json(200, &json!([cloud]))
}

fn identity_token(world: &mut World, request: &Request) -> Response {
    let refuse = |description| refusal(request, 400, "invalid_request", description);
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
