//! StopInstances and StartInstances.

use super::error::ApiError;
use super::modify::find_instance;
use super::params::{Params, check_instance_id};
use super::{attr, render};
use crate::model::{Instance, NewOperation, Power, PowerChange, World};

/// AWS states no bound on its wait for a hung guest, so here a soft stop of one never ends.
pub(super) fn stop(world: &mut World, params: &Params) -> Result<String, ApiError> {
    params.allow_only(&["InstanceId", "SkipOsShutdown", "Force"])?;
    let is_hard = params.flag("SkipOsShutdown")? || params.flag("Force")?;
    let change = if is_hard { PowerChange::Stop } else { PowerChange::SoftStop(None) };
    change_power(world, params, change, |instance, state| {
        let id = &instance.id;
        if instance.attrs.has(attr::STOP_PROTECTED) {
            let message = format!(
                "The instance '{id}' may not be stopped. Modify its 'disableApiStop' instance \
                 attribute and try again."
            );
            return Err(ApiError::client("OperationNotPermitted", message));
        }
        if instance.attrs.has(attr::ONE_TIME_SPOT) {
            let message = format!(
                "You can't stop the Spot Instance '{id}' because it is associated with a one-time \
                 Spot Instance request."
            );
            return Err(ApiError::client("UnsupportedOperation", message));
        }
        match state {
            "running" => Ok(true),
            "stopping" | "stopped" => Ok(false),
            _ => Err(wrong_state(id, "stopped")),
        }
    })
}

pub(super) fn start(world: &mut World, params: &Params) -> Result<String, ApiError> {
    params.allow_only(&["InstanceId"])?;
    change_power(world, params, PowerChange::Start, |instance, state| match state {
        "stopped" => Ok(true),
        "pending" | "running" => Ok(false),
        _ => Err(wrong_state(&instance.id, "started")),
    })
}

/// `check` says whether an instance in a given state needs the change. One refusal fails them all.
fn change_power(
    world: &mut World,
    params: &Params,
    change: PowerChange,
    check: impl Fn(&Instance, &str) -> Result<bool, ApiError>,
) -> Result<String, ApiError> {
    params.required("InstanceId.1")?;
    let mut named = Vec::new();
    for id in params.list("InstanceId") {
        let (instance, state) = find_instance(world, check_instance_id(id)?)?;
        named.push((id, state.to_owned(), check(instance, state)?));
    }
    let mut items = String::new();
    for (id, before, is_needed) in named {
        if is_needed {
            world.begin(NewOperation::power(id, change));
            world.edit_instance(id, |instance| {
                if instance.power == Power::HostLost {
                    instance.attrs.set(attr::STATE, "stopping");
                }
            });
        }
        let now = world.instance(id).map_or("terminated", render::instance_state);
        let state =
            |name: &str| format!("<code>{}</code><name>{name}</name>", render::state_code(name));
        items += &format!(
            "<item><instanceId>{id}</instanceId><currentState>{}</currentState>\
             <previousState>{}</previousState></item>",
            state(now),
            state(&before)
        );
    }
    Ok(format!("<instancesSet>{items}</instancesSet>"))
}

fn wrong_state(id: &str, done: &str) -> ApiError {
    let message = format!("The instance '{id}' is not in a state from which it can be {done}.");
    ApiError::client("IncorrectInstanceState", message)
}
