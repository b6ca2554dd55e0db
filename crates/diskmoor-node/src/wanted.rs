//! What the right device must say about itself.

use std::fmt;

use diskmoor_core::{Attachment, Error, ErrorKind, Result};
use uuid::Uuid;

use crate::{block::Block, evidence::Evidence};

/// virtio has room for this many characters of a serial number, and older QEMU gives SCSI no more.
const SHORT_SERIAL: usize = 20;

#[derive(Clone, Debug)]
pub(crate) enum Wanted {
    Serial {
        serial: String,
        /// The kernel's names for it on Xen, where a disk has no serial number.
        xen_names: Vec<String>,
    },
    /// Azure gives a disk no serial number that its API shows.
    AzureLun(u32),
}

impl Wanted {
    pub(crate) fn of(attachment: &Attachment) -> Result<Self> {
        let names = attachment.device_paths.iter().filter_map(|path| path.strip_prefix("/dev/"));
        let xen_names = names.filter(|name| name.starts_with("xvd")).map(str::to_owned).collect();
        match (attachment.serial.as_deref().filter(|it| !it.trim().is_empty()), attachment.lun) {
            (Some(serial), _) => Ok(Self::Serial { serial: serial.to_owned(), xen_names }),
            (None, Some(lun)) => Ok(Self::AzureLun(lun)),
            (None, None) => Err(Error::new(
                ErrorKind::InvalidInput,
                "the attachment has neither a serial number nor a LUN, so no device can be checked against it",
            )),
        }
    }

    /// Why `block` is the wanted disk, if it is.
    pub(crate) fn evidence_in(&self, block: &Block) -> Option<Evidence> {
        let (serial, xen_names) = match self {
            Self::AzureLun(lun) => return (block.azure_lun == Some(*lun)).then_some(Evidence::Lun),
            Self::Serial { serial, xen_names } => (serial, xen_names),
        };
        let uuid = Uuid::try_parse(serial).ok();
        // Only a UUID is still unique when it is cut short. Two names can begin alike.
        let short = uuid.and(serial.get(..SHORT_SERIAL));
        if block.serials.iter().any(|shown| shown == serial || Some(shown.as_str()) == short) {
            Some(Evidence::Serial)
        } else if uuid.is_some_and(|uuid| block.wwns.contains(uuid.as_bytes())) {
            Some(Evidence::Wwn)
        } else {
            (block.is_xen && xen_names.contains(&block.name)).then_some(Evidence::Slot)
        }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Serial { serial, .. } => write!(f, "the serial number {serial}"),
            Self::AzureLun(lun) => write!(f, "Azure's LUN {lun}"),
        }
    }
}
