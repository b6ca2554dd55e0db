//! What to do about one disk: a pure function of what is wanted, what is known and the time.

use std::time::Duration;

use diskmoor_core::{DiskId, InstanceId, PowerState, Presence};
use tokio::time::Instant;

use crate::{
    Grounds, Policy,
    course::{CHECK_AGAIN, Course, course},
    state::{Backoff, DiskState, Hold, Nodes, Notice, OperationKind, Standing, Withdrawal},
};

/// How often a disk that a node waits for is read, in case its holder has let go unannounced.
const BLOCKED_SURVEY: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Put the disk on the node's publication, or take it off while it is not known to be usable.
    List(InstanceId, bool),
    Withdraw(InstanceId),
    /// The disk is wanted on the node again.
    Restore(InstanceId),
    /// A detach must not come before the node's first publication.
    PublishNow(InstanceId),
    Cancel,
    Attach(InstanceId),
    Detach(InstanceId, Grounds),
    ReadPower(InstanceId),
    Survey,
    /// Ask whether the node could take the disk.
    CheckTarget(InstanceId),
}

#[derive(Debug, Default)]
pub(crate) struct Decision {
    pub(crate) steps: Vec<Step>,
    pub(crate) notices: Vec<(InstanceId, Notice)>,
    /// The nodes whose checks still matter.
    pub(crate) targets: Vec<InstanceId>,
    /// Whether the publications are held as they are until an answer comes.
    pub(crate) is_undecided: bool,
    /// When time alone could change the decision.
    pub(crate) wake: Option<Instant>,
}

/// `mates` are the other disks of its group.
pub(crate) fn decide(
    id: &DiskId,
    disk: &DiskState,
    mates: &[&DiskState],
    nodes: &Nodes,
    policy: &Policy,
    now: Instant,
) -> Decision {
    let (course, targets) = course(&[&[disk], mates].concat(), nodes);
    let decision = Decision {
        targets: targets.iter().copied().cloned().collect(),
        is_undecided: course == Course::Wait,
        ..Decision::default()
    };
    let mates = if disk.placement.options.shared { &[] } else { mates };
    let mut decider = Decider { id, disk, mates, course, nodes, policy, now, decision };
    if disk.learnt {
        decider.publications();
        decider.running_operation();
        // The way out comes first.
        decider.detaches();
        decider.attaches();
        if decider.course == Course::Stay {
            decider.learn_devices();
        }
        targets.into_iter().for_each(|node| decider.check_target(node));
    }
    decider.survey();
    decider.decision
}

struct Decider<'a> {
    id: &'a DiskId,
    disk: &'a DiskState,
    mates: &'a [&'a DiskState],
    course: Course,
    nodes: &'a Nodes,
    policy: &'a Policy,
    now: Instant,
    decision: Decision,
}

impl<'a> Decider<'a> {
    fn standing(&self, node: &InstanceId) -> Standing {
        self.nodes.get(node).map_or(Standing::Stranger, |node| node.standing)
    }

    /// Whether `node`, a holder, is to go on holding the disk.
    fn keeps(&self, node: &InstanceId) -> bool {
        let placement = &self.disk.placement;
        let usable = self
            .disk
            .holds
            .iter()
            .filter(|(node, hold)| hold.is_usable() && self.standing(node).is_ours());
        if matches!(self.course, Course::Wait | Course::Stay)
            && let Some((holder, _)) = usable.min_by_key(|(_, it)| !it.listed)
        {
            return holder == node;
        }
        let fits = |(node, hold): &(&InstanceId, &Hold)| {
            placement.nodes.contains(node)
                && !matches!(&self.course, Course::To(chosen) if chosen != *node)
                && hold.read_only.is_none_or(|mode| mode == placement.options.read_only)
        };
        let mut fitting = self.disk.holds.iter().map(|(id, hold)| (id, &**hold)).filter(fits);
        if placement.options.shared {
            return fitting.any(|(holder, _)| holder == node);
        }
        // If an exclusive disk is found on several nodes, one that may have mounted it is chosen.
        fitting.min_by_key(|(_, hold)| !hold.listed).is_some_and(|(holder, _)| holder == node)
    }

    /// Whether `time` has come. If not, the disk is looked at again then.
    fn is_due(&mut self, time: Instant) -> bool {
        if time > self.now {
            self.decision.wake = Some(self.decision.wake.map_or(time, |wake| wake.min(time)));
        }
        time <= self.now
    }

    fn may_retry(&mut self, backoff: Option<&Backoff>) -> bool {
        backoff.is_none_or(|backoff| self.is_due(backoff.until))
    }

