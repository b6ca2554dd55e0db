//! The property collector: reading in pages, and waiting for updates.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::VsphereFront;
use super::caller::Caller;
use super::fault::{Fault, answer};
use super::inventory::Moref;
use super::properties::Reader;
use super::schema::Arg;
use super::value::Value;
use crate::front::Reply;
use crate::model::{Until, World};

/// The server pages unasked, and gives no more than the larger number however it is asked.
const USUAL_PAGE: i64 = 100;
const LARGEST_PAGE: i64 = 1000;
const LONGEST_WAIT: i64 = 3600;

/// One session's collector.
#[derive(Debug, Default)]
pub(super) struct Collector {
    last_id: u64,
    /// The unread objects of each token, and the size of their pages.
    pages: BTreeMap<String, (VecDeque<String>, usize)>,
    filters: BTreeMap<String, Spec>,
    /// What was last reported, by filter and object.
    reported: BTreeMap<(String, Moref), Properties>,
    version: u64,
    /// A new wait cancels the one before it.
    waits: u64,
}

/// Each set property's `val` element, in the server's own order.
type Properties = BTreeMap<String, String>;

#[derive(Debug)]
struct Spec {
    paths: BTreeMap<String, Vec<String>>,
    roots: Vec<(Moref, bool, Vec<Step>)>,
    omits_missing: bool,
}

#[derive(Debug)]
struct Step {
    kind: String,
    path: String,
    skip: bool,
    next: Vec<Step>,
}

struct Content {
    object: Moref,
    properties: Properties,
    missing: Vec<(String, Fault)>,
}

impl Spec {
    fn read(spec: Arg<'_>) -> Result<Self, Fault> {
        let mut paths = BTreeMap::<_, Vec<_>>::new();
        for set in spec.all("propSet") {
            let wanted = set.all("pathSet").map(|path| path.value().to_owned());
            paths.entry(set.text("type").to_owned()).or_default().extend(wanted);
        }
        let root = |set: Arg<'_>| (set.moref("obj"), set.flag("skip"), Step::all_in(set));
        let roots: Vec<_> = spec.all("objectSet").map(root).collect();
        if paths.is_empty() || roots.is_empty() {
            return Err(Fault::invalid_request("A filter needs a propSet and an objectSet"));
        }
        Ok(Self { paths, roots, omits_missing: spec.flag("reportMissingObjectsInResults") })
    }

    fn collect(&self, reader: &Reader<'_>) -> Result<Vec<Content>, Fault> {
        let mut objects = Vec::new();
        for (root, skip, steps) in &self.roots {
            if reader.exists(root) {
                objects.extend((!skip).then(|| root.clone()));
                Step::follow(steps, root, reader, &mut objects)?;
            } else if !self.omits_missing {
                return Err(Fault::no_object(root));
            }
        }
        let mut seen = BTreeSet::new();
        let mut contents = Vec::new();
        for object in objects.into_iter().filter(|object| seen.insert(object.clone())) {
            let Some(paths) = self.paths.get(&object.kind) else { continue };
            let (mut properties, mut missing) = (Properties::new(), Vec::new());
            for path in paths {
                match (reader.get(&object, path)?, reader.obstacle(&object)) {
                    (_, Some(fault)) => missing.push((path.clone(), fault)),
                    (value, None) => properties.extend(value.xml().map(|xml| (path.clone(), xml))),
                }
            }
            contents.push(Content { object, properties, missing });
        }
        Ok(contents)
    }
}

