//! What an operator sees.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use diskmoor_tests::{Diskmoor, Outcome};
use rustix::process::Signal;
use serde_json::json;

use crate::{
    service::{LONG, PUBLISH, Reply, Service, UNPUBLISH, publication, wait_for},
    upstream::{add_node, add_volume, publish_response},
};

const SECRET: &str = "correct-horse-battery";

fn metrics(csi: &Service) -> String {
    let log = csi.log();
    let line = log.lines().find(|line| line.contains("/metrics")).unwrap();
    let (_, rest) = line.split_once("127.0.0.1:").unwrap();
    let port = rest.split(|c: char| !c.is_ascii_digit()).next().unwrap();
    let mut stream = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    stream
        .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();
    page
}

pub(crate) fn keeps_secrets_and_counts_calls(csi: &mut Service) {
    let ((_, node), volume) = (add_node(&csi.sim), add_volume(&csi.sim));
    let secrets = json!({"password": SECRET});
    let mut request = publication(&volume, &node);
    request["secrets"] = secrets.clone();
    request["volume_capability"]["mount"]["mount_flags"] = json!([format!("password={SECRET}")]);
    csi.call(PUBLISH, &request).ok();
    request["node_id"] = "no such/id?".into();
    let refusal = csi.call(PUBLISH, &request).fails("NotFound");
    let capabilities = [&request["volume_capability"]];
    let validation =
        json!({"volume_id": volume, "volume_capabilities": capabilities, "secrets": secrets});
    csi.call("ValidateVolumeCapabilities", &validation).ok();
    csi.call(UNPUBLISH, &json!({"volume_id": volume, "node_id": node, "secrets": secrets})).ok();

    let (log, page) = (csi.log(), metrics(csi));
    assert!(log.contains(&volume) && log.contains("no such/id?"), "{log}");
    assert!([&log, &page, &refusal].iter().all(|text| !text.contains(SECRET)));
    for (method, code) in [(PUBLISH, "Ok"), (PUBLISH, "NotFound"), (UNPUBLISH, "Ok")] {
        let line = format!("diskmoor_csi_calls_total{{method=\"{method}\",code=\"{code}\"}} 1");
        assert!(page.contains(&line), "{page}");
    }
    assert!(page.contains("diskmoor_requests_total"), "{page}");
}

pub(crate) fn finishes_its_work_on_sigterm(csi: &mut Service) {
    let ((instance, node), volume) = (add_node(&csi.sim), add_volume(&csi.sim));
    csi.sim.hold_operations();
    let call = csi.begin(PUBLISH, &publication(&volume, &node), LONG);
    wait_for("the write", || (csi.writes() > 0).then_some(()));
    csi.signal(Signal::TERM);
    wait_for("the socket to go", || (!csi.socket().exists()).then_some(()));
    csi.sim.release_operations();
    assert_eq!(Reply::of(call).ok(), publish_response(&csi.sim, &instance, &volume));
    assert_eq!(csi.exit_status().code(), Some(0));
}

pub(crate) fn restarts_over_a_stale_socket(csi: &mut Service) {
    let ((_, node), volume) = (add_node(&csi.sim), add_volume(&csi.sim));
    let second = Outcome::new(&["csi"], &csi.command().output().unwrap()).expect_status(1);
    assert!(second.stderr.contains("another process is listening"), "{second:?}");
    let response = csi.publish(&volume, &node).ok();

    csi.signal(Signal::KILL);
    csi.exit_status();
    assert!(csi.socket().exists());
    csi.launch();
    assert_eq!((csi.publish(&volume, &node).ok(), csi.writes()), (response, 1));
}

pub(crate) fn wrong_usage_is_refused() {
    for (args, complaint) in [
        ("csi --listen unix:///nonexistent/csi.sock", "--driver-name"),
        ("csi --driver-name a.b", "--listen"),
        ("csi --driver-name a/b --listen unix:///nonexistent/csi.sock", "no CSI driver name"),
        ("csi --driver-name a.b --listen tcp://127.0.0.1:0", "no Unix socket"),
        ("csi --driver-name a.b --listen unix:///nonexistent/csi.sock", "--provider"),
    ] {
        let outcome = Diskmoor::find().run(&args.split(' ').collect::<Vec<_>>()).expect_status(2);
        assert!(outcome.stderr.contains(complaint), "{outcome:?}");
    }
}
