//! What a caller wants of a disk, or of an instance's power.

use diskmoor_core::{
    AttachOptions, AttachState, DetachOptions, Error, ErrorKind, PowerState, Result,
};

/// What a caller wants of a disk. The timeouts inside are always `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Goal {
    /// On the instance.
    Attach(AttachOptions),
    /// Off it.
    Detach(DetachOptions),
}

impl Goal {
    /// Whether this is an attach.
    pub fn is_attach(&self) -> bool {
        matches!(self, Self::Attach(_))
    }

    /// Whether this is a forced detach.
    pub fn is_forced(&self) -> bool {
        matches!(self, Self::Detach(options) if options.force)
    }

    /// The state of a disk on its way to this goal.
    pub(crate) fn state_under_way(&self) -> AttachState {
        if self.is_attach() { AttachState::Attaching } else { AttachState::Detaching }
    }
}

/// What a caller wants of an instance's power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerGoal {
    /// Stopped.
    Off {
        /// Whether the caller accepts that the stop erases local disks.
        discard_local_data: bool,
    },
    /// Running.
    On,
}

impl PowerGoal {
    /// Whether this is a power-off.
    pub fn is_off(self) -> bool {
        self != Self::On
    }

    /// Refuses a stop that would erase `what`, unless the caller accepts that.
    pub fn check_erasing(self, what: &str) -> Result<()> {
        if self != (Self::Off { discard_local_data: false }) {
            return Ok(());
        }
        let text =
            format!("a stop would erase {what}, and discarding local data was not asked for");
        Err(Error::new(ErrorKind::Conflict, text))
    }

    /// The power of an instance on its way to this goal.
    pub(crate) fn state_under_way(self) -> PowerState {
        if self.is_off() { PowerState::Stopping } else { PowerState::Starting }
    }
}
