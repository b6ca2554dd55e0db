//! Requests to the API server.

use std::{env, fmt, path::Path, sync::Arc, time::Duration};

use diskmoor_core::{Error, ErrorKind, InstanceId, Result};
use diskmoor_io::http::Pages;
use futures::{Stream, StreamExt};
use kube::{
    Config,
    api::{
        DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
        WatchEvent, WatchParams,
    },
    core::Request,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::{
    NodeSelector,
    connection::Connection,
    input::{check_name, invalid},
    kubeconfig,
    machine_ids::MachineIds,
    wire::{self, Meta, Page},
};

const REQUEST_LIMIT: Duration = Duration::from_secs(30);
const PAGE_SIZE: u32 = 250;

type Built = std::result::Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// A connection to a Kubernetes cluster. Clones share it.
///
/// Connecting makes `aws-lc-rs` the process's rustls provider, unless one is already installed.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) connection: Arc<Connection>,
    /// The deadline for reading one object.
    pub(crate) read_limit: Duration,
}

impl Cluster {
    /// Uses `KUBECONFIG`, or else the pod's service account, or else `~/.kube/config`. `context`
    /// replaces a kubeconfig's current one. Nothing is sent.
    pub async fn from_env(context: Option<&str>) -> Result<Self> {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        if is_set("KUBERNETES_SERVICE_HOST") && !is_set("KUBECONFIG") && context.is_none() {
            let config = Config::incluster().map_err(|error| {
                invalid(format!("cannot use the pod's service account: {error}"))
            })?;
            return Self::connect(config);
        }
        Self::connect(kubeconfig::from_env(context).await?).map_err(|error| {
            error.with_context("no usable cluster in KUBECONFIG or ~/.kube/config")
        })
    }

    /// Uses one kubeconfig file. `context` replaces its current one. Nothing is sent.
    pub async fn from_kubeconfig(path: impl AsRef<Path>, context: Option<&str>) -> Result<Self> {
        let path = path.as_ref();
        Self::connect(kubeconfig::from_file(path, context).await?)
            .map_err(|error| error.with_context(path.display()))
    }

    /// Uses your own client, of `kube` 5, with its credentials and middleware. Nothing is sent.
    ///
    /// The other constructors open new connections when an API server falls silent. This one cannot,
    /// so after the loss of a control-plane machine each of the client's idle connections to it
    /// costs one request that times out.
    pub fn from_client(client: kube::Client) -> Self {
        Self::over(Connection::fixed(client))
    }

    fn connect(config: Config) -> Result<Self> {
        // rustls panics if it must choose between two providers. This fails if one is installed.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        Ok(Self::over(Connection::open(config).map_err(|error| translate(&error))?))
    }

    pub(crate) fn over(connection: Connection) -> Self {
        Self { connection: Arc::new(connection), read_limit: REQUEST_LIMIT }
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.connection.namespace()
    }

    /// The `providerID` of each Node that `selector` matches. They show which cloud this is.
    pub async fn instances(&self, selector: &NodeSelector) -> Result<Vec<InstanceId>> {
        let mut instances = Vec::new();
        let keep = |node: wire::Node| {
            if selector.matches(&node.metadata.labels) && !node.spec.provider_id.is_empty() {
                instances.push(node.spec.provider_id.into());
            }
        };
        self.for_each(wire::NODES, None, keep).await?;
        Ok(instances)
    }

    /// The `providerID`s and CSI node IDs of the Nodes that `selector` matches, from whose format
    /// the caller can work out the cloud.
    ///
    /// Unlike [`instances`](Self::instances), this covers Nodes that have no
    /// `providerID` of a cloud. The texts are for choosing a provider, and not for passing to one.
    pub async fn cloud_hints(&self, selector: &NodeSelector) -> Result<Vec<String>> {
        let mut hints = Vec::new();
        let keep = |node: wire::Node| {
            if selector.matches(&node.metadata.labels) {
                hints.extend(MachineIds::of(&node).cloud_hints());
            }
        };
        self.for_each(wire::NODES, None, keep).await?;
        Ok(hints)
    }

