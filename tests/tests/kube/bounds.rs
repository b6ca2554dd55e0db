//! The limit is spent on volumes, and every wait has a bound.

use std::time::Instant;

use diskmoor_sim::Cloud;
use serde_json::json;

use crate::{
    link::Link,
    plane::{create, delete, until},
    scene::{A, ENFORCE, RENEW_EVERY, Scene, TAINT},
};

/// Ten Nodes, so the limit is two. Three with no volume go off, and then the database's.
pub(crate) async fn empty_nodes_block_nothing(name: String) {
    let scene = Scene::empty(name, Cloud::Aws, 10, RENEW_EVERY).await;
    scene.run_pod(json!([])).await;
    let controller = scene.controller(ENFORCE).await;
    (2..5).for_each(|machine| scene.power_off(machine));
    controller.until_metric("events_total{reason=\"FailoverLimitReached\"}", 1).await;
    controller.until_metric("nodes{state=\"out\"}", 2).await;
    // The next controller has only the annotations to tell it that those Nodes were empty.
    assert_eq!(controller.terminate(), Some(0));
    let _controller = scene.controller(ENFORCE).await;
    scene.power_off(A);
    scene.expect_moved().await;
}

/// A Node whose volume has left keeps its place, and `why` names the limit as the cause.
pub(crate) async fn limit_reached(name: String) {
    let scene = Scene::empty(name, Cloud::Aws, 3, RENEW_EVERY).await;
    scene.run_pod(json!([])).await;
    let attachment = scene.add_idle_attachment(2).await;
    let _controller = scene.controller(ENFORCE).await;
    scene.power_off(2);
    scene.event(2, "TakenOutOfService").await;
    delete(&attachment).await;
    scene.power_off(A);
    scene.event(A, "FailoverLimitReached").await;
    let why = scene.why();
    assert!(
        why["cause"] == "limit_reached" && !why["advice"].to_string().contains("--enforce"),
        "{why}"
    );
    scene.expect_untouched().await;
}

/// The API server refuses Kubernetes' eviction, as if it had restarted just then.
pub(crate) async fn lost_eviction(name: String) {
    let scene = Scene::new(name.clone(), Cloud::Aws).await;
    let admission = "/apis/admissionregistration.k8s.io/v1";
    let rule = json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"] });
    let only_ours = format!(
        "request.namespace != '{name}' || request.userInfo.username.endsWith(':diskmoor-failover')"
    );
    let spec = json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [{ "expression": only_ours }] });
    let object = |spec| json!({ "metadata": { "name": name }, "spec": spec });
    create(&format!("{admission}/validatingadmissionpolicies"), object(spec)).await;
    let binding = object(json!({ "policyName": name, "validationActions": ["Deny"] }));
    create(&format!("{admission}/validatingadmissionpolicybindings"), binding).await;

    let _controller = scene.controller(ENFORCE).await;
    scene.power_off(A);
    assert!(scene.event(A, "PodDeleted").await.contains("failed to evict"));
    scene.expect_moved().await;
}

pub(crate) async fn tolerating_pod_keeps_no_taint(name: String) {
    let (scene, _controller) = Scene::halted_after_the_taint(name, Cloud::Vsphere).await;
    scene.boot(A).await;
    scene.event(A, "ReturnedToService").await;
    assert!(!scene.has_taint(A, TAINT).await && scene.pod_is_on(A).await);
}

/// The controller's open connections go silent as the machine stops, and new ones work. Gives the
/// seconds until the taint, which the benchmark judges.
pub(crate) async fn api_server_dies_with_the_node(scene: &Scene) -> f64 {
    let link = Link::open(&scene.dir).await;
    let controller = scene.controller_with(&link.kubeconfig, ENFORCE).await;
    controller.until_leading().await;
    scene.machines[A].renewed.subscribe().changed().await.expect("the kubelet runs");
    let start = Instant::now();
    link.abandon_connections();
    scene.power_off(A);
    until("the Node is out", async || scene.has_taint(A, TAINT).await).await;
    let took = start.elapsed().as_secs_f64();
    scene.expect_moved().await;
    took
}
