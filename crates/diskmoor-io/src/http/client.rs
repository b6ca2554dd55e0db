//! One pooled client a provider.

use std::time::Duration;

use diskmoor_core::{Network, Result, Tuning};

use super::{Reply, transport_error};
use crate::{
    invalid,
    tls::{self, TlsOptions},
};

/// What we call ourselves.
pub const USER_AGENT: &str = concat!("diskmoor/", env!("CARGO_PKG_VERSION"));

/// The most idle connections that a client keeps to one host.
///
/// Each keeps a read buffer that has grown to fit its largest reply, up to about 400 kB.
pub const MAX_IDLE_CONNECTIONS: usize = 32;

/// Below the minute after which common load balancers drop an idle connection in silence.
const IDLE_LIMIT: Duration = Duration::from_secs(50);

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
pub async fn send(request: reqwest::RequestBuilder) -> Result<Reply> {
    let response = request.send().await.map_err(transport_error)?;
    Reply::read(http::Response::<reqwest::Body>::from(response)).await
}
