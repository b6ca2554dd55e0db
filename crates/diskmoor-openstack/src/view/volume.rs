//! A volume's holders.

use diskmoor_core::{AttachState, DiskId, DiskStatus, InstanceId};

use crate::wire;

/// What one read says about a volume.
#[derive(Debug)]
pub(crate) struct Volume {
    pub(crate) id: DiskId,
    pub(crate) status: String,
    pub(crate) multiattach: bool,
    pub(crate) holds: Vec<Hold>,
    pub(crate) zone: Option<String>,
}

/// One of Cinder's attachment records that names a server.
#[derive(Debug)]
pub(crate) struct Hold {
    /// `None` for an attach of our own, whose record was not worth a request.
    pub(crate) record: Option<String>,
    pub(crate) server: InstanceId,
    pub(crate) stage: Stage,
}

/// How far a record got.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// No host has been given access.
    Reserved,
    /// A host may have access.
    Connecting,
    /// Nova reported the attach done.
    Complete { device: Option<String> },
}

impl From<wire::Volume> for Volume {
    fn from(volume: wire::Volume) -> Self {
        let hold = |found: wire::VolumeAttachment| {
            let stage = Stage::Complete { device: found.device };
            Some(Hold { record: Some(found.attachment_id), server: found.server_id?, stage })
        };
        Self {
            id: volume.id,
            status: volume.status,
            multiattach: volume.multiattach,
            holds: volume.attachments.into_iter().filter_map(hold).collect(),
            zone: volume.availability_zone.filter(|zone| !zone.is_empty()),
        }
    }
}

impl Volume {
    /// Whether the status is that of an attach under way, or of a shelved holder.
    pub(crate) fn is_being_attached(&self) -> bool {
        matches!(self.status.as_str(), "reserved" | "attaching")
    }

    pub(crate) fn is_being_detached(&self) -> bool {
        self.status == "detaching"
    }

    /// Whether a server can hold it without showing among its completed attachments.
    pub(crate) fn may_hide_holders(&self) -> bool {
        match self.status.as_str() {
            "available" | "detaching" => false,
            "in-use" => self.multiattach || self.holds.is_empty(),
            _ => true,
        }
    }

    /// Adds the records that the volume itself did not show. They were read later than its status,
    /// so none counts as complete.
    pub(crate) fn merge(&mut self, records: impl IntoIterator<Item = wire::Record>) {
        for record in records {
            let known = self.holds.iter().any(|hold| hold.record.as_ref() == Some(&record.id));
            if let (Some(server), false) = (record.instance, known) {
                let stage =
                    if record.status == "reserved" { Stage::Reserved } else { Stage::Connecting };
                self.holds.push(Hold { record: Some(record.id), server, stage });
            }
        }
    }

    pub(crate) fn holds_of(&self, server: &InstanceId) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(move |hold| hold.server == *server)
    }

    /// The device name in `server`'s completed record, if it has such a record.
    pub(crate) fn completed_on(&self, server: &InstanceId) -> Option<Option<&str>> {
        self.holds_of(server).find_map(|hold| match &hold.stage {
            Stage::Complete { device } => Some(device.as_deref()),
            _ => None,
        })
    }

    /// How far it is on `server`, one of its holders. A shared volume has one status for all, so
    /// among several holders nothing tells which is being detached.
    pub(crate) fn state_on(&self, server: &InstanceId) -> AttachState {
        let alone = self.holds.iter().all(|hold| hold.server == *server);
        match self.completed_on(server) {
            Some(_) if self.is_being_detached() && alone => AttachState::Detaching,
            Some(_) if self.multiattach || !self.is_being_attached() => AttachState::Attached,
            _ => AttachState::Attaching,
        }
    }

    pub(crate) fn to_status(&self) -> DiskStatus {
        let mut status = DiskStatus::new(self.id.clone(), &self.status);
        status.zones.extend(self.zone.clone());
        status.shareable = self.multiattach;
        status.holders = self
            .holds
            .iter()
            .map(|hold| (hold.server.clone(), self.state_on(&hold.server)))
            .collect();
        status
    }
}
