//! One scenario's own cloud, Nodes, namespace and StatefulSet, on the shared control plane.
//!
//! The pod starts on Node [`A`], and its replacement goes to Node [`B`].

use std::{
    cell::Cell,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use diskmoor_sim::{Cloud, Power, Simulator};
use diskmoor_tests::Diskmoor;
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet, time::sleep};

use crate::{
    controller::Controller,
    plane::{ATTACHMENTS, NODE_LEASES, NODES, PLANE, create, get, items, patch, path_from, until},
    players::{Attacher, kubelet, micro_time, ready},
};

pub(crate) const A: usize = 0;
pub(crate) const B: usize = 1;
pub(crate) const TAINT: &str = "node.kubernetes.io/out-of-service";
pub(crate) const RECORD: &str = "diskmoor.io/failover";
pub(crate) const IDENTITY: &str = "diskmoor.io/instance";
pub(crate) const ENFORCE: &[&str] = &["--enforce"];
/// Leases are renewed often, so that a busy machine stalls none.
pub(crate) const RENEW_EVERY: Duration = Duration::from_secs(3);
pub(crate) const MANAGED: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
/// Time for something that must not happen to show.
pub(crate) const A_WHILE: Duration = Duration::from_secs(5);

pub(crate) struct Machine {
    pub(crate) node: String,
    pub(crate) instance: String,
    pub(crate) alive: watch::Sender<bool>,
    pub(crate) renewed: watch::Sender<()>,
}

pub(crate) struct Scene {
    pub(crate) name: String,
    pub(crate) sim: Simulator,
    pub(crate) machines: Vec<Machine>,
    pub(crate) attacher: Arc<Attacher>,
    pub(crate) dir: PathBuf,
    controllers: Cell<u32>,
    _players: JoinSet<()>,
}

pub(crate) fn provider_id(cloud: Cloud, instance: &str) -> String {
    match cloud {
        Cloud::Aws => format!("aws:///us-east-1a/{instance}"),
        Cloud::Gce => format!(
            "gce://{}",
            instance.split('/').skip(1).step_by(2).collect::<Vec<_>>().join("/")
        ),
        Cloud::OpenStack => format!("openstack:///{instance}"),
        _ => format!("{cloud}://{instance}"),
    }
}

/// Each scene has its own zone, so that the controller manager's brakes stay apart.
pub(crate) fn node_object(scene: &str, name: &str, provider_id: &str) -> Value {
    json!({
        "metadata": {
            "name": name,
            "labels": { "scene": scene, "topology.kubernetes.io/zone": scene },
            "annotations": { MANAGED: "true" },
        },
        "spec": { "providerID": provider_id },
        "status": { "conditions": ready() },
    })
}

/// Creates a Node and its Lease.
pub(crate) async fn register(node: Value) {
    create_lease(&create(NODES, node).await).await;
}

pub(crate) async fn create_lease(node: &Value) {
    let (name, uid) = (&node["metadata"]["name"], &node["metadata"]["uid"]);
    let owner = json!({ "apiVersion": "v1", "kind": "Node", "name": name, "uid": uid });
    let lease = json!({
        "metadata": { "name": name, "ownerReferences": [owner] },
        "spec": { "holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": micro_time() },
    });
    create(NODE_LEASES, lease).await;
}

async fn start(cloud: Cloud) -> Simulator {
    Simulator::builder(cloud).counts_only(true).start().await.expect("the simulator starts")
}

impl Scene {
    /// Two Nodes and a running pod.
    pub(crate) async fn new(name: String, cloud: Cloud) -> Self {
        let scene = Self::empty(name, cloud, 2, RENEW_EVERY).await;
        scene.run_pod(json!([])).await;
        scene
    }

    /// A pod that tolerates the taint halts the sequence after the taint, until the test deletes it.
    pub(crate) async fn halted_after_the_taint(name: String, cloud: Cloud) -> (Self, Controller) {
        let scene = Self::empty(name, cloud, 2, RENEW_EVERY).await;
        scene.run_pod(json!([{ "operator": "Exists" }])).await;
        let controller = scene.controller(ENFORCE).await;
        scene.power_off(A);
        assert!(scene.event(A, "PodToleratesTaint").await.contains("/db-0"));
        assert!(scene.has_taint(A, TAINT).await && scene.pod_is_on(A).await);
        (scene, controller)
    }

