//! `audit`, `doctor`, Kubernetes objects in place of IDs, and failover over several scopes.
//!
//! All scenes share one cluster, and their simulators number things alike. So each check here picks
//! its own scene's volumes and Nodes out of the answer.

use std::{fs, time::Duration};

use diskmoor_sim::{Cloud, Fault, FaultKind, Simulator};
use diskmoor_tests::Diskmoor;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::{
    plane::{PLANE, create, delete, patch, until, write_kubeconfig},
    scene::{A, B, ENFORCE, IDENTITY, RENEW_EVERY, Scene, node_object, register},
};

fn admin(scene: &Scene) -> Diskmoor {
    scene.cli().env("KUBECONFIG", &PLANE.admin)
}

/// A scene on AWS whose instances and disk no other scene's simulator has.
async fn apart(name: String, offset: u64) -> Scene {
    let scene = Scene::empty_from(name, Cloud::Aws, offset).await;
    scene.run_pod(json!([])).await;
    scene
}

async fn add_volume(name: &str, disk: &str) {
    let csi = json!({ "driver": "ebs.csi.aws.com", "volumeHandle": disk });
    let spec =
        json!({ "capacity": { "storage": "1Gi" }, "accessModes": ["ReadWriteOnce"], "csi": csi });
    create("/api/v1/persistentvolumes", json!({ "metadata": { "name": name }, "spec": spec }))
        .await;
}

/// The findings about this scene's volumes. Other scenes' Nodes may be unreadable, which fails the
/// command and leaves its answer whole.
fn findings(cli: &Diskmoor, scene: &str, flags: &[&str]) -> Vec<Value> {
    let answer = cli.run(&[&["audit", "--json", "--provider", "aws"], flags].concat()).json();
    let all = answer["findings"].as_array().unwrap_or_else(|| panic!("{answer}")).iter();
    let is_ours = |it: &&Value| {
        it["volume"].as_str().is_some_and(|name| name.split('.').next() == Some(scene))
    };
    all.filter(is_ours).cloned().collect()
}

fn causes(scene: &Scene, flags: &[&str]) -> Vec<Value> {
    let found = findings(&admin(scene), &scene.name, &[&["--confirm-after", "0"], flags].concat());
    found.into_iter().map(|mut it| it["cause"].take()).collect()
}

pub(crate) async fn audit(name: String) {
    let scene = apart(name.clone(), 10_000).await;
    let (sim, disk) = (&scene.sim, &scene.attacher.disk);
    let (a, b) = (&scene.machines[A].instance, &scene.machines[B].instance);
    let boot = sim.with(|stage| stage.world.instance(b).expect("it exists").links[0].disk.clone());
    add_volume(&format!("{name}.boot"), &boot).await;
    sim.attach(b, &sim.add_disk()).expect("someone else's disk is free");
    assert_eq!(causes(&scene, &[]), [Value::Null; 0]);

    let stray = sim.add_disk();
    add_volume(&format!("{name}.stray"), &stray).await;
    sim.attach(b, &stray).expect("the disk is free");
    sim.detach(a, disk).expect("the detach works");
    assert_eq!(causes(&scene, &[]), ["not_attached", "no_volume_attachment"]);

    // What is put right between the two looks is no finding.
    let (cli, before) = (admin(&scene), sim.counts().reads);
    let auditing = spawn_blocking(move || findings(&cli, &name, &["--confirm-after", "20s"]));
    until("the first look", async || sim.counts().reads > before).await;
    tokio::time::sleep(Duration::from_secs(12)).await;
    sim.attach(a, disk).expect("the disk is free");
    scene.power_off(B);
    let found = auditing.await.expect("the audit ends");
    let [stray_finding] = &found[..] else { panic!("{found:?}") };
    assert_eq!(stray_finding["node"], scene.machines[B].node);
    assert_eq!(sim.counts().writes, 0);
    let command = stray_finding["next_command"].as_str().expect("a command");
    scene.cli().json(&command.split(' ').skip(1).collect::<Vec<_>>());
    assert!(sim.holders(&stray).expect("it exists").is_empty(), "{command}");

    scene.power_off(A);
    assert_eq!(causes(&scene, &[]), ["node_off"]);
    admin(&scene)
        .run(&["audit", "--provider=aws", "--confirm-after=0", "--fail-on-findings"])
        .expect_status(1);
}

pub(crate) async fn audit_of_a_stuck_detach(name: String) {
    let scene = apart(name, 20_000).await;
    scene.attacher.may_detach.send_replace(false);
    let path = format!("{}/status", scene.node_path(A));
    patch(&path, json!({ "status": { "volumesInUse": null } })).await;
    delete(&format!("{}?gracePeriodSeconds=0", scene.pod_path())).await;
    let stuck =
        || findings(&admin(&scene), &scene.name, &["--confirm-after=0", "--stuck-after=1s"]);
    until("the detach counts as stuck", async || !stuck().is_empty()).await;
    let found = stuck();
    assert_eq!(found[0]["cause"], "detach_stuck", "{found:?}");
    assert_eq!(found[0]["pods"], json!([format!("{}/db-0", scene.name)]));
    assert_eq!(causes(&scene, &[]), [Value::Null; 0]);
}

