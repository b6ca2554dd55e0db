//! The caller's way in.

use diskmoor_core::{DiskId, InstanceId};
use tokio::sync::mpsc;

use crate::{
    Node, Placement, Revision,
    input::{Input, Report},
};

/// Tells a [`Reconciler`](crate::Reconciler) what is wanted and what nodes report.
///
/// Each call replaces the last one on its subject and returns at once. A node is named by its
/// instance's ID. Any spelling will do, and events use the one last given to
/// [`set_node`](Self::set_node) or [`want`](Self::want). Calls after the reconciler has stopped do
/// nothing.
#[derive(Clone, Debug)]
pub struct Handle(pub(crate) mpsc::UnboundedSender<Input>);

impl Handle {
    /// Adds a node, or changes what is known of it.
    pub fn set_node(&self, node: &InstanceId, state: Node) {
        self.send(Input::Node(node.clone(), Some(state)));
    }

    /// The node's record is gone. It counts as unhealthy while it holds a disk, and gets no new one.
    pub fn remove_node(&self, node: &InstanceId) {
        self.send(Input::Node(node.clone(), None));
    }

    /// The node has exactly these disks in use, and will mount no other that the publication with
    /// revision `seen` leaves out.
    ///
    /// The revision is what shows that a report was made after a withdrawal, however late it
    /// arrives. So a node reports after each publication, even if its mounts are the same.
    pub fn report(
        &self,
        node: &InstanceId,
        seen: Revision,
        in_use: impl IntoIterator<Item = DiskId>,
    ) {
        let report = Report { seen, in_use: in_use.into_iter().collect() };
        self.send(Input::Report(node.clone(), report));
    }

    /// Manages `disk`, and says where it is wanted.
    pub fn want(&self, disk: &DiskId, placement: Placement) {
        self.send(Input::Disk(disk.clone(), Some(placement)));
    }

    /// Stops managing `disk`. It leaves the publications and stays attached where it is.
    pub fn forget(&self, disk: &DiskId) {
        self.send(Input::Disk(disk.clone(), None));
    }

    fn send(&self, input: Input) {
        // A reconciler that has stopped has no use for it.
        let _ = self.0.send(input);
    }
}
