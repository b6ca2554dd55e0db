//! Keeps the record, and turns decisions into actions and events. No I/O happens here.
//!
//! Only disks that something has touched are decided again, so a change costs the same in a fleet
//! of any size.

mod answers;
mod fencing;
mod progress;
mod publishing;
mod steps;

use std::{
    collections::{BTreeSet, VecDeque},
    mem::take,
    sync::Arc,
};

use diskmoor_core::{AttachOptions, DetachOptions, DiskId, InstanceId, PowerOffOptions};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

pub(crate) use answers::Answer;
use fencing::Fencing;
use publishing::FIRST_READS_WAIT;

use crate::{
    Event, EventKind, Node, Placement, Policy,
    decide::decide,
    input::{Input, Report},
    state::{DiskState, Nodes, PowerWatch, WantedOn},
};

/// Work for the loop. A number comes back with the answer.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Attach {
        number: u64,
        disk: DiskId,
        node: InstanceId,
        options: AttachOptions,
    },
    Detach {
        number: u64,
        disk: DiskId,
        node: InstanceId,
        options: DetachOptions,
    },
    /// Ask whether the node could take the disk.
    CheckTarget {
        /// Whether a machine may be powered off for this node's sake.
        may_fence: bool,
        number: u64,
        disk: DiskId,
        node: InstanceId,
        options: AttachOptions,
    },
    /// Power the node off, if it holds one of the disks.
    Fence {
        number: u64,
        node: InstanceId,
        disks: Vec<DiskId>,
        options: PowerOffOptions,
    },
    Cancel {
        number: u64,
    },
    ReadPower(InstanceId),
    /// Read the power of a node that has just lost a disk to a failover.
    Aftercheck {
        disk: DiskId,
        node: InstanceId,
    },
    Survey {
        number: u64,
        disks: Vec<DiskId>,
    },
    Check(Vec<InstanceId>),
}

impl Action {
    /// How many disks or nodes it is about.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Survey { disks, .. } => disks.len(),
            Self::Check(nodes) => nodes.len(),
            _ => 1,
        }
    }

    /// The same work, as one action for each disk or node.
    pub(crate) fn split(self) -> Vec<Self> {
        match self {
            Self::Survey { number, disks } => {
                disks.into_iter().map(|disk| Self::Survey { number, disks: vec![disk] }).collect()
            }
            Self::Check(nodes) => nodes.into_iter().map(|node| Self::Check(vec![node])).collect(),
            single => vec![single],
        }
    }
}

/// The events go out before the actions start.
#[derive(Debug, Default)]
pub(crate) struct Output {
    pub(crate) events: Vec<Event>,
    pub(crate) actions: Vec<Action>,
    /// Nodes that are no longer on record.
    pub(crate) dropped_nodes: Vec<InstanceId>,
}

impl Output {
    fn say(&mut self, disk: &DiskId, node: &InstanceId, kind: EventKind) {
        self.events.push(Event { disk: Some(disk.clone()), node: Some(node.clone()), kind });
    }
}

#[derive(Debug)]
pub(crate) struct Planner {
    policy: Policy,
    nodes: Nodes,
    /// Boxed, so that the room which a map keeps spare costs little.
    disks: FxHashMap<DiskId, Box<DiskState>>,
    undecided: BTreeSet<DiskId>,
    /// Nodes whose publication is out of date.
    unpublished: BTreeSet<InstanceId>,
    /// Nodes that may be due their first publication, or due to be dropped.
    touched: BTreeSet<InstanceId>,
    /// Nodes whose first publication waits, in the order in which the waits end.
    held_back: VecDeque<(Instant, InstanceId)>,
    /// Disks whose holders are not known yet, and the removed nodes that are kept for their sake.
    unlearnt: BTreeSet<DiskId>,
    removed: BTreeSet<InstanceId>,
    /// `None` once each disk that was given before the start has had one look-up.
    unresolved: Option<WantedOn>,
    /// Until then, any node may turn out to hold a disk that was given before the start. `None` once
    /// the holders of all those are known.
    first_reads_until: Option<Instant>,
    to_survey: Vec<DiskId>,
    wakes: BTreeSet<(Instant, DiskId)>,
    /// `None` while a check runs, or if there are none.
    next_check: Option<Instant>,
    fencing: Fencing,
    last_revision: u64,
    last_number: u64,
    output: Output,
}

