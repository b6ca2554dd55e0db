//! Questions about many VMs or disks, answered from lists.
//!
//! Lists lag. So one is believed only where a mistake is the safe one: that a VM may be writing,
//! or that a disk is held. The engine reads singly whatever is left out here.

use std::collections::{BTreeMap, BTreeSet};

use diskmoor_core::{DiskId, InstanceId, PowerState, Result};
use diskmoor_engine::split_by;
use serde::de::DeserializeOwned;

use crate::{
    client::{Client, Listing},
    id::{DiskPath, Group, VmKind, VmPath},
    view::{Disk, Vm},
    wire,
};

/// For fewer than this, single reads cost no more than a list may.
const WORTH_A_LIST: usize = 4;

/// Splits `ids` by the list that shows their power: a scale set's, or else a subscription's.
pub(crate) fn split_vms(ids: Vec<InstanceId>) -> Vec<Vec<InstanceId>> {
    split_by(ids, |id| {
        VmPath::parse(id.as_str()).ok().map(|VmPath { group, kind }| match kind {
            VmKind::Member { set, .. } => (group.subscription, Some((group.name, set))),
            VmKind::Named(_) => (group.subscription, None),
        })
    })
}

/// Splits `ids` by resource group.
pub(crate) fn split_disks(ids: Vec<DiskId>) -> Vec<Vec<DiskId>> {
    split_by(ids, |id| DiskPath::parse(id.as_str()).ok().map(|path| path.group))
}

/// Those of `wanted`, one part of [`split_vms`], that lists show as not stopped. Without
/// `with_disks`, some have only power.
pub(crate) async fn vms(
    client: &Client,
    wanted: BTreeSet<VmPath>,
    with_disks: bool,
) -> Result<Vec<Vm>> {
    let Some(VmPath { group, kind }) = wanted.first().cloned() else { return Ok(Vec::new()) };
    match kind {
        VmKind::Member { set, .. } => {
            let found = pick(client.members(&group, &set)?, wanted, vm_path, believable).await?;
            Ok(found.into_values().collect())
        }
        VmKind::Named(_) => named_vms(client, &group.subscription, wanted, with_disks).await,
    }
}

/// Azure lists these VMs' power by subscription, and their disks by group.
async fn named_vms(
    client: &Client,
    subscription: &str,
    wanted: BTreeSet<VmPath>,
    with_disks: bool,
) -> Result<Vec<Vm>> {
    let mut statuses = pick(client.vm_statuses(subscription)?, wanted, vm_path, Some).await?;
    if !with_disks {
        return Ok(statuses.into_values().filter_map(believable).collect());
    }
    let mut found = Vec::new();
    for (group, wanted) in by_group(statuses.keys().cloned(), |path| &path.group) {
        let models = pick(client.vms(&group)?, wanted, vm_path, Some).await?;
        found.extend(models.into_iter().filter_map(|(path, mut model)| {
            model.properties.instance_view = statuses.remove(&path)?.properties.instance_view;
            believable(model)
        }));
    }
    Ok(found)
}

fn believable(listed: wire::Vm) -> Option<Vm> {
    let mut vm = Vm::new(listed).ok()?;
    vm.is_listed = true;
    let may_write = matches!(vm.power, PowerState::Running | PowerState::Starting | PowerState::Stopping)
            // Only direct reads can show that such a VM is not starting after all.
            && !vm.is_off_and_updating();
    may_write.then_some(vm)
}

/// Those of `wanted`, one part of [`split_disks`], that a list shows as held.
pub(crate) async fn disks(client: &Client, wanted: BTreeSet<DiskPath>) -> Result<Vec<Disk>> {
    let Some(group) = wanted.first().map(|path| path.group.clone()) else { return Ok(Vec::new()) };
    let path = |disk: &wire::Disk| DiskPath::parse(&disk.id).ok();
    let held = |disk| Disk::new(disk).ok().filter(|disk| !disk.holders.is_empty());
    Ok(pick(client.disks(&group)?, wanted, path, held).await?.into_values().collect())
}

fn vm_path(vm: &wire::Vm) -> Option<VmPath> {
    VmPath::parse(&vm.id).ok()
}

fn by_group<P: Ord>(
    paths: impl Iterator<Item = P>,
    group: impl Fn(&P) -> &Group,
) -> BTreeMap<Group, BTreeSet<P>> {
    let mut groups: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for path in paths {
        groups.entry(group(&path).clone()).or_default().insert(path);
    }
    groups
}

/// Turns pages until every wanted item is found, or until the list has cost half of what single
/// reads would. Only what `keep` makes of an item outlives its page, so that the next page can
/// reuse that memory.
async fn pick<T: DeserializeOwned, P: Ord, Kept>(
    mut listing: Listing<'_, T>,
    mut wanted: BTreeSet<P>,
    path: fn(&T) -> Option<P>,
    keep: fn(T) -> Option<Kept>,
) -> Result<BTreeMap<P, Kept>> {
    let mut found = BTreeMap::new();
    let mut pages_left = if wanted.len() < WORTH_A_LIST { 0 } else { wanted.len() / 2 };
    while pages_left > 0
        && !wanted.is_empty()
        && let Some(page) = listing.page().await?
    {
        pages_left -= 1;
        let picked = |item| Some((wanted.take(&path(&item)?)?, keep(item)?));
        found.extend(page.into_iter().filter_map(picked));
    }
    Ok(found)
}
