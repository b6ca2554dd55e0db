//! How the cloud in memory accepts a stop or a start.

use diskmoor_core::{ErrorKind, InstanceId, PowerState, Result};
use tokio::time::Instant;

use super::{
    PowerWrite,
    world::{OutcomeSlot, PowerOperation, WRITES_KEPT, World, refusal},
};
use crate::Fault;

impl World {
    /// A stop takes a detach's time, and a start an attach's. An instance whose power is unknown is
    /// on a lost host, where neither ends.
    pub(super) fn begin_power(&mut self, id: &InstanceId, is_stop: bool) -> Result<OutcomeSlot> {
        let (during, goal, time) = match is_stop {
            true => (PowerState::Stopping, PowerState::Stopped, self.settings.detach_time),
            false => (PowerState::Starting, PowerState::Running, self.settings.attach_time),
        };
        let (fails, number) = (self.has(Fault::FailOperations), self.next_number());
        let instance = self.instance(id)?;
        if is_stop && instance.machine.is_unstoppable {
            return Err(refusal(
                ErrorKind::Unsupported,
                "StopProtected",
                format!("{id} cannot be stopped"),
            ));
        }
        let (before, outcome) = (instance.power, OutcomeSlot::default());
        if before != PowerState::Unknown {
            instance.power = during;
            let after = if fails { before } else { goal };
            let operation = PowerOperation {
                instance: id.clone(),
                during,
                after,
                fails,
                outcome: outcome.clone(),
            };
            self.power_operations.insert((Instant::now() + time, number), operation);
        }
        if self.power_writes.len() == WRITES_KEPT {
            self.power_writes.pop_front();
        }
        self.power_writes.push_back(PowerWrite {
            at: Instant::now(),
            instance: id.clone(),
            state: during,
        });
        Ok(outcome)
    }
}
