//! The writes. The API server refuses each one if its object is no longer the one that was read.

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind, Result};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    cache::Group,
    controller::Controller,
    decide::{Action, LeaseState},
    events::Notice,
    pods::evicting_taints,
    stand_in,
    view::NodeView,
};
use crate::{
    identity::Identity,
    machine_ids::{INSTANCE_ANNOTATION, MachineIds},
    marks::{OFF_REASON, RECORD, Record, Skip},
    wire::{self, Node, Pod},
};

/// How many pods are deleted on one answer from the cloud.
const PODS_AT_ONCE: usize = 32;
/// If the API server delays the deletions for longer than this, the cloud is asked again.
const ANSWER_LIFE: Duration = Duration::from_secs(5);

/// The Node that a step is taken on, with what the step needs to know.
pub(super) struct Target<'a> {
    pub(super) controller: &'a Controller,
    pub(super) name: &'a str,
    /// `None` if it is deleted.
    pub(super) node: Option<&'a Node>,
    pub(super) view: &'a NodeView,
    pub(super) identity: Option<Identity>,
    /// The ID under which the cloud was asked about its instance.
    pub(super) instance: Option<String>,
    pub(super) place: Option<Group>,
    /// What the Lease and the cloud showed, as a sentence.
    pub(super) evidence: String,
}

impl Target<'_> {
    fn tell(&self, notice: &Notice) {
        let uid = self.node.map(|node| &*node.metadata.uid);
        self.controller.tell(self.name, uid, notice, &self.evidence);
    }

    pub(super) async fn act(&self, action: Action, deletable: &[&Pod]) -> Result<()> {
        if !self.controller.election.leads() {
            return Err(Error::new(ErrorKind::Conflict, "this replica no longer leads"));
        }
        let cluster = &self.controller.cluster;
        match (action, self.node) {
            (Action::DeletePods, Some(node)) => return self.delete_pods(node, deletable).await,
            (Action::CreateStandIn, _) => {
                let (record, identity) = (self.new_record(true), self.identity.as_ref());
                let stand_in = self.view.template.object(self.name, &record, identity);
                cluster.create(wire::NODES, &stand_in).await?;
            }
            (Action::DeleteStandIn, Some(node)) => {
                // A kubelet may be taking it over.
                cluster.delete_unchanged(wire::NODES, &node.metadata).await?;
            }
            (Action::MarkNotReady, Some(node)) => {
                let change = json!({ "status": self.not_ready() });
                cluster.patch(wire::NODES, &node.metadata, change).await?;
            }
            (Action::Taint, Some(node)) => {
                let change = self.with_record(node, Some(self.new_record(self.view.stand_in)));
                cluster.patch(wire::NODES, &node.metadata, change).await?;
            }
            (Action::Restore | Action::HandOver | Action::DropRecord, Some(node)) => {
                let mut change = self.with_record(node, None);
                stand_in::rejoin_load_balancers(node, &mut change);
                if action == Action::Restore && self.view.stand_in {
                    change["spec"]["providerID"] = self.view.template.provider_id().into();
                } else if action == Action::HandOver && self.view.stand_in {
                    // We copied it from the deleted Node, whose machine this is not.
                    change["metadata"]["annotations"][INSTANCE_ANNOTATION] = Value::Null;
                }
                cluster.patch(wire::NODES, &node.metadata, change).await?;
            }
            (_, None) => return Ok(()),
        }
        self.tell(&Notice::Did(action));
        Ok(())
    }

    /// A pod's deletion cannot be made conditional on its Node, so the Node is read once more. While
    /// the cloud was answering, another machine or another taint may have come.
    async fn delete_pods(&self, node: &Node, deletable: &[&Pod]) -> Result<()> {
        let began = Instant::now();
        let latest: Option<Node> = self.controller.cluster.get(wire::NODES, self.name).await?;
        let is_same = |latest: Node| {
            Skip::of(&latest).is_none()
                && MachineIds::of(&latest) == self.view.ids
                && evicting_taints(&latest) == evicting_taints(node)
        };
        if !latest.is_some_and(is_same) || began.elapsed() > ANSWER_LIFE {
            let text = "the Node changed, or the cloud's answer is old";
            return Err(Error::new(ErrorKind::Conflict, text));
        }
        let deletions = deletable.iter().take(PODS_AT_ONCE).map(|pod| self.delete_pod(pod));
        join_all(deletions).await.into_iter().collect()
    }

    async fn delete_pod(&self, Pod { metadata, .. }: &Pod) -> Result<()> {
        let lease = self.controller.cache().lease_state(self.name, Instant::now());
        if !self.controller.election.leads() || lease != LeaseState::Stalled {
            return Ok(());
        }
        let path = wire::namespaced(&metadata.namespace, "pods");
        self.controller.cluster.delete(&path, metadata).await?;
        let pod = format!("{} (UID {})", metadata.full_name(), metadata.uid);
        self.tell(&Notice::DeletedPod { pod, evicted: metadata.is_terminating() });
        Ok(())
    }

    /// The patch that writes the record and its taint together, or removes both. Other taints stay.
    fn with_record(&self, node: &Node, new: Option<Record>) -> Value {
        let old = self.view.taint.record();
        let others =
            node.spec.taints.iter().filter(|taint| !old.is_some_and(|old| old.describes(taint)));
        let taints: Vec<_> = others.cloned().chain(new.as_ref().map(Record::taint)).collect();
        json!({
            "metadata": { "annotations": { RECORD: new.as_ref().map(Record::annotation) } },
            "spec": { "taints": taints },
        })
    }

    fn new_record(&self, for_stand_in: bool) -> Record {
        let owner = self.controller.election.lease().to_owned();
        let mut record = Record::new(owner, wire::now(), self.evidence.clone());
        record.no_volumes = self.place == Some(Group::Empty);
        if for_stand_in {
            let provider_id = Some(self.view.template.provider_id().to_owned());
            record.provider_id = provider_id.filter(|id| Some(id) != self.instance.as_ref());
            record.stand_in_for.clone_from(&self.instance);
        }
        record
    }

    /// Once a Node is not Ready, Kubernetes collects its terminating pods, and Azure's cloud
    /// controller leaves the taint on. `lastHeartbeatTime` is left as it is, since a change to it
    /// would count as a sign of life.
    fn not_ready(&self) -> Value {
        json!({ "conditions": [{
            "type": "Ready",
            "status": "False",
            "reason": OFF_REASON,
            "message": self.evidence,
            "lastTransitionTime": wire::now(),
        }] })
    }
}
