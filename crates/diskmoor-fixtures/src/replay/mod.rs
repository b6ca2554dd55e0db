//! Makes a fixture's calls on a provider whose cloud is that fixture.

mod clock;
mod script;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use diskmoor_contract::{Step, fail};
use diskmoor_core::{Tuning, VolumeProvider};
use serde_json::Value;
use tokio::sync::Notify;
use wiremock::matchers::{any, path};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use self::script::Script;
use crate::fixture::{Asked, Fixture};
use crate::lock;

/// Only a provider that waits for an answer which the fixture does not hold gets this far.
const PATIENCE: Duration = Duration::from_secs(120);

/// Replays `fixture` on providers from `build`, which is given their endpoint and tuning.
///
/// It fails on a request that was not recorded, on a recorded write that is not sent, and on a
/// result that differs. It needs a single-threaded runtime, whose clock it takes over meanwhile.
pub async fn replay(
    fixture: &Fixture,
    build: impl AsyncFn(&str, Tuning) -> Step<Arc<dyn VolumeProvider>>,
) -> Step {
    // A pooled server could still hear from the providers of an earlier replay.
    let server = MockServer::builder().disable_request_recording().start().await;
    let script = Arc::new(Mutex::new(Script::new(server.address().to_string(), &fixture.turns)));
    let strayed = Arc::new(Notify::new());
    let (answering, alarm) = (script.clone(), strayed.clone());
    let responder = move |request: &Request| {
        respond(&mut lock(&answering), request).unwrap_or_else(|| {
            alarm.notify_one();
            ResponseTemplate::new(501)
        })
    };
    Mock::given(path(clock::TICK)).respond_with(ResponseTemplate::new(204)).mount(&server).await;
    Mock::given(any()).respond_with(responder).mount(&server).await;

    let tuning = Tuning::default().timeout(PATIENCE).request_timeout(PATIENCE).pacing(false);
    let mut clients = Vec::new();
    for attempts in &fixture.clients {
        clients.push(build(&server.uri(), tuning.clone().max_attempts(*attempts)).await?);
    }
    clock::run_beside(&server.uri(), take_turns(fixture, &clients, &script, &strayed)).await
}

async fn take_turns(
    fixture: &Fixture,
    clients: &[Arc<dyn VolumeProvider>],
    script: &Mutex<Script>,
    strayed: &Notify,
) -> Step {
    for (number, turn) in (1..).zip(&fixture.turns) {
        lock(script).begin_turn(&turn.exchanges);
        let result = tokio::select! {
            result = turn.call.make(&*clients[turn.client]) => result,
            () = strayed.notified() => Value::Null,
        };
        let script = lock(script);
        let expected: Value = serde_json::from_str(&script.as_now(&turn.result))?;
        let complaint = if let Some(request) = script.unrecorded.first() {
            format!("this request was not recorded: {request:?}")
        } else if let Some(write) = script.unsent_write() {
            format!("this write was never sent: {write:?}; the result is {result}")
        } else if result != expected {
            format!("the result is {result}, and was {expected}")
        } else {
            continue;
        };
        return fail(format_args!("turn {number} ({:?}): {complaint}", turn.call.method));
    }
    Ok(())
}

fn respond(script: &mut Script, request: &Request) -> Option<ResponseTemplate> {
    let target = &request.url[url::Position::BeforePath..];
    let asked = Asked::new(request.method.as_str(), target, &request.headers, &request.body);
    if script.leaves_open(&asked) {
        return Some(ResponseTemplate::new(204).set_delay(Duration::from_secs(24 * 3600)));
    }
    let answer = script.answer(asked)?;
    let template = ResponseTemplate::new(answer.status).set_body_bytes(answer.body);
    Some(template.append_headers(answer.headers.iter().map(|(name, value)| (&**name, &**value))))
}
