//! What the tests of vSphere's own traps have in common.

use std::{fmt::Debug, slice, time::Duration};

use diskmoor_contract::Step;
use diskmoor_core::{
    AttachOptions, Attachment, DetachOptions, DiskId, Error, ErrorKind, InstanceId, PowerState,
    Presence, Result, Tuning, VolumeProvider,
};
use diskmoor_sim::unstable::{Attrs, Class, DiskSpec, InstanceSpec, Power, Rule, Stage};
use diskmoor_testkit::SimRig;
use diskmoor_vsphere::{Vsphere, VsphereBuilder};

use crate::adapter::{Disks, builder};

pub(crate) fn tuning() -> Tuning {
    Tuning::default().timeout(Duration::from_secs(120)).max_attempts(2).pacing(false)
}

/// A simulated vCenter, and a provider that has done nothing yet.
pub(crate) struct Scene {
    pub(crate) rig: SimRig<Disks>,
    pub(crate) vsphere: Vsphere,
}

fn attrs(pairs: &[(&str, &str)]) -> Attrs {
    pairs.iter().fold(Attrs::default(), |attrs, (key, value)| attrs.with(key, *value))
}

impl Scene {
    pub(crate) async fn new() -> Step<Self> {
        let rig = SimRig::start(Disks::Vmdk).await?;
        let vsphere = builder(rig.client(tuning())).build().await?;
        Ok(Self { rig, vsphere })
    }

    pub(crate) fn builder(&self) -> VsphereBuilder {
        builder(self.rig.client(tuning()))
    }

    /// Goes on with a new provider, which remembers nothing.
    pub(crate) async fn restart(&mut self) -> Step {
        self.vsphere = self.builder().build().await?;
        Ok(())
    }

    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut Stage) -> T) -> T {
        self.rig.with(action)
    }

    pub(crate) fn vm(&self, wishes: &[(&str, &str)]) -> InstanceId {
        self.vm_in(0, wishes)
    }

    pub(crate) fn vm_in(&self, zone: usize, wishes: &[(&str, &str)]) -> InstanceId {
        let spec = InstanceSpec { zone, attrs: attrs(wishes), ..InstanceSpec::default() };
        self.with(|stage| stage.add_instance(&spec)).into()
    }

    pub(crate) fn disk(&self, wishes: &[(&str, &str)]) -> DiskId {
        self.disk_in(0, wishes)
    }

    pub(crate) fn disk_in(&self, zone: usize, wishes: &[(&str, &str)]) -> DiskId {
        let spec = DiskSpec { zone, attrs: attrs(wishes), ..DiskSpec::default() };
        self.with(|stage| stage.add_disk(&spec)).into()
    }

    /// A disk that someone else has attached to `vm`.
    pub(crate) fn disk_on(&self, vm: &InstanceId, wishes: &[(&str, &str)]) -> DiskId {
        let disk = self.disk(wishes);
        self.with(|stage| stage.attach_now(vm.as_str(), disk.as_str()));
        disk
    }

    pub(crate) fn set(&self, key: &str, value: &str) {
        self.with(|stage| stage.world.attrs.set(key, value));
    }

    pub(crate) fn set_vm(&self, vm: &InstanceId, key: &str, value: &str) {
        self.with(|stage| stage.world.edit_instance(vm.as_str(), |vm| vm.attrs.set(key, value)));
    }

    pub(crate) fn set_link(&self, vm: &InstanceId, disk: &DiskId, key: &str, value: &str) {
        self.with(|s| s.world.edit_link(vm.as_str(), disk.as_str(), |l| l.attrs.set(key, value)));
    }

    pub(crate) fn set_power(&self, vm: &InstanceId, power: Power) {
        self.with(|stage| stage.world.set_power(vm.as_str(), power));
    }

    pub(crate) fn inject(&self, rule: Rule) {
        self.with(|stage| stage.faults.inject(rule));
    }

    /// Where `disk` really is on `vm`, as `bus:unit`.
    pub(crate) fn slot(&self, vm: &InstanceId, disk: &DiskId) -> Option<String> {
        self.with(|stage| Some(stage.world.link(vm.as_str(), disk.as_str())?.slot.clone()))
    }

    /// How often `call` was received.
    pub(crate) fn count(&self, call: &str) -> u64 {
        self.with(|stage| stage.log.counts.by_call.get(call).copied().unwrap_or_default())
    }

    pub(crate) fn requests(&self) -> u64 {
        self.with(|stage| stage.log.counts.total())
    }

    /// The body of every write.
    pub(crate) fn writes(&self) -> Vec<String> {
        self.with(|s| s.log.of(Class::Write).map(|logged| logged.request.text().into()).collect())
    }

    /// Waits until a write has arrived.
    pub(crate) async fn first_write(&self) {
        self.rig.sim().until(|stage| stage.log.counts.writes > 0).await;
    }

    pub(crate) async fn attach(&self, vm: &InstanceId, disk: &DiskId) -> Result<Attachment> {
        self.vsphere.attach(vm, disk, &AttachOptions::default()).await
    }

    pub(crate) async fn detach(&self, vm: &InstanceId, disk: &DiskId) -> Result<()> {
        self.vsphere.detach(vm, disk, &DetachOptions::default()).await
    }

    pub(crate) async fn holds(&self, vm: &InstanceId, disk: &DiskId) -> Result<bool> {
        Ok(self.vsphere.disks_are_attached(vm, slice::from_ref(disk)).await?[disk])
    }

    /// `None` for a VM that is gone.
    pub(crate) async fn power(&self, vm: &InstanceId) -> Result<Option<PowerState>> {
        self.vsphere.power_state(vm).await.map(Presence::present)
    }
}

/// Checks that a call failed with `kind`, and said `words`.
#[track_caller]
pub(crate) fn refused<T: Debug>(result: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = result.expect_err("the call should have failed");
    assert!(error.kind() == kind && error.to_string().contains(words), "{}: {error}", error.kind());
    error
}
