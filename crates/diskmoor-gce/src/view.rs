//! What Compute's answers say about power, attachments and holders.

use diskmoor_core::{
    AttachOptions, AttachState, AttachedDisk, Attachment, DiskId, DiskStatus, Error, ErrorKind,
    InstanceId, InstanceStatus, PowerState, Result,
};
use tokio::time::Instant;

use crate::{
    id::{Kind, Location, Resource},
    wire,
};

/// An instance, as one read showed it.
#[derive(Debug)]
pub(crate) struct Instance {
    pub(crate) resource: Resource,
    /// New for a VM that was made again under the same name.
    pub(crate) number: u64,
    pub(crate) read_at: Instant,
    /// Whether Compute has accepted a start that the status does not show yet.
    pub(crate) has_pending_start: bool,
    pub(crate) has_local_ssd: bool,
    status: String,
    /// An entry that cannot be read spoils the list, but says nothing against the power.
    devices: Result<Vec<Device>>,
}

/// A persistent disk on an instance.
#[derive(Debug)]
pub(crate) struct Device {
    pub(crate) disk: DiskId,
    pub(crate) name: String,
    pub(crate) boot: bool,
    pub(crate) read_only: bool,
}

impl Instance {
    pub(crate) fn new(resource: Resource, answer: wire::Instance) -> Result<Self> {
        let number = answer.id.parse().map_err(|_| unreadable(&resource, "its ID is no number"))?;
        let has_local_ssd = answer.disks.iter().any(wire::AttachedDisk::is_local_ssd);
        // Only a VM that is off can be without its boot disk.
        let devices = if answer.disks.is_empty() && answer.status == "RUNNING" {
            Err(unreadable(&resource, "it runs, but has no disks"))
        } else {
            (answer.disks.into_iter())
                .filter(|entry| !entry.is_local_ssd())
                .map(|entry| Device::new(&resource, entry))
                .collect()
        };
        Ok(Self {
            resource,
            number,
            read_at: Instant::now(),
            has_pending_start: false,
            has_local_ssd,
            status: answer.status,
            devices,
        })
    }

    pub(crate) fn power(&self) -> PowerState {
        match self.status.as_str() {
            "RUNNING" => PowerState::Running,
            "PENDING" | "PROVISIONING" | "STAGING" => PowerState::Starting,
            "PENDING_STOP" | "STOPPING" | "SUSPENDING" | "DEPROVISIONING" => PowerState::Stopping,
            "TERMINATED" | "STOPPED" if self.has_pending_start => PowerState::Starting,
            // Compute's word for a VM that is off and can start again. It is not deleted.
            "TERMINATED" | "STOPPED" => PowerState::Stopped,
            "SUSPENDED" => PowerState::Suspended,
            _ => PowerState::Unknown,
        }
    }

    pub(crate) fn devices(&self) -> Result<&[Device]> {
        self.devices.as_deref().map_err(Error::clone)
    }

    /// Finds a disk by its source, because whoever attached it chose the device name.
    pub(crate) fn device(&self, disk: &DiskId) -> Result<Option<&Device>> {
        Ok(self.devices()?.iter().find(|device| device.disk == *disk))
    }

    pub(crate) fn status(&self) -> Result<InstanceStatus> {
        let mut status =
            InstanceStatus::new(self.resource.instance_id(), self.power(), &self.status);
        status.zone = Some(self.resource.place.location.name().to_owned());
        for device in self.devices()? {
            let mut disk = AttachedDisk::new(AttachState::Attached);
            disk.boot = device.boot;
            disk.attachment = Some(device.attachment());
            status.disks.insert(device.disk.clone(), disk);
        }
        Ok(status)
    }
}

impl Device {
    fn new(instance: &Resource, entry: wire::AttachedDisk) -> Result<Self> {
        let (Some(source), Some(name)) = (entry.source, entry.device_name) else {
            return Err(unreadable(instance, "a persistent disk has no source or no device name"));
        };
        let read_only = match entry.mode.as_deref() {
            None | Some("READ_WRITE") => false,
            Some("READ_ONLY") => true,
            Some(_) => return Err(unreadable(instance, "a disk has an unknown mode")),
        };
        let disk = Resource::from_link(Kind::Disk, &source)
            .map_err(|error| unreadable(instance, error.message()))?;
        Ok(Self { disk: disk.disk_id(), name, boot: entry.boot, read_only })
    }

    pub(crate) fn attachment(&self) -> Attachment {
        attachment(&self.name, self.read_only)
    }
}

/// The upstream node plugin works the device name out by itself, so the publish context is empty.
pub(crate) fn attachment(device_name: &str, read_only: bool) -> Attachment {
    let mut attachment = Attachment::default();
    attachment.device_paths = vec![
        format!("/dev/disk/by-id/google-{device_name}"),
        format!("/dev/disk/by-id/scsi-0Google_PersistentDisk_{device_name}"),
    ];
    attachment.serial = Some(device_name.to_owned());
    attachment.read_only = read_only;
    attachment
}

