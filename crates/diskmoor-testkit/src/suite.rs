//! The `main` of a provider's test binary.

use diskmoor_contract::Suite;

use crate::{Adapter, SimRig, histories};

/// The contract suite and the reconciler's histories on the simulator. Add other kinds of instance or disk with
/// `.variant(name, || SimRig::start(adapter))`.
pub fn suite<A: Adapter + Clone>(adapter: A) -> Suite {
    let for_cases = adapter.clone();
    let make_rig = move || SimRig::start(for_cases.clone());
    histories::add_to(Suite::new(adapter.cloud().name(), "simulator", make_rig), &adapter)
}

/// Adds each `async fn() -> Step` to a suite, as a test named `module::function`.
#[macro_export]
macro_rules! add_tests {
    ($suite:expr, $($module:ident::{$($test:ident),+ $(,)?}),+ $(,)?) => {
        $suite$($(.test(concat!(stringify!($module), "::", stringify!($test)), $module::$test))+)+
    };
}
