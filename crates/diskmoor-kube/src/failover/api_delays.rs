//! The controller against an API server that is slow in one chosen place.
//!
//! It has one silent Node that is already out of service, with one evicted pod.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use diskmoor_contract::memory::MemoryCloud;
use diskmoor_core::{InstanceId, PowerState};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use wiremock::{
    Mock, MockServer, Request, Respond, ResponseTemplate,
    matchers::{any, method, path, query_param},
};

use crate::{Cluster, Failover, FailoverOptions, Inquiry};

const NODE: &str = "/api/v1/nodes/a";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const POD: &str = "/api/v1/namespaces/shop/pods/db-0";
const EVENTS: &str = "/api/v1/namespaces/default/events";
const NEVER: Duration = Duration::from_secs(3600);

fn ok(body: Value) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(body)
}

fn node() -> Value {
    let record = json!({ "version": 1, "owner": "a/b", "taintedAt": "then", "evidence": "" });
    let annotations = json!({
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        "diskmoor.io/failover": record.to_string(),
    });
    let taint = json!({ "key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute", "timeAdded": "then" });
    json!({
        "metadata": { "name": "a", "annotations": annotations },
        "spec": { "providerID": "vm", "taints": [taint] },
        "status": { "conditions": [{ "type": "Ready", "status": "True" }] },
    })
}

fn lease() -> Value {
    json!({ "metadata": { "name": "a" }, "spec": { "renewTime": "then" } })
}

struct Stage {
    api: MockServer,
    cloud: MemoryCloud,
    machine: InstanceId,
}

impl Stage {
    async fn new() -> Self {
        let (api, cloud) = (MockServer::start().await, MemoryCloud::default());
        let machine = cloud.add_instance("vm");
        cloud.set_power(&machine, PowerState::Stopped).expect("it exists");
        let evicted = json!({ "type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager" });
        let pod = json!({
            "metadata": { "namespace": "shop", "name": "db-0", "uid": "first", "deletionTimestamp": "then" },
            "status": { "conditions": [evicted] },
        });
        let list = |items| json!({ "metadata": { "resourceVersion": "1" }, "items": items });
        let watches = Mock::given(query_param("watch", "true"));
        watches.respond_with(ok(json!({})).set_delay(NEVER)).mount(&api).await;
        for (at, body) in [
            (NODE, node()),
            (&format!("{LEASES}/a"), lease()),
            ("/api/v1/nodes", list(vec![node()])),
            (LEASES, list(vec![lease()])),
            ("/api/v1/pods", list(vec![pod])),
            ("/apis/storage.k8s.io/v1/volumeattachments", list(vec![])),
        ] {
            Mock::given(path(at)).respond_with(ok(body)).mount(&api).await;
        }
        // Every write succeeds, and the leader's Lease is always vacant.
        let vacant = json!({ "metadata": { "name": "diskmoor-failover" } });
        Mock::given(any()).respond_with(ok(vacant)).mount(&api).await;
        Self { api, cloud, machine }
    }

    async fn answer(&self, verb: &str, at: &str, with: impl Respond + 'static) {
        let request = Mock::given(method(verb)).and(path(at));
        request.respond_with(with).with_priority(1).mount(&self.api).await;
    }

    /// The bodies of the requests to `at`.
    async fn sent(&self, at: &str) -> Vec<Value> {
        let requests = self.api.received_requests().await.expect("they are recorded");
        let requests = requests.iter().filter(|request| request.url.path() == at);
        requests.filter_map(|request| request.body_json().ok()).collect()
    }

    async fn run_until(&self, done: impl AsyncFn() -> bool) {
        let config = json!({
            "current-context": "c",
            "contexts": [{ "name": "c", "context": { "cluster": "c" } }],
            "clusters": [{ "name": "c", "cluster": { "server": self.api.uri() } }],
        });
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        std::fs::write(&file, config.to_string()).expect("it is writable");
        let cluster = Cluster::from_kubeconfig(&file, None).await.expect("a cluster");
        let mut options = FailoverOptions::default();
        (options.enforce, options.stall_after) = (true, Duration::from_secs(1));
        let failover = Failover::new(cluster, Arc::new(self.cloud.provider()), options);

        let stop = CancellationToken::new();
        let running = tokio::spawn(failover.expect("valid").run(stop.clone().cancelled_owned()));
        let waiting = async {
            while !done().await {
                sleep(Duration::from_millis(100)).await;
            }
        };
        timeout(Duration::from_secs(120), waiting).await.expect("it happens");
        stop.cancel();
        running.await.expect("no panic").expect("a clean stop");
    }
}

/// Callers spawn these futures, so this must compile.
fn _an_inquiry_can_be_spawned(cluster: Cluster) {
    tokio::spawn(async move {
        let _ = cluster.cloud_hints(&Default::default()).await;
        Some(Inquiry::read(&cluster, "", "").await.ok()?.diagnose(None).await)
    });
}

#[tokio::test]
async fn pods_are_not_deleted_on_an_answer_that_grew_old() {
    let stage = Stage::new().await;
    // The Lease is read just before the cloud is asked, and the Node again just after.
    let asked = Arc::new(AtomicBool::new(false));
    let (asking, cloud, machine) = (asked.clone(), stage.cloud.clone(), stage.machine.clone());
    let note_the_question = move |_: &Request| {
        asking.store(true, Ordering::SeqCst);
        ok(lease())
    };
    let start_meanwhile = move |_: &Request| {
        if !asked.load(Ordering::SeqCst) || !cloud.power(&machine).is_stopped_or_gone() {
            return ok(node());
        }
        cloud.set_power(&machine, PowerState::Running).expect("it exists");
        ok(node()).set_delay(Duration::from_secs(6))
    };
    stage.answer("GET", &format!("{LEASES}/a"), note_the_question).await;
    stage.answer("GET", NODE, start_meanwhile).await;

    stage.run_until(async || !stage.sent(EVENTS).await.is_empty()).await;
    assert_eq!(stage.sent(EVENTS).await[0]["reason"], "InstanceNotOff");
    assert_eq!(stage.sent(POD).await, [Value::Null; 0]);
}

#[tokio::test]
async fn an_event_that_hangs_holds_nothing_up() {
    let stage = Stage::new().await;
    stage.answer("POST", EVENTS, ok(json!({})).set_delay(NEVER)).await;
    // This pod never goes, so it is deleted again. Were Events awaited, 30 s would lie between.
    stage.run_until(async || stage.sent(POD).await.len() >= 6).await;
    let deletion = &stage.sent(POD).await[0];
    assert_eq!(deletion["preconditions"]["uid"], "first");
    assert_eq!(deletion["gracePeriodSeconds"], 0);
}

#[tokio::test]
async fn an_event_that_fails_is_sent_again() {
    let stage = Stage::new().await;
    stage.cloud.set_power(&stage.machine, PowerState::Running).expect("it exists");
    let refusal = json!({ "status": "Failure", "code": 500, "reason": "InternalError" });
    stage.answer("POST", EVENTS, ResponseTemplate::new(500).set_body_json(refusal)).await;
    stage.run_until(async || stage.sent(EVENTS).await.len() >= 2).await;
    let events = stage.sent(EVENTS).await;
    assert_eq!(events[0], events[1]);
}
