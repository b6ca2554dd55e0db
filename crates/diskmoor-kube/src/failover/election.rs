//! Leader election on a Lease, by this process's monotonic clock alone.
//!
//! A leader stops acting two thirds of the duration after it last began a renewal that succeeded.
//! Another takes over once it has watched the Lease stand still for the whole duration.

use std::{
    convert::Infallible,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use diskmoor_core::{ErrorKind, Result};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::{Cluster, FailoverOptions, wire::Lease};

#[derive(Debug)]
pub(super) struct Election {
    cluster: Cluster,
    path: String,
    name: String,
    full_name: String,
    identity: String,
    duration: Duration,
    leads_until: Mutex<Option<Instant>>,
    last_outage: Mutex<Option<Instant>>,
}

impl Election {
    pub(super) fn new(cluster: Cluster, options: &FailoverOptions) -> Self {
        let namespace = options.lease_namespace.as_deref().unwrap_or(cluster.default_namespace());
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "diskmoor".to_owned());
        Self {
            path: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            name: options.lease_name.clone(),
            full_name: format!("{namespace}/{}", options.lease_name),
            identity: format!("{host}_{}", uuid::Uuid::new_v4()),
            duration: Duration::from_secs(options.lease_duration.as_secs()),
            leads_until: Mutex::new(None),
            last_outage: Mutex::new(None),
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

    pub(super) fn leads(&self) -> bool {
        self.leads_until().is_some_and(|until| Instant::now() < until)
    }

    fn leads_until(&self) -> MutexGuard<'_, Option<Instant>> {
        self.leads_until.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn run(&self) -> Infallible {
        let (mut seen, mut led, mut failing) = ((String::new(), Instant::now()), false, false);
        loop {
            let began = Instant::now();
            let round = timeout(self.duration / 2, self.try_to_lead(&mut seen)).await;
            // An outage lasts until the first round that is answered again.
            if std::mem::take(&mut failing) {
                self.note_outage();
            }
            let mut failed = |error: &str| {
                failing = true;
                self.note_outage();
                tracing::warn!(lease = self.full_name, error, "cannot take or renew the Lease");
                metrics::counter!("diskmoor_failover_errors_total", "in" => "election")
                    .increment(1);
            };
            match round {
                Ok(Ok(won)) => *self.leads_until() = won.then(|| began + self.duration * 2 / 3),
                Ok(Err(error)) if error.kind() == ErrorKind::Conflict => {}
                Ok(Err(error)) => failed(&error.to_string()),
                Err(_) => failed("it took too long"),
            }
            if self.leads() != led {
                led = !led;
                let news = if led { "leading" } else { "no longer leading" };
                tracing::info!(lease = self.full_name, identity = self.identity, "{news}");
            }
            sleep(self.duration / 8).await;
        }
    }

    /// Until when the API server last failed us, and so perhaps the kubelets too.
    pub(super) fn last_outage(&self) -> Option<Instant> {
        *self.last_outage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_outage(&self) {
        *self.last_outage.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    /// `seen` is the Lease's last version, and when we first saw that.
    async fn try_to_lead(&self, seen: &mut (String, Instant)) -> Result<bool> {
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
        if seen.0 != lease.metadata.resource_version {
            *seen = (lease.metadata.resource_version.clone(), Instant::now());
        }
        let holder = &lease.spec.holder_identity;
        if *holder != self.identity {
            if !holder.is_empty() && seen.1.elapsed().as_secs() < lease.spec.lease_duration_seconds
            {
                return Ok(false);
            }
            claim["spec"]["acquireTime"] = claim["spec"]["renewTime"].clone();
        }
        self.cluster.patch(&self.path, &lease.metadata, claim).await.map(|()| true)
    }

    /// Lets another replica lead at once.
    pub(super) async fn resign(&self) -> Result<()> {
        *self.leads_until() = None;
        match self.cluster.get::<Lease>(&self.path, &self.name).await? {
            Some(lease) if lease.spec.holder_identity == self.identity => {
                let vacant = json!({ "spec": { "holderIdentity": null } });
                self.cluster.patch(&self.path, &lease.metadata, vacant).await
            }
            _ => Ok(()),
        }
    }
}
