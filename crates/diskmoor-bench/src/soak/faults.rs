//! What goes wrong with the requests.

use std::{convert::Infallible, time::Duration};

use diskmoor_sim::{
    Fault, FaultKind, Simulator,
    unstable::{Effect, Rule},
};

/// The share of all requests that meets each. They add up to a fifth.
const SHARES: [(Effect, f64); 6] = [
    (Effect::ServerError, 0.04),
    (Effect::Throttle(None), 0.03),
    (Effect::Disconnect, 0.03),
    (Effect::Stall, 0.03),
    (Effect::LoseReply, 0.04),
    (Effect::ServerErrorAfterActing, 0.03),
];

/// The share of accepted changes that then roll back.
const ROLLBACKS: f64 = 0.02;

/// How often stalled connections are cut, as a gateway would. A long poll and Nova's attach wait by
/// design, so the client's request timeout does not end those.
const CUT_EVERY: Duration = Duration::from_secs(5);

/// Keeps the faults up until it is dropped.
pub(super) async fn keep_up(sim: &Simulator) -> Infallible {
    sim.inject(&Fault::new(FaultKind::FailOperation).probability(ROLLBACKS));
    loop {
        sim.with(|stage| {
            stage.faults.clear();
            // A rule sees only the requests that the earlier ones spared.
            let mut spared = 1.0;
            for (effect, share) in SHARES {
                stage.faults.inject(Rule::new(effect).probability(share / spared));
                spared -= share;
            }
        });
        tokio::time::sleep(CUT_EVERY).await;
    }
}
