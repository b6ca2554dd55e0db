//! CSI's two attach calls, as Kubernetes' attacher makes them.

use std::time::Duration;

use anyhow::Result;
use tonic::{Request, client::Grpc, codegen::http::uri::PathAndQuery, transport::Channel};
use tonic_prost::ProstCodec;

use crate::protocol::Pair;

pub(crate) const PUBLISH: &str = "/csi.v1.Controller/ControllerPublishVolume";
pub(crate) const UNPUBLISH: &str = "/csi.v1.Controller/ControllerUnpublishVolume";
/// An encoded `VolumeCapability`: an ext4 mount for a single node writer.
const CAPABILITY: &[u8] = b"\x12\x06\x0a\x04ext4\x1a\x02\x08\x01";

/// A publish request, or with no capability an unpublish request.
#[derive(Clone, PartialEq, prost::Message)]
struct Change {
    #[prost(string, tag = "1")]
    volume_id: String,
    #[prost(string, tag = "2")]
    node_id: String,
    #[prost(bytes = "vec", tag = "3")]
    volume_capability: Vec<u8>,
}

pub(crate) async fn call(channel: Channel, method: &'static str, pair: Pair) -> Result<()> {
    let (node_id, volume_id) = pair;
    let volume_capability = if method == PUBLISH { CAPABILITY.to_vec() } else { Vec::new() };
    let mut request = Request::new(Change { volume_id, node_id, volume_capability });
    request.set_timeout(Duration::from_secs(120));
    let mut client = Grpc::new(channel);
    client.ready().await?;
    let codec = ProstCodec::<Change, ()>::default();
    client.unary(request, PathAndQuery::from_static(method), codec).await?;
    Ok(())
}
