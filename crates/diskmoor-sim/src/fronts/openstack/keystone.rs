//! Logins, tokens and the catalog.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::route::{OTHER_REGION, Route, Service, Verb};
use super::{attr, reply};
use crate::host::message::{Request, Response};
use crate::model::World;

/// The user's name, in the domain `Default`. The password is the world's secret.
pub const USER: &str = "sim";
/// The name of the project that owns everything.
pub const PROJECT: &str = "sim";
/// That project's ID.
pub const PROJECT_ID: &str = "51a0c1d2e3f44a5b8c6d7e8f9a0b1c2d";
/// The name of an empty project, to which the user can also log in.
pub const OTHER_PROJECT: &str = "other";
/// The region in which everything lies.
pub const REGION: &str = "RegionOne";
/// The ID of an application credential for the project. Its secret is the world's.
pub const APPLICATION_CREDENTIAL: &str = "a99c4ed0e3f44a5b8c6d7e8f9a0b1c2d";

pub(super) const USER_ID: &str = "05e7c1d2e3f44a5b8c6d7e8f9a0b1c2d";
const PROJECTS: [Project; 2] = [
    Project { id: PROJECT_ID, name: PROJECT },
    Project { id: "07be4c1d2e3f44a5b8c6d7e8f9a0b1c2", name: OTHER_PROJECT },
];

#[derive(Clone, Copy, Debug)]
struct Project {
    id: &'static str,
    name: &'static str,
}

#[derive(Debug, Default)]
pub(super) struct Keystone {
    /// Each scoped token's project and end. The world knows which have been revoked.
    grants: BTreeMap<String, (Project, Instant)>,
}

impl Keystone {
    pub(super) fn handle(
        &mut self,
        world: &mut World,
        request: &Request,
        route: &Route,
    ) -> Response {
        match route.verb {
            Verb::Discover => reply::version_document(Service::Keystone, world, request),
            Verb::LogIn => self.log_in(world, request).unwrap_or_else(|refusal| *refusal),
            Verb::LogOut if self.project_of(world, request).is_none() => unauthorized(request),
            Verb::LogOut => {
                world.auth.revoke(request.header("x-subject-token").unwrap_or_default());
                Response::empty(204)
            }
            _ => Response::html(
                404,
                "<!doctype html>\n<html lang=en>\n<title>404 Not Found</title>\n<h1>Not Found</h1>\n",
            ),
        }
    }

    /// The project of the request's token, if that is good.
    pub(super) fn project_of(&self, world: &World, request: &Request) -> Option<&'static str> {
        let token = request.header("x-auth-token").filter(|token| world.auth.accepts(token))?;
        let (project, end) = self.grants.get(token)?;
        (Instant::now() < *end).then_some(project.id)
    }

    fn log_in(&mut self, world: &mut World, request: &Request) -> Result<Response, Box<Response>> {
        let body: Value = serde_json::from_slice(&request.body)
            .map_err(|_| error(400, "Expecting to find valid JSON in request body."))?;
        let (identity, scope) = (&body["auth"]["identity"], &body["auth"]["scope"]);
        let Some(method) =
            identity["methods"][0].as_str().filter(|name| identity[name].is_object())
        else {
            return Err(error(400, "Invalid input for field/attribute identity.").into());
        };
        let (proof, secret) = (&identity[method], world.auth.secret());
        let (proven, project) = match method {
            "password" => (
                is_our_user(&proof["user"])? && proof["user"]["password"] == secret,
                scoped(scope, request)?,
            ),
            "token" if !world.auth.accepts(proof["id"].as_str().unwrap_or_default()) => {
                return Err(error(404, "Failed to validate token").into());
            }
            "token" => (true, scoped(scope, request)?),
            "application_credential" => {
                find_application_credential(world, proof)?;
                if !scope.is_null() {
                    let text = "Error authenticating with application credential: Application credentials cannot request a scope.";
                    return Err(error(401, text).into());
                }
                (proof["secret"] == secret, Some(PROJECTS[0]))
            }
            _ => {
                return Err(
                    error(401, "Attempted to authenticate with an unsupported method.").into()
                );
            }
        };
        if !proven {
            return Err(unauthorized(request).into());
        }
        Ok(self.issue(world, request, method, project))
    }

    fn issue(
        &mut self,
        world: &mut World,
        request: &Request,
        method: &str,
        project: Option<Project>,
    ) -> Response {
        let seconds =
            world.attrs.get(attr::TOKEN_SECONDS).and_then(|text| text.parse::<u32>().ok());
        let lifetime = Duration::from_secs(seconds.unwrap_or(3600).into());
        let (token, now) = (world.auth.issue_token(), SystemTime::now());
        let domain = json!({"id": "default", "name": "Default"});
        let mut body = json!({
            "methods": [method],
            "user": {"domain": domain, "id": USER_ID, "name": USER, "password_expires_at": null},
            "audit_ids": [format!("audit{}", request.serial)],
            "expires_at": format!("{}Z", reply::timestamp(now + lifetime)),
            "issued_at": format!("{}Z", reply::timestamp(now)),
        });
        if let Some(project) = project {
            self.grants.retain(|token, _| world.auth.accepts(token));
            self.grants.insert(token.clone(), (project, Instant::now() + lifetime));
            body["project"] = json!({"domain": domain, "id": project.id, "name": project.name});
            body["is_domain"] = false.into();
            body["roles"] = json!([{"id": "1", "name": "member"}, {"id": "2", "name": "reader"}]);
            body["catalog"] = catalog(world, &request.origin, project.id);
        }
        Response::json(201, &json!({"token": body})).header("x-subject-token", token)
    }
}

