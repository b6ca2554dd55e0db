//! `stop`, `start`, `move --fence` and `check --power`.

use diskmoor_sim::{
    Cloud, Power,
    unstable::{self, Hold},
};
use serde_json::json;

use crate::simulated::Simulated;

pub(crate) fn stop_and_start_wait_for_the_cloud(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { cli, first, gone, simulator, .. } = &sim;
    for (command, word, power) in
        [("stop", "stopped", Power::Stopped), ("start", "running", Power::Running)]
    {
        let before = simulator.counts().writes;
        for _ in 0..2 {
            assert_eq!(cli.json(&[command, first]), json!({ "power": word }));
            assert_eq!(simulator.power(first).unwrap(), power);
        }
        assert_eq!(simulator.counts().writes, before + 1);
    }
    assert_eq!(cli.json(&["stop", gone]), json!({ "power": "gone" }));
    assert_eq!(cli.error(&["start", gone])["kind"], "instance_not_found");
}

pub(crate) fn move_fences_only_for_a_target_that_is_fit(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { cli, first, second, disk, gone, simulator, .. } = &sim;
    simulator.attach(first, disk).unwrap();
    let stop = cli.json(&["disk", disk])["stop_command"].take();
    assert!(stop.as_str().unwrap().starts_with("diskmoor stop "), "{stop}");
    assert!(cli.run(&["move", disk, "--to", second]).expect_status(1).stderr.contains("--fence"));
    assert_eq!(cli.error(&["move", disk, "--to", gone, "--fence"])["kind"], "instance_not_found");
    let fence = ["move", disk, "--to", second, "--fence"];
    let plan = cli.run(&[&fence[..], &["--dry-run"]].concat()).expect_status(0).stdout;
    assert!(plan.starts_with("would power ") && plan.lines().count() == 3, "{plan}");
    assert_eq!(simulator.counts().writes, 0);

    assert_eq!(cli.json(&fence)["grounds"], "fenced");
    assert_eq!(simulator.power(first).unwrap(), Power::Stopped);
    cli.json(&fence);
    assert_eq!(simulator.power(second).unwrap(), Power::Running);
    assert_eq!(simulator.holders(disk).unwrap(), [second.as_str()]);
}

pub(crate) fn on_a_lost_host_the_disk_stays(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { cli, first, second, disk, simulator, .. } = &sim;
    simulator.attach(first, disk).unwrap();
    simulator.set_power(first, Power::HostLost).unwrap();
    cli.error(&["move", disk, "--to", second, "--fence", "--timeout", "2s"]);
    assert_eq!(simulator.holders(disk).unwrap(), [first.as_str()]);
}

pub(crate) fn check_changes_power_only_with_its_own_flag(cloud: Cloud) {
    let sim = Simulated::start(cloud);
    let Simulated { cli, first, second, disk, simulator, .. } = &sim;
    let report = cli.json(&["check", first, second, disk, "--power"]);
    assert_eq!(report["cases"].as_array().unwrap().last().unwrap()["outcome"], "passed");
    assert_eq!((simulator.counts().writes, simulator.power(first).unwrap()), (2, Power::Running));
}

#[test]
fn a_stop_that_would_erase_local_disks_names_the_flag() {
    let sim = Simulated::start(Cloud::Gce);
    let Simulated { cli, first, second, disk, simulator, .. } = &sim;
    simulator.attach(first, disk).unwrap();
    sim.with(|stage| {
        stage.world.edit_instance(first, |it| it.attrs.set(unstable::gce::attr::LOCAL_SSD, "true"));
    });
    let fence = ["move", disk, "--to", second, "--fence"];
    for args in [&["stop", first][..], &fence] {
        assert!(cli.run(args).expect_status(1).stderr.contains("--discard-local-data"));
    }
    assert_eq!(simulator.counts().writes, 0);
    cli.json(&[&fence[..], &["--discard-local-data"]].concat());
}

#[test]
fn a_stop_that_is_not_seen_to_end_is_named() {
    let sim = Simulated::start(Cloud::OpenStack);
    sim.with(|stage| stage.world.hold(Hold::BeforeFinish));
    let error = sim.cli.error(&["stop", &sim.first, "--timeout", "3s"]);
    assert_eq!(error["may_have_happened"], true, "{error}");
    assert_eq!(error["unsettled_power"], json!([{ "instance": sim.first, "state": "stopping" }]));
}
