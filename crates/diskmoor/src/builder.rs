//! The provider for an ID or a config file.

use std::{panic::AssertUnwindSafe, path::PathBuf, sync::Arc};

use diskmoor_core::{
    Error, ErrorKind, HttpTransport, Network, Result, SecretStore, Tuning, VolumeProvider,
};

use crate::{
    Cloud,
    providers::{self, Wanted},
};

/// The provider of the cloud that `id` belongs to, configured from the environment.
///
/// Keep the provider and share it: calls are ordered, batched and paced within one provider.
pub async fn provider_for(id: impl AsRef<str>) -> Result<Arc<dyn VolumeProvider>> {
    ProviderBuilder::from_env().for_id(id).build().await
}

/// Builds the provider of a cloud that is chosen at run time.
///
/// ```no_run
/// # async fn run() -> diskmoor::Result<()> {
/// let cloud = diskmoor::ProviderBuilder::from_env()
///     .config_file("/etc/kubernetes/cloud.conf")
///     .pin_region("RegionOne")
///     .build()
///     .await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct ProviderBuilder {
    cloud: Option<Cloud>,
    /// Each cloud that an ID has shown.
    shown: Vec<Cloud>,
    pub(crate) wanted: Wanted,
}

impl ProviderBuilder {
    /// A builder whose [`build`](Self::build) reads the variables and files that the cloud's own
    /// tools read, and the proxy variables.
    pub fn from_env() -> Self {
        Self { cloud: None, shown: Vec::new(), wanted: Wanted::default() }
    }

    /// Chooses the cloud, whatever the IDs and the config file show.
    pub fn cloud(mut self, cloud: Cloud) -> Self {
        self.cloud = Some(cloud);
        self
    }

    /// Lets an instance or disk ID show the cloud. Call it for each ID at hand. On AWS, their
    /// zones also supply the region, if they agree and none is configured.
    pub fn for_id(mut self, id: impl AsRef<str>) -> Self {
        let id = id.as_ref();
        self.wanted.zonal_ids.extend(aws_zone(id).map(|zone| (zone.to_owned(), id.to_owned())));
        let new = Cloud::of_id(id).filter(|cloud| !self.shown.contains(cloud));
        self.shown.extend(new);
        self
    }

    /// Reads `azure.json`, `clouds.yaml`, `cloud.conf` or `vsphere.conf`, which shows the cloud if
    /// no ID does.
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.wanted.config_file = Some(path.into());
        self
    }

    /// Uses this AWS profile, or this entry of OpenStack's `clouds.yaml`, whatever the variables say.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.wanted.profile = Some(name.into());
        self
    }

    /// Sends requests to this origin. The cloud's usual paths go under it.
    pub fn endpoint(mut self, origin: impl Into<String>) -> Self {
        self.wanted.endpoint = Some(origin.into());
        self
    }

    /// Takes the bearer token for GCE or Azure from a file, which may be rotated.
    pub fn token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.wanted.token_file = Some(path.into());
        self
    }

    /// Sets deadlines, retries and pacing.
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.wanted.tuning = tuning;
        self
    }

    /// Sets how the cloud is reached. Its authorities add to those of the configuration.
    pub fn network(mut self, network: Network) -> Self {
        self.wanted.network = Some(network);
        self
    }

    /// Sends requests through `transport`, in place of the provider's own HTTP client.
    /// [`HttpTransport`] says what it must do.
    pub fn transport(mut self, transport: impl HttpTransport) -> Self {
        self.wanted.transport = Some(Arc::new(AssertUnwindSafe(Arc::new(transport))));
        self
    }

    /// Reads the Kubernetes Secret that the config file names, if it names one, through `store`.
    pub fn secret_store(mut self, store: impl SecretStore) -> Self {
        self.wanted.secret_store = Some(Arc::new(AssertUnwindSafe(Arc::new(store))));
        self
    }

    /// Makes an ID or a login outside this account, project, subscription or vCenter an error.
    pub fn pin_account(mut self, account: impl Into<String>) -> Self {
        self.wanted.pin_account = Some(account.into());
        self
    }

    /// Makes an ID or a login outside this region or datacenter an error.
    pub fn pin_region(mut self, region: impl Into<String>) -> Self {
        self.wanted.pin_region = Some(region.into());
        self
    }

    /// The cloud that was chosen, or else the one that the IDs show, or else the config file's.
    ///
    /// Variables never choose: a bare UUID sent to the wrong cloud would be reported as gone.
    pub fn chosen_cloud(&self) -> Result<Option<Cloud>> {
        match (self.cloud, &self.shown[..], &self.wanted.config_file) {
            (Some(cloud), _, _) | (None, &[cloud], _) => Ok(Some(cloud)),
            (None, [one, other, ..], _) => {
                Err(invalid(format!("the IDs belong to different clouds: {one} and {other}")))
            }
            // A pipe can be read only once, and that is for the provider.
            (None, [], Some(path)) if path.is_file() || !path.exists() => {
                Cloud::of_config_file(path)
            }
            (None, [], _) => Ok(None),
        }
    }

    /// Reads and checks the configuration. Nothing is sent to the cloud.
    pub async fn build(self) -> Result<Arc<dyn VolumeProvider>> {
        let cloud = self.chosen_cloud()?.ok_or_else(|| {
            invalid("no ID or config file shows which cloud is meant, and none was chosen")
        })?;
        // To ignore either would be to act as someone whom the caller did not mean.
        if self.wanted.token_file.is_some() && !matches!(cloud, Cloud::Gce | Cloud::Azure) {
            return Err(invalid(format!("a token file is for gce and azure, not for {cloud}")));
        }
        if self.wanted.profile.is_some() && !matches!(cloud, Cloud::Aws | Cloud::OpenStack) {
            return Err(invalid(format!("a profile is for aws and openstack, not for {cloud}")));
        }
        match (cloud, &self.wanted.config_file) {
            (Cloud::Aws, Some(_)) => Err(invalid("aws takes no config file: set AWS_CONFIG_FILE")),
            (Cloud::Gce, Some(_)) => {
                Err(invalid("gce takes no config file: set GOOGLE_APPLICATION_CREDENTIALS"))
            }
            _ => providers::build(cloud, self.wanted).await,
        }
    }
}

/// Leaves out the endpoint, which is not yet known to be free of a password.
impl std::fmt::Debug for ProviderBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ProviderBuilder")
            .field("cloud", &self.cloud)
            .field("config_file", &self.wanted.config_file)
            .field("tuning", &self.wanted.tuning)
            .finish_non_exhaustive()
    }
}

/// The zone in an ID of the form `aws://ZONE/ID`, with any number of slashes.
fn aws_zone(id: &str) -> Option<&str> {
    let parts: Vec<_> = id.split('/').filter(|part| !part.is_empty()).collect();
    let [_, zone, _] = parts[..] else { return None };
    (Cloud::of_id(id) == Some(Cloud::Aws)).then_some(zone)
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
