//! The contract's decisions: from what was read to the next step. No I/O happens here.

use std::sync::Arc;

use diskmoor_core::{
    AttachOptions, AttachState, Attachment, DetachOptions, DiskId, Error, ErrorKind, InstanceId,
    PowerState, Presence, Result,
};

use crate::{
    Change, DiskRead, Driver, Goal, Link,
    engine::Shared,
    gate::{Attempt, Verdict},
    lock,
};

const SETTLING: Verdict = Verdict::UnderWay(None);
const ATTACHING: Verdict = Verdict::UnderWay(Some(AttachState::Attaching));
const DETACHING: Verdict = Verdict::UnderWay(Some(AttachState::Detaching));

pub(crate) enum Step<D: Driver> {
    ReadDisk,
    Conclude(Verdict),
    Send(Change<D>),
}

/// One disk and one instance, as just read.
pub(crate) struct Scene<'a, D: Driver> {
    pub(crate) shared: &'a Shared<D>,
    pub(crate) instance_id: &'a InstanceId,
    pub(crate) instance: &'a D::Instance,
    pub(crate) disk_id: &'a DiskId,
    /// `None` until it is read.
    pub(crate) disk: Option<&'a Presence<Arc<D::Disk>>>,
}

pub(crate) fn instance_not_found() -> Error {
    Error::new(ErrorKind::InstanceNotFound, "the instance does not exist")
}

fn disk_not_found() -> Error {
    Error::new(ErrorKind::DiskNotFound, "the disk does not exist")
}

/// A retryable obstacle is waited out; any other is the result.
fn stopped_by<D: Driver>(error: Error) -> Step<D> {
    let verdict = if error.is_retryable() { Verdict::Blocked } else { Verdict::Refused };
    Step::Conclude(verdict(error))
}

