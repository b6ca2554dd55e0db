//! The recording proxy.
//!
//! It stands in for the cloud's origin. Where a Keystone catalog names further origins, each gets a
//! path of its own, `/~1`, `/~2` and so on, so that one server can replay them all.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;
use diskmoor_contract::{Step, Stop, Traffic, fail};
use diskmoor_core::Tuning;
use diskmoor_sim::unstable::{Listener, Request, Response};
use http::HeaderMap;
use serde_json::Value;
use tokio::task::JoinSet;
use url::Url;

use super::{AwsKeys, Upstream};
use crate::fixture::{Answer, Asked, Exchange};
use crate::lock;
use crate::scrub::Scrubber;

/// Longer than any cloud's long poll.
const PATIENCE: Duration = Duration::from_secs(300);

/// These describe one hop, or would have the answer compressed.
const NOT_FORWARDED: &[&str] = &["accept-encoding", "connection", "host", "transfer-encoding"];

/// What has passed through.
#[derive(Debug, Default)]
pub(crate) struct Heard {
    pub(crate) exchanges: Vec<Exchange>,
    pub(crate) traffic: Traffic,
    pub(crate) scrubber: Scrubber,
    pub(crate) failure: Option<Stop>,
}

#[derive(Debug)]
pub(crate) struct Proxy {
    pub(crate) origin: String,
    pub(crate) heard: Mutex<Heard>,
    client: reqwest::Client,
    aws_keys: Option<AwsKeys>,
    upstreams: Mutex<Vec<String>>,
}

impl Proxy {
    /// It serves until the second value is dropped.
    pub(crate) fn start(upstream: &Upstream) -> Step<(Arc<Self>, JoinSet<()>)> {
        let listener = Listener::plain()?;
        let tuning = Tuning::default().request_timeout(PATIENCE);
        let proxy = Arc::new(Self {
            origin: listener.origin.clone(),
            heard: Mutex::default(),
            client: diskmoor_io::http::client(&upstream.network, &tuning)?,
            aws_keys: upstream.aws_keys.clone(),
            upstreams: Mutex::default(),
        });
        proxy.add_upstream(&Url::parse(&upstream.origin)?);
        let (mut task, served) = (JoinSet::new(), proxy.clone());
        task.spawn(listener.serve(move |request| served.clone().answer(request)));
        Ok((proxy, task))
    }

    async fn answer(self: Arc<Self>, request: Request) -> Option<Response> {
        let response = self.forward(&request).await;
        response.map_err(|failure| lock(&self.heard).failure = Some(failure)).ok()
    }

