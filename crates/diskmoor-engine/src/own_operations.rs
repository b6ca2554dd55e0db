//! Lets a driver tell its own running operations from other processes'.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use diskmoor_core::DiskId;

use crate::concurrency::lock;

type DisksByOperation = Arc<Mutex<BTreeMap<Arc<str>, Vec<DiskId>>>>;

/// The operations that the engine is following, for
/// [`Driver::earlier_work`](crate::Driver::earlier_work).
#[derive(Debug, Default)]
pub struct OwnOperations(DisksByOperation);

/// Keeps an ID in [`OwnOperations`] until it is dropped. It belongs in the driver's operation.
#[derive(Debug)]
pub struct OwnOperation(DisksByOperation, Arc<str>);

impl OwnOperations {
    /// Notes that the operation `id` is ours, and which disks it is for.
    pub fn add(&self, id: &str, disks: Vec<DiskId>) -> OwnOperation {
        let id = Arc::<str>::from(id);
        lock(&self.0).insert(Arc::clone(&id), disks);
        OwnOperation(Arc::clone(&self.0), id)
    }

    /// The disks of the operation `id`, if it is ours and still followed.
    pub fn disks_of(&self, id: &str) -> Option<Vec<DiskId>> {
        lock(&self.0).get(id).cloned()
    }
}

impl Drop for OwnOperation {
    fn drop(&mut self) {
        lock(&self.0).remove(&self.1);
    }
}
