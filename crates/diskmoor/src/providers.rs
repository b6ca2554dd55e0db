//! Passes the settings on to the chosen cloud's own builder.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, path::PathBuf, sync::Arc};

use diskmoor_core::{
    Error, ErrorKind, HttpTransport, Network, Result, SecretStore, Tuning, VolumeProvider,
};

use crate::Cloud;

/// The settings that a caller gave, for whichever cloud is chosen.
#[derive(Clone, Default)]
pub(crate) struct Wanted {
    pub(crate) config_file: Option<PathBuf>,
    pub(crate) endpoint: Option<String>,
    pub(crate) token_file: Option<PathBuf>,
    pub(crate) tuning: Tuning,
    pub(crate) network: Option<Network>,
    /// The wrapper keeps [`ProviderBuilder`](crate::ProviderBuilder) unwind safe. That holds, since
    /// the builder only passes the transport on.
    pub(crate) transport: Option<Arc<AssertUnwindSafe<Arc<dyn HttpTransport>>>>,
    pub(crate) secret_store: Option<Arc<AssertUnwindSafe<Arc<dyn SecretStore>>>>,
    pub(crate) pin_account: Option<String>,
    pub(crate) pin_region: Option<String>,
    /// A region that outranks the one in the variables.
    pub(crate) region: Option<String>,
    pub(crate) profile: Option<String>,
    /// An AWS ID for each zone that one has shown.
    pub(crate) zonal_ids: BTreeMap<String, String>,
}

/// A cloud's builder, from the config file if there is one.
macro_rules! start {
    ($builder:ty, $wanted:ident) => {
        match &$wanted.config_file {
            Some(path) => <$builder>::from_file(path)?,
            None => <$builder>::from_env()?,
        }
    };
}

/// For a cloud whose config file can name a Kubernetes Secret.
macro_rules! with_secrets {
    ($builder:expr, $wanted:ident) => {{
        let builder = $builder;
        match &$wanted.secret_store {
            Some(store) => builder.secret_store(Arc::clone(&store.0)),
            None => builder,
        }
    }};
}

/// Passes the settings on. The five builders have like methods, and no trait in common.
macro_rules! finish {
    ($builder:expr, $wanted:ident $(, $more:ident)*) => {{
        let mut builder = $builder.tuning($wanted.tuning);
        finish!(@each builder, $wanted, endpoint network pin_account pin_region $($more)*);
        if let Some(transport) = $wanted.transport {
            builder = builder.transport(Arc::clone(&transport.0));
        }
        Ok(Arc::new(builder.build().await?))
    }};
    (@each $builder:ident, $wanted:ident, $($setting:ident)+) => {$(
        if let Some(value) = $wanted.$setting {
            $builder = $builder.$setting(value);
        }
    )+};
}

pub(crate) async fn build(cloud: Cloud, wanted: Wanted) -> Result<Arc<dyn VolumeProvider>> {
    match cloud {
        #[cfg(feature = "aws")]
        Cloud::Aws => {
            let builder = diskmoor_aws::AwsBuilder::from_env()?;
            finish!(builder.region_from(wanted.zonal_ids.values()), wanted, region, profile)
        }
        #[cfg(feature = "gce")]
        Cloud::Gce => finish!(diskmoor_gce::GceBuilder::from_env()?, wanted, token_file),
        #[cfg(feature = "azure")]
        Cloud::Azure => finish!(start!(diskmoor_azure::AzureBuilder, wanted), wanted, token_file),
        #[cfg(feature = "openstack")]
        Cloud::OpenStack => {
            let env = diskmoor_io::config::Env::process()
                .with("OS_CLOUD", wanted.profile.as_deref())
                .with("OS_REGION_NAME", wanted.region.as_deref());
            let file = wanted.config_file.as_deref();
            let builder = diskmoor_openstack::OpenStackBuilder::from_variables(file, env)?;
            finish!(with_secrets!(builder, wanted), wanted)
        }
        #[cfg(feature = "vsphere")]
        Cloud::Vsphere => {
            finish!(with_secrets!(start!(diskmoor_vsphere::VsphereBuilder, wanted), wanted), wanted)
        }
        _ => {
            let message = format!("this program was built without diskmoor's `{cloud}` feature");
            Err(Error::new(ErrorKind::Unsupported, message))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use diskmoor_core::{Network, Tuning};

    const SECRET: &str = "s3cret";

    fn debug_of(builder: &(impl Clone + Debug + Default + Send + Sync + 'static)) -> String {
        format!("{builder:?}")
    }

    /// What a program that wraps several clouds can count on.
    macro_rules! is_like_the_others {
        ($feature:literal, $name:ident, $builder:expr) => {
            #[cfg(feature = $feature)]
            #[tokio::test]
            async fn $name() {
                let builder = $builder
                    .endpoint(format!("http://me:{SECRET}@127.0.0.1:1"))
                    .network(Network::default())
                    .tuning(Tuning::default())
                    .pin_account(String::from("123456789012"))
                    .pin_region("region-1");
                assert!(!debug_of(&builder).contains(SECRET), "{builder:?}");
                let error = tokio::spawn(builder.build()).await.unwrap().unwrap_err();
                assert!(!format!("{error} {error:?}").contains(SECRET), "{error:?}");
            }
        };
    }

    is_like_the_others!("aws", the_aws_builder_hides_its_secrets, {
        crate::aws::Aws::builder().credentials(crate::aws::Credentials::new(SECRET, SECRET))
    });
    is_like_the_others!("gce", the_gce_builder_hides_its_secrets, {
        crate::gce::Gce::builder().token(SECRET)
    });
    is_like_the_others!("azure", the_azure_builder_hides_its_secrets, {
        let sign_in = format!("http://me:{SECRET}@127.0.0.1:1");
        crate::azure::Azure::builder().token(SECRET).sign_in_endpoint(sign_in)
    });
    is_like_the_others!("openstack", the_openstack_builder_hides_its_secrets, {
        let credentials = crate::openstack::Credentials::password("me", SECRET);
        crate::openstack::OpenStack::builder().credentials(credentials)
    });
    is_like_the_others!("vsphere", the_vsphere_builder_hides_its_secrets, {
        let credentials = crate::vsphere::Credentials::password("me", SECRET);
        crate::vsphere::Vsphere::builder().credentials(credentials)
    });
}
