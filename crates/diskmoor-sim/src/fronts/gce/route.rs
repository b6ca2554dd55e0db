//! Which call a request is, and what it names.

use super::ids::{self, region_of};
use super::{DISTANT_ZONES, Outcome, PROJECT, PROJECT_NUMBER, ZONES, refuse};
use crate::front::{Call, Class};
use crate::host::message::Request;
use crate::model::{Disk, Instance, Operation, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    GetProject,
    ListZones,
    GetInstance,
    ListInstances,
    Attach,
    Detach,
    Stop,
    Start,
    GetDisk,
    ListDisks,
    AllInstances,
    AllDisks,
    GetOperation,
    ListOperations,
    Wait,
}

impl Action {
    pub(super) fn is_write(self) -> bool {
        matches!(self, Self::Attach | Self::Detach | Self::Stop | Self::Start)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Route {
    pub(super) action: Action,
    pub(super) project: String,
    regional: bool,
    /// The zone or region. Empty for the project itself.
    pub(super) location: String,
    /// Empty for a list.
    name: String,
}

pub(super) fn classify(request: &Request) -> Call {
    let Some(route) = Route::of(request) else {
        let class = if request.method.is_safe() { Class::Read } else { Class::Write };
        return Call::new(class, "unknown");
    };
    let (class, name) = match (route.action, route.regional) {
        (Action::GetProject, _) => (Class::Read, "projects.get"),
        (Action::ListZones, _) => (Class::Read, "zones.list"),
        (Action::GetInstance, _) => (Class::Read, "instances.get"),
        (Action::ListInstances, _) => (Class::Read, "instances.list"),
        (Action::AllInstances, _) => (Class::Read, "instances.aggregatedList"),
        (Action::AllDisks, _) => (Class::Read, "disks.aggregatedList"),
        (Action::Attach, _) => (Class::Write, "instances.attachDisk"),
        (Action::Detach, _) => (Class::Write, "instances.detachDisk"),
        (Action::Stop, _) => (Class::Write, "instances.stop"),
        (Action::Start, _) => (Class::Write, "instances.start"),
        (Action::GetDisk, false) => (Class::Read, "disks.get"),
        (Action::GetDisk, true) => (Class::Read, "regionDisks.get"),
        (Action::ListDisks, false) => (Class::Read, "disks.list"),
        (Action::ListDisks, true) => (Class::Read, "regionDisks.list"),
        (Action::ListOperations, _) => (Class::Read, "zoneOperations.list"),
        (Action::GetOperation, _) => (Class::Poll, "zoneOperations.get"),
        (Action::Wait, _) => (Class::Poll, "zoneOperations.wait"),
    };
    Call::new(class, name).later_page(request.param("pageToken").is_some())
}

impl Route {
    pub(super) fn of(request: &Request) -> Option<Self> {
        let segments = request.segments();
        let segments: Vec<_> = segments.iter().map(String::as_str).collect();
        let ["compute", "v1" | "beta", "projects", project, rest @ ..] = &segments[..] else {
            return None;
        };
        let (action, name) = match (request.method.as_str(), rest) {
            ("GET", []) => (Action::GetProject, ""),
            ("GET", ["zones"]) => (Action::ListZones, ""),
            ("GET", ["aggregated", "instances"]) => (Action::AllInstances, ""),
            ("GET", ["aggregated", "disks"]) => (Action::AllDisks, ""),
            ("GET", ["zones", _, "instances"]) => (Action::ListInstances, ""),
            ("GET", ["zones", _, "instances", name]) => (Action::GetInstance, *name),
            ("POST", ["zones", _, "instances", name, "attachDisk"]) => (Action::Attach, *name),
            ("POST", ["zones", _, "instances", name, "detachDisk"]) => (Action::Detach, *name),
            ("POST", ["zones", _, "instances", name, "stop"]) => (Action::Stop, *name),
            ("POST", ["zones", _, "instances", name, "start"]) => (Action::Start, *name),
            ("GET", ["zones" | "regions", _, "disks"]) => (Action::ListDisks, ""),
            ("GET", ["zones" | "regions", _, "disks", name]) => (Action::GetDisk, *name),
            ("GET", ["zones", _, "operations"]) => (Action::ListOperations, ""),
            ("GET", ["zones", _, "operations", name]) => (Action::GetOperation, *name),
            ("POST", ["zones", _, "operations", name, "wait"]) => (Action::Wait, *name),
            _ => return None,
        };
        (!segments.contains(&"")).then(|| Self {
            action,
            project: (*project).to_owned(),
            regional: rest.first() == Some(&"regions"),
            location: rest.get(1).copied().unwrap_or_default().to_owned(),
            name: name.to_owned(),
        })
    }

    /// The disk that the `source` of an attach names, by a full or partial URL.
    pub(super) fn of_source(source: &str) -> Option<Self> {
        let in_url = ["/compute/v1/", "/compute/beta/"].iter().find_map(|it| source.split_once(it));
        let path = in_url.map_or(source, |(_, path)| path);
        let ["projects", project, scope @ ("zones" | "regions"), location, "disks", name] =
            path.split('/').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (project, location, name) = (project.into(), location.into(), name.into());
        Some(Self {
            action: Action::GetDisk,
            project,
            regional: scope == "regions",
            location,
            name,
        })
    }

    /// Checks that the project and the location exist, and that the name is well formed.
    pub(super) fn located(mut self, world: &World) -> Outcome<Self> {
        if self.project == PROJECT_NUMBER {
            PROJECT.clone_into(&mut self.project);
        }
        let prefix = format!("projects/{}/", self.project);
        if self.project != PROJECT && world.disks(&prefix, "").next().is_none() {
            return Err(refuse::not_found(prefix.trim_end_matches('/')));
        }
        let (field, why) =
            if self.regional { ("region", "Unknown region.") } else { ("zone", "Unknown zone.") };
        let mut known = ZONES.into_iter().chain(DISTANT_ZONES);
        if !matches!(
            self.action,
            Action::GetProject | Action::ListZones | Action::AllInstances | Action::AllDisks
        ) && !known
            .any(|zone| self.location == if self.regional { region_of(zone) } else { zone })
        {
            return Err(refuse::invalid(field, &self.location, why));
        }
        if !(self.name.is_empty() || is_name(&self.name) || self.name.parse::<u64>().is_ok()) {
            let why =
                "Must be a match of regex '[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?|[1-9][0-9]{0,19}'";
            return Err(refuse::invalid("name", &self.name, why));
        }
        Ok(self)
    }

    /// Quotas are counted for each project and region.
    pub(super) fn quota_scope(&self) -> String {
        let region = if self.regional { &self.location } else { region_of(&self.location) };
        format!("{}/{region}", self.project)
    }

    /// Such as `projects/p/zones/z/disks/`.
    pub(super) fn prefix(&self, collection: &str) -> String {
        let scope = if self.regional { "regions" } else { "zones" };
        format!("projects/{}/{scope}/{}/{collection}/", self.project, self.location)
    }

    pub(super) fn instance<'a>(&self, world: &'a World) -> Outcome<&'a Instance> {
        let prefix = self.prefix("instances");
        let id = format!("{prefix}{}", self.name);
        let found = match self.name.parse::<u64>() {
            Ok(number) => {
                world.instances(&prefix, "").find(|vm| ids::instance_number(vm) == number)
            }
            Err(_) => world.instance(&id),
        };
        found.ok_or_else(|| refuse::not_found(&id))
    }

    pub(super) fn disk<'a>(&self, world: &'a World) -> Outcome<&'a Disk> {
        let prefix = self.prefix("disks");
        let id = format!("{prefix}{}", self.name);
        let found = match self.name.parse::<u64>() {
            Ok(number) => world.disks(&prefix, "").find(|disk| ids::number(&disk.id) == number),
            Err(_) => world.disk(&id),
        };
        found.ok_or_else(|| refuse::not_found(&id))
    }

    /// An operation is in its instance's zone, and nowhere else.
    pub(super) fn operation<'a>(&self, world: &'a World) -> Outcome<&'a Operation> {
        ids::operation_id(&self.name)
            .and_then(|id| world.operation(id))
            .filter(|operation| operation.instance.starts_with(&self.prefix("instances")))
            .ok_or_else(|| {
                refuse::not_found(&format!("{}{}", self.prefix("operations"), self.name))
            })
    }
}

fn is_name(text: &str) -> bool {
    text.len() <= 63
        && text.starts_with(|first: char| first.is_ascii_lowercase())
        && !text.ends_with('-')
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}
