//! The GCE provider and the simulator's Compute front, held against Google's discovery document and
//! Google's Python client. `cargo xtask lab google` runs it.

#![allow(clippy::unwrap_used)]

mod client;
mod discovery;
mod python;

use std::process::ExitCode;

use diskmoor_tests::skipped;
use libtest_mimic::{Arguments, Trial};

use crate::python::Python;

type Test = fn(&Python);

const TESTS: [(&str, Test); 5] = [
    ("client::moves_a_zonal_disk", client::moves_a_zonal_disk),
    ("client::moves_a_regional_disk", client::moves_a_regional_disk),
    ("discovery::every_request_and_answer_fits", discovery::every_request_and_answer_fits),
    ("discovery::every_kind_of_flaw_is_caught", discovery::every_kind_of_flaw_is_caught),
    ("discovery::every_instance_status_is_known", discovery::every_instance_status_is_known),
];

fn main() -> ExitCode {
    let trials = TESTS.map(|(name, test)| match Python::of_lab() {
        Ok(python) => Trial::test(name, move || {
            test(&python);
            Ok(())
        }),
        Err(reason) => skipped(name, &reason),
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code()
}
