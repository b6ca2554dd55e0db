//! Nova's attach and detach, with their checks in Nova's order.

use std::time::Duration;

use serde_json::{Value, json};

use super::reply::{self, Answer, Fault};
use super::route::Service;
use super::{Context, OpenStackFront, attr, ids, state};
use crate::front::Reply;
use crate::host::message::{Request, Response};
use crate::model::{
    Change, Disk, Failure, Instance, Link, NewOperation, OperationId, OperationState, Power, Until,
    World,
};

/// Operation: the ID of the request that began it.
pub(super) const REQUEST_ID: &str = "request_id";
/// Operation flag: it was refused when its turn came, so its request fails.
pub(super) const REFUSED: &str = "refused";
/// Operation: the microversion of its request.
const VERSION: &str = "version";

/// Nova's `long_rpc_timeout`.
const QUEUE_LIMIT: Duration = Duration::from_secs(1800);
const SHELVED_FROM: u32 = 20;
const MULTIATTACH_FROM: u32 = 60;
const DELETE_ON_TERMINATION_FROM: u32 = 79;
/// From this microversion, the answer is an empty 202 that does not wait.
const ASYNC_FROM: u32 = 101;

pub(super) fn attach(world: &mut World, context: &Context<'_>, server: &str) -> Answer<Reply> {
    let (volume, delete_with_instance) = attach_request(context)?;
    let server = state::reachable_server(world, context, server)?;
    check_shelved(context, server, "attach_volume")?;
    check_state(world, server, "attach_volume")?;
    let volume = volume_through_nova(world, context, &volume)?;
    check_not_mapped(world, server, volume)?;
    let slot = state::free_device(world, &server.id);
    let mut link = Link { delete_with_instance, ..Link::new(&server.id, &volume.id, slot) };
    let version = context.version;

    if state::is_offloaded(server) {
        if volume.shareable {
            let text =
                "Attaching multiattach volumes is not supported for shelved-offloaded instances.";
            return Err(Fault::new(400, text));
        }
        reserve(world, &link, version, context.request)?;
        link.attrs.set(state::MADE_OFFLOADED, "true");
        let id = world.begin(operation(context, &link.instance, Change::Attach(link.clone())));
        world.finish(id, Ok(()));
        return Ok(accepted(&link, version).into());
    }
    let id = world.begin(operation(context, &link.instance, Change::Attach(link.clone())).queued());
    if version >= ASYNC_FROM {
        return Ok(Response::empty(202).into());
    }
    let answer = move |_: &mut OpenStackFront, world: &mut World, request: &Request| {
        let response =
            outcome(world, id, &link).map_or_else(Response::from, |()| accepted(&link, version));
        reply::identified(reply::versioned(response, Service::Nova, version), request).into()
    };
    Ok(Reply::wait(Until::Started(id), QUEUE_LIMIT, answer))
}

/// The checks that wait for the server's lock, and that can lose a race.
pub(super) fn turn_has_come(world: &mut World, id: OperationId) -> Result<(), Failure> {
    let Some(operation) = world.operation(id) else { return Ok(()) };
    let Some(Change::Attach(link)) = operation.changes.first() else { return Ok(()) };
    let version =
        operation.attrs.get(VERSION).and_then(|text| text.parse().ok()).unwrap_or(MULTIATTACH_FROM);
    let inner = Request { serial: id.0, ..Request::default() };
    let Err(fault) = name_device(world, link).and_then(|()| reserve(world, link, version, &inner))
    else {
        return Ok(());
    };
    if let Some(attrs) = world.operation_attrs(id) {
        attrs.set(REFUSED, "true");
    }
    Err(Failure::cloud(fault.status.to_string(), fault.message))
}

