//! The provider and its builder.

use std::path::Path;

use diskmoor_core::{Error, ErrorKind, Result, Tuning};
use diskmoor_engine::{Calls, Engine};
use diskmoor_io::{
    config::{ConfigFile, Env, read_ca_file},
    http::Origin,
    secrets::Source,
    settings::CommonSettings,
    tls::{Identity, TlsOptions},
};
use url::Url;

use crate::{
    Credentials,
    auth::{Keystone, Wanted},
    client::Client,
    config::{Config, Key, Settings},
    driver::OpenStackDriver,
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
    settings: Settings,
    /// Where `settings` came from, if not from this builder's methods.
    config: Option<Config>,
    credentials: Option<Source<Credentials>>,
    common: CommonSettings,
}

impl OpenStackBuilder {
    /// Reads the cloud that `OS_CLOUD` names in `clouds.yaml`, or else the `OS_*` variables, and
    /// follows the proxy variables. The credentials are read again for every login.
    pub fn from_env() -> Result<Self> {
        Self::from_config(Config::from_env(Env::process())?)
    }

    /// Like [`from_env`](Self::from_env), from a `clouds.yaml` or a Kubernetes `cloud.conf`.
    /// `OS_CLOUD` picks one of several clouds.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_config(Config::from_file(path.as_ref(), Env::process())?)
    }

    fn from_config(config: Config) -> Result<Self> {
        let common = CommonSettings::from_env();
        Ok(Self { settings: config.load()?, config: Some(config), credentials: None, common })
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
        self.settings.set(Key::Interface, &interface.into());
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

    /// Checks the configuration. Nothing is sent: the first call logs in.
    pub async fn build(mut self) -> Result<OpenStack> {
        self.common.finish()?;
        let calls = Calls::new("openstack", self.common.tuning.clone())?;
        let driver = self.driver(calls).map_err(|error| match &self.config {
            Some(config) => error.with_context(config.name()),
            None => error,
        })?;
        Ok(OpenStack(Engine::new(driver)))
    }

    fn driver(&self, calls: Calls) -> Result<OpenStackDriver> {
        let crosses_zones = self.settings.flag(Key::CrossZones)?.unwrap_or(true);
        Ok(OpenStackDriver::new(Client::new(self.keystone(calls)?), crosses_zones))
    }

    fn keystone(&self, calls: Calls) -> Result<Keystone> {
        if [&self.common.account, &self.common.region].into_iter().flatten().any(String::is_empty) {
            return Err(invalid("a pinned project or region must not be empty"));
        }
        let tokens_url = self.tokens_url()?;
        let url = |key: Key| {
            self.settings.get(key).map(|text| parse_url(text, &key.spellings())).transpose()
        };
        let wanted = Wanted {
            region: self.region()?,
            interface: self.interface_name()?,
            nova: url(Key::NovaUrl)?,
            cinder: url(Key::CinderUrl)?,
            allows_http: tokens_url.scheme() == "http",
        };
        Ok(Keystone {
            credentials: self.credential_source()?,
            files: self.common.file_reads(),
            transport: self.http_client(calls.tuning())?,
            calls,
            tokens_url,
            wanted,
            pinned_project: self.common.account.clone(),
            first_scope: Default::default(),
        })
    }

    fn tokens_url(&self) -> Result<Url> {
        let given = self.common.endpoint_text();
        let Some(text) = given.or(self.settings.get(Key::AuthUrl)) else {
            let names = Key::AuthUrl.spellings();
            return Err(invalid(format!("Keystone's URL is missing ({names}, or the endpoint)")));
        };
        let mut url = parse_url(text, "the auth URL")?;
        // Old files still say v2.0, and the same Keystone serves v3.
        let base = url.path().trim_end_matches('/').trim_end_matches("/auth/tokens");
        let base = base.strip_suffix("/v3").or(base.strip_suffix("/v2.0")).unwrap_or(base);
        url.set_path(&format!("{base}/v3/auth/tokens"));
        Ok(url)
    }

    fn region(&self) -> Result<Option<String>> {
        match (self.settings.get(Key::Region), self.common.region.as_deref()) {
            (Some(set), Some(pin)) if !set.eq_ignore_ascii_case(pin) => {
                Err(invalid(format!("the region is {set:?}, not the pinned region {pin:?}")))
            }
            (set, pin) => Ok(set.or(pin).map(str::to_owned)),
        }
    }

    fn interface_name(&self) -> Result<&'static str> {
        let given = self.settings.get(Key::Interface).unwrap_or("public").to_lowercase();
        let names = ["public", "internal", "admin"];
        names.into_iter().find(|name| *name == given.trim_end_matches("url")).ok_or_else(|| {
            invalid(format!("the interface must be public, internal or admin, not {given:?}"))
        })
    }

    fn credential_source(&self) -> Result<Source<Credentials>> {
        if let Some(source) = &self.credentials {
            source.as_fixed().map(Credentials::login_body).transpose()?;
            return Ok(source.clone());
        }
        Credentials(self.settings.clone()).login_body()?;
        let config = self.config.clone().ok_or_else(|| invalid("no credentials were given"))?;
        Ok(Source::from_files(move || reload(&config)))
    }

    fn http_client(&self, tuning: &Tuning) -> Result<Transport> {
        let settings = &self.settings;
        let mut network = self.common.network.clone();
        network.extra_cas.extend(settings.get(Key::CaFile).map(read_ca_file).transpose()?);
        network.insecure_skip_verify |= settings.flag(Key::Verify)? == Some(false)
            || settings.flag(Key::Insecure)? == Some(true);
        let mut tls = TlsOptions::default();
        if let Some(certificate) = settings.get(Key::CertFile) {
            let key = ConfigFile::read(settings.get(Key::CertKeyFile).unwrap_or(certificate))?;
            tls.identity = Some(Identity::new(ConfigFile::read(certificate)?.text(), key.text()));
        }
        Transport::new(&network, tuning, &tls, self.common.custom_transport(tuning))
    }
}

/// The configuration was sound once, so a failure now is likely a file caught in mid-rotation.
fn reload(config: &Config) -> Result<Credentials> {
    let load = || {
        let credentials = Credentials(config.load()?);
        credentials.login_body().map_err(|error| error.with_context(config.name()))?;
        Ok(credentials)
    };
    load().map_err(|error: Error| {
        Error::new(ErrorKind::Unauthenticated, error.to_string()).with_retryable(true)
    })
}

/// With no scheme it is HTTPS. The text may hold a password, so no error repeats it.
fn parse_url(text: &str, what: &str) -> Result<Url> {
    let scheme = if text.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{}", text.trim()))
        .map_err(|error| invalid(format!("{what} is not a URL: {error}")))?;
    Origin::of(&url).map_err(|error| error.with_context(what))?;
    if url.query().is_some() || url.fragment().is_some() {
        return Err(invalid(format!("{what} must have no query or fragment")));
    }
    Ok(url)
}
