//! The parts of Nova's and Cinder's answers that matter here.
//!
//! A field whose absence could read as "detached" has no default.

use std::collections::BTreeMap;

use diskmoor_core::{DiskId, InstanceId};
use serde::{Deserialize, Deserializer, de::Error as _, de::IgnoredAny};

use crate::id;

/// A value can be null.
pub(crate) type Metadata = BTreeMap<String, Option<String>>;

#[derive(Debug, Deserialize)]
pub(crate) struct OneServer {
    pub(crate) server: Server,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Server {
    #[serde(deserialize_with = "uuid")]
    pub(crate) id: InstanceId,
    pub(crate) status: String,
    #[serde(rename = "OS-EXT-STS:task_state")]
    pub(crate) task: Option<String>,
    #[serde(rename = "OS-EXT-STS:power_state")]
    pub(crate) power_state: Option<i64>,
    #[serde(rename = "OS-EXT-AZ:availability_zone")]
    pub(crate) zone: Option<String>,
    /// Shown only where the operator's policy allows it.
    pub(crate) host_status: Option<String>,
    pub(crate) locked: Option<bool>,
    pub(crate) name: Option<String>,
    pub(crate) metadata: Option<Metadata>,
    pub(crate) image: Option<Image>,
    /// Absent while the server's cell is unreachable.
    #[serde(rename = "os-extended-volumes:volumes_attached")]
    pub(crate) volumes: Option<Vec<ServerVolume>>,
}

/// A server that boots from a volume has an empty string for its image.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub(crate) enum Image {
    Text(String),
    Object(IgnoredAny),
}

#[derive(Debug, Deserialize)]
pub(crate) struct ServerVolume {
    #[serde(deserialize_with = "uuid")]
    pub(crate) id: DiskId,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Mappings {
    #[serde(rename = "volumeAttachments")]
    pub(crate) mappings: Vec<Mapping>,
}

/// Nova's record of a volume on a server.
#[derive(Debug, Deserialize)]
pub(crate) struct Mapping {
    #[serde(rename = "volumeId", deserialize_with = "uuid")]
    pub(crate) volume: DiskId,
    pub(crate) device: Option<String>,
}

/// A server in the short list.
#[derive(Debug, Deserialize)]
pub(crate) struct Named {
    #[serde(deserialize_with = "uuid")]
    pub(crate) id: InstanceId,
    pub(crate) name: Option<String>,
}

/// A server's history. It matters only that Nova has one.
#[derive(Debug, Deserialize)]
pub(crate) struct History {
    #[serde(rename = "instanceActions")]
    _actions: Vec<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct OneAction {
    #[serde(rename = "instanceAction")]
    pub(crate) action: Action,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Action {
    /// Set only if the action failed.
    pub(crate) message: Option<String>,
    #[serde(default)]
    pub(crate) events: Vec<Event>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Event {
    pub(crate) event: String,
    pub(crate) result: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct OneVolume {
    pub(crate) volume: Volume,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Volume {
    #[serde(deserialize_with = "uuid")]
    pub(crate) id: DiskId,
    pub(crate) status: String,
    pub(crate) availability_zone: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) metadata: Option<Metadata>,
    /// In GiB.
    pub(crate) size: Option<u64>,
    #[serde(default)]
    pub(crate) multiattach: bool,
    /// Completed attachments only.
    pub(crate) attachments: Vec<VolumeAttachment>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct VolumeAttachment {
    #[serde(deserialize_with = "uuid")]
    pub(crate) attachment_id: String,
    /// Null for a volume that a host holds directly.
    #[serde(deserialize_with = "nullable_uuid")]
    pub(crate) server_id: Option<InstanceId>,
    pub(crate) device: Option<String>,
}

/// One of Cinder's attachment records, complete or not.
#[derive(Debug, Deserialize)]
pub(crate) struct Record {
    #[serde(deserialize_with = "uuid")]
    pub(crate) id: String,
    pub(crate) status: String,
    #[serde(deserialize_with = "nullable_uuid")]
    pub(crate) instance: Option<InstanceId>,
    #[serde(deserialize_with = "uuid")]
    pub(crate) volume_id: DiskId,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Records {
    pub(crate) attachments: Vec<Record>,
}

/// A page of servers or of volumes.
#[derive(Debug, Deserialize)]
pub(crate) struct Page<T> {
    #[serde(rename = "servers", alias = "volumes")]
    pub(crate) items: Vec<T>,
    #[serde(rename = "servers_links", alias = "volumes_links", default)]
    links: Vec<PageLink>,
}

/// The address is left unread: the next page is asked for by marker, at the origin we know.
#[derive(Debug, Deserialize)]
struct PageLink {
    rel: String,
}

impl<T> Page<T> {
    pub(crate) fn has_next(&self) -> bool {
        self.links.iter().any(|link| link.rel == "next")
    }
}

fn uuid<'de, D: Deserializer<'de>, T: From<String>>(from: D) -> Result<T, D::Error> {
    nullable_uuid(from)?.ok_or_else(|| D::Error::custom("expected a UUID, not null"))
}

fn nullable_uuid<'de, D: Deserializer<'de>, T: From<String>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let Some(text) = Option::<String>::deserialize(from)? else { return Ok(None) };
    let id = id::canonical(&text).ok_or_else(|| D::Error::custom("expected a UUID"))?;
    Ok(Some(id.into()))
}
