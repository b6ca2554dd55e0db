//! Finding the VM behind a bare node name.
//!
//! A node is named after a standalone VM, or after the computer name of a scale set member, which
//! only lists can lead back to the member. A name that was found is remembered. It can pass to
//! another machine, so a remembered VM counts as gone only after the name is looked up afresh.
//! A name that was never found here is an error if another group of the subscription has it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use diskmoor_core::{Error, ErrorKind, Presence, Result};
use diskmoor_io::expiring::ExpiringMap;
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

const NAMES_KEEP: Duration = Duration::from_secs(3600);
/// How long a VM that has lost its name is still guarded, for calls that resolved the name before.
const OLD_NAME_KEEPS: Duration = Duration::from_secs(10);
/// How long a name that was found in the group is not mistaken for a namesake's in another.
const OWN_NAMES_KEEP: Duration = Duration::from_secs(7 * 24 * 3600);
/// How long a directory may answer for a name that it has.
const DIRECTORY_KEEPS: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Nodes {
    group: Group,
    /// False for `vmType: standard`, where every node is named after its VM.
    has_scale_sets: bool,
    vm_of: ExpiringMap<String, VmPath>,
    /// Outlives the entry in `vm_of`, for calls that resolved the name just before it expired.
    name_of: ExpiringMap<VmPath, String>,
    own_names: ExpiringMap<String, ()>,
    /// Held while it is filled, so that a burst of names shares its lists.
    directory: Mutex<Option<Arc<Directory>>>,
    /// The same for the whole subscription.
    wide_directory: Mutex<Option<Arc<Directory>>>,
}

/// What lists say about the machines of a group or a subscription.
struct Directory {
    began: Instant,
    by_name: BTreeMap<String, BTreeSet<VmPath>>,
    /// The Uniform sets.
    sets: Vec<ScaleSet>,
}

struct ScaleSet {
    group: Group,
    name: String,
    prefix: String,
    /// Its members by name. Each set is listed by itself, so one that stalls delays no other.
    members: OnceCell<BTreeMap<String, BTreeSet<VmPath>>>,
}

/// The machines that a name may mean.
#[derive(Default)]
struct Leads {
    /// Those that a list shows under the name.
    listed: BTreeSet<VmPath>,
    /// Members whose set's prefix fits the name.
    guessed: BTreeSet<VmPath>,
}

enum Found {
    Living(VmPath),
    /// No machine has the name, and this is the likeliest to have had it.
    Gone(VmPath),
}

impl Nodes {
    pub(crate) fn new(group: Group, has_scale_sets: bool) -> Self {
        let (vm_of, name_of, own_names, directory, wide_directory) = Default::default();
        Self { group, has_scale_sets, vm_of, name_of, own_names, directory, wide_directory }
    }

    pub(crate) fn group(&self) -> &Group {
        &self.group
    }

    /// The VM called `node`, or the likeliest one if there is none.
    pub(crate) async fn resolve(&self, client: &Client, node: &str) -> Result<VmPath> {
        if let Some(known) = self.vm_of.get(&node.to_owned()) {
            return Ok(known);
        }
        let asked = Instant::now();
        let recent = asked.checked_sub(DIRECTORY_KEEPS).unwrap_or(asked);
        if self.has_scale_sets {
            let listed = match self.leads(client, node, recent).await {
                Ok(leads) => Vec::from_iter(leads.listed),
                // A role that cannot list may still read a VM by its own name.
                Err(error) if error.kind() == ErrorKind::Denied => Vec::new(),
                Err(error) => return Err(error),
            };
            if let [only] = listed.as_slice() {
                self.remember(node, only);
                return Ok(only.clone());
            }
        }
        match self.search(client, node, asked).await? {
            Found::Living(vm) => Ok(vm),
            Found::Gone(vm) if self.own_names.get(&node.to_owned()).is_some() => Ok(vm),
            Found::Gone(vm) => match self.in_another_group(client, node, asked).await {
                Ok(None) => Ok(vm),
                Ok(Some(other)) => {
                    let message = format!(
                        "the node name {node} is not in the resource group {}, but {other} has \
                         it; give the full ID of the VM that is meant",
                        self.group.name
                    );
                    Err(Error::new(ErrorKind::InvalidInput, message))
                }
                // A role that is confined to its group has no way to notice.
                Err(error) if error.kind() == ErrorKind::Denied => Ok(vm),
                Err(error) => Err(error),
            },
        }
    }

