//! Takes each request through the log and the faults to the front.

mod control;
pub(crate) mod fault;
pub(crate) mod listener;
pub(crate) mod log;
pub(crate) mod message;
mod stall;
pub(crate) mod tls;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use self::fault::Effect;
use self::message::{Request, Response};
use crate::front::{Class, Endpoint, Rejection, Reply};
use crate::model::{Staleness, Until};
use crate::stage::Stage;

const PROXY_PAGE: &str = "<html>\r\n<head><title>404 Not Found</title></head>\r\n<body>\r\n\
    <center><h1>404 Not Found</h1></center>\r\n</body>\r\n</html>\r\n";

#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) stage: Arc<Mutex<Stage>>,
    pub(crate) endpoint: Endpoint,
    pub(crate) other_origin: String,
    /// Closes when the simulator is dropped.
    pub(crate) running: watch::Receiver<()>,
}

impl Host {
    /// Runs `action` on a stage that is up to date.
    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut Stage) -> T) -> T {
        // A test's failed assertion must not hide behind a poisoned lock.
        let mut stage = self.stage.lock().unwrap_or_else(PoisonError::into_inner);
        stage.catch_up();
        let result = action(&mut stage);
        stage.catch_up();
        result
    }

    /// Finishes operations on time when no request does, for the sake of long polls.
    pub(crate) async fn run_clock(self: Arc<Self>) {
        let alarm = self.with(|stage| stage.world.schedule.alarm.clone());
        loop {
            match self.with(|stage| stage.world.schedule.next_due()) {
                Some(due) => _ = timeout_at(due, alarm.notified()).await,
                None => alarm.notified().await,
            }
        }
    }

    /// Answers in a task of its own, because hanging up on a cloud cancels nothing.
    pub(crate) async fn answer(self: Arc<Self>, request: Request) -> Option<Response> {
        if let Some(route) = request.path.strip_prefix(control::PREFIX) {
            return Some(self.with(|stage| control::answer(stage, route, &request)));
        }
        let mut running = self.running.clone();
        let task = tokio::spawn(async move {
            tokio::select! {
                response = self.answer_with_faults(request) => response,
                _ = running.changed() => None,
            }
        });
        task.await.ok().flatten()
    }

    pub(crate) async fn answer_stray(self: Arc<Self>, request: Request) -> Option<Response> {
        self.with(|stage| stage.log.strays.push(request));
        Some(Response::html(404, PROXY_PAGE))
    }

    async fn answer_with_faults(&self, mut request: Request) -> Option<Response> {
        request.origin.clone_from(&self.endpoint.origin);
        request.link_origin.clone_from(&self.endpoint.origin);
        let (class, effect, mut clearing) = self.with(|stage| {
            let call = stage.front.classify(&request);
            stage.log.arrived(call, &mut request);
            let stall = stage.faults.stalled.is_named_by(&request).then_some(Effect::Stall);
            let effect = stall.or_else(|| stage.faults.effect_on(call));
            (call.class, effect, stage.faults.watch_clearing())
        });
        if matches!(effect, Some(Effect::ForeignLinks)) {
            request.link_origin.clone_from(&self.other_origin);
        }
        let reject = |rejection| self.with(|stage| stage.front.reject(&request, rejection));
        let response = match effect {
            None | Some(Effect::ForeignLinks) => self.act(&request, None).await,
            Some(Effect::Stale(staleness)) => self.act(&request, Some(staleness)).await,
            Some(Effect::Throttle(None)) => reject(Rejection::Throttled).throttled(),
            Some(Effect::Throttle(Some(wait))) => {
                reject(Rejection::Throttled).throttled().retry_after(wait)
            }
            Some(Effect::Deny) => reject(Rejection::Denied),
            Some(Effect::BadLogin) => reject(Rejection::Unauthenticated),
            Some(Effect::ServerError) => reject(Rejection::ServerError),
            Some(Effect::ProxyNotFound) => Response::html(404, PROXY_PAGE),
            Some(Effect::Garbage) => Response::text(200, "{<\u{1}not what was asked for"),
            Some(Effect::Answer(response)) => response,
            Some(Effect::Rewrite(rewrite)) => rewrite.0(self.act(&request, None).await),
            Some(Effect::Redirect) => {
                let mark = if request.query.is_empty() { "" } else { "?" };
                let to = format!("{}{}{mark}{}", self.other_origin, request.path, request.query);
                Response::empty(307).header("location", to)
            }
            Some(Effect::Disconnect) => return None,
            Some(Effect::Stall) => {
                _ = clearing.changed().await;
                return None;
            }
            Some(Effect::Pause) => {
                _ = clearing.changed().await;
                self.act(&request, None).await
            }
            Some(Effect::LoseReply) => {
                self.act(&request, None).await;
                return None;
            }
            Some(Effect::PauseReply) => {
                let response = self.act(&request, None).await;
                _ = clearing.changed().await;
                response
            }
            Some(Effect::ServerErrorAfterActing) => {
                self.act(&request, None).await;
                reject(Rejection::ServerError)
            }
        };
        if class == Class::Read && self.with(|s| s.faults.stalled.is_named_in(&response.body)) {
            _ = clearing.changed().await;
            return None;
        }
        self.with(|stage| stage.log.answered(request.serial, &response));
        Some(response)
    }

    async fn act(&self, request: &Request, staleness: Option<Staleness>) -> Response {
        // Subscribing under the lock that made the reply leaves no gap for progress to slip through.
        let subscribe = |stage: &mut Stage, reply: Reply| match reply {
            Reply::Later(until, ..) => (stage.world.schedule.watch(until), reply),
            Reply::Now(_) => (None, reply),
        };
        let mut step = self.with(|stage| {
            stage.world.staleness = staleness;
            let reply = stage.front.handle(&mut stage.world, request);
            stage.world.staleness = None;
            subscribe(stage, reply)
        });
        loop {
            match step {
                (_, Reply::Now(response)) => return response,
                (progress, Reply::Later(until, limit, resume)) => {
                    self.wait(progress, until, limit).await;
                    step = self.with(|stage| {
                        let reply = resume(stage.front.as_mut(), &mut stage.world, request);
                        subscribe(stage, reply)
                    });
                }
            }
        }
    }

    async fn wait(&self, mut progress: Option<watch::Receiver<()>>, until: Until, limit: Duration) {
        let began = Instant::now();
        while let Some(mut receiver) = progress {
            let left = limit.saturating_sub(began.elapsed());
            let timed_out = timeout(left, receiver.changed()).await.is_err();
            if timed_out || matches!(until, Until::AnyProgress) {
                return;
            }
            progress = self.with(|stage| stage.world.schedule.watch(until));
        }
    }
}
