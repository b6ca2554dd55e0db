//! From a builder's settings, and the SDK's chain if it is wanted, to the SDK's clients.

use std::fmt;

use aws_config::{
    BehaviorVersion, Region, SdkConfig, identity::IdentityCache, retry::RetryConfig,
    stalled_stream_protection::StalledStreamProtectionConfig,
};
use aws_credential_types::provider::SharedCredentialsProvider;
use diskmoor_core::{Error, ErrorKind, Result, Tuning};
use diskmoor_io::{login::LoginCache, secrets::Source, settings::CommonSettings};

use crate::{
    Credentials,
    auth::{Auth, SigningKeys},
    chain, id, transport,
    xml::RequireWholeAnswer,
};

#[derive(Clone, Default)]
pub(crate) struct Config {
    pub(crate) env_ca: Option<Vec<u8>>,
    pub(crate) region: Option<String>,
    /// The region that an ID shows, for when none is configured.
    pub(crate) id_region: Option<String>,
    pub(crate) profile: Option<String>,
    pub(crate) credentials: Option<Source<Credentials>>,
    pub(crate) ec2: Option<aws_sdk_ec2::Client>,
    pub(crate) sts: Option<aws_sdk_sts::Client>,
}

/// Clients that never repeat a request and accept no broken answer.
pub(crate) struct Sdk {
    pub(crate) region: String,
    pub(crate) ec2: aws_sdk_ec2::Client,
    pub(crate) sts: Option<aws_sdk_sts::Client>,
    /// `None` if the clients are the caller's.
    pub(crate) logins: Option<LoginCache<Auth>>,
}

impl Config {
    pub(crate) async fn load(self, common: CommonSettings, tuning: &Tuning) -> Result<Sdk> {
        match &self.ec2 {
            Some(ec2) => self.callers_clients(ec2, &common),
            None if self.sts.is_some() => Err(invalid("sts_client() goes only with client()")),
            None => self.own_clients(common, tuning).await,
        }
    }

    fn callers_clients(&self, ec2: &aws_sdk_ec2::Client, common: &CommonSettings) -> Result<Sdk> {
        for (setting, is_set) in [
            ("region", self.region.is_some()),
            ("credentials", self.credentials.is_some()),
            ("endpoint", common.endpoint.is_some()),
            ("network", common.has_tls_settings()),
            ("transport", common.transport.is_some()),
        ] {
            if is_set {
                return Err(invalid(format!("client() brings its own {setting}: set it there")));
            }
        }
        if common.account.is_some() && self.sts.is_none() {
            return Err(invalid("to pin the account of a client(), give sts_client() as well"));
        }
        let region =
            ec2.config().region().ok_or_else(|| invalid("the EC2 client has no region"))?;
        let region = checked_region(common, Some(region.as_ref()))?;
        let sts = self.sts.as_ref().map(|sts| sts.config().to_builder());
        Ok(Sdk::new(region, ec2.config().to_builder(), sts, None))
    }

    async fn own_clients(mut self, mut common: CommonSettings, tuning: &Tuning) -> Result<Sdk> {
        let endpoint = common.origin()?;
        common.network.extra_cas.extend(self.env_ca.take());
        let given = self.credentials.take().map(|source| Auth::given(source, common.file_reads()));
        let given = given.transpose()?;
        let (base, auth) = match common.from_env {
            true => {
                let choices = chain::Choices {
                    region: self.region.clone(),
                    id_region: self.id_region.clone(),
                    profile: self.profile.take(),
                };
                chain::load(&mut common, tuning, choices, given).await?
            }
            false if self.profile.is_some() => {
                return Err(invalid("profile() goes only with from_env()"));
            }
            false => {
                (SdkConfig::builder().behavior_version(BehaviorVersion::latest()).build(), given)
            }
        };
        let region = self.region.as_deref().or(base.region().map(Region::as_ref));
        let region = region.or(common.region.as_deref()).or(self.id_region.as_deref());
        let region = checked_region(&common, region)?;
        let auth = auth.ok_or_else(|| {
            invalid(
                "there are no AWS credentials: call credentials(), credentials_source() or \
                 client(), or start from AwsBuilder::from_env()",
            )
        })?;
        let shared = (base.into_builder())
            .region(Region::new(region.clone()))
            .credentials_provider(SharedCredentialsProvider::new(SigningKeys))
            .identity_cache(IdentityCache::no_cache())
            .http_client(transport::for_api(&common, tuning)?)
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .build();
        let mut ec2 = aws_sdk_ec2::config::Builder::from(&shared);
        let mut sts = aws_sdk_sts::config::Builder::from(&shared);
        if let Some(origin) = endpoint {
            ec2 = ec2.endpoint_url(origin.to_string());
            sts = sts.endpoint_url(origin.to_string());
        }
        Ok(Sdk::new(region, ec2, Some(sts), Some(LoginCache::new(auth, tuning))))
    }
}

fn checked_region(common: &CommonSettings, configured: Option<&str>) -> Result<String> {
    let pin = common.region.as_deref();
    let Some(region) = configured.map(str::trim).filter(|name| !name.is_empty()).or(pin) else {
        return Err(invalid(match common.from_env {
            true => "there is no AWS region: set AWS_REGION, or `region` in the AWS profile",
            false => "there is no AWS region: call region()",
        }));
    };
    if !id::is_place(region) {
        // A value with more than one word may have swallowed the next setting, which may be a key.
        let first = region.split(char::is_whitespace).next().unwrap_or_default();
        let rest = if first == region { "" } else { " with more after it" };
        return Err(invalid(format!("{first:?}{rest} is not an AWS region such as us-east-1")));
    }
    match pin {
        Some(pin) if pin != region => {
            Err(invalid(format!("the configured region is {region}, but {pin} is pinned")))
        }
        _ => Ok(region.to_owned()),
    }
}

impl Sdk {
    fn new(
        region: String,
        ec2: aws_sdk_ec2::config::Builder,
        sts: Option<aws_sdk_sts::config::Builder>,
        logins: Option<LoginCache<Auth>>,
    ) -> Self {
        let ec2 = ec2.retry_config(RetryConfig::disabled()).interceptor(RequireWholeAnswer);
        let sts = sts.map(|sts| {
            let sts = sts.retry_config(RetryConfig::disabled()).interceptor(RequireWholeAnswer);
            aws_sdk_sts::Client::from_conf(sts.build())
        });
        Self { region, ec2: aws_sdk_ec2::Client::from_conf(ec2.build()), sts, logins }
    }
}

/// A client's own `Debug` shows its access key ID.
impl fmt::Debug for Sdk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sdk").field("region", &self.region).finish_non_exhaustive()
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
