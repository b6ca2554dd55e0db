//! The provider and its builder.

use std::{path::Path, sync::Arc};

use diskmoor_core::{Error, ErrorKind, Result, SecretStore, Tuning};
use diskmoor_engine::{Calls, Engine};
use diskmoor_io::{
    config::Env,
    secrets::{FileReads, Source},
    settings::CommonSettings,
};

use crate::{
    Credentials,
    auth::Keystone,
    certificates::Certificates,
    client::Client,
    config::{Chosen, Config, Key, Layers, Settings},
    driver::OpenStackDriver,
    endpoints,
    error::invalid,
    id,
    transport::Transport,
};

/// One project in one region of an OpenStack cloud. Clones share their login and their queues.
#[derive(Clone, Debug)]
pub struct OpenStack(Engine<OpenStackDriver>);

impl OpenStack {
    /// A builder that reads nothing from the environment.
    pub fn builder() -> OpenStackBuilder {
        OpenStackBuilder::default()
    }

    /// Whether `id` can only be OpenStack's. A bare UUID could be another cloud's.
    pub fn recognizes(id: &str) -> bool {
        id::is_provider_id(id)
    }
}

diskmoor_engine::impl_provider!(OpenStack);

/// Configures an [`OpenStack`] provider. `Debug` shows no secret.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenStackBuilder {
    /// What this builder's methods set, which wins over `layers`.
    settings: Settings,
    layers: Layers,
    /// Where `layers` came from.
    config: Option<Config>,
    credentials: Option<Source<Credentials>>,
    common: CommonSettings,
}

