//! Node failover and volume diagnosis for Kubernetes, over any diskmoor provider.
//!
//! [`Failover`] puts the out-of-service taint on a Node once its Lease has stalled and the cloud
//! says that its machine is stopped or gone, so that the cluster's own CSI driver moves its volumes
//! in seconds. It first confirms that the instance is that Node's machine. [`Inquiry`] says
//! why a pod's volume is stuck, and [`Audit`] finds all that is stuck in a cluster. None writes to the cloud, unless you turn on
//! [fencing](FailoverOptions::fence_after).
//!
//! ```no_run
//! # async fn run(provider: std::sync::Arc<dyn diskmoor_core::VolumeProvider>) -> diskmoor_core::Result<()> {
//! use diskmoor_kube::{Cluster, Failover, FailoverOptions};
//!
//! let cluster = Cluster::from_env(None).await?;
//! let mut options = FailoverOptions::default();
//! options.enforce = true;
//! Failover::new(cluster, provider, options)?.run(std::future::pending()).await
//! # }
//! ```
//!
//! The default feature `openapi-version` chooses a version of `k8s-openapi`, which `kube` needs in
//! order to build. Turn it off if your program chooses one itself. Any will do.

mod audit;
mod checkup;
mod clouds;
mod cluster;
mod connection;
mod failover;
mod identity;
mod input;
mod kubeconfig;
mod lookup;
mod machine_ids;
mod marks;
mod names;
mod reasons;
mod secrets;
mod selector;
mod volume;
mod why;
mod wire;

pub use audit::{Audit, AuditOptions, Finding, Trouble};
pub use checkup::NodeCheck;
pub use cluster::Cluster;
pub use failover::{Failover, FailoverOptions, NodeLimit, Readiness};
pub use selector::NodeSelector;
pub use why::{Cause, Diagnosis, Inquiry, VolumeDiagnosis};
