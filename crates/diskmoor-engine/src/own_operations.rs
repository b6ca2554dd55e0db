//! Lets a driver tell its own running operations from other processes'.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use crate::concurrency::lock;

/// The IDs of the operations that the engine is following, which
/// [`Driver::earlier_work`](crate::Driver::earlier_work) must ignore.
#[derive(Debug, Default)]
pub struct OwnOperations(Arc<Mutex<BTreeSet<Arc<str>>>>);

/// Keeps an ID in [`OwnOperations`] until it is dropped. It belongs in the driver's operation.
#[derive(Debug)]
pub struct OwnOperation(Arc<Mutex<BTreeSet<Arc<str>>>>, Arc<str>);

impl OwnOperations {
    /// Notes that the operation `id` is ours.
    pub fn add(&self, id: &str) -> OwnOperation {
        let id = Arc::<str>::from(id);
        lock(&self.0).insert(Arc::clone(&id));
        OwnOperation(Arc::clone(&self.0), id)
    }

    /// Whether the operation `id` is ours, and still followed.
    pub fn contains(&self, id: &str) -> bool {
        lock(&self.0).contains(id)
    }
}

impl Drop for OwnOperation {
    fn drop(&mut self) {
        lock(&self.0).remove(&self.1);
    }
}
