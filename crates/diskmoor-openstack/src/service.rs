//! The two services that are called, and how each is found and versioned.

use diskmoor_engine::Charge;
use osauth::{
    ApiVersion,
    services::{BLOCK_STORAGE, COMPUTE, ServiceType, VersionedService},
};
use reqwest_osauth::header::{HeaderName, HeaderValue};

use crate::quota;

/// The first to answer for a server in an unreachable cell. Multiattach needs 2.60, and a shelved
/// server 2.20. An older Nova is spoken to in its own newest version.
pub(crate) const NOVA_VERSION: ApiVersion = ApiVersion(2, 69);
/// The first with attachment records.
const CINDER_VERSION: &str = "volume 3.27";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    Nova,
    Cinder,
}

impl Service {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Nova => "Nova",
            Self::Cinder => "Cinder",
        }
    }

    /// Its types in a catalog, the most specific first.
    pub(crate) fn catalog_types(self) -> &'static [&'static str] {
        match self {
            Self::Nova => &["compute"],
            Self::Cinder => &["volumev3", "block-storage", "block-store"],
        }
    }

    pub(crate) fn charge(self) -> Charge {
        match self {
            Self::Nova => quota::NOVA.charge(),
            Self::Cinder => quota::CINDER.charge(),
        }
    }

    pub(crate) fn version_header(self, nova: ApiVersion) -> (HeaderName, HeaderValue) {
        match self {
            Self::Nova => COMPUTE.get_version_header(nova),
            Self::Cinder => (
                HeaderName::from_static("openstack-api-version"),
                HeaderValue::from_static(CINDER_VERSION),
            ),
        }
    }
}

impl ServiceType for Service {
    fn catalog_type(&self) -> &'static str {
        match self {
            Self::Nova => COMPUTE.catalog_type(),
            Self::Cinder => BLOCK_STORAGE.catalog_type(),
        }
    }

    /// Discovery would replace the catalog's URL with the service's idea of its own, which drops
    /// Cinder's project ID and can name another origin.
    fn version_discovery_supported(&self) -> bool {
        false
    }
}
