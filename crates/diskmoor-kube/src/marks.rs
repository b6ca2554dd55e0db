//! What stands on a Node: the out-of-service taint, our record of it, and reasons to keep off.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::wire::{Node, Pod};

pub(crate) const TAINT_KEY: &str = "node.kubernetes.io/out-of-service";
const TAINT_VALUE: &str = "nodeshutdown";
const TAINT_EFFECT: &str = "NoExecute";
pub(crate) const RECORD: &str = "diskmoor.io/failover";
pub(crate) const OPT_OUT: &str = "diskmoor.io/skip-failover";
pub(crate) const MANAGED: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
/// The reason of the Ready condition, when it is we who set that to False.
pub(crate) const OFF_REASON: &str = "InstanceOff";
const RECORD_VERSION: u32 = 1;

/// The annotation that is written together with our taint.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    version: u32,
    /// The controller's leader Lease, as `namespace/name`.
    pub(crate) owner: String,
    /// The taint's `timeAdded`, which tells it from one that someone put in its place.
    pub(crate) tainted_at: String,
    /// On a stand-in, the deleted Node's `providerID`. The stand-in has none of its own: that field
    /// cannot be changed, and would stay with another machine that takes the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stand_in_for: Option<String>,
    pub(crate) evidence: String,
}

impl Record {
    pub(crate) fn new(owner: String, tainted_at: String, evidence: String) -> Self {
        Self { version: RECORD_VERSION, owner, tainted_at, stand_in_for: None, evidence }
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
pub(crate) enum Mark {
    None,
    Ours(Box<Record>),
    /// Our record, whose taint someone removed or replaced.
    Leftover(Box<Record>),
    /// A person's or another tool's taint.
    Foreign,
    /// A record in a format that this release does not know.
    Unreadable,
}

impl Mark {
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

/// The instance that a Node is, or stands in for.
pub(crate) fn instance_of(node: &Node) -> Option<String> {
    let own = Some(node.spec.provider_id.clone()).filter(|id| !id.is_empty());
    own.or_else(|| Mark::of(node).record()?.stand_in_for.clone())
}

/// Whether it has anyone's out-of-service taint.
pub(crate) fn is_out(node: &Node) -> bool {
    node.spec.taints.iter().any(|taint| taint["key"] == TAINT_KEY)
}

/// Whether the Ready condition is a kubelet's, which can say False. Kubernetes replaces a silent
/// kubelet's with Unknown.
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
    NoProviderId,
}

impl Skip {
    pub(crate) fn of(node: &Node) -> Option<Self> {
        let annotations = &node.metadata.annotations;
        if !annotations.contains_key(MANAGED) {
            Some(Self::AttachesItself)
        } else if annotations.get(OPT_OUT).is_some_and(|value| value != "false") {
            Some(Self::OptedOut)
        } else {
            instance_of(node).is_none().then_some(Self::NoProviderId)
        }
    }

    pub(crate) fn explain(self) -> String {
        match self {
            Self::OptedOut => format!("it has the annotation {OPT_OUT}"),
            Self::AttachesItself => {
                format!("it does its own attaching (it lacks the annotation {MANAGED})")
            }
            Self::NoProviderId => "it has no spec.providerID".to_owned(),
        }
    }
}

/// Whether our taint leaves `pod` in place for ever.
pub(crate) fn tolerates(pod: &Pod) -> bool {
    outlasts(pod, TAINT_KEY, TAINT_VALUE)
}

/// Whether this NoExecute taint leaves `pod` in place for ever.
pub(crate) fn outlasts(pod: &Pod, key: &str, value: &str) -> bool {
    pod.spec.tolerations.iter().any(|toleration| {
        ["", key].contains(&&*toleration.key)
            && ["", TAINT_EFFECT].contains(&&*toleration.effect)
            && (toleration.operator == "Exists" || toleration.value == value)
            && toleration.toleration_seconds.is_none()
    })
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

    fn mark(record: Option<&str>, added: Option<&str>) -> Mark {
        let mut node = Node::default();
        node.metadata.annotations.extend(record.map(|text| (RECORD.into(), text.into())));
        let taint = |at| json!({ "key": TAINT_KEY, "value": "nodeshutdown", "effect": "NoExecute", "timeAdded": at });
        node.spec.taints.extend(added.map(taint));
        Mark::of(&node)
    }

    #[test]
    fn a_taint_is_ours_only_with_the_record_that_names_it() {
        let (then, later) = (Some("2026-01-02T03:04:05Z"), Some("2026-01-02T09:00:00Z"));
        assert!(matches!(mark(Some(STORED), then), Mark::Ours(_)));
        assert!(matches!(mark(Some(STORED), later), Mark::Leftover(_)));
        assert!(matches!(mark(Some(STORED), None), Mark::Leftover(_)));
        assert_eq!(mark(None, then), Mark::Foreign);
        assert_eq!(mark(None, None), Mark::None);
        assert_eq!(mark(Some(&STORED.replace(":1,", ":2,")), then), Mark::Unreadable);
        assert_eq!(mark(Some("yes"), then), Mark::Unreadable);
    }

    #[test]
    fn a_stand_in_speaks_for_the_deleted_nodes_instance_until_it_has_its_own() {
        let mut node = Node::default();
        let record = STORED.replace('}', r#","standInFor":"old"}"#);
        node.metadata.annotations.insert(RECORD.into(), record);
        assert_eq!(instance_of(&node).as_deref(), Some("old"));
        node.spec.provider_id = "new".into();
        assert_eq!(instance_of(&node).as_deref(), Some("new"));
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
    }
}
