//! Requests to Resource Manager.
//!
//! The builders of `azure_mgmt_compute` make the single reads and the actions, always through
//! `send`: awaiting a write builder itself reports an unfinished operation as done. That crate
//! cannot poll, and its lists and updates are unsafe, so those requests are made here.

mod lists;

use std::sync::Arc;

use azure_mgmt_compute::package_2024_07_01::{
    self as compute, models::AttachDetachDataDisksRequest,
};
use diskmoor_core::{Error, Presence, Result};
use diskmoor_engine::{Calls, Charge};
use diskmoor_io::http::{Origin, Reply};
use reqwest::Method;
use serde_json::Value;
use url::Url;

pub(crate) use self::lists::Listing;
use crate::{
    error::{Failure, unreadable},
    id::{DiskPath, VmKind, VmPath},
    quota,
    transport::{Request, Sent, Transport, unwrap_generated},
    view::{Disk, Vm},
    wire,
};

/// The versions that the generated client sends.
const VM_API_VERSION: &str = "2024-07-01";
const DISK_API_VERSION: &str = "2024-03-02";

pub(crate) struct Client {
    pub(crate) calls: Calls,
    transport: Arc<Transport>,
    generated: compute::Client,
}

impl Client {
    pub(crate) fn new(calls: Calls, transport: Transport) -> Result<Self> {
        let transport = Arc::new(transport);
        Ok(Self { calls, generated: transport.generated_client()?, transport })
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.transport.origin
    }

    /// Existence, power and disks in one request. `for_change` keeps what a list write needs.
    pub(crate) async fn vm(&self, path: &VmPath, for_change: bool) -> Result<Presence<Vm>> {
        let (subscription, group) = (&path.group.subscription, &path.group.name);
        let request = || async {
            match &path.kind {
                VmKind::Named(name) => {
                    let get =
                        self.generated.virtual_machines_client().get(group, name, subscription);
                    unwrap_generated(get.expand("instanceView").send().await).await
                }
                VmKind::Member { set, number } => {
                    let members = self.generated.virtual_machine_scale_set_v_ms_client();
                    let get = members.get(group, set, number.to_string(), subscription);
                    unwrap_generated(get.expand("instanceView").send().await).await
                }
            }
        };
        let decode = |reply: Reply| {
            let mut vm = Vm::new(reply.json()?)?;
            if vm.path != *path {
                return Err(unreadable(format_args!("it is about {}, not {path}", vm.path)));
            }
            vm.etag = vm.etag.or_else(|| reply.header("etag").map(str::to_owned));
            if for_change {
                let verbatim = reply.json::<wire::VerbatimVm>().ok();
                vm.verbatim = verbatim.map(|vm| vm.properties.storage_profile.data_disks);
            }
            Ok(vm)
        };
        self.resource("get_vm", path.id().as_str(), &quota::get_vm(path), request, decode).await
    }

    pub(crate) async fn disk(&self, path: &DiskPath) -> Result<Presence<Disk>> {
        let (subscription, group) = (&path.group.subscription, &path.group.name);
        let request = || async {
            let get = self.generated.disks_client().get(subscription, group, &path.name);
            unwrap_generated(get.send().await).await
        };
        let decode = |reply: Reply| match Disk::new(reply.json()?)? {
            disk if disk.path == *path => Ok(disk),
            other => Err(unreadable(format_args!("it is about {}, not {path}", other.path))),
        };
        self.resource(
            "get_disk",
            path.id().as_str(),
            &quota::read_disks(subscription),
            request,
            decode,
        )
        .await
    }

    /// The only source of "gone".
    async fn resource<T, F: Future<Output = Sent>>(
        &self,
        call: &'static str,
        id: &str,
        charges: &[Charge],
        request: impl Fn() -> F,
        decode: impl Fn(Reply) -> Result<T>,
    ) -> Result<Presence<T>> {
        let once = || async {
            match request().await {
                Ok(reply) => decode(reply).map(Presence::Present),
                Err(Failure::Refused(refusal)) if refusal.proves_absence(id) => Ok(Presence::Gone),
                Err(failure) => Err(self.error(failure, charges)),
            }
        };
        self.calls.read(call, charges, once).await
    }

