//! Turns a VM's queued changes into the body of one write. No I/O happens here.

use azure_mgmt_compute::package_2024_07_01::models::{
    AttachDetachDataDisksRequest, Caching, DataDisksToAttach, DataDisksToDetach, DeleteOption,
    DetachOption,
};
use diskmoor_core::{AttachOptions, Error, ErrorKind, Result};
use diskmoor_engine::{Change, Driver, Goal};
use serde_json::{Value, json};

use crate::{
    admit::not_listed,
    error::unreadable,
    settings::{Luns, Settings, caching_name},
    view::{Disk, Entry, Provisioning, Vm},
};

/// What one write does. With nothing in it, it asks Azure to finish what the list already says.
pub(super) struct Plan<'a> {
    vm: &'a Vm,
    entries: &'a [Entry],
    attaches: Vec<Attach>,
    detaches: Vec<Detach>,
}

struct Attach {
    disk: String,
    lun: u32,
    caching: Caching,
}

struct Detach {
    /// Its place among the VM's entries.
    index: usize,
    force: bool,
}

impl<'a> Plan<'a> {
    /// Leaves out each change that cannot be made. `None` if that is all of them. `limit` is the
    /// number of data disks that the VM's size allows, once that is known.
    pub(super) fn new(
        vm: &'a Vm,
        changes: &mut [Change<impl Driver<Disk = Disk>>],
        limit: Option<usize>,
    ) -> Result<Option<Self>> {
        let entries = &vm.storage()?.entries;
        let mut plan = Self { vm, entries, attaches: Vec::new(), detaches: Vec::new() };
        let mut unlisted = Vec::new();
        let mut has_riders = false;
        for change in changes {
            let is_listed = |entry: &Entry| entry.disk.as_ref() == Some(&change.disk);
            let Some(index) = entries.iter().position(is_listed) else {
                unlisted.push(change);
                continue;
            };
            has_riders = true;
            // A disk whose detach failed can come back only after that detach is finished. One
            // whose attach failed is still in the list, so any write tries it again.
            if !change.goal.is_attach() || entries[index].is_leaving {
                plan.detaches.push(Detach { index, force: change.goal.is_forced() });
            }
        }
        for change in unlisted {
            let added = match (&change.goal, &change.read) {
                (Goal::Attach(options), Some(disk)) => plan.attach(disk, options, limit),
                _ => Err(not_listed()),
            };
            match added {
                Ok(()) => has_riders = true,
                Err(reason) => change.leave_out(reason),
            }
        }
        if !plan.attaches.is_empty() {
            plan.finish_failed_detaches();
        }
        Ok(has_riders.then_some(plan))
    }

    fn attach(&mut self, disk: &Disk, options: &AttachOptions, limit: Option<usize>) -> Result<()> {
        let settings = Settings::of(options)?;
        let caching = disk.caching(settings.caching)?;
        // A leaving disk keeps its LUN and its room until the detach is done.
        let taken = self.entries.iter().map(|entry| entry.lun);
        let taken = taken.chain(self.attaches.iter().map(|attach| attach.lun));
        let lun = taken.fold(Luns::default(), Luns::with).lowest_free(settings.excluded);
        // The first disk is always sent, so that a refusal is Azure's own and never out of date.
        let count = self.entries.len() + self.attaches.len();
        let is_alone = self.attaches.is_empty() && self.detaches.is_empty();
        let fits = is_alone || limit.is_none_or(|limit| count < limit);
        match lun {
            Some(lun) if fits => {
                self.attaches.push(Attach { disk: disk.spelling.clone(), lun, caching });
                Ok(())
            }
            None if is_alone => {
                Err(Error::new(ErrorKind::LimitReached, "every LUN is in use or excluded"))
            }
            _ => Err(Error::new(ErrorKind::Conflict, "the VM has no room in this write")
                .with_retryable(true)),
        }
    }

    /// Azure refuses every attach while a detach that failed is still flagged in the list.
    fn finish_failed_detaches(&mut self) {
        if !matches!(self.vm.provisioning, Provisioning::Failed | Provisioning::Succeeded) {
            return;
        }
        for (index, entry) in self.entries.iter().enumerate() {
            let is_planned = self.detaches.iter().any(|detach| detach.index == index);
            if entry.is_leaving && entry.disk.is_some() && !is_planned {
                self.detaches.push(Detach { index, force: false });
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn len(&self) -> usize {
        self.attaches.len() + self.detaches.len()
    }

    /// The body of the action, which names only the disks that change.
    pub(super) fn action(&self) -> AttachDetachDataDisksRequest {
        let attach = |attach: &Attach| DataDisksToAttach {
            lun: attach.lun.try_into().ok(),
            caching: Some(attach.caching.clone()),
            delete_option: Some(DeleteOption::Detach),
            ..DataDisksToAttach::new(attach.disk.clone())
        };
        let detach = |detach: &Detach| DataDisksToDetach {
            disk_id: self.entries[detach.index].spelling.clone(),
            detach_option: detach.force.then_some(DetachOption::ForceDetach),
        };
        AttachDetachDataDisksRequest {
            data_disks_to_attach: self.attaches.iter().map(attach).collect(),
            data_disks_to_detach: self.detaches.iter().map(detach).collect(),
        }
    }

    /// The body of an update. Azure detaches any disk left out, so every entry goes back as it came.
    pub(super) fn update(&self) -> Result<Value> {
        if self.is_empty() {
            return Ok(json!({}));
        }
        let verbatim = self.vm.verbatim.clone().filter(|list| list.len() == self.entries.len());
        let mut list = verbatim.ok_or_else(|| unreadable("its list of data disks is odd"))?;
        for Detach { index, force } in &self.detaches {
            let entry = &mut list[*index];
            entry.insert("toBeDetached".to_owned(), true.into());
            match force {
                true => entry.insert("detachOption".to_owned(), "ForceDetach".into()),
                false => entry.remove("detachOption"),
            };
        }
        let added = self.attaches.iter().map(|Attach { disk, lun, caching }| {
            json!({
                "lun": lun,
                "createOption": "Attach",
                "caching": caching_name(caching),
                "deleteOption": "Detach",
                "managedDisk": {"id": disk},
            })
        });
        let list: Vec<_> = list.into_iter().map(Value::Object).chain(added).collect();
        Ok(json!({"properties": {"storageProfile": {"dataDisks": list}}}))
    }
}
