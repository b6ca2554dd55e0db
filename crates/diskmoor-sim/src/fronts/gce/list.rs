//! Zonal, regional and aggregated lists, a page at a time.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use serde_json::{Value, json};

use super::filter::Filter;
use super::ids::{self, location_of, name_of, region_of};
use super::mask::{self, Schema};
use super::route::Route;
use super::{MINUTE, Outcome, attr, refuse, render};
use crate::host::message::Request;
use crate::model::{Bucket, Operation, World};

const LARGEST_PAGE: usize = 500;
/// What filters drop is charged, once one list drops more than this.
const FREE_TO_DROP: u32 = 10_000;
const DROPPED: Bucket = Bucket::windowed(750_000, MINUTE);
const TOKEN_STEM: &str = "after:";

pub(super) fn zones(world: &mut World, route: &Route, request: &Request) -> Outcome {
    let query = Query::of(world, request, &mask::ZONE)?;
    let project = format!("projects/{}", route.project);
    let mut names = [&super::ZONES[..], &super::DISTANT_ZONES].concat();
    names.sort_unstable();
    let later = names.iter().filter(|name| **name > query.after.as_str());
    let page = query.page(later.map(|name| (*name, name)), |name| {
        json!({
            "kind": "compute#zone",
            "name": name,
            "status": "UP",
            "region": render::link(&format!("{project}/regions/{}", region_of(name))),
            "selfLink": render::link(&format!("{project}/zones/{name}")),
        })
    });
    page.finish(world, route, "compute#zoneList", &format!("{project}/zones"))
}

pub(super) fn instances(world: &mut World, route: &Route, request: &Request) -> Outcome {
    let query = Query::of(world, request, &mask::INSTANCE)?;
    let prefix = route.prefix("instances");
    let after = format!("{prefix}{}", query.after);
    let all = world.instances(&prefix, &after).map(|vm| (name_of(&vm.id), vm));
    let page = query.page(all, |vm| render::instance(world, vm));
    page.finish(world, route, "compute#instanceList", &prefix)
}

pub(super) fn disks(world: &mut World, route: &Route, request: &Request) -> Outcome {
    let query = Query::of(world, request, &mask::DISK)?;
    let prefix = route.prefix("disks");
    let after = format!("{prefix}{}", query.after);
    let all = world.disks(&prefix, &after).map(|disk| (name_of(&disk.id), disk));
    let page = query.page(all, |disk| render::disk(world, disk));
    page.finish(world, route, "compute#diskList", &prefix)
}

pub(super) fn all_instances(world: &World, route: &Route, request: &Request) -> Outcome {
    let query = Query::of(world, request, &mask::INSTANCE)?;
    let prefix = format!("projects/{}/", route.project);
    let all = world.instances(&prefix, &query.after).map(|vm| (vm.id.as_str(), vm));
    let page =
        query.page(all.filter(|it| is_reachable(world, it.0)), |vm| render::instance(world, vm));
    page.aggregate(world, request, &prefix, "instance")
}

pub(super) fn all_disks(world: &World, route: &Route, request: &Request) -> Outcome {
    let query = Query::of(world, request, &mask::DISK)?;
    let prefix = format!("projects/{}/", route.project);
    let all = world.disks(&prefix, &query.after).map(|disk| (disk.id.as_str(), disk));
    let page =
        query.page(all.filter(|it| is_reachable(world, it.0)), |disk| render::disk(world, disk));
    page.aggregate(world, request, &prefix, "disk")
}

fn is_reachable(world: &World, id: &str) -> bool {
    world.attrs.get(attr::UNREACHABLE_ZONE) != Some(name_of(location_of(id)))
}

pub(super) fn operations(world: &mut World, route: &Route, request: &Request) -> Outcome {
    let query = Query::of(world, request, &mask::OPERATION)?;
    let instances = route.prefix("instances");
    // The two uses of `rules_out` only save work: the whole filter is applied afterwards.
    let candidates: Box<dyn Iterator<Item = &Operation>> =
        if query.filter.rules_out("status", "DONE") {
            Box::new(world.unfinished())
        } else {
            Box::new(world.operations())
        };
    let is_wanted = |id: &str| {
        let number = world.instance(id).map_or_else(|| ids::number(id), ids::instance_number);
        !query.filter.rules_out("targetId", &number.to_string())
    };
    let starting =
        world.instances(&instances, &instances).filter(|vm| vm.attrs.has(attr::START_PENDING));
    let mut all: Vec<_> = candidates
        .filter(|op| op.instance.starts_with(&instances) && is_wanted(&op.instance))
        .map(|op| (ids::operation_name(op.id), render::operation(op)))
        .chain(starting.map(render::pending_start))
        .filter(|(name, _)| *name > query.after)
        .collect();
    all.sort_by(|(one, _), (other, _)| one.cmp(other));
    let page = query.page(all.iter().map(|(name, op)| (name.as_str(), op)), Value::clone);
    page.finish(world, route, "compute#operationList", &route.prefix("operations"))
}

