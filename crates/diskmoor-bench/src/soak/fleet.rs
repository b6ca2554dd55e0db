//! The instances and disks of a run.

use diskmoor_sim::{
    Cloud, Power, Simulator,
    unstable::{Attrs, DiskSpec, InstanceSpec, azure, vsphere},
};
use fastrand::Rng;

use super::call::Pair;

const DISKS_FOR_EACH_INSTANCE: usize = 6;

pub(super) struct Fleet {
    pub(super) instances: Vec<String>,
    /// The exclusive disks that the clients move.
    pub(super) disks: Vec<Movable>,
    /// Each instance's boot disk, and one data disk that is somebody else's.
    pub(super) bystanders: Vec<Pair>,
}

pub(super) struct Movable {
    pub(super) id: String,
    /// The two instances that want it.
    pub(super) homes: [String; 2],
}

impl Fleet {
    /// A fifth of the instances start stopped, and every movable disk starts free.
    pub(super) fn create(sim: &Simulator, size: usize, rng: &mut Rng) -> Self {
        let mut fleet = Self { instances: Vec::new(), disks: Vec::new(), bystanders: Vec::new() };
        // Where a cloud has two kinds with requests of their own, half are of each.
        let every_other = |number: usize, cloud, key, value| {
            let applies = sim.cloud() == cloud && number.is_multiple_of(2);
            if applies { Attrs::default().with(key, value) } else { Attrs::default() }
        };
        sim.with(|stage| {
            for number in 0..size {
                let attrs = every_other(number, Cloud::Azure, azure::attr::KIND, "uniform");
                let instance = stage.add_instance(&InstanceSpec { attrs, ..Default::default() });
                let disk = stage.add_disk(&DiskSpec::default());
                stage.seed(|stage| stage.attach_now(&instance, &disk));
                if number.is_multiple_of(5) {
                    stage.world.set_power(&instance, Power::Stopped);
                }
                let links = stage.world.instance(&instance).into_iter().flat_map(|it| &it.links);
                fleet.bystanders.extend(links.map(|link| Pair::new(&instance, &link.disk)));
                fleet.instances.push(instance);
            }
            for number in 0..size * DISKS_FOR_EACH_INSTANCE {
                let attrs = every_other(number, Cloud::Vsphere, vsphere::attr::FIRST_CLASS, "");
                let id = stage.add_disk(&DiskSpec { attrs, ..Default::default() });
                let homes = [number, number + rng.usize(1..size)];
                let homes = homes.map(|place| fleet.instances[place % size].clone());
                fleet.disks.push(Movable { id, homes });
            }
        });
        fleet
    }
}
