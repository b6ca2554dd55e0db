//! The Controller service: from messages to plain types, and back.

use tonic::Request;
use tracing::{Instrument, Span, info_span};

use super::{
    call::{Answer, answer},
    wire::{
        self, controller_server, controller_service_capability as service_capability,
        list_volumes_response::{Entry, VolumeStatus},
        validate_volume_capabilities_response::Confirmed,
        volume_capability,
    },
};
use crate::{
    AccessType, Code, Controller, ListedVolume, PublishRequest, Status, Validation,
    VolumeCapability,
};

#[derive(Debug)]
pub(super) struct ControllerService {
    pub(super) controller: Controller,
    pub(super) offers_list: bool,
}

/// Only the IDs: the rest of a request can hold credentials, in mount flags for one.
fn span(volume_id: &str, node_id: &str) -> Span {
    info_span!("csi", volume_id, node_id)
}

fn capability(message: &wire::VolumeCapability) -> Result<VolumeCapability, Status> {
    let access_type = match &message.access_type {
        Some(volume_capability::AccessType::Block(_)) => AccessType::Block,
        Some(volume_capability::AccessType::Mount(it)) => AccessType::Mount(it.fs_type.clone()),
        None => return Err(Status::missing("the access type, block or mount,")),
    };
    let mode = message.access_mode.as_ref().map_or(0, |it| it.mode);
    Ok(VolumeCapability::new(access_type, mode.try_into()?))
}

fn entry(ListedVolume { volume_id, capacity_bytes, published_node_ids }: ListedVolume) -> Entry {
    let capacity_bytes = capacity_bytes.try_into().unwrap_or_default();
    Entry {
        volume: Some(wire::Volume { capacity_bytes, volume_id }),
        status: Some(VolumeStatus { published_node_ids }),
    }
}

#[tonic::async_trait]
impl controller_server::Controller for ControllerService {
    async fn controller_publish_volume(
        &self,
        request: Request<wire::ControllerPublishVolumeRequest>,
    ) -> Answer<wire::ControllerPublishVolumeResponse> {
        let span = span(&request.get_ref().volume_id, &request.get_ref().node_id);
        let publish = |message: wire::ControllerPublishVolumeRequest| async move {
            let asked = message.volume_capability.as_ref();
            let asked = capability(asked.ok_or_else(|| Status::missing("volume_capability"))?)?;
            let request = PublishRequest::new(message.volume_id, message.node_id, asked)
                .read_only(message.readonly)
                .volume_context(message.volume_context);
            let publish_context = self.controller.publish(request).await?;
            Ok(wire::ControllerPublishVolumeResponse { publish_context })
        };
        answer("ControllerPublishVolume", request, publish).instrument(span).await
    }

    async fn controller_unpublish_volume(
        &self,
        request: Request<wire::ControllerUnpublishVolumeRequest>,
    ) -> Answer<wire::ControllerUnpublishVolumeResponse> {
        let span = span(&request.get_ref().volume_id, &request.get_ref().node_id);
        let unpublish = |message: wire::ControllerUnpublishVolumeRequest| async move {
            self.controller.unpublish(&message.volume_id, &message.node_id).await?;
            Ok(wire::ControllerUnpublishVolumeResponse {})
        };
        answer("ControllerUnpublishVolume", request, unpublish).instrument(span).await
    }

    async fn validate_volume_capabilities(
        &self,
        request: Request<wire::ValidateVolumeCapabilitiesRequest>,
    ) -> Answer<wire::ValidateVolumeCapabilitiesResponse> {
        let validate = |message: wire::ValidateVolumeCapabilitiesRequest| async move {
            // The context is not checked, so none of it is confirmed.
            let volume_context = Default::default();
            let volume_capabilities = message.volume_capabilities;
            let asked: Result<Vec<_>, _> = volume_capabilities.iter().map(capability).collect();
            let (confirmed, message) =
                match self.controller.validate(&message.volume_id, &asked?).await? {
                    Validation::Confirmed => {
                        (Some(Confirmed { volume_context, volume_capabilities }), String::new())
                    }
                    Validation::Unconfirmed(why) => (None, why),
                };
            Ok(wire::ValidateVolumeCapabilitiesResponse { confirmed, message })
        };
        answer("ValidateVolumeCapabilities", request, validate).await
    }

    async fn list_volumes(
        &self,
        request: Request<wire::ListVolumesRequest>,
    ) -> Answer<wire::ListVolumesResponse> {
        let list = |message: wire::ListVolumesRequest| async move {
            let most = usize::try_from(message.max_entries);
            let most =
                most.map_err(|_| Status::new(Code::InvalidArgument, "max_entries is below 0"))?;
            let page = self.controller.list_volumes(most, &message.starting_token).await?;
            let entries = page.entries.into_iter().map(entry).collect();
            Ok(wire::ListVolumesResponse { entries, next_token: page.next_token })
        };
        answer("ListVolumes", request, list).await
    }

    async fn controller_get_capabilities(
        &self,
        request: Request<wire::ControllerGetCapabilitiesRequest>,
    ) -> Answer<wire::ControllerGetCapabilitiesResponse> {
        let mut all = self.controller.capabilities();
        all.extend(self.controller.list_capabilities().into_iter().filter(|_| self.offers_list));
        let capabilities = all.into_iter().map(|capability| {
            let rpc = service_capability::Rpc { r#type: capability as i32 };
            wire::ControllerServiceCapability { r#type: Some(service_capability::Type::Rpc(rpc)) }
        });
        let listed =
            wire::ControllerGetCapabilitiesResponse { capabilities: capabilities.collect() };
        answer("ControllerGetCapabilities", request, |_| async { Ok(listed) }).await
    }
}
