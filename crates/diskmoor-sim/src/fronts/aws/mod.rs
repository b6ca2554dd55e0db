//! EC2's Query API for one region, and STS's `GetCallerIdentity`, on one origin.
//!
//! Signatures are checked. A request that is signed for another region, or with the key of
//! [`OTHER_ACCOUNT`], sees an empty cloud. [`attr`] lists what can be staged.

mod describe;
mod error;
mod modify;
mod params;
mod power;
mod render;
mod signature;

use self::error::ApiError;
use self::params::Params;
use crate::front::{Call, Class, ClientConfig, Endpoint, Front, Rejection, Reply};
use crate::host::message::{Request, Response};
use crate::model::{Bucket, Disk, DiskSpec, Instance, InstanceSpec, Link, World};

/// The region that holds everything.
pub const REGION: &str = "us-east-1";
/// The account that owns everything.
pub const ACCOUNT: &str = "123456789012";
/// An account that owns nothing.
pub const OTHER_ACCOUNT: &str = "210987654321";
/// The key of [`ACCOUNT`]. Its secret is the world's, and a session token must be one of the world's.
pub const ACCESS_KEY_ID: &str = "AKIASIMULATEDOWNER00";
/// The key of [`OTHER_ACCOUNT`], with the same secret.
pub const OTHER_ACCESS_KEY_ID: &str = "AKIASIMULATEDOTHER00";

/// The attributes that this front reads.
pub mod attr {
    /// Instance, disk: the state's name, such as `shutting-down` or `creating`.
    pub const STATE: &str = "state";
    /// Instance: the code of the reason for its state.
    pub const STATE_REASON: &str = "state_reason";
    /// Instance: it is set up for hibernation.
    pub const HIBERNATES: &str = "hibernates";
    /// Instance, disk: AWS manages it, and the account hides such resources.
    pub const HIDDEN: &str = "hidden";
    /// Instance: device names, joined by commas, that its image claims and no mapping shows.
    pub const IMAGE_DEVICES: &str = "image_devices";
    /// Instance: device names, joined by commas, that the guest has not released. An attach hangs.
    pub const UNRELEASED_DEVICES: &str = "unreleased_devices";
    /// Instance: an attach over its limit hangs, and is not refused.
    pub const HANGS_WHEN_FULL: &str = "hangs_when_full";
    /// Instance: its type, such as `r8gb.48xlarge`, which has two EBS cards, or `m5d.large`, which
    /// has an instance store.
    pub const INSTANCE_TYPE: &str = "instance_type";
    /// Instance: it has stop protection.
    pub const STOP_PROTECTED: &str = "stop_protected";
    /// Instance: it is a Spot instance from a one-time request, and can only be terminated.
    pub const ONE_TIME_SPOT: &str = "one_time_spot";
    /// Link: the index of its EBS card.
    pub const EBS_CARD: &str = "ebs_card";
    /// Disk: it has a Marketplace product code, and so attaches only to a stopped instance.
    pub const MARKETPLACE: &str = "marketplace";
    /// Disk: the guest has it mounted, so that a detach without force stays `busy`.
    pub const MOUNTED: &str = "mounted";
    /// Disk: the ARN of the AWS-managed resource that holds it.
    pub const HELD_BY_SERVICE: &str = "held_by_service";
    /// Disk: the caller may not use its KMS key.
    pub const KEY_REVOKED: &str = "key_revoked";
    /// World: terminated instances are no longer listed, as after about an hour.
    pub const PURGE_TERMINATED: &str = "purge_terminated";
    /// World: a zone that is down.
    pub const IMPAIRED_ZONE: &str = "impaired_zone";
    /// World: the endpoint is older than the parameter `IncludeManagedResources`.
    pub const OLD_ENDPOINT: &str = "old_endpoint";
    /// World: every paged list starts with an empty page.
    pub const EMPTY_FIRST_PAGE: &str = "empty_first_page";
}

const ROOT_DEVICE: &str = "/dev/xvda";

const FILTERED_DESCRIBES: Bucket = Bucket::steady(100, 20.0);
const PLAIN_DESCRIBES: Bucket = Bucket::steady(50, 10.0);
const MUTATIONS: Bucket = Bucket::steady(50, 5.0);
const STARTS: Bucket = Bucket::steady(5, 2.0);

const ACTIONS: [(&str, Class); 9] = [
    ("DescribeAvailabilityZones", Class::Read),
    ("DescribeInstances", Class::Read),
    ("DescribeVolumes", Class::Read),
    ("DescribeInstanceTypes", Class::Read),
    ("AttachVolume", Class::Write),
    ("DetachVolume", Class::Write),
    ("StopInstances", Class::Write),
    ("StartInstances", Class::Write),
    ("GetCallerIdentity", Class::Login),
];

/// Amazon EC2.
#[derive(Debug, Default)]
pub struct AwsFront;

/// Who signed a request, and for where.
struct Caller {
    account: &'static str,
    region: String,
}

impl Caller {
    fn sees_the_world(&self) -> bool {
        self.account == ACCOUNT && self.region == REGION
    }
}