    /// Asks once after an operation.
    pub(crate) async fn poll(&self, url: &Url, charges: &[Charge]) -> Result<Reply> {
        self.calls.pace(charges).await;
        self.calls.write("get_operation", charges, self.get(url, charges)).await
    }

    async fn get(&self, url: &Url, charges: &[Charge]) -> Result<Reply> {
        let sent = self.transport.send(Request::get(url.clone())).await;
        sent.map_err(|failure| self.error(failure, charges))
    }

    /// Sends `attachDetachDataDisks`.
    pub(crate) async fn action(&self, vm: &VmPath, body: AttachDetachDataDisksRequest) -> Sent {
        let (subscription, group) = (&vm.group.subscription, &vm.group.name);
        match &vm.kind {
            VmKind::Named(name) => {
                let vms = self.generated.virtual_machines_client();
                let action = vms.attach_detach_data_disks(group, name, body, subscription);
                unwrap_generated(action.send().await).await
            }
            VmKind::Member { set, number } => {
                let members = self.generated.virtual_machine_scale_set_v_ms_client();
                let number = number.to_string();
                let action =
                    members.attach_detach_data_disks(group, set, number, body, subscription);
                unwrap_generated(action.send().await).await
            }
        }
    }

    /// Sends `powerOff`. `deallocate` would wait for the guest, and lose the temporary disk.
    pub(crate) async fn power_off(&self, vm: &VmPath) -> Sent {
        let (subscription, group) = (&vm.group.subscription, &vm.group.name);
        match &vm.kind {
            VmKind::Named(name) => {
                let action =
                    self.generated.virtual_machines_client().power_off(group, name, subscription);
                unwrap_generated(action.skip_shutdown(true).send().await).await
            }
            VmKind::Member { set, number } => {
                let members = self.generated.virtual_machine_scale_set_v_ms_client();
                let action = members.power_off(group, set, number.to_string(), subscription);
                unwrap_generated(action.skip_shutdown(true).send().await).await
            }
        }
    }

    pub(crate) async fn start(&self, vm: &VmPath) -> Sent {
        let (subscription, group) = (&vm.group.subscription, &vm.group.name);
        match &vm.kind {
            VmKind::Named(name) => {
                let action =
                    self.generated.virtual_machines_client().start(group, name, subscription);
                unwrap_generated(action.send().await).await
            }
            VmKind::Member { set, number } => {
                let members = self.generated.virtual_machine_scale_set_v_ms_client();
                let action = members.start(group, set, number.to_string(), subscription);
                unwrap_generated(action.send().await).await
            }
        }
    }

    /// Updates the VM, unless it has changed since it had `etag`.
    pub(crate) async fn update(&self, vm: &VmPath, etag: &str, body: &Value) -> Sent {
        // Members take no PATCH, and a PUT could bring any other VM back from deletion.
        let method = if vm.is_member() { Method::PUT } else { Method::PATCH };
        let url = self.url(&vm.to_string(), VM_API_VERSION)?;
        let (if_match, json) = (Some(etag.to_owned()), body.to_string().into_bytes());
        self.transport.send(Request { method, url, if_match, json }).await
    }

    /// The error for `failure`. If it is a throttle that names a wide bucket, slows that one down.
    pub(crate) fn error(&self, failure: Failure, charges: &[Charge]) -> Error {
        if let Failure::Refused(refusal) = &failure
            && let Some(bucket) = refusal.wider_bucket(charges)
        {
            self.calls.throttled(bucket, refusal.retry_after);
        }
        failure.into()
    }

    fn url(&self, path: &str, api_version: &str) -> Result<Url> {
        let mut url = self.origin().url(path.split('/').skip(1))?;
        url.query_pairs_mut().append_pair("api-version", api_version);
        Ok(url)
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").field("endpoint", self.origin()).finish_non_exhaustive()
    }
}
