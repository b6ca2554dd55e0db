//! What is known of a Node's machine, and whether the cloud's word about it can be believed.

use diskmoor_core::{InstanceId, Scope};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{clouds::covers, wire::Node};

/// The annotation that holds an [`Identity`].
pub(crate) const IDENTITY: &str = "diskmoor.io/instance";
const VERSION: u32 = 1;

/// An instance that the cloud once showed under this Node's name for it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Identity {
    version: u32,
    /// The provider's name.
    #[serde(default)]
    cloud: String,
    /// The ID as the Node spells it.
    #[serde(default)]
    pub(crate) id: String,
    /// The canonical ID.
    pub(crate) instance: String,
    /// The Node's [fingerprint](crate::machine_ids::MachineIds::fingerprint) when the instance was seen.
    #[serde(default)]
    pub(crate) machine: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    account: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    region: Option<String>,
    /// It stays until the instance is seen running while the Node's Lease moves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mismatch: Option<Mismatch>,
}

/// Evidence that a Node is not the instance that it names.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub(crate) enum Mismatch {
    /// The Lease was renewed twice after the cloud said stopped or gone.
    RenewedWhileOff,
    CsiNodeId {
        other: String,
    },
    SystemUuid,
    /// One of the Node's volumes is attached to an instance that no Node names.
    DiskHolder {
        other: String,
    },
}

/// The annotation has a format that this release does not know.
#[derive(Debug)]
pub(crate) struct Unreadable;

impl Identity {
    pub(crate) fn new(cloud: &str, instance: &InstanceId) -> Self {
        Self {
            version: VERSION,
            cloud: cloud.to_owned(),
            id: String::new(),
            instance: instance.to_string(),
            machine: String::new(),
            account: None,
            region: None,
            mismatch: None,
        }
    }

    /// The identity that is stored on `node`.
    pub(crate) fn of(node: &Node) -> Result<Option<Self>, Unreadable> {
        let Some(text) = node.metadata.annotations.get(IDENTITY) else { return Ok(None) };
        let identity = serde_json::from_str::<Self>(text).ok();
        identity.filter(|identity| identity.version == VERSION).map(Some).ok_or(Unreadable)
    }

    pub(crate) fn annotation(&self) -> String {
        json!(self).to_string()
    }

    pub(crate) fn is_of(&self, instance: &InstanceId) -> bool {
        self.instance == instance.as_str()
    }

    pub(crate) fn is_of_same(&self, other: &Self) -> bool {
        self.instance == other.instance
    }

    /// Notes where the instance was seen.
    pub(crate) fn set_scope(&mut self, scope: &Scope) {
        (self.account, self.region) = (scope.account.clone(), scope.region.clone());
    }

    /// Whether "gone" from `scope` is about this instance. Other credentials would say the same of
    /// an instance that runs. `None` stands for a provider that could not tell its scope.
    pub(crate) fn was_seen_in(&self, cloud: &str, scope: Option<&Scope>) -> bool {
        let agree = |then: &Option<String>, now: &Option<String>| match (then, now) {
            (Some(then), Some(now)) => then.eq_ignore_ascii_case(now),
            _ => true,
        };
        match scope {
            _ if !self.cloud.split('+').any(|then| covers(cloud, then)) => false,
            Some(now) => agree(&self.account, &now.account) && agree(&self.region, &now.region),
            None => self.account.is_none(),
        }
    }

    /// The evidence against a Node that now has this fingerprint.
    pub(crate) fn mismatch_with(&self, fingerprint: &str) -> Option<Mismatch> {
        let changed =
            !self.machine.is_empty() && !fingerprint.is_empty() && self.machine != fingerprint;
        self.mismatch.clone().or(changed.then_some(Mismatch::SystemUuid))
    }
}

impl Mismatch {
    /// The cure for every mismatch.
    pub(crate) const CURE: &str = "If another machine took this Node over, delete the Node and restart its kubelet, or name the right instance in the annotation diskmoor.io/instance-id";

    /// The evidence, as a clause about the Node.
    pub(crate) fn explain(&self) -> String {
        match self {
            Self::RenewedWhileOff => {
                "its kubelet kept renewing its Lease after the cloud said that its instance was off"
                    .to_owned()
            }
            Self::CsiNodeId { other } => format!("its CSI node ID names another instance, {other}"),
            Self::SystemUuid => {
                "its systemUUID changed, and its instance has not been seen running since"
                    .to_owned()
            }
            Self::DiskHolder { other } => {
                format!("one of its volumes is attached to another instance, {other}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"{"version":1,"cloud":"aws","id":"aws:///i-1","instance":"i-1","machine":"u","account":"7","region":"r","mismatch":{"reason":"csi_node_id","other":"i-2"}}"#;

    fn read(text: &str) -> Result<Option<Identity>, Unreadable> {
        let mut node = Node::default();
        node.metadata.annotations.insert(IDENTITY.into(), text.into());
        Identity::of(&node)
    }

    #[test]
    fn version_1_is_read_whole_and_no_other_is_read() {
        let identity = read(STORED).unwrap().unwrap();
        assert_eq!(identity.mismatch, Some(Mismatch::CsiNodeId { other: "i-2".into() }));
        let value = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(value(&identity.annotation()), value(STORED));
        assert!(read(&STORED.replace(":1,", ":2,")).is_err() && read("i-1").is_err());
    }

    #[test]
    fn gone_counts_only_from_the_account_and_region_that_showed_the_instance() {
        let identity = read(STORED).unwrap().unwrap();
        let counts = |account: &str, region: &str| {
            let mut scope = Scope::default();
            (scope.account, scope.region) = (Some(account.into()), Some(region.into()));
            identity.was_seen_in("aws", Some(&scope))
        };
        assert_eq!([counts("7", "r"), counts("8", "r"), counts("7", "s")], [true, false, false]);
        assert!(!identity.was_seen_in("aws", None));
        assert!(!identity.was_seen_in("gce", Some(&Scope::default())));
    }
}
