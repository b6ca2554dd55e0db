//! The provider's requests and the simulator's answers, against the discovery document.

use diskmoor_core::{
    AttachOptions, DetachOptions, DiskId, InstanceId, PowerOffOptions, PowerOnOptions, PowerState,
    Presence, VolumeProvider,
};
use diskmoor_gce::Gce;
use diskmoor_sim::{
    Simulator,
    unstable::{Attrs, Effect, Failure, Fate, Power, Response, Rule, gce, gce::attr},
};
use serde_json::{Value, json};

use crate::{
    client::{add_disk, add_vm, move_disk, start, wish},
    python::Python,
};

const CHECK: &str = "check_discovery.py";

/// Every call that the provider makes.
const OUR_CALLS: [&str; 15] = [
    "disks.aggregatedList",
    "disks.get",
    "disks.list",
    "instances.aggregatedList",
    "instances.attachDisk",
    "instances.detachDisk",
    "instances.get",
    "instances.list",
    "instances.start",
    "instances.stop",
    "projects.get",
    "regionDisks.get",
    "regionDisks.list",
    "zoneOperations.list",
    "zoneOperations.wait",
];

async fn provider(sim: &Simulator) -> Gce {
    let token = sim.with(|stage| stage.world.auth.issue_token());
    Gce::builder()
        .endpoint(sim.endpoint())
        .token(token)
        .default_project(gce::PROJECT)
        .build()
        .await
        .unwrap()
}

/// Makes the provider send every kind of request that it has.
async fn tour(sim: &Simulator) {
    let gce = provider(sim).await;
    sim.with(|stage| stage.world.page_limit = Some(2));
    let powers =
        [Power::Starting, Power::Stopping, Power::Stopped, Power::Suspended, Power::HostLost];
    let vms = powers.map(|power| {
        let vm = add_vm(sim, wish(attr::LOCAL_SSD, ""));
        sim.with(|stage| stage.world.set_power(&vm, power));
        InstanceId::from(vm)
    });
    assert!(gce.inspect_instances(&vms).await.values().all(Result::is_ok));

    let vm = add_vm(sim, Attrs::default()).replace(gce::PROJECT, gce::PROJECT_NUMBER).into();
    let regional = || wish(attr::REGIONAL, "");
    let kinds = [Attrs::default(), wish(attr::TYPE, "hyperdisk-balanced"), regional(), regional()];
    let disks = kinds.map(|kind| DiskId::from(add_disk(sim, kind)));
    sim.with(|stage| stage.world.plan_fate(None, Fate::Fail(Failure::Injected)));
    for (disk, read_only) in disks.iter().zip([true, false, true, false]) {
        gce.attach(&vm, disk, &AttachOptions::default().read_only(read_only)).await.unwrap();
    }
    assert!(gce.inspect_disks(&disks).await.values().all(Result::is_ok));
    gce.detach(&vm, &disks[2], &DetachOptions::default()).await.unwrap();
    let with_ssd = add_vm(sim, wish(attr::LOCAL_SSD, "")).into();
    gce.power_off(&with_ssd, &PowerOffOptions::default().discard_local_data(true)).await.unwrap();
    gce.power_on(&with_ssd, &PowerOnOptions::default()).await.unwrap();

    gce.list_instances(&Default::default()).await.unwrap();
    gce.list_disks(&Default::default()).await.unwrap();

    // A 404 in new words brings out the filters by name and by number.
    let new_words = json!({"error": {"message": "No.", "errors": [{"reason": "notFound"}]}});
    let refusal = Rule::new(Effect::Answer(Response::json(404, &new_words)));
    sim.with(|stage| stage.faults.inject(refusal.on_call("instances.get")));
    let by_number = format!("gce://sim-project/us-central1-a/{}", gce::number(vms[0].as_str()));
    assert!(gce.instance_exists(&by_number.into()).await.unwrap());
}

