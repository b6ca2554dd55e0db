//! `move` with several disks.

use diskmoor_sim::{Cloud, Power, unstable::DiskSpec};

use crate::simulated::Simulated;

#[test]
fn several_disks_move_together_or_stay_together() {
    for cloud in [Cloud::Aws, Cloud::Gce, Cloud::Azure, Cloud::OpenStack, Cloud::Vsphere] {
        let sim = Simulated::start(cloud);
        let Simulated { cli, first, second, disk, simulator, .. } = &sim;
        let (log, deleted) =
            (simulator.add_disk(), sim.with(|it| it.add_disk(&DiskSpec::default())));
        sim.with(|stage| stage.world.delete_disk(&deleted));
        [disk, &log].iter().for_each(|disk| simulator.attach(first, disk).unwrap());
        let refusal = cli.error(&["move", disk, &deleted, "--to", second, "--fence"]);
        assert_eq!(
            (&refusal["kind"], simulator.counts().writes),
            (&"disk_not_found".into(), 0),
            "{cloud}"
        );

        let both = ["move", disk, &log, "--to", second, "--fence"];
        let plan = cli.run(&[&both[..], &["--dry-run"]].concat()).expect_status(0).stdout;
        assert_eq!(plan.lines().count(), 5, "{plan}");
        assert_eq!(cli.json(&both)["disks"][1]["grounds"], "fenced");
        assert_eq!(simulator.power(first).unwrap(), Power::Stopped);
        for disk in [disk, &log] {
            assert_eq!(simulator.holders(disk).unwrap(), [second.as_str()]);
        }
    }
}
