//! `PowerOffVM_Task` and `PowerOnVM_Task`. As with other tasks, it is the task that fails, and not
//! the call.

use super::fault::{Fault, require};
use super::schema::Arg;
use super::{inventory, tasks};
use crate::model::{Failure, Instance, NewOperation, Power, PowerChange, World};

pub(super) fn begin_task(world: &mut World, call: Arg<'_>) -> Result<String, Fault> {
    let this = call.moref("_this");
    let vm = inventory::vm_at(world, &this.id).ok_or_else(|| Fault::no_object(&this))?;
    let (change, privilege, description) = match call.name() {
        "PowerOffVM_Task" => (PowerChange::Stop, "PowerOff", "VirtualMachine.powerOff"),
        _ => (PowerChange::Start, "PowerOn", "VirtualMachine.powerOn"),
    };
    require(world, &format!("VirtualMachine.Interact.{privilege}"))?;
    let refusal = check(world, vm, change).err();
    let operation = match refusal {
        None => NewOperation::power(&vm.id, change),
        Some(_) => NewOperation::new(&vm.id, Vec::new()),
    };
    let id = world.begin(operation.attr(tasks::DESCRIPTION, description));
    if let Some(failure) = refusal {
        world.finish(id, Err(failure));
    }
    Ok(tasks::moref(id).xml("returnval"))
}

fn check(world: &World, vm: &Instance, change: PowerChange) -> Result<(), Failure> {
    let is_busy = world.unfinished_on(&vm.id).next().is_some()
        || matches!(vm.power, Power::Starting | Power::Stopping);
    let goal = if change.is_stop() { "poweredOff" } else { "poweredOn" };
    let (code, text) = match inventory::connection(vm) {
        "disconnected" => (
            "HostNotConnected",
            "Unable to communicate with the remote host, since it is disconnected.",
        ),
        "connected" if is_busy => ("TaskInProgress", "Another task is already in progress."),
        "connected" if inventory::power_state(vm) == goal => (
            "InvalidPowerState",
            "The attempted operation cannot be performed in the current state.",
        ),
        "connected" => return Ok(()),
        _ => ("InvalidState", "The operation is not allowed in the current state."),
    };
    Err(Failure::cloud(code, text))
}
