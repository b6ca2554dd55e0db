//! A Node that is deleted with its volume attached, and the stand-in that frees the volume.

use diskmoor_sim::{Cloud, Power};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    controller::Controller,
    plane::{NODE_LEASES, delete, get, patch, try_send, until},
    players::ready,
    scene::{A, A_WHILE, B, ENFORCE, RECORD, RENEW_EVERY, Scene, TAINT, create_lease},
};

const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

async fn lose_node(scene: &Scene) {
    scene.destroy(A);
    delete(&scene.node_path(A)).await;
}

async fn expect_a_stand_in_to_free_the_volume(scene: &Scene) {
    scene.event(A, "StandInCreated").await;
    scene.expect_moved().await;
    scene.event(A, "StandInDeleted").await;
    assert!(scene.node(A).await.is_null());
}

pub(crate) async fn node_deleted_before(name: String) {
    let scene = Scene::new(name, Cloud::Gce).await;
    let _controller = scene.controller(ENFORCE).await;
    lose_node(&scene).await;
    expect_a_stand_in_to_free_the_volume(&scene).await;
}

/// The pod tolerates every taint, so the stand-in must wait until Kubernetes has collected it.
pub(crate) async fn node_deleted_after(name: String) {
    let (scene, _controller) = Scene::halted_after_the_taint(name, Cloud::Azure).await;
    delete(&scene.node_path(A)).await;
    expect_a_stand_in_to_free_the_volume(&scene).await;
    assert!(scene.events(A, "PodDeleted").await.is_empty());
    assert_eq!(scene.events(A, "StandInCreated").await.len(), 1);
}

pub(crate) async fn turned_off(name: String) {
    let scene = Scene::new(name, Cloud::Aws).await;
    let _controller = scene.controller(&["--enforce", "--no-stand-ins"]).await;
    lose_node(&scene).await;
    until("Kubernetes collects the pod", async || !scene.pod_is_on(A).await).await;
    sleep(A_WHILE).await;
    assert!(scene.events(A, "StandInCreated").await.is_empty() && scene.moved_at().is_none());
}

/// The driver does not detach, which keeps the stand-in for as long as it may live.
async fn lingering(name: String) -> (Scene, Controller) {
    let scene = Scene::new(name, Cloud::Aws).await;
    let taint = json!({ "key": "dedicated", "value": "db", "effect": "NoSchedule" });
    patch(&scene.node_path(A), json!({ "spec": { "taints": [taint] } })).await;
    let controller = scene.controller(ENFORCE).await;
    scene.attacher.may_detach.send_replace(false);
    scene.power_off(A);
    delete(&scene.node_path(A)).await;
    scene.event(A, "StandInCreated").await;
    let labels = &scene.node(A).await["metadata"]["labels"];
    assert!(labels["scene"] == scene.name && labels[NO_LOAD_BALANCERS].is_string(), "{labels}");
    (scene, controller)
}

/// Its time runs out even though the cloud no longer says that the machine is off.
pub(crate) async fn short_life(name: String) {
    let (scene, _controller) = lingering(name).await;
    scene.set_power(A, Power::HostLost);
    scene.event(A, "StandInDeleted").await;
    assert!(scene.node(A).await.is_null() && scene.moved_at().is_none());
}

pub(crate) async fn finalizer(name: String) {
    let (scene, controller) = lingering(name).await;
    let finalizers = json!({ "metadata": { "finalizers": ["wrangler.cattle.io/node"] } });
    patch(&scene.node_path(A), finalizers).await;
    scene.attacher.may_detach.send_replace(true);
    scene.event(A, "StandInDeleted").await;
    let asked = controller.metric("cloud_checks_total").await;
    sleep(A_WHILE * 3).await;
    assert!(scene.node(A).await["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(scene.events(A, "StandInDeleted").await.len(), 1);
    assert_eq!(controller.metric("cloud_checks_total").await, asked);
}

/// A cloud controller deletes each stand-in before Kubernetes can act on it. Here a second
/// VolumeAttachment, which Kubernetes never removes, makes every try fail.
pub(crate) async fn cloud_controller_deletes_them(name: String) {
    let scene = Scene::empty(name, Cloud::Gce, 2, RENEW_EVERY).await;
    scene.add_idle_attachment(A).await;
    let _controller = scene.controller(ENFORCE).await;
    lose_node(&scene).await;
    until("the controller gives up", async || {
        try_send("DELETE", &scene.node_path(A), &Value::Null).await.expect("an answer");
        !scene.events(A, "StandInsExhausted").await.is_empty()
    })
    .await;
    sleep(A_WHILE * 3).await;
    assert!(scene.node(A).await.is_null());
    assert_eq!(scene.events(A, "StandInCreated").await.len(), 3);
}

/// A kubelet finds the stand-in in place of its Node, and takes it as its own. Gives the
/// `providerID` that the Node has once `event` has put it back in service.
async fn adopt(name: String, old_machine: Power, event: &str) -> (Scene, Value) {
    let (scene, _controller) = lingering(name).await;
    until("the pod is replaced", async || scene.pod_is_on(B).await).await;
    let lease = format!("{NODE_LEASES}/{}", scene.machines[A].node);
    until("the old Lease is collected", async || get(&lease).await.is_null()).await;
    let status = json!({ "conditions": ready(), "nodeInfo": { "kubeletVersion": "v1.34.3" } });
    patch(&format!("{}/status", scene.node_path(A)), json!({ "status": status })).await;

    scene.set_power(A, old_machine);
    create_lease(&scene.node(A).await).await;
    scene.machines[A].alive.send_replace(true);
    scene.event(A, "ReturnDelayed").await;
    scene.attacher.may_detach.send_replace(true);
    scene.event(A, event).await;
    scene.until_moved().await;
    let mut node = scene.node(A).await;
    assert!(node.is_object() && node["metadata"]["annotations"][RECORD].is_null(), "{node}");
    assert!(node["metadata"]["labels"][NO_LOAD_BALANCERS].is_null(), "{node}");
    assert!(!scene.has_taint(A, TAINT).await && scene.has_taint(A, "dedicated").await);
    (scene, node["spec"]["providerID"].take())
}

pub(crate) async fn machine_returns(name: String) {
    let (scene, id) = adopt(name, Power::Running, "ReturnedToService").await;
    assert!(id.as_str().is_some_and(|id| id.ends_with(&scene.machines[A].instance)), "{id}");
}

/// With the old machine's ID, the Node's next silence would look like a power-off.
pub(crate) async fn taken_over(name: String) {
    assert_eq!(adopt(name, Power::Stopped, "StandInHandedOver").await.1, Value::Null);
}
