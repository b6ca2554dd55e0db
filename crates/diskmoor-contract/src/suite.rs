//! The test harness.

use std::{
    collections::BTreeMap,
    env, fmt,
    path::Path,
    process::ExitCode,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{FutureExt, future::LocalBoxFuture};
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::{
    Case, Outcome, Rig, Step,
    case::{DEADLINE, guarded},
    cases, fail, lock,
    results::{FOLDER_VARIABLE, Results},
};

type MakeRig = dyn Fn() -> LocalBoxFuture<'static, Step<Box<dyn Rig>>> + Send + Sync;
type OwnTest = Box<dyn FnOnce() -> LocalBoxFuture<'static, Step> + Send>;

/// The `main` of a test with `harness = false`, in which each case is a named test.
///
/// It takes the usual arguments of `cargo test`. A skipped case shows as ignored, with its reason.
/// Each test has a single-threaded runtime of its own. If `DISKMOOR_RESULTS` names a folder, the
/// cases' outcomes are written there as JSON.
#[must_use = "a suite does nothing until it is run"]
pub struct Suite {
    provider: String,
    backend: String,
    variants: Vec<Arc<Variant>>,
    own_tests: Vec<(String, OwnTest)>,
    trials: Vec<Trial>,
    threads: usize,
    deadline: Duration,
}

/// One run through all the cases.
struct Variant {
    name: Option<String>,
    make_rig: Box<MakeRig>,
    outcomes: Mutex<BTreeMap<&'static str, Outcome>>,
}

impl Suite {
    /// Every case, each on a new rig from `make_rig`. The names, such as `aws` and `simulator`,
    /// label the results.
    pub fn new<R, F>(
        provider: &str,
        backend: &str,
        make_rig: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        R: Rig + 'static,
        F: Future<Output = Step<R>> + 'static,
    {
        Self {
            provider: provider.to_owned(),
            backend: backend.to_owned(),
            variants: vec![Variant::new(None, make_rig)],
            own_tests: Vec::new(),
            trials: Vec::new(),
            threads: 8,
            deadline: DEADLINE,
        }
    }

    /// Every case once more, as `name::c01_...`, for another kind of instance or disk.
    pub fn variant<R, F>(
        mut self,
        name: &str,
        make_rig: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        R: Rig + 'static,
        F: Future<Output = Step<R>> + 'static,
    {
        self.variants.push(Variant::new(Some(name), make_rig));
        self
    }

    /// Adds a test of your own, which may panic, [`fail`] or [`skip`](crate::skip).
    pub fn test<F>(mut self, name: &str, test: impl FnOnce() -> F + Send + 'static) -> Self
    where
        F: Future<Output = Step> + 'static,
    {
        self.own_tests.push((name.to_owned(), Box::new(|| test().boxed_local())));
        self
    }

    /// Adds ready-made trials. Outside the API promise, since `libtest-mimic` is not yet 1.0.
    #[doc(hidden)]
    pub fn trials(mut self, trials: impl IntoIterator<Item = Trial>) -> Self {
        self.trials.extend(trials);
        self
    }

    /// How many tests run at once without `--test-threads`. Cases mostly wait, so the default is 8.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads.max(1);
        self
    }

    /// How long one test may take. The default is five minutes.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Runs the tests that the command line selects.
    #[must_use = "return it from `main`, or failures go unnoticed"]
    pub fn run(self) -> ExitCode {
        let Self { provider, backend, variants, own_tests, trials: extra, threads, deadline } =
            self;
        let mut trials = Vec::new();
        // These start first, so that a long one overlaps with the cases and does not end the run alone.
        trials.extend(own_tests.into_iter().map(|(name, test)| {
            Trial::ignorable_test(name, move || {
                completion(block_on(guarded(async { test().await }, deadline)))
            })
        }));
        for variant in &variants {
            trials
                .extend(cases().into_iter().map(|case| Arc::clone(variant).trial(case, deadline)));
        }
        trials.extend(extra);

        let mut arguments = Arguments::from_args();
        arguments.test_threads.get_or_insert(threads);
        let conclusion = libtest_mimic::run(&arguments, trials);

        if let Some(folder) = env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
            for variant in &variants {
                let outcomes = &*lock(&variant.outcomes);
                let variant = variant.name.as_deref();
                let results = Results { provider: &provider, backend: &backend, variant, outcomes };
                if !outcomes.is_empty()
                    && let Err(error) = results.write(Path::new(&folder))
                {
                    eprintln!("cannot write the results in {}: {error}", folder.display());
                    return ExitCode::FAILURE;
                }
            }
        }
        conclusion.exit_code()
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite")
            .field("provider", &self.provider)
            .field("backend", &self.backend)
            .finish_non_exhaustive()
    }
}

impl Variant {
    fn new<R, F>(name: Option<&str>, make: impl Fn() -> F + Send + Sync + 'static) -> Arc<Self>
    where
        R: Rig + 'static,
        F: Future<Output = Step<R>> + 'static,
    {
        let boxed = |rig: Step<R>| rig.map(|rig| Box::new(rig) as Box<dyn Rig>);
        Arc::new(Self {
            name: name.map(str::to_owned),
            make_rig: Box::new(move || make().map(boxed).boxed_local()),
            outcomes: Mutex::default(),
        })
    }

    fn trial(self: Arc<Self>, case: Case, deadline: Duration) -> Trial {
        let name = match &self.name {
            Some(variant) => format!("{variant}::{}", case.name()),
            None => case.name().to_owned(),
        };
        Trial::ignorable_test(name, move || {
            let outcome = block_on(self.run(case, deadline));
            lock(&self.outcomes).insert(case.name(), outcome.clone());
            completion(outcome)
        })
    }

    async fn run(&self, case: Case, deadline: Duration) -> Outcome {
        let mut made = None;
        let make = async { (self.make_rig)().await.map(|rig| made = Some(rig)) };
        let not_made = guarded(make, deadline).await;
        match made {
            Some(rig) => case.run_within(rig.as_ref(), deadline).await,
            None => not_made,
        }
    }
}

fn block_on(test: impl Future<Output = Outcome>) -> Outcome {
    match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(test),
        Err(error) => fail(format_args!("cannot start a runtime: {error}")).into(),
    }
}

fn completion(outcome: Outcome) -> Result<Completion, Failed> {
    match outcome {
        Outcome::Passed => Ok(Completion::Completed),
        Outcome::Skipped(reason) => Ok(Completion::ignored_with(reason)),
        Outcome::Failed(reason) => Err(reason.into()),
    }
}
