//! HTTP on the reqwest that osauth uses, which is older than the other providers'.

use std::time::Duration;

use diskmoor_core::{Error, Network, Result, Tuning};
use diskmoor_io::{
    http::{
        CustomTransport, MAX_IDLE_CONNECTIONS, Outgoing, Reply, Stage, USER_AGENT,
        transport_failure,
    },
    tls::{self, TlsOptions},
};
use reqwest_osauth::{Body, Client, RequestBuilder, header::ACCEPT, redirect, retry};

use crate::error::invalid;

/// Below the 5 seconds after which Apache, the usual host of these services, drops an idle
/// connection. A write that met such a drop would have an unknown outcome.
const IDLE_LIMIT: Duration = Duration::from_secs(4);

#[derive(Debug)]
pub(crate) struct Transport {
    /// With a custom transport, this only builds the requests.
    pub(crate) http: Client,
    custom: Option<CustomTransport>,
}

impl Transport {
    /// The client repeats no request and follows no redirect, which would carry the token along.
    pub(crate) fn new(
        network: &Network,
        tuning: &Tuning,
        tls: &TlsOptions,
        custom: Option<CustomTransport>,
    ) -> Result<Self> {
        let builder = Client::builder()
            .use_preconfigured_tls(tls::client_config(network, tls)?)
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .timeout(tuning.request_timeout)
            .connect_timeout(tuning.request_timeout / 2)
            .pool_idle_timeout(IDLE_LIMIT)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
            .user_agent(USER_AGENT);
        let builder =
            if network.proxy_from_env == Some(true) { builder } else { builder.no_proxy() };
        let http = builder
            .build()
            .map_err(|error| invalid(format!("cannot set up the HTTP client: {error}")))?;
        Ok(Self { http, custom })
    }

    /// Sends `request` once and reads the reply, whatever its status.
    ///
    /// osauth's own `send` reduces a failure to a line of text, which tells neither its cause nor
    /// whether the request left.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        let request = request.header(ACCEPT, "application/json").build().map_err(failure)?;
        let Some(custom) = &self.custom else {
            let response = self.http.execute(request).await.map_err(failure)?;
            return Reply::read(http::Response::<Body>::from(response)).await;
        };
        let outgoing = Outgoing {
            method: request.method(),
            url: request.url(),
            headers: request.headers(),
            body: request.body().and_then(Body::as_bytes),
            timeout: request.timeout().copied(),
        };
        custom.send(outgoing).await
    }
}

fn failure(error: reqwest_osauth::Error) -> Error {
    let origin = error.url().map(|url| url.origin().ascii_serialization());
    let unsent = error.is_connect() || error.is_builder();
    let stage = if unsent { Stage::Connecting } else { Stage::Sent };
    transport_failure(&error.without_url(), stage, origin.as_deref().unwrap_or("the server"))
}
