//! Reading servers and volumes, singly and by list.
//!
//! Members cannot filter a list by ID, so a list walks the whole project. It is used only where
//! enough of the project is wanted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use diskmoor_core::{
    AttachState, DiskId,
    ErrorKind::{Denied, Unauthenticated, Unsupported},
    InstanceId, Presence, Result,
};
use diskmoor_io::http::Pages;
use serde::de::DeserializeOwned;

use crate::{
    client::{Client, Request},
    error,
    service::Service::{self, Cinder, Nova},
    view::{Server, Volume, is_root_device},
    wire,
};

/// The most that Nova and Cinder put on a page by default.
const PAGE_SIZE: usize = 1000;
/// No operator caps pages below this, so a shorter page that has what was expected is the last.
const SHORT_PAGE: usize = 100;
/// Fewer IDs than this are read singly.
const FEWEST_FOR_A_LIST: usize = 5;
/// About how many rows of a list cost the cloud as much as one single read.
const ROWS_PER_READ: usize = 25;
/// How many of a project's attachment records are worth listing to spare one server's own list.
const RECORDS_PER_READ: usize = 250;
/// How often a list of records starts again because its marker was deleted between two pages.
const RESTARTS: usize = 5;

/// One project's servers and volumes.
#[derive(Debug)]
pub(crate) struct Inventory {
    client: Arc<Client>,
    /// How many servers the project had at least, when they were last listed.
    servers_seen: AtomicUsize,
    /// The same for volumes.
    volumes_seen: AtomicUsize,
}

/// What has a page of its own in a paged list.
pub(crate) trait Listed: DeserializeOwned {
    const SERVICE: Service;
    const COLLECTION: &'static str;
    const CALL: &'static str;

    fn id(&self) -> &str;
}

impl Listed for wire::Server {
    const SERVICE: Service = Nova;
    const COLLECTION: &'static str = "servers";
    const CALL: &'static str = "list_servers";

    fn id(&self) -> &str {
        self.id.as_str()
    }
}

impl Listed for wire::Volume {
    const SERVICE: Service = Cinder;
    const COLLECTION: &'static str = "volumes";
    const CALL: &'static str = "list_volumes";

    fn id(&self) -> &str {
        self.id.as_str()
    }
}

impl Inventory {
    pub(crate) fn new(client: Arc<Client>) -> Self {
        Self { client, servers_seen: AtomicUsize::new(0), volumes_seen: AtomicUsize::new(0) }
    }

    /// Nova's side of one server.
    pub(crate) async fn server(&self, id: &InstanceId) -> Result<Presence<Server>> {
        let request = Request::get(Nova, "get_server", ["servers", id.as_str()]);
        let found =
            self.client.find(&request, id.as_str(), |one: &wire::OneServer| one.server.id());
        let found = found.await?;
        if found.is_gone() {
            self.refuse_a_name(id).await?;
        }
        Ok(found.map(|one| one.server.into()))
    }

