//! The two ways to change a VM's data disks: the action, and writing the whole list.

mod body;
mod goal;

use http::Method;

use self::body::{Action, Update};
use self::goal::Goal;
pub(super) use self::goal::lowest_free_lun;
use super::refuse::{self, Refusal};
use super::route::VmName;
use super::{Answer, attr, operation, render};
use crate::host::message::Request;
use crate::model::{Instance, Phase, World};

pub(super) fn action(world: &mut World, request: &Request, name: &VmName) -> Answer {
    match world.attrs.get(attr::ACTION) {
        Some("denied") => return Err(refuse::denied(request)),
        Some("disabled") => return Err(refuse::action_disabled()),
        _ => {}
    }
    let vm = writable(world, name)?;
    let Action { data_disks_to_attach: attaches, data_disks_to_detach: detaches } =
        body::read(request)?;
    if attaches.is_empty() && detaches.is_empty() {
        return Err(refuse::parameter(
            "dataDisksToAttach",
            "No disk to attach or detach is given.",
        ));
    }
    let mut goal = Goal::new(world, vm);
    for detach in &detaches {
        goal.detach(&detach.disk_id, detach.detach_option.is_some())?;
    }
    if !attaches.is_empty() {
        goal.check_no_failed_detach()?;
    }
    for attach in &attaches {
        goal.attach(&attach.disk_id, &attach.settings)?;
    }
    let (id, changes) = (vm.id.clone(), goal.into_changes());
    let operation = operation::begin(world, &id, changes);
    let response = render::json(&render::storage_profile(world, name.find(world)?));
    Ok(operation::accepted(world, request, operation, response))
}

pub(super) fn update(world: &mut World, request: &Request, name: &VmName) -> Answer {
    let update: Update = body::read(request)?;
    let creates = request.method == Method::PUT && name.set.is_none();
    if creates && update.location.is_none() {
        let message = "The location property is required for this definition.";
        return Err(Refusal::new(400, "LocationRequired", message));
    }
    // A PUT creates or updates, so one that is accepted brings back a VM that was deleted meanwhile.
    let may_create = creates && request.header("if-match").is_none();
    let deleted = world.deleted_instance(&name.id()).filter(|_| may_create).cloned();
    let vm = match &deleted {
        Some(vm) => vm,
        None => writable(world, name)?,
    };
    if let (Some(given), Some(etag)) = (request.header("if-match"), render::etag(world, vm))
        && given != "*"
        && given != etag
    {
        return Err(refuse::stale_etag(given, &etag));
    }
    let mut goal = Goal::new(world, vm);
    if let Some(entries) = update.data_disks() {
        goal.replace_list(entries)?;
    }
    for link in vm.links.iter().filter(|link| link.phase == Phase::Detaching) {
        goal.resume(link);
    }
    let (id, changes) = (vm.id.clone(), goal.into_changes());
    if let Some(vm) = deleted {
        world.insert_instance(vm);
    }
    for (disk, settings) in update.data_disks().into_iter().flatten().filter_map(goal::settings_of)
    {
        world.edit_link(&id, &disk, |link| settings.apply_to(link));
    }
    let operation = operation::begin(world, &id, changes);
    let response = render::vm_response(world, name.find(world)?, false);
    Ok(operation::accepted(world, request, operation, response))
}

pub(super) fn writable<'a>(world: &'a World, name: &VmName) -> Result<&'a Instance, Refusal> {
    let vm = name.find(world)?;
    if render::provisioning(world, vm) == "Deleting" {
        return Err(refuse::not_allowed(format!(
            "Operation 'Update VM' is not allowed on VM '{}' since the VM is marked for deletion.",
            render::vm_name(&vm.id)
        )));
    }
    Ok(vm)
}
