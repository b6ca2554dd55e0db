//! Resource IDs. Azure ignores letter case in all of an ID, so names are kept in lower case.

use std::fmt::{self, Write};

use diskmoor_core::{DiskId, Error, ErrorKind, InstanceId, Result};
use uuid::Uuid;

use crate::cloud::Cloud;

/// Several times the longest real ID, whose names have at most 90 characters each.
const LONGEST_ID: usize = 2048;
/// The number of segments in the longest kind of ID, which is a scale set member's.
const MOST_SEGMENTS: usize = 10;

const INSTANCE_FORMS: &str = "expected a node name, or /subscriptions/ID/resourceGroups/GROUP/\
    providers/Microsoft.Compute/ and then virtualMachines/NAME or \
    virtualMachineScaleSets/SET/virtualMachines/NUMBER";
const DISK_FORM: &str =
    "expected /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Compute/disks/NAME";

/// A resource group. It prints as the path of its Compute resources.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Group {
    pub(crate) subscription: String,
    pub(crate) name: String,
}

/// A virtual machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VmPath {
    pub(crate) group: Group,
    pub(crate) kind: VmKind,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VmKind {
    /// A standalone VM or a member of a Flexible scale set: one API serves both.
    Named(String),
    /// A member of a Uniform scale set.
    Member { set: String, number: u64 },
}

/// A managed disk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DiskPath {
    pub(crate) group: Group,
    pub(crate) name: String,
}

/// An instance as a caller names it.
#[derive(Debug, PartialEq)]
pub(crate) enum Instance {
    Path(VmPath),
    /// A Kubernetes node name, which takes a look-up.
    Node(String),
    /// Gardener's `azure:///LOCATION/NAME`, which names no group.
    Located {
        location: String,
        node: String,
    },
    /// A VM spelt under a scale set by a name of its own, as a Flexible set lists it. Only a read
    /// shows that it is that set's.
    UnderSet {
        vm: VmPath,
        set: String,
    },
}

impl Group {
    pub(crate) fn new(subscription: &str, name: &str) -> Result<Self, String> {
        Ok(Self { subscription: subscription_id(subscription)?, name: resource_name(name)? })
    }

    /// The group that a Compute resource is in.
    pub(crate) fn of_resource(id: &str) -> Option<Self> {
        split(id, "").ok().map(|(group, _)| group)
    }
}

impl Instance {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::read(text).map_err(|reason| malformed("instance", text, &reason))
    }

    fn read(text: &str) -> Result<Self, String> {
        if !text.contains('/') {
            return resource_name(text).map(Self::Node);
        }
        if let Some((location, node)) =
            strip_prefix(text, "azure:///").and_then(|rest| rest.split_once('/'))
            && !node.contains('/')
            && !is(location, "subscriptions")
        {
            return Ok(Self::Located {
                location: resource_name(location)?,
                node: resource_name(node)?,
            });
        }
        let (group, rest) = split(text, INSTANCE_FORMS)?;
        let kind = match rest[..] {
            [kind, name] if is(kind, "virtualMachines") => VmKind::Named(resource_name(name)?),
            [sets, set, members, member]
                if is(sets, "virtualMachineScaleSets") && is(members, "virtualMachines") =>
            {
                let (set, name) = (resource_name(set)?, resource_name(member)?);
                let suffix = name.strip_prefix(&set).and_then(|rest| rest.strip_prefix('_'));
                // Azure names a Flexible member so, and no Uniform one has a number that long.
                if suffix.is_some_and(|suffix| suffix.len() == 8 && is_hex(suffix)) {
                    VmKind::Named(name)
                // A disk's `managedBy` spells a Uniform member `{set}_{number}`.
                } else if let Ok(number) = suffix.unwrap_or(&name).parse() {
                    VmKind::Member { set, number }
                } else if name.starts_with(char::is_alphabetic) {
                    return Ok(Self::UnderSet {
                        vm: VmPath { group, kind: VmKind::Named(name) },
                        set,
                    });
                } else {
                    return Err(format!(
                        "a scale set member has a number, not {:?}",
                        shorten(&name)
                    ));
                }
            }
            _ => return Err(INSTANCE_FORMS.to_owned()),
        };
        Ok(Self::Path(VmPath { group, kind }))
    }
}

impl VmPath {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        match Instance::parse(text)? {
            Instance::Path(path) => Ok(path),
            _ => Err(malformed("instance", text, "it is not a VM's own resource ID")),
        }
    }

    /// The name that Azure shows for it.
    pub(crate) fn name(&self) -> String {
        match &self.kind {
            VmKind::Named(name) => name.clone(),
            VmKind::Member { set, number } => format!("{set}_{number}"),
        }
    }

    pub(crate) fn id(&self) -> InstanceId {
        self.to_string().into()
    }

    pub(crate) fn is_member(&self) -> bool {
        matches!(self.kind, VmKind::Member { .. })
    }
}

