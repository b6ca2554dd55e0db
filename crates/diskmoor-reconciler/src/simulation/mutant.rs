//! Controllers that each break one rule, to show that the simulation notices.
//!
//! Each is the real reconciler with its inputs, events or provider altered from outside.

use std::collections::BTreeMap;

use diskmoor_contract::memory::MemoryCloud;
use diskmoor_core::{Attachment, DiskId, InstanceId};

use super::provider::TestProvider;
use crate::{Event, EventKind, Handle, Placement};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mutant {
    /// The reconciler as it is.
    None,
    /// Breaks rule 2, by taking every disk for a shared one.
    AttachesBeforeDetaching,
    /// Breaks rule 3, by keeping a disk in the node's publication until it is detached.
    DoesNotWithdraw,
    /// Breaks rule 4, by answering each publication itself with "nothing is in use".
    DoesNotWaitForAReport,
    /// Breaks rule 7, by sending a failover detach without `only_if_stopped`.
    IgnoresARestart,
    /// Breaks rule 12, by going on with a power-off when the node is healthy again.
    IgnoresARecovery,
    /// Breaks rule 14, by placing each disk of a group by itself.
    IgnoresGroups,
}

impl Mutant {
    pub(super) fn provider(self, cloud: &MemoryCloud) -> TestProvider {
        let mut provider = TestProvider::new(cloud);
        provider.drops_only_if_stopped = self == Self::IgnoresARestart;
        provider.ignores_cancellation = self == Self::IgnoresARecovery;
        provider
    }

    pub(super) fn placement(self, placement: &Placement) -> Placement {
        let mut placement = placement.clone();
        placement.options.shared |= self == Self::AttachesBeforeDetaching;
        placement
    }

    /// What each of the reconciler's events passes through before the nodes see it.
    pub(super) fn event_filter(self, handle: Handle) -> impl FnMut(Event) -> Event + Send + use<> {
        let mut published = BTreeMap::<InstanceId, BTreeMap<DiskId, Attachment>>::new();
        move |mut event| {
            let Event { disk, node: Some(node), kind } = &mut event else { return event };
            match (self, kind) {
                (Self::DoesNotWaitForAReport, EventKind::Published(list)) => {
                    handle.report(node, list.revision, []);
                }
                (Self::DoesNotWithdraw, EventKind::Published(list)) => {
                    let kept = published.entry(node.clone()).or_default();
                    kept.append(&mut list.disks);
                    list.disks = kept.clone();
                }
                (Self::DoesNotWithdraw, EventKind::Detached | EventKind::Lost) => {
                    let kept = published.entry(node.clone()).or_default();
                    kept.retain(|id, _| Some(id) != disk.as_ref());
                }
                _ => {}
            }
            event
        }
    }
}
