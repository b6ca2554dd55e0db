//! Stops and starts in the cloud in memory.

use diskmoor_core::{ErrorKind, InstanceId, PowerState, Result};
use diskmoor_engine::Progress;
use tokio::time::Instant;

use super::world::{Ticket, WRITES_KEPT, World, refusal};
use crate::Fault;

/// A stop or a start that the cloud has accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PowerWrite {
    /// When it arrived.
    pub at: Instant,
    /// The instance that it named.
    pub instance: InstanceId,
    /// [`Stopping`](PowerState::Stopping) or [`Starting`](PowerState::Starting).
    pub state: PowerState,
}

/// What matters about an instance only to a stop.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Machine {
    /// It differs between two machines that have had the same ID.
    pub(super) serial: u64,
    pub(super) has_local_disk: bool,
    pub(super) is_unstoppable: bool,
}

/// A stop or a start under way.
#[derive(Debug)]
pub(super) struct PowerOperation {
    instance: InstanceId,
    during: PowerState,
    after: PowerState,
    fails: bool,
    ticket: Ticket,
}

impl World {
    /// A stop takes a detach's time, and a start an attach's. An instance whose power is unknown is
    /// on a lost host, where neither ends.
    pub(super) fn begin_power(&mut self, id: &InstanceId, is_stop: bool) -> Result<Ticket> {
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
        let (before, ticket) = (instance.power, Ticket::default());
        if before != PowerState::Unknown {
            instance.power = during;
            let after = if fails { before } else { goal };
            let operation = PowerOperation {
                instance: id.clone(),
                during,
                after,
                fails,
                ticket: ticket.clone(),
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
        Ok(ticket)
    }

    /// Finishes the stops and starts that are due, unless something else has set the power meanwhile.
    pub(super) fn finish_power_operations(&mut self) {
        while let Some(next) = self.power_operations.first_entry()
            && next.key().0 <= Instant::now()
        {
            let PowerOperation { instance, during, after, fails, ticket } = next.remove();
            if let Some(found) = self.instances.get_mut(&instance).filter(|it| it.power == during) {
                found.power = after;
            }
            let failure = || {
                refusal(ErrorKind::Other, "OperationFailed", "the host could not change the power")
            };
            ticket
                .get_or_init(|| if fails { Progress::Failed(failure()) } else { Progress::Ended });
        }
    }
}
