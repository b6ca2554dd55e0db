//! A VM's disks and controllers.

use std::collections::BTreeSet;

use diskmoor_core::{DiskId, Result};

use crate::{
    error::unreadable,
    id::{DiskPath, Uuid},
    soap::Element,
};

#[derive(Debug, Default)]
pub(crate) struct Devices {
    /// In the order of their keys.
    pub(crate) disks: Vec<VirtualDisk>,
    /// Those that can carry disks, in the order of their keys.
    pub(crate) controllers: Vec<Controller>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bus {
    Scsi,
    Sata,
    Ide,
    Nvme,
}

#[derive(Debug)]
pub(crate) struct Controller {
    pub(crate) key: i32,
    pub(crate) bus: Bus,
    pub(crate) number: u32,
    /// Whether it is paravirtual SCSI, on a bus that no other VM shares.
    pub(crate) takes_our_disks: bool,
    /// The units that devices of any kind occupy, itself included.
    pub(crate) taken: BTreeSet<u32>,
}

#[derive(Debug)]
pub(crate) struct VirtualDisk {
    /// Reused for another device once this one is removed.
    pub(crate) key: i32,
    pub(crate) controller: Option<i32>,
    pub(crate) unit: Option<u32>,
    pub(crate) capacity_kb: u64,
    /// The file that is written to, then each one's parent. Never empty.
    pub(crate) files: Vec<DiskId>,
    pub(crate) uuid: Option<Uuid>,
    pub(crate) first_class: Option<DiskId>,
    pub(crate) mode: String,
    pub(crate) multi_writer: bool,
}

impl Devices {
    /// Reads `config.hardware.device`. Every VM has devices, so an empty list is no list.
    pub(crate) fn read(list: Element<'_>) -> Result<Option<Self>> {
        let mut devices = Self::default();
        let mut seats = Vec::new();
        for device in list.elements() {
            let kind = device.subtype().ok_or_else(|| unreadable("a device has no type"))?;
            let key = device.required("key")?.number()?;
            let (controller, unit) =
                (device.number_of("controllerKey")?, device.number_of::<i32>("unitNumber")?);
            let unit = unit.and_then(|unit| u32::try_from(unit).ok());
            seats.push((controller, unit));
            if kind == "VirtualDisk" || device.child("capacityInKB").is_some() {
                devices.disks.push(VirtualDisk::read(device, key, controller, unit)?);
            } else if let Some(bus) = Bus::of(kind) {
                let own_unit = device.number_of("scsiCtlrUnitNumber")?.unwrap_or(7);
                devices.controllers.push(Controller {
                    key,
                    bus,
                    number: device.required("busNumber")?.number()?,
                    takes_our_disks: kind == "ParaVirtualSCSIController"
                        && device.text_of("sharedBus").is_none_or(|mode| mode == "noSharing"),
                    taken: BTreeSet::from([own_unit]),
                });
            }
        }
        for controller in &mut devices.controllers {
            let own = seats.iter().filter(|(key, _)| *key == Some(controller.key));
            controller.taken.extend(own.filter_map(|(_, unit)| *unit));
        }
        devices.disks.sort_by_key(|disk| disk.key);
        devices.controllers.sort_by_key(|controller| controller.key);
        Ok((!seats.is_empty()).then_some(devices))
    }

    pub(crate) fn bus_of(&self, disk: &VirtualDisk) -> Option<Bus> {
        let controller = self.controllers.iter().find(|each| Some(each.key) == disk.controller);
        controller.map(|controller| controller.bus)
    }
}

impl Bus {
    fn of(kind: &str) -> Option<Self> {
        match kind {
            "ParaVirtualSCSIController"
            | "VirtualLsiLogicController"
            | "VirtualLsiLogicSASController"
            | "VirtualBusLogicController" => Some(Self::Scsi),
            "VirtualAHCIController" => Some(Self::Sata),
            "VirtualIDEController" => Some(Self::Ide),
            "VirtualNVMEController" => Some(Self::Nvme),
            _ => None,
        }
    }
}

impl VirtualDisk {
    fn read(
        device: Element<'_>,
        key: i32,
        controller: Option<i32>,
        unit: Option<u32>,
    ) -> Result<Self> {
        // Flat, sparse and raw backings all name their files and parents alike.
        let backing = device.required("backing")?;
        let chain = std::iter::successors(Some(backing), |backing| backing.child("parent"));
        let first_class = device.child("vDiskId").and_then(|id| id.text_of("id"));
        Ok(Self {
            key,
            controller,
            unit,
            capacity_kb: device.number_of("capacityInKB")?.unwrap_or_default(),
            files: chain.map(file_of).collect::<Result<_>>()?,
            uuid: backing.text_of("uuid").and_then(Uuid::parse),
            first_class: first_class.map(|id| id.to_ascii_lowercase().into()),
            mode: backing.text_of("diskMode").unwrap_or_default().to_owned(),
            multi_writer: backing.text_of("sharing") == Some("sharingMultiWriter"),
        })
    }

    /// The files that are this VM's: a disk and the snapshot deltas beside it. What lies deeper,
    /// in another folder, is the base of a linked clone.
    pub(crate) fn own_files(&self) -> &[DiskId] {
        let top = self.files.first().map(|file| folder_of(file.as_str()));
        let own = self.files.iter().take_while(|file| Some(folder_of(file.as_str())) == top);
        &self.files[..own.count()]
    }

    /// The path that it was attached under, before any snapshot.
    pub(crate) fn path(&self) -> Option<&DiskId> {
        self.own_files().last()
    }

    pub(crate) fn is_named(&self, disk: &DiskId) -> bool {
        self.first_class.as_ref() == Some(disk) || self.own_files().contains(disk)
    }

    pub(crate) fn uses(&self, disk: &DiskId) -> bool {
        self.first_class.as_ref() == Some(disk) || self.files.contains(disk)
    }
}

fn file_of(backing: Element<'_>) -> Result<DiskId> {
    let name = backing.text_of("fileName").or_else(|| backing.text_of("descriptorFileName"));
    let name = name.ok_or_else(|| unreadable("a disk names no file"))?;
    Ok(DiskPath::parse(name).map_or_else(|| name.into(), |path| path.id()))
}

fn folder_of(path: &str) -> &str {
    path.rfind('/').or_else(|| path.find(']')).map_or("", |end| &path[..end])
}
