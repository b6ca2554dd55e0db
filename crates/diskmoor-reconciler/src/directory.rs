//! Translates between the caller's spellings and resolved IDs.

use std::{collections::BTreeMap, hash::Hash, mem::take};

use diskmoor_core::{DiskId, Error, ErrorKind, InstanceId, Result, VolumeProvider};
use rustc_hash::FxHashMap;

use crate::{DiskProgress, Event, EventKind, Placement, input::Input};

/// Spellings in both directions, for one kind of ID.
#[derive(Debug)]
struct Names<Id> {
    resolved: FxHashMap<Id, Id>,
    spelt: FxHashMap<Id, Id>,
}

impl<Id> Default for Names<Id> {
    fn default() -> Self {
        Self { resolved: FxHashMap::default(), spelt: FxHashMap::default() }
    }
}

impl<Id: Clone + Eq + Hash> Names<Id> {
    fn insert(&mut self, spelling: &Id, resolved: &Id) {
        self.remove(resolved);
        self.resolved.insert(spelling.clone(), resolved.clone());
        self.spelt.insert(resolved.clone(), spelling.clone());
    }

    fn remove(&mut self, resolved: &Id) {
        if let Some(spelling) = self.spelt.remove(resolved) {
            self.resolved.remove(&spelling);
        }
    }

    fn spell(&self, id: &mut Id) {
        if let Some(spelling) = self.spelt.get(id) {
            *id = spelling.clone();
        }
    }
}

/// The caller's names for its nodes and disks.
#[derive(Debug, Default)]
pub(crate) struct Directory {
    nodes: Names<InstanceId>,
    disks: Names<DiskId>,
}

/// What an input is about. A later input on the same subject replaces it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Node(InstanceId),
    Report(InstanceId),
    Disk(DiskId),
    Group(Vec<DiskId>),
}

impl Subject {
    pub(crate) fn of(input: &Input) -> Self {
        match input {
            Input::Node(node, _) => Self::Node(node.clone()),
            Input::Report(node, _) => Self::Report(node.clone()),
            Input::Disk(disk, _) => Self::Disk(disk.clone()),
            Input::Group(disks, _) => Self::Group(disks.clone()),
        }
    }

    pub(crate) fn disks(&self) -> &[DiskId] {
        match self {
            Self::Disk(disk) => std::slice::from_ref(disk),
            Self::Group(disks) => disks,
            Self::Node(_) | Self::Report(_) => &[],
        }
    }

    pub(crate) fn event(&self, kind: EventKind) -> Event {
        match self {
            Self::Node(node) | Self::Report(node) => {
                Event { disk: None, node: Some(node.clone()), kind }
            }
            _ => Event { disk: self.disks().first().cloned(), node: None, kind },
        }
    }
}

impl Directory {
    /// `input` with resolved IDs, if all of its IDs are known.
    pub(crate) fn translate(&self, input: &Input) -> Option<Input> {
        let node = |id: &InstanceId| self.nodes.resolved.get(id).cloned();
        let disk = |id: &DiskId| self.disks.resolved.get(id).cloned();
        let mut input = input.clone();
        match &mut input {
            Input::Node(id, _) => *id = node(id)?,
            Input::Report(id, report) => {
                *id = node(id)?;
                report.in_use = report.in_use.iter().map(disk).collect::<Option<_>>()?;
            }
            Input::Disk(id, placement) => {
                *id = disk(id)?;
                if let Some(placement) = placement {
                    placement.nodes = placement.nodes.iter().map(node).collect::<Option<_>>()?;
                }
            }
            Input::Group(ids, placement) => {
                *ids = ids.iter().map(disk).collect::<Option<_>>()?;
                placement.nodes = placement.nodes.iter().map(node).collect::<Option<_>>()?;
            }
        }
        Some(input)
    }

    /// The resolved ID of the disk that the caller names so, if it is known.
    pub(crate) fn known_disk(&self, spelling: &DiskId) -> Option<&DiskId> {
        self.disks.resolved.get(spelling)
    }

    /// The resolved ID of the node that the caller names so, if it is known.
    pub(crate) fn known_node(&self, spelling: &InstanceId) -> Option<&InstanceId> {
        self.nodes.resolved.get(spelling)
    }

