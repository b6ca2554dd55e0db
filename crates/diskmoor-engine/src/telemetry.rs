//! The engine's metrics, recorded through the `metrics` facade.

use std::{sync::Arc, time::Duration};

use diskmoor_core::{Error, ErrorKind};
use metrics::{Counter, Label, counter, gauge, histogram};

const KINDS: [ErrorKind; 13] = [
    ErrorKind::InvalidInput,
    ErrorKind::InstanceNotFound,
    ErrorKind::DiskNotFound,
    ErrorKind::AttachedElsewhere,
    ErrorKind::Conflict,
    ErrorKind::LimitReached,
    ErrorKind::Throttled,
    ErrorKind::Unauthenticated,
    ErrorKind::Denied,
    ErrorKind::Unsupported,
    ErrorKind::Timeout,
    ErrorKind::Unavailable,
    ErrorKind::Other,
];

/// How a change went, for logs and metrics.
#[derive(Debug)]
pub(crate) struct Summary {
    pub(crate) operation: &'static str,
    pub(crate) took: Duration,
    pub(crate) error: Option<Error>,
    pub(crate) outcome_unknown: bool,
}

fn outcome(error: Option<&Error>) -> &'static str {
    error.map_or("ok", |error| error.kind().as_str())
}

/// The labels that say whose series it is.
#[derive(Debug)]
pub(crate) struct Labels {
    provider: &'static str,
    scope: Option<Arc<str>>,
}

impl Labels {
    pub(crate) fn new(provider: &'static str, scope: Option<&str>) -> Self {
        Self { provider, scope: scope.map(Arc::from) }
    }

    fn and<const N: usize>(&self, more: [(&'static str, &'static str); N]) -> Vec<Label> {
        let mut labels = Vec::with_capacity(N + 2);
        labels.push(Label::new("provider", self.provider));
        labels.extend(self.scope.clone().map(|scope| Label::new("scope", scope)));
        labels.extend(more.map(|(key, value)| Label::new(key, value)));
        labels
    }

    fn requests(&self, call: &'static str, outcome: &'static str) -> Counter {
        counter!("diskmoor_requests_total", self.and([("call", call), ("outcome", outcome)]))
    }

    fn throttles(&self, call: &'static str) -> Counter {
        counter!("diskmoor_throttles_total", self.and([("call", call)]))
    }
}

/// Creates a call's counters at zero, as Prometheus cannot see the increase that creates a series.
pub(crate) fn first_request(labels: &Labels, call: &'static str) {
    for outcome in KINDS.map(ErrorKind::as_str).into_iter().chain([outcome(None)]) {
        labels.requests(call, outcome).increment(0);
    }
    labels.throttles(call).increment(0);
}

/// One request to the cloud ended.
pub(crate) fn request(labels: &Labels, call: &'static str, error: Option<&Error>) {
    let (provider, scope, outcome) = (labels.provider, labels.scope.as_deref(), outcome(error));
    tracing::debug!(provider, scope, call, outcome, "request ended");
    labels.requests(call, outcome).increment(1);
    if error.is_some_and(|error| error.kind() == ErrorKind::Throttled) {
        labels.throttles(call).increment(1);
    }
}

/// One change ended, with or without a caller.
pub(crate) fn change_ended(labels: &Labels, summary: &Summary) {
    let error = summary.error.as_ref();
    match error {
        None => tracing::debug!("done"),
        Some(error) if summary.outcome_unknown => {
            tracing::warn!(%error, "the outcome is unknown until the next read");
        }
        Some(error) => tracing::debug!(%error, "failed"),
    }
    let operation = summary.operation;
    let labels = labels.and([("operation", operation), ("outcome", outcome(error))]);
    histogram!("diskmoor_operation_seconds", labels).record(summary.took);
}

/// The number of changes that are queued or under way moved by `step`.
pub(crate) fn queue_depth(labels: &Labels, step: f64) {
    gauge!("diskmoor_queue_depth", labels.and([])).increment(step);
}
