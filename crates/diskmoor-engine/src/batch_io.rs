//! Does the I/O that the scheduler asks of one batch, and keeps the driver's values between steps.

use std::sync::Arc;

use diskmoor_core::{Error, ErrorKind, InstanceId, PowerState, Presence};
use futures::future::join_all;
use tokio::time::{Instant, sleep_until};

use crate::{
    cloud::Cloud,
    context::Class,
    driver::{Change, Driver, Earlier, Intent, Link, Progress, Purpose},
    errors::{instance_not_found, task_lost},
    goal::Goal,
    lists::read_alone,
    messages::{
        ChangeId, Finding, InstanceRead, Ordinary, Query, ReadKind, Report, Work, WriteKind,
    },
    plan::{Plan, Planner},
    reads::Reads,
};

pub(crate) struct BatchIo<'a, D: Driver> {
    cloud: &'a Cloud<D>,
    class: Class,
    instance_id: InstanceId,
    /// The instance as last read, until the write is sent.
    instance: Option<Arc<D::Instance>>,
    /// What the last read planned for each change.
    plans: Vec<Planned<D>>,
    operation: Option<D::Operation>,
}

/// Gives more calls the time to join a batch.
pub(crate) async fn gather(until: Instant) -> Report {
    sleep_until(until).await;
    Report::Ready
}

fn class_of(queries: &[Query]) -> Class {
    if queries.iter().all(|query| query.goal.is_attach()) { Class::Attach } else { Class::Detach }
}

struct Planned<D: Driver> {
    query: Query,
    disk: Option<Presence<Arc<D::Disk>>>,
    plan: Plan<D>,
}

impl<'a, D: Driver> BatchIo<'a, D> {
    pub(crate) fn new(cloud: &'a Cloud<D>, instance_id: InstanceId, queries: &[Query]) -> Self {
        let class = class_of(queries);
        Self { cloud, class, instance_id, instance: None, plans: Vec::new(), operation: None }
    }

    pub(crate) async fn perform(&mut self, work: Work) -> Report {
        // A detach can join a batch of attaches after its first read.
        if let Work::Read(ReadKind::First, queries) = &work {
            self.class = class_of(queries);
        }
        let class = self.class;
        let work = async {
            match work {
                Work::Gather(time) => gather(time).await,
                // A read's future is large, and a batch spends most of its life polling.
                Work::Read(kind, queries) => Box::pin(self.read(kind, queries)).await,
                Work::WaitForQuota(changes) => self.wait_for_quota(&changes).await,
                Work::Send(WriteKind::Planned, changes) => self.send(changes).await,
                Work::Send(WriteKind::ClearLeftovers, changes) => {
                    self.clear_leftovers(&changes).await
                }
                Work::Poll(time) => self.poll(time).await,
            }
        };
        class.scope(work).await
    }

