//! One named case, and running it.

use std::{fmt, panic::AssertUnwindSafe, time::Duration};

use futures::{FutureExt, future::BoxFuture};

use crate::{Outcome, Rig, Step, fail};

/// How long a case may take, unless the suite says otherwise.
pub(crate) const DEADLINE: Duration = Duration::from_secs(300);

/// One case of the contract.
#[derive(Clone, Copy)]
pub struct Case {
    pub(crate) name: &'static str,
    pub(crate) clause: u8,
    pub(crate) body: for<'a> fn(&'a dyn Rig) -> BoxFuture<'a, Step>,
}

impl Case {
    /// Its name, which starts with its clause: `c07_attach_never_takes_a_disk`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The clause that it checks, from 1 to 15, or 17.
    pub fn clause(&self) -> u8 {
        self.clause
    }

    /// Runs it on a fresh `rig` for at most five minutes, and has the rig clean up.
    ///
    /// Use a single-threaded runtime: on any other, the cases that read logs are skipped.
    pub async fn run(&self, rig: &dyn Rig) -> Outcome {
        self.run_within(rig, DEADLINE).await
    }

    pub(crate) async fn run_within(&self, rig: &dyn Rig, deadline: Duration) -> Outcome {
        let outcome = guarded((self.body)(rig), deadline).await;
        let clean_up = async {
            let calmed = [rig.clear_faults().await, rig.release_operations().await];
            rig.clean_up().await?;
            calmed.into_iter().collect()
        };
        match (guarded(clean_up, deadline).await, outcome) {
            (Outcome::Failed(reason), Outcome::Passed | Outcome::Skipped(_)) => {
                Outcome::Failed(format!("cannot clean up: {reason}"))
            }
            (_, outcome) => outcome,
        }
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Case").field(&self.name).finish()
    }
}

/// Runs `work`, for which a panic and an overrun are failures like any other.
pub(crate) async fn guarded(work: impl Future<Output = Step>, deadline: Duration) -> Outcome {
    let step = match tokio::time::timeout(deadline, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(step)) => step,
        Ok(Err(panic)) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
            fail(format_args!("panicked: {}", text.unwrap_or("no message")))
        }
        Err(_) => fail(format_args!("still running after {deadline:?}")),
    };
    step.into()
}
