//! The out-of-service taint, our record of it, and the reasons to leave a Node alone.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    identity::{IDENTITY, Identity},
    wire::{Node, Pod},
};

pub(crate) const TAINT_KEY: &str = "node.kubernetes.io/out-of-service";
const TAINT_VALUE: &str = "nodeshutdown";
const TAINT_EFFECT: &str = "NoExecute";
pub(crate) const RECORD: &str = "diskmoor.io/failover";
pub(crate) const OPT_OUT: &str = "diskmoor.io/skip-failover";
pub(crate) const MANAGED: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
/// The reason that we give when we set a Node's Ready condition to False.
pub(crate) const OFF_REASON: &str = "InstanceOff";
const RECORD_VERSION: u32 = 1;

/// The annotation that is written together with our taint.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    version: u32,
    /// The controller's leader Lease, as `namespace/name`.
    pub(crate) owner: String,
    /// The taint's `timeAdded`, which tells our taint from one that someone put in its place.
    pub(crate) tainted_at: String,
    /// On a stand-in, the deleted Node's instance. A stand-in has no `providerID`, because that
    /// field cannot be changed, and would be wrong if another machine took the stand-in over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stand_in_for: Option<String>,
    /// On a stand-in, the deleted Node's `providerID`, if that is not `stand_in_for`.
    #[serde(default, rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub(crate) provider_id: Option<String>,
    /// The Node had no volume when it was taken out, so the limit counts it apart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) no_volumes: bool,
    pub(crate) evidence: String,
}

impl Record {
    pub(crate) fn new(owner: String, tainted_at: String, evidence: String) -> Self {
        Self {
            version: RECORD_VERSION,
            owner,
            tainted_at,
            stand_in_for: None,
            provider_id: None,
            no_volumes: false,
            evidence,
        }
    }

    pub(crate) fn annotation(&self) -> String {
        json!(self).to_string()
    }

    pub(crate) fn taint(&self) -> Value {
        json!({ "key": TAINT_KEY, "value": TAINT_VALUE, "effect": TAINT_EFFECT, "timeAdded": self.tainted_at })
    }

    pub(crate) fn describes(&self, taint: &Value) -> bool {
        let ours = self.taint();
        ["key", "value", "effect", "timeAdded"].iter().all(|field| taint[field] == ours[field])
    }
}

/// Whose taint a Node has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TaintState {
    None,
    Ours(Box<Record>),
    /// Our record, whose taint someone removed or replaced.
    Leftover(Box<Record>),
    /// A person's or another tool's taint.
    Foreign,
    /// A record in a format that this release does not know.
    Unreadable,
}

impl TaintState {
    pub(crate) fn of(node: &Node) -> Self {
        let Some(text) = node.metadata.annotations.get(RECORD) else {
            return if is_out(node) { Self::Foreign } else { Self::None };
        };
        match serde_json::from_str::<Box<Record>>(text) {
            Ok(record) if record.version != RECORD_VERSION => Self::Unreadable,
            Ok(record) if node.spec.taints.iter().any(|t| record.describes(t)) => {
                Self::Ours(record)
            }
            Ok(record) => Self::Leftover(record),
            Err(_) => Self::Unreadable,
        }
    }

    pub(crate) fn record(&self) -> Option<&Record> {
        match self {
            Self::Ours(record) | Self::Leftover(record) => Some(record),
            _ => None,
        }
    }
}

/// Whether it has anyone's out-of-service taint.
pub(crate) fn is_out(node: &Node) -> bool {
    node.spec.taints.iter().any(|taint| taint["key"] == TAINT_KEY)
}

/// Whether a kubelet wrote the Ready condition, as True or as False. When a kubelet has been silent
/// for about 50 s, Kubernetes sets it to Unknown.
pub(crate) fn kubelet_reports(node: &Node) -> bool {
    node.status.conditions.iter().any(|found| {
        found.kind == "Ready" && found.status != "Unknown" && found.reason != OFF_REASON
    })
}

/// Why a Node is never taken out of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Skip {
    OptedOut,
    AttachesItself,
    /// The annotation with this name is in a format that this release does not know.
    Unreadable(&'static str),
}

impl Skip {
    pub(crate) fn of(node: &Node) -> Option<Self> {
        let annotations = &node.metadata.annotations;
        if !annotations.contains_key(MANAGED) {
            Some(Self::AttachesItself)
        } else if annotations.get(OPT_OUT).is_some_and(|value| value != "false") {
            Some(Self::OptedOut)
        } else if TaintState::of(node) == TaintState::Unreadable {
            Some(Self::Unreadable(RECORD))
        } else {
            Identity::of(node).is_err().then_some(Self::Unreadable(IDENTITY))
        }
    }

