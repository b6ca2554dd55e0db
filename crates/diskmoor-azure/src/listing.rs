//! Everything in one subscription, or in its pinned location.

use std::collections::BTreeMap;

use diskmoor_core::{Error, ErrorKind, ListedDisk, ListedInstance, PowerState, Result};
use diskmoor_engine::{DiskMatches, InstanceMatches};

use crate::{
    client::Client,
    id::{Group, resource_name},
    resolve::is_flexible,
    view::{Disk, Vm, location_name},
    wire,
};

/// What the settings name, as they spell it.
#[derive(Debug)]
pub(crate) struct Home {
    pub(crate) subscription: Option<String>,
    pub(crate) group: Option<String>,
}

/// What is listed.
#[derive(Clone, Copy)]
pub(crate) struct Extent<'a> {
    pub(crate) subscription: &'a str,
    pub(crate) location: Option<&'a str>,
    /// The configured group, for its letter case.
    pub(crate) group: Option<&'a str>,
}

impl Extent<'_> {
    /// The upstream driver writes the group as it is configured. Azure's lists put it in capitals.
    fn handle(self, disk: &Disk) -> String {
        let mut group = disk.path.group.clone();
        if let Some(spelt) = self.group.filter(|spelt| spelt.eq_ignore_ascii_case(&group.name)) {
            spelt.clone_into(&mut group.name);
        }
        format!("{group}/disks/{}", last_segment(&disk.spelling))
    }

    fn has(self, location: Option<&str>) -> bool {
        self.location.zip(location).is_none_or(|(pinned, found)| pinned == location_name(found))
    }
}

/// One list has the standalone and Flexible VMs' power, and another their tags. Each Uniform scale
/// set has a list of its own.
pub(crate) async fn instances(
    client: &Client,
    extent: Extent<'_>,
    matches: &mut InstanceMatches,
) -> Result<()> {
    let (mut listing, mut power) = (client.vm_statuses(extent.subscription)?, BTreeMap::new());
    while let Some(page) = listing.page().await? {
        for vm in page {
            let vm = Vm::new(vm)?;
            power.insert(vm.id, vm.power);
        }
    }
    let mut listing = client.all_vms(extent.subscription)?;
    while let Some(page) = listing.page().await? {
        for vm in page.into_iter().filter(|vm| extent.has(vm.location.as_deref())) {
            let mut listed = listed_instance(vm)?;
            listed.power = power.remove(&listed.id).unwrap_or(PowerState::Unknown);
            matches.add(listed);
        }
    }
    let sets = client.all_scale_sets(extent.subscription)?.all().await?;
    for set in sets.iter().filter(|set| !is_flexible(set) && extent.has(set.location.as_deref())) {
        let named =
            set.id.as_deref().and_then(Group::of_resource).zip(resource_name(&set.name).ok());
        let (group, name) =
            named.ok_or_else(|| Error::new(ErrorKind::Other, "a scale set's ID cannot be read"))?;
        let mut listing = client.members(&group, &name)?;
        while let Some(page) = listing.page().await? {
            for vm in page {
                matches.add(listed_instance(vm)?);
            }
        }
    }
    Ok(())
}

fn listed_instance(mut vm: wire::Vm) -> Result<ListedInstance> {
    let (tags, own_name) = (tags(vm.tags.take()), last_segment(&vm.id));
    let vm = Vm::new(vm)?;
    let mut listed = ListedInstance::new(vm.id, vm.power);
    listed.name = Some(if vm.path.is_member() { vm.path.name() } else { own_name });
    // A scale set's member joins Kubernetes under its computer name, which comes last.
    listed.csi_id = vm.node_names.last().cloned();
    (listed.zone, listed.tags) = (vm.place.zone, tags);
    Ok(listed)
}

pub(crate) async fn disks(
    client: &Client,
    extent: Extent<'_>,
    matches: &mut DiskMatches,
) -> Result<()> {
    let mut listing = client.all_disks(extent.subscription)?;
    while let Some(page) = listing.page().await? {
        for mut disk in page.into_iter().filter(|disk| extent.has(disk.location.as_deref())) {
            let (tags, size_gib) = (tags(disk.tags.take()), disk.properties.disk_size_gb);
            let disk = Disk::new(disk)?;
            let mut listed = ListedDisk::from(disk.status());
            listed.size_bytes = size_gib.and_then(|size| size.checked_mul(1 << 30));
            (listed.name, listed.tags) = (Some(last_segment(&disk.spelling)), tags);
            listed.csi_id = Some(extent.handle(&disk));
            matches.add(listed);
        }
    }
    Ok(())
}

fn tags(given: Option<wire::Tags>) -> BTreeMap<String, String> {
    given.into_iter().flatten().map(|(key, value)| (key, value.unwrap_or_default())).collect()
}

/// The name in Azure's own letter case, which a resolved ID has lost.
fn last_segment(id: &str) -> String {
    id.rsplit('/').next().unwrap_or(id).to_owned()
}