    pub(crate) async fn empty(
        name: String,
        cloud: Cloud,
        nodes: usize,
        renew_every: Duration,
    ) -> Self {
        Self::with_ids(name, cloud, nodes, renew_every, |_, it| provider_id(cloud, it)).await
    }

    /// `id` gives each Node's `providerID`, from its number and its instance.
    pub(crate) async fn with_ids(
        name: String,
        cloud: Cloud,
        nodes: usize,
        renew_every: Duration,
        id: impl Fn(usize, &str) -> String,
    ) -> Self {
        Self::on(start(cloud).await, name, nodes, renew_every, id).await
    }

    /// Two Nodes, on a simulator whose numbering begins at `first`.
    pub(crate) async fn empty_from(name: String, cloud: Cloud, first: u64) -> Self {
        let sim = start(cloud).await;
        sim.with(|stage| (0..first).for_each(|_| _ = stage.world.next_serial()));
        Self::on(sim, name, 2, RENEW_EVERY, |_, it| provider_id(cloud, it)).await
    }

    async fn on(
        sim: Simulator,
        name: String,
        nodes: usize,
        renew_every: Duration,
        id: impl Fn(usize, &str) -> String,
    ) -> Self {
        let dir = path_from("DISKMOOR_KUBE_LAB").join("scenes").join(&name);
        fs::create_dir_all(&dir).expect("the lab's folder is writable");
        create("/api/v1/namespaces", json!({ "metadata": { "name": name } })).await;
        // Scenes elect apart, each under a copy of the manifests' own rights to the Lease.
        for kind in ["roles", "rolebindings"] {
            let path = |namespace: &str| {
                format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/{kind}")
            };
            let mut copy = get(&format!("{}/diskmoor-failover-leader", path("diskmoor"))).await;
            copy["metadata"] = json!({ "name": "diskmoor-failover-leader" });
            create(&path(&name), copy).await;
        }

        let (mut machines, mut players) = (Vec::new(), JoinSet::new());
        for letter in ('a'..='z').take(nodes) {
            let (node, instance) = (format!("{name}-{letter}"), sim.add_instance());
            register(node_object(&name, &node, &id(machines.len(), &instance))).await;
            let (alive, renewed) = (watch::Sender::new(true), watch::Sender::new(()));
            players.spawn(kubelet(node.clone(), renew_every, alive.subscribe(), renewed.clone()));
            machines.push(Machine { node, instance, alive, renewed });
        }
        let attacher = Arc::new(Attacher {
            driver: format!("{name}.csi.example.com"),
            sim: sim.clone(),
            disk: sim.add_disk(),
            instances: machines.iter().map(|m| (m.node.clone(), m.instance.clone())).collect(),
            may_detach: watch::Sender::new(true),
            first_seen: watch::Sender::default(),
        });
        players.spawn(attacher.clone().run());
        Self { name, sim, machines, attacher, dir, controllers: Cell::new(0), _players: players }
    }