impl Front for AwsFront {
    fn create_instance(&mut self, world: &mut World, spec: &InstanceSpec) -> String {
        let id = new_id(world, "i");
        world.insert_instance(Instance::new(&id, zone(spec.zone), spec));
        let root = self.create_disk(world, &DiskSpec { zone: spec.zone, ..DiskSpec::default() });
        let link = Link::new(&id, root, ROOT_DEVICE);
        world.put_link(Link { boot: true, delete_with_instance: true, ..link });
        id
    }

    fn create_disk(&mut self, world: &mut World, spec: &DiskSpec) -> String {
        let id = new_id(world, "vol");
        world.insert_disk(Disk::new(&id, zone(spec.zone), spec));
        id
    }

    fn new_link(&mut self, world: &mut World, instance: &str, disk: &str) -> Link {
        // The order in which the EBS CSI driver takes names.
        let mut names =
            ('a'..='z').flat_map(|a| ('a'..='z').map(move |b| format!("/dev/xvd{a}{b}")));
        let holder = world.instance(instance);
        let free = names.find(|name| holder.is_none_or(|holder| holder.link_in(name).is_none()));
        Link::new(instance, disk, free.unwrap_or_default())
    }

    fn client_config(&self, world: &mut World, endpoint: &Endpoint) -> ClientConfig {
        let config = ClientConfig::default()
            .var("AWS_ENDPOINT_URL", &endpoint.origin)
            .var("AWS_REGION", REGION)
            .var("AWS_ACCESS_KEY_ID", ACCESS_KEY_ID)
            .var("AWS_SECRET_ACCESS_KEY", world.auth.secret())
            .var("AWS_EC2_METADATA_DISABLED", "true");
        match &endpoint.ca_pem {
            Some(pem) => config.file("AWS_CA_BUNDLE", "aws-ca.pem", pem),
            None => config,
        }
    }

    fn classify(&self, request: &Request) -> Call {
        let params = Params::of(request);
        let action = params.get("Action").unwrap_or_default();
        let call = match ACTIONS.iter().find(|(name, _)| *name == action) {
            Some(&(name, class)) => Call::new(class, name),
            None if action.starts_with("Describe") => Call::new(Class::Read, "Unknown"),
            None => Call::new(Class::Write, "Unknown"),
        };
        call.later_page(params.get("NextToken").is_some())
    }

    fn handle(&mut self, world: &mut World, request: &Request) -> Reply {
        let params = Params::of(request);
        match serve(world, request, &params) {
            Ok(body) => render::answer(request, params.get("Action").unwrap_or_default(), &body),
            Err(error) => error.response(request, params.is_for_sts()),
        }
        .into()
    }

    fn reject(&self, request: &Request, rejection: Rejection) -> Response {
        let error = match rejection {
            Rejection::Throttled => ApiError::throttled(),
            Rejection::Denied => ApiError::denied(),
            Rejection::Unauthenticated => ApiError::auth_failure(),
            Rejection::ServerError => ApiError::internal(),
        };
        error.response(request, Params::of(request).is_for_sts())
    }
}

/// The content of the answer's root element.
fn serve(world: &mut World, request: &Request, params: &Params) -> Result<String, ApiError> {
    let (service, version) =
        if params.is_for_sts() { ("sts", "2011-06-15") } else { ("ec2", "2016-11-15") };
    let caller = signature::verify(&world.auth, request, service)?;
    let action = params.required("Action")?;
    if params.required("Version")? != version {
        return Err(ApiError::client(
            "NoSuchVersion",
            "The requested version of the API is unknown",
        ));
    }
    let is_filtered = params.get("MaxResults").is_some() || params.get("Filter.1.Name").is_some();
    let (kind, bucket) = match action {
        "GetCallerIdentity" => return Ok(render::identity(caller.account)),
        "AttachVolume" | "DetachVolume" | "StopInstances" => ("mutating", MUTATIONS),
        "StartInstances" => ("mutating", STARTS),
        _ if is_filtered || action == "DescribeInstanceTypes" => ("filtered", FILTERED_DESCRIBES),
        _ => ("plain", PLAIN_DESCRIBES),
    };
    let name = format!("{}/{}/{action}/{kind}", caller.account, caller.region);
    world.quotas.take(&name, bucket).map_err(|_| ApiError::throttled())?;

    if params.flag("DryRun")? {
        let message = "Request would have succeeded, but DryRun flag is set.";
        return Err(ApiError::new(412, "DryRunOperation", message));
    }

    let mut empty;
    let world = if caller.sees_the_world() {
        world
    } else {
        empty = World::default();
        &mut empty
    };
    match action {
        "DescribeAvailabilityZones" => describe::zones(params, &caller.region),
        "DescribeInstances" => describe::instances(world, params),
        "DescribeVolumes" => describe::volumes(world, params),
        "DescribeInstanceTypes" => describe::instance_types(params),
        "AttachVolume" => modify::attach(world, params),
        "DetachVolume" => modify::detach(world, params),
        "StopInstances" => power::stop(world, params),
        "StartInstances" => power::start(world, params),
        _ => Err(ApiError::client(
            "InvalidAction",
            format!("The action {action} is not valid for this web service."),
        )),
    }
}

fn new_id(world: &mut World, prefix: &str) -> String {
    format!("{prefix}-0d15c{:012x}", world.next_serial())
}

fn zone(index: usize) -> String {
    format!("{REGION}{}", char::from(b'a' + (index % 6) as u8))
}
