//! The control plane as its administrator, with `deploy/base` applied.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::LazyLock,
    time::{Duration, Instant},
};

use kube::{Client, Config, config::Kubeconfig};
use serde_json::{Value, json};

pub(crate) const NODES: &str = "/api/v1/nodes";
pub(crate) const NODE_LEASES: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
pub(crate) const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";

/// Short of the six minutes after which Kubernetes would free a volume by itself.
const PATIENCE: Duration = Duration::from_secs(200);

/// First used inside the runtime, which the client needs.
pub(crate) static PLANE: LazyLock<Plane> = LazyLock::new(Plane::connect);

pub(crate) struct Plane {
    pub(crate) client: Client,
    pub(crate) admin: PathBuf,
    /// A kubeconfig for the manifests' service account.
    pub(crate) account: PathBuf,
}

pub(crate) fn path_from(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

pub(crate) fn try_kubectl(args: &[&str]) -> Output {
    let lab = path_from("DISKMOOR_KUBE_LAB");
    let mut command = Command::new(path_from("DISKMOOR_KUBECTL"));
    command.env_clear().env("HOME", &lab).env("KUBECONFIG", lab.join("kubeconfig"));
    command.current_dir(path_from("DISKMOOR_DEPLOY")).args(args).output().expect("kubectl runs")
}

/// Runs kubectl in `deploy/`. A warning, such as Pod Security's, is a failure.
pub(crate) fn kubectl(args: &[&str]) -> String {
    let output = try_kubectl(args);
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && !complaint.contains("Warning"),
        "kubectl {args:?}: {complaint}"
    );
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// Writes a kubeconfig for a service account.
pub(crate) fn write_kubeconfig(path: &Path, namespace: &str, account: &str) {
    let token = kubectl(&["create", "token", "-n", namespace, account]);
    let config = kubectl(&["config", "view", "--raw", "-o", "json"]);
    let mut config: Value = serde_json::from_str(&config).expect("JSON");
    config["users"][0]["user"] = json!({ "token": token });
    fs::write(path, config.to_string()).expect("the lab's folder is writable");
}

impl Plane {
    fn connect() -> Self {
        let lab = path_from("DISKMOOR_KUBE_LAB");
        let (admin, account) = (lab.join("kubeconfig"), lab.join("account.kubeconfig"));
        kubectl(&["apply", "-k", "base"]);
        write_kubeconfig(&account, "diskmoor", "diskmoor-failover");

        let config = Config::try_from(Kubeconfig::read_from(&admin).expect("a kubeconfig"));
        Self {
            client: Client::try_from(config.expect("a cluster")).expect("a client"),
            admin,
            account,
        }
    }
}

/// `Null` if there is no such object.
pub(crate) async fn try_send(method: &str, path: &str, body: &Value) -> kube::Result<Value> {
    let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = http::Request::builder().method(method).uri(path).header("content-type", kind);
    match PLANE.client.request(request.body(body).expect("a request")).await {
        Err(kube::Error::Api(status)) if status.code == 404 && method != "POST" => Ok(Value::Null),
        answer => answer,
    }
}

async fn send(method: &str, path: &str, body: &Value) -> Value {
    try_send(method, path, body).await.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
}

pub(crate) async fn get(path: &str) -> Value {
    send("GET", path, &Value::Null).await
}

pub(crate) async fn create(path: &str, object: Value) -> Value {
    send("POST", path, &object).await
}

pub(crate) async fn patch(path: &str, change: Value) {
    assert!(!send("PATCH", path, &change).await.is_null(), "there is no {path}");
}

pub(crate) async fn delete(path: &str) {
    assert!(!send("DELETE", path, &Value::Null).await.is_null(), "there is no {path}");
}

pub(crate) async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(700)).await;
    }
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
