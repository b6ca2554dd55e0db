//! The one place where a request gets its token and leaves.
//!
//! `azure_mgmt_compute` logs each request with its headers. So it is given a placeholder for a
//! token, and the real one is added here, below it.

use std::sync::Arc;

use async_trait::async_trait;
use azure_core_mgmt::{
    self as sdk,
    auth::{AccessToken, TokenCredential},
    error::ErrorKind as SdkKind,
};
use azure_mgmt_compute::package_2024_07_01 as compute;
use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::{
    http::{HttpClient, Origin, Reply},
    login::LoginCache,
};
use reqwest::{
    Method, StatusCode,
    header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue, IF_MATCH},
};
use time::OffsetDateTime;
use url::Url;

use crate::{auth::Auth, error::Failure};

pub(crate) type Sent = Result<Reply, Failure>;

#[derive(Debug)]
pub(crate) struct Transport {
    pub(crate) http: HttpClient,
    pub(crate) origin: Origin,
    pub(crate) logins: LoginCache<Auth>,
}

/// A request to a URL within the transport's origin.
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) if_match: Option<String>,
    pub(crate) json: Vec<u8>,
}

impl Request {
    pub(crate) fn get(url: Url) -> Self {
        Self { method: Method::GET, url, if_match: None, json: Vec::new() }
    }
}

impl Transport {
    /// Sends `request`. Every request but a GET is a write.
    pub(crate) async fn send(&self, request: Request) -> Sent {
        let send = |token| self.send_with(&request, token);
        let reply = match request.method {
            Method::GET => self.logins.read(send).await?,
            _ => self.logins.write(send).await?,
        };
        if reply.status.is_success() { Ok(reply) } else { Err(Failure::of(&reply)) }
    }

    /// A 401 is an error here, so that the login cache sees it. Any other status is a reply.
    async fn send_with(&self, request: &Request, token: Arc<HeaderValue>) -> Result<Reply> {
        let Request { method, url, if_match, json } = request;
        let mut builder = self.http.request(method.clone(), url.clone());
        builder = builder.header(AUTHORIZATION, &*token);
        if let Some(etag) = if_match {
            builder = builder.header(IF_MATCH, etag);
        }
        if !json.is_empty() {
            builder = builder.header(CONTENT_TYPE, "application/json").body(json.clone());
        } else if method == Method::POST {
            // reqwest sends no length with no body, and Azure answers 411 to that.
            builder = builder.header(CONTENT_LENGTH, 0);
        }
        match self.http.send(builder).await? {
            reply if reply.status == StatusCode::UNAUTHORIZED => Err(Failure::of(&reply).into()),
            reply => Ok(reply),
        }
    }

    /// The generated client, with no retries of its own, sending through this transport.
    pub(crate) fn generated_client(self: &Arc<Self>) -> Result<compute::Client> {
        compute::Client::builder(Arc::new(Placeholder))
            .endpoint(self.origin.root().clone())
            .retry(sdk::RetryOptions::none())
            .transport(sdk::TransportOptions::new(self.clone()))
            .build()
            .map_err(|error| Error::new(ErrorKind::InvalidInput, error.to_string()))
    }
}

#[async_trait]
impl sdk::HttpClient for Transport {
    async fn execute_request(&self, request: &sdk::Request) -> sdk::Result<sdk::Response> {
        let (Ok(method), sdk::Body::Bytes(json)) =
            (request.method().to_string().parse(), request.body())
        else {
            return Err(sdk::Error::message(SdkKind::Other, "cannot send such a request"));
        };
        let url = request.url().clone();
        let sent = self.send(Request { method, url, if_match: None, json: json.to_vec() }).await;
        let reply = sent.map_err(|failure| sdk::Error::new(SdkKind::Other, failure))?;
        let mut headers = sdk::headers::Headers::new();
        for (name, value) in &reply.headers {
            if let Ok(value) = value.to_str() {
                headers.insert(name.to_string(), value.to_owned());
            }
        }
        let status = reply.status.as_u16().try_into().unwrap_or(sdk::StatusCode::Ok);
        let body = futures::stream::iter([Ok(reply.body)]);
        Ok(sdk::Response::new(status, headers, Box::pin(body)))
    }
}

/// Takes the reply or the failure back out of the generated client's types.
pub(crate) async fn unwrap_generated(sent: sdk::Result<impl Into<sdk::Response>>) -> Sent {
    let failure = |error: sdk::Error| {
        error
            .into_downcast()
            .unwrap_or_else(|other| Failure::Other(Error::new(ErrorKind::Other, other.to_string())))
    };
    let (status, generated, body) = sent.map_err(failure)?.into().deconstruct();
    let headers: HeaderMap = generated
        .iter()
        .filter_map(|(name, value)| {
            Some((name.as_str().parse().ok()?, value.as_str().parse().ok()?))
        })
        .collect();
    let status = StatusCode::from_u16(status.into()).unwrap_or(StatusCode::OK);
    Ok(Reply { status, headers, body: body.collect().await.map_err(failure)? })
}

#[derive(Debug)]
struct Placeholder;

#[async_trait]
impl TokenCredential for Placeholder {
    async fn get_token(&self, _scopes: &[&str]) -> sdk::Result<AccessToken> {
        Ok(AccessToken::new("placeholder", OffsetDateTime::UNIX_EPOCH))
    }

    async fn clear_cache(&self) -> sdk::Result<()> {
        Ok(())
    }
}
