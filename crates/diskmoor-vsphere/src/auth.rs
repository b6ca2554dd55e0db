//! One login for each vCenter, renewed on demand and ended on shutdown.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::{
    http::Reply,
    lock,
    secrets::{FileReads, Source, sensitive_header},
};
use reqwest::header::{HeaderValue, SET_COOKIE};
use secrecy::ExposeSecret;
use tokio::time::Instant;

use crate::{
    Credentials,
    error::{INVALID_LOGIN, NOT_AUTHENTICATED, invalid, is_fault, unavailable, unreadable},
    session::Login,
    soap::{Ref, Request},
    transport::{Transport, read_answer},
    wire::Content,
};

const COOKIE: &str = "vmware_soap_session=";
/// By default SSO locks an account after five failures in three minutes.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

#[derive(Debug)]
pub(crate) struct Logins {
    pub(crate) transport: Transport,
    credentials: Source<Credentials>,
    files: FileReads,
    /// The vCenters that may be logged in to, by host or instance UUID. Empty allows any.
    pinned: Vec<String>,
    current: Mutex<Option<Arc<Login>>>,
    /// Held while logging in or out.
    history: Arc<tokio::sync::Mutex<History>>,
}

#[derive(Debug, Default)]
struct History {
    /// The last failure and its time, for those who queued behind it.
    failure: Option<(Instant, Error)>,
    refusal: Option<Refusal>,
    closed: bool,
}

#[derive(Debug)]
struct Refusal {
    credentials: Credentials,
    error: Error,
    at: Instant,
    pause: Duration,
}

impl Logins {
    pub(crate) fn new(
        transport: Transport,
        credentials: Source<Credentials>,
        files: FileReads,
        pinned: Vec<String>,
    ) -> Arc<Self> {
        let (current, history) = Default::default();
        Arc::new(Self { transport, credentials, files, pinned, current, history })
    }

    /// The session, which is begun if there is none.
    pub(crate) async fn get(self: &Arc<Self>) -> Result<Arc<Login>> {
        if let Some(login) = self.current() {
            return Ok(login);
        }
        let asked = Instant::now();
        let mut history = Arc::clone(&self.history).lock_owned().await;
        if let Some(login) = self.current() {
            return Ok(login);
        }
        if let Some((_, error)) = history.failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(error.clone());
        }
        // A caller that gives up must not leave a session that nobody can end.
        let this = Arc::clone(self);
        let login = tokio::spawn(async move {
            let result = this.log_in(&mut history).await.map(Arc::new);
            history.failure = result.as_ref().err().map(|error| (Instant::now(), error.clone()));
            *lock(&this.current) = result.as_ref().ok().cloned();
            result
        });
        login.await.map_err(|_| unavailable("the login was interrupted"))?
    }

    /// Whether `error` says that `login` has ended. If so, it is not used again.
    pub(crate) fn has_ended(&self, login: &Arc<Login>, error: &Error) -> bool {
        let ended = is_fault(error, NOT_AUTHENTICATED);
        if ended {
            lock(&self.current).take_if(|current| Arc::ptr_eq(current, login));
        }
        ended
    }

    pub(crate) async fn close(&self) {
        let mut history = self.history.lock().await;
        history.closed = true;
        let Some(login) = lock(&self.current).take() else { return };
        let request = Request::new("Logout", &login.content.sessions, |_| {});
        if let Err(error) = self.transport.write(&login, &request, |_| Ok(())).await {
            tracing::debug!(%error, "cannot log out");
        }
    }

    fn current(&self) -> Option<Arc<Login>> {
        lock(&self.current).clone()
    }

    async fn log_in(&self, history: &mut History) -> Result<Login> {
        if history.closed {
            return Err(unavailable("the provider has shut down").with_retryable(false));
        }
        let limit = self.transport.calls.tuning().request_timeout;
        let credentials = tokio::time::timeout(limit, self.credentials.get(self.files))
            .await
            .map_err(|_| {
                Error::new(ErrorKind::Timeout, "the source of credentials did not answer in time")
            })??;
        history.refusal.take_if(|refusal| !refusal.credentials.same_as(&credentials));
        if let Some(refusal) = history.refusal.as_ref().filter(|r| r.at.elapsed() < r.pause) {
            let wait = refusal.pause.saturating_sub(refusal.at.elapsed());
            return Err(refusal.error.clone().with_retry_after(wait));
        }
        let result = self.begin_session(&credentials).await;
        match &result {
            Ok(_) => history.refusal = None,
            Err(error) if is_fault(error, INVALID_LOGIN) => {
                let pause = history.refusal.as_ref().map_or(FIRST_PAUSE, |last| last.pause * 2);
                let (error, pause) = (error.clone(), pause.min(LONGEST_PAUSE));
                history.refusal = Some(Refusal { credentials, error, at: Instant::now(), pause });
            }
            Err(_) => {}
        }
        result
    }

    async fn begin_session(&self, credentials: &Credentials) -> Result<Login> {
        let transport = &self.transport;
        let version = transport.api_version().await?;
        let service = Ref::new("ServiceInstance", "ServiceInstance");
        let request = Request::new("RetrieveServiceContent", &service, |_| {});
        let read = |reply: &Reply| read_answer(reply, &request, Content::read);
        let content = transport.read_anonymously(version, &request, read).await?;
        self.check_pin(&content)?;

        let request = Request::new("Login", &content.sessions, |xml| {
            xml.text("userName", &credentials.user);
            xml.text("password", credentials.password.expose_secret());
        });
        let read = |reply: &Reply| {
            read_answer(reply, &request, |_| Ok(()))?;
            session_cookie(reply)
        };
        let cookie = transport.read_anonymously(version, &request, read).await?;
        let (views, task_filter) = Default::default();
        Ok(Login { version, cookie, content, credentials: credentials.clone(), views, task_filter })
    }

    fn check_pin(&self, content: &Content) -> Result<()> {
        let host = self.transport.host();
        let uuid = content.instance_uuid.as_deref().unwrap_or(host);
        let matches =
            |pin: &String| pin.eq_ignore_ascii_case(host) || pin.eq_ignore_ascii_case(uuid);
        if self.pinned.is_empty() || self.pinned.iter().any(matches) {
            return Ok(());
        }
        let pinned = self.pinned.join(", ");
        Err(invalid(format!("{host} is vCenter {uuid}, but the provider is pinned to {pinned}")))
    }
}

/// The cookie exactly as it was set: its quotes belong to the value.
fn session_cookie(reply: &Reply) -> Result<HeaderValue> {
    let headers = reply.headers.get_all(SET_COOKIE).into_iter();
    let mut pairs = headers.filter_map(|header| header.to_str().ok()?.split(';').next());
    let pair = pairs.find(|pair| pair.starts_with(COOKIE));
    sensitive_header(pair.ok_or_else(|| unreadable("the login set no session cookie"))?)
}
