//! What the controller does, and what it leaves alone.

use std::time::{Duration, Instant};

use diskmoor_sim::{Cloud, Fault, FaultKind, Power};
use diskmoor_tests::Diskmoor;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    controller::Controller,
    link::{Link, State},
    plane::{PLANE, delete, get, items, patch, path_from, until},
    players::ready,
    scene::{A, A_WHILE, B, ENFORCE, IDENTITY, MANAGED, RECORD, RENEW_EVERY, Scene, TAINT},
};

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

pub(crate) async fn stopped(name: String, cloud: Cloud) {
    let scene = Scene::new(name, cloud).await;
    let controller = scene.controller(ENFORCE).await;
    assert_eq!(scene.why()["cause"], "not_stuck");
    scene.power_off(A);
    scene.expect_moved().await;
    assert!(scene.event(A, "TakenOutOfService").await.ends_with("is stopped."));
    assert!(scene.has_taint(A, TAINT).await && !scene.has_taint(B, TAINT).await);
    until("the Node is not Ready, by our word or by Kubernetes' own", async || {
        !scene.events(A, "MarkedNotReady").await.is_empty() || scene.has_taint(A, UNREACHABLE).await
    })
    .await;
    assert!(!controller.log().contains("forbidden"), "the manifests grant too little");
}

pub(crate) async fn deleted(name: String, cloud: Cloud) {
    let scene = Scene::new(name, cloud).await;
    let _controller = scene.controller(ENFORCE).await;
    scene.destroy(A);
    scene.expect_moved().await;
    assert!(scene.event(A, "TakenOutOfService").await.ends_with("is gone."));
}

/// Nothing happens while the machine is in doubt. That the volume moves once it is off shows that
/// nothing else held the controller back.
async fn holds_until_off(scene: &Scene, controller: &Controller) {
    until("the cloud was asked three times", async || {
        controller.metric("cloud_checks_total").await >= 3.0
    })
    .await;
    scene.expect_untouched().await;
    scene.sim.clear_faults();
    scene.power_off(A);
    scene.expect_moved().await;
}

pub(crate) async fn silent_but_running(name: String) {
    let scene = Scene::new(name, Cloud::Aws).await;
    let controller = scene.controller(ENFORCE).await;
    scene.silence(A);
    assert!(scene.event(A, "InstanceNotOff").await.ends_with("is running."));
    until_kubernetes_notices(&scene).await;
    let why = scene.why();
    let stop = format!("--pin-region us-east-1 stop {}", scene.machines[A].instance);
    let names_the_stop = why["next_command"].as_str().is_some_and(|it| it.ends_with(&stop));
    assert!(why["cause"] == "node_may_write" && names_the_stop, "{why}");
    holds_until_off(&scene, &controller).await;
}

pub(crate) async fn suspended(name: String) {
    let scene = Scene::new(name, Cloud::Vsphere).await;
    let controller = scene.controller(ENFORCE).await;
    scene.set_power(A, Power::Suspended);
    scene.silence(A);
    scene.event(A, "InstanceNotOff").await;
    until("the Event has the state", async || {
        scene.events(A, "InstanceNotOff").await.concat().contains("is suspended.")
    })
    .await;
    holds_until_off(&scene, &controller).await;
}

pub(crate) async fn failing_cloud(name: String) {
    let scene = Scene::new(name, Cloud::Gce).await;
    let controller = scene.controller(&["--enforce", "--timeout", "10s"]).await;
    scene.sim.inject(&Fault::new(FaultKind::ProxyNotFound));
    scene.power_off(A);
    scene.event(A, "CloudCheckFailed").await;
    holds_until_off(&scene, &controller).await;
}

pub(crate) async fn all_are_gone(name: String) {
    let scene = Scene::empty(name, Cloud::Aws, 6, RENEW_EVERY).await;
    let controller = scene.controller(&["--enforce", "--max-nodes-out", "2"]).await;
    (0..6).for_each(|machine| scene.destroy(machine));
    until("four Nodes are refused", async || {
        controller.metric("events_total{reason=\"FailoverLimitReached\"}").await >= 4.0
    })
    .await;
    until("two Nodes are out", async || controller.metric("nodes{state=\"out\"}").await >= 2.0)
        .await;
    sleep(A_WHILE).await;
    let mut out = 0;
    for machine in 0..6 {
        out += u32::from(scene.has_taint(machine, TAINT).await);
    }
    assert_eq!(out, 2);
}

pub(crate) async fn persons_taint(name: String) {
    let scene = Scene::empty(name, Cloud::Azure, 2, RENEW_EVERY).await;
    let taint = json!({ "key": TAINT, "value": "nodeshutdown", "effect": "NoExecute" });
    patch(&scene.node_path(A), json!({ "spec": { "taints": [taint] } })).await;
    let controller = scene.controller(&["--enforce", "--max-nodes-out", "2"]).await;
    scene.power_off(A);
    scene.power_off(B);
    controller.until_stalled(2).await;
    scene.event(B, "TakenOutOfService").await;
    scene.boot(A).await;
    scene.boot(B).await;
    scene.event(B, "ReturnedToService").await;
    sleep(A_WHILE).await;
    assert!(scene.has_taint(A, TAINT).await);
    assert!(scene.events(A, "ReturnedToService").await.is_empty());
    assert!(scene.node(A).await["metadata"]["annotations"][RECORD].is_null());
}

