//! How a volume is to be used, and the attach options that this calls for.

use diskmoor_core::{AttachOptions, Capabilities};

use crate::{Code, Status};

/// Any other file system is corrupted when a second node mounts it and one of them writes.
const CLUSTER_FILE_SYSTEMS: [&str; 2] = ["gfs2", "ocfs2"];

/// What `ControllerGetCapabilities` lists. `capability as i32` is the number on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ControllerCapability {
    /// `PUBLISH_UNPUBLISH_VOLUME`
    PublishUnpublishVolume = 2,
    /// `PUBLISH_READONLY`, where the cloud can refuse writes.
    PublishReadonly = 8,
    /// `SINGLE_NODE_MULTI_WRITER`
    SingleNodeMultiWriter = 13,
    /// `LIST_VOLUMES`
    ListVolumes = 3,
    /// `LIST_VOLUMES_PUBLISHED_NODES`
    ListVolumesPublishedNodes = 10,
}

/// CSI's access modes. `try_from` reads the number on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AccessMode {
    /// One node reads and writes.
    SingleNodeWriter = 1,
    /// One node reads.
    SingleNodeReaderOnly = 2,
    /// Several nodes read.
    MultiNodeReaderOnly = 3,
    /// Several nodes read, and the caller lets one of them write.
    MultiNodeSingleWriter = 4,
    /// Several nodes read and write.
    MultiNodeMultiWriter = 5,
    /// One workload on one node reads and writes.
    SingleNodeSingleWriter = 6,
    /// Several workloads on one node read and write.
    SingleNodeMultiWriter = 7,
}

impl AccessMode {
    fn only_reads(self) -> bool {
        matches!(self, Self::SingleNodeReaderOnly | Self::MultiNodeReaderOnly)
    }

    fn is_multi_node(self) -> bool {
        use AccessMode::{MultiNodeMultiWriter, MultiNodeReaderOnly, MultiNodeSingleWriter};
        matches!(self, MultiNodeReaderOnly | MultiNodeSingleWriter | MultiNodeMultiWriter)
    }
}

impl TryFrom<i32> for AccessMode {
    type Error = Status;

    fn try_from(number: i32) -> Result<Self, Status> {
        Ok(match number {
            0 => return Err(Status::missing("the access mode")),
            1 => Self::SingleNodeWriter,
            2 => Self::SingleNodeReaderOnly,
            3 => Self::MultiNodeReaderOnly,
            4 => Self::MultiNodeSingleWriter,
            5 => Self::MultiNodeMultiWriter,
            6 => Self::SingleNodeSingleWriter,
            7 => Self::SingleNodeMultiWriter,
            _ => {
                let message = format!("the access mode {number} is unknown");
                return Err(Status::new(Code::InvalidArgument, message));
            }
        })
    }
}

/// What the workload is given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccessType {
    /// The device itself.
    Block,
    /// A file system of this type. Empty means the node plugin's default.
    Mount(String),
}

/// CSI's `VolumeCapability`, without the parts that only a node needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VolumeCapability {
    /// A device or a file system.
    pub access_type: AccessType,
    /// Who may read and write.
    pub access_mode: AccessMode,
}

impl VolumeCapability {
    /// A capability.
    pub fn new(access_type: AccessType, access_mode: AccessMode) -> Self {
        Self { access_type, access_mode }
    }

    /// The options that give this use on a cloud that `can`, or why none do.
    pub(crate) fn options(
        &self,
        read_only: bool,
        can: &Capabilities,
    ) -> Result<AttachOptions, String> {
        let mode = self.access_mode;
        let (read_only, shared) = (read_only || mode.only_reads(), mode.is_multi_node());
        if read_only && !can.read_only {
            return Err("this cloud cannot attach a disk read-only".to_owned());
        }
        if shared && !can.shared {
            return Err(format!("this cloud cannot share a disk, which {mode:?} needs"));
        }
        if shared && !mode.only_reads() && self.access_type.is_for_one_node() {
            let safe = CLUSTER_FILE_SYSTEMS.join(" or ");
            return Err(format!("{mode:?} corrupts an ordinary file system: use block, {safe}"));
        }
        Ok(AttachOptions::default().read_only(read_only).shared(shared))
    }
}

impl AccessType {
    fn is_for_one_node(&self) -> bool {
        let Self::Mount(fs_type) = self else { return false };
        !CLUSTER_FILE_SYSTEMS.iter().any(|safe| safe.eq_ignore_ascii_case(fs_type))
    }
}
