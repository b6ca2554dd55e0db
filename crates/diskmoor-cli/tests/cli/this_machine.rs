//! `self` and `attach --wait-device`, as far as they go with no real device. The guest lab has those.

use std::fs;

use diskmoor_sim::Cloud;
use diskmoor_tests::Diskmoor;
use serde_json::json;

use crate::simulated::Simulated;

fn on_machine(sim: &Simulated, dmi: &[(&str, &str)]) -> Diskmoor {
    let folder = sim.dir.path().join("sys/class/dmi/id");
    [&folder, &sim.dir.path().join("sys/block")]
        .iter()
        .for_each(|it| fs::create_dir_all(it).unwrap());
    dmi.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    sim.inferring.clone().flag("--host-root", sim.dir.path())
}

#[test]
fn self_stands_for_this_machine_and_shows_the_cloud() {
    let sim = Simulated::start(Cloud::OpenStack);
    let cli = on_machine(&sim, &[("product_name", "OpenStack Nova"), ("product_uuid", &sim.first)]);
    let instance = format!("openstack:///{}", sim.first);
    assert_eq!(
        cli.json(&["self"]),
        json!({"provider": "openstack", "instance": instance, "source": "dmi"})
    );
    cli.json(&["attach", "self", &sim.disk]);
    assert_eq!(sim.simulator.holders(&sim.disk).unwrap(), [sim.first.as_str()]);
}

#[test]
fn the_metadata_service_is_suggested_and_not_asked() {
    let sim = Simulated::start(Cloud::Gce);
    let cli = on_machine(&sim, &[("product_name", "Google Compute Engine")]);
    assert!(cli.run(&["self"]).expect_status(1).stderr.contains("--metadata"));
}

#[test]
fn wait_device_refuses_another_machine_and_says_when_no_device_came() {
    let sim = Simulated::start(Cloud::Aws);
    let cli = on_machine(&sim, &[("sys_vendor", "Amazon EC2"), ("board_asset_tag", &sim.first)]);
    let attach = |to| cli.error(&["attach", to, &sim.disk, "--wait-device", "--device-timeout=0s"]);
    assert_eq!(attach(&sim.second)["kind"], "invalid_input");
    assert_eq!(sim.simulator.counts().writes, 0);

    let error = attach(&sim.first);
    assert_eq!((&error["kind"], &error["may_have_happened"]), (&json!("timeout"), &json!(true)));
    assert!(error["message"].as_str().unwrap().contains("remains attached"), "{error}");
}
