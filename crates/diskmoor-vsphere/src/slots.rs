//! Where on a VM's SCSI controllers another disk can go.

use diskmoor_core::{Error, ErrorKind};

use crate::wire::{Bus, Devices};

const BUSES: u32 = 4;
/// One of a controller's units is its own.
pub(crate) const UNITS: u32 = 16;
pub(crate) const MOST_DISKS: usize = (BUSES * (UNITS - 1)) as usize;

/// A controller's key and a unit on it.
pub(crate) type Slot = (i32, u32);

/// Where a VM can take more disks.
pub(crate) struct Room {
    pub(crate) slots: Vec<Slot>,
    /// The SCSI buses that have no controller yet.
    pub(crate) buses: Vec<u32>,
}

impl Room {
    pub(crate) fn of(devices: &Devices) -> Self {
        let scsi = || devices.controllers.iter().filter(|controller| controller.bus == Bus::Scsi);
        let slots = scsi().filter(|controller| controller.takes_our_disks).flat_map(|controller| {
            (0..UNITS)
                .filter(|unit| !controller.taken.contains(unit))
                .map(|unit| (controller.key, unit))
        });
        let buses = (0..BUSES).filter(|bus| scsi().all(|controller| controller.number != *bus));
        Self { slots: slots.collect(), buses: buses.collect() }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.slots.is_empty() && self.buses.is_empty()
    }

    pub(crate) fn full_error() -> Error {
        let message = "the VM has no free unit on a paravirtual SCSI controller, and no free bus";
        Error::new(ErrorKind::LimitReached, message)
    }
}
