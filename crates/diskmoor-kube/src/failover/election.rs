//! Leader election on a Lease, by this process's monotonic clock alone.
//!
//! A leader stops acting two thirds of the duration after it last began a renewal that succeeded.
//! Another takes over once it has watched the Lease stand still for the whole duration.

use std::{
    convert::Infallible,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use diskmoor_core::{Error, ErrorKind, Result};
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};

use crate::{Cluster, FailoverOptions, wire::Lease};

#[derive(Debug)]
pub(super) struct Election {
    cluster: Cluster,
    namespace: String,
    path: String,
    name: String,
    full_name: String,
    identity: String,
    duration: Duration,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    leads_until: Option<Instant>,
    last_outage: Option<Instant>,
    /// Since when every round has failed, and the latest error.
    failure: Option<(Instant, Error)>,
    /// The Lease's last version, and when we first saw that version.
    seen: Option<(String, Instant)>,
}

impl Election {
    pub(super) fn new(cluster: Cluster, options: &FailoverOptions) -> Self {
        let namespace = options.lease_namespace.as_deref().unwrap_or(cluster.default_namespace());
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "diskmoor".to_owned());
        Self {
            path: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            namespace: namespace.to_owned(),
            name: options.lease_name.clone(),
            full_name: format!("{namespace}/{}", options.lease_name),
            identity: format!("{host}_{}", uuid::Uuid::new_v4()),
            duration: Duration::from_secs(options.lease_duration.as_secs()),
            state: Mutex::default(),
            cluster,
        }
    }

    /// `namespace/name`.
    pub(super) fn lease(&self) -> &str {
        &self.full_name
    }

    pub(super) fn identity(&self) -> &str {
        &self.identity
    }

    pub(super) fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(super) fn leads(&self) -> bool {
        self.state().leads_until.is_some_and(|until| Instant::now() < until)
    }

    /// Whether the Lease is known to exist, so that it need not be created.
    pub(super) fn has_seen_lease(&self) -> bool {
        self.state().seen.is_some()
    }

    /// Until when the API server last failed us, and so perhaps the kubelets too.
    pub(super) fn last_outage(&self) -> Option<Instant> {
        self.state().last_outage
    }

    /// The latest error, if every round has failed for at least `age`.
    pub(super) fn failure_older_than(&self, age: Duration) -> Option<Error> {
        let failure = self.state().failure.clone();
        failure.filter(|(since, _)| since.elapsed() >= age).map(|(_, error)| error)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn run(&self) -> Infallible {
        let mut led = false;
        loop {
            let began = Instant::now();
            let round = timeout(self.duration / 2, self.try_to_lead()).await.unwrap_or_else(|_| {
                self.cluster.connection.replace();
                Err(Error::new(ErrorKind::Timeout, "Kubernetes did not answer in time"))
            });
            self.note(round, began);
            if self.leads() != led {
                led = !led;
                let news = if led { "leading" } else { "no longer leading" };
                tracing::info!(lease = self.full_name, identity = self.identity, "{news}");
            }
            // Counted from the start, so that a round that timed out is followed by the next at once.
            sleep_until(began + self.duration / 8).await;
        }
    }

    fn note(&self, round: Result<bool>, began: Instant) {
        let (mut state, now) = (self.state(), Instant::now());
        let failing_since = state.failure.take().map(|(since, _)| since);
        match round {
            Ok(won) => state.leads_until = won.then(|| began + self.duration * 2 / 3),
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            Err(error) => {
                // The status loop repeats a failure that lasts, with its cure.
                if failing_since.is_none() {
                    tracing::warn!(lease = self.full_name, %error, "cannot take or renew the Lease");
                }
                metrics::counter!("diskmoor_failover_errors_total", "in" => "election")
                    .increment(1);
                state.failure = Some((failing_since.unwrap_or(began), error));
            }
        }
        // An outage lasts until the first round that is answered again.
        if failing_since.is_some() || state.failure.is_some() {
            state.last_outage = Some(now);
        }
    }

    async fn try_to_lead(&self) -> Result<bool> {
        let mut claim = json!({
            "metadata": { "name": self.name },
            "spec": {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": self.duration.as_secs(),
                "renewTime": format!("{:.6}", jiff::Timestamp::now()),
            },
        });
        let Some(lease) = self.cluster.get::<Lease>(&self.path, &self.name).await? else {
            return self.cluster.create(&self.path, &claim).await.map(|()| true);
        };
        let unchanged_for = {
            let (mut state, version) = (self.state(), &lease.metadata.resource_version);
            state.seen.take_if(|(seen, _)| seen != version);
            state.seen.get_or_insert_with(|| (version.clone(), Instant::now())).1.elapsed()
        };
        let holder = &lease.spec.holder_identity;
        if *holder != self.identity {
            if !holder.is_empty() && unchanged_for.as_secs() < lease.spec.lease_duration_seconds {
                return Ok(false);
            }
            claim["spec"]["acquireTime"] = claim["spec"]["renewTime"].clone();
        }
        self.cluster.patch(&self.path, &lease.metadata, claim).await.map(|()| true)
    }

    /// Lets another replica lead at once.
    pub(super) async fn resign(&self) -> Result<()> {
        self.state().leads_until = None;
        match self.cluster.get::<Lease>(&self.path, &self.name).await? {
            Some(lease) if lease.spec.holder_identity == self.identity => {
                let vacant = json!({ "spec": { "holderIdentity": null } });
                self.cluster.patch(&self.path, &lease.metadata, vacant).await
            }
            _ => Ok(()),
        }
    }
}