impl Step {
    fn all_in(parent: Arg<'_>) -> Vec<Self> {
        let step = |set: Arg<'_>| Self {
            kind: set.text("type").to_owned(),
            path: set.text("path").to_owned(),
            skip: set.flag("skip"),
            next: Self::all_in(set),
        };
        parent.all("selectSet").map(step).collect()
    }

    fn follow(
        steps: &[Self],
        from: &Moref,
        reader: &Reader<'_>,
        found: &mut Vec<Moref>,
    ) -> Result<(), Fault> {
        for step in steps.iter().filter(|step| step.kind == from.kind) {
            let Value::Objects(objects) = reader.get(from, &step.path)? else {
                return Err(Fault::invalid_argument("selectSet.path"));
            };
            for object in objects.into_iter().filter(|_| reader.obstacle(from).is_none()) {
                found.extend((!step.skip).then(|| object.clone()));
                Self::follow(&step.next, &object, reader, found)?;
            }
        }
        Ok(())
    }
}

impl Content {
    fn xml(&self) -> String {
        let mut xml = format!("<objects>{}", self.object.xml("obj"));
        for (name, value) in &self.properties {
            xml.extend(["<propSet><name>", name, "</name>", value, "</propSet>"]);
        }
        for (path, fault) in &self.missing {
            xml += &format!(
                "<missingSet><path>{path}</path><fault>{}</fault></missingSet>",
                fault.localized()
            );
        }
        xml + "</objects>"
    }
}

impl Collector {
    pub(super) fn objects(&self) -> usize {
        self.pages.len() + self.filters.len()
    }

    pub(super) fn new_id(&mut self) -> String {
        self.last_id += 1;
        format!("session[52a1]{}", self.last_id)
    }

    pub(super) fn create_filter(&mut self, call: Arg<'_>) -> Result<String, Fault> {
        let spec = Spec::read(call.get("spec").ok_or_else(|| Fault::invalid_argument("spec"))?)?;
        let id = self.new_id();
        self.filters.insert(id.clone(), spec);
        Ok(Moref::new("PropertyFilter", id).xml("returnval"))
    }

    pub(super) fn destroy_filter(&mut self, filter: &Moref) -> Result<String, Fault> {
        self.reported.retain(|(id, _), _| *id != filter.id);
        self.filters
            .remove(&filter.id)
            .map(|_| String::new())
            .ok_or_else(|| Fault::no_object(filter))
    }

    /// A token works once.
    pub(super) fn next_page(&mut self, world: &World, token: &str) -> Result<String, Fault> {
        let (objects, size) =
            self.pages.remove(token).ok_or_else(|| Fault::invalid_argument("token"))?;
        Ok(self.page(objects, world.page_size(size)))
    }

    fn page(&mut self, mut objects: VecDeque<String>, size: usize) -> String {
        if objects.is_empty() {
            return String::new();
        }
        let page: String = objects.drain(..size.min(objects.len())).collect();
        if objects.is_empty() {
            return format!("<returnval>{page}</returnval>");
        }
        let token = self.new_id();
        self.pages.insert(token.clone(), (objects, size));
        format!("<returnval><token>{token}</token>{page}</returnval>")
    }

    /// Takes `now` as reported, and returns how it differs from what was.
    fn update(&mut self, now: BTreeMap<(String, Moref), Properties>) -> Option<String> {
        let before = std::mem::replace(&mut self.reported, now);
        let mut by_filter = BTreeMap::<_, String>::new();
        let departed = before.keys().filter(|key| !self.reported.contains_key(key));
        for key in self.reported.keys().chain(departed) {
            let (old, new) = (before.get(key), self.reported.get(key));
            let kind = match (old, new) {
                _ if old == new => continue,
                (None, _) => "enter",
                (_, None) => "leave",
                _ => "modify",
            };
            let xml = by_filter.entry(&key.0).or_default();
            *xml += &format!("<objectSet><kind>{kind}</kind>{}", key.1.xml("obj"));
            for (name, value) in new.into_iter().flatten() {
                if old.and_then(|old| old.get(name)) != Some(value) {
                    *xml += &format!(
                        "<changeSet><name>{name}</name><op>assign</op>{value}</changeSet>"
                    );
                }
            }
            *xml += "</objectSet>";
        }
        let set = |(id, updates): (&String, String)| {
            format!(
                "<filterSet>{}{updates}</filterSet>",
                Moref::new("PropertyFilter", id).xml("filter")
            )
        };
        let sets: String = by_filter.into_iter().map(set).collect();
        self.version += u64::from(!sets.is_empty());
        (!sets.is_empty())
            .then(|| format!("<returnval><version>{}</version>{sets}</returnval>", self.version))
    }
}

