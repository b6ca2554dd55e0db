//! Google Compute Engine's REST API, v1. Requests to `beta` get the same answers.
//!
//! An ID in the model is the path from `projects/` on. A link's slot is its device name.

mod create;
mod filter;
mod ids;
mod list;
mod login;
mod mask;
mod mutate;
mod power;
mod refuse;
mod render;
mod route;

use std::time::Duration;

use serde_json::Value;

pub use self::ids::number;
use self::login::Login;
pub use self::login::SERVICE_ACCOUNT;
use self::route::{Action, Route};
use crate::front::{Call, ClientConfig, Endpoint, Front, Rejection, Reply};
use crate::host::message::{Request, Response};
use crate::model::{Bucket, DiskSpec, Failure, InstanceSpec, Link, OperationId, Until, World};

/// The project that instances and disks are in, unless [`attr::PROJECT`] names another.
pub const PROJECT: &str = "sim-project";
/// Its number.
pub const PROJECT_NUMBER: &str = "628000000001";
/// The zones that a spec's index chooses from. They are all in one region.
pub const ZONES: [&str; 4] = ["us-central1-a", "us-central1-b", "us-central1-c", "us-central1-f"];
/// Zones of other regions, for [`attr::ZONE`].
pub const DISTANT_ZONES: [&str; 2] = ["europe-west1-b", "u-europe-central2-a"];

/// The attributes that this front reads.
pub mod attr {
    /// Instance or disk: its name.
    pub const NAME: &str = "name";
    /// Instance or disk: its project, which thereby exists.
    pub const PROJECT: &str = "project";
    /// Instance or disk: its zone, by name.
    pub const ZONE: &str = "zone";
    /// Instance or disk: the `status` to show.
    pub const STATUS: &str = "status";
    /// Instance: it has a local SSD.
    pub const LOCAL_SSD: &str = "local_ssd";
    /// Instance: it is a Spot VM, whose guest gets less time to shut down.
    pub const SPOT: &str = "spot";
    /// Instance: it has `scheduling.skipGuestOsShutdown`.
    pub const SKIPS_SHUTDOWN: &str = "skips_shutdown";
    /// Instance: its custom host name, such as `db.example.com`.
    pub const HOSTNAME: &str = "hostname";
    /// Instance: a `start` has been accepted, and only the list of operations shows it.
    pub const START_PENDING: &str = "start_pending";
    /// Disk: it is regional, with replicas in its zone and the next.
    pub const REGIONAL: &str = "regional";
    /// Disk: its type. A shareable `pd-ssd` is multi-writer.
    pub const TYPE: &str = "type";
    /// Disk: a Hyperdisk's `accessMode`.
    pub const ACCESS_MODE: &str = "access_mode";
    /// World: a zone that the lists of all zones cannot reach.
    pub const UNREACHABLE_ZONE: &str = "unreachable_zone";
    /// World: `wait` returns at once, as it may under load.
    pub const IMPATIENT_WAIT: &str = "impatient_wait";
    /// World: every list begins with an empty page.
    pub const EMPTY_FIRST_PAGE: &str = "empty_first_page";
    /// World: reads list a disk only while it is fully attached. Otherwise they list it from the
    /// start of the attach to the end of the detach. Which of the two Compute does is not known.
    pub const HIDE_TRANSITIONS: &str = "hide_transitions";
}

const MINUTE: Duration = Duration::from_secs(60);
/// Reads and writes each have one of these, for each project and region.
const RATE: Bucket = Bucket::windowed(1500, MINUTE);
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// An answer before its field mask is applied, or a refusal.
type Outcome<T = Value> = Result<T, Response>;

/// The Compute front.
#[derive(Debug, Default)]
pub struct GceFront {
    request_ids: mutate::RequestIds,
    keys: login::Keys,
}

