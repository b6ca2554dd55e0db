//! Powering a VM off and starting it.

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind, PowerState, Result};
use diskmoor_engine::{PowerGoal, Progress};
use tokio::time::Instant;

use crate::{client::Client, error::unreadable, operation::Monitor, quota, view::Vm};

/// A power-off or a start that Azure has accepted.
pub(crate) struct PowerOperation {
    monitor: Monitor,
    /// When the last `Retry-After` ends.
    not_before: Instant,
}

pub(crate) fn admit(vm: &Vm, goal: PowerGoal) -> Result<()> {
    if !goal.is_off() {
        Ok(())
    } else if vm.power == PowerState::Suspended {
        let text =
            "it is hibernated, and a power-off cannot discard the memory that it would resume with";
        Err(Error::new(ErrorKind::Unsupported, text))
    } else if vm.is_off_and_updating() {
        // This is also how the end of a power-off looks, and Azure refuses to stop a VM that is off.
        let text = "it is off with some work under way, which may be a start";
        Err(Error::new(ErrorKind::Conflict, text).with_retryable(true))
    } else if vm.unique_id.is_none() {
        Err(unreadable("it has no vmId, so a new VM of its name could not be told from it"))
    } else if vm.has_ephemeral_os_disk {
        goal.check_erasing("its ephemeral OS disk")
    } else {
        Ok(())
    }
}

impl PowerOperation {
    /// `None` if Azure names nothing to poll.
    pub(crate) async fn send(client: &Client, vm: &Vm, goal: PowerGoal) -> Result<Option<Self>> {
        let charges = quota::update(&vm.path);
        let request = async {
            let sent = match goal {
                PowerGoal::Off { .. } => client.power_off(&vm.path).await,
                PowerGoal::On => client.start(&vm.path).await,
            };
            sent.map_err(|failure| client.error(failure, &charges))
        };
        let call = if goal.is_off() { "power_off_vm" } else { "start_vm" };
        let reply = client.calls.write(call, &charges, request).await?;
        let not_before = Instant::now() + reply.retry_after().unwrap_or_default();
        Ok(Monitor::named_by(client, &vm.path, &reply).map(|monitor| Self { monitor, not_before }))
    }

    pub(crate) async fn poll(&mut self, client: &Client) -> Result<Progress> {
        if Instant::now() >= self.not_before {
            match self.monitor.ask(client).await? {
                (Some(end), _) => return Ok(end.into()),
                (None, pause) => self.not_before = Instant::now() + pause.unwrap_or(Duration::ZERO),
            }
        }
        Ok(Progress::PendingFor(self.not_before.saturating_duration_since(Instant::now())))
    }
}
