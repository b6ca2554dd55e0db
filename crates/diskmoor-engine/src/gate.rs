//! One queue of writes for each instance.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    panic::AssertUnwindSafe,
    sync::Arc,
};

use diskmoor_core::{AttachState, Attachment, Error, InstanceId};
use futures::FutureExt;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};
use tracing::Instrument;

use crate::{Driver, calls::Class, engine::Shared, job::Job, lock, round::Round, task_lost};

/// What a job's earlier rounds mean for its next one.
#[derive(Clone, Debug)]
pub(crate) struct Attempt {
    pub(crate) token: u128,
    /// The most changes that may share its write.
    pub(crate) group_limit: usize,
    /// No more writes: if one is still needed, this is the result.
    pub(crate) veto: Option<Error>,
    /// The attach that the cloud shows has hung, and may be withdrawn.
    pub(crate) hung: bool,
    /// An operation of its own has ended.
    pub(crate) confirming: bool,
}

/// What a round found out for one job.
#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    /// Reads show the goal reached.
    Done(Option<Attachment>),
    /// The change cannot be made.
    Refused(Error),
    /// Nothing could be learnt.
    Unread(Error),
    /// Something that should pass stands in the way.
    Blocked(Error),
    /// The cloud is at work, and may be taking the disk through this state; or reads have yet to settle.
    UnderWay(Option<AttachState>),
    /// A write went out for a group of this size. A withdrawal is the detach of a hung attach.
    Wrote { group: usize, withdrawal: bool, result: Written },
}

/// How a write ended.
#[derive(Clone, Debug)]
pub(crate) enum Written {
    /// It took effect.
    Proven(Option<Attachment>),
    /// It is over, and a read will tell the result.
    Over,
    /// The attach, sent at this time, hangs.
    Hung(Instant),
    /// It was refused, or we lost track of it.
    Unaccepted(Error),
    /// It went out without this change, which needs a write of its own.
    Deferred,
    /// The cloud accepted it and then failed it.
    Failed(Error),
    /// It is still running, but a forced detach must not wait for it.
    Overtaken,
}

/// Keeps a round's worker from taking its next group, so that the jobs that come straight back
/// stay together. A job gets one with its verdict, and must drop it before it waits for anything.
#[derive(Debug, Default)]
pub(crate) struct Hold {
    _worker: Option<mpsc::Sender<Infallible>>,
}

/// A job's place in a round.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub(crate) job: Arc<Job>,
    pub(crate) attempt: Attempt,
    hold: Hold,
    reply: oneshot::Sender<(Verdict, Hold)>,
}

impl Ticket {
    pub(crate) fn answer(self, verdict: Verdict) {
        // A job that has ended needs no verdict.
        let _ = self.reply.send((verdict, self.hold));
    }
}

#[derive(Debug, Default)]
pub(crate) struct Gate {
    queue: VecDeque<Ticket>,
    workers: usize,
}

pub(crate) type Gates = BTreeMap<InstanceId, Gate>;

impl Gate {
    /// Detaches go first: they free a slot here and a disk for elsewhere.
    fn push(&mut self, ticket: Ticket) {
        self.queue.retain(|queued| !queued.job.has_ended());
        let first_attach = self.queue.iter().position(|queued| queued.job.goal.is_attach());
        match first_attach {
            Some(place) if !ticket.job.goal.is_attach() => self.queue.insert(place, ticket),
            _ => self.queue.push_back(ticket),
        }
    }

    /// Takes the next group. Changes from a failed write stay among themselves, in ever smaller
    /// groups, so that the one bad disk ends up alone and spoils no other write.
    fn take_group(&mut self) -> Vec<Ticket> {
        self.queue.retain(|queued| !queued.job.has_ended());
        let limit = self.queue.front().map_or(0, |first| first.attempt.group_limit);
        let mut group = Vec::new();
        for ticket in std::mem::take(&mut self.queue) {
            if group.len() < limit && ticket.attempt.group_limit == limit {
                group.push(ticket);
            } else {
                self.queue.push_back(ticket);
            }
        }
        group
    }
}

impl<D: Driver> Shared<D> {
    /// Takes `job` through one round on its instance. `hold` is from its last round.
    pub(crate) async fn next_round(
        self: &Arc<Self>,
        job: &Arc<Job>,
        attempt: Attempt,
        hold: Hold,
    ) -> (Verdict, Hold) {
        let (reply, verdict) = oneshot::channel();
        let needs_worker = {
            let mut gates = lock(&self.gates);
            let gate = gates.entry(job.instance.clone()).or_default();
            gate.push(Ticket { job: Arc::clone(job), attempt, hold: Hold::default(), reply });
            let has_room = gate.workers < self.profile.writes_per_instance.max(1);
            gate.workers += usize::from(has_room);
            has_room
        };
        drop(hold);
        if needs_worker {
            tokio::spawn(Arc::clone(self).work(job.instance.clone()));
        }
        verdict.await.unwrap_or_else(|_| (Verdict::Refused(task_lost()), Hold::default()))
    }

    async fn work(self: Arc<Self>, instance: InstanceId) {
        loop {
            // Jobs that are ready to run get to join the group.
            tokio::task::yield_now().await;
            let mut group = self.next_group(&instance);
            let mut holds = hand_out_holds(&mut group);
            let Some(first) = group.first() else { return };
            let span = first.job.span.clone();
            let jobs: Vec<_> = group.iter().map(|ticket| Arc::clone(&ticket.job)).collect();
            let all_attach = jobs.iter().all(|job| job.goal.is_attach());
            let class = if all_attach { Class::Attach } else { Class::Detach };
            let round = class.scope(Round::new(&self, &instance, class).run(group));
            // A panic in a driver fails this group, and must not close the gate for good.
            let round = AssertUnwindSafe(Box::pin(round.instrument(span))).catch_unwind();
            tokio::select! {
                biased;
                _ = round => {}
                () = async { for job in &jobs { job.ended().await } } => {}
            }
            holds.recv().await;
        }
    }

    /// The next group, or none, in which case the worker has been retired.
    fn next_group(&self, instance: &InstanceId) -> Vec<Ticket> {
        let mut gates = lock(&self.gates);
        let Some(gate) = gates.get_mut(instance) else { return Vec::new() };
        let group = gate.take_group();
        if group.is_empty() {
            gate.workers -= 1;
            if gate.workers == 0 {
                gates.remove(instance);
            }
        }
        group
    }
}

/// The receiver closes when the last of the holds is dropped.
fn hand_out_holds(group: &mut [Ticket]) -> mpsc::Receiver<Infallible> {
    let (worker, holds) = mpsc::channel(1);
    for ticket in group {
        ticket.hold = Hold { _worker: Some(worker.clone()) };
    }
    holds
}
