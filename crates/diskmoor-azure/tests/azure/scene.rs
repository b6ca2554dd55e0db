//! What the tests of Azure's own traps start from.

use std::time::Duration;

use diskmoor_azure::Azure;
use diskmoor_contract::Step;
use diskmoor_core::{
    AttachOptions, Attachment, DetachOptions, DiskId, InstanceId, Result, Tuning, VolumeProvider,
};
use diskmoor_sim::unstable::{Attrs, Class, DiskSpec, InstanceSpec, Logged, Phase, Stage};
use diskmoor_testkit::{Adapter, Client, SimRig};
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::adapter::{AzureAdapter, azure_json, builder_from};

/// A provider, a running VM and a free disk.
pub(crate) struct Scene {
    pub(crate) rig: SimRig<AzureAdapter>,
    pub(crate) azure: Azure,
    pub(crate) vm: InstanceId,
    pub(crate) disk: DiskId,
    adapter: AzureAdapter,
}

pub(crate) fn tuning() -> Tuning {
    Tuning::default().timeout(Duration::from_secs(120)).pacing(false).max_attempts(2)
}

fn with_attrs(attrs: Attrs, pairs: &[(&str, &str)]) -> Attrs {
    pairs.iter().fold(attrs, |attrs, (key, value)| attrs.with(key, *value))
}

impl Scene {
    pub(crate) async fn new(adapter: AzureAdapter) -> Step<Self> {
        let rig = SimRig::start(adapter).await?;
        let client = rig.client(tuning());
        let azure = builder_from(&azure_json(&client), &client)?.build().await?;
        let vm = rig.with(|stage| stage.add_instance(&adapter.instance_spec())).into();
        let disk = rig.with(|stage| stage.add_disk(&DiskSpec::default())).into();
        Ok(Self { rig, azure, vm, disk, adapter })
    }

    pub(crate) fn client(&self) -> Client {
        self.rig.client(tuning())
    }

    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut Stage) -> T) -> T {
        self.rig.with(action)
    }

    /// Sets one of the front's switches.
    pub(crate) fn switch(&self, key: &str, value: &str) {
        self.with(|stage| stage.world.attrs.set(key, value));
    }

    pub(crate) fn set_on_vm(&self, key: &str, value: &str) {
        self.with(|s| s.world.edit_instance(self.vm.as_str(), |vm| vm.attrs.set(key, value)));
    }

    pub(crate) fn add_vm(&self, attrs: &[(&str, &str)]) -> InstanceId {
        let attrs = with_attrs(self.adapter.instance_spec().attrs, attrs);
        self.with(|stage| stage.add_instance(&InstanceSpec { attrs, ..Default::default() })).into()
    }

    pub(crate) fn add_disk(&self, attrs: &[(&str, &str)]) -> DiskId {
        let attrs = with_attrs(Attrs::default(), attrs);
        self.with(|stage| stage.add_disk(&DiskSpec { attrs, ..Default::default() })).into()
    }

    pub(crate) fn add_shared_disk(&self, attrs: &[(&str, &str)]) -> DiskId {
        let spec =
            DiskSpec { shareable: true, attrs: with_attrs(Attrs::default(), attrs), zone: 0 };
        self.with(|stage| stage.add_disk(&spec)).into()
    }

    /// A disk that another client has attached to `vm`.
    pub(crate) fn add_disk_on(&self, vm: &InstanceId) -> DiskId {
        let disk = self.add_disk(&[]);
        self.with(|stage| stage.attach_now(vm.as_str(), disk.as_str()));
        disk
    }

    pub(crate) async fn attach(&self, disk: &DiskId) -> Result<Attachment> {
        self.azure.attach(&self.vm, disk, &AttachOptions::default()).await
    }

    pub(crate) async fn detach(&self, disk: &DiskId) -> Result<()> {
        self.azure.detach(&self.vm, disk, &DetachOptions::default()).await
    }

    pub(crate) fn start_attach(&self, disk: &DiskId) -> JoinHandle<Result<Attachment>> {
        let (azure, vm, disk) = (self.azure.clone(), self.vm.clone(), disk.clone());
        tokio::spawn(async move { azure.attach(&vm, &disk, &AttachOptions::default()).await })
    }

    pub(crate) fn start_detach(
        &self,
        disk: &DiskId,
        options: DetachOptions,
    ) -> JoinHandle<Result<()>> {
        let (azure, vm, disk) = (self.azure.clone(), self.vm.clone(), disk.clone());
        tokio::spawn(async move { azure.detach(&vm, &disk, &options).await })
    }

    /// How `disk` really stands on the VM.
    pub(crate) fn phase(&self, disk: &DiskId) -> Option<Phase> {
        self.with(|stage| Some(stage.world.link(self.vm.as_str(), disk.as_str())?.phase))
    }

    pub(crate) fn requests(&self, class: Class) -> Vec<Logged> {
        self.with(|stage| stage.log.of(class).cloned().collect())
    }

    /// Each write so far, as its method and the status of its answer.
    pub(crate) fn writes(&self) -> Vec<String> {
        let describe = |w: Logged| format!("{} {}", w.request.method, w.status.unwrap_or_default());
        self.requests(Class::Write).into_iter().map(describe).collect()
    }

    pub(crate) fn last_write(&self) -> Value {
        serde_json::from_slice(&self.requests(Class::Write).pop().unwrap().request.body).unwrap()
    }

    /// Waits until `more` further requests of `class` have arrived.
    pub(crate) async fn see(&self, more: usize, class: Class) {
        self.see_in_all(self.requests(class).len() + more, class).await;
    }

    pub(crate) async fn see_in_all(&self, count: usize, class: Class) {
        self.rig.sim().until(|stage| stage.log.of(class).count() >= count).await;
    }
}
