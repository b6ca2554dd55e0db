//! `deploy/`, as kubectl and the API server see it.

use std::sync::LazyLock;

use diskmoor_sim::Cloud;
use diskmoor_tests::Diskmoor;
use serde_json::Value;

use crate::plane::{PLANE, items, kubectl, try_kubectl};

/// The API server accepts the overlay, and the program accepts its arguments.
pub(crate) async fn overlay(cloud: Cloud) {
    LazyLock::force(&PLANE);
    let rendered =
        kubectl(&["apply", "-k", &format!("overlays/{cloud}"), "--dry-run=server", "-o", "json"]);
    let rendered: Value = serde_json::from_str(&rendered).expect("JSON");
    let deployment = items(&rendered["items"]).iter().find(|item| item["kind"] == "Deployment");
    let spec = &deployment.expect("a Deployment")["spec"];
    assert_eq!(spec["replicas"], 2);
    let args = items(&spec["template"]["spec"]["containers"][0]["args"]);
    let mut args: Vec<_> = args.iter().filter_map(Value::as_str).collect();
    assert!(args.contains(&format!("--provider={cloud}").as_str()), "{args:?}");

    // It parses everything, and stops at the first thing that it reads.
    args.push("--kubeconfig=/nonexistent/kubeconfig");
    let outcome = Diskmoor::find().run(&args).expect_status(1);
    assert!(outcome.stderr.contains("/nonexistent/kubeconfig"), "{outcome:?}");
}

pub(crate) async fn least_privilege(_: String) {
    LazyLock::force(&PLANE);
    let can = |question: &str| {
        let mut args =
            vec!["auth", "can-i", "--as=system:serviceaccount:diskmoor:diskmoor-failover"];
        args.extend(question.split(' '));
        try_kubectl(&args).status.success()
    };
    assert!(can("patch leases/diskmoor-failover -n diskmoor"));
    for question in [
        "get secrets -n diskmoor",
        "create pods -n default",
        "patch pods -n default",
        "patch volumeattachments",
        "delete volumeattachments",
        "patch leases -n kube-node-lease",
        "patch leases/other -n diskmoor",
    ] {
        assert!(!can(question), "it can {question}");
    }
}
