//! One run of the safe cases.

use std::{fmt, pin::pin, sync::Arc, time::Duration};

use diskmoor_core::{DiskId, Error, ErrorKind, InstanceId, Result, VolumeProvider};
use futures::FutureExt;
use tokio::time::Instant;

use super::{
    account::Account,
    rig::{LiveRig, MakeProvider},
    selection::{Needs, safe_cases},
};
use crate::{Case, Outcome};

/// Only a backstop: each of a case's calls has the provider's own deadline.
const CASE_DEADLINE: Duration = Duration::from_secs(3600);
/// By the time of a logout, every change has been waited for.
const LOGOUT_WAIT: Duration = Duration::from_secs(5);

/// A check of a real account. It only reads, unless [`write`](Self::write) or
/// [`power`](Self::power) is set.
///
/// ```
/// use std::{future::pending, sync::Arc};
/// use diskmoor_contract::{live::Check, memory::MemoryCloud};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> diskmoor_core::Result<()> {
/// let cloud = MemoryCloud::default();
/// let instances = [cloud.add_instance("one"), cloud.add_instance("two")];
/// let check = Check::new(instances, cloud.add_disk("scratch"), move || {
///     let provider = cloud.provider();
///     async move { Ok(Arc::new(provider) as _) }
/// });
/// let report = check.write(true).run(pending(), |event| println!("{event:?}")).await?;
/// assert!(report.is_success());
/// # Ok(())
/// # }
/// ```
pub struct Check {
    instances: [InstanceId; 2],
    disk: DiskId,
    make_provider: Box<MakeProvider>,
    write: bool,
    power: bool,
}

/// What a check is doing.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// This case begins.
    Began(&'static str),
    /// The check was stopped, and is freeing the disk.
    Restoring,
    /// The check was stopped, and is powering the first instance on again.
    RestoringPower,
    /// A case has ended, or is skipped.
    Ended(&'a Row),
}

/// How one case ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// The case's name.
    pub case: &'static str,
    /// Its outcome.
    pub outcome: Outcome,
    /// How long it took, without freeing the disk afterwards.
    pub took: Duration,
}

/// How a check ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Every safe case, including those that did not run.
    pub rows: Vec<Row>,
    /// Whether it was stopped before its end.
    pub stopped: bool,
    /// Why the disk may not be free again. No case runs after that.
    pub not_restored: Option<Error>,
    /// Why the first instance may not run again.
    pub not_running: Option<Error>,
}

impl Report {
    /// Whether the check ran to its end, no case failed, the disk is free and the instance runs.
    pub fn is_success(&self) -> bool {
        let failed = self.rows.iter().any(|row| matches!(row.outcome, Outcome::Failed(_)));
        !failed && !self.stopped && self.not_restored.is_none() && self.not_running.is_none()
    }
}

