//! Powering a VM off and on.
//!
//! vCenter refuses a power-off while the VM is busy with another task, and it is then tried again.
//! `TerminateVM` would not wait, but killing the VM in the middle of a snapshot or a migration
//! risks its disks.

use std::sync::Arc;

use diskmoor_core::Result;
use diskmoor_engine::{PowerGoal, Progress};

use crate::{
    client::returned_reference,
    error::unavailable,
    inventory::{Instance, Vcenter},
    soap::{Ref, Request},
    wire::TaskState,
};

/// A power task of ours.
#[derive(Debug)]
pub(crate) struct PowerTask {
    vcenter: Arc<Vcenter>,
    task: Ref,
    was_connected: bool,
}

/// A VM that shows as off on a connected host, and is not believed to be, would refuse a power-off.
pub(crate) fn admit(instance: &Instance) -> Result<()> {
    let vm = &instance.vm;
    if vm.failing_over || instance.disputed {
        return Err(unavailable(format!(
            "the power of {} is in doubt, as during an HA restart",
            vm.label
        )));
    }
    Ok(())
}

impl PowerTask {
    pub(crate) async fn send(instance: &Instance, goal: PowerGoal) -> Result<Self> {
        let method = if goal.is_off() { "PowerOffVM_Task" } else { "PowerOnVM_Task" };
        let request = Request::new(method, &instance.vm.reference, |_| {});
        let task = instance.vcenter.client.write(&request, returned_reference).await?;
        Ok(Self {
            vcenter: Arc::clone(&instance.vcenter),
            task,
            was_connected: instance.vm.is_connected(),
        })
    }

    pub(crate) async fn poll(&self) -> Result<Progress> {
        Ok(match self.vcenter.tasks.wait(&self.task).await? {
            Some(task) if task.state == TaskState::Unfinished => Progress::Pending,
            Some(task) if task.state == TaskState::Failed => match task.error() {
                // vCenter holds that the VM is there already, and its host cannot confirm that.
                error if !self.was_connected && error.cloud_code() == Some("InvalidPowerState") => {
                    Progress::Failed(error.with_may_have_happened(true))
                }
                error => Progress::Failed(error),
            },
            _ => Progress::Ended,
        })
    }
}
