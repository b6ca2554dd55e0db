//! vCenter: the SOAP API under `/sdk`, and the REST API's session and power calls.
//!
//! An instance's ID is its BIOS UUID. A disk's is its datastore path, or the UUID of a first class
//! disk. A zone is a datacenter with one host. What only vSphere has is staged through [`attr`].

pub mod attr;
mod caller;
mod collector;
mod devices;
mod disks;
mod fault;
mod inventory;
mod power;
mod properties;
mod reconfigure;
mod rest;
mod schema;
mod service;
mod tasks;
mod value;

use std::collections::{BTreeMap, VecDeque};

pub use self::inventory::{
    DATACENTERS, USER, VCENTER_UUID, disk_uuid, file_of, first_class_id, vm_reference,
};
use self::service::Session;
use crate::front::{Call, Class, ClientConfig, Endpoint, Front, Rejection, Reply};
use crate::host::message::{Request, Response};
use crate::model::{Disk, DiskSpec, Failure, Instance, InstanceSpec, Link, OperationId, World};

/// The vSphere front.
#[derive(Debug, Default)]
pub struct VsphereFront {
    /// By cookie.
    sessions: BTreeMap<String, Session>,
    /// The VMs that show another's BIOS UUID, by that UUID.
    copies: BTreeMap<String, Vec<String>>,
    /// The disks whose ID is not their path, by datacenter and path.
    files: BTreeMap<(String, String), String>,
    /// The latest finished tasks, of all VMs and of each.
    finished: VecDeque<OperationId>,
    finished_on: BTreeMap<String, VecDeque<OperationId>>,
}

impl VsphereFront {
    /// Moves an attached disk into its VM's folder, as Storage vMotion does. Returns its new path.
    pub fn migrate_disk(&mut self, world: &mut World, disk: &str) -> Option<String> {
        let vm = world.instance(&world.disk(disk)?.links.first()?.instance)?;
        let (name, zone) = (inventory::vm_name(vm), vm.zone.clone());
        let home = inventory::usual_datastore(&zone).name;
        let path = format!("[{home}] {name}/{name}_{}.vmdk", world.next_serial());
        world.edit_disk(disk, |disk| disk.attrs.set(attr::FILE, &path));
        self.files.insert((zone, path.clone()), disk.to_owned());
        Some(path)
    }

    /// How many views, filters and unread pages the live sessions hold.
    pub fn server_objects(&self, world: &World) -> usize {
        let live = self.sessions.iter().filter(|(cookie, _)| world.auth.accepts(cookie));
        live.map(|(_, session)| session.objects()).sum()
    }
}

impl Front for VsphereFront {
    fn create_instance(&mut self, world: &mut World, spec: &InstanceSpec) -> String {
        let id = inventory::vm_uuid(world.next_serial());
        let vm = Instance::new(&id, inventory::datacenter(spec.zone), spec);
        if let Some(uuid) = spec.attrs.get(attr::BIOS_UUID) {
            self.copies.entry(uuid.to_owned()).or_default().push(id.clone());
        }
        let name = inventory::vm_name(&vm);
        let path = format!("[{}] {name}/{name}.vmdk", inventory::usual_datastore(&vm.zone).name);
        world.insert_disk(Disk::new(&path, &vm.zone, &DiskSpec::default()));
        world.insert_instance(vm);
        let slot = if spec.attrs.has(attr::BOOTS_FROM_SATA) { devices::SATA_SLOT } else { "0:0" };
        world.put_link(Link {
            boot: true,
            delete_with_instance: true,
            ..Link::new(&id, path, slot)
        });
        id
    }

    fn create_disk(&mut self, world: &mut World, spec: &DiskSpec) -> String {
        let (serial, zone) = (world.next_serial(), inventory::datacenter(spec.zone));
        let datastore = spec.attrs.get(attr::DATASTORE);
        let datastore = datastore.unwrap_or(inventory::usual_datastore(zone).name);
        let path = spec.attrs.get(attr::FILE).map_or_else(
            || format!("[{datastore}] {}/disk-{serial}.vmdk", inventory::volume_folder(datastore)),
            str::to_owned,
        );
        let id = match spec.attrs.has(attr::FIRST_CLASS) {
            true => format!("7d3f90ab-51c4-4e0a-9b6e-{serial:012x}"),
            false if world.disk(&path).is_some() => format!("{zone}/{path}"),
            false => path.clone(),
        };
        let mut disk = Disk::new(&id, zone, spec);
        if id != path {
            disk.attrs.set(attr::FILE, &path);
            self.files.insert((zone.to_owned(), path), id.clone());
        }
        world.insert_disk(disk);
        id
    }

    fn new_link(&mut self, world: &mut World, instance: &str, disk: &str) -> Link {
        let (bus, unit) = world.instance(instance).map_or((0, 0), devices::free_slot);
        if world.instance(instance).is_some_and(|vm| devices::controller(vm, bus).is_none()) {
            devices::add_controller(world, instance, bus);
        }
        let mut link = Link::new(instance, disk, format!("{bus}:{unit}"));
        if world.disk(disk).is_some_and(|disk| disk.shareable) {
            link.attrs.set(attr::MULTI_WRITER, "");
        }
        link
    }

    fn client_config(&self, world: &mut World, endpoint: &Endpoint) -> ClientConfig {
        let config = ClientConfig::default()
            .var("GOVC_URL", format!("{}/sdk", endpoint.origin))
            .var("GOVC_USERNAME", USER)
            .var("GOVC_PASSWORD", world.auth.secret());
        match &endpoint.ca_pem {
            Some(pem) => config.file("GOVC_TLS_CA_CERTS", "vcenter-ca.pem", pem),
            None => config,
        }
    }

    fn alias(&self, world: &World, id: &str) -> Option<String> {
        world.instance(id).map(|vm| inventory::Moref::vm(vm).id)
    }

    fn classify(&self, request: &Request) -> Call {
        match request.path.as_str() {
            service::VERSIONS_PATH => Call::new(Class::Login, "vimServiceVersions"),
            "/sdk" => schema::classify(&request.text()),
            _ => rest::classify(request),
        }
    }

    fn handle(&mut self, world: &mut World, request: &Request) -> Reply {
        match (request.method.as_str(), request.path.as_str()) {
            ("GET", service::VERSIONS_PATH) => service::versions(world).into(),
            ("POST", "/sdk") => self.soap(world, request).unwrap_or_else(|f| f.response().into()),
            _ => rest::handle(world, request).into(),
        }
    }

    fn reject(&self, request: &Request, rejection: Rejection) -> Response {
        if request.path.starts_with("/sdk") {
            fault::rejection(self.classify(request), rejection)
        } else {
            rest::rejection(request, rejection)
        }
    }

    fn operation_starting(&mut self, world: &mut World, id: OperationId) -> Result<(), Failure> {
        reconfigure::check(world, id)
    }

    fn operation_finished(&mut self, world: &mut World, id: OperationId) {
        reconfigure::commit(world, id);
        self.note_finished(world, id);
    }
}
