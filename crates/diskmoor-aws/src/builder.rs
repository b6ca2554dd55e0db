//! The provider and its builder.

use std::fmt;

use diskmoor_core::Result;
use diskmoor_engine::{Calls, Engine};
use diskmoor_io::{
    config::{Env, read_ca_file},
    secrets::Source,
    settings::CommonSettings,
};

use crate::{
    Credentials, account::Account, client::Client, config::Config, driver::AwsDriver, id,
    transport::quietly,
};

/// EBS volumes and EC2 instances in one region of one account. Clones share their state.
#[derive(Clone, Debug)]
pub struct Aws(Engine<AwsDriver>);

diskmoor_engine::impl_provider!(Aws);

impl Aws {
    /// A builder that reads nothing from the environment. It needs a region and credentials, or a
    /// client.
    pub fn builder() -> AwsBuilder {
        AwsBuilder::default()
    }

    /// Whether `id`, an instance's or a disk's, can only be meant for AWS.
    pub fn recognizes(id: &str) -> bool {
        id::is_aws(id)
    }
}

/// Builds an [`Aws`].
#[derive(Clone, Default)]
#[must_use]
pub struct AwsBuilder {
    common: CommonSettings,
    config: Config,
}

impl AwsBuilder {
    /// A builder that takes whatever it is not given from the SDK's own chain: the `AWS_*`
    /// variables, profiles, web identity, and the container's or the instance's role. It follows
    /// `AWS_CA_BUNDLE` and the proxy variables.
    pub fn from_env() -> Result<Self> {
        let mut builder = Aws::builder();
        builder.common.from_env = true;
        if let Some(path) = Env::process().path("AWS_CA_BUNDLE") {
            let pem = read_ca_file(path).map_err(|error| error.with_context("AWS_CA_BUNDLE"))?;
            builder.config.env_ca = Some(pem);
        }
        Ok(builder)
    }

    /// Sets the region, such as `us-east-1`.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.config.region = Some(region.into());
        self
    }

    /// Takes the region from the zones in `ids`, such as Nodes' `providerID`s, if nothing else names
    /// one and they all agree.
    pub fn region_from(mut self, ids: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut regions =
            ids.into_iter().filter_map(|id| id::region_of(id.as_ref()).map(str::to_owned));
        self.config.id_region = regions.next().filter(|first| regions.all(|other| other == *first));
        self
    }

    /// After [`from_env`](Self::from_env), uses this profile as the AWS CLI's `--profile` does: it
    /// outranks `AWS_PROFILE` and any key in the variables.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.config.profile = Some(name.into());
        self
    }

    /// Signs with a fixed key.
    pub fn credentials(mut self, credentials: Credentials) -> Self {
        self.config.credentials = Some(Source::fixed(credentials));
        self
    }

    /// Signs with whatever `source` gives. It is asked again halfway to the key's expiry, after 15
    /// minutes at the latest, and whenever AWS refuses the key.
    pub fn credentials_source<F, Fut>(mut self, source: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Credentials>> + Send + 'static,
    {
        self.config.credentials = Some(Source::from_fn(source));
        self
    }

    /// Uses the caller's own client, with its region, credentials, endpoint and transport; setting
    /// any of those here as well is an error. The provider works on a copy whose retries are off,
    /// since a write must never be repeated without a read in between.
    pub fn client(mut self, client: aws_sdk_ec2::Client) -> Self {
        self.config.ec2 = Some(client);
        self
    }

    /// Goes with [`client`](Self::client), and must have the same credentials. Without it the
    /// provider cannot tell its account, and none can be pinned.
    pub fn sts_client(mut self, client: aws_sdk_sts::Client) -> Self {
        self.config.sts = Some(client);
        self
    }

    diskmoor_io::common_setters! {
        /// Sends the requests for EC2 and for STS's `GetCallerIdentity` to this origin.
        endpoint,
        /// Sets certificate authorities, which add to `AWS_CA_BUNDLE`, and the use of a proxy.
        network,
        /// Makes credentials for any other account an error, where their answers would otherwise look
        /// like deletion. STS is asked at the first call, and before each "does not exist" is believed.
        pin_account,
        /// Makes any other configured region an error. If none is configured, this one is used.
        pin_region,
    }

    /// Checks the configuration, and sends nothing to AWS.
    ///
    /// After [`from_env`](Self::from_env), a region that nothing else names is asked of the
    /// instance metadata service, unless `AWS_EC2_METADATA_DISABLED` is `true`.
    pub async fn build(mut self) -> Result<Aws> {
        self.common.finish()?;
        let calls = Calls::new("aws", self.common.tuning.clone())?;
        let account = Account::new(self.common.account.clone())?;
        let sdk = quietly(self.config.load(self.common, calls.tuning())).await?;
        let region = sdk.region.clone();
        Ok(Aws(Engine::new(AwsDriver::new(Client::new(sdk, calls), account, region))))
    }
}

impl fmt::Debug for AwsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AwsBuilder")
            .field("region", &self.config.region)
            .field("common", &self.common)
            .finish_non_exhaustive()
    }
}
