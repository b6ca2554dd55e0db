//! The `main` of a provider's test binary.

use diskmoor_contract::Suite;

use crate::fixtures::Recording;
use crate::{Adapter, SimRig, garbled, histories, recording};

/// The contract suite, the reconciler's histories and bad input, on the simulator. Add other kinds
/// of instance or disk with `.variant(name, || SimRig::start(adapter))`.
pub fn suite<A: Adapter + Clone>(adapter: A) -> Suite {
    let (cloud, for_rigs) = (adapter.cloud().as_str(), adapter.clone());
    let start = move || SimRig::start(for_rigs.clone());
    let suite = histories::add_to(Suite::new(cloud, "simulator", start.clone()), &adapter);
    let suite = garbled::add_to(suite, &adapter);
    let suite = Recording::new(cloud, "diskmoor's own simulator").add_to(suite, start.clone());
    suite.test("fixtures::a_recording_holds_no_secret_and_replays", async move || {
        recording::round_trip(start().await?).await
    })
}

/// Adds each `async fn() -> Step` to a suite, as a test named `module::function`.
#[macro_export]
macro_rules! add_tests {
    ($suite:expr, $($module:ident::{$($test:ident),+ $(,)?}),+ $(,)?) => {
        $suite$($(.test(concat!(stringify!($module), "::", stringify!($test)), $module::$test))+)+
    };
}
