//! Events on Nodes, each with a log line and a count: what was done or held back, and the evidence.
//! A pod that a failover moves gets one too, in its own namespace.

use std::time::Duration;

use diskmoor_core::{ErrorKind, Result, plain_line};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    controller::Controller,
    decide::{Action, Hold},
    fence, pods,
};
use crate::{
    Cluster,
    identity::Mismatch,
    machine_ids::INSTANCE_ANNOTATION,
    reasons::{COMPONENT, CONFIRMED, LIMIT_REACHED, MISMATCH, NOT_FOUND},
    wire::{self, Meta, Pod},
};

/// Kubernetes drops an Event after an hour, so one that still holds is written again this often.
pub(super) const REPEAT_AFTER: Duration = Duration::from_secs(1800);
const LONGEST_MESSAGE: usize = 1024;
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

const POD_MOVES: &str = "NodeOutOfService";
const POD_STAYS: &str = "VolumesNotMoved";
/// The reason of every Event that is not about fencing.
const REASONS: [&str; 23] = [
    "TakenOutOfService",
    "PodDeleted",
    "MarkedNotReady",
    "ReturnedToService",
    "StandInCreated",
    "StandInDeleted",
    "StandInHandedOver",
    "RecordDropped",
    "WouldFailOver",
    "WouldCleanUp",
    "FailoverSkipped",
    "CloudCheckFailed",
    "InstanceNotOff",
    "ReturnDelayed",
    "EvictionOverdue",
    "StandInsExhausted",
    "PodToleratesTaint",
    LIMIT_REACHED,
    MISMATCH,
    NOT_FOUND,
    CONFIRMED,
    POD_MOVES,
    POD_STAYS,
];

/// The reason of every Event.
pub(super) fn reasons() -> impl Iterator<Item = &'static str> {
    REASONS.into_iter().chain(fence::Notice::REASONS)
}

/// What an Event says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Notice {
    Did(Action),
    /// `evicted` is false if Kubernetes never began to delete the pod.
    DeletedPod {
        pod: String,
        evicted: bool,
    },
    /// What `--enforce` would have done.
    Would(Action),
    Held(Hold),
    Tolerates(String),
    /// An earlier warning about the Node's instance no longer holds.
    Confirmed,
    Fence(fence::Notice),
}

impl Notice {
    /// The Event's reason, and the start of its message.
    fn words(&self) -> (&'static str, String) {
        match self {
            Self::Did(action) => owned(did(*action)),
            Self::Would(action) => owned(would(*action)),
            Self::Held(hold) => held(hold),
            Self::DeletedPod { pod, evicted: true } => {
                ("PodDeleted", format!("Deleted the terminating pod {pod}"))
            }
            Self::DeletedPod { pod, evicted: false } => {
                ("PodDeleted", format!("Deleted the pod {pod}, which Kubernetes failed to evict"))
            }
            Self::Tolerates(pod) => (
                "PodToleratesTaint",
                format!(
                    "Pod {pod} tolerates the taint, and keeps its volumes until someone deletes it"
                ),
            ),
            Self::Confirmed => owned((CONFIRMED, "The Node is protected again")),
            Self::Fence(notice) => notice.words(),
        }
    }

    fn is_good_news(&self) -> bool {
        matches!(self, Self::Did(Action::Restore | Action::DeleteStandIn) | Self::Confirmed)
            || matches!(self, Self::Fence(notice) if notice.is_good_news())
    }
}

fn owned((reason, text): (&'static str, &str)) -> (&'static str, String) {
    (reason, text.to_owned())
}

fn did(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::MarkNotReady => ("MarkedNotReady", "Set Ready to False"),
        Action::Taint => ("TakenOutOfService", "Added the out-of-service taint"),
        Action::CreateStandIn => (
            "StandInCreated",
            "The Node was deleted with volumes attached, so a stand-in Node carries the out-of-service taint",
        ),
        Action::DeletePods => ("PodDeleted", "Deleted terminating pods"),
        Action::DeleteStandIn => (
            "StandInDeleted",
            "Deleted the stand-in Node, which has freed what it can or run out of time. Kubernetes deals with anything that is left",
        ),
        Action::Restore => {
            ("ReturnedToService", "Removed the out-of-service taint, as the machine is back")
        }
        Action::HandOver => (
            "StandInHandedOver",
            "Removed the out-of-service taint, as another machine has taken the Node over. Delete the Node and restart its kubelet to give it the right providerID",
        ),
        Action::DropRecord => (
            "RecordDropped",
            "Removed our annotation, as someone else removed or replaced our taint",
        ),
    }
}

fn would(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::Restore | Action::HandOver | Action::DropRecord | Action::DeleteStandIn => {
            ("WouldCleanUp", "Only reporting: --enforce would remove what an earlier failover left")
        }
        Action::Taint => (
            "WouldFailOver",
            "Only reporting: if the limit allows, --enforce would take the Node out of service",
        ),
        Action::CreateStandIn => (
            "WouldFailOver",
            "Only reporting: if the limit allows, --enforce would create a tainted stand-in for the deleted Node",
        ),
        Action::DeletePods | Action::MarkNotReady => (
            "WouldFailOver",
            "Only reporting: --enforce would finish the failover that was begun earlier",
        ),
    }
}

