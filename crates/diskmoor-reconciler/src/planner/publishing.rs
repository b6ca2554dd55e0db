//! Sends out publications, and drops the nodes that nothing refers to any more.

use std::{mem::take, time::Duration};

use diskmoor_core::{DiskId, InstanceId};
use tokio::time::Instant;

use super::Planner;
use crate::{
    Event, EventKind, Publication, Revision,
    state::{Hold, NodeState, Standing},
};

/// After a restart, a list that lacks a mounted disk would have the node let go of it. So the first
/// waits for all of the node's disks, but only this long once it has something to say.
const FIRST_LIST_WAIT: Duration = Duration::from_secs(60);

/// How long first publications wait for disks that are wanted elsewhere. One in a hung zone must
/// not hold up every node for long.
pub(super) const FIRST_READS_WAIT: Duration = Duration::from_secs(2);

impl Planner {
    pub(super) fn publish(&mut self, now: Instant) {
        while let Some((_, id)) = self.held_back.pop_front_if(|(due, _)| *due <= now) {
            self.touched.insert(id);
        }
        if self
            .first_reads_until
            .take_if(|until| *until <= now || self.unlearnt.is_empty())
            .is_some()
        {
            self.touched.extend(self.nodes.keys().cloned());
        }
        if self.knows_every_disk() {
            self.touched.append(&mut self.removed);
        }
        let touched = take(&mut self.touched);
        for id in &touched {
            let is_due = self.nodes.get(id).is_some_and(|node| {
                let is_whole = || node.standing.takes_disks() && self.knows_list_of(id, node);
                node.revision.is_none() && (node.first_list_due.is_some() || is_whole())
            });
            if is_due {
                self.unpublished.insert(id.clone());
            }
        }
        for id in take(&mut self.unpublished) {
            if !self.holds_back(&id, now) {
                self.publish_for(id);
            }
        }
        touched.into_iter().for_each(|id| self.drop_if_unused(id));
    }

    fn knows_every_disk(&self) -> bool {
        self.unlearnt.is_empty() && self.unresolved.is_none()
    }

    fn knows_list_of(&self, id: &InstanceId, node: &NodeState) -> bool {
        if self.first_reads_until.is_some()
            || self.unresolved.as_ref().is_some_and(|wanted_on| wanted_on.includes(id))
        {
            return false;
        }
        node.disks.iter().filter_map(|disk| self.disks.get(disk)).all(|disk| {
            let hold = disk.holds.get(id).filter(|hold| hold.withdrawn.is_none());
            let may_be_listed = |hold: &Hold| {
                let awaits_group = disk.group.is_some() && hold.attachment.is_some();
                hold.awaits_attachment || disk.is_undecided || awaits_group
            };
            disk.learnt && hold.is_none_or(|hold| hold.listed || !may_be_listed(hold))
        })
    }

    fn holds_back(&mut self, id: &InstanceId, now: Instant) -> bool {
        let is_ready = |node: &NodeState| node.revision.is_some() || self.knows_list_of(id, node);
        if self.nodes.get(id).is_none_or(is_ready) {
            return false;
        }
        let due =
            self.nodes.entry(id.clone()).or_default().first_list_due.get_or_insert_with(|| {
                self.held_back.push_back((now + FIRST_LIST_WAIT, id.clone()));
                now + FIRST_LIST_WAIT
            });
        now < *due
    }

    fn publish_for(&mut self, id: InstanceId) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let listed = |disk: &DiskId| {
            let hold = self.disks.get(disk)?.holds.get(&id).filter(|hold| hold.listed)?;
            Some((disk.clone(), hold.attachment.clone()?))
        };
        let disks = node.disks.iter().filter_map(listed).collect();
        self.last_revision += 1;
        node.revision = Some(self.last_revision);
        let kind =
            EventKind::Published(Publication { revision: Revision(self.last_revision), disks });
        self.output.events.push(Event { disk: None, node: Some(id), kind });
    }

    fn drop_if_unused(&mut self, id: InstanceId) {
        let is_unused = |node: &&NodeState| node.disks.is_empty() && !node.standing.has_record();
        let Some(node) = self.nodes.get(&id).filter(is_unused) else { return };
        if node.standing != Standing::Stranger && !self.knows_every_disk() {
            // It may yet turn out to hold one of those, and must not count as a stranger then.
            self.removed.insert(id);
        } else {
            self.nodes.remove(&id);
            self.output.dropped_nodes.push(id);
        }
    }
}
