//! Takes a group of changes on one instance through at most one write.

use std::{sync::Arc, time::Duration};

use diskmoor_core::{Error, ErrorKind, InstanceId, Presence};
use futures::future::join_all;
use tokio::time::Instant;

use crate::{
    Change, Driver, Earlier, Goal, Intent, SharedReads,
    calls::Class,
    engine::Shared,
    gate::{Ticket, Verdict, Written},
    lock,
    plan::{Scene, Step, instance_not_found},
    pursue::will_pass,
    reads::Reads,
};

/// After waiting this long for quota, the reads are too old to send on.
const READS_KEEP: Duration = Duration::from_millis(500);

pub(crate) struct Round<'a, D: Driver> {
    pub(crate) shared: &'a Shared<D>,
    pub(crate) reads: &'a Reads<D>,
    instance: &'a InstanceId,
}

struct Member<D: Driver> {
    ticket: Ticket,
    disk: Option<Presence<Arc<D::Disk>>>,
    step: Step<D>,
}

/// An instance as just read, and the members that have no verdict yet.
struct Look<D: Driver> {
    instance: Arc<D::Instance>,
    members: Vec<Member<D>>,
}

impl<'a, D: Driver> Round<'a, D> {
    pub(crate) fn new(shared: &'a Shared<D>, instance: &'a InstanceId, class: Class) -> Self {
        let reads =
            if class == Class::Detach { &shared.detach_reads } else { &shared.attach_reads };
        Self { shared, reads, instance }
    }

    /// Gives every ticket a verdict.
    pub(crate) async fn run(self, tickets: Vec<Ticket>) {
        let unplanned = |ticket| Member { ticket, disk: None, step: Step::ReadDisk };
        self.try_run(tickets.into_iter().map(unplanned).collect()).await;
    }

    /// `None` as soon as no member is left.
    async fn try_run(&self, members: Vec<Member<D>>) -> Option<()> {
        let look = self.look(members).await?;
        let mut look = self.after_earlier_work(look).await?.senders()?;

        let asked = Instant::now();
        let charges = self.shared.driver.write_charges(&look.instance, &look.changes());
        self.shared.calls().pace(&charges).await;
        if asked.elapsed() > READS_KEEP {
            look = self.look(look.members).await?.senders()?;
        }
        if look.members.iter().any(Member::needs_stopped) {
            // The last thing before the send, whatever came between.
            look = self.look_at_instance(look.members).await?.senders()?;
        }
        self.send(look).await;
        Some(())
    }

    /// Reads the instance and the disks that matter, and plans.
    async fn look(&self, mut members: Vec<Member<D>>) -> Option<Look<D>> {
        for member in &mut members {
            member.disk = None;
            member.ticket.job.note_read();
        }
        let Look { instance, mut members } = self.look_at_instance(members).await?;
        let mut unread: Vec<_> =
            members.iter_mut().filter(|member| matches!(member.step, Step::ReadDisk)).collect();
        let answers = self.reads.disks.ask(unread.iter().map(|member| &member.ticket.job.disk));
        let answers = join_all(answers).await;
        for (member, answer) in unread.iter_mut().zip(answers) {
            match answer {
                Ok(disk) => {
                    member.disk = Some(disk);
                    self.plan(&instance, member);
                }
                Err(error) => member.step = Step::Conclude(Verdict::Unread(error)),
            }
        }
        Some(Look { instance, members })
    }

    /// Reads the instance alone, and plans.
    async fn look_at_instance(&self, mut members: Vec<Member<D>>) -> Option<Look<D>> {
        match self.reads.instance(self.instance).await {
            Ok(Presence::Present(instance)) => {
                members.iter_mut().for_each(|member| self.plan(&instance, member));
                return Some(Look { instance, members });
            }
            Ok(Presence::Gone) => {
                lock(&self.shared.ledger).settle_instance(self.instance);
                let conclude = async |member: Member<D>| {
                    let verdict = self.on_gone_instance(&member.ticket).await;
                    member.ticket.answer(verdict);
                };
                join_all(members.into_iter().map(conclude)).await;
            }
            Err(error) => answer_all(members, &Verdict::Unread(error)),
        }
        None
    }

    fn plan(&self, instance: &D::Instance, member: &mut Member<D>) {
        let Ticket { job, attempt, .. } = &member.ticket;
        let scene = Scene {
            shared: self.shared,
            instance_id: self.instance,
            instance,
            disk_id: &job.disk,
            disk: member.disk.as_ref(),
        };
        member.step = scene.plan(&job.goal, attempt);
    }

    async fn after_earlier_work(&self, look: Look<D>) -> Option<Look<D>> {
        let intent = look.intent();
        if intent == Intent::default() {
            return Some(look);
        }
        let failure = match self.shared.driver.earlier_work(&look.instance, intent).await {
            Ok(Earlier::None) => return Some(look),
            Ok(Earlier::Ended) => return self.look(look.members).await,
            Ok(Earlier::Running) => None,
            Err(error) => Some(error),
        };
        for Member { ticket, step, .. } in look.members {
            match step {
                Step::Conclude(refused @ Verdict::Refused(_)) => ticket.answer(refused),
                _ => {
                    // For all we know, that work is this very change.
                    let running = Verdict::UnderWay(Some(ticket.job.goal.transit()));
                    ticket.answer(failure.clone().map_or(running, Verdict::Unread));
                }
            }
        }
        None
    }

