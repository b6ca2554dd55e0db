//! The simulator's answers, held against those recorded from real services.
//!
//! Each recorded request is sent to a simulator in the same state. The status, the fields and the
//! words of a refusal must be the same, IDs apart.

use diskmoor_contract::{Condition, Rig, Step};
use diskmoor_core::{Network, Tuning};
use diskmoor_sim::unstable::{
    Deletion, InstanceSpec,
    openstack::{PROJECT, PROJECT_ID, USER, attr},
};
use serde_json::{Value, json};

use crate::{
    samples::{sample, subjects},
    scene::Scene,
};

const MISSING: &str = "00000000-0000-4000-8000-000000000000";

/// A sample, and the steps that bring a free volume and a running server into its state.
const CASES: &[(&str, &str)] = &[
    ("attach", ""),
    ("attach-again-same-server", "attached"),
    ("attach-again-while-attaching", "attaching"),
    ("attach-while-detaching", "attached detaching"),
    ("attach-second-server", "attached other"),
    ("attach-building", "BUILD"),
    ("attach-error", "ERROR"),
    ("attach-locked", "locked"),
    ("attach-paused", "PAUSED"),
    ("attach-rescued", "RESCUE"),
    ("attach-stopped", "SHUTOFF"),
    ("attach-suspended", "SUSPENDED"),
    ("attach-soft-deleted", "SOFT_DELETED"),
    ("attach-shelved-offloaded", "SHELVED_OFFLOADED"),
    ("attach-volume-of-shelved-server", "attached SHELVED_OFFLOADED other"),
    ("attach-volume-in-error", "volume-error"),
    ("attach-malformed-volume-id", ""),
    ("attach-missing-server", "no-server"),
    ("attach-missing-volume", "no-volume"),
    ("attachments-list", "attached"),
    ("attachments-list-2.89", "attached"),
    ("attachments-limit-trap", "attached"),
    ("attachments-missing-server", "no-server"),
    ("attachments-while-attaching", "attaching"),
    ("cell-down-server", "cell-down"),
    ("cell-down-server-2.69", "cell-down"),
    ("cinder-attachments-no-microversion", ""),
    ("cinder-attachments-page-no-link", "attached"),
    ("cinder-force-detach-member", "attached"),
    ("detach", "attached"),
    ("detach-again", ""),
    ("detach-again-while-detaching", "attached detaching"),
    ("detach-while-attaching", "attaching"),
    ("detach-wrong-server", "attached other"),
    ("detach-cinder-unreachable", "attached cinder-down"),
    ("detach-host-down", "attached host-lost"),
    ("detach-error", "attached ERROR"),
    ("detach-locked", "attached locked"),
    ("detach-paused", "attached PAUSED"),
    ("detach-rescued", "attached RESCUE"),
    ("detach-suspended", "attached SUSPENDED"),
    ("detach-shelved-offloaded", "attached SHELVED_OFFLOADED"),
    ("detach-shelved-old-microversion", "attached SHELVED_OFFLOADED"),
    ("detach-missing-server", "no-server"),
    ("detach-missing-volume", "no-volume"),
    ("detach-root-volume", "boot"),
    ("leftover-attach-elsewhere", "attached leftover other"),
    ("leftover-detach", "attached leftover"),
    ("leftover-volume", "attached leftover"),
    ("microversion-too-new", ""),
    ("multiattach-again-same-server", "shared attached"),
    ("multiattach-attach-while-other-attaches", "shared attaching other"),
    ("multiattach-old-microversion", "shared"),
    ("multiattach-second-server", "shared attached other"),
    ("server-active", ""),
    ("server-with-volume", "attached"),
    ("server-stopped", "attached SHUTOFF"),
    ("server-shelved-offloaded", "attached SHELVED_OFFLOADED"),
    ("server-soft-deleted", "attached SOFT_DELETED"),
    ("server-missing", "no-server"),
    ("servers-bad-marker", ""),
    ("servers-page-1", "other"),
    ("servers-filter-uuid-ignored", ""),
    ("split-attach-after-reset", "attached reset other"),
    ("split-attach-reserved-elsewhere", "reserved other"),
    ("split-detach-after-reset", "attached reset"),
    ("split-detach-reserved", "reserved"),
    ("split-volume-reserved", "reserved"),
    ("split-volume-reset-to-available", "attached reset"),
    ("volume-attaching", "attaching"),
    ("volume-available", ""),
    ("volume-detaching", "attached detaching"),
    ("volume-in-use", "attached"),
    ("volume-missing", "no-volume"),
    ("volume-on-shelved-offloaded-server", "attached SHELVED_OFFLOADED"),
    ("volumes-bad-marker", ""),
    ("volumes-filter-id-refused", ""),
    ("wrong-path-nova", ""),
    ("wrong-path-nova-accept-json", ""),
    ("wrong-service-cinder", ""),
];

pub(crate) async fn answers_as_the_real_services_did() -> Step {
    for (name, steps) in CASES {
        let (sample, mut scene) = (sample(name)?, Scene::new().await?);
        scene.server = image_backed_server(&scene).into();
        scene.with(|stage| stage.world.attrs.remove(attr::STRICT_ZONES));
        for step in steps.split_whitespace() {
            stage(&mut scene, step).await?;
        }
        let (status, body) = send(&scene, &sample).await?;
        let recorded = &sample["response"];
        assert_eq!(
            (json!(status), outline("", &body)),
            (recorded["status"].clone(), outline("", &recorded["body"])),
            "{name}"
        );
    }
    Ok(())
}

