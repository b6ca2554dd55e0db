//! The provider and its builder.

use std::{fmt, path::Path};

use diskmoor_core::{Error, ErrorKind, Result, Scope, Tuning};
use diskmoor_engine::{Calls, Engine};
use diskmoor_io::{
    config::{ConfigFile, Env},
    http::{HttpClient, Origin},
    login::LoginCache,
    secrets::BearerToken,
    settings::CommonSettings,
    tls::TlsOptions,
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
    common: CommonSettings,
    token: Option<BearerToken>,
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
        Ok(Self { config, common: CommonSettings::from_env(), ..Self::default() })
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

    diskmoor_io::token_setters!();

    diskmoor_io::common_setters! {
        /// Resource Manager's origin, in place of the configured cloud's. Tokens are still asked for
        /// that cloud.
        endpoint,
        /// Certificate authorities and the proxy.
        network,
        /// Makes an ID in any other subscription an error.
        pin_account,
        /// Makes a VM or disk in any other location, such as `eastus2`, an error.
        pin_region,
    }

    /// Checks the settings. Sends nothing.
    pub async fn build(mut self) -> Result<Azure> {
        self.common.finish()?;
        let calls = Calls::new("azure", self.common.tuning.clone())?;
        let mut pins = Scope::default();
        let account = self.common.account.as_deref().map(subscription_id);
        pins.account =
            account.transpose().map_err(|cause| Error::new(ErrorKind::InvalidInput, cause))?;
        pins.region = self.common.region.as_deref().map(location_name);
        let nodes = self.nodes()?;

        let endpoints = self.config.endpoints()?;
        let origin = self.common.origin()?.unwrap_or_else(|| endpoints.management.clone());
        let http = self.common.http_client(calls.tuning(), &TlsOptions::default())?;
        let files = self.common.file_reads();
        let auth = match self.token.take() {
            Some(mut token) => token.validate(files).await.map(|()| Auth::Given(token, files))?,
            None => Auth::SignedIn(self.sign_in(endpoints, &http, calls.tuning()).await?.into()),
        };
        let logins = LoginCache::new(auth, calls.tuning());
        let client = Client::new(calls, Transport { http, origin, logins })?;
        Ok(Azure(Engine::new(AzureDriver::new(client, pins, nodes))))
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
        shared: &HttpClient,
        tuning: &Tuning,
    ) -> Result<SignIn> {
        let identity = self.config.identity()?;
        let authority = authority.ok_or_else(|| {
            self.config.error("this cloud is not a known one, so set AZURE_AUTHORITY_HOST")
        })?;
        let http = match identity {
            Identity::Managed { .. } => self.common.metadata_client(tuning)?,
            _ => shared.clone(),
        };
        let metadata = self.config.metadata.as_deref().map(Origin::parse).transpose()?;
        let files = self.common.file_reads();
        let sign_in = SignIn { identity, http, files, authority, metadata, audience };
        sign_in.validate().await?;
        Ok(sign_in)
    }
}

/// Leaves out the URLs, which are not yet known to be free of a password.
impl fmt::Debug for AzureBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AzureBuilder").field("common", &self.common).finish_non_exhaustive()
    }
}
