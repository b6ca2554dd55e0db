//! What a request's method and path ask for.

use http::Method;

use super::refuse::{self, Refusal};
use super::{SUBSCRIPTION, ids};
use crate::front::{Call, Class};
use crate::host::message::Request;
use crate::model::{Instance, World};

pub(super) const SKIP_TOKEN: &str = "$skiptoken";
/// The first version with the action.
const ACTION_SINCE: &str = "2023-09-01";

pub(super) enum Route {
    Token { tenant: String },
    MetadataToken,
    AppServiceToken,
    Endpoints,
    Manager(Result<Target, Refusal>),
}

pub(super) enum Target {
    Vm(VmName),
    InstanceView(VmName),
    Action(VmName),
    PowerOff(VmName),
    Start(VmName),
    Update(VmName),
    Disk { group: String, name: String },
    List(List),
    Operation(String),
}

pub(super) enum List {
    AllVms,
    AllSets,
    AllDisks,
    Vms(String),
    Sets(String),
    Members { group: String, set: String },
    Disks(String),
}

/// A VM as a request spells it.
pub(super) struct VmName {
    pub(super) group: String,
    /// The Uniform scale set, of which `name` is then a member's number.
    pub(super) set: Option<String>,
    pub(super) name: String,
}

impl VmName {
    pub(super) fn id(&self) -> String {
        let parent = match &self.set {
            Some(set) => ids::set_id(&self.group, set),
            None => ids::compute(&self.group),
        };
        format!("{parent}/virtualMachines/{}", self.name.to_lowercase())
    }

    pub(super) fn find<'a>(&self, world: &'a World) -> Result<&'a Instance, Refusal> {
        let id = self.id();
        world.instance(&id).ok_or_else(|| match self.set {
            None => refuse::not_found("virtualMachines", &self.name, &self.group),
            Some(_) if self.name.parse::<u64>().is_err() => refuse::member_not_a_number(),
            Some(_) if world.deleted_instance(&id).is_some() => refuse::inactive_member(&self.name),
            Some(_) => refuse::no_entity(),
        })
    }
}

pub(super) fn of(request: &Request) -> Route {
    let given = request.segments();
    let lower: Vec<_> = given.iter().map(|segment| segment.to_lowercase()).collect();
    let words: Vec<_> = lower.iter().map(String::as_str).collect();
    match (&request.method, words.as_slice()) {
        (&Method::POST, [tenant, "oauth2", "v2.0", "token"]) => {
            Route::Token { tenant: (*tenant).to_owned() }
        }
        (&Method::GET, ["metadata", "identity", "oauth2", "token"]) => Route::MetadataToken,
        (&Method::GET, ["msi", "token"]) => Route::AppServiceToken,
        (&Method::GET, ["metadata", "endpoints"]) => Route::Endpoints,
        _ => Route::Manager(target(request, &given, &words)),
    }
}

/// `words` are the segments `given`, in lower case.
fn target(request: &Request, given: &[String], words: &[&str]) -> Result<Target, Refusal> {
    let version = request.param("api-version").ok_or_else(refuse::no_api_version)?;
    if version.get(..10).is_none_or(|date| date.parse::<jiff::civil::Date>().is_err()) {
        return Err(refuse::bad_api_version(&version));
    }
    let ["subscriptions", subscription, rest @ ..] = words else {
        return Err(refuse::no_subscription_in_path());
    };
    if *subscription != SUBSCRIPTION {
        return Err(refuse::no_subscription(&given[1]));
    }
    let target = match rest {
        ["providers", "microsoft.compute", "virtualmachines"] => Target::List(List::AllVms),
        ["providers", "microsoft.compute", "disks"] => Target::List(List::AllDisks),
        ["providers", "microsoft.compute", "virtualmachinescalesets"] => {
            Target::List(List::AllSets)
        }
        ["providers", "microsoft.compute", "locations", _, "operations", name] => {
            Target::Operation((*name).to_owned())
        }
        ["resourcegroups", _, "providers", "microsoft.compute", rest @ ..] => {
            in_group(&request.method, given[3].clone(), &given[6..], rest)?
        }
        _ => return Err(refuse::unknown_type()),
    };
    let allowed = match &target {
        Target::Action(_) if version.as_str() < ACTION_SINCE => {
            return Err(refuse::bad_api_version(&version));
        }
        Target::Action(_) | Target::PowerOff(_) | Target::Start(_) => {
            request.method == Method::POST
        }
        Target::Update(vm) => {
            request.method == Method::PUT || (request.method == Method::PATCH && vm.set.is_none())
        }
        _ => request.method == Method::GET,
    };
    if allowed { Ok(target) } else { Err(refuse::bad_method(&request.method)) }
}