    /// A living machine called `node` elsewhere in the subscription.
    async fn in_another_group(
        &self,
        client: &Client,
        node: &str,
        since: Instant,
    ) -> Result<Option<VmPath>> {
        let subscription = &self.group.subscription;
        let sets = self.has_scale_sets.then(|| client.all_scale_sets(subscription)).transpose()?;
        let read = Directory::read(client.all_vms(subscription)?, sets, &self.group);
        let leads = Directory::leads(&self.wide_directory, read, client, node, since).await?;
        for candidate in &leads.listed | &leads.guessed {
            if candidate.group != self.group
                && let Presence::Present(vm) = client.vm(&candidate, false).await?
                && vm.node_names.iter().any(|name| name == node)
            {
                return Ok(Some(vm.path));
            }
        }
        Ok(None)
    }

    /// Refuses `read` if `vm` was found under a name that now means another machine.
    pub(crate) async fn check(
        &self,
        client: &Client,
        vm: &VmPath,
        read: &Presence<Vm>,
    ) -> Result<()> {
        let Some(node) = self.name_of.get(vm) else { return Ok(()) };
        if matches!(read, Presence::Present(found) if found.node_names.contains(&node)) {
            return Ok(());
        }
        self.vm_of.forget(&node);
        let found = self.search(client, &node, Instant::now()).await?;
        match &found {
            Found::Living(now) if now == vm => {}
            Found::Living(_) => self.name_of.shorten(vm, OLD_NAME_KEEPS),
            Found::Gone(_) => self.name_of.forget(vm),
        }
        if matches!(found, Found::Gone(_)) && read.is_gone() {
            return Ok(());
        }
        let message = format!("the node name {node} has passed to another machine; ask again");
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    /// Reads every lead from lists no older than `since`.
    async fn search(&self, client: &Client, node: &str, since: Instant) -> Result<Found> {
        let by_own_name =
            VmPath { group: self.group.clone(), kind: VmKind::Named(node.to_owned()) };
        let leads = match self.has_scale_sets {
            true => self.leads(client, node, since).await,
            false => Ok(Leads::default()),
        };
        let mut candidates = BTreeSet::from([by_own_name.clone()]);
        candidates.extend(leads.iter().flat_map(|leads| &leads.listed | &leads.guessed));
        let (mut living, mut gone) = (Vec::new(), Vec::new());
        for candidate in candidates {
            match client.vm(&candidate, false).await? {
                Presence::Present(vm) if vm.node_names.iter().any(|name| name == node) => {
                    living.push(candidate);
                }
                Presence::Present(_) => {}
                Presence::Gone => gone.push(candidate),
            }
        }
        match living.as_slice() {
            [only] => {
                self.remember(node, only);
                Ok(Found::Living(only.clone()))
            }
            [] => {
                // The name is unknown only if the lists worked. They also fail for a wrong group,
                // in which every single read says "gone".
                leads?;
                if !self.has_scale_sets {
                    client.vms(&self.group)?.page().await?;
                }
                Ok(Found::Gone(gone.pop().unwrap_or(by_own_name)))
            }
            [one, other, ..] => {
                let message = format!("the node name {node} means both {one} and {other}");
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
        }
    }

    fn remember(&self, node: &str, vm: &VmPath) {
        self.vm_of.put(node.to_owned(), vm.clone(), NAMES_KEEP);
        self.own_names.put(node.to_owned(), (), OWN_NAMES_KEEP);
        // A Flexible member answers to two names, and the one that needs a list is the one to keep.
        let is_own_name = matches!(&vm.kind, VmKind::Named(name) if name == node);
        let kept = self.name_of.get(vm).filter(|_| is_own_name);
        self.name_of.put(vm.clone(), kept.unwrap_or_else(|| node.to_owned()), NAMES_KEEP * 2);
    }

    async fn leads(&self, client: &Client, node: &str, since: Instant) -> Result<Leads> {
        let (vms, sets) = (client.vms(&self.group)?, client.scale_sets(&self.group)?);
        let read = Directory::read(vms, Some(sets), &self.group);
        Directory::leads(&self.directory, read, client, node, since).await
    }
}

impl Directory {
    /// Runs `read` only if the directory in `slot` is older than `since`.
    async fn leads(
        slot: &Mutex<Option<Arc<Self>>>,
        read: impl Future<Output = Result<Self>>,
        client: &Client,
        node: &str,
        since: Instant,
    ) -> Result<Leads> {
        let directory = {
            let mut slot = slot.lock().await;
            match slot.clone().filter(|directory| directory.began >= since) {
                Some(directory) => directory,
                None => Arc::clone(slot.insert(Arc::new(read.await?))),
            }
        };
        let mut guessed = BTreeSet::new();
        for set in &directory.sets {
            let Some(number) = number_in_node_name(node, &set.prefix) else { continue };
            let kind = VmKind::Member { set: set.name.clone(), number };
            guessed.insert(VmPath { group: set.group.clone(), kind });
            let listing = client.members(&set.group, &set.name)?;
            let list = || async {
                let mut members = BTreeMap::new();
                // The guess is read anyway if this fails, as it does for a set just deleted.
                if let Err(error) = index(listing, &mut members).await {
                    tracing::debug!(%error, "cannot list a scale set");
                }
                members
            };
            set.members.get_or_init(list).await;
        }
        let members = directory.sets.iter().filter_map(|set| set.members.get());
        let listed = members.chain([&directory.by_name]).filter_map(|by_name| by_name.get(node));
        Ok(Leads { listed: listed.flatten().cloned().collect(), guessed })
    }

    async fn read(
        vms: Listing<'_, wire::Vm>,
        mut sets: Option<Listing<'_, wire::ScaleSet>>,
        home: &Group,
    ) -> Result<Self> {
        let mut directory = Self { began: Instant::now(), by_name: BTreeMap::new(), sets: vec![] };
        index(vms, &mut directory.by_name).await?;
        while let Some(sets) = &mut sets
            && let Some(page) = sets.page().await?
        {
            directory.sets.extend(page.into_iter().filter_map(|set| ScaleSet::uniform(set, home)));
        }
        Ok(directory)
    }
}

impl ScaleSet {
    fn uniform(
        wire::ScaleSet { id, name, properties }: wire::ScaleSet,
        home: &Group,
    ) -> Option<Self> {
        if properties.orchestration_mode.is_some_and(|mode| mode.eq_ignore_ascii_case("Flexible")) {
            return None;
        }
        let name = resource_name(&name).ok()?;
        let profile = properties.virtual_machine_profile.and_then(|profile| profile.os_profile);
        let prefix = profile.and_then(|profile| profile.computer_name_prefix);
        let group = id.as_deref().and_then(Group::of_resource).unwrap_or_else(|| home.clone());
        Some(Self {
            group,
            prefix: prefix.unwrap_or_else(|| name.clone()),
            name,
            members: OnceCell::new(),
        })
    }
}

async fn index(
    mut listing: Listing<'_, wire::Vm>,
    by_name: &mut BTreeMap<String, BTreeSet<VmPath>>,
) -> Result<()> {
    while let Some(page) = listing.page().await? {
        for vm in page {
            let vm = Vm::new(vm)?;
            for name in vm.node_names {
                by_name.entry(name).or_default().insert(vm.path.clone());
            }
        }
    }
    Ok(())
}

impl std::fmt::Debug for Directory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Directory({} names)", self.by_name.len())
    }
}
