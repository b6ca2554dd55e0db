//! An attach/detach controller over any diskmoor provider.
//!
//! Tell a [`Reconciler`] which disks you manage, where each is wanted and what each node reports.
//! It brings the cloud there, touches no other disk, and says what it does in [`Event`]s. [`Move`]
//! does a single failover by the same rules, and [`GroupMove`] one of several disks.
//!
//! ```no_run
//! use std::sync::Arc;
//! use diskmoor_core::VolumeProvider;
//! use diskmoor_reconciler::{Node, Placement, Policy, Reconciler};
//!
//! # async fn example(provider: Arc<dyn VolumeProvider>) {
//! let (reconciler, handle) = Reconciler::new(provider, Policy::default());
//! handle.set_node(&"i-0123456789abcdef0".into(), Node::healthy());
//! handle.want(&"vol-0123456789abcdef0".into(), Placement::on(["i-0123456789abcdef0".into()]));
//! reconciler.run(|event| println!("{event}")).await;
//! # }
//! ```
//!
//! # The rules
//!
//! 1. One operation per disk at a time. A failure backs off for that disk, node and direction alone.
//! 2. An exclusive disk is detached before it is attached elsewhere. Of several nodes that want it,
//!    one gets it, and each that waits has one [`EventKind::MultiAttach`].
//! 3. Each node has a [`Publication`] of the disks that it may mount. A disk is withdrawn from it
//!    before it is detached, and put back if it is wanted there again.
//! 4. A detach starts when a report made after the withdrawal omits the disk, or the node is
//!    unhealthy and a fresh answer says that its instance is stopped or gone. No report means in use.
//! 5. A silent node whose instance still runs keeps its disks, unless [`Policy::override_after`]
//!    has passed. A healthy node's report is never overridden.
//! 6. A node that was removed counts as unhealthy.
//! 7. A failover detach is sent `only_if_stopped`, so an instance that is back keeps its disk.
//! 8. A periodic check finds disks that were detached behind our back. Failover never needs it.
//! 9. A node that does its own attaching is left alone.
//! 10. Nothing is stored. A holder that is none of your nodes loses a disk only if it is gone.
//! 11. Every decision and failure is an event with its reason.
//! 12. An unhealthy node is powered off only under [`Policy::fence_after`], while most other nodes
//!     are healthy, and never once it has been removed. Its disks then leave by rule 4.
//! 13. An exclusive disk is withdrawn for another node's sake only while the cloud says that such a
//!     node could take it.
//! 14. The disks of a [group](Handle::want_group) go to one node, and are first published together.
//!
//! The feature `serde` makes publications, events and progress serialisable.

mod course;
mod decide;
mod directory;
mod event;
mod fence;
mod group_move;
mod handle;
mod input;
mod one_move;
mod planner;
mod policy;
mod progress;
mod reconciler;
#[cfg(test)]
mod simulation;
mod state;
mod survey;
#[cfg(feature = "serde")]
mod versioned;

pub use event::{Event, EventKind, Grounds, Publication, Revision};
pub use group_move::GroupMove;
pub use handle::Handle;
pub use input::{Node, Placement};
pub use one_move::{Move, MoveOptions, Moved};
pub use policy::Policy;
pub use progress::{DiskProgress, Stage};
pub use reconciler::Reconciler;
