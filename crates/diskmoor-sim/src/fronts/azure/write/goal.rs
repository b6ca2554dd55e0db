//! The rules that a write's changes must meet, all or none.

use super::super::refuse::{self, Refusal};
use super::super::{SUBSCRIPTION, attr, ids, render};
use super::body::{Caching, Entry, Settings};
use crate::model::{Change, Disk, Instance, Link, Phase, World};

const LUNS: std::ops::Range<i64> = 0..64;

/// The changes that one write makes to a VM.
pub(super) struct Goal<'a> {
    world: &'a World,
    vm: &'a Instance,
    changes: Vec<Change>,
}

/// The lowest LUN that neither the VM nor `changes` use.
pub(in super::super) fn lowest_free_lun(vm: &Instance, changes: &[Change]) -> i64 {
    (0..).find(|lun| !is_taken(vm, changes, *lun)).unwrap_or_default()
}

/// A disk that is leaving still has its LUN.
fn is_taken(vm: &Instance, changes: &[Change], lun: i64) -> bool {
    let slot = lun.to_string();
    vm.link_in(&slot).is_some()
        || render::unmanaged_lun(vm).map(i64::from) == Some(lun)
        || changes.iter().any(|change| matches!(change, Change::Attach(link) if link.slot == slot))
}

/// The model's spelling of a disk's ID.
fn disk_id(text: &str) -> Result<String, Refusal> {
    match text.to_lowercase().split('/').collect::<Vec<_>>()[..] {
        [
            "",
            "subscriptions",
            owner,
            "resourcegroups",
            group,
            "providers",
            "microsoft.compute",
            "disks",
            name,
        ] => match owner {
            SUBSCRIPTION => Ok(ids::disk_id(group, name)),
            _ => Err(refuse::bad_request(format!("Disk {text} is in another subscription."))),
        },
        _ => Err(refuse::parameter(
            "managedDisk.id",
            format!("Id {text} is not a valid resource reference."),
        )),
    }
}

pub(super) fn settings_of(entry: &Entry) -> Option<(String, &Settings)> {
    Some((disk_id(&entry.managed_disk.as_ref()?.id).ok()?, &entry.settings))
}

impl<'a> Goal<'a> {
    pub(super) fn new(world: &'a World, vm: &'a Instance) -> Self {
        Self { world, vm, changes: Vec::new() }
    }

    /// Every write also goes after the attaches that earlier ones failed to make.
    pub(super) fn into_changes(mut self) -> Vec<Change> {
        for link in self.vm.links.iter().filter(|link| link.phase == Phase::Attaching) {
            self.resume(link);
        }
        self.changes
    }

    /// Tries again what a failed operation left half done.
    pub(super) fn resume(&mut self, link: &Link) {
        if link.operation.is_none() && !self.has(&link.disk) {
            self.changes.push(match link.phase {
                Phase::Detaching => Change::detach(&link.disk),
                _ => Change::Attach(link.clone()),
            });
        }
    }

    fn has(&self, disk: &str) -> bool {
        self.changes.iter().any(|change| change.disk() == disk)
    }

    fn data_links(&self) -> impl Iterator<Item = &'a Link> + use<'a> {
        self.vm.links.iter().map(AsRef::as_ref).filter(|link: &&Link| !link.boot)
    }

    fn being_detached(&self, disk: &str) -> Refusal {
        refuse::being_detached(render::name_in(disk), &render::vm_name(&self.vm.id))
    }

    /// The refusal names the disk that is stuck, which need not be the one to attach.
    pub(super) fn check_no_failed_detach(&self) -> Result<(), Refusal> {
        let is_stuck = |link: &&Link| link.phase == Phase::Detaching && link.operation.is_none();
        match self.data_links().filter(is_stuck).find(|link| !self.has(&link.disk)) {
            Some(link) => Err(self.being_detached(&link.disk)),
            None => Ok(()),
        }
    }

    pub(super) fn detach(&mut self, given: &str, force: bool) -> Result<(), Refusal> {
        let disk = disk_id(given)?;
        if self.has(&disk) || !self.data_links().any(|link| link.disk == disk) {
            return Err(refuse::not_attached(render::name_in(&disk)));
        }
        self.changes.push(Change::Detach { disk, force });
        Ok(())
    }

    pub(super) fn attach(&mut self, given: &str, settings: &Settings) -> Result<(), Refusal> {
        let id = disk_id(given)?;
        let Some(disk) = self.world.disk(&id) else {
            return Err(Refusal::new(404, "NotFound", format!("Disk {given} is not found.")));
        };
        let phase = self.vm.link(&id).map(|link| link.phase);
        if phase == Some(Phase::Detaching) {
            return Err(self.being_detached(&id));
        }
        if phase.is_some() || self.has(&id) {
            let message = format!("Disk {given} is already attached to the VM.");
            return Err(refuse::parameter("dataDisk.managedDisk.id", message));
        }
        self.check_disk(disk, settings)?;
        let lun = settings.lun.unwrap_or_else(|| lowest_free_lun(self.vm, &self.changes));
        self.check_room(lun)?;
        let mut link = Link::new(&self.vm.id, id, lun.to_string());
        settings.apply_to(&mut link);
        self.changes.push(Change::Attach(link));
        Ok(())
    }

