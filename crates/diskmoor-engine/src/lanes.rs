//! One queue of jobs for each disk.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use diskmoor_core::{AttachState, DiskId, Error, ErrorKind, InstanceId};

use crate::{
    Goal,
    job::{Job, Waiter},
    telemetry,
};

/// A lane exists exactly while a task runs its first job.
#[derive(Debug)]
pub(crate) struct Lanes {
    provider: &'static str,
    by_disk: BTreeMap<DiskId, VecDeque<Arc<Job>>>,
    depth: Arc<AtomicUsize>,
}

impl Lanes {
    /// `depth` is kept at the number of jobs in all lanes.
    pub(crate) fn new(provider: &'static str, depth: Arc<AtomicUsize>) -> Self {
        Self { provider, by_disk: BTreeMap::new(), depth }
    }

    /// Joins a repeat or queues a new job. Returns the job too if its lane needs a task.
    pub(crate) fn enter(
        &mut self,
        instance: &InstanceId,
        disk: &DiskId,
        goal: &Goal,
        timeout: Duration,
    ) -> (Waiter, Option<Arc<Job>>) {
        let lane = self.by_disk.entry(disk.clone()).or_default();
        let before = lane.len();
        let on_instance = |job: &&Arc<Job>| job.instance == *instance && !job.has_ended();
        for job in lane.iter().filter(on_instance) {
            if job.goal.is_attach() != goal.is_attach() {
                let text = "cancelled by the opposite call before anything was sent";
                job.oppose(Error::new(ErrorKind::Conflict, text));
            } else if goal.is_forced() && !job.goal.is_forced() {
                job.hurry();
            }
        }
        let repeated = lane.iter().rfind(on_instance).filter(|job| job.goal == *goal);
        let (waiter, new) = match repeated.and_then(Job::join) {
            Some(waiter) => (waiter, None),
            None => {
                let (job, waiter) = Job::new(instance.clone(), disk.clone(), goal.clone(), timeout);
                lane.push_back(Arc::clone(&job));
                (waiter, Some(job))
            }
        };
        // Abandoned calls must not pile up behind a job that hangs. The first is its task's to remove.
        let mut first = true;
        lane.retain(|job| std::mem::take(&mut first) || !job.has_ended());
        let after = lane.len();
        self.resize(before, after);
        (waiter, new.filter(|_| before == 0))
    }

    /// Removes the first job of `disk`, and returns the next.
    pub(crate) fn advance(&mut self, disk: &DiskId) -> Option<Arc<Job>> {
        let lane = self.by_disk.get_mut(disk)?;
        lane.pop_front();
        let next = lane.front().cloned();
        if next.is_none() {
            self.by_disk.remove(disk);
        }
        self.resize(1, 0);
        next
    }

    pub(crate) fn jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.by_disk.values().flatten()
    }

    /// The instance on which a write for `disk` is under way. Only a lane's first job can have one.
    pub(crate) fn under_way(&self, disk: &DiskId) -> Option<(&InstanceId, AttachState)> {
        let job = self.by_disk.get(disk)?.front()?;
        Some((&job.instance, job.under_way()?))
    }

    fn resize(&self, before: usize, after: usize) {
        self.depth.fetch_add(after, Ordering::Relaxed);
        self.depth.fetch_sub(before, Ordering::Relaxed);
        telemetry::queue_depth(self.provider, after as f64 - before as f64);
    }
}
