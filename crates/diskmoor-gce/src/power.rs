//! Stopping and starting. Compute has no immediate power-off: `reset` is immediate, but the status
//! stays `RUNNING`, so it proves nothing.

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_engine::{PowerGoal, Progress};
use uuid::Uuid;

use crate::{client::Client, error, id::Place, view::Instance, wire};

/// A stop or a start that Compute has accepted.
#[derive(Debug)]
pub(crate) struct PowerOperation {
    zone: Place,
    latest: wire::Operation,
}

pub(crate) fn admit(instance: &Instance, goal: PowerGoal) -> Result<()> {
    if instance.has_local_ssd { goal.check_erasing("its Local SSD") } else { Ok(()) }
}

impl PowerOperation {
    pub(crate) async fn send(
        client: &Client,
        instance: &Instance,
        goal: PowerGoal,
        request_id: Uuid,
    ) -> Result<Self> {
        let vm = &instance.resource;
        let latest = match goal {
            PowerGoal::Off { discard_local_data } => {
                client.stop(vm, discard_local_data && instance.has_local_ssd, request_id).await
            }
            PowerGoal::On => client.start(vm, request_id).await,
        };
        Ok(Self { zone: vm.place.clone(), latest: latest.map_err(about_power)? })
    }

    pub(crate) async fn poll(&mut self, client: &Client) -> Result<Progress> {
        if !self.latest.is_done() {
            match client.wait(&self.zone, &self.latest.name).await? {
                Some(now) if now.is_done() => self.latest = now,
                Some(_) => return Ok(Progress::Pending),
                None => return Ok(Progress::Ended),
            }
        }
        Ok(error::failure(&self.latest).map(about_power).map_or(Progress::Ended, Progress::Failed))
    }
}

/// For an attach, the same code means that the disk does not suit the instance.
fn about_power(error: Error) -> Error {
    match (error.cloud_code(), error.cloud_message()) {
        (Some(code @ ("UNSUPPORTED_OPERATION" | "unsupportedOperation")), text) => {
            Error::new(ErrorKind::Unsupported, "Compute cannot change this instance's power")
                .with_cloud_code(code)
                .with_cloud_message(text.unwrap_or_default())
        }
        _ => error,
    }
}
