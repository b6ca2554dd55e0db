//! Requests to Nova and Cinder.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
    time::Duration,
};

use diskmoor_core::{Error, ErrorKind, Presence, Result, Scope};
use diskmoor_engine::Calls;
use diskmoor_io::{http::Reply, login::LoginCache};
use osauth::ApiVersion;
use reqwest_osauth::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    auth::{Keystone, Login},
    error,
    service::{NOVA_VERSION, Service},
};

/// How long a read that only adds to an answer may take.
const SIDE_READ_LIMIT: Duration = Duration::from_secs(2);

/// One request, which can be sent more than once.
#[derive(Debug)]
pub(crate) struct Request<'a> {
    service: Service,
    /// Its name in metrics and logs.
    call: &'static str,
    method: Method,
    path: Vec<&'a str>,
    query: Vec<(&'static str, String)>,
    body: Option<Value>,
    timeout: Option<Duration>,
}

impl<'a> Request<'a> {
    pub(crate) fn get(service: Service, call: &'static str, path: impl Into<Vec<&'a str>>) -> Self {
        Self {
            service,
            call,
            method: Method::GET,
            path: path.into(),
            query: Vec::new(),
            body: None,
            timeout: None,
        }
    }

    pub(crate) fn delete(
        service: Service,
        call: &'static str,
        path: impl Into<Vec<&'a str>>,
    ) -> Self {
        Self { method: Method::DELETE, ..Self::get(service, call, path) }
    }

    pub(crate) fn post(
        service: Service,
        call: &'static str,
        path: impl Into<Vec<&'a str>>,
        body: Value,
    ) -> Self {
        Self { method: Method::POST, body: Some(body), ..Self::get(service, call, path) }
    }

