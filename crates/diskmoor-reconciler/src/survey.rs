//! Learns who holds some disks, in bulk reads.

use std::collections::BTreeSet;

use diskmoor_core::{
    AttachState, Attachment, DiskId, Error, ErrorKind, InstanceId, Presence, Result, VolumeProvider,
};

/// What the cloud shows of one holder.
#[derive(Debug)]
pub(crate) enum Sighting {
    /// Attached, with the attachment if the instance's view gave it.
    Attached(Option<Attachment>),
    InTransit,
}

/// Not a map, which for one holder would have room for eleven.
pub(crate) type Holders = Vec<(InstanceId, Sighting)>;

/// The holders of each of `disks`, which are resolved. A deleted disk has none.
pub(crate) async fn survey(
    provider: &dyn VolumeProvider,
    disks: Vec<DiskId>,
) -> Vec<(DiskId, Result<Holders>)> {
    let mut statuses = provider.inspect_disks(&disks).await;
    let present = statuses.values().filter_map(|status| status.as_ref().ok()?.as_ref().present());
    let holders: BTreeSet<_> = present.flat_map(|status| status.holders.keys().cloned()).collect();
    let mut instances = provider.inspect_instances(&Vec::from_iter(holders)).await;

    let mut answers = Vec::with_capacity(disks.len());
    for disk in disks {
        let status = statuses.remove(&disk).unwrap_or_else(|| Err(unanswered()));
        let shown = status.as_ref().ok().and_then(|status| status.as_ref().present());
        let mut holders = Holders::with_capacity(shown.map_or(0, |status| status.holders.len()));
        for (holder, state) in shown.into_iter().flat_map(|status| &status.holders) {
            let instance = match instances.get_mut(holder) {
                Some(Ok(Presence::Present(instance))) => Some(instance),
                _ => None,
            };
            let sighting = match instance.map(|instance| instance.disks.remove(&disk)) {
                _ if *state != AttachState::Attached => Sighting::InTransit,
                Some(Some(shown)) if shown.state != AttachState::Attached => Sighting::InTransit,
                Some(Some(shown)) => Sighting::Attached(shown.attachment),
                // The two views disagree, unless the instance lists the disk under another name.
                Some(None) if denies(provider, holder, &disk).await => Sighting::InTransit,
                _ => Sighting::Attached(None),
            };
            holders.push((holder.clone(), sighting));
        }
        answers.push((disk, status.map(|_| holders)));
    }
    answers
}

async fn denies(provider: &dyn VolumeProvider, instance: &InstanceId, disk: &DiskId) -> bool {
    let answer = provider.disks_are_attached(instance, std::slice::from_ref(disk)).await;
    answer.is_ok_and(|answer| answer.get(disk) == Some(&false))
}

pub(crate) fn unanswered() -> Error {
    Error::new(ErrorKind::Other, "the provider gave no answer for it")
}
