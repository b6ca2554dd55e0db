//! The contract suite on the simulator, OpenStack's own traps, and the recorded samples.

mod adapter;

use std::process::ExitCode;

fn main() -> ExitCode {
    diskmoor_testkit::suite(adapter::OpenStackAdapter).run()
}
