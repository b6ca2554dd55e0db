//! `attachDisk` and `detachDisk`: what is refused at once, and what only inside the operation.

use std::collections::{BTreeMap, VecDeque};

use serde::Deserialize;
use uuid::Uuid;

use super::ids::{self, REQUEST_ID, TARGET_ID, is_regional, region_of};
use super::route::{Action, Route};
use super::{Outcome, attr, create, power, refuse, render};
use crate::host::message::Request;
use crate::model::{
    Change, Disk, Failure, Instance, Link, NewOperation, Operation, OperationId, Power, World,
};

/// Attributes of an operation.
const DEVICE_NAME: &str = "device_name";
const FORCE: &str = "force";

const LONGEST_QUEUE: usize = 32;
/// For each project, region and type of operation.
const MOST_IN_FLIGHT: usize = 500;
/// The boot disk counts.
const MOST_DISKS: usize = 128;

/// The operation that each `requestId` started, for as long as the world remembers it.
#[derive(Debug, Default)]
pub(super) struct RequestIds {
    operations: BTreeMap<Uuid, OperationId>,
    oldest_first: VecDeque<Uuid>,
}

impl RequestIds {
    fn forget_old(&mut self, world: &World) {
        while let Some(oldest) = self.oldest_first.front()
            && self.operations.get(oldest).is_none_or(|id| world.operation(*id).is_none())
        {
            self.operations.remove(oldest);
            self.oldest_first.pop_front();
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachedDisk {
    source: Option<String>,
    device_name: Option<String>,
    #[serde(default)]
    mode: Mode,
    #[serde(default)]
    auto_delete: bool,
    #[serde(default)]
    boot: bool,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Mode {
    #[default]
    ReadWrite,
    ReadOnly,
}

/// Begins the operation, or gives the earlier one with the same `requestId`, whatever that did.
pub(super) fn accept(
    known: &mut RequestIds,
    world: &mut World,
    route: &Route,
    request: &Request,
) -> Outcome<OperationId> {
    let request_id = request.param("requestId").map(|text| match Uuid::try_parse(&text) {
        Ok(id) if !id.is_nil() && text.len() == 36 => Ok(id),
        _ => Err(refuse::invalid("requestId", &text, "Must be a UUID other than zero.")),
    });
    let request_id = request_id.transpose()?;
    known.forget_old(world);
    let earlier = request_id.and_then(|id| world.operation(*known.operations.get(&id)?));
    if let Some(earlier) = earlier {
        return Ok(earlier.id);
    }

    let instance = route.instance(world)?;
    let (mut operation, kind) = match route.action {
        Action::Attach => (attach(world, route, instance, request)?.queued(), "attachDisk"),
        Action::Stop => (power::stop(instance, request)?, "stop"),
        Action::Start => (power::start(instance)?, "start"),
        _ => (detach(world, instance, request)?.queued(), "detachDisk"),
    };
    operation = operation.attr(TARGET_ID, ids::instance_number(instance).to_string());
    if world.unfinished_on(&instance.id).count() >= LONGEST_QUEUE {
        return Err(refuse::full_queue());
    }
    let region = format!("projects/{}/zones/{}-", route.project, region_of(&route.location));
    let alike =
        |op: &&Operation| op.instance.starts_with(&region) && render::operation_type(op) == kind;
    if world.quotas.enabled && world.unfinished().filter(alike).count() >= MOST_IN_FLIGHT {
        return Err(refuse::too_many_operations());
    }

    if let Some(request_id) = request_id {
        operation = operation.attr(REQUEST_ID, request_id.to_string());
    }
    let id = world.begin(operation);
    if let Some(request_id) = request_id {
        known.operations.insert(request_id, id);
        known.oldest_first.push_back(request_id);
    }
    Ok(id)
}

fn attach(
    world: &World,
    route: &Route,
    instance: &Instance,
    request: &Request,
) -> Outcome<NewOperation> {
    let body: AttachedDisk = serde_json::from_slice(&request.body).map_err(|error| {
        refuse::with_reason(400, "parseError", &format!("Invalid JSON payload received. {error}"))
    })?;
    let source = body.source.ok_or_else(|| refuse::required("resource.source"))?;
    let invalid = |why| refuse::invalid("resource.source", &source, why);
    let disk_route = Route::of_source(&source).ok_or_else(|| invalid("The URL is malformed."))?;
    let disk_route = disk_route.located(world)?;
    let disk = disk_route.disk(world)?;
    if disk_route.project != route.project {
        return Err(invalid("The disk must be in the same project as the instance."));
    }
    if !create::zones_of(disk).any(|zone| zone == instance.zone) {
        return Err(invalid("The disk must be in the same zone as the instance."));
    }
    // The body has a field of this name too, which has no effect.
    let force = request.param("forceAttach").as_deref() == Some("true");
    if force && (!is_regional(&disk.id) || disk.shareable) {
        let why = "Only a regional disk with one writer can be attached by force.";
        return Err(refuse::invalid("forceAttach", "true", why));
    }

    let slot = body.device_name.unwrap_or_else(|| {
        let mut names = (0..=instance.links.len()).map(|n| format!("persistent-disk-{n}"));
        names.find(|name| instance.link_in(name).is_none()).unwrap_or_default()
    });
    let link = Link {
        read_only: body.mode == Mode::ReadOnly,
        boot: body.boot,
        delete_with_instance: body.auto_delete,
        ..Link::new(&instance.id, &disk.id, slot)
    };
    let operation = NewOperation::new(&instance.id, vec![Change::Attach(link)]);
    Ok(if force { operation.attr(FORCE, "") } else { operation })
}

fn detach(world: &World, instance: &Instance, request: &Request) -> Outcome<NewOperation> {
    let name = request.param("deviceName").ok_or_else(|| refuse::required("deviceName"))?;
    let queued = world.unfinished_on(&instance.id).flat_map(|op| &op.changes);
    let mut coming = queued.filter_map(|change| match change {
        Change::Attach(link) => Some(link),
        Change::Detach { .. } => None,
    });
    let link = instance.link_in(&name).or_else(|| coming.find(|link| link.slot == name));
    if link.is_some_and(|link| link.boot) && instance.power != Power::Stopped {
        let message = "To detach the boot disk, the instance must be in TERMINATED state.";
        return Err(refuse::with_reason(400, "invalidResourceUsage", message));
    }
    let changes = link.map(|link| Change::detach(&link.disk)).into_iter().collect();
    Ok(NewOperation::new(&instance.id, changes).attr(DEVICE_NAME, name))
}

/// Whether an operation whose turn has come can go ahead.
pub(super) fn check_start(world: &mut World, id: OperationId) -> Result<(), Failure> {
    let Some(operation) = world.operation(id).cloned() else { return Ok(()) };
    let Some(Change::Attach(link)) = operation.changes.first() else {
        return check_detach(world, &operation);
    };
    if operation.attrs.has(FORCE) {
        let holders = world.disk(&link.disk).map(|disk| disk.links.clone()).unwrap_or_default();
        for holder in holders.iter().filter(|holder| holder.instance != link.instance) {
            world.remove_link(&holder.instance, &link.disk);
        }
        world.record.forced.insert(link.disk.clone());
    }
    check_attach(world, link)
}

fn check_detach(world: &World, operation: &Operation) -> Result<(), Failure> {
    let Some(name) = operation.attrs.get(DEVICE_NAME) else { return Ok(()) };
    let link = operation.changes.first().and_then(|c| world.link(&operation.instance, c.disk()));
    match link.filter(|link| link.slot == name).and_then(|link| world.disk(&link.disk)) {
        Some(disk) => check_ready(disk),
        None => {
            let message = format!("No attached disk found with device name '{name}'");
            Err(Failure::cloud("INVALID_USAGE", message))
        }
    }
}

fn check_attach(world: &World, link: &Link) -> Result<(), Failure> {
    let missing = |id| Failure::cloud("RESOURCE_NOT_FOUND", refuse::not_found_text(id));
    let instance = world.instance(&link.instance).ok_or_else(|| missing(&link.instance))?;
    let disk = world.disk(&link.disk).ok_or_else(|| missing(&link.disk))?;
    check_ready(disk)?;

    let kind = create::type_of(disk);
    let (suits, most_holders) = match (create::access_mode_of(disk), link.read_only) {
        (Some("READ_ONLY_MANY"), read_only) => (read_only, 2500),
        (Some("READ_WRITE_MANY"), read_only) => (!read_only, 8),
        (Some(_), _) => (true, 1),
        (None, true) => (true, if kind == "pd-ssd" { 100 } else { 10 }),
        (None, false) => (true, if disk.shareable { 2 } else { 1 }),
    };
    if !suits {
        let message = format!("The attach mode does not suit the access mode of this {kind} disk.");
        return Err(Failure::cloud("UNSUPPORTED_OPERATION", message));
    }
    // The instance that is asking gets the same answer as any other.
    let clashes = |held: &Link| most_holders == 1 || held.read_only != link.read_only;
    let holder = disk.link(&instance.id);
    if let Some(held) = holder.or(disk.links.iter().map(AsRef::as_ref).find(|held| clashes(held))) {
        let message =
            format!("The disk resource '{}' is already being used by '{}'", disk.id, held.instance);
        return Err(Failure::cloud("RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", message));
    }
    if instance.link_in(&link.slot).is_some() {
        let message = format!("The device name '{}' is already in use.", link.slot);
        return Err(Failure::cloud("INVALID_USAGE", message));
    }
    let exceeded = |limit: &str, id: &str, most: usize| {
        let message = format!("Exceeded limit '{limit}' on resource '{id}'. Limit: {most}.0");
        Err(Failure::cloud("LIMIT_EXCEEDED", message))
    };
    let most_data_disks = instance.attach_limit.unwrap_or(MOST_DISKS - 1);
    if instance.links.iter().filter(|held| !held.boot).count() >= most_data_disks {
        return exceeded("maximum_persistent_disks", &instance.id, most_data_disks + 1);
    }
    if disk.links.len() >= most_holders {
        return exceeded("maximum_attachments", &disk.id, most_holders);
    }
    Ok(())
}

fn check_ready(disk: &Disk) -> Result<(), Failure> {
    if disk.attrs.get(attr::STATUS).is_none_or(|status| status == "READY") {
        return Ok(());
    }
    Err(Failure::cloud("RESOURCE_NOT_READY", format!("The resource '{}' is not ready", disk.id)))
}