impl DiskPath {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::read(text).map_err(|reason| malformed("disk", text, &reason))
    }

    fn read(text: &str) -> Result<Self, String> {
        let (group, rest) = split(text, DISK_FORM)?;
        match rest[..] {
            [kind, name] if is(kind, "disks") => Ok(Self { group, name: resource_name(name)? }),
            _ => Err(DISK_FORM.to_owned()),
        }
    }

    pub(crate) fn id(&self) -> DiskId {
        // Room for a usual ID at once: a fleet's list makes one for every disk.
        let mut id = String::with_capacity(256);
        _ = write!(id, "{self}");
        id.into()
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subscription, name } = self;
        write!(f, "/subscriptions/{subscription}/resourceGroups/{name}/providers/Microsoft.Compute")
    }
}

impl fmt::Display for VmPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            VmKind::Named(name) => write!(f, "{}/virtualMachines/{name}", self.group),
            VmKind::Member { set, number } => {
                write!(f, "{}/virtualMachineScaleSets/{set}/virtualMachines/{number}", self.group)
            }
        }
    }
}

impl fmt::Display for DiskPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/disks/{}", self.group, self.name)
    }
}

/// Whether `text` can only be meant as an Azure ID, well formed or not.
pub(crate) fn looks_like_azure(text: &str) -> bool {
    strip_prefix(text, "azure://").is_some()
        || strip_prefix(resource_path(text), "subscriptions/").is_some()
}

/// The number of the Uniform member called `node`, in a set whose computer names start with
/// `prefix`.
pub(crate) fn number_in_node_name(node: &str, prefix: &str) -> Option<u64> {
    let digits = strip_prefix(node, prefix)?;
    let is_base_36 = digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_alphanumeric());
    u64::from_str_radix(digits, 36).ok().filter(|_| is_base_36)
}

/// What `node` looks like, if that is something other than a VM's name. That no VM has such a name
/// says nothing about the machine that is meant.
pub(crate) fn resembles(node: &str) -> Option<&'static str> {
    let is_aws = |digits: &str| matches!(digits.len(), 8 | 17) && is_hex(digits);
    if node.strip_prefix("i-").or(node.strip_prefix("vol-")).is_some_and(is_aws) {
        Some("an AWS ID")
    } else if Uuid::try_parse(node).is_ok() {
        Some("a vmId or another cloud's UUID")
    } else if node.bytes().all(|byte| byte.is_ascii_digit()) {
        Some("a scale set member's number or a GCE instance's")
    } else if node.contains('.') {
        Some("a DNS name or an address")
    } else {
        None
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(crate) fn subscription_id(text: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
    if text.is_empty() || text.len() > LONGEST_ID || !text.chars().all(allowed) {
        return Err(format!("{:?} is not a subscription ID", shorten(text)));
    }
    Ok(text.to_ascii_lowercase())
}

/// Checks a name, so that it is safe as one segment of a path, and puts it in lower case.
pub(crate) fn resource_name(text: &str) -> Result<String, String> {
    if text.is_empty() {
        return Err("a name is empty".to_owned());
    }
    if text.len() > LONGEST_ID {
        return Err(format!("it is longer than {LONGEST_ID} bytes"));
    }
    if let Some(bad) = text.chars().find(|c| !c.is_alphanumeric() && !"-_.()".contains(*c)) {
        return Err(format!("a name cannot contain {bad:?}"));
    }
    if text.ends_with('.') {
        return Err("a name cannot end with a dot".to_owned());
    }
    let mut name = String::with_capacity(text.len());
    name.extend(text.chars().map(lower_case));
    Ok(name)
}

/// Leaves alone a letter whose lower case is several characters, which would be another name.
fn lower_case(letter: char) -> char {
    let mut lower = letter.to_lowercase();
    match (lower.next(), lower.next()) {
        (Some(only), None) => only,
        _ => letter,
    }
}

/// The group, and the segments that follow `Microsoft.Compute`.
fn split<'a>(text: &'a str, form: &str) -> Result<(Group, Vec<&'a str>), String> {
    if text.len() > LONGEST_ID {
        return Err(format!("it is longer than {LONGEST_ID} bytes"));
    }
    let mut segments = Vec::with_capacity(MOST_SEGMENTS);
    segments.extend(resource_path(text).split('/'));
    match segments[..] {
        [subscriptions, subscription, groups, group, providers, compute, ref rest @ ..]
            if is(subscriptions, "subscriptions")
                && is(groups, "resourceGroups")
                && is(providers, "providers")
                && is(compute, "Microsoft.Compute") =>
        {
            Ok((Group::new(subscription, group)?, rest.to_vec()))
        }
        _ => Err(form.to_owned()),
    }
}

