//! Runs the contract's cases through the recording proxy, and writes the fixtures.

mod live;
mod proxy;
mod rig;
mod session;
mod tape;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use async_trait::async_trait;
use diskmoor_contract::{Case, Rig, Step, Stop, Suite, cases, fail};
use diskmoor_core::{Network, Tuning, VolumeProvider};
use futures::{StreamExt, stream};

use self::rig::TapedRig;
pub(crate) use self::session::Session;
use crate::fixture::Fixture;
use crate::lock;

/// Names the folder to record in. `cargo xtask record` sets it.
const FOLDER_VARIABLE: &str = "DISKMOOR_RECORD";
/// Keeps the repository small. The longer cases mostly repeat the exchanges of the shorter ones.
const LARGEST_KB: usize = 100;
const AT_ONCE: usize = 4;
const DEADLINE: Duration = Duration::from_secs(4 * 3600);

/// A rig whose providers can be sent through a proxy.
#[async_trait]
pub trait Recordable: Rig {
    /// Where [`Rig::provider`] sends its requests.
    fn upstream(&self) -> Upstream;

    /// Like [`Rig::provider`], with `endpoint` in place of the upstream's origin.
    async fn provider_at(&self, endpoint: &str, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>>;
}

/// The cloud behind the proxy.
#[derive(Clone, Debug, Default)]
pub struct Upstream {
    /// Its origin. For OpenStack, Keystone's.
    pub origin: String,
    /// How to reach it.
    pub network: Network,
    /// For an EC2 that checks signatures.
    pub aws_keys: Option<AwsKeys>,
    /// Becomes [`Fixture::settings`].
    pub settings: BTreeMap<String, String>,
}

/// What the proxy signs a request again with, and for whom.
#[derive(Clone, Debug)]
pub struct AwsKeys {
    /// The account's keys.
    pub signing: aws_credential_types::Credentials,
    /// The access key ID of the recorded providers. Any program on the machine can reach the proxy,
    /// so for a real account this is a value that none can guess.
    pub client_key_id: String,
}

impl Upstream {
    /// A cloud at `origin`.
    pub fn at(origin: impl Into<String>) -> Self {
        Self { origin: origin.into(), ..Self::default() }
    }

    /// Adds to [`settings`](Self::settings).
    #[must_use]
    pub fn setting(mut self, name: &str, value: impl Into<String>) -> Self {
        self.settings.insert(name.to_owned(), value.into());
        self
    }
}

/// One cloud's fixtures, about to be recorded.
#[derive(Clone, Debug)]
pub struct Recording {
    /// The provider's name.
    pub cloud: String,
    /// What gives the answers, in words for readers.
    pub source: String,
}

impl Recording {
    /// A recording of `cloud` from `source`.
    pub fn new(cloud: &str, source: impl Into<String>) -> Self {
        Self { cloud: cloud.to_owned(), source: source.into() }
    }

    /// Adds a test called `record` to `suite`, if `DISKMOOR_RECORD` names a folder.
    pub fn add_to<R, F>(self, suite: Suite, make_rig: impl Fn() -> F + Send + 'static) -> Suite
    where
        R: Recordable,
        F: Future<Output = Step<R>>,
    {
        let Some(folder) = env::var_os(FOLDER_VARIABLE).map(PathBuf::from) else { return suite };
        suite.deadline(DEADLINE).test("record", async move || self.write(&folder, make_rig).await)
    }

    /// Records every case that can be replayed in `folder`, with a README that lists the others.
    /// If any case fails, nothing is written.
    async fn write<R, F>(&self, folder: &Path, make_rig: impl Fn() -> F) -> Step
    where
        R: Recordable,
        F: Future<Output = Step<R>>,
    {
        let record = async |case| self.case(case, &make_rig().await?).await;
        let runs = stream::iter(cases()).map(async |case| (case.name(), record(case).await));
        self.keep(folder, runs.buffer_unordered(AT_ONCE).collect().await)
    }

    fn keep(&self, folder: &Path, runs: BTreeMap<&str, Step<Fixture>>) -> Step {
        let (mut fixtures, mut failures) = (Vec::new(), String::new());
        let mut left_out = BTreeMap::<_, Vec<_>>::new();
        let too_large = format!("its file would be over {LARGEST_KB} kB");
        for (case, run) in runs {
            match run {
                Ok(fixture) => match fixture.to_yaml()? {
                    text if text.len() <= LARGEST_KB * 1000 => fixtures.push((case, text)),
                    _ => left_out.entry(too_large.clone()).or_default().push(case),
                },
                Err(Stop::Skip(reason)) => left_out.entry(reason).or_default().push(case),
                Err(stop) => writeln!(failures, "{case}: {stop:?}")?,
            }
        }
        if !failures.is_empty() {
            return fail(format_args!("nothing was written, since these failed:\n{failures}"));
        }
        if fixtures.is_empty() {
            return fail(format_args!("every case was left out: {:?}", left_out.keys()));
        }
        fs::create_dir_all(folder)?;
        for (case, text) in &fixtures {
            fs::write(folder.join(format!("{case}.yaml")), text)?;
        }
        Ok(fs::write(folder.join("README.md"), self.readme(fixtures.len(), &left_out)?)?)
    }

    /// Records one case. It is skipped, with the reason, if it cannot be replayed.
    pub async fn case(&self, case: Case, rig: &dyn Recordable) -> Step<Fixture> {
        let session = Session::start(rig.upstream())?;
        let outcome = case.run(&TapedRig { inner: rig, tape: session.tape.clone() }).await;
        session.log_out().await;
        for secret in rig.secrets().await.unwrap_or_default() {
            lock(&session.tape.proxy.heard).scrubber.add_secret(&secret);
        }
        session.finish(self, case.name(), outcome)
    }

    fn readme(&self, recorded: usize, left_out: &BTreeMap<String, Vec<&str>>) -> Step<String> {
        let Self { cloud, source, .. } = self;
        let mut text = format!(
            "# Fixtures: {cloud}\n\n\
             `cargo xtask record {cloud}` writes this folder: see [Testing](../../docs/testing.md).\n\n\
             Source: {source}. {recorded} contract cases are recorded, and {} are left out.\n\n\
             | Why a case is left out | Cases |\n|---|---|\n",
            left_out.values().flatten().count()
        );
        for (reason, names) in left_out {
            writeln!(text, "| {reason} | {} |", names.join(", "))?;
        }
        Ok(text)
    }
}
