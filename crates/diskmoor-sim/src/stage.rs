//! Everything behind a simulator's one lock.

use std::any::Any;

use crate::Error;
use crate::front::Front;
use crate::host::fault::Faults;
use crate::host::log::Log;
use crate::model::{
    Change, Deletion, Disk, DiskSpec, Instance, InstanceSpec, Link, NewOperation, OperationId,
    OperationState, Power, World,
};

/// Everything behind a simulator's one lock.
#[derive(Debug)]
pub struct Stage {
    /// The model.
    pub world: World,
    /// The wire protocol.
    pub front: Box<dyn Front>,
    /// The injected faults.
    pub faults: Faults,
    /// The requests received.
    pub log: Log,
}

impl Stage {
    pub(crate) fn new(front: Box<dyn Front>) -> Self {
        Self { world: World::default(), front, faults: Faults::default(), log: Log::default() }
    }

    /// The front as its own type, with the world.
    pub fn front_as<F: Front>(&mut self) -> Option<(&mut F, &mut World)> {
        (self.front.as_mut() as &mut dyn Any).downcast_mut().map(|front| (front, &mut self.world))
    }

    /// Creates an instance with its boot disk, and returns its ID.
    pub fn add_instance(&mut self, spec: &InstanceSpec) -> String {
        self.seed(|stage| stage.front.create_instance(&mut stage.world, spec))
    }

    /// Creates a free disk, and returns its ID.
    pub fn add_disk(&mut self, spec: &DiskSpec) -> String {
        self.seed(|stage| stage.front.create_disk(&mut stage.world, spec))
    }

    /// Brings a deleted instance back, running and with a new boot disk. False if there was none.
    pub fn restore_instance(&mut self, id: &str) -> bool {
        let Some(deleted) = self.world.deleted_instance(id).cloned() else { return false };
        self.world.insert_instance(Instance { power: Power::Running, ..deleted });
        let disk = self.add_disk(&DiskSpec::default());
        let link = self.new_link(id, &disk);
        self.world.put_link(Link { boot: true, ..link });
        true
    }

    /// Makes changes that leave no events and no earlier versions.
    pub fn seed<T>(&mut self, changes: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.world.seeding, true);
        let result = changes(self);
        self.world.seeding = before;
        result
    }

    /// Attaches a disk at once, as another client.
    pub fn attach_now(&mut self, instance: &str, disk: &str) {
        let link = self.new_link(instance, disk);
        self.world.put_link(link);
    }

    /// Begins an attach, as another client.
    pub fn begin_attach(&mut self, instance: &str, disk: &str) -> OperationId {
        let changes = vec![Change::Attach(self.new_link(instance, disk))];
        self.world.begin(NewOperation::new(instance, changes).by_another_client())
    }

    /// Begins a detach, as another client.
    pub fn begin_detach(&mut self, instance: &str, disk: &str) -> OperationId {
        let changes = vec![Change::detach(disk)];
        self.world.begin(NewOperation::new(instance, changes).by_another_client())
    }

    fn new_link(&mut self, instance: &str, disk: &str) -> Link {
        self.front.new_link(&mut self.world, instance, disk)
    }

    /// Until the faults are cleared, no request that needs `instance` is answered.
    pub fn stall_instance(&mut self, instance: &str) {
        self.stall(instance);
    }

    /// The same for `zone`, and for each instance and disk that is in it now.
    pub fn stall_zone(&mut self, zone: &str) {
        let instances = self.world.instances("", "").filter(|it| it.zone == zone).map(|it| &it.id);
        let disks = self.world.disks("", "").filter(|it| it.zone == zone).map(|it| &it.id);
        for id in instances.chain(disks).cloned().collect::<Vec<_>>() {
            self.stall(&id);
        }
        self.faults.stalled.add(&format!("zones/{zone}"));
    }

    fn stall(&mut self, id: &str) {
        let alias = self.front.alias(&self.world, id);
        for name in alias.as_deref().into_iter().chain([id]) {
            self.faults.stalled.add(name);
        }
    }

    pub(crate) fn need_instance(&self, id: &str) -> Result<(), Error> {
        self.world.instance(id).map(|_| ()).ok_or_else(|| Error::no_such("instance", id))
    }

    pub(crate) fn data_disks(&self) -> impl Iterator<Item = &Disk> {
        self.world.disks("", "").filter(|disk| !disk.links.iter().any(|link| link.boot))
    }

    pub(crate) fn set_power(&mut self, instance: &str, power: Power) -> Result<(), Error> {
        self.need_instance(instance).map(|()| self.world.set_power(instance, power))
    }

    pub(crate) fn hang_guest(&mut self, instance: &str) -> Result<(), Error> {
        self.need_instance(instance).map(|()| self.world.hang_guest(instance))
    }

    pub(crate) fn delete_instance(&mut self, instance: &str) -> Result<(), Error> {
        self.need_instance(instance).map(|()| self.world.delete_instance(instance, Deletion::Clean))
    }

    pub(crate) fn clear_faults(&mut self) {
        self.faults.clear();
        self.world.clear_fates();
        self.world.fail_hung_operations();
    }

    /// Starts and finishes every operation whose time has come.
    pub(crate) fn catch_up(&mut self) {
        let Self { world, front, .. } = self;
        loop {
            if let Some(id) = world.schedule.unreported.pop_front() {
                front.operation_finished(world, id);
            } else if let Some(id) = world.schedule.pop_ready() {
                if world.operation(id).is_some_and(|op| op.state == OperationState::Queued) {
                    match front.operation_starting(world, id) {
                        Ok(()) => world.start(id),
                        Err(failure) => world.finish(id, Err(failure)),
                    }
                }
            } else if !world.finish_one_due() {
                return;
            }
        }
    }
}