    async fn forward(&self, request: &Request) -> Step<Response> {
        let mark = if request.query.is_empty() { "" } else { "?" };
        let target = format!("{}{mark}{}", request.path, request.query);
        let mut outgoing = http::Request::new(request.body.clone());
        *outgoing.method_mut() = request.method.clone();
        *outgoing.headers_mut() = forwarded(&request.headers);
        *outgoing.uri_mut() = self.upstream_url(&target)?.parse()?;
        if let Some(keys) = &self.aws_keys {
            sign_again(&mut outgoing, keys)?;
        }
        let sent_headers = outgoing.headers().clone();

        let answer =
            self.client.execute(outgoing.try_into()?).await.map_err(|e| e.without_url())?;
        let (status, mut headers) = (answer.status().as_u16(), forwarded(answer.headers()));
        let body = answer.text().await.map_err(|error| error.without_url())?;
        catalog_urls(&body).iter().for_each(|url| self.add_upstream(url));
        let body = self.lead_here(&body);
        headers.remove("content-length");
        for value in headers.values_mut() {
            if let Ok(text) = value.to_str() {
                *value = self.lead_here(text).parse()?;
            }
        }

        let mut heard = lock(&self.heard);
        heard.scrubber.learn(&request.text());
        for (name, value) in request.headers.iter().chain(&sent_headers).chain(&headers) {
            heard.scrubber.learn(&format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())));
        }
        let asked = Asked::new(request.method.as_str(), &target, &request.headers, &request.body);
        asked.count_in(&mut heard.traffic);
        heard.exchanges.push(Exchange {
            request: asked,
            response: Answer::new(status, &headers, body.as_bytes()),
        });
        Ok(Response { headers, body: body.into(), ..Response::empty(status) })
    }

    fn add_upstream(&self, url: &Url) {
        let origin = url.origin().ascii_serialization();
        let mut upstreams = lock(&self.upstreams);
        if upstreams.contains(&origin) {
            return;
        }
        upstreams.push(origin);
        let public = ["localhost", "127.0.0.1", "amazonaws.com", "googleapis.com", "azure.com"];
        if let Some(host) = url.host_str().filter(|host| !public.iter().any(|p| host.ends_with(p)))
        {
            lock(&self.heard).scrubber.add_account(host);
        }
    }

    fn upstream_url(&self, target: &str) -> Step<String> {
        let (number, rest) = match target.strip_prefix("/~") {
            Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
            None => ("0", target),
        };
        match lock(&self.upstreams).get(number.parse::<usize>()?) {
            Some(origin) => Ok(format!("{origin}{rest}")),
            None => fail(format_args!("no catalog named an origin number {number}")),
        }
    }

    /// `text` with its links to the cloud leading to this proxy.
    fn lead_here(&self, text: &str) -> String {
        let upstreams = lock(&self.upstreams);
        let (mut rest, mut led) = (text, String::new());
        while let Some(start) = rest.find("http") {
            led.push_str(&rest[..start]);
            rest = &rest[start..];
            let found = upstreams.iter().enumerate().find_map(|(number, origin)| {
                let after = rest.strip_prefix(origin.as_str())?;
                let default_port = if origin.starts_with("https") { ":443" } else { ":80" };
                let after = after.strip_prefix(default_port).unwrap_or(after);
                let goes_on = |c: char| c.is_ascii_alphanumeric() || ":.-".contains(c);
                (!after.starts_with(goes_on)).then_some((number, after))
            });
            let (put, after) = match found {
                Some((0, after)) => (self.origin.clone(), after),
                Some((number, after)) => (format!("{}/~{number}", self.origin), after),
                None => ("http".to_owned(), &rest["http".len()..]),
            };
            led.push_str(&put);
            rest = after;
        }
        led + rest
    }
}

fn forwarded(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| !NOT_FORWARDED.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn catalog_urls(body: &str) -> Vec<Url> {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let services = json["token"]["catalog"].as_array().into_iter().flatten();
    let endpoints = services.filter_map(|service| service["endpoints"].as_array()).flatten();
    endpoints.filter_map(|endpoint| endpoint["url"].as_str()?.parse().ok()).collect()
}

/// An AWS signature covers the host, which was this proxy.
fn sign_again<B: AsRef<[u8]>>(request: &mut http::Request<B>, keys: &AwsKeys) -> Step {
    let old = ["authorization", "x-amz-date", "x-amz-security-token"];
    let [Some(authorization), ..] = old.map(|name| request.headers_mut().remove(name)) else {
        return Ok(());
    };
    let (_, scope) = authorization.to_str()?.split_once("Credential=").unwrap_or_default();
    let (region, service) = match scope.split('/').collect::<Vec<_>>()[..] {
        [key, _, region, service @ ("ec2" | "sts"), ..] if key == keys.client_key_id => {
            (region, service)
        }
        _ => return fail("a request came that no recorded provider had signed"),
    };
    // One endpoint serves both EC2 and STS only here.
    let url = request.uri().to_string().replacen("https://ec2.", &format!("https://{service}."), 1);
    let identity = keys.signing.clone().into();
    let params = v4::SigningParams::builder().identity(&identity).region(region).name(service);
    let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
    let body = SignableBody::Bytes(request.body().as_ref());
    let signable = SignableRequest::new(request.method().as_str(), &url, [].into_iter(), body)?;
    let (instructions, _) = sign(signable, &params.into())?.into_parts();
    *request.uri_mut() = url.parse()?;
    instructions.apply_to_request_http1x(request);
    Ok(())
}