/// What is left of a providerID, a link or a resource ID from `subscriptions` on.
fn resource_path(text: &str) -> &str {
    let link = Cloud::KNOWN.iter().find_map(|cloud| strip_prefix(text, cloud.management));
    let path = match link {
        Some(rest) if rest.starts_with('/') => {
            rest.split_once("?api-version=").map_or(rest, |(path, _)| path)
        }
        _ => strip_prefix(text, "azure://").unwrap_or(text),
    };
    // Cluster API has also written `azure:////subscriptions`.
    path.trim_start_matches('/')
}

fn is(segment: &str, word: &str) -> bool {
    segment.eq_ignore_ascii_case(word)
}

/// Like `str::strip_prefix`, in any letter case.
pub(crate) fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(prefix.len())?;
    is(head, prefix).then_some(rest)
}

fn shorten(text: &str) -> String {
    text.chars().take(300).collect()
}

fn malformed(what: &str, text: &str, reason: &str) -> Error {
    let message = format!("{:?} is not an Azure {what} ID: {reason}", shorten(text));
    Error::new(ErrorKind::InvalidInput, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMPUTE: &str = "/subscriptions/ab-12/resourceGroups/rg/providers/Microsoft.Compute";

    #[test]
    fn every_spelling_of_a_vm_gives_one_id() {
        let id = format!("{COMPUTE}/virtualMachines/web");
        for spelling in [
            id.to_uppercase(),
            id.to_lowercase(),
            format!("azure://{id}"),
            format!("azure:/{id}"),
            format!("azure:///{id}"),
            format!("https://management.azure.com{id}?api-version=2024-07-01"),
            format!("https://management.chinacloudapi.cn{id}"),
        ] {
            assert!(looks_like_azure(&spelling), "{spelling}");
            assert_eq!(VmPath::parse(&spelling).unwrap().to_string(), id);
        }
    }

    #[test]
    fn a_member_as_managed_by_spells_it_is_reduced_to_its_number() {
        let members = format!("{COMPUTE}/virtualMachineScaleSets/pool_a/virtualMachines");
        let path = VmPath::parse(&format!("{members}/POOL_A_17")).unwrap();
        assert_eq!(path.to_string(), format!("{members}/17"));
        for bad in ["other_17", "0notfound", "+1", "-1", "pool_a_", "99999999999999999999999"] {
            assert!(VmPath::parse(&format!("{members}/{bad}")).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_flexible_member_under_its_set_is_never_taken_for_a_number() {
        for name in ["flex_0a1b2c3d", "flex_00000017"] {
            let under_set =
                format!("{COMPUTE}/virtualMachineScaleSets/flex/virtualMachines/{name}");
            let path = VmPath::parse(&under_set).unwrap();
            assert_eq!(path.to_string(), format!("{COMPUTE}/virtualMachines/{name}"));
        }
    }

    #[test]
    fn a_name_that_could_change_the_request_is_refused() {
        let long = "a".repeat(LONGEST_ID + 1);
        for name in ["", ".", "..", "a/b", "a?x=1", "a#b", "a%2Fb", "a b", "a\\b", "a\n", &long] {
            let vm = Instance::parse(&format!("{COMPUTE}/virtualMachines/{name}")).unwrap_err();
            let disk = DiskPath::parse(&format!("{COMPUTE}/disks/{name}")).unwrap_err();
            let node = Instance::parse(name).unwrap_err();
            assert_eq!([vm, disk, node].map(|error| error.kind()), [ErrorKind::InvalidInput; 3]);
        }
    }

    #[test]
    fn a_group_may_have_accents_and_brackets() {
        let path = "/subscriptions/s/resourceGroups/Équipe(İ)/providers/Microsoft.Compute/disks/D";
        let disk = DiskPath::parse(path).unwrap();
        assert_eq!(disk.group.name, "équipe(İ)");
        assert_eq!(DiskPath::parse(&disk.to_string()).unwrap(), disk);
    }

    #[test]
    fn other_clouds_and_other_hosts_are_not_ours() {
        let elsewhere = format!("https://management.azure.com.example{COMPUTE}/disks/d");
        for text in ["vol-0123", "gce://p/z/n", "web", "projects/p/zones/z/disks/d", &elsewhere] {
            assert!(!looks_like_azure(text) && DiskPath::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn node_names_end_in_six_base_36_digits() {
        assert_eq!(number_in_node_name("pool00007f", "Pool"), Some(267));
        for node in ["pool0007f", "pool000007f", "pool+0007f", "other00007f"] {
            assert_eq!(number_in_node_name(node, "pool"), None, "{node}");
        }
    }
}