    fn notice(&mut self, node: &InstanceId, notice: Notice) {
        self.decision.notices.push((node.clone(), notice));
    }

    /// Rule 1. An operation also waits until the publications that go with it are out.
    fn may_start(&self) -> bool {
        let only_reads = |step: &Step| matches!(step, Step::ReadPower(_) | Step::CheckTarget(_));
        self.disk.operation.is_none() && self.decision.steps.iter().all(only_reads)
    }

    /// Rule 3.
    fn publications(&mut self) {
        let disk = self.disk;
        for (node, hold) in &disk.holds {
            let ours = self.standing(node).is_ours();
            let keeps = self.keeps(node);
            let waits = self.course == Course::Wait;
            let step = match (ours && !keeps, hold.withdrawn) {
                (true, None) => Step::Withdraw(node.clone()),
                (true, Some(_)) => continue,
                (false, Some(_)) if waits => continue,
                (false, Some(_)) => Step::Restore(node.clone()),
                (false, None) => {
                    let is_ready = ours && hold.attachment.is_some();
                    let is_whole = self.mates.iter().all(|mate| {
                        mate.holds
                            .get(node)
                            .is_some_and(|it| it.attachment.is_some() && it.withdrawn.is_none())
                    });
                    if is_ready && !hold.listed && !is_whole {
                        self.notice(node, Notice::WaitsForGroup);
                    }
                    let listed = is_ready && (hold.listed || (is_whole && !waits));
                    if listed == hold.listed {
                        continue;
                    }
                    Step::List(node.clone(), listed)
                }
            };
            self.decision.steps.push(step);
        }
    }

    /// Gives up an operation whose reason no longer holds.
    fn running_operation(&mut self) {
        let Some(operation) = &self.disk.operation else { return };
        let (standing, keeps) = (self.standing(&operation.node), self.keeps(&operation.node));
        let justified = match operation.kind {
            OperationKind::Attach { .. } => keeps && standing.takes_disks(),
            OperationKind::Detach(Grounds::Gone) if standing == Standing::Stranger => true,
            OperationKind::Detach(Grounds::Overridden) => {
                !keeps && standing.unhealthy_since().is_some()
            }
            OperationKind::Detach(_) => !keeps && standing.is_ours(),
        };
        if !justified {
            self.decision.steps.push(Step::Cancel);
        }
    }

    fn detaches(&mut self) {
        let disk = self.disk;
        for (node, hold) in &disk.holds {
            let grounds = match (self.standing(node), hold.withdrawn) {
                (Standing::SelfManaged, _) => {
                    self.notice(node, Notice::SelfManaged);
                    None
                }
                (Standing::Stranger, _) => {
                    self.notice(node, Notice::ForeignHolder);
                    self.failover_grounds(node, hold).filter(|grounds| *grounds == Grounds::Gone)
                }
                _ if self.keeps(node) => None,
                (standing, Some(withdrawal)) => self.grounds(node, hold, standing, withdrawal),
                (_, None) => None,
            };
            if let Some(grounds) = grounds
                && self.may_start()
            {
                let state = self.nodes.get(node);
                let unpublished =
                    state.is_some_and(|n| n.standing.is_ours() && n.revision.is_none());
                self.decision.steps.push(if unpublished {
                    Step::PublishNow(node.clone())
                } else {
                    Step::Detach(node.clone(), grounds)
                });
            }
        }
    }

    /// Rules 4 to 6: why a withdrawn disk may leave one of our nodes now, if it may.
    fn grounds(
        &mut self,
        node: &InstanceId,
        hold: &Hold,
        standing: Standing,
        withdrawal: Withdrawal,
    ) -> Option<Grounds> {
        let state = self.nodes.get(node)?;
        // A group leaves together, so that it is still whole if its target fails meanwhile.
        let group = self.disk.group.as_deref().filter(|_| !self.mates.is_empty());
        let mut leaving = group.unwrap_or(std::slice::from_ref(self.id)).iter();
        let released = leaving.all(|disk| state.has_released(disk, withdrawal.revision));
        let may_retry = self.may_retry(hold.detach_backoff.as_ref());
        if released && may_retry {
            return Some(Grounds::Unmounted);
        }
        let unhealthy_since = standing.unhealthy_since();
        match (unhealthy_since, state.power.reading) {
            _ if released => {}
            (None, _) => self.notice(node, Notice::InUse),
            (_, Some((Presence::Present(power), _))) if power != PowerState::Stopped => {
                self.notice(node, Notice::Silent(power));
            }
            _ => {}
        }
        let waiting_since = withdrawal.at.max(unhealthy_since?);
        self.failover_grounds(node, hold).or_else(|| {
            let is_due = self.is_due(waiting_since + self.policy.override_after?);
            (is_due && may_retry).then_some(Grounds::Overridden)
        })
    }

