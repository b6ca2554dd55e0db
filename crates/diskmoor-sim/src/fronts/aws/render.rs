//! The XML of successful answers.
//!
//! An instance carries about as much as a real one, so that reading a fleet costs what it would.

use std::time::SystemTime;

use jiff::Timestamp;

use super::{ACCOUNT, ROOT_DEVICE, attr};
use crate::host::message::{Request, Response, escape_xml};
use crate::model::{Attrs, Disk, Instance, Link, Phase, Power};

const CREATED: &str = "2024-01-15T09:30:00.000Z";

pub(super) fn request_id(request: &Request) -> String {
    format!("5eed0ec2-0000-4000-8000-{:012x}", request.serial)
}

pub(super) fn reply(request: &Request, status: u16, root: &str) -> Response {
    let body = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{root}");
    Response::new(status, "text/xml;charset=UTF-8", body)
        .header("server", "AmazonEC2")
        .header("x-amzn-requestid", request_id(request))
}

pub(super) fn answer(request: &Request, action: &str, content: &str) -> Response {
    let id = request_id(request);
    let root = match action {
        "GetCallerIdentity" => format!(
            "<{action}Response xmlns=\"https://sts.amazonaws.com/doc/2011-06-15/\">{content}\
             <ResponseMetadata><RequestId>{id}</RequestId></ResponseMetadata></{action}Response>"
        ),
        _ => format!(
            "<{action}Response xmlns=\"http://ec2.amazonaws.com/doc/2016-11-15/\">\
             <requestId>{id}</requestId>{content}</{action}Response>"
        ),
    };
    reply(request, 200, &root)
}

pub(super) fn identity(account: &str) -> String {
    format!(
        "<GetCallerIdentityResult><Arn>arn:aws:iam::{account}:user/simulated</Arn>\
         <UserId>AIDASIMULATEDUSER0000</UserId><Account>{account}</Account>\
         </GetCallerIdentityResult>"
    )
}

/// The answer to a write, which alone gives the time in milliseconds.
pub(super) fn accepted(link: &Link, state: &str) -> String {
    let Link { instance, disk, slot, since, .. } = link;
    let time = time(*since, state == "attaching");
    format!(
        "<volumeId>{disk}</volumeId><instanceId>{instance}</instanceId><device>{slot}</device>\
         <status>{state}</status><attachTime>{time}</attachTime>"
    )
}

/// EC2 shows nothing of a lost host here, and calls a hibernated instance stopped.
pub(super) fn instance_state(instance: &Instance) -> &str {
    instance.attrs.get(attr::STATE).unwrap_or(match instance.power {
        Power::Starting => "pending",
        Power::Running | Power::HostLost => "running",
        Power::Stopping => "stopping",
        Power::Stopped | Power::Suspended => "stopped",
    })
}

pub(super) fn state_code(state: &str) -> u8 {
    match state {
        "pending" => 0,
        "shutting-down" => 32,
        "terminated" => 48,
        "stopping" => 64,
        "stopped" => 80,
        _ => 16,
    }
}

/// The storage families have one, and so does any other with a `d` after its generation.
pub(super) fn has_instance_store(instance_type: &str) -> bool {
    let family = instance_type.split('.').next().unwrap_or_default();
    family.starts_with(['i', 'd']) || family.get(1..).is_some_and(|rest| rest.contains('d'))
}

pub(super) fn instance_type(instance: &Instance) -> &str {
    instance.attrs.get(attr::INSTANCE_TYPE).unwrap_or("m5.large")
}

/// The largest sizes of the families that are made for bandwidth have two cards.
pub(super) fn ebs_cards(instance_type: &str) -> usize {
    let (family, size) = instance_type.split_once('.').unwrap_or_default();
    let has_two = match (family.get(1..).unwrap_or_default(), size) {
        ("8gb" | "8gn", "48xlarge" | "metal-48xl") => true,
        ("8ib" | "8in" | "8idb" | "8idn", "96xlarge" | "metal-96xl") => true,
        _ => instance_type == "g7.48xlarge",
    };
    if has_two { 2 } else { 1 }
}

