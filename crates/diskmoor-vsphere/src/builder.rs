//! The provider and its builder.

use std::{path::Path, sync::Arc};

use diskmoor_core::{Network, Result, Tuning};
use diskmoor_engine::{Calls, Engine};
use diskmoor_io::{
    config::Env,
    http::{self, Origin},
    secrets::Source,
    tls::TlsOptions,
};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Credentials,
    auth::Logins,
    client::Client,
    config::{self, Server, split_list},
    driver::VsphereDriver,
    error::invalid,
    id,
    inventory::{Directory, Vcenter},
    transport::Transport,
};

/// The vSphere provider. Clones share one login and one queue of changes.
///
/// Call `shutdown` when done with it: a session that nobody ends takes up room in vCenter until it
/// times out.
#[derive(Clone, Debug)]
pub struct Vsphere(Engine<VsphereDriver>);

diskmoor_engine::impl_provider!(Vsphere);

impl Vsphere {
    /// A builder that has read nothing from the environment.
    pub fn builder() -> VsphereBuilder {
        VsphereBuilder::default()
    }

    /// Whether `id` can only be a vSphere VM or disk. A bare UUID could be another cloud's.
    pub fn recognizes(id: &str) -> bool {
        id::recognizes(id)
    }
}

/// Configures a [`Vsphere`]. What is set here beats what was read.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct VsphereBuilder {
    servers: Vec<Server>,
    endpoint: Option<SecretString>,
    credentials: Option<Source<Credentials>>,
    thumbprint: Option<String>,
    tuning: Tuning,
    network: Network,
    from_env: bool,
    account: Option<String>,
    region: Option<String>,
    second_opinion: bool,
}

impl VsphereBuilder {
    /// Reads `GOVC_URL`, `GOVC_USERNAME`, `GOVC_PASSWORD`, `GOVC_TLS_CA_CERTS` and
    /// `GOVC_INSECURE`, and follows the proxy variables.
    pub fn from_env() -> Result<Self> {
        Ok(Self::with_servers(vec![config::from_env(&Env::process())?]))
    }

    /// Reads Kubernetes' `vsphere.conf`, as INI or YAML, and follows the proxy variables.
    ///
    /// The file is read again for each login, so a password can be rotated. If it holds no login,
    /// `GOVC_USERNAME` and `GOVC_PASSWORD` are used.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::with_servers(config::from_file(path.as_ref(), &Env::process())?))
    }

    fn with_servers(servers: Vec<Server>) -> Self {
        Self { servers, from_env: true, ..Self::default() }
    }

    /// The vCenter's origin, such as `https://vcenter.example.com`.
    pub fn endpoint(mut self, origin: impl Into<String>) -> Self {
        self.endpoint = Some(origin.into().into());
        self
    }

    /// The user to log in as.
    pub fn credentials(mut self, credentials: Credentials) -> Self {
        self.credentials = Some(Source::fixed(credentials));
        self
    }

    /// Asks `source` for the user before each login.
    pub fn credentials_source<F, Fut>(mut self, source: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Credentials>> + Send + 'static,
    {
        self.credentials = Some(Source::from_fn(source));
        self
    }

    /// Accepts only the certificate with this SHA-1 or SHA-256 digest, in hex, whoever signed it.
    pub fn thumbprint(mut self, hex: impl Into<String>) -> Self {
        self.thumbprint = Some(hex.into());
        self
    }

    /// Deadlines, retries and pacing.
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.tuning = tuning;
        self
    }

    /// CAs and proxies. The CAs add to those of the configuration.
    pub fn network(mut self, network: Network) -> Self {
        self.network = network;
        self
    }

    /// Refuses to log in to any other vCenter than this one, named by its instance UUID or its
    /// host. Commas separate several.
    pub fn pin_account(mut self, vcenter: impl Into<String>) -> Self {
        self.account = Some(vcenter.into());
        self
    }

    /// Makes a VM in any other datacenter an error. Commas separate several.
    pub fn pin_region(mut self, datacenter: impl Into<String>) -> Self {
        self.region = Some(datacenter.into());
        self
    }

    /// Asks the REST API before calling a VM stopped, and says "unknown" if that disagrees. It is
    /// off by default, since it costs a second session and a request for each stopped VM.
    pub fn rest_second_opinion(mut self, ask: bool) -> Self {
        self.second_opinion = ask;
        self
    }

    /// Checks the configuration. Nothing is sent until the first call.
    pub async fn build(self) -> Result<Vsphere> {
        let calls = Calls::new("vsphere", self.tuning.clone())?;
        let vcenter = |server| self.vcenter(server, &calls).map(Arc::new);
        let vcenters = self.servers()?.into_iter().map(vcenter).collect::<Result<_>>()?;
        Ok(Vsphere(Engine::new(VsphereDriver { calls, directory: Directory::new(vcenters) })))
    }

    fn servers(&self) -> Result<Vec<Server>> {
        let endpoint = self.endpoint.as_ref().map(|text| Origin::parse(text.expose_secret()));
        match (endpoint.transpose()?, &self.servers[..]) {
            (origin, []) => Ok(vec![Server { origin, ..Server::default() }]),
            (origin @ Some(_), [server]) => Ok(vec![Server { origin, ..server.clone() }]),
            (None, servers) => Ok(servers.to_vec()),
            // Leaving out the others would make their VMs look gone.
            (Some(_), _) => Err(invalid("an endpoint cannot replace the file's several vCenters")),
        }
    }

    fn vcenter(&self, server: Server, calls: &Calls) -> Result<Vcenter> {
        let origin = server.origin.ok_or_else(|| {
            invalid(
                "no vCenter is configured: set GOVC_URL, GOVC_USERNAME and GOVC_PASSWORD, \
                 or give a vsphere.conf",
            )
        })?;
        let credentials = self.credentials.clone().or(server.credentials).ok_or_else(|| {
            invalid(format!(
                "there is no login for {origin}: set GOVC_USERNAME and GOVC_PASSWORD, \
                 or user and password in vsphere.conf"
            ))
        })?;
        let mut network = self.network.clone();
        network.extra_cas.extend(server.cas);
        network.insecure_skip_verify |= server.insecure;
        network.proxy_from_env.get_or_insert(self.from_env);
        let thumbprint = self.thumbprint.as_deref().map(str::parse).transpose()?;
        let tls = TlsOptions { thumbprint: thumbprint.or(server.thumbprint), identity: None };
        let http = http::client_with(&network, calls.tuning(), &tls)?;

        let accounts = pinned("account", self.account.as_deref())?.unwrap_or_default();
        let datacenters = pinned("region", self.region.as_deref())?.unwrap_or(server.datacenters);
        let logins =
            Logins::new(Transport::new(http, origin, calls.clone()), credentials, accounts);
        Ok(Vcenter::new(Client(logins), datacenters, self.second_opinion))
    }
}

fn pinned(what: &str, pin: Option<&str>) -> Result<Option<Vec<String>>> {
    match pin.map(split_list) {
        Some(names) if names.is_empty() => Err(invalid(format!("the pinned {what} is empty"))),
        names => Ok(names),
    }
}
