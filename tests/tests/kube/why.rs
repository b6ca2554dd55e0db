//! `diskmoor why`.

use diskmoor_sim::Cloud;
use diskmoor_tests::Diskmoor;
use serde_json::json;

use crate::{
    plane::{NODE_LEASES, PLANE, create, patch},
    scene::{A, A_WHILE, Scene, node_object, provider_id, register},
};

/// The command that `why` prints works when it is pasted.
pub(crate) async fn stranger_holds_the_disk(name: String) {
    let scene = Scene::new(name, Cloud::Gce).await;
    let (disk, stranger) = (&scene.attacher.disk, scene.sim.add_instance());
    scene.sim.detach(&scene.machines[A].instance, disk).expect("the detach works");
    scene.sim.attach(&stranger, disk).expect("the disk is free");
    let why = scene.why();
    assert_eq!(why["cause"], "cloud_disagrees", "{why}");
    let command = why["next_command"].as_str().expect("a command");
    let words: Vec<_> = command.split(' ').map(|word| word.trim_matches('\'')).collect();
    assert!(words.contains(&scene.sim.endpoint()) && words.contains(&"--token-file"), "{command}");
    assert_eq!(Diskmoor::find().json(&words[1..])["holders"][0]["instance"], stranger);

    scene.sim.detach(&stranger, disk).expect("the detach works");
    // Every scene's simulator numbers its instances alike, and no other scene has this many.
    let [.., instance] = std::array::from_fn::<_, 40, _>(|_| scene.sim.add_instance());
    let node = format!("{}-holder", scene.name);
    register(node_object(&scene.name, &node, &provider_id(Cloud::Gce, &instance))).await;
    scene.sim.attach(&instance, disk).expect("the disk is free");
    let explanation = scene.why()["explanation"].to_string();
    assert!(explanation.contains(&format!("on Node {node},")), "{explanation}");
}

/// The cloud has no disk of that name, which means something only for its own driver's volume.
pub(crate) async fn another_drivers_volume(name: String) {
    let scene = Scene::new(name.clone(), Cloud::Gce).await;
    let core = format!("/api/v1/namespaces/{name}");
    let mut volumes = Vec::new();
    for (claim, driver) in [("longhorn", "driver.longhorn.io"), ("pd", "pd.csi.storage.gke.io")] {
        let (volume, size) = (format!("{name}-{claim}"), json!({ "storage": "1Gi" }));
        let csi = json!({ "driver": driver, "volumeHandle": "pvc-0a1b2c3d" });
        let spec = json!({ "capacity": size, "accessModes": ["ReadWriteOnce"], "csi": csi });
        create(
            "/api/v1/persistentvolumes",
            json!({ "metadata": { "name": volume }, "spec": spec }),
        )
        .await;
        let spec = json!({ "volumeName": volume, "accessModes": ["ReadWriteOnce"], "resources": { "requests": size } });
        let object = json!({ "metadata": { "name": claim }, "spec": spec });
        create(&format!("{core}/persistentvolumeclaims"), object).await;
        volumes.push(json!({ "name": claim, "persistentVolumeClaim": { "claimName": claim } }));
    }
    let containers = json!([{ "name": "app", "image": "app" }]);
    let spec =
        json!({ "nodeName": scene.machines[A].node, "containers": containers, "volumes": volumes });
    create(&format!("{core}/pods"), json!({ "metadata": { "name": "app" }, "spec": spec })).await;
    let found = scene.cli().env("KUBECONFIG", &PLANE.admin).json(&["why", "app", "-n", &name]);
    let causes = [0, 1].map(|volume| found["volumes"][volume]["cause"].clone());
    assert_eq!(causes, ["attaching", "disk_gone"], "{found}");
}

pub(crate) async fn fresh_hang(name: String) {
    let scene = Scene::new(name, Cloud::Aws).await;
    scene.silence(A);
    tokio::time::sleep(A_WHILE).await;
    let then = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(24);
    let lease = format!("{NODE_LEASES}/{}", scene.machines[A].node);
    patch(&lease, json!({ "spec": { "renewTime": format!("{then:.6}") } })).await;
    let why = scene.why();
    let explanation = why["explanation"].to_string();
    assert!(
        why["cause"] == "node_may_write" && explanation.contains("not renewed its Lease"),
        "{why}"
    );
    assert!(!explanation.contains(&scene.machines[A].instance), "{why}");
}
