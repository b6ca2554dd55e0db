//! The state of one simulated account, and the changes that take no time.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use super::past::Past;
use super::schedule::Schedule;
use super::{
    Attrs, Auth, Change, Disk, Event, Failure, Instance, Link, NewOperation, Power, Quotas, Record,
    Revision, Staleness, Timing,
};

/// The state of one simulated account.
///
/// Changing something that does not exist does nothing.
#[derive(Debug, Default)]
pub struct World {
    /// The secret and the tokens.
    pub auth: Auth,
    /// The API quotas.
    pub quotas: Quotas,
    /// How long operations take.
    pub timing: Timing,
    /// Times that override `timing`, by disk. An operation on several takes that of the lowest ID.
    pub disk_times: BTreeMap<String, std::time::Duration>,
    /// A page size that overrides any larger one.
    pub page_limit: Option<usize>,
    /// Switches that only one cloud has.
    pub attrs: Attrs,
    /// What happened.
    pub record: Record,
    instances: BTreeMap<String, Instance>,
    disks: BTreeMap<String, Disk>,
    deleted_instances: BTreeMap<String, Instance>,
    past_instances: Past<Instance>,
    past_disks: Past<Disk>,
    revision: Revision,
    serial: u64,
    /// Set while a stale read is being served.
    pub(crate) staleness: Option<Staleness>,
    /// Set while a fleet is being created, which has no past worth its memory.
    pub(crate) seeding: bool,
    pub(crate) schedule: Schedule,
}

/// What becomes of a deleted instance's disks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    /// They are free at once.
    Clean,
    /// They name the instance until a detach operation, which can be held, has finished.
    Gradual,
    /// They name the instance until someone clears the record.
    Leftover,
}

/// Why most clouds would refuse an attach, in the order of the checks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// There is no such instance.
    NoInstance,
    /// There is no such disk.
    NoDisk,
    /// The disk is in another zone.
    WrongZone,
    /// The instance has a link to the disk, in any phase.
    AlreadyAttached,
    /// That other instance holds the disk, which is not made for sharing.
    HeldBy(String),
    /// Another disk has the slot.
    SlotTaken,
    /// The instance is full.
    LimitReached,
}

impl World {
    /// A number not given out before, counting from 1.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// How many items go on a page, when the cloud or the client would have `usual`.
    pub fn page_size(&self, usual: usize) -> usize {
        self.page_limit.map_or(usual, |limit| limit.min(usual)).max(1)
    }

    /// The present, for a later stale read to go back to.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// The instance as it is.
    pub fn instance(&self, id: &str) -> Option<&Instance> {
        self.instances.get(id)
    }

    /// The disk as it is.
    pub fn disk(&self, id: &str) -> Option<&Disk> {
        self.disks.get(id)
    }

    /// The link as it is, which may be a leftover record.
    pub fn link(&self, instance: &str, disk: &str) -> Option<&Link> {
        self.disk(disk)?.link(instance)
    }

    /// What an instance was when it was deleted, without its links.
    pub fn deleted_instance(&self, id: &str) -> Option<&Instance> {
        self.deleted_instances.get(id)
    }

    /// The instance as this request sees it: as it was earlier, if the read is to be stale.
    pub fn seen_instance(&self, id: &str) -> Option<&Instance> {
        self.staleness.and_then(|by| self.past_instances.get(id, by)).or_else(|| self.instance(id))
    }

    /// The disk as this request sees it.
    pub fn seen_disk(&self, id: &str) -> Option<&Disk> {
        self.staleness.and_then(|by| self.past_disks.get(id, by)).or_else(|| self.disk(id))
    }

    /// The instances whose IDs start with `prefix` and sort after `after`, in order. Either may be
    /// empty.
    pub fn instances(&self, prefix: &str, after: &str) -> impl Iterator<Item = &Instance> {
        range(&self.instances, prefix, after)
    }

    /// The disks, chosen in the same way.
    pub fn disks(&self, prefix: &str, after: &str) -> impl Iterator<Item = &Disk> {
        range(&self.disks, prefix, after)
    }

    /// The deleted instances, chosen in the same way.
    pub fn deleted_instances(&self, prefix: &str, after: &str) -> impl Iterator<Item = &Instance> {
        range(&self.deleted_instances, prefix, after)
    }

    /// Adds an instance, which has no links yet.
    pub fn insert_instance(&mut self, instance: Instance) {
        self.deleted_instances.remove(&instance.id);
        self.instances.insert(instance.id.clone(), instance);
    }

    /// Adds a disk, which has no links yet.
    pub fn insert_disk(&mut self, disk: Disk) {
        self.disks.insert(disk.id.clone(), disk);
    }

    /// Changes anything about an instance but its ID and links, and raises its version.
    pub fn edit_instance(&mut self, id: &str, edit: impl FnOnce(&mut Instance)) {
        let Some(instance) = self.instances.get_mut(id) else { return };
        self.revision.0 += 1;
        if !self.seeding {
            self.past_instances.keep(id, instance.clone(), self.revision);
        }
        instance.version += 1;
        edit(instance);
    }

    /// Changes anything about a disk but its ID and links.
    pub fn edit_disk(&mut self, id: &str, edit: impl FnOnce(&mut Disk)) {
        let Some(disk) = self.disks.get_mut(id) else { return };
        self.revision.0 += 1;
        if !self.seeding {
            self.past_disks.keep(id, disk.clone(), self.revision);
        }
        edit(disk);
    }

