//! Sending through a transport that the user supplies.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use diskmoor_core::{HttpTransport, Result};
use http::{HeaderMap, HeaderValue, Method, header};
use url::Url;

use super::{
    Reply, Stage, USER_AGENT,
    failure::{no_answer_in_time, transport_failure},
};
use crate::invalid;

/// A user's transport, with the deadline and the size limit of our own client.
#[derive(Clone)]
pub struct CustomTransport {
    transport: Arc<dyn HttpTransport>,
    usual_timeout: Duration,
}

/// A request that either version of reqwest has built.
pub struct Outgoing<'a> {
    /// The method.
    pub method: &'a Method,
    /// The URL.
    pub url: &'a Url,
    /// The headers.
    pub headers: &'a HeaderMap,
    /// The body, if there is one.
    pub body: Option<&'a [u8]>,
    /// The deadline, if it is not the usual one.
    pub timeout: Option<Duration>,
}

impl CustomTransport {
    pub(crate) fn new(transport: Arc<dyn HttpTransport>, usual_timeout: Duration) -> Self {
        Self { transport, usual_timeout }
    }

    /// Sends `outgoing` once and reads the reply, whatever its status.
    pub async fn send(&self, outgoing: Outgoing<'_>) -> Result<Reply> {
        let server = outgoing.url.origin().ascii_serialization();
        let request = outgoing.to_request()?;
        let exchange = async {
            let response = self.transport.send(request).await.map_err(|error| {
                let stage = if error.may_have_arrived() { Stage::Sent } else { Stage::Connecting };
                transport_failure(&error, stage, &server)
            })?;
            Reply::read(response).await
        };
        let limit = outgoing.timeout.unwrap_or(self.usual_timeout);
        tokio::time::timeout(limit, exchange).await.map_err(|_| no_answer_in_time(&server))?
    }
}

impl Outgoing<'_> {
    fn to_request(&self) -> Result<http::Request<Bytes>> {
        let mut request = http::Request::builder()
            .method(self.method)
            .uri(self.url.as_str())
            .body(Bytes::copy_from_slice(self.body.unwrap_or_default()))
            .map_err(|error| invalid(format!("cannot build the request: {error}")))?;
        let headers = request.headers_mut();
        headers.clone_from(self.headers);
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        Ok(request)
    }
}

impl fmt::Debug for CustomTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CustomTransport").finish_non_exhaustive()
    }
}

/// Leaves out everything in which a secret can travel.
impl fmt::Debug for Outgoing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing").field("method", self.method).finish_non_exhaustive()
    }
}
