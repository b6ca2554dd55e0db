//! Two nodes, a disk and a controller.

use std::{fmt::Debug, sync::Arc};

use diskmoor_contract::memory::{MemoryCloud, MemorySettings};
use diskmoor_csi::{
    AccessMode, AccessType, Code, Controller, PublishRequest, Status, VolumeCapability,
};

pub(crate) struct Scene {
    pub(crate) cloud: MemoryCloud,
    pub(crate) csi: Controller,
}

impl Scene {
    pub(crate) fn new() -> Self {
        Self::with(MemorySettings::default())
    }

    pub(crate) fn with(settings: MemorySettings) -> Self {
        let cloud = MemoryCloud::new(settings);
        cloud.add_instance("a");
        cloud.add_instance("b");
        cloud.add_disk("data");
        cloud.add_shared_disk("shared");
        Self { csi: Controller::new(Arc::new(cloud.provider())), cloud }
    }

    pub(crate) fn holders(&self, disk: &str) -> Vec<String> {
        self.cloud.holders(&disk.into()).keys().map(ToString::to_string).collect()
    }

    pub(crate) fn writes(&self) -> u64 {
        self.cloud.traffic().writes
    }
}

pub(crate) fn block(mode: AccessMode) -> VolumeCapability {
    VolumeCapability::new(AccessType::Block, mode)
}

pub(crate) fn exclusive(volume: &str, node: &str) -> PublishRequest {
    PublishRequest::new(volume, node, block(AccessMode::SingleNodeWriter))
}

pub(crate) fn shared(volume: &str, node: &str) -> PublishRequest {
    PublishRequest::new(volume, node, block(AccessMode::MultiNodeMultiWriter))
}

#[track_caller]
pub(crate) fn code<T: Debug>(outcome: Result<T, Status>) -> Code {
    outcome.unwrap_err().code()
}
