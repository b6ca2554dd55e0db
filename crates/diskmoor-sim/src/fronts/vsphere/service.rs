//! Versions, sessions, searching, and the way from a request to its method.

use std::collections::{BTreeMap, BTreeSet};

use super::caller::{Caller, offered};
use super::collector::Collector;
use super::fault::{Fault, answer};
use super::inventory::{self, Moref, ROOT_FOLDER, USER, VCENTER_UUID};
use super::schema::{self, Arg};
use super::{VsphereFront, attr, disks, power, tasks};
use crate::front::Reply;
use crate::host::message::{Request, Response};
use crate::model::World;

pub(super) const VERSIONS_PATH: &str = "/sdk/vimServiceVersions.xml";

/// Each manager's field in the service content, its type and its ID, in schema order.
const MANAGERS: [(&str, &str, &str); 9] = [
    ("rootFolder", "Folder", ROOT_FOLDER),
    ("propertyCollector", "PropertyCollector", "propertyCollector"),
    ("viewManager", "ViewManager", "ViewManager"),
    ("sessionManager", "SessionManager", "SessionManager"),
    ("taskManager", "TaskManager", "TaskManager"),
    ("searchIndex", "SearchIndex", "SearchIndex"),
    ("datastoreNamespaceManager", "DatastoreNamespaceManager", "DatastoreNamespaceManager"),
    ("virtualDiskManager", "VirtualDiskManager", "virtualDiskManager"),
    ("vStorageObjectManager", "VcenterVStorageObjectManager", "VStorageObjectManager"),
];

/// The objects that die with a login.
#[derive(Debug, Default)]
pub(super) struct Session {
    /// The types that each view lists.
    pub(super) views: BTreeMap<String, Vec<String>>,
    /// The tasks in each `ListView`.
    pub(super) lists: BTreeMap<String, BTreeSet<Moref>>,
    pub(super) collector: Collector,
}

impl Session {
    pub(super) fn objects(&self) -> usize {
        self.views.len()
            + self.lists.values().map(|it| 1 + it.len()).sum::<usize>()
            + self.collector.objects()
    }
}

pub(super) fn versions(world: &World) -> Response {
    let prior: String =
        offered(world).map(|version| format!("<version>{version}</version>")).collect();
    let text = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\" ?><namespaces version=\"1.0\"><namespace>\
         <name>urn:vim25</name><version>u5C0FFEE1</version><priorVersions>{prior}</priorVersions>\
         </namespace></namespaces>"
    );
    Response::xml(200, text)
}

impl VsphereFront {
    pub(super) fn soap(&mut self, world: &mut World, request: &Request) -> Result<Reply, Fault> {
        let caller = Caller::of(world, request)?;
        let body = request.text();
        let document = schema::parse(&body)?;
        let call = schema::check(&document)?;
        let (method, this) = (call.name(), call.moref("_this"));
        if attr::lists(world, attr::MISSING_METHODS, method) {
            return Err(schema::no_method(method));
        }
        if MANAGERS.iter().any(|(_, kind, id)| *kind == this.kind && *id != this.id) {
            return Err(Fault::no_object(&this));
        }
        let content = match method {
            "RetrieveServiceContent" => content(world),
            "Login" => return self.log_in(world, &caller, call).map(Reply::from),
            "RetrievePropertiesEx" => self.retrieve(world, &caller, call)?,
            _ if !self.sessions.contains_key(&caller.cookie) => {
                return Err(Fault::not_authenticated());
            }
            "WaitForUpdatesEx" => return self.wait_for_updates(world, caller, call),
            "Logout" => {
                world.auth.revoke(&caller.cookie);
                self.sessions.remove(&caller.cookie);
                String::new()
            }
            "FindByUuid" | "FindAllByUuid" => self.find(world, call, request.serial),
            "QueryVirtualDiskUuid" => self.query_disk_uuid(world, call)?,
            "ConvertNamespacePathToUuidPath" => disks::convert_path(call)?,
            "RetrieveVStorageObject" => disks::first_class(world, call)?,
            "RetrieveVStorageObjectAssociations" => disks::associations(world, call)?,
            "ListVStorageObject" => disks::list_first_class(world, call)?,
            "RegisterDisk" => self.register_disk(world, call)?,
            "SetVStorageObjectControlFlags" => disks::set_flags(world, call)?,
            "ReconfigVM_Task" | "AttachDisk_Task" | "DetachDisk_Task" => {
                self.begin_task(world, call)?
            }
            "PowerOffVM_Task" | "PowerOnVM_Task" => power::begin_task(world, call)?,
            _ => self.session_call(world, &caller, call)?,
        };
        Ok(answer(method, &content).into())
    }

