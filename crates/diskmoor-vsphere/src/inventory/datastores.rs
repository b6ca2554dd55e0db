//! Datastores, the datacenters that they are in, and vSAN's two names for a folder.

use std::{collections::HashMap, sync::Arc, time::Duration};

use diskmoor_core::{Error, ErrorKind, Result};
use diskmoor_io::text::{excerpt, first_word};
use tokio::time::Instant;

use super::{Vcenter, records::Datastore};
use crate::{
    error::{FILE_NOT_FOUND, faulted_file, invalid, is_fault, unreadable},
    id::{DiskPath, Uuid},
    session::Login,
    soap::{Container, Element, Object, Query, Ref, Request},
    wire::Vm,
};

/// How long the list of datastores is used. A name that is not in it has it read again.
const LIST_KEEPS: Duration = Duration::from_secs(300);
/// How long a folder's UUID is used. A folder that is made again gets another.
const FOLDER_KEEPS: Duration = Duration::from_secs(10);

pub(super) type Datastores = Arc<Vec<Arc<Datastore>>>;

enum Row {
    Datacenter { reference: Ref, name: String, datastores: Vec<Ref> },
    Datastore { reference: Ref, name: String, url: String, kind: String },
    Hidden,
}

impl Vcenter {
    /// Every datastore. An error if the user sees no datacenter, or not the configured ones.
    pub(super) async fn datastores(&self) -> Result<Datastores> {
        self.datastores.get(LIST_KEEPS, || self.list_datastores()).await
    }

    pub(super) async fn fresh_datastores(&self) -> Result<Datastores> {
        self.datastores.get(Duration::ZERO, || self.list_datastores()).await
    }

    /// Whether the last list had a datastore of this name.
    pub(crate) fn knows_datastore(&self, name: &str) -> bool {
        self.datastores.latest().is_some_and(|all| all.iter().any(|each| each.name == name))
    }

    async fn list_datastores(&self) -> Result<Vec<Arc<Datastore>>> {
        let query = Query::all(Container::Datacenters)
            .then("Datacenter", "datastore")
            .read("Datacenter", &["name", "datastore"])
            .read("Datastore", &["name", "summary.url", "summary.type"]);
        let rows = self.client.retrieve(&query, Row::read).await?;
        let mut homes = HashMap::new();
        let mut datacenters = Vec::new();
        for row in &rows {
            if let Row::Datacenter { reference, name, datastores } = row {
                datacenters.push((reference, name));
                homes.extend(datastores.iter().map(|datastore| (datastore, (reference, name))));
            }
        }
        self.check_datacenters(&datacenters)?;
        let datastores = rows.iter().filter_map(|row| {
            let Row::Datastore { reference, name, url, kind } = row else { return None };
            let (datacenter, datacenter_name) = *homes.get(reference)?;
            let is_home = |wanted: &String| names_datacenter(wanted, datacenter, datacenter_name);
            Some(Arc::new(Datastore {
                reference: reference.clone(),
                name: name.clone(),
                url: url.clone(),
                datacenter: datacenter.clone(),
                datacenter_name: datacenter_name.clone(),
                in_scope: self.datacenters.is_empty() || self.datacenters.iter().any(is_home),
                has_namespaces: ["vsan", "vvol"].iter().any(|it| kind.eq_ignore_ascii_case(it)),
            }))
        });
        Ok(datastores.collect())
    }

    /// What a user may not see looks absent, so seeing nothing must not pass for an empty vCenter.
    fn check_datacenters(&self, seen: &[(&Ref, &String)]) -> Result<()> {
        let host = self.client.transport().host();
        if seen.is_empty() {
            let message = format!("the user sees no datacenter in {host}; it needs System.Read");
            return Err(Error::new(ErrorKind::Denied, message));
        }
        let is_seen =
            |wanted: &String| seen.iter().any(|(r, name)| names_datacenter(wanted, r, name));
        match self.datacenters.iter().find(|wanted| !is_seen(wanted)) {
            Some(wanted) => {
                let message =
                    format!("the user sees no datacenter {} in {host}", first_word(wanted));
                Err(invalid(message).with_setup_fault(true))
            }
            None => Ok(()),
        }
    }

    /// The name of `vm`'s datacenter, if that is out of scope.
    pub(super) async fn foreign_datacenter(&self, vm: &Vm) -> Result<Option<String>> {
        if self.datacenters.is_empty() {
            return Ok(None);
        }
        let home = |all: Datastores| {
            all.iter().find(|datastore| vm.datastores.contains(&datastore.reference)).cloned()
        };
        let mut datastore = home(self.datastores().await?);
        if datastore.is_none() && !vm.datastores.is_empty() {
            datastore = home(self.datastores.get(FOLDER_KEEPS, || self.list_datastores()).await?);
        }
        Ok(datastore.filter(|it| !it.in_scope).map(|it| excerpt(&it.datacenter_name)))
    }

