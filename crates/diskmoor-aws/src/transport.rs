//! The SDK on our own HTTP client, so that TLS, proxies, redirects and size limits are as on the
//! other clouds, and with its logs turned off.

use std::{sync::LazyLock, time::Duration};

use aws_smithy_runtime_api::client::{
    http::{
        HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
    },
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use diskmoor_core::{Error, ErrorKind, Result, Tuning};
use diskmoor_io::{http::HttpClient, settings::CommonSettings, tls::TlsOptions};
use tracing::{Dispatch, instrument::WithSubscriber, subscriber::NoSubscriber};

/// These are marked as sensitive, so that `Debug` hides them in a user's transport too.
const SECRET_HEADERS: [&str; 3] =
    ["authorization", "x-amz-security-token", "x-aws-ec2-metadata-token"];

/// Runs `work` with no subscriber. The SDK logs whole requests and answers, and those of the
/// credential chain carry tokens and keys.
pub(crate) fn quietly<F: Future>(work: F) -> impl Future<Output = F::Output> {
    // Unlike `Dispatch::none()` this one is registered, so `tracing` does not conclude that a call
    // site first met here is of no interest to the host program either.
    static NOBODY: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));
    work.with_subscriber(NOBODY.clone())
}

pub(crate) fn for_api(common: &CommonSettings, tuning: &Tuning) -> Result<SharedHttpClient> {
    let connector =
        Connector { client: common.http_client(tuning, &TlsOptions::default())?, metadata: None };
    let connector = SharedHttpConnector::new(connector);
    Ok(http_client_fn(move |_, _| connector.clone()))
}

/// The chain speaks plain HTTP only to the metadata services of the instance or the container.
/// Their answers are keys, which no proxy may see.
pub(crate) fn for_chain(common: &CommonSettings, tuning: &Tuning) -> Result<SharedHttpClient> {
    let client = common.http_client(tuning, &TlsOptions::default())?;
    let direct = common.metadata_client(tuning)?;
    let usual_limit = tuning.request_timeout;
    Ok(http_client_fn(move |settings, _| {
        // The SDK gives these services a second or two, since most machines have none.
        let limits = settings.connect_timeout().zip(settings.read_timeout());
        let limit = limits.map_or(usual_limit, |(a, b)| a.saturating_add(b).min(usual_limit));
        let metadata = Some((direct.clone(), limit));
        SharedHttpConnector::new(Connector { client: client.clone(), metadata })
    }))
}

#[derive(Clone, Debug)]
struct Connector {
    client: HttpClient,
    /// The client and the deadline for plain HTTP.
    metadata: Option<(HttpClient, Duration)>,
}

impl Connector {
    async fn exchange(self, request: HttpRequest) -> Result<HttpResponse> {
        let unfit = |cause| Error::new(ErrorKind::Other, format!("cannot relay HTTP: {cause}"));
        let (mut head, body) = request.try_into_http1x().map_err(unfit)?.into_parts();
        for name in SECRET_HEADERS {
            if let Some(value) = head.headers.get_mut(name) {
                value.set_sensitive(true);
            }
        }
        let url = head.uri.to_string();
        let is_plain = head.uri.scheme_str() == Some("http");
        let (client, request) = match self.metadata.as_ref().filter(|_| is_plain) {
            Some((direct, limit)) => (direct, direct.request(head.method, url).timeout(*limit)),
            None => (&self.client, self.client.request(head.method, url)),
        };
        let body = body.bytes().unwrap_or_default().to_vec();
        let reply = client.send(request.headers(head.headers).body(body)).await?;
        let mut response = http::Response::new(SdkBody::from(reply.body));
        *response.status_mut() = reply.status;
        *response.headers_mut() = reply.headers;
        response.try_into().map_err(|cause| unfit(cause).with_may_have_happened(true))
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let exchange = self.clone().exchange(request);
        HttpConnectorFuture::new(async {
            exchange.await.map_err(|error| match error.kind() {
                ErrorKind::Timeout => ConnectorError::timeout(error.into()),
                _ => ConnectorError::io(error.into()),
            })
        })
    }
}
