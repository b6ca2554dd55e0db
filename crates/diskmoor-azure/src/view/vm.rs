//! One read of a VM.
//!
//! A VM's list of data disks is its goal, not the fact. An entry appears when an attach is
//! accepted and stays if that fails; a leaving one stays, flagged, until the detach is done.

use diskmoor_core::{
    AttachState, AttachedDisk, Attachment, DiskId, InstanceId, InstanceStatus, PowerState, Result,
};
use diskmoor_engine::{DiskRead, Link};
use serde_json::{Map, Value};

use super::{
    Disk, Place,
    disk::rules_out_caching,
    power::{Provisioning, codes, failure, power},
};
use crate::{
    error::unreadable,
    id::{DiskPath, VmPath},
    wire,
};

#[derive(Debug)]
pub(crate) struct Vm {
    pub(crate) path: VmPath,
    pub(crate) id: InstanceId,
    pub(crate) place: Place,
    pub(crate) power: PowerState,
    /// Azure's word for the power.
    pub(crate) power_word: String,
    pub(crate) provisioning: Provisioning,
    /// Why its last write failed, if it did.
    pub(crate) failure: Option<wire::ErrorDetail>,
    /// The ID of its Flexible scale set.
    pub(crate) flexible_set: Option<String>,
    /// Its `vmId`, which is new for a VM that was made again under the same name.
    pub(crate) unique_id: Option<String>,
    pub(crate) has_ephemeral_os_disk: bool,
    pub(crate) size: Option<String>,
    pub(crate) etag: Option<String>,
    /// The names that Kubernetes may know it by, in lower case.
    pub(crate) node_names: Vec<String>,
    /// What else Azure shows for it, in lower case. These names need not be unique or lasting.
    pub(crate) other_names: Vec<String>,
    /// Whether this came from a list, which can lag.
    pub(crate) is_listed: bool,
    /// The entries as Azure sent them, in the same order. Kept only by a read for a change.
    pub(crate) verbatim: Option<Vec<Map<String, Value>>>,
    cloud_state: String,
    storage: Result<Storage>,
}

#[derive(Debug)]
pub(crate) struct Storage {
    pub(crate) entries: Vec<Entry>,
    pub(crate) is_unmanaged: bool,
    boot: Option<DiskId>,
    boot_status: Option<Provisioning>,
    is_nvme: bool,
}

/// One of a VM's data disks.
#[derive(Debug)]
pub(crate) struct Entry {
    /// `None` for an unmanaged disk, and for one that Azure has yet to create.
    pub(crate) disk: Option<DiskId>,
    /// The ID as the list has it.
    pub(crate) spelling: String,
    pub(crate) lun: u32,
    pub(crate) caching: Option<String>,
    pub(crate) is_leaving: bool,
    /// What rules out host caching, as far as the entry shows.
    pub(crate) uncached: Option<&'static str>,
    pub(crate) shows_size: bool,
    /// The disk's own status, if it has one.
    status: Option<Provisioning>,
}

impl Vm {
    pub(crate) fn new(vm: wire::Vm) -> Result<Self> {
        let path = VmPath::parse(&vm.id).map_err(unreadable)?;
        let properties = vm.properties;
        let view = properties.instance_view.unwrap_or_default();
        let reported = properties.provisioning_state.or_else(|| {
            let code = codes(&view.statuses, "ProvisioningState/").next()?;
            code.split('/').next().map(str::to_owned)
        });
        let provisioning = Provisioning::named(reported.as_deref().unwrap_or_default());
        let (power, word) = power(&view.statuses, provisioning);
        let word = word.unwrap_or_else(|| "no power state".to_owned());
        let cloud_state = match reported.filter(|_| provisioning != Provisioning::Succeeded) {
            Some(reported) => format!("{word} ({reported})"),
            None => word.clone(),
        };
        let flexible_set = properties.virtual_machine_scale_set.and_then(|set| set.id);
        let computer_name = properties.os_profile.and_then(|profile| profile.computer_name);
        let mut node_names = vec![path.name()];
        // Clones of a standalone VM share its computer name, so that one identifies nothing.
        if path.is_member() || flexible_set.is_some() {
            node_names.extend(computer_name.as_deref().map(str::to_lowercase));
        }
        node_names.dedup();
        let unique_id = properties.vm_id.as_deref().map(str::to_lowercase);
        let os_disk = properties.storage_profile.as_ref().and_then(|it| it.os_disk.as_ref());
        let has_ephemeral_os_disk = os_disk.is_some_and(|disk| disk.diff_disk_settings.is_some());
        let shown = [computer_name, view.computer_name, properties.vm_id].into_iter().flatten();
        // A host name may be shown with its domain.
        let other_names = shown
            .map(|name| name.split('.').next().unwrap_or_default().to_lowercase())
            .filter(|name| !node_names.contains(name))
            .collect();
        let mut vm = Self {
            id: path.id(),
            path,
            place: Place::new(vm.location, vm.zones),
            power,
            power_word: word,
            provisioning,
            failure: failure(&view.statuses),
            flexible_set,
            unique_id,
            has_ephemeral_os_disk,
            size: properties.hardware_profile.and_then(|profile| profile.vm_size),
            etag: vm.etag,
            node_names,
            other_names,
            is_listed: false,
            verbatim: None,
            cloud_state,
            storage: Storage::new(properties.storage_profile, &view.disks.unwrap_or_default()),
        };
        if vm.is_off_and_updating() && vm.storage.as_ref().is_ok_and(Storage::is_changing) {
            vm.power = PowerState::Stopped;
        }
        Ok(vm)
    }