    fn session_call(
        &mut self,
        world: &mut World,
        caller: &Caller,
        call: Arg<'_>,
    ) -> Result<String, Fault> {
        let session = self.sessions.get_mut(&caller.cookie).ok_or_else(Fault::not_authenticated)?;
        let this = call.moref("_this");
        match call.name() {
            "CreateContainerView" => {
                if call.text("container") != MANAGERS[0].2 || !call.flag("recursive") {
                    return Err(Fault::new(
                        "NotImplemented",
                        "Only views of everything are simulated",
                    ));
                }
                let id = session.collector.new_id();
                session
                    .views
                    .insert(id.clone(), call.all("type").map(|t| t.value().into()).collect());
                Ok(Moref::new("ContainerView", id).xml("returnval"))
            }
            "DestroyView" => session
                .views
                .remove(&this.id)
                .map(|_| String::new())
                .ok_or_else(|| Fault::no_object(&this)),
            "CreateListView" => {
                let id = session.collector.new_id();
                session.lists.insert(id.clone(), call.morefs("obj").collect());
                Ok(Moref::new("ListView", id).xml("returnval"))
            }
            "ModifyListView" => {
                let list =
                    session.lists.get_mut(&this.id).ok_or_else(|| Fault::no_object(&this))?;
                let exists = |task: &Moref| tasks::Task::at(world, &task.id).is_some();
                let (found, unresolved): (Vec<_>, Vec<_>) = call.morefs("add").partition(exists);
                list.extend(found);
                call.morefs("remove").for_each(|task| _ = list.remove(&task));
                world.wake_waiting_replies();
                Ok(unresolved.iter().map(|task| task.xml("returnval")).collect())
            }
            "CreateFilter" => session.collector.create_filter(call),
            "DestroyPropertyFilter" => session.collector.destroy_filter(&this),
            "ContinueRetrievePropertiesEx" => {
                session.collector.next_page(world, call.text("token"))
            }
            other => Err(schema::no_method(other)),
        }
    }

    fn log_in(
        &mut self,
        world: &mut World,
        caller: &Caller,
        call: Arg<'_>,
    ) -> Result<Response, Fault> {
        let is_right = call.text("userName").eq_ignore_ascii_case(USER)
            && call.text("password") == world.auth.secret();
        if !is_right || !caller.cookie.is_empty() {
            return Err(Fault::invalid_login());
        }
        self.sessions.retain(|cookie, _| world.auth.accepts(cookie));
        let cookie = world.auth.issue_token();
        self.sessions.insert(cookie.clone(), Session::default());
        let session = format!(
            "<returnval><key>52a1-{}</key><userName>{USER}</userName><locale>en</locale></returnval>",
            self.sessions.len()
        );
        let header = format!("vmware_soap_session=\"{cookie}\"; Path=/; HttpOnly; Secure;");
        Ok(answer("Login", &session).header("set-cookie", header))
    }

    /// The index matches letter for letter, and misses a VM that has no configuration.
    fn find(&self, world: &World, call: Arg<'_>, chance: u64) -> String {
        let uuid = call.text("uuid");
        let by_instance_uuid = call.flag("instanceUuid");
        let own_id = if by_instance_uuid { uuid.replacen("50", "42", 1) } else { uuid.to_owned() };
        let ids = self.copies.get(uuid).into_iter().flatten().chain([&own_id]);
        let found = ids.filter_map(|id| world.instance(id)).filter(|vm| {
            let shown = match by_instance_uuid {
                true => inventory::instance_uuid(vm),
                false => inventory::bios_uuid(vm).to_owned(),
            };
            shown == uuid
                && call.flag("vmSearch")
                && inventory::has_config(vm)
                && !attr::lists(world, attr::MISSING_PRIVILEGES, "System.Read")
                && (call.get("datacenter").is_none()
                    || call.moref("datacenter") == Moref::datacenter(&vm.zone))
        });
        let mut found: Vec<_> = found.map(|vm| Moref::vm(vm).xml("returnval")).collect();
        match call.name() {
            "FindByUuid" if !found.is_empty() => found.swap_remove(chance as usize % found.len()),
            _ => found.concat(),
        }
    }
}

fn content(world: &World) -> String {
    let managers = MANAGERS.map(|(field, kind, id)| match field {
        "vStorageObjectManager" if world.attrs.has(attr::LONE_HOST) => {
            Moref::new("HostVStorageObjectManager", "ha-vstorage-object-manager").xml(field)
        }
        _ => Moref::new(kind, id).xml(field),
    });
    let version = offered(world).next().unwrap_or_default();
    format!(
        "<returnval>{}<about><name>VMware vCenter Server</name><apiType>VirtualCenter</apiType>\
         <apiVersion>{version}</apiVersion><instanceUuid>{VCENTER_UUID}</instanceUuid></about>{}\
         </returnval>",
        managers[..3].concat(),
        managers[3..].concat(),
    )
}
