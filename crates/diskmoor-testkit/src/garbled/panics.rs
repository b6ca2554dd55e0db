//! Noticing a panic in a spawned task, which its caller would see only as an error.

use std::{cell::Cell, panic, sync::Once};

use diskmoor_contract::{Step, fail};

thread_local! {
    /// Each test has a single-threaded runtime of its own, so its tasks all run on its thread.
    static PANICS: Cell<u64> = const { Cell::new(0) };
}

pub(super) async fn none_in(test: impl Future<Output = Step>) -> Step {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANICS.set(PANICS.get() + 1);
            usual(info);
        }));
    });
    let before = PANICS.get();
    test.await?;
    if PANICS.get() > before { fail("a task panicked") } else { Ok(()) }
}
