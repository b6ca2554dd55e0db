//! The properties of each kind of object.

use std::collections::BTreeSet;

use super::caller::Caller;
use super::fault::Fault;
use super::inventory::{self, DATACENTERS, DATASTORES, Datastore, Moref, ROOT_FOLDER, SITE_FOLDER};
use super::value::Value;
use super::{VsphereFront, attr, devices, tasks};
use crate::host::message::escape_xml;
use crate::model::{Instance, Power, World};

/// The inventory as one caller sees it.
pub(super) struct Reader<'a> {
    pub(super) front: &'a VsphereFront,
    pub(super) world: &'a World,
    pub(super) caller: &'a Caller,
}

impl Reader<'_> {
    pub(super) fn exists(&self, object: &Moref) -> bool {
        match object.kind.as_str() {
            "VirtualMachine" => inventory::vm_at(self.world, &object.id).is_some(),
            "Datastore" => Datastore::at(object).is_some(),
            "Datacenter" => inventory::datacenter_at(object).is_some(),
            "Task" => tasks::Task::at(self.world, &object.id).is_some(),
            "TaskManager" => object.id == "TaskManager",
            "ContainerView" => self.view(&object.id).is_some(),
            "ListView" => self.list(&object.id).is_some(),
            "Folder" => [ROOT_FOLDER, SITE_FOLDER.0].contains(&object.id.as_str()),
            _ => false,
        }
    }

    /// Why none of the object's properties can be read.
    pub(super) fn obstacle(&self, object: &Moref) -> Option<Fault> {
        let is_entity = matches!(&*object.kind, "VirtualMachine" | "Datastore" | "Datacenter");
        if !self.front.sessions.contains_key(&self.caller.cookie) {
            Some(Fault::not_authenticated())
        } else if (is_entity && self.sees_nothing())
            || inventory::vm_at(self.world, &object.id)
                .is_some_and(|vm| vm.attrs.has(attr::UNREADABLE))
        {
            Some(Fault::no_permission("System.Read"))
        } else {
            None
        }
    }

    pub(super) fn get(&self, object: &Moref, path: &str) -> Result<Value, Fault> {
        let value = match (object.kind.as_str(), path) {
            ("VirtualMachine", _) => {
                inventory::vm_at(self.world, &object.id).and_then(|vm| self.of_vm(vm, path))
            }
            ("Datastore", _) => Datastore::at(object).and_then(|it| self.of_datastore(it, path)),
            ("Datacenter", _) => {
                inventory::datacenter_at(object).and_then(|it| self.of_datacenter(it, path))
            }
            ("Task", _) => {
                tasks::Task::at(self.world, &object.id).and_then(|task| task.property(path))
            }
            ("TaskManager", "recentTask") => {
                Some(Value::Objects(self.front.recent_tasks(self.world)))
            }
            ("ContainerView", "view") => self.view(&object.id).map(|kinds| self.listed(kinds)),
            ("ListView", "view") => self.list(&object.id).map(|tasks| {
                Value::Objects(tasks.iter().filter(|task| self.exists(task)).cloned().collect())
            }),
            ("Folder", "name") if object.id == ROOT_FOLDER => Some(Value::text("Datacenters")),
            ("Folder", "name") => Some(Value::text(SITE_FOLDER.1)),
            ("Folder", "parent") if object.id == ROOT_FOLDER => Some(Value::Unset),
            ("Folder", "parent") => Some(Value::Object(Moref::new("Folder", ROOT_FOLDER))),
            _ => None,
        };
        value.ok_or_else(|| Fault::new("InvalidProperty", "").field("name", path))
    }

    fn sees_nothing(&self) -> bool {
        attr::lists(self.world, attr::MISSING_PRIVILEGES, "System.Read")
    }

    fn view(&self, id: &str) -> Option<&Vec<String>> {
        self.front.sessions.get(&self.caller.cookie)?.views.get(id)
    }

    fn list(&self, id: &str) -> Option<&BTreeSet<Moref>> {
        self.front.sessions.get(&self.caller.cookie)?.lists.get(id)
    }

    fn listed(&self, kinds: &[String]) -> Value {
        let mut objects = Vec::new();
        for kind in kinds.iter().filter(|_| !self.sees_nothing()) {
            match kind.as_str() {
                "VirtualMachine" => objects.extend(self.world.instances("", "").map(Moref::vm)),
                "Datacenter" => objects.extend(DATACENTERS.map(Moref::datacenter)),
                "Datastore" => objects.extend(self.datastores().map(Datastore::moref)),
                _ => {}
            }
        }
        Value::Objects(objects)
    }

    fn datastores(&self) -> impl Iterator<Item = &'static Datastore> {
        DATASTORES
            .iter()
            .filter(|each| self.world.attrs.get(attr::HIDDEN_DATASTORE) != Some(each.name))
    }

    fn of_datacenter(&self, name: &str, path: &str) -> Option<Value> {
        let own = self.datastores().filter(|each| each.datacenter == name);
        match path {
            "name" => Some(Value::text(name)),
            "parent" => {
                let folder = if name == DATACENTERS[0] { ROOT_FOLDER } else { SITE_FOLDER.0 };
                Some(Value::Object(Moref::new("Folder", folder)))
            }
            "datastore" => Some(Value::Objects(own.map(Datastore::moref).collect())),
            _ => None,
        }
    }

    fn of_datastore(&self, datastore: &Datastore, path: &str) -> Option<Value> {
        Some(match path {
            "name" => Value::text(datastore.name),
            "summary.url" => Value::text(datastore.url),
            "summary.type" => Value::text(datastore.kind),
            "host" => Value::Typed(
                "ArrayOfDatastoreHostMount",
                format!(
                    "<DatastoreHostMount xsi:type=\"DatastoreHostMount\">{}<mountInfo>\
                     <accessMode>readWrite</accessMode><mounted>true</mounted>\
                     <accessible>true</accessible></mountInfo></DatastoreHostMount>",
                    Moref::host(datastore.datacenter).xml("key")
                ),
            ),
            "vm" => {
                let tenants = self.world.instances("", "").filter(|vm| self.uses(vm, datastore));
                Value::Objects(tenants.map(Moref::vm).collect())
            }
            _ => return None,
        })
    }

    fn uses(&self, vm: &Instance, datastore: &Datastore) -> bool {
        let has_disk_there = || {
            let mut disks = devices::shown_disks(self.world, vm);
            disks.any(|(_, disk)| {
                Datastore::of(&vm.zone, inventory::file_of(disk)) == Some(datastore)
            })
        };
        vm.zone == datastore.datacenter
            && (inventory::usual_datastore(&vm.zone) == datastore || has_disk_there())
    }

    fn of_vm(&self, vm: &Instance, path: &str) -> Option<Value> {
        Some(match path {
            "name" => Value::text(&inventory::vm_name(vm)),
            "runtime.connectionState" => {
                Value::Typed("VirtualMachineConnectionState", escape_xml(inventory::connection(vm)))
            }
            "runtime.powerState" => {
                Value::Typed("VirtualMachinePowerState", inventory::power_state(vm).into())
            }
            "runtime.paused" => {
                Value::flag(vm.power == Power::Suspended && vm.attrs.has(attr::PAUSED))
            }
            "runtime.vmFailoverInProgress" if self.caller.version >= "7.0.2.0" => {
                Value::flag(vm.attrs.has(attr::FAILING_OVER))
            }
            "summary.config.template" => Value::flag(false),
            "customValue" => Value::Typed(
                "ArrayOfCustomFieldValue",
                custom(vm, "CustomFieldValue", "CustomFieldStringValue", |_, value| {
                    format!("<value>{}</value>", escape_xml(value))
                }),
            ),
            "availableField" => Value::Typed(
                "ArrayOfCustomFieldDef",
                custom(vm, "CustomFieldDef", "CustomFieldDef", |name, _| {
                    format!("<name>{}</name><type>string</type>", escape_xml(name))
                }),
            ),
            "runtime.host" => Value::Object(Moref::host(&vm.zone)),
            "datastore" => Value::Objects(
                self.datastores().filter(|it| self.uses(vm, it)).map(Datastore::moref).collect(),
            ),
            "recentTask" => Value::Objects(self.front.recent_tasks_on(self.world, vm)),
            _ => {
                let value = self.of_config(vm, path)?;
                if inventory::has_config(vm) { value } else { Value::Unset }
            }
        })
    }

    fn of_config(&self, vm: &Instance, path: &str) -> Option<Value> {
        Some(match path {
            "config.uuid" | "summary.config.uuid" => Value::text(inventory::bios_uuid(vm)),
            "config.instanceUuid" => Value::text(&inventory::instance_uuid(vm)),
            "config.changeVersion" => Value::text(&devices::change_version(self.world, vm)),
            "config.version" => Value::text(&format!("vmx-{}", devices::hardware_version(vm))),
            "config.files.vmPathName" => {
                let (datastore, name) =
                    (inventory::usual_datastore(&vm.zone).name, inventory::vm_name(vm));
                Value::text(&format!("[{datastore}] {name}/{name}.vmx"))
            }
            "config.flags" => Value::Typed(
                "VirtualMachineFlagInfo",
                "<enableLogging>true</enableLogging><diskUuidEnabled>true</diskUuidEnabled>".into(),
            ),
            "config.bootOptions" => {
                let order = vm.attrs.get(attr::BOOT_KEY).map(|key| {
                    format!(
                        "<bootOrder xsi:type=\"VirtualMachineBootOptionsBootableCdromDevice\"></bootOrder>\
                         <bootOrder xsi:type=\"VirtualMachineBootOptionsBootableDiskDevice\">\
                         <deviceKey>{key}</deviceKey></bootOrder>"
                    )
                });
                let options = format!("<bootDelay>0</bootDelay>{}", order.unwrap_or_default());
                Value::Typed("VirtualMachineBootOptions", options)
            }
            "config.hardware.device" => {
                Value::Typed("ArrayOfVirtualDevice", devices::list(self.world, vm))
            }
            "layoutEx.file" if vm.attrs.has(attr::NO_LAYOUT) => Value::Unset,
            "layoutEx.file" => Value::Typed(
                "ArrayOfVirtualMachineFileLayoutExFileInfo",
                devices::files(self.world, vm),
            ),
            _ => return None,
        })
    }
}

/// One element for each of the VM's tags, which vCenter has as custom attributes with number keys.
fn custom(vm: &Instance, name: &str, kind: &str, rest: impl Fn(&str, &str) -> String) -> String {
    let element = |(key, (tag, value)): (u32, _)| {
        format!("<{name} xsi:type=\"{kind}\"><key>{key}</key>{}</{name}>", rest(tag, value))
    };
    (101..).zip(vm.attrs.tags()).map(element).collect()
}