fn in_group(
    method: &Method,
    group: String,
    given: &[String],
    words: &[&str],
) -> Result<Target, Refusal> {
    let (set, name, rest) = match words {
        ["disks"] => return Ok(Target::List(List::Disks(group))),
        ["disks", _] => return Ok(Target::Disk { group, name: given[1].clone() }),
        ["virtualmachines"] => return Ok(Target::List(List::Vms(group))),
        ["virtualmachinescalesets"] => return Ok(Target::List(List::Sets(group))),
        ["virtualmachinescalesets", _, "virtualmachines"] => {
            return Ok(Target::List(List::Members { group, set: given[1].clone() }));
        }
        ["virtualmachines", _, rest @ ..] => (None, &given[1], rest),
        ["virtualmachinescalesets", _, "virtualmachines", _, rest @ ..] => {
            (Some(given[1].clone()), &given[3], rest)
        }
        _ => return Err(refuse::unknown_type()),
    };
    let vm = VmName { group, set, name: name.clone() };
    match rest {
        [] if method == Method::GET => Ok(Target::Vm(vm)),
        [] => Ok(Target::Update(vm)),
        ["instanceview"] => Ok(Target::InstanceView(vm)),
        ["attachdetachdatadisks"] => Ok(Target::Action(vm)),
        ["poweroff"] => Ok(Target::PowerOff(vm)),
        ["start"] => Ok(Target::Start(vm)),
        _ => Err(refuse::unknown_type()),
    }
}

/// Whether the request asks for instance views.
pub(super) fn expands_view(request: &Request) -> Result<bool, Refusal> {
    match request.param("$expand") {
        None => Ok(false),
        Some(what) if what.eq_ignore_ascii_case("instanceView") => Ok(true),
        Some(what) => Err(refuse::parameter("$expand", format!("The value '{what}' is invalid."))),
    }
}

/// Calls have the names of Azure's API description.
pub(super) fn classify(request: &Request) -> Call {
    let class = if request.method == Method::GET { Class::Read } else { Class::Write };
    let target = match of(request) {
        Route::Token { .. } => return Call::new(Class::Login, "Token"),
        Route::MetadataToken => return Call::new(Class::Login, "MetadataToken"),
        Route::AppServiceToken => return Call::new(Class::Login, "AppServiceToken"),
        Route::Endpoints => return Call::new(Class::Login, "Endpoints"),
        Route::Manager(Err(_)) => return Call::new(class, "Unknown"),
        Route::Manager(Ok(target)) => target,
    };
    let either = |vm: VmName, named, member| if vm.set.is_some() { member } else { named };
    let name = match target {
        Target::Operation(_) => return Call::new(Class::Poll, "Operations_Get"),
        Target::Vm(vm) => either(vm, "VirtualMachines_Get", "VirtualMachineScaleSetVMs_Get"),
        Target::InstanceView(vm) => {
            either(vm, "VirtualMachines_InstanceView", "VirtualMachineScaleSetVMs_GetInstanceView")
        }
        Target::Action(vm) => either(
            vm,
            "VirtualMachines_AttachDetachDataDisks",
            "VirtualMachineScaleSetVMs_AttachDetachDataDisks",
        ),
        Target::PowerOff(vm) => {
            either(vm, "VirtualMachines_PowerOff", "VirtualMachineScaleSetVMs_PowerOff")
        }
        Target::Start(vm) => either(vm, "VirtualMachines_Start", "VirtualMachineScaleSetVMs_Start"),
        Target::Update(VmName { set: None, .. }) if request.method == Method::PUT => {
            "VirtualMachines_CreateOrUpdate"
        }
        Target::Update(vm) => {
            either(vm, "VirtualMachines_Update", "VirtualMachineScaleSetVMs_Update")
        }
        Target::Disk { .. } => "Disks_Get",
        Target::List(List::AllVms) => "VirtualMachines_ListAll",
        Target::List(List::AllSets) => "VirtualMachineScaleSets_ListAll",
        Target::List(List::Vms(_)) => "VirtualMachines_List",
        Target::List(List::Sets(_)) => "VirtualMachineScaleSets_List",
        Target::List(List::Members { .. }) => "VirtualMachineScaleSetVMs_List",
        Target::List(List::AllDisks) => "Disks_List",
        Target::List(List::Disks(_)) => "Disks_ListByResourceGroup",
    };
    Call::new(class, name).later_page(request.param(SKIP_TOKEN).is_some())
}
