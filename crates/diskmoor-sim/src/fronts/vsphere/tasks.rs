//! Tasks: the model's operations, and the power changes that are under way.

use std::time::Duration;

use super::fault::Fault;
use super::inventory::{self, Moref};
use super::value::Value;
use super::{VsphereFront, attr};
use crate::model::{Instance, Operation, OperationId, OperationState, Power, World};

/// The attribute of an operation that holds its `descriptionId`.
pub(super) const DESCRIPTION: &str = "description";
const RECENT: Duration = Duration::from_secs(600);
const MOST_RECENT: usize = 200;
const MOST_RECENT_ON_A_VM: usize = 10;

pub(super) enum Task<'a> {
    Operation(&'a Operation),
    Power(&'a str),
}

impl<'a> Task<'a> {
    pub(super) fn at(world: &'a World, id: &str) -> Option<Self> {
        let rest = id.strip_prefix("task-")?;
        match rest.parse() {
            Ok(number) => world
                .operation(OperationId(number))
                .filter(|op| is_recent(world, op))
                .map(Self::Operation),
            Err(_) => power_task(inventory::vm_at(world, rest)?).map(Self::Power),
        }
    }

    pub(super) fn property(&self, path: &str) -> Option<Value> {
        let (description, state) = match self {
            Self::Operation(operation) => (
                operation.attrs.get(DESCRIPTION).unwrap_or("VirtualMachine.reconfigure"),
                &operation.state,
            ),
            Self::Power(description) => (*description, &OperationState::Running),
        };
        let (word, error) = match state {
            OperationState::Queued => ("queued", None),
            OperationState::Running => ("running", None),
            OperationState::Succeeded => ("success", None),
            OperationState::Failed(failure) => ("error", Some(Fault::of_task(failure).localized())),
        };
        Some(match path {
            "info.descriptionId" => Value::text(description),
            "info.state" => Value::Typed("TaskInfoState", word.to_owned()),
            "info.error" => {
                error.map_or(Value::Unset, |xml| Value::Typed("LocalizedMethodFault", xml))
            }
            "info" => {
                let error = error.map(|xml| format!("<error>{xml}</error>")).unwrap_or_default();
                let info = format!(
                    "<descriptionId>{description}</descriptionId><state>{word}</state>\
                     <cancelled>false</cancelled><cancelable>false</cancelable>{error}"
                );
                Value::Typed("TaskInfo", info)
            }
            _ => return None,
        })
    }
}

pub(super) fn moref(id: OperationId) -> Moref {
    Moref::new("Task", format!("task-{}", id.0))
}

fn power_task(vm: &Instance) -> Option<&str> {
    match vm.power {
        Power::Starting => Some(vm.attrs.get(attr::STARTED_BY).unwrap_or("VirtualMachine.powerOn")),
        Power::Stopping => Some("VirtualMachine.powerOff"),
        _ => None,
    }
}

fn is_recent(world: &World, operation: &Operation) -> bool {
    operation.finished_at.is_none_or(|at| {
        !world.attrs.has(attr::FORGETS_TASKS) && at.elapsed().unwrap_or_default() < RECENT
    })
}

impl VsphereFront {
    pub(super) fn note_finished(&mut self, world: &World, id: OperationId) {
        let Some(operation) = world.operation(id) else { return };
        let own = self.finished_on.entry(operation.instance.clone()).or_default();
        for (list, most) in [(&mut self.finished, MOST_RECENT), (own, MOST_RECENT_ON_A_VM)] {
            list.push_back(id);
            list.drain(..list.len().saturating_sub(most));
        }
    }

    pub(super) fn recent_tasks(&self, world: &World) -> Vec<Moref> {
        listed(world, self.finished.iter(), world.unfinished())
    }

    pub(super) fn recent_tasks_on(&self, world: &World, vm: &Instance) -> Vec<Moref> {
        let finished = self.finished_on.get(&vm.id).into_iter().flatten();
        let mut tasks = listed(world, finished, world.unfinished_on(&vm.id));
        tasks.extend(
            power_task(vm)
                .map(|_| Moref::new("Task", format!("task-{}", inventory::vm_reference(vm)))),
        );
        tasks
    }
}

fn listed<'a>(
    world: &'a World,
    finished: impl Iterator<Item = &'a OperationId>,
    unfinished: impl Iterator<Item = &'a Operation>,
) -> Vec<Moref> {
    let all = finished.filter_map(|id| world.operation(*id)).chain(unfinished);
    all.filter(|operation| is_recent(world, operation))
        .map(|operation| moref(operation.id))
        .collect()
}
