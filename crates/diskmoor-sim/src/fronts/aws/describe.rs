//! DescribeInstances, DescribeVolumes and DescribeInstanceTypes.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::error::ApiError;
use super::params::{Filter, Params, check_instance_id, check_volume_id};
use super::{attr, render};
use crate::host::message::escape_xml;
use crate::model::{Attrs, Disk, Instance, World};

const COMMON: [&str; 3] = ["Filter", "MaxResults", "NextToken"];
const SHOW_HIDDEN: &str = "IncludeManagedResources";
const TOKEN_PREFIX: &str = "after ";

/// What a describe asks for.
struct Query<'a> {
    ids: BTreeSet<&'a str>,
    filters: Vec<Filter<'a>>,
    /// The filter on the ID, if it is a plain list, which spares a walk through everything.
    filtered_ids: Option<BTreeSet<&'a str>>,
    after: String,
    page_size: usize,
    shows_hidden: bool,
}

impl<'a> Query<'a> {
    /// `filters` starts with the one on the ID.
    fn parse(
        world: &World,
        params: &'a Params,
        id_name: &str,
        filters: &[&str],
        largest_page: usize,
    ) -> Result<Self, ApiError> {
        let mut known = [&COMMON[..], &[id_name]].concat();
        known.extend((!world.attrs.has(attr::OLD_ENDPOINT)).then_some(SHOW_HIDDEN));
        params.allow_only(&known)?;
        let ids: BTreeSet<_> = params.list(id_name).into_iter().collect();
        let mut given = params.filters(filters)?;
        let plain = given.iter().position(|it| it.name == filters[0] && !it.has_wildcards());
        let filtered_ids = plain.map(|index| given.remove(index).values.into_iter().collect());

        let page_size = match params.get("MaxResults") {
            Some(_) if !ids.is_empty() => {
                let message =
                    format!("The parameter {id_name} cannot be used with the parameter maxResults");
                return Err(ApiError::client("InvalidParameterCombination", message));
            }
            Some(text) => match text.parse::<usize>() {
                Ok(size @ 5..) => world.page_size(size.min(largest_page)),
                _ => return Err(ApiError::bad_value("maxResults", text, "Expecting 5 or more.")),
            },
            None => usize::MAX,
        };
        let (after, page_size) = match params.get("NextToken") {
            Some(token) => (decode_token(token)?, page_size),
            None if page_size < usize::MAX && world.attrs.has(attr::EMPTY_FIRST_PAGE) => {
                (String::new(), 0)
            }
            None => (String::new(), page_size),
        };
        let shows_hidden = params.flag(SHOW_HIDDEN)?;
        Ok(Self { ids, filters: given, filtered_ids, after, page_size, shows_hidden })
    }

    fn shows(&self, attrs: &Attrs) -> bool {
        self.shows_hidden || !attrs.has(attr::HIDDEN)
    }

