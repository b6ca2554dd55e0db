//! When a terminating pod may be deleted.
//!
//! Kubernetes evicts by name, with no UID, and again at every change to a Node's NoExecute taints.
//! If a pod goes while an eviction is on the way, a StatefulSet reuses the name and the eviction
//! hits the replacement. So a pod is left until none is on the way or to be expected.

use std::{collections::HashMap, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use crate::{
    marks::{self, TAINT_KEY},
    wire::{Node, Pod},
};

const AFTER_EVICTION: Duration = Duration::from_millis(500);
/// A repeated eviction leaves no trace on the pod, so it is given time.
const AFTER_NEW_TAINT: Duration = Duration::from_secs(3);
/// For an eviction that may be yet to come. Kubernetes looks at its Nodes every 5 s.
const PATIENCE: Duration = Duration::from_secs(8);
const NOT_READY_TAINTS: [&str; 2] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// What has been seen of one tainted Node's terminating pods.
#[derive(Debug, Default)]
pub(super) struct Terminating {
    /// By UID and whether it shows an eviction.
    since: HashMap<(String, bool), Instant>,
    taints: Vec<Value>,
    taints_changed: Option<Instant>,
}

impl Terminating {
    /// Notes what `node` and `pods` show, and gives the pods that can be deleted now.
    pub(super) fn deletable<'a>(
        &mut self,
        node: &Node,
        pods: &'a [Pod],
        now: Instant,
    ) -> Vec<&'a Pod> {
        let (before, taints) = (std::mem::take(&mut self.since), evicting_taints(node));
        let noticed =
            taints.iter().any(|taint| NOT_READY_TAINTS.iter().any(|key| taint["key"] == *key));
        // Under another taint, an eviction that a pod shows may be older than our taint.
        let evicts_too = |taint: &Value| {
            let [key, value] = ["key", "value"].map(|field| taint[field].as_str().unwrap_or(""));
            key != TAINT_KEY && pods.iter().any(|pod| !marks::outlasts(pod, key, value))
        };
        if taints != self.taints && (!before.is_empty() || taints.iter().any(evicts_too)) {
            self.taints_changed = Some(now);
        }
        let quiet = self.taints_changed.is_none_or(|changed| now - changed >= AFTER_NEW_TAINT);
        // Kubernetes is about to add its own taint, or to remove it.
        let ready = node.status.conditions.iter().find(|found| found.kind == "Ready");
        let taint_expected = ready.is_some_and(|ready| (ready.status == "True") == noticed);
        self.taints = taints;

        let settled = |pod: &&Pod| {
            let disruption = pod.status.holding("DisruptionTarget");
            let evicted = disruption.is_some_and(|found| found.reason == "DeletionByTaintManager");
            let key = (pod.metadata.uid.clone(), evicted);
            let since = before.get(&key).copied().unwrap_or(now);
            self.since.insert(key, since);
            quiet
                && now - since >= if evicted && !taint_expected { AFTER_EVICTION } else { PATIENCE }
        };
        pods.iter()
            .filter(|pod| pod.metadata.is_terminating() && !is_finished(pod))
            .filter(settled)
            .collect()
    }
}

pub(super) fn evicting_taints(node: &Node) -> Vec<Value> {
    node.spec.taints.iter().filter(|taint| taint["effect"] == "NoExecute").cloned().collect()
}

/// With no grace left, only a finalizer keeps it, and that is for its owner to remove.
pub(super) fn is_finished(pod: &Pod) -> bool {
    pod.metadata.deletion_grace_period_seconds == Some(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(uid: &str, grace: Option<i64>, reason: &str) -> Pod {
        serde_json::from_value(json!({
            "metadata": { "uid": uid, "deletionTimestamp": grace.map(|_| "t"), "deletionGracePeriodSeconds": grace },
            "status": { "conditions": [{ "type": "DisruptionTarget", "status": "True", "reason": reason }] },
        }))
        .unwrap()
    }

    #[test]
    fn a_pod_waits_for_its_eviction() {
        let pods = [
            pod("running", None, "DeletionByTaintManager"),
            pod("evicted", Some(30), "DeletionByTaintManager"),
            pod("drained", Some(30), "EvictionByEvictionAPI"),
            pod("finalizer", Some(0), "DeletionByTaintManager"),
        ];
        let (mut seen, start) = (Terminating::default(), Instant::now());
        let mut after = |seconds| -> Vec<_> {
            let found =
                seen.deletable(&node("True", &[]), &pods, start + Duration::from_secs(seconds));
            found.iter().map(|pod| pod.metadata.uid.clone()).collect()
        };
        assert!(after(0).is_empty());
        assert_eq!(after(1), ["evicted"]);
        assert_eq!(after(600), ["evicted", "drained"]);
    }

    #[test]
    fn an_eviction_from_before_our_taint_does_not_count() {
        let pods = [pod("old", Some(30), "DeletionByTaintManager")];
        let found = |node: Node| {
            let (mut seen, start) = (Terminating::default(), Instant::now());
            [0, 1, 3].map(|at| seen.deletable(&node, &pods, start + Duration::from_secs(at)).len())
        };
        assert_eq!(found(node("Unknown", &[NOT_READY_TAINTS[1], TAINT_KEY])), [0, 0, 1]);
        assert_eq!(found(node("True", &["maintenance", TAINT_KEY])), [0, 0, 1]);
        assert_eq!(found(node("True", &[TAINT_KEY])), [0, 1, 1]);
        let mut stand_in = node("", &[TAINT_KEY]);
        stand_in.status.conditions.clear();
        assert_eq!(found(stand_in), [0, 1, 1]);
    }

    fn node(ready: &str, taints: &[&str]) -> Node {
        let taints: Vec<_> =
            taints.iter().map(|key| json!({ "key": key, "effect": "NoExecute" })).collect();
        let status = json!({ "conditions": [{ "type": "Ready", "status": ready }] });
        serde_json::from_value(json!({ "spec": { "taints": taints }, "status": status })).unwrap()
    }

    #[test]
    fn a_pod_waits_for_the_second_eviction_of_a_node_that_is_not_ready() {
        let pods = [pod("evicted", Some(30), "DeletionByTaintManager")];
        let (mut seen, start) = (Terminating::default(), Instant::now());
        let mut deletable = |seconds, taints: &[&str]| {
            seen.deletable(&node("False", taints), &pods, start + Duration::from_secs(seconds))
                .len()
        };
        let noticed = &NOT_READY_TAINTS[..1];
        assert_eq!(
            [deletable(0, &[]), deletable(2, &[]), deletable(4, noticed), deletable(7, noticed)],
            [0, 0, 0, 1]
        );
    }
}
