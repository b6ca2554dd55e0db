//! Events, logs and counters: what was done or held back, with the evidence.

use std::time::Duration;

use diskmoor_core::{ErrorKind, Result};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    act::{Subject, now},
    decide::{Action, Hold, Power},
};
use crate::{Cluster, marks::RECORD, wire};

/// Kubernetes keeps the Events of objects that have no namespace here.
const EVENT_NAMESPACE: &str = "default";
const LONGEST_MESSAGE: usize = 1024;
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Notice {
    Did(Action),
    DeletedPod(String),
    /// What enforcing would have done.
    Would(Action),
    Held(Hold),
    /// Apart from [`Held`](Self::Held), so that each new power state is told.
    NotOff(Power),
    Tolerates(String),
}

impl Notice {
    /// The Event's reason, and the start of its message.
    fn words(&self) -> (&'static str, String) {
        let (reason, text) = match self {
            Self::Did(Action::MarkNotReady) => ("MarkedNotReady", "Set Ready to False"),
            Self::Did(Action::Taint) => ("TakenOutOfService", "Added the out-of-service taint"),
            Self::Did(Action::CreateStandIn) => (
                "StandInCreated",
                "The Node was deleted with volumes attached, so a stand-in carries the out-of-service taint",
            ),
            Self::Did(Action::DeletePods) => ("PodDeleted", "Deleted terminating pods"),
            Self::Did(Action::DeleteStandIn) => {
                ("StandInDeleted", "Deleted the stand-in, as its volumes have left")
            }
            Self::Did(Action::Restore) => (
                "ReturnedToService",
                "Removed the out-of-service taint, as no volume or terminating pod is left",
            ),
            Self::Did(Action::HandOver) => (
                "StandInHandedOver",
                "Removed the out-of-service taint, as another machine took the stand-in over. The Node has no providerID until it is deleted and its kubelet restarted",
            ),
            Self::Did(Action::DropRecord) => (
                "RecordDropped",
                "Removed our annotation, as someone else removed or replaced our taint",
            ),
            Self::DeletedPod(pod) => {
                return ("PodDeleted", format!("Deleted the terminating pod {pod}"));
            }
            Self::Would(
                Action::Restore | Action::HandOver | Action::DropRecord | Action::DeleteStandIn,
            ) => (
                "WouldCleanUp",
                "Only reporting: enforcing would remove what an earlier failover left",
            ),
            Self::Would(Action::Taint) => (
                "WouldFailOver",
                "Only reporting: if the limit allows, enforcing would take the Node out of service",
            ),
            Self::Would(Action::CreateStandIn) => (
                "WouldFailOver",
                "Only reporting: if the limit allows, enforcing would create a tainted stand-in for the deleted Node",
            ),
            Self::Would(Action::DeletePods | Action::MarkNotReady) => (
                "WouldFailOver",
                "Only reporting: enforcing would finish the failover that was begun earlier",
            ),
            Self::Held(Hold::Skipped(skip)) => {
                return ("FailoverSkipped", format!("Left alone, as {}", skip.explain()));
            }
            Self::Held(Hold::UnknownRecord) => {
                return (
                    "FailoverSkipped",
                    format!("Left alone, as this release cannot read its annotation {RECORD}"),
                );
            }
            Self::Held(Hold::CloudFailed) => {
                ("CloudCheckFailed", "Nothing is done without an answer")
            }
            Self::Held(Hold::NotOff) | Self::NotOff(_) => {
                ("InstanceNotOff", "The Node keeps its volumes, as its machine may still write")
            }
            Self::Held(Hold::NotRunning) => (
                "ReturnDelayed",
                "The taint stays until the instance runs. If another machine took this name, delete the Node and restart its kubelet",
            ),
            Self::Held(Hold::NotClean) => (
                "ReturnDelayed",
                "The taint stays until no VolumeAttachment or terminating pod is left",
            ),
            Self::Held(Hold::LimitReached) => (
                "FailoverLimitReached",
                "Left in service, as the limit of Nodes out of service is reached",
            ),
            Self::Tolerates(pod) => {
                return (
                    "PodToleratesTaint",
                    format!(
                        "Pod {pod} tolerates the taint, and keeps its volumes until someone deletes it"
                    ),
                );
            }
        };
        (reason, text.to_owned())
    }
}

impl Subject<'_> {
    /// An Event that cannot be written is logged, and never holds up a failover.
    pub(super) fn tell(&self, notice: &Notice) {
        let (reason, text) = notice.words();
        let mut message = format!("{text}. {}", self.evidence);
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        tracing::info!(node = self.name, reason, "{message}");
        metrics::counter!("diskmoor_failover_events_total", "reason" => reason).increment(1);

        let good_news = matches!(notice, Notice::Did(Action::Restore | Action::DeleteStandIn));
        let event = json!({
            "metadata": { "name": format!("diskmoor-{}", uuid::Uuid::new_v4()) },
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Node",
                "name": self.name,
                "uid": self.node.map_or(self.name, |node| &node.metadata.uid),
            },
            "type": if good_news { "Normal" } else { "Warning" },
            "reason": reason,
            "message": message,
            "source": { "component": "diskmoor-failover" },
            "reportingInstance": self.shared.election.identity(),
            "firstTimestamp": now(),
            "lastTimestamp": now(),
            "count": 1,
        });
        let (cluster, node) = (self.shared.cluster.clone(), self.name.to_owned());
        self.shared.events.spawn(async move {
            if let Err(error) = write(&cluster, &event).await {
                tracing::warn!(node, %error, "cannot write the Event");
                metrics::counter!("diskmoor_failover_errors_total", "in" => "event").increment(1);
            }
        });
    }
}

async fn write(cluster: &Cluster, event: &Value) -> Result<()> {
    let (path, mut pauses) = (wire::namespaced(EVENT_NAMESPACE, "events"), RETRY_PAUSES.iter());
    loop {
        let Err(error) = cluster.create(&path, event).await else { return Ok(()) };
        match (error.kind(), pauses.next()) {
            // An earlier try landed.
            (ErrorKind::Conflict, _) => return Ok(()),
            (ErrorKind::Unavailable | ErrorKind::Timeout | ErrorKind::Throttled, Some(pause)) => {
                sleep(*pause).await;
            }
            _ => return Err(error),
        }
    }
}
