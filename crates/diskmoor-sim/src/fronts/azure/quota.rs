//! Azure's published token buckets.

use serde_json::json;

use super::refuse::Refusal;
use super::route::{self, List, Route, Target};
use crate::host::message::{Request, Response};
use crate::model::{Bucket, World};

const fn per_minute(size: u32, refill: f64) -> Bucket {
    Bucket::steady(size, refill / 60.0)
}

const READS: Bucket = Bucket::steady(250, 25.0);
const WRITES: Bucket = Bucket::steady(200, 10.0);

/// One of Compute's policies.
struct Policy {
    name: &'static str,
    subscription: Bucket,
    /// The bucket of one VM or operation, and whose it is.
    resource: Option<(Bucket, String)>,
}

/// What is left of the buckets that a request drew on.
pub(super) struct Remaining {
    manager: (&'static str, u32),
    compute: Vec<String>,
}

impl Remaining {
    pub(super) fn show_on(self, response: Response) -> Response {
        let (kind, left) = self.manager;
        response
            .header(&format!("x-ms-ratelimit-remaining-subscription-{kind}"), left.to_string())
            .header("x-ms-ratelimit-remaining-resource", self.compute.join(","))
    }
}

fn policy(target: &Target) -> Policy {
    let (name, subscription, resource) = match target {
        Target::Update(vm) | Target::PowerOff(vm) | Target::Start(vm) => {
            ("UpdateVM", per_minute(1500, 500.0), Some((per_minute(12, 4.0), vm.id())))
        }
        // Azure publishes no refill for these two, which have the size of the update's.
        Target::Action(vm) => {
            ("AttachDetachVMDisks", per_minute(1500, 500.0), Some((per_minute(12, 4.0), vm.id())))
        }
        Target::Vm(vm) | Target::InstanceView(vm) if vm.set.is_some() => {
            ("GetVMScaleSetVM", per_minute(6000, 2000.0), Some((per_minute(36, 12.0), vm.id())))
        }
        Target::Vm(vm) | Target::InstanceView(vm) => {
            ("LowCostGet", per_minute(24_000, 8000.0), Some((per_minute(36, 12.0), vm.id())))
        }
        Target::Operation(name) => {
            ("GetOperation", per_minute(15_000, 5000.0), Some((per_minute(45, 15.0), name.clone())))
        }
        Target::List(List::AllVms | List::Vms(_)) => ("HighCostGet", per_minute(900, 300.0), None),
        Target::List(List::AllSets | List::Sets(_) | List::Members { .. }) => {
            ("HighCostGetVMScaleSet", per_minute(1080, 360.0), None)
        }
        Target::Disk { .. } | Target::List(List::AllDisks | List::Disks(_)) => {
            ("GetDisk", per_minute(15_000, 5000.0), None)
        }
    };
    Policy { name, subscription, resource }
}

pub(super) fn charge(world: &mut World, target: &Target) -> Result<Remaining, Refusal> {
    let is_write = matches!(
        target,
        Target::Action(_) | Target::PowerOff(_) | Target::Start(_) | Target::Update(_)
    );
    let (kind, bucket) = if is_write { ("writes", WRITES) } else { ("reads", READS) };
    let left =
        world.quotas.take(kind, bucket).map_err(|wait| by_manager(kind).retry_after(wait))?;
    let mut remaining = Remaining { manager: (kind, left), compute: Vec::new() };
    let Policy { name, subscription, resource } = policy(target);
    let own = resource.map(|(bucket, owner)| (format!("{name}Resource"), bucket, owner));
    let shared = (format!("{name}SubscriptionMaximum"), subscription, String::new());
    for (name, bucket, owner) in [shared].into_iter().chain(own) {
        let left = world.quotas.take(&format!("{name}{owner}"), bucket);
        let left = left.map_err(|wait| by_compute(&name).retry_after(wait))?;
        remaining.compute.push(format!("Microsoft.Compute/{name};{left}"));
    }
    Ok(remaining)
}

/// The answer to an injected throttle: the request's narrowest bucket is empty.
pub(super) fn refusal(request: &Request) -> Refusal {
    let Route::Manager(Ok(target)) = route::of(request) else { return by_manager("reads") };
    let Policy { name, resource, .. } = policy(&target);
    by_compute(&format!("{name}{}", resource.map_or("SubscriptionMaximum", |_| "Resource")))
}

fn by_manager(kind: &str) -> Refusal {
    let message = format!("Number of '{kind}' requests for the subscription exceeded the limit.");
    Refusal::new(429, "SubscriptionRequestsThrottled", message)
}

fn by_compute(policy: &str) -> Refusal {
    let message = "The server rejected the request because too many requests have been received \
                   for this subscription.";
    let detail = json!({"operationGroup": policy}).to_string();
    let details = json!([{"code": "TooManyRequests", "target": policy, "message": detail}]);
    Refusal::new(429, "OperationNotAllowed", message).with("details", details)
}
