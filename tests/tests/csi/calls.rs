//! What an attacher does.

use diskmoor_sim::{Cloud, Fault, FaultKind, unstable::azure};
use serde_json::{Value, json};

use crate::{
    service::{DRIVER, PUBLISH, Reply, Service, UNPUBLISH, publication, wait_for},
    upstream::{add_node, add_volume, publish_response},
};

fn multi_writer() -> Value {
    json!({"block": {}, "access_mode": {"mode": "MULTI_NODE_MULTI_WRITER"}})
}

fn enforces_read_only(csi: &Service) -> bool {
    csi.sim.cloud() == Cloud::Gce
}

pub(crate) fn says_what_it_is_and_can_do(csi: &mut Service) {
    let ask = |method| csi.call(method, &json!({})).ok();
    assert_eq!(ask("GetPluginInfo")["name"], DRIVER);
    assert_eq!(ask("Probe"), json!({"ready": true}));
    let service = json!({"service": {"type": "CONTROLLER_SERVICE"}});
    assert_eq!(ask("GetPluginCapabilities"), json!({"capabilities": [service]}));
    let mut names = vec!["PUBLISH_UNPUBLISH_VOLUME", "SINGLE_NODE_MULTI_WRITER"];
    names.extend(enforces_read_only(csi).then_some("PUBLISH_READONLY"));
    names.extend(["LIST_VOLUMES", "LIST_VOLUMES_PUBLISHED_NODES"]);
    let listed: Value = names.iter().map(|name| json!({"rpc": {"type": name}})).collect();
    assert_eq!(ask("ControllerGetCapabilities")["capabilities"], listed);
    csi.call("CreateVolume", &json!({"name": "data"})).fails("Unimplemented");

    let volume = add_volume(&csi.sim);
    let validate = |capabilities: Value| {
        let request = json!({"volume_id": volume, "volume_capabilities": capabilities});
        csi.call("ValidateVolumeCapabilities", &request)
    };
    let exclusive = json!([publication("", "")["volume_capability"]]);
    assert_eq!(validate(exclusive.clone()).ok()["confirmed"]["volume_capabilities"], exclusive);
    let refusal = validate(json!([multi_writer()])).ok();
    assert!(refusal["confirmed"].is_null() && refusal["message"].is_string(), "{refusal}");
    for incomplete in [json!([]), json!([{"block": {}}]), json!([{"access_mode": {"mode": 1}}])] {
        validate(incomplete).fails("InvalidArgument");
    }
}

pub(crate) fn publishes_repeats_and_unpublishes(csi: &mut Service) {
    let ((instance, node), volume) = (add_node(&csi.sim), add_volume(&csi.sim));
    let mut request = publication(&volume, &node);
    request["volume_context"] = json!({"storage.kubernetes.io/csiProvisionerIdentity": "17-8081"});
    for _ in 0..2 {
        let response = csi.call(PUBLISH, &request).ok();
        assert_eq!(response, publish_response(&csi.sim, &instance, &volume));
        assert_eq!(csi.writes(), 1);
    }
    for _ in 0..2 {
        csi.unpublish(&volume, &node).ok();
        assert_eq!((csi.holders(&volume), csi.writes()), (vec![], 2));
    }
}

pub(crate) fn refuses_conflicts(csi: &mut Service) {
    let ((instance, node), (_, other)) = (add_node(&csi.sim), add_node(&csi.sim));
    let volume = add_volume(&csi.sim);
    csi.publish(&volume, &node).ok();

    let refusal = csi.publish(&volume, &other).fails("FailedPrecondition");
    assert!(refusal.contains(&node), "{refusal}");
    let mut read_only = publication(&volume, &node);
    read_only["readonly"] = true.into();
    let code = if enforces_read_only(csi) { "AlreadyExists" } else { "InvalidArgument" };
    csi.call(PUBLISH, &read_only).fails(code);
    let mut shared = publication(&volume, &node);
    shared["volume_capability"] = multi_writer();
    csi.call(PUBLISH, &shared).fails("AlreadyExists");
    csi.unpublish(&volume, &other).ok();
    // EC2's reads can hide a new attachment, so it is sent the detach, and refuses it.
    let writes = if csi.sim.cloud() == Cloud::Aws { 2 } else { 1 };
    assert_eq!((csi.holders(&volume), csi.writes()), (vec![instance.clone()], writes));

    csi.sim.with(|stage| stage.world.edit_instance(&instance, |vm| vm.attach_limit = Some(1)));
    csi.publish(&add_volume(&csi.sim), &node).fails("ResourceExhausted");
}