    /// A detach is done only when the disk has stopped naming the instance.
    async fn on_gone_instance(&self, ticket: &Ticket) -> Verdict {
        let (driver, job) = (&self.shared.driver, &ticket.job);
        if job.goal.is_attach() {
            return Verdict::Refused(instance_not_found());
        }
        let disk = match self.reads.disk(&job.disk).await {
            Ok(Presence::Present(disk)) => disk,
            Ok(Presence::Gone) => return Verdict::Done(None),
            Err(error) => return Verdict::Unread(error),
        };
        if !driver.disk_status(&disk).holders.contains_key(self.instance) {
            return Verdict::Done(None);
        }
        if let Some(veto) = &ticket.attempt.veto {
            return Verdict::Refused(veto.clone());
        }
        if !self.shared.profile.clears_leftovers || !job.commit(true) {
            let text = "the instance is gone, but the cloud has not let the disk go yet";
            return Verdict::Blocked(Error::new(ErrorKind::Timeout, text));
        }
        let cleared = driver.clear_leftover(self.instance, &disk).await;
        let result = cleared.map_or_else(Written::Unaccepted, |()| Written::Over);
        Verdict::Wrote { group: 1, withdrawal: false, result }
    }

    async fn send(&self, Look { instance, members }: Look<D>) {
        let (mut tickets, mut changes) = (Vec::new(), Vec::new());
        for Member { ticket, step, .. } in members {
            let Step::Send(change) = step else { continue };
            // An attach in doubt may be queued unseen, and only a resend learns that. Nothing else
            // is worth sending for a caller that has left, least of all a detach.
            let even_if_unwanted = ticket.job.goal.is_attach()
                && !(ticket.attempt.confirming && change.goal.is_attach());
            if ticket.job.commit(even_if_unwanted) {
                tickets.push(ticket);
                changes.push(change);
            } else {
                let text = "given up: nobody waits for it, and reads do not show it made";
                ticket.answer(Verdict::Refused(Error::new(ErrorKind::Conflict, text)));
            }
        }
        if changes.is_empty() {
            return;
        }
        tracing::debug!(?changes, "sending a write");
        let sent = self.shared.driver.send(&instance, &mut changes).await;
        drop(instance);

        let has_riders = changes.iter().any(|change| change.left_out.is_none());
        let mut riders = Vec::new();
        for (ticket, change) in tickets.into_iter().zip(changes) {
            let withdrawal = change.goal.is_attach() != ticket.job.goal.is_attach();
            let rider = Rider { ticket, withdrawal };
            match change.left_out {
                Some(reason) if has_riders && will_pass(&reason) => {
                    rider.answer(1, Written::Deferred)
                }
                Some(reason) => rider.answer(1, Written::Unaccepted(reason)),
                None => riders.push(rider),
            }
        }
        let group = riders.len();
        if sent.is_ok() {
            // Not before: after a refusal, reads should still show what they should have shown.
            let mut ledger = lock(&self.shared.ledger);
            riders.iter().for_each(|r| ledger.expect_nothing(self.instance, &r.ticket.job.disk));
        }
        let result = match sent {
            Ok(Some(operation)) => self.follow(operation, &mut riders).await,
            Ok(None) => Written::Over,
            Err(error) => Written::Unaccepted(error),
        };
        riders.into_iter().for_each(|rider| rider.answer(group, result.clone()));
    }
}

/// A change that is part of a write.
pub(crate) struct Rider {
    pub(crate) ticket: Ticket,
    pub(crate) withdrawal: bool,
}

impl Rider {
    pub(crate) fn answer(self, group: usize, result: Written) {
        self.ticket.answer(Verdict::Wrote { group, withdrawal: self.withdrawal, result });
    }
}

impl<D: Driver> Member<D> {
    fn needs_stopped(&self) -> bool {
        matches!(&self.ticket.job.goal, Goal::Detach(options) if options.only_if_stopped)
    }
}

impl<D: Driver> Look<D> {
    fn intent(&self) -> Intent {
        let mut intent = Intent::default();
        for Member { ticket, step, .. } in &self.members {
            match step {
                Step::Conclude(Verdict::Done(_)) if ticket.attempt.confirming => {
                    intent.confirms = true;
                }
                Step::Conclude(Verdict::Done(_)) => intent.concludes = true,
                Step::Send(change) => {
                    intent.attaches |= change.goal.is_attach();
                    intent.detaches |= !change.goal.is_attach();
                    intent.forces |= change.goal.is_forced();
                }
                Step::Conclude(_) | Step::ReadDisk => {}
            }
        }
        intent
    }

    fn changes(&self) -> Vec<Change<D>> {
        let steps = self.members.iter().map(|member| &member.step);
        steps
            .filter_map(
                |step| if let Step::Send(change) = step { Some(change.clone()) } else { None },
            )
            .collect()
    }

    /// Answers every member that needs no write, and keeps the rest if there are any.
    fn senders(mut self) -> Option<Self> {
        for member in std::mem::take(&mut self.members) {
            match member.step {
                Step::Send(_) => self.members.push(member),
                Step::Conclude(verdict) => member.ticket.answer(verdict),
                // The last read of the instance raised a new question, which the next round answers.
                Step::ReadDisk => member.ticket.answer(Verdict::UnderWay(None)),
            }
        }
        (!self.members.is_empty()).then_some(self)
    }
}

fn answer_all<D: Driver>(members: Vec<Member<D>>, verdict: &Verdict) {
    members.into_iter().for_each(|member| member.ticket.answer(verdict.clone()));
}
