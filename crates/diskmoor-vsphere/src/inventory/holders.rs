//! Which VMs hold a disk. vSphere keeps no such record, so every VM on the datastore is read.

use std::{collections::HashMap, sync::Arc};

use diskmoor_core::{DiskId, Result};
use diskmoor_io::lock;

use super::{
    Vcenter,
    records::{Survey, Tenant},
};
use crate::{
    error::{NO_PERMISSION, unavailable},
    id::DiskPath,
    soap::{Object, Query, Ref},
    wire::Vm,
};

/// With more VMs than this on a datastore, only those that changed have their devices read.
const FEW_VMS: usize = 50;
const BRIEF: [&str; 5] = [
    "name",
    "config.uuid",
    "summary.config.uuid",
    "config.changeVersion",
    "runtime.connectionState",
];

enum Row {
    Datastore(String, Vec<Ref>),
    Vm(Ref, Tenant),
}

impl Vcenter {
    pub(super) async fn survey(&self, datastore: &Ref) -> Result<Arc<Survey>> {
        let last = lock(&self.surveys).get(datastore).cloned();
        let last = last.filter(|last| last.tenants.len() > FEW_VMS);
        let full = [&BRIEF[..], &["config.hardware.device"]].concat();
        let query = Query::of([datastore.clone()])
            .then("Datastore", "vm")
            .read("Datastore", &["name", "host", "vm"])
            .read("VirtualMachine", if last.is_some() { &BRIEF } else { &full });
        let mut survey = Survey::default();
        for row in self.client.retrieve(&query, Row::read).await? {
            match row {
                Row::Datastore(name, hosts) => (survey.name, survey.hosts) = (name, hosts.into()),
                Row::Vm(reference, tenant) => _ = survey.tenants.insert(reference, tenant),
            }
        }
        if let Some(last) = last {
            for (reference, tenant) in &mut survey.tenants {
                let before = last.tenants.get(reference);
                let same = before.filter(|it| it.version.is_some() && it.version == tenant.version);
                tenant.disks = same.and_then(|before| before.disks.clone());
            }
            self.read_the_unread(&mut survey, &full).await?;
        }
        // The list of a VM's files can outlast the list of its devices.
        self.read_the_unread(&mut survey, &[&BRIEF[..], &["layoutEx.file"]].concat()).await?;
        let survey = Arc::new(survey);
        lock(&self.surveys).insert(datastore.clone(), Arc::clone(&survey));
        Ok(survey)
    }

    async fn read_the_unread(
        &self,
        survey: &mut Survey,
        properties: &[&'static str],
    ) -> Result<()> {
        let unread = survey.tenants.extract_if(|_, vm| vm.disks.is_none() && vm.denial.is_none());
        let unread: Vec<_> = unread.map(|(reference, _)| reference).collect();
        if unread.is_empty() {
            return Ok(());
        }
        let query = Query::of(unread).read("VirtualMachine", properties);
        for row in self.client.retrieve(&query, Row::read).await? {
            if let Row::Vm(reference, tenant) = row {
                survey.tenants.insert(reference, tenant);
            }
        }
        Ok(())
    }
}

impl Row {
    fn read(object: &Object<'_>) -> Result<Self> {
        if object.reference.kind == "Datastore" {
            if let Some(fault) = &object.fault {
                return Err(fault.error());
            }
            let name = object.text("name").ok_or_else(|| unavailable("a datastore has no name"))?;
            let mounts = object.get("host").into_iter().flat_map(|mounts| mounts.elements());
            let hosts = mounts.map(|mount| mount.required("key")?.reference());
            return Ok(Self::Datastore(name.to_owned(), hosts.collect::<Result<_>>()?));
        }
        let from_devices = Vm::devices(object)?.map(|devices| {
            let mut names = HashMap::new();
            for disk in devices.disks {
                let all = disk.files.into_iter().chain(disk.first_class);
                names.extend(all.map(|name| (name, disk.multi_writer)));
            }
            names
        });
        let vouches = object.text("runtime.connectionState") == Some("connected")
            && object.get("layoutEx.file").is_none();
        let denial = object.fault.as_ref().filter(|fault| fault.kind == NO_PERMISSION);
        let tenant = Tenant {
            label: Vm::label(object),
            uuid: Vm::uuid(object),
            version: object.text("config.changeVersion").filter(|_| vouches).map(str::to_owned),
            disks: from_devices.or_else(|| disk_files(object)).map(Arc::new),
            denial: denial.map(|fault| fault.error()),
        };
        Ok(Self::Vm(object.reference.clone(), tenant))
    }
}

fn disk_files(object: &Object<'_>) -> Option<HashMap<DiskId, bool>> {
    let files = object.get("layoutEx.file")?.elements();
    let descriptors = files.filter(|file| file.text_of("type") == Some("diskDescriptor"));
    let paths = descriptors.filter_map(|file| DiskPath::parse(file.text_of("name")?));
    Some(paths.map(|path| (path.id(), false)).collect::<HashMap<_, _>>())
        .filter(|it| !it.is_empty())
}
