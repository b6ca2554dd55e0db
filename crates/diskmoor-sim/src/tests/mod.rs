//! The model and the host, through a front of the smallest kind.

mod fronts;
mod host;
mod model;

use std::time::Duration;

use crate::unstable::*;

/// `POST /attach?instance=&disk=` answers when the attach has finished. `GET /links?instance=`
/// counts an instance's disks.
#[derive(Debug)]
pub(crate) struct Plain;

impl Front for Plain {
    fn create_instance(&mut self, world: &mut World, spec: &InstanceSpec) -> String {
        let id = format!("vm-{}", world.next_serial());
        world.insert_instance(Instance::new(&id, format!("z{}", spec.zone), spec));
        id
    }

    fn create_disk(&mut self, world: &mut World, spec: &DiskSpec) -> String {
        let id = format!("disk-{}", world.next_serial());
        world.insert_disk(Disk::new(&id, format!("z{}", spec.zone), spec));
        id
    }

    fn new_link(&mut self, _: &mut World, instance: &str, disk: &str) -> Link {
        Link::new(instance, disk, disk)
    }

    fn client_config(&self, _: &mut World, endpoint: &Endpoint) -> ClientConfig {
        ClientConfig::default().var("URL", &endpoint.origin).file("CONFIG", "plain.conf", "text")
    }

    fn classify(&self, request: &Request) -> Call {
        match request.path.as_str() {
            "/attach" => Call::new(Class::Write, "attach"),
            _ => Call::new(Class::Read, "links").later_page(request.param("page").is_some()),
        }
    }

    fn handle(&mut self, world: &mut World, request: &Request) -> Reply {
        let instance = request.param("instance").unwrap();
        let Some(disk) = request.param("disk") else {
            let links = world.seen_instance(&instance).unwrap().links.len();
            return Response::text(200, links.to_string())
                .header("next", &request.link_origin)
                .into();
        };
        let changes = vec![Change::Attach(self.new_link(world, &instance, &disk))];
        let id = world.begin(NewOperation::new(instance, changes).queued());
        Reply::wait(Until::Finished(id), Duration::MAX, move |_: &mut Self, world, _| {
            Response::text(200, format!("{:?}", world.operation(id).unwrap().state)).into()
        })
    }

    fn reject(&self, _: &Request, rejection: Rejection) -> Response {
        Response::text(400, format!("{rejection:?}"))
    }

    fn operation_starting(&mut self, world: &mut World, id: OperationId) -> Result<(), Failure> {
        let Change::Attach(link) = &world.operation(id).unwrap().changes[0] else { return Ok(()) };
        world.check_attach(link, 8).map_err(|refusal| Failure::cloud(format!("{refusal:?}"), ""))
    }
}
