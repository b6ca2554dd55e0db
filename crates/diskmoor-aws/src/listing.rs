//! Everything in the region. A name is the tag `Name`, as in AWS's console.

use diskmoor_core::{ListedDisk, ListedInstance, Presence, Result};
use diskmoor_engine::{DiskMatches, InstanceMatches};

use crate::{client::Client, view};

const NAME_TAG: &str = "Name";

pub(crate) async fn instances(client: &Client, matches: &mut InstanceMatches) -> Result<()> {
    let add = |instance| {
        let Presence::Present(instance) = view::instance_presence(instance) else { return };
        let mut listed = ListedInstance::new(instance.id.clone(), view::power(&instance));
        (listed.zone, listed.tags) = (instance.zone, instance.tags.into_iter().collect());
        listed.name = listed.tags.get(NAME_TAG).cloned();
        matches.add(listed);
    };
    client.each_instance(add).await
}

pub(crate) async fn disks(client: &Client, matches: &mut DiskMatches) -> Result<()> {
    let add = |volume| {
        let Presence::Present(volume) = view::volume_presence(volume) else { return };
        let mut listed = ListedDisk::from(view::disk_status(&volume));
        listed.size_bytes = volume.size_gib.map(|size| u64::from(size) << 30);
        listed.tags = volume.tags.into_iter().collect();
        listed.name = listed.tags.get(NAME_TAG).cloned();
        matches.add(listed);
    };
    client.each_volume(add).await
}
