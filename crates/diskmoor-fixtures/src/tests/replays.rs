use super::{Order, order, puppet, reason};
use crate::{Fixture, replay};

pub(super) const FIXTURE: &str = r#"version: 1
cloud: any
source: a test
case: none
clients: [1]
turns:
- client: 0
  call: { method: scope }
  exchanges:
  - request: { line: GET /disk?a=1 }
    response: { status: 200, body: free }
  - request: { line: POST /attach, body: Device=%2Fdev%2Fxvdaa&Disk=1 }
    response: { status: 200, body: accepted }
  - request: { line: GET /disk?a=1 }
    response: { status: 200, body: attaching }
  - request: { line: GET /disk?a=1 }
    response: { status: 200, body: /dev/xvdaa }
  result: '{"account":"free accepted attaching /dev/xvdaa","region":null}'
"#;

fn poll() -> Order {
    order("GET /disk?a=1", "")
}

fn attach() -> Order {
    order("POST /attach", "Device=%2Fdev%2Fxvdaa&Disk=1")
}

async fn run(requests: &[Order]) -> diskmoor_contract::Step {
    replay(&Fixture::parse("f", FIXTURE)?, async |at: &str, _| puppet(at, requests)).await
}

#[tokio::test]
async fn the_number_of_polls_may_vary() {
    run(&[poll(), attach(), poll(), poll()]).await.unwrap();
    run(&[poll(), poll(), poll(), attach(), poll(), poll(), poll(), poll()]).await.unwrap();
}

#[tokio::test]
async fn a_drawn_device_name_comes_back_in_the_answers() {
    let other = order("POST /attach", "Device=%2Fdev%2Fxvdbq&Disk=1");
    run(&[poll(), other, poll(), poll()]).await.unwrap();
}

#[tokio::test]
async fn a_request_that_was_not_recorded_fails() {
    let versioned = Order { headers: vec![("if-match", "7".into())], ..attach() };
    for stray in [
        order("PUT /attach", &attach().body),
        order("POST /attach/", &attach().body),
        order("POST /attach", "Device=%2Fdev%2Fxvdab&Disk=2"),
        order("GET /disk?a=2", ""),
        versioned,
    ] {
        let reason = reason(run(&[poll(), stray, attach(), poll(), poll()]).await);
        assert!(reason.starts_with("turn 1 (Scope): this request was not recorded"), "{reason}");
    }
}

#[tokio::test]
async fn a_write_is_sent_exactly_once() {
    assert!(reason(run(&[poll(), poll()]).await).contains("never sent"));
    assert!(reason(run(&[poll(), attach(), attach()]).await).contains("not recorded"));
}

#[tokio::test]
async fn another_result_fails() {
    assert!(reason(run(&[poll(), attach(), poll()]).await).contains("the result is"));
}
