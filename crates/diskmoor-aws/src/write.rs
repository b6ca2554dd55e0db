//! Attaching and detaching: one EC2 request for each.

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_engine::{Change, Driver};

use crate::{
    cards::Cards,
    client::Client,
    device::Devices,
    error,
    operation::Operation,
    view,
    wire::{Instance, Volume},
};

/// What the writes remember of each instance, to choose a device name and a card.
#[derive(Debug, Default)]
pub(crate) struct Writer {
    devices: Devices,
    pub(crate) cards: Cards,
}

impl Writer {
    pub(crate) async fn attach(
        &self,
        client: &Client,
        instance: &Instance,
        change: &Change<impl Driver<Disk = Volume>>,
    ) -> Result<Operation> {
        let mapped =
            instance.mappings.iter().map(|mapping| (mapping.device.as_str(), mapping.card));
        let cards = self.cards.count(instance);
        let Some(device) = self.devices.reserve(&instance.id, mapped, cards, change.token) else {
            let message = format!("every device name of {} is taken", instance.id);
            return Err(Error::new(ErrorKind::LimitReached, message));
        };
        match client.attach_volume(&instance.id, &change.disk, device.name(), device.card).await {
            Ok(began) => Ok(Operation::attach(&instance.id, &change.disk, device, began)),
            Err(error) => {
                // The engine reads before it tries the next name, so an earlier try of ours shows.
                if error::is_device_in_use(&error) {
                    device.refuse();
                }
                Err(error)
            }
        }
    }

    pub(crate) async fn detach(
        &self,
        client: &Client,
        instance: &Instance,
        change: &Change<impl Driver<Disk = Volume>>,
    ) -> Result<Operation> {
        let (id, disk, volume) = (&instance.id, &change.disk, change.read.as_deref());
        let device = view::device_of(instance, disk, volume);
        match device {
            Some(device) => self.devices.note_detach(id, device),
            // The attach that the reads may hide could be that of the root volume.
            None if !view::shows_root(instance) => return Ok(Operation::watch(id, disk)),
            None => {}
        }
        let entry = volume.and_then(|volume| volume.entry(id));
        match client.detach_volume(id, disk, change.goal.is_forced()).await {
            Ok(()) => Ok(Operation::detach(id, disk, entry)),
            Err(error) if entry.is_none() && error::says_not_attached(&error) => {
                Ok(Operation::needless_detach(id, disk))
            }
            // The write was only a question, so a throttle or a denial must not fail the call.
            Err(error) if device.is_none() => {
                tracing::debug!(%error, "EC2 did not say whether the volume is attached");
                Ok(Operation::watch(id, disk))
            }
            Err(error) => Err(error),
        }
    }
}
