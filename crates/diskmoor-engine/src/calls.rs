//! The gateway for every request to a cloud: pacing, retry of reads, and counting.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use diskmoor_core::{Error, ErrorKind, Result, Tuning};
use tokio::time::{Instant, sleep};

use crate::{
    bucket::Bucket,
    concurrency::lock,
    context::{Class, Timing},
    schedule::{FOREVER, pause_after},
    telemetry::{self, Labels},
};

/// A read whose `Retry-After` is longer than this fails at once, and its error carries the delay.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// One of a cloud's token buckets.
#[derive(Debug, PartialEq)]
pub struct Quota {
    /// Unique within the cloud.
    pub name: &'static str,
    /// How many requests a full bucket allows at once.
    pub burst: f64,
    /// How fast it refills.
    pub per_second: f64,
}

impl Quota {
    /// One token from the account's bucket.
    pub fn charge(&'static self) -> Charge {
        Charge { quota: self, key: None, units: 1.0 }
    }

    /// One token from the bucket of `key`, for a quota that each VM or region has of its own.
    pub fn charge_to(&'static self, key: impl AsRef<str>) -> Charge {
        Charge { key: Some(key.as_ref().into()), ..self.charge() }
    }
}

/// What a request costs in one bucket. List a request's narrowest bucket first: a throttle that
/// names no bucket is blamed on that one.
#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    quota: &'static Quota,
    key: Option<Arc<str>>,
    units: f64,
}

impl Charge {
    /// The same charge, `units` times.
    #[must_use]
    pub fn times(self, units: u32) -> Self {
        Self { units: f64::from(units), ..self }
    }
}

type BucketName = (&'static str, Option<Arc<str>>);

#[derive(Debug, Default)]
struct Buckets {
    by_name: BTreeMap<BucketName, Arc<Bucket>>,
    /// Idle buckets are dropped when there are this many, since VMs come and go.
    sweep_at: usize,
}

/// Paces, retries and counts one provider's requests. Clones share their state.
#[derive(Clone, Debug)]
pub struct Calls(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    provider: &'static str,
    labels: Labels,
    tuning: Tuning,
    buckets: Mutex<Buckets>,
    random: Mutex<fastrand::Rng>,
    /// The calls whose counters exist.
    counted: Mutex<BTreeSet<&'static str>>,
}

impl Calls {
    /// Checks `tuning`. `provider` is the provider's short name.
    pub fn new(provider: &'static str, tuning: Tuning) -> Result<Self> {
        Self::seeded(provider, tuning, fastrand::u64(..))
    }

    /// Like [`new`](Self::new), with jitter and tokens that `seed` determines.
    pub fn seeded(provider: &'static str, mut tuning: Tuning, seed: u64) -> Result<Self> {
        let refuse = |text: String| Err(Error::new(ErrorKind::InvalidInput, text));
        for (name, duration) in [
            ("timeout", &mut tuning.timeout),
            ("request_timeout", &mut tuning.request_timeout),
            ("follow_limit", &mut tuning.follow_limit),
            ("stuck_attach_after", &mut tuning.stuck_attach_after),
        ] {
            if duration.is_zero() {
                return refuse(format!("{name} must be longer than zero"));
            }
            *duration = FOREVER.min(*duration);
        }
        if tuning.max_attempts == 0 {
            return refuse("max_attempts must be at least 1".to_owned());
        }
        if !(tuning.quota_share.is_finite() && tuning.quota_share > 0.0) {
            return refuse(format!("quota_share must be above 0, not {}", tuning.quota_share));
        }
        let random = Mutex::new(fastrand::Rng::with_seed(seed));
        let (buckets, counted) = (Mutex::default(), Mutex::default());
        let labels = Labels::new(provider, tuning.scope_label.as_deref());
        Ok(Self(Arc::new(Shared { provider, labels, tuning, buckets, random, counted })))
    }

    /// The provider's short name.
    pub fn provider(&self) -> &'static str {
        self.0.provider
    }

    pub(crate) fn labels(&self) -> &Labels {
        &self.0.labels
    }

    /// The user's tuning. Applying `request_timeout` is up to the driver's HTTP client.
    pub fn tuning(&self) -> &Tuning {
        &self.0.tuning
    }

    /// Sends a request that is safe to repeat: waits for its quotas, and tries again after a
    /// retryable error. `call` names it in metrics and logs. Send each page by itself.
    pub async fn read<T, F>(
        &self,
        call: &'static str,
        charges: &[Charge],
        mut request: impl FnMut() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut failures = 0;
        loop {
            self.pace(charges).await;
            let error = match self.write(call, charges, request()).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error.with_may_have_happened(false),
            };
            failures += 1;
            if !error.is_retryable()
                || failures >= self.tuning().max_attempts
                || error.retry_after().is_some_and(|delay| delay > LONGEST_RETRY_AFTER)
            {
                return Err(error);
            }
            let pause = sleep(pause_after(&error, failures, lock(&self.0.random).f64()));
            if error.kind() == ErrorKind::Throttled {
                Timing::excuse(pause).await
            } else {
                pause.await
            }
        }
    }

    /// Sends a request once and at once. `charges` are paid already, by the engine or by
    /// [`pace`](Self::pace); they say which bucket slows down if the request is throttled.
    pub async fn write<T>(
        &self,
        call: &'static str,
        charges: &[Charge],
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if lock(&self.0.counted).insert(call) {
            telemetry::first_request(self.labels(), call);
        }
        let began = Instant::now();
        let result = request.await;
        if result.is_ok() {
            Timing::record_answer(began);
        }
        telemetry::request(self.labels(), call, result.as_ref().err());
        if let (Err(error), Some(narrowest)) = (&result, charges.first())
            && error.kind() == ErrorKind::Throttled
        {
            self.throttled(narrowest, error.retry_after());
        }
        result
    }

    /// Waits until each quota allows a request, and pays for it.
    pub async fn pace(&self, charges: &[Charge]) {
        for charge in charges {
            Timing::excuse(self.bucket(charge).take(charge.units, Class::current())).await;
        }
    }

    /// Slows down the bucket of `charge`, for a throttle that names a wider one than the first.
    pub fn throttled(&self, charge: &Charge, retry_after: Option<Duration>) {
        self.bucket(charge).throttled(retry_after.map(|delay| delay.min(FOREVER)));
    }

    /// A generator for the scheduler's jitter and tokens, which the same seed determines.
    pub(crate) fn fork_random(&self) -> fastrand::Rng {
        lock(&self.0.random).fork()
    }

    fn bucket(&self, charge: &Charge) -> Arc<Bucket> {
        let Tuning { pacing, quota_share, .. } = *self.tuning();
        let mut buckets = lock(&self.0.buckets);
        if buckets.by_name.len() >= buckets.sweep_at {
            buckets.by_name.retain(|_, bucket| Arc::strong_count(bucket) > 1 || !bucket.is_idle());
            buckets.sweep_at = 64.max(buckets.by_name.len() * 2);
        }
        let Quota { name, burst, per_second } = *charge.quota;
        let size = pacing.then_some((burst * quota_share, per_second * quota_share));
        let bucket = buckets.by_name.entry((name, charge.key.clone()));
        Arc::clone(bucket.or_insert_with(|| Arc::new(Bucket::new(size))))
    }
}
