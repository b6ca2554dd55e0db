//! Rule 12: which unhealthy nodes to power off. It is decided for a node, and not for a disk.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::{discriminant, take},
    time::Duration,
};

use diskmoor_core::{DiskId, InstanceId, PowerState, Presence, Result};
use tokio::time::Instant;

use super::{Action, Planner};
use crate::{
    Event, EventKind,
    state::{Backoff, PowerWatch, Standing},
};

/// A guest can go on reporting for this long after its stop was sent. GCE's 120 s is the longest.
const SETTLING_TIME: Duration = Duration::from_secs(150);

#[derive(Debug, Default)]
pub(super) struct Fencing {
    healthy: usize,
    /// The nodes that are unhealthy, or removed and still on record.
    silent: BTreeMap<InstanceId, Suspect>,
    /// The nodes that count against the limit.
    fenced: BTreeSet<InstanceId>,
    /// Those of them that turned healthy while a stop may be out, and when their places come free.
    settling: BTreeMap<InstanceId, Instant>,
    /// Since when, as any silent node sees it, most other nodes have been healthy. The wait starts
    /// again with it, so that the last node to return from a network outage is not fenced at once.
    majority_since: Option<Instant>,
    pub(super) wake: Option<Instant>,
}

#[derive(Debug, Default)]
struct Suspect {
    /// The number of the power-off under way.
    running: Option<u64>,
    /// Only the power-off under way gives it its place under the limit.
    is_first_try: bool,
    /// A stop may be out, and the cloud has not confirmed it.
    is_in_doubt: bool,
    backoff: Option<Backoff>,
    /// The reason for holding back that has had its event.
    told: Option<EventKind>,
}

enum Verdict {
    /// No disk waits for it, or it is not known to be on.
    NoReason,
    Held(EventKind),
    NotBefore(Instant),
    PowerOff(Vec<DiskId>),
}

impl Planner {
    /// Takes in a node's new record. `was_fenced` is the caller's word about an earlier run.
    pub(super) fn count_node(
        &mut self,
        id: &InstanceId,
        (before, after): (Standing, Standing),
        was_fenced: bool,
        now: Instant,
    ) {
        let fencing = &mut self.fencing;
        fencing.healthy += usize::from(after == Standing::Healthy);
        fencing.healthy -= usize::from(before == Standing::Healthy);
        let was_settling = fencing.settling.remove(id);
        if !matches!(after, Standing::Unhealthy { .. }) {
            let is_in_doubt = fencing.silent.get(id).is_some_and(|it| it.is_in_doubt);
            let until = was_settling.or(is_in_doubt.then(|| now + SETTLING_TIME));
            match until.filter(|_| after == Standing::Healthy) {
                Some(until) => drop(fencing.settling.insert(id.clone(), until)),
                None => drop(fencing.fenced.remove(id)),
            }
            if let Some(mut suspect) = fencing.silent.remove(id) {
                self.give_up(id, &mut suspect);
            }
        } else if was_fenced {
            fencing.fenced.insert(id.clone());
        }
        if after.unhealthy_since().is_some() && self.policy.fence_after.is_some() {
            self.fencing.silent.entry(id.clone()).or_default().is_in_doubt |=
                was_settling.is_some();
        }
    }

    pub(super) fn plan_fences(&mut self, now: Instant) {
        let mut silent = take(&mut self.fencing.silent);
        silent.retain(|id, _| self.nodes.contains_key(id));
        let fencing = &mut self.fencing;
        let has_majority = fencing.healthy > silent.len().saturating_sub(1);
        fencing.majority_since = fencing.majority_since.or(Some(now)).filter(|_| has_majority);
        fencing.fenced.retain(|id| fencing.settling.get(id).is_none_or(|until| *until > now));
        fencing.settling.retain(|_, until| *until > now);
        fencing.wake = fencing.settling.values().copied().min();
        for (id, suspect) in &mut silent {
            // The disks leave on a read of their own, which can be the first to show the stop.
            let reading = self.nodes.get(id).and_then(|node| node.power.reading);
            let is_off = reading.is_some_and(|(power, _)| power.is_stopped_or_gone());
            suspect.is_in_doubt &= !is_off;
            if let Some(number) = suspect.running.take_if(|_| is_off) {
                self.say_of(id, EventKind::Fenced);
                self.output.actions.push(Action::Cancel { number });
            }
            match self.judge(id, suspect, now) {
                Verdict::PowerOff(disks) if suspect.running.is_none() => {
                    self.power_off(id, suspect, disks);
                }
                Verdict::PowerOff(_) => {}
                Verdict::NoReason => {
                    suspect.told = None;
                    self.give_up(id, suspect);
                }
                Verdict::NotBefore(time) => {
                    self.fencing.wake = Some(self.fencing.wake.map_or(time, |wake| wake.min(time)));
                    self.give_up(id, suspect);
                }
                Verdict::Held(why) => {
                    self.give_up(id, suspect);
                    if suspect.told.as_ref().map(discriminant) != Some(discriminant(&why)) {
                        suspect.told = Some(why.clone());
                        self.say_of(id, why);
                    }
                }
            }
        }
        self.fencing.silent = silent;
    }

