//! One VM's properties.

use std::collections::BTreeMap;

use diskmoor_core::Result;
use diskmoor_io::text::excerpt;

use super::{Devices, Task};
use crate::{
    error::{NO_PERMISSION, unreadable},
    id::Uuid,
    soap::{Element, Object, Ref},
};

/// A VM. What was not asked for is unset.
#[derive(Debug)]
pub(crate) struct Vm {
    pub(crate) reference: Ref,
    /// Its name and reference, for messages.
    pub(crate) label: String,
    pub(crate) uuid: Option<Uuid>,
    pub(crate) instance_uuid: Option<Uuid>,
    pub(crate) connection: String,
    pub(crate) power: String,
    pub(crate) failing_over: bool,
    pub(crate) paused: bool,
    pub(crate) host: Option<Ref>,
    pub(crate) datastores: Vec<Ref>,
    pub(crate) recent_tasks: Vec<Ref>,
    /// Those of `recent_tasks` that could be read.
    pub(crate) tasks: Vec<Task>,
    pub(crate) devices: Option<Devices>,
    pub(crate) change_version: Option<String>,
    pub(crate) hardware_version: Option<u32>,
    pub(crate) shows_disk_uuids: Option<bool>,
    pub(crate) vmx_path: Option<String>,
    /// The key of the first disk in the boot order, if one is set.
    pub(crate) boot_key: Option<i32>,
}

impl Vm {
    pub(crate) const POWER: &[&str] = &[
        "name",
        "config.uuid",
        "config.instanceUuid",
        "runtime.connectionState",
        "runtime.powerState",
        "runtime.paused",
        "datastore",
        "recentTask",
    ];
    pub(crate) const FAILOVER: &str = "runtime.vmFailoverInProgress";
    pub(crate) const DISKS: &[&str] =
        &["config.hardware.device", "config.files.vmPathName", "config.bootOptions"];
    pub(crate) const CHANGE: &[&str] =
        &["config.changeVersion", "config.version", "config.flags", "runtime.host"];

    pub(crate) fn read(object: &Object<'_>) -> Result<Self> {
        let connection = object.text("runtime.connectionState");
        // A VM that is out of reach is expected to lack its configuration.
        let out_of_reach = connection.is_some_and(|state| state != "connected");
        match &object.fault {
            Some(fault) if fault.kind == NO_PERMISSION || !out_of_reach => {
                return Err(fault.error());
            }
            _ => {}
        }
        let boot_order = object.get("config.bootOptions").into_iter();
        let mut boot_disks = boot_order
            .flat_map(|options| options.children("bootOrder"))
            .filter(|device| device.subtype().is_some_and(|kind| kind.ends_with("DiskDevice")));
        let version = object.text("config.version").and_then(|text| text.strip_prefix("vmx-"));
        let uuid_flag = object.get("config.flags").and_then(|flags| flags.child("diskUuidEnabled"));
        Ok(Self {
            reference: object.reference.clone(),
            label: Self::label(object),
            uuid: Self::uuid(object),
            instance_uuid: object.text("config.instanceUuid").and_then(Uuid::parse),
            connection: excerpt(connection.ok_or_else(|| unreadable("a VM has no state"))?),
            power: excerpt(object.text("runtime.powerState").unwrap_or("unknown")),
            failing_over: object.flag(Self::FAILOVER)?.unwrap_or_default(),
            paused: object.flag("runtime.paused")?.unwrap_or_default(),
            host: object.get("runtime.host").map(Element::reference).transpose()?,
            datastores: object.references("datastore")?,
            recent_tasks: object.references("recentTask")?,
            tasks: Vec::new(),
            devices: Self::devices(object)?,
            change_version: object.text("config.changeVersion").map(str::to_owned),
            hardware_version: version.and_then(|number| number.parse().ok()),
            shows_disk_uuids: uuid_flag.map(Element::flag).transpose()?,
            vmx_path: object.text("config.files.vmPathName").map(str::to_owned),
            boot_key: boot_disks.next().map(|d| d.required("deviceKey")?.number()).transpose()?,
        })
    }

    /// Its custom attributes that have a value, by name.
    pub(crate) fn attributes(object: &Object<'_>) -> BTreeMap<String, String> {
        let all = |property| object.get(property).into_iter().flat_map(Element::elements);
        let attribute = |value: Element<'_>| {
            let key = value.text_of("key")?;
            let field = all("availableField").find(|field| field.text_of("key") == Some(key))?;
            let text = value.text_of("value").filter(|text| !text.is_empty())?;
            Some((field.text_of("name")?.to_owned(), text.to_owned()))
        };
        all("customValue").filter_map(attribute).collect()
    }

    pub(crate) fn label(object: &Object<'_>) -> String {
        let id = excerpt(&object.reference.id);
        object.text("name").map_or_else(|| id.clone(), |name| format!("{} ({id})", excerpt(name)))
    }

    /// The BIOS UUID. The summary can outlive the configuration.
    pub(crate) fn uuid(object: &Object<'_>) -> Option<Uuid> {
        object.text("config.uuid").or(object.text("summary.config.uuid")).and_then(Uuid::parse)
    }

    pub(crate) fn devices(object: &Object<'_>) -> Result<Option<Devices>> {
        object.get("config.hardware.device").map_or(Ok(None), Devices::read)
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.connection == "connected"
    }
}
