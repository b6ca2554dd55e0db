//! A simulator with one instance, one free disk and a provider.

use std::time::Duration;

use diskmoor_contract::Step;
use diskmoor_core::{
    AttachOptions, Attachment, DetachOptions, DiskId, InstanceId, Result, Tuning, VolumeProvider,
};
use diskmoor_gce::{Gce, GceBuilder};
use diskmoor_sim::unstable::{
    Attrs, DiskSpec, Effect, InstanceSpec, Request, Response, Rule, Stage,
};
use diskmoor_testkit::SimRig;
use serde_json::{Value, json};

use crate::adapter::{self, GceAdapter};

pub(crate) struct Scene {
    pub(crate) rig: SimRig<GceAdapter>,
    pub(crate) gce: Gce,
    pub(crate) vm: InstanceId,
    pub(crate) disk: DiskId,
}

pub(crate) fn attrs(pairs: &[(&str, &str)]) -> Attrs {
    pairs.iter().fold(Attrs::default(), |attrs, (key, value)| attrs.with(key, *value))
}

/// Compute's envelope for a refusal.
pub(crate) fn refusal(reason: &str, message: &str) -> Value {
    json!({"error": {"message": message, "errors": [{"reason": reason, "message": message}]}})
}

fn builder(rig: &SimRig<GceAdapter>) -> GceBuilder {
    let tuning = Tuning::default().timeout(Duration::from_secs(120)).max_attempts(3);
    adapter::builder(rig.client(tuning))
}

impl Scene {
    pub(crate) async fn new() -> Step<Self> {
        let rig = SimRig::start(GceAdapter::Zonal).await?;
        let gce = builder(&rig).build().await?;
        let vm = rig.with(|stage| stage.add_instance(&InstanceSpec::default())).into();
        let disk = rig.with(|stage| stage.add_disk(&DiskSpec::default())).into();
        Ok(Self { rig, gce, vm, disk })
    }

    /// For another provider.
    pub(crate) fn builder(&self) -> GceBuilder {
        builder(&self.rig)
    }

    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut Stage) -> T) -> T {
        self.rig.with(action)
    }

    pub(crate) fn add_vm(&self, wishes: &[(&str, &str)]) -> InstanceId {
        let spec = InstanceSpec { attrs: attrs(wishes), ..InstanceSpec::default() };
        self.with(|stage| stage.add_instance(&spec)).into()
    }

    pub(crate) fn add_disk(&self, wishes: &[(&str, &str)]) -> DiskId {
        let spec = DiskSpec { attrs: attrs(wishes), ..DiskSpec::default() };
        self.with(|stage| stage.add_disk(&spec)).into()
    }

    pub(crate) fn switch_on(&self, switch: &str) {
        self.with(|stage| stage.world.attrs.set(switch, ""));
    }

    /// Gives the next request for `call` exactly this answer.
    pub(crate) fn answer_once(&self, call: &str, status: u16, body: &Value) {
        self.once(call, Effect::Answer(Response::json(status, body)));
    }

    pub(crate) fn once(&self, call: &str, effect: Effect) {
        self.with(|stage| stage.faults.inject(Rule::new(effect).on_call(call).times(1)));
    }

    pub(crate) async fn attach(&self, disk: &DiskId) -> Result<Attachment> {
        self.gce.attach(&self.vm, disk, &AttachOptions::default()).await
    }

    pub(crate) async fn detach(&self, disk: &DiskId) -> Result<()> {
        self.gce.detach(&self.vm, disk, &DetachOptions::default()).await
    }

    /// What the provider says.
    pub(crate) async fn is_attached(&self, disk: &DiskId) -> Result<bool> {
        Ok(self.gce.disks_are_attached(&self.vm, std::slice::from_ref(disk)).await?[disk])
    }

    /// What the simulator knows: the disk's device name on the instance.
    pub(crate) fn device_name(&self, disk: &DiskId) -> Option<String> {
        self.with(|stage| Some(stage.world.link(self.vm.as_str(), disk.as_str())?.slot.clone()))
    }

    /// The name of every call so far, in order.
    pub(crate) fn calls(&self) -> Vec<&'static str> {
        self.with(|stage| stage.log.requests.iter().map(|logged| logged.call.name).collect())
    }

    pub(crate) fn requests(&self, call: &str) -> Vec<Request> {
        self.with(|stage| {
            let matching = stage.log.requests.iter().filter(|logged| logged.call.name == call);
            matching.map(|logged| logged.request.clone()).collect()
        })
    }

    pub(crate) fn writes(&self) -> u64 {
        self.with(|stage| stage.log.counts.writes)
    }

    pub(crate) async fn until_called(&self, call: &str) {
        self.rig.sim().until(|stage| stage.log.counts.by_call.contains_key(call)).await;
    }
}