    fn judge(&self, id: &InstanceId, suspect: &Suspect, now: Instant) -> Verdict {
        let (Some(wait), Some(node)) = (self.policy.fence_after, self.nodes.get(id)) else {
            return Verdict::NoReason;
        };
        let Standing::Unhealthy { since } = node.standing else { return Verdict::NoReason };
        let withdrawn_at = |disk: &DiskId| {
            let withdrawal = self.disks.get(disk)?.holds.get(id)?.withdrawn?;
            // A disk that the node has released is detached whatever the node's power.
            (!node.has_released(disk, withdrawal.revision)).then_some(withdrawal.at)
        };
        let waiting = || node.disks.iter().filter_map(|disk| Some((disk, withdrawn_at(disk)?)));
        let Some(withdrawn) = waiting().map(|(_, at)| at).min() else { return Verdict::NoReason };
        let due = match (suspect.running, node.power.on_since) {
            (Some(_), Some(_)) => now,
            (None, Some(on_since)) => since.max(withdrawn).max(on_since) + wait,
            (_, None) => return Verdict::NoReason,
        };
        let Some(majority_since) = self.fencing.majority_since else {
            return Verdict::Held(EventKind::FenceLacksMajority);
        };
        let due = due.max(majority_since + wait).max(suspect.backoff.map_or(now, |it| it.until));
        let fenced = &self.fencing.fenced;
        if due > now {
            Verdict::NotBefore(due)
        } else if fenced.len() >= self.policy.max_fenced && !fenced.contains(id) {
            Verdict::Held(EventKind::FenceLimitReached)
        } else {
            Verdict::PowerOff(waiting().map(|(disk, _)| disk.clone()).collect())
        }
    }

    fn power_off(&mut self, id: &InstanceId, suspect: &mut Suspect, disks: Vec<DiskId>) {
        self.last_number += 1;
        (suspect.running, suspect.told, suspect.is_in_doubt) = (Some(self.last_number), None, true);
        suspect.is_first_try = self.fencing.fenced.insert(id.clone());
        self.say_of(id, EventKind::Fencing);
        let (number, options) = (self.last_number, self.policy.power_off.clone());
        self.output.actions.push(Action::Fence { number, node: id.clone(), disks, options });
    }

    /// An unhealthy node keeps its place, since the stop may be out.
    fn give_up(&mut self, id: &InstanceId, suspect: &mut Suspect) {
        if let Some(number) = suspect.running.take() {
            self.say_of(id, EventKind::FenceCancelled);
            self.output.actions.push(Action::Cancel { number });
        }
    }

    pub(super) fn fence_ended(
        &mut self,
        number: u64,
        id: &InstanceId,
        result: Result<()>,
        now: Instant,
    ) {
        let suspect = self.fencing.silent.get_mut(id).filter(|it| it.running == Some(number));
        let (Some(suspect), Some(node)) = (suspect, self.nodes.get_mut(id)) else { return };
        suspect.running = None;
        self.undecided.extend(node.disks.iter().cloned());
        let event = match result {
            Ok(()) => {
                // This makes the disks ask for the power at once.
                node.power = PowerWatch { asking: node.power.asking, ..PowerWatch::default() };
                (suspect.backoff, suspect.is_in_doubt) = (None, false);
                EventKind::Fenced
            }
            Err(error) => {
                // An earlier try, if there was one, has evidently not stopped a machine that runs.
                let power = node.power.reading.map(|(power, _)| power);
                let runs = power == Some(Presence::Present(PowerState::Running));
                if (suspect.is_first_try || runs) && !error.may_have_happened() {
                    suspect.is_in_doubt = false;
                    self.fencing.fenced.remove(id);
                }
                suspect.backoff = Some(Backoff::after(suspect.backoff, error.retry_after(), now));
                // The failure may mean that the disks have left it.
                for disk in &node.disks {
                    self.disks.entry(disk.clone()).and_modify(|it| it.survey.requested = true);
                }
                EventKind::FenceFailed(error)
            }
        };
        self.say_of(id, event);
    }

    fn say_of(&mut self, node: &InstanceId, kind: EventKind) {
        self.output.events.push(Event { disk: None, node: Some(node.clone()), kind });
    }
}
