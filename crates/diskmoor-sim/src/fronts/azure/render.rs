//! VMs and disks as Resource Manager shows them.

use serde_json::{Value, json};

use super::ids::set_id;
use super::{LOCATION, attr};
use crate::host::message::Response;
use crate::model::{Attrs, Disk, Instance, Link, Phase, Power, World};

/// The data disks of the usual size, `Standard_D16s_v3`.
pub(super) const USUAL_LIMIT: usize = 32;
const CREATED: &str = "2026-01-05T09:30:00.1234567+00:00";

pub(super) fn json(body: &Value) -> Response {
    Response::new(200, "application/json; charset=utf-8", body.to_string())
}

/// The last segment of an ID.
pub(super) fn name_in(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or_default()
}

fn group_in(id: &str) -> &str {
    id.split('/').nth(4).unwrap_or_default()
}

/// `id` with its group in upper case.
fn shouted(id: &str) -> String {
    let group = group_in(id);
    id.replacen(&format!("Groups/{group}/"), &format!("Groups/{}/", group.to_uppercase()), 1)
}

/// The set of a Uniform member.
fn uniform_set(id: &str) -> Option<&str> {
    id.split_once("/virtualMachineScaleSets/")?.1.split('/').next()
}

pub(super) fn is_uniform(id: &str) -> bool {
    uniform_set(id).is_some()
}

/// A Uniform member is called `{set}_{number}`.
pub(super) fn vm_name(id: &str) -> String {
    uniform_set(id).map_or(name_in(id).to_owned(), |set| format!("{set}_{}", name_in(id)))
}

pub(super) fn etag(world: &World, vm: &Instance) -> Option<String> {
    (!world.attrs.has(attr::NO_ETAGS)).then(|| format!("\"{}\"", vm.version))
}

pub(super) fn provisioning<'a>(world: &World, vm: &'a Instance) -> &'a str {
    match vm.attrs.get(attr::PROVISIONING) {
        Some("Deleting") => "Deleting",
        _ if world.unfinished_on(&vm.id).next().is_some() => "Updating",
        _ if vm.attrs.has(attr::AWAITS_AGENT) || is_being_allocated(vm) => "Updating",
        Some(state) => state,
        None if vm.attrs.has(attr::LAST_WRITE_FAILED) => "Failed",
        None => "Succeeded",
    }
}

fn is_being_allocated(vm: &Instance) -> bool {
    vm.power == Power::Starting && vm.attrs.has(attr::FROM_DEALLOCATED)
}

pub(super) fn vm_response(world: &World, instance: &Instance, with_view: bool) -> Response {
    let response = json(&vm(world, instance, with_view));
    etag(world, instance).iter().fold(response, |response, etag| response.header("etag", etag))
}

/// What every form of a VM has.
pub(super) fn vm_outline(vm: &Instance) -> Value {
    let kind = if is_uniform(&vm.id) { "virtualMachineScaleSets/" } else { "" };
    json!({
        "name": vm_name(&vm.id),
        "id": shouted(&vm.id),
        "type": format!("Microsoft.Compute/{kind}virtualMachines"),
        "location": LOCATION,
        "zones": [vm.zone],
        "properties": {"vmId": unique_id(vm), "timeCreated": CREATED},
    })
}

pub(super) fn vm(world: &World, vm: &Instance, with_view: bool) -> Value {
    let size = match vm.attach_limit.unwrap_or(USUAL_LIMIT) {
        limit @ (4 | 8 | 16 | 32) => format!("Standard_D{}s_v3", limit / 2),
        limit => format!("Simulated_{limit}_Disks"),
    };
    let mut body = vm_outline(vm);
    set_tags(&mut body, &vm.attrs);
    if let Some(etag) = etag(world, vm) {
        body["etag"] = etag.into();
    }
    if is_uniform(&vm.id) {
        body["instanceId"] = name_in(&vm.id).into();
        body["sku"] = json!({"name": size, "tier": "Standard"});
        body["properties"]["latestModelApplied"] = true.into();
    } else if let Some(set) = vm.attrs.get(attr::SCALE_SET) {
        body["properties"]["virtualMachineScaleSet"] = json!({"id": set_id(group_in(&vm.id), set)});
    }
    let properties = &mut body["properties"];
    properties["hardwareProfile"] = json!({"vmSize": size});
    properties["provisioningState"] = provisioning(world, vm).into();
    properties["storageProfile"] = storage_profile(world, vm);
    properties["osProfile"] =
        json!({"computerName": vm.attrs.get(attr::COMPUTER_NAME), "adminUsername": "azureuser"});
    if with_view {
        properties["instanceView"] = instance_view(world, vm);
    }
    body
}

