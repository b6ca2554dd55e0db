//! Starting, holding and finishing operations.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::schedule::Plan;
use super::{
    Attrs, Change, Event, Failure, Fate, Hold, Link, NewOperation, Operation, OperationId,
    OperationState, Phase, PowerChange, World, time_of_day,
};

/// Clouds forget finished operations too, and this keeps a long run's memory flat.
const FINISHED_KEPT: usize = 10_000;

impl World {
    /// Accepts an operation, with no check. It never finishes within this call.
    pub fn begin(&mut self, new: NewOperation) -> OperationId {
        let NewOperation {
            instance,
            changes,
            power,
            attrs,
            queued,
            takes_turns,
            foreign,
            duration,
            mut fate,
        } = new;
        if !foreign {
            self.record_dangers(&instance, &changes);
            fate = fate.or_else(|| self.schedule.take_fate(&changes, power.is_some()));
        }
        let delay = power.zip(self.instance(&instance)).map(|(change, on)| change.delay(on));
        let delay = delay.unwrap_or(Ok(Duration::ZERO)).unwrap_or_else(|never| {
            fate = Some(never);
            Duration::ZERO
        });
        let detaches = power.is_some_and(PowerChange::is_stop)
            || changes.iter().any(|change| matches!(change, Change::Detach { .. }));
        let range = if detaches { &self.timing.detach } else { &self.timing.attach };
        let staged = changes.iter().map(Change::disk).min().and_then(|it| self.disk_times.get(it));
        let duration = duration.or(staged.copied());
        let schedule = &mut self.schedule;
        let spread = range.end().saturating_sub(*range.start());
        let duration =
            delay + duration.unwrap_or(*range.start() + spread.mul_f64(schedule.rng.f64()));

        schedule.last_id += 1;
        let id = OperationId(schedule.last_id);
        let line = schedule.unfinished.entry(instance.clone()).or_default();
        if queued && line.is_empty() {
            schedule.ready.insert(id);
        }
        let awaits_turn = takes_turns && !line.is_empty();
        line.insert(id);
        let operation = Operation {
            id,
            instance,
            changes,
            power,
            awaits_turn,
            power_before: None,
            state: OperationState::Queued,
            foreign,
            accepted_at: time_of_day(),
            finished_at: None,
            duration,
            attrs,
            fate,
        };
        schedule.operations.insert(id, operation);
        self.record.note(|| Event::Accepted(id));
        if !queued {
            self.start(id);
        }
        id
    }

    fn record_dangers(&mut self, instance: &str, changes: &[Change]) {
        for change in changes {
            let disk = change.disk();
            match change {
                Change::Attach(link) if link.delete_with_instance => {
                    self.record.marked_for_deletion.insert(disk.to_owned());
                }
                Change::Attach(_) => {}
                Change::Detach { force, .. } => {
                    if *force {
                        self.record.forced.insert(disk.to_owned());
                    }
                    if self.link(instance, disk).is_some_and(|link| link.boot) {
                        self.record.boot_detached.insert(disk.to_owned());
                    }
                }
            }
        }
    }

    pub(crate) fn start(&mut self, id: OperationId) {
        let Some(operation) = self.schedule.operations.get_mut(&id) else { return };
        if operation.state != OperationState::Queued {
            return;
        }
        operation.state = OperationState::Running;
        let Operation { instance, changes, power, .. } = operation.clone();
        let before = power.and_then(|change| self.begin_power(&instance, change));
        self.schedule.operations.entry(id).and_modify(|operation| operation.power_before = before);
        self.schedule.start_clock(id);
        let mut overtaken = BTreeSet::new();
        for change in changes {
            overtaken.extend(self.link(&instance, change.disk()).and_then(|link| link.operation));
            match change {
                Change::Attach(link) => {
                    self.put_link(Link { phase: Phase::Attaching, operation: Some(id), ..link });
                }
                Change::Detach { disk, .. } => self.edit_link(&instance, &disk, |link| {
                    (link.phase, link.operation) = (Phase::Detaching, Some(id));
                }),
            }
        }
        for earlier in overtaken {
            if self.links_changed_by(earlier).is_empty() {
                self.finish(earlier, Err(Failure::Superseded));
            }
        }
        self.schedule.announce(id);
    }

    fn links_changed_by(&self, id: OperationId) -> Vec<Link> {
        let Some(operation) = self.operation(id) else { return Vec::new() };
        let links =
            operation.changes.iter().filter_map(|c| self.link(&operation.instance, c.disk()));
        links.filter(|link| link.operation == Some(id)).cloned().collect()
    }

