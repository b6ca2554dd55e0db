//! The simulator refuses what Compute refuses. Without that, passing on it would mean little.

use diskmoor_contract::Step;
use diskmoor_sim::unstable::{Bucket, Hold, Power, gce::attr};
use reqwest::Method;
use serde_json::{Value, json};

use crate::scene::Scene;

const ZONE: &str = "projects/sim-project/zones/us-central1-a";

/// A client that shares nothing with the provider.
struct Raw {
    scene: Scene,
    http: reqwest::Client,
    token: String,
}

impl Raw {
    async fn new() -> Step<Self> {
        let scene = Scene::new().await?;
        let http = diskmoor_io::http::client(&Default::default(), &Default::default())?;
        let token = scene.with(|stage| stage.world.auth.issue_token());
        Ok(Self { scene, http, token })
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let url = format!("{}/compute/v1/{path}", self.scene.rig.sim().endpoint());
        self.http.request(method, url).bearer_auth(&self.token)
    }

    async fn get(&self, path: &str, query: &[(&str, &str)]) -> Step<Value> {
        Ok(self.request(Method::GET, path).query(query).send().await?.json().await?)
    }

    /// Posts to one of the instance's methods.
    async fn post(&self, method: &str, body: Value) -> Step<Value> {
        let request = self.request(Method::POST, &format!("{}/{method}", self.scene.vm));
        Ok(request.json(&body).send().await?.json().await?)
    }

    async fn wait(&self, operation: &Value) -> Step<Value> {
        let path = format!("{ZONE}/operations/{}/wait", operation["name"].as_str().unwrap());
        let request = self.request(Method::POST, &path).header("content-length", 0);
        Ok(request.send().await?.json().await?)
    }
}

fn reason(answer: &Value) -> (u64, &str) {
    let error = &answer["error"];
    let reason = error["errors"][0]["reason"].as_str();
    (error["code"].as_u64().unwrap_or_default(), reason.unwrap_or_default())
}

pub(crate) async fn a_post_without_a_length_gets_a_411_page() -> Step {
    let raw = Raw::new().await?;
    let path = format!("{}/detachDisk?deviceName=x", raw.scene.vm);
    let response = raw.request(Method::POST, &path).send().await?;
    assert_eq!(response.status(), 411);
    assert!(response.text().await?.contains("<html"));
    Ok(())
}

pub(crate) async fn a_mask_keeps_only_what_it_names() -> Step {
    let raw = Raw::new().await?;
    let vm = raw.scene.vm.as_str();
    let masked = raw.get(vm, &[("fields", "status,disks(boot,mode),metadata/kind")]).await?;
    let disks = json!([{"boot": true, "mode": "READ_WRITE"}]);
    let metadata = json!({"kind": "compute#metadata"});
    assert_eq!(masked, json!({"status": "RUNNING", "disks": disks, "metadata": metadata}));
    for wrong in ["state", "disks(path)", "disks(boot", "status,", ""] {
        assert_eq!(reason(&raw.get(vm, &[("fields", wrong)]).await?).0, 400, "{wrong}");
    }

    raw.scene.add_vm(&[]);
    let list = format!("{ZONE}/instances");
    assert!(raw.get(&list, &[("maxResults", "1")]).await?["nextPageToken"].is_string());
    let cut_short = raw.get(&list, &[("maxResults", "1"), ("fields", "items/name")]).await?;
    assert_eq!(cut_short, json!({"items": [{"name": "vm-1"}]}));
    Ok(())
}