impl OpenStackBuilder {
    /// Reads the cloud that `OS_CLOUD` names in `clouds.yaml`, or else the `OS_*` variables, or
    /// else that file's only cloud, and follows the proxy variables. The credentials are read again
    /// for every login.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(None, Env::process())
    }

    /// Like [`from_env`](Self::from_env), from a `clouds.yaml` or a Kubernetes `cloud.conf`.
    /// `OS_CLOUD` picks one of several clouds.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_variables(Some(path.as_ref()), Env::process())
    }

    /// For the `diskmoor` crate: like `from_env` or `from_file`, with `env` as the variables.
    #[doc(hidden)]
    pub fn from_variables(file: Option<&Path>, env: Env) -> Result<Self> {
        match file {
            Some(path) => Self::from_config(Config::from_file(path, env)?),
            None => Self::from_config(Config::from_env(env)?),
        }
    }

    fn from_config(config: Config) -> Result<Self> {
        let common = CommonSettings::from_env();
        Ok(Self { layers: config.load()?, config: Some(config), common, ..Self::default() })
    }

    /// Logs in with `credentials`, in place of any configured ones.
    pub fn credentials(mut self, credentials: Credentials) -> Self {
        self.credentials = Some(Source::fixed(credentials));
        self
    }

    /// Asks `source` before every login: the first, as a token ages, and after a 401.
    pub fn credentials_source<F, Fut>(mut self, source: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Credentials>> + Send + 'static,
    {
        self.credentials = Some(Source::from_fn(source));
        self
    }

    /// Which of the catalog's endpoints to use: `public`, the default, `internal` or `admin`.
    pub fn interface(mut self, interface: impl Into<String>) -> Self {
        let interface = interface.into();
        for key in [Key::Interface, Key::NovaInterface, Key::CinderInterface] {
            self.settings.set(key, &interface);
        }
        self
    }

    /// Mirrors Nova's setting of this name, which its API does not show. With `false`, a volume in
    /// another zone is refused before any write, and by `check_attach`. The default is `true`.
    pub fn cross_az_attach(mut self, allowed: bool) -> Self {
        self.settings.set(Key::CrossZones, &allowed.to_string());
        self
    }

    diskmoor_io::common_setters! {
        /// Where Keystone is: an origin, or a whole auth URL such as `https://example.com/identity/v3`.
        /// Nova and Cinder are found in its catalog.
        endpoint,
        /// Sets trust and proxies. Its certificate authorities add to the configuration's.
        network,
        /// Refuses a login to any project but this one, given by ID or by name. Without it, credentials
        /// for the wrong project make every server look deleted.
        pin_account,
        /// Uses this region, and refuses a configuration or an ID that names another.
        pin_region,
    }

    diskmoor_io::secret_store_setter!();

    /// Checks the configuration, and reads a Secret that it names. Nothing is sent to the cloud:
    /// the first call logs in.
    pub async fn build(mut self) -> Result<OpenStack> {
        self.common.finish()?;
        let calls = Calls::new("openstack", self.common.tuning.clone())?;
        let driver = self.driver(calls).await.map_err(|error| match &self.config {
            Some(config) => error.with_context(config.name()),
            None => error,
        })?;
        Ok(OpenStack(Engine::new(driver)))
    }

    async fn driver(&self, calls: Calls) -> Result<OpenStackDriver> {
        if [&self.common.account, &self.common.region].into_iter().flatten().any(String::is_empty) {
            return Err(invalid("a pinned project or region must not be empty"));
        }
        let chosen = self.layers_with_secret(calls.tuning()).await?;
        let chosen = chosen.choose(self.common.region.as_deref())?;
        let settings = self.settings.clone().or(chosen.settings.clone());
        let crosses_zones = settings.flag(Key::CrossZones)?.unwrap_or(true);
        let tokens_url = endpoints::tokens_url(&settings, self.common.endpoint_text())?;
        let allows_http = tokens_url.scheme() == "http";
        let keystone = Keystone {
            wanted: endpoints::wanted(&settings, self.common.region.as_deref(), allows_http)?,
            credentials: self.credential_source(chosen)?,
            files: self.common.file_reads(),
            transport: self.http_client(&settings, calls.tuning())?,
            calls,
            tokens_url,
            pinned_project: self.common.account.clone(),
            first_scope: Default::default(),
        };
        Ok(OpenStackDriver::new(Client::new(keystone), crosses_zones))
    }

    async fn layers_with_secret(&self, tuning: &Tuning) -> Result<Layers> {
        let store = self.common.secret_store.as_deref();
        let is_needed = store.is_some() || self.credentials.is_none();
        let Some(secret) = self.layers.secret().filter(|_| is_needed) else {
            return Ok(self.layers.clone());
        };
        let read = self.layers.clone().with_secret(store);
        tokio::time::timeout(tuning.request_timeout, read)
            .await
            .map_err(|_| Error::new(ErrorKind::Timeout, format!("timed out reading {secret}")))?
    }

    fn credential_source(&self, chosen: Chosen) -> Result<Source<Credentials>> {
        if let Some(source) = &self.credentials {
            source.as_fixed().map(Credentials::login_body).transpose()?;
            return Ok(source.clone());
        }
        Credentials(chosen).login_body()?;
        let reloader = Reloader {
            config: self.config.clone().ok_or_else(|| invalid("no credentials were given"))?,
            store: self.common.secret_store.clone(),
            pinned_region: self.common.region.clone(),
            files: self.common.file_reads(),
        };
        Ok(Source::from_fn(move || reloader.clone().reload()))
    }

    fn http_client(&self, settings: &Settings, tuning: &Tuning) -> Result<Transport> {
        let home = self.config.as_ref().and_then(Config::home);
        let certificates = Certificates { settings, home };
        let network = certificates.trust(self.common.network.clone())?;
        let tls = certificates.client_options()?;
        Transport::new(&network, tuning, &tls, self.common.custom_transport(tuning))
    }
}

/// Reads the configured credentials again, for a login.
#[derive(Clone)]
struct Reloader {
    config: Config,
    store: Option<Arc<dyn SecretStore>>,
    pinned_region: Option<String>,
    files: FileReads,
}

impl Reloader {
    /// The configuration was sound once, so a failure now is likely a file caught in mid-rotation.
    async fn reload(self) -> Result<Credentials> {
        self.load().await.map_err(|error| {
            Error::new(ErrorKind::Unauthenticated, error.to_string()).with_retryable(true)
        })
    }

    async fn load(&self) -> Result<Credentials> {
        let config = self.config.clone();
        let layers = self.files.run(move || config.load()).await?;
        let layers = layers.with_secret(self.store.as_deref()).await?;
        let credentials = layers.choose(self.pinned_region.as_deref()).map(Credentials);
        let checked = credentials.and_then(|found| found.login_body().map(|_| found));
        checked.map_err(|error| error.with_context(self.config.name()))
    }
}
