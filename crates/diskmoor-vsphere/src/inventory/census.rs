//! Finding VMs in one vCenter, and reading them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use diskmoor_core::Result;
use diskmoor_engine::Purpose;

use super::{Vcenter, records::Census};
use crate::{
    error::{METHOD_NOT_FOUND, NO_PERMISSION, is_fault},
    id::Uuid,
    session::Login,
    soap::{Container, Element, Object, Query, Ref, Request},
    wire::{Task, Vm},
};

enum Found {
    Vm(Box<Result<Vm>>, Ref),
    Task(Task),
    Nothing,
}

impl Vcenter {
    pub(super) async fn census(&self, age: Duration) -> Result<Arc<Census>> {
        let properties = ["name", "config.uuid", "config.instanceUuid", "summary.config.uuid"];
        let read = |object: &Object<'_>| {
            let instance_uuid = object.text("config.instanceUuid").and_then(Uuid::parse);
            let name = object.text("name").and_then(Uuid::parse);
            Ok((object.reference.clone(), Vm::label(object), Vm::uuid(object), instance_uuid, name))
        };
        let count = || async {
            let query = Query::all(Container::Vms).read("VirtualMachine", &properties);
            let mut census = Census::default();
            for (reference, label, uuid, instance_uuid, name) in
                self.client.retrieve(&query, read).await?
            {
                census.by_name.extend(name.map(|name| (name, label.clone())));
                let Some(uuid) = uuid else {
                    census.nameless.push((reference, label));
                    continue;
                };
                census.by_uuid.entry(uuid).or_default().push(reference);
                census.by_instance_uuid.extend(instance_uuid.map(|other| (other, uuid)));
            }
            Ok(census)
        };
        self.census.get(age, count).await
    }

    /// Asks the search index, which misses a VM whose files are out of reach.
    pub(super) async fn search(&self, uuid: Uuid) -> Result<Vec<Ref>> {
        // `FindByUuid` would pick one of several copies at random.
        let request = |login: &Login| {
            Ok(Request::new("FindAllByUuid", &login.content.search, |xml| {
                xml.text("uuid", uuid).text("vmSearch", true).text("instanceUuid", false);
            }))
        };
        match self.client.read(request, |answer: Element<'_>| answer.references()).await {
            Err(error) if is_fault(&error, METHOD_NOT_FOUND) => Ok(Vec::new()),
            result => result,
        }
    }

    /// Reads VMs with their recent tasks, in one call. Those that are no more are left out.
    pub(super) async fn read_vms(
        &self,
        references: impl IntoIterator<Item = Ref>,
        purpose: Purpose,
    ) -> Result<HashMap<Ref, Result<Vm>>> {
        let mut properties = Vm::POWER.to_vec();
        if self.client.login().await?.version.shows_failover() {
            properties.push(Vm::FAILOVER);
        }
        if purpose != Purpose::Power {
            properties.extend(Vm::DISKS);
        }
        if purpose == Purpose::Change {
            properties.extend(Vm::CHANGE);
        }
        let query = Query::of(references)
            .then("VirtualMachine", "recentTask")
            .read("VirtualMachine", &properties)
            .read("Task", Task::ACTIVITY);
        let read = |object: &Object<'_>| match (&*object.reference.kind, &object.fault) {
            ("Task", None) => Ok(Found::Task(Task::read_activity(object))),
            // A task that we may not see is another user's, and `changeVersion` guards against it.
            ("Task", Some(fault)) if fault.kind == NO_PERMISSION => Ok(Found::Nothing),
            ("Task", Some(fault)) => Err(fault.error()),
            _ => Ok(Found::Vm(Box::new(Vm::read(object)), object.reference.clone())),
        };
        let (mut vms, mut tasks) = (HashMap::new(), HashMap::new());
        for found in self.client.retrieve(&query, read).await? {
            match found {
                Found::Vm(vm, reference) => _ = vms.insert(reference, *vm),
                Found::Task(task) => _ = tasks.insert(task.reference.clone(), task),
                Found::Nothing => {}
            }
        }
        for vm in vms.values_mut().flatten() {
            vm.tasks = vm.recent_tasks.iter().filter_map(|task| tasks.get(task).cloned()).collect();
        }
        Ok(vms)
    }
}
