//! The failover controller.
//!
//! `watch` fills the `roster`, `schedule` picks the Nodes that need a `pass`, and a pass reads the
//! facts, lets `decide` choose, and has `act` write. `roster`, `decide` and `pods` do no I/O.

mod act;
mod decide;
mod election;
mod options;
mod pass;
mod pods;
mod report;
mod roster;
mod schedule;
mod watch;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use diskmoor_core::{Result, VolumeProvider};
pub use options::{FailoverOptions, NodeLimit};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use self::{election::Election, roster::Roster};
use crate::Cluster;

const STOP_LIMIT: Duration = Duration::from_secs(5);

/// Takes a Node out of service once its Lease has stalled and the cloud says that its machine is
/// stopped or gone, and returns it when it is back and clean.
///
/// It only reads from the cloud. Its state is an annotation on the Node, so it can be killed at any
/// step. Run several: they elect a leader. Metrics go to the `metrics` facade.
#[derive(Debug)]
pub struct Failover(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    cluster: Cluster,
    provider: Arc<dyn VolumeProvider>,
    options: FailoverOptions,
    election: Election,
    roster: Mutex<Roster>,
    /// The Events that are being written.
    events: TaskTracker,
}

impl Shared {
    fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Failover {
    /// Checks `options`, and sends nothing.
    pub fn new(
        cluster: Cluster,
        provider: Arc<dyn VolumeProvider>,
        options: FailoverOptions,
    ) -> Result<Self> {
        options.check()?;
        let election = Election::new(cluster.clone(), &options);
        let roster = Mutex::new(Roster::new(options.stall_after));
        let events = TaskTracker::new();
        Ok(Self(Arc::new(Shared { cluster, provider, options, election, roster, events })))
    }

    /// A handle for a readiness probe.
    pub fn readiness(&self) -> Readiness {
        Readiness(self.0.clone())
    }

    /// Runs until `stop` ends, and then takes up to 5 s to give up the lead and write its last
    /// Events. Failures of Kubernetes and of the cloud are logged and tried again, not returned.
    ///
    /// Dropping the future is safe too, but another replica then waits for the Lease to run out.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        let shared = &*self.0;
        let (cloud, enforce) = (shared.provider.name(), shared.options.enforce);
        tracing::info!(cloud, enforce, "watching Nodes");
        tokio::select! {
            () = stop => {}
            never = watch::run(shared) => match never {},
            never = shared.election.run() => match never {},
            never = schedule::run(shared) => match never {},
        }
        shared.events.close();
        let (resigned, written) = tokio::join!(
            timeout(STOP_LIMIT, shared.election.resign()),
            timeout(STOP_LIMIT, shared.events.wait()),
        );
        if written.is_err() {
            tracing::warn!(events = shared.events.len(), "stopping with Events unwritten");
        }
        if !matches!(resigned, Ok(Ok(()))) {
            tracing::warn!("cannot give up the leader's Lease, which will run out by itself");
        }
        Ok(())
    }
}

/// Tells whether a [`Failover`] can see its cluster.
#[derive(Clone, Debug)]
pub struct Readiness(Arc<Shared>);

impl Readiness {
    /// Whether every watch is up. A replica that does not lead is ready too.
    pub fn is_ready(&self) -> bool {
        self.0.roster().is_current()
    }
}
