//! A proxy on loopback between one case's providers and the lab, which counts and stages faults.
//!
//! It rewrites the catalog, so that Nova and Cinder are reached through it too. Denials, throttles
//! and outages are its own work; everything else is answered by the real services.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    io,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use diskmoor_contract::{Fault, Step, Traffic};
use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};
use tokio_rustls::TlsAcceptor;

use crate::{
    cloud::{Lab, http_client},
    lock,
};

const TOKEN: &str = "x-auth-token";
const REQUEST_ID: &str = "x-openstack-request-id";

type Reply = Response<Full<Bytes>>;

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) traffic: Traffic,
    pub(crate) request_ids: Vec<String>,
    pub(crate) tokens: BTreeSet<String>,
    expired: BTreeSet<String>,
    faults: Vec<Fault>,
}

pub(crate) struct Proxy {
    pub(crate) state: Mutex<State>,
    lab: &'static Lab,
    http: reqwest::Client,
    cleared: watch::Sender<()>,
    /// Where redirects and foreign links lead.
    elsewhere: String,
}

impl Proxy {
    pub(crate) async fn start(lab: &'static Lab) -> Step<Arc<Self>> {
        let decoy = TcpListener::bind("127.0.0.1:0").await?;
        let proxy = Arc::new(Self {
            state: Mutex::default(),
            lab,
            http: http_client()?,
            cleared: watch::Sender::new(()),
            elsewhere: decoy.local_addr()?.to_string(),
        });
        let counter = Arc::clone(&proxy);
        tokio::spawn(serve(decoy, None, move |request| {
            let secret = request.headers().contains_key(TOKEN) || request.method() == Method::POST;
            lock(&counter.state).traffic.leaks += u64::from(secret);
            async { Ok::<_, Infallible>(page(404, "Not here")) }
        }));
        Ok(proxy)
    }

