//! Lists. Unlike a read of one resource, they can lag in both directions.

use serde_json::{Value, json};

use super::estate::Estate;
use super::ids::{compute, set_id};
use super::route::{self, List, SKIP_TOKEN};
use super::{Answer, LOCATION, attr, refuse, render};
use crate::host::message::Request;
use crate::model::{Instance, World};

const PAGE_SIZE: usize = 50;

pub(super) fn page(world: &World, estate: &Estate, request: &Request, list: &List) -> Answer {
    let size = world.page_size(PAGE_SIZE);
    let after = request.param(SKIP_TOKEN).unwrap_or_default();
    let with_view = route::expands_view(request)?;
    let status_only = request.param("statusOnly").is_some_and(|flag| flag == "true");
    if with_view && !matches!(list, List::Members { .. }) {
        let message = "$expand=instanceView is only supported when a scale set filter is applied.";
        return Err(refuse::bad_request(message));
    }
    if request.param("$filter").is_some() {
        return Err(refuse::parameter("$filter", "The simulator does not filter lists."));
    }
    let vms = |prefix: String, uniform: bool| -> Vec<(&str, Value)> {
        let show = |vm: &Instance| match list {
            List::AllVms if status_only => {
                let mut body = render::vm_outline(vm);
                body["properties"]["instanceView"] = render::instance_view(world, vm);
                body
            }
            _ => render::vm(world, vm, with_view),
        };
        let seen = seen_vms(world, &prefix, &after, uniform, size + 1);
        seen.into_iter().map(|vm| (vm.id.as_str(), show(vm))).collect()
    };
    let disks = |prefix: String| -> Vec<(&str, Value)> {
        let seen = world.disks(&prefix, &after).filter_map(|disk| world.seen_disk(&disk.id));
        seen.take(size + 1).map(|disk| (disk.id.as_str(), render::disk(world, disk))).collect()
    };
    let mut items = match list {
        List::AllVms => vms(String::new(), false),
        List::Vms(group) => vms(format!("{}/virtualMachines/", compute(group)), false),
        List::Members { group, set } => vms(format!("{}/", set_id(group, set)), true),
        List::AllSets => scale_sets(estate, String::new(), &after).take(size + 1).collect(),
        List::Sets(group) => {
            scale_sets(estate, format!("{}/", compute(group)), &after).take(size + 1).collect()
        }
        List::AllDisks => disks(String::new()),
        List::Disks(group) => disks(format!("{}/", compute(group))),
    };
    let mut body = json!({});
    if items.len() > size {
        items.truncate(size);
        body["nextLink"] = next_link(request, items[size - 1].0).into();
    }
    body["value"] = items.into_iter().map(|(_, item)| item).collect();
    Ok(render::json(&body))
}

/// The first `count` VMs as a list shows them: without the new, and with the lately deleted.
fn seen_vms<'a>(
    world: &'a World,
    prefix: &str,
    after: &str,
    uniform: bool,
    count: usize,
) -> Vec<&'a Instance> {
    let seen = |vm: &Instance| {
        let is_shown = render::is_uniform(&vm.id) == uniform && !vm.attrs.has(attr::UNLISTED);
        world.seen_instance(&vm.id).filter(|_| is_shown)
    };
    let mut vms: Vec<_> = world.instances(prefix, after).filter_map(seen).take(count).collect();
    if world.staleness.is_some() {
        vms.extend(world.deleted_instances(prefix, after).filter_map(seen).take(count));
        vms.sort_by_key(|vm| &vm.id);
        vms.truncate(count);
    }
    vms
}

fn scale_sets<'a>(
    estate: &'a Estate,
    prefix: String,
    after: &str,
) -> impl Iterator<Item = (&'a str, Value)> {
    let sets =
        estate.sets.iter().filter(move |(id, _)| id.starts_with(&prefix) && id.as_str() > after);
    sets.map(|(id, set)| {
        let body = json!({
            "name": render::name_in(id),
            "id": id,
            "type": "Microsoft.Compute/virtualMachineScaleSets",
            "location": LOCATION,
            "properties": {
                "orchestrationMode": if set.is_uniform { "Uniform" } else { "Flexible" },
                "provisioningState": "Succeeded",
                "virtualMachineProfile": {"osProfile": {"computerNamePrefix": set.prefix}},
            },
        });
        (id.as_str(), body)
    })
}

fn next_link(request: &Request, last: &str) -> String {
    let kept =
        form_urlencoded::parse(request.query.as_bytes()).filter(|(key, _)| key != SKIP_TOKEN);
    let mut query = form_urlencoded::Serializer::new(String::new());
    let query = query.extend_pairs(kept).append_pair(SKIP_TOKEN, last).finish();
    format!("{}{}?{query}", request.link_origin, request.path)
}
