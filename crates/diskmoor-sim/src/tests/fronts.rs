//! What the upstream CSI drivers ask of the fronts, and our providers do not.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::{rand::SystemRandom, rsa::KeyPair, signature::RSA_PKCS1_SHA256};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::{Cloud, Simulator, unstable::*};

async fn start(cloud: Cloud) -> (Simulator, Client) {
    (
        Simulator::builder(cloud).start().await.unwrap(),
        Client::builder().no_proxy().build().unwrap(),
    )
}

async fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

#[tokio::test]
async fn a_put_brings_back_a_deleted_azure_vm_only_if_it_is_accepted() {
    let (sim, client) = start(Cloud::Azure).await;
    let (vm, disk) = (sim.add_instance(), sim.add_disk());
    sim.delete_instance(&vm).unwrap();
    for (disk, status, instances) in [(format!("{disk}-missing"), 404, 0), (disk, 200, 1)] {
        let entry = json!({"lun": 0, "createOption": "Attach", "managedDisk": {"id": disk}});
        let body = json!({"location": azure::LOCATION, "properties": {"storageProfile": {"dataDisks": [entry]}}});
        let put = client.put(format!("{}{vm}?api-version=2024-07-01", sim.endpoint()));
        assert_eq!(send(put.bearer_auth(sim.issue_token()).json(&body)).await.0, status);
        assert_eq!(sim.instances().len(), instances);
    }
}

#[tokio::test]
async fn azure_lists_its_endpoints_and_gives_a_token_for_the_right_identity_header() {
    let (sim, client) = start(Cloud::Azure).await;
    let get = |path: &str| client.get(format!("{}{path}", sim.endpoint()));
    let (_, clouds) = send(get("/metadata/endpoints?api-version=2019-05-01")).await;
    assert_eq!(clouds[0]["resourceManager"], format!("{}/", sim.endpoint()));
    let token = |header: String| {
        send(
            get("/msi/token?api-version=2019-08-01&resource=r").header("x-identity-header", header),
        )
    };
    assert_eq!(token("wrong".into()).await.0, 401);
    let (_, answer) = token(sim.secret()).await;
    assert!(sim.with(|stage| stage.world.auth.accepts(answer["access_token"].as_str().unwrap())));
}

#[tokio::test]
async fn a_gce_key_logs_in_and_lists_the_zones_of_a_region_under_beta() {
    let (sim, client) = start(Cloud::Gce).await;
    let (origin, project, account) = (sim.endpoint(), gce::PROJECT, gce::SERVICE_ACCOUNT);
    let keys = format!("{origin}/v1/projects/{project}/serviceAccounts/{account}/keys");
    let create = |token: String| send(client.post(&keys).bearer_auth(token).json(&json!({})));
    assert_eq!(create("wrong".into()).await.0, 401);
    let file =
        STANDARD.decode(create(sim.issue_token()).await.1["privateKeyData"].as_str().unwrap());
    let file: Value = serde_json::from_slice(&file.unwrap()).unwrap();
    let lines = file["private_key"].as_str().unwrap().lines().filter(|line| !line.starts_with('-'));
    let key = KeyPair::from_pkcs8(&STANDARD.decode(lines.collect::<String>()).unwrap()).unwrap();

    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let claims = json!({"iss": account, "aud": file["token_uri"], "scope": "s", "iat": now, "exp": now + 3600});
    let signed = [json!({"alg": "RS256"}), claims]
        .map(|it| URL_SAFE_NO_PAD.encode(it.to_string()))
        .join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
    let log_in = |signature: &[u8]| {
        let assertion = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature));
        let form = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
            ("assertion", &assertion),
        ];
        send(client.post(file["token_uri"].as_str().unwrap()).form(&form))
    };
    assert_eq!(log_in(&[0; 256]).await.1["error"], "invalid_grant");
    let (_, answer) = log_in(&signature).await;

    let list = client.get(format!("{origin}/compute/beta/projects/{project}/zones"));
    let list = list.query(&[("filter", "region eq .*us-central1$")]);
    let (_, zones) = send(list.bearer_auth(answer["access_token"].as_str().unwrap())).await;
    let names: Vec<_> = zones["items"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, gce::ZONES);
}

#[tokio::test(start_paused = true)]
async fn operations_that_take_turns_show_at_once_and_end_one_after_another() {
    let sim = Simulator::builder(Cloud::OpenStack).start().await.unwrap();
    let (server, disks) = (sim.add_instance(), [sim.add_disk(), sim.add_disk()]);
    for disk in &disks {
        sim.attach(&server, disk).unwrap();
        let detach = NewOperation::new(&server, vec![Change::detach(disk)]);
        sim.with(|stage| stage.world.begin(detach.taking(Duration::from_secs(2)).taking_turns()));
    }
    let detaching = Some(Phase::Detaching);
    for (pause, expected) in [(1, [detaching; 2]), (2, [None, detaching]), (2, [None; 2])] {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        let phase = |disk: &String| sim.with(|stage| Some(stage.world.link(&server, disk)?.phase));
        assert_eq!(disks.each_ref().map(phase), expected);
    }
}
