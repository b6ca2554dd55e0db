//! What a Node says about which machine it is.

use std::collections::BTreeMap;

use crate::{clouds::cloud_of_driver, marks::TaintState, wire::Node};

/// A person sets this on a Node to name its instance. It replaces the `providerID`.
pub(crate) const INSTANCE_ANNOTATION: &str = "diskmoor.io/instance-id";
/// The kubelet copies each CSI driver's node ID here, so CSINodes need not be read.
const CSI_NODE_IDS: &str = "csi.volume.kubernetes.io/nodeid";

/// One CSI driver's ID for a Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CsiNodeId {
    pub(crate) id: String,
    /// `None` for a driver that is not an upstream disk driver.
    pub(crate) cloud: Option<&'static str>,
    /// The ID only repeats the Node's name, so there may be no instance behind it.
    pub(crate) is_node_name: bool,
}

impl CsiNodeId {
    /// Whether it is an instance's ID, whether or not that instance exists.
    pub(crate) fn is_certain(&self) -> bool {
        self.cloud.is_some() && !self.is_node_name
    }
}

/// Everything on a Node that points to a machine. When any of it changes, the cloud is asked again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct MachineIds {
    /// The instance in [`INSTANCE_ANNOTATION`].
    pub(crate) annotated: Option<String>,
    /// The Node's `providerID`, or the instance that a stand-in stands in for.
    pub(crate) provider_id: Option<String>,
    /// The IDs of upstream disk drivers come first.
    pub(crate) csi: Vec<CsiNodeId>,
    pub(crate) system_uuid: String,
    pub(crate) boot_id: String,
}

impl MachineIds {
    pub(crate) fn of(node: &Node) -> Self {
        let annotations = &node.metadata.annotations;
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let by_driver: BTreeMap<String, String> = annotations
            .get(CSI_NODE_IDS)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        let mut csi: Vec<_> = by_driver
            .into_iter()
            .map(|(driver, id)| CsiNodeId {
                cloud: cloud_of_driver(&driver),
                is_node_name: id.eq_ignore_ascii_case(&node.metadata.name),
                id,
            })
            // Longhorn, NFS and most other drivers repeat the Node's name, which says nothing.
            .filter(|csi| csi.cloud.is_some() || !csi.is_node_name)
            .collect();
        csi.sort_by_key(|csi| csi.cloud.is_none());
        Self {
            annotated: annotations.get(INSTANCE_ANNOTATION).and_then(|text| given(text)),
            provider_id: given(&node.spec.provider_id)
                .or_else(|| TaintState::of(node).record()?.stand_in_for.clone()),
            csi,
            system_uuid: node.status.node_info.system_uuid.to_lowercase(),
            boot_id: node.status.node_info.boot_id.clone(),
        }
    }

    /// The instance that the annotation or else the `providerID` names.
    pub(crate) fn stated(&self) -> Option<&str> {
        self.annotated.as_deref().or(self.provider_id.as_deref())
    }

    /// A value that changes when another machine takes the Node over. If the kubelet reports no
    /// `systemUUID`, every boot may be another machine's.
    pub(crate) fn fingerprint(&self) -> &str {
        if self.system_uuid.is_empty() { &self.boot_id } else { &self.system_uuid }
    }

    /// IDs from which a caller can work out the cloud. A disk driver's ID gets its cloud's scheme.
    pub(crate) fn cloud_hints(&self) -> impl Iterator<Item = String> {
        let csi = self.csi.iter().map(|csi| match csi.cloud {
            Some(cloud) => format!("{cloud}://{}", csi.id),
            None => csi.id.clone(),
        });
        self.stated().map(str::to_owned).into_iter().chain(csi)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ids_of(annotations: serde_json::Value, provider_id: &str) -> MachineIds {
        let metadata = json!({ "name": "a", "annotations": annotations });
        let node = json!({ "metadata": metadata, "spec": { "providerID": provider_id } });
        MachineIds::of(&serde_json::from_value(node).unwrap())
    }

    #[test]
    fn a_stand_in_names_the_deleted_nodes_instance_until_it_has_its_own() {
        let record =
            r#"{"version":1,"owner":"a/b","taintedAt":"t","evidence":"","standInFor":"old"}"#;
        let annotations = json!({ "diskmoor.io/failover": record });
        assert_eq!(ids_of(annotations.clone(), "").stated(), Some("old"));
        assert_eq!(ids_of(annotations, "new").stated(), Some("new"));
    }

    #[test]
    fn a_disk_driver_shows_the_cloud_and_a_repeated_node_name_does_not() {
        let ids = json!({ "a.example.com": "x", "cinder.csi.openstack.org": "42", "driver.longhorn.io": "a" });
        let found = ids_of(json!({ CSI_NODE_IDS: ids.to_string() }), "rke2://a");
        assert_eq!(found.cloud_hints().collect::<Vec<_>>(), ["rke2://a", "openstack://42", "x"]);
        assert_eq!(ids_of(json!({ CSI_NODE_IDS: "[" }), ""), MachineIds::default());
    }
}