    /// Returns once the pod runs on [`A`] with its volume mounted.
    pub(crate) async fn run_pod(&self, tolerations: Value) {
        let (name, driver, disk) = (&self.name, &self.attacher.driver, &self.attacher.disk);
        let core = format!("/api/v1/namespaces/{name}");
        create(
            "/apis/storage.k8s.io/v1/csidrivers",
            json!({ "metadata": { "name": driver }, "spec": {} }),
        )
        .await;
        let volume = json!({
            "capacity": { "storage": "1Gi" },
            "accessModes": ["ReadWriteOnce"],
            "csi": { "driver": driver, "volumeHandle": disk },
            "claimRef": { "namespace": name, "name": "data-db-0" },
        });
        create(
            "/api/v1/persistentvolumes",
            json!({ "metadata": { "name": name }, "spec": volume }),
        )
        .await;
        let account = format!("{core}/serviceaccounts/default");
        until("the namespace takes pods", async || !get(&account).await.is_null()).await;

        let sets = format!("/apis/apps/v1/namespaces/{name}/statefulsets");
        let pod = json!({
            "nodeName": self.machines[A].node,
            "tolerations": tolerations,
            "containers": [{ "name": "db", "image": "db", "volumeMounts": [{ "name": "data", "mountPath": "/data" }] }],
        });
        let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
        let set = json!({
            "selector": { "matchLabels": { "app": "db" } },
            "updateStrategy": { "type": "OnDelete" },
            "template": { "metadata": { "labels": { "app": "db" } }, "spec": pod },
            "volumeClaimTemplates": [{ "metadata": { "name": "data" }, "spec": claim }],
        });
        create(&sets, json!({ "metadata": { "name": "db" }, "spec": set })).await;
        until("the volume is attached", async || {
            self.node(A).await["status"]["volumesAttached"].is_array()
        })
        .await;

        // Without these two, Kubernetes would free the volume with no help.
        let container = json!({ "name": "db", "image": "db", "imageID": "", "ready": true, "restartCount": 0, "state": { "running": {} } });
        let running = json!({ "status": { "phase": "Running", "containerStatuses": [container] } });
        patch(&format!("{}/status", self.pod_path()), running).await;
        let mounted =
            json!({ "status": { "volumesInUse": [format!("kubernetes.io/csi/{driver}^{disk}")] } });
        patch(&format!("{}/status", self.node_path(A)), mounted).await;

        // There is no scheduler.
        let set = format!("{sets}/db");
        patch(
            &set,
            json!({ "spec": { "template": { "spec": { "nodeName": self.machines[B].node } } } }),
        )
        .await;
        until("the StatefulSet has its new template", async || {
            get(&set).await["status"]["observedGeneration"] == 2
        })
        .await;
    }

    /// The program, pointed at this scene's cloud. Nodes' IDs show it which cloud that is.
    pub(crate) fn cli(&self) -> Diskmoor {
        let variables = self.sim.environment(&self.dir).expect("the files are written");
        let cli =
            variables.iter().fold(Diskmoor::find(), |cli, (name, value)| cli.env(name, value));
        match variables.iter().find(|(name, _)| name.ends_with("ACCESS_TOKEN_FILE")) {
            Some((_, file)) => {
                cli.flag("--token-file", file).flag("--endpoint", self.sim.endpoint())
            }
            None => cli,
        }
    }

    /// Starts a controller for this scene's Nodes, under the manifests' service account.
    pub(crate) async fn controller(&self, flags: &[&str]) -> Controller {
        self.controller_with(&PLANE.account, flags).await
    }

    pub(crate) async fn controller_with(&self, kubeconfig: &Path, flags: &[&str]) -> Controller {
        self.start(self.cli(), &format!("scene={}", self.name), kubeconfig, flags).await
    }

    pub(crate) async fn start(
        &self,
        cli: Diskmoor,
        selector: &str,
        kubeconfig: &Path,
        flags: &[&str],
    ) -> Controller {
        let mut command =
            cli.command(&["failover", "-l", selector, "--lease-namespace", &self.name]);
        command.args(flags).arg("--kubeconfig").arg(kubeconfig);
        let number = self.controllers.replace(self.controllers.get() + 1);
        Controller::start(command, self.dir.join(format!("controller-{number}.log"))).await
    }

    /// What `diskmoor why` says of the pod's volume.
    pub(crate) fn why(&self) -> Value {
        let cli = self.cli().env("KUBECONFIG", &PLANE.admin);
        cli.json(&["why", "db-0", "-n", &self.name])["volumes"][0].take()
    }

    pub(crate) async fn annotate(&self, machine: usize, key: &str, value: &str) {
        patch(&self.node_path(machine), json!({ "metadata": { "annotations": { key: value } } }))
            .await;
    }

