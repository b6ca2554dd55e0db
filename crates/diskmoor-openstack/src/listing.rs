//! Everything in the project. Tags are the metadata of servers and volumes.

use std::collections::BTreeMap;

use diskmoor_core::{Error, ErrorKind, ListedDisk, ListedInstance, Result};
use diskmoor_engine::{DiskMatches, InstanceMatches};

use crate::{
    inventory::Inventory,
    view::{Server, Volume},
    wire,
};

pub(crate) async fn instances(inventory: &Inventory, matches: &mut InstanceMatches) -> Result<()> {
    let mut stub = None;
    let add = |mut server: wire::Server| {
        // Of a server whose cell is down, Nova shows little more than the ID.
        if server.volumes.is_none() {
            stub = Some(server.id.clone());
        }
        let (name, tags) = labels(server.name.take(), server.metadata.take());
        let server = Server::from(server);
        let mut listed = ListedInstance::new(server.id, server.power);
        (listed.name, listed.zone, listed.tags) = (name, server.zone, tags);
        matches.add(listed);
    };
    inventory.each(add).await?;
    stub.map_or(Ok(()), |id| {
        let message = format!("the list is incomplete, as Nova cannot reach the cell of {id}");
        Err(Error::new(ErrorKind::Unavailable, message))
    })
}

pub(crate) async fn disks(inventory: &Inventory, matches: &mut DiskMatches) -> Result<()> {
    let add = |mut volume: wire::Volume| {
        let labels = labels(volume.name.take(), volume.metadata.take());
        let size_bytes = volume.size.and_then(|size| size.checked_mul(1 << 30));
        let mut listed = ListedDisk::from(Volume::from(volume).to_status());
        ((listed.name, listed.tags), listed.size_bytes) = (labels, size_bytes);
        matches.add(listed);
    };
    inventory.each(add).await
}

fn labels(
    name: Option<String>,
    metadata: Option<wire::Metadata>,
) -> (Option<String>, BTreeMap<String, String>) {
    let tags = metadata.into_iter().flatten().map(|(key, value)| (key, value.unwrap_or_default()));
    (name.filter(|name| !name.is_empty()), tags.collect())
}