pub(crate) fn picks_up_after_a_deadline(csi: &mut Service) {
    let ((instance, node), volume) = (add_node(&csi.sim), add_volume(&csi.sim));
    let time_out_twice = |method, request: &Value, writes| {
        csi.sim.hold_operations();
        for _ in 0..2 {
            let reply = Reply::of(csi.begin(method, request, "1s"));
            // On a stalled machine the transport can end the call before either side does.
            assert!(matches!(reply.code(), "DeadlineExceeded" | "Canceled"), "{reply:?}");
        }
        wait_for("the write", || (csi.writes() >= writes).then_some(()));
        csi.sim.release_operations();
        let response = csi.call(method, request).ok();
        assert_eq!(csi.writes(), writes);
        response
    };
    let response = time_out_twice(PUBLISH, &publication(&volume, &node), 1);
    assert_eq!(response, publish_response(&csi.sim, &instance, &volume));
    time_out_twice(UNPUBLISH, &json!({"volume_id": volume, "node_id": node}), 2);
    assert!(csi.holders(&volume).is_empty());
}

pub(crate) fn shares_and_unpublishes_everywhere(csi: &mut Service) {
    let volume = csi.sim.add_shared_disk();
    for _ in 0..2 {
        let mut request = publication(&volume, &add_node(&csi.sim).1);
        request["volume_capability"] = multi_writer();
        csi.call(PUBLISH, &request).ok();
    }
    assert_eq!(csi.holders(&volume).len(), 2);
    csi.unpublish(&volume, "").ok();
    assert!(csi.holders(&volume).is_empty());
}

pub(crate) fn tells_gone_from_unknown(csi: &mut Service) {
    let ((instance, node), volume) = (add_node(&csi.sim), add_volume(&csi.sim));
    csi.publish(&volume, &node).ok();
    for (volume, node) in [("no such/id?", node.as_str()), (volume.as_str(), "no such/id?")] {
        csi.publish(volume, node).fails("NotFound");
        csi.unpublish(volume, node).fails("NotFound");
    }
    csi.sim.inject(&Fault::new(FaultKind::ProxyNotFound));
    let behind_a_proxy = csi.unpublish(&volume, &node);
    assert!(matches!(behind_a_proxy.code(), "Unavailable" | "Internal"), "{behind_a_proxy:?}");
    csi.sim.clear_faults();
    assert_eq!(csi.holders(&volume), [instance.as_str()]);

    csi.sim.delete_instance(&instance).unwrap();
    csi.unpublish(&volume, &node).ok();
    csi.publish(&volume, &node).fails("NotFound");
}

pub(crate) fn reads_the_caching_mode(csi: &mut Service) {
    let (instance, node) = add_node(&csi.sim);
    let publish = |volume: &str, context: Value| {
        let mut request = publication(volume, &node);
        request["volume_context"] = context;
        csi.call(PUBLISH, &request)
    };
    for (context, expected) in [
        (json!({"skuName": "Premium_LRS"}), "ReadOnly"),
        (json!({"cachingMode": "None"}), "None"),
        (json!({"cachingmode": "ReadWrite"}), "ReadWrite"),
    ] {
        let volume = add_volume(&csi.sim);
        publish(&volume, context).ok();
        let link = csi.sim.with(|stage| stage.world.link(&instance, &volume).cloned()).unwrap();
        assert_eq!(link.attrs.get(azure::attr::CACHING), Some(expected));
    }
    let volume = add_volume(&csi.sim);
    publish(&volume, json!({"cachingMode": "Sometimes"})).fails("InvalidArgument");
    publish(&volume, json!({"cachingMode": "None"})).ok();
    publish(&volume, json!({"cachingMode": "ReadWrite"})).fails("AlreadyExists");
}

pub(crate) fn lists_in_the_attachers_ids(csi: &mut Service) {
    let nodes_of = |volume: &str| {
        let (mut entries, mut token) = (Vec::new(), json!(""));
        while !token.is_null() {
            let mut page =
                csi.call("ListVolumes", &json!({"max_entries": 1, "starting_token": token})).ok();
            assert_eq!(page["entries"].as_array().unwrap().len(), 1);
            entries.push(page["entries"][0].take());
            token = page["next_token"].take();
        }
        let mut found = entries.into_iter().filter(|it| it["volume"]["volume_id"] == volume);
        found.next().unwrap_or_else(|| panic!("{volume} is not listed"))["status"]["published_node_ids"].take()
    };
    let ((instance, node), volume) = (add_node(&csi.sim), add_volume(&csi.sim));
    assert!(nodes_of(&volume).is_null());
    csi.sim.attach(&instance, &volume).unwrap();
    assert_eq!(nodes_of(&volume), json!([node]));

    let (spelt_volume, spelt_node) = match csi.sim.cloud() {
        Cloud::Aws => (format!("aws://us-east-1a/{volume}"), format!("aws:///us-east-1a/{node}")),
        Cloud::Gce => (volume.replace("sim-project", "UNSPECIFIED"), node),
        _ => (volume.to_uppercase(), node.to_uppercase()),
    };
    csi.publish(&spelt_volume, &spelt_node).ok();
    assert_eq!(nodes_of(&spelt_volume), json!([spelt_node]));
    csi.sim.detach(&instance, &volume).unwrap();
    assert!(nodes_of(&volume).is_null());

    csi.call("ListVolumes", &json!({"starting_token": "7"})).fails("Aborted");
    csi.sim.inject(&Fault::new(FaultKind::Deny));
    csi.call("ListVolumes", &json!({})).fails("PermissionDenied");
}
