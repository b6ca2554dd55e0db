//! Cinder's volumes and attachment records.

use serde_json::{Value, json};

use super::keystone::{PROJECT_ID, USER_ID};
use super::reply::{self, Answer, Fault};
use super::route::{Route, Verb};
use super::state::{self, Record};
use super::{Context, attr, ids, page};
use crate::host::message::Response;
use crate::model::{Disk, World};

const CREATED: &str = "2026-01-01T00:00:00.000000";
const ATTACHMENTS_FROM: u32 = 27;
/// From this microversion, a filter that members may not use is refused, not ignored.
const STRICT_FILTERS_FROM: u32 = 31;
const PAGING: [&str; 6] = ["limit", "marker", "offset", "sort", "sort_key", "sort_dir"];

pub(super) fn handle(world: &mut World, context: &Context<'_>, route: &Route) -> Answer {
    if world.attrs.has(attr::CINDER_DOWN) {
        return Ok(Response::html(
            503,
            "<html><body><h1>503 Service Unavailable</h1></body></html>",
        ));
    }
    match &route.verb {
        Verb::ListAttachments | Verb::DeleteAttachment(_) if context.version < ATTACHMENTS_FROM => {
            Err(Fault::new(404, "The resource could not be found."))
        }
        Verb::ShowVolume(id) => {
            let volume = detail(world, context, state::volume(world, context, id)?);
            Ok(Response::json(200, &json!({"volume": volume})))
        }
        Verb::ListVolumes { detail } => list_volumes(world, context, *detail),
        Verb::DeleteVolume(id) => delete_volume(world, context, id),
        Verb::VolumeAction(id) => act(world, context, id),
        Verb::ListAttachments => list_records(world, context),
        Verb::DeleteAttachment(id) => delete_record(world, context, id),
        _ => Ok(reply::no_such_path(context.request)),
    }
}

fn check_filters(context: &Context<'_>, allowed: &[&str]) -> Answer<()> {
    let mut keys = form_urlencoded::parse(context.request.query.as_bytes()).map(|(key, _)| key);
    match keys.find(|key| !allowed.contains(&&**key) && !PAGING.contains(&&**key)) {
        Some(key) if context.version >= STRICT_FILTERS_FROM => {
            Err(Fault::new(400, format!("Invalid filters {key} are found in query options.")))
        }
        _ => Ok(()),
    }
}

fn list_volumes(world: &World, context: &Context<'_>, in_detail: bool) -> Answer {
    check_filters(context, &["status", "bootable", "availability_zone"])?;
    let request = context.request;
    let size = page::size(world, request)?;
    let marker = request.param("marker").unwrap_or_default();
    if !marker.is_empty() {
        state::volume(world, context, &marker)?;
    }
    let [status, bootable, zone] =
        ["status", "bootable", "availability_zone"].map(|name| request.param(name));
    let shown = |volume: &&Disk| {
        zone.as_ref().is_none_or(|zone| *zone == volume.zone)
            && bootable.as_ref().is_none_or(|flag| {
                flag.eq_ignore_ascii_case("true") == volume.attrs.has(attr::BOOTABLE)
            })
            && status.as_ref().is_none_or(|status| {
                status == state::volume_status(volume, &state::records(world, volume))
            })
    };
    let render = |volume: &Disk| match in_detail {
        true => detail(world, context, volume),
        false => {
            json!({"id": volume.id, "name": volume.attrs.get(attr::NAME), "links": links(context, volume)})
        }
    };
    let volumes = world.disks("", &marker).take_while(|_| context.at_home);
    Ok(page::linked(
        request,
        "volumes",
        volumes.filter(shown).take(size).map(render).collect(),
        size,
    ))
}

/// This list takes a marker, but gives no next link.
fn list_records(world: &World, context: &Context<'_>) -> Answer {
    check_filters(context, &["volume_id", "instance_id", "status"])?;
    let request = context.request;
    let size = page::size(world, request)?;
    let [marker, volume, server, status] = ["marker", "volume_id", "instance_id", "status"]
        .map(|name| request.param(name).map(|text| text.to_lowercase()));
    let first = marker.as_deref().map(|marker| record(world, context, marker)).transpose()?;
    let first = first.and_then(|record| world.disk(record.volume));
    let volumes: Box<dyn Iterator<Item = &Disk>> =
        match (&volume, server.as_ref().and_then(|id| world.instance(id))) {
            (Some(id), _) => Box::new(world.disk(id).into_iter()),
            (_, Some(server)) => {
                let linked = server.links.iter().map(|link| link.disk.as_str());
                let ids = linked.chain(state::reservations(world).map(|(volume, _)| volume));
                Box::new(
                    ids.collect::<std::collections::BTreeSet<_>>()
                        .into_iter()
                        .filter_map(|id| world.disk(id)),
                )
            }
            _ => Box::new(
                first.into_iter().chain(world.disks("", first.map_or("", |volume| &volume.id))),
            ),
        };
    let shown = |record: &Record<'_>| {
        marker.as_ref().is_none_or(|marker| record.id > *marker)
            && server.as_ref().is_none_or(|server| record.server == server)
            && status.as_ref().is_none_or(|status| record.status == status)
    };
    let records =
        volumes.take_while(|_| context.at_home).flat_map(|volume| state::records(world, volume));
    Ok(record_list(records.filter(shown).take(size)))
}

