//! Azure Resource Manager's Compute provider, with the token endpoints in front of it.
//!
//! Azure ignores letter case in IDs and changes it in answers. The model's IDs have their names in
//! lower case, and answers spell the group in upper case wherever the recorded ones vary.

pub mod attr;
mod estate;
mod ids;
mod lists;
mod login;
mod operation;
mod power;
mod quota;
mod refuse;
mod render;
mod route;
mod write;

use serde_json::json;

use self::estate::Estate;
use self::refuse::Refusal;
use self::route::{Route, Target};
use crate::front::{Call, ClientConfig, Endpoint, Front, Rejection, Reply};
use crate::host::message::{Request, Response};
use crate::model::{DiskSpec, InstanceSpec, Link, OperationId, World};

/// The name of this cloud, in `azure.json` and among its endpoints.
pub const CLOUD: &str = "DiskmoorSimulator";
/// The one subscription.
pub const SUBSCRIPTION: &str = "5d1a0c5e-0000-4000-8000-00000000a2a2";
/// The resource group of everything that names no other.
pub const GROUP: &str = "sim-nodes";
/// The one location.
pub const LOCATION: &str = "eastus2";
/// The one tenant.
pub const TENANT: &str = "7e4a4700-0000-4000-8000-00000000a2a2";
/// The one application, which is also the one user-assigned identity.
pub const CLIENT: &str = "c11e4700-0000-4000-8000-00000000a2a2";

type Answer = Result<Response, Refusal>;

/// Resource Manager.
#[derive(Debug, Default)]
pub struct AzureFront {
    estate: Estate,
}

impl AzureFront {
    fn serve(&self, world: &mut World, request: &Request) -> Answer {
        let target = match route::of(request) {
            Route::Token { tenant } => return Ok(login::application(world, request, &tenant)),
            Route::MetadataToken => return Ok(login::managed_identity(world, request)),
            Route::AppServiceToken => return Ok(login::app_service(world, request)),
            Route::Endpoints => return Ok(login::endpoints(request)),
            Route::Manager(target) => target,
        };
        match request.bearer_token() {
            None => return Err(refuse::no_token()),
            Some(token) if !world.auth.accepts(token) => return Err(refuse::bad_token()),
            Some(_) => {}
        }
        let target = target?;
        let remaining = quota::charge(world, &target)?;
        self.estate.check_parents(&target)?;
        let response = match &target {
            Target::Vm(vm) => {
                let instance = vm.find(world)?;
                render::vm_response(world, instance, route::expands_view(request)?)
            }
            Target::InstanceView(vm) => {
                render::json(&render::instance_view(world, vm.find(world)?))
            }
            Target::Disk { group, name } => {
                let disk = world.disk(&ids::disk_id(group, name));
                let disk = disk.ok_or_else(|| refuse::not_found("disks", name, group))?;
                render::json(&render::disk(world, disk))
            }
            Target::List(list) => lists::page(world, &self.estate, request, list)?,
            Target::Operation(name) => operation::status(world, request, name)?,
            Target::Action(vm) => write::action(world, request, vm)?,
            Target::PowerOff(vm) => power::power_off(world, request, vm)?,
            Target::Start(vm) => power::start(world, request, vm)?,
            Target::Update(vm) => write::update(world, request, vm)?,
        };
        Ok(remaining.show_on(response))
    }
}

impl Front for AzureFront {
    fn create_instance(&mut self, world: &mut World, spec: &InstanceSpec) -> String {
        self.estate.create_instance(world, spec)
    }

    fn create_disk(&mut self, world: &mut World, spec: &DiskSpec) -> String {
        self.estate.create_disk(world, spec)
    }

    fn new_link(&mut self, world: &mut World, instance: &str, disk: &str) -> Link {
        let lun = world.instance(instance).map_or(0, |vm| write::lowest_free_lun(vm, &[]));
        Link::new(instance, disk, lun.to_string())
    }

    fn client_config(&self, world: &mut World, endpoint: &Endpoint) -> ClientConfig {
        // No client knows a cloud of this name, so none can fall back on a real one's addresses.
        let file = json!({
            "cloud": CLOUD,
            "resourceManagerEndpoint": endpoint.origin,
            "tenantId": TENANT,
            "subscriptionId": SUBSCRIPTION,
            "resourceGroup": GROUP,
            "location": LOCATION,
            "aadClientId": CLIENT,
            "aadClientSecret": world.auth.secret(),
        });
        ClientConfig::default()
            .var("AZURE_AUTHORITY_HOST", &endpoint.origin)
            // A client that loses the file would otherwise ask the real metadata service.
            .var("AZURE_POD_IDENTITY_AUTHORITY_HOST", &endpoint.origin)
            .var("AZURE_SUBSCRIPTION_ID", SUBSCRIPTION)
            .file("AZURE_CREDENTIAL_FILE", "azure.json", format!("{file:#}\n"))
            .file("AZURE_ACCESS_TOKEN_FILE", "azure-token", world.auth.issue_token())
    }

    fn classify(&self, request: &Request) -> Call {
        route::classify(request)
    }

    fn handle(&mut self, world: &mut World, request: &Request) -> Reply {
        with_request_id(self.serve(world, request).unwrap_or_else(Response::from), request).into()
    }

    fn reject(&self, request: &Request, rejection: Rejection) -> Response {
        let response = match (route::of(request), rejection) {
            (Route::Manager(_), Rejection::Throttled) => quota::refusal(request).into(),
            (Route::Manager(_), Rejection::Denied) => refuse::denied(request).into(),
            (Route::Manager(_), Rejection::Unauthenticated) => refuse::bad_token().into(),
            (Route::Manager(_), Rejection::ServerError) => refuse::internal().into(),
            _ => login::rejected(request, rejection),
        };
        with_request_id(response, request)
    }

    fn operation_finished(&mut self, world: &mut World, id: OperationId) {
        operation::finished(world, id);
    }
}

fn with_request_id(response: Response, request: &Request) -> Response {
    // An accepted write has its operation's name there.
    if response.headers.contains_key("x-ms-request-id") {
        return response;
    }
    response.header("x-ms-request-id", request_id(request))
}

fn request_id(request: &Request) -> String {
    format!("4e90e570-0000-4000-8000-{:012x}", request.serial)
}
