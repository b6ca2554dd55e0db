//! Nova's reads.

use serde_json::{Value, json};

use super::keystone::{PROJECT_ID, USER_ID};
use super::reply::{self, Answer, Fault};
use super::route::{Route, Verb};
use super::{Context, attr, changes, page, power, state};
use crate::front::Reply;
use crate::host::message::Response;
use crate::model::{Change, Instance, Link, OperationState, Power, World};

const CREATED: &str = "2026-01-01T00:00:00Z";
/// From this microversion, a server in an unreachable cell reads as a stub.
const STUBS_FROM: u32 = 69;
/// From this microversion, a deleted server's actions can be read.
const DELETED_ACTIONS_FROM: u32 = 21;

pub(super) fn handle(world: &mut World, context: &Context<'_>, route: &Route) -> Answer<Reply> {
    let response = match &route.verb {
        Verb::Attach(server) => return changes::attach(world, context, server),
        Verb::Detach { server, volume } => changes::detach(world, context, server, volume)?,
        Verb::ServerAction(id) => power::act(world, context, id)?,
        Verb::ShowServer(id) => show(world, context, id)?,
        Verb::ListServers { detail } => list(world, context, *detail)?,
        Verb::ListServerVolumes(id) => list_volumes(world, context, id)?,
        Verb::ListActions(id) => list_actions(world, context, id)?,
        Verb::ShowAction { server, request } => show_action(world, context, server, request)?,
        _ => reply::no_such_path(context.request),
    };
    Ok(response.into())
}

fn show(world: &World, context: &Context<'_>, id: &str) -> Answer {
    let server = state::server(world, context, id)?;
    let body = if server.attrs.has(attr::CELL_DOWN) && context.version >= STUBS_FROM {
        stub(context, server)
    } else {
        detail(world, context, state::reachable_server(world, context, id)?)
    };
    Ok(Response::json(200, &json!({"server": body})))
}

/// Filters that members may not use, such as `uuid`, are ignored.
fn list(world: &World, context: &Context<'_>, in_detail: bool) -> Answer {
    let request = context.request;
    let size = page::size(world, request)?;
    let marker = request.param("marker").unwrap_or_default();
    if !marker.is_empty() && state::server(world, context, &marker).is_err() {
        return Err(Fault::new(400, format!("marker [{marker}] not found")));
    }
    let pattern = request.param("name").map(|name| regex::Regex::new(&name)).transpose();
    let pattern =
        pattern.map_err(|_| Fault::new(400, "Invalid input for query parameters name."))?;
    let wanted = request.param("status");
    // Any parameter makes Nova leave an unreachable cell out in silence.
    let shows_stubs = context.version >= STUBS_FROM && request.query.is_empty();
    let shown = |server: &&Instance| {
        let status = state::server_state(server).status;
        state::is_visible(context, server)
            && (shows_stubs || !server.attrs.has(attr::CELL_DOWN))
            && status != "SOFT_DELETED"
            && wanted.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(status))
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(&name(server)))
    };
    let render = |server: &Instance| match in_detail {
        _ if server.attrs.has(attr::CELL_DOWN) => stub(context, server),
        true => detail(world, context, server),
        false => json!({"id": server.id, "name": name(server), "links": links(context, server)}),
    };
    let servers = world.instances("", &marker).take_while(|_| context.at_home);
    Ok(page::linked(
        request,
        "servers",
        servers.filter(shown).take(size).map(render).collect(),
        size,
    ))
}

/// Markers are ignored, and `limit` also counts a root disk that is not a volume.
fn list_volumes(world: &World, context: &Context<'_>, id: &str) -> Answer {
    let server = state::reachable_server(world, context, id)?;
    let limit = context
        .request
        .param("limit")
        .and_then(|text| text.parse().ok())
        .filter(|limit| *limit > 0);
    let room = limit.unwrap_or(usize::MAX) - usize::from(server.attrs.has(attr::FROM_IMAGE));
    let mapped = mapped(world, server).take(room).map(|link| state::mapping(link, context.version));
    Ok(Response::json(200, &json!({"volumeAttachments": mapped.collect::<Vec<_>>()})))
}

/// Only the server's creation and deletion are listed.
fn list_actions(world: &World, context: &Context<'_>, id: &str) -> Answer {
    let kept = context.version >= DELETED_ACTIONS_FROM && !world.attrs.has(attr::ARCHIVED);
    let deleted = world.deleted_instance(&id.to_lowercase());
    let (server, names) = match deleted.filter(|it| kept && state::is_visible(context, it)) {
        Some(server) => (server, &["delete", "create"][..]),
        None => (state::reachable_server(world, context, id)?, &["create"][..]),
    };
    let action = |name: &&str| {
        json!({
            "action": name,
            "instance_uuid": server.id,
            "user_id": USER_ID,
            "project_id": PROJECT_ID,
            "start_time": CREATED,
            "message": null,
        })
    };
    let actions: Vec<_> = names.iter().map(action).collect();
    Ok(Response::json(200, &json!({"instanceActions": actions})))
}

