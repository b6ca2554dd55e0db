//! The model as Nova and as Cinder each record it.

use std::time::Duration;

use serde_json::{Value, json};

use super::reply::{Answer, Fault};
use super::{Context, attr, ids};
use crate::model::{Change, Disk, Instance, Link, Phase, Power, World};

pub(super) const ROOT_DEVICE: &str = "/dev/vda";
/// Link flag: it was made while the server was offloaded, so it is complete and has no device.
pub(super) const MADE_OFFLOADED: &str = "made_offloaded";
/// How long an attach is only a reservation, before the host asks for a connection.
const RESERVED_FOR: Duration = Duration::from_millis(20);

/// The server that a path names, in any letter case.
pub(super) fn server<'a>(
    world: &'a World,
    context: &Context<'_>,
    id: &str,
) -> Answer<&'a Instance> {
    let found = world.instance(&id.to_lowercase()).filter(|server| is_visible(context, server));
    found.ok_or_else(|| no_such_server(id))
}

/// Whether the server is in the request's project and region.
pub(super) fn is_visible(context: &Context<'_>, server: &Instance) -> bool {
    context.at_home && !server.attrs.has(attr::FOREIGN)
}

/// The same, for a call that needs its cell's database.
pub(super) fn reachable_server<'a>(
    world: &'a World,
    context: &Context<'_>,
    id: &str,
) -> Answer<&'a Instance> {
    let server = server(world, context, id)?;
    if server.attrs.has(attr::CELL_DOWN) {
        Err(Fault::unexpected("NovaException"))
    } else {
        Ok(server)
    }
}

pub(super) fn no_such_server(id: &str) -> Fault {
    Fault::new(404, format!("Instance {id} could not be found."))
}

pub(super) fn volume<'a>(world: &'a World, context: &Context<'_>, id: &str) -> Answer<&'a Disk> {
    let found = world.disk(&id.to_lowercase()).filter(|_| context.at_home);
    found.ok_or_else(|| no_such_volume(id))
}

pub(super) fn no_such_volume(id: &str) -> Fault {
    Fault::new(404, format!("Volume {id} could not be found."))
}

/// A server's state in Nova's database.
pub(super) struct ServerState<'a> {
    pub(super) status: &'a str,
    pub(super) vm_state: &'static str,
    pub(super) task: Option<&'a str>,
    pub(super) power_state: u8,
}

pub(super) fn server_state(server: &Instance) -> ServerState<'_> {
    let (status, task) = match server.power {
        // Nothing tells the database that a host is lost.
        Power::Running | Power::HostLost => ("ACTIVE", None),
        Power::Starting => ("SHUTOFF", Some("powering-on")),
        Power::Stopping => ("ACTIVE", Some("powering-off")),
        Power::Stopped => ("SHUTOFF", None),
        Power::Suspended => ("SUSPENDED", None),
    };
    let status = server.attrs.get(attr::STATUS).unwrap_or(status);
    let (vm_state, power_state) = match status {
        "SHUTOFF" => ("stopped", 4),
        "PAUSED" => ("paused", 3),
        "SUSPENDED" => ("suspended", 4),
        "SHELVED" => ("shelved", 4),
        "SHELVED_OFFLOADED" => ("shelved_offloaded", 4),
        "SOFT_DELETED" => ("soft-delete", 4),
        "BUILD" => ("building", 0),
        "RESCUE" => ("rescued", 1),
        "ERROR" => ("error", 1),
        "VERIFY_RESIZE" | "REVERT_RESIZE" => ("resized", 1),
        _ => ("active", 1),
    };
    let staged = server.attrs.get(attr::POWER_STATE).and_then(|text| text.parse().ok());
    let power_state = staged.unwrap_or(power_state);
    ServerState { status, vm_state, task: server.attrs.get(attr::TASK).or(task), power_state }
}

pub(super) fn is_offloaded(server: &Instance) -> bool {
    server.attrs.get(attr::STATUS) == Some("SHELVED_OFFLOADED")
}

/// Whether Nova has a block device mapping for `link`. It has none for a deleted server.
pub(super) fn is_mapped(world: &World, link: &Link) -> bool {
    !link.attrs.has(attr::CINDER_ONLY) && world.instance(&link.instance).is_some()
}

