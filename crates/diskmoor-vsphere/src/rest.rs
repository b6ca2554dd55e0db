//! The REST API's word on power. It knows nothing of lost hosts, so it can only veto "stopped".

use std::{sync::Arc, time::Duration};

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::{
    http::Reply,
    login::{Issued, LogIn, LoginCache, Pause},
    secrets::sensitive_header,
};
use reqwest::{Method, StatusCode, header::HeaderValue};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::time::timeout;

use crate::{Credentials, client::Client, credentials::Password, error::unreadable, soap::Ref};

const SESSION_HEADER: &str = "vmware-api-session-id";
/// The first opinion ages while this one is awaited, and a detach needs it to be fresh.
const OPINION_LIMIT: Duration = Duration::from_secs(3);
/// Any failed login is left alone for a minute. Failures count towards locking the account, and
/// some servers have no REST API.
const PAUSE: Pause = Pause { first: Duration::from_secs(60), longest: Duration::from_secs(60) };

#[derive(Debug)]
pub(crate) struct Rest(LoginCache<Api>);

/// The REST API of one vCenter. It has sessions of its own, for the same user.
struct Api(Client);

struct Session {
    id: HeaderValue,
    /// Whether the server has only the API under `/rest`, which wraps its answers in `value`.
    legacy: bool,
}

impl Session {
    fn path(legacy: bool) -> &'static [&'static str] {
        if legacy { &["rest", "com", "vmware", "cis", "session"] } else { &["api", "session"] }
    }
}

impl Rest {
    pub(crate) fn new(client: Client) -> Self {
        let tuning = client.transport().calls.tuning().clone();
        Self(LoginCache::new(Api(client), &tuning))
    }

    /// Whether the API says anything but that `vm` is off. Saying nothing at all is no veto.
    pub(crate) async fn denies_power_off(&self, vm: &Ref) -> bool {
        let asking =
            timeout(OPINION_LIMIT, self.0.read(|session| self.0.method().ask(session, vm)));
        let late = || Error::new(ErrorKind::Timeout, "the REST API did not answer in time");
        let answer = asking.await.unwrap_or_else(|_| Err(late()));
        answer.unwrap_or_else(|error| {
            tracing::warn!(%error, "no second opinion on power");
            false
        })
    }

    pub(crate) async fn close(&self) {
        let Some(session) = self.0.close().await else { return };
        if let Err(error) = self.0.method().log_out(&session).await {
            tracing::debug!(%error, "cannot log out of the REST API");
        }
    }
}

impl LogIn for Api {
    type Secret = Password;
    type Token = Session;

    async fn secret(&self) -> Result<Password> {
        Ok(Password(self.0.login().await?.credentials.clone()))
    }

    async fn log_in(&self, Password(credentials): &Password) -> Result<Issued<Session>> {
        self.begin_session(credentials).await.map(Issued::until_rejected)
    }

    fn pause_after(&self, _: &Error) -> Option<Pause> {
        Some(PAUSE)
    }
}

impl Api {
    async fn ask(&self, session: Arc<Session>, vm: &Ref) -> Result<bool> {
        let transport = self.0.transport();
        let root = if session.legacy { "rest" } else { "api" };
        let url = transport.origin.url([root, "vcenter", "vm", &vm.id, "power"])?;
        let request = transport.http.get(url).header(SESSION_HEADER, session.id.clone());
        let reply = self.send("GetPower", request).await?;
        let body = unwrapped(&reply, session.legacy).unwrap_or_default();
        match (reply.status.is_success(), body["state"].as_str(), body["error_type"].as_str()) {
            (true, Some(state), _) => Ok(state != "POWERED_OFF"),
            (false, _, Some("RESOURCE_INACCESSIBLE" | "NOT_FOUND")) => Ok(true),
            _ => Err(reply.status_error()),
        }
    }

    async fn begin_session(&self, credentials: &Credentials) -> Result<Session> {
        let transport = self.0.transport();
        for legacy in [false, true] {
            let post = transport.http.post(transport.origin.url(Session::path(legacy))?);
            let post =
                post.basic_auth(&credentials.user, Some(credentials.password.expose_secret()));
            let reply = self.send("CreateSession", post).await?;
            if reply.status.is_success() {
                let id = unwrapped(&reply, legacy)?;
                let id = id.as_str().ok_or_else(|| unreadable("the login gave no session"))?;
                return Ok(Session { id: sensitive_header(id)?, legacy });
            } else if reply.status != StatusCode::NOT_FOUND {
                return Err(reply.status_error());
            }
        }
        Err(Error::new(ErrorKind::Unsupported, "the server has no REST API"))
    }

    async fn log_out(&self, session: &Session) -> Result<Reply> {
        let transport = self.0.transport();
        let url = transport.origin.url(Session::path(session.legacy))?;
        let request = transport.http.request(Method::DELETE, url);
        self.send("DeleteSession", request.header(SESSION_HEADER, &session.id)).await
    }

    /// Tries once: a failover should not wait for an opinion that it can do without.
    async fn send(&self, call: &'static str, request: reqwest::RequestBuilder) -> Result<Reply> {
        let transport = self.0.transport();
        transport.calls.pace(&transport.charges).await;
        let _open = transport.open_reads.acquire().await;
        transport.calls.write(call, &transport.charges, transport.http.send(request)).await
    }
}

fn unwrapped(reply: &Reply, legacy: bool) -> Result<Value> {
    let mut body: Value = reply.json()?;
    Ok(if legacy { body.get_mut("value").map(Value::take).unwrap_or_default() } else { body })
}