pub(super) fn volume_state(disk: &Disk) -> &str {
    let is_free = disk.links.is_empty() && !disk.attrs.has(attr::HELD_BY_SERVICE);
    disk.attrs.get(attr::STATE).unwrap_or(if is_free { "available" } else { "in-use" })
}

/// Only the volume's view has `busy`.
pub(super) fn attachment_state(disk: &Disk, link: &Link) -> &'static str {
    match link.phase {
        Phase::Detaching if disk.attrs.has(attr::MOUNTED) => "busy",
        phase => phase_name(phase),
    }
}

fn phase_name(phase: Phase) -> &'static str {
    match phase {
        Phase::Attaching => "attaching",
        Phase::Attached => "attached",
        Phase::Detaching => "detaching",
    }
}

fn private_address(instance: &Instance) -> String {
    let digits = instance.id.get(instance.id.len().saturating_sub(6)..).unwrap_or_default();
    let [_, a, b, c] = u32::from_str_radix(digits, 16).unwrap_or_default().to_be_bytes();
    format!("10.{a}.{b}.{c}")
}

/// It is empty as soon as the instance begins to terminate.
pub(super) fn private_dns_name(instance: &Instance, state: &str) -> String {
    match state {
        "shutting-down" | "terminated" => String::new(),
        _ => format!("ip-{}.ec2.internal", private_address(instance).replace('.', "-")),
    }
}

pub(super) fn reservation(instance: &Instance, state: &str) -> String {
    let Instance { id, zone, .. } = instance;
    let serial = id.trim_start_matches("i-");
    let code = state_code(state);
    let name = private_dns_name(instance, state);
    let network =
        if name.is_empty() { "<networkInterfaceSet/>".into() } else { network(instance, &name) };
    let tags = tag_set(&instance.attrs);
    let hibernates = instance.power == Power::Suspended || instance.attrs.has(attr::HIBERNATES);
    let reason = state_reason(instance, state).map(escape_xml).map(|code| {
        format!("<stateReason><code>{code}</code><message>{code}</message></stateReason>")
    });
    let reason = reason.unwrap_or_default();
    let mappings: String = instance.links.iter().map(|link| mapping(link)).collect();
    let (state, kind) = (escape_xml(state), escape_xml(instance_type(instance)));
    format!(
        "<item><reservationId>r-{serial}</reservationId><ownerId>{ACCOUNT}</ownerId><groupSet/>\
         <instancesSet><item><instanceId>{id}</instanceId><imageId>ami-0d15c000000000000</imageId>\
         <instanceState><code>{code}</code><name>{state}</name></instanceState>\
         <privateDnsName>{name}</privateDnsName><dnsName/><reason/>\
         <amiLaunchIndex>0</amiLaunchIndex><productCodes/><instanceType>{kind}</instanceType>\
         <launchTime>{CREATED}</launchTime><placement><availabilityZone>{zone}</availabilityZone>\
         <groupName/><tenancy>default</tenancy></placement>\
         <monitoring><state>disabled</state></monitoring><groupSet/>{reason}\
         <architecture>x86_64</architecture><rootDeviceType>ebs</rootDeviceType>\
         <rootDeviceName>{ROOT_DEVICE}</rootDeviceName>\
         <blockDeviceMapping>{mappings}</blockDeviceMapping>\
         <virtualizationType>hvm</virtualizationType><clientToken/><hypervisor>xen</hypervisor>\
         {network}<ebsOptimized>true</ebsOptimized><enaSupport>true</enaSupport>\
         <cpuOptions><coreCount>1</coreCount><threadsPerCore>2</threadsPerCore></cpuOptions>\
         <hibernationOptions><configured>{hibernates}</configured></hibernationOptions>{tags}\
         </item></instancesSet></item>"
    )
}

/// EC2 leaves an empty set out.
fn tag_set(attrs: &Attrs) -> String {
    let item = |(key, value)| {
        format!("<item><key>{}</key><value>{}</value></item>", escape_xml(key), escape_xml(value))
    };
    let items: String = attrs.tags().into_iter().map(item).collect();
    if items.is_empty() { items } else { format!("<tagSet>{items}</tagSet>") }
}