    /// Whether it is off with some work under way, which may be a start.
    pub(crate) fn is_off_and_updating(&self) -> bool {
        self.provisioning == Provisioning::Updating
            && matches!(&*self.power_word, "stopped" | "deallocated")
    }

    /// Whether every data disk is known to be in place, so that any work under way is for no disk.
    pub(crate) fn has_settled_disks(&self) -> bool {
        self.storage.as_ref().is_ok_and(|storage| storage.entries.iter().all(Entry::is_in_place))
    }

    /// An error if the answer had no list of disks that can be trusted.
    pub(crate) fn storage(&self) -> Result<&Storage> {
        self.storage.as_ref().map_err(|error| error.clone().with_context(&self.id))
    }

    pub(crate) fn entry(&self, disk: &DiskId) -> Result<Option<&Entry>> {
        Ok(self.storage()?.entries.iter().find(|entry| entry.disk.as_ref() == Some(disk)))
    }

    pub(crate) fn holds(&self, disk: &DiskId) -> Result<bool> {
        Ok(self.storage()?.boot.as_ref() == Some(disk) || self.entry(disk)?.is_some())
    }

    pub(crate) fn link(&self, disk: &DiskId, read: DiskRead<'_, Disk>) -> Result<Link> {
        let storage = self.storage()?;
        if storage.boot.as_ref() == Some(disk) {
            return Ok(Link::Boot(boot_attachment()));
        }
        Ok(match (self.entry(disk)?, read) {
            (Some(entry), _) => self.link_of(entry, storage),
            (None, DiskRead::NotRead) => Link::NeedsDisk,
            // Azure has yet to let it go, perhaps from a deleted VM that had the same name.
            (None, DiskRead::Present(disk)) if disk.holders.contains(&self.id) => Link::Detaching,
            (None, _) => Link::Detached,
        })
    }

    fn link_of(&self, entry: &Entry, storage: &Storage) -> Link {
        use Provisioning::*;
        match (self.provisioning, entry.is_leaving, entry.status) {
            (Deleting, ..) | (Creating | Updating, true, _) => Link::Detaching,
            (Succeeded | Failed, true, _) => Link::Broken,
            // An extension can keep a VM failed or busy for good, with every disk in place.
            (_, false, Some(Succeeded)) | (Succeeded, false, _) => {
                Link::Attached(attachment(entry.lun, storage.is_nvme))
            }
            (Creating | Updating, false, _) => Link::Attaching,
            (Failed, false, _) => Link::Broken,
        }
    }

    pub(crate) fn status(&self) -> Result<InstanceStatus> {
        let storage = self.storage()?;
        let mut status = InstanceStatus::new(self.id.clone(), self.power, &self.cloud_state);
        status.zone.clone_from(&self.place.zone);
        for entry in &storage.entries {
            let Some(disk) = &entry.disk else { continue };
            let held = match self.link_of(entry, storage) {
                Link::Attached(attachment) => attached(attachment, false),
                Link::Detaching => AttachedDisk::new(AttachState::Detaching),
                _ if entry.is_leaving => AttachedDisk::new(AttachState::Detaching),
                _ => AttachedDisk::new(AttachState::Attaching),
            };
            status.disks.insert(disk.clone(), held);
        }
        if let Some(boot) = &storage.boot {
            status.disks.insert(boot.clone(), attached(boot_attachment(), true));
        }
        Ok(status)
    }
}

