//! Tasks.

use diskmoor_core::{Error, ErrorKind, Result};

use crate::{
    error::Fault,
    soap::{Object, Ref},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TaskState {
    /// Queued, running, or in a state that is new to us.
    Unfinished,
    Succeeded,
    Failed,
}

impl TaskState {
    pub(crate) fn of(text: &str) -> Self {
        match text {
            "success" => Self::Succeeded,
            "error" => Self::Failed,
            _ => Self::Unfinished,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub(crate) reference: Ref,
    pub(crate) state: TaskState,
    /// The end of its `descriptionId`, in lower case: `reconfigure`, `poweron`.
    action: String,
    fault: Option<Fault>,
}

impl Task {
    /// The properties that say how a task ended.
    pub(crate) const OUTCOME: &[&str] = &["info.state", "info.error"];
    /// The properties that say what a task is doing.
    pub(crate) const ACTIVITY: &[&str] = &["info.state", "info.descriptionId"];

    pub(crate) fn read(object: &Object<'_>) -> Result<Self> {
        let description = object.text("info.descriptionId").unwrap_or_default();
        Ok(Self {
            reference: object.reference.clone(),
            state: TaskState::of(object.text("info.state").unwrap_or_default()),
            action: description.rsplit('.').next().unwrap_or_default().to_lowercase(),
            fault: object.get("info.error").map(Fault::localized),
        })
    }

    pub(crate) fn succeeded(reference: Ref) -> Self {
        Self { reference, state: TaskState::Succeeded, action: String::new(), fault: None }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state == TaskState::Unfinished
    }

    pub(crate) fn changes_disks(&self) -> bool {
        matches!(&*self.action, "reconfigure" | "reconfigvm" | "attachdisk" | "detachdisk")
    }

    pub(crate) fn powers_on(&self) -> bool {
        matches!(&*self.action, "poweron" | "executevmpoweronlro" | "reset")
    }

    pub(crate) fn powers_off(&self) -> bool {
        self.action == "poweroff"
    }

    /// Why it failed.
    pub(crate) fn error(&self) -> Error {
        let unexplained = || Error::new(ErrorKind::Other, "the task failed and gave no reason");
        let error = self.fault.as_ref().map_or_else(unexplained, Fault::error);
        error.with_request_id(&self.reference.id)
    }
}
