//! `cargo xtask lab kube --bench`: failover beside stock Kubernetes, and the cost of 5,000 Nodes.

use std::time::{Duration, Instant};

use diskmoor_sim::Cloud;
use futures::{StreamExt, future::join_all, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    bounds::api_server_dies_with_the_node,
    plane::delete,
    round,
    scene::{A, B, Scene, node_object, provider_id, register},
};

/// A real kubelet's pace.
const RENEW_EVERY: Duration = Duration::from_secs(10);
const FAILOVERS: u32 = 20;
/// So that one failover is not timed against the work of the others, and all end before stock
/// Kubernetes' six minutes do.
const STAGGER: Duration = Duration::from_secs(12);
const NODES: u32 = 5000;
const STOCK_LIMIT: Duration = Duration::from_secs(420);
const TARGET_SECONDS: f64 = 15.0;
const TARGET_SECONDS_WITHOUT_API_SERVER: f64 = 25.0;
const TARGET_REQUESTS: u64 = 150;
const TARGET_MB: f64 = 150.0;

pub(crate) async fn rounds() {
    let mut most = 0;
    for &cloud in Cloud::ALL {
        most = most.max(round::requests(cloud, NODES).await);
    }
    assert!(most < TARGET_REQUESTS, "a round took {most} requests");
}

pub(crate) async fn run() {
    let (left_alone, forced) = tokio::join!(
        scene("stock-alone".into(), Cloud::Aws),
        scene("stock-forced".into(), Cloud::Aws)
    );
    let stock_start = Instant::now();
    left_alone.power_off(A);
    forced.power_off(A);
    delete(&format!("{}?gracePeriodSeconds=0", forced.pod_path())).await;

    let runs = join_all((0..FAILOVERS).map(failover)).await;
    let mut seconds: Vec<_> = runs.iter().map(|(took, _)| took.as_secs_f64()).collect();
    seconds.sort_by(f64::total_cmp);
    let (median, slowest) = (seconds[seconds.len() / 2], seconds[seconds.len() - 1]);
    let lost = runs.iter().filter(|(_, survived)| !survived).count();
    println!("\npower-off to the new Node's VolumeAttachment, {FAILOVERS} failovers:");
    println!("  fastest {:.1} s, median {median:.1} s, slowest {slowest:.1} s", seconds[0]);
    println!("  replacement pods deleted: {lost}");

    let blind = api_server_dies_with_the_node(&scene("api-dies".into(), Cloud::Aws).await).await;
    println!("power-off to the taint, when the API server in use dies too: {blind:.1} s");

    let memory = peak_memory().await;
    println!("peak resident memory with {NODES} Nodes: {memory:.0} MB");

    while forced.moved_at().is_none() && stock_start.elapsed() < STOCK_LIMIT {
        sleep(Duration::from_secs(1)).await;
    }
    for (what, scene) in [("pod force-deleted at power-off", &forced), ("left alone", &left_alone)]
    {
        match scene.moved_at() {
            Some(at) => println!("stock Kubernetes, {what}: {} s", (at - stock_start).as_secs()),
            None => println!(
                "stock Kubernetes, {what}: not within {} s",
                stock_start.elapsed().as_secs()
            ),
        }
    }
    assert!(slowest <= TARGET_SECONDS && lost == 0 && memory < TARGET_MB, "a target was missed");
    assert!(blind <= TARGET_SECONDS_WITHOUT_API_SERVER, "the taint came late");
}

async fn scene(name: String, cloud: Cloud) -> Scene {
    let scene = Scene::empty(name, cloud, 2, RENEW_EVERY).await;
    scene.run_pod(json!([])).await;
    scene
}

/// How long it took, and whether the replacement pod survived.
async fn failover(run: u32) -> (Duration, bool) {
    sleep(STAGGER * run).await;
    let scene = scene(format!("bench-{run}"), Cloud::ALL[run as usize % Cloud::ALL.len()]).await;
    let controller = scene.controller(&["--enforce"]).await;
    controller.until_leading().await;
    // The runs spread over the renewal period. The first, right after a renewal, is the worst case.
    scene.machines[A].renewed.subscribe().changed().await.expect("the kubelet runs");
    sleep(RENEW_EVERY * run / FAILOVERS).await;
    let start = Instant::now();
    scene.power_off(A);
    scene.until_moved().await;
    (scene.moved_at().expect("it moved") - start, scene.pod_is_on(B).await)
}

/// No Lease is renewed, so the controller also has every Node to ask the cloud about.
async fn peak_memory() -> f64 {
    let scene = Scene::empty("large".into(), Cloud::Aws, 0, RENEW_EVERY).await;
    let image = |n| json!({ "names": [format!("example.com/app-{n}@sha256:{n:064}")], "sizeBytes": 100_000_000 });
    let images: Value = (0..20).map(image).collect();
    let add = |number| {
        let id = provider_id(Cloud::Aws, &scene.sim.add_instance());
        let mut node = node_object("large", &format!("large-{number}"), &id);
        node["status"]["images"] = images.clone();
        register(node)
    };
    stream::iter(0..NODES).for_each_concurrent(32, add).await;
    let controller = scene.controller(&["--enforce", "--provider", "aws"]).await;
    controller.until_stalled(NODES).await;
    controller.until_metric("protected_nodes", NODES).await;
    sleep(Duration::from_secs(20)).await;
    controller.peak_memory()
}
