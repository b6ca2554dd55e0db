//! The kinds of evidence that a device is the wanted disk.

/// What a [`Device`](crate::Device) was recognised by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evidence {
    /// Its serial number, which names the disk.
    Serial,
    /// Its World Wide Name, which names the disk.
    Wwn,
    /// Its LUN on Azure's controller for data disks. That names a place, and not the disk.
    Lun,
    /// Its slot on Xen. That too names only a place.
    Slot,
}

impl Evidence {
    /// The stable name, such as `serial`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Serial => "serial",
            Self::Wwn => "wwn",
            Self::Lun => "lun",
            Self::Slot => "slot",
        }
    }
}
