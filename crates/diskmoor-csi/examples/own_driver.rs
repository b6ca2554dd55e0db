//! A driver with its own CSI types and its own provisioning, which leaves attach and detach to
//! diskmoor. It needs no feature of this crate.

use std::{collections::HashMap, sync::Arc};

use diskmoor_contract::memory::MemoryCloud;
use diskmoor_csi::{AccessType, Controller, PublishRequest, Status, VolumeCapability};

/// Stands in for the messages that the driver generates from the specification.
mod csi {
    use std::collections::HashMap;

    #[derive(Default)]
    pub(crate) struct ControllerPublishVolumeRequest {
        pub(crate) volume_id: String,
        pub(crate) node_id: String,
        /// `None` for a block volume.
        pub(crate) fs_type: Option<String>,
        pub(crate) access_mode: i32,
        pub(crate) readonly: bool,
        pub(crate) volume_context: HashMap<String, String>,
    }

    /// With tonic, this is `tonic::Status::new(code.into(), message)`.
    pub(crate) type Status = (i32, String);
}

fn to_grpc(status: Status) -> csi::Status {
    (status.code() as i32, status.message().to_owned())
}

struct Driver {
    cloud: MemoryCloud,
    attacher: Controller,
}

impl Driver {
    fn create_volume(&self, name: &str) -> String {
        self.cloud.add_disk(format!("vol-{name}")).to_string()
    }

    fn controller_get_capabilities(&self) -> Vec<i32> {
        const CREATE_DELETE_VOLUME: i32 = 1;
        let attaching = self.attacher.capabilities().into_iter().map(|it| it as i32);
        attaching.chain([CREATE_DELETE_VOLUME]).collect()
    }

    async fn controller_publish_volume(
        &self,
        message: csi::ControllerPublishVolumeRequest,
    ) -> Result<HashMap<String, String>, csi::Status> {
        let access_type = message.fs_type.map_or(AccessType::Block, AccessType::Mount);
        let access_mode = message.access_mode.try_into().map_err(to_grpc)?;
        let capability = VolumeCapability::new(access_type, access_mode);
        let request = PublishRequest::new(message.volume_id, message.node_id, capability)
            .read_only(message.readonly)
            .volume_context(message.volume_context);
        Ok(self.attacher.publish(request).await.map_err(to_grpc)?.into_iter().collect())
    }

    async fn controller_unpublish_volume(
        &self,
        volume: &str,
        node: &str,
    ) -> Result<(), csi::Status> {
        self.attacher.unpublish(volume, node).await.map_err(to_grpc)
    }
}

#[tokio::main]
async fn main() -> Result<(), csi::Status> {
    // A real driver takes its provider from the `diskmoor` crate.
    let cloud = MemoryCloud::default();
    cloud.add_instance("node-1");
    cloud.add_instance("node-2");
    let driver = Driver { attacher: Controller::new(Arc::new(cloud.provider())), cloud };
    println!("capabilities: {:?}", driver.controller_get_capabilities());

    let volume = driver.create_volume("data");
    let publish_on = |node: &str| {
        driver.controller_publish_volume(csi::ControllerPublishVolumeRequest {
            volume_id: volume.clone(),
            node_id: node.to_owned(),
            fs_type: Some("ext4".to_owned()),
            access_mode: 1,
            ..Default::default()
        })
    };
    println!("on node-1: {:?}", publish_on("node-1").await?);
    println!("on node-2 as well: {:?}", publish_on("node-2").await);
    driver.controller_unpublish_volume(&volume, "node-1").await?;
    println!("on node-2 instead: {:?}", publish_on("node-2").await?);
    Ok(())
}