fn state_reason<'a>(instance: &'a Instance, state: &str) -> Option<&'a str> {
    instance.attrs.get(attr::STATE_REASON).or(match state {
        "pending" | "running" => None,
        "stopped" if instance.power == Power::Suspended => Some("Client.UserInitiatedHibernate"),
        _ => Some("Client.UserInitiatedShutdown"),
    })
}

fn network(instance: &Instance, name: &str) -> String {
    let (serial, address) = (instance.id.trim_start_matches("i-"), private_address(instance));
    let place = format!(
        "<subnetId>subnet-0d15c000</subnetId><vpcId>vpc-0d15c000</vpcId>\
         <privateIpAddress>{address}</privateIpAddress><sourceDestCheck>true</sourceDestCheck>"
    );
    format!(
        "{place}<networkInterfaceSet><item><networkInterfaceId>eni-{serial}</networkInterfaceId>\
         {place}<description/><ownerId>{ACCOUNT}</ownerId><status>in-use</status>\
         <macAddress>02:00:00:00:00:01</macAddress><privateDnsName>{name}</privateDnsName>\
         <groupSet><item><groupId>sg-0d15c000</groupId><groupName>default</groupName></item>\
         </groupSet><attachment><attachmentId>eni-attach-{serial}</attachmentId>\
         <deviceIndex>0</deviceIndex><status>attached</status><attachTime>{CREATED}</attachTime>\
         <deleteOnTermination>true</deleteOnTermination></attachment><privateIpAddressesSet><item>\
         <privateIpAddress>{address}</privateIpAddress><privateDnsName>{name}</privateDnsName>\
         <primary>true</primary></item></privateIpAddressesSet><ipv6AddressesSet/></item>\
         </networkInterfaceSet>"
    )
}

fn mapping(link: &Link) -> String {
    let Link { disk, slot, delete_with_instance, .. } = link;
    let (state, time) = (phase_name(link.phase), time(link.since, false));
    let card =
        link.attrs.get(attr::EBS_CARD).map(|it| format!("<ebsCardIndex>{it}</ebsCardIndex>"));
    let card = card.unwrap_or_default();
    format!(
        "<item><deviceName>{slot}</deviceName><ebs><volumeId>{disk}</volumeId>\
         <status>{state}</status><attachTime>{time}</attachTime>\
         <deleteOnTermination>{delete_with_instance}</deleteOnTermination>{card}</ebs></item>"
    )
}

pub(super) fn volume(disk: &Disk) -> String {
    let Disk { id, zone, shareable, .. } = disk;
    let mut attachments: String = disk.links.iter().map(|link| attachment(disk, link)).collect();
    if let Some(resource) = disk.attrs.get(attr::HELD_BY_SERVICE).map(escape_xml) {
        attachments += &format!(
            "<item><volumeId>{id}</volumeId><status>attached</status>\
             <associatedResource>{resource}</associatedResource></item>"
        );
    }
    let tags = tag_set(&disk.attrs);
    let (state, kind) = (escape_xml(volume_state(disk)), if *shareable { "io2" } else { "gp3" });
    format!(
        "<item><volumeId>{id}</volumeId><size>8</size><snapshotId/>\
         <availabilityZone>{zone}</availabilityZone><status>{state}</status>\
         <createTime>{CREATED}</createTime><attachmentSet>{attachments}</attachmentSet>\
         <volumeType>{kind}</volumeType><iops>3000</iops><encrypted>false</encrypted>\
         <multiAttachEnabled>{shareable}</multiAttachEnabled>{tags}</item>"
    )
}

fn attachment(disk: &Disk, link: &Link) -> String {
    let Link { instance, slot, delete_with_instance, .. } = link;
    let (id, state, time) = (&disk.id, attachment_state(disk, link), time(link.since, false));
    format!(
        "<item><volumeId>{id}</volumeId><instanceId>{instance}</instanceId><device>{slot}</device>\
         <status>{state}</status><attachTime>{time}</attachTime>\
         <deleteOnTermination>{delete_with_instance}</deleteOnTermination></item>"
    )
}

fn time(time: SystemTime, with_milliseconds: bool) -> String {
    let time = Timestamp::try_from(time).unwrap_or_default();
    let whole_seconds = Timestamp::from_second(time.as_second()).unwrap_or_default();
    format!("{:.3}", if with_milliseconds { time } else { whole_seconds })
}
