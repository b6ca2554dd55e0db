//! What one round of confirmations costs the cloud, for 5,000 Nodes.
//!
//! The API server is a mock that lists those Nodes, since only the cloud's requests are counted.

use diskmoor_sim::Cloud;
use serde_json::{Value, json};
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{any, path, query_param},
};

use crate::{
    plane::{NODE_LEASES, NODES},
    scene::{RENEW_EVERY, Scene, node_object, provider_id},
};

/// The number of requests until every Node is protected, logins included.
pub(crate) async fn requests(cloud: Cloud, count: u32) -> u64 {
    let scene = Scene::empty(format!("round-{cloud}"), cloud, 0, RENEW_EVERY).await;
    let node = |number| {
        let (name, instance) = (format!("node-{number}"), scene.sim.add_instance());
        let mut node = node_object(&scene.name, &name, &provider_id(cloud, &instance));
        let ids = match cloud {
            Cloud::Aws => json!({ "ebs.csi.aws.com": instance }),
            Cloud::Gce => json!({ "pd.csi.storage.gke.io": instance }),
            Cloud::Azure => json!({ "disk.csi.azure.com": name }),
            Cloud::OpenStack => json!({ "cinder.csi.openstack.org": instance }),
            _ => json!({ "csi.vsphere.vmware.com": instance }),
        };
        node["metadata"]["annotations"]["csi.volume.kubernetes.io/nodeid"] = ids.to_string().into();
        node
    };
    let nodes: Vec<Value> = (0..count).map(node).collect();
    let leases = nodes.iter().map(|it| json!({ "metadata": { "name": it["metadata"]["name"] } }));
    let list = |items: Vec<Value>| {
        ResponseTemplate::new(200).set_body_json(json!({ "metadata": {}, "items": items }))
    };
    let api = MockServer::start().await;
    let quiet = ResponseTemplate::new(200).set_delay(RENEW_EVERY);
    Mock::given(query_param("watch", "true")).respond_with(quiet).mount(&api).await;
    Mock::given(path(NODE_LEASES)).respond_with(list(leases.collect())).mount(&api).await;
    Mock::given(path(NODES)).respond_with(list(nodes)).mount(&api).await;
    Mock::given(any()).respond_with(list(Vec::new())).mount(&api).await;
    let config = json!({
        "current-context": "mock",
        "contexts": [{ "name": "mock", "context": { "cluster": "mock" } }],
        "clusters": [{ "name": "mock", "cluster": { "server": api.uri() } }],
    });
    let kubeconfig = scene.dir.join("mock.kubeconfig");
    std::fs::write(&kubeconfig, config.to_string()).expect("the lab's folder is writable");

    let controller = scene.controller_with(&kubeconfig, &["--stall-after", "1h"]).await;
    controller.until_metric("protected_nodes", count).await;
    let requests = scene.sim.counts().total();
    let memory = controller.peak_memory();
    println!("one round for {count} Nodes on {cloud}: {requests} requests, {memory:.0} MB");
    requests
}
