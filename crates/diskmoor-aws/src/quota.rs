//! EC2's token buckets. Each action has its own, for each account and region.

use diskmoor_engine::Quota;

pub(crate) static LIST_INSTANCES: Quota = filtered("DescribeInstances, filtered");
pub(crate) static LIST_VOLUMES: Quota = filtered("DescribeVolumes, filtered");
pub(crate) static READ_INSTANCE: Quota = unfiltered("DescribeInstances");
pub(crate) static READ_VOLUME: Quota = unfiltered("DescribeVolumes");
pub(crate) static READ_TYPE: Quota = filtered("DescribeInstanceTypes");
pub(crate) static ATTACH: Quota = mutating("AttachVolume");
pub(crate) static DETACH: Quota = mutating("DetachVolume");
pub(crate) static STOP: Quota = mutating("StopInstances");
pub(crate) static START: Quota = Quota { name: "StartInstances", burst: 5.0, per_second: 2.0 };

const fn filtered(name: &'static str) -> Quota {
    Quota { name, burst: 100.0, per_second: 20.0 }
}

/// AWS does not say whether a list of IDs counts as a filter, so assume the smaller bucket.
const fn unfiltered(name: &'static str) -> Quota {
    Quota { name, burst: 50.0, per_second: 10.0 }
}

const fn mutating(name: &'static str) -> Quota {
    Quota { name, burst: 50.0, per_second: 5.0 }
}
