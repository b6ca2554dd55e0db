//! Finding the VM behind a bare node name.
//!
//! A node is named after a VM, or after the computer name of a scale set member, which only lists
//! can lead back to the member. A name that was found is remembered. It can pass to another
//! machine, so a remembered VM counts as gone only after the name is looked up afresh. A name that
//! is no node's here is an error if Azure shows it for any living machine.

use std::{collections::BTreeSet, future::ready, sync::Arc, time::Duration};

use diskmoor_core::{Error, ErrorKind, Presence, Result};
use diskmoor_io::expiring::ExpiringMap;
use tokio::{sync::Mutex, time::Instant};

use super::{
    directory::{Directory, Leads, SharedDirectory},
    unproven,
};
use crate::{
    client::{Client, Listing},
    id::{Group, VmKind, VmPath, resembles},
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
    /// False for `vmType: standard`, where every node should be named after its VM.
    has_scale_sets: bool,
    vm_of: ExpiringMap<String, VmPath>,
    /// Outlives the entry in `vm_of`, for calls that resolved the name just before it expired.
    name_of: ExpiringMap<VmPath, String>,
    own_names: ExpiringMap<String, ()>,
    /// Held while a VM is read by its name, so that a burst of calls for it shares that read.
    look_ups: ExpiringMap<String, Arc<Mutex<()>>>,
    directory: SharedDirectory,
    /// The whole subscription's.
    wide_directory: SharedDirectory,
    /// The host names that the subscription's guests report, which only another list shows.
    host_names: SharedDirectory,
}

enum Found {
    Living(VmPath),
    /// It is no node's name, but Azure shows it for this living machine.
    OtherName(VmPath),
    /// No machine has the name, and this is the likeliest to have had it.
    Gone(VmPath),
}

