//! The recorder and the replay, with a provider that sends exactly what a test tells it to.

mod files;
mod replays;
mod secrets;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use diskmoor_contract::{Step, Stop};
use diskmoor_core::{
    AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, Error, ErrorKind,
    InstanceId, InstanceStatus, PowerState, Presence, Result, Scope, ShutdownReport,
    VolumeProvider,
};

#[derive(Clone, Debug, Default)]
struct Order {
    /// Method, path and query.
    line: String,
    headers: Vec<(&'static str, String)>,
    body: String,
}

fn order(line: &str, body: &str) -> Order {
    Order { line: line.to_owned(), body: body.to_owned(), ..Order::default() }
}

/// Sends its requests when asked for the scope, whose account is then the answers' bodies.
#[derive(Debug)]
struct Puppet {
    endpoint: String,
    requests: Vec<Order>,
}

fn puppet(endpoint: &str, requests: &[Order]) -> Step<Arc<dyn VolumeProvider>> {
    Ok(Arc::new(Puppet { endpoint: endpoint.to_owned(), requests: requests.to_vec() }))
}

fn unsupported<T>() -> Result<T> {
    Err(Error::new(ErrorKind::Unsupported, "a puppet only has a scope"))
}

fn reason<T: std::fmt::Debug>(step: Step<T>) -> String {
    match step {
        Err(Stop::Fail(reason)) => reason,
        other => panic!("expected a failure, got {other:?}"),
    }
}

#[async_trait]
impl VolumeProvider for Puppet {
    async fn scope(&self) -> Result<Scope> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let mut answers = Vec::new();
        for Order { line, headers, body } in &self.requests {
            let (method, target) = line.split_once(' ').unwrap();
            let request =
                client.request(method.parse().unwrap(), format!("{}{target}", self.endpoint));
            let request =
                headers.iter().fold(request, |all, (name, value)| all.header(*name, value));
            answers.push(request.body(body.clone()).send().await.unwrap().text().await.unwrap());
        }
        answers.dedup();
        let mut scope = Scope::default();
        scope.account = Some(answers.join(" "));
        Ok(scope)
    }

    fn name(&self) -> &str {
        "puppet"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    async fn resolve_instance(&self, _: &InstanceId) -> Result<InstanceId> {
        unsupported()
    }

    async fn resolve_disk(&self, _: &DiskId, _: Option<&InstanceId>) -> Result<DiskId> {
        unsupported()
    }

    async fn power_state(&self, _: &InstanceId) -> Result<Presence<PowerState>> {
        unsupported()
    }

    async fn disks_are_attached(
        &self,
        _: &InstanceId,
        _: &[DiskId],
    ) -> Result<BTreeMap<DiskId, bool>> {
        unsupported()
    }

    async fn inspect_instances(
        &self,
        _: &[InstanceId],
    ) -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>> {
        BTreeMap::new()
    }

    async fn inspect_disks(&self, _: &[DiskId]) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>> {
        BTreeMap::new()
    }

    async fn check_attach(&self, _: &InstanceId, _: &DiskId, _: &AttachOptions) -> Result<()> {
        unsupported()
    }

    async fn attach(&self, _: &InstanceId, _: &DiskId, _: &AttachOptions) -> Result<Attachment> {
        unsupported()
    }

    async fn detach(&self, _: &InstanceId, _: &DiskId, _: &DetachOptions) -> Result<()> {
        unsupported()
    }

    async fn shutdown(&self, _: Duration) -> ShutdownReport {
        ShutdownReport::default()
    }
}
