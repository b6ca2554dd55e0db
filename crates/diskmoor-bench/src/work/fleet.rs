//! CPU time and memory at scale.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use diskmoor::Cloud;

use super::Plan;
use crate::{
    protocol::{Done, Order},
    report::Rows,
    rig::{Quotas, Rig, Worker},
};

const DISKS_EACH: usize = 10;
/// Ten times the work may cost this many times as much: linear, with room for noise and for the
/// logarithm of an ordered map.
const TENFOLD: f64 = 12.0;

/// Also gives the requests, and the megabytes that the work added.
async fn inspect(cloud: Cloud, count: usize, quotas: Quotas) -> Result<(Done, u64, f64)> {
    let mut rig = Rig::start(cloud, quotas).await?;
    let instances = rig.add_fleet(count, DISKS_EACH);
    let done = rig.worker.order(Order::Inspect { instances, disks_each: DISKS_EACH }).await?;
    let grown = done.peak_megabytes - rig.idle_megabytes;
    Ok((done, rig.requests(), grown))
}

pub(super) async fn inspection(plan: &Plan, cloud: Cloud) -> Result<Rows> {
    let count = plan.size(5000, 20);
    let (small, requests, small_growth) = inspect(cloud, count, Quotas::On).await?;
    let (large, _, large_growth) = inspect(cloud, 10 * count, Quotas::Off).await?;
    let mut rows = Rows::new("5,000 instances", cloud)
        .add("requests", requests as f64, 150.0)
        .add("CPU seconds", small.cpu_seconds, 5.0)
        .add("peak MB", small.peak_megabytes, 200.0);
    let growth = Rows::new("50,000 instances", cloud)
        .add("times the CPU", large.cpu_seconds / small.cpu_seconds, TENFOLD)
        .add("times the memory", large_growth / small_growth, TENFOLD);
    rows.rows.extend(growth.rows);
    Ok(rows)
}

pub(super) async fn listing(plan: &Plan, cloud: Cloud) -> Result<Rows> {
    let (mut rig, instances) = (Rig::start(cloud, Quotas::Off).await?, plan.size(5000, 20));
    rig.add_fleet(instances, DISKS_EACH);
    let done = rig.worker.order(Order::List { instances, disks: instances * DISKS_EACH }).await?;
    Ok(Rows::new("Lists of 5,000 and 50,000", cloud)
        .add("requests", rig.requests() as f64, None)
        .add("CPU seconds", done.cpu_seconds, None)
        .add("peak MB", done.peak_megabytes, 200.0))
}

pub(super) async fn reconciler(plan: &Plan) -> Result<Rows> {
    let (nodes, changes) = plan.size((5000, 1000), (20, 5));
    let order = Order::Reconcile { nodes, disks_each: DISKS_EACH, changes };
    let done = Worker::start(&BTreeMap::new())?.order(order).await?;
    let order = Order::MakeFleet { nodes, disks_each: DISKS_EACH };
    let cloud_alone = Worker::start(&BTreeMap::new())?.order(order).await?;
    Ok(Rows::new("Reconciler, 50,000 disks", "in memory")
        .add("ms to decide a change", 1000.0 * done.seconds, 1.0)
        .add("peak MB, the cloud included", done.peak_megabytes, None)
        .add("peak MB without it", done.peak_megabytes - cloud_alone.peak_megabytes, 200.0))
}

/// Compares the worker at rest after the first fifth of the operations and after the last.
pub(super) async fn churn(plan: &Plan, cloud: Cloud) -> Result<Rows> {
    let mut rig = Rig::start(cloud, Quotas::Off).await?;
    rig.set_timing(Duration::ZERO..=Duration::ZERO);
    let (instances, operations) = plan.size((250, 20_000), (2, 16));
    let pairs = rig.add_pairs(instances, 4);
    let mut fifth = async || {
        rig.worker.order(Order::Churn { pairs: pairs.clone(), operations }).await?;
        // Abandoned calls end before these do.
        rig.worker.order(Order::Detach(pairs.clone())).await
    };
    let first = fifth().await?;
    for _ in 0..plan.size(3, 0) {
        fifth().await?;
    }
    let last = fifth().await?;
    // Idle connections are tasks too, and how many the pool keeps varies.
    Ok(Rows::new("100,000 operations", cloud)
        .add("MB after 20,000", first.megabytes, None)
        .add("MB after all", last.megabytes, first.megabytes * 1.2)
        .add("tasks after 20,000", first.tasks as f64, None)
        .add("tasks after all", last.tasks as f64, (first.tasks as f64 * 1.2).ceil() + 10.0))
}