impl Nodes {
    pub(crate) fn new(group: Group, has_scale_sets: bool) -> Self {
        let (vm_of, name_of, own_names, look_ups, directory, wide_directory, host_names) =
            Default::default();
        Self {
            group,
            has_scale_sets,
            vm_of,
            name_of,
            own_names,
            look_ups,
            directory,
            wide_directory,
            host_names,
        }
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
            // A role that cannot list may still read a VM by its own name.
            let listed = unless_denied(self.leads(client, node, recent).await)?.listed;
            if let (1, Some(only)) = (listed.len(), listed.first()) {
                self.remember(node, only);
                return Ok(only.clone());
            }
        } else if let Some(vm) = self.read_by_name(client, node).await? {
            return Ok(vm);
        }
        let gone = match self.search(client, node, asked).await? {
            Found::Living(vm) => return Ok(vm),
            Found::OtherName(vm) => return Err(self.shown_for(node, &vm)),
            Found::Gone(vm) if self.own_names.get(&node.to_owned()).is_some() => return Ok(vm),
            Found::Gone(vm) => vm,
        };
        if let Some(other) = self.look_further(client, node, asked).await? {
            return Err(self.shown_for(node, &other));
        }
        match resembles(node) {
            None => Ok(gone),
            Some(what) => Err(unproven(format!(
                "no VM in the resource group {} is named {node}, which looks like {what}; give \
                 the VM's name or its full ID",
                self.group.name
            ))),
        }
    }

    async fn read_by_name(&self, client: &Client, node: &str) -> Result<Option<VmPath>> {
        let turn = self.look_ups.update(node.to_owned(), |it| (Arc::clone(it), DIRECTORY_KEEPS));
        let _turn = turn.lock().await;
        if let Some(known) = self.vm_of.get(&node.to_owned()) {
            return Ok(Some(known));
        }
        let vm = self.named(node);
        if client.vm(&vm, false).await?.is_gone() {
            return Ok(None);
        }
        self.remember(node, &vm);
        Ok(Some(vm))
    }

    fn shown_for(&self, node: &str, vm: &VmPath) -> Error {
        unproven(format!(
            "{node} is no node name in the resource group {}, but Azure shows it for {vm}; give \
             the full ID of the VM that is meant",
            self.group.name
        ))
    }

    /// A living machine with the name `node` that the group's lists of VMs do not show.
    async fn look_further(
        &self,
        client: &Client,
        node: &str,
        since: Instant,
    ) -> Result<Option<VmPath>> {
        let (home, subscription) = (&self.group, &self.group.subscription);
        let directory = self.directory(client, since).await?;
        directory.list_members_for(client, node).await?;
        let mut candidates = directory.leads(client, node).await.all();

        let sets = self.sets(client.all_scale_sets(subscription)?);
        let wide = Directory::read(client.all_vms(subscription)?, sets, home);
        let wide = self.wide_directory.get(since, wide).await;
        let hosts = Directory::read(client.vm_statuses(subscription)?, ready(Ok(vec![])), home);
        let hosts = self.host_names.get(since, hosts).await;
        for directory in [wide, hosts] {
            // A role that is confined to its group has no way to notice.
            if let Some(directory) = unless_denied(directory.map(Some))? {
                candidates.extend(directory.leads(client, node).await.all());
            }
        }
        for candidate in candidates {
            if let Presence::Present(vm) = client.vm(&candidate, false).await?
                && vm.node_names.iter().chain(&vm.other_names).any(|name| name == node)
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
            Found::Living(_) | Found::OtherName(_) => self.name_of.shorten(vm, OLD_NAME_KEEPS),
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
        let leads = self.leads(client, node, since).await;
        let mut candidates = BTreeSet::from([self.named(node)]);
        candidates.extend(leads.iter().flat_map(Leads::all));
        let (mut living, mut other, mut gone) = (Vec::new(), None, None);
        let is_it = |name: &String| name == node;
        for candidate in candidates {
            match client.vm(&candidate, false).await? {
                Presence::Present(vm) if vm.node_names.iter().any(is_it) => living.push(candidate),
                Presence::Present(vm) if vm.other_names.iter().any(is_it) => {
                    other = Some(candidate)
                }
                Presence::Present(_) => {}
                Presence::Gone => gone = Some(candidate),
            }
        }
        match (living.as_slice(), other) {
            ([only], _) => {
                self.remember(node, only);
                Ok(Found::Living(only.clone()))
            }
            ([], Some(other)) => Ok(Found::OtherName(other)),
            // The name is unknown only if the lists worked. They also fail for a wrong group, in
            // which every single read says "gone".
            ([], None) => leads.map(|_| Found::Gone(gone.unwrap_or_else(|| self.named(node)))),
            ([one, other, ..], _) => {
                Err(unproven(format!("the node name {node} means both {one} and {other}")))
            }
        }
    }

    fn remember(&self, node: &str, vm: &VmPath) {
        self.vm_of.put(node.to_owned(), vm.clone(), NAMES_KEEP);
        self.own_names.put(node.to_owned(), (), OWN_NAMES_KEEP);
        // A member answers to two names, and the one that needs a list is the one to keep.
        let kept = self.name_of.get(vm).filter(|_| vm.name() == node);
        self.name_of.put(vm.clone(), kept.unwrap_or_else(|| node.to_owned()), NAMES_KEEP * 2);
    }

    fn named(&self, node: &str) -> VmPath {
        VmPath { group: self.group.clone(), kind: VmKind::Named(node.to_owned()) }
    }

    async fn leads(&self, client: &Client, node: &str, since: Instant) -> Result<Leads> {
        Ok(self.directory(client, since).await?.leads(client, node).await)
    }

    async fn directory(&self, client: &Client, since: Instant) -> Result<Arc<Directory>> {
        let (vms, sets) = (client.vms(&self.group)?, self.sets(client.scale_sets(&self.group)?));
        self.directory.get(since, Directory::read(vms, sets, &self.group)).await
    }

    /// A role for `vmType: standard` need not be able to list scale sets.
    async fn sets(&self, listing: Listing<'_, wire::ScaleSet>) -> Result<Vec<wire::ScaleSet>> {
        let sets = listing.all().await;
        if self.has_scale_sets { sets } else { unless_denied(sets) }
    }
}

/// Takes a denial for an empty answer.
fn unless_denied<T: Default>(answer: Result<T>) -> Result<T> {
    match answer {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(T::default()),
        answer => answer,
    }
}
