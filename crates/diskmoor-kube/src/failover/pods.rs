//! When a pod on a tainted Node may be deleted.
//!
//! Kubernetes evicts by name, with no UID, and again at every change to a Node's NoExecute taints.
//! If a pod goes while an eviction is on the way, a StatefulSet reuses the name and the eviction
//! hits the replacement. So a pod is left until no eviction is on the way or to be expected.
//! Kubernetes does not repeat an eviction that fails, so the wait for one is bounded.

use std::{collections::HashMap, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use super::decide::Workload;
use crate::{
    marks::{self, TAINT_KEY},
    wire::{Node, Pod},
};

const AFTER_EVICTION: Duration = Duration::from_millis(500);
/// A repeated eviction leaves no trace on the pod, so it is given time.
const AFTER_NEW_TAINT: Duration = Duration::from_secs(3);
/// For an eviction that may be yet to come. Kubernetes looks at its Nodes every 5 s.
const PATIENCE: Duration = Duration::from_secs(8);
/// After this long, an eviction that has not come counts as lost. A full Node's take about 17 s.
const EVICTION_LIMIT: Duration = Duration::from_secs(30);
const NOT_READY_TAINTS: [&str; 2] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Running,
    /// Something other than a taint began its deletion, so its eviction may be yet to come.
    Deleted,
    Evicted,
}

impl Stage {
    fn of(pod: &Pod) -> Self {
        let disruption = pod.status.holding("DisruptionTarget");
        match disruption {
            _ if !pod.metadata.is_terminating() => Self::Running,
            Some(found) if found.reason == "DeletionByTaintManager" => Self::Evicted,
            _ => Self::Deleted,
        }
    }
}

/// What has been seen of the evictions from one tainted Node.
#[derive(Debug, Default)]
pub(super) struct Evictions {
    /// Since when each pod, by UID, has been at its present stage.
    since: HashMap<(String, Stage), Instant>,
    taints: Vec<Value>,
    taints_changed: Option<Instant>,
}

impl Evictions {
    /// Notes what `node` and `pods` show, and gives the pods that can be deleted now.
    pub(super) fn deletable<'a>(
        &mut self,
        node: &Node,
        pods: &'a [Pod],
        now: Instant,
    ) -> Vec<&'a Pod> {
        let (before, taints) = (std::mem::take(&mut self.since), evicting_taints(node));
        let has_not_ready_taint =
            taints.iter().any(|taint| NOT_READY_TAINTS.iter().any(|key| taint["key"] == *key));
        // Under another taint, an eviction that a pod shows may be older than our taint.
        let evicts_too = |taint: &Value| {
            let [key, value] = ["key", "value"].map(|field| taint[field].as_str().unwrap_or(""));
            key != TAINT_KEY && pods.iter().any(|pod| marks::time_under(pod, key, value).is_some())
        };
        let has_terminated = before.keys().any(|(_, stage)| *stage != Stage::Running);
        if taints != self.taints && (has_terminated || taints.iter().any(evicts_too)) {
            self.taints_changed = Some(now);
        }
        let quiet = self.taints_changed.is_none_or(|changed| now - changed >= AFTER_NEW_TAINT);
        // Kubernetes is about to add its own taint, or to remove it.
        let ready = node.status.conditions.iter().find(|found| found.kind == "Ready");
        let taint_expected =
            ready.is_some_and(|ready| (ready.status == "True") == has_not_ready_taint);
        self.taints = taints;

        let is_due = |pod: &&Pod| {
            let key = (pod.metadata.uid.clone(), Stage::of(pod));
            let wait = match key.1 {
                Stage::Running => marks::time_tolerated(pod).map(|time| time + EVICTION_LIMIT),
                Stage::Evicted if !taint_expected => Some(AFTER_EVICTION),
                Stage::Evicted | Stage::Deleted => Some(PATIENCE),
            };
            let since = before.get(&key).copied().unwrap_or(now);
            self.since.insert(key, since);
            quiet && wait.is_some_and(|wait| now - since >= wait)
        };
        pods.iter().filter(|pod| !is_finished(pod)).filter(is_due).collect()
    }
}

/// Counts `pods`. The counts of attachments and of deletable pods are left at zero.
pub(super) fn workload(pods: &[Pod]) -> Workload {
    let mut workload = Workload::default();
    for pod in pods {
        workload.terminating += usize::from(pod.metadata.is_terminating());
        if stays(pod) {
            workload.staying_claims += pod.claims().count();
        } else if !is_finished(pod) {
            workload.leaving += 1;
            workload.leaving_claims += pod.claims().count();
        }
    }
    workload
}

/// Whether the taint will never remove `pod`.
pub(super) fn stays(pod: &Pod) -> bool {
    marks::tolerates(pod) && !pod.metadata.is_terminating()
}

pub(super) fn evicting_taints(node: &Node) -> Vec<Value> {
    node.spec.taints.iter().filter(|taint| taint["effect"] == "NoExecute").cloned().collect()
}

/// Whether only a finalizer keeps `pod`. That is for the finalizer's owner to remove.
fn is_finished(pod: &Pod) -> bool {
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
        let (mut seen, start) = (Evictions::default(), Instant::now());
        let mut after = |seconds| -> Vec<_> {
            let found =
                seen.deletable(&node("True", &[]), &pods, start + Duration::from_secs(seconds));
            found.iter().map(|pod| pod.metadata.uid.clone()).collect()
        };
        assert!(after(0).is_empty());
        assert_eq!(after(1), ["evicted"]);
        assert_eq!(after(29), ["evicted", "drained"]);
        assert_eq!(after(30), ["running", "evicted", "drained"]);
    }

    #[test]
    fn no_bound_overrides_a_toleration() {
        let pods = [json!(100), json!(null), json!(i64::MAX)].map(|seconds| {
            let toleration = json!({ "operator": "Exists", "tolerationSeconds": seconds });
            let (metadata, spec) =
                (json!({ "uid": seconds.to_string() }), json!({ "tolerations": [toleration] }));
            serde_json::from_value(json!({ "metadata": metadata, "spec": spec })).unwrap()
        });
        let (mut seen, start) = (Evictions::default(), Instant::now());
        let found = [0, 129, 130, 86_400].map(|seconds| {
            seen.deletable(&node("True", &[]), &pods, start + Duration::from_secs(seconds)).len()
        });
        assert_eq!(found, [0, 0, 1, 1]);
    }

    #[test]
    fn an_eviction_from_before_our_taint_does_not_count() {
        let pods = [pod("old", Some(30), "DeletionByTaintManager")];
        let found = |node: Node| {
            let (mut seen, start) = (Evictions::default(), Instant::now());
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
        let (mut seen, start) = (Evictions::default(), Instant::now());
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
