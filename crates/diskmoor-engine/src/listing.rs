//! Collects a list of the whole scope, keeping only what the caller asked for.

use std::collections::BTreeMap;

use diskmoor_core::{DiskId, InstanceId, ListOptions, ListedDisk, ListedInstance};

/// The matches so far. An item that two pages show is kept once.
#[derive(Debug)]
pub struct Matches<Id, T> {
    options: ListOptions,
    items: BTreeMap<Id, T>,
}

/// Where a driver puts the instances that it lists.
pub type InstanceMatches = Matches<InstanceId, ListedInstance>;
/// Where a driver puts the disks that it lists.
pub type DiskMatches = Matches<DiskId, ListedDisk>;

impl<Id, T> Matches<Id, T> {
    pub(crate) fn new(options: &ListOptions) -> Self {
        Self { options: options.clone(), items: BTreeMap::new() }
    }

    pub(crate) fn into_list(self) -> Vec<T> {
        self.items.into_values().collect()
    }
}

impl InstanceMatches {
    /// Keeps `instance` if it matches.
    pub fn add(&mut self, instance: ListedInstance) {
        if self.options.matches(instance.name.as_deref(), &instance.tags) {
            self.items.insert(instance.id.clone(), instance);
        }
    }
}

impl DiskMatches {
    /// Keeps `disk` if it matches.
    pub fn add(&mut self, disk: ListedDisk) {
        if self.options.matches(disk.name.as_deref(), &disk.tags) {
            self.items.insert(disk.id.clone(), disk);
        }
    }
}
