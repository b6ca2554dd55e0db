//! The few fields of Kubernetes objects that are read. The rest is skipped while parsing, which
//! keeps a list of thousands of Nodes small.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

pub(crate) const NODES: &str = "/api/v1/nodes";
pub(crate) const PODS: &str = "/api/v1/pods";
pub(crate) const NODE_LEASES: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/// Kubernetes keeps the Events of Nodes in the `default` namespace.
pub(crate) const NODE_EVENTS: &str = "/api/v1/namespaces/default/events";
pub(crate) const VOLUMES: &str = "/api/v1/persistentvolumes";
pub(crate) const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";

/// The time in whole seconds, as the API server stores it.
pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// The path of a core resource in a namespace.
pub(crate) fn namespaced(namespace: &str, resource: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/{resource}")
}

macro_rules! partial {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name {
            $($(#[$attribute])* pub(crate) $field: $kind,)*
        }
    )*};
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Object<Spec: Default, Status: Default = Unread> {
    pub(crate) metadata: Meta,
    pub(crate) spec: Spec,
    pub(crate) status: Status,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Page<T> {
    pub(crate) metadata: PageMeta,
    pub(crate) items: Vec<T>,
}

pub(crate) type Node = Object<NodeSpec, Conditions>;
pub(crate) type Lease = Object<LeaseSpec>;
pub(crate) type Pod = Object<PodSpec, Conditions>;
pub(crate) type Attachment = Object<AttachmentSpec, AttachmentStatus>;
pub(crate) type Claim = Object<ClaimSpec>;
/// A PersistentVolume, whose source is under one of many keys.
pub(crate) type Volume = Object<Value>;
pub(crate) type Driver = Object<DriverSpec>;

partial! {
    Unread {}
    PageMeta {
        resource_version: String,
        #[serde(rename = "continue")]
        next: String,
    }
    Meta {
        name: String,
        namespace: String,
        uid: String,
        resource_version: String,
        labels: BTreeMap<String, String>,
        annotations: BTreeMap<String, String>,
        creation_timestamp: Option<String>,
        deletion_timestamp: Option<String>,
        deletion_grace_period_seconds: Option<i64>,
    }
    NodeSpec {
        #[serde(rename = "providerID")]
        provider_id: String,
        /// Kept whole, since a patch writes the whole list back.
        taints: Vec<Value>,
    }
    Conditions {
        /// A pod's.
        phase: String,
        conditions: Vec<Condition>,
        node_info: NodeInfo,
        volumes_attached: Vec<AttachedVolume>,
    }
    AttachedVolume {
        name: String,
    }
    NodeInfo {
        kubelet_version: String,
        #[serde(rename = "systemUUID")]
        system_uuid: String,
        #[serde(rename = "bootID")]
        boot_id: String,
    }
    Condition {
        #[serde(rename = "type")]
        kind: String,
        status: String,
        reason: String,
    }
    LeaseSpec {
        holder_identity: String,
        lease_duration_seconds: u64,
        renew_time: Option<String>,
    }
    PodSpec {
        node_name: String,
        tolerations: Vec<Toleration>,
        volumes: Vec<PodVolume>,
    }
    Toleration {
        key: String,
        operator: String,
        value: String,
        effect: String,
        toleration_seconds: Option<i64>,
    }
    PodVolume {
        name: String,
        persistent_volume_claim: Option<ClaimSource>,
        ephemeral: Option<Unread>,
    }
    ClaimSource {
        claim_name: String,
    }
    ClaimSpec {
        volume_name: String,
    }
    DriverSpec {
        attach_required: Option<bool>,
    }
    AttachmentSpec {
        attacher: String,
        node_name: String,
        source: AttachmentSource,
    }
    AttachmentSource {
        persistent_volume_name: String,
    }
    AttachmentStatus {
        attached: bool,
        attach_error: Option<VolumeError>,
        detach_error: Option<VolumeError>,
    }
    Event {
        reason: String,
        message: String,
        last_timestamp: Option<String>,
    }
    Review {
        allowed: Option<bool>,
    }
    VolumeError {
        message: String,
    }
}

impl Meta {
    pub(crate) fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// `namespace/name`.
    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

impl Conditions {
    /// The condition of this kind, if it is true.
    pub(crate) fn holding(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|found| found.kind == kind && found.status == "True")
    }
}

impl Node {
    pub(crate) fn is_ready(&self) -> bool {
        self.status.holding("Ready").is_some()
    }

    /// The handles of the CSI volumes that Kubernetes has attached to it.
    pub(crate) fn volume_handles(&self) -> impl Iterator<Item = &str> {
        let volumes = self.status.volumes_attached.iter();
        volumes.filter_map(|volume| Some(volume.name.split_once('^')?.1))
    }
}

impl Attachment {
    /// The CSI node ID that it was made for. This is all that names a deleted Node's instance.
    pub(crate) fn node_id(&self) -> Option<&String> {
        self.metadata.annotations.get("csi.alpha.kubernetes.io/node-id")
    }
}

impl Pod {
    /// Whether it has yet to run, or has stopped being Ready.
    pub(crate) fn is_waiting(&self) -> bool {
        self.status.holding("Ready").is_none() && !self.has_ended()
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    /// The names of its PersistentVolumeClaims.
    pub(crate) fn claims(&self) -> impl Iterator<Item = String> {
        self.spec.volumes.iter().filter_map(|volume| match &volume.persistent_volume_claim {
            Some(source) => Some(source.claim_name.clone()),
            None => {
                volume.ephemeral.as_ref().map(|_| format!("{}-{}", self.metadata.name, volume.name))
            }
        })
    }
}
