//! The one place that names each provider crate.

use std::sync::Arc;

use diskmoor_core::{Error, ErrorKind, Result, VolumeProvider};

use crate::{Cloud, ProviderBuilder};

/// A cloud's builder, from the config file if there is one.
macro_rules! start {
    ($builder:ty, $wanted:ident) => {
        match &$wanted.config_file {
            Some(path) => <$builder>::from_file(path)?,
            None => <$builder>::from_env()?,
        }
    };
}

/// Passes the settings on. The five builders have like methods, and no trait in common.
macro_rules! finish {
    ($builder:expr, $wanted:ident $(, $more:ident)*) => {{
        let mut builder = $builder.tuning($wanted.tuning);
        finish!(@each builder, $wanted, endpoint network pin_account pin_region $($more)*);
        Ok(Arc::new(builder.build().await?))
    }};
    (@each $builder:ident, $wanted:ident, $($setting:ident)+) => {$(
        if let Some(value) = $wanted.$setting {
            $builder = $builder.$setting(value);
        }
    )+};
}

pub(crate) fn recognizes(cloud: Cloud, id: &str) -> bool {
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

pub(crate) async fn build(
    cloud: Cloud,
    wanted: ProviderBuilder,
) -> Result<Arc<dyn VolumeProvider>> {
    match cloud {
        #[cfg(feature = "aws")]
        Cloud::Aws => finish!(diskmoor_aws::AwsBuilder::from_env()?, wanted),
        #[cfg(feature = "gce")]
        Cloud::Gce => finish!(diskmoor_gce::GceBuilder::from_env()?, wanted, token_file),
        #[cfg(feature = "azure")]
        Cloud::Azure => finish!(start!(diskmoor_azure::AzureBuilder, wanted), wanted, token_file),
        #[cfg(feature = "openstack")]
        Cloud::OpenStack => finish!(start!(diskmoor_openstack::OpenStackBuilder, wanted), wanted),
        #[cfg(feature = "vsphere")]
        Cloud::Vsphere => finish!(start!(diskmoor_vsphere::VsphereBuilder, wanted), wanted),
        _ => {
            let message = format!("this program was built without diskmoor's `{cloud}` feature");
            Err(Error::new(ErrorKind::Unsupported, message))
        }
    }
}