    fn reads(&self) -> &'a Reads<D> {
        if self.class == Class::Detach {
            &self.cloud.detach_reads
        } else {
            &self.cloud.attach_reads
        }
    }

    async fn read(&mut self, kind: ReadKind, queries: Vec<Query>) -> Report {
        let mut earlier = std::mem::take(&mut self.plans);
        for query in queries {
            let same = earlier.iter_mut().find(|planned| planned.query.change == query.change);
            let disk = same.and_then(|planned| planned.disk.take());
            self.plans.push(Planned { query, disk, plan: Plan::ReadDisk });
        }
        let mut instance = if kind == ReadKind::Power {
            self.read_instance(kind).await
        } else {
            self.read_instance_and_disks(kind).await
        };
        let work = match kind {
            ReadKind::First | ReadKind::Check => self.earlier_work(kind).await,
            _ => Earlier::None,
        };
        if matches!(work, Earlier::Ended | Earlier::Unknown) {
            instance = self.read_instance_and_disks(kind).await;
        }
        for Planned { plan, .. } in &mut self.plans {
            if work == Earlier::Unknown && matches!(plan, Plan::Report(Finding::Done(_))) {
                *plan = Plan::Report(Finding::UnderWay(None));
            }
        }
        let findings = self.plans.iter().map(|it| (it.query.change, it.plan.finding(&it.query)));
        Report::Read { instance, findings: findings.collect() }
    }

    async fn read_instance_and_disks(&mut self, kind: ReadKind) -> InstanceRead {
        self.plans.iter_mut().for_each(|planned| planned.disk = None);
        let read = self.read_instance(kind).await;
        let (reads, Some(instance)) = (self.reads(), &self.instance) else { return read };
        let mut unread: Vec<_> = self
            .plans
            .iter_mut()
            .filter(|planned| matches!(planned.plan, Plan::ReadDisk))
            .collect();
        if kind == ReadKind::Check {
            // A check only looks for changes that are done, and an attach whose disk the instance
            // does not hold is not. Reading that disk would only use up quota.
            let disks: Vec<_> = unread.iter().map(|it| it.query.disk.clone()).collect();
            let held = self.cloud.driver.holds(instance, &disks).await.unwrap_or_default();
            let mut held = held.into_iter();
            unread.retain(|it| held.next().unwrap_or(true) || !it.query.goal.is_attach());
        }
        let readings =
            join_all(reads.disks.read_each(unread.iter().map(|it| &it.query.disk))).await;
        for (planned, reading) in unread.iter_mut().zip(readings) {
            match reading {
                Ok(reading) => {
                    planned.disk = Some(reading.found);
                    planned.update(self.cloud, &self.instance_id, instance);
                }
                Err(error) => planned.plan = Plan::Report(Finding::ReadFailed(error)),
            }
        }
        read
    }

    /// Reads the instance, and plans each change with whatever has been read of its disk.
    async fn read_instance(&mut self, kind: ReadKind) -> InstanceRead {
        self.instance = None;
        let reading = if kind == ReadKind::Power {
            // A shared read could wait for a list, or for another instance.
            read_alone(&*self.cloud.driver, &self.instance_id, Purpose::Change).await
        } else {
            self.reads().instances.read(&self.instance_id).await
        };
        match reading.map(|reading| (reading.found, reading.began)) {
            Ok((Presence::Present(instance), began)) => {
                for planned in &mut self.plans {
                    planned.update(self.cloud, &self.instance_id, &instance);
                }
                self.instance = Some(instance);
                InstanceRead::Present(began)
            }
            Ok((Presence::Gone, _)) => {
                let (cloud, reads, gone) = (self.cloud, self.reads(), &self.instance_id);
                let plans = self.plans.iter_mut();
                join_all(plans.map(|it| it.update_for_gone_instance(cloud, reads, gone))).await;
                InstanceRead::Gone
            }
            Err(error) => {
                for planned in &mut self.plans {
                    planned.plan = Plan::Report(Finding::ReadFailed(error.clone()));
                }
                InstanceRead::Failed
            }
        }
    }

    /// Asks the driver about work that another process may have left on the instance. While some
    /// runs, or if the driver fails, the changes wait.
    async fn earlier_work(&mut self, kind: ReadKind) -> Earlier {
        let intent = self.intent(kind);
        let Some(instance) = self.instance.as_ref().filter(|_| intent != Intent::default()) else {
            return Earlier::None;
        };
        let failure = match self.cloud.driver.earlier_work(instance, intent).await {
            Ok(Earlier::Running) => None,
            Ok(other) => return other,
            Err(error) => Some(error),
        };
        for Planned { query, plan, .. } in &mut self.plans {
            if !matches!(plan, Plan::Report(Finding::Refused(_))) {
                // The running work may be this very change, sent by an earlier process.
                let running = Finding::UnderWay(Some(query.goal.state_under_way()));
                *plan = Plan::Report(failure.clone().map_or(running, Finding::ReadFailed));
            }
        }
        Earlier::Running
    }

    fn intent(&self, kind: ReadKind) -> Intent {
        let mut intent = Intent::default();
        for Planned { query, plan, .. } in &self.plans {
            match plan {
                Plan::Report(Finding::Done(_)) if query.had_unproven_write => {
                    intent.confirms = true
                }
                Plan::Report(Finding::Done(_)) => intent.concludes.push(query.disk.clone()),
                Plan::Send(change) if kind != ReadKind::Check => {
                    intent.attaches |= change.goal.is_attach();
                    intent.detaches |= !change.goal.is_attach();
                    intent.forces |= change.goal.is_forced();
                }
                _ => {}
            }
        }
        intent
    }

    fn planned<'s>(&'s self, ids: &'s [ChangeId]) -> impl Iterator<Item = &'s Planned<D>> {
        ids.iter().filter_map(|id| self.plans.iter().find(|planned| planned.query.change == *id))
    }

    fn changes(&self, ids: &[ChangeId]) -> Vec<Change<D>> {
        let write = |planned: &Planned<D>| match &planned.plan {
            Plan::Send(change) => Some(change.clone()),
            _ => None,
        };
        self.planned(ids).filter_map(write).collect()
    }

    async fn wait_for_quota(&mut self, ids: &[ChangeId]) -> Report {
        if let Some(instance) = &self.instance {
            let charges = self.cloud.driver.write_charges(instance, &self.changes(ids));
            self.cloud.calls().pace(&charges).await;
        }
        Report::QuotaGranted
    }

    async fn send(&mut self, ids: Vec<ChangeId>) -> Report {
        let mut changes = self.changes(&ids);
        self.plans = Vec::new();
        tracing::debug!(?changes, "sending a write");
        let kind = self.ordinary_kind(&changes);
        let sent = match self.instance.take() {
            Some(instance) => self.cloud.driver.send(&instance, &mut changes).await,
            None => Err(task_lost()),
        };
        let accepted = sent.inspect_err(|error| tracing::debug!(%error, "a write failed"));
        let accepted = accepted.map(|operation| {
            self.operation = operation;
            self.operation.is_some()
        });
        let left_out = ids.into_iter().zip(changes).filter_map(|(id, it)| Some((id, it.left_out?)));
        Report::Sent { left_out: left_out.collect(), accepted, kind }
    }

    fn ordinary_kind(&self, changes: &[Change<D>]) -> Option<Ordinary> {
        let kind_of = |change: &Change<D>| match (&change.goal, &change.link) {
            (Goal::Attach(_), Link::Detached) => Some(Ordinary::Attach),
            (Goal::Detach(options), Link::Attached(_)) if !options.force => Some(Ordinary::Detach),
            _ => None,
        };
        let runs = self.cloud.driver.power(self.instance.as_ref()?) == PowerState::Running;
        let kind = kind_of(changes.first()?)?;
        (runs && changes.iter().all(|change| kind_of(change) == Some(kind))).then_some(kind)
    }

    async fn clear_leftovers(&mut self, ids: &[ChangeId]) -> Report {
        let disks: Vec<_> = self.planned(ids).filter_map(|it| it.disk.clone()?.present()).collect();
        let mut accepted = Ok(false);
        for disk in disks {
            if let Err(error) = self.cloud.driver.clear_leftover(&self.instance_id, &disk).await {
                accepted = Err(error);
            }
        }
        Report::Sent { left_out: Vec::new(), accepted, kind: None }
    }

    async fn poll(&mut self, time: Instant) -> Report {
        if time > Instant::now() {
            sleep_until(time).await;
        }
        let began = Instant::now();
        let (reads, Some(operation)) = (self.reads(), &mut self.operation) else {
            return Report::Polled(began, Ok(Progress::Ended));
        };
        let progress = self.cloud.driver.poll(operation, reads).await;
        match &progress {
            Ok(Progress::Pending | Progress::PendingFor(_)) => {}
            Err(error) if error.is_retryable() => tracing::debug!(%error, "a poll failed"),
            // The driver must see the operation dropped before the next batch can begin.
            end => {
                tracing::debug!(?end, "an operation is over");
                self.operation = None;
            }
        }
        Report::Polled(began, progress)
    }
}