    /// Ends an unfinished operation now, even one that is held or hangs.
    pub fn finish(&mut self, id: OperationId, outcome: Result<(), Failure>) {
        if outcome.is_ok() {
            self.start(id);
        }
        for link in self.links_changed_by(id) {
            if (link.phase == Phase::Detaching) == outcome.is_ok() {
                self.remove_link(&link.instance, &link.disk);
            } else {
                self.put_link(Link { phase: Phase::Attached, operation: None, ..link });
            }
        }
        if let Some(operation) = self.operation(id).filter(|op| !op.is_finished()).cloned()
            && let Some(change) = operation.power
        {
            let undo = operation.power_before.filter(|_| outcome.is_err());
            self.end_power(&operation.instance, change, undo);
        }
        let schedule = &mut self.schedule;
        let Some(operation) = schedule.operations.get_mut(&id).filter(|op| !op.is_finished())
        else {
            return;
        };
        operation.state =
            outcome.map_or_else(OperationState::Failed, |()| OperationState::Succeeded);
        operation.finished_at = Some(time_of_day());
        let instance = operation.instance.clone();
        if let Some(line) = schedule.unfinished.get_mut(&instance) {
            line.remove(&id);
            match line.first().copied() {
                Some(next) => schedule.give_turn(next),
                None => _ = schedule.unfinished.remove(&instance),
            }
        }
        schedule.finished.push_back(id);
        if schedule.finished.len() > FINISHED_KEPT
            && let Some(oldest) = schedule.finished.pop_front()
        {
            schedule.operations.remove(&oldest);
        }
        schedule.unreported.push_back(id);
        schedule.announce(id);
        self.record.note(|| Event::Finished(id));
    }

    /// Finishes one operation whose time is up, if there is one.
    pub(crate) fn finish_one_due(&mut self) -> bool {
        if self.schedule.next_due().is_none_or(|at| at > Instant::now()) {
            return false;
        }
        let Some((_, id)) = self.schedule.due.pop_first() else { return false };
        match self.operation(id).and_then(|operation| operation.fate.clone()) {
            Some(Fate::Fail(failure)) => self.finish(id, Err(failure)),
            _ => self.finish(id, Ok(())),
        }
        true
    }

    /// An operation, unless it finished long ago.
    pub fn operation(&self, id: OperationId) -> Option<&Operation> {
        self.schedule.operations.get(&id)
    }

    /// An operation's attributes, to change.
    pub fn operation_attrs(&mut self, id: OperationId) -> Option<&mut Attrs> {
        self.schedule.operations.get_mut(&id).map(|operation| &mut operation.attrs)
    }

    /// Every operation still remembered, oldest first.
    pub fn operations(&self) -> impl DoubleEndedIterator<Item = &Operation> {
        self.schedule.operations.values()
    }

    /// Every unfinished operation, by instance.
    pub fn unfinished(&self) -> impl Iterator<Item = &Operation> {
        self.schedule.unfinished.values().flatten().filter_map(|id| self.operation(*id))
    }

    /// An instance's unfinished operations, oldest first.
    pub fn unfinished_on(&self, instance: &str) -> impl Iterator<Item = &Operation> {
        let line = self.schedule.unfinished.get(instance);
        line.into_iter().flatten().filter_map(|id| self.operation(*id))
    }

    /// Holds every operation, present and future, until [`release`](Self::release).
    pub fn hold(&mut self, hold: Hold) {
        self.schedule.hold = Some(hold);
    }

    /// Lets operations go on.
    pub fn release(&mut self) {
        self.schedule.hold = None;
        self.schedule.alarm.notify_one();
    }

    /// Wakes the replies that wait for any progress, after a change that is no operation.
    pub(crate) fn wake_waiting_replies(&mut self) {
        self.schedule.progress.send_replace(());
    }

    /// Plans the end of the next operation that a client begins on `disk`, or on any disk.
    pub fn plan_fate(&mut self, disk: Option<&str>, fate: Fate) {
        let disk = disk.map(str::to_owned);
        self.schedule.plans.push(Plan { disk, fate, times: 1, probability: 1.0 });
    }

    /// Plans the end of every operation that a client begins from now on.
    pub fn plan_every_fate(&mut self, fate: Fate) {
        self.plan_fates(fate, u64::MAX, 1.0);
    }

    /// Plans the end of up to `times` operations, each by chance.
    pub fn plan_fates(&mut self, fate: Fate, times: u64, probability: f64) {
        self.schedule.plans.push(Plan { disk: None, fate, times, probability });
    }

    /// Fails every operation that hangs.
    pub fn fail_hung_operations(&mut self) {
        let hung = self.unfinished().filter(|operation| operation.fate == Some(Fate::Hang));
        for id in hung.map(|operation| operation.id).collect::<Vec<_>>() {
            self.finish(id, Err(Failure::Injected));
        }
    }

    /// Forgets the planned fates that have not fallen yet.
    pub fn clear_fates(&mut self) {
        self.schedule.plans.clear();
    }
}
