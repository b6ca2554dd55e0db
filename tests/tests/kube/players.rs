//! The parts of a cluster that the lab lacks: kubelets, and a CSI driver's attacher.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use diskmoor_sim::Simulator;
use futures::StreamExt;
use kube::api::WatchEvent;
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use crate::plane::{ATTACHMENTS, NODE_LEASES, PLANE, try_send};

pub(crate) fn micro_time() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

pub(crate) fn ready() -> Value {
    json!([{ "type": "Ready", "status": "True", "lastHeartbeatTime": format!("{:.0}", jiff::Timestamp::now()) }])
}

/// Renews a Node's Lease while `alive`, and tells `renewed` of each renewal.
pub(crate) async fn kubelet(
    node: String,
    every: Duration,
    mut alive: watch::Receiver<bool>,
    renewed: watch::Sender<()>,
) {
    while alive.wait_for(|alive| *alive).await.is_ok() {
        let renewal = json!({ "spec": { "renewTime": micro_time() } });
        if try_send("PATCH", &format!("{NODE_LEASES}/{node}"), &renewal).await.is_ok() {
            renewed.send_replace(());
        }
        sleep(every).await;
    }
}

/// Carries out one driver's VolumeAttachments, for one disk, in the simulator.
pub(crate) struct Attacher {
    pub(crate) driver: String,
    pub(crate) sim: Simulator,
    pub(crate) disk: String,
    /// By Node.
    pub(crate) instances: BTreeMap<String, String>,
    pub(crate) may_detach: watch::Sender<bool>,
    /// When each Node's VolumeAttachment first showed.
    pub(crate) first_seen: watch::Sender<BTreeMap<String, Instant>>,
}

impl Attacher {
    /// A new watch begins with every object, so a failed step is tried again.
    pub(crate) async fn run(self: Arc<Self>) {
        loop {
            if let Err(error) = self.watch().await {
                eprintln!("{}: {error}", self.driver);
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn watch(&self) -> kube::Result<()> {
        let request = http::Request::get(format!("{ATTACHMENTS}?watch=true&resourceVersion=0"));
        let mut events = pin!(
            PLANE
                .client
                .request_events::<Value>(request.body(Vec::new()).expect("a request"))
                .await?
        );
        while let Some(event) = events.next().await {
            if let WatchEvent::Added(attachment) | WatchEvent::Modified(attachment) = event?
                && attachment["spec"]["attacher"] == self.driver
            {
                self.handle(&attachment).await?;
            }
        }
        Ok(())
    }

    async fn handle(&self, attachment: &Value) -> kube::Result<()> {
        let path =
            format!("{ATTACHMENTS}/{}", attachment["metadata"]["name"].as_str().expect("a name"));
        let node = attachment["spec"]["nodeName"].as_str().expect("a node");
        let instance = &self.instances[node];
        self.first_seen.send_modify(|seen| {
            seen.entry(node.to_owned()).or_insert_with(Instant::now);
        });
        if attachment["metadata"]["deletionTimestamp"].is_string() {
            let _ = self.may_detach.subscribe().wait_for(|may| *may).await;
            if self.sim.instances().contains(instance) {
                self.sim.detach(instance, &self.disk).expect("the detach works");
            }
            try_send("PATCH", &path, &json!({ "metadata": { "finalizers": null } })).await?;
        } else if attachment["status"]["attached"] != true {
            try_send(
                "PATCH",
                &path,
                &json!({ "metadata": { "finalizers": ["external-attacher/lab"] } }),
            )
            .await?;
            self.sim.attach(instance, &self.disk).expect("no other instance holds the disk");
            try_send(
                "PATCH",
                &format!("{path}/status"),
                &json!({ "status": { "attached": true } }),
            )
            .await?;
        }
        Ok(())
    }
}