fn held(hold: &Hold) -> (&'static str, String) {
    match hold {
        Hold::Skipped(skip) => ("FailoverSkipped", format!("Left alone, as {}", skip.explain())),
        Hold::NoInstance => (
            "FailoverSkipped",
            format!(
                "Left alone, as its instance is not known. If it runs in this cloud, set its annotation {INSTANCE_ANNOTATION} to its instance's ID"
            ),
        ),
        Hold::Mismatch(mismatch) => (
            MISMATCH,
            format!(
                "This Node will not be taken out of service, as {}. {}",
                mismatch.explain(),
                Mismatch::CURE
            ),
        ),
        Hold::NeverSeen => (
            NOT_FOUND,
            format!(
                "This Node will not be taken out of service, as these credentials have never shown its instance, so \"gone\" proves nothing. Check their account and region. {}",
                Mismatch::CURE
            ),
        ),
        Hold::CloudFailed => {
            owned(("CloudCheckFailed", "Nothing is done without an answer from the cloud"))
        }
        Hold::NotOff(_) => {
            owned(("InstanceNotOff", "Nothing is taken from the Node, as its machine may write"))
        }
        Hold::NotRunning => owned((
            "ReturnDelayed",
            "The taint stays until the instance runs, or the Lease shows that another machine has the Node",
        )),
        Hold::NotDrained => owned((
            "ReturnDelayed",
            "The taint stays until the volumes and terminating pods have left, for five minutes at most",
        )),
        Hold::LimitReached => owned((
            LIMIT_REACHED,
            "Left in service, as --max-nodes-out is reached. Delete Nodes that are out for good, or raise it",
        )),
        Hold::PodsOverdue => owned((
            "EvictionOverdue",
            "Kubernetes has not evicted every pod, and this controller may not delete them. Delete them while the machine is off",
        )),
        Hold::NoMoreStandIns => owned((
            "StandInsExhausted",
            "Three stand-in Nodes did not free the volumes, perhaps because a cloud controller deletes them. Kubernetes frees them after its six-minute wait",
        )),
    }
}

impl Controller {
    /// Logs `notice` and writes it as an Event on a Node. `uid` is `None` for a deleted Node.
    pub(super) fn tell(&self, node: &str, uid: Option<&str>, notice: &Notice, evidence: &str) {
        let (reason, text) = notice.words();
        let mut message = plain_line(format!("{text}. {evidence}"));
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        if notice.is_good_news() {
            tracing::info!(node, reason, "{message}");
        } else {
            tracing::warn!(node, reason, "{message}");
        }
        let event = json!({
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Node",
                "name": node,
                "uid": uid.unwrap_or(node),
            },
            "type": if notice.is_good_news() { "Normal" } else { "Warning" },
            "message": message,
        });
        self.send(node, wire::NODE_EVENTS.to_owned(), reason, event);
    }

    /// Tells the owner of a pod on `node`, who may see only its namespace, that the Node is out of
    /// service. The evidence names instances and accounts, so it stays on the Node.
    pub(super) fn tell_pod(&self, node: &str, pod: &Pod) {
        let (reason, outcome) = if pods::stays(pod) {
            (
                POD_STAYS,
                "This pod tolerates the taint, and keeps its volumes until someone deletes it",
            )
        } else {
            (POD_MOVES, "This pod is evicted, so that its volumes can move to another Node")
        };
        let Meta { name, namespace, uid, .. } = &pod.metadata;
        let event = json!({
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": namespace,
                "name": name,
                "uid": uid,
            },
            "type": "Warning",
            "message": format!("Node {node} was taken out of service, as its machine was off. {outcome}"),
        });
        self.send(node, wire::namespaced(namespace, "events"), reason, event);
    }

    /// Counts `event`, completes it and writes it in the background, so that an Event that cannot
    /// be written never holds up a failover.
    fn send(&self, node: &str, path: String, reason: &'static str, mut event: Value) {
        debug_assert!(
            reasons().any(|it| it == reason),
            "the count of {reason} does not start at zero"
        );
        metrics::counter!("diskmoor_failover_events_total", "reason" => reason).increment(1);
        event["metadata"] = json!({ "name": format!("diskmoor-{}", uuid::Uuid::new_v4()) });
        event["reason"] = reason.into();
        event["source"] = json!({ "component": COMPONENT });
        event["reportingInstance"] = self.election.identity().into();
        event["firstTimestamp"] = wire::now().into();
        event["lastTimestamp"] = wire::now().into();
        event["count"] = 1.into();
        let (cluster, node) = (self.cluster.clone(), node.to_owned());
        self.events.spawn(async move {
            if let Err(error) = write(&cluster, &path, &event).await {
                tracing::warn!(node, reason, %error, "cannot write the Event");
                metrics::counter!("diskmoor_failover_errors_total", "in" => "event").increment(1);
            }
        });
    }
}

async fn write(cluster: &Cluster, path: &str, event: &Value) -> Result<()> {
    let mut pauses = RETRY_PAUSES.iter();
    loop {
        let Err(error) = cluster.create(path, event).await else { return Ok(()) };
        match (error.kind(), pauses.next()) {
            // An earlier try succeeded.
            (ErrorKind::Conflict, _) => return Ok(()),
            (ErrorKind::Unavailable | ErrorKind::Timeout | ErrorKind::Throttled, Some(pause)) => {
                sleep(*pause).await;
            }
            _ => return Err(error),
        }
    }
}
