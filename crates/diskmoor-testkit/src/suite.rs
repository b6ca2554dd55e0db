//! The `main` of a provider's test binary.

use diskmoor_contract::{Outcome, Suite, cases, fail, skip};

use crate::fixtures::Recording;
use crate::{Adapter, SimRig, garbled, histories, hung, pace, recording};

/// The cases that run once more over TCP and TLS. They cover each kind of request, and each way in
/// which a real connection can fail.
const OVER_TLS: [&str; 18] = [
    "c01_a_deleted_instance_is_gone_and_its_neighbour_is_not",
    "c01_an_expired_login_is_not_absence",
    "c01_a_proxys_404_is_an_error",
    "c01_a_time_out_is_an_error",
    "c01_every_page_is_read",
    "c06_attach_waits_for_the_operation",
    "c07_a_disk_held_elsewhere_is_refused_by_name",
    "c08_detach_returns_with_the_disk_free_to_move",
    "c08_only_if_stopped_detaches_from_a_stopped_instance",
    "c10_attaches_and_detaches_at_once_all_take_effect",
    "c11_a_lost_reply_is_made_good",
    "c12_a_denial_keeps_the_clouds_code_and_text",
    "c13_an_id_stays_data_in_a_question",
    "c14_no_secret_is_in_errors",
    "c14_no_secret_is_in_logs",
    "c14_a_redirect_takes_no_secret_elsewhere",
    "c15_an_instance_is_powered_off_and_on_again",
    "c16_every_page_of_a_list_is_read",
];

/// The contract suite, the reconciler's histories and bad input, on the simulator. Add other kinds
/// of instance or disk with `.variant(name, || SimRig::in_process(adapter))`.
pub fn suite<A: Adapter + Clone>(adapter: A) -> Suite {
    let cloud = adapter.cloud().as_str();
    let (for_cases, for_recording) = (adapter.clone(), adapter.clone());
    let suite = Suite::new(cloud, "simulator", move || SimRig::in_process(for_cases.clone()));
    let for_scopes = adapter.clone();
    let suite = suite.variant("two_scopes", move || SimRig::in_two_scopes(for_scopes.clone()));
    let suite = add_cases_over_tls(suite, &adapter);
    let suite = garbled::add_to(histories::add_to(suite, &adapter), &adapter);
    let suite = pace::add_to(hung::add_to(suite, &adapter), &adapter);
    let start = move || SimRig::start(for_recording.clone());
    let suite = Recording::new(cloud, "diskmoor's own simulator").add_to(suite, start.clone());
    suite.test("fixtures::a_recording_holds_no_secret_and_replays", async move || {
        recording::round_trip(start().await?).await
    })
}

fn add_cases_over_tls<A: Adapter + Clone>(suite: Suite, adapter: &A) -> Suite {
    OVER_TLS.into_iter().fold(suite, |suite, name| {
        let adapter = adapter.clone();
        suite.test(&format!("tls::{name}"), async move || {
            let Some(case) = cases().into_iter().find(|case| case.name() == name) else {
                return fail(format_args!("there is no case {name}"));
            };
            match case.run(&SimRig::over_tls(adapter).await?).await {
                Outcome::Passed => Ok(()),
                Outcome::Skipped(reason) => skip(reason),
                Outcome::Failed(reason) => fail(reason),
            }
        })
    })
}

/// Adds each `async fn() -> Step` to a suite, as a test named `module::function`.
///
/// The tests of a module marked `#[paused]` run under [`paused`](crate::paused). The others use
/// sockets and the real clock. A module may be listed once in each way.
#[macro_export]
macro_rules! add_tests {
    ($suite:expr, $($(#[$clock:ident])? $module:ident::{$($test:ident),+ $(,)?}),+ $(,)?) => {{
        let suite = $suite;
        $(let suite = $crate::add_tests!(@module suite, [$($clock)?], $module, $($test)+);)+
        suite
    }};
    (@module $suite:ident, [], $module:ident, $($test:ident)+) => {
        $suite$(.test(concat!(stringify!($module), "::", stringify!($test)), $module::$test))+
    };
    (@module $suite:ident, [paused], $module:ident, $($test:ident)+) => {
        $suite$(.test(concat!(stringify!($module), "::", stringify!($test)), || {
            $crate::paused($module::$test())
        }))+
    };
}