impl Planner {
    /// Revisions count up from `first_revision`, which must differ widely from run to run.
    pub(crate) fn new(policy: Policy, first_revision: u64, now: Instant) -> Self {
        let policy = policy.bounded();
        Self {
            next_check: policy.check_every.map(|period| now + period),
            policy,
            nodes: Nodes::default(),
            disks: FxHashMap::default(),
            undecided: BTreeSet::new(),
            unpublished: BTreeSet::new(),
            touched: BTreeSet::new(),
            held_back: VecDeque::new(),
            unlearnt: BTreeSet::new(),
            removed: BTreeSet::new(),
            unresolved: None,
            first_reads_until: Some(now + FIRST_READS_WAIT),
            to_survey: Vec::new(),
            wakes: BTreeSet::new(),
            fencing: Fencing::default(),
            last_revision: first_revision,
            last_number: 0,
            output: Output::default(),
        }
    }

    /// Takes in the caller's word, with its IDs resolved.
    pub(crate) fn apply(&mut self, input: Input, now: Instant) {
        match input {
            Input::Node(id, record) => self.set_node(id, record, now),
            Input::Report(id, report) => self.report(&id, report),
            Input::Disk(id, Some(placement)) => self.want(id, placement, None),
            Input::Group(ids, placement) => {
                let group: Arc<[DiskId]> = BTreeSet::from_iter(ids).into_iter().collect();
                for id in group.iter() {
                    self.want(id.clone(), placement.clone(), Some(Arc::clone(&group)));
                }
            }
            Input::Disk(id, None) => self.forget(&id),
        }
    }

    /// Says which nodes may have a disk that is not on record yet. Their first publications wait.
    pub(crate) fn set_unresolved(&mut self, unresolved: Option<WantedOn>) {
        if self.unresolved != unresolved {
            self.unresolved = unresolved;
            let waiting = self.nodes.iter().filter(|(_, node)| node.revision.is_none());
            self.touched.extend(waiting.map(|(id, _)| id.clone()));
        }
    }

    fn set_node(&mut self, id: InstanceId, record: Option<Node>, now: Instant) {
        let node = self.nodes.entry(id.clone()).or_default();
        let (before, standing) = (node.standing, node.standing.after(record, now));
        if standing != before {
            node.standing = standing;
            node.power = PowerWatch { asking: node.power.asking, ..PowerWatch::default() };
            self.undecided.extend(node.disks.iter().cloned());
            // A node that has changed may be able to take a disk that it could not.
            for disk in &node.disks {
                let target = self.disks.get_mut(disk).and_then(|disk| disk.targets.get_mut(&id));
                target
                    .into_iter()
                    .for_each(|target| (target.backoff, target.confirmed) = (None, None));
            }
        }
        self.count_node(&id, (before, standing), record.is_some_and(|record| record.fenced), now);
        self.touched.insert(id);
    }

    fn report(&mut self, id: &InstanceId, report: Report) {
        if let Some(node) = self.nodes.get_mut(id) {
            node.report = Some(report);
            self.undecided.extend(node.disks.iter().cloned());
        }
    }

    fn want(&mut self, id: DiskId, placement: Placement, group: Option<Arc<[DiskId]>>) {
        self.leave_group(&id);
        let disk = self.disks.entry(id.clone()).or_default();
        disk.group = group;
        // New options may be just what a failing attach needed.
        let same_options = disk.placement.options == placement.options;
        disk.attach_backoff.retain(|node, _| same_options && placement.nodes.contains(node));
        disk.targets.retain(|node, _| same_options && placement.nodes.contains(node));
        disk.last_failure.take_if(|_| disk.placement != placement);
        disk.placement = placement;
        self.unlearnt.extend((!disk.learnt).then(|| id.clone()));
        self.undecided.insert(id);
    }

    /// The other disks of its group stay a group.
    fn leave_group(&mut self, id: &DiskId) {
        let Some(group) = self.disks.get_mut(id).and_then(|disk| disk.group.take()) else { return };
        let rest: Arc<[DiskId]> = group.iter().filter(|mate| *mate != id).cloned().collect();
        for mate in rest.iter() {
            self.disks.entry(mate.clone()).and_modify(|disk| disk.group = Some(Arc::clone(&rest)));
            self.undecided.insert(mate.clone());
        }
    }

