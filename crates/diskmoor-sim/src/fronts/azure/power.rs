//! `powerOff` and `start`.

use super::refuse::{self, Refusal};
use super::route::VmName;
use super::write::writable;
use super::{Answer, attr, operation, render};
use crate::host::message::{Request, Response};
use crate::model::{NewOperation, Power, PowerChange, World};

/// Azure states no bound on its wait for a hung guest, so here a soft stop of one never ends.
pub(super) fn power_off(world: &mut World, request: &Request, name: &VmName) -> Answer {
    let vm = writable(world, name)?;
    let is_deallocated = match vm.power {
        Power::Suspended => true,
        Power::Stopped | Power::Stopping => !vm.attrs.has(attr::ALLOCATED),
        _ => false,
    };
    if is_deallocated {
        return Err(refuse::not_allowed(format!(
            "Operation 'powerOff' is not allowed on VM '{}' since the VM is either deallocated or \
             marked to be deallocated.",
            render::vm_name(&vm.id)
        )));
    }
    let is_hard =
        request.param("skipShutdown").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let change = if is_hard { PowerChange::Stop } else { PowerChange::SoftStop(None) };
    let (id, change) = (vm.id.clone(), Some(change).filter(|_| vm.power != Power::Stopped));
    let response = begin(world, request, &id, change)?;
    world.edit_instance(&id, |vm| vm.attrs.set(attr::ALLOCATED, ""));
    Ok(response)
}

pub(super) fn start(world: &mut World, request: &Request, name: &VmName) -> Answer {
    let vm = writable(world, name)?;
    let (id, change) =
        (vm.id.clone(), Some(PowerChange::Start).filter(|_| vm.power != Power::Running));
    begin(world, request, &id, change)
}

fn begin(world: &mut World, request: &Request, vm: &str, change: Option<PowerChange>) -> Answer {
    if ["content-length", "transfer-encoding"].iter().all(|name| request.header(name).is_none()) {
        return Err(Refusal::new(411, "LengthRequired", "The request must have a content length."));
    }
    operation::preempt(world, vm, "OperationPreempted");
    let id = world.begin(match change {
        Some(change) => NewOperation::power(vm, change),
        None => NewOperation::new(vm, Vec::new()),
    });
    Ok(operation::accepted(world, request, id, Response::empty(202)))
}
