//! The parts of Azure's answers that we read.
//!
//! The generated models have closed enums and required fields in parts that do not concern disks,
//! where one odd value would fail a whole page. These hold strings, and nothing else.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

/// A value can be null.
pub(crate) type Tags = BTreeMap<String, Option<String>>;

/// A standalone VM or a member of either kind of scale set.
#[derive(Debug, Deserialize)]
pub(crate) struct Vm {
    pub(crate) id: String,
    pub(crate) location: Option<String>,
    pub(crate) zones: Option<Vec<String>>,
    pub(crate) etag: Option<String>,
    pub(crate) tags: Option<Tags>,
    pub(crate) properties: VmProperties,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VmProperties {
    pub(crate) vm_id: Option<String>,
    pub(crate) provisioning_state: Option<String>,
    pub(crate) hardware_profile: Option<HardwareProfile>,
    pub(crate) storage_profile: Option<StorageProfile>,
    pub(crate) os_profile: Option<OsProfile>,
    pub(crate) instance_view: Option<InstanceView>,
    /// Set for a member of a Flexible scale set.
    pub(crate) virtual_machine_scale_set: Option<Reference>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HardwareProfile {
    pub(crate) vm_size: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OsProfile {
    pub(crate) computer_name: Option<String>,
    pub(crate) computer_name_prefix: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StorageProfile {
    pub(crate) os_disk: Option<OsDisk>,
    pub(crate) data_disks: Option<Vec<DataDisk>>,
    pub(crate) disk_controller_type: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OsDisk {
    pub(crate) name: Option<String>,
    pub(crate) managed_disk: Option<Reference>,
    pub(crate) vhd: Option<Value>,
    /// Set for an ephemeral OS disk.
    pub(crate) diff_disk_settings: Option<Value>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DataDisk {
    pub(crate) lun: u32,
    pub(crate) name: Option<String>,
    pub(crate) create_option: Option<String>,
    pub(crate) caching: Option<String>,
    #[serde(rename = "diskSizeGB")]
    pub(crate) disk_size_gb: Option<u64>,
    pub(crate) managed_disk: Option<ManagedDisk>,
    pub(crate) vhd: Option<Value>,
    pub(crate) to_be_detached: Option<bool>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Reference {
    pub(crate) id: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ManagedDisk {
    pub(crate) id: Option<String>,
    pub(crate) storage_account_type: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InstanceView {
    /// The host name that the guest reports.
    pub(crate) computer_name: Option<String>,
    pub(crate) statuses: Option<Vec<Status>>,
    pub(crate) disks: Option<Vec<DiskView>>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct DiskView {
    pub(crate) name: Option<String>,
    pub(crate) statuses: Option<Vec<Status>>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Status {
    pub(crate) code: Option<String>,
    pub(crate) message: Option<String>,
}

/// A VM's data disks with every field kept, so that writing the list back loses nothing.
#[derive(Debug, Deserialize)]
pub(crate) struct VerbatimVm {
    pub(crate) properties: VerbatimProperties,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VerbatimProperties {
    pub(crate) storage_profile: VerbatimStorage,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VerbatimStorage {
    pub(crate) data_disks: Vec<Map<String, Value>>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct ScaleSet {
    pub(crate) id: Option<String>,
    pub(crate) name: String,
    pub(crate) location: Option<String>,
    pub(crate) properties: ScaleSetProperties,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScaleSetProperties {
    pub(crate) orchestration_mode: Option<String>,
    pub(crate) virtual_machine_profile: Option<VmProfile>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VmProfile {
    pub(crate) os_profile: Option<OsProfile>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Disk {
    pub(crate) id: String,
    pub(crate) location: Option<String>,
    pub(crate) zones: Option<Vec<String>>,
    pub(crate) managed_by: Option<String>,
    pub(crate) managed_by_extended: Option<Vec<String>>,
    pub(crate) sku: Option<Sku>,
    pub(crate) tags: Option<Tags>,
    pub(crate) properties: DiskProperties,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Sku {
    pub(crate) name: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DiskProperties {
    pub(crate) disk_state: String,
    #[serde(rename = "diskSizeGB")]
    pub(crate) disk_size_gb: Option<u64>,
    pub(crate) max_shares: Option<usize>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Page<T> {
    pub(crate) value: Vec<T>,
    pub(crate) next_link: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct OperationStatus {
    pub(crate) name: Option<String>,
    pub(crate) status: String,
    pub(crate) error: Option<ErrorDetail>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct ErrorBody {
    pub(crate) error: ErrorDetail,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct ErrorDetail {
    pub(crate) code: Option<String>,
    pub(crate) message: Option<String>,
    pub(crate) target: Option<String>,
    pub(crate) details: Option<Vec<ErrorDetail>>,
}