pub(crate) async fn node_returns(name: String) {
    let scene = Scene::new(name, Cloud::OpenStack).await;
    patch(
        &scene.node_path(A),
        json!({ "spec": { "taints": [{ "key": "pool", "effect": "NoSchedule" }] } }),
    )
    .await;
    let _controller = scene.controller(ENFORCE).await;
    scene.attacher.may_detach.send_replace(false);
    scene.power_off(A);
    until("the pod is replaced", async || scene.pod_is_on(B).await).await;
    until("the detach is under way", async || scene.why()["cause"] == "detaching").await;
    scene.boot(A).await;
    scene.event(A, "ReturnDelayed").await;
    assert!(scene.has_taint(A, TAINT).await);

    scene.attacher.may_detach.send_replace(true);
    scene.event(A, "ReturnedToService").await;
    assert!(!scene.has_taint(A, TAINT).await && scene.has_taint(A, "pool").await);
    assert!(scene.node(A).await["metadata"]["annotations"][RECORD].is_null());
    scene.expect_moved().await;
}

/// The Lease stays stalled.
async fn look_ready(scene: &Scene) {
    patch(
        &format!("{}/status", scene.node_path(A)),
        json!({ "status": { "conditions": ready() } }),
    )
    .await;
}

pub(crate) async fn machine_starts_midway(name: String) {
    let (scene, _controller) = Scene::halted_after_the_taint(name, Cloud::Gce).await;
    scene.set_power(A, Power::Starting);
    // Kubernetes' own collector would delete the pod of a Node that is not Ready.
    look_ready(&scene).await;
    delete(&scene.pod_path()).await;
    assert!(scene.event(A, "InstanceNotOff").await.ends_with("is starting."));
    sleep(A_WHILE * 3).await;
    assert!(scene.events(A, "PodDeleted").await.is_empty() && scene.moved_at().is_none());
    scene.set_power(A, Power::Stopped);
    scene.expect_moved().await;
}

pub(crate) async fn leader_killed(name: String) {
    let (scene, leader) = Scene::halted_after_the_taint(name, Cloud::Aws).await;
    let standby = scene.controller(ENFORCE).await;
    sleep(A_WHILE).await;
    assert_eq!(standby.metric("leader").await, 0.0);
    drop(leader);

    // Kubernetes' own collector leaves the pods of a Ready Node, so the rest is the standby's work.
    look_ready(&scene).await;
    delete(&scene.pod_path()).await;
    standby.until_leading().await;
    scene.expect_moved().await;
    assert!(standby.log().contains("PodDeleted"));
    scene.boot(A).await;
    scene.event(A, "ReturnedToService").await;
    assert!(!scene.has_taint(A, TAINT).await);
    assert_eq!(scene.events(A, "TakenOutOfService").await.len(), 1);
}

/// As Azure's cloud controller does to a Ready Node.
pub(crate) async fn taint_stripped(name: String) {
    let (scene, _controller) = Scene::halted_after_the_taint(name, Cloud::Azure).await;
    scene.set_power(A, Power::Starting);
    look_ready(&scene).await;
    scene.event(A, "InstanceNotOff").await;
    patch(&scene.node_path(A), json!({ "spec": { "taints": null } })).await;
    scene.set_power(A, Power::Stopped);
    until("the taint is back", async || scene.has_taint(A, TAINT).await).await;
    let node = scene.node(A).await;
    let is_ready = |found: &Value| found["type"] == "Ready" && found["status"] == "True";
    assert!(!items(&node["status"]["conditions"]).iter().any(is_ready), "{node}");
}

pub(crate) async fn no_delete_pods(name: String) {
    let scene = Scene::new(name, Cloud::Vsphere).await;
    let controller = scene.controller(&["--enforce", "--no-delete-pods"]).await;
    scene.power_off(A);
    scene.until_moved().await;
    assert!(controller.log().contains("MarkedNotReady") || scene.has_taint(A, UNREACHABLE).await);
    assert!(!controller.log().contains("PodDeleted"));
}

