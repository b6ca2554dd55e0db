//! Learns who holds some disks, in bulk reads.

use std::collections::{BTreeMap, BTreeSet};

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

pub(crate) type Holders = BTreeMap<InstanceId, Sighting>;

/// The holders of each of `disks`, which are resolved. A deleted disk has none.
pub(crate) async fn survey(
    provider: &dyn VolumeProvider,
    disks: Vec<DiskId>,
) -> Vec<(DiskId, Result<Holders>)> {
    let mut statuses = provider.inspect_disks(&disks).await;
    let present = statuses.values().filter_map(|status| status.as_ref().ok()?.as_ref().present());
    let holders: BTreeSet<_> = present.flat_map(|status| status.holders.keys().cloned()).collect();
    let mut instances = provider.inspect_instances(&Vec::from_iter(holders)).await;

    let mut sighting = |disk: &DiskId, holder: &InstanceId, state: AttachState| {
        let shown = match instances.get_mut(holder) {
            Some(Ok(Presence::Present(instance))) => instance.disks.remove(disk),
            _ => None,
        };
        match shown {
            _ if state != AttachState::Attached => Sighting::InTransit,
            Some(shown) if shown.state != AttachState::Attached => Sighting::InTransit,
            shown => Sighting::Attached(shown.and_then(|shown| shown.attachment)),
        }
    };
    let mut answers = Vec::with_capacity(disks.len());
    for disk in disks {
        let holders = statuses.remove(&disk).unwrap_or_else(|| Err(unanswered())).map(|status| {
            let holders = status.present().map(|status| status.holders).unwrap_or_default();
            holders
                .into_iter()
                .map(|(id, state)| (id.clone(), sighting(&disk, &id, state)))
                .collect()
        });
        answers.push((disk, holders));
    }
    answers
}

pub(crate) fn unanswered() -> Error {
    Error::new(ErrorKind::Other, "the provider gave no answer for it")
}
