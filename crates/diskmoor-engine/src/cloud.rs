//! A driver, together with the reads that its callers share.

use std::sync::{
    Arc,
    atomic::{AtomicIsize, Ordering},
};

use diskmoor_core::InstanceId;

use crate::{
    calls::Calls,
    context::Class,
    driver::{Driver, Purpose},
    profile::Profile,
    reads::{ReadQueue, Reads},
    telemetry,
};

pub(crate) struct Cloud<D: Driver> {
    pub(crate) driver: Arc<D>,
    pub(crate) profile: Profile,
    pub(crate) power_reads: Arc<ReadQueue<D, InstanceId>>,
    pub(crate) question_reads: Reads<D>,
    pub(crate) attach_reads: Reads<D>,
    pub(crate) detach_reads: Reads<D>,
    /// How many changes are queued or under way.
    changes: Arc<AtomicIsize>,
}

impl<D: Driver> Cloud<D> {
    pub(crate) fn new(driver: D) -> Self {
        let (profile, driver, changes) = (driver.profile(), Arc::new(driver), Arc::default());
        let reads = |class, purpose| Reads {
            instances: ReadQueue::new(&driver, &profile, &changes, class, purpose),
            disks: ReadQueue::new(&driver, &profile, &changes, class, purpose),
        };
        Self {
            power_reads: reads(Class::Question, Purpose::Power).instances,
            question_reads: reads(Class::Question, Purpose::Disks),
            attach_reads: reads(Class::Attach, Purpose::Change),
            detach_reads: reads(Class::Detach, Purpose::Change),
            driver,
            profile,
            changes,
        }
    }

    pub(crate) fn calls(&self) -> &Calls {
        self.driver.calls()
    }

    /// Adds `step` to the number of changes, which paces the shared reads and is a metric.
    pub(crate) fn count_changes(&self, step: isize) {
        self.changes.fetch_add(step, Ordering::Relaxed);
        telemetry::queue_depth(self.calls().labels(), step as f64);
    }
}
