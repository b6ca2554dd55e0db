//! The writes. Each is refused by the API server if its object is no longer the one that was read.

use std::{collections::BTreeMap, time::Duration};

use diskmoor_core::{Error, ErrorKind, Result};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Shared,
    decide::{Action, NodeView, Pulse},
    pods::evicting_taints,
    report::Notice,
};
use crate::{
    marks::{MANAGED, OFF_REASON, RECORD, Record, Skip},
    wire::{self, Node, Pod},
};

/// How many pods are deleted on the strength of one answer from the cloud.
const PODS_AT_ONCE: usize = 32;
/// How long that answer may wait for the API server before it must be asked for again.
const ANSWER_LIFE: Duration = Duration::from_secs(5);

/// The Node that a pass is about.
pub(super) struct Subject<'a> {
    pub(super) shared: &'a Shared,
    pub(super) name: &'a str,
    /// `None` if it is deleted.
    pub(super) node: Option<&'a Node>,
    pub(super) view: &'a NodeView,
    /// A deleted Node's labels.
    pub(super) labels: BTreeMap<String, String>,
    /// What the Lease and the cloud showed, as a sentence.
    pub(super) evidence: String,
}

impl Subject<'_> {
    pub(super) async fn act(&self, action: Action, deletable: &[&Pod]) -> Result<()> {
        if !self.shared.election.leads() {
            return Err(Error::new(ErrorKind::Conflict, "this replica no longer leads"));
        }
        let cluster = &self.shared.cluster;
        match (action, self.node) {
            (Action::DeletePods, Some(node)) => {
                // The cloud took time to answer, and a new taint means a new eviction.
                let began = Instant::now();
                let latest: Option<Node> = cluster.get(wire::NODES, self.name).await?;
                let same = |latest: Node| {
                    Skip::of(&latest).is_none() && evicting_taints(&latest) == evicting_taints(node)
                };
                if !latest.is_some_and(same) || began.elapsed() > ANSWER_LIFE {
                    return Err(Error::new(
                        ErrorKind::Conflict,
                        "the Node changed, or the cloud's answer is old",
                    ));
                }
                let deletions = deletable.iter().take(PODS_AT_ONCE).map(|pod| self.delete_pod(pod));
                return join_all(deletions).await.into_iter().collect();
            }
            (Action::CreateStandIn, _) => cluster.create(wire::NODES, &self.stand_in()).await?,
            (Action::DeleteStandIn, Some(node)) => {
                // A kubelet may be taking it over.
                cluster.delete_unchanged(wire::NODES, &node.metadata).await?
            }
            (Action::MarkNotReady, Some(node)) => {
                cluster
                    .patch(wire::NODES, &node.metadata, json!({ "status": self.not_ready() }))
                    .await?;
            }
            (Action::Taint, Some(node)) => {
                let change = self.with_record(node, Some(self.new_record(self.view.stand_in)));
                cluster.patch(wire::NODES, &node.metadata, change).await?;
            }
            (Action::Restore | Action::HandOver | Action::DropRecord, Some(node)) => {
                let mut change = self.with_record(node, None);
                if action == Action::Restore && self.view.stand_in {
                    // Its kubelet sets this only on a Node that it creates.
                    change["spec"]["providerID"] = self.view.provider_id.clone().into();
                }
                cluster.patch(wire::NODES, &node.metadata, change).await?;
            }
            (_, None) => return Ok(()),
        }
        self.tell(&Notice::Did(action));
        Ok(())
    }

    async fn delete_pod(&self, pod: &Pod) -> Result<()> {
        if !self.shared.election.leads()
            || self.shared.roster().pulse(self.name, Instant::now()) != Pulse::Stalled
        {
            return Ok(());
        }
        let path = wire::namespaced(&pod.metadata.namespace, "pods");
        self.shared.cluster.delete(&path, &pod.metadata).await?;
        self.tell(&Notice::DeletedPod(format!(
            "{} (UID {})",
            pod.metadata.full_name(),
            pod.metadata.uid
        )));
        Ok(())
    }

    /// The patch that writes the record and its taint together, or removes both. Other taints stay.
    fn with_record(&self, node: &Node, new: Option<Record>) -> Value {
        let old = self.view.mark.record();
        let others =
            node.spec.taints.iter().filter(|taint| !old.is_some_and(|old| old.describes(taint)));
        let taints: Vec<_> = others.cloned().chain(new.as_ref().map(Record::taint)).collect();
        json!({
            "metadata": { "annotations": { RECORD: new.as_ref().map(Record::annotation) } },
            "spec": { "taints": taints },
        })
    }

    fn new_record(&self, stand_in: bool) -> Record {
        let owner = self.shared.election.lease().to_owned();
        let mut record = Record::new(owner, now(), self.evidence.clone());
        record.stand_in_for = stand_in.then(|| self.view.provider_id.clone());
        record
    }

    /// With this, Kubernetes collects terminating pods, and Azure's cloud controller leaves the
    /// taint on. `lastHeartbeatTime` is left as it is, since a change would count as a heartbeat.
    fn not_ready(&self) -> Value {
        json!({ "conditions": [{
            "type": "Ready",
            "status": "False",
            "reason": OFF_REASON,
            "message": self.evidence,
            "lastTransitionTime": now(),
        }] })
    }

    /// The taint is deleted with its Node, and the six-minute wait returns unless a Node of that
    /// name has it. The labels are for a kubelet that comes back and takes the object over.
    ///
    /// With no Ready condition it counts as not Ready, yet Kubernetes waits before it adds a taint
    /// of its own, and with that a second eviction.
    fn stand_in(&self) -> Value {
        let record = self.new_record(true);
        json!({
            "metadata": {
                "name": self.name,
                "labels": self.labels,
                "annotations": { MANAGED: "true", RECORD: record.annotation() },
            },
            "spec": { "taints": [record.taint()] },
        })
    }
}

/// In whole seconds, as the API server stores it.
pub(super) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
