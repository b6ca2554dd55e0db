//! Keystone v3, Nova and Cinder on one origin, as the Zed release answers a project member.
//!
//! | Service | Path |
//! |---|---|
//! | Keystone | `/v3` |
//! | Nova | `/compute/v2.1` |
//! | Cinder | `/volume/v3/{project}` |
//!
//! OpenStack publishes no quota, and its reads never lag. [`attr`] has the switches for states
//! that only this cloud has.

pub mod attr;
mod changes;
mod cinder;
mod ids;
mod keystone;
mod nova;
mod page;
mod power;
mod reply;
mod route;
mod state;

pub use keystone::{APPLICATION_CREDENTIAL, OTHER_PROJECT, PROJECT, PROJECT_ID, REGION, USER};

use crate::front::{Call, ClientConfig, Endpoint, Front, Rejection, Reply};
use crate::host::message::{Request, Response};
use crate::model::{Disk, DiskSpec, Failure, Instance, InstanceSpec, Link, OperationId, World};
use keystone::Keystone;
use reply::Fault;
use route::{Route, Service};

const ZONES: [&str; 2] = ["nova", "far"];

/// The OpenStack front.
#[derive(Debug, Default)]
pub struct OpenStackFront {
    keystone: Keystone,
}

/// One authenticated request to Nova or Cinder.
struct Context<'a> {
    request: &'a Request,
    /// The minor part of the microversion.
    version: u32,
    /// False for a token of another project or a request to another region, which sees nothing.
    at_home: bool,
}

impl Front for OpenStackFront {
    fn create_instance(&mut self, world: &mut World, spec: &InstanceSpec) -> String {
        let id = ids::server(world.next_serial());
        world.insert_instance(Instance::new(&id, zone(spec.zone), spec));
        if !spec.attrs.has(attr::FROM_IMAGE) {
            let mut root = DiskSpec { zone: spec.zone, ..DiskSpec::default() };
            root.attrs.set(attr::BOOTABLE, "true");
            let root = self.create_disk(world, &root);
            world.put_link(Link { boot: true, ..Link::new(&id, root, state::ROOT_DEVICE) });
        }
        id
    }

    fn create_disk(&mut self, world: &mut World, spec: &DiskSpec) -> String {
        let id = ids::volume(world.next_serial());
        world.insert_disk(Disk::new(&id, zone(spec.zone), spec));
        id
    }

    fn new_link(&mut self, world: &mut World, instance: &str, disk: &str) -> Link {
        Link::new(instance, disk, state::free_device(world, instance))
    }

    fn client_config(&self, world: &mut World, endpoint: &Endpoint) -> ClientConfig {
        let config = ClientConfig::default()
            .var("OS_AUTH_URL", format!("{}/v3", endpoint.origin))
            .var("OS_USERNAME", USER)
            .var("OS_PASSWORD", world.auth.secret())
            .var("OS_PROJECT_NAME", PROJECT)
            .var("OS_USER_DOMAIN_NAME", "Default")
            .var("OS_PROJECT_DOMAIN_NAME", "Default")
            .var("OS_REGION_NAME", REGION);
        match &endpoint.ca_pem {
            Some(pem) => config.file("OS_CACERT", "openstack-ca.pem", pem),
            None => config,
        }
    }

    fn classify(&self, request: &Request) -> Call {
        Route::of(request).call(request)
    }

    fn handle(&mut self, world: &mut World, request: &Request) -> Reply {
        let route = Route::of(request);
        let response = match route.service {
            Some(Service::Keystone) => self.keystone.handle(world, request, &route),
            Some(service) => match self.serve(service, world, request, &route) {
                Reply::Now(response) => response,
                later => return later,
            },
            None => return reply::unrouted(request).into(),
        };
        reply::identified(response, request).into()
    }

    fn reject(&self, request: &Request, rejection: Rejection) -> Response {
        let service = Route::of(request).service;
        let response = match (rejection, service) {
            (Rejection::Unauthenticated, _) => keystone::unauthorized(request),
            (Rejection::Throttled, _) => Fault::new(429, "This request was rate-limited.").into(),
            (Rejection::Denied, Some(Service::Keystone)) => {
                keystone::error(403, "You are not authorized to perform the requested action.")
            }
            (Rejection::ServerError, Some(Service::Keystone)) => keystone::error(
                500,
                "An unexpected error prevented the server from fulfilling your request.",
            ),
            (Rejection::Denied, _) => Fault::policy(Route::of(request).policy()).into(),
            (Rejection::ServerError, Some(Service::Cinder)) => Fault::new(
                500,
                "The server has either erred or is incapable of performing the requested operation.",
            )
            .into(),
            (Rejection::ServerError, _) => Fault::unexpected("NovaException").into(),
        };
        reply::identified(response, request)
    }

    fn operation_starting(&mut self, world: &mut World, id: OperationId) -> Result<(), Failure> {
        changes::turn_has_come(world, id)
    }
}

impl OpenStackFront {
    fn serve(
        &self,
        service: Service,
        world: &mut World,
        request: &Request,
        route: &Route,
    ) -> Reply {
        if route.is_discovery() {
            return reply::version_document(service, world, request).into();
        }
        let Some(project) = self.keystone.project_of(world, request) else {
            return keystone::unauthorized(request).into();
        };
        let version = match reply::microversion(service, world, request) {
            Ok(version) => version,
            Err(fault) => return Response::from(fault).into(),
        };
        let context =
            Context { request, version, at_home: project == PROJECT_ID && route.in_home_region };
        let answer = match (service, &route.project) {
            (Service::Nova, Some(named)) if named != project => Err(Fault::new(
                400,
                format!(
                    "Malformed request URL: URL's project_id '{named}' doesn't match Context's project_id '{project}'"
                ),
            )),
            (_, Some(named)) if named != project => Err(Fault::new(400, "Malformed request url")),
            (Service::Nova, _) => nova::handle(world, &context, route),
            _ => cinder::handle(world, &context, route).map(Reply::from),
        };
        match answer.unwrap_or_else(|fault| Response::from(fault).into()) {
            Reply::Now(response) => reply::versioned(response, service, version).into(),
            later => later,
        }
    }
}

fn zone(index: usize) -> &'static str {
    ZONES[index % ZONES.len()]
}
