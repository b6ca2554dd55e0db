//! Stops and starts, which are operations with no changes to links.

use super::{Event, Power, PowerChange, World};

impl World {
    /// Makes the instance's guest ignore a request to shut down, until its next start.
    pub fn hang_guest(&mut self, id: &str) {
        self.edit_instance(id, |instance| instance.guest_hangs = true);
    }

    /// Puts a new running machine in the instance's place, with the same name and disks.
    pub fn replace_machine(&mut self, id: &str) {
        self.edit_instance(id, |instance| instance.generation += 1);
        self.record.note(|| Event::InstanceDeleted(id.to_owned()));
        self.set_power(id, Power::Running);
    }

    /// Shows `change` as under way, and gives the power to go back to if it fails.
    pub(super) fn begin_power(&mut self, id: &str, change: PowerChange) -> Option<Power> {
        let before = self.instance(id)?.power;
        if before != Power::HostLost {
            self.set_power(id, if change.is_stop() { Power::Stopping } else { Power::Starting });
        }
        Some(before)
    }

    /// Ends `change`, unless something else has set the power meanwhile.
    pub(super) fn end_power(&mut self, id: &str, change: PowerChange, undo: Option<Power>) {
        let (during, after) = match change {
            PowerChange::Start => (Power::Starting, Power::Running),
            _ => (Power::Stopping, Power::Stopped),
        };
        if self.instance(id).is_some_and(|instance| instance.power == during) {
            self.set_power(id, undo.unwrap_or(after));
        }
    }
}
