//! Reads of one resource, which can prove it gone, and of many, which cannot.

use std::collections::{BTreeMap, BTreeSet};

use diskmoor_core::{Error, ErrorKind, Result};
use futures::{StreamExt, stream};

use crate::{
    client::Client,
    error,
    id::{self, Place, Resource},
    wire::Named,
};

/// Google states no limit on a filter's length, so stay within what any URL can carry.
const FILTER_BYTES: usize = 1500;
/// With more filters than this, listing the whole zone is likely to take fewer requests.
const FEW_FILTERS: usize = 4;
const LISTS_AT_ONCE: usize = 8;

/// Reads `wanted`, and says what Compute calls it. `None` is proof that it does not exist.
pub(crate) async fn one<T: Named>(
    client: &Client,
    wanted: &Resource,
) -> Result<Option<(Resource, T)>> {
    let item = match client.get::<T>(wanted).await {
        // Only the wording tells Compute's 404s apart. If that is new to us, a list decides.
        Err(error) if error::is_not_found(&error) && error.kind() != ErrorKind::InvalidInput => {
            by_filter(client, wanted).await?
        }
        answer => answer?,
    };
    let Some(item) = item else { return Ok(None) };
    let found = Resource::from_link(T::KIND, item.self_link())?;
    if found.place != wanted.place || !(found.name == wanted.name || id::is_number(&wanted.name)) {
        let message = format!("asked for {wanted}, and Compute answered with {found}");
        return Err(Error::new(ErrorKind::Other, message));
    }
    Ok(Some((found, item)))
}

async fn by_filter<T: Named>(client: &Client, wanted: &Resource) -> Result<Option<T>> {
    let filter = match &wanted.name {
        number if id::is_number(number) => format!("id = {number}"),
        name => format!("name = \"{name}\""),
    };
    let mut found = None;
    let take = |page: Vec<T>| {
        found = page.into_iter().next();
        found.is_none()
    };
    client.list(&wanted.place, Some(&filter), take).await?;
    Ok(found)
}

/// Lists the zones and regions that hold several of `ids`, and returns those that it finds there.
/// A list that fails leaves its remainder to single reads, unless they would fail alike.
pub(crate) async fn many<T: Named>(
    client: &Client,
    ids: &[impl AsRef<str> + Sync],
) -> Result<Vec<(Resource, T)>> {
    let mut by_place = BTreeMap::<Place, BTreeSet<String>>::new();
    for id in ids {
        let Resource { place, name, .. } = Resource::from_link(T::KIND, id.as_ref())?;
        by_place.entry(place).or_default().insert(name);
    }
    let searches: Vec<_> = by_place
        .into_iter()
        .filter(|(_, names)| names.len() > 1)
        .map(|(place, missing)| Search { place, missing, found: Vec::new() }.run(client))
        .collect();
    let mut searches = stream::iter(searches).buffer_unordered(LISTS_AT_ONCE);
    let mut found = Vec::new();
    while let Some(of_place) = searches.next().await {
        found.extend(of_place?);
    }
    Ok(found)
}

struct Search<T> {
    place: Place,
    missing: BTreeSet<String>,
    found: Vec<(Resource, T)>,
}

impl<T: Named> Search<T> {
    async fn run(mut self, client: &Client) -> Result<Vec<(Resource, T)>> {
        if let Err(error) = self.list(client).await {
            if matches!(error.kind(), ErrorKind::Throttled | ErrorKind::Unauthenticated) {
                return Err(error);
            }
            tracing::debug!(%error, place = %self.place, "a list failed; reading singly");
        }
        Ok(self.found)
    }

    async fn list(&mut self, client: &Client) -> Result<()> {
        let place = self.place.clone();
        let mut pages_left = name_filters(&self.missing).len();
        if pages_left > FEW_FILTERS {
            // The zone may be far larger than the question: give up once filters would have cost less.
            let take = |page| {
                pages_left -= 1;
                self.take(page) && pages_left > 0
            };
            client.list(&place, None, take).await?;
            if pages_left > 0 {
                return Ok(());
            }
        }
        for filter in name_filters(&self.missing) {
            client.list(&place, Some(&filter), |page| self.take(page)).await?;
        }
        Ok(())
    }

    /// Keeps what was asked for, and says whether anything is still missing.
    fn take(&mut self, page: Vec<T>) -> bool {
        for item in page {
            if let Ok(resource) = Resource::from_link(T::KIND, item.self_link())
                && resource.place == self.place
                && self.missing.remove(&resource.name)
            {
                self.found.push((resource, item));
            }
        }
        !self.missing.is_empty()
    }
}

/// Filters that between them match exactly `names`, none of which has a character special to RE2.
fn name_filters(names: &BTreeSet<String>) -> Vec<String> {
    let mut patterns = Vec::<String>::new();
    for name in names {
        match patterns.last_mut() {
            Some(pattern) if pattern.len() + name.len() < FILTER_BYTES => {
                pattern.push('|');
                pattern.push_str(name);
            }
            _ => patterns.push(name.clone()),
        }
    }
    patterns.into_iter().map(|pattern| format!("name eq \"{pattern}\"")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_are_short_and_name_everything_once() {
        let names: BTreeSet<_> = (0..100).map(|n| format!("pvc-{n:036}")).collect();
        let filters = name_filters(&names);
        assert_eq!(filters.len(), 3);
        let patterns = filters.iter().map(|filter| filter.split('"').nth(1).unwrap());
        assert!(patterns.clone().all(|pattern| pattern.len() <= FILTER_BYTES));
        assert!(patterns.flat_map(|pattern| pattern.split('|')).eq(&names));
    }
}
