//! The server actions `os-stop` and `os-start`.

use std::time::Duration;

use serde_json::{Map, Value};

use super::changes::wrong_state;
use super::reply::{Answer, Fault};
use super::{Context, attr, state};
use crate::host::message::Response;
use crate::model::{NewOperation, Power, PowerChange, World};

/// Nova's default `shutdown_timeout`.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(60);

/// Nova does not check the host. On a lost one the call is accepted, and the task never ends.
pub(super) fn act(world: &mut World, context: &Context<'_>, id: &str) -> Answer {
    let body: Map<String, Value> = serde_json::from_slice(&context.request.body)
        .map_err(|_| Fault::new(400, "Malformed request body"))?;
    let (change, verb, from): (_, _, &[&str]) = match body.keys().next().map(String::as_str) {
        Some("os-stop") => {
            (PowerChange::SoftStop(Some(SHUTDOWN_TIMEOUT)), "stop", &["active", "error"])
        }
        Some("os-start") => (PowerChange::Start, "start", &["stopped"]),
        other => {
            return Err(Fault::new(
                400,
                format!("There is no such action: {}", other.unwrap_or_default()),
            ));
        }
    };
    let server = state::reachable_server(world, context, id)?;
    let state = state::server_state(server);
    if server.attrs.has(attr::LOCKED) && !world.attrs.has(attr::OVERRIDES_LOCKS) {
        return Err(Fault::new(409, format!("Instance {} is locked", server.id)));
    } else if !from.contains(&state.vm_state) {
        return Err(wrong_state(server, verb, "vm_state", state.vm_state));
    } else if let Some(task) = state.task {
        return Err(wrong_state(server, verb, "task_state", task));
    }
    let id = server.id.clone();
    world.begin(NewOperation::power(&id, change));
    world.edit_instance(&id, |server| {
        server.attrs.remove(attr::STATUS);
        if server.power == Power::HostLost {
            server.attrs.set(attr::TASK, "powering-off");
        }
    });
    Ok(Response::empty(202))
}
