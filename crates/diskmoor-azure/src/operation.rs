//! Following a write that Azure has accepted. Its 200 says only that, and its failure comes inside
//! another 200.
//!
//! An operation also waits for the guest agent, so it can outlast its disk changes by more than an
//! hour. The VM is therefore read now and then, and in place of polls that are refused.

use std::time::Duration;

use diskmoor_core::{DiskId, Error, InstanceId, Presence, Result};
use diskmoor_engine::{Change, Driver, Progress, SharedReads};
use diskmoor_io::http::Reply;
use reqwest::StatusCode;
use tokio::time::Instant;
use url::Url;

use crate::{
    client::Client,
    error::Refusal,
    id::VmPath,
    quota::{self, Charges},
    view::{Disk, Entry, Provisioning, Vm},
    wire::OperationStatus,
};

/// How often the VM is read beside the polls. That takes half of the reads that a VM regains.
const READ_EVERY: Duration = Duration::from_secs(10);
/// How often the VM is read in place of polls, while the write is younger than `READ_EVERY`.
const EARLY_READ_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Operation {
    /// `None` if there is nothing that can be polled.
    monitor: Option<Monitor>,
    vm: InstanceId,
    /// The write's disks, and whether each is to end up attached.
    goals: Vec<(DiskId, bool)>,
    is_forced: bool,
    accepted: Instant,
    last_read: Instant,
    /// When the last `Retry-After` ends.
    not_before: Instant,
}

/// Where to ask how an operation stands.
pub(crate) struct Monitor {
    /// Signed, so it is used exactly as given.
    url: Url,
    /// Whether `Location` named the URL, and not `Azure-AsyncOperation`. Its answers have no body.
    is_location: bool,
    charges: Charges,
}

/// How an operation ended.
pub(crate) enum Ending {
    Succeeded,
    /// Only the VM tells whether the change stands.
    Unclear,
    Failed(Error),
}

impl From<Ending> for Progress {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Succeeded | Ending::Unclear => Self::Ended,
            Ending::Failed(error) => Self::Failed(error),
        }
    }
}

impl Operation {
    /// The write of `changes` that `reply` has accepted.
    pub(crate) fn accepted(
        client: &Client,
        vm: &VmPath,
        changes: &[Change<impl Driver>],
        reply: &Reply,
    ) -> Self {
        let sent = changes.iter().filter(|change| !change.is_left_out());
        let now = Instant::now();
        Self {
            monitor: Monitor::named_by(client, vm, reply),
            vm: vm.id(),
            is_forced: sent.clone().any(|change| change.goal.is_forced()),
            goals: sent.map(|change| (change.disk.clone(), change.goal.is_attach())).collect(),
            accepted: now,
            last_read: now,
            not_before: now + reply.retry_after().unwrap_or_default(),
        }
    }

    pub(crate) async fn poll<D: Driver<Instance = Vm, Disk = Disk>>(
        &mut self,
        client: &Client,
        reads: &dyn SharedReads<D>,
    ) -> Result<Progress> {
        let Some(monitor) = &self.monitor else { return self.watch(reads).await };
        let mut failure = None;
        if Instant::now() >= self.not_before {
            match monitor.ask(client).await {
                Ok((Some(Ending::Succeeded), _)) => return Ok(self.confirm(reads).await),
                Ok((Some(ending), _)) => return Ok(ending.into()),
                Ok((None, pause)) => self.not_before = Instant::now() + pause.unwrap_or_default(),
                Err(error) if !error.is_retryable() => {
                    tracing::warn!(%error, "cannot poll the operation; watching the VM instead");
                    self.monitor = None;
                    return self.watch(reads).await;
                }
                Err(error) => match error.retry_after() {
                    // The engine would sit out all of a long throttle, with no read of the VM.
                    Some(pause) if pause > READ_EVERY => self.not_before = Instant::now() + pause,
                    _ => failure = Some(error),
                },
            }
        }
        // The poll goes first. In a burst it waits for quota, and then usually finds the operation
        // over, which saves this read.
        if self.last_read.elapsed() >= READ_EVERY {
            self.last_read = Instant::now();
            // The polls go on if this read fails.
            let vm = reads.instance(&self.vm).await;
            if vm.is_ok_and(|vm| self.is_made(vm.present().as_deref())) {
                return Ok(Progress::Ended);
            }
        }
        if let Some(error) = failure {
            return Err(error);
        }
        let next = self.not_before.min(self.last_read + READ_EVERY);
        Ok(Progress::PendingFor(next.saturating_duration_since(Instant::now())))
    }