impl Check {
    /// A check on `instances` and the scratch `disk`. Each call of `make_provider` gives a new
    /// provider, which the check shuts down when it is done with it.
    pub fn new<F>(
        instances: [InstanceId; 2],
        disk: DiskId,
        make_provider: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Arc<dyn VolumeProvider>>> + Send + 'static,
    {
        let make_provider: Box<MakeProvider> = Box::new(move || make_provider().boxed());
        Self { instances, disk, make_provider, write: false, power: false }
    }

    /// Also runs the cases that attach the disk to the two instances and detach it.
    #[must_use]
    pub fn write(self, write: bool) -> Self {
        Self { write, ..self }
    }

    /// Also powers the first instance off, without asking its guest, and on again.
    #[must_use]
    pub fn power(self, power: bool) -> Self {
        Self { power, ..self }
    }

    /// Runs the cases one by one, and frees the disk after each, however it ended.
    ///
    /// To end it early, let `stop` finish and go on awaiting: dropping this future can leave the
    /// disk attached. An error means that no case ran and nothing was written: the disk is held,
    /// something does not exist, or an instance cannot take the disk.
    pub async fn run(
        &self,
        stop: impl Future<Output = ()>,
        mut tell: impl FnMut(Event<'_>),
    ) -> Result<Report> {
        let mut stop = pin!(stop);
        let mut observer = None;
        let vet = async {
            let observer = Arc::clone(observer.insert((self.make_provider)().await?));
            Account::vet(observer, &self.instances, &self.disk, self.write).await
        };
        let account = tokio::select! {
            biased;
            () = &mut stop => Err(Error::new(ErrorKind::Other, "interrupted").with_retryable(true)),
            account = vet => account,
        };
        let report = match account {
            Ok(account) => Ok(self.run_cases(&account, &mut stop, &mut tell).await),
            Err(error) => Err(error),
        };
        if let Some(observer) = observer {
            observer.shutdown(LOGOUT_WAIT).await;
        }
        report
    }

    async fn run_cases(
        &self,
        account: &Account,
        stop: &mut (impl Future<Output = ()> + Unpin),
        tell: &mut impl FnMut(Event<'_>),
    ) -> Report {
        let mut report = Report::default();
        for (case, needs) in safe_cases() {
            if let Some(reason) = self.reason_to_skip(needs, account, &report) {
                report.add(case, Outcome::Skipped(reason.to_owned()), Duration::ZERO, tell);
                continue;
            }
            tell(Event::Began(case.name()));
            let rig = LiveRig::new(&self.instances, &self.disk, &*self.make_provider, account);
            let began = Instant::now();
            let outcome = tokio::select! {
                biased;
                () = &mut *stop => None,
                outcome = case.run_within(&rig, CASE_DEADLINE) => Some(outcome),
            };
            report.stopped = outcome.is_none();
            let outcome = outcome.unwrap_or_else(|| Outcome::Skipped("interrupted".to_owned()));
            let (took, providers) = (began.elapsed(), rig.into_providers());
            if needs != Needs::Reads {
                let is_power = needs == Needs::Power;
                let mut restore = match is_power {
                    true => account.restore_power(&providers).boxed(),
                    false => account.restore(&providers).boxed(),
                };
                let uninterrupted = tokio::select! {
                    biased;
                    () = &mut *stop, if !report.stopped => None,
                    restored = &mut restore, if !report.stopped => Some(restored),
                    else => None,
                };
                let restored = match uninterrupted {
                    Some(restored) => restored,
                    None => {
                        report.stopped = true;
                        tell(if is_power { Event::RestoringPower } else { Event::Restoring });
                        restore.await
                    }
                };
                *if is_power { &mut report.not_running } else { &mut report.not_restored } =
                    restored.err();
            }
            for provider in providers {
                provider.shutdown(LOGOUT_WAIT).await;
            }
            report.add(case, outcome, took, tell);
        }
        report
    }

    fn reason_to_skip(&self, needs: Needs, account: &Account, report: &Report) -> Option<&str> {
        Some(match needs {
            _ if report.stopped => "interrupted",
            _ if report.not_restored.is_some() => "the disk is not free",
            Needs::Reads => return None,
            Needs::Power if !self.power => "it stops an instance, which was not asked for",
            Needs::Power if !account.first_runs => "the first instance is not running",
            Needs::Power => return None,
            _ if !self.write => "it writes, which was not asked for",
            Needs::Running if !account.first_runs => "the first instance is not running",
            Needs::Exclusive if account.shareable => "the disk is made for sharing",
            Needs::Writes | Needs::Running | Needs::Exclusive => return None,
        })
    }
}

impl Report {
    fn add(
        &mut self,
        case: Case,
        outcome: Outcome,
        took: Duration,
        tell: &mut impl FnMut(Event<'_>),
    ) {
        let row = Row { case: case.name(), outcome, took };
        tell(Event::Ended(&row));
        self.rows.push(row);
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Check")
            .field("instances", &self.instances)
            .field("disk", &self.disk)
            .field("write", &self.write)
            .field("power", &self.power)
            .finish_non_exhaustive()
    }
}
