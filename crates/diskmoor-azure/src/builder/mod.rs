//! The provider and its builder.

use std::{fmt, path::Path, sync::atomic::AtomicBool};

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
    auth::{Auth, Identity, NO_CREDENTIALS, SignIn},
    client::Client,
    config::{Config, Endpoints, USUAL_FILE},
    driver::AzureDriver,
    id::{Group, looks_like_azure, subscription_id},
    listing::Home,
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
    /// If these give no credentials and no token is set, the provider uses the Azure CLI's login,
    /// or else the machine's managed identity.
    pub fn from_env() -> Result<Self> {
        Self::load(None, &Env::process())
    }

    /// Like [`from_env`](Self::from_env), with this `azure.json`, in JSON or YAML.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::load(Some(path.as_ref()), &Env::process())
    }

    /// Takes the content of an `azure.json`, such as the key `cloud-config` of the Secret
    /// `kube-system/azure-cloud-provider`, and nothing from the environment.
    pub fn from_cloud_config(content: impl AsRef<[u8]>) -> Result<Self> {
        let config = Config::parse(&ConfigFile::from_bytes("the cloud config", content.as_ref())?)?;
        Ok(Self { config, ..Self::default() })
    }

    fn load(file: Option<&Path>, env: &Env) -> Result<Self> {
        let config = Config::load(file, env, Path::new(USUAL_FILE))?;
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
        self.config.set_node_group(subscription.into(), group.into());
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
        let identity = self.token.is_none().then(|| self.config.identity(pins.account.as_deref()));
        let identity = identity.transpose()?;
        let nodes = self.nodes(identity.as_ref())?.ok_or_else(no_node_group);
        let subscription =
            self.subscription(identity.as_ref()).and_then(|it| subscription_id(it).ok());
        let home = Home { subscription, group: self.config.keys.group.clone() };
        let is_settled = self.config.check_node_group();
        let nodes = is_settled.map_err(|it| it.with_context("node names are refused")).and(nodes);

        let endpoints = self.config.endpoints(identity.as_ref())?;
        let origin = self.common.origin()?.unwrap_or_else(|| endpoints.management.clone());
        let http = self.common.http_client(calls.tuning(), &TlsOptions::default())?;
        let files = self.common.file_reads();
        let auth = match (self.token.take(), identity) {
            (Some(mut token), _) => {
                token.validate(files).await.map(|()| Auth::Given(token, files))?
            }
            (None, Some(identity)) => Auth::SignedIn(
                self.sign_in(identity, endpoints, &http, calls.tuning()).await?.into(),
            ),
            (None, None) => return Err(self.config.error(NO_CREDENTIALS)),
        };
        let logins = LoginCache::new(auth, calls.tuning());
        let client = Client::new(calls, Transport { http, origin, logins })?;
        Ok(Azure(Engine::new(AzureDriver::new(client, pins, home, nodes))))
    }

    fn subscription<'a>(&'a self, identity: Option<&'a Identity>) -> Option<&'a String> {
        match identity {
            Some(Identity::Cli { subscription, .. }) => Some(subscription),
            _ => self.config.keys.subscription.as_ref(),
        }
    }

    fn nodes(&self, identity: Option<&Identity>) -> Result<Option<Nodes>> {
        let keys = &self.config.keys;
        let (Some(subscription), Some(group)) = (self.subscription(identity), &keys.group) else {
            return Ok(None);
        };
        // Neither value is quoted, since it may be a secret under the wrong key.
        let wrong = |what: &str| {
            self.config.error(format_args!("{what} has a character that it cannot have"))
        };
        let subscription = subscription_id(subscription)
            .map_err(|_| wrong("subscriptionId or AZURE_SUBSCRIPTION_ID"))?;
        let group = Group::new(&subscription, group)
            .map_err(|_| wrong("resourceGroup or AZURE_RESOURCE_GROUP"))?;
        let is_standard =
            keys.vm_type.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case("standard"));
        Ok(Some(Nodes::new(group, !is_standard)))
    }

    async fn sign_in(
        &self,
        identity: Identity,
        Endpoints { authority, audience, .. }: Endpoints,
        shared: &HttpClient,
        tuning: &Tuning,
    ) -> Result<SignIn> {
        let authority = authority.ok_or_else(|| {
            self.config.error("this cloud is not a known one, so set AZURE_AUTHORITY_HOST")
        })?;
        let http = match identity {
            Identity::Managed { .. } => self.common.metadata_client(tuning)?,
            _ => shared.clone(),
        };
        let metadata = self.config.metadata.as_deref().map(Origin::parse).transpose()?;
        let has_worked = AtomicBool::new(false);
        let files = self.common.file_reads();
        let sign_in = SignIn { identity, http, files, authority, metadata, audience, has_worked };
        sign_in.validate().await?;
        Ok(sign_in)
    }
}

fn no_node_group() -> Error {
    let message = "a node name needs subscriptionId and resourceGroup in azure.json, or \
                   AZURE_SUBSCRIPTION_ID and AZURE_RESOURCE_GROUP";
    Error::new(ErrorKind::InvalidInput, message)
}

/// Leaves out the URLs, which are not yet known to be free of a password.
impl fmt::Debug for AzureBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AzureBuilder").field("common", &self.common).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
