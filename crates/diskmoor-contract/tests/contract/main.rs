//! The suite on the in-memory provider and on wrong ones, and the live check.

mod flawed;
mod live;
mod memory;
mod mutants;
mod runner;

use std::{process::ExitCode, time::Duration};

use diskmoor_contract::{
    Step, Suite,
    memory::{MemoryCloud, MemoryRig, MemorySettings},
};

macro_rules! on_paused_clock {
    ($suite:expr, $module:ident: [$($test:ident),+ $(,)?]) => {
        $suite$(.test(concat!(stringify!($module), "::", stringify!($test)), || {
            tokio::time::pause();
            $module::$test()
        }))+
    };
}

fn main() -> ExitCode {
    let suite = Suite::new("memory", "memory", || rig(MemorySettings::default()))
        .variant("slow", || rig(slow()))
        .variant("serial", || rig(slow().writes_per_instance(1)));
    let suite = on_paused_clock!(suite, runner: [
        names_are_unique_and_show_the_clause,
        a_minimal_rig_passes_or_skips_with_a_reason,
        clauses_15_and_17_ask_nothing_of_a_rig_that_has_not_opted_in,
        a_mishap_fails_the_case_and_the_rig_still_cleans_up,
    ]);
    let suite = on_paused_clock!(suite, memory: [
        a_seed_decides_everything,
        by_default_nothing_takes_time,
        writes_are_recorded_with_the_power_they_met,
        unread_writes_do_not_pile_up,
        a_lenient_cloud_lets_two_clients_race_for_a_disk,
        stale_reads_lag_for_no_longer_than_the_window,
        staging_refuses_what_cannot_be,
    ]);
    let suite = on_paused_clock!(suite, live: [
        by_default_it_only_reads,
        with_writes_every_case_passes_and_the_disk_ends_free,
        a_case_that_does_not_fit_the_account_is_skipped,
        what_is_unfit_is_refused_before_any_write,
        the_disk_ends_free_after_failed_cases,
        the_disk_ends_free_whenever_it_is_stopped,
        a_stop_waits_for_a_write_that_the_cloud_does_not_show_yet,
        a_disk_that_cannot_be_freed_is_reported_and_ends_the_check,
        a_disk_that_someone_else_took_is_left_to_them,
        the_first_instance_ends_running_whenever_a_power_check_is_stopped,
    ]);
    // On a paused clock, hours pass in moments.
    mutants::add_to(suite).deadline(Duration::from_secs(48 * 3600)).run()
}

/// Times like a real cloud's.
fn slow() -> MemorySettings {
    MemorySettings::default()
        .attach_time(Duration::from_secs(2))
        .detach_time(Duration::from_secs(3))
        .round_trip(Duration::from_millis(80))
        .stale_window(Duration::from_secs(5))
}

async fn rig(settings: MemorySettings) -> Step<MemoryRig> {
    tokio::time::pause();
    Ok(MemoryRig::new(MemoryCloud::new(settings)))
}