impl Storage {
    fn new(profile: Option<wire::StorageProfile>, views: &[wire::DiskView]) -> Result<Self> {
        let Some(wire::StorageProfile { os_disk, data_disks: Some(disks), disk_controller_type }) =
            profile
        else {
            return Err(unreadable("it has no list of data disks"));
        };
        let is_unmanaged = os_disk.as_ref().is_some_and(|disk| disk.vhd.is_some())
            || disks.iter().any(|disk| disk.vhd.is_some());
        let boot_status = os_disk.as_ref().and_then(|disk| status_of(disk.name.as_deref(), views));
        let boot = os_disk.and_then(|disk| disk.managed_disk?.id);
        let entries = disks.into_iter().map(|disk| Entry::new(disk, views));
        Ok(Self {
            entries: entries.collect::<Result<_>>()?,
            is_unmanaged,
            boot: boot.as_deref().map(disk_id).transpose()?,
            boot_status,
            is_nvme: disk_controller_type.is_some_and(|kind| kind.eq_ignore_ascii_case("NVMe")),
        })
    }

    /// Whether a data disk is being attached or detached. A start may show every disk as updating,
    /// and a detach that failed leaves its flag behind, so neither of those counts.
    fn is_changing(&self) -> bool {
        use Provisioning::*;
        self.boot_status == Some(Succeeded)
            && self.entries.iter().any(|entry| entry.status == Some(Updating))
    }
}

impl Entry {
    fn new(disk: wire::DataDisk, views: &[wire::DiskView]) -> Result<Self> {
        let (spelling, sku) =
            disk.managed_disk.map(|it| (it.id, it.storage_account_type)).unwrap_or_default();
        let is_created = matches!(
            disk.create_option.as_deref(),
            Some("Empty" | "FromImage" | "Copy" | "Restore")
        );
        if spelling.is_none() && disk.vhd.is_none() && !is_created {
            return Err(unreadable(format_args!("the entry at LUN {} names no disk", disk.lun)));
        }
        Ok(Self {
            disk: spelling.as_deref().map(disk_id).transpose()?,
            spelling: spelling.unwrap_or_default(),
            lun: disk.lun,
            caching: disk.caching,
            is_leaving: disk.to_be_detached.unwrap_or(false),
            uncached: rules_out_caching(sku, disk.disk_size_gb),
            shows_size: disk.disk_size_gb.is_some(),
            status: status_of(disk.name.as_deref(), views),
        })
    }

    /// Whether the disk's own status shows it attached, and it is to stay.
    pub(crate) fn is_in_place(&self) -> bool {
        !self.is_leaving && self.status == Some(Provisioning::Succeeded)
    }
}

/// Statuses go by name alone, which disks from two groups can share.
fn status_of(name: Option<&str>, views: &[wire::DiskView]) -> Option<Provisioning> {
    let name = name?;
    let is_ours = |view: &&wire::DiskView| {
        view.name.as_ref().is_some_and(|viewed| viewed.eq_ignore_ascii_case(name))
    };
    let mut ours = views.iter().filter(is_ours);
    let (Some(view), None) = (ours.next(), ours.next()) else { return None };
    codes(&view.statuses, "ProvisioningState/")
        .map(Provisioning::named)
        .reduce(|worst, this| if worst == Provisioning::Succeeded { this } else { worst })
}

fn disk_id(text: &str) -> Result<DiskId> {
    DiskPath::parse(text).map(|path| path.id()).map_err(unreadable)
}

fn attached(attachment: Attachment, boot: bool) -> AttachedDisk {
    let mut disk = AttachedDisk::new(AttachState::Attached);
    disk.boot = boot;
    disk.attachment = Some(attachment);
    disk
}

/// The paths are the links that Azure's udev rules make: the guest agent's for SCSI, and those of
/// azure-vm-utils for either controller.
fn attachment(lun: u32, is_nvme: bool) -> Attachment {
    let mut attachment = Attachment::default();
    if !is_nvme {
        attachment.device_paths.push(format!("/dev/disk/azure/scsi1/lun{lun}"));
    }
    attachment.device_paths.push(format!("/dev/disk/azure/data/by-lun/{lun}"));
    attachment.lun = Some(lun);
    attachment.publish_context.insert("LUN".to_owned(), lun.to_string());
    attachment
}

fn boot_attachment() -> Attachment {
    let mut attachment = Attachment::default();
    attachment.device_paths = vec!["/dev/disk/azure/root".into(), "/dev/disk/azure/os".into()];
    attachment
}