fn image_backed_server(scene: &Scene) -> String {
    let mut spec = InstanceSpec::default();
    spec.attrs.set(attr::FROM_IMAGE, "true");
    scene.with(|stage| stage.add_instance(&spec))
}

async fn stage(scene: &mut Scene, step: &str) -> Step {
    let (server, volume) = (scene.server.clone(), scene.volume.clone());
    scene.rig.hold_operations().await?;
    match step {
        "attached" => scene.rig.attach_directly(&server, &volume).await?,
        "attaching" => scene.with(|stage| {
            stage.begin_attach(server.as_str(), volume.as_str());
            stage.world.edit_link(server.as_str(), volume.as_str(), |link| {
                link.since = std::time::UNIX_EPOCH
            });
        }),
        "detaching" => _ = scene.with(|stage| stage.begin_detach(server.as_str(), volume.as_str())),
        "leftover" => {
            scene.with(|stage| stage.world.delete_instance(server.as_str(), Deletion::Leftover))
        }
        "other" => scene.server = image_backed_server(scene).into(),
        "shared" => scene.volume = scene.rig.create_shared_disk().await?,
        "boot" => (scene.server, scene.volume) = scene.rig.create_instance_with_boot_disk().await?,
        "no-server" => scene.server = MISSING.into(),
        "no-volume" => scene.volume = MISSING.into(),
        "locked" => scene.set_server(attr::LOCKED, "true"),
        "cell-down" => scene.set_server(attr::CELL_DOWN, "true"),
        "cinder-down" => scene.set_world(attr::CINDER_DOWN, "true"),
        "host-lost" => scene.rig.set_condition(&server, Condition::HostLost).await?,
        "volume-error" => scene.set_volume_status(Some("error")),
        "reset" => scene.flag_link(attr::NOVA_ONLY),
        "reserved" => scene.reserve(),
        status => scene.set_server(attr::STATUS, status),
    }
    Ok(())
}

/// Sends the sample's request to the simulator, with the scene's IDs.
async fn send(scene: &Scene, sample: &Value) -> Step<(u16, Value)> {
    let (origin, request) = (scene.rig.sim().endpoint(), &sample["request"]);
    let http = diskmoor_io::http::client(&Network::default(), &Tuning::default())?;
    let domain = json!({"id": "default"});
    let user = json!({"name": USER, "domain": domain, "password": scene.with(|stage| stage.world.auth.secret())});
    let identity = json!({"methods": ["password"], "password": {"user": user}});
    let login = json!({"auth": {"identity": identity, "scope": {"project": {"name": PROJECT, "domain": domain}}}});
    let login = http.post(format!("{origin}/v3/auth/tokens")).json(&login).send().await?;

    let url = request["url"].as_str().unwrap();
    let mut url = match url.split_once(":8776/v3/") {
        Some((_, rest)) => {
            format!("{origin}/volume/v3/{PROJECT_ID}/{}", rest.split_once('/').unwrap().1)
        }
        None => format!("{origin}/compute/{}", url.split_once(":8774/").unwrap().1),
    };
    let mut body = request["body"].to_string();
    let [server, volume] = subjects(sample);
    let server = server.or(url.split_once("instance_id=").map(|(_, id)| id)).map(str::to_owned);
    for (theirs, ours) in
        [(server.as_deref(), scene.server.as_str()), (volume, scene.volume.as_str())]
    {
        if let Some(theirs) = theirs.filter(|id| id.len() == MISSING.len()) {
            (url, body) = (url.replace(theirs, ours), body.replace(theirs, ours));
        }
    }
    let mut builder = http.request(request["method"].as_str().unwrap().parse()?, url);
    for (name, value) in request["headers"].as_object().into_iter().flatten() {
        builder = builder.header(name, value.as_str().unwrap());
    }
    let reply = builder
        .header("x-auth-token", &login.headers()["x-subject-token"])
        .body(body)
        .send()
        .await?;
    let (status, text) = (reply.status().as_u16(), reply.text().await?);
    Ok((status, serde_json::from_str(&text).unwrap_or(Value::String(text))))
}

/// The fields of `value`, with the texts that carry meaning, and one item for each list.
fn outline(key: &str, value: &Value) -> Value {
    const KEPT: [&str; 6] =
        ["", "code", "message", "status", "OS-EXT-STS:vm_state", "OS-EXT-STS:task_state"];
    match value {
        _ if matches!(key, "metadata" | "image") => Value::Null,
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), outline(key, value))).collect()
        }
        Value::Array(items) => items.iter().take(1).map(|item| outline(key, item)).collect(),
        Value::String(text) if KEPT.contains(&key) => {
            let words = text
                .split(' ')
                .map(|word| if word.matches('-').count() >= 4 { "ID" } else { word });
            words.collect::<Vec<_>>().join(" ").into()
        }
        _ if KEPT.contains(&key) => value.clone(),
        _ => Value::Null,
    }
}
