//! The library as a program that embeds it sees it: through the one crate `diskmoor`.
#![cfg(test)]

mod serialised;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use diskmoor::{
    AttachOptions, Attachment, DiskId, InstanceId, LayeredProvider, ListOptions, PowerOffOptions,
    ProviderLayer, Result, VolumeProvider, VolumeProviderExt, async_trait,
    csi::{Code, Status},
    memory::{MemoryCloud, MemoryProvider},
};
use diskmoor_kube::{Cluster, NodeSelector};
use serde_json::json;

#[derive(Debug)]
struct Counting(MemoryProvider, AtomicUsize);

#[async_trait]
impl ProviderLayer for Counting {
    fn inner(&self) -> &dyn VolumeProvider {
        &self.0
    }

    async fn attach(
        &self,
        on: &InstanceId,
        disk: &DiskId,
        how: &AttachOptions,
    ) -> Result<Attachment> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.attach(on, disk, how).await
    }
}

/// The list and the power-off have default bodies, which would answer `unsupported`.
async fn use_every_kind_of_call(provider: impl VolumeProvider) {
    let (node, disk) = ("node".parse().unwrap(), "disk".parse().unwrap());
    provider.attach(&node, &disk, &AttachOptions::default()).await.unwrap();
    let instance = provider.inspect_instance(&node).await.unwrap().present().unwrap();
    assert!(instance.disks.contains_key(&disk));
    assert!(provider.inspect_disk(&"other".into()).await.unwrap().is_gone());
    assert_eq!(provider.list_disks(&ListOptions::default()).await.unwrap().len(), 1);
    assert!(
        provider.power_off(&node, &PowerOffOptions::default()).await.unwrap().is_stopped_or_gone()
    );
}

#[tokio::test]
async fn layers_and_pointers_forward_what_they_do_not_override() {
    let cloud = MemoryCloud::default();
    cloud.add_instance("node");
    cloud.add_disk("disk");
    let layered = Arc::new(LayeredProvider(Counting(cloud.provider(), AtomicUsize::new(0))));
    use_every_kind_of_call(Arc::clone(&layered)).await;
    use_every_kind_of_call(Box::new(Arc::clone(&layered)) as Box<dyn VolumeProvider>).await;
    assert_eq!(layered.0.1.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn an_error_becomes_a_csi_status() {
    let (provider, options) = (MemoryCloud::default().provider(), AttachOptions::default());
    let error = provider.attach(&"node".into(), &"disk".into(), &options).await.unwrap_err();
    assert_eq!(Status::from(error.clone()).code(), Code::NotFound);
    assert_eq!(Status::from(error.with_may_have_happened(true)).code(), Code::Unavailable);
}

#[tokio::test]
async fn a_cluster_uses_the_callers_own_client() {
    let answer = tower::service_fn(async |request: http::Request<kube::client::Body>| {
        assert_eq!(request.uri().path(), "/api/v1/nodes");
        let node = json!({"metadata": {"name": "a"}, "spec": {"providerID": "gce://p/z/a"}});
        let list = json!({"metadata": {}, "items": [node]}).to_string();
        Ok::<_, std::convert::Infallible>(http::Response::new(kube::client::Body::from(
            list.into_bytes(),
        )))
    });
    let cluster = Cluster::from_client(kube::Client::new(answer, "shop"));
    assert_eq!(cluster.default_namespace(), "shop");
    assert_eq!(cluster.instances(&NodeSelector::default()).await.unwrap(), ["gce://p/z/a".into()]);
}
