//! Long-running operations: accepting, preempting, polling and failing them.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::{Answer, LOCATION, SUBSCRIPTION, attr, refuse, render};
use crate::host::message::{Request, Response};
use crate::model::{
    Change, Failure, Link, NewOperation, Operation, OperationId, OperationState, Phase, World,
};

const NAME_START: &str = "09e4a710-0000-4000-8000-";
/// Stands for the signature, with characters that a client must not escape again or unescape.
const SIGNATURE: &str = "c=MII%2Bsim%3D&s=sim-_signature&h=sim";

fn name_of(id: OperationId) -> String {
    format!("{NAME_START}{:012x}", id.0)
}

/// Begins a write. It takes over the VM's goal, so earlier operations end as cancelled while their
/// changes go on.
pub(super) fn begin(world: &mut World, vm: &str, changes: Vec<Change>) -> OperationId {
    let forces = changes.iter().any(|change| matches!(change, Change::Detach { force: true, .. }));
    let code = if forces { "DataDisksForceDetached" } else { "OperationPreempted" };
    preempt(world, vm, code);
    for change in &changes {
        if let Change::Detach { disk, force } = change {
            world.edit_link(vm, disk, |link| match force {
                true => link.attrs.set(attr::FORCED, ""),
                false => link.attrs.remove(attr::FORCED),
            });
        }
    }
    world.edit_instance(vm, |_| ());
    let operation = NewOperation::new(vm, changes);
    if world.instance(vm).is_some_and(|vm| vm.attrs.has(attr::AGENT_DEAD)) {
        world.edit_instance(vm, |vm| vm.attrs.set(attr::AWAITS_AGENT, ""));
        return world.begin(operation.attr(attr::AWAITS_AGENT, ""));
    }
    world.begin(operation)
}

/// Makes the VM's unfinished operations end as cancelled, with the error `code`.
pub(super) fn preempt(world: &mut World, vm: &str, code: &str) {
    for earlier in world.unfinished_on(vm).map(|operation| operation.id).collect::<Vec<_>>() {
        if let Some(attrs) = world.operation_attrs(earlier) {
            attrs.set(attr::CANCELED, code);
        }
    }
}

/// Adds the headers of an accepted write to `response`.
pub(super) fn accepted(
    world: &World,
    request: &Request,
    id: OperationId,
    response: Response,
) -> Response {
    let url = format!(
        "{}/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/locations/{LOCATION}/operations/{}\
         ?api-version={}&{SIGNATURE}",
        request.link_origin,
        name_of(id),
        request.param("api-version").unwrap_or_default(),
    );
    let response = match world.attrs.get(attr::MONITOR) {
        Some("none") => response,
        Some("location") => Response::empty(202).header("location", format!("{url}&monitor=true")),
        _ => response.header("azure-asyncoperation", url),
    };
    with_advice(world, response).header("x-ms-request-id", name_of(id))
}

fn with_advice(world: &World, response: Response) -> Response {
    let seconds = world.attrs.get(attr::RETRY_AFTER);
    seconds.into_iter().fold(response, |response, seconds| response.header("retry-after", seconds))
}

pub(super) fn status(world: &World, request: &Request, name: &str) -> Answer {
    if !request.query.contains(SIGNATURE) {
        return Err(refuse::bad_request("The signature of the operation's URL is not valid."));
    }
    let id = name.strip_prefix(NAME_START).and_then(|hex| u64::from_str_radix(hex, 16).ok());
    let operation =
        id.and_then(|id| world.operation(OperationId(id))).ok_or_else(refuse::no_entity)?;
    let (status, error) = outcome(operation);
    let is_pending = status == "InProgress";
    let response = if request.param("monitor").is_some() {
        match error {
            Some(error) => Response::json(409, &json!({"error": error})),
            None => Response::empty(if is_pending { 202 } else { 200 }),
        }
    } else {
        let mut body =
            json!({"name": name, "status": status, "startTime": time(operation.accepted_at)});
        if !is_pending {
            body["endTime"] = time(operation.finished_at.unwrap_or_else(SystemTime::now)).into();
        }
        if let Some(error) = error {
            body["error"] = error;
        }
        render::json(&body)
    };
    Ok(if is_pending { with_advice(world, response) } else { response })
}

fn outcome(operation: &Operation) -> (&'static str, Option<Value>) {
    let error = |code: &str, message: &str| Some(json!({"code": code, "message": message}));
    let overtaken = "Operation execution has been preempted by a more recent operation.";
    match (operation.attrs.get(attr::CANCELED), &operation.state) {
        (Some(code), _) => ("Canceled", error(code, overtaken)),
        (_, OperationState::Queued | OperationState::Running) => ("InProgress", None),
        (_, OperationState::Succeeded) if operation.attrs.has(attr::AWAITS_AGENT) => {
            ("InProgress", None)
        }
        (_, OperationState::Succeeded) => ("Succeeded", None),
        (_, OperationState::Failed(Failure::Superseded | Failure::InstanceDeleted)) => {
            ("Canceled", error("OperationPreempted", overtaken))
        }
        (_, OperationState::Failed(failure)) => {
            let (code, message) = code_and_message(failure);
            ("Failed", error(code, message))
        }
    }
}

fn code_and_message(failure: &Failure) -> (&str, &str) {
    match failure {
        Failure::Cloud { code, message } => (code, message),
        _ => ("InternalDiskManagementError", "An internal disk management error occurred."),
    }
}

fn time(at: SystemTime) -> String {
    jiff::Timestamp::try_from(at).unwrap_or_default().to_string().replace('Z', "+00:00")
}

/// A failure marks the VM until a write succeeds, and may leave the goal in its list.
pub(super) fn finished(world: &mut World, id: OperationId) {
    let Some(Operation { instance, changes, state, .. }) = world.operation(id).cloned() else {
        return;
    };
    match state {
        OperationState::Succeeded => {
            world.edit_instance(&instance, |vm| vm.attrs.remove(attr::LAST_WRITE_FAILED));
            return;
        }
        OperationState::Failed(failure @ (Failure::Injected | Failure::Cloud { .. })) => {
            let (code, message) = code_and_message(&failure);
            world.edit_instance(&instance, |vm| {
                vm.attrs.set(attr::LAST_WRITE_FAILED, code);
                vm.attrs.set(attr::FAILURE_MESSAGE, message);
            });
        }
        _ => return,
    }
    if !world.attrs.has(attr::FAILURES_LINGER) || world.instance(&instance).is_none() {
        return;
    }
    for change in changes {
        match change {
            Change::Attach(link) => {
                world.put_link(Link { phase: Phase::Attaching, operation: None, ..link });
            }
            Change::Detach { disk, .. } => {
                world.edit_link(&instance, &disk, |link| link.phase = Phase::Detaching);
            }
        }
    }
}
