//! `instances.stop` and `instances.start`.

use std::time::Duration;

use super::{Outcome, attr, refuse};
use crate::host::message::Request;
use crate::model::{Instance, NewOperation, Power, PowerChange};

/// The attribute of an operation that holds its type, if its changes do not show that.
pub(super) const TYPE: &str = "type";

/// A stop of a VM that is off, like a start of one that runs, succeeds and does nothing.
pub(super) fn stop(instance: &Instance, request: &Request) -> Outcome<NewOperation> {
    if instance.attrs.has(attr::LOCAL_SSD) && request.param("discardLocalSsd").is_none() {
        let message = "VM has a Local SSD attached but an undefined value for `discard-local-ssd`.";
        return Err(refuse::with_reason(400, "badRequest", message));
    }
    let wait = Duration::from_secs(if instance.attrs.has(attr::SPOT) { 30 } else { 120 });
    let change = match instance.attrs.has(attr::SKIPS_SHUTDOWN) {
        true => PowerChange::Stop,
        false => PowerChange::SoftStop(Some(wait)),
    };
    Ok(operation(instance, Some(change).filter(|_| instance.power != Power::Stopped), "stop"))
}

pub(super) fn start(instance: &Instance) -> Outcome<NewOperation> {
    match instance.power {
        Power::Stopped => Ok(operation(instance, Some(PowerChange::Start), "start")),
        Power::Running | Power::Starting => Ok(operation(instance, None, "start")),
        _ => {
            let message = format!("The resource '{}' is not ready", instance.id);
            Err(refuse::with_reason(400, "resourceNotReady", &message))
        }
    }
}

fn operation(instance: &Instance, change: Option<PowerChange>, kind: &str) -> NewOperation {
    let operation = match change {
        Some(change) => NewOperation::power(&instance.id, change),
        None => NewOperation::new(&instance.id, Vec::new()),
    };
    operation.attr(TYPE, kind)
}