    fn check_disk(&self, disk: &Disk, settings: &Settings) -> Result<(), Refusal> {
        let Disk { id, zone, links, .. } = disk;
        let is_uncached = disk.shareable
            || render::size_gib(disk) >= 4096
            || matches!(render::sku(disk), "PremiumV2_LRS" | "UltraSSD_LRS");
        if !zone.is_empty() && *zone != self.vm.zone {
            Err(refuse::bad_request(format!(
                "Disk {id} cannot be attached to the VM because it is not in the same zone as the \
                 VM. VM zone: '{}'. Disk zone: '{zone}'.",
                self.vm.zone
            )))
        } else if is_uncached && settings.caching.is_some_and(|mode| mode != Caching::None) {
            Err(refuse::bad_request(format!(
                "Only Disk CachingType 'None' is supported for disk {id}."
            )))
        } else if render::unmanaged_lun(self.vm).is_some() {
            Err(refuse::not_allowed(
                "Addition of a managed disk to a VM with blob based disks is not supported.",
            ))
        } else if let Some(state) = disk.attrs.get(attr::STATE) {
            Err(refuse::not_allowed(format!("Disk {id} cannot be attached in state {state}.")))
        } else if let (false, Some(holder)) = (disk.shareable, links.first()) {
            let message = format!(
                "Disk '{id}' cannot be attached as the disk is already owned by VM '{}'.",
                holder.instance
            );
            Err(Refusal::new(409, "ConflictingUserInput", message))
        } else if links.len() >= render::max_shares(disk) {
            Err(refuse::not_allowed(format!("Disk {id} is attached to its maximum number of VMs.")))
        } else {
            Ok(())
        }
    }

    fn check_room(&self, lun: i64) -> Result<(), Refusal> {
        let limit = self.vm.attach_limit.unwrap_or(render::USUAL_LIMIT);
        let added = self.changes.iter().filter(|change| matches!(change, Change::Attach(_)));
        if self.data_links().count() + added.count() >= limit {
            let message = format!(
                "The maximum number of data disks allowed to be attached to a VM of this size is {limit}."
            );
            Err(refuse::not_allowed(message).with("target", "dataDisks"))
        } else if !LUNS.contains(&lun) {
            Err(refuse::parameter("dataDisk.lun", "The LUN must be between 0 and 63."))
        } else if is_taken(self.vm, &self.changes, lun) {
            Err(refuse::parameter("dataDisk.lun", format!("A disk at LUN {lun} already exists.")))
        } else {
            Ok(())
        }
    }

    /// Makes `entries` the VM's list. A disk that is left out is detached.
    pub(super) fn replace_list(&mut self, entries: &[Entry]) -> Result<(), Refusal> {
        let mut listed = Vec::new();
        for entry in entries.iter().filter(|entry| entry.vhd.is_none()) {
            let (Some(disk), Some(lun)) = (&entry.managed_disk, entry.settings.lun) else {
                return Err(refuse::parameter(
                    "dataDisk",
                    "A data disk needs a lun and a managedDisk.",
                ));
            };
            let id = disk_id(&disk.id)?;
            let is_leaving = entry.to_be_detached == Some(true);
            let force = entry.detach_option.is_some();
            match self.data_links().find(|link| link.disk == id) {
                Some(link) if link.slot != lun.to_string() => {
                    let message = "Changing property 'dataDisk.lun' is not allowed.";
                    return Err(Refusal::new(409, "PropertyChangeNotAllowed", message));
                }
                Some(link) if link.phase == Phase::Detaching && !is_leaving => {
                    return Err(self.being_detached(&id));
                }
                Some(link) if link.phase == Phase::Detaching && !force => {}
                _ if is_leaving => self.detach(&disk.id, force)?,
                Some(_) => {}
                None if entry.create_option == "Attach" => {
                    self.attach(&disk.id, &entry.settings)?
                }
                None => {
                    let message = "The simulator only attaches disks that exist.";
                    return Err(refuse::parameter("dataDisk.createOption", message));
                }
            }
            listed.push(id);
        }
        for link in self.data_links().filter(|link| link.phase != Phase::Detaching) {
            if !listed.contains(&link.disk) {
                self.changes.push(Change::detach(&link.disk));
            }
        }
        Ok(())
    }
}
