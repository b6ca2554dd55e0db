//! The simulator is as unforgiving as Azure, so that the tests on it can fail.

use diskmoor_contract::Step;
use diskmoor_core::Network;
use diskmoor_io::http::{self, Reply};
use diskmoor_sim::unstable::{Deletion, Hold, Phase, azure::attr};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    adapter::{STANDALONE, UNIFORM},
    scene::{Scene, tuning},
};

/// Sends a request as another client would. `path` may have a query.
pub(crate) async fn send(scene: &Scene, method: Method, path: &str, body: &Value) -> Step<Reply> {
    let client = scene.client();
    let request = http::client(&Network::default(), &tuning())?
        .request(method, format!("{}{path}", client.endpoint))
        .query(&[("api-version", "2024-07-01")])
        .bearer_auth(client.token());
    Ok(http::send(if body.is_null() { request } else { request.json(body) }).await?)
}

async fn act(scene: &Scene, body: Value) -> Step<Reply> {
    send(scene, Method::POST, &format!("{}/attachDetachDataDisks", scene.vm), &body).await
}

fn code(reply: &Reply) -> (u16, String) {
    let body: Value = reply.json().unwrap();
    (reply.status.as_u16(), body["error"]["code"].as_str().unwrap_or_default().to_owned())
}

fn list(entries: Value) -> Value {
    json!({"properties": {"storageProfile": {"dataDisks": entries}}})
}

pub(crate) async fn a_disk_left_out_of_the_list_is_detached() -> Step {
    let scene = Scene::new(UNIFORM).await?;
    let held = scene.add_disk_on(&scene.vm);
    scene.with(|stage| stage.world.hold(Hold::BeforeFinish));
    assert_eq!(send(&scene, Method::PATCH, scene.vm.as_str(), &json!({})).await?.status, 405);
    send(&scene, Method::PUT, scene.vm.as_str(), &json!({})).await?;
    assert_eq!(scene.phase(&held), Some(Phase::Attached));
    send(&scene, Method::PUT, scene.vm.as_str(), &list(json!([]))).await?;
    assert_eq!(scene.phase(&held), Some(Phase::Detaching));

    let unflagged =
        json!([{"lun": 0, "createOption": "Attach", "managedDisk": {"id": held.as_str()}}]);
    let reply = send(&scene, Method::PUT, scene.vm.as_str(), &list(unflagged)).await?;
    assert_eq!(code(&reply), (409, "AttachDiskWhileBeingDetached".to_owned()));
    Ok(())
}

pub(crate) async fn a_put_brings_a_deleted_vm_back() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    scene.with(|stage| stage.world.delete_instance(scene.vm.as_str(), Deletion::Clean));
    let body = json!({"location": "eastus2"});
    assert_eq!(send(&scene, Method::PATCH, scene.vm.as_str(), &body).await?.status, 404);
    send(&scene, Method::PUT, scene.vm.as_str(), &body).await?;
    assert!(scene.with(|stage| stage.world.instance(scene.vm.as_str()).is_some()));
    Ok(())
}

pub(crate) async fn the_action_refuses_what_azure_refuses() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    scene.add_disk_on(&scene.vm);
    let (free, taken) = (scene.disk.as_str(), scene.add_disk_on(&scene.add_vm(&[])));
    let large = scene.add_disk(&[(attr::SIZE_GIB, "4096")]);
    for (entry, status, expected) in [
        (json!({"diskId": free, "lun": 0}), 400, "InvalidParameter"),
        (json!({"diskId": free, "lun": 64}), 400, "InvalidParameter"),
        (json!({"diskId": free, "cachingMode": "None"}), 400, "BadRequest"),
        (json!({"diskId": large.as_str(), "caching": "ReadOnly"}), 400, "BadRequest"),
        (json!({"diskId": taken.as_str()}), 409, "ConflictingUserInput"),
        (json!({"diskId": format!("{free}-deleted")}), 404, "NotFound"),
    ] {
        let reply = act(&scene, json!({"dataDisksToAttach": [entry]})).await?;
        assert_eq!(code(&reply), (status, expected.to_owned()), "{entry}");
    }
    let reply = act(&scene, json!({"dataDisksToDetach": [{"diskId": free}]})).await?;
    assert_eq!(code(&reply), (409, "DetachUnattachedDisk".to_owned()));
    Ok(())
}

pub(crate) async fn a_vm_has_its_own_bucket_of_twelve_writes() -> Step {
    let scene = Scene::new(STANDALONE).await?;
    scene.with(|stage| stage.world.quotas.enabled = true);
    let update = async |vm: &str| send(&scene, Method::PATCH, vm, &json!({})).await;
    let mut accepted = 0;
    let refusal = loop {
        match update(scene.vm.as_str()).await? {
            reply if reply.status == 200 => accepted += 1,
            reply => break reply,
        }
    };
    assert!(accepted >= 12, "{accepted}");
    assert_eq!(code(&refusal), (429, "OperationNotAllowed".to_owned()));
    assert!(refusal.retry_after().is_some());
    let other = update(scene.add_vm(&[]).as_str()).await?;
    assert!(other.header("x-ms-ratelimit-remaining-resource").unwrap().ends_with("Resource;11"));
    Ok(())
}
