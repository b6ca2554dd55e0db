use std::{cell::Cell, future::ready, time::Duration};

use diskmoor_core::*;
use diskmoor_engine::{Calls, Quota};
use tokio::time::Instant;

static QUOTA: Quota = Quota { name: "reads", burst: 20.0, per_second: 10.0 };

fn calls(tuning: Tuning) -> Calls {
    Calls::seeded("test", tuning, 1).unwrap()
}

async fn seconds_for(calls: &Calls, requests: u32) -> f64 {
    let began = Instant::now();
    for _ in 0..requests {
        calls.pace(&[QUOTA.charge()]).await;
    }
    began.elapsed().as_secs_f64()
}

async fn throttle(calls: &Calls, retry_after: Duration) {
    let refusal = Error::new(ErrorKind::Throttled, "slow down").with_retry_after(retry_after);
    calls.write("call", &[QUOTA.charge()], ready(Err::<(), _>(refusal))).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn requests_keep_just_under_the_quota_or_a_share_of_it() {
    let whole = seconds_for(&calls(Tuning::default()), 1020).await;
    assert!((100.0..104.0).contains(&whole), "{whole}");
    let half = seconds_for(&calls(Tuning::default().quota_share(0.5)), 1010).await;
    assert!((200.0..208.0).contains(&half), "{half}");
    assert_eq!(seconds_for(&calls(Tuning::default().pacing(false)), 1000).await, 0.0);
}

#[tokio::test(start_paused = true)]
async fn each_key_has_a_bucket_of_its_own() {
    let (calls, began) = (calls(Tuning::default()), Instant::now());
    for vm in 0..500 {
        calls.pace(&[QUOTA.charge_to(vm.to_string()).times(18)]).await;
    }
    assert_eq!(began.elapsed(), Duration::ZERO);
    calls.pace(&[QUOTA.charge_to("0")]).await;
    assert!(began.elapsed() > Duration::ZERO, "a bucket in use was swept away");
}

#[tokio::test(start_paused = true)]
async fn a_throttle_halves_the_rate_for_a_while() {
    let calls = calls(Tuning::default());
    throttle(&calls, Duration::ZERO).await;
    let slowed = seconds_for(&calls, 10).await;
    assert!(slowed > 2.0, "{slowed}");
    seconds_for(&calls, 300).await;
    let recovered = seconds_for(&calls, 10).await;
    assert!(recovered < 1.1, "{recovered}");
}

#[tokio::test(start_paused = true)]
async fn retry_after_holds_back_every_request_even_without_pacing() {
    let calls = calls(Tuning::default().pacing(false));
    throttle(&calls, Duration::from_secs(42)).await;
    assert_eq!(seconds_for(&calls, 1).await, 42.0);
    throttle(&calls, Duration::MAX).await;
}

#[tokio::test(start_paused = true)]
async fn only_a_retryable_read_is_tried_again() {
    let minutes = Error::new(ErrorKind::Throttled, "").with_retry_after(Duration::from_secs(300));
    let error = |kind| Error::new(kind, "");
    for (error, expected) in
        [(error(ErrorKind::Unavailable), 6), (error(ErrorKind::Denied), 1), (minutes, 1)]
    {
        let tries = Cell::new(0);
        let request = || {
            tries.set(tries.get() + 1);
            ready(Err::<(), _>(error.clone()))
        };
        calls(Tuning::default()).read("call", &[], request).await.unwrap_err();
        assert_eq!(tries.get(), expected, "{error:?}");
    }
}

#[test]
fn tuning_that_cannot_work_is_refused_by_name() {
    let tuning = Tuning::default;
    for (tuning, name) in [
        (tuning().timeout(Duration::ZERO), "timeout"),
        (tuning().max_attempts(0), "max_attempts"),
        (tuning().quota_share(0.0), "quota_share"),
        (tuning().quota_share(f64::NAN), "quota_share"),
    ] {
        assert!(Calls::new("test", tuning).unwrap_err().to_string().starts_with(name));
    }
}