    /// A server's name can be a UUID too, and Nova answers a name as it answers a deleted server.
    async fn refuse_a_name(&self, given: &InstanceId) -> Result<()> {
        let request = Request::get(Nova, "find_server_by_name", ["servers"]);
        let request = request.query(Some(("name", given.as_str())));
        let page = self.client.side_read::<wire::Page<wire::Named>>(&request).await;
        // The filter is a regular expression, so it also finds longer names.
        let has_the_name = |server: &wire::Named| {
            server.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(given.as_str()))
        };
        match page.into_iter().flat_map(|page| page.items).find(has_the_name) {
            Some(wire::Named { id, .. }) if id != *given => {
                Err(error::invalid(format!("{given} is the name of server {id}; use that ID")))
            }
            _ => Ok(()),
        }
    }

    /// Whether Nova says that this project has no server `id`, not even a deleted one.
    ///
    /// Nova shows a deleted server's history to its project until an operator archives it. Where
    /// the cloud keeps that history from these credentials, nothing says so.
    pub(crate) async fn is_stranger(&self, id: &InstanceId) -> Result<bool> {
        let path = ["servers", id.as_str(), "os-instance-actions"];
        let request = Request::get(Nova, "list_actions", path);
        match self.client.find_under::<wire::History>(&request, id.as_str()).await {
            Ok(history) => Ok(history.is_gone()),
            // A path outside an application credential's access rules gets a 401.
            Err(error)
                if !error.is_retryable()
                    && matches!(error.kind(), Denied | Unauthenticated | Unsupported) =>
            {
                tracing::warn!(server = %id, %error, "cannot confirm that the server was this project's");
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// One volume with its completed attachments.
    pub(crate) async fn volume(&self, id: &DiskId) -> Result<Presence<Volume>> {
        let request = Request::get(Cinder, "get_volume", ["volumes", id.as_str()]);
        let found =
            self.client.find(&request, id.as_str(), |one: &wire::OneVolume| one.volume.id());
        Ok(found.await?.map(|one| one.volume.into()))
    }

    /// Nova's side of those of `ids` that a list is worth walking for.
    pub(crate) async fn servers(&self, ids: &[InstanceId]) -> Result<Vec<Server>> {
        self.search::<wire::Server, _>(ids, &self.servers_seen).await
    }

    /// The same for volumes.
    pub(crate) async fn volumes(&self, ids: &[DiskId]) -> Result<Vec<Volume>> {
        self.search::<wire::Volume, _>(ids, &self.volumes_seen).await
    }

    /// Visits every server or volume of the project. No limit is sent, because Nova shows a cell that
    /// is down only in a list that has no parameters.
    pub(crate) async fn each<W: Listed>(&self, mut visit: impl FnMut(W)) -> Result<()> {
        let each_page = |page: Vec<W>| {
            page.into_iter().for_each(&mut visit);
            true
        };
        self.walk(None, None, each_page).await.map(drop)
    }

    /// Adds the holders that show only in the attachment records.
    pub(crate) async fn add_hidden_holders(&self, volume: &mut Volume) -> Result<()> {
        let mut records = self.records_of(("volume_id", volume.id.as_str()), None).await?;
        records.retain(|record| record.volume_id == volume.id);
        volume.merge(records);
        Ok(())
    }

    /// The same for many volumes. False if the project has too many records for that to pay.
    pub(crate) async fn add_all_hidden_holders(&self, volumes: &mut [Volume]) -> Result<bool> {
        let Some(records) = self.all_records(volumes.len()).await? else { return Ok(false) };
        let mut by_volume = group(records, |record| Some(record.volume_id.clone()));
        for volume in volumes {
            volume.merge(by_volume.remove(&volume.id).unwrap_or_default());
        }
        Ok(true)
    }

    /// Adds Cinder's side, and the boot flag, to one server.
    pub(crate) async fn add_disk_states(&self, server: &mut Server) -> Result<()> {
        let Ok(listed) = server.disks().map(BTreeMap::len) else { return Ok(()) };
        let mut records =
            self.records_of(("instance_id", server.id.as_str()), Some(listed)).await?;
        records.retain(|record| record.instance.as_ref() == Some(&server.id));
        server.merge(&records);
        if !records.is_empty() {
            self.mark_detaching(std::slice::from_mut(server)).await?;
        }
        if server.boots_from_volume {
            // No `limit`: it also counts disks that are not volumes.
            let path = ["servers", server.id.as_str(), "os-volume_attachments"];
            let request = Request::get(Nova, "list_server_volumes", path);
            for mapping in self.client.read::<wire::Mappings>(&request).await?.mappings {
                if let Some(disk) = server.disk_mut(&mapping.volume) {
                    disk.boot = is_root_device(mapping.device.as_deref());
                }
            }
        }
        Ok(())
    }

    /// The same for many servers. False if the project has too many records for that to pay.
    pub(crate) async fn add_all_disk_states(&self, servers: &mut [Server]) -> Result<bool> {
        let Some(records) = self.all_records(servers.len()).await? else { return Ok(false) };
        let mut by_server = group(records, |record| record.instance.clone());
        for server in servers.iter_mut() {
            server.merge(&by_server.remove(&server.id).unwrap_or_default());
        }
        self.mark_detaching(servers).await?;
        if servers.iter().any(|server| server.boots_from_volume) {
            self.each_held(("bootable", "true"), servers, |server, volume| {
                let root = is_root_device(volume.completed_on(&server.id).flatten());
                let boot = root && server.boots_from_volume;
                if let Some(disk) = server.disk_mut(&volume.id) {
                    disk.boot = boot;
                }
            })
            .await?;
        }
        Ok(true)
    }

    /// A detach under way shows only in the volume's status, never in a record.
    async fn mark_detaching(&self, servers: &mut [Server]) -> Result<()> {
        self.each_held(("status", "detaching"), servers, |server, volume| {
            if volume.state_on(&server.id) == AttachState::Detaching
                && let Some(disk) = server.disk_mut(&volume.id)
            {
                disk.state = AttachState::Detaching;
            }
        })
        .await
    }

    /// Visits each volume that matches `filter` with each of `servers` that holds it.
    async fn each_held(
        &self,
        filter: (&'static str, &str),
        servers: &mut [Server],
        visit: impl Fn(&mut Server, &Volume),
    ) -> Result<()> {
        let mut by_id: BTreeMap<_, _> =
            servers.iter_mut().map(|server| (server.id.clone(), server)).collect();
        let each_page = |page: Vec<wire::Volume>| {
            for volume in page.into_iter().map(Volume::from) {
                for hold in &volume.holds {
                    if let Some(server) = by_id.get_mut(&hold.server) {
                        visit(server, &volume);
                    }
                }
            }
            true
        };
        self.walk(Some(filter), Some(PAGE_SIZE), each_page).await.map(drop)
    }

    /// Walks a list for `ids`, and gives up once single reads would have been cheaper.
    async fn search<W: Listed, T: From<W>>(
        &self,
        ids: &[impl AsRef<str>],
        seen: &AtomicUsize,
    ) -> Result<Vec<T>> {
        let budget = ids.len().saturating_mul(ROWS_PER_READ);
        if ids.len() < FEWEST_FOR_A_LIST || budget < seen.load(Relaxed) {
            return Ok(Vec::new());
        }
        let mut wanted: BTreeSet<&str> = ids.iter().map(AsRef::as_ref).collect();
        let (mut found, mut rows, mut pages) = (Vec::new(), 0, 0);
        let each_page = |page: Vec<W>| {
            rows += page.len();
            pages += 1;
            found.extend(page.into_iter().filter(|item| wanted.remove(item.id())).map(T::from));
            !wanted.is_empty() && rows < budget && pages < ids.len()
        };
        if self.walk(None, Some(budget.min(PAGE_SIZE)), each_page).await? {
            seen.store(rows, Relaxed);
        } else if !wanted.is_empty() {
            // The project is bigger than what was walked. Doubling keeps futile walks rare.
            seen.fetch_max(rows.saturating_mul(2), Relaxed);
        }
        Ok(found)
    }

    /// Hands each page to `take` for as long as it asks for more. True if the list ended.
    async fn walk<W: Listed>(
        &self,
        filter: Option<(&'static str, &str)>,
        page_size: Option<usize>,
        mut take: impl FnMut(Vec<W>) -> bool,
    ) -> Result<bool> {
        let (mut pages, mut marker) = (Pages::default(), None);
        loop {
            let request = Request::get(W::SERVICE, W::CALL, [W::COLLECTION, "detail"]);
            let request = request.query(filter).page(page_size, marker.as_deref());
            let page: wire::Page<W> = self.client.read(&request).await?;
            marker = page.items.last().filter(|_| page.has_next()).map(|last| last.id().to_owned());
            pages.count(page.items.iter().map(W::id));
            let wants_more = take(page.items);
            match &marker {
                Some(marker) if wants_more => pages.turn(marker)?,
                _ => return Ok(marker.is_none()),
            }
        }
    }

    /// The records of one server or volume, of which Nova may have told how many to `expect`.
    async fn records_of(
        &self,
        filter: (&'static str, &str),
        expect: Option<usize>,
    ) -> Result<Vec<wire::Record>> {
        let records = self.records(Some(filter), expect, usize::MAX).await?;
        Ok(records.unwrap_or_default())
    }

    /// The project's records, unless they cost more than the `spared` lists would.
    async fn all_records(&self, spared: usize) -> Result<Option<Vec<wire::Record>>> {
        if spared < FEWEST_FOR_A_LIST {
            return Ok(None);
        }
        self.records(None, None, spared.saturating_mul(RECORDS_PER_READ)).await
    }

    /// This list has no next links and an operator can lower the page size, so its end shows only
    /// as a page that is empty or shorter than the one before. `None` past `most` records.
    async fn records(
        &self,
        filter: Option<(&'static str, &str)>,
        expect: Option<usize>,
        most: usize,
    ) -> Result<Option<Vec<wire::Record>>> {
        let (mut pages, mut marker) = (Pages::default(), None);
        let (mut records, mut longest, mut restarts) = (Vec::new(), 0, 0);
        loop {
            let request = Request::get(Cinder, "list_attachments", ["attachments"]);
            let request = request.query(filter).page(Some(PAGE_SIZE), marker.as_deref());
            let page = match self.client.read::<wire::Records>(&request).await {
                Ok(page) => page.attachments,
                // Every detach deletes a record, and Cinder cannot go on from a deleted one.
                Err(refusal) if marker.is_some() && error::is_item_not_found(&refusal) => {
                    if restarts == RESTARTS {
                        return Err(refusal.with_retryable(true));
                    }
                    restarts += 1;
                    (pages, marker, records, longest) = (Pages::default(), None, Vec::new(), 0);
                    continue;
                }
                Err(error) => return Err(error),
            };
            let length = page.len();
            marker = page.last().map(|last| last.id.clone());
            pages.count(page.iter().map(|record| &record.id));
            records.extend(page);
            let as_expected = length < SHORT_PAGE && expect == Some(records.len());
            match marker.as_ref().filter(|_| length >= longest && !as_expected) {
                None => return Ok(Some(records)),
                Some(_) if records.len() > most => return Ok(None),
                Some(marker) => pages.turn(marker)?,
            }
            longest = length;
        }
    }
}

fn group<K: Ord>(
    records: Vec<wire::Record>,
    key: impl Fn(&wire::Record) -> Option<K>,
) -> BTreeMap<K, Vec<wire::Record>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    for record in records {
        if let Some(key) = key(&record) {
            groups.entry(key).or_default().push(record);
        }
    }
    groups
}
