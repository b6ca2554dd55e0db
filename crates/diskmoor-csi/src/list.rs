//! The work of `ListVolumes`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::PoisonError,
    time::Duration,
};

use diskmoor_core::{AttachState, InstanceId, ListOptions, ListedDisk};
use tokio::time::Instant;

use crate::{
    Code, Status,
    page::{ListedVolume, VolumePage},
    shared::Shared,
    status::Result,
};

/// A token is this, and the last ID of the page before.
const TOKEN_STEM: &str = "after:";
/// How long the later pages may come from the read that gave the first.
const REMAINDER_KEEPS: Duration = Duration::from_secs(30);

impl Shared {
    pub(crate) async fn list(&self, max_entries: usize, token: &str) -> Result<VolumePage> {
        let after = token.strip_prefix(TOKEN_STEM).or(token.is_empty().then_some(""));
        let after =
            after.ok_or_else(|| Status::new(Code::Aborted, "starting_token is not one of ours"))?;
        let remainder = || self.remainder.0.lock().unwrap_or_else(PoisonError::into_inner);
        let kept =
            remainder().take().filter(|it| it.0 == token && it.1.elapsed() < REMAINDER_KEEPS);
        let (read_at, mut entries) = match kept {
            Some((_, read_at, entries)) => (read_at, entries),
            None => (Instant::now(), self.volumes().await?),
        };
        entries.retain(|entry| entry.volume_id.as_str() > after);
        let mut next_token = String::new();
        if (1..entries.len()).contains(&max_entries) {
            next_token = format!("{TOKEN_STEM}{}", entries[max_entries - 1].volume_id);
            *remainder() = Some((next_token.clone(), read_at, entries.split_off(max_entries)));
        }
        Ok(VolumePage { entries, next_token })
    }

    async fn volumes(&self) -> Result<Vec<ListedVolume>> {
        let disks = self.provider.list_disks(&ListOptions::default()).await.map_err(Status::of)?;
        let node_ids = self.upstream_node_ids(&disks).await?;
        let mut volumes = Vec::with_capacity(disks.len());
        for disk in disks {
            let mut by_id = BTreeMap::<String, BTreeSet<String>>::new();
            let usual_id = || disk.csi_id.clone().unwrap_or_else(|| disk.id.to_string());
            let holders = disk.holders.iter().filter(|(_, state)| **state == AttachState::Attached);
            for (holder, _) in holders {
                let (volume_id, node_id) = match self.records.get(holder, &disk.id) {
                    Some(record) => (record.volume_id, record.node_id),
                    None => (
                        usual_id(),
                        node_ids.get(holder).cloned().unwrap_or_else(|| holder.to_string()),
                    ),
                };
                by_id.entry(volume_id).or_default().insert(node_id);
            }
            if by_id.is_empty() {
                by_id.insert(usual_id(), BTreeSet::new());
            }
            volumes.extend(by_id.into_iter().map(|(volume_id, nodes)| ListedVolume {
                volume_id,
                capacity_bytes: disk.size_bytes.unwrap_or_default(),
                published_node_ids: nodes.into_iter().collect(),
            }));
        }
        volumes.sort_by(|one, other| one.volume_id.cmp(&other.volume_id));
        Ok(volumes)
    }

    /// The instances are listed only for a cloud whose upstream driver has IDs of its own.
    async fn upstream_node_ids(
        &self,
        disks: &[ListedDisk],
    ) -> Result<BTreeMap<InstanceId, String>> {
        if disks.iter().all(|disk| disk.csi_id.is_none() || disk.holders.is_empty()) {
            return Ok(BTreeMap::new());
        }
        let listed =
            self.provider.list_instances(&ListOptions::default()).await.map_err(Status::of)?;
        Ok(listed
            .into_iter()
            .filter_map(|instance| Some((instance.id, instance.csi_id?)))
            .collect())
    }
}
