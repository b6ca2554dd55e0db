//! A controller that cannot work says so, with the cure.

use diskmoor_sim::{
    Cloud, Fault, FaultKind,
    unstable::{Effect, Rule},
};
use diskmoor_tests::Diskmoor;
use serde_json::json;

use crate::{
    controller::Controller,
    plane::{PLANE, create, kubectl, until, write_kubeconfig},
    scene::{RENEW_EVERY, Scene},
};

async fn expect_warning(controller: &Controller, cause: &str, words: &[&str]) {
    controller.until_metric(&format!("cannot_work{{cause=\"{cause}\"}}"), 1).await;
    let has_all = |line: &str| line.contains("WARN") && words.iter().all(|it| line.contains(it));
    until("the warning is logged", async || controller.log().lines().any(has_all)).await;
    assert!(controller.fetch("/readyz").await.starts_with("HTTP/1.1 200"));
}

/// The login is refused from the start, then accepted, and then refused while the controller runs.
pub(crate) async fn wrong_login(name: String, cloud: Cloud) {
    let scene = Scene::empty(name, cloud, 2, RENEW_EVERY).await;
    let refusal = Rule::new(Effect::BadLogin);
    // vCenter answers the first two requests of a login for anyone.
    let refusal = if cloud == Cloud::Vsphere { refusal.on_call("Login") } else { refusal };
    scene.sim.with(|stage| stage.faults.inject(refusal));
    let controller = scene.controller(&[]).await;
    expect_warning(&controller, "no_protected_node", &["credentials that the cloud accepts"]).await;
    assert!(controller.log().contains("protecting 0 of 2 Nodes"));
    scene.sim.clear_faults();
    controller.until_metric("protected_nodes", 2).await;
    controller.until_metric("cannot_work", 0).await;
    scene.sim.inject(&Fault::new(FaultKind::Deny));
    controller.until_metric("unprotected_nodes{reason=\"cloud_denied\"}", 2).await;
}

pub(crate) async fn wrong_flags(name: String) {
    let scene = Scene::empty(name, Cloud::Aws, 2, RENEW_EVERY).await;
    let controller = scene.controller(&["--pin-account", "210987654321"]).await;
    expect_warning(&controller, "no_protected_node", &["210987654321", "--pin-account"]).await;

    let start = async |cli: Diskmoor, selector: &str, flags: &[&str]| {
        scene.start(cli, selector, &PLANE.account, flags).await
    };
    let ours = format!("scene={}", scene.name);
    let controller = start(scene.cli().env("AWS_REGION", "eu-west-1"), &ours, &[]).await;
    expect_warning(&controller, "no_protected_node", &["eu-west-1", "--pin-region"]).await;
    let controller = start(scene.cli(), "scene=none", &["--provider", "aws"]).await;
    expect_warning(&controller, "no_protected_node", &["--node-selector"]).await;
    let controller = scene.controller(&["--lease-name", "forbidden"]).await;
    expect_warning(&controller, "kubernetes_permission", &["get leases/forbidden", "RBAC"]).await;
    expect_warning(&controller, "election", &["--lease-name"]).await;
}

/// As with another cloud's Nodes under the wrong `--provider`.
pub(crate) async fn no_usable_ids(name: String, id: &'static str) {
    let scene = Scene::with_ids(name, Cloud::Aws, 2, RENEW_EVERY, |n, _| format!("{id}{n}")).await;
    let controller = scene.controller(&["--provider", "aws"]).await;
    expect_warning(&controller, "no_protected_node", &[id, "--provider"]).await;
}

/// The account may watch and lead, and may not act.
pub(crate) async fn missing_permission(name: String) {
    let scene = Scene::empty(name.clone(), Cloud::Gce, 2, RENEW_EVERY).await;
    kubectl(&["create", "serviceaccount", "-n", &name, "reader"]);
    let rules = json!([
        { "apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"] },
        { "apiGroups": ["*"], "resources": ["events", "leases"], "verbs": ["create", "patch"] },
    ]);
    let role = json!({ "metadata": { "name": name }, "rules": rules });
    create("/apis/rbac.authorization.k8s.io/v1/clusterroles", role).await;
    let account = format!("--serviceaccount={name}:reader");
    kubectl(&["create", "clusterrolebinding", &name, "--clusterrole", &name, &account]);
    let kubeconfig = scene.dir.join("reader.kubeconfig");
    write_kubeconfig(&kubeconfig, &name, "reader");

    let controller = scene.controller_with(&kubeconfig, &["--enforce"]).await;
    expect_warning(&controller, "kubernetes_permission", &["patch nodes", "delete pods"]).await;
    drop(controller);
    let reporting = scene.controller_with(&kubeconfig, &[]).await;
    assert!(reporting.log().contains("protecting 2 of 2 Nodes"));
    reporting.until_leading().await;
    assert_eq!(reporting.metric("cannot_work").await, 0.0);
}
