//! The REST API's word on power. It knows nothing of lost hosts, so it can only veto "stopped".

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::{http::Reply, secrets::sensitive_header};
use reqwest::{Method, StatusCode, header::HeaderValue};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use crate::{client::Client, error::unreadable, soap::Ref};

const SESSION_HEADER: &str = "vmware-api-session-id";
/// How long a failed login is not repeated, since failures count towards locking the account.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Rest {
    client: Client,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    LoggedOut,
    LoggedIn(Session),
    Failed(Instant, Error),
}

#[derive(Clone, Debug, PartialEq)]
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
        Self { client, state: Mutex::default() }
    }

    /// Whether the API says anything but that `vm` is off. Saying nothing at all is no veto.
    pub(crate) async fn denies_power_off(&self, vm: &Ref) -> bool {
        let answer = match self.ask(vm).await {
            Ok(None) => self.ask(vm).await,
            answer => answer,
        };
        answer.unwrap_or_else(|error| {
            tracing::warn!(%error, "no second opinion on power");
            None
        }) == Some(true)
    }

    /// `None` if the session had ended.
    async fn ask(&self, vm: &Ref) -> Result<Option<bool>> {
        let session = self.session().await?;
        let transport = self.client.transport();
        let root = if session.legacy { "rest" } else { "api" };
        let url = transport.origin.url([root, "vcenter", "vm", &vm.id, "power"])?;
        let request = transport.http.get(url).header(SESSION_HEADER, session.id.clone());
        let reply = self.send("GetPower", request).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            let mut state = self.state.lock().await;
            if matches!(&*state, State::LoggedIn(current) if *current == session) {
                *state = State::LoggedOut;
            }
            return Ok(None);
        }
        let body = unwrapped(&reply, session.legacy).unwrap_or_default();
        match (reply.status.is_success(), body["state"].as_str(), body["error_type"].as_str()) {
            (true, Some(state), _) => Ok(Some(state != "POWERED_OFF")),
            (false, _, Some("RESOURCE_INACCESSIBLE" | "NOT_FOUND")) => Ok(Some(true)),
            _ => Err(reply.status_error()),
        }
    }

    async fn session(&self) -> Result<Session> {
        let mut state = self.state.lock().await;
        match &*state {
            State::LoggedIn(session) => return Ok(session.clone()),
            State::Failed(at, error) if at.elapsed() < REST_AFTER_FAILURE => {
                return Err(error.clone());
            }
            _ => {}
        }
        let result = self.log_in().await;
        *state = result.clone().map_or_else(|e| State::Failed(Instant::now(), e), State::LoggedIn);
        result
    }

    async fn log_in(&self) -> Result<Session> {
        let transport = self.client.transport();
        let credentials = self.client.login().await?.credentials.clone();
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

    pub(crate) async fn close(&self) {
        let transport = self.client.transport();
        if let State::LoggedIn(session) = std::mem::take(&mut *self.state.lock().await)
            && let Ok(url) = transport.origin.url(Session::path(session.legacy))
        {
            let request =
                transport.http.request(Method::DELETE, url).header(SESSION_HEADER, session.id);
            if let Err(error) = self.send("DeleteSession", request).await {
                tracing::debug!(%error, "cannot log out of the REST API");
            }
        }
    }

    /// Tries once: a failover should not wait for an opinion that it can do without.
    async fn send(&self, call: &'static str, request: reqwest::RequestBuilder) -> Result<Reply> {
        let transport = self.client.transport();
        transport.calls.pace(&transport.charges).await;
        let _open = transport.open_reads.acquire().await;
        transport.calls.write(call, &transport.charges, transport.http.send(request)).await
    }
}

fn unwrapped(reply: &Reply, legacy: bool) -> Result<Value> {
    let mut body: Value = reply.json()?;
    Ok(if legacy { body.get_mut("value").map(Value::take).unwrap_or_default() } else { body })
}
