//! The control routes, for tests in other languages. They are not counted and meet no fault.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::message::{Request, Response};
use crate::fault::WrittenFault;
use crate::model::Power;
use crate::stage::Stage;

pub(super) const PREFIX: &str = "/_sim/";

const ROUTES: &str = "the routes are GET instances, disks and counts; \
    POST instances/stop, instances/start, instances/suspend, instances/hang, instances/lose_host, \
    instances/delete and faults; \
    DELETE faults and counts";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    id: String,
}

pub(super) fn answer(stage: &mut Stage, route: &str, request: &Request) -> Response {
    match act(stage, route, request) {
        Ok(answer) => Response::json(200, &answer),
        Err((status, message)) => Response::json(status, &json!({ "error": message })),
    }
}

fn act(stage: &mut Stage, route: &str, request: &Request) -> Result<Value, (u16, String)> {
    let id = || body(request).map(|Target { id }| id);
    let done = match (request.method.as_str(), route) {
        ("GET", "instances") => return Ok(instances(stage)),
        ("GET", "disks") => return Ok(disks(stage)),
        ("GET", "counts") => return Ok(json!(stage.log.counts)),
        ("POST", "instances/stop") => stage.set_power(&id()?, Power::Stopped),
        ("POST", "instances/start") => stage.set_power(&id()?, Power::Running),
        ("POST", "instances/suspend") => stage.set_power(&id()?, Power::Suspended),
        ("POST", "instances/hang") => stage.hang_guest(&id()?),
        ("POST", "instances/lose_host") => stage.set_power(&id()?, Power::HostLost),
        ("POST", "instances/delete") => stage.delete_instance(&id()?),
        ("POST", "faults") => {
            body::<WrittenFault>(request)?.0.apply(stage);
            Ok(())
        }
        ("DELETE", "faults") => {
            stage.clear_faults();
            Ok(())
        }
        ("DELETE", "counts") => {
            stage.log.clear();
            Ok(())
        }
        _ => return Err((404, format!("no such route; under {PREFIX} {ROUTES}"))),
    };
    done.map(|()| json!({})).map_err(|error| (404, error.to_string()))
}

fn body<T: DeserializeOwned>(request: &Request) -> Result<T, (u16, String)> {
    serde_json::from_slice(&request.body).map_err(|cause| (400, format!("the JSON body: {cause}")))
}

fn instances(stage: &Stage) -> Value {
    let instances = stage.world.instances("", "").map(|instance| {
        let disks = instance.links.iter().filter(|link| !link.boot).map(|link| &link.disk);
        let disks: Vec<_> = disks.collect();
        json!({ "id": instance.id, "zone": instance.zone, "power": instance.power, "disks": disks })
    });
    json!({ "instances": instances.collect::<Value>() })
}

fn disks(stage: &Stage) -> Value {
    let disks = stage.data_disks().map(|disk| {
        let holders: Vec<_> = disk.links.iter().map(|link| &link.instance).collect();
        json!({ "id": disk.id, "zone": disk.zone, "shared": disk.shareable, "holders": holders })
    });
    json!({ "disks": disks.collect::<Value>() })
}