impl<D: Driver> Planned<D> {
    fn update(&mut self, cloud: &Cloud<D>, instance_id: &InstanceId, instance: &D::Instance) {
        let (disk_id, disk) = (&self.query.disk, self.disk.as_ref());
        self.plan = Planner { cloud, instance_id, instance, disk_id, disk }.plan(&self.query);
    }

    /// A detach from an instance that is gone is done only when the disk has stopped naming it.
    async fn update_for_gone_instance(
        &mut self,
        cloud: &Cloud<D>,
        reads: &Reads<D>,
        gone: &InstanceId,
    ) {
        if self.query.goal.is_attach() {
            self.plan = Plan::Report(Finding::Refused(instance_not_found()));
            return;
        }
        let names_it = |disk: &D::Disk| cloud.driver.disk_status(disk).holders.contains_key(gone);
        let read = reads.disks.read(&self.query.disk).await.map(|reading| reading.found);
        self.plan = Plan::Report(match (&read, &self.query.final_error) {
            (Err(error), _) => Finding::ReadFailed(error.clone()),
            (Ok(Presence::Gone), _) => Finding::Done(None),
            (Ok(Presence::Present(disk)), _) if !names_it(disk) => Finding::Done(None),
            (_, Some(final_error)) => Finding::Refused(final_error.clone()),
            _ if cloud.profile.clears_leftovers => Finding::NeedsClearing,
            _ => {
                let text = "the instance is gone, but the cloud has not let the disk go yet";
                Finding::Blocked(Error::new(ErrorKind::Timeout, text))
            }
        });
        self.disk = read.ok();
    }
}