pub(crate) async fn filters_come_in_two_dialects_that_do_not_mix() -> Step {
    let raw = Raw::new().await?;
    raw.scene.add_vm(&[(attr::NAME, "vm-10"), (attr::STATUS, "TERMINATED")]);
    let list = format!("{ZONE}/instances");
    for (filter, matches) in [
        ("name = vm-1", 1),
        (r#"(name = "vm-1") OR (name = "vm-10")"#, 2),
        (r#"(name = "vm-1") OR (name = "vm-10") AND (status != RUNNING)"#, 1),
        ("(name = vm-1) (status = TERMINATED)", 0),
        (r#"name eq "vm-1|vm""#, 1),
        ("name eq 'vm-1.*'", 2),
        ("name ne .*0", 1),
    ] {
        let page = raw.get(&list, &[("filter", filter)]).await?;
        assert_eq!(page["kind"], "compute#instanceList", "{filter}");
        let items = page.get("items").map(|items| items.as_array().unwrap().len());
        assert_eq!(items, (matches > 0).then_some(matches), "{filter}");
    }
    for query in [
        &[("filter", "(name eq vm.*) (status = RUNNING)")][..],
        &[("filter", "colour = red")],
        &[("filter", "(name = vm-1")],
        &[("filter", "name = vm-1"), ("orderBy", "name")],
        &[("maxResults", "501")],
        &[("pageToken", "guess")],
    ] {
        assert_eq!(reason(&raw.get(&list, query).await?), (400, "invalid"), "{query:?}");
    }
    Ok(())
}

pub(crate) async fn a_repeated_request_id_does_nothing() -> Step {
    let raw = Raw::new().await?;
    let (id, body) = (uuid::Uuid::from_u128(7), json!({"source": raw.scene.disk.as_str()}));
    let first = raw.post(&format!("attachDisk?requestId={id}"), body.clone()).await?;
    assert_eq!(raw.wait(&first).await?["clientOperationId"], id.to_string());
    assert_eq!(raw.scene.device_name(&raw.scene.disk).as_deref(), Some("persistent-disk-1"));

    raw.scene.detach(&raw.scene.disk).await?;
    let repeat = raw.post(&format!("attachDisk?requestId={id}"), body.clone()).await?;
    assert_eq!((&repeat["name"], &repeat["status"]), (&first["name"], &json!("DONE")));
    assert_eq!(raw.scene.device_name(&raw.scene.disk), None);
    for wrong in [&uuid::Uuid::nil().to_string(), "7"] {
        let answer = raw.post(&format!("attachDisk?requestId={wrong}"), body.clone()).await?;
        assert_eq!(reason(&answer), (400, "invalid"));
    }
    Ok(())
}

pub(crate) async fn detach_goes_by_device_name_and_spares_a_running_boot_disk() -> Step {
    let raw = Raw::new().await?;
    let by_disk_name = raw.post("detachDisk?deviceName=vm-1", json!({})).await?;
    assert_eq!(raw.wait(&by_disk_name).await?["error"]["errors"][0]["code"], "INVALID_USAGE");

    let boot = "detachDisk?deviceName=persistent-disk-0";
    assert_eq!(reason(&raw.post(boot, json!({})).await?), (400, "invalidResourceUsage"));
    raw.scene.with(|stage| stage.world.set_power(raw.scene.vm.as_str(), Power::Stopped));
    assert_eq!(raw.wait(&raw.post(boot, json!({})).await?).await?["error"], Value::Null);
    assert_eq!(raw.get(raw.scene.vm.as_str(), &[]).await?.get("disks"), None);
    Ok(())
}

pub(crate) async fn force_attach_counts_only_in_the_query_and_for_a_regional_disk() -> Step {
    let raw = Raw::new().await?;
    let (holder, disk) = (raw.scene.add_vm(&[]), raw.scene.add_disk(&[(attr::REGIONAL, "")]));
    raw.scene.with(|stage| stage.attach_now(holder.as_str(), disk.as_str()));
    let body = json!({"source": disk.as_str(), "forceAttach": true});
    let refused = raw.wait(&raw.post("attachDisk", body.clone()).await?).await?;
    assert_eq!(refused["error"]["errors"][0]["code"], "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE");
    raw.wait(&raw.post("attachDisk?forceAttach=true", body).await?).await?;
    assert!(raw.scene.with(|stage| stage.world.record.forced.contains(disk.as_str())));
    assert!(raw.scene.device_name(&disk).is_some());

    let zonal = json!({"source": raw.scene.disk.as_str()});
    assert_eq!(reason(&raw.post("attachDisk?forceAttach=true", zonal).await?), (400, "invalid"));
    Ok(())
}

pub(crate) async fn an_instance_queues_32_operations_and_runs_one() -> Step {
    let raw = Raw::new().await?;
    raw.scene.with(|stage| stage.world.hold(Hold::BeforeFinish));
    let attach =
        async || raw.post("attachDisk", json!({"source": raw.scene.add_disk(&[]).as_str()})).await;
    for _ in 0..32 {
        assert_eq!(attach().await?["status"], "PENDING");
    }
    assert_eq!(reason(&attach().await?), (403, "rateLimitExceeded"));
    let running = raw.get(&format!("{ZONE}/operations"), &[("filter", "status = RUNNING")]).await?;
    assert_eq!(running["items"].as_array().map(Vec::len), Some(1));
    Ok(())
}

pub(crate) async fn each_region_has_its_own_rate_quota() -> Step {
    let raw = Raw::new().await?;
    let distant = raw.scene.add_vm(&[(attr::ZONE, "europe-west1-b")]);
    raw.scene.with(|stage| {
        let minute = Bucket::windowed(1500, std::time::Duration::from_secs(60));
        stage.world.quotas.enabled = true;
        stage.world.quotas.take_many("reads/sim-project/us-central1", minute, 1499).unwrap();
    });
    assert_eq!(raw.get(raw.scene.vm.as_str(), &[]).await?["status"], "RUNNING");
    assert_eq!(reason(&raw.get(raw.scene.vm.as_str(), &[]).await?), (403, "rateLimitExceeded"));
    assert_eq!(raw.get(distant.as_str(), &[]).await?["status"], "RUNNING");
    Ok(())
}