pub(super) fn storage_profile(world: &World, vm: &Instance) -> Value {
    let mut data_disks = Vec::new();
    let mut profile = json!({"diskControllerType": "SCSI"});
    for link in &vm.links {
        let disk = world.disk(&link.disk);
        let mut entry = json!({
            "name": name_in(&link.disk),
            "createOption": "Attach",
            "caching": link.attrs.get(attr::CACHING).unwrap_or("None"),
            "managedDisk": {"storageAccountType": disk.map(sku), "id": shouted(&link.disk)},
            "deleteOption": if link.delete_with_instance { "Delete" } else { "Detach" },
            "diskSizeGB": disk.map(size_gib),
        });
        if link.boot {
            entry["osType"] = "Linux".into();
            entry["createOption"] = "FromImage".into();
            entry["caching"] = "ReadWrite".into();
            if vm.attrs.has(attr::EPHEMERAL) {
                entry["diffDiskSettings"] = json!({"option": "Local", "placement": "CacheDisk"});
            }
            profile["osDisk"] = entry;
            continue;
        }
        entry["lun"] = link.slot.parse::<u32>().unwrap_or_default().into();
        entry["writeAcceleratorEnabled"] = link.attrs.has(attr::WRITE_ACCELERATOR).into();
        entry["toBeDetached"] = (link.phase == Phase::Detaching).into();
        if link.phase == Phase::Detaching && link.attrs.has(attr::FORCED) {
            entry["detachOption"] = "ForceDetach".into();
        }
        data_disks.push(entry);
    }
    if let Some(lun) = unmanaged_lun(vm) {
        let vhd = json!({"uri": "https://sim.blob.core.windows.net/vhds/unmanaged.vhd"});
        data_disks
            .push(json!({"lun": lun, "name": "unmanaged", "createOption": "Attach", "vhd": vhd}));
    }
    profile["dataDisks"] = data_disks.into();
    profile
}

pub(super) fn unmanaged_lun(vm: &Instance) -> Option<u32> {
    vm.attrs.get(attr::UNMANAGED_LUN)?.parse().ok()
}

fn set_tags(body: &mut Value, attrs: &Attrs) {
    let tags = attrs.tags();
    if !tags.is_empty() {
        body["tags"] = json!(tags);
    }
}

fn status(code: &str) -> Value {
    let level = if code.contains("/failed") { "Error" } else { "Info" };
    json!({"code": code, "level": level, "displayStatus": name_in(code)})
}

pub(super) fn instance_view(world: &World, vm: &Instance) -> Value {
    let mut statuses = vec![match provisioning(world, vm) {
        "Failed" => {
            let code = vm.attrs.get(attr::LAST_WRITE_FAILED).unwrap_or("InternalExecutionError");
            let mut failed = status(&format!("ProvisioningState/failed/{code}"));
            failed["message"] = vm.attrs.get(attr::FAILURE_MESSAGE).unwrap_or_default().into();
            failed
        }
        state => status(&format!("ProvisioningState/{}", state.to_lowercase())),
    }];
    let power: &[_] = match vm.power {
        Power::Running => &["PowerState/running"],
        Power::Starting if is_being_allocated(vm) => &["PowerState/stopped"],
        Power::Starting => &["PowerState/starting"],
        Power::Stopping if vm.attrs.has(attr::ALLOCATED) => &["PowerState/stopping"],
        Power::Stopping => &["PowerState/deallocating"],
        Power::Stopped if vm.attrs.has(attr::ALLOCATED) => &["PowerState/stopped"],
        Power::Stopped => &["PowerState/deallocated"],
        Power::Suspended => &["PowerState/deallocated", "HibernationState/Hibernated"],
        Power::HostLost => &[],
    };
    statuses.extend(power.iter().copied().map(status));
    let disk_view = |link: &Link| {
        let state = match (link.phase, link.operation) {
            (Phase::Attached, _) => "succeeded",
            (_, Some(_)) => "updating",
            (_, None) => "failed/InternalDiskManagementError",
        };
        let state =
            Some(vm.attrs.get(attr::DISK_STATUS).unwrap_or(state)).filter(|s| *s != "none")?;
        Some(
            json!({"name": name_in(&link.disk), "statuses": [status(&format!("ProvisioningState/{state}"))]}),
        )
    };
    let disks: Vec<_> = vm.links.iter().filter_map(|link| disk_view(link)).collect();
    let host_name = vm.attrs.get(attr::HOST_NAME).or(vm.attrs.get(attr::COMPUTER_NAME));
    json!({"computerName": host_name, "disks": disks, "statuses": statuses})
}

