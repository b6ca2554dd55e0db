//! Runs a provider against the simulator with no socket in between, on a paused clock.
//!
//! A paused Tokio clock moves only when every task is waiting for it. So a wait costs no real time,
//! and when a test wakes from one, everything that could have happened meanwhile has happened.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use diskmoor_core::{HttpTransport, ResponseBody, TransportError};
use diskmoor_sim::Simulator;
use http::header::{CONTENT_LENGTH, HOST};
use tokio::time::sleep;

/// How long a request or an answer travels. Without it, a provider that polled with no pause would
/// keep the clock from ever moving.
const ONE_WAY: Duration = Duration::from_millis(1);

tokio::task_local! {
    static IS_PAUSED: ();
}

/// Pauses the clock and runs `test`. Each [`SimRig`](crate::SimRig) that it starts gives its
/// providers an [`InProcess`] transport.
pub async fn paused<T>(test: impl Future<Output = T>) -> T {
    tokio::time::pause();
    IS_PAUSED.scope((), test).await
}

/// Whether this runs under [`paused`].
pub(crate) fn is_paused() -> bool {
    IS_PAUSED.try_with(|()| ()).is_ok()
}

/// A transport that hands each request straight to a simulator.
#[derive(Clone, Debug)]
pub struct InProcess(Simulator);

impl InProcess {
    /// A transport for providers whose endpoint is that of `sim`.
    pub fn new(sim: Simulator) -> Self {
        Self(sim)
    }
}

#[async_trait]
impl HttpTransport for InProcess {
    async fn send(
        &self,
        mut request: http::Request<Bytes>,
    ) -> Result<http::Response<ResponseBody>, TransportError> {
        let uri = request.uri().clone();
        let host = uri.authority().map_or("", |authority| authority.as_str());
        let origin = format!("{}://{host}", uri.scheme_str().unwrap_or_default());

        // These are the headers that an HTTP client adds. It too gives no length for an empty body.
        let length = request.body().len();
        request.headers_mut().insert(HOST, host.try_into().map_err(TransportError::not_sent)?);
        if length > 0 {
            request.headers_mut().insert(CONTENT_LENGTH, length.into());
        }

        sleep(ONE_WAY).await;
        let answer = if origin == self.0.endpoint() {
            self.0.answer(request.into()).await
        } else if origin == self.0.other_origin() {
            self.0.answer_stray(request.into()).await
        } else {
            return Err(TransportError::not_sent(format!("no simulator is at {origin}")));
        };
        sleep(ONE_WAY).await;
        let answer = answer.ok_or_else(|| TransportError::no_answer("the connection closed"))?;
        Ok(http::Response::<Bytes>::from(answer).map(ResponseBody::from))
    }
}