    pub(crate) fn query(mut self, filter: Option<(&'static str, &str)>) -> Self {
        self.query.extend(filter.map(|(name, value)| (name, value.to_owned())));
        self
    }

    pub(crate) fn page(self, size: Option<usize>, marker: Option<&str>) -> Self {
        let size = size.map(|size| size.to_string());
        self.query(size.as_deref().map(|size| ("limit", size)))
            .query(marker.map(|marker| ("marker", marker)))
    }

    pub(crate) fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

/// Sends requests under a login, in a microversion that the cloud speaks.
#[derive(Debug)]
pub(crate) struct Client {
    logins: LoginCache<Keystone>,
    nova_minor_version: AtomicU16,
}

impl Client {
    pub(crate) fn new(keystone: Keystone) -> Self {
        let tuning = keystone.calls.tuning().clone();
        Self {
            logins: LoginCache::new(keystone, &tuning),
            nova_minor_version: AtomicU16::new(NOVA_VERSION.1),
        }
    }

    pub(crate) fn calls(&self) -> &Calls {
        &self.logins.method().calls
    }

    /// The region, if it is known without a login.
    pub(crate) fn configured_region(&self) -> Option<&str> {
        self.logins.method().wanted.nova.region.as_deref()
    }

    pub(crate) async fn scope(&self) -> Result<Scope> {
        let login = self.calls().read("scope", &[], || self.logins.get()).await?;
        Ok(login.scope.clone())
    }

    /// Reads something that must be there.
    pub(crate) async fn read<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T> {
        self.read_with(request, |reply| decode(request, reply)).await
    }

    /// Reads something that only adds to an answer. It gets one short try, and its failure costs
    /// neither the login nor the pace of other requests.
    pub(crate) async fn side_read<T: DeserializeOwned>(&self, request: &Request<'_>) -> Option<T> {
        self.calls().pace(&[request.service.charge()]).await;
        let exchange =
            async { decode(request, &self.get(self.logins.get().await?, request).await?) };
        let limited = async {
            let late = |_| Error::new(ErrorKind::Timeout, "there was no answer in time");
            tokio::time::timeout(SIDE_READ_LIMIT, exchange).await.map_err(late)?
        };
        let read = self.calls().write(request.call, &[], limited).await;
        read.inspect_err(|error| tracing::debug!(call = request.call, %error, "a side read failed"))
            .ok()
    }

    /// Reads something that belongs to the server or volume `id`.
    pub(crate) async fn find_under<T: DeserializeOwned>(
        &self,
        request: &Request<'_>,
        id: &str,
    ) -> Result<Presence<T>> {
        let judge = |reply: &Reply| match error::says_gone(reply, id) {
            true => Ok(Presence::Gone),
            false => decode(request, reply).map(Presence::Present),
        };
        self.read_with(request, judge).await
    }

    /// Reads the server or volume `id`. `id_of` tells which one an answer describes.
    pub(crate) async fn find<T: DeserializeOwned>(
        &self,
        request: &Request<'_>,
        id: &str,
        id_of: fn(&T) -> &str,
    ) -> Result<Presence<T>> {
        let found = self.find_under(request, id).await?;
        if let Presence::Present(found) = &found
            && id_of(found) != id
        {
            let (name, other) = (request.service.name(), id_of(found));
            let message = format!("asked for {id}, {name} described {other}");
            return Err(Error::new(ErrorKind::Other, message));
        }
        Ok(found)
    }

    /// Sends a write whose quota is paid. `refusal` explains any reply but a success.
    pub(crate) async fn write(
        &self,
        request: &Request<'_>,
        refusal: impl FnOnce(&Reply) -> Error,
    ) -> Result<Reply> {
        let exchange = self.logins.write(|login| async move {
            let version = self.nova_version();
            let reply = self.send(&login, request, version).await?;
            if reply.status.is_success() {
                Ok(reply)
            } else if self.lower_version(request, version, &reply) {
                // A write is never sent again from here: the engine reads first.
                Err(refusal(&reply).with_retryable(true))
            } else {
                Err(refusal(&reply))
            }
        });
        self.calls().write(request.call, &[request.service.charge()], exchange).await
    }

    async fn read_with<T>(
        &self,
        request: &Request<'_>,
        judge: impl Fn(&Reply) -> Result<T>,
    ) -> Result<T> {
        let attempt =
            || async { judge(&self.logins.read(|login| self.get(login, request)).await?) };
        self.calls().read(request.call, &[request.service.charge()], attempt).await
    }

    /// Sends a read, and again if its microversion is too new. A 401 is an error here, so that the
    /// login cache sees it.
    async fn get(&self, login: Arc<Login>, request: &Request<'_>) -> Result<Reply> {
        loop {
            let version = self.nova_version();
            let reply = self.send(&login, request, version).await?;
            if reply.status == 401 {
                return Err(error::refusal(request.service, &reply));
            }
            if !self.lower_version(request, version, &reply) {
                return Ok(reply);
            }
        }
    }

    fn nova_version(&self) -> ApiVersion {
        ApiVersion(NOVA_VERSION.0, self.nova_minor_version.load(Relaxed))
    }

    /// If Nova refused the version `sent` as too new, uses its newest from now on, and says so.
    fn lower_version(&self, request: &Request<'_>, sent: ApiVersion, reply: &Reply) -> bool {
        match error::newest_version(reply) {
            Some(newest)
                if request.service == Service::Nova && newest.0 == sent.0 && newest < sent =>
            {
                self.nova_minor_version.fetch_min(newest.1, Relaxed);
                true
            }
            _ => false,
        }
    }

    async fn send(&self, login: &Login, request: &Request<'_>, nova: ApiVersion) -> Result<Reply> {
        let Request { service, method, path, query, body, timeout, .. } = request;
        let session = &login.session;
        let url = session.get_endpoint(*service, path.clone()).await.map_err(error::from_osauth)?;
        let http = session.client().inner();
        let (version_name, version) = service.version_header(nova);
        let mut builder =
            http.request(method.clone(), url).header(version_name, version).query(query);
        if let Some(body) = body {
            builder = builder.json(body);
        }
        if let Some(timeout) = timeout {
            builder = builder.timeout(*timeout);
        }
        let builder =
            session.auth_type().authenticate(http, builder).await.map_err(error::from_osauth)?;
        self.logins.method().transport.send(builder).await
    }
}

fn decode<T: DeserializeOwned>(request: &Request<'_>, reply: &Reply) -> Result<T> {
    if reply.status != 200 && reply.status != 203 {
        return Err(error::refusal(request.service, reply));
    }
    reply.json().map_err(|error| error.with_context(request.service.name()))
}
