//! The controller knows which machine each Node is, and leaves a Node alone when in doubt.

use diskmoor_sim::{
    Cloud, Power,
    unstable::{Attrs, InstanceSpec},
};
use serde_json::{Value, json};

use crate::{
    controller::Controller,
    plane::{patch, until},
    scene::{A, B, ENFORCE, IDENTITY, RECORD, RENEW_EVERY, Scene, TAINT, provider_id},
};

const CSI_NODE_IDS: &str = "csi.volume.kubernetes.io/nodeid";
/// An instance of another account, which the simulator has never heard of.
const UNSEEN: &str = "aws:///us-east-1a/i-0ffffffffffffffff";

/// [`A`]'s kubelet pauses until the controller has asked the cloud twice, and nothing is done.
async fn survives_a_pause(scene: &Scene, controller: &Controller) {
    let before = controller.metric("cloud_checks_total").await;
    scene.silence(A);
    until("the cloud was asked twice", async || {
        controller.metric("cloud_checks_total").await >= before + 2.0
    })
    .await;
    assert!(!scene.has_taint(A, TAINT).await && scene.pod_is_on(A).await);
    assert!(scene.events(A, "TakenOutOfService").await.is_empty() && scene.moved_at().is_none());
}

/// A new VM takes over the Node and its disk. The old providerID stays.
fn replace_machine(scene: &Scene, delete_the_old: bool) -> String {
    let (old, new) = (&scene.machines[A].instance, scene.sim.add_instance());
    scene.sim.detach(old, &scene.attacher.disk).expect("the detach works");
    scene.sim.attach(&new, &scene.attacher.disk).expect("the disk is free");
    if delete_the_old {
        scene.sim.delete_instance(old).expect("the instance exists");
    } else {
        scene.set_power(A, Power::Stopped);
    }
    new
}

async fn stored(scene: &Scene, machine: usize) -> Value {
    let node = scene.node(machine).await;
    let text = node["metadata"]["annotations"][IDENTITY].as_str().unwrap_or("null");
    serde_json::from_str(text).expect("JSON")
}

/// Only the Lease shows it. The warning comes before the pause, and outlives the controller.
pub(crate) async fn stale_provider_id(name: String, delete_the_old: bool) {
    let scene = Scene::new(name, Cloud::Aws).await;
    let controller = scene.controller(ENFORCE).await;
    replace_machine(&scene, delete_the_old);
    assert!(scene.event(A, "InstanceMismatch").await.contains("kept renewing its Lease"));
    controller.until_metric("unprotected_nodes{reason=\"instance_mismatch\"}", 1).await;
    until("the mismatch is stored", async || stored(&scene, A).await["mismatch"].is_object()).await;
    // With the disk free, the annotation is all that the next controller has to go by.
    let holder = scene.sim.holders(&scene.attacher.disk).expect("the disk exists").remove(0);
    scene.sim.detach(&holder, &scene.attacher.disk).expect("the detach works");
    scene.silence(A);
    assert_eq!(controller.terminate(), Some(0));
    survives_a_pause(&scene, &scene.controller(ENFORCE).await).await;
    until("the hang shows", async || scene.why()["cause"] == "node_may_write").await;
    assert!(scene.why()["next_command"].is_null());
}

/// The pause comes at once, before any round could have noticed.
pub(crate) async fn replaced_between_rounds(name: String) {
    let scene = Scene::new(name, Cloud::Gce).await;
    let controller = scene.controller(ENFORCE).await;
    scene.silence(A);
    let new = replace_machine(&scene, false);
    survives_a_pause(&scene, &controller).await;
    assert!(scene.event(A, "InstanceMismatch").await.contains(&new));
}

pub(crate) async fn system_uuid_changes(name: String) {
    let scene = Scene::new(name, Cloud::OpenStack).await;
    let report = async |uuid: &str| {
        let status = json!({ "status": { "nodeInfo": { "systemUUID": uuid } } });
        patch(&format!("{}/status", scene.node_path(A)), status).await;
    };
    report("first").await;
    let controller = scene.controller(ENFORCE).await;
    scene.power_off(A);
    report("second").await;
    survives_a_pause(&scene, &controller).await;
    assert!(scene.event(A, "InstanceMismatch").await.contains("systemUUID"));

    // A later answer that agrees clears it.
    scene.set_power(A, Power::Running);
    scene.machines[A].alive.send_replace(true);
    scene.event(A, "InstanceConfirmed").await;
    scene.power_off(A);
    scene.expect_moved().await;
}

pub(crate) async fn csi_node_id_disagrees(name: String) {
    let scene = Scene::new(name, Cloud::Vsphere).await;
    let other = scene.sim.add_instance();
    let ids = json!({ "csi.vsphere.vmware.com": other }).to_string();
    scene.annotate(A, CSI_NODE_IDS, &ids).await;
    let controller = scene.controller(ENFORCE).await;
    assert!(scene.event(A, "InstanceMismatch").await.contains(&other));
    scene.power_off(A);
    survives_a_pause(&scene, &controller).await;
}

