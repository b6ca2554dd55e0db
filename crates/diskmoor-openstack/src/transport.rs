//! HTTP on the reqwest that osauth uses, which is older than the other providers'.

use std::time::Duration;

use diskmoor_core::{Network, Result, Tuning};
use diskmoor_io::{
    http::{MAX_IDLE_CONNECTIONS, Reply, Stage, USER_AGENT, transport_failure},
    tls::{self, TlsOptions},
};
use reqwest_osauth::{Body, Client, RequestBuilder, header::ACCEPT, redirect, retry};

use crate::error::invalid;

/// Below the 5 seconds after which Apache, the usual host of these services, drops an idle
/// connection. A write that met such a drop would have an unknown outcome.
const IDLE_LIMIT: Duration = Duration::from_secs(4);

/// A client that repeats no request and follows no redirect, which would carry the token along.
pub(crate) fn client(network: &Network, tuning: &Tuning, tls: &TlsOptions) -> Result<Client> {
    let builder = Client::builder()
        .use_preconfigured_tls(tls::client_config(network, tls)?)
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .timeout(tuning.request_timeout)
        .connect_timeout(tuning.request_timeout / 2)
        .pool_idle_timeout(IDLE_LIMIT)
        .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
        .user_agent(USER_AGENT);
    let builder = if network.proxy_from_env == Some(true) { builder } else { builder.no_proxy() };
    builder.build().map_err(|error| invalid(format!("cannot set up the HTTP client: {error}")))
}

/// Sends `request` once and reads the reply, whatever its status.
///
/// osauth's own `send` reduces a failure to a line of text, which tells neither its cause nor
/// whether the request left.
pub(crate) async fn send(request: RequestBuilder) -> Result<Reply> {
    let response = request.header(ACCEPT, "application/json").send().await.map_err(|error| {
        let origin = error.url().map(|url| url.origin().ascii_serialization());
        let unsent = error.is_connect() || error.is_builder();
        let stage = if unsent { Stage::Connecting } else { Stage::Sent };
        transport_failure(&error.without_url(), stage, origin.as_deref().unwrap_or("the server"))
    })?;
    Reply::read(http::Response::<Body>::from(response)).await
}
