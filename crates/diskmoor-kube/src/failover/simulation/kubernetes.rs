//! What kube-controller-manager and a CSI driver do with each Node's pod and volume.
//!
//! The six-minute detach is left out, so only the controller can free a volume.

use serde_json::json;

use super::{api::is_out, world::World};
use crate::wire::{ATTACHMENTS, NODES, PODS};

/// Runs once a second.
pub(super) fn reconcile(world: &mut World) {
    for name in world.kubelets.keys().cloned().collect::<Vec<_>>() {
        let node = world.get(NODES, &name).cloned();
        let is_tainted = node.as_ref().is_some_and(is_out);
        let is_silent = world.second > world.kubelets[&name].last_renewal + 50;
        let ready = node.as_ref().map(|node| node["status"]["conditions"][0]["status"] == "True");
        if ready == Some(is_silent) && (is_silent || world.is_alive(&name)) {
            let status = if is_silent { "Unknown" } else { "True" };
            let conditions = json!([{ "type": "Ready", "status": status }]);
            world.patch(NODES, &name, &json!({ "status": { "conditions": conditions } }));
        }

        // An eviction is tried once for each new taint, and one in four is lost.
        let evicts = held_for(world, format!("taint {name}"), is_tainted) == Some(0);
        let is_orphan = held_for(world, format!("no node {name}"), node.is_none()) >= Some(50);
        if let Some(pod) = world.get(PODS, &name).cloned() {
            let is_terminating = pod["metadata"]["deletionTimestamp"].is_string();
            let is_collected =
                is_tainted && ready == Some(false) && world.second.is_multiple_of(20);
            if is_orphan || (is_terminating && (is_collected || world.is_alive(&name))) {
                world.delete(PODS, &name);
            } else if evicts && pod["spec"]["tolerations"] == json!([]) && !world.chance(0.25) {
                let evicted = json!({ "type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager" });
                let metadata =
                    json!({ "deletionTimestamp": "now", "deletionGracePeriodSeconds": 30 });
                let patch = json!({ "metadata": metadata, "status": { "conditions": [evicted] } });
                world.patch(PODS, &name, &patch);
            }
        } else if let Some(attachment) = world.get(ATTACHMENTS, &name) {
            if attachment["metadata"]["deletionTimestamp"].is_string() {
                world.delete(ATTACHMENTS, &name);
                world.holders.retain(|_, holder| *holder != world.kubelets[&name].machine);
                world.note(format!("the volume of {name} is free"));
            } else if is_tainted || world.is_alive(&name) {
                world.patch(
                    ATTACHMENTS,
                    &name,
                    &json!({ "metadata": { "deletionTimestamp": "now" } }),
                );
                world.patch(NODES, &name, &json!({ "status": { "volumesAttached": null } }));
            }
        }
    }
}

/// For how many seconds `holds` has been true.
pub(super) fn held_for(world: &mut World, what: String, holds: bool) -> Option<u64> {
    if !holds {
        world.timers.remove(&what);
        return None;
    }
    Some(world.second - *world.timers.entry(what).or_insert(world.second))
}