    fn forget(&mut self, id: &DiskId) {
        self.leave_group(id);
        let Some(mut disk) = self.disks.remove(id) else { return };
        self.unlearnt.remove(id);
        self.cancel(id, &mut disk);
        let listed = take(&mut disk.holds).into_iter().filter(|(_, hold)| hold.listed);
        self.unpublished.extend(listed.map(|(node, _)| node));
        disk.placement = Placement::nowhere();
        self.index(id, &mut disk);
        self.set_wake(id, &mut disk, None);
    }

    /// When time alone could call for [`plan`](Self::plan).
    pub(crate) fn next_wake(&self) -> Option<Instant> {
        let (disk, node) = (self.wakes.first(), self.held_back.front());
        [disk.map(|wake| wake.0), node.map(|wake| wake.0), self.next_check, self.fencing.wake]
            .into_iter()
            .chain([self.first_reads_until])
            .flatten()
            .min()
    }

    /// Decides on everything that has changed or come due.
    pub(crate) fn plan(&mut self, now: Instant) -> Output {
        let due = self.wakes.iter().take_while(|(at, _)| *at <= now);
        self.undecided.extend(due.map(|(_, disk)| disk.clone()));
        loop {
            let mut undecided = take(&mut self.undecided);
            let groups = undecided.iter().filter_map(|id| self.disks.get(id)?.group.as_deref());
            undecided.extend(groups.flatten().cloned().collect::<Vec<_>>());
            for id in undecided {
                let Some(mut disk) = self.disks.remove(&id) else { continue };
                self.index(&id, &mut disk);
                let group = disk.group.as_deref().unwrap_or_default();
                let mates: Vec<_> =
                    group.iter().filter_map(|mate| Some(&**self.disks.get(mate)?)).collect();
                let decision = decide(&id, &disk, &mates, &self.nodes, &self.policy, now);
                self.carry_out(&id, &mut disk, decision, now);
                self.disks.insert(id, disk);
            }
            self.publish(now);
            if self.undecided.is_empty() {
                break;
            }
        }
        self.plan_fences(now);
        self.start_surveys();
        if self.next_check.take_if(|at| *at <= now).is_some() {
            let ours = self.nodes.iter().filter(|(_, node)| node.standing.is_ours());
            let ours: BTreeSet<_> = ours.map(|(id, _)| id.clone()).collect();
            self.output.actions.push(Action::Check(Vec::from_iter(ours)));
        }
        take(&mut self.output)
    }

    /// Keeps each node's `disks` true to this disk's holders and wanters.
    fn index(&mut self, id: &DiskId, disk: &mut DiskState) {
        let related: BTreeSet<_> = disk.holds.keys().chain(&disk.placement.nodes).collect();
        if related.iter().copied().eq(&disk.indexed) {
            return;
        }
        for left in disk.indexed.iter().filter(|node| !related.contains(node)) {
            if let Some(node) = self.nodes.get_mut(left) {
                node.disks.remove(id);
            }
            self.touched.insert(left.clone());
        }
        for node in &related {
            self.nodes.entry((*node).clone()).or_default().disks.insert(id.clone());
        }
        disk.indexed = related.into_iter().cloned().collect();
    }

    fn set_wake(&mut self, id: &DiskId, disk: &mut DiskState, wake: Option<Instant>) {
        if let Some(old) = std::mem::replace(&mut disk.wake, wake) {
            self.wakes.remove(&(old, id.clone()));
        }
        self.wakes.extend(wake.map(|at| (at, id.clone())));
    }

    fn start_surveys(&mut self) {
        if self.to_survey.is_empty() {
            return;
        }
        self.last_number += 1;
        let mut disks = take(&mut self.to_survey);
        disks.retain(|id| {
            let idle = |disk: &&mut Box<DiskState>| {
                disk.operation.is_none() && disk.survey.running.is_none()
            };
            let disk = self.disks.get_mut(id).filter(idle);
            disk.map(|disk| disk.survey.running = Some(self.last_number)).is_some()
        });
        self.output.actions.push(Action::Survey { number: self.last_number, disks });
    }
}
