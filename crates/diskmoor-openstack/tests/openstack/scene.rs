//! One simulator, one provider, one server and one volume.

use std::{slice, time::Duration};

use diskmoor_contract::{Rig, Step};
use diskmoor_core::{
    AttachOptions, Attachment, DetachOptions, DiskId, DiskStatus, Error, ErrorKind, InstanceId,
    InstanceStatus, PowerState, Presence, Result, Tuning, VolumeProvider,
};
use diskmoor_openstack::{OpenStack, OpenStackBuilder};
use diskmoor_sim::unstable::{Response, Stage, openstack::attr};
use diskmoor_testkit::SimRig;
use serde_json::{Value, json};

use crate::adapter::{OpenStackAdapter, builder};

/// Gives something that should not happen the time to happen.
pub(crate) const PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Scene {
    pub(crate) rig: SimRig<OpenStackAdapter>,
    pub(crate) provider: OpenStack,
    pub(crate) server: InstanceId,
    pub(crate) volume: DiskId,
}

impl Scene {
    /// A running server and a free volume.
    pub(crate) async fn new() -> Step<Self> {
        let rig = SimRig::start(OpenStackAdapter).await?;
        let provider = builder(rig.client(tuning())).build().await?;
        Ok(Self {
            provider,
            server: rig.create_instance().await?,
            volume: rig.create_disk().await?,
            rig,
        })
    }

    /// The same, with the volume on the server.
    pub(crate) async fn attached() -> Step<Self> {
        let scene = Self::new().await?;
        scene.rig.attach_directly(&scene.server, &scene.volume).await?;
        Ok(scene)
    }

    pub(crate) fn builder(&self) -> OpenStackBuilder {
        builder(self.rig.client(tuning()))
    }

    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut Stage) -> T) -> T {
        self.rig.with(action)
    }

    pub(crate) fn set_world(&self, key: &str, value: &str) {
        self.with(|stage| stage.world.attrs.set(key, value));
    }

    pub(crate) fn set_server(&self, key: &str, value: &str) {
        self.with(|stage| {
            stage.world.edit_instance(self.server.as_str(), |server| server.attrs.set(key, value))
        });
    }

    pub(crate) fn set_volume_status(&self, status: Option<&str>) {
        self.with(|stage| {
            stage.world.edit_disk(self.volume.as_str(), |volume| match status {
                Some(status) => volume.attrs.set(attr::STATUS, status),
                None => volume.attrs.remove(attr::STATUS),
            });
        });
    }

    pub(crate) fn flag_link(&self, key: &str) {
        let (server, volume) = (self.server.as_str(), self.volume.as_str());
        self.with(|stage| {
            stage.world.edit_link(server, volume, |link| link.attrs.set(key, "true"))
        });
    }

    /// Reserves the volume for the server in Cinder alone.
    pub(crate) fn reserve(&self) {
        self.set_world(&format!("{}{}", attr::RESERVATION_OF, self.volume), self.server.as_str());
    }

    /// Whether the model has the volume on the server, in any phase.
    pub(crate) fn is_linked(&self) -> bool {
        self.with(|stage| stage.world.link(self.server.as_str(), self.volume.as_str()).is_some())
    }

    pub(crate) fn calls(&self, name: &str) -> u64 {
        self.with(|stage| stage.log.counts.by_call.get(name).copied().unwrap_or_default())
    }

    pub(crate) fn writes(&self) -> u64 {
        self.with(|stage| stage.log.counts.writes)
    }

    pub(crate) async fn until_calls(&self, name: &str, count: u64) {
        self.rig
            .sim()
            .until(|stage| stage.log.counts.by_call.get(name).is_some_and(|seen| *seen >= count))
            .await;
    }

    pub(crate) async fn attach(&self) -> Result<Attachment> {
        self.attach_to(&self.server).await
    }

    pub(crate) async fn attach_to(&self, server: &InstanceId) -> Result<Attachment> {
        self.provider.attach(server, &self.volume, &AttachOptions::default()).await
    }

    pub(crate) async fn check_attach(&self) -> Result<()> {
        self.provider.check_attach(&self.server, &self.volume, &AttachOptions::default()).await
    }

    pub(crate) async fn detach(&self) -> Result<()> {
        self.provider.detach(&self.server, &self.volume, &DetachOptions::default()).await
    }

    pub(crate) async fn power(&self) -> Result<Presence<PowerState>> {
        self.provider.power_state(&self.server).await
    }

    pub(crate) async fn is_attached(&self) -> Result<bool> {
        Ok(self.provider.disks_are_attached(&self.server, slice::from_ref(&self.volume)).await?
            [&self.volume])
    }

    pub(crate) async fn server_status(&self) -> Result<InstanceStatus> {
        let mut answers = self.provider.inspect_instances(slice::from_ref(&self.server)).await;
        Ok(answers.remove(&self.server).unwrap()?.present().unwrap())
    }

    pub(crate) async fn volume_status(&self) -> Result<DiskStatus> {
        let mut answers = self.provider.inspect_disks(slice::from_ref(&self.volume)).await;
        Ok(answers.remove(&self.volume).unwrap()?.present().unwrap())
    }

    /// An attach to another server is refused, and names this one.
    pub(crate) async fn expect_kept_from_others(&self) -> Step {
        let refusal = refused(
            self.attach_to(&self.rig.create_instance().await?).await,
            ErrorKind::AttachedElsewhere,
        );
        assert_eq!(refusal.holders(), slice::from_ref(&self.server));
        Ok(())
    }
}

pub(crate) fn tuning() -> Tuning {
    Tuning::default().timeout(Duration::from_secs(120)).max_attempts(2)
}

/// The error of a call that must fail with `kind`.
#[track_caller]
pub(crate) fn refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// A refusal in the form that Nova and Cinder give.
pub(crate) fn fault(status: u16, kind: &str, message: &str) -> Response {
    let body: Value = json!({kind: {"code": status, "message": message}});
    Response::json(status, &body)
}