pub(super) fn detach(
    world: &mut World,
    context: &Context<'_>,
    server: &str,
    volume: &str,
) -> Answer {
    let found = state::reachable_server(world, context, server)?;
    check_shelved(context, found, "detach_volume")?;
    let disk = volume_through_nova(world, context, volume)?;
    let Some(link) = found.link(&disk.id).filter(|link| state::is_mapped(world, link)) else {
        return Err(Fault::new(
            404,
            format!("Instance {server} is not attached to volume {volume}"),
        ));
    };
    if link.boot {
        return Err(Fault::new(400, "Cannot detach a root device volume"));
    }
    check_state(world, found, "detach_volume")?;
    let offloaded = state::is_offloaded(found);
    if !offloaded && found.power == Power::HostLost {
        return Err(Fault::new(409, "Service is unavailable at this time."));
    }
    if !offloaded && state::volume_status(disk, &state::records(world, disk)) != "in-use" {
        let reason = "Unable to detach volume. Volume status must be 'in-use' and attach_status must be 'attached' to detach.";
        return Err(Fault::new(
            400,
            format!("Invalid volume: {}", from_cinder(reason, context.request).message),
        ));
    }
    // The API marks the volume at once, and the host then waits for the server's lock.
    let id = world.begin(operation(context, &found.id, Change::detach(&disk.id)).taking_turns());
    if offloaded {
        world.finish(id, Ok(()));
    }
    Ok(Response::empty(202))
}

/// The volume's ID, and whether it is to be deleted with the server.
fn attach_request(context: &Context<'_>) -> Answer<(String, bool)> {
    let invalid = |field: &str, value: &Value, reason: String| {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Fault::new(
            400,
            format!("Invalid input for field/attribute {field}. Value: {value}. {reason}"),
        )
    };
    let body: Value = serde_json::from_slice(&context.request.body)
        .map_err(|_| Fault::new(400, "Malformed request body"))?;
    let fields = &body["volumeAttachment"];
    let allowed = |key: &str| match key {
        "volumeId" | "device" => true,
        "tag" => context.version >= 49,
        "delete_on_termination" => context.version >= DELETE_ON_TERMINATION_FROM,
        _ => false,
    };
    if let Some(key) = fields.as_object().and_then(|fields| fields.keys().find(|key| !allowed(key)))
    {
        let reason = format!("Additional properties are not allowed ('{key}' was unexpected)");
        return Err(invalid("volumeAttachment", fields, reason));
    }
    let Some(id) = fields["volumeId"].as_str() else {
        return Err(invalid(
            "volumeAttachment",
            fields,
            "'volumeId' is a required property".to_owned(),
        ));
    };
    if !ids::is_uuid(id) {
        return Err(invalid("volumeId", &fields["volumeId"], format!("'{id}' is not a 'uuid'")));
    }
    Ok((id.to_owned(), fields["delete_on_termination"] == true))
}

fn operation(context: &Context<'_>, server: &str, change: Change) -> NewOperation {
    NewOperation::new(server, vec![change])
        .attr(REQUEST_ID, ids::request(context.request))
        .attr(VERSION, context.version.to_string())
}

fn accepted(link: &Link, version: u32) -> Response {
    // The answer never got the fields of 2.89.
    Response::json(200, &json!({"volumeAttachment": state::mapping(link, version.min(88))}))
}

/// How the request of a queued attach ends. A failure on the host comes too late for it.
fn outcome(world: &mut World, id: OperationId, link: &Link) -> Answer<()> {
    let Some(operation) = world.operation(id) else { return Ok(()) };
    match &operation.state {
        OperationState::Failed(Failure::Cloud { code, message })
            if operation.attrs.has(REFUSED) =>
        {
            Err(Fault::new(code.parse().unwrap_or(500), message))
        }
        OperationState::Failed(Failure::InstanceDeleted) => {
            Err(state::no_such_server(&link.instance))
        }
        OperationState::Queued => {
            world.finish(id, Err(Failure::cloud("500", "MessagingTimeout")));
            Err(Fault::unexpected("MessagingTimeout"))
        }
        _ => Ok(()),
    }
}

fn volume_through_nova<'a>(world: &'a World, context: &Context<'_>, id: &str) -> Answer<&'a Disk> {
    if world.attrs.has(attr::CINDER_DOWN) {
        return Err(Fault::unexpected("CinderConnectionFailed"));
    }
    state::volume(world, context, id)
}

pub(super) fn wrong_state(server: &Instance, action: &str, field: &str, value: &str) -> Fault {
    Fault::new(
        409,
        format!("Cannot '{action}' instance {} while it is in {field} {value}", server.id),
    )
}

fn check_shelved(context: &Context<'_>, server: &Instance, action: &str) -> Answer<()> {
    let vm_state = state::server_state(server).vm_state;
    if vm_state.starts_with("shelved") && context.version < SHELVED_FROM {
        return Err(wrong_state(server, action, "vm_state", vm_state));
    }
    Ok(())
}

