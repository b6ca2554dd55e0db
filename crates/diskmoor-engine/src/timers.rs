//! The timers of all the changes that were made on one runtime.
//!
//! Most changes end before their timer fires, so one task waits for all of them. A task for each
//! would cost two thread wake-ups for every change.

use std::{collections::BTreeSet, sync::Arc};

use tokio::{sync::Notify, task::AbortHandle, time::Instant};

use crate::messages::ChangeId;

/// The times that are set, and the task that waits for the first. Dropping it ends that task.
pub(crate) struct Timers {
    times: BTreeSet<(Instant, ChangeId)>,
    /// When the task looks at `times` next, unless it is woken.
    sleeps_until: Option<Instant>,
    wake: Arc<Notify>,
    task: AbortHandle,
}

/// What the task is to do.
pub(crate) enum Due {
    Now(ChangeId),
    /// Sleep until this time, or until woken.
    At(Instant),
}

impl Timers {
    /// `spawn` starts the task, which must ask [`next`](Self::next) whenever it is notified.
    pub(crate) fn new(spawn: impl FnOnce(Arc<Notify>) -> AbortHandle) -> Self {
        let wake = Arc::new(Notify::new());
        Self { times: BTreeSet::new(), sleeps_until: None, task: spawn(Arc::clone(&wake)), wake }
    }

    pub(crate) fn set(&mut self, change: ChangeId, time: Instant) {
        self.times.insert((time, change));
        if self.sleeps_until.take_if(|until| time < *until).is_some() {
            self.wake.notify_one();
        }
    }

    pub(crate) fn cancel(&mut self, change: ChangeId, time: Instant) {
        self.times.remove(&(time, change));
    }

    /// Whether the task that was given `wake` is this one's.
    pub(crate) fn wakes(&self, wake: &Arc<Notify>) -> bool {
        Arc::ptr_eq(&self.wake, wake)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Takes the first timer if it is due. `None` means that no timer is set.
    pub(crate) fn next(&mut self, now: Instant) -> Option<Due> {
        let &(time, change) = self.times.first()?;
        self.sleeps_until = (time > now).then_some(time);
        if time > now {
            return Some(Due::At(time));
        }
        self.times.pop_first();
        Some(Due::Now(change))
    }
}

impl Drop for Timers {
    fn drop(&mut self) {
        self.task.abort();
    }
}
