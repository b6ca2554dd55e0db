//! Resources as Compute writes them: 64-bit numbers are strings, and empty arrays are left out.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::ids::{
    OPERATION_STEM, REQUEST_ID, TARGET_ID, instance_number, is_regional, location_of, name_of,
    number, operation_name,
};
use super::{PROJECT, PROJECT_NUMBER, attr, create, power, refuse};
use crate::model::{
    Attrs, Change, Disk, Failure, Instance, Link, Operation, OperationState, Phase, Power, World,
};

const CREATED: &str = "2024-01-15T09:30:00.000-08:00";

/// Links name this host, whichever one was called.
pub(super) fn link(path: &str) -> String {
    format!("https://www.googleapis.com/compute/v1/{path}")
}

pub(super) fn set_unless_empty(object: &mut Value, key: &str, items: Vec<Value>) {
    if !items.is_empty() {
        object[key] = Value::Array(items);
    }
}

fn set_labels(object: &mut Value, attrs: &Attrs) {
    let labels = attrs.tags();
    if !labels.is_empty() {
        object["labels"] = json!(labels);
    }
}

fn is_listed(world: &World, link: &Link) -> bool {
    link.phase == Phase::Attached || !world.attrs.has(attr::HIDE_TRANSITIONS)
}

pub(super) fn project(id: &str) -> Value {
    let number = if id == PROJECT { PROJECT_NUMBER.to_owned() } else { number(id).to_string() };
    let self_link = link(&format!("projects/{id}"));
    json!({"kind": "compute#project", "id": number, "name": id, "selfLink": self_link})
}

pub(super) fn instance(world: &World, instance: &Instance) -> Value {
    let zone = link(location_of(&instance.id));
    let status = instance.attrs.get(attr::STATUS).unwrap_or(match instance.power {
        Power::Running => "RUNNING",
        Power::Starting => "STAGING",
        Power::Stopping => "STOPPING",
        Power::Stopped => "TERMINATED",
        Power::Suspended => "SUSPENDED",
        Power::HostLost => "REPAIRING",
    });
    let mut answer = json!({
        "kind": "compute#instance",
        "id": instance_number(instance).to_string(),
        "creationTimestamp": CREATED,
        "name": name_of(&instance.id),
        "machineType": format!("{zone}/machineTypes/n2-standard-8"),
        "status": status,
        "zone": zone,
        "metadata": {"kind": "compute#metadata", "fingerprint": "AAAAAAAAAAA="},
        "selfLink": link(&instance.id),
        "deletionProtection": false,
    });
    set_labels(&mut answer, &instance.attrs);
    if let Some(hostname) = instance.attrs.get(attr::HOSTNAME) {
        answer["hostname"] = json!(hostname);
    }
    let listed = instance.links.iter().filter(|link| is_listed(world, link));
    let mut disks: Vec<_> = listed.enumerate().map(|(at, link)| attached_disk(at, link)).collect();
    if instance.attrs.has(attr::LOCAL_SSD) {
        disks.push(json!({
            "kind": "compute#attachedDisk",
            "type": "SCRATCH",
            "mode": "READ_WRITE",
            "deviceName": "local-ssd-0",
            "index": disks.len(),
            "boot": false,
            "autoDelete": true,
            "interface": "NVME",
            "diskSizeGb": "375",
        }));
    }
    set_unless_empty(&mut answer, "disks", disks);
    answer
}

fn attached_disk(index: usize, held: &Link) -> Value {
    json!({
        "kind": "compute#attachedDisk",
        "type": "PERSISTENT",
        "mode": if held.read_only { "READ_ONLY" } else { "READ_WRITE" },
        "source": link(&held.disk),
        "deviceName": held.slot,
        "index": index,
        "boot": held.boot,
        "autoDelete": held.delete_with_instance,
        "interface": "SCSI",
        "diskSizeGb": "10",
    })
}