    /// Adds a VolumeAttachment that nothing in the cluster acts on, and gives its path.
    pub(crate) async fn add_idle_attachment(&self, machine: usize) -> String {
        let node = &self.machines[machine].node;
        let source = json!({ "persistentVolumeName": node });
        let spec = json!({ "attacher": "idle.example.com", "nodeName": node, "source": source });
        create(ATTACHMENTS, json!({ "metadata": { "name": node }, "spec": spec })).await;
        format!("{ATTACHMENTS}/{node}")
    }

    pub(crate) fn silence(&self, machine: usize) {
        self.machines[machine].alive.send_replace(false);
    }

    pub(crate) fn set_power(&self, machine: usize, power: Power) {
        self.sim.set_power(&self.machines[machine].instance, power).expect("the instance exists");
    }

    pub(crate) fn power_off(&self, machine: usize) {
        self.silence(machine);
        self.set_power(machine, Power::Stopped);
    }

    pub(crate) fn destroy(&self, machine: usize) {
        self.silence(machine);
        self.sim.delete_instance(&self.machines[machine].instance).expect("the instance exists");
    }

    pub(crate) async fn boot(&self, machine: usize) {
        self.set_power(machine, Power::Running);
        self.machines[machine].alive.send_replace(true);
        let status = json!({ "status": { "conditions": ready(), "volumesInUse": null } });
        patch(&format!("{}/status", self.node_path(machine)), status).await;
    }

    pub(crate) fn node_path(&self, machine: usize) -> String {
        format!("{NODES}/{}", self.machines[machine].node)
    }

    pub(crate) fn pod_path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods/db-0", self.name)
    }

    pub(crate) async fn node(&self, machine: usize) -> Value {
        get(&self.node_path(machine)).await
    }

    pub(crate) async fn has_taint(&self, machine: usize, key: &str) -> bool {
        items(&self.node(machine).await["spec"]["taints"]).iter().any(|taint| taint["key"] == key)
    }

    /// The messages of our Events with this reason.
    pub(crate) async fn events(&self, machine: usize, reason: &str) -> Vec<String> {
        let fields = format!(
            "involvedObject.name={},reason={reason},source=diskmoor-failover",
            self.machines[machine].node
        );
        let list = get(&format!("/api/v1/namespaces/default/events?fieldSelector={fields}")).await;
        items(&list["items"])
            .iter()
            .filter_map(|event| event["message"].as_str())
            .map(str::to_owned)
            .collect()
    }

    /// Waits for an Event, and gives its message.
    pub(crate) async fn event(&self, machine: usize, reason: &str) -> String {
        until(&format!("there is a {reason} Event"), async || {
            !self.events(machine, reason).await.is_empty()
        })
        .await;
        self.events(machine, reason).await.remove(0)
    }

    /// When [`B`]'s VolumeAttachment showed.
    pub(crate) fn moved_at(&self) -> Option<Instant> {
        self.attacher.first_seen.borrow().get(&self.machines[B].node).copied()
    }

    fn holder_is(&self, machine: usize) -> bool {
        self.sim.holders(&self.attacher.disk).expect("the disk exists")
            == [self.machines[machine].instance.as_str()]
    }

    /// No kubelet finishes a deletion here, so a pod that was evicted would show as terminating.
    pub(crate) async fn pod_is_on(&self, machine: usize) -> bool {
        let pod = get(&self.pod_path()).await;
        pod["spec"]["nodeName"] == self.machines[machine].node
            && pod["metadata"]["deletionTimestamp"].is_null()
    }

    pub(crate) async fn until_moved(&self) {
        until("the volume has moved", async || self.holder_is(B)).await;
        sleep(A_WHILE).await;
        assert_eq!(self.sim.counts().writes, 0, "the controller wrote to the cloud");
    }

    pub(crate) async fn expect_moved(&self) {
        self.until_moved().await;
        assert!(self.pod_is_on(B).await, "the replacement pod was deleted");
    }

    pub(crate) async fn expect_untouched(&self) {
        assert!(
            !self.has_taint(A, TAINT).await && self.events(A, "MarkedNotReady").await.is_empty()
        );
        assert!(self.node(A).await["metadata"]["annotations"][RECORD].is_null());
        assert!(self.pod_is_on(A).await && self.holder_is(A) && self.moved_at().is_none());
    }
}