/// A disk, as one read showed it.
#[derive(Debug)]
pub(crate) struct Disk {
    pub(crate) resource: Resource,
    pub(crate) status: String,
    pub(crate) zones: Vec<String>,
    pub(crate) users: Vec<InstanceId>,
    pub(crate) access: Access,
}

/// How many instances a disk is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// A Hyperdisk for one instance.
    Single,
    /// A Hyperdisk for several writers.
    ManyWriters,
    /// A Hyperdisk that nobody can write to.
    ManyReaders,
    /// A persistent disk: one writer, or several readers.
    WriterOrReaders,
    /// A `pd-ssd`: the same, unless it was made for two writers, which the v1 API does not show.
    PerhapsTwoWriters,
}

impl Disk {
    pub(crate) fn new(resource: Resource, answer: wire::Disk) -> Result<Self> {
        let users = answer
            .users
            .iter()
            .map(|link| Ok(Resource::from_link(Kind::Instance, link)?.instance_id()))
            .collect::<Result<_>>()
            .map_err(|error| unreadable(&resource, error.message()))?;
        let zones = match &resource.place.location {
            Location::Zone(zone) => vec![zone.clone()],
            Location::Region(_) => {
                answer.replica_zones.iter().map(|link| last_segment(link).to_owned()).collect()
            }
        };
        let access = match (answer.access_mode.as_deref(), answer.r#type.as_deref()) {
            (Some("READ_WRITE_MANY"), _) => Access::ManyWriters,
            (Some("READ_ONLY_MANY"), _) => Access::ManyReaders,
            (Some(_), _) => Access::Single,
            (None, Some(link)) if last_segment(link) == "pd-ssd" => Access::PerhapsTwoWriters,
            (None, _) => Access::WriterOrReaders,
        };
        Ok(Self { resource, status: answer.status, zones, users, access })
    }

    pub(crate) fn status(&self) -> DiskStatus {
        let mut status = DiskStatus::new(self.resource.disk_id(), &self.status);
        status.zones.clone_from(&self.zones);
        status.shareable = matches!(self.access, Access::ManyWriters | Access::ManyReaders);
        status.holders =
            self.users.iter().map(|user| (user.clone(), AttachState::Attached)).collect();
        status
    }

    /// Whether a further holder is worth asking for. Compute has the last word: a disk shows neither
    /// its holders' modes nor `multiWriter`, and Compute refuses what would give it a second writer.
    pub(crate) fn can_share(&self, options: &AttachOptions) -> bool {
        match self.access {
            Access::Single => false,
            Access::WriterOrReaders => options.read_only,
            Access::ManyWriters | Access::ManyReaders | Access::PerhapsTwoWriters => true,
        }
    }
}

fn last_segment(link: &str) -> &str {
    link.rsplit_once('/').map_or(link, |(_, last)| last)
}

fn unreadable(resource: &Resource, why: &str) -> Error {
    Error::new(
        ErrorKind::Other,
        format!("cannot understand Compute's answer for {resource}: {why}"),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const VM: &str = "projects/p/zones/z-a/instances/vm";

    fn instance(status: &str, disks: Value) -> Instance {
        let answer = json!({"id": "7", "selfLink": VM, "status": status, "disks": disks});
        let resource = Resource::from_link(Kind::Instance, VM).unwrap();
        Instance::new(resource, serde_json::from_value(answer).unwrap()).unwrap()
    }

    #[test]
    fn only_terminated_and_stopped_cannot_write() {
        for (statuses, power) in [
            ("RUNNING", PowerState::Running),
            ("PENDING PROVISIONING STAGING", PowerState::Starting),
            ("PENDING_STOP STOPPING SUSPENDING DEPROVISIONING", PowerState::Stopping),
            ("TERMINATED STOPPED", PowerState::Stopped),
            ("SUSPENDED", PowerState::Suspended),
            ("REPAIRING HIBERNATING terminated", PowerState::Unknown),
        ] {
            for status in statuses.split(' ') {
                assert_eq!(instance(status, json!([])).power(), power, "{status}");
            }
        }
    }

    #[test]
    fn a_local_ssd_is_no_disk_of_ours() {
        let vm = instance("RUNNING", json!([{"type": "SCRATCH", "deviceName": "local-ssd-0"}]));
        assert!(vm.status().unwrap().disks.is_empty());
    }

    #[test]
    fn only_a_vm_that_is_off_can_have_no_disks() {
        assert!(instance("RUNNING", json!([])).devices().is_err());
        assert!(instance("TERMINATED", json!([])).devices().unwrap().is_empty());
    }

    #[test]
    fn an_unreadable_entry_is_an_error_and_not_a_detached_disk() {
        for entry in [json!({"deviceName": "d"}), json!({"deviceName": "d", "source": "disks/d"})] {
            let vm = instance("TERMINATED", json!([entry]));
            assert!(vm.device(&"projects/p/zones/z-a/disks/d".into()).is_err());
            assert!(vm.status().is_err());
            assert_eq!(vm.power(), PowerState::Stopped);
        }
    }
}