    /// Changes anything about a link but its two ends.
    pub fn edit_link(&mut self, instance: &str, disk: &str, edit: impl FnOnce(&mut Link)) {
        if let Some(mut link) = self.link(instance, disk).cloned() {
            edit(&mut link);
            self.put_link(link);
        }
    }

    /// Sets an instance's power at once.
    pub fn set_power(&mut self, id: &str, power: Power) {
        self.edit_instance(id, |instance| {
            instance.power = power;
            instance.guest_hangs &= power != Power::Stopped;
        });
        self.record.note(|| Event::Power(id.to_owned(), power));
    }

    /// Adds or replaces a link at once and with no check, on both the instance and the disk.
    pub fn put_link(&mut self, link: Link) {
        let link = Arc::new(link);
        let put = |links: &mut Vec<Arc<Link>>| {
            let same = |old: &Link| old.instance == link.instance && old.disk == link.disk;
            if let Some(old) = links.iter_mut().find(|old| same(old)) {
                *old = link.clone();
            } else {
                links.reserve_exact(1);
                links.push(link.clone());
            }
        };
        if self.disk(&link.disk).is_none() {
            return;
        }
        self.edit_instance(&link.instance, |instance| put(&mut instance.links));
        self.edit_disk(&link.disk, |disk| put(&mut disk.links));
        if self.seeding {
            return;
        }
        let (instance, disk) = (link.instance.clone(), link.disk.clone());
        self.record.note(|| Event::Link { instance, disk, phase: Some(link.phase) });
        if self.disk(&link.disk).is_some_and(|disk| self.is_held_twice(disk)) {
            self.record.held_twice.insert(link.disk.clone());
        }
    }

    fn is_held_twice(&self, disk: &Disk) -> bool {
        let living = || disk.links.iter().filter(|link| self.instance(&link.instance).is_some());
        !disk.shareable && living().count() > 1 && living().any(|link| !link.read_only)
    }

    /// Removes a link or a leftover record at once.
    pub fn remove_link(&mut self, instance: &str, disk: &str) {
        if self.link(instance, disk).is_none() {
            return;
        }
        self.edit_instance(instance, |holder| holder.links.retain(|link| link.disk != disk));
        self.edit_disk(disk, |held| held.links.retain(|link| link.instance != instance));
        let (instance, disk) = (instance.to_owned(), disk.to_owned());
        self.record.note(|| Event::Link { instance, disk, phase: None });
    }

    /// Deletes a disk, and any link to it.
    pub fn delete_disk(&mut self, id: &str) {
        let Some(links) = self.disk(id).map(|disk| disk.links.clone()) else { return };
        for link in links {
            self.remove_link(&link.instance, id);
        }
        // Leaves its last version for stale reads.
        self.edit_disk(id, |_| ());
        self.disks.remove(id);
        self.record.deleted.insert(id.to_owned());
    }

    /// Deletes an instance and the disks marked to go with it, and fails its operations.
    pub fn delete_instance(&mut self, id: &str, deletion: Deletion) {
        for operation in self.unfinished_on(id).map(|op| op.id).collect::<Vec<_>>() {
            self.finish(operation, Err(Failure::InstanceDeleted));
        }
        self.edit_instance(id, |_| ());
        let Some(mut instance) = self.instances.remove(id) else { return };
        let mut releases = Vec::new();
        for link in std::mem::take(&mut instance.links) {
            match deletion {
                _ if link.delete_with_instance => self.delete_disk(&link.disk),
                _ if link.boot => self.remove_link(id, &link.disk),
                Deletion::Clean => self.remove_link(id, &link.disk),
                Deletion::Gradual => releases.push(Change::detach(&link.disk)),
                Deletion::Leftover => {}
            }
        }
        self.deleted_instances.insert(id.to_owned(), instance);
        self.record.note(|| Event::InstanceDeleted(id.to_owned()));
        if !releases.is_empty() {
            self.begin(NewOperation::new(id, releases).by_another_client());
        }
    }

    /// Whether most clouds would make `link`. An instance with no limit of its own holds
    /// `usual_limit` data disks. Power is left to the front.
    pub fn check_attach(&self, link: &Link, usual_limit: usize) -> Result<(), Refusal> {
        let instance = self.instance(&link.instance).ok_or(Refusal::NoInstance)?;
        let disk = self.disk(&link.disk).ok_or(Refusal::NoDisk)?;
        let data_disks = instance.links.iter().filter(|link| !link.boot).count();
        if !disk.zone.is_empty() && disk.zone != instance.zone {
            Err(Refusal::WrongZone)
        } else if disk.link(&instance.id).is_some() {
            Err(Refusal::AlreadyAttached)
        } else if let (false, Some(holder)) = (disk.shareable, disk.links.first()) {
            Err(Refusal::HeldBy(holder.instance.clone()))
        } else if instance.link_in(&link.slot).is_some() {
            Err(Refusal::SlotTaken)
        } else if data_disks >= instance.attach_limit.unwrap_or(usual_limit) {
            Err(Refusal::LimitReached)
        } else {
            Ok(())
        }
    }
}

fn range<'a, T>(
    map: &'a BTreeMap<String, T>,
    prefix: &str,
    after: &str,
) -> impl Iterator<Item = &'a T> + use<'a, T> {
    let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
    let entries = map.range::<str, _>((start, Bound::Unbounded));
    let prefix = prefix.to_owned();
    entries.take_while(move |(id, _)| id.starts_with(&prefix)).map(|(_, value)| value)
}
