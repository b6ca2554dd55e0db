//! `diskmoor csi` on each simulated cloud, called by csi-sanity and through the official Go
//! bindings. `cargo xtask lab csi` runs it.

#![allow(clippy::unwrap_used)]

mod calls;
mod process;
mod sanity;
mod service;
mod upstream;

use std::{path::PathBuf, process::ExitCode};

use diskmoor_sim::Cloud;
use diskmoor_tests::{lab_variable, skipped};
use libtest_mimic::{Arguments, Trial};

use crate::service::Service;

const CLOUDS: [Cloud; 5] = [Cloud::Aws, Cloud::Gce, Cloud::Azure, Cloud::OpenStack, Cloud::Vsphere];

type Test = (&'static str, &'static [Cloud], fn(&mut Service));

const TESTS: [Test; 11] = [
    ("lists_in_the_attachers_ids", &CLOUDS, calls::lists_in_the_attachers_ids),
    ("says_what_it_is_and_can_do", &CLOUDS, calls::says_what_it_is_and_can_do),
    ("publishes_repeats_and_unpublishes", &CLOUDS, calls::publishes_repeats_and_unpublishes),
    ("refuses_conflicts", &CLOUDS, calls::refuses_conflicts),
    ("picks_up_after_a_deadline", &CLOUDS, calls::picks_up_after_a_deadline),
    ("shares_and_unpublishes_everywhere", &CLOUDS, calls::shares_and_unpublishes_everywhere),
    ("tells_gone_from_unknown", &CLOUDS, calls::tells_gone_from_unknown),
    ("reads_the_caching_mode", &[Cloud::Azure], calls::reads_the_caching_mode),
    ("keeps_secrets_and_counts_calls", &CLOUDS, process::keeps_secrets_and_counts_calls),
    ("finishes_its_work_on_sigterm", &CLOUDS, process::finishes_its_work_on_sigterm),
    ("restarts_over_a_stale_socket", &CLOUDS, process::restarts_over_a_stale_socket),
];

fn main() -> ExitCode {
    let programs = lab_variable("csi", "DISKMOOR_CSI_PROGRAMS").map(PathBuf::from);
    let mut trials = match &programs {
        Ok(programs) => sanity::trials(programs),
        Err(reason) => vec![skipped("sanity", reason)],
    };
    for (name, clouds, test) in TESTS {
        trials.extend(clouds.iter().map(|&cloud| {
            let name = format!("client::{cloud}::{name}");
            match programs.clone() {
                Ok(programs) => Trial::test(name, move || {
                    test(&mut Service::start(cloud, &programs));
                    Ok(())
                }),
                Err(reason) => skipped(name, &reason),
            }
        }));
    }
    trials.push(Trial::test("wrong_usage_is_refused", || {
        process::wrong_usage_is_refused();
        Ok(())
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
