//! A service's `/metrics`, `/healthz` and `/readyz`.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    http::{
        StatusCode,
        header::{CONNECTION, CONTENT_TYPE},
    },
    routing::any,
    serve::Listener,
};
use diskmoor::ErrorKind;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use tokio::{
    net::TcpListener,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::failure::Failure;

/// In seconds: from a call that needs no cloud to an attach that hangs.
const BUCKETS: [f64; 13] =
    [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 30.0, 60.0, 120.0, 360.0];
/// A failover waits 12 s for the Lease to stall, and stock Kubernetes takes six minutes.
const FAILOVER_BUCKETS: [f64; 12] =
    [12.0, 14.0, 16.0, 18.0, 20.0, 25.0, 30.0, 45.0, 60.0, 120.0, 360.0, 900.0];
/// Samples pile up between upkeeps when nobody scrapes.
const UPKEEP: Duration = Duration::from_secs(5);
/// How long a connection may stay open. Each carries one request.
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);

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
        let failover = Matcher::Full("diskmoor_failover_duration_seconds".to_owned());
        let recorder = PrometheusBuilder::new()
            .set_buckets(&BUCKETS)
            .and_then(|builder| builder.set_buckets_for_metric(failover, &FAILOVER_BUCKETS));
        let metrics = recorder.and_then(PrometheusBuilder::install_recorder).map_err(|cause| {
            Failure::new(ErrorKind::Other, format!("cannot record metrics: {cause}"))
        })?;
        let address = listener.local_addr()?;
        tracing::info!("metrics are at http://{address}/metrics");

        let routes = routes(metrics.clone(), Arc::clone(&monitoring.is_ready));
        monitoring.tasks.spawn(serve(listener, routes));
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

/// `axum::serve` has no time limit, so silent clients could use up the process's descriptors.
async fn serve(mut listener: TcpListener, routes: Router) {
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        let service = TowerToHyperService::new(routes.clone());
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        tokio::spawn(timeout(CONNECTION_LIMIT, connection));
    }
}

fn routes(metrics: PrometheusHandle, is_ready: Arc<AtomicBool>) -> Router {
    let page = |status: StatusCode, text: &str| {
        let plain = "text/plain; version=0.0.4; charset=utf-8";
        (status, [(CONTENT_TYPE, plain), (CONNECTION, "close")], text.to_owned())
    };
    let readiness = move || async move {
        if is_ready.load(Ordering::Relaxed) {
            page(StatusCode::OK, "ok\n")
        } else {
            page(StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    Router::new()
        .route("/metrics", any(move || async move { page(StatusCode::OK, &metrics.render()) }))
        .route("/healthz", any(move || async move { page(StatusCode::OK, "ok\n") }))
        .route("/readyz", any(readiness))
        .fallback(move || async move {
            page(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n")
        })
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncWriteExt, net::TcpStream, time::Instant};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_never_finishes_its_request_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, Router::new()));
        for sent in ["", "GET /metrics HTTP/1.1\r\nHost:"] {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(sent.as_bytes()).await.unwrap();
            let began = Instant::now();
            while !matches!(stream.try_read(&mut [0]), Ok(0)) {
                assert!(began.elapsed() < Duration::from_secs(60), "still open after {sent:?}");
                sleep(Duration::from_millis(10)).await;
            }
            assert!(began.elapsed() >= Duration::from_secs(25), "{:?}", began.elapsed());
        }
    }
}
