//! vCenter's catalogue of first class disks.

use std::pin::pin;

use diskmoor_core::Result;
use diskmoor_io::lock;
use futures::{StreamExt, stream};

use super::{Vcenter, records::Datastore};
use crate::{
    error::{
        ALREADY_EXISTS, Fault, INVALID_ARGUMENT, METHOD_NOT_FOUND, NOT_FOUND, faulted_file,
        is_fault, unreadable,
    },
    id::{DiskPath, Uuid},
    session::Login,
    soap::{Element, Object, Query, Request},
};

const MAX_HOMES: usize = 100_000;
pub(super) const READS_AT_ONCE: usize = 16;
const MAX_FOLDER_DEPTH: usize = 32;

impl Vcenter {
    /// The disk's file, and whether it outlives a VM.
    pub(super) async fn retrieve_first_class(
        &self,
        datastore: &Datastore,
        id: Uuid,
    ) -> Result<(DiskPath, bool)> {
        let read = |config: Element<'_>| {
            let kept = config.child("keepAfterDeleteVm").map(Element::flag).transpose()?;
            Ok((file_of(config)?, kept.unwrap_or_default()))
        };
        let found = self.read_first_class(datastore, id, read).await?;
        let mut homes = lock(&self.first_class_homes);
        if homes.by_id.len() >= MAX_HOMES {
            homes.by_id.clear();
        }
        homes.by_id.insert(id, datastore.reference.clone());
        homes.latest = Some(datastore.reference.clone());
        Ok(found)
    }

    /// The disk's file, and its size if the catalogue has it.
    pub(super) async fn describe_first_class(
        &self,
        datastore: &Datastore,
        id: Uuid,
    ) -> Result<(DiskPath, Option<u64>)> {
        let read = |config: Element<'_>| {
            let size = config.number_of::<u64>("capacityInMB")?;
            Ok((file_of(config)?, size.and_then(|size| size.checked_mul(1 << 20))))
        };
        self.read_first_class(datastore, id, read).await
    }

    async fn read_first_class<T>(
        &self,
        datastore: &Datastore,
        id: Uuid,
        read: impl Fn(Element<'_>) -> Result<T>,
    ) -> Result<T> {
        let request = |login: &Login| {
            Ok(Request::new("RetrieveVStorageObject", login.content.first_class_disks()?, |xml| {
                xml.id("id", id).reference("datastore", &datastore.reference);
            }))
        };
        let read = |answer: Element<'_>| read(answer.required("returnval")?.required("config")?);
        self.client.read(request, read).await
    }

    /// The object IDs of the VMs that vCenter has on record for the disk.
    pub(super) async fn first_class_holders(
        &self,
        datastore: &Datastore,
        id: Uuid,
    ) -> Result<Vec<String>> {
        let request = |login: &Login| {
            let manager = login.content.first_class_disks()?;
            Ok(Request::new("RetrieveVStorageObjectAssociations", manager, |xml| {
                xml.group("ids", |xml| {
                    _ = xml.id("id", id).reference("datastore", &datastore.reference)
                });
            }))
        };
        let read = |answer: Element<'_>| {
            let record = answer.required("returnval")?;
            if let Some(fault) = record.child("fault") {
                return Err(Fault::localized(fault).error());
            }
            let vms = record.children("vmDiskAssociations");
            vms.map(|vm| Ok(vm.required("vmId")?.text().to_owned())).collect()
        };
        self.client.read(request, read).await
    }

    /// Sets `keepAfterDeleteVm`, without which deleting a VM deletes the disks that it holds.
    pub(crate) async fn keep_first_class(&self, datastore: &Datastore, id: Uuid) -> Result<()> {
        let login = self.client.login().await?;
        let manager = login.content.first_class_disks()?;
        let request = Request::new("SetVStorageObjectControlFlags", manager, |xml| {
            xml.id("id", id).reference("datastore", &datastore.reference);
            xml.text("controlFlags", "keepAfterDeleteVm");
        });
        match self.client.write(&request, |_| Ok(())).await {
            Err(error) if is_fault(&error, METHOD_NOT_FOUND) => {
                tracing::warn!(disk = %id, "before 6.7, vCenter cannot make a disk outlive its VM");
                Ok(())
            }
            result => result,
        }
    }

    /// The same for the VMDK at `path`. Only a first class disk has the flag, so it is made one.
    pub(crate) async fn keep_vmdk(&self, datastore: &Datastore, path: &DiskPath) -> Result<()> {
        if let Err(cause) = self.client.login().await?.content.first_class_disks() {
            tracing::warn!(disk = %path, %cause, "cannot make the disk outlive its VM");
            return Ok(());
        }
        let path = &path.on(&datastore.name);
        let (id, kept) = match self.register(datastore, path).await {
            Ok(id) => (id, false),
            // vCenter and vcsim differ in how they say that it is one already.
            Err(error)
                if is_fault(&error, ALREADY_EXISTS) || is_fault(&error, INVALID_ARGUMENT) =>
            {
                let ids = match faulted_file(&error).and_then(Uuid::parse_hyphenated) {
                    Some(id) => vec![id],
                    None => self.list_first_class(datastore).await?,
                };
                self.first_class_at(datastore, path, ids).await?.ok_or(error)?
            }
            Err(error) => return Err(error),
        };
        if kept { Ok(()) } else { self.keep_first_class(datastore, id).await }
    }

    /// Puts a VMDK in the catalogue. Its file stays where it is.
    async fn register(&self, datastore: &Datastore, path: &DiskPath) -> Result<Uuid> {
        let datacenter = self.datacenter_path(datastore).await?;
        let mut url =
            self.client.origin().url(["folder"].into_iter().chain(path.file.split('/')))?;
        url.query_pairs_mut()
            .append_pair("dcPath", &datacenter)
            .append_pair("dsName", &datastore.name);
        let login = self.client.login().await?;
        let request = Request::new("RegisterDisk", login.content.first_class_disks()?, |xml| {
            xml.text("path", &url);
        });
        let read = |answer: Element<'_>| {
            read_id(answer.required("returnval")?.required("config")?.required("id")?)
        };
        self.client.write(&request, read).await
    }

    /// The datacenter's name, after those of the folders that it lies in.
    async fn datacenter_path(&self, datastore: &Datastore) -> Result<String> {
        let (mut names, mut next) = (Vec::new(), datastore.datacenter.clone());
        let read = |object: &Object<'_>| {
            if let Some(fault) = &object.fault {
                return Err(fault.error());
            }
            let parent = object.get("parent").map(Element::reference).transpose()?;
            Ok((object.text("name").unwrap_or_default().to_owned(), parent))
        };
        for _ in 0..MAX_FOLDER_DEPTH {
            let kind = if names.is_empty() { "Datacenter" } else { "Folder" };
            let query = Query::of([next]).read(kind, &["name", "parent"]);
            let found = self.client.retrieve(&query, read).await?.pop();
            // Only the root folder has no parent, and paths leave it out.
            match found.ok_or_else(|| unreadable("a datacenter's folder is missing"))? {
                (_, None) => return Ok(names.join("/")),
                (name, Some(parent)) => {
                    names.insert(0, name);
                    next = parent;
                }
            }
        }
        Err(unreadable("a datacenter's folders do not end"))
    }

    pub(super) async fn list_first_class(&self, datastore: &Datastore) -> Result<Vec<Uuid>> {
        let request = |login: &Login| {
            Ok(Request::new("ListVStorageObject", login.content.first_class_disks()?, |xml| {
                xml.reference("datastore", &datastore.reference);
            }))
        };
        let read = |answer: Element<'_>| answer.children("returnval").map(read_id).collect();
        self.client.read(request, read).await
    }

    /// The one of `ids` whose file is `path`, and whether it outlives a VM.
    async fn first_class_at(
        &self,
        datastore: &Datastore,
        path: &DiskPath,
        ids: Vec<Uuid>,
    ) -> Result<Option<(Uuid, bool)>> {
        let read = |id| async move { (id, self.retrieve_first_class(datastore, id).await) };
        let mut reads = pin!(stream::iter(ids).map(read).buffered(READS_AT_ONCE));
        let mut failure = None;
        while let Some((id, found)) = reads.next().await {
            match found {
                Ok((file, kept)) if file == *path => return Ok(Some((id, kept))),
                // Another disk that cannot be read does not hide this one.
                Err(error) if !is_fault(&error, NOT_FOUND) => failure = Some(error),
                _ => {}
            }
        }
        failure.map_or(Ok(None), Err)
    }
}

fn file_of(config: Element<'_>) -> Result<DiskPath> {
    let path = config.required("backing")?.text_of("filePath").and_then(DiskPath::parse);
    path.ok_or_else(|| unreadable("a disk names no file"))
}

fn read_id(id: Element<'_>) -> Result<Uuid> {
    let id = id.text_of("id").and_then(Uuid::parse_hyphenated);
    id.ok_or_else(|| unreadable("a first class disk has no ID"))
}
