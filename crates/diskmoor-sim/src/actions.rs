//! What a user's test can ask of a running simulator.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::model::{DiskSpec, Hold, InstanceSpec, Refusal};
use crate::{Counts, Error, Fault, Power, Simulator};

impl Simulator {
    /// The environment variables that point a client here. The files that they name, such as
    /// `azure.json`, are written in `folder`, which must exist.
    pub fn environment(&self, folder: &Path) -> Result<BTreeMap<String, String>, Error> {
        let config = self.client_config();
        let mut variables = BTreeMap::from_iter(config.env);
        for file in config.files {
            let path = std::path::absolute(folder.join(&file.name))
                .and_then(|path| fs::write(&path, file.text).map(|()| path))
                .map_err(|cause| {
                    Error::new(format!(
                        "cannot write {} in {}: {cause}",
                        file.name,
                        folder.display()
                    ))
                })?;
            variables.insert(file.variable, path.display().to_string());
        }
        Ok(variables)
    }

    /// The password or secret key that logs in.
    pub fn secret(&self) -> String {
        self.with(|stage| stage.world.auth.secret())
    }

    /// A new bearer token, for GCE or Azure.
    pub fn issue_token(&self) -> String {
        self.with(|stage| stage.world.auth.issue_token())
    }

    /// Creates a running instance with a boot disk, and returns its ID.
    pub fn add_instance(&self) -> String {
        self.with(|stage| stage.add_instance(&InstanceSpec::default()))
    }

    /// Creates a free, exclusive disk, and returns its ID.
    pub fn add_disk(&self) -> String {
        self.with(|stage| stage.add_disk(&DiskSpec::default()))
    }

    /// Creates a free disk that is made for several writers, and returns its ID.
    pub fn add_shared_disk(&self) -> String {
        self.with(|stage| stage.add_disk(&DiskSpec { shareable: true, ..DiskSpec::default() }))
    }

    /// The ID of every instance, sorted.
    pub fn instances(&self) -> Vec<String> {
        self.with(|stage| stage.world.instances("", "").map(|found| found.id.clone()).collect())
    }

    /// The ID of every disk but the boot disks, sorted.
    pub fn disks(&self) -> Vec<String> {
        self.with(|stage| stage.data_disks().map(|disk| disk.id.clone()).collect())
    }

    /// The instances that hold `disk`, with any attach or detach under way.
    pub fn holders(&self, disk: &str) -> Result<Vec<String>, Error> {
        self.with(|stage| {
            let disk = stage.world.disk(disk).ok_or_else(|| Error::no_such("disk", disk))?;
            Ok(disk.links.iter().map(|link| link.instance.clone()).collect())
        })
    }

    /// Attaches `disk` at once, as another client would.
    pub fn attach(&self, instance: &str, disk: &str) -> Result<(), Error> {
        self.with(|stage| {
            stage.need_instance(instance)?;
            stage.world.disk(disk).ok_or_else(|| Error::no_such("disk", disk))?;
            let link = stage.front.new_link(&mut stage.world, instance, disk);
            let why = match stage.world.check_attach(&link, usize::MAX) {
                Ok(()) => {
                    stage.world.put_link(link);
                    return Ok(());
                }
                Err(Refusal::AlreadyAttached) => return Ok(()),
                Err(Refusal::HeldBy(holder)) => format!("{holder} holds it"),
                Err(Refusal::WrongZone) => "it is in another zone".to_owned(),
                Err(_) => "the instance is full".to_owned(),
            };
            Err(Error::new(format!("cannot attach {disk} to {instance}: {why}")))
        })
    }

    /// Detaches `disk` at once, as another client would, if `instance` holds it.
    pub fn detach(&self, instance: &str, disk: &str) -> Result<(), Error> {
        self.with(|stage| {
            stage.need_instance(instance)?;
            stage.world.disk(disk).ok_or_else(|| Error::no_such("disk", disk))?;
            stage.world.remove_link(instance, disk);
            Ok(())
        })
    }

    /// Sets an instance's power at once. It keeps its disks.
    pub fn set_power(&self, instance: &str, power: Power) -> Result<(), Error> {
        self.with(|stage| stage.set_power(instance, power))
    }

    /// An instance's true power. A hung guest still runs.
    pub fn power(&self, instance: &str) -> Result<Power, Error> {
        let power = self.with(|stage| stage.world.instance(instance).map(|found| found.power));
        power.ok_or_else(|| Error::no_such("instance", instance))
    }

    /// Hangs an instance's guest, which then ignores a soft shutdown for as long as its cloud waits.
    /// For an instance whose stop never ends, set [`Power::HostLost`].
    pub fn hang_guest(&self, instance: &str) -> Result<(), Error> {
        self.with(|stage| stage.hang_guest(instance))
    }

    /// Deletes an instance, and frees its data disks at once.
    pub fn delete_instance(&self, instance: &str) -> Result<(), Error> {
        self.with(|stage| stage.delete_instance(instance))
    }

    /// Starts `fault`.
    pub fn inject(&self, fault: &Fault) {
        self.with(|stage| fault.apply(stage));
    }

    /// Ends every fault. Stalled requests lose their connections, and hung operations fail.
    pub fn clear_faults(&self) {
        self.with(|stage| stage.clear_faults());
    }

    /// From now on operations are accepted, but do not finish.
    pub fn hold_operations(&self) {
        self.with(|stage| stage.world.hold(Hold::BeforeFinish));
    }

    /// Lets held operations finish, and holds no more.
    pub fn release_operations(&self) {
        self.with(|stage| stage.world.release());
    }

    /// How many requests have arrived.
    pub fn counts(&self) -> Counts {
        self.with(|stage| stage.log.counts.clone())
    }
}