fn check_state(world: &World, server: &Instance, action: &str) -> Answer<()> {
    let state = state::server_state(server);
    if server.attrs.has(attr::LOCKED) && !world.attrs.has(attr::OVERRIDES_LOCKS) {
        Err(Fault::new(409, format!("Instance {} is locked", server.id)))
    } else if matches!(state.vm_state, "building" | "suspended" | "rescued" | "error") {
        Err(wrong_state(server, action, "vm_state", state.vm_state))
    } else if let Some(task) = state.task {
        Err(wrong_state(server, action, "task_state", task))
    } else {
        Ok(())
    }
}

fn check_not_mapped(world: &World, server: &Instance, volume: &Disk) -> Answer<()> {
    let mapped = volume.links.iter().filter(|link| state::is_mapped(world, link));
    let holders: Vec<&str> = mapped.map(|link| link.instance.as_str()).collect();
    if !volume.shareable && !holders.is_empty() {
        let (id, holders) = (&volume.id, holders.join(" "));
        Err(Fault::new(
            400,
            format!("Invalid volume: volume {id} is already attached to instances: {holders}"),
        ))
    } else if holders.contains(&server.id.as_str()) {
        Err(already_attached(&volume.id))
    } else {
        Ok(())
    }
}

fn already_attached(volume: &str) -> Fault {
    Fault::new(400, format!("Invalid volume: volume {volume} already attached"))
}

/// The host's part before it answers. Nova has no limit on disks unless the operator sets one.
fn name_device(world: &World, link: &Link) -> Answer<()> {
    let server =
        world.instance(&link.instance).ok_or_else(|| state::no_such_server(&link.instance))?;
    if server.link(&link.disk).is_some_and(|link| state::is_mapped(world, link)) {
        return Err(already_attached(&link.disk));
    }
    if server.power == Power::HostLost {
        return Err(Fault::unexpected("MessagingTimeout"));
    }
    let data_disks = server.links.iter().filter(|link| !link.boot).count();
    match server.attach_limit.filter(|limit| data_disks >= *limit) {
        Some(limit) => Err(Fault::new(
            403,
            format!(
                "The maximum allowed number of disk devices ({}) to attach to a single instance has been exceeded.",
                limit + 1
            ),
        )),
        None => Ok(()),
    }
}

/// Nova's last checks, and Cinder's as it makes the record.
fn reserve(world: &World, link: &Link, version: u32, request: &Request) -> Answer<()> {
    let (id, server) = (&link.disk, &link.instance);
    let volume = world.disk(id).ok_or_else(|| state::no_such_volume(id))?;
    // An offloaded server is in no zone, so it matches none.
    let placed = world.instance(server).filter(|server| !state::is_offloaded(server));
    let zone = placed.map_or("None", |server| server.zone.as_str());
    if world.attrs.has(attr::STRICT_ZONES) && volume.zone != zone {
        let reason =
            format!("Instance {server} and volume {id} are not in the same availability_zone.");
        return Err(Fault::new(
            400,
            format!("Invalid volume: {reason} Instance is in {zone}. Volume is in {}", volume.zone),
        ));
    }
    if volume.shareable && version < MULTIATTACH_FROM {
        return Err(Fault::new(
            400,
            "Multiattach volumes are only supported starting with compute API version 2.60.",
        ));
    }
    let records = state::records(world, volume);
    let reason = match state::volume_status(volume, &records) {
        "available" | "downloading" => return Ok(()),
        "in-use" if volume.shareable => return Ok(()),
        // A server may reserve a volume again, as it must to migrate.
        "in-use" | "reserved" if records.iter().any(|record| record.server == server) => {
            return Ok(());
        }
        status if status.contains("error") => format!(
            "Volume attachments can not be created if the volume is in an error state. The Volume {id} currently has a status of: {status} "
        ),
        status => {
            let allowed = if volume.shareable { "available or in-use" } else { "available" };
            format!(
                "Volume {id} status must be {allowed} or downloading to reserve, but the current status is {status}."
            )
        }
    };
    Err(from_cinder(&reason, request))
}

/// Cinder's refusal, as Nova passes it on.
fn from_cinder(reason: &str, request: &Request) -> Fault {
    let id = ids::request(request);
    Fault::new(
        400,
        format!("Invalid input received: Invalid volume: {reason} (HTTP 400) (Request-ID: {id})"),
    )
}
