//! The truth: the machines, and the objects that the API server stores.

use std::{collections::BTreeMap, fmt::Write, time::Duration};

use diskmoor_core::PowerState;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    marks::MANAGED,
    wire::{ATTACHMENTS, NODE_LEASES, NODES, PODS},
};

/// A machine that starts just after the cloud's answer boots afresh, so acting on that is safe.
const BOOT_TIME: u64 = 6;

#[derive(Debug)]
pub(super) struct Machine {
    /// `None` once it is deleted.
    pub(super) power: Option<PowerState>,
    pub(super) account: &'static str,
    pub(super) running_since: u64,
    /// The cloud never answers about it.
    pub(super) hangs: bool,
}

#[derive(Debug)]
pub(super) struct Kubelet {
    /// The machine that really is this Node.
    pub(super) machine: String,
    pub(super) paused: bool,
    pub(super) last_renewal: u64,
}

#[derive(Debug)]
pub(super) struct World {
    pub(super) rng: fastrand::Rng,
    pub(super) second: u64,
    pub(super) machines: BTreeMap<String, Machine>,
    pub(super) kubelets: BTreeMap<String, Kubelet>,
    /// The machine that holds each disk.
    pub(super) holders: BTreeMap<String, String>,
    /// By collection and name.
    pub(super) objects: BTreeMap<(String, String), Value>,
    /// Every change, as its collection and its line in a watch. The position is the version.
    pub(super) changes: Vec<(String, String)>,
    pub(super) changed: watch::Sender<()>,
    /// Clients that were made under an earlier number get no answers.
    pub(super) api_server: u32,
    /// When Kubernetes first saw each thing that it acts on after a delay.
    pub(super) timers: BTreeMap<String, u64>,
    pub(super) just_stepped: bool,
    pub(super) events: Vec<Value>,
    /// Each stop and start that the cloud was sent: its second, its machine and what it began.
    pub(super) power_calls: Vec<(u64, String, PowerState)>,
    /// How long the provider takes before it sends a stop, as when it is throttled.
    pub(super) send_delay: Duration,
    pub(super) denies_power: bool,
    pub(super) violations: Vec<String>,
    pub(super) log: String,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let (machines, kubelets, holders, objects, changes, timers) = Default::default();
        Self {
            rng: fastrand::Rng::with_seed(seed),
            second: 0,
            machines,
            kubelets,
            holders,
            objects,
            changes,
            changed: watch::Sender::new(()),
            api_server: 0,
            timers,
            just_stepped: false,
            events: Vec::new(),
            power_calls: Vec::new(),
            send_delay: Duration::from_millis(200),
            denies_power: false,
            violations: Vec::new(),
            log: String::new(),
        }
    }

    pub(super) fn chance(&mut self, odds: f64) -> bool {
        self.rng.f64() < odds
    }

    pub(super) fn note(&mut self, text: impl AsRef<str>) {
        writeln!(self.log, "{:4} {}", self.second, text.as_ref()).unwrap();
    }

    pub(super) fn kill_api_server(&mut self) {
        self.note("the API server dies silently");
        self.api_server += 1;
    }

    pub(super) fn get(&self, collection: &str, name: &str) -> Option<&Value> {
        self.objects.get(&(collection.to_owned(), name.to_owned()))
    }

    pub(super) fn put(&mut self, collection: &str, mut object: Value) -> Value {
        let version = self.changes.len() + 1;
        object["metadata"]["resourceVersion"] = version.to_string().into();
        if object["metadata"]["uid"].is_null() {
            object["metadata"]["uid"] = format!("uid-{version}").into();
        }
        self.announce(collection, "MODIFIED", &object);
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        self.objects.insert((collection.to_owned(), name), object.clone());
        object
    }

    pub(super) fn patch(&mut self, collection: &str, name: &str, patch: &Value) -> Option<Value> {
        let mut object = self.get(collection, name)?.clone();
        merge(&mut object, patch);
        Some(self.put(collection, object))
    }

    pub(super) fn delete(&mut self, collection: &str, name: &str) {
        if let Some(mut object) = self.objects.remove(&(collection.to_owned(), name.to_owned())) {
            object["metadata"]["resourceVersion"] = (self.changes.len() + 1).to_string().into();
            self.announce(collection, "DELETED", &object);
        }
        if collection == NODES {
            self.delete(NODE_LEASES, name);
        }
    }

    fn announce(&mut self, collection: &str, kind: &str, object: &Value) {
        let line = format!("{}\n", json!({ "type": kind, "object": object }));
        self.changes.push((collection.to_owned(), line));
        self.changed.send_replace(());
    }

    /// Starts a machine, whose kubelet runs as the Node `node`.
    pub(super) fn launch(&mut self, node: &str, machine: &str, account: &'static str) {
        let (power, running_since) = (Some(PowerState::Running), self.second);
        self.machines
            .insert(machine.into(), Machine { power, account, running_since, hangs: false });
        let last_renewal = self.second.saturating_sub(self.rng.u64(..10));
        self.kubelets
            .insert(node.into(), Kubelet { machine: machine.into(), paused: false, last_renewal });
        if self.holders.contains_key(node) {
            self.holders.insert(node.into(), machine.into());
        }
    }

    /// Registers the Node, with one pod that has one volume. Each has the Node's name.
    pub(super) fn register(&mut self, node: &str, provider_id: &str, tolerations: &Value) {
        let metadata = json!({ "name": node, "annotations": { MANAGED: "true" } });
        let volumes = json!([{ "name": format!("kubernetes.io/csi/disks^{node}") }]);
        let (spec, status) =
            (json!({ "providerID": provider_id }), json!({ "volumesAttached": volumes }));
        self.put(NODES, json!({ "metadata": metadata, "spec": spec, "status": status }));
        self.report_boot(node);
        let claim = json!({ "persistentVolumeClaim": { "claimName": node } });
        let spec = json!({ "nodeName": node, "tolerations": tolerations, "volumes": [claim] });
        self.put(PODS, json!({ "metadata": { "name": node, "namespace": "shop" }, "spec": spec }));
        self.put(
            ATTACHMENTS,
            json!({ "metadata": { "name": node }, "spec": { "nodeName": node } }),
        );
        self.holders.insert(node.into(), self.kubelets[node].machine.clone());
        self.renew(node);
    }

    /// The status that a kubelet writes as it starts.
    pub(super) fn report_boot(&mut self, node: &str) {
        let machine = &self.kubelets[node].machine;
        let boot = format!("{machine}-{}", self.second);
        let info = json!({ "kubeletVersion": "v1", "systemUUID": machine, "bootID": boot });
        let ready = json!([{ "type": "Ready", "status": "True" }]);
        self.patch(NODES, node, &json!({ "status": { "nodeInfo": info, "conditions": ready } }));
    }

    pub(super) fn machine_of(&mut self, node: &str) -> &mut Machine {
        self.machines.get_mut(&self.kubelets[node].machine).unwrap()
    }

    pub(super) fn is_alive(&self, node: &str) -> bool {
        let kubelet = &self.kubelets[node];
        !kubelet.paused && self.machines[&kubelet.machine].power == Some(PowerState::Running)
    }

    pub(super) fn run_kubelets(&mut self) {
        let is_due = |(node, kubelet): &(&String, &Kubelet)| {
            self.is_alive(node) && self.second >= kubelet.last_renewal + 10
        };
        let due: Vec<_> =
            self.kubelets.iter().filter(is_due).map(|(node, _)| node.clone()).collect();
        for node in due {
            self.kubelets.get_mut(&node).unwrap().last_renewal = self.second;
            self.renew(&node);
        }
    }

    fn renew(&mut self, node: &str) {
        if self.get(NODES, node).is_some() {
            let spec = json!({ "renewTime": self.second.to_string() });
            self.put(NODE_LEASES, json!({ "metadata": { "name": node }, "spec": spec }));
        }
    }

    /// The controller has taken something from `node`.
    pub(super) fn took_from(&mut self, node: &str, what: &str) {
        self.note(format!("the controller {what} {node}"));
        self.just_stepped = true;
        let (now, machine) = (self.second, self.machine_of(node));
        let may_write = machine.power.is_some_and(|power| power != PowerState::Stopped);
        if may_write && now > machine.running_since + BOOT_TIME {
            self.violations.push(format!("at {now} s the controller {what} {node} while it ran"));
        }
    }
}

/// Applies a JSON merge patch.
fn merge(object: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return object.clone_from(patch) };
    if !object.is_object() {
        *object = json!({});
    }
    for (key, value) in fields {
        match value {
            Value::Null => drop(object.as_object_mut().unwrap().remove(key)),
            _ => merge(&mut object[key], value),
        }
    }
}