fn show_action(world: &World, context: &Context<'_>, server: &str, request_id: &str) -> Answer {
    let server = &state::reachable_server(world, context, server)?.id;
    let found = world.operations().rev().find(|operation| {
        let attrs = &operation.attrs;
        operation.instance == *server
            && attrs.get(changes::REQUEST_ID) == Some(request_id)
            && !attrs.has(changes::REFUSED)
    });
    let Some(operation) = found else {
        return Err(Fault::new(404, format!("Action {request_id} not found")));
    };
    let attaches = matches!(operation.changes.first(), Some(Change::Attach(_)));
    let action = if attaches { "attach_volume" } else { "detach_volume" };
    let result = match operation.state {
        OperationState::Succeeded => Some("Success"),
        OperationState::Failed(_) => Some("Error"),
        _ => None,
    };
    let (start, finish) =
        (reply::timestamp(operation.accepted_at), operation.finished_at.map(reply::timestamp));
    let body = json!({
        "action": action,
        "instance_uuid": server,
        "request_id": request_id,
        "user_id": USER_ID,
        "project_id": PROJECT_ID,
        "start_time": start,
        "message": result.filter(|result| *result == "Error"),
        "updated_at": finish.as_ref().unwrap_or(&start),
        "events": [{"event": format!("compute_{action}"), "start_time": start, "finish_time": finish, "result": result}],
    });
    Ok(Response::json(200, &json!({"instanceAction": body})))
}

fn mapped<'a>(world: &'a World, server: &'a Instance) -> impl Iterator<Item = &'a Link> {
    server.links.iter().map(|link| &**link).filter(|link| state::is_mapped(world, link))
}

fn name(server: &Instance) -> String {
    let serial = server.id.get(..8).unwrap_or_default().trim_start_matches('0');
    server.attrs.get(attr::NAME).map_or_else(|| format!("node-{serial}"), str::to_owned)
}

fn links(context: &Context<'_>, server: &Instance) -> Value {
    let href = |root| format!("{}/{root}/servers/{}", context.request.origin, server.id);
    json!([{"rel": "self", "href": href("compute/v2.1")}, {"rel": "bookmark", "href": href("compute")}])
}

/// What the API database knows, without the cell's.
fn stub(context: &Context<'_>, server: &Instance) -> Value {
    let image = match server.attrs.has(attr::FROM_IMAGE) {
        true => json!({"id": "1a6e0000-0000-4000-8000-000000000001", "links": []}),
        false => json!(""),
    };
    json!({
        "id": server.id,
        "status": "UNKNOWN",
        "tenant_id": PROJECT_ID,
        "user_id": USER_ID,
        "created": CREATED,
        "links": links(context, server),
        "image": image,
        "flavor": {"vcpus": 1, "ram": 64, "disk": 1, "ephemeral": 0, "swap": 0, "original_name": "tiny", "extra_specs": {}},
        "OS-EXT-AZ:availability_zone": "UNKNOWN",
        "OS-EXT-STS:power_state": 0,
    })
}

fn detail(world: &World, context: &Context<'_>, server: &Instance) -> Value {
    let state = state::server_state(server);
    let offloaded = state::is_offloaded(server);
    let volume = |link: &Link| match context.version {
        ..3 => json!({"id": link.disk}),
        _ => json!({"id": link.disk, "delete_on_termination": link.delete_with_instance}),
    };
    let mut body = stub(context, server);
    for (key, value) in [
        ("name", json!(name(server))),
        ("status", json!(state.status)),
        ("metadata", json!(server.attrs.tags())),
        ("hostId", json!(if offloaded { "" } else { "5f1c0de" })),
        ("updated", json!(CREATED)),
        ("addresses", json!({})),
        ("accessIPv4", json!("")),
        ("accessIPv6", json!("")),
        ("OS-DCF:diskConfig", json!("MANUAL")),
        ("OS-EXT-AZ:availability_zone", json!(if offloaded { "" } else { &server.zone })),
        ("config_drive", json!("")),
        ("key_name", Value::Null),
        ("OS-SRV-USG:launched_at", json!("2026-01-01T00:00:00.000000")),
        ("OS-SRV-USG:terminated_at", Value::Null),
        ("OS-EXT-STS:task_state", json!(state.task)),
        ("OS-EXT-STS:vm_state", json!(state.vm_state)),
        ("OS-EXT-STS:power_state", json!(state.power_state)),
        ("os-extended-volumes:volumes_attached", mapped(world, server).map(volume).collect()),
    ] {
        body[key] = value;
    }
    // As under the policy `servers:show:host_status:unknown-only`.
    let shows_lost_host =
        server.power == Power::HostLost && !world.attrs.has(attr::HIDE_HOST_STATUS);
    let shows_progress = matches!(
        state.status,
        "ACTIVE" | "BUILD" | "REBUILD" | "RESIZE" | "VERIFY_RESIZE" | "MIGRATING"
    );
    for (key, since, value) in [
        ("progress", 1, shows_progress.then(|| json!(0))),
        ("locked", 9, Some(json!(server.attrs.has(attr::LOCKED)))),
        ("host_status", 16, shows_lost_host.then(|| json!("UNKNOWN"))),
        ("description", 19, Some(Value::Null)),
        ("tags", 26, Some(json!([]))),
        ("trusted_image_certificates", 63, Some(Value::Null)),
    ] {
        if let Some(value) = value.filter(|_| context.version >= since) {
            body[key] = value;
        }
    }
    body
}