    /// Opens a port, for as long as the case's runtime lives, and gives its origin.
    pub(crate) async fn listen(self: &Arc<Self>, tls: Option<TlsAcceptor>) -> Step<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let origin = format!("{scheme}://{}", listener.local_addr()?);
        let (proxy, own) = (Arc::clone(self), origin.clone());
        tokio::spawn(serve(listener, tls, move |request| {
            // In a task of its own, because hanging up on Nova cancels nothing.
            let answer = tokio::spawn(Arc::clone(&proxy).answer(request, own.clone()));
            async { answer.await.ok().flatten().ok_or_else(|| io::Error::other("no answer")) }
        }));
        Ok(origin)
    }

    pub(crate) fn inject(&self, fault: Fault) {
        let mut state = lock(&self.state);
        match fault {
            Fault::ExpireLogins => state.expired = state.tokens.clone(),
            _ => state.faults.push(fault),
        }
    }

    pub(crate) fn clear(&self) {
        lock(&self.state).faults.clear();
        self.cleared.send_replace(());
    }

    /// `None` closes the connection.
    async fn answer(self: Arc<Self>, request: Request<Incoming>, origin: String) -> Option<Reply> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await.ok()?.to_bytes());
        let login = request.uri().path().starts_with("/v3/");
        let write = !login && request.method() != Method::GET;
        let later_page = request.uri().query().is_some_and(|query| query.contains("marker="));
        let mut cleared = self.cleared.subscribe();
        let faults = self.arrive(&request, write);
        let on = |fault| faults.contains(&fault);

        let reply = if on(Fault::Silence) {
            cleared.changed().await.ok();
            return None;
        } else if on(Fault::ProxyNotFound) {
            page(404, "404 Not Found")
        } else if on(Fault::RedirectElsewhere) {
            let to = format!("http://{}{}", self.elsewhere, request.uri());
            Response::builder()
                .status(307)
                .header(header::LOCATION, to)
                .body(Full::default())
                .ok()?
        } else if !login && on(Fault::ProxyWelcome) {
            page(200, "Welcome")
        } else if !login && on(Fault::Deny) || write && on(Fault::DenyWrites) {
            refusal(403, "forbidden", "Policy doesn't allow this to be performed.")?
        } else if !login && on(Fault::Throttle) || write && on(Fault::ThrottleWrites) {
            refusal(429, "overLimit", "This request was rate-limited.")?
        } else if !login && on(Fault::Outage) || later_page && on(Fault::FailLaterPages) {
            refusal(500, "computeFault", "Unexpected API Error.")?
        } else {
            if write && on(Fault::StallWrites) {
                cleared.changed().await.ok();
            }
            self.forward(request, &faults, &origin).await?
        };
        let text = |name| Some(reply.headers().get(name)?.to_str().ok()?.to_owned());
        let mut state = lock(&self.state);
        state.request_ids.extend(text(REQUEST_ID));
        state.tokens.extend(text("x-subject-token"));
        (!(write && on(Fault::LoseNextReply))).then_some(reply)
    }

    /// Counts a request, and gives the faults that it meets.
    fn arrive(&self, request: &Request<Bytes>, write: bool) -> Vec<Fault> {
        let body = String::from_utf8_lossy(request.body());
        let deletes_volume =
            request.method() == Method::DELETE && request.uri().path().contains("/volumes/");
        let mut state = lock(&self.state);
        state.traffic.requests += 1;
        state.traffic.writes += u64::from(write);
        state.traffic.forced += u64::from(body.contains("os-force_detach"));
        state.traffic.destructive +=
            u64::from(deletes_volume || body.contains("delete_on_termination"));
        let faults = state.faults.clone();
        state.faults.retain(|fault| !(write && *fault == Fault::LoseNextReply));
        faults
    }

    async fn forward(
        &self,
        request: Request<Bytes>,
        faults: &[Fault],
        origin: &str,
    ) -> Option<Reply> {
        let (mut head, body) = request.into_parts();
        let Lab { keystone, nova, cinder, .. } = self.lab;
        let mut target = head.uri.to_string();
        let small_pages = [Fault::SmallPages, Fault::FailLaterPages, Fault::PageElsewhere];
        if faults.iter().any(|fault| small_pages.contains(fault)) {
            let limit = |pair| if str::starts_with(pair, "limit=") { "limit=2" } else { pair };
            let pairs = head.uri.query().unwrap_or_default().split('&').map(limit);
            target = format!("{}?{}", head.uri.path(), pairs.collect::<Vec<_>>().join("&"));
        }
        let url = match (target.strip_prefix("/nova"), target.strip_prefix("/cinder")) {
            (Some(rest), _) => format!("{nova}{rest}"),
            (_, Some(rest)) => format!("{cinder}{rest}"),
            _ => format!("{keystone}{target}"),
        };
        head.headers.remove(header::HOST);
        if faults.contains(&Fault::PageElsewhere) {
            // The services build their links from this.
            head.headers.insert(header::HOST, self.elsewhere.parse().ok()?);
        }
        let token = head.headers.get(TOKEN).and_then(|token| token.to_str().ok());
        if token.is_some_and(|token| lock(&self.state).expired.contains(token)) {
            head.headers.insert(TOKEN, HeaderValue::from_static("expired"));
        }
        let answer = self
            .http
            .request(head.method, url)
            .headers(head.headers)
            .body(body)
            .send()
            .await
            .ok()?;
        let (status, mut headers) = (answer.status(), answer.headers().clone());
        let mut text = answer.text().await.ok()?;
        if headers.contains_key("x-subject-token") {
            text = text
                .replace(nova, &format!("{origin}/nova"))
                .replace(cinder, &format!("{origin}/cinder"));
        }
        for name in [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION] {
            headers.remove(name);
        }
        let mut reply = Response::new(text.into());
        (*reply.status_mut(), *reply.headers_mut()) = (status, headers);
        Some(reply)
    }
}

async fn serve<F, E>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) where
    F: Future<Output = Result<Reply, E>> + Send + 'static,
    E: std::error::Error + Send + Sync + 'static,
{
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, service) = (tls.clone(), service_fn(answer.clone()));
        tokio::spawn(async move {
            let http = http1::Builder::new();
            match tls {
                Some(tls) => http
                    .serve_connection(TokioIo::new(tls.accept(stream).await.ok()?), service)
                    .await
                    .ok(),
                None => http.serve_connection(TokioIo::new(stream), service).await.ok(),
            }
        });
    }
}

fn page(status: u16, heading: &str) -> Reply {
    let mut reply = Response::new(format!("<html><body><h1>{heading}</h1></body></html>").into());
    *reply.status_mut() = status.try_into().unwrap_or_default();
    reply
}

fn refusal(status: u16, kind: &str, message: &str) -> Option<Reply> {
    let body = json!({kind: {"code": status, "message": message}}).to_string();
    let request_id = format!("req-{}", uuid::Uuid::new_v4());
    Response::builder().status(status).header(REQUEST_ID, request_id).body(body.into()).ok()
}
