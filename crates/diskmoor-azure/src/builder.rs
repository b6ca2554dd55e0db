//! The provider and its builder.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use diskmoor_core::{Error, ErrorKind, Network, Result, Scope, Tuning};
use diskmoor_engine::{Calls, Engine};
use diskmoor_io::{
    config::{ConfigFile, Env},
    http::{self, Origin},
    secrets::BearerToken,
};

use crate::{
    auth::{Auth, Identity, SignIn},
    client::Client,
    config::{Config, Endpoints, USUAL_FILE},
    driver::AzureDriver,
    id::{Group, looks_like_azure, subscription_id},
    resolve::Nodes,
    transport::Transport,
    view::location_name,
};

/// Azure managed disks. Clones share their connections, their quota and their changes under way.
#[derive(Clone, Debug)]
pub struct Azure(Engine<AzureDriver>);

diskmoor_engine::impl_provider!(Azure);

impl Azure {
    /// Settings for the public cloud that take nothing from the environment.
    pub fn builder() -> AzureBuilder {
        AzureBuilder::default()
    }

    /// Whether `id`, of an instance or a disk, can only be Azure's. A bare node name cannot tell.
    pub fn recognizes(id: &str) -> bool {
        looks_like_azure(id)
    }
}

/// The settings of an [`Azure`]. Start from [`Azure::builder`] or from one of the `from_` functions.
#[derive(Clone, Default)]
#[must_use]
pub struct AzureBuilder {
    config: Config,
    endpoint: Option<String>,
    token: Option<BearerToken>,
    tuning: Tuning,
    network: Network,
    from_env: bool,
    pins: Scope,
}

impl AzureBuilder {
    /// Reads the `azure.json` that `AZURE_CREDENTIAL_FILE` names, or else
    /// `/etc/kubernetes/azure.json` if it can be opened, and the other `AZURE_*` variables. The
    /// proxy variables are followed.
    ///
    /// Missing credentials are reported by [`build`](Self::build), since a token may yet be given.
    pub fn from_env() -> Result<Self> {
        Self::load(None)
    }

    /// Like [`from_env`](Self::from_env), with this `azure.json`, in JSON or YAML.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::load(Some(path.as_ref()))
    }

    /// Takes the content of an `azure.json`, such as the key `cloud-config` of the Secret
    /// `kube-system/azure-cloud-provider`, and nothing from the environment.
    pub fn from_cloud_config(content: impl AsRef<[u8]>) -> Result<Self> {
        let config = Config::parse(&ConfigFile::from_bytes("the cloud config", content.as_ref())?)?;
        Ok(Self { config, ..Self::default() })
    }

    fn load(file: Option<&Path>) -> Result<Self> {
        let config = Config::load(file, &Env::process(), Path::new(USUAL_FILE))?;
        Ok(Self { config, from_env: true, ..Self::default() })
    }

    /// Resource Manager's origin, in place of the configured cloud's. Tokens are still asked for
    /// that cloud.
    pub fn endpoint(mut self, origin: impl Into<String>) -> Self {
        self.endpoint = Some(origin.into());
        self
    }

    /// Where to sign in, in place of the configured cloud's authority and, for a managed identity,
    /// of the metadata service.
    pub fn sign_in_endpoint(mut self, origin: impl Into<String>) -> Self {
        let origin = Some(origin.into());
        (self.config.authority, self.config.metadata) = (origin.clone(), origin);
        self
    }

    /// The resource group in which bare node names are looked up. Full IDs need none.
    pub fn node_group(mut self, subscription: impl Into<String>, group: impl Into<String>) -> Self {
        self.config.subscription = Some(subscription.into());
        self.config.group = Some(group.into());
        self
    }

    /// A fixed bearer token, in place of any configured identity.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(BearerToken::text(token));
        self
    }

    /// A file that holds a bearer token. It is read for every request.
    pub fn token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.token = Some(BearerToken::file(path));
        self
    }

    /// A source of bearer tokens. It is asked for every request, so it should keep its token.
    pub fn token_source<F, Fut>(mut self, source: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String>> + Send + 'static,
    {
        self.token = Some(BearerToken::from_fn(source));
        self
    }

    /// Deadlines, retries and the share of the quota.
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.tuning = tuning;
        self
    }

    /// Certificate authorities and the proxy.
    pub fn network(mut self, network: Network) -> Self {
        self.network = network;
        self
    }

    /// Makes an ID in any other subscription an error.
    pub fn pin_account(mut self, subscription: impl Into<String>) -> Self {
        self.pins.account = Some(subscription.into());
        self
    }

    /// Makes a VM or disk in any other location, such as `eastus2`, an error.
    pub fn pin_region(mut self, location: impl Into<String>) -> Self {
        self.pins.region = Some(location_name(&location.into()));
        self
    }

    /// Checks the settings. Sends nothing.
    pub async fn build(mut self) -> Result<Azure> {
        self.network.proxy_from_env.get_or_insert(self.from_env);
        let calls = Calls::new("azure", self.tuning.clone())?;
        let account = self.pins.account.as_deref().map(|pin| subscription_id(pin.trim()));
        self.pins.account =
            account.transpose().map_err(|cause| Error::new(ErrorKind::InvalidInput, cause))?;
        let nodes = self.nodes()?;

        let endpoints = self.config.endpoints()?;
        let origin = self.endpoint.as_deref().map(Origin::parse).transpose()?;
        let origin = origin.unwrap_or_else(|| endpoints.management.clone());
        let http = http::client(&self.network, calls.tuning())?;
        let auth = match self.token.take() {
            Some(mut token) => token.validate().await.map(|()| Auth::Given(token))?,
            None => Auth::signed_in(self.sign_in(endpoints, &http, calls.tuning()).await?),
        };
        let client = Client::new(calls, Transport { http, origin, auth })?;
        Ok(Azure(Engine::new(AzureDriver::new(client, self.pins, nodes))))
    }

    fn nodes(&self) -> Result<Option<Nodes>> {
        let Config { subscription: Some(subscription), group: Some(group), vm_type, .. } =
            &self.config
        else {
            return Ok(None);
        };
        let group = Group::new(subscription, group).map_err(|cause| {
            self.config.error(format_args!("subscriptionId or resourceGroup is wrong: {cause}"))
        })?;
        let is_standard =
            vm_type.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case("standard"));
        Ok(Some(Nodes::new(group, !is_standard)))
    }

    async fn sign_in(
        &self,
        Endpoints { authority, audience, .. }: Endpoints,
        shared: &reqwest::Client,
        tuning: &Tuning,
    ) -> Result<SignIn> {
        let identity = self.config.identity()?;
        let authority = authority.ok_or_else(|| {
            self.config.error("this cloud is not a known one, so set AZURE_AUTHORITY_HOST")
        })?;
        let http = match identity {
            // A proxy would answer with its own machine's identity, or see ours in the clear.
            Identity::Managed { .. } => {
                http::client(&self.network.clone().proxy_from_env(false), tuning)?
            }
            _ => shared.clone(),
        };
        let metadata = self.config.metadata.as_deref().map(Origin::parse).transpose()?;
        let sign_in = SignIn { identity, http, authority, metadata, audience };
        sign_in.validate().await?;
        Ok(sign_in)
    }
}

/// Leaves out the URLs, which are not yet known to be free of a password.
impl fmt::Debug for AzureBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AzureBuilder")
            .field("pins", &self.pins)
            .field("tuning", &self.tuning)
            .finish_non_exhaustive()
    }
}