struct Query {
    filter: Filter,
    /// The last name of the page before.
    after: String,
    size: usize,
}

struct Page {
    items: Vec<Value>,
    /// Where the next page starts, if there is one.
    next_after: Option<String>,
    dropped: u32,
}

impl Query {
    fn of(world: &World, request: &Request, schema: &Schema) -> Outcome<Self> {
        let filter = request.param("filter");
        if let Some(order) = request.param("orderBy") {
            if filter.is_some() {
                let why = "Specifying both a list filter and sort order is not supported.";
                return Err(refuse::invalid("orderBy", &order, why));
            } else if order != "name" {
                return Err(refuse::invalid(
                    "orderBy",
                    &order,
                    "The simulator sorts by name only.",
                ));
            }
        }
        let asked = request.param("maxResults").unwrap_or_else(|| "0".to_owned());
        let size = match asked.parse() {
            Ok(0) => LARGEST_PAGE,
            Ok(size @ ..=LARGEST_PAGE) => size,
            _ => return Err(refuse::invalid("maxResults", &asked, "Must be from 0 to 500.")),
        };
        let after = request.param("pageToken").map(|token| {
            read_token(&token).ok_or_else(|| refuse::invalid("pageToken", &token, "Malformed."))
        });
        let is_empty = after.is_none() && world.attrs.has(attr::EMPTY_FIRST_PAGE);
        Ok(Self {
            filter: Filter::parse(&filter.unwrap_or_default(), schema)?,
            after: after.transpose()?.unwrap_or_default(),
            size: if is_empty { 0 } else { world.page_size(size) },
        })
    }

    fn page<'a, T: 'a>(
        &self,
        all: impl Iterator<Item = (&'a str, &'a T)>,
        render: impl Fn(&T) -> Value,
    ) -> Page {
        let mut page = Page { items: Vec::new(), next_after: None, dropped: 0 };
        let mut last = "";
        for (name, item) in all {
            if !self.filter.accepts(name_of(name), || render(item)) {
                page.dropped += 1;
            } else if page.items.len() == self.size {
                page.next_after = Some(last.to_owned());
                break;
            } else {
                page.items.push(render(item));
                last = name;
            }
        }
        page
    }
}

impl Page {
    fn finish(self, world: &mut World, route: &Route, kind: &str, prefix: &str) -> Outcome {
        if self.dropped > FREE_TO_DROP {
            let quota = format!("dropped/{}", route.quota_scope());
            let charged = world.quotas.take_many(&quota, DROPPED, self.dropped);
            charged.map_err(|_| refuse::rate_limit("filtered-out resources"))?;
        }
        let path = prefix.trim_end_matches('/');
        let mut answer = json!({"kind": kind, "id": path, "selfLink": render::link(path)});
        render::set_unless_empty(&mut answer, "items", self.items);
        Ok(with_token(answer, self.next_after))
    }

    /// `noun` is `instance` or `disk`, and `prefix` the project's path.
    fn aggregate(self, world: &World, request: &Request, prefix: &str, noun: &str) -> Outcome {
        let path = format!("{prefix}aggregated/{noun}s");
        let kind = format!("compute#{noun}AggregatedList");
        let mut answer = json!({"kind": kind, "id": path, "selfLink": render::link(&path)});
        for zone in super::DISTANT_ZONES {
            answer["items"][format!("zones/{zone}")] =
                json!({"warning": {"code": "NO_RESULTS_ON_PAGE"}});
        }
        let mut parts = BTreeMap::<String, Vec<Value>>::new();
        for item in self.items {
            let link = item["selfLink"].as_str().unwrap_or_default();
            let place = location_of(link).split_once(prefix).unwrap_or_default().1.to_owned();
            parts.entry(place).or_default().push(item);
        }
        for (place, items) in parts {
            answer["items"][place] = json!({ format!("{noun}s"): items });
        }
        if let Some(zone) = world.attrs.get(attr::UNREACHABLE_ZONE) {
            if request
                .param("returnPartialSuccess")
                .is_none_or(|flag| !flag.eq_ignore_ascii_case("true"))
            {
                return Err(refuse::backend_error());
            }
            answer["unreachables"] = json!([render::link(&format!("{prefix}zones/{zone}"))]);
        }
        Ok(with_token(answer, self.next_after))
    }
}

fn with_token(mut answer: Value, next_after: Option<String>) -> Value {
    if let Some(after) = next_after {
        answer["nextPageToken"] = json!(URL_SAFE.encode(format!("{TOKEN_STEM}{after}")));
    }
    answer
}

fn read_token(token: &str) -> Option<String> {
    let text = String::from_utf8(URL_SAFE.decode(token).ok()?).ok()?;
    text.strip_prefix(TOKEN_STEM).map(str::to_owned)
}
