//! The failover controller.
//!
//! Six loops run side by side, and share one [`Controller`]:
//!
//! | Loop | Its job |
//! |---|---|
//! | `watch` | Keeps the `cache` of Nodes, Leases and VolumeAttachments current |
//! | `election` | Chooses the one replica that may write |
//! | `confirm` | Asks the cloud about every Node in rounds, which builds each Node's `evidence` |
//! | `record` | Stores that evidence on the Nodes, and warns of what disagrees |
//! | `status` | Says how many Nodes are protected (`coverage`), and what stops the controller |
//! | `schedule` | Gives a `pass` to each Node that is silent, deleted or out of service |
//!
//! A pass reads the facts, lets `decide` choose one step, and has `act` write it. `fence` then
//! does the same for a Node that hangs. `cache`, `coverage`, `decide`, `evidence`, `pods` and
//! `stand_in` do no I/O, and are given the time.
//!
//! A Node is *out* while it has an out-of-service taint, whoever added it. A *place* is one slot
//! under a limit on Nodes. A Node that is out holds a place under
//! [`FailoverOptions::max_nodes_out`]. A fenced Node holds one there and another under
//! [`FailoverOptions::max_nodes_fenced`]. If no place is free, the next Node has to wait.

mod act;
#[cfg(test)]
mod api_delays;
mod cache;
mod confirm;
mod controller;
mod coverage;
mod decide;
mod election;
mod events;
mod evidence;
mod fence;
mod options;
mod pass;
mod permissions;
mod pods;
mod record;
mod schedule;
#[cfg(test)]
mod simulation;
mod stand_in;
mod status;
mod telemetry;
mod view;
mod watch;

use std::{sync::Arc, time::Duration};

use diskmoor_core::{Error, ErrorKind, Result, VolumeProvider};
pub(crate) use fence::marks::is_spared;
pub use options::{FailoverOptions, NodeLimit};
use tokio::time::timeout;

use self::controller::Controller;
use crate::Cluster;

/// A read of one object that takes longer than this has most likely met a dead API server. Writes
/// keep their longer deadline, since an admission webhook can take 10 s to time out.
const READ_LIMIT: Duration = Duration::from_secs(5);
const STOP_LIMIT: Duration = Duration::from_secs(5);

/// Takes a Node out of service once its Lease has stalled and the cloud says that its machine is
/// stopped or gone, and returns it to service when it is back.
///
/// It confirms beforehand that each Node's instance is that Node's machine, and leaves a Node alone
/// if the evidence disagrees. It only reads from the cloud, unless
/// [`FailoverOptions::fence_after`] is set. Its state is in annotations on the Nodes, so it can be
/// killed at any step. Run several: they elect a leader. Metrics go to the `metrics` facade.
#[derive(Debug)]
pub struct Failover(Arc<Controller>);

impl Failover {
    /// Checks `options`, and sends nothing.
    pub fn new(
        cluster: Cluster,
        provider: Arc<dyn VolumeProvider>,
        options: FailoverOptions,
    ) -> Result<Self> {
        options.check()?;
        if options.fence_after.is_some() && !provider.capabilities().power_control {
            let text =
                format!("{} cannot power instances off, which fencing needs", provider.name());
            return Err(Error::new(ErrorKind::Unsupported, text));
        }
        let cluster = Cluster { read_limit: READ_LIMIT, ..cluster };
        Ok(Self(Arc::new(Controller::new(cluster, provider, options, decide::decide))))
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
        let controller = &*self.0;
        let (cloud, enforce) = (controller.provider.name(), controller.options.enforce);
        let fence_after = controller.options.fence_after.map(tracing::field::debug);
        tracing::info!(cloud, enforce, fence_after, "watching Nodes");
        telemetry::start();
        tokio::select! {
            biased;
            () = stop => {}
            never = watch::run(controller) => match never {},
            never = controller.election.run() => match never {},
            never = confirm::run(controller) => match never {},
            never = record::run(controller) => match never {},
            never = status::run(controller) => match never {},
            never = schedule::run(controller) => match never {},
        }
        controller.events.close();
        let (resigned, written) = tokio::join!(
            timeout(STOP_LIMIT, controller.election.resign()),
            timeout(STOP_LIMIT, controller.events.wait()),
        );
        if written.is_err() {
            tracing::warn!(events = controller.events.len(), "stopping with Events unwritten");
        }
        if !matches!(resigned, Ok(Ok(()))) {
            tracing::warn!("cannot give up the leader's Lease, which will run out by itself");
        }
        Ok(())
    }
}

/// Tells whether a [`Failover`] can see its cluster.
#[derive(Clone, Debug)]
pub struct Readiness(Arc<Controller>);

impl Readiness {
    /// Whether every watch is up. A replica that does not lead is ready too, and so is one that
    /// cannot reach the cloud: the metric `diskmoor_failover_cannot_work` tells of that.
    pub fn is_ready(&self) -> bool {
        self.0.cache().is_current()
    }
}