    /// Unforced detaches that Azure has reported as done are proven by one read: of the disk if there
    /// is one, and of the VM if there are several. In any other case the engine reads both.
    async fn confirm<D: Driver<Instance = Vm, Disk = Disk>>(
        &self,
        reads: &dyn SharedReads<D>,
    ) -> Progress {
        let is_proven = match &self.goals[..] {
            goals if self.is_forced || goals.iter().any(|(_, is_attach)| *is_attach) => false,
            [(disk, _)] => {
                matches!(reads.disk(disk).await, Ok(Presence::Present(it)) if !it.holders.contains(&self.vm))
            }
            _ => {
                matches!(reads.instance(&self.vm).await, Ok(Presence::Present(vm)) if self.is_made(Some(&vm)))
            }
        };
        if is_proven { Progress::Detached } else { Progress::Ended }
    }

    /// Learns from the VM alone how the write stands.
    async fn watch<D: Driver<Instance = Vm>>(
        &self,
        reads: &dyn SharedReads<D>,
    ) -> Result<Progress> {
        let Presence::Present(vm) = reads.instance(&self.vm).await? else {
            return Ok(Progress::Ended);
        };
        Ok(match (vm.provisioning, &vm.failure) {
            _ if self.is_made(Some(&vm)) => Progress::Ended,
            (Provisioning::Updating | Provisioning::Creating, _) => {
                let is_young = self.accepted.elapsed() < READ_EVERY;
                Progress::PendingFor(if is_young { EARLY_READ_EVERY } else { READ_EVERY / 2 })
            }
            (Provisioning::Failed, Some(detail)) => {
                Progress::Failed(Refusal { detail: detail.clone(), ..Refusal::default() }.into())
            }
            _ => Progress::Ended,
        })
    }

    /// Whether the VM is gone or shows every change as made. The engine then confirms each one.
    fn is_made(&self, vm: Option<&Vm>) -> bool {
        let Some(vm) = vm else { return true };
        self.goals.iter().all(|(disk, is_attach)| match vm.entry(disk) {
            Ok(entry) if *is_attach => entry.is_some_and(Entry::is_in_place),
            Ok(entry) => entry.is_none(),
            Err(_) => false,
        })
    }
}

impl Monitor {
    pub(crate) fn named_by(client: &Client, vm: &VmPath, reply: &Reply) -> Option<Self> {
        let (link, is_location) = match reply.header("azure-asyncoperation") {
            Some(link) => (link, false),
            None => (reply.header("location")?, true),
        };
        let url = client.origin().follow(link);
        let url =
            url.inspect_err(|error| tracing::warn!(%error, "watching the VM instead")).ok()?;
        Some(Self { charges: quota::poll(&vm.group.subscription, url.path()), url, is_location })
    }

    /// How the operation ended, if it has, and the answer's `Retry-After`.
    pub(crate) async fn ask(&self, client: &Client) -> Result<(Option<Ending>, Option<Duration>)> {
        let reply = client.poll(&self.url, &self.charges).await?;
        let progress = match self.is_location {
            true => (reply.status != StatusCode::ACCEPTED).then_some(Ending::Unclear),
            false => ending(reply.json()?),
        };
        Ok((progress, reply.retry_after()))
    }
}

/// How the operation ended, if it has. Any status but the three final ones is pending.
fn ending(OperationStatus { name, status, error }: OperationStatus) -> Option<Ending> {
    match status.to_ascii_lowercase().as_str() {
        "succeeded" => Some(Ending::Succeeded),
        // Overtaken by a later write: the change may or may not stand, and the VM tells which.
        "canceled" if error.as_ref().is_none_or(|error| error.code.is_none()) => {
            Some(Ending::Unclear)
        }
        "failed" | "canceled" => {
            let detail = error.unwrap_or_default();
            let refusal = Refusal { detail, request_id: name, ..Refusal::default() };
            Some(Ending::Failed(Error::from(refusal)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use diskmoor_core::ErrorKind;

    use super::*;

    fn ending_of(json: &str) -> Option<Progress> {
        ending(serde_json::from_str(json).unwrap()).map(Progress::from)
    }

    #[test]
    fn only_the_three_final_statuses_end_an_operation() {
        assert!(ending_of(r#"{"status": "InProgress"}"#).is_none());
        assert!(ending_of(r#"{"status": "Accepted"}"#).is_none());
        assert!(matches!(ending_of(r#"{"status": "Succeeded"}"#), Some(Progress::Ended)));
        assert!(matches!(ending_of(r#"{"status": "Canceled"}"#), Some(Progress::Ended)));
        assert!(matches!(ending_of(r#"{"status": "Failed"}"#), Some(Progress::Failed(_))));
    }

    #[test]
    fn a_preempted_operation_is_worth_another_look() {
        let json =
            r#"{"name": "op-1", "status": "Canceled", "error": {"code": "OperationPreempted"}}"#;
        let Some(Progress::Failed(error)) = ending_of(json) else { panic!("it did not fail") };
        assert_eq!((error.kind(), error.request_id()), (ErrorKind::Conflict, Some("op-1")));
        assert!(error.is_retryable() && error.may_have_happened());
    }
}