impl GceFront {
    fn serve(&mut self, world: &mut World, request: &Request) -> Outcome<Reply> {
        let framed = ["content-length", "transfer-encoding"].map(|name| request.header(name));
        if request.method == http::Method::POST && framed == [None, None] {
            return Err(refuse::length_required());
        }
        if let Some(login) = Login::of(request) {
            return Ok(refuse::json(200, &self.keys.serve(login, world, request)?).into());
        }
        let route = Route::of(request).ok_or_else(refuse::no_such_url)?;
        if !request.bearer_token().is_some_and(|token| world.auth.accepts(token)) {
            return Err(refuse::unauthenticated());
        }
        let route = route.located(world)?;
        let group = if route.action.is_write() { "writes" } else { "reads" };
        let quota = format!("{group}/{}", route.quota_scope());
        world.quotas.take(&quota, RATE).map_err(|_| refuse::rate_limit(group))?;
        let mask = mask::Mask::of(request, route.action)?;

        let answer = match route.action {
            Action::GetProject => render::project(&route.project),
            Action::GetInstance => render::instance(world, route.instance(world)?),
            Action::GetDisk => render::disk(world, route.disk(world)?),
            Action::GetOperation => render::operation(route.operation(world)?),
            Action::ListZones => list::zones(world, &route, request)?,
            Action::ListInstances => list::instances(world, &route, request)?,
            Action::ListDisks => list::disks(world, &route, request)?,
            Action::AllInstances => list::all_instances(world, &route, request)?,
            Action::AllDisks => list::all_disks(world, &route, request)?,
            Action::ListOperations => list::operations(world, &route, request)?,
            Action::Attach | Action::Detach | Action::Stop | Action::Start => {
                let id = mutate::accept(&mut self.request_ids, world, &route, request)?;
                world.operation(id).map(render::operation).unwrap_or_default()
            }
            Action::Wait => {
                let until = Until::Finished(route.operation(world)?.id);
                let impatient = world.attrs.has(attr::IMPATIENT_WAIT);
                let limit = if impatient { Duration::ZERO } else { LONGEST_WAIT };
                return Ok(Reply::wait(until, limit, move |_: &mut Self, world, _| {
                    let answer = route.operation(world).map(render::operation);
                    answer.map_or_else(|refusal| refusal, |answer| mask.respond(answer)).into()
                }));
            }
        };
        Ok(mask.respond(answer).into())
    }
}

impl Front for GceFront {
    fn create_instance(&mut self, world: &mut World, spec: &InstanceSpec) -> String {
        create::instance(world, spec)
    }

    fn create_disk(&mut self, world: &mut World, spec: &DiskSpec) -> String {
        create::disk(world, spec)
    }

    /// Uses the device name that the upstream CSI driver would.
    fn new_link(&mut self, _: &mut World, instance: &str, disk: &str) -> Link {
        let suffix = if ids::is_regional(disk) { "_regional" } else { "" };
        Link::new(instance, disk, format!("{}{suffix}", ids::name_of(disk)))
    }

    fn client_config(&self, world: &mut World, endpoint: &Endpoint) -> ClientConfig {
        let base = format!("{}/compute/v1/", endpoint.origin);
        ClientConfig::default()
            .var("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE", base)
            .var("CLOUDSDK_CORE_PROJECT", PROJECT)
            .file("CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "gce-token", world.auth.issue_token())
    }

    /// A field mask can leave only the name in an answer.
    fn alias(&self, _: &World, id: &str) -> Option<String> {
        Some(ids::name_of(id).to_owned())
    }

    fn classify(&self, request: &Request) -> Call {
        Login::of(request).map_or_else(|| route::classify(request), Login::call)
    }

    fn handle(&mut self, world: &mut World, request: &Request) -> Reply {
        self.serve(world, request).unwrap_or_else(Reply::from)
    }

    fn reject(&self, request: &Request, rejection: Rejection) -> Response {
        match rejection {
            Rejection::Throttled => refuse::rate_limit("requests"),
            Rejection::Denied => refuse::forbidden(self.classify(request).name),
            Rejection::Unauthenticated => refuse::unauthenticated(),
            Rejection::ServerError => refuse::backend_error(),
        }
    }

    fn operation_starting(&mut self, world: &mut World, id: OperationId) -> Result<(), Failure> {
        mutate::check_start(world, id)
    }
}
