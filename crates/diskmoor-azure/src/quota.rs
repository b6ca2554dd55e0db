//! Azure's published token buckets, and which of them each request draws on.

use diskmoor_engine::{Charge, Quota};

use crate::id::VmPath;

const fn per_minute(name: &'static str, burst: f64, refill: f64) -> Quota {
    Quota { name, burst, per_second: refill / 60.0 }
}

static UPDATE_ONE: Quota = per_minute("update_one_vm", 12.0, 4.0);
static UPDATE: Quota = per_minute("update_vms", 1500.0, 500.0);
// Azure publishes no refill for the action's buckets, which have the size of the update's.
static ACTION_ONE: Quota = per_minute("attach_detach_one_vm", 12.0, 4.0);
static ACTION: Quota = per_minute("attach_detach", 1500.0, 500.0);
static GET_ONE: Quota = per_minute("get_one_vm", 36.0, 12.0);
static GET_VM: Quota = per_minute("get_vms", 24_000.0, 8000.0);
static GET_MEMBER: Quota = per_minute("get_members", 6000.0, 2000.0);
static POLL_ONE: Quota = per_minute("get_one_operation", 45.0, 15.0);
static POLL: Quota = per_minute("get_operations", 15_000.0, 5000.0);
static LIST_VMS: Quota = per_minute("list_vms", 900.0, 300.0);
static LIST_SETS: Quota = per_minute("list_scale_sets", 1080.0, 360.0);
// Resource Manager's own, in front of all the others.
static READS: Quota = Quota { name: "reads", burst: 250.0, per_second: 25.0 };
static WRITES: Quota = Quota { name: "writes", burst: 200.0, per_second: 10.0 };

/// A request's buckets, narrowest first: the resource's own, Compute's for the subscription, and
/// Resource Manager's. A request that lacks some lacks the first ones.
pub(crate) type Charges = Vec<Charge>;

fn for_vm(vm: &VmPath, own: &'static Quota, all: &'static Quota, arm: &'static Quota) -> Charges {
    let subscription = &vm.group.subscription;
    vec![own.charge_to(vm.to_string()), all.charge_to(subscription), arm.charge_to(subscription)]
}

pub(crate) fn update(vm: &VmPath) -> Charges {
    for_vm(vm, &UPDATE_ONE, &UPDATE, &WRITES)
}

pub(crate) fn action(vm: &VmPath) -> Charges {
    for_vm(vm, &ACTION_ONE, &ACTION, &WRITES)
}

pub(crate) fn get_vm(vm: &VmPath) -> Charges {
    for_vm(vm, &GET_ONE, if vm.is_member() { &GET_MEMBER } else { &GET_VM }, &READS)
}

pub(crate) fn poll(subscription: &str, operation: &str) -> Charges {
    vec![POLL_ONE.charge_to(operation), POLL.charge_to(subscription), READS.charge_to(subscription)]
}

pub(crate) fn list_vms(subscription: &str) -> Charges {
    vec![LIST_VMS.charge_to(subscription), READS.charge_to(subscription)]
}

pub(crate) fn list_sets(subscription: &str) -> Charges {
    vec![LIST_SETS.charge_to(subscription), READS.charge_to(subscription)]
}

/// Compute's own limit on reading disks is far above Resource Manager's.
pub(crate) fn read_disks(subscription: &str) -> Charges {
    vec![READS.charge_to(subscription)]
}