fn transcript(sim: &Simulator) -> Value {
    let parsed =
        |body: &[u8]| (!body.is_empty()).then(|| serde_json::from_slice::<Value>(body).unwrap());
    sim.with(|stage| {
        let exchanges = stage.log.requests.iter().map(|logged| {
            let (request, response) = (&logged.request, logged.response.as_ref().unwrap());
            json!({
                "method": request.method.as_str(),
                "path": request.path,
                // The document recommends this parameter in words, and does not declare it.
                "query": request.query.replace("&returnPartialSuccess=true", ""),
                "request": parsed(&request.body),
                "status": response.status,
                "answer": parsed(&response.body),
            })
        });
        exchanges.collect()
    })
}

fn our_transcript() -> Value {
    let (runtime, sim) = start();
    runtime.block_on(tour(&sim));
    transcript(&sim)
}

pub(crate) fn every_request_and_answer_fits(python: &Python) {
    let mut transcripts = vec![our_transcript()];
    // Google's client sends no field masks, so it gets the simulator's answers whole.
    for disk in [wish(attr::TYPE, "hyperdisk-balanced"), wish(attr::REGIONAL, "")] {
        let (_runtime, sim) = start();
        move_disk(python, &sim, disk);
        transcripts.push(transcript(&sim));
    }
    let report = python.run(CHECK, &json!(transcripts));
    assert_eq!(report["transcripts"][0]["methods"], json!(OUR_CALLS));
    for index in 0..transcripts.len() {
        assert_eq!(report["transcripts"][index]["problems"], json!([]), "{}", report["revision"]);
    }
}

pub(crate) fn every_kind_of_flaw_is_caught(python: &Python) {
    // What to replace in a good transcript, with what, and the complaint that must follow.
    let flaws = [
        ("/detachDisk", "/removeDisk", "no such call"),
        (r#""method":"POST""#, r#""method":"PUT""#, "no such call"),
        ("zones/us-central1-a/operations", "zones/US/operations", "zone cannot be"),
        ("requestId=", "request_id=", "unknown parameter request_id"),
        ("deviceName=", "device=", "deviceName is required"),
        ("prettyPrint=false", "prettyPrint=no", "prettyPrint cannot be"),
        ("%2Cboot%2C", "%2CisBoot%2C", "unknown field disks/isBoot"),
        ("%28targetId+", "%28target+", "filter names an unknown field"),
        ("+DONE%29", "+FINISHED%29", "filter.status cannot be"),
        (r#""request":null"#, r#""request":{}"#, "takes no body"),
        (r#""mode":"READ_ONLY""#, r#""mode":"RO""#, "body.mode cannot be"),
        (r#""source":"projects"#, r#""disk":"projects"#, "unknown field body.disk"),
        (r#""status":"TERMINATED""#, r#""status":"OFF""#, "status cannot be 'OFF'"),
        (r#""boot":true"#, r#""boot":"true""#, "boot is not of type boolean"),
        (r#""targetId":""#, r#""targetId":"x"#, "answer.targetId cannot be"),
        (r#""users":"#, r#""holders":"#, "unknown field answer.items[].holders"),
        ("compute#diskList", "compute#disks", "answer.kind cannot be"),
    ];
    let good = our_transcript().to_string();
    let spoil = |(from, to, _)| serde_json::from_str::<Value>(&good.replace(from, to)).unwrap();
    let report = python.run(CHECK, &json!(flaws.map(spoil)));
    for (index, (from, _, complaint)) in flaws.into_iter().enumerate() {
        let problems = report["transcripts"][index]["problems"].to_string();
        assert!(problems.contains(complaint), "spoiling {from} gave {problems}");
    }
}

pub(crate) fn every_instance_status_is_known(python: &Python) {
    let report = python.run(CHECK, &json!([]));
    let (runtime, sim) = start();
    let gce = runtime.block_on(provider(&sim));
    let statuses = report["statuses"].as_array().unwrap().iter().filter_map(Value::as_str);
    let unknown = statuses.filter(|status| {
        let vm = add_vm(&sim, wish(attr::STATUS, status)).into();
        runtime.block_on(gce.power_state(&vm)).unwrap() == Presence::Present(PowerState::Unknown)
    });
    assert_eq!(unknown.collect::<Vec<_>>(), ["REPAIRING"]);
}
