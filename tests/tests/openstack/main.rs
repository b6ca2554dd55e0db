//! The contract suite and the command line against real Keystone, Nova and Cinder.

#![allow(clippy::unwrap_used)]

mod cloud;
mod command_line;
mod proxy;
mod rig;
mod traps;

use std::{
    path::Path,
    process::ExitCode,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use diskmoor_contract::{Step, Suite, skip};
use diskmoor_testkit::fixtures::Recording;
use diskmoor_tests::lab_variable;

use crate::{cloud::Lab, rig::LabRig};

static LAB: LazyLock<Step<Lab>> = LazyLock::new(|| {
    let folder = lab_variable("openstack", "DISKMOOR_OPENSTACK_LAB").or_else(skip)?;
    Lab::open(Path::new(&folder))
});

fn lab() -> Step<&'static Lab> {
    LAB.as_ref().map_err(Clone::clone)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

macro_rules! with_tests {
    ($suite:expr, $($test:path),+ $(,)?) => {
        $suite$(.test(stringify!($test), || async { $test(lab()?).await }))+
    };
}

fn main() -> ExitCode {
    let start = || async { LabRig::start(lab()?).await };
    let source = "real Keystone, Nova and Cinder from Debian 12, with a fake hypervisor";
    let suite = Suite::new("openstack", "openstack", start);
    let suite = Recording::new("openstack", source).add_to(suite, start);
    with_tests!(
        suite.threads(6),
        command_line::moves_a_volume,
        command_line::reads_an_openrc_and_a_cloud_conf,
        traps::a_shelved_server_keeps_its_volume_until_it_is_detached,
        traps::a_stale_reservation_is_named_and_then_cleared,
        traps::a_volume_that_an_operator_reset_is_still_held,
        traps::another_projects_server_keeps_its_record,
        traps::a_name_that_is_a_uuid_is_not_a_deleted_server,
        traps::a_locked_server_refuses_changes,
        traps::nova_itself_refuses_a_volume_from_another_zone,
        traps::a_rollback_is_confirmed_by_the_servers_action,
        traps::a_detach_outlasts_an_abandoned_attach_that_is_queued_unseen,
        traps::nova_runs_one_servers_detaches_one_at_a_time,
        traps::an_application_credential_works_is_rotated_and_is_deleted,
    )
    .run()
}