pub(super) fn device(link: &Link) -> Option<&str> {
    Some(link.slot.as_str()).filter(|_| !link.attrs.has(MADE_OFFLOADED))
}

/// The block device mapping, as Nova shows it at this microversion.
pub(super) fn mapping(link: &Link, version: u32) -> Value {
    let mut body =
        json!({"volumeId": link.disk, "serverId": link.instance, "device": device(link)});
    if version >= 70 {
        body["tag"] = Value::Null;
    }
    if version >= 79 {
        body["delete_on_termination"] = link.delete_with_instance.into();
    }
    if version >= 89 {
        body["attachment_id"] = ids::record(&link.disk, &link.instance, false).into();
        body["bdm_uuid"] = ids::record(&link.instance, &link.disk, false).into();
    } else {
        body["id"] = link.disk.as_str().into();
    }
    body
}

/// The first name that no disk of the server has, and no queued attach will have.
pub(super) fn free_device(world: &World, server: &str) -> String {
    let queued = world.unfinished_on(server).flat_map(|operation| &operation.changes);
    let queued = queued
        .filter_map(|change| if let Change::Attach(link) = change { Some(link) } else { None });
    let present = world.instance(server).into_iter().flat_map(|server| &server.links);
    let taken: Vec<&str> =
        present.map(|link| &**link).chain(queued).map(|link| link.slot.as_str()).collect();
    (1..).map(device_name).find(|name| !taken.contains(&name.as_str())).unwrap_or_default()
}

fn device_name(index: usize) -> String {
    let letter = char::from(b'a' + (index % 26) as u8);
    match index / 26 {
        0 => format!("/dev/vd{letter}"),
        rest => format!("{}{letter}", device_name(rest - 1)),
    }
}

/// One of Cinder's attachment records.
pub(super) struct Record<'a> {
    pub(super) id: String,
    pub(super) server: &'a str,
    pub(super) volume: &'a str,
    pub(super) status: &'static str,
    /// `None` for a bare reservation.
    pub(super) link: Option<&'a Link>,
}

/// A volume's records, in the order of their IDs. A detach under way does not show in them.
pub(super) fn records<'a>(world: &'a World, volume: &'a Disk) -> Vec<Record<'a>> {
    let record = |server: &'a str, status, link: Option<&'a Link>| Record {
        id: ids::record(&volume.id, server, link.is_none()),
        server,
        volume: &volume.id,
        status,
        link,
    };
    let known = volume.links.iter().filter(|link| !link.attrs.has(attr::NOVA_ONLY));
    let mut records: Vec<_> = known
        .map(|link| record(&link.instance, record_status(world, link), Some(&**link)))
        .collect();
    let reserved = reservations(world).find(|(reserved, _)| *reserved == volume.id);
    records.extend(reserved.map(|(_, server)| record(server, "reserved", None)));
    records.sort_by(|a, b| a.id.cmp(&b.id));
    records
}

/// Each volume with a bare reservation, and its server.
pub(super) fn reservations(world: &World) -> impl Iterator<Item = (&str, &str)> {
    world
        .attrs
        .iter()
        .filter_map(|(key, server)| Some((key.strip_prefix(attr::RESERVATION_OF)?, server)))
}

fn record_status(world: &World, link: &Link) -> &'static str {
    let shelved = || {
        world.instance(&link.instance).is_some_and(is_offloaded) && !link.attrs.has(MADE_OFFLOADED)
    };
    let fresh = || crate::model::time_of_day() < link.since + RESERVED_FOR;
    match link.phase {
        Phase::Attaching if fresh() => "reserved",
        Phase::Attaching => "attaching",
        _ if shelved() => "reserved",
        _ => "attached",
    }
}

/// The one status that a volume has, whatever the number of its servers.
pub(super) fn volume_status<'a>(volume: &'a Disk, records: &[Record<'_>]) -> &'a str {
    let in_phase =
        |phase| records.iter().find(|record| record.link.is_some_and(|link| link.phase == phase));
    if let Some(staged) = volume.attrs.get(attr::STATUS) {
        staged
    } else if let Some(record) = in_phase(Phase::Attaching) {
        record.status
    } else if in_phase(Phase::Detaching).is_some() {
        "detaching"
    } else if records.iter().any(|record| record.status == "attached") {
        "in-use"
    } else if records.is_empty() {
        "available"
    } else {
        "reserved"
    }
}
