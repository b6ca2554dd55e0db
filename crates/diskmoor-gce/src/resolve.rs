//! From what a caller wrote to the canonical ID, within the pinned scope.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::lock;
use tokio::sync::OnceCell;

use crate::{
    alias::other_meaning,
    client::Client,
    config::Config,
    id::{self, Kind, Location, Place, Resource, Spelling, Whereabouts},
    inventory,
    wire::Named,
};

#[derive(Debug)]
pub(crate) struct Resolver {
    pub(crate) config: Config,
    /// Project IDs by project number. Neither ever changes. Each has a cell of its own, so that a
    /// look-up which stalls delays no other project.
    projects: Mutex<BTreeMap<String, Arc<OnceCell<String>>>>,
}

impl Resolver {
    pub(crate) fn new(config: Config) -> Self {
        Self { config, projects: Mutex::default() }
    }

    /// Parses an ID, which may be a link in this provider's own universe.
    pub(crate) fn parse(&self, kind: Kind, text: &str) -> Result<Spelling> {
        let path = id::path_of_link(text, &self.config.universe).filter(|path| path.contains('/'));
        Spelling::parse(kind, path.unwrap_or(text))
    }

    /// `near` is the instance that supplies whatever a disk's ID leaves out.
    pub(crate) async fn resolve<T: Named>(
        &self,
        client: &Client,
        text: &str,
        near: Option<&Resource>,
    ) -> Result<Resource> {
        // The ID is well formed, so what it names may well exist.
        let invalid = |why: String| {
            Error::new(ErrorKind::InvalidInput, format!("{text}: {why}")).with_setup_fault(true)
        };
        let Spelling { project, location, name } = self.parse(T::KIND, text)?;
        let (noun, collection) = (T::KIND.noun(), T::KIND.collection());
        let in_full = format!("projects/PROJECT/zones/ZONE/{collection}/{name}");
        // With nowhere to look, the ID names nothing, and CSI wants that reported as not found.
        let incomplete = |part, setting| {
            invalid(format!("the {noun}'s {part} is not known: write {in_full}, or set {setting}"))
                .with_setup_fault(false)
        };
        let (config, mut rests_on_default) = (&self.config, false);

        let zones = match near {
            Some(near) => vec![near.place.location.clone()],
            None => config.zones.iter().cloned().map(Location::Zone).collect(),
        };
        let mut places = locations(T::KIND, &location, zones, config.region.clone());
        if places.is_empty() {
            let zone = config.defaults.zone.clone().transpose()?.map(Location::Zone);
            let region = config.defaults.region.clone().transpose()?;
            places = locations(T::KIND, &location, Vec::from_iter(zone), region);
            rests_on_default = true;
        }
        for place in &places {
            config.check_location(place).map_err(|error| error.with_context(text))?;
        }
        let Some((likeliest, others)) = places.split_first() else {
            return Err(incomplete("location", "CLOUDSDK_COMPUTE_ZONE or the zones to look in"));
        };

        let pinned = config.project.as_deref();
        let mut project = (project.or_else(|| near.map(|near| near.place.project.clone())))
            .or_else(|| config.project.clone());
        if project.is_none() {
            project = config.defaults.project.clone().transpose()?;
            rests_on_default = true;
        }
        let project =
            project.ok_or_else(|| incomplete("project", "CLOUDSDK_CORE_PROJECT or a pin"))?;
        let project = self.project_id(client, &project).await?;
        if let Some(pinned) = pinned
            && self.project_id(client, pinned).await? != project
        {
            return Err(
                invalid(format!("it is outside the pinned project {pinned}")).outside_scope()
            );
        }

        let at = |location: &Location| Resource {
            place: Place { project: project.clone(), location: location.clone() },
            kind: T::KIND,
            name: name.clone(),
        };
        let is_bare = name == text;
        if others.is_empty() && !id::is_number(&name) && !is_bare && !rests_on_default {
            return Ok(at(likeliest));
        }
        let candidates: Vec<_> = places.iter().map(at).collect();
        let mut found = None;
        for candidate in &candidates {
            if let Some((resource, _)) = inventory::one::<T>(client, candidate).await? {
                if let Some(first) = found {
                    return Err(invalid(format!("it could be {first} or {resource}")));
                }
                found = Some(resource);
            }
        }
        if let Some(found) = found {
            return Ok(found);
        }
        // A default is one place of many, so a miss there does not show that anything is gone.
        if rests_on_default {
            let place = at(likeliest).place;
            let why = format!("it is not in gcloud's default {place}: write {in_full}");
            return Err(invalid(why));
        }
        if is_bare && let Some(why) = other_meaning(client, &candidates, near).await? {
            return Err(invalid(why));
        }
        Ok(at(likeliest))
    }

    /// Links in answers are compared with IDs, so a project goes by its ID and never its number.
    async fn project_id(&self, client: &Client, project: &str) -> Result<String> {
        if !id::is_number(project) {
            return Ok(project.to_owned());
        }
        let cell = Arc::clone(lock(&self.projects).entry(project.to_owned()).or_default());
        let look_up = || async {
            id::checked_project(&client.project_id(project).await?)
                .map_err(|why| Error::new(ErrorKind::Other, format!("in Compute's answer, {why}")))
        };
        // Numbers that name no project must not pile up.
        let id = cell.get_or_try_init(look_up).await;
        id.cloned().inspect_err(|_| _ = lock(&self.projects).remove(project))
    }
}

/// Where something so spelt could be, among `zones`, their regions and `region`. The likeliest
/// place comes first.
fn locations(
    kind: Kind,
    said: &Whereabouts,
    zones: Vec<Location>,
    region: Option<String>,
) -> Vec<Location> {
    let regions: BTreeSet<_> =
        zones.iter().map(|zone| zone.region().to_owned()).chain(region).collect();
    let regions = regions.into_iter().map(Location::Region);
    match (said, kind) {
        (Whereabouts::Known(location), _) => vec![location.clone()],
        (Whereabouts::SomeRegion, _) => regions.collect(),
        // Without zones to look in, a miss in the region would not show that the disk is gone.
        (Whereabouts::Unsaid, Kind::Disk) if !zones.is_empty() => {
            zones.into_iter().chain(regions).collect()
        }
        (Whereabouts::SomeZone | Whereabouts::Unsaid, _) => zones,
    }
}