/// The machine goes off while the controller cannot see the cluster. That time must not count.
pub(crate) async fn api_server_lost(name: String, how: State) {
    const STALL_AFTER: Duration = Duration::from_secs(12);
    let scene = Scene::new(name, Cloud::Aws).await;
    let link = Link::open(&scene.dir).await;
    let controller = scene.controller_with(&link.kubeconfig, ENFORCE).await;
    controller.until_leading().await;
    link.set(how);
    scene.power_off(A);
    until("the controller gives up the lead", async || controller.metric("leader").await == 0.0)
        .await;
    sleep(STALL_AFTER).await;
    if how == State::Cut {
        assert!(controller.fetch("/readyz").await.starts_with("HTTP/1.1 503"));
        assert_eq!(controller.metric("nodes{state=\"stalled\"}").await, 0.0);
    }

    let mended = Instant::now();
    link.set(State::Open);
    until("the Node is out", async || scene.has_taint(A, TAINT).await).await;
    assert!(mended.elapsed() >= STALL_AFTER, "it acted after {:?}", mended.elapsed());
    scene.expect_moved().await;
}

async fn until_kubernetes_notices(scene: &Scene) {
    until("the Node is unreachable", async || scene.has_taint(A, UNREACHABLE).await).await;
}

pub(crate) async fn report_only(name: String) {
    let scene = Scene::new(name, Cloud::OpenStack).await;
    let controller = scene.controller(&[]).await;
    scene.power_off(A);
    assert!(scene.event(A, "WouldFailOver").await.ends_with("is stopped."));
    until_kubernetes_notices(&scene).await;
    scene.expect_untouched().await;
    assert!(scene.node(B).await["metadata"]["annotations"][IDENTITY].is_null());
    // A failed request starts the count of silence again, and with it the Event.
    let told = scene.events(A, "WouldFailOver").await.len();
    assert!(told as f64 <= 1.0 + controller.metric("errors_total").await, "{told} Events");

    let why = scene.why();
    let taint =
        format!("kubectl taint node {} {TAINT}=nodeshutdown:NoExecute", scene.machines[A].node);
    assert!(why["cause"] == "node_off" && why["next_command"] == taint, "{why}");
    let admin = format!("--kubeconfig={}", PLANE.admin.display());
    let text =
        scene.cli().run(&["why", "pod/db-0", "-n", &scene.name, &admin, "--context=kube-lab"]);
    let text = text.expect_status(0).stdout;
    let pasted = taint.replace("kubectl", "--context=kube-lab");
    assert!(text.contains(&admin) && text.contains(&pasted), "{text}");

    assert!(controller.fetch("/healthz").await.starts_with("HTTP/1.1 200"));
    assert_eq!(controller.terminate(), Some(0));
    let lease = get(&format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases/diskmoor-failover",
        scene.name
    ))
    .await;
    assert!(lease["spec"].is_object() && lease["spec"]["holderIdentity"].is_null(), "{lease}");
}

pub(crate) async fn skipped_nodes(name: String) {
    let scene = Scene::empty(name, Cloud::Aws, 4, RENEW_EVERY).await;
    scene.run_pod(json!([])).await;
    let reasons = [
        (json!({ "annotations": { MANAGED: null } }), "its own attaching"),
        (json!({ "annotations": { "diskmoor.io/skip-failover": "true" } }), "skip-failover"),
        (json!({ "annotations": { RECORD: "{\"version\":2}" } }), "cannot read"),
    ];
    for (machine, (metadata, _)) in reasons.iter().enumerate() {
        patch(&scene.node_path(machine), json!({ "metadata": metadata })).await;
    }
    patch(&scene.node_path(3), json!({ "metadata": { "labels": { "scene": null } } })).await;
    let _controller = scene.controller(&["--enforce", "--max-nodes-out", "100%"]).await;
    (0..4).for_each(|machine| scene.power_off(machine));
    for (machine, (_, reason)) in reasons.iter().enumerate() {
        assert!(scene.event(machine, "FailoverSkipped").await.contains(reason));
    }
    sleep(A_WHILE).await;
    for machine in 0..4 {
        assert!(!scene.has_taint(machine, TAINT).await);
    }
    assert_eq!(scene.sim.counts().total(), 0);
    assert_eq!(scene.why()["cause"], "node_attaches_itself");
}

pub(crate) async fn bad_input(_: String) {
    let cli = Diskmoor::find().env("KUBECONFIG", &PLANE.admin);
    let message = |args: &[&str]| cli.error(args)["message"].to_string();
    assert!(message(&["why", "nobody"]).contains("no pod nobody in namespace default"));
    assert!(message(&["why", "../nodes"]).contains("not a Kubernetes name"));

    let broken = path_from("DISKMOOR_KUBE_LAB").join("broken.kubeconfig");
    std::fs::write(&broken, "users: [{token: hunter2").expect("the lab's folder is writable");
    let refusal = message(&["failover", "--kubeconfig", &broken.to_string_lossy()]);
    assert!(
        refusal.contains("not a valid kubeconfig") && !refusal.contains("hunter2"),
        "{refusal}"
    );

    cli.run(&["failover", "--max-nodes-out", "0"]).expect_status(2);
    cli.run(&["failover", "-l", "a b"]).expect_status(2);
    assert!(
        cli.run(&["failover", "-l", "no-such-label"])
            .expect_status(2)
            .stderr
            .contains("--provider")
    );
}
