//! The contract on the simulator, and vSphere's own traps.

mod adapter;

use std::process::ExitCode;

use adapter::Disks;
use diskmoor_testkit::SimRig;

fn main() -> ExitCode {
    let suite = diskmoor_testkit::suite(Disks::Vmdk)
        .variant("first_class", || SimRig::start(Disks::FirstClass));
    suite.run()
}