    /// Notes the spelling under which `resolved` was given.
    pub(crate) fn note(&mut self, subject: &Subject, resolved: &Input) {
        match (subject, resolved) {
            (Subject::Node(spelling), Input::Node(id, Some(_))) => self.nodes.insert(spelling, id),
            (Subject::Disk(spelling), Input::Disk(id, Some(_))) => self.disks.insert(spelling, id),
            (Subject::Group(spellings), Input::Group(ids, _)) => {
                spellings
                    .iter()
                    .zip(ids)
                    .for_each(|(spelling, id)| self.disks.insert(spelling, id));
            }
            (_, Input::Disk(id, None)) => self.disks.remove(id),
            _ => {}
        }
    }

    pub(crate) fn drop_node(&mut self, resolved: &InstanceId) {
        self.nodes.remove(resolved);
    }

    /// Puts a disk's ID and its progress in the caller's spellings.
    pub(crate) fn spell_progress(
        &self,
        mut disk: DiskId,
        mut progress: DiskProgress,
    ) -> (DiskId, DiskProgress) {
        self.disks.spell(&mut disk);
        for nodes in [&mut progress.wanted_on, &mut progress.holders, &mut progress.published_on] {
            for mut node in take(nodes) {
                self.nodes.spell(&mut node);
                nodes.insert(node);
            }
        }
        progress.reasons = progress.reasons.into_iter().map(|event| self.spell(event)).collect();
        (disk, progress)
    }

    /// Puts `event` in the caller's spellings.
    pub(crate) fn spell(&self, mut event: Event) -> Event {
        event.disk.iter_mut().for_each(|disk| self.disks.spell(disk));
        event.node.iter_mut().for_each(|node| self.nodes.spell(node));
        match &mut event.kind {
            EventKind::MultiAttach(holders) => {
                holders.iter_mut().for_each(|id| self.nodes.spell(id))
            }
            EventKind::Published(list) => {
                for (mut disk, attachment) in take(&mut list.disks) {
                    self.disks.spell(&mut disk);
                    list.disks.insert(disk, attachment);
                }
            }
            _ => {}
        }
        event
    }
}

/// Has the provider resolve the IDs of `input`, but for those of its disks that are `known`.
pub(crate) async fn resolve(
    provider: &dyn VolumeProvider,
    mut input: Input,
    known: BTreeMap<DiskId, DiskId>,
) -> Result<Input> {
    match &mut input {
        Input::Node(id, _) => *id = provider.resolve_instance(id).await?,
        Input::Report(id, report) => {
            *id = provider.resolve_instance(id).await?;
            // Another spelling of a disk in use must not read as that disk being left out.
            for disk in take(&mut report.in_use) {
                report.in_use.extend(resolve_in_use(provider, &disk, id).await?);
            }
        }
        Input::Disk(id, placement) => {
            resolve_placed(provider, std::slice::from_mut(id), placement.as_mut(), &known).await?;
        }
        Input::Group(ids, placement) => {
            resolve_placed(provider, ids, Some(placement), &known).await?
        }
    }
    Ok(input)
}

async fn resolve_placed(
    provider: &dyn VolumeProvider,
    disks: &mut [DiskId],
    placement: Option<&mut Placement>,
    known: &BTreeMap<DiskId, DiskId>,
) -> Result<()> {
    let mut context = None;
    if let Some(placement) = placement {
        for node in take(&mut placement.nodes) {
            placement.nodes.insert(provider.resolve_instance(&node).await?);
        }
        context = placement.nodes.first();
    }
    for disk in disks {
        *disk = match known.get(disk) {
            Some(known) => known.clone(),
            None => provider.resolve_disk(disk, context).await?,
        };
    }
    Ok(())
}

/// `None` for a disk that cannot be one of ours. That counts as unused, so it needs proof: a wrong
/// login refuses our own disks too.
async fn resolve_in_use(
    provider: &dyn VolumeProvider,
    disk: &DiskId,
    node: &InstanceId,
) -> Result<Option<DiskId>> {
    let mut result = provider.resolve_disk(disk, Some(node)).await;
    if result.as_ref().is_err_and(Error::is_setup_fault) {
        provider.scope().await?;
        result = provider.resolve_disk(disk, Some(node)).await;
    }
    match result {
        // The cloud's own refusal may be about the login. The provider's is about the ID, which is
        // malformed or outside the pinned scope.
        Err(error) if error.is_setup_fault() && error.cloud_code().is_some() => Err(error),
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(None),
        result => result.map(Some),
    }
}
