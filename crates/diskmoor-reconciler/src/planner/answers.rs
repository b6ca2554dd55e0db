//! Brings the cloud's answers into the record.

use std::collections::BTreeMap;

use diskmoor_core::{
    AttachState, Attachment, DiskId, Error, ErrorKind, InstanceId, InstanceStatus, PowerState,
    Presence, Result,
};
use tokio::time::Instant;

use super::{Action, Planner};
use crate::{
    Event, EventKind,
    one_move::has_started,
    state::{Backoff, FRESH, Operation, OperationKind, Verdict},
    survey::{Holders, Sighting},
};

/// The end of an [`Action`].
#[derive(Debug)]
pub(crate) enum Answer {
    /// An attach gives its attachment, and a detach none.
    Operation {
        number: u64,
        disk: DiskId,
        result: Result<Option<Attachment>>,
    },
    Target {
        number: u64,
        disk: DiskId,
        node: InstanceId,
        result: Result<()>,
    },
    Fence {
        number: u64,
        node: InstanceId,
        result: Result<()>,
    },
    Power {
        node: InstanceId,
        /// When the request began.
        asked: Instant,
        power: Result<Presence<PowerState>>,
    },
    Aftercheck {
        disk: DiskId,
        node: InstanceId,
        power: Result<Presence<PowerState>>,
    },
    Survey {
        number: u64,
        holders: Vec<(DiskId, Result<Holders>)>,
    },
    Check(BTreeMap<InstanceId, Result<Presence<InstanceStatus>>>),
}

fn rules_out_target(error: &Error) -> bool {
    use ErrorKind::{Denied, Other, Unauthenticated};
    !error.is_retryable() && !matches!(error.kind(), Denied | Other | Unauthenticated)
}

impl Planner {
    pub(crate) fn learn(&mut self, answer: Answer, now: Instant) {
        match answer {
            Answer::Operation { number, disk, result } => self.ended(number, &disk, result, now),
            Answer::Target { number, disk, node, result } => {
                self.target_checked(number, &disk, &node, result, now)
            }
            Answer::Fence { number, node, result } => self.fence_ended(number, &node, result, now),
            Answer::Power { node, asked, power } => self.power(node, power, asked, now),
            Answer::Aftercheck { disk, node, power } => match power {
                Ok(power) if has_started(power) => {
                    self.output.say(&disk, &node, EventKind::StartedDuringFailover);
                }
                Ok(_) => {}
                Err(error) => self.read_failed(None, Some(node), error),
            },
            Answer::Survey { number, holders } => {
                for (disk, holders) in holders {
                    self.surveyed(number, disk, holders, now);
                }
            }
            Answer::Check(instances) => {
                // A check that was split has many answers, and a late one must not put off the next.
                let next = self.policy.check_every.map(|period| now + period);
                self.next_check = self.next_check.or(next);
                for (node, status) in instances {
                    match status {
                        Ok(status) => self.checked(&node, status.present().as_ref()),
                        Err(error) => self.read_failed(None, Some(node), error),
                    }
                }
            }
        }
    }

    fn read_failed(&mut self, disk: Option<DiskId>, node: Option<InstanceId>, error: Error) {
        self.fail(Event { disk, node, kind: EventKind::ReadFailed(error) });
    }

    /// Reports a failure, and keeps it for questions about its disk.
    fn fail(&mut self, event: Event) {
        if let Some(disk) = event.disk.as_ref().and_then(|id| self.disks.get_mut(id)) {
            disk.last_failure = Some(Box::new(event.clone()));
        }
        self.output.events.push(event);
    }

    fn target_checked(
        &mut self,
        number: u64,
        id: &DiskId,
        node: &InstanceId,
        result: Result<()>,
        now: Instant,
    ) {
        let Some(disk) = self.disks.get_mut(id) else { return };
        let Some(target) = disk.targets.get_mut(node).filter(|it| it.running == Some(number))
        else {
            return;
        };
        self.undecided.insert(id.clone());
        target.running = None;
        let Err(error) = result else {
            (target.verdict, target.confirmed, target.backoff) = (Verdict::Fit, Some(now), None);
            disk.last_failure.take_if(|event| {
                event.node.as_ref() == Some(node)
                    && matches!(event.kind, EventKind::TargetRefused(_) | EventKind::ReadFailed(_))
            });
            return;
        };
        target.backoff = Some(Backoff::after(target.backoff, error.retry_after(), now));
        // Only an answer about the node or the disk overturns an earlier one. A throttle or a bad
        // login says nothing of either.
        if rules_out_target(&error) {
            target.verdict = Verdict::Unfit;
        } else if target.verdict == Verdict::Pending {
            target.verdict = Verdict::Unknown;
        }
        let (disk, node) = (Some(id.clone()), Some(node.clone()));
        let is_refusal = rules_out_target(&error) || error.kind() == ErrorKind::Conflict;
        let kind =
            if is_refusal { EventKind::TargetRefused(error) } else { EventKind::ReadFailed(error) };
        self.fail(Event { disk, node, kind });
    }

