//! The races in the login cache that no simulated cloud can stage.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use diskmoor_core::{Error, ErrorKind, Result, Tuning};
use diskmoor_io::login::{Issued, LogIn, LoginCache, Pause};
use tokio::time::{sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);

/// A token file that takes two seconds to read. Its content 0 makes the reader panic.
struct SlowFile {
    content: AtomicU32,
    reads: AtomicU32,
}

impl LogIn for SlowFile {
    type Secret = ();
    type Token = u32;

    async fn secret(&self) -> Result<()> {
        Ok(())
    }

    async fn log_in(&self, (): &()) -> Result<Issued<u32>> {
        self.reads.fetch_add(1, SeqCst);
        let token = self.content.load(SeqCst);
        assert_ne!(token, 0);
        sleep(2 * SECOND).await;
        Ok(Issued::for_one_read(token))
    }

    fn pause_after(&self, _: &Error) -> Option<Pause> {
        None
    }

    fn is_same(one: &u32, other: &u32) -> bool {
        one == other
    }
}

fn cache(content: u32) -> LoginCache<SlowFile> {
    LoginCache::new(SlowFile { content: content.into(), reads: 0.into() }, &Tuning::default())
}

fn rejection() -> Error {
    Error::new(ErrorKind::Unauthenticated, "401")
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_token_was_discarded_is_not_sent() {
    let cache = cache(1);
    cache.discard(&cache.get().await.unwrap());
    let error = cache.write(async |_| Ok(())).await.unwrap_err();
    assert_eq!((error.is_retryable(), error.may_have_happened()), (true, false));
    assert_eq!(cache.method().reads.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_write_is_retryable_only_if_there_is_another_token() {
    let cache = cache(1);
    cache.get().await.unwrap();
    for (content, retryable) in [(1, false), (2, true)] {
        cache.method().content.store(content, SeqCst);
        let error = cache.write(async |_| Err::<(), _>(rejection())).await.unwrap_err();
        assert_eq!(error.is_retryable(), retryable);
    }
}

#[tokio::test(start_paused = true)]
async fn a_login_from_before_the_rejection_does_not_hide_the_new_token() {
    let cache = &cache(1);
    let answer = cache.read(|token| async move {
        if *token == 2 {
            return Ok(());
        }
        // Another request starts to read the file, which is then rotated.
        timeout(SECOND, cache.get()).await.unwrap_err();
        cache.method().content.store(2, SeqCst);
        Err(rejection())
    });
    answer.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_login_outlives_its_caller_and_close_waits_for_it() {
    let cache = cache(1);
    timeout(SECOND, cache.get()).await.unwrap_err();
    assert_eq!(cache.close().await.as_deref(), Some(&1));
    assert!(cache.get().await.unwrap_err().message().contains("shut down"));
    assert_eq!(cache.method().reads.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_panics_fails_only_that_login() {
    let cache = cache(0);
    assert_eq!(cache.get().await.unwrap_err().kind(), ErrorKind::Unavailable);
    cache.method().content.store(1, SeqCst);
    assert_eq!(*cache.get().await.unwrap(), 1);
}
