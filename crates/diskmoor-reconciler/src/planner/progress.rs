//! Says where each disk stands.

use diskmoor_core::DiskId;

use super::{Planner, steps::notice_event};
use crate::{
    DiskProgress, Event, Stage,
    state::{DiskState, Nodes, OperationKind, Standing},
};

impl Planner {
    pub(crate) fn disk_ids(&self) -> impl Iterator<Item = &DiskId> {
        self.disks.keys()
    }

    pub(crate) fn progress(&self, id: &DiskId) -> Option<DiskProgress> {
        let disk = self.disks.get(id)?;
        let stage = match disk.operation.as_ref().map(|operation| operation.kind) {
            _ if !disk.learnt => Stage::Reading,
            Some(OperationKind::Attach { .. }) => Stage::Attaching,
            Some(OperationKind::Detach(_)) => Stage::Detaching,
            None if is_settled(disk, &self.nodes) => Stage::Settled,
            None => Stage::Waiting,
        };
        let notices = disk.notices.iter().map(|(node, notice)| Event {
            disk: Some(id.clone()),
            node: Some(node.clone()),
            kind: notice_event(disk, node, *notice),
        });
        // A disk can be held up by the failure of another in its group.
        let group = disk.group.as_deref().unwrap_or(std::slice::from_ref(id));
        let failures = group.iter().filter_map(|id| self.disks.get(id)?.last_failure.as_deref());
        let failures = failures.filter(|_| stage != Stage::Settled).cloned();
        let listed = disk.holds.iter().filter(|(_, hold)| hold.listed);
        Some(DiskProgress {
            stage,
            wanted_on: disk.placement.nodes.clone(),
            holders: disk.holds.keys().cloned().collect(),
            published_on: listed.map(|(node, _)| node.clone()).collect(),
            reasons: failures.chain(notices).collect(),
        })
    }
}

fn is_settled(disk: &DiskState, nodes: &Nodes) -> bool {
    let attaches_itself =
        |node| nodes.get(node).is_some_and(|it| it.standing == Standing::SelfManaged);
    let wanted = &disk.placement.nodes;
    let room = if disk.placement.options.shared { wanted.len() } else { wanted.len().min(1) };
    disk.holds.len() == room
        && disk
            .holds
            .iter()
            .all(|(node, hold)| (hold.listed || attaches_itself(node)) && wanted.contains(node))
}
