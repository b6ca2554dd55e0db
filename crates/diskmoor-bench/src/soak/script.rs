//! The calls of a run, drawn from the seed.

use std::time::Duration;

use fastrand::Rng;

use super::{
    call::{Call, Operation, Pair},
    fleet::Fleet,
};

/// Rivals begin, and calls are abandoned, within this: about as long as an untroubled change takes.
const SPREAD_MILLIS: u64 = 800;

pub(super) struct Script<'a> {
    fleet: &'a Fleet,
    rng: Rng,
    /// The home at which each disk would be, had every earlier call succeeded.
    places: Vec<Option<usize>>,
    /// The disk of the last change.
    last: usize,
}

impl<'a> Script<'a> {
    pub(super) fn new(fleet: &'a Fleet, rng: Rng) -> Self {
        Self { fleet, rng, places: vec![None; fleet.disks.len()], last: 0 }
    }

    /// A rival is any call at all on the disk of the last change, which is then still under way.
    pub(super) fn next_call(&mut self) -> Call {
        let other = self.rng.usize(..self.places.len());
        let (operation, delay) = match self.rng.u8(..100) {
            0..45 => (self.useful_change(other), Duration::ZERO),
            45..65 => (self.any_change(self.last), self.moment()),
            65..80 => (self.question(self.last), self.moment()),
            _ => (self.question(other), Duration::ZERO),
        };
        let abandon_after = (self.rng.u8(..10) == 0).then(|| self.moment());
        Call { client: self.rng.usize(..2), operation, delay, abandon_after }
    }

    /// Skewed towards zero, where the races are.
    fn moment(&mut self) -> Duration {
        Duration::from_millis(SPREAD_MILLIS).mul_f64(self.rng.f64().powi(2))
    }

    fn useful_change(&mut self, disk: usize) -> Operation {
        self.last = disk;
        match self.places[disk] {
            Some(home) => self.detach(disk, home),
            None => {
                let home = self.rng.usize(..2);
                self.attach(disk, home)
            }
        }
    }

    fn any_change(&mut self, disk: usize) -> Operation {
        let home = self.rng.usize(..2);
        if self.rng.bool() { self.attach(disk, home) } else { self.detach(disk, home) }
    }

    fn attach(&mut self, disk: usize, home: usize) -> Operation {
        self.places[disk].get_or_insert(home);
        Operation::Attach(self.pair(disk, home))
    }

    fn detach(&mut self, disk: usize, home: usize) -> Operation {
        // Most instances run, so most of these are refused.
        let only_if_stopped = self.rng.u8(..8) == 0;
        self.places[disk].take_if(|place| *place == home && !only_if_stopped);
        Operation::Detach { pair: self.pair(disk, home), only_if_stopped }
    }

    fn pair(&self, disk: usize, home: usize) -> Pair {
        let disk = &self.fleet.disks[disk];
        Pair::new(&disk.homes[home], &disk.id)
    }

    fn question(&mut self, disk: usize) -> Operation {
        let home = self.rng.usize(..2);
        let Pair { disk, instance } = self.pair(disk, home);
        let Self { fleet, rng, .. } = self;
        match rng.u8(..8) {
            0 => Operation::Exists(instance),
            1 => Operation::Power(instance),
            2 => {
                let others = rng.choose_multiple(fleet.instances.iter().cloned(), 5);
                Operation::InspectInstances([vec![instance], others].concat())
            }
            3 => {
                let others = rng.choose_multiple(fleet.disks.iter().map(|it| it.id.clone()), 5);
                Operation::InspectDisks([vec![disk], others].concat())
            }
            _ => {
                let wanted = fleet.disks.iter().filter(|it| it.homes.contains(&instance));
                let disks = wanted.map(|it| it.id.clone()).collect();
                Operation::AreAttached { instance, disks }
            }
        }
    }
}
