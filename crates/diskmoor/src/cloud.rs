//! The five clouds, and which of them an ID or a file belongs to.

use std::{fmt, path::Path, str::FromStr};

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::config::ConfigFile;

/// A cloud that diskmoor has a provider for, whether or not its feature is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cloud {
    /// EC2 instances and EBS volumes.
    Aws,
    /// Compute Engine instances and their persistent disks.
    Gce,
    /// Azure virtual machines and managed disks.
    Azure,
    /// Nova servers and Cinder volumes.
    OpenStack,
    /// vSphere virtual machines, VMDKs and first class disks.
    Vsphere,
}

impl Cloud {
    /// Every cloud.
    pub const ALL: &[Self] = &[Self::Aws, Self::Gce, Self::Azure, Self::OpenStack, Self::Vsphere];

    /// The name of its provider and of its feature, such as `openstack`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Gce => "gce",
            Self::Azure => "azure",
            Self::OpenStack => "openstack",
            Self::Vsphere => "vsphere",
        }
    }

    /// The only cloud that an instance or disk ID can belong to. A bare UUID or name shows none.
    ///
    /// A cloud whose feature is off is known only by its `providerID` scheme.
    ///
    /// ```
    /// use diskmoor::Cloud;
    ///
    /// assert_eq!(Cloud::of_id("gce://shop/europe-west1-b/db-1"), Some(Cloud::Gce));
    /// assert_eq!(Cloud::of_id("4237a1c2-9d0e-4b7f-8a55-0c1d2e3f4a5b"), None);
    /// ```
    pub fn of_id(id: impl AsRef<str>) -> Option<Self> {
        let id = id.as_ref().trim();
        let by_scheme = id.split_once("://").and_then(|(scheme, _)| Self::named(scheme));
        by_scheme.or_else(|| Self::ALL.iter().copied().find(|c| recognizes(*c, id)))
    }

    /// The cloud whose `azure.json`, `clouds.yaml`, `cloud.conf` or `vsphere.conf` is at `path`,
    /// going by the keys in it. `None` if they show no cloud, or more than one.
    pub fn of_config_file(path: impl AsRef<Path>) -> Result<Option<Self>> {
        Ok(Self::of_config(ConfigFile::read(path)?.text()))
    }

    fn of_config(text: &str) -> Option<Self> {
        // The first word of each line or JSON member, which is a key in all four formats.
        let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
        let members = lines.flat_map(|line| line.split(['{', ',']));
        let keys = members.filter_map(|member| {
            let mut words = member.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
            words.find(|word| !word.is_empty()).map(str::to_lowercase)
        });
        let mut clouds = keys.filter_map(|key| match key.as_str() {
            "subscriptionid" | "aadclientid" | "resourcegroup" | "usemanagedidentityextension" => {
                Some(Self::Azure)
            }
            "clouds" | "auth-url" | "auth_url" | "use-clouds" => Some(Self::OpenStack),
            "virtualcenter" | "vcenter" | "datacenters" | "insecure-flag" => Some(Self::Vsphere),
            _ => None,
        });
        let first = clouds.next()?;
        clouds.all(|cloud| cloud == first).then_some(first)
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|cloud| cloud.as_str().eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Reads [`as_str`](Cloud::as_str), in any letter case.
impl FromStr for Cloud {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::named(name.trim()).ok_or_else(|| {
            let message = format!("{name:?} is not aws, gce, azure, openstack or vsphere");
            Error::new(ErrorKind::InvalidInput, message)
        })
    }
}

#[allow(unreachable_patterns, unused, reason = "what is used depends on the features")]
fn recognizes(cloud: Cloud, id: &str) -> bool {
    match cloud {
        #[cfg(feature = "aws")]
        Cloud::Aws => diskmoor_aws::Aws::recognizes(id),
        #[cfg(feature = "gce")]
        Cloud::Gce => diskmoor_gce::Gce::recognizes(id),
        #[cfg(feature = "azure")]
        Cloud::Azure => diskmoor_azure::Azure::recognizes(id),
        #[cfg(feature = "openstack")]
        Cloud::OpenStack => diskmoor_openstack::OpenStack::recognizes(id),
        #[cfg(feature = "vsphere")]
        Cloud::Vsphere => diskmoor_vsphere::Vsphere::recognizes(id),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_file_shows_its_cloud() {
        for (text, cloud) in [
            (r#"{"cloud":"AzurePublicCloud","subscriptionId":"1"}"#, Some(Cloud::Azure)),
            ("clouds:\n  lab:\n    auth:\n      password: vcenter\n", Some(Cloud::OpenStack)),
            ("# vcenter: old\n[Global]\nAuth-URL = https://keystone\n", Some(Cloud::OpenStack)),
            ("[Global]\nuser = a\n[VirtualCenter \"vc\"]\n", Some(Cloud::Vsphere)),
            ("global:\n  port: 443\nvcenter:\n  one:\n    server: vc\n", Some(Cloud::Vsphere)),
            ("[Global]\nauth-url = x\n[VirtualCenter \"vc\"]\n", None),
            ("[Global]\nzone = a\n", None),
        ] {
            assert_eq!(Cloud::of_config(text), cloud, "{text}");
        }
    }
}