pub(super) fn sku(disk: &Disk) -> &str {
    disk.attrs.get(attr::SKU).unwrap_or("Premium_LRS")
}

pub(super) fn size_gib(disk: &Disk) -> u32 {
    disk.attrs.get(attr::SIZE_GIB).and_then(|size| size.parse().ok()).unwrap_or(32)
}

pub(super) fn max_shares(disk: &Disk) -> usize {
    let given = disk.attrs.get(attr::MAX_SHARES).and_then(|shares| shares.parse().ok());
    if disk.shareable { given.unwrap_or(5) } else { 1 }
}

pub(super) fn disk(world: &World, disk: &Disk) -> Value {
    // The state lags behind `managedBy` during an attach.
    let holding = disk.links.iter().find(|link| link.phase != Phase::Attaching);
    let state = match holding.map(|link| world.instance(&link.instance)) {
        None => "Unattached",
        Some(Some(vm)) if vm.power == Power::Suspended => "Frozen",
        Some(Some(vm)) if vm.power == Power::Stopped && !vm.attrs.has(attr::ALLOCATED) => {
            "Reserved"
        }
        Some(_) => "Attached",
    };
    let mut body = json!({
        "name": name_in(&disk.id),
        "id": shouted(&disk.id),
        "type": "Microsoft.Compute/disks",
        "location": LOCATION,
        "sku": {"name": sku(disk)},
        "properties": {
            "creationData": {"createOption": "Empty"},
            "diskSizeGB": size_gib(disk),
            "timeCreated": CREATED,
            "provisioningState": "Succeeded",
            "diskState": disk.attrs.get(attr::STATE).unwrap_or(state),
            "uniqueId": uuid_of(Some(&disk.id)),
        },
    });
    let holder = |id: &str| format!("{}{}", &id[..id.len() - name_in(id).len()], vm_name(id));
    let holders: Vec<_> = disk.links.iter().map(|link| holder(&link.instance)).collect();
    if let Some(first) = holders.first() {
        body["managedBy"] = first.as_str().into();
    }
    if disk.shareable {
        body["properties"]["maxShares"] = max_shares(disk).into();
        if !holders.is_empty() {
            body["managedByExtended"] = holders.into();
        }
    }
    if !disk.zone.is_empty() {
        body["zones"] = json!([disk.zone]);
    }
    set_tags(&mut body, &disk.attrs);
    body
}

/// A VM that is made again under the same name gets another.
fn unique_id(vm: &Instance) -> String {
    let name = vm.attrs.get(attr::COMPUTER_NAME).unwrap_or_default();
    uuid_of(Some(&format!("{name}{}", "'".repeat(vm.generation as usize))))
}

/// The same UUID for the same text in every run.
fn uuid_of(text: Option<&str>) -> String {
    let bytes = text.unwrap_or_default().bytes();
    let seed = bytes.fold(0_u64, |seed, byte| seed.wrapping_mul(257).wrapping_add(byte.into()));
    uuid::Uuid::from_u128(fastrand::Rng::with_seed(seed).u128(..)).to_string()
}
