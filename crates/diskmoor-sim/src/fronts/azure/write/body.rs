//! The bodies of writes. The action's takes no member that Azure's API description lacks.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::super::attr;
use super::super::refuse::{self, Refusal};
use crate::host::message::Request;
use crate::model::Link;

pub(super) fn read<T: DeserializeOwned>(request: &Request) -> Result<T, Refusal> {
    if !request.header("content-type").is_some_and(|kind| kind.starts_with("application/json")) {
        let message = "The content media type is not supported. Only 'application/json' is.";
        return Err(Refusal::new(415, "UnsupportedMediaType", message));
    }
    serde_json::from_slice(&request.body)
        .map_err(|error| refuse::bad_request(format!("The request content is invalid: {error}")))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Action {
    #[serde(default)]
    pub(super) data_disks_to_attach: Vec<ToAttach>,
    #[serde(default)]
    pub(super) data_disks_to_detach: Vec<ToDetach>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ToAttach {
    pub(super) disk_id: String,
    #[serde(rename = "diskEncryptionSet")]
    _encryption: Option<Map<String, Value>>,
    #[serde(flatten)]
    pub(super) settings: Settings,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ToDetach {
    pub(super) disk_id: String,
    pub(super) detach_option: Option<DetachOption>,
}

#[derive(Deserialize)]
pub(super) enum DetachOption {
    ForceDetach,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settings {
    pub(super) lun: Option<i64>,
    pub(super) caching: Option<Caching>,
    delete_option: Option<DeleteOption>,
    write_accelerator_enabled: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(super) enum Caching {
    None,
    ReadOnly,
    ReadWrite,
}

#[derive(PartialEq, Deserialize)]
enum DeleteOption {
    Delete,
    Detach,
}

impl Settings {
    /// What is left out goes back to its default.
    pub(super) fn apply_to(&self, link: &mut Link) {
        link.attrs.set(attr::CACHING, format!("{:?}", self.caching.unwrap_or(Caching::None)));
        link.delete_with_instance = self.delete_option == Some(DeleteOption::Delete);
        match self.write_accelerator_enabled {
            Some(true) => link.attrs.set(attr::WRITE_ACCELERATOR, ""),
            _ => link.attrs.remove(attr::WRITE_ACCELERATOR),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Update {
    pub(super) location: Option<String>,
    properties: Option<Properties>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    storage_profile: Option<StorageProfile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StorageProfile {
    data_disks: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub(super) create_option: String,
    pub(super) managed_disk: Option<ManagedDisk>,
    pub(super) vhd: Option<Value>,
    pub(super) to_be_detached: Option<bool>,
    pub(super) detach_option: Option<DetachOption>,
    #[serde(flatten)]
    pub(super) settings: Settings,
}

#[derive(Deserialize)]
pub(super) struct ManagedDisk {
    pub(super) id: String,
}

impl Update {
    /// `None` leaves the list as it is; an empty list detaches everything.
    pub(super) fn data_disks(&self) -> Option<&[Entry]> {
        self.properties.as_ref()?.storage_profile.as_ref()?.data_disks.as_deref()
    }
}