fn record_list<'a>(records: impl Iterator<Item = Record<'a>>) -> Response {
    let render = |Record { id, status, server, volume, .. }| json!({"id": id, "status": status, "instance": server, "volume_id": volume});
    Response::json(200, &json!({"attachments": records.map(render).collect::<Vec<_>>()}))
}

fn record<'a>(world: &'a World, context: &Context<'_>, id: &str) -> Answer<Record<'a>> {
    let volume =
        ids::volume_of_record(id).and_then(|volume| state::volume(world, context, &volume).ok());
    let found = volume.and_then(|volume| {
        state::records(world, volume).into_iter().find(|record| record.id == id)
    });
    found.ok_or_else(|| {
        Fault::new(
            404,
            format!("Volume attachment could not be found with filter: attachment_id = {id}."),
        )
    })
}

/// The guard for CVE-2023-2088. It spares a record with no connection, and one that Nova does not
/// know. Nova is asked with the caller's token, so it knows no other project's server.
fn check_unused(world: &World, context: &Context<'_>, record: &Record<'_>) -> Answer<()> {
    let connected =
        record.link.filter(|link| record.status != "reserved" && state::device(link).is_some());
    let is_known = state::server(world, context, record.server).is_ok();
    if is_known && connected.is_some_and(|link| state::is_mapped(world, link)) {
        let server = record.server;
        let text = format!(
            "ConflictNovaUsingAttachment: Detach volume from instance {server} using the Compute API"
        );
        return Err(Fault::new(409, text));
    }
    Ok(())
}

fn delete_record(world: &mut World, context: &Context<'_>, id: &str) -> Answer {
    let found = record(world, context, id)?;
    check_unused(world, context, &found)?;
    let (server, volume) = (found.server.to_owned(), found.volume.to_owned());
    match found.link.map(|link| state::is_mapped(world, link)) {
        Some(true) => {
            world.edit_link(&server, &volume, |link| link.attrs.set(attr::NOVA_ONLY, "true"))
        }
        Some(false) => world.remove_link(&server, &volume),
        None => world.attrs.remove(&format!("{}{volume}", attr::RESERVATION_OF)),
    }
    Ok(record_list(state::records(world, state::volume(world, context, &volume)?).into_iter()))
}

fn act(world: &mut World, context: &Context<'_>, id: &str) -> Answer {
    state::volume(world, context, id)?;
    let body: Value = serde_json::from_slice(&context.request.body).unwrap_or_default();
    match body.as_object().and_then(|body| body.iter().next()) {
        Some((name, fields)) if name == "os-detach" => {
            let record = fields["attachment_id"].as_str().unwrap_or_default();
            delete_record(world, context, record).map(|_| Response::empty(202))
        }
        Some((name, _)) if name == "os-force_detach" || name == "os-reset_status" => {
            let action = name.trim_start_matches("os-");
            Err(Fault::policy(&format!("volume_extension:volume_admin_actions:{action}")))
        }
        Some((name, _)) => Err(Fault::new(400, format!("There is no such action: {name}"))),
        None => Err(Fault::new(400, "Malformed request body")),
    }
}

fn delete_volume(world: &mut World, context: &Context<'_>, id: &str) -> Answer {
    let volume = state::volume(world, context, id)?;
    if !state::records(world, volume).is_empty() {
        let reason = "Volume status must be available or error or error_restoring or error_extending or \
            error_managing and must not be migrating, attached, belong to a group, have snapshots or be \
            disassociated from snapshots after volume transfer.";
        return Err(Fault::new(400, format!("Invalid volume: {reason}")));
    }
    world.delete_disk(&id.to_lowercase());
    Ok(Response::empty(202))
}

fn links(context: &Context<'_>, volume: &Disk) -> Value {
    let href =
        |root| format!("{}/{root}/{PROJECT_ID}/volumes/{}", context.request.origin, volume.id);
    json!([{"rel": "self", "href": href("volume/v3")}, {"rel": "bookmark", "href": href("volume")}])
}

fn detail(world: &World, context: &Context<'_>, volume: &Disk) -> Value {
    let records = state::records(world, volume);
    let attachment = |record: &Record<'_>| {
        let link = record.link.filter(|_| record.status == "attached")?;
        Some(json!({
            "id": volume.id,
            "attachment_id": record.id,
            "volume_id": volume.id,
            "server_id": record.server,
            "host_name": null,
            "device": state::device(link),
            "attached_at": reply::timestamp(link.since),
        }))
    };
    json!({
        "id": volume.id,
        "status": state::volume_status(volume, &records),
        "size": 1,
        "availability_zone": volume.zone,
        "created_at": CREATED,
        "updated_at": CREATED,
        "name": volume.attrs.get(attr::NAME),
        "description": null,
        "volume_type": if volume.shareable { "multiattach" } else { "__DEFAULT__" },
        "snapshot_id": null,
        "source_volid": null,
        "metadata": volume.attrs.tags(),
        "links": links(context, volume),
        "user_id": USER_ID,
        "bootable": volume.attrs.has(attr::BOOTABLE).to_string(),
        "encrypted": false,
        "replication_status": null,
        "consistencygroup_id": null,
        "multiattach": volume.shareable,
        "attachments": records.iter().filter_map(attachment).collect::<Vec<_>>(),
        "os-vol-tenant-attr:tenant_id": PROJECT_ID,
    })
}
