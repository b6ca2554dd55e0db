//! Following a write that Azure has accepted. Its 200 says only that, and its failure comes inside
//! another 200.

use diskmoor_core::{Error, Result};
use diskmoor_engine::Progress;
use diskmoor_io::http::Reply;
use reqwest::StatusCode;
use tokio::time::Instant;
use url::Url;

use crate::{
    client::Client,
    error::Refusal,
    id::VmPath,
    quota::{self, Charges},
    wire::OperationStatus,
};

pub(crate) struct Operation {
    /// Signed, so it is used exactly as given.
    url: Url,
    monitor: Monitor,
    charges: Charges,
    /// When the write's own `Retry-After` ends.
    not_before: Instant,
}

/// The header that named the URL, which decides how its answers are read.
#[derive(Clone, Copy)]
enum Monitor {
    AsyncOperation,
    Location,
}

impl Operation {
    /// What `reply` gives to follow. With `None`, the VM itself has to be watched.
    pub(crate) fn accepted(client: &Client, vm: &VmPath, reply: &Reply) -> Option<Self> {
        let (link, monitor) = match reply.header("azure-asyncoperation") {
            Some(link) => (link, Monitor::AsyncOperation),
            None => (reply.header("location")?, Monitor::Location),
        };
        let url = client.origin().follow(link);
        let url =
            url.inspect_err(|error| tracing::warn!(%error, "watching the VM instead")).ok()?;
        let charges = quota::poll(&vm.group.subscription, url.path());
        let not_before = Instant::now() + reply.retry_after().unwrap_or_default();
        Some(Self { url, monitor, charges, not_before })
    }

    pub(crate) async fn poll(&self, client: &Client) -> Result<Progress> {
        let too_early = self.not_before.saturating_duration_since(Instant::now());
        if !too_early.is_zero() {
            return Ok(Progress::PendingFor(too_early));
        }
        let reply = client.poll(&self.url, &self.charges).await?;
        let pending = reply.retry_after().map_or(Progress::Pending, Progress::PendingFor);
        Ok(match self.monitor {
            Monitor::AsyncOperation => ending(reply.json()?).unwrap_or(pending),
            Monitor::Location if reply.status == StatusCode::ACCEPTED => pending,
            Monitor::Location => Progress::Ended,
        })
    }
}

/// How the operation ended, if it has. Any status but the three final ones is pending.
fn ending(OperationStatus { name, status, error }: OperationStatus) -> Option<Progress> {
    match status.to_ascii_lowercase().as_str() {
        "succeeded" => Some(Progress::Ended),
        // Overtaken by a later write: the change may or may not stand, and the VM tells which.
        "canceled" if error.as_ref().is_none_or(|error| error.code.is_none()) => {
            Some(Progress::Ended)
        }
        "failed" | "canceled" => {
            let detail = error.unwrap_or_default();
            let refusal = Refusal { detail, request_id: name, ..Refusal::default() };
            Some(Progress::Failed(Error::from(refusal)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use diskmoor_core::ErrorKind;

    use super::*;

    fn ending_of(json: &str) -> Option<Progress> {
        ending(serde_json::from_str(json).unwrap())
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
