//! Tracks which operation runs next, when each is due to end, which are set to fail or hang, and
//! which requests are waiting for one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::{Change, Fate, Hold, Operation, OperationId, OperationState, Until};

/// A fate for operations to come.
#[derive(Debug)]
pub(super) struct Plan {
    pub(super) disk: Option<String>,
    pub(super) fate: Fate,
    pub(super) times: u64,
    pub(super) probability: f64,
}

#[derive(Debug)]
pub(crate) struct Schedule {
    pub(super) operations: BTreeMap<OperationId, Operation>,
    pub(super) last_id: u64,
    pub(super) unfinished: BTreeMap<String, BTreeSet<OperationId>>,
    pub(super) finished: VecDeque<OperationId>,
    /// Queued operations with nothing ahead of them.
    pub(super) ready: BTreeSet<OperationId>,
    pub(super) due: BTreeSet<(Instant, OperationId)>,
    pub(super) hold: Option<Hold>,
    pub(super) plans: Vec<Plan>,
    watchers: BTreeMap<OperationId, watch::Sender<()>>,
    pub(super) progress: watch::Sender<()>,
    /// Finished operations that the front has not been told of.
    pub(crate) unreported: VecDeque<OperationId>,
    /// Tells the clock that the next deadline may have moved.
    pub(crate) alarm: Arc<Notify>,
    pub(crate) rng: fastrand::Rng,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            operations: BTreeMap::new(),
            last_id: 0,
            unfinished: BTreeMap::new(),
            finished: VecDeque::new(),
            ready: BTreeSet::new(),
            due: BTreeSet::new(),
            hold: None,
            plans: Vec::new(),
            watchers: BTreeMap::new(),
            progress: watch::Sender::new(()),
            unreported: VecDeque::new(),
            alarm: Arc::default(),
            rng: fastrand::Rng::with_seed(0),
        }
    }
}

impl Schedule {
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.due.first().filter(|_| self.hold.is_none()).map(|(at, _)| *at)
    }

    pub(crate) fn pop_ready(&mut self) -> Option<OperationId> {
        if self.hold == Some(Hold::BeforeStart) { None } else { self.ready.pop_first() }
    }

    /// A receiver that changes when `until` comes to hold, or `None` if it holds already.
    pub(crate) fn watch(&mut self, until: Until) -> Option<watch::Receiver<()>> {
        let id = match until {
            Until::AnyProgress => return Some(self.progress.subscribe()),
            Until::Started(id) if self.operations.get(&id)?.state == OperationState::Queued => id,
            Until::Finished(id) if !self.operations.get(&id)?.is_finished() => id,
            _ => return None,
        };
        Some(self.watchers.entry(id).or_default().subscribe())
    }

    /// Sets the time at which a running operation ends, unless it hangs or awaits its turn.
    pub(super) fn start_clock(&mut self, id: OperationId) {
        let Some(operation) = self.operations.get(&id) else { return };
        if operation.fate != Some(Fate::Hang) && !operation.awaits_turn {
            self.due.insert((Instant::now() + operation.duration, id));
            self.alarm.notify_one();
        }
    }

    /// The operation has become its instance's oldest.
    pub(super) fn give_turn(&mut self, id: OperationId) {
        self.ready.insert(id);
        if self.operations.get_mut(&id).is_some_and(|it| std::mem::take(&mut it.awaits_turn)) {
            self.start_clock(id);
        }
    }

    pub(super) fn announce(&mut self, id: OperationId) {
        // Dropping the sender wakes its receivers.
        self.watchers.remove(&id);
        self.progress.send_replace(());
    }

    pub(super) fn take_fate(&mut self, changes: &[Change], is_power: bool) -> Option<Fate> {
        let falls_on = |plan: &Plan| {
            let concerns =
                |change: &Change| plan.disk.as_ref().is_none_or(|id| id == change.disk());
            let applies = changes.iter().any(concerns) || (is_power && plan.disk.is_none());
            plan.times > 0 && applies && self.rng.f64() < plan.probability
        };
        let index = self.plans.iter().position(falls_on)?;
        let plan = &mut self.plans[index];
        plan.times -= 1;
        Some(if plan.times == 0 { self.plans.remove(index).fate } else { plan.fate.clone() })
    }
}
