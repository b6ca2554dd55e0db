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
    config::{
        Config, Defaults,
        gcloud::{Gcloud, PUBLIC_UNIVERSE},
    },
    credentials::Choice,
    driver::GceDriver,
    id,
};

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
    token: Option<BearerToken>,
    zones: BTreeSet<String>,
    default_project: Option<String>,
}

impl GceBuilder {
    /// Takes what it is not given from gcloud's `CLOUDSDK_*` variables and active configuration,
    /// and follows the proxy variables. If those choose no credentials, it uses application default
    /// credentials.
    ///
    /// Those are looked for at the first request: in the file that
    /// `GOOGLE_APPLICATION_CREDENTIALS` names, then in gcloud's, then on the metadata server.
    /// Google's library fetches their tokens itself, and not through a
    /// [`transport`](Self::transport).
    pub fn from_env() -> Result<Self> {
        Ok(Self { common: CommonSettings::from_env(), ..Self::default() })
    }

    /// The zones in which to look for a bare name. List every zone that has instances: one that is
    /// found in none of these is gone.
    pub fn zones(mut self, zones: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.zones = zones.into_iter().map(Into::into).collect();
        self
    }

    /// The project to list, and to look in for an ID that names none, in place of gcloud's. Unlike a
    /// pin, it does not refuse IDs of other projects.
    pub fn default_project(mut self, project: impl Into<String>) -> Self {
        self.default_project = Some(project.into());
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
        let gcloud = Gcloud::load(if common.from_env { Env::process() } else { Env::empty() })?;
        let choice = match self.token {
            Some(mut token) => {
                token.validate(files).await?;
                Choice::Token(token)
            }
            None if common.from_env => Choice::of(&gcloud, files).await?,
            None => {
                let advice = "no credentials for GCE: give a token, a token file or a token source, \
                              or start from GceBuilder::from_env for application default credentials";
                return Err(Error::new(ErrorKind::InvalidInput, advice));
            }
        };
        let universe = universe(&gcloud, &choice)?;
        let origin = match common.origin()? {
            Some(origin) => origin,
            None => gcloud
                .endpoint()
                .unwrap_or_else(|| Origin::parse(&format!("compute.{universe}")))?,
        };
        let auth = match choice {
            Choice::Token(token) => Auth::Token(token, files),
            Choice::Library(identity) => Auth::library(identity, universe.clone()),
        };
        let (project, region) = (common.account.clone(), common.region.clone());
        let mut defaults = Defaults::of(&gcloud);
        if let Some(project) = &self.default_project {
            let checked = id::checked_project(project)
                .map_err(|why| Error::new(ErrorKind::InvalidInput, why));
            defaults.project = Some(Ok(checked?));
        }
        let config = Config { project, region, zones: self.zones, defaults, universe };
        config.check()?;
        let calls = Calls::new("gce", common.tuning.clone())?;
        let http = common.http_client(calls.tuning(), &TlsOptions::default())?;
        let client = Client::new(http, origin, auth, calls);
        Ok(Gce(Engine::new(GceDriver::new(client, config))))
    }
}

/// The universe domain that a setting names, or else the credentials.
fn universe(gcloud: &Gcloud, choice: &Choice) -> Result<String> {
    let of_credentials = || match choice {
        Choice::Library(identity) => identity.universe(),
        Choice::Token(_) => None,
    };
    match gcloud.universe().or_else(of_credentials) {
        None => Ok(PUBLIC_UNIVERSE.to_owned()),
        Some(domain) if domain.value.split('.').all(id::is_label) => Ok(domain.value),
        Some(domain) => {
            Err(domain.error(format_args!("is not a domain such as {PUBLIC_UNIVERSE}")))
        }
    }
}
