//! One pooled client a provider.

use std::time::Duration;

use diskmoor_core::{Network, Result, Tuning};
use reqwest::{IntoUrl, Method, RequestBuilder};

use super::{CustomTransport, Outgoing, Reply, USER_AGENT, transport_error};
use crate::{
    invalid,
    tls::{self, TlsOptions},
};

/// The most idle connections that a client keeps to one host.
///
/// Each keeps a read buffer that has grown to fit its largest reply, up to about 400 kB.
pub const MAX_IDLE_CONNECTIONS: usize = 32;

/// Below the minute after which common load balancers drop an idle connection in silence.
const IDLE_LIMIT: Duration = Duration::from_secs(50);

/// Sends a provider's requests, through the user's transport if there is one.
#[derive(Clone, Debug)]
pub struct HttpClient {
    /// With a custom transport, this only builds the requests.
    own: reqwest::Client,
    custom: Option<CustomTransport>,
}

impl HttpClient {
    pub(crate) fn new(own: reqwest::Client, custom: Option<CustomTransport>) -> Self {
        Self { own, custom }
    }

    /// Starts a request. Pass it to [`send`](Self::send): its own `send` bypasses the transport.
    pub fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        self.own.request(method, url)
    }

    /// Starts a GET.
    pub fn get(&self, url: impl IntoUrl) -> RequestBuilder {
        self.request(Method::GET, url)
    }

    /// Starts a POST.
    pub fn post(&self, url: impl IntoUrl) -> RequestBuilder {
        self.request(Method::POST, url)
    }

    /// Sends `request` once and reads the reply, whatever its status.
    pub async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        let Some(custom) = &self.custom else { return send(request).await };
        let request = request.build().map_err(transport_error)?;
        let outgoing = Outgoing {
            method: request.method(),
            url: request.url(),
            headers: request.headers(),
            body: request.body().and_then(reqwest::Body::as_bytes),
            timeout: request.timeout().copied(),
        };
        custom.send(outgoing).await
    }
}

/// A client that follows no redirect and repeats no request.
///
/// A request that waits by design sets its own `timeout`.
pub fn client(network: &Network, tuning: &Tuning) -> Result<reqwest::Client> {
    client_with(network, tuning, &TlsOptions::default())
}

/// [`client`], with a client certificate or a thumbprint.
pub fn client_with(
    network: &Network,
    tuning: &Tuning,
    tls: &TlsOptions,
) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls::client_config(network, tls)?)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .timeout(tuning.request_timeout)
        // Ends first, so that a host that never answers is known to have received nothing.
        .connect_timeout(tuning.request_timeout / 2)
        .pool_idle_timeout(IDLE_LIMIT)
        .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
        .user_agent(USER_AGENT);
    if network.proxy_from_env != Some(true) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|error| invalid(format!("cannot set up the HTTP client: {error}")))
}

/// Sends `request` once and reads the reply, whatever its status.
pub async fn send(request: RequestBuilder) -> Result<Reply> {
    let response = request.send().await.map_err(transport_error)?;
    Reply::read(http::Response::<reqwest::Body>::from(response)).await
}
