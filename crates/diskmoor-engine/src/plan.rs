//! The contract's decisions: what a read of an instance and a disk means for a change. No I/O
//! happens here.

use std::sync::Arc;

use diskmoor_core::{
    AttachOptions, AttachState, Attachment, DetachOptions, DiskId, Error, ErrorKind, InstanceId,
    PowerState, Presence, Result,
};

use crate::{
    cloud::Cloud,
    driver::{Change, DiskRead, Driver, Link},
    goal::Goal,
    messages::{Finding, Query},
    outcomes::Expected,
};

const STALE: Finding = Finding::UnderWay(None);
const ATTACHING: Finding = Finding::UnderWay(Some(AttachState::Attaching));
const DETACHING: Finding = Finding::UnderWay(Some(AttachState::Detaching));

/// What to do next for one change.
pub(crate) enum Plan<D: Driver> {
    /// The instance alone does not tell.
    ReadDisk,
    /// No attach or detach is to be sent, for this reason.
    Report(Finding),
    Send(Change<D>),
}

impl<D: Driver> Plan<D> {
    /// What the scheduler is told, once the reads are over.
    pub(crate) fn finding(&self, query: &Query) -> Finding {
        match self {
            // The power reading has raised a new question about the disk, for the next batch.
            Self::ReadDisk => STALE,
            Self::Report(finding) => finding.clone(),
            Self::Send(change) if change.goal == query.goal => Finding::NeedsWrite,
            Self::Send(_) => Finding::NeedsWithdrawal,
        }
    }
}

/// One disk and one instance, as just read.
pub(crate) struct Planner<'a, D: Driver> {
    pub(crate) cloud: &'a Cloud<D>,
    pub(crate) instance_id: &'a InstanceId,
    pub(crate) instance: &'a D::Instance,
    pub(crate) disk_id: &'a DiskId,
    /// `None` until it is read.
    pub(crate) disk: Option<&'a Presence<Arc<D::Disk>>>,
}

fn disk_not_found() -> Error {
    Error::new(ErrorKind::DiskNotFound, "the disk does not exist")
}

/// A retryable obstacle is waited out; any other is the result.
fn stopped_by<D: Driver>(error: Error) -> Plan<D> {
    let finding = if error.is_retryable() { Finding::Blocked } else { Finding::Refused };
    Plan::Report(finding(error))
}