    fn ended(
        &mut self,
        number: u64,
        id: &DiskId,
        result: Result<Option<Attachment>>,
        now: Instant,
    ) {
        let Some(disk) = self.disks.get_mut(id) else { return };
        let Some(Operation { node, kind, .. }) = disk.operation.take_if(|op| op.number == number)
        else {
            return;
        };
        self.undecided.insert(id.clone());
        disk.survey.requested |= result.is_err();
        if std::mem::take(&mut disk.holds.entry(node.clone()).or_default().awaits_attachment) {
            self.touched.insert(node.clone());
        }
        if result.is_ok() {
            (disk.survey.confirmed, disk.last_failure) = (Some(now), None);
        }
        let has_failed = result.is_err();
        let kind = match (kind, result) {
            (OperationKind::Attach { .. }, Ok(attachment)) => {
                let hold = disk.holds.entry(node.clone()).or_default();
                hold.set_attachment(attachment);
                hold.failed_over = false;
                disk.attach_backoff.remove(&node);
                EventKind::Attached
            }
            (OperationKind::Attach { held }, Err(error)) => {
                if !held && !error.may_have_happened() {
                    disk.holds.remove(&node);
                }
                for holder in error.holders() {
                    disk.holds.entry(holder.clone()).or_default();
                }
                let last = disk.attach_backoff.get(&node).copied();
                disk.attach_backoff
                    .insert(node.clone(), Backoff::after(last, error.retry_after(), now));
                EventKind::AttachFailed(error)
            }
            (OperationKind::Detach(grounds), Ok(_)) => {
                disk.holds.remove(&node);
                if grounds.is_failover() {
                    let (disk, node) = (id.clone(), node.clone());
                    self.output.actions.push(Action::Aftercheck { disk, node });
                }
                EventKind::Detached
            }
            (OperationKind::Detach(grounds), Err(error)) => {
                let hold = disk.holds.entry(node.clone()).or_default();
                hold.failed_over &= error.may_have_happened();
                let backoff = if grounds.is_failover() {
                    &mut hold.failover_backoff
                } else {
                    &mut hold.detach_backoff
                };
                *backoff = Some(Backoff::after(*backoff, error.retry_after(), now));
                // The failure may mean that the instance is back.
                self.nodes.entry(node.clone()).or_default().power.reading = None;
                EventKind::DetachFailed(error)
            }
        };
        let event = Event { disk: Some(id.clone()), node: Some(node), kind };
        if has_failed { self.fail(event) } else { self.output.events.push(event) }
    }

    fn power(
        &mut self,
        id: InstanceId,
        power: Result<Presence<PowerState>>,
        asked: Instant,
        now: Instant,
    ) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        self.undecided.extend(node.disks.iter().cloned());
        let frees_disks = |power: &Presence<PowerState>| {
            power.is_gone() || (power.is_stopped_or_gone() && node.standing.is_ours())
        };
        let fruitful = power.as_ref().is_ok_and(frees_disks);
        // A machine that is going down does so soon after its node falls silent, so ask often at first.
        let watch = &mut node.power;
        let pause = (FRESH * (1 << watch.fruitless.min(16))).min(self.policy.power_interval);
        watch.asking = false;
        watch.next_read = Some(if fruitful { now } else { now + pause });
        watch.fruitless = if fruitful { 0 } else { watch.fruitless.saturating_add(1) };
        match power {
            Ok(power) => watch.record(power, asked, now),
            Err(error) => self.read_failed(None, Some(id), error),
        }
    }

    fn surveyed(&mut self, number: u64, id: DiskId, holders: Result<Holders>, now: Instant) {
        let Some(disk) = self.disks.get_mut(&id) else { return };
        if disk.survey.running.take_if(|running| *running == number).is_none() {
            return;
        }
        self.undecided.insert(id.clone());
        let holders = match holders {
            Ok(holders) => holders,
            Err(error) => {
                disk.survey.backoff =
                    Some(Backoff::after(disk.survey.backoff, error.retry_after(), now));
                return self.read_failed(Some(id), None, error);
            }
        };
        disk.learnt = true;
        disk.last_failure.take_if(|event| event.node.is_none());
        self.unlearnt.remove(&id);
        (disk.survey.requested, disk.survey.backoff) = (false, None);
        disk.survey.confirmed = Some(now);
        self.touched.extend(disk.placement.nodes.iter().cloned());

        let is_shown = |node: &InstanceId| holders.iter().any(|(holder, _)| holder == node);
        for (node, hold) in disk.holds.extract_if(.., |node, _| !is_shown(node)) {
            let kind =
                if hold.attachment.is_some() { EventKind::Lost } else { EventKind::Detached };
            self.output.say(&id, &node, kind);
            if hold.failed_over {
                self.output
                    .actions
                    .push(Action::Aftercheck { disk: id.clone(), node: node.clone() });
            }
            self.unpublished.extend(hold.listed.then_some(node));
        }
        for (node, sighting) in holders {
            let hold = disk.holds.entry(node.clone()).or_default();
            hold.is_shown_attached = matches!(sighting, Sighting::Attached(_));
            let attachment = match sighting {
                Sighting::Attached(None) => {
                    hold.awaits_attachment = hold.attachment.is_none();
                    continue;
                }
                Sighting::Attached(attachment) => attachment,
                Sighting::InTransit => None,
            };
            if hold.listed && hold.attachment != attachment {
                self.unpublished.insert(node);
            }
            hold.set_attachment(attachment);
        }
    }

    /// The check may be out of date by now, so a difference only asks for a survey.
    fn checked(&mut self, id: &InstanceId, status: Option<&InstanceStatus>) {
        let Some(node) = self.nodes.get(id) else { return };
        let shown = status.into_iter().flat_map(|status| status.disks.keys());
        for disk_id in node.disks.iter().chain(shown) {
            let Some(disk) = self.disks.get_mut(disk_id) else { continue };
            let agrees = match (disk.holds.get(id), status.and_then(|s| s.disks.get(disk_id))) {
                (Some(hold), Some(shown)) => {
                    shown.state == AttachState::Attached
                        && (shown.attachment.is_none() || shown.attachment == hold.attachment)
                }
                (hold, shown) => hold.is_none() && shown.is_none(),
            };
            if !agrees && disk.operation.is_none() {
                disk.survey.requested = true;
                self.undecided.insert(disk_id.clone());
            }
        }
    }
}