async fn in_another_account(name: String) -> Scene {
    let id = |machine, instance: &str| match machine {
        A => UNSEEN.to_owned(),
        _ => provider_id(Cloud::Aws, instance),
    };
    Scene::with_ids(name, Cloud::Aws, 2, RENEW_EVERY, id).await
}

pub(crate) async fn other_account(name: String) {
    let scene = in_another_account(name).await;
    scene.run_pod(json!([])).await;
    let controller = scene.controller(&["--enforce", "--pin-account", "123456789012"]).await;
    assert!(controller.log().contains("protecting 1 of 2 Nodes"));
    assert!(scene.event(A, "InstanceNotFound").await.contains("account"));
    survives_a_pause(&scene, &controller).await;
}

/// The first release tainted such a Node, and left it so for good.
pub(crate) async fn released_annotation(name: String) {
    let scene = in_another_account(name).await;
    let at = "2026-01-02T03:04:05Z";
    let record = format!(r#"{{"version":1,"owner":"a/b","taintedAt":"{at}","evidence":"e"}}"#);
    let taint =
        json!({ "key": TAINT, "value": "nodeshutdown", "effect": "NoExecute", "timeAdded": at });
    for machine in [A, B] {
        let (metadata, spec) =
            (json!({ "annotations": { RECORD: record } }), json!({ "taints": [taint] }));
        patch(&scene.node_path(machine), json!({ "metadata": metadata, "spec": spec })).await;
    }
    let _controller = scene.controller(ENFORCE).await;
    scene.event(A, "StandInHandedOver").await;
    scene.event(B, "ReturnedToService").await;
    assert!(!scene.has_taint(A, TAINT).await && !scene.has_taint(B, TAINT).await);
}

/// The machine is deleted while no controller runs.
pub(crate) async fn gone_after_a_restart(name: String) {
    let scene = Scene::new(name, Cloud::OpenStack).await;
    let controller = scene.controller(ENFORCE).await;
    until("the instance is stored", async || stored(&scene, A).await["version"] == 1).await;
    drop(controller);
    scene.destroy(A);
    let _controller = scene.controller(ENFORCE).await;
    scene.expect_moved().await;
}

/// No flag names the cloud, and no providerID shows it.
pub(crate) async fn rke2(name: String) {
    let scene =
        Scene::with_ids(name, Cloud::OpenStack, 3, RENEW_EVERY, |machine, _| match machine {
            B => String::new(),
            _ => format!("rke2://node-{machine}"),
        })
        .await;
    let ids = json!({ "cinder.csi.openstack.org": scene.machines[A].instance, "driver.longhorn.io": scene.machines[A].node });
    scene.annotate(A, CSI_NODE_IDS, &ids.to_string()).await;
    scene.annotate(B, "diskmoor.io/instance-id", &scene.machines[B].instance).await;
    scene.run_pod(json!([])).await;
    let controller = scene.controller(&["--enforce", "--max-nodes-out", "100%"]).await;
    assert!(controller.log().contains("protecting 2 of 3 Nodes"));
    assert!(scene.event(2, "FailoverSkipped").await.contains("diskmoor.io/instance-id"));
    scene.annotate(2, "diskmoor.io/instance-id", "banana").await;
    until("the bad annotation is named", async || {
        scene.events(2, "FailoverSkipped").await.concat().contains("banana")
    })
    .await;
    assert_eq!(scene.why()["cause"], "not_stuck");
    scene.power_off(A);
    scene.expect_moved().await;
    scene.power_off(B);
    scene.event(B, "TakenOutOfService").await;
}

/// On Azure the CSI node ID is the Node's name, which leads to no VM once that is deleted.
pub(crate) async fn rke2_on_azure(name: String) {
    let scene = Scene::with_ids(name, Cloud::Azure, 2, RENEW_EVERY, |_, _| "rke2://a".into()).await;
    let node = &scene.machines[A].node;
    let spec =
        InstanceSpec { attrs: Attrs::default().with("name", node), ..InstanceSpec::default() };
    let vm = scene.sim.with(|stage| stage.add_instance(&spec));
    scene.annotate(A, CSI_NODE_IDS, &json!({ "disk.csi.azure.com": node }).to_string()).await;
    let _controller = scene.controller(ENFORCE).await;
    scene.silence(A);
    scene.sim.delete_instance(&vm).expect("the instance exists");
    assert!(scene.event(A, "TakenOutOfService").await.ends_with("is gone."));
}

pub(crate) async fn foreign_node(name: String) {
    let scene =
        Scene::with_ids(name, Cloud::Azure, 3, RENEW_EVERY, |machine, instance| match machine {
            2 => UNSEEN.to_owned(),
            _ => provider_id(Cloud::Azure, instance),
        })
        .await;
    scene.run_pod(json!([])).await;
    let controller = scene.controller(ENFORCE).await;
    let named = format!("not protecting {}", scene.machines[2].node);
    until("the Node is named", async || controller.log().contains(&named)).await;
    assert!(controller.log().contains("protecting 2 of 3 Nodes"));
    scene.power_off(A);
    scene.expect_moved().await;
}
