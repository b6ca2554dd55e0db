//! The provider and its builder.

use std::collections::BTreeSet;

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_engine::{Calls, Engine};
use diskmoor_io::{
    config::Env, http::Origin, secrets::BearerToken, settings::CommonSettings, tls::TlsOptions,
};

use crate::{
    auth::Auth,
    client::Client,
    config::{self, Config},
    driver::GceDriver,
    id,
};

const ENDPOINT: &str = "https://compute.googleapis.com";

/// Google Compute Engine, as a [`VolumeProvider`](diskmoor_core::VolumeProvider).
///
/// One provider serves every project and zone that its credentials reach, since each ID names its
/// own. Clones share their queues, quotas and connections.
#[derive(Clone, Debug)]
pub struct Gce(Engine<GceDriver>);

diskmoor_engine::impl_provider!(Gce);

impl Gce {
    /// A builder that reads nothing from the environment, and so needs a token.
    pub fn builder() -> GceBuilder {
        GceBuilder::default()
    }

    /// Whether an instance or disk ID can only be this cloud's.
    pub fn recognizes(id: &str) -> bool {
        id::is_gce(id)
    }
}

/// Configures a [`Gce`].
///
/// ```
/// # async fn example() -> diskmoor_core::Result<()> {
/// let gce = diskmoor_gce::Gce::builder()
///     .token_file("/run/secrets/gce-token")
///     .pin_account("shop")
///     .build()
///     .await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GceBuilder {
    common: CommonSettings,
    /// gcloud's endpoint. It is parsed at once, so that `Debug` cannot show a password in it.
    env_endpoint: Option<Result<Origin>>,
    token: Option<BearerToken>,
    zones: BTreeSet<String>,
}

impl GceBuilder {
    /// Takes what it is not given from gcloud's `CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE` and
    /// `CLOUDSDK_AUTH_ACCESS_TOKEN_FILE`, and follows the proxy variables. With no token it uses
    /// application default credentials.
    ///
    /// Those are looked for at the first request: in the file that
    /// `GOOGLE_APPLICATION_CREDENTIALS` names, then in gcloud's, then on the metadata server.
    /// Google's library fetches their tokens itself, and not through a
    /// [`transport`](Self::transport).
    pub fn from_env() -> Result<Self> {
        let env_endpoint = config::env::endpoint(&Env::process());
        Ok(Self { common: CommonSettings::from_env(), env_endpoint, ..Self::default() })
    }

    /// The zones in which to look for a bare name. List every zone that has instances: one that is
    /// found in none of these is gone.
    pub fn zones(mut self, zones: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.zones = zones.into_iter().map(Into::into).collect();
        self
    }

    diskmoor_io::token_setters!();

    diskmoor_io::common_setters! {
        /// Sends requests to this origin, under `/compute/v1/`, instead of `compute.googleapis.com`.
        endpoint,
        /// Sets certificate authorities and the use of a proxy, for requests to Compute.
        network,
        /// Refuses IDs of any other project, and supplies this one to IDs that name none.
        pin_account,
        /// Refuses IDs of any other region.
        pin_region,
    }

    /// Checks the settings. It sends nothing.
    pub async fn build(mut self) -> Result<Gce> {
        self.common.finish()?;
        let (common, files) = (&self.common, self.common.file_reads());
        let origin = match common.origin()? {
            Some(origin) => origin,
            None => self.env_endpoint.unwrap_or_else(|| Origin::parse(ENDPOINT))?,
        };
        let (project, region) = (common.account.clone(), common.region.clone());
        let config = Config { project, region, zones: self.zones };
        config.check()?;
        let auth = match self.token {
            Some(mut token) => {
                token.validate(files).await?;
                Auth::Token(token, files)
            }
            None if common.from_env => config::env::token(&Env::process(), files)
                .await?
                .map_or_else(Auth::application_default, |token| Auth::Token(token, files)),
            None => {
                let advice = "no credentials for GCE: give a token, a token file or a token source, \
                              or start from GceBuilder::from_env for application default credentials";
                return Err(Error::new(ErrorKind::InvalidInput, advice));
            }
        };
        let calls = Calls::new("gce", common.tuning.clone())?;
        let http = common.http_client(calls.tuning(), &TlsOptions::default())?;
        let client = Client::new(http, origin, auth, calls);
        Ok(Gce(Engine::new(GceDriver::new(client, config))))
    }
}
