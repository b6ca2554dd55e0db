//! The part of a Node that the controller keeps.

use crate::{
    FailoverOptions,
    identity::Identity,
    machine_ids::MachineIds,
    marks::{self, Skip, TaintState},
    wire::Node,
};

use super::{fence::marks::Marks, stand_in::Template};

/// All that decisions need of a Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct NodeView {
    pub(super) uid: String,
    pub(super) ids: MachineIds,
    /// The identity in the Node's annotation.
    pub(super) stored: Option<Identity>,
    /// Its status lists an attached volume.
    pub(super) has_volumes: bool,
    pub(super) volume_handles: Vec<String>,
    /// What a stand-in takes over from this Node.
    pub(super) template: Template,
    pub(super) ready: bool,
    /// We created it in place of a deleted Node, and it has no `providerID`.
    pub(super) stand_in: bool,
    /// A kubelet has written its status.
    pub(super) has_kubelet: bool,
    /// It has been deleted, and a finalizer keeps it.
    pub(super) terminating: bool,
    pub(super) selected: bool,
    /// It has anyone's out-of-service taint.
    pub(super) out: bool,
    pub(super) skip: Option<Skip>,
    pub(super) taint: TaintState,
    pub(super) fence: Marks,
}

impl NodeView {
    /// `owner` is this controller's leader Lease.
    pub(super) fn new(node: &Node, options: &FailoverOptions, owner: &str) -> Self {
        let mut taint = TaintState::of(node);
        let stand_in = node.spec.provider_id.is_empty()
            && taint.record().is_some_and(|record| record.stand_in_for.is_some());
        let is_own = taint.record().map(|record| record.owner == owner);
        // Our own stand-in is ours to delete, whatever its labels.
        let selected =
            (stand_in && is_own == Some(true)) || options.selector.matches(&node.metadata.labels);
        // Outside the selector, this controller only finishes what it began itself.
        if !selected && is_own == Some(false) {
            taint = TaintState::Foreign;
        }
        Self {
            uid: node.metadata.uid.clone(),
            ids: MachineIds::of(node),
            stored: Identity::of(node).ok().flatten(),
            has_volumes: !node.status.volumes_attached.is_empty(),
            volume_handles: node.volume_handles().map(str::to_owned).collect(),
            template: Template::of(node),
            stand_in,
            ready: node.is_ready(),
            has_kubelet: !node.status.node_info.kubelet_version.is_empty(),
            terminating: node.metadata.is_terminating(),
            selected,
            out: marks::is_out(node),
            skip: Skip::of(node),
            taint,
            fence: Marks::of(node, selected, owner),
        }
    }

    /// Whether this controller may take it out of service and delete its pods.
    pub(super) fn is_managed(&self) -> bool {
        self.selected && self.skip.is_none()
    }

    /// Whether it is a stand-in that no kubelet has taken over.
    pub(super) fn is_bare_stand_in(&self) -> bool {
        self.stand_in && !self.has_kubelet
    }
}
