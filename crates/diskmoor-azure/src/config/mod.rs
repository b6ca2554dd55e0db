//! `azure.json` and the `AZURE_*` variables, read as Kubernetes' Azure components read them.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::{
    config::{ConfigFile, Env, parse_bool},
    http::Origin,
};
use secrecy::SecretString;
use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, Visitor},
};

use crate::{auth::Identity, cloud::Cloud};

/// Where Kubernetes nodes keep the file.
pub(crate) const USUAL_FILE: &str = "/etc/kubernetes/azure.json";

/// The settings as given. An empty text counts as unset, as it does in the files that AKS writes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    /// The file's name, for messages.
    file: Option<String>,
    cloud: Option<String>,
    pub(crate) resource_manager: Option<String>,
    pub(crate) authority: Option<String>,
    pub(crate) metadata: Option<String>,
    pub(crate) subscription: Option<String>,
    pub(crate) group: Option<String>,
    pub(crate) vm_type: Option<String>,
    tenant: Option<String>,
    client: Option<String>,
    secret: Option<SecretString>,
    uses_workload_identity: bool,
    federated_token_file: Option<PathBuf>,
    uses_managed_identity: bool,
    user_assigned_identity: Option<String>,
    has_certificate: bool,
}

/// Where a provider's requests go, unless the builder says otherwise.
#[derive(Debug)]
pub(crate) struct Endpoints {
    pub(crate) management: Origin,
    /// `None` for a cloud that we do not know, unless the user names it.
    pub(crate) authority: Option<Origin>,
    /// What tokens are asked for. A private endpoint or a proxy does not change it.
    pub(crate) audience: String,
}

impl Config {
    /// Reads `file`, or else the one that the environment names, or else `usual` if it can be
    /// opened; and then the variables.
    pub(crate) fn load(file: Option<&Path>, env: &Env, usual: &Path) -> Result<Self> {
        let named = file.map(Path::to_owned).or_else(|| env.path("AZURE_CREDENTIAL_FILE"));
        let path = named.or_else(|| std::fs::File::open(usual).ok().map(|_| usual.to_owned()));
        let config = path.map(|path| Self::parse(&ConfigFile::read(path)?)).transpose()?;
        Ok(config.unwrap_or_default().with_variables(env))
    }

    pub(crate) fn parse(file: &ConfigFile) -> Result<Self> {
        // JSON goes first: YAML reads a few of its escapes differently, and refuses repeated keys.
        let config: Self = file.json().or_else(|_| file.yaml())?;
        Ok(Self { file: Some(file.name().to_owned()), ..config })
    }

    /// Credentials in the environment win, since workload identity injects them there. For the
    /// rest the file wins: a stray variable must not move node names to another group.
    fn with_variables(self, env: &Env) -> Self {
        let token_file = env.path("AZURE_FEDERATED_TOKEN_FILE");
        Self {
            cloud: self.cloud.or_else(|| env.get("AZURE_ENVIRONMENT")),
            authority: env.get("AZURE_AUTHORITY_HOST"),
            metadata: env.get("AZURE_POD_IDENTITY_AUTHORITY_HOST"),
            subscription: self.subscription.or_else(|| env.get("AZURE_SUBSCRIPTION_ID")),
            group: self.group.or_else(|| env.get("AZURE_RESOURCE_GROUP")),
            tenant: env.get("AZURE_TENANT_ID").or(self.tenant),
            client: env.get("AZURE_CLIENT_ID").or(self.client),
            secret: env.secret("AZURE_CLIENT_SECRET").map(Into::into).or(self.secret),
            uses_workload_identity: self.uses_workload_identity || token_file.is_some(),
            federated_token_file: token_file.or(self.federated_token_file),
            ..self
        }
    }

    pub(crate) fn error(&self, cause: impl fmt::Display) -> Error {
        let error = Error::new(ErrorKind::InvalidInput, cause.to_string());
        self.file.iter().fold(error, Error::with_context)
    }

