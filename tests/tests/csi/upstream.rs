//! What each cloud's own CSI driver sends and expects, worked out without the providers' code.

use diskmoor_sim::{
    Cloud, Simulator,
    unstable::{Attrs, DiskSpec, vsphere},
};
use serde_json::{Value, json};

/// A new instance: its ID in the simulator, and its CSI node ID.
pub(crate) fn add_node(sim: &Simulator) -> (String, String) {
    let instance = sim.add_instance();
    let node = match sim.cloud() {
        Cloud::Azure => instance.rsplit('/').next().unwrap().to_owned(),
        _ => instance.clone(),
    };
    (instance, node)
}

/// A new disk, whose ID is its volume handle.
pub(crate) fn add_volume(sim: &Simulator) -> String {
    let attrs = match sim.cloud() {
        Cloud::Vsphere => Attrs::default().with(vsphere::attr::FIRST_CLASS, ""),
        _ => Attrs::default(),
    };
    sim.with(|stage| stage.add_disk(&DiskSpec { attrs, ..DiskSpec::default() }))
}

/// The response with which the node plugin finds the disk where the simulator has it.
pub(crate) fn publish_response(sim: &Simulator, instance: &str, disk: &str) -> Value {
    let slot = sim.with(|stage| stage.world.link(instance, disk).unwrap().slot.clone());
    let context = match sim.cloud() {
        Cloud::Aws => json!({"devicePath": slot}),
        Cloud::Azure => json!({"LUN": slot}),
        Cloud::OpenStack => json!({"DevicePath": slot}),
        Cloud::Vsphere => {
            let uuid = vsphere::disk_uuid(disk).replace('-', "").to_lowercase();
            json!({"type": "vSphere CNS Block Volume", "diskUUID": uuid})
        }
        _ => {
            // GCE's reads no context, and looks for a device with the disk's name.
            assert_eq!(disk.rsplit('/').next(), Some(slot.as_str()));
            return json!({});
        }
    };
    json!({"publish_context": context})
}
