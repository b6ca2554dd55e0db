//! The `main` of a provider's test binary.

use diskmoor_contract::Suite;

use crate::{Adapter, SimRig};

/// The contract suite on the simulator. Add other kinds of instance or disk with
/// `.variant(name, || SimRig::start(adapter))`.
pub fn suite<A: Adapter + Clone>(adapter: A) -> Suite {
    Suite::new(adapter.cloud().name(), "simulator", move || SimRig::start(adapter.clone()))
}

/// Adds each `async fn() -> Step` to a suite, as a test named `module::function`.
#[macro_export]
macro_rules! add_tests {
    ($suite:expr, $($module:ident::{$($test:ident),+ $(,)?}),+ $(,)?) => {
        $suite$($(.test(concat!(stringify!($module), "::", stringify!($test)), $module::$test))+)+
    };
}