    /// The IDs that were named and that `find` does not know.
    fn unknown<T>(&self, find: impl Fn(&str) -> Option<T>) -> Vec<&'a str> {
        self.ids.iter().copied().filter(|id| find(id).is_none()).collect()
    }

    /// One page in the element `set`. `all` gives every ID in order; `item` renders one that exists
    /// and passes the other filters.
    fn page<'w, All: Iterator<Item = &'w str>>(
        &'w self,
        set: &str,
        all: impl FnOnce() -> All,
        item: impl Fn(&str) -> Option<String>,
    ) -> String {
        let named = Some(&self.ids).filter(|ids| !ids.is_empty()).or(self.filtered_ids.as_ref());
        let candidates: Box<dyn Iterator<Item = &str>> = match named {
            Some(ids) => Box::new(ids.iter().map(|id| -> &'w str { id })),
            None => Box::new(all()),
        };
        let mut items = candidates
            .filter(|id| *id > self.after.as_str())
            .filter(|id| self.filtered_ids.as_ref().is_none_or(|ids| ids.contains(id)))
            .filter_map(|id| Some((id, item(id)?)));
        let (mut body, mut last) = (String::new(), self.after.as_str());
        for (id, xml) in items.by_ref().take(self.page_size) {
            body += &xml;
            last = id;
        }
        let token = items.next().map(|_| BASE64_STANDARD.encode(format!("{TOKEN_PREFIX}{last}")));
        let token = token.map(|token| format!("<nextToken>{token}</nextToken>"));
        format!("<{set}>{body}</{set}>{}", token.unwrap_or_default())
    }
}

fn decode_token(token: &str) -> Result<String, ApiError> {
    let text = BASE64_STANDARD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let after = text.and_then(|text| Some(text.strip_prefix(TOKEN_PREFIX)?.to_owned()));
    after.ok_or_else(|| ApiError::client("InvalidPaginationToken", "Invalid pagination token"))
}

pub(super) fn instances(world: &World, params: &Params) -> Result<String, ApiError> {
    let filters = ["instance-id", "private-dns-name", "instance-state-name"];
    let query = Query::parse(world, params, "InstanceId", &filters, 1000)?;
    query.ids.iter().try_for_each(|id| check_instance_id(id).map(drop))?;
    let find = |id: &str| -> Option<(&Instance, &str)> {
        let living = world.seen_instance(id).map(|it| (it, render::instance_state(it)));
        let listed = !world.attrs.has(attr::PURGE_TERMINATED);
        let found =
            living.or(world.deleted_instance(id).filter(|_| listed).map(|it| (it, "terminated")));
        found.filter(|(instance, _)| query.shows(&instance.attrs))
    };
    if let Some(zone) = world.attrs.get(attr::IMPAIRED_ZONE)
        && (query.ids.is_empty()
            || query.ids.iter().any(|id| find(id).is_some_and(|(it, _)| it.zone == zone)))
    {
        return Err(ApiError::new(
            503,
            "Unavailable",
            "The service is unavailable. Please try again shortly.",
        ));
    }
    if let unknown @ [_, ..] = &query.unknown(find)[..] {
        return Err(ApiError::no_instances(unknown));
    }
    let all = || {
        let both =
            world.instances("", &query.after).chain(world.deleted_instances("", &query.after));
        both.map(|instance| instance.id.as_str()).collect::<BTreeSet<_>>().into_iter()
    };
    Ok(query.page("reservationSet", all, |id| {
        let (instance, state) = find(id)?;
        let passes = |filter: &Filter| match filter.name {
            "instance-id" => filter.matches(id),
            "private-dns-name" => filter.matches(&render::private_dns_name(instance, state)),
            _ => filter.matches(state),
        };
        query.filters.iter().all(passes).then(|| render::reservation(instance, state))
    }))
}

pub(super) fn volumes(world: &World, params: &Params) -> Result<String, ApiError> {
    let filters = ["volume-id", "attachment.instance-id", "attachment.status"];
    let query = Query::parse(world, params, "VolumeId", &filters, 500)?;
    query.ids.iter().try_for_each(|id| check_volume_id(id).map(drop))?;
    let find =
        |id: &str| -> Option<&Disk> { world.seen_disk(id).filter(|it| query.shows(&it.attrs)) };
    if let unknown @ [_, ..] = &query.unknown(find)[..] {
        return Err(ApiError::no_volumes(unknown));
    }
    let all = || world.disks("", &query.after).map(|disk| disk.id.as_str());
    Ok(query.page("volumeSet", all, |id| {
        let disk = find(id)?;
        let links = disk.links.iter();
        let passes = |filter: &Filter| match filter.name {
            "volume-id" => filter.matches(id),
            "attachment.instance-id" => links.clone().any(|link| filter.matches(&link.instance)),
            _ => links.clone().any(|link| filter.matches(render::attachment_state(disk, link))),
        };
        query.filters.iter().all(passes).then(|| render::volume(disk))
    }))
}

/// Only a type with more than one EBS card states their number.
pub(super) fn instance_types(params: &Params) -> Result<String, ApiError> {
    params.allow_only(&["InstanceType"])?;
    let item = |name: &str| {
        let cards = Some(render::ebs_cards(name)).filter(|cards| *cards > 1);
        let cards = cards.map(|cards| format!("<maximumEbsCards>{cards}</maximumEbsCards>"));
        format!(
            "<item><instanceType>{}</instanceType>\
             <instanceStorageSupported>{}</instanceStorageSupported>\
             <ebsInfo><nvmeSupport>required</nvmeSupport>{}</ebsInfo></item>",
            escape_xml(name),
            render::has_instance_store(name),
            cards.unwrap_or_default()
        )
    };
    let items: String = params.list("InstanceType").into_iter().map(item).collect();
    Ok(format!("<instanceTypeSet>{items}</instanceTypeSet>"))
}

pub(super) fn zones(params: &Params, region: &str) -> Result<String, ApiError> {
    params.allow_only(&[])?;
    let region = escape_xml(region);
    let item = |letter: char| {
        format!(
            "<item><zoneName>{region}{letter}</zoneName><zoneState>available</zoneState>\
             <regionName>{region}</regionName></item>"
        )
    };
    let items: String = ('a'..='f').map(item).collect();
    Ok(format!("<availabilityZoneInfo>{items}</availabilityZoneInfo>"))
}
