//! The provider and its builder.

use std::path::PathBuf;

use diskmoor_core::{Error, ErrorKind, Network, Result, Tuning};
use diskmoor_engine::{Calls, Engine};
use diskmoor_io::{
    config::Env,
    http::{self, Origin},
    secrets::BearerToken,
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
    /// Parsed at once, so that `Debug` cannot show a password in it.
    endpoint: Option<Result<Origin>>,
    token: Option<BearerToken>,
    from_env: bool,
    config: Config,
    network: Network,
    tuning: Tuning,
}

impl GceBuilder {
    /// Takes what it is not given from gcloud's `CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE` and
    /// `CLOUDSDK_AUTH_ACCESS_TOKEN_FILE`, and follows the proxy variables. With no token it uses
    /// application default credentials.
    ///
    /// Those are looked for at the first request: in the file that
    /// `GOOGLE_APPLICATION_CREDENTIALS` names, then in gcloud's, then on the metadata server.
    pub fn from_env() -> Result<Self> {
        Ok(Self {
            endpoint: config::env::endpoint(&Env::process()),
            from_env: true,
            ..Self::default()
        })
    }

    /// Sends requests to this origin, under `/compute/v1/`, instead of `compute.googleapis.com`.
    pub fn endpoint(mut self, origin: impl Into<String>) -> Self {
        self.endpoint = Some(Origin::parse(&origin.into()));
        self
    }

    /// Uses one OAuth access token, which is never renewed.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(BearerToken::text(token));
        self
    }

    /// Uses the access token in a file. The file is read for every request, so it can be rotated.
    pub fn token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.token = Some(BearerToken::file(path));
        self
    }

    /// Asks `source` for an access token before every request, so it should keep its own cache.
    pub fn token_source<F, Fut>(mut self, source: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String>> + Send + 'static,
    {
        self.token = Some(BearerToken::from_fn(source));
        self
    }

    /// Refuses IDs of any other project, and supplies this one to IDs that name none.
    pub fn pin_account(mut self, project: impl Into<String>) -> Self {
        self.config.project = Some(project.into().trim().to_owned());
        self
    }

    /// Refuses IDs of any other region.
    pub fn pin_region(mut self, region: impl Into<String>) -> Self {
        self.config.region = Some(region.into().trim().to_owned());
        self
    }

    /// The zones in which to look for a bare name. List every zone that has instances: one that is
    /// found in none of these is gone.
    pub fn zones(mut self, zones: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.config.zones = zones.into_iter().map(Into::into).collect();
        self
    }

    /// Sets deadlines, retries and the share of the quota.
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.tuning = tuning;
        self
    }

    /// Sets certificate authorities and the use of a proxy, for requests to Compute.
    pub fn network(mut self, network: Network) -> Self {
        self.network = network;
        self
    }

    /// Checks the settings. It sends nothing.
    pub async fn build(mut self) -> Result<Gce> {
        self.network.proxy_from_env.get_or_insert(self.from_env);
        let origin = self.endpoint.unwrap_or_else(|| Origin::parse(ENDPOINT))?;
        self.config.check()?;
        let auth = match self.token {
            Some(mut token) => {
                token.validate().await?;
                Auth::Token(token)
            }
            None if self.from_env => config::env::token(&Env::process())
                .await?
                .map_or_else(Auth::application_default, Auth::Token),
            None => {
                let advice = "no credentials for GCE: give a token, a token file or a token source, \
                              or start from GceBuilder::from_env for application default credentials";
                return Err(Error::new(ErrorKind::InvalidInput, advice));
            }
        };
        let calls = Calls::new("gce", self.tuning)?;
        let http = http::client(&self.network, calls.tuning())?;
        let client = Client::new(http, origin, auth, calls);
        Ok(Gce(Engine::new(GceDriver::new(client, self.config))))
    }
}
