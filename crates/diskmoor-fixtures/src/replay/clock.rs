//! A clock that a slow machine slows down too.
//!
//! Providers send other requests when an answer is late, and those were not recorded. So Tokio's
//! clock is paused, and moves on one step for each round trip to the server that replays.

use std::sync::mpsc;
use std::time::Duration;

use diskmoor_contract::Step;
use tokio::{task, time};

/// The path of those round trips.
pub(super) const TICK: &str = "/~tick";

/// A provider's shortest deadline is dozens of these, and an exchange takes a few.
const STEP: Duration = Duration::from_millis(25);

/// Runs `work` on that clock. The runtime must be single-threaded.
pub(super) async fn run_beside(origin: &str, work: impl Future<Output = Step>) -> Step {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    // While a blocking task runs, an idle runtime does not skip ahead to its next timer.
    let (_running, stopped) = mpsc::channel::<()>();
    task::spawn_blocking(move || stopped.recv());
    time::pause();
    let tick = async {
        loop {
            client.get(format!("{origin}{TICK}")).send().await?;
            time::advance(STEP).await;
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = work => outcome,
        failure = tick => failure,
    };
    time::resume();
    outcome
}
