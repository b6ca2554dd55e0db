//! What lists say about the names of a group's or a subscription's machines.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use diskmoor_core::Result;
use tokio::{
    sync::{Mutex, OnceCell},
    time::Instant,
};

use crate::{
    client::{Client, Listing},
    id::{Group, VmKind, VmPath, number_in_node_name, resource_name},
    view::Vm,
    wire,
};

/// The latest directory. It is held while it is filled, so that a burst of names shares its lists.
#[derive(Default)]
pub(super) struct SharedDirectory(Mutex<Option<Arc<Directory>>>);

pub(super) struct Directory {
    began: Instant,
    names: Names,
    /// The Uniform sets.
    sets: Vec<ScaleSet>,
}

#[derive(Default)]
struct Names {
    node_names: BTreeMap<String, BTreeSet<VmPath>>,
    other_names: BTreeMap<String, BTreeSet<VmPath>>,
}

struct ScaleSet {
    group: Group,
    name: String,
    prefix: String,
    /// Each set is listed by itself, so one that stalls delays no other.
    members: OnceCell<Result<Names>>,
}

/// The machines that a name may mean.
#[derive(Default)]
pub(super) struct Leads {
    /// Those that a list shows under it as a node name.
    pub(super) listed: BTreeSet<VmPath>,
    /// Members whose set's name or prefix fits it, and VMs that have it as another name.
    pub(super) guessed: BTreeSet<VmPath>,
}

impl SharedDirectory {
    /// Runs `read` only if the directory is older than `since`.
    pub(super) async fn get(
        &self,
        since: Instant,
        read: impl Future<Output = Result<Directory>>,
    ) -> Result<Arc<Directory>> {
        let mut slot = self.0.lock().await;
        match slot.clone().filter(|directory| directory.began >= since) {
            Some(directory) => Ok(directory),
            None => Ok(Arc::clone(slot.insert(Arc::new(read.await?)))),
        }
    }
}

impl Directory {
    pub(super) async fn read(
        vms: Listing<'_, wire::Vm>,
        sets: impl Future<Output = Result<Vec<wire::ScaleSet>>>,
        home: &Group,
    ) -> Result<Self> {
        let began = Instant::now();
        let names = Names::read(vms).await?;
        let sets = sets.await?.into_iter().filter_map(|set| ScaleSet::uniform(set, home));
        Ok(Self { began, names, sets: sets.collect() })
    }

    pub(super) async fn leads(&self, client: &Client, node: &str) -> Leads {
        let mut leads = Leads::default();
        for set in &self.sets {
            let Some(number) = set.number_of(node) else { continue };
            let kind = VmKind::Member { set: set.name.clone(), number };
            leads.guessed.insert(VmPath { group: set.group.clone(), kind });
            // The guess is read anyway if this fails, as it does for a set just deleted.
            if let Err(error) = set.members(client).await {
                tracing::debug!(%error, "cannot list a scale set");
            }
        }
        let members = self.sets.iter().filter_map(|set| set.members.get()?.as_ref().ok());
        for names in members.chain([&self.names]) {
            leads.listed.extend(names.node_names.get(node).into_iter().flatten().cloned());
            leads.guessed.extend(names.other_names.get(node).into_iter().flatten().cloned());
        }
        leads
    }

    /// Lists the members of every set, unless `node` fits one. A guest can report any host name.
    pub(super) async fn list_members_for(&self, client: &Client, node: &str) -> Result<()> {
        if self.sets.iter().any(|set| set.number_of(node).is_some()) {
            return Ok(());
        }
        for set in &self.sets {
            match set.members(client).await {
                Err(error) if error.cloud_code() != Some("ParentResourceNotFound") => {
                    return Err(error.clone());
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Leads {
    pub(super) fn all(&self) -> BTreeSet<VmPath> {
        &self.listed | &self.guessed
    }
}

impl Names {
    async fn read(mut listing: Listing<'_, wire::Vm>) -> Result<Self> {
        let mut names = Self::default();
        while let Some(page) = listing.page().await? {
            for vm in page {
                let Vm { path, node_names, other_names, .. } = Vm::new(vm)?;
                for name in node_names {
                    names.node_names.entry(name).or_default().insert(path.clone());
                }
                for name in other_names {
                    names.other_names.entry(name).or_default().insert(path.clone());
                }
            }
        }
        Ok(names)
    }
}

impl ScaleSet {
    fn uniform(set: wire::ScaleSet, home: &Group) -> Option<Self> {
        let name = resource_name(&set.name).ok().filter(|_| !is_flexible(&set))?;
        let profile = set.properties.virtual_machine_profile.and_then(|profile| profile.os_profile);
        let prefix = profile.and_then(|profile| profile.computer_name_prefix);
        let group = set.id.as_deref().and_then(Group::of_resource).unwrap_or_else(|| home.clone());
        Some(Self {
            group,
            prefix: prefix.unwrap_or_else(|| name.clone()),
            name,
            members: OnceCell::new(),
        })
    }

    /// The member whose computer name or own name would be `node`.
    fn number_of(&self, node: &str) -> Option<u64> {
        let in_own_name = || node.strip_prefix(&self.name)?.strip_prefix('_')?.parse().ok();
        number_in_node_name(node, &self.prefix).or_else(in_own_name)
    }

    async fn members(&self, client: &Client) -> &Result<Names> {
        let list = || async { Names::read(client.members(&self.group, &self.name)?).await };
        self.members.get_or_init(list).await
    }
}

pub(crate) fn is_flexible(set: &wire::ScaleSet) -> bool {
    let mode = set.properties.orchestration_mode.as_deref();
    mode.is_some_and(|mode| mode.eq_ignore_ascii_case("Flexible"))
}

impl std::fmt::Debug for SharedDirectory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SharedDirectory(..)")
    }
}
