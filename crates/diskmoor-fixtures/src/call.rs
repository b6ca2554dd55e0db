//! A call on a provider, and its result, as a fixture holds them.

use std::collections::BTreeMap;

use diskmoor_core::{
    AttachOptions, Attachment, DetachOptions, DiskId, DiskStatus, InstanceId, InstanceStatus,
    PowerState, Presence, Result, Scope, VolumeProvider,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Method {
    Scope,
    ResolveInstance,
    ResolveDisk,
    InstanceExists,
    PowerState,
    DisksAreAttached,
    InspectInstances,
    InspectDisks,
    CheckAttach,
    Attach,
    Detach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Flag {
    ReadOnly,
    Shared,
    Force,
    OnlyIfStopped,
}

/// Time-outs are left out, since a replay must not depend on speed.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    pub(crate) method: Method,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) instances: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) disks: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    flags: Vec<Flag>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    settings: BTreeMap<String, String>,
}

impl Call {
    pub(crate) fn new<'a>(
        method: Method,
        instances: impl IntoIterator<Item = &'a InstanceId>,
        disks: impl IntoIterator<Item = &'a DiskId>,
    ) -> Self {
        Self {
            method,
            instances: instances.into_iter().map(ToString::to_string).collect(),
            disks: disks.into_iter().map(ToString::to_string).collect(),
            flags: Vec::new(),
            settings: BTreeMap::new(),
        }
    }

    pub(crate) fn attaching(self, options: &AttachOptions) -> Self {
        let flags = set([(options.read_only, Flag::ReadOnly), (options.shared, Flag::Shared)]);
        Self { flags, settings: options.settings.clone(), ..self }
    }

    pub(crate) fn detaching(self, options: &DetachOptions) -> Self {
        let flags = [(options.force, Flag::Force), (options.only_if_stopped, Flag::OnlyIfStopped)];
        Self { flags: set(flags), ..self }
    }

    pub(crate) fn is_change(&self) -> bool {
        matches!(self.method, Method::Attach | Method::Detach)
    }

    /// Whether it has the IDs that its method takes.
    pub(crate) fn check(&self) -> Result<(), String> {
        let (instances, disks) = (self.instances.len(), self.disks.len());
        let fits = match self.method {
            Method::Scope => instances == 0 && disks == 0,
            Method::ResolveDisk => instances <= 1 && disks == 1,
            Method::ResolveInstance | Method::InstanceExists | Method::PowerState => {
                instances == 1 && disks == 0
            }
            Method::DisksAreAttached => instances == 1,
            Method::InspectInstances => disks == 0,
            Method::InspectDisks => instances == 0,
            Method::CheckAttach | Method::Attach | Method::Detach => instances == 1 && disks == 1,
        };
        let complaint = || format!("{:?} does not take so many instances or disks", self.method);
        fits.then_some(()).ok_or_else(complaint)
    }

    /// Makes a call that has passed [`check`](Self::check).
    pub(crate) async fn make(&self, on: &dyn VolumeProvider) -> Value {
        let instances: Vec<_> = self.instances.iter().map(InstanceId::new).collect();
        let disks: Vec<_> = self.disks.iter().map(DiskId::new).collect();
        let has = |flag| self.flags.contains(&flag);
        let mut attach = AttachOptions::default().read_only(has(Flag::ReadOnly));
        (attach.shared, attach.settings) = (has(Flag::Shared), self.settings.clone());
        let detach = DetachOptions::default().force(has(Flag::Force));
        let detach = detach.only_if_stopped(has(Flag::OnlyIfStopped));
        match self.method {
            Method::Scope => on.scope().await.summary(),
            Method::ResolveInstance => on.resolve_instance(&instances[0]).await.summary(),
            Method::ResolveDisk => on.resolve_disk(&disks[0], instances.first()).await.summary(),
            Method::InstanceExists => on.instance_exists(&instances[0]).await.summary(),
            Method::PowerState => on.power_state(&instances[0]).await.summary(),
            Method::DisksAreAttached => {
                on.disks_are_attached(&instances[0], &disks).await.summary()
            }
            Method::InspectInstances => on.inspect_instances(&instances).await.summary(),
            Method::InspectDisks => on.inspect_disks(&disks).await.summary(),
            Method::CheckAttach => {
                on.check_attach(&instances[0], &disks[0], &attach).await.summary()
            }
            Method::Attach => on.attach(&instances[0], &disks[0], &attach).await.summary(),
            Method::Detach => on.detach(&instances[0], &disks[0], &detach).await.summary(),
        }
    }
}

fn set(flags: [(bool, Flag); 2]) -> Vec<Flag> {
    flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect()
}

/// What a replay compares of a result: all of it but the wording of errors.
pub(crate) trait Summary {
    fn summary(&self) -> Value;
}

macro_rules! summaries {
    ($($type:ty: |$this:pat_param| $summary:expr;)+) => {$(
        impl Summary for $type {
            fn summary(&self) -> Value {
                let $this = self;
                json!($summary)
            }
        }
    )+};
}

summaries! {
    (): |()| "done";
    bool: |answer| answer;
    InstanceId: |id| id.as_str();
    DiskId: |id| id.as_str();
    PowerState: |power| power.as_str();
    diskmoor_core::AttachState: |state| state.as_str();
    Scope: |scope| json!({ "account": scope.account, "region": scope.region });
    Attachment: |it| json!({
        "device_paths": it.device_paths,
        "serial": it.serial,
        "lun": it.lun,
        "read_only": it.read_only,
        "publish_context": it.publish_context,
    });
    diskmoor_core::AttachedDisk: |it| json!({
        "state": it.state.summary(),
        "boot": it.boot,
        "attachment": it.attachment.as_ref().map(Summary::summary),
    });
    InstanceStatus: |it| json!({
        "id": it.id.summary(),
        "power": it.power.summary(),
        "cloud_state": it.cloud_state,
        "zone": it.zone,
        "disks": it.disks.summary(),
    });
    DiskStatus: |it| json!({
        "id": it.id.summary(),
        "cloud_state": it.cloud_state,
        "zones": it.zones,
        "shareable": it.shareable,
        "holders": it.holders.summary(),
    });
}

impl<T: Summary> Summary for Presence<T> {
    fn summary(&self) -> Value {
        self.as_ref().present().map_or(json!("gone"), Summary::summary)
    }
}

impl<K: ToString, T: Summary> Summary for BTreeMap<K, T> {
    fn summary(&self) -> Value {
        self.iter().map(|(key, value)| (key.to_string(), value.summary())).collect()
    }
}

impl<T: Summary> Summary for Result<T> {
    fn summary(&self) -> Value {
        match self {
            Ok(value) => value.summary(),
            Err(error) => json!({
                "error": error.kind().as_str(),
                "retryable": error.is_retryable(),
                "may_have_happened": error.may_have_happened(),
                "cloud_code": error.cloud_code(),
                "holders": error.holders().iter().map(Summary::summary).collect::<Value>(),
            }),
        }
    }
}
