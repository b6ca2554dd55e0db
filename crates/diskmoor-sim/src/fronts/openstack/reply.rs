//! What the services' replies have in common: faults, versions and request IDs.

use std::time::SystemTime;

use serde_json::json;

use super::route::Service;
use super::{attr, ids};
use crate::host::message::{Request, Response};
use crate::model::World;

const NOVA_NEWEST: u32 = 93;
const CINDER_NEWEST: u32 = 70;

/// A refusal by Nova or Cinder.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) status: u16,
    pub(super) message: String,
}

pub(super) type Answer<T = Response> = Result<T, Fault>;

impl Fault {
    pub(super) fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(super) fn policy(rule: &str) -> Self {
        Self::new(403, format!("Policy doesn't allow {rule} to be performed."))
    }

    /// Nova's words for an exception that it did not expect.
    pub(super) fn unexpected(exception: &str) -> Self {
        let advice = "Unexpected API Error. Please report this at http://bugs.launchpad.net/nova/ \
            and attach the Nova API log if possible.";
        Self::new(500, format!("{advice}\n<class 'nova.exception.{exception}'>"))
    }
}

impl From<Fault> for Response {
    fn from(Fault { status, message }: Fault) -> Self {
        let kind = match status {
            400 => "badRequest",
            403 => "forbidden",
            404 => "itemNotFound",
            409 => "conflictingRequest",
            413 | 429 => "overLimit",
            _ => "computeFault",
        };
        Self::json(status, &json!({kind: {"code": status, "message": message}}))
    }
}

/// The router's own 404, which is no `itemNotFound`.
pub(super) fn no_such_path(request: &Request) -> Response {
    const TEXT: &str = "The resource could not be found.<br /><br />\n\n\n";
    if request.header("accept").is_some_and(|types| types.contains("application/json")) {
        let body = json!({"message": TEXT, "code": "404 Not Found", "title": "Not Found"});
        return Response::json(404, &body);
    }
    let head = "<html>\n <head>\n  <title>404 Not Found</title>\n </head>";
    Response::html(
        404,
        format!("{head}\n <body>\n  <h1>404 Not Found</h1>\n  {TEXT}\n </body>\n</html>"),
    )
}

/// The answer outside every versioned path: a choice of versions under a service's own root.
pub(super) fn unrouted(request: &Request) -> Response {
    let Some(rest) = request.path.strip_prefix("/compute/") else {
        return no_such_path(request);
    };
    let href = format!("{}/compute/v2.1/{rest}", request.origin);
    let choice =
        json!({"id": "v2.1", "status": "CURRENT", "links": [{"rel": "self", "href": href}]});
    Response::json(300, &json!({"choices": [choice]}))
}

/// Cinder's self link leaves out the project ID that its catalog URL has.
pub(super) fn version_document(service: Service, world: &World, request: &Request) -> Response {
    let newest = newest_version(service, world);
    let document = |id: &str, major: u32, oldest: &str, path: &str| {
        json!({
            "id": id,
            "status": "CURRENT",
            "version": format!("{major}.{newest}"),
            "min_version": oldest,
            "links": [{"rel": "self", "href": format!("{}{path}", request.origin)}],
        })
    };
    let body = match service {
        Service::Nova => json!({"version": document("v2.1", 2, "2.1", "/compute/v2.1/")}),
        Service::Cinder => json!({"versions": [document("v3.0", 3, "3.0", "/volume/v3/")]}),
        Service::Keystone => json!({"version": {
            "id": "v3.14",
            "status": "stable",
            "links": [{"rel": "self", "href": format!("{}/v3/", request.origin)}],
        }}),
    };
    Response::json(200, &body)
}

fn newest_version(service: Service, world: &World) -> u32 {
    let staged =
        world.attrs.get(attr::NOVA_VERSION).and_then(|text| text.strip_prefix("2.")?.parse().ok());
    if service == Service::Nova { staged.unwrap_or(NOVA_NEWEST) } else { CINDER_NEWEST }
}

/// The minor part of the microversion that `request` asks for.
pub(super) fn microversion(service: Service, world: &World, request: &Request) -> Answer<u32> {
    let (prefix, major, oldest) =
        if service == Service::Nova { ("compute ", 2, 1) } else { ("volume ", 3, 0) };
    let legacy =
        request.header("x-openstack-nova-api-version").filter(|_| service == Service::Nova);
    let asked =
        request.header("openstack-api-version").and_then(|value| value.strip_prefix(prefix));
    let newest = newest_version(service, world);
    let text = match asked.or(legacy) {
        None => return Ok(oldest),
        Some("latest") => return Ok(newest),
        Some(text) => text,
    };
    let parts =
        text.split_once('.').and_then(|(a, b)| Some((a.parse::<u32>().ok()?, b.parse().ok()?)));
    match parts {
        Some((asked, minor)) if asked == major && (oldest..=newest).contains(&minor) => Ok(minor),
        Some(_) => Err(Fault::new(
            406,
            format!(
                "Version {text} is not supported by the API. Minimum is {major}.{oldest} and maximum is {major}.{newest}."
            ),
        )),
        None => Err(Fault::new(
            400,
            format!(
                "API Version String {text} is of invalid format. Must be of format MajorNum.MinorNum."
            ),
        )),
    }
}

pub(super) fn versioned(response: Response, service: Service, minor: u32) -> Response {
    match service {
        Service::Nova => response
            .header("openstack-api-version", format!("compute 2.{minor}"))
            .header("x-openstack-nova-api-version", format!("2.{minor}")),
        _ => response.header("openstack-api-version", format!("volume 3.{minor}")),
    }
}

pub(super) fn identified(response: Response, request: &Request) -> Response {
    response.header("x-openstack-request-id", ids::request(request))
}

/// UTC with microseconds and no zone.
pub(super) fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time).to_string().trim_end_matches('Z').to_owned()
}