impl VsphereFront {
    /// Without a session this succeeds too, and reports each property as missing.
    pub(super) fn retrieve(
        &mut self,
        world: &World,
        caller: &Caller,
        call: Arg<'_>,
    ) -> Result<String, Fault> {
        let reader = Reader { front: self, world, caller };
        let mut objects = VecDeque::new();
        for spec in call.all("specSet") {
            objects.extend(Spec::read(spec)?.collect(&reader)?.iter().map(Content::xml));
        }
        let asked = call.get("options").and_then(|options| options.number("maxObjects"));
        let size = world.page_size(asked.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE) as usize);
        Ok(match self.sessions.get_mut(&caller.cookie) {
            Some(session) => session.collector.page(objects, size),
            None => Collector::default().page(objects, size),
        })
    }

    pub(super) fn wait_for_updates(
        &mut self,
        world: &World,
        caller: Caller,
        call: Arg<'_>,
    ) -> Result<Reply, Fault> {
        let collector = self.collector(world, &caller)?;
        match call.text("version") {
            "" => collector.reported.clear(),
            version if version == collector.version.to_string() => {}
            _ => return Err(Fault::new("InvalidCollectorVersion", "The version is out of date.")),
        }
        collector.waits += 1;
        let turn = collector.waits;
        let seconds = call.get("options").and_then(|options| options.number("maxWaitSeconds"));
        let limit =
            Duration::from_secs(seconds.unwrap_or(LONGEST_WAIT).clamp(0, LONGEST_WAIT) as u64);
        let from_scratch = call.text("version").is_empty();
        self.go_on_waiting(world, caller, turn, Instant::now() + limit, from_scratch)
    }

    fn go_on_waiting(
        &mut self,
        world: &World,
        caller: Caller,
        turn: u64,
        end: Instant,
        from_scratch: bool,
    ) -> Result<Reply, Fault> {
        if self.collector(world, &caller)?.waits != turn {
            return Err(Fault::new("RequestCanceled", "The task was canceled by a user."));
        }
        let reader = Reader { front: self, world, caller: &caller };
        let mut now = BTreeMap::new();
        if let Some(Collector { filters, reported, .. }) =
            self.sessions.get(&caller.cookie).map(|session| &session.collector)
        {
            for (id, spec) in filters {
                // The API reference warns that the list of recent tasks may cause no updates.
                let is_frozen =
                    !from_scratch && spec.roots.iter().any(|it| it.0.kind == "TaskManager");
                let contents = spec.collect(&reader)?.into_iter();
                let contents = contents.map(|it| ((id.clone(), it.object), it.properties));
                now.extend(contents.filter(|(key, _)| !is_frozen || reported.contains_key(key)));
            }
        }
        let left = end.saturating_duration_since(Instant::now());
        Ok(match self.collector(world, &caller)?.update(now) {
            None if !left.is_zero() => {
                Reply::wait(Until::AnyProgress, left, move |front: &mut Self, world, _| {
                    front
                        .go_on_waiting(world, caller, turn, end, false)
                        .unwrap_or_else(|f| f.response().into())
                })
            }
            updates => answer("WaitForUpdatesEx", &updates.unwrap_or_default()).into(),
        })
    }

    fn collector(&mut self, world: &World, caller: &Caller) -> Result<&mut Collector, Fault> {
        let session =
            self.sessions.get_mut(&caller.cookie).filter(|_| world.auth.accepts(&caller.cookie));
        session.map(|session| &mut session.collector).ok_or_else(Fault::not_authenticated)
    }
}
