//! Everything that is stuck in a cluster: `snapshot` reads, and `judge` compares without I/O.

mod judge;
mod snapshot;

use std::time::Duration;

use diskmoor_core::{DiskId, Error, Result, VolumeProvider};
use jiff::Timestamp;

use self::{judge::judge, snapshot::Snapshot};
use crate::Cluster;

/// How patient an [`Audit`] is. Start from `default()`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuditOptions {
    /// After how long an attach or a detach counts as stuck. The default is 5 minutes.
    pub stuck_after: Duration,
    /// The pause before the second look, which a finding must survive. The default of 15 seconds
    /// outlasts the lag of EC2's reads.
    pub confirm_after: Duration,
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self { stuck_after: Duration::from_secs(300), confirm_after: Duration::from_secs(15) }
    }
}

/// Where a cluster and its cloud disagree, or a volume is stuck.
///
/// Only the disks of the cluster's PersistentVolumes are looked at, and no boot disk.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Audit {
    /// What two looks both showed, in the order of the volumes' names.
    pub findings: Vec<Finding>,
    /// How many volumes the cloud has a say about.
    pub volumes: usize,
    /// The Nodes and volumes that the cloud could not be asked about, so that findings may be missing.
    pub unread: Vec<Error>,
}

/// One thing that is wrong. Each text is one plain line for people, and its wording may change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of thing.
    pub cause: Trouble,
    /// The PersistentVolume's name.
    pub volume: String,
    /// Its disk.
    pub disk: DiskId,
    /// The Node concerned. `None` for a holder that is no Node.
    pub node: Option<String>,
    /// The same in plain words.
    pub explanation: String,
    /// The pods that have its claim and are not Ready, as `namespace/name`.
    pub pods: Vec<String>,
    /// A shell command that does no harm, even if it is run much later.
    pub command: String,
}

/// A kind of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trouble {
    /// The cloud shows the disk on an instance, and no VolumeAttachment does.
    NoVolumeAttachment,
    /// A VolumeAttachment says attached, and the cloud does not.
    NotAttached,
    /// The volume is on a Node whose machine is stopped.
    NodeOff,
    /// The volume is on a Node that is deleted, or whose machine is.
    NodeGone,
    /// An attach has taken too long.
    AttachStuck,
    /// A detach has taken too long.
    DetachStuck,
}

impl Trouble {
    /// The stable name, such as `node_off`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoVolumeAttachment => "no_volume_attachment",
            Self::NotAttached => "not_attached",
            Self::NodeOff => "node_off",
            Self::NodeGone => "node_gone",
            Self::AttachStuck => "attach_stuck",
            Self::DetachStuck => "detach_stuck",
        }
    }
}

impl Audit {
    /// Reads the cluster and the cloud, and changes neither. If it finds anything, it waits and
    /// reads both again, so that a change under way is no finding.
    pub async fn run(
        cluster: &Cluster,
        provider: &dyn VolumeProvider,
        options: &AuditOptions,
    ) -> Result<Self> {
        let look = async || {
            let snapshot = Snapshot::read(cluster, provider).await?;
            let findings = judge(&snapshot, options.stuck_after, Timestamp::now());
            Ok::<_, Error>(Self {
                findings,
                volumes: snapshot.volumes.len(),
                unread: snapshot.unread,
            })
        };
        let first = look().await?;
        if first.findings.is_empty() {
            return Ok(first);
        }
        tokio::time::sleep(options.confirm_after).await;
        let mut second = look().await?;
        second.findings.retain(|now| {
            let is_same = |then: &Finding| {
                (then.cause, &then.volume, &then.node) == (now.cause, &now.volume, &now.node)
            };
            first.findings.iter().any(is_same)
        });
        if second.unread.is_empty() {
            second.unread = first.unread;
        }
        Ok(second)
    }
}
