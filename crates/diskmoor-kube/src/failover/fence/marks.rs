//! What a Node's labels and annotations say about fencing.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::wire::{self, Node};

pub(super) const RECORD: &str = "diskmoor.io/fence";
pub(super) const RESTART: &str = "diskmoor.io/fence-restart";
pub(super) const OPT_OUT: &str = "diskmoor.io/skip-fencing";
const VERSION: u32 = 1;
/// The roles that kubeadm, OpenShift, RKE, RKE2 and k3s give to the Nodes of a control plane.
const CONTROL_PLANE_ROLES: [&str; 4] = ["control-plane", "master", "controlplane", "etcd"];

/// It is written before the power-off, and stays until the Node has returned.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    version: u32,
    /// The controller's leader Lease, as `namespace/name`.
    pub(super) owner: String,
    pub(super) phase: Phase,
    requested_at: String,
    /// The canonical ID.
    pub(super) instance: String,
    /// Whether the machine's power was running or unknown before the power-off. If not, someone had
    /// suspended it, and the controller does not restart it.
    pub(super) was_running: bool,
    /// The handles of the Node's volumes.
    pub(super) volumes: Vec<String>,
    evidence: String,
}

/// The last thing that the controller set out to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    PowerOff,
    PowerOn,
    /// The machine has run again. If it is off now, someone else wants it so.
    Restarted,
}

/// The Node's last restart. It outlasts the [`Record`], so that a new leader knows of it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Restart {
    version: u32,
    at: String,
    pub(crate) volumes: Vec<String>,
}

/// One of our annotations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stored<T> {
    #[default]
    Absent,
    Read(Box<T>),
    /// It has a format that this release does not know.
    Unreadable,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    pub(crate) record: Stored<Record>,
    pub(crate) restart: Stored<Restart>,
    pub(super) opted_out: bool,
    pub(super) is_control_plane: bool,
}

impl Marks {
    /// Outside its selector, a controller sees only the records that it wrote itself.
    pub(crate) fn of(node: &Node, selected: bool, owner: &str) -> Self {
        let record = Stored::<Record>::of(node, RECORD);
        let is_ours = selected || record.get().is_some_and(|record| record.owner == owner);
        let has_role =
            |role| node.metadata.labels.contains_key(&format!("node-role.kubernetes.io/{role}"));
        Self {
            record: if is_ours { record } else { Stored::Absent },
            restart: Stored::of(node, RESTART),
            opted_out: node.metadata.annotations.get(OPT_OUT).is_some_and(|it| it != "false"),
            is_control_plane: CONTROL_PLANE_ROLES.into_iter().any(has_role),
        }
    }

    /// Whether the Node holds a place under both limits.
    pub(crate) fn is_fenced(&self) -> bool {
        self.record != Stored::Absent
    }
}

/// Whether the Node's machine is left running by default, however long it hangs.
pub(crate) fn is_spared(node: &Node) -> bool {
    let marks = Marks::of(node, false, "");
    marks.opted_out || marks.is_control_plane
}

impl<T: DeserializeOwned> Stored<T> {
    fn of(node: &Node, key: &str) -> Self {
        let Some(text) = node.metadata.annotations.get(key) else { return Self::Absent };
        let known = serde_json::from_str::<Value>(text).ok().filter(|it| it["version"] == VERSION);
        known.and_then(|it| serde_json::from_value(it).ok()).map_or(Self::Unreadable, Self::Read)
    }

    pub(crate) fn get(&self) -> Option<&T> {
        if let Self::Read(found) = self { Some(found) } else { None }
    }
}

impl Record {
    pub(super) fn new(owner: &str, instance: &str, volumes: &[String], evidence: &str) -> Self {
        Self {
            version: VERSION,
            owner: owner.to_owned(),
            phase: Phase::PowerOff,
            requested_at: wire::now(),
            instance: instance.to_owned(),
            was_running: true,
            volumes: volumes.to_vec(),
            evidence: evidence.to_owned(),
        }
    }
}

impl Restart {
    pub(super) fn now(volumes: &[String]) -> Self {
        Self { version: VERSION, at: wire::now(), volumes: volumes.to_vec() }
    }

    /// By the wall clock. A time that cannot be read, or lies ahead, counts as this moment.
    pub(crate) fn age(&self) -> Duration {
        let since = |at| Timestamp::now().duration_since(at).try_into().ok();
        self.at.parse().ok().and_then(since).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const STORED_RECORD: &str = r#"{"version":1,"owner":"a/b","phase":"power_off","requestedAt":"2026-01-02T03:04:05Z","instance":"i-1","wasRunning":true,"volumes":["vol-1"],"evidence":"e"}"#;
    const STORED_RESTART: &str = r#"{"version":1,"at":"2026-01-02T03:04:05Z","volumes":["vol-1"]}"#;

    fn marks(record: &str, restart: &str, selected: bool, owner: &str) -> Marks {
        let mut node = Node::default();
        let texts = [(RECORD, record), (RESTART, restart)];
        node.metadata.annotations.extend(texts.map(|(key, text)| (key.into(), text.into())));
        Marks::of(&node, selected, owner)
    }

    #[test]
    fn version_1_is_read_whole_and_another_still_holds_its_place() {
        let value = |text| serde_json::from_str::<Value>(text).unwrap();
        let read = marks(STORED_RECORD, STORED_RESTART, true, "");
        assert_eq!(json!(read.record.get()), value(STORED_RECORD));
        assert_eq!(json!(read.restart.get()), value(STORED_RESTART));
        let later = marks(&STORED_RECORD.replace(":1,", ":2,"), "yes", true, "");
        assert!(later.is_fenced());
        assert_eq!((later.record, later.restart), (Stored::Unreadable, Stored::Unreadable));
    }

    #[test]
    fn outside_the_selector_only_our_own_record_counts() {
        assert!(marks(STORED_RECORD, "", false, "a/b").is_fenced());
        assert!(!marks(STORED_RECORD, "", false, "a/c").is_fenced());
    }
}