    /// The UUID of a VMDK, as the server writes it.
    pub(super) async fn query_disk(
        &self,
        datastore: &Datastore,
        path: &DiskPath,
    ) -> Result<String> {
        let request = |login: &Login| {
            Ok(Request::new("QueryVirtualDiskUuid", &login.content.virtual_disks, |xml| {
                xml.text("name", path).reference("datacenter", &datastore.datacenter);
            }))
        };
        self.client.read(request, returned_text).await
    }

    /// `path` as a VM's devices would spell it.
    pub(super) async fn true_path(
        &self,
        datastore: &Datastore,
        path: DiskPath,
    ) -> Result<DiskPath> {
        let Some((folder, rest)) = path.split_folder().filter(|_| datastore.has_namespaces) else {
            return Ok(path);
        };
        let uuid = match Uuid::parse_hyphenated(folder) {
            Some(uuid) => Some(uuid),
            None => self.folder_uuid(datastore, folder).await?,
        };
        let file = uuid.map_or_else(|| path.file.clone(), |uuid| format!("{uuid}/{rest}"));
        Ok(DiskPath { file, ..path })
    }

    /// `None` if there is no such folder.
    async fn folder_uuid(&self, datastore: &Datastore, folder: &str) -> Result<Option<Uuid>> {
        let key = (datastore.reference.clone(), folder.to_owned());
        if let Some(uuid) = self.folders.get(&key) {
            return Ok(Some(uuid));
        }
        let began = Instant::now();
        let uuid = match self.convert_folder(datastore, folder).await {
            Ok(uuid) => Some(uuid),
            Err(error) if error.is_retryable() => return Err(error),
            Err(_) => self.probe_folder(datastore, folder).await?,
        };
        if let Some(uuid) = uuid {
            self.folders.put(key, uuid, FOLDER_KEEPS.saturating_sub(began.elapsed()));
        }
        Ok(uuid)
    }

    async fn convert_folder(&self, datastore: &Datastore, folder: &str) -> Result<Uuid> {
        let request = |login: &Login| {
            let manager = login.content.namespaces.as_ref();
            let manager = manager.ok_or_else(|| unreadable("it has no namespace manager"))?;
            Ok(Request::new("ConvertNamespacePathToUuidPath", manager, |xml| {
                xml.reference("datacenter", &datastore.datacenter);
                xml.text(
                    "namespaceUrl",
                    format!("{}/{folder}", datastore.url.trim_end_matches('/')),
                );
            }))
        };
        let url = self.client.read(request, returned_text).await?;
        let last = url.trim_end_matches('/').rsplit('/').next();
        last.and_then(Uuid::parse_hyphenated).ok_or_else(|| unreadable("a folder has no UUID"))
    }

    /// Asks for a file that is not there: the fault names the folder by its UUID, if it exists.
    async fn probe_folder(&self, datastore: &Datastore, folder: &str) -> Result<Option<Uuid>> {
        let file = format!("{folder}/diskmoor-no-such-disk.vmdk");
        let probe = DiskPath { datastore: datastore.name.clone(), file };
        match self.query_disk(datastore, &probe).await {
            Err(error) if is_fault(&error, FILE_NOT_FOUND) => {
                let file =
                    faulted_file(&error).ok_or_else(|| unreadable("a fault names no file"))?;
                let real = file.rsplit('/').nth(1).and_then(|part| part.rsplit(']').next());
                Ok(real.and_then(|name| Uuid::parse_hyphenated(name.trim())))
            }
            Err(error) => Err(error),
            Ok(_) => Err(unreadable(format_args!("{probe} should not exist"))),
        }
    }
}

impl Row {
    fn read(object: &Object<'_>) -> Result<Self> {
        let reference = object.reference.clone();
        let Some(name) = object.text("name").map(str::to_owned) else { return Ok(Self::Hidden) };
        if reference.kind == "Datacenter" {
            let datastores = object.references("datastore")?;
            return Ok(Self::Datacenter { reference, name, datastores });
        }
        // Without its type, a vSAN datastore would pass for one whose folders have one name.
        let Some(kind) = object.text("summary.type").map(str::to_owned) else {
            return Ok(Self::Hidden);
        };
        let url = object.text("summary.url").unwrap_or(&reference.id).to_owned();
        Ok(Self::Datastore { reference, name, url, kind })
    }
}

/// Configuration gives a datacenter's name, its inventory path or its reference.
fn names_datacenter(wanted: &str, reference: &Ref, name: &str) -> bool {
    wanted.trim_end_matches('/').rsplit('/').next() == Some(name)
        || wanted.strip_prefix("Datacenter:").unwrap_or(wanted) == reference.id
}

fn returned_text(answer: Element<'_>) -> Result<String> {
    Ok(answer.required("returnval")?.text().to_owned())
}
