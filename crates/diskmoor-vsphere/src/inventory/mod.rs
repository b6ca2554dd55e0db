//! Finding VMs and disks in the configured vCenters.

mod all_vcenters;
mod census;
mod datastores;
mod directory;
mod disks;
mod first_class;
mod holders;
mod listing;
mod memory;
mod records;
mod shared_read;

use std::sync::{Arc, Mutex};

use diskmoor_engine::OwnOperations;
use diskmoor_io::expiring::ExpiringMap;

pub(crate) use directory::{Directory, Instance, some_of};
pub(crate) use disks::{Disk, FirstClass, read_disks};
pub(crate) use records::Datastore;

use crate::{client::Client, id::Uuid, operation::TaskWatcher, rest::Rest, soap::Ref};
use shared_read::SharedRead;

/// One vCenter, and what is remembered of it.
#[derive(Debug)]
pub(crate) struct Vcenter {
    pub(crate) client: Client,
    pub(crate) tasks: Arc<TaskWatcher>,
    /// The tasks that we have started and still follow.
    pub(crate) own_tasks: OwnOperations,
    pub(crate) rest: Option<Rest>,
    /// The datacenters that VMs must be in. Empty allows any.
    pub(crate) datacenters: Vec<String>,
    census: SharedRead<records::Census>,
    datastores: SharedRead<Vec<Arc<records::Datastore>>>,
    /// The UUID of each vSAN folder, by datastore and name.
    folders: ExpiringMap<(Ref, String), Uuid>,
    first_class_homes: Mutex<records::Homes>,
    surveys: Mutex<records::Surveys>,
}

impl Vcenter {
    pub(crate) fn new(client: Client, datacenters: Vec<String>, second_opinion: bool) -> Self {
        Self {
            tasks: TaskWatcher::new(client.clone()),
            own_tasks: OwnOperations::default(),
            rest: second_opinion.then(|| Rest::new(client.clone())),
            client,
            datacenters,
            census: SharedRead::default(),
            datastores: SharedRead::default(),
            folders: ExpiringMap::default(),
            first_class_homes: Mutex::default(),
            surveys: Mutex::default(),
        }
    }
}