    pub(crate) fn explain(self) -> String {
        match self {
            Self::OptedOut => format!("it has the annotation {OPT_OUT}"),
            Self::AttachesItself => {
                format!("it does its own attaching (it lacks the annotation {MANAGED})")
            }
            Self::Unreadable(name) => format!("this release cannot read its annotation {name}"),
        }
    }
}

/// Whether our taint leaves `pod` in place for ever.
pub(crate) fn tolerates(pod: &Pod) -> bool {
    time_tolerated(pod).is_none()
}

/// How long our taint leaves `pod` in place. `None` means for ever.
pub(crate) fn time_tolerated(pod: &Pod) -> Option<Duration> {
    time_under(pod, TAINT_KEY, TAINT_VALUE)
}

/// How long this NoExecute taint leaves `pod` in place. `None` means for ever.
pub(crate) fn time_under(pod: &Pod, key: &str, value: &str) -> Option<Duration> {
    let mut matching = pod.spec.tolerations.iter().filter(|toleration| {
        ["", key].contains(&&*toleration.key)
            && ["", TAINT_EFFECT].contains(&&*toleration.effect)
            && (toleration.operator == "Exists" || toleration.value == value)
    });
    let longest = matching.try_fold(0, |longest: i64, toleration| {
        Some(longest.max(toleration.toleration_seconds?))
    })?;
    Some(Duration::from_secs(longest.unsigned_abs()))
}

/// The taint, as `kubectl taint` takes it.
pub(crate) fn taint_argument() -> String {
    format!("{TAINT_KEY}={TAINT_VALUE}:{TAINT_EFFECT}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the first release wrote it.
    const STORED: &str =
        r#"{"version":1,"owner":"a/b","taintedAt":"2026-01-02T03:04:05Z","evidence":"e"}"#;

    fn mark(record: Option<&str>, added: Option<&str>) -> TaintState {
        let mut node = Node::default();
        node.metadata.annotations.extend(record.map(|text| (RECORD.into(), text.into())));
        let taint = |at| json!({ "key": TAINT_KEY, "value": "nodeshutdown", "effect": "NoExecute", "timeAdded": at });
        node.spec.taints.extend(added.map(taint));
        TaintState::of(&node)
    }

    #[test]
    fn a_taint_is_ours_only_with_the_record_that_names_it() {
        let (then, later) = (Some("2026-01-02T03:04:05Z"), Some("2026-01-02T09:00:00Z"));
        assert!(matches!(mark(Some(STORED), then), TaintState::Ours(_)));
        assert!(matches!(mark(Some(STORED), later), TaintState::Leftover(_)));
        assert!(matches!(mark(Some(STORED), None), TaintState::Leftover(_)));
        assert_eq!(mark(None, then), TaintState::Foreign);
        assert_eq!(mark(None, None), TaintState::None);
        assert_eq!(mark(Some(&STORED.replace(":1,", ":2,")), then), TaintState::Unreadable);
        assert_eq!(mark(Some("yes"), then), TaintState::Unreadable);
    }

    #[test]
    fn a_released_record_is_written_back_unchanged_and_counts_as_having_volumes() {
        let state = mark(Some(STORED), None);
        let record = state.record().unwrap();
        assert!(!record.no_volumes);
        assert_eq!(json!(record), serde_json::from_str::<Value>(STORED).unwrap());
    }

    #[test]
    fn a_released_stand_in_keeps_its_instance() {
        let stored = STORED.replace(r#""evidence""#, r#""standInFor":"gce://p/z/a","evidence""#);
        let state = mark(Some(&stored), None);
        let record = state.record().unwrap();
        assert_eq!(record.stand_in_for.as_deref(), Some("gce://p/z/a"));
        assert_eq!(json!(record), serde_json::from_str::<Value>(&stored).unwrap());
    }

    #[test]
    fn only_a_lasting_toleration_of_this_taint_counts() {
        let pod = |toleration| {
            serde_json::from_value(json!({ "spec": { "tolerations": [toleration] } })).unwrap()
        };
        assert!(tolerates(&pod(json!({ "operator": "Exists" }))));
        assert!(tolerates(&pod(json!({ "key": TAINT_KEY, "value": "nodeshutdown" }))));
        assert!(!tolerates(&pod(json!({ "operator": "Exists", "effect": "NoSchedule" }))));
        assert!(!tolerates(&pod(json!({ "operator": "Exists", "tolerationSeconds": 5 }))));
        assert!(!tolerates(&pod(json!({ "operator": "Exists", "key": "other" }))));
        let brief = pod(json!({ "operator": "Exists", "tolerationSeconds": 5 }));
        assert_eq!(time_tolerated(&brief), Some(Duration::from_secs(5)));
    }
}
