//! A service's `/metrics`, `/healthz` and `/readyz`.

use std::{
    convert::Infallible,
    future::ready,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use diskmoor::ErrorKind;
use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    header::{CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::{
    net::TcpListener,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::failure::Failure;

/// In seconds: from a call that needs no cloud to an attach that hangs.
const BUCKETS: [f64; 13] =
    [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 30.0, 60.0, 120.0, 360.0];
/// Samples pile up between upkeeps when nobody scrapes.
const UPKEEP: Duration = Duration::from_secs(5);
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);
/// Running out of descriptors must not turn the accept loop into a busy one.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves until it is dropped.
pub(crate) struct Monitoring {
    is_ready: Arc<AtomicBool>,
    tasks: JoinSet<()>,
}

impl Monitoring {
    /// Starts recording metrics and serving them. With no address it does neither.
    pub(crate) async fn start(address: Option<SocketAddr>) -> Result<Self, Failure> {
        let mut monitoring = Self { is_ready: Arc::default(), tasks: JoinSet::new() };
        let Some(address) = address else { return Ok(monitoring) };
        let listener = TcpListener::bind(address).await.map_err(|cause| {
            Failure::new(ErrorKind::Other, format!("cannot listen on {address}: {cause}"))
        })?;
        let recorder = PrometheusBuilder::new().set_buckets(&BUCKETS);
        let metrics = recorder.and_then(PrometheusBuilder::install_recorder).map_err(|cause| {
            Failure::new(ErrorKind::Other, format!("cannot record metrics: {cause}"))
        })?;
        let address = listener.local_addr()?;
        tracing::info!("metrics are at http://{address}/metrics");

        let pages = Pages { metrics: metrics.clone(), is_ready: Arc::clone(&monitoring.is_ready) };
        monitoring.tasks.spawn(pages.serve(listener));
        monitoring.tasks.spawn(async move {
            loop {
                sleep(UPKEEP).await;
                metrics.run_upkeep();
            }
        });
        Ok(monitoring)
    }

    /// What `/readyz` says. It starts as not ready.
    pub(crate) fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Ordering::Relaxed);
    }
}

#[derive(Clone)]
struct Pages {
    metrics: PrometheusHandle,
    is_ready: Arc<AtomicBool>,
}

impl Pages {
    async fn serve(self, listener: TcpListener) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let pages = self.clone();
            let service = service_fn(move |request: Request<Incoming>| {
                ready(Ok::<_, Infallible>(pages.page(request.uri().path())))
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            tokio::spawn(timeout(CONNECTION_LIMIT, connection));
        }
    }

    fn page(&self, path: &str) -> Response<String> {
        let (status, text) = match path {
            "/metrics" => (StatusCode::OK, self.metrics.render()),
            "/readyz" if !self.is_ready.load(Ordering::Relaxed) => {
                (StatusCode::SERVICE_UNAVAILABLE, "not ready\n".to_owned())
            }
            "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".to_owned()),
            _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n".to_owned()),
        };
        let mut response = Response::new(text);
        *response.status_mut() = status;
        let plain = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, plain);
        response
    }
}