pub(crate) async fn names_and_why(name: String) {
    let scene = apart(name.clone(), 30_000).await;
    let cli = admin(&scene).flag("--provider", "aws");
    let (node, volume) = (format!("node/{}", scene.machines[A].node), format!("pv/{name}"));
    let claim = format!("pvc/{name}/data-db-0");
    let answer = cli.json(&["attached", &node, &volume, &claim, "pvc/data-db-0", "-n", &name]);
    assert_eq!(answer["attached"], json!({ &volume: true, &claim: true, "pvc/data-db-0": true }));
    assert_eq!(admin(&scene).json(&["power", &node])["power"], "running");
    for missing in [
        ["exists", "node/nobody"],
        ["disk", "pv/nothing"],
        ["why", "node/nobody"],
        ["why", "pvc/nothing"],
    ] {
        assert_eq!(cli.error(&missing)["kind"], "invalid_input");
    }
    cli.run(&["power", &volume]).expect_status(2);

    add_volume(&format!("{name}.foreign"), "vol-00000000000000000").await;
    assert_eq!(cli.error(&["disk", &format!("pv/{name}.foreign")])["kind"], "invalid_input");
    let other = json!({ "ebs.csi.aws.com": scene.machines[A].instance }).to_string();
    scene.annotate(B, "csi.volume.kubernetes.io/nodeid", &other).await;
    let refusal = cli.error(&["stop", &format!("node/{}", scene.machines[B].node)]);
    assert!(refusal["message"].to_string().contains("another machine"), "{refusal}");

    let idle = scene.sim.add_disk();
    add_volume(&format!("{name}.idle"), &idle).await;
    let cause = |subject: &str| cli.json(&["why", subject])["volumes"][0]["cause"].take();
    assert_eq!(cause(&format!("pv/{name}.idle")), "not_stuck");
    scene.sim.attach(&scene.machines[B].instance, &idle).expect("the disk is free");
    assert_eq!(cause(&format!("pv/{name}.idle")), "cloud_disagrees");
    assert_eq!([&node, &volume, &claim].map(|it| cause(it)), ["not_stuck"; 3]);
    scene.power_off(A);
    until("the Node counts as off", async || cause(&node) == "node_off").await;
    assert_eq!([&volume, &claim].map(|it| cause(it)), ["node_off"; 2]);
}

pub(crate) async fn doctor(name: String) {
    let scene = apart(name.clone(), 40_000).await;
    register(node_object(&name, &format!("{name}-lost"), "k3s://lost")).await;
    let nobody = scene.dir.join("nobody.kubeconfig");
    write_kubeconfig(&nobody, &name, "default");
    for (kubeconfig, rbac) in [(&PLANE.account, "passed"), (&nobody, "failed")] {
        let cli = scene.cli().env("KUBECONFIG", kubeconfig);
        let report =
            cli.run(&["doctor", "--json", "--provider=aws", "-n", &name]).expect_status(1).json();
        let check = |name: &str| {
            let mut checks = report["checks"].as_array().expect("checks").iter();
            checks.find(|it| it["name"] == name).cloned().unwrap_or_default()
        };
        assert_eq!(check("rbac_enforce")["outcome"], rbac, "{}", check("rbac_enforce"));
        assert_eq!(check("nodes")["outcome"], rbac, "{}", check("nodes"));
        assert!(check(&format!("node/{}", scene.machines[A].node)).is_null());
        let cure = check(&format!("node/{name}-lost"))["advice"].to_string();
        assert_eq!(cure.contains("diskmoor.io/instance-id"), rbac == "passed", "{cure}");
    }
}

pub(crate) async fn failover_with_a_scope_down(name: String) {
    let scene = Scene::empty(name.clone(), Cloud::Aws, 2, RENEW_EVERY).await;
    scene.run_pod(json!([])).await;
    let down = Simulator::builder(Cloud::Aws).start().await.expect("the simulator starts");
    down.inject(&Fault::new(FaultKind::Stall));
    let (path, endpoint) = (scene.dir.join("scopes.yaml"), down.endpoint());
    let text = format!(
        "version: 1\nscopes:\n\
         - {{ name: down, provider: aws, region: us-east-1, endpoint: '{endpoint}' }}\n\
         - {{ name: nova, provider: openstack, config: clouds.yaml }}\n\
         - {{ name: ours, provider: aws, region: us-east-1 }}\n"
    );
    let auth = json!({ "auth_url": endpoint, "username": "a", "password": "b", "project_id": "c" });
    let clouds = json!({ "clouds": { "down": { "auth": auth } } }).to_string();
    fs::write(scene.dir.join("clouds.yaml"), clouds).expect("the folder is writable");
    fs::write(&path, text).expect("the folder is writable");
    let cli = scene.cli().flag("--scopes", path);
    let controller = scene.start(cli, &format!("scene={name}"), &PLANE.account, ENFORCE).await;
    let stored = async || scene.node(A).await["metadata"]["annotations"][IDENTITY].to_string();
    until("the account is on record", async || stored().await.contains("us-east-1")).await;
    scene.destroy(A);
    scene.expect_moved().await;
    assert!(controller.fetch("/metrics").await.contains(r#"provider="aws",scope="ours""#));
}
