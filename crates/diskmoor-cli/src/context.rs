//! What a command is given: the common flags, providers, and a way to answer.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use diskmoor::{
    Error, ErrorKind, Network, ProviderBuilder, Scopes, ShutdownReport, Tuning, VolumeProvider,
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    args::Flags, cluster_flags::ClusterFlags, failure::Failure, guest::GuestFlags, output,
    pod_secrets::PodSecrets, progress::Spinner,
};

/// The user has already waited as long as they chose to. A service that owes its changes more
/// shuts its provider down itself.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Context {
    pub(crate) flags: Flags,
    pub(crate) cluster: ClusterFlags,
    pub(crate) guest: GuestFlags,
    /// Cancelled when a service is asked to stop.
    pub(crate) stop: CancellationToken,
    providers: Mutex<Vec<Arc<dyn VolumeProvider>>>,
    began_a_change: AtomicBool,
}

impl Context {
    pub(crate) fn new(flags: Flags, cluster: ClusterFlags, guest: GuestFlags) -> Self {
        Self {
            flags,
            cluster,
            guest,
            stop: CancellationToken::new(),
            providers: Mutex::default(),
            began_a_change: AtomicBool::new(false),
        }
    }

    /// A builder for the provider that the flags and `ids` call for.
    pub(crate) fn builder_for(&self, ids: &[&str]) -> Result<ProviderBuilder, Failure> {
        let with_ids = |builder| ids.iter().fold(builder, ProviderBuilder::for_id);
        if self.flags.provider.is_none() && self.flags.scopes.is_none() {
            // IDs of two clouds are wrong usage, whereas a config file that cannot be read is not.
            let by_ids_alone = with_ids(ProviderBuilder::from_env()).chosen_cloud();
            by_ids_alone.map_err(|error| Failure::usage(error.message()))?;
        }
        Ok(with_ids(self.builder()?))
    }

    /// The provider that the flags call for. It is shut down on exit.
    pub(crate) async fn provider(&self) -> Result<Arc<dyn VolumeProvider>, Failure> {
        self.build(self.builder()?).await
    }

    /// A builder with the common flags in it, for a command that adds to them.
    pub(crate) fn builder(&self) -> Result<ProviderBuilder, Failure> {
        let flags = &self.flags;
        let mut builder = ProviderBuilder::from_env().tuning(self.tuning());
        if let Some(cloud) = flags.provider {
            builder = builder.cloud(cloud);
        }
        if let Some(path) = &flags.config {
            builder = builder.config_file(path);
        }
        if let Some(origin) = &flags.endpoint {
            builder = builder.endpoint(origin);
        }
        if let Some(path) = &flags.token_file {
            builder = builder.token_file(path);
        }
        if let Some(path) = &flags.ca_file {
            let pem = diskmoor_io::config::read_ca_file(path)?;
            builder = builder.network(Network::default().extra_ca(pem));
        }
        if let Some(account) = &flags.pin_account {
            builder = builder.pin_account(account);
        }
        if let Some(region) = &flags.pin_region {
            builder = builder.pin_region(region);
        }
        if let Some(secrets) = PodSecrets::find() {
            builder = builder.secret_store(secrets);
        }
        Ok(builder)
    }

    /// Builds a provider that is shut down on exit.
    pub(crate) async fn build(
        &self,
        builder: ProviderBuilder,
    ) -> Result<Arc<dyn VolumeProvider>, Failure> {
        if let Some(scopes) = self.scopes(&builder).await? {
            return Ok(Arc::new(scopes));
        }
        if builder.chosen_cloud()?.is_none() {
            return Err(Failure::usage(
                "cannot tell which cloud is meant: pass --provider aws|gce|azure|openstack|vsphere",
            ));
        }
        let provider = self.in_time(builder.build()).await?;
        self.keep(provider.clone());
        Ok(provider)
    }

    /// The scopes of `--scopes`, on top of `base`. They are shut down on exit.
    pub(crate) async fn scopes(&self, base: &ProviderBuilder) -> Result<Option<Scopes>, Failure> {
        let Some(path) = &self.flags.scopes else { return Ok(None) };
        let words = self.flags.connection_words();
        let mut others = words
            .iter()
            .step_by(2)
            .filter(|flag| !["--scopes", "--ca-file"].contains(&flag.as_str()));
        if let Some(flag) = others.next() {
            return Err(Failure::usage(format!(
                "{flag} does not go with --scopes, whose file sets that for each scope"
            )));
        }
        let scopes = self.in_time(Scopes::from_file(path, base)).await?;
        self.keep(Arc::new(scopes.clone()));
        Ok(Some(scopes))
    }

    async fn in_time<T>(
        &self,
        building: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let built = tokio::time::timeout(self.tuning().timeout, building).await;
        built.map_err(|_| Error::new(ErrorKind::Timeout, "timed out reading the configuration"))?
    }

    fn keep(&self, provider: Arc<dyn VolumeProvider>) {
        self.providers.lock().unwrap_or_else(PoisonError::into_inner).push(provider);
    }

    /// The defaults, with `--timeout`.
    pub(crate) fn tuning(&self) -> Tuning {
        let mut tuning = Tuning::default();
        tuning.timeout = self.flags.timeout.unwrap_or(tuning.timeout);
        tuning.follow_limit = tuning.follow_limit.max(tuning.timeout);
        tuning
    }

    /// Prints `json` with `--json`, and `text` without.
    pub(crate) fn answer(&self, json: Value, text: impl AsRef<str>) -> Result<(), Failure> {
        if self.flags.json { output::json(&json) } else { output::text(text.as_ref()) }
    }

    /// Prints `text`, unless `--json` is given.
    pub(crate) fn tell(&self, text: impl AsRef<str>) -> Result<(), Failure> {
        if self.flags.json { Ok(()) } else { output::text(text.as_ref()) }
    }

    /// Marks the start of an attach, a detach or a power change. The spinner turns until it is dropped.
    pub(crate) fn begin_change(&self, doing: &str) -> Spinner {
        self.began_a_change.store(true, Ordering::Relaxed);
        Spinner::start(doing)
    }

    pub(crate) fn began_a_change(&self) -> bool {
        self.began_a_change.load(Ordering::Relaxed)
    }

    /// A command line that can be pasted into a shell, and reaches the same cloud.
    pub(crate) fn command_line(&self, words: &[&str]) -> String {
        let flags = self.flags.connection_words();
        let words = ["diskmoor"].iter().chain(words).copied().chain(flags.iter().map(|w| &**w));
        words.map(output::shell_word).collect::<Vec<_>>().join(" ")
    }

    /// Logs out of every provider, and gives the changes whose outcome is unknown.
    pub(crate) async fn shut_down(&self) -> ShutdownReport {
        let providers = self.providers.lock().unwrap_or_else(PoisonError::into_inner).split_off(0);
        let mut all = ShutdownReport::default();
        for provider in providers {
            let report = provider.shutdown(SHUTDOWN_WAIT).await;
            all.unsettled.extend(report.unsettled);
            all.unsettled_power.extend(report.unsettled_power);
        }
        all
    }
}
