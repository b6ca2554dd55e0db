//! The state that the controller's loops share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use diskmoor_core::VolumeProvider;
use tokio::sync::{Notify, Semaphore};
use tokio_util::task::TaskTracker;

use super::{
    cache::Cache,
    decide::{Facts, Step},
    election::Election,
    view::NodeView,
};
use crate::{Cluster, FailoverOptions, wire::Node};

/// How many passes may be reading from the API server at once.
const READERS: usize = 32;

/// The function that makes every decision.
pub(super) type Decide = fn(&Facts<'_>, &FailoverOptions) -> Step;

#[derive(Debug)]
pub(super) struct Controller {
    pub(super) cluster: Cluster,
    pub(super) provider: Arc<dyn VolumeProvider>,
    pub(super) options: FailoverOptions,
    pub(super) decide: Decide,
    pub(super) election: Election,
    /// A pass gives its permit back before it asks the cloud. Otherwise the Nodes of a zone that
    /// hangs would take every permit, and delay the Nodes of healthy zones.
    pub(super) readers: Semaphore,
    /// The Events that are being written.
    pub(super) events: TaskTracker,
    /// Wakes the power-offs under way when any Node's Lease has been renewed.
    pub(super) renewal: Notify,
    cache: Mutex<Cache>,
}

impl Controller {
    pub(super) fn new(
        cluster: Cluster,
        provider: Arc<dyn VolumeProvider>,
        options: FailoverOptions,
        decide: Decide,
    ) -> Self {
        Self {
            election: Election::new(cluster.clone(), &options),
            cache: Mutex::new(Cache::new(options.stall_after)),
            readers: Semaphore::new(READERS),
            events: TaskTracker::new(),
            renewal: Notify::new(),
            cluster,
            provider,
            options,
            decide,
        }
    }

    pub(super) fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn view_of(&self, node: &Node) -> NodeView {
        NodeView::new(node, &self.options, self.election.lease())
    }
}
