//! Compute's JSON, as far as it is read, and the field masks that ask for no more.
//!
//! Compute leaves out empty arrays, so an absent one cannot be refused. Each type therefore has a
//! required field, which keeps an unrelated JSON object from reading as "no disks".

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::id::Kind;

/// Something that a zone or region lists.
pub(crate) trait Item: DeserializeOwned + Send {
    const COLLECTION: &'static str;
    const FIELDS: &'static str;
    /// The `kind` of a page of them.
    const PAGE_KIND: &'static str;
    /// The list call's name in metrics and logs.
    const LIST: &'static str;

    /// What tells it from the other items of its list.
    fn key(&self) -> &str;
}

/// An item that has an ID of ours.
pub(crate) trait Named: Item {
    const KIND: Kind;
    /// The get call's name in metrics and logs.
    const GET: &'static str;
    /// The same for the list of all zones.
    const LIST_ALL: &'static str;

    fn self_link(&self) -> &str;
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Page<T> {
    pub(crate) kind: String,
    pub(crate) next_page_token: Option<String>,
    #[serde(default = "Vec::new")]
    pub(crate) items: Vec<T>,
    pub(crate) warning: Option<Problem>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Instance {
    pub(crate) id: String,
    pub(crate) self_link: String,
    pub(crate) status: String,
    #[serde(default)]
    pub(crate) disks: Vec<AttachedDisk>,
}

impl Item for Instance {
    const COLLECTION: &'static str = "instances";
    const FIELDS: &'static str = "id,selfLink,status,disks(source,deviceName,mode,boot,type)";
    const PAGE_KIND: &'static str = "compute#instanceList";
    const LIST: &'static str = "instances.list";

    fn key(&self) -> &str {
        &self.self_link
    }
}

impl Named for Instance {
    const KIND: Kind = Kind::Instance;
    const GET: &'static str = "instances.get";
    const LIST_ALL: &'static str = "instances.aggregatedList";

    fn self_link(&self) -> &str {
        &self.self_link
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AttachedDisk {
    /// A local SSD has none.
    pub(crate) source: Option<String>,
    pub(crate) device_name: Option<String>,
    pub(crate) mode: Option<String>,
    #[serde(default)]
    pub(crate) boot: bool,
    pub(crate) r#type: Option<String>,
}

impl AttachedDisk {
    pub(crate) fn is_local_ssd(&self) -> bool {
        self.r#type.as_deref() == Some("SCRATCH")
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Disk {
    pub(crate) self_link: String,
    pub(crate) status: String,
    pub(crate) r#type: Option<String>,
    pub(crate) access_mode: Option<String>,
    #[serde(default)]
    pub(crate) users: Vec<String>,
    #[serde(default)]
    pub(crate) replica_zones: Vec<String>,
}

impl Item for Disk {
    const COLLECTION: &'static str = "disks";
    const FIELDS: &'static str = "selfLink,status,type,accessMode,users,replicaZones";
    const PAGE_KIND: &'static str = "compute#diskList";
    const LIST: &'static str = "disks.list";

    fn key(&self) -> &str {
        &self.self_link
    }
}

impl Named for Disk {
    const KIND: Kind = Kind::Disk;
    const GET: &'static str = "disks.get";
    const LIST_ALL: &'static str = "disks.aggregatedList";

    fn self_link(&self) -> &str {
        &self.self_link
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Operation {
    pub(crate) name: String,
    pub(crate) status: String,
    pub(crate) operation_type: Option<String>,
    pub(crate) target_id: Option<String>,
    pub(crate) error: Option<OperationError>,
    pub(crate) http_error_status_code: Option<u16>,
}

impl Operation {
    /// Done says nothing about success.
    pub(crate) fn is_done(&self) -> bool {
        self.status == "DONE"
    }
}

impl Item for Operation {
    const COLLECTION: &'static str = "operations";
    const FIELDS: &'static str = "name,status,operationType,targetId,error,httpErrorStatusCode";
    const PAGE_KIND: &'static str = "compute#operationList";
    const LIST: &'static str = "zoneOperations.list";

    fn key(&self) -> &str {
        &self.name
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct OperationError {
    #[serde(default)]
    pub(crate) errors: Vec<Problem>,
}

/// An error inside an operation, or a warning on a page.
#[derive(Debug, Deserialize)]
pub(crate) struct Problem {
    pub(crate) code: Option<String>,
    pub(crate) message: Option<String>,
}

impl Problem {
    /// Whether it warns that a list leaves something out.
    pub(crate) fn is_partial(&self) -> bool {
        matches!(self.code.as_deref(), Some("UNREACHABLE" | "PARTIAL_SUCCESS"))
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Project {
    /// The project ID.
    pub(crate) name: String,
}

/// The body of a refusal.
#[derive(Debug, Deserialize)]
pub(crate) struct Envelope {
    pub(crate) error: Refusal,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) message: String,
    pub(crate) status: Option<String>,
    #[serde(default)]
    pub(crate) errors: Vec<Reason>,
    #[serde(default)]
    pub(crate) details: Vec<Reason>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Reason {
    pub(crate) reason: Option<String>,
}

/// The body of `attachDisk`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AttachRequest {
    pub(crate) source: String,
    pub(crate) device_name: String,
    pub(crate) mode: &'static str,
    pub(crate) r#type: &'static str,
}
