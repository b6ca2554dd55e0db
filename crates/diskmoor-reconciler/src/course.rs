//! Rules 13 and 14: whether a disk may leave its holder for where it is wanted, and which node a
//! group goes to. A disk that is in no group is judged as a group of one.

use std::{cmp::Reverse, time::Duration};

use diskmoor_core::InstanceId;

use crate::state::{DiskState, Nodes, Standing, Verdict};

/// How often a target is checked again while a disk waits to leave for it.
pub(crate) const CHECK_AGAIN: Duration = Duration::from_secs(15);

/// Every disk of a group is given the same course.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Course {
    /// The placement is followed as it is.
    Free,
    /// The group goes to this node, and to no other.
    To(InstanceId),
    /// An answer is awaited. Publications stay as they are, and nothing is begun.
    Wait,
    /// No wanted node can take the disks, so their holders keep them.
    Stay,
}

/// The course of `members`, which share one placement, and the nodes whose checks it rests on.
pub(crate) fn course<'a>(
    members: &[&'a DiskState],
    nodes: &Nodes,
) -> (Course, Vec<&'a InstanceId>) {
    let standing = |node: &InstanceId| nodes.get(node).map_or(Standing::Stranger, |it| it.standing);
    let count =
        |test: &dyn Fn(&DiskState) -> bool| members.iter().filter(|disk| test(disk)).count();
    let held_by = |node: &InstanceId| count(&|disk| disk.holds.contains_key(node));
    let listed_on =
        |node: &InstanceId| count(&|disk| disk.holds.get(node).is_some_and(|it| it.listed));
    let Some(placement) = members.first().map(|disk| &disk.placement) else {
        return (Course::Free, Vec::new());
    };
    let is_group = members.len() > 1;
    let has_something_to_lose = |disk: &DiskState| {
        disk.holds.iter().any(|(node, hold)| standing(node).is_ours() && hold.is_usable())
            && !placement.nodes.iter().any(|node| disk.holds.contains_key(node))
    };
    if placement.options.shared
        || placement.nodes.is_empty()
        || !(is_group || count(&has_something_to_lose) > 0)
    {
        return (Course::Free, Vec::new());
    }
    if members.iter().any(|disk| !disk.learnt) {
        return (Course::Wait, Vec::new());
    }

    // The node that has most of the group comes first, so that a group which has begun to arrive
    // somewhere is not sent elsewhere.
    let mut candidates: Vec<_> = placement.nodes.iter().collect();
    candidates.sort_by_key(|node| {
        let standing = standing(node);
        (
            Reverse((listed_on(node), held_by(node))),
            standing != Standing::Healthy,
            !standing.takes_disks(),
        )
    });
    let mut checked = Vec::new();
    for node in candidates {
        if !standing(node).has_record() && held_by(node) == 0 {
            continue;
        }
        checked.push(node);
        let absent = members.iter().filter(|disk| !disk.holds.contains_key(node));
        let verdict =
            |disk: &&DiskState| disk.targets.get(node).map_or(Verdict::Pending, |it| it.verdict);
        match absent.map(verdict).max().unwrap_or(Verdict::Fit) {
            Verdict::Fit if is_group => return (Course::To(node.clone()), checked),
            Verdict::Fit => return (Course::Free, checked),
            Verdict::Pending => return (Course::Wait, checked),
            // A failed read is no reason to take the rest of the group off this node.
            Verdict::Unknown if held_by(node) > 0 => break,
            Verdict::Unknown | Verdict::Unfit => {}
        }
    }
    (Course::Stay, checked)
}