pub(super) fn disk(world: &World, disk: &Disk) -> Value {
    let location = link(location_of(&disk.id));
    let mut answer = json!({
        "kind": "compute#disk",
        "id": number(&disk.id).to_string(),
        "creationTimestamp": CREATED,
        "name": name_of(&disk.id),
        "sizeGb": "10",
        "status": disk.attrs.get(attr::STATUS).unwrap_or("READY"),
        "selfLink": link(&disk.id),
        "type": format!("{location}/diskTypes/{}", create::type_of(disk)),
    });
    set_labels(&mut answer, &disk.attrs);
    if is_regional(&disk.id) {
        let project = location_of(location_of(&disk.id));
        let zones = create::zones_of(disk).map(|zone| link(&format!("{project}/zones/{zone}")));
        answer["replicaZones"] = zones.collect();
        answer["region"] = json!(location);
    } else {
        answer["zone"] = json!(location);
    }
    if let Some(mode) = create::access_mode_of(disk) {
        answer["accessMode"] = json!(mode);
    }
    let users = disk.links.iter().filter(|held| is_listed(world, held));
    set_unless_empty(&mut answer, "users", users.map(|held| json!(link(&held.instance))).collect());
    answer
}

pub(super) fn operation_type(operation: &Operation) -> &str {
    operation.attrs.get(power::TYPE).unwrap_or(match operation.changes.first() {
        Some(Change::Attach(_)) => "attachDisk",
        _ => "detachDisk",
    })
}

/// The `start` of [`attr::START_PENDING`]. Its name sorts after those of the other operations.
pub(super) fn pending_start(instance: &Instance) -> (String, Value) {
    let (zone, target) = (location_of(&instance.id), instance_number(instance).to_string());
    let name = format!("{OPERATION_STEM}start-{target}");
    let answer = json!({
        "kind": "compute#operation",
        "name": name,
        "zone": link(zone),
        "operationType": "start",
        "targetLink": link(&instance.id),
        "targetId": target,
        "status": "PENDING",
        "selfLink": link(&format!("{zone}/operations/{name}")),
    });
    (name, answer)
}

/// An operation names its instance, and never its disk.
pub(super) fn operation(operation: &Operation) -> Value {
    let (zone, name) = (location_of(&operation.instance), operation_name(operation.id));
    let path = format!("{zone}/operations/{name}");
    let mut answer = json!({
        "kind": "compute#operation",
        "id": number(&path).to_string(),
        "name": name,
        "zone": link(zone),
        "operationType": operation_type(operation),
        "targetLink": link(&operation.instance),
        "targetId": number(&operation.instance).to_string(),
        "status": match operation.state {
            OperationState::Queued => "PENDING",
            OperationState::Running => "RUNNING",
            OperationState::Succeeded | OperationState::Failed(_) => "DONE",
        },
        "user": "user@example.com",
        "progress": if operation.is_finished() { 100 } else { 0 },
        "insertTime": timestamp(operation.accepted_at),
        "selfLink": link(&path),
    });
    if let Some(id) = operation.attrs.get(TARGET_ID) {
        answer["targetId"] = json!(id);
    }
    if let Some(id) = operation.attrs.get(REQUEST_ID) {
        answer["clientOperationId"] = json!(id);
    }
    if let Some(end) = operation.finished_at {
        answer["endTime"] = json!(timestamp(end));
    }
    if let OperationState::Failed(failure) = &operation.state {
        let (code, message) = match failure {
            Failure::Cloud { code, message } => (code.as_str(), message.clone()),
            Failure::InstanceDeleted => {
                ("RESOURCE_NOT_FOUND", refuse::not_found_text(&operation.instance))
            }
            Failure::Injected | Failure::Superseded => {
                ("INTERNAL_ERROR", "Internal error. Please try again.".to_owned())
            }
        };
        let (status, text) = match code {
            "RESOURCE_NOT_FOUND" => (404, "NOT FOUND"),
            "INTERNAL_ERROR" => (503, "SERVICE UNAVAILABLE"),
            _ => (400, "BAD REQUEST"),
        };
        answer["error"] = json!({"errors": [{"code": code, "message": message}]});
        answer["httpErrorStatusCode"] = json!(status);
        answer["httpErrorMessage"] = json!(text);
    }
    answer
}

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string().replace('Z', "-00:00")
}