impl<D: Driver> Scene<'_, D> {
    pub(crate) fn plan(&self, goal: &Goal, attempt: &Attempt) -> Step<D> {
        let link = match self.link() {
            Ok(Link::NeedsDisk) => return Step::ReadDisk,
            Ok(link) => link,
            Err(error) => {
                let verdict = self.check_power(goal).map(|()| Verdict::Unread(error));
                return Step::Conclude(verdict.unwrap_or_else(Verdict::Refused));
            }
        };
        if lock(&self.shared.ledger).doubts_link(self.instance_id, self.disk_id, &link) {
            return Step::Conclude(SETTLING);
        }
        let step = match goal {
            Goal::Attach(options) => self.plan_attach(options, link, attempt),
            Goal::Detach(options) => self.plan_detach(options, link, attempt),
        };
        match (step, &attempt.veto) {
            (Step::Send(_) | Step::Conclude(Verdict::Blocked(_)), Some(veto)) => {
                Step::Conclude(Verdict::Refused(veto.clone()))
            }
            (step, _) => step,
        }
    }

    /// Whether an attach could work once the present holders have let go. The disk has been read.
    pub(crate) fn check_attach(&self, options: &AttachOptions) -> Result<()> {
        match self.link()? {
            Link::Attached(found) | Link::Boot(found) => self.check_repeat(options, &found),
            _ if self.disk.is_none_or(Presence::is_gone) => Err(disk_not_found()),
            link => {
                let change = self.change(Goal::Attach(options.clone()), link, 0);
                self.shared.driver.admit(self.instance, &change)
            }
        }
    }

    fn link(&self) -> Result<Link> {
        let read = match self.disk {
            None => DiskRead::NotRead,
            Some(Presence::Gone) => DiskRead::Gone,
            Some(Presence::Present(disk)) => DiskRead::Present(&**disk),
        };
        match self.shared.driver.link(self.instance, self.disk_id, read)? {
            Link::NeedsDisk if self.disk.is_some() => {
                Err(Error::new(ErrorKind::Other, "cannot tell how the disk stands on the instance"))
            }
            link => Ok(link),
        }
    }

    fn plan_attach(&self, options: &AttachOptions, link: Link, attempt: &Attempt) -> Step<D> {
        match link {
            Link::Attached(found) | Link::Boot(found) => {
                let checked = self.check_repeat(options, &found);
                Step::Conclude(
                    checked.map_or_else(Verdict::Refused, |()| Verdict::Done(Some(found))),
                )
            }
            Link::Attaching if attempt.hung => {
                self.send(Goal::Detach(DetachOptions::default()), link, attempt)
            }
            Link::Attaching => Step::Conclude(ATTACHING),
            Link::Detaching => Step::Conclude(DETACHING),
            Link::Detached | Link::Broken | Link::NeedsDisk => match self.disk {
                None => Step::ReadDisk,
                Some(Presence::Gone) => stopped_by(disk_not_found()),
                Some(Presence::Present(disk)) => self
                    .other_holders(options, disk)
                    .unwrap_or_else(|| self.send(Goal::Attach(options.clone()), link, attempt)),
            },
        }
    }

    fn plan_detach(&self, options: &DetachOptions, link: Link, attempt: &Attempt) -> Step<D> {
        let may_abort = attempt.hung || (options.force && self.shared.profile.aborts_attach);
        match link {
            Link::Detached => Step::Conclude(Verdict::Done(None)),
            Link::Boot(_) => stopped_by(Error::new(
                ErrorKind::Conflict,
                "it is the instance's boot disk, which is never detached",
            )),
            Link::Attaching if !may_abort => Step::Conclude(ATTACHING),
            Link::Detaching if !options.force || attempt.confirming => Step::Conclude(DETACHING),
            link => self.send(Goal::Detach(options.clone()), link, attempt),
        }
    }

    fn check_repeat(&self, options: &AttachOptions, found: &Attachment) -> Result<()> {
        if found.read_only != options.read_only {
            let mode = if found.read_only { "read-only" } else { "read-write" };
            let text = format!("it is already attached {mode}; detach it to change the mode");
            return Err(Error::new(ErrorKind::Conflict, text));
        }
        self.shared.driver.check_repeat(self.instance, self.disk_id, options)
    }

    fn check_power(&self, goal: &Goal) -> Result<()> {
        let power = self.shared.driver.power(self.instance);
        match goal {
            Goal::Detach(options) if options.only_if_stopped && power != PowerState::Stopped => {
                let text = format!("the instance is not stopped: its power is {power}");
                Err(Error::new(ErrorKind::Conflict, text))
            }
            _ => Ok(()),
        }
    }

    /// What other holders of the disk mean for an attach, if they stand in its way.
    fn other_holders(&self, options: &AttachOptions, disk: &D::Disk) -> Option<Step<D>> {
        let driver = &self.shared.driver;
        let mut holders = driver.disk_status(disk).holders;
        holders.remove(self.instance_id);
        if options.shared && driver.can_share(disk, options) {
            return None;
        }
        let stale = {
            let ledger = lock(&self.shared.ledger);
            holders.keys().any(|holder| ledger.doubts(holder, self.disk_id, true))
                || ledger
                    .expected_holders(self.disk_id)
                    .any(|holder| holder != self.instance_id && !holders.contains_key(holder))
        };
        if stale {
            return Some(Step::Conclude(SETTLING));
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

    fn send(&self, goal: Goal, link: Link, attempt: &Attempt) -> Step<D> {
        let change = self.change(goal, link, attempt.token);
        let allowed = self.check_power(&change.goal);
        match allowed.and_then(|()| self.shared.driver.admit(self.instance, &change)) {
            Ok(()) => Step::Send(change),
            Err(error) => stopped_by(error),
        }
    }

    fn change(&self, goal: Goal, link: Link, token: u128) -> Change<D> {
        let read = self.disk.cloned().and_then(Presence::present);
        Change { disk: self.disk_id.clone(), goal, link, read, token, left_out: None }
    }
}