    /// An uncached read.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        name: &str,
    ) -> Result<Option<T>> {
        check_name(name)?;
        self.send_within(self.read_limit, Request::new(path).get(name, &GetParams::default())).await
    }

    /// Lists page by page, and gives the version to watch from.
    pub(crate) async fn for_each<T: DeserializeOwned>(
        &self,
        path: &str,
        fields: Option<String>,
        mut visit: impl FnMut(T),
    ) -> Result<String> {
        let mut params =
            ListParams { field_selector: fields, ..ListParams::default().limit(PAGE_SIZE) };
        let (mut pages, mut listed) = (Pages::default(), 0);
        loop {
            let page: Option<Page<T>> = self.send(Request::new(path).list(&params)).await?;
            let page = page.ok_or_else(|| missing(path))?;
            pages.count(listed..listed + page.items.len());
            listed += page.items.len();
            page.items.into_iter().for_each(&mut visit);
            if page.metadata.next.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            pages.turn(&page.metadata.next).map_err(|error| error.with_context(path))?;
            params.continue_token = Some(page.metadata.next);
        }
    }

    pub(crate) async fn pods_on(&self, node: &str) -> Result<Vec<wire::Pod>> {
        let mut pods = Vec::new();
        self.for_each(wire::PODS, Some(format!("spec.nodeName={node}")), |pod| pods.push(pod))
            .await?;
        Ok(pods)
    }

    /// The changes after `version`, until the server ends the stream after `seconds`.
    pub(crate) async fn watch<T: DeserializeOwned + Clone>(
        &self,
        path: &str,
        version: &str,
        seconds: u32,
    ) -> Result<impl Stream<Item = Result<WatchEvent<T>>> + use<T>> {
        let request = Request::new(path).watch(&WatchParams::default().timeout(seconds), version);
        let request = request.map_err(|error| invalid(error.to_string()))?;
        let events = self
            .connection
            .client()
            .request_events::<T>(request)
            .await
            .map_err(|e| translate(&e))?;
        Ok(events.map(|event| event.map_err(|error| translate(&error))))
    }

    pub(crate) async fn create(&self, path: &str, object: &Value) -> Result<()> {
        self.post::<IgnoredAny>(path, object).await.map(drop)
    }

    /// Creates an object, and gives it as the API server filled it in.
    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &str, object: &Value) -> Result<T> {
        let request = Request::new(path).create(&PostParams::default(), object.to_string().into());
        self.send(request).await?.ok_or_else(|| missing(path))
    }

    /// Sets or removes one annotation on the Node with this UID, whatever else has changed on it.
    pub(crate) async fn annotate(
        &self,
        node: &str,
        uid: &str,
        key: &str,
        text: Option<&str>,
    ) -> Result<()> {
        let change =
            serde_json::json!({ "metadata": { "uid": uid, "annotations": { key: text } } });
        let request =
            Request::new(wire::NODES).patch(node, &PatchParams::default(), &Patch::Merge(change));
        self.send::<IgnoredAny>(request).await.map(drop)
    }

    /// Changes the object, or its `status`, only if it is still the version that was `read`.
    pub(crate) async fn patch(&self, path: &str, read: &Meta, mut change: Value) -> Result<()> {
        change["metadata"]["resourceVersion"] = read.resource_version.clone().into();
        let (request, params) = (Request::new(path), PatchParams::default());
        let request = match change.get("status") {
            Some(_) => {
                request.patch_subresource("status", &read.name, &params, &Patch::Strategic(change))
            }
            None => request.patch(&read.name, &params, &Patch::Merge(change)),
        };
        self.send::<IgnoredAny>(request).await?.map(drop).ok_or_else(|| deleted(read))
    }

    /// Deletes this very object at once, and never a later one of its name.
    pub(crate) async fn delete(&self, path: &str, read: &Meta) -> Result<()> {
        self.delete_if(path, read, None).await
    }

    /// The same, only if it is still the version that was `read`.
    pub(crate) async fn delete_unchanged(&self, path: &str, read: &Meta) -> Result<()> {
        self.delete_if(path, read, Some(read.resource_version.clone())).await
    }

    async fn delete_if(&self, path: &str, read: &Meta, version: Option<String>) -> Result<()> {
        let same = Preconditions { uid: Some(read.uid.clone()), resource_version: version };
        let params = DeleteParams::default().grace_period(0).preconditions(same);
        let request = Request::new(path).delete(&read.name, &params);
        self.send::<IgnoredAny>(request).await?.map(drop).ok_or_else(|| deleted(read))
    }

    async fn send<T: DeserializeOwned>(&self, request: Built) -> Result<Option<T>> {
        self.send_within(REQUEST_LIMIT, request).await
    }

    /// `None` if the API server says that there is no such object.
    async fn send_within<T: DeserializeOwned>(
        &self,
        limit: Duration,
        request: Built,
    ) -> Result<Option<T>> {
        let request = request.map_err(|error| invalid(error.to_string()))?;
        match tokio::time::timeout(limit, self.connection.client().request(request)).await {
            Ok(Ok(answer)) => Ok(Some(answer)),
            // By reason and not by code, since a proxy's 404 proves nothing.
            Ok(Err(kube::Error::Api(status))) if status.reason == "NotFound" => Ok(None),
            Ok(Err(error)) => Err(translate(&error)),
            Err(_) => {
                self.connection.replace();
                Err(Error::new(ErrorKind::Timeout, "Kubernetes did not answer in time"))
            }
        }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").finish_non_exhaustive()
    }
}

fn missing(path: &str) -> Error {
    Error::new(ErrorKind::Other, format!("Kubernetes has no {path}"))
}

fn deleted(object: &Meta) -> Error {
    Error::new(ErrorKind::Conflict, format!("{} was deleted meanwhile", object.name))
}

pub(crate) fn translate(error: &kube::Error) -> Error {
    let kube::Error::Api(status) = error else {
        let mut cause: &dyn std::error::Error = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        return match error {
            // A credential plugin's error quotes its environment and its output.
            kube::Error::Auth(_) => Error::new(
                ErrorKind::Unauthenticated,
                "the kubeconfig's credentials cannot be loaded: try them with kubectl",
            ),
            _ => Error::new(ErrorKind::Unavailable, format!("cannot talk to Kubernetes: {cause}")),
        };
    };
    let kind = match status.code {
        400 | 422 => ErrorKind::InvalidInput,
        401 => ErrorKind::Unauthenticated,
        403 => ErrorKind::Denied,
        409 => ErrorKind::Conflict,
        429 => ErrorKind::Throttled,
        500.. => ErrorKind::Unavailable,
        _ => ErrorKind::Other,
    };
    Error::new(kind, format!("Kubernetes answered {}: {}", status.code, status.message))
}