    pub(crate) fn endpoints(&self) -> Result<Endpoints> {
        let origin = |what: &str, text: &str| {
            Origin::parse(text).map_err(|error| self.error(format_args!("{what}: {error}")))
        };
        let name = self.cloud.as_deref();
        if name.is_some_and(|name| name.eq_ignore_ascii_case("AzureStackCloud")) {
            let cause = "Azure Stack Hub is not supported: its API has no safe way to change disks";
            return Err(Error::new(ErrorKind::Unsupported, self.error(cause).message()));
        }
        let cloud = name.map_or(Some(&Cloud::PUBLIC), Cloud::named);
        let management = self.resource_manager.as_deref().or(cloud.map(|cloud| cloud.management));
        let Some(management) = management else {
            return Err(self.error(format_args!(
                "cloud is {:?}: expected AzurePublicCloud, AzureUSGovernmentCloud or \
                 AzureChinaCloud, or else a resourceManagerEndpoint",
                name.unwrap_or_default()
            )));
        };
        let management = origin("resourceManagerEndpoint", management)?;
        // A sovereign cloud can be named by its endpoint alone.
        let is_here = |cloud: &&Cloud| cloud.management == management.to_string();
        let cloud = Cloud::KNOWN.iter().find(is_here).or(cloud);
        let authority = self.authority.as_deref().or(cloud.map(|cloud| cloud.authority));
        let authority = authority.map(|text| origin("AZURE_AUTHORITY_HOST", text)).transpose()?;
        let audience = cloud.map_or(management.to_string(), |cloud| cloud.management.to_owned());
        Ok(Endpoints { management, authority, audience })
    }

    /// The first kind of identity that is configured. None is ever assumed.
    pub(crate) fn identity(&self) -> Result<Identity> {
        let missing = |what: &str| self.error(format_args!("the credentials lack {what}"));
        let tenant = || self.tenant.clone().ok_or_else(|| missing("tenantId or AZURE_TENANT_ID"));
        let client =
            || self.client.clone().ok_or_else(|| missing("aadClientId or AZURE_CLIENT_ID"));
        if self.uses_workload_identity {
            let token_file = self.federated_token_file.clone();
            let token_file = token_file
                .ok_or_else(|| missing("aadFederatedTokenFile or AZURE_FEDERATED_TOKEN_FILE"))?;
            Ok(Identity::Workload { tenant: tenant()?, client: client()?, token_file })
        } else if self.uses_managed_identity {
            Ok(Identity::Managed { user_assigned: self.user_assigned_identity.clone() })
        } else if let Some(secret) = self.secret.clone() {
            Ok(Identity::ClientSecret { tenant: tenant()?, client: client()?, secret })
        } else if self.has_certificate {
            let cause = "aadClientCertPath is not supported: use workload identity, a managed \
                         identity or a client secret";
            Err(Error::new(ErrorKind::Unsupported, self.error(cause).message()))
        } else {
            Err(self.error(
                "there are no Azure credentials: name an azure.json that has some in \
                 AZURE_CREDENTIAL_FILE, or set AZURE_TENANT_ID and AZURE_CLIENT_ID with \
                 AZURE_CLIENT_SECRET or AZURE_FEDERATED_TOKEN_FILE, or give a bearer token",
            ))
        }
    }
}

/// Keys match in any letter case, as they do for Go's decoder.
impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Keys)
    }
}

struct Keys;

impl<'de> Visitor<'de> for Keys {
    type Value = Config;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with keys such as tenantId")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Config, A::Error> {
        let mut config = Config::default();
        while let Some(key) = map.next_key::<String>()? {
            let map = &mut map;
            match key.trim().to_ascii_lowercase().as_str() {
                "cloud" => config.cloud = text(map)?,
                "resourcemanagerendpoint" => config.resource_manager = text(map)?,
                "subscriptionid" => config.subscription = text(map)?,
                "resourcegroup" => config.group = text(map)?,
                "vmtype" => config.vm_type = text(map)?,
                "tenantid" => config.tenant = text(map)?,
                "aadclientid" => config.client = text(map)?,
                "aadclientsecret" => config.secret = text(map)?.map(Into::into),
                "aadclientcertpath" => config.has_certificate = text(map)?.is_some(),
                "aadfederatedtokenfile" => config.federated_token_file = text(map)?.map(Into::into),
                "userassignedidentityid" => config.user_assigned_identity = text(map)?,
                "usemanagedidentityextension" => config.uses_managed_identity = flag(map, &key)?,
                "usefederatedworkloadidentityextension" => {
                    config.uses_workload_identity = flag(map, &key)?;
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(config)
    }
}

fn text<'de, A: MapAccess<'de>>(map: &mut A) -> Result<Option<String>, A::Error> {
    let value: Option<String> = map.next_value()?;
    Ok(value.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
}

/// Templates often put a flag in quotes.
fn flag<'de, A: MapAccess<'de>>(map: &mut A, key: &str) -> Result<bool, A::Error> {
    let flag = match map.next_value()? {
        serde_json::Value::Null => Some(false),
        serde_json::Value::Bool(flag) => Some(flag),
        serde_json::Value::String(text) if text.trim().is_empty() => Some(false),
        serde_json::Value::String(text) => parse_bool(&text),
        _ => None,
    };
    flag.ok_or_else(|| de::Error::custom(format_args!("{key} must be true or false")))
}

#[cfg(test)]
mod tests;