impl<D: Driver> Planner<'_, D> {
    pub(crate) fn plan(&self, query: &Query) -> Plan<D> {
        let goal = &query.goal;
        let link = match self.link() {
            Ok(Link::NeedsDisk) => return Plan::ReadDisk,
            Ok(link) => link,
            Err(error) => {
                let finding = self.check_power(goal).map(|()| Finding::ReadFailed(error));
                return Plan::Report(finding.unwrap_or_else(Finding::Refused));
            }
        };
        if query.expected.contradict_link(self.instance_id, &link) {
            return Plan::Report(STALE);
        }
        let plan = match goal {
            Goal::Attach(options) => self.plan_attach(options, link, query),
            Goal::Detach(options) => self.plan_detach(options, link, query),
        };
        match (plan, &query.final_error) {
            (Plan::Send(_) | Plan::Report(Finding::Blocked(_)), Some(final_error)) => {
                Plan::Report(Finding::Refused(final_error.clone()))
            }
            (plan, _) => plan,
        }
    }

    /// Whether an attach could work once the present holders have let go. The disk has been read.
    pub(crate) fn check_attach(&self, options: &AttachOptions) -> Result<()> {
        match self.link()? {
            Link::Attached(found) | Link::Boot(found) => self.check_repeat(options, &found),
            _ if self.disk.is_none_or(Presence::is_gone) => Err(disk_not_found()),
            link => {
                let change = self.change(Goal::Attach(options.clone()), link, 0);
                self.cloud.driver.admit(self.instance, &change)
            }
        }
    }

    fn link(&self) -> Result<Link> {
        let read = match self.disk {
            None => DiskRead::NotRead,
            Some(Presence::Gone) => DiskRead::Gone,
            Some(Presence::Present(disk)) => DiskRead::Present(&**disk),
        };
        match self.cloud.driver.link(self.instance, self.disk_id, read)? {
            Link::NeedsDisk if self.disk.is_some() => {
                Err(Error::new(ErrorKind::Other, "cannot tell how the disk stands on the instance"))
            }
            link => Ok(link),
        }
    }

    fn plan_attach(&self, options: &AttachOptions, link: Link, query: &Query) -> Plan<D> {
        match link {
            Link::Attached(found) | Link::Boot(found) => {
                let checked = self.check_repeat(options, &found);
                Plan::Report(checked.map_or_else(Finding::Refused, |()| Finding::Done(Some(found))))
            }
            Link::Attaching if query.attach_hung => {
                self.send(Goal::Detach(DetachOptions::default()), link, query)
            }
            Link::Attaching => Plan::Report(ATTACHING),
            Link::Detaching => Plan::Report(DETACHING),
            Link::Detached | Link::Broken | Link::NeedsDisk => match self.disk {
                None => Plan::ReadDisk,
                Some(Presence::Gone) => stopped_by(disk_not_found()),
                Some(Presence::Present(disk)) => self
                    .other_holders(options, disk, query)
                    .unwrap_or_else(|| self.send(Goal::Attach(options.clone()), link, query)),
            },
        }
    }

    fn plan_detach(&self, options: &DetachOptions, link: Link, query: &Query) -> Plan<D> {
        let may_abort = query.attach_hung || options.force;
        match link {
            Link::Detached if !self.must_ask_by_detaching(query) => {
                Plan::Report(Finding::Done(None))
            }
            Link::Boot(_) => stopped_by(Error::new(
                ErrorKind::Conflict,
                "it is the instance's boot disk, which is never detached",
            )),
            Link::Attaching if !may_abort => Plan::Report(ATTACHING),
            Link::Detaching if !options.force || query.had_unproven_write => {
                Plan::Report(DETACHING)
            }
            link => self.send(Goal::Detach(options.clone()), link, query),
        }
    }

    /// Whether a detach is sent although the reads show nothing to detach. It is not if our own
    /// detach has just freed the disk, or if nothing more may be sent.
    fn must_ask_by_detaching(&self, query: &Query) -> bool {
        matches!(self.disk, Some(Presence::Present(disk)) if self.cloud.driver.may_hide_attach(disk))
            && !query.expected.contradict(self.instance_id, true)
            && query.final_error.is_none()
            && self.check_power(&query.goal).is_ok()
    }

    fn check_repeat(&self, options: &AttachOptions, found: &Attachment) -> Result<()> {
        if found.read_only != options.read_only {
            let mode = if found.read_only { "read-only" } else { "read-write" };
            let text = format!("it is already attached {mode}; detach it to change the mode");
            return Err(Error::new(ErrorKind::Conflict, text));
        }
        self.cloud.driver.check_repeat(self.instance, self.disk_id, options)
    }

    fn check_power(&self, goal: &Goal) -> Result<()> {
        let power = self.cloud.driver.power(self.instance);
        match goal {
            Goal::Detach(options) if options.only_if_stopped && power != PowerState::Stopped => {
                let text = format!("the instance is not stopped: its power is {power}");
                Err(Error::new(ErrorKind::Conflict, text))
            }
            _ => Ok(()),
        }
    }

    /// What other holders of the disk mean for an attach, if they stand in its way.
    fn other_holders(
        &self,
        options: &AttachOptions,
        disk: &D::Disk,
        query: &Query,
    ) -> Option<Plan<D>> {
        let driver = &self.cloud.driver;
        let mut holders = driver.disk_status(disk).holders;
        holders.remove(self.instance_id);
        if options.shared && driver.can_share(disk, options) {
            return None;
        }
        let is_missing = |(holder, expected): &(InstanceId, Expected)| {
            expected.contradicts(false)
                && holder != self.instance_id
                && !holders.contains_key(holder)
        };
        let stale = holders.keys().any(|holder| query.expected.contradict(holder, true))
            || query.expected.iter().any(is_missing);
        if stale {
            return Some(Plan::Report(STALE));
        }
        if holders.is_empty() {
            return None;
        }
        let names: Vec<_> = holders.keys().map(InstanceId::as_str).collect();
        let hint = if options.shared { ", and was not made for sharing" } else { "" };
        let text = format!("it is held by {}{hint}", names.join(", "));
        let leaving = holders.values().all(|state| *state == AttachState::Detaching);
        let error = Error::new(ErrorKind::AttachedElsewhere, text).with_retryable(leaving);
        Some(stopped_by(error.with_holders(holders.into_keys())))
    }

    fn send(&self, goal: Goal, link: Link, query: &Query) -> Plan<D> {
        let change = self.change(goal, link, query.token);
        let allowed = self.check_power(&change.goal);
        match allowed.and_then(|()| self.cloud.driver.admit(self.instance, &change)) {
            Ok(()) => Plan::Send(change),
            Err(error) => stopped_by(error),
        }
    }

    fn change(&self, goal: Goal, link: Link, token: u128) -> Change<D> {
        let read = self.disk.cloned().and_then(Presence::present);
        Change { disk: self.disk_id.clone(), goal, link, read, token, left_out: None }
    }
}
