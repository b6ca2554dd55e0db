use std::time::Duration;

use reqwest::{Certificate, Client, Method};
use serde_json::{Value, json};

use super::Plain;
use crate::unstable::*;
use crate::{Cloud, Fault, FaultKind, Scenario, Simulator};

const ATTACH: &str = "/attach?instance=vm-1&disk=disk-2";
const LINKS: &str = "/links?instance=vm-1";

fn start(more: &str) -> Simulator {
    let text = format!("version: 1\ninstances: [{{}}]\ndisks: [{{}}]\n{more}");
    let scenario = Scenario::parse("test", &text).unwrap();
    Simulator::builder(Cloud::Aws).scenario(&scenario).start_with(Box::new(Plain)).unwrap()
}

fn client(trusted: Option<&str>) -> Client {
    let trusted = trusted.map(|pem| Certificate::from_pem(pem.as_bytes()).unwrap());
    Client::builder().no_proxy().tls_certs_only(trusted).build().unwrap()
}

async fn get(sim: &Simulator, path: &str) -> reqwest::Result<String> {
    client(sim.ca_pem()).get(format!("{}{path}", sim.endpoint())).send().await?.text().await
}

async fn control(sim: &Simulator, method: Method, route: &str, body: Value) -> (u16, Value) {
    let request = client(None).request(method, format!("{}/_sim/{route}", sim.endpoint()));
    let response = request.json(&body).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

#[tokio::test]
async fn a_long_poll_ends_with_its_operation() {
    let sim = start("");
    assert_eq!(get(&sim, ATTACH).await.unwrap(), "Succeeded");
    assert_eq!(get(&sim, LINKS).await.unwrap(), "1");
    assert_eq!((sim.counts().writes, sim.counts().reads), (1, 1));
}

#[tokio::test]
async fn hanging_up_cancels_nothing() {
    let sim = start("");
    sim.with(|stage| stage.faults.inject(Rule::new(Effect::Pause)));
    tokio::select! {
        answer = get(&sim, ATTACH) => panic!("answered while paused: {answer:?}"),
        () = sim.until(|stage| stage.log.counts.writes == 1) => {}
    }
    assert!(sim.holders("disk-2").unwrap().is_empty());
    sim.clear_faults();
    sim.until(|stage| stage.log.requests[0].status == Some(200)).await;
    assert_eq!(sim.holders("disk-2").unwrap(), ["vm-1"]);
}

#[tokio::test]
async fn a_lost_reply_was_acted_on_and_a_disconnect_was_not() {
    let sim = start("faults: [{ kind: disconnect, times: 1 }, { kind: lose_reply, on: [write] }]");
    for links in ["0", "1"] {
        assert!(get(&sim, ATTACH).await.is_err());
        assert_eq!(get(&sim, LINKS).await.unwrap(), links);
    }
}

#[tokio::test]
async fn a_rule_falls_only_where_it_is_aimed() {
    let sim = start("");
    sim.with(|stage| {
        stage.faults.inject(Rule::new(Effect::Deny).on_later_pages().after(1).times(1))
    });
    let later = format!("{LINKS}&page=2");
    for (path, answer) in [(&*later, "0"), (LINKS, "0"), (&later, "Denied"), (&later, "0")] {
        assert_eq!(get(&sim, path).await.unwrap(), answer);
    }
}

#[tokio::test]
async fn the_seed_decides_which_requests_are_throttled() {
    let throttled = async |seed: u64| {
        let sim = start(&format!("seed: {seed}\nfaults: [{{ kind: throttle, probability: 0.5 }}]"));
        let mut answers = Vec::new();
        for _ in 0..20 {
            answers.push(get(&sim, LINKS).await.unwrap() == "Throttled");
        }
        assert_eq!(sim.counts().throttled, answers.iter().filter(|was| **was).count() as u64);
        answers
    };
    assert_eq!(throttled(1).await, throttled(1).await);
    assert_ne!(throttled(1).await, throttled(2).await);
}

#[tokio::test]
async fn retry_after_redirects_and_foreign_links_reach_the_client() {
    let sim = start("");
    let send = || client(None).get(format!("{}{LINKS}", sim.endpoint())).send();
    sim.inject(&Fault::new(FaultKind::Throttle).retry_after(Duration::from_millis(1500)).times(1));
    assert_eq!(send().await.unwrap().headers()["retry-after"], "2");
    sim.with(|stage| stage.faults.inject(Rule::new(Effect::ForeignLinks).times(1)));
    assert_eq!(send().await.unwrap().headers()["next"], sim.other_origin());
    sim.with(|stage| stage.faults.inject(Rule::new(Effect::Redirect)));
    send().await.unwrap();
    assert_eq!(sim.with(|stage| stage.log.strays[0].query.clone()), "instance=vm-1");
}

#[tokio::test]
async fn tls_needs_the_simulators_authority() {
    let sim = start("");
    let secure = sim.twin(true).unwrap();
    assert_eq!(get(&secure, ATTACH).await.unwrap(), "Succeeded");
    assert_eq!(get(&sim, LINKS).await.unwrap(), "1");
    assert!(client(None).get(format!("{}{LINKS}", secure.endpoint())).send().await.is_err());
}

#[tokio::test]
async fn clearing_faults_fails_an_operation_that_hangs() {
    let sim = start("faults: [{ kind: hang_operation }]");
    let clear = async {
        sim.until(|stage| stage.world.unfinished().count() == 1).await;
        sim.clear_faults();
    };
    assert_eq!(tokio::join!(get(&sim, ATTACH), clear).0.unwrap(), "Failed(Injected)");
    assert_eq!(get(&sim, ATTACH).await.unwrap(), "Succeeded");
}

#[tokio::test]
async fn the_control_routes_work_under_a_fault_and_are_not_counted() {
    let sim = start("");
    let vm = || json!({ "id": "vm-1" });
    sim.attach("vm-1", "disk-2").unwrap();
    assert_eq!(control(&sim, Method::POST, "faults", json!({ "kind": "deny" })).await.0, 200);
    assert_eq!(get(&sim, LINKS).await.unwrap(), "Denied");
    for (verb, power) in [("stop", "stopped"), ("suspend", "suspended"), ("start", "running")] {
        control(&sim, Method::POST, &format!("instances/{verb}"), vm()).await;
        let listed = &control(&sim, Method::GET, "instances", Value::Null).await.1["instances"][0];
        assert_eq!([&listed["power"], &listed["disks"][0]], [power, "disk-2"]);
    }
    control(&sim, Method::DELETE, "faults", Value::Null).await;
    assert_eq!(get(&sim, LINKS).await.unwrap(), "1");
    assert_eq!(control(&sim, Method::GET, "counts", Value::Null).await.1["reads"], 2);

    assert_eq!(control(&sim, Method::POST, "instances/delete", vm()).await.0, 200);
    let disks = control(&sim, Method::GET, "disks", Value::Null).await.1;
    assert_eq!(disks["disks"][0]["holders"], json!([]));
    for (route, body, status, cause) in [
        ("instances/stop", vm(), 404, "no instance \"vm-1\""),
        ("instances/stop", json!({}), 400, "`id`"),
        ("faults", json!({ "kind": "meteor" }), 400, "throttle"),
        ("nothing", vm(), 404, "the routes are"),
    ] {
        let (answered, error) = control(&sim, Method::POST, route, body).await;
        assert!(answered == status && error["error"].as_str().unwrap().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn the_library_refuses_what_cannot_be_done() {
    let sim = start("");
    let other = sim.add_instance();
    sim.attach(&other, "disk-2").unwrap();
    assert!(sim.attach("vm-1", "disk-2").unwrap_err().to_string().contains(&other));
    sim.detach(&other, "disk-2").unwrap();
    sim.attach("vm-1", "disk-2").unwrap();
    assert!(sim.attach("vm-1", "disk-9").is_err() && sim.delete_instance("vm-9").is_err());

    let folder = tempfile::tempdir().unwrap();
    let environment = sim.environment(folder.path()).unwrap();
    assert_eq!(environment["URL"], sim.endpoint());
    assert_eq!(std::fs::read_to_string(&environment["CONFIG"]).unwrap(), "text");
    assert!(sim.environment(&folder.path().join("missing")).is_err());
}
