//! The stand-in Node.
//!
//! The out-of-service taint is deleted with its Node, and Kubernetes then waits six minutes before
//! it detaches. A stand-in is a Node of the same name that carries the taint for a short time.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    identity::{IDENTITY, Identity},
    machine_ids::INSTANCE_ANNOTATION,
    marks::{MANAGED, RECORD, Record, TAINT_KEY, TaintState},
    wire::Node,
};

/// While a stand-in exists, Kubernetes does not collect the deleted Node's pods.
pub(super) const LIFE: Duration = Duration::from_secs(60);
/// Kubernetes needs this long without a Node to collect its pods: 40 s, on a cycle of 20 s.
pub(super) const COLLECTION_TIME: Duration = Duration::from_secs(70);
/// A cloud controller may delete each stand-in within seconds, so the tries are limited.
pub(super) const TRIES: u32 = 3;

const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// The value that marks that label as ours to remove. Kubernetes looks only at its presence.
const OUR_VALUE: &str = "diskmoor";
/// These say that the machine was down, and would be wrong for a kubelet that takes a stand-in over.
const OUTAGE_TAINTS: [&str; 4] = [
    TAINT_KEY,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.cloudprovider.kubernetes.io/shutdown",
];

/// What a stand-in takes over from a Node. A kubelet sets its labels, taints and `providerID` only
/// on a Node that it creates, so one that takes a stand-in over must find them there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Template {
    /// As JSON text, which takes a fraction of the memory of a map.
    labels: String,
    taints: Vec<Value>,
    provider_id: String,
    /// The instance that a person named in the Node's annotation.
    annotated: Option<String>,
}

impl Template {
    pub(super) fn of(node: &Node) -> Self {
        let lasts = |taint: &&Value| !OUTAGE_TAINTS.iter().any(|key| taint["key"] == *key);
        let inherited = || {
            let state = TaintState::of(node);
            let record = state.record()?;
            record.provider_id.clone().or_else(|| record.stand_in_for.clone())
        };
        let own = Some(node.spec.provider_id.clone()).filter(|id| !id.is_empty());
        Self {
            labels: json!(node.metadata.labels).to_string(),
            taints: node.spec.taints.iter().filter(lasts).cloned().collect(),
            provider_id: own.or_else(inherited).unwrap_or_default(),
            annotated: node.metadata.annotations.get(INSTANCE_ANNOTATION).cloned(),
        }
    }

    /// The `providerID` that the deleted Node had, which may be empty.
    pub(super) fn provider_id(&self) -> &str {
        &self.provider_id
    }

    /// The object to create. With no Ready condition it counts as not Ready, yet Kubernetes waits
    /// before it adds a taint of its own, which would cause a second eviction.
    pub(super) fn object(&self, name: &str, record: &Record, identity: Option<&Identity>) -> Value {
        let mut labels: Value = serde_json::from_str(&self.labels).unwrap_or_default();
        if labels[NO_LOAD_BALANCERS].is_null() {
            labels[NO_LOAD_BALANCERS] = OUR_VALUE.into();
        }
        let mut annotations = json!({ MANAGED: "true", RECORD: record.annotation() });
        if let Some(identity) = identity {
            annotations[IDENTITY] = identity.annotation().into();
        }
        if let Some(instance) = &self.annotated {
            annotations[INSTANCE_ANNOTATION] = instance.as_str().into();
        }
        let taints: Vec<_> = self.taints.iter().cloned().chain([record.taint()]).collect();
        json!({
            "metadata": { "name": name, "labels": labels, "annotations": annotations },
            "spec": { "taints": taints },
        })
    }
}

/// Adds to `patch` the removal of the label that kept `node` out of load balancers, if it is ours.
pub(super) fn rejoin_load_balancers(node: &Node, patch: &mut Value) {
    if node.metadata.labels.get(NO_LOAD_BALANCERS).is_some_and(|value| value == OUR_VALUE) {
        patch["metadata"]["labels"] = json!({ NO_LOAD_BALANCERS: null });
    }
}

/// The stand-ins that one deleted Node has had.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StandIns {
    pub(super) count: u32,
    /// When we first saw the latest, or saw it deleted.
    pub(super) changed: Option<Instant>,
}