fn is_our_user(user: &Value) -> Result<bool, Box<Response>> {
    match user["id"].as_str() {
        Some(id) => Ok(id == USER_ID),
        None => Ok(in_default_domain(user, "user")? && user["name"] == USER),
    }
}

/// A name means nothing without its domain.
fn in_default_domain(named: &Value, what: &str) -> Result<bool, Box<Response>> {
    let domain = &named["domain"];
    if !domain.is_object() {
        return Err(error(400, &format!("Expecting to find domain in {what}.")).into());
    }
    Ok(domain["id"] == "default"
        || domain["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case("default")))
}

/// With no scope, the token is for no project and has no catalog.
fn scoped(scope: &Value, request: &Request) -> Result<Option<Project>, Box<Response>> {
    if scope.is_null() {
        return Ok(None);
    }
    let asked = &scope["project"];
    let by_name = asked["id"].is_null() && in_default_domain(asked, "project")?;
    let matches =
        |project: &Project| asked["id"] == project.id || (by_name && asked["name"] == project.name);
    PROJECTS.into_iter().find(matches).map(Some).ok_or_else(|| unauthorized(request).into())
}

fn find_application_credential(world: &World, proof: &Value) -> Result<(), Box<Response>> {
    let (asked, known) = match proof["id"].as_str() {
        Some(id) => (id, id == APPLICATION_CREDENTIAL),
        None => (
            proof["name"].as_str().unwrap_or_default(),
            is_our_user(&proof["user"])? && proof["name"] == USER,
        ),
    };
    if known && !world.attrs.has(attr::NO_APPLICATION_CREDENTIAL) {
        return Ok(());
    }
    Err(error(404, &format!("Could not find Application Credential: {asked}.")).into())
}

fn catalog(world: &World, origin: &str, project: &str) -> Value {
    let other = world
        .attrs
        .has(attr::TWO_REGIONS)
        .then(|| ("RegionTwo", format!("{origin}/{OTHER_REGION}")));
    let regions: Vec<_> = other.into_iter().chain([(REGION, origin.to_owned())]).collect();
    let entry = |kind: &str, name: &str, path: &str| {
        let endpoint = |(region, base): &(&str, String)| {
            let (id, url) = (format!("{name}-{region}"), format!("{base}{path}"));
            json!({"id": id, "interface": "public", "region_id": region, "url": url, "region": region})
        };
        let endpoints: Vec<_> = regions.iter().map(endpoint).collect();
        json!({"endpoints": endpoints, "id": name, "type": kind, "name": name})
    };
    let cinder = world.attrs.get(attr::CINDER_TYPE).unwrap_or("volumev3");
    json!([
        entry(cinder, "cinder", &format!("/volume/v3/{project}")),
        entry("identity", "keystone", "/v3"),
        entry("compute", "nova", "/compute/v2.1"),
    ])
}

/// Keystone's refusal, which its middleware in the other services shares.
pub(super) fn error(status: u16, message: &str) -> Response {
    let title = http::StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
    Response::json(status, &json!({"error": {"code": status, "message": message, "title": title}}))
}

pub(super) fn unauthorized(request: &Request) -> Response {
    error(401, "The request you have made requires authentication.")
        .header("www-authenticate", format!("Keystone uri=\"{}/v3\"", request.origin))
}
