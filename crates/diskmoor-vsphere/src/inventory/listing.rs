//! Everything in the configured datacenters.
//!
//! A VM's tags are its custom attributes. A disk has none, and its name is its file's. vSphere has
//! no list of disks, so they are the VMs' devices and the catalogue of first class disks.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::Arc,
};

use diskmoor_core::{
    AttachState, DiskId, DiskStatus, ErrorKind, ListedDisk, ListedInstance, Result,
};
use diskmoor_engine::{DiskMatches, InstanceMatches};
use futures::{StreamExt, stream};

use super::{Directory, Instance, Vcenter, first_class::READS_AT_ONCE};
use crate::{
    error::{NOT_FOUND, is_fault, unavailable},
    id::DiskName,
    soap::{Container, Object, Query},
    wire::Vm,
};

/// A template is a VM that cannot run, and takes no disk.
const IS_TEMPLATE: &str = "summary.config.template";

impl Directory {
    pub(crate) async fn all_instances(&self, matches: &mut InstanceMatches) -> Result<()> {
        let labels =
            |object: &Object<'_>| (object.text("name").map(str::to_owned), Vm::attributes(object));
        for vcenter in &self.vcenters {
            for (instance, labels) in
                vms(vcenter, &["customValue", "availableField"], labels).await?
            {
                let mut listed = ListedInstance::new(instance.uuid.instance_id(), instance.power());
                (listed.name, listed.tags) = labels;
                matches.add(listed);
            }
        }
        Ok(())
    }

    pub(crate) async fn all_disks(&self, matches: &mut DiskMatches) -> Result<()> {
        let mut disks = BTreeMap::new();
        for vcenter in &self.vcenters {
            for (instance, ()) in vms(vcenter, &["config.hardware.device"], |_| ()).await? {
                add_devices(&instance, &mut disks)?;
            }
        }
        for vcenter in &self.vcenters {
            add_catalogue(vcenter, &mut disks).await?;
        }
        disks.into_values().for_each(|disk| matches.add(disk));
        Ok(())
    }
}

/// The VMs in scope, each with what `read` takes from the properties `more`.
async fn vms<T>(
    vcenter: &Arc<Vcenter>,
    more: &[&'static str],
    read: impl Fn(&Object<'_>) -> T,
) -> Result<Vec<(Instance, T)>> {
    let mut properties = [Vm::POWER, &["summary.config.uuid", IS_TEMPLATE], more].concat();
    properties
        .extend(vcenter.client.login().await?.version.shows_failover().then_some(Vm::FAILOVER));
    let query = Query::all(Container::Vms).read("VirtualMachine", &properties);
    let read = |object: &Object<'_>| match object.flag(IS_TEMPLATE)? {
        Some(true) => Ok(None),
        _ => Ok(Some((Vm::read(object)?, read(object)))),
    };
    let (mut found, mut uuids) = (Vec::new(), BTreeSet::new());
    for (vm, more) in vcenter.client.retrieve(&query, read).await?.into_iter().flatten() {
        if vcenter.foreign_datacenter(&vm).await?.is_some() {
            continue;
        }
        let mut uuid = vm.uuid.ok_or_else(|| {
            unavailable(format!(
                "vCenter cannot read the UUID of {}; restore or unregister it",
                vm.label
            ))
        })?;
        // Copies of a VM share its BIOS UUID, and would otherwise be listed as one machine.
        if !uuids.insert(uuid.instance_id()) {
            uuid = vm.instance_uuid.unwrap_or(uuid);
        }
        let vcenter = Arc::clone(vcenter);
        found.push((
            Instance { vcenter, uuid, vm, disputed: false, former_paths: Vec::new() },
            more,
        ));
    }
    Ok(found)
}

fn add_devices(instance: &Instance, disks: &mut BTreeMap<DiskId, ListedDisk>) -> Result<()> {
    for device in &instance.devices()?.disks {
        let Some(path) = device.path() else { continue };
        let id = device.first_class.as_ref().unwrap_or(path);
        let size = device.capacity_kb.checked_mul(1024);
        let disk = disks.entry(id.clone()).or_insert_with(|| listed(id.clone(), path, size));
        disk.holders.insert(instance.uuid.instance_id(), AttachState::Attached);
    }
    Ok(())
}

/// Adds the first class disks that no VM shows as such. Each takes a request.
async fn add_catalogue(vcenter: &Vcenter, disks: &mut BTreeMap<DiskId, ListedDisk>) -> Result<()> {
    for datastore in vcenter.fresh_datastores().await?.iter().filter(|it| it.in_scope) {
        let mut ids = match vcenter.list_first_class(datastore).await {
            // A lone host has no catalogue.
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(()),
            ids => ids?,
        };
        ids.retain(|id| !disks.contains_key(&DiskName::FirstClass(*id).id()));
        let read = |id| async move { (id, vcenter.describe_first_class(datastore, id).await) };
        let mut reads = pin!(stream::iter(ids).map(read).buffered(READS_AT_ONCE));
        while let Some((id, found)) = reads.next().await {
            let (path, size) = match found {
                Err(error) if is_fault(&error, NOT_FOUND) => continue,
                found => found?,
            };
            let mut disk = listed(DiskName::FirstClass(id).id(), &path.id(), size);
            // A VM that took it by its path may show it only so.
            disk.holders = disks.remove(&path.id()).map(|it| it.holders).unwrap_or_default();
            disks.insert(disk.id.clone(), disk);
        }
    }
    Ok(())
}

fn listed(id: DiskId, path: &DiskId, size_bytes: Option<u64>) -> ListedDisk {
    let file = path.as_str().rsplit_once('/').or(path.as_str().split_once("] "));
    let mut disk = ListedDisk::from(DiskStatus::new(id, ""));
    disk.name = file.map(|(_, name)| name.trim_end_matches(".vmdk").to_owned());
    disk.size_bytes = size_bytes;
    disk
}
