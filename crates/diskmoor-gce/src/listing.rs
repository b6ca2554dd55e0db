//! Everything in one project, or in its pinned region. Tags are Compute's labels.
//!
//! Compute has a small quota for what filters leave out, so the lists are not filtered.

use std::collections::BTreeMap;

use diskmoor_core::{Error, ErrorKind, ListedDisk, ListedInstance, Result};
use diskmoor_engine::{DiskMatches, InstanceMatches};
use diskmoor_io::{http::Pages, text::excerpt};
use serde::Deserialize;

use crate::{
    client::Client,
    config::Config,
    id::{Location, Resource},
    view::{Disk, Instance},
    wire::{self, Named, Problem},
};

/// One page of an aggregated list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    kind: String,
    next_page_token: Option<String>,
    /// By `zones/ZONE` or `regions/REGION`.
    #[serde(default = "BTreeMap::new")]
    items: BTreeMap<String, Part<T>>,
    #[serde(default)]
    unreachables: Vec<String>,
    warning: Option<Problem>,
}

#[derive(Deserialize)]
struct Part<T> {
    #[serde(default = "Vec::new", rename = "instances", alias = "disks")]
    items: Vec<Labelled<T>>,
    warning: Option<Problem>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Labelled<T> {
    #[serde(flatten)]
    item: T,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    size_gb: Option<String>,
}

pub(crate) async fn instances(
    client: &Client,
    config: &Config,
    matches: &mut InstanceMatches,
) -> Result<()> {
    let add = |resource, found: Labelled<wire::Instance>| {
        let instance = Instance::new(resource, found.item)?;
        let mut listed = ListedInstance::new(instance.resource.instance_id(), instance.power());
        listed.zone = Some(instance.resource.place.location.name().to_owned());
        (listed.name, listed.tags) = (Some(instance.resource.name), found.labels);
        matches.add(listed);
        Ok(())
    };
    each(client, config, "id,selfLink,status,labels", add).await
}

pub(crate) async fn disks(
    client: &Client,
    config: &Config,
    matches: &mut DiskMatches,
) -> Result<()> {
    let add = |resource, found: Labelled<wire::Disk>| {
        let disk = Disk::new(resource, found.item)?;
        let mut listed = ListedDisk::from(disk.status());
        listed.size_bytes =
            found.size_gb.and_then(|it| it.parse::<u64>().ok()?.checked_mul(1 << 30));
        (listed.name, listed.tags) = (Some(disk.resource.name), found.labels);
        matches.add(listed);
        Ok(())
    };
    each(client, config, "selfLink,status,users,replicaZones,sizeGb,labels", add).await
}

async fn each<T: Named>(
    client: &Client,
    config: &Config,
    fields: &str,
    mut visit: impl FnMut(Resource, Labelled<T>) -> Result<()>,
) -> Result<()> {
    let project = config.project.clone().map(Ok).or(config.defaults.project.clone());
    let project = project.unwrap_or_else(|| {
        let message = "the project is not known: pin it, or set CLOUDSDK_CORE_PROJECT";
        Err(Error::new(ErrorKind::InvalidInput, message).with_setup_fault(true))
    })?;
    // Without `unreachables` in the mask, a zone that is down would be left out in silence.
    let mask = format!(
        "kind,nextPageToken,unreachables,warning(code,message),items/*({}({fields}),warning(code,message))",
        T::COLLECTION
    );
    let (mut pages, mut token) = (Pages::default(), None::<String>);
    loop {
        let page: Page<T> = client.aggregated::<T, _>(&project, &mask, token.as_deref()).await?;
        check(&page, config)?;
        let found: Vec<_> = page.items.into_values().flat_map(|part| part.items).collect();
        pages.count(found.iter().map(|found| found.item.self_link()));
        for found in found {
            let resource = Resource::from_link(T::KIND, found.item.self_link())?;
            if config.check_location(&resource.place.location).is_ok() {
                visit(resource, found)?;
            }
        }
        token = page.next_page_token.filter(|token| !token.is_empty());
        let Some(token) = &token else { return Ok(()) };
        pages.turn(token)?;
    }
}

/// A place that is down matters only if it may be in the scope.
fn check<T: Named>(page: &Page<T>, config: &Config) -> Result<()> {
    if page.kind != T::PAGE_KIND.replace("List", "AggregatedList") {
        return Err(Error::new(ErrorKind::Other, "Compute's answer is not the list"));
    }
    let is_partial = |warning: &Option<Problem>| warning.as_ref().is_some_and(Problem::is_partial);
    let warned = page.items.iter().filter(|(_, part)| is_partial(&part.warning)).map(|it| it.0);
    let down: Vec<_> = page.unreachables.iter().chain(warned).collect();
    let is_outside = |place: &str| {
        let location = match place.rsplit('/').collect::<Vec<_>>()[..] {
            [zone, "zones", ..] => Location::Zone(zone.to_owned()),
            [region, "regions", ..] => Location::Region(region.to_owned()),
            _ => return false,
        };
        config.check_location(&location).is_err()
    };
    let place = match down.iter().find(|place| !is_outside(place)) {
        Some(place) => excerpt(place),
        None if down.is_empty() && is_partial(&page.warning) => "a zone".to_owned(),
        None => return Ok(()),
    };
    let message = format!("the list is incomplete, as Compute cannot reach {place}");
    Err(Error::new(ErrorKind::Unavailable, message))
}
