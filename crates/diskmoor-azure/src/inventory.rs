//! Questions about many VMs or disks, answered from lists.
//!
//! Lists lag. So one is believed only where a mistake is the safe one: that a VM may be writing,
//! or that a disk is held. The engine reads singly whatever is left out here.

use std::collections::{BTreeMap, BTreeSet};

use diskmoor_core::{ErrorKind, PowerState, Result};
use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;

use crate::{
    client::{Client, Listing},
    id::{DiskPath, Group, VmKind, VmPath},
    view::{Disk, Vm},
    wire,
};

/// For fewer than this, single reads cost no more than a list may.
const WORTH_A_LIST: usize = 4;
/// How many listings run at once.
const LISTINGS_AT_ONCE: usize = 8;

/// Those of `paths` that lists show as not stopped. Without `with_disks`, some have only power.
pub(crate) async fn vms(client: &Client, paths: Vec<VmPath>, with_disks: bool) -> Result<Vec<Vm>> {
    let mut sets: BTreeMap<(Group, String), BTreeSet<VmPath>> = BTreeMap::new();
    let mut subscriptions: BTreeMap<String, BTreeSet<VmPath>> = BTreeMap::new();
    for path in paths {
        let wanted = match &path.kind {
            VmKind::Member { set, .. } => {
                sets.entry((path.group.clone(), set.clone())).or_default()
            }
            VmKind::Named(_) => subscriptions.entry(path.group.subscription.clone()).or_default(),
        };
        wanted.insert(path);
    }
    let members = sets.into_iter().map(|((group, set), wanted)| async move {
        let found = pick(client.members(&group, &set)?, wanted, vm_path).await?;
        Ok(believable(found.into_values()))
    });
    let named = subscriptions.into_iter().map(|(subscription, wanted)| async move {
        named_vms(client, &subscription, wanted, with_disks).await
    });
    let mut found = gather(members.collect()).await?;
    found.extend(gather(named.collect()).await?);
    Ok(found)
}

/// Azure lists these VMs' power by subscription, and their disks by group.
async fn named_vms(
    client: &Client,
    subscription: &str,
    wanted: BTreeSet<VmPath>,
    with_disks: bool,
) -> Result<Vec<Vm>> {
    let mut statuses = pick(client.vm_statuses(subscription)?, wanted, vm_path).await?;
    if !with_disks {
        return Ok(believable(statuses.into_values()));
    }
    let mut found = Vec::new();
    for (group, wanted) in by_group(statuses.keys().cloned(), |path| &path.group) {
        let models = pick(client.vms(&group)?, wanted, vm_path).await?;
        found.extend(believable(models.into_iter().filter_map(|(path, mut model)| {
            model.properties.instance_view = statuses.remove(&path)?.properties.instance_view;
            Some(model)
        })));
    }
    Ok(found)
}

fn believable(listed: impl Iterator<Item = wire::Vm>) -> Vec<Vm> {
    let may_write = |vm: &Vm| {
        matches!(vm.power, PowerState::Running | PowerState::Starting | PowerState::Stopping)
    };
    let mut vms: Vec<_> = listed.filter_map(|vm| Vm::new(vm).ok()).filter(may_write).collect();
    vms.iter_mut().for_each(|vm| vm.is_listed = true);
    vms
}

/// Those of `paths` that lists show as held.
pub(crate) async fn disks(client: &Client, paths: Vec<DiskPath>) -> Result<Vec<Disk>> {
    let groups = by_group(paths.into_iter(), |path| &path.group);
    let listings = groups.into_iter().map(|(group, wanted)| async move {
        let path = |disk: &wire::Disk| DiskPath::parse(&disk.id).ok();
        let found = pick(client.disks(&group)?, wanted, path).await?.into_values();
        let disks = found.filter_map(|disk| Disk::new(disk).ok());
        Ok(disks.filter(|disk| !disk.holders.is_empty()).collect())
    });
    gather(listings.collect()).await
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
/// reads would.
async fn pick<T: DeserializeOwned, P: Ord>(
    mut listing: Listing<'_, T>,
    mut wanted: BTreeSet<P>,
    path: fn(&T) -> Option<P>,
) -> Result<BTreeMap<P, T>> {
    let mut found = BTreeMap::new();
    let mut pages_left = if wanted.len() < WORTH_A_LIST { 0 } else { wanted.len() / 2 };
    while pages_left > 0
        && !wanted.is_empty()
        && let Some(page) = listing.page().await?
    {
        pages_left -= 1;
        found.extend(page.into_iter().filter_map(|item| Some((wanted.take(&path(&item)?)?, item))));
    }
    Ok(found)
}

/// Runs the listings. One that fails finds nothing, unless every other request would fail too.
async fn gather<T>(listings: Vec<impl Future<Output = Result<Vec<T>>>>) -> Result<Vec<T>> {
    let mut results = stream::iter(listings).buffer_unordered(LISTINGS_AT_ONCE);
    let mut found = Vec::new();
    while let Some(result) = results.next().await {
        match result {
            Ok(items) => found.extend(items),
            Err(error)
                if matches!(error.kind(), ErrorKind::Throttled | ErrorKind::Unauthenticated) =>
            {
                return Err(error);
            }
            Err(error) => tracing::debug!(%error, "a list failed; reading singly"),
        }
    }
    Ok(found)
}
