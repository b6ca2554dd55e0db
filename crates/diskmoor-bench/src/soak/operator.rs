//! A third party, who works on the instances while the clients do.

use std::{convert::Infallible, time::Duration};

use diskmoor_sim::{
    Cloud, Power, Simulator,
    unstable::{Deletion, DiskSpec, Stage, World, azure},
};
use fastrand::Rng;

use super::call::Pair;

/// One instance changes power at a time, and is starting or stopping for this long.
const TICK: Duration = Duration::from_millis(250);
/// With more disks than this an instance gets no further bystander, so that none is ever full.
const CROWDED: usize = 4;

/// Stops and starts instances, and attaches disks of its own, which it adds to `bystanders`.
pub(super) async fn meddle(
    sim: &Simulator,
    instances: &[String],
    mut rng: Rng,
    bystanders: &mut Vec<Pair>,
) -> Infallible {
    loop {
        let instance = &instances[rng.usize(..instances.len())];
        // Three in four picks of a running instance leave it running, so about a fifth are stopped.
        let stops = rng.u8(..4) == 0;
        let target = sim.with(|stage| {
            let (passing, target) = match stage.world.instance(instance)?.power {
                Power::Running if stops => (Power::Stopping, Power::Stopped),
                Power::Stopped if can_start(sim.cloud(), &stage.world, instance) => {
                    (Power::Starting, Power::Running)
                }
                _ => {
                    bystanders.extend(add_bystander(stage, instance));
                    return None;
                }
            };
            stage.world.set_power(instance, passing);
            Some(target)
        });
        tokio::time::sleep(TICK).await;
        sim.with(|stage| {
            if let Some(power) = target.filter(|_| stage.world.instance(instance).is_some()) {
                stage.world.set_power(instance, power);
            }
        });
    }
}

/// vSphere does not power on a VM while another has locked one of its disks.
fn can_start(cloud: Cloud, world: &World, instance: &str) -> bool {
    let runs = |id: &str| world.instance(id).is_some_and(|vm| vm.power != Power::Stopped);
    let links = world.instance(instance).into_iter().flat_map(|vm| &vm.links);
    let mut holders = links.filter_map(|link| world.disk(&link.disk)).flat_map(|disk| &disk.links);
    cloud != Cloud::Vsphere || !holders.any(|link| runs(&link.instance))
}

fn add_bystander(stage: &mut Stage, instance: &str) -> Option<Pair> {
    stage.world.instance(instance).filter(|found| found.links.len() <= CROWDED)?;
    let disk = stage.add_disk(&DiskSpec::default());
    stage.attach_now(instance, &disk);
    Some(Pair::new(instance, disk))
}

/// What happens once, halfway through the calls.
pub(super) fn at_half_time(sim: &Simulator, instances: &[String]) {
    sim.with(|stage| {
        for instance in instances.iter().skip(1).step_by(25) {
            stage.world.delete_instance(instance, Deletion::Clean);
        }
        if sim.cloud() == Cloud::Azure {
            // The provider then writes each VM's whole list of disks, which could drop a bystander.
            stage.world.attrs.set(azure::attr::ACTION, "disabled");
        }
    });
}
