//! The caller's way in.

use std::collections::BTreeMap;

use diskmoor_core::{DiskId, InstanceId};
use tokio::sync::{mpsc, oneshot};

use crate::{
    DiskProgress, Node, Placement, Revision,
    input::{Input, Message, Question, Report},
};

/// Tells a [`Reconciler`](crate::Reconciler) what is wanted and what nodes report.
///
/// Each call that tells it something replaces the last one on its subject and returns at once. A node is named by its
/// instance's ID. Any spelling will do, and events use the one last given to
/// [`set_node`](Self::set_node) or [`want`](Self::want). Calls after the reconciler has stopped do
/// nothing.
#[derive(Clone, Debug)]
pub struct Handle(pub(crate) mpsc::UnboundedSender<Message>);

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

    /// Manages `disks` as a group, such as a database's data and its log, and says where it is wanted.
    ///
    /// The group goes to one node. None of its disks leaves a holder until that node is known to be
    /// able to take them all, none is attached there while another is held elsewhere, and they are
    /// first published together. With `shared` options, every wanted node gets each disk as usual.
    ///
    /// A later call that names one of the disks takes it out of the group, and the rest stay a group.
    pub fn want_group(&self, disks: impl IntoIterator<Item = DiskId>, placement: Placement) {
        self.send(Input::Group(disks.into_iter().collect(), placement));
    }

    /// Where `disk` stands after all the calls made so far. Name it as you last did to
    /// [`want`](Self::want). `None` if it is not managed, or the reconciler has stopped.
    ///
    /// It is answered by [`Reconciler::run`](crate::Reconciler::run), so it waits until that runs.
    pub async fn progress(&self, disk: &DiskId) -> Option<DiskProgress> {
        self.ask(Some(disk.clone())).await?.into_values().next()
    }

    /// The same for every managed disk. `None` if the reconciler has stopped.
    pub async fn all_progress(&self) -> Option<BTreeMap<DiskId, DiskProgress>> {
        self.ask(None).await
    }

    async fn ask(&self, disk: Option<DiskId>) -> Option<BTreeMap<DiskId, DiskProgress>> {
        let (answer, answered) = oneshot::channel();
        self.0.send(Message::Question(Question { disk, answer })).ok()?;
        answered.await.ok()
    }

    /// Stops managing `disk`. It leaves the publications and stays attached where it is.
    pub fn forget(&self, disk: &DiskId) {
        self.send(Input::Disk(disk.clone(), None));
    }

    fn send(&self, input: Input) {
        // A reconciler that has stopped has no use for it.
        let _ = self.0.send(Message::Input(input));
    }
}
