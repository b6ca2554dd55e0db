//! One simulated cloud, running.

use std::sync::{Arc, Mutex};

use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::front::{ClientConfig, Endpoint, Front};
use crate::host::listener::Listener;
use crate::host::message::{Request, Response};
use crate::host::{Host, tls};
use crate::stage::Stage;
use crate::{Cloud, Error, Scenario, fronts};

/// The settings of a [`Simulator`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SimulatorBuilder {
    cloud: Cloud,
    tls: bool,
    port: u16,
    scenario: Scenario,
    counts_only: bool,
}

impl SimulatorBuilder {
    /// Serves HTTPS, with a certificate from [`Simulator::ca_pem`]. The default is plain HTTP.
    pub fn tls(self, tls: bool) -> Self {
        Self { tls, ..self }
    }

    /// Listens on this port of 127.0.0.1. The default is any free one.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Starts from `scenario`. The default is an empty cloud whose operations take 50 ms.
    pub fn scenario(self, scenario: &Scenario) -> Self {
        Self { scenario: scenario.clone(), ..self }
    }

    /// Seeds the draws of operation times and faults, in place of the present scenario's seed.
    #[doc(hidden)]
    pub fn seed(mut self, seed: u64) -> Self {
        self.scenario.set_seed(seed);
        self
    }

    /// Keeps no request log and no events, so that memory stays flat.
    #[doc(hidden)]
    pub fn counts_only(self, counts_only: bool) -> Self {
        Self { counts_only, ..self }
    }

    /// Starts serving, on the current Tokio runtime.
    pub async fn start(self) -> Result<Simulator, Error> {
        let front = fronts::front_for(self.cloud);
        self.start_with(front)
    }

    pub(crate) fn start_with(self, front: Box<dyn Front>) -> Result<Simulator, Error> {
        let mut stage = Stage::new(front);
        stage.world.record.skip_events = self.counts_only;
        stage.log.counts_only = self.counts_only;
        self.scenario.apply(&mut stage);
        self.serve(Arc::new(Mutex::new(stage)), true)
    }

    fn serve(&self, stage: Arc<Mutex<Stage>>, run_clock: bool) -> Result<Simulator, Error> {
        let identity = self.tls.then(tls::identity).transpose()?;
        let listener = Listener::bind(self.port, identity)?;
        let other = Listener::bind(0, identity)?;
        let ca_pem = identity.map(|identity| identity.ca_pem.clone());
        let running = watch::Sender::new(());
        let host = Arc::new(Host {
            stage,
            endpoint: Endpoint { origin: listener.origin.clone(), ca_pem },
            other_origin: other.origin.clone(),
            running: running.subscribe(),
        });
        let mut tasks = JoinSet::new();
        let (cloud, decoy) = (host.clone(), host.clone());
        tasks.spawn(listener.serve(move |request| cloud.clone().answer(request)));
        tasks.spawn(other.serve(move |request| decoy.clone().answer_stray(request)));
        if run_clock {
            tasks.spawn(host.clone().run_clock());
        }
        Ok(Simulator { cloud: self.cloud, host, _alive: Arc::new((tasks, running)) })
    }
}

/// One simulated cloud on loopback. It stops when its last clone is dropped.
#[derive(Clone)]
pub struct Simulator {
    cloud: Cloud,
    host: Arc<Host>,
    _alive: Arc<(JoinSet<()>, watch::Sender<()>)>,
}

impl Simulator {
    /// The settings for an empty `cloud`.
    pub fn builder(cloud: Cloud) -> SimulatorBuilder {
        let scenario = Scenario::default();
        SimulatorBuilder { cloud, tls: false, port: 0, scenario, counts_only: false }
    }

    /// Which cloud this is.
    pub fn cloud(&self) -> Cloud {
        self.cloud
    }

    /// Its origin, such as `http://127.0.0.1:4711`.
    pub fn endpoint(&self) -> &str {
        &self.host.endpoint.origin
    }

    /// The certificate authority to trust, if it serves TLS.
    pub fn ca_pem(&self) -> Option<&str> {
        self.host.endpoint.ca_pem.as_deref()
    }

    /// Its own certificate in DER, if it serves TLS.
    #[doc(hidden)]
    pub fn certificate_der(&self) -> Option<&[u8]> {
        self.ca_pem().and(tls::identity().ok()).map(|identity| identity.leaf_der.as_slice())
    }

    /// The origin where redirects and foreign links lead.
    #[doc(hidden)]
    pub fn other_origin(&self) -> &str {
        &self.host.other_origin
    }

    /// Answers a request to [`endpoint`](Self::endpoint) with no socket in between, so that a test
    /// can pause the clock. `None` stands for a connection that closed with no answer.
    #[doc(hidden)]
    pub async fn answer(&self, request: Request) -> Option<Response> {
        self.host.clone().answer(request).await
    }

    /// The same for a request to [`other_origin`](Self::other_origin).
    #[doc(hidden)]
    pub async fn answer_stray(&self, request: Request) -> Option<Response> {
        self.host.clone().answer_stray(request).await
    }

    /// The same cloud on another port, with or without TLS. Its clock stops with this one's.
    #[doc(hidden)]
    pub fn twin(&self, tls: bool) -> Result<Self, Error> {
        Self::builder(self.cloud).tls(tls).serve(self.host.stage.clone(), false)
    }

    /// What points a client here.
    #[doc(hidden)]
    pub fn client_config(&self) -> ClientConfig {
        self.with(|stage| stage.front.client_config(&mut stage.world, &self.host.endpoint))
    }

    /// Runs `action` with everything locked.
    #[doc(hidden)]
    pub fn with<T>(&self, action: impl FnOnce(&mut Stage) -> T) -> T {
        self.host.with(action)
    }

    /// Waits, with no deadline, until `condition` holds.
    #[doc(hidden)]
    pub async fn until(&self, mut condition: impl FnMut(&mut Stage) -> bool) {
        while !self.with(&mut condition) {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    }
}

impl std::fmt::Debug for Simulator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut simulator = f.debug_struct("Simulator");
        simulator.field("cloud", &self.cloud).field("endpoint", &self.endpoint());
        simulator.finish_non_exhaustive()
    }
}
