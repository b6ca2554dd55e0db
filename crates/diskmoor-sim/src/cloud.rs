//! The clouds that can be simulated.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A cloud whose wire protocol the simulator speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cloud {
    /// Amazon EC2.
    Aws,
    /// Google Compute Engine.
    Gce,
    /// Azure Resource Manager.
    Azure,
    /// Keystone, Nova and Cinder.
    OpenStack,
    /// vCenter.
    Vsphere,
}

impl Cloud {
    /// Every cloud.
    pub const ALL: &[Self] = &[Self::Aws, Self::Gce, Self::Azure, Self::OpenStack, Self::Vsphere];

    /// The name in lower case, as `diskmoor --provider` spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Gce => "gce",
            Self::Azure => "azure",
            Self::OpenStack => "openstack",
            Self::Vsphere => "vsphere",
        }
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

    fn from_str(name: &str) -> Result<Self, Error> {
        let is_meant = |cloud: &Self| cloud.as_str().eq_ignore_ascii_case(name.trim());
        Self::ALL.iter().copied().find(is_meant).ok_or_else(|| {
            Error::new(format!("{name:?} is not one of aws, gce, azure, openstack and vsphere"))
        })
    }
}