    /// A fresh answer that the instance is stopped or gone. Without one, it keeps asking.
    fn failover_grounds(&mut self, node: &InstanceId, hold: &Hold) -> Option<Grounds> {
        if self.disk.operation.is_some() || !self.may_retry(hold.failover_backoff.as_ref()) {
            return None;
        }
        let state = self.nodes.get(node)?;
        let fresh = state.power.reading.filter(|(_, fresh_until)| self.now < *fresh_until);
        match fresh.map(|(power, _)| power) {
            Some(Presence::Gone) => return Some(Grounds::Gone),
            Some(Presence::Present(PowerState::Stopped)) if state.standing.is_ours() => {
                return Some(Grounds::Stopped);
            }
            _ => {}
        }
        if !state.power.asking && state.power.next_read.is_none_or(|next| self.is_due(next)) {
            self.decision.steps.push(Step::ReadPower(node.clone()));
        }
        None
    }

    /// Rules 2 and 9.
    fn attaches(&mut self) {
        let disk = self.disk;
        let mut needy: Vec<&'a InstanceId> = Vec::new();
        for node in &disk.placement.nodes {
            let hold = disk.holds.get(node);
            match self.standing(node) {
                Standing::Healthy | Standing::Unhealthy { .. } => {
                    if hold.is_none_or(|hold| hold.attachment.is_none() || !self.keeps(node)) {
                        needy.push(node);
                    }
                }
                // As a holder it has had its notice.
                _ if hold.is_some() => {}
                Standing::SelfManaged => self.notice(node, Notice::SelfManaged),
                _ => self.notice(node, Notice::UnknownNode),
            }
        }
        needy.sort_by_key(|node| self.standing(node) != Standing::Healthy);

        let exclusive = !disk.placement.options.shared;
        let mut chosen = None;
        for node in &needy {
            match &self.course {
                Course::Free => {}
                Course::To(target) if target == *node => {
                    if self.mates.iter().any(|mate| mate.holds.keys().any(|holder| holder != *node))
                    {
                        self.notice(node, Notice::WaitsForGroup);
                        continue;
                    }
                }
                _ => continue,
            }
            let free = !exclusive || disk.holds.keys().all(|holder| holder == *node);
            let leaving = disk.holds.contains_key(node) && !self.keeps(node);
            if free && !leaving && self.may_retry(disk.attach_backoff.get(node)) && self.may_start()
            {
                self.decision.steps.push(Step::Attach((*node).clone()));
                chosen = Some(*node);
            }
        }
        for node in needy {
            if exclusive && disk.holds.keys().chain(chosen).any(|holder| holder != node) {
                self.notice(node, Notice::MultiAttach);
            }
        }
    }

    /// A holder that keeps the disk may need an attach, which sends no write, to learn its device.
    fn learn_devices(&mut self) {
        let disk = self.disk;
        for (node, hold) in &disk.holds {
            let lacks_device = hold.is_shown_attached && hold.attachment.is_none();
            if lacks_device
                && self.keeps(node)
                && self.standing(node).takes_disks()
                && self.may_retry(disk.attach_backoff.get(node))
                && self.may_start()
            {
                self.decision.steps.push(Step::Attach(node.clone()));
            }
        }
    }

    /// Rule 13.
    fn check_target(&mut self, node: &InstanceId) {
        let disk = self.disk;
        let target = disk.targets.get(node);
        if disk.holds.contains_key(node)
            || disk.operation.is_some()
            || target.is_some_and(|it| it.running.is_some())
        {
            return;
        }
        let is_due = match target.map(|target| (target.backoff.as_ref(), target.confirmed)) {
            Some((None, Some(confirmed))) => self.is_due(confirmed + CHECK_AGAIN),
            Some((backoff, _)) => self.may_retry(backoff),
            None => true,
        };
        if is_due {
            self.decision.steps.push(Step::CheckTarget(node.clone()));
        }
    }

    fn survey(&mut self) {
        let survey = &self.disk.survey;
        if survey.running.is_some() || !self.may_start() {
            return;
        }
        let blocked =
            self.decision.notices.iter().any(|(_, notice)| *notice == Notice::MultiAttach);
        let due = !self.disk.learnt
            || survey.requested
            || (blocked && survey.confirmed.is_none_or(|at| self.is_due(at + BLOCKED_SURVEY)));
        if due && self.may_retry(survey.backoff.as_ref()) {
            self.decision.steps.push(Step::Survey);
        }
    }
}
