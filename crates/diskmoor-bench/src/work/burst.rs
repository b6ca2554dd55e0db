//! Many attaches at once, with the quotas on.

use std::time::Duration;

use anyhow::{Result, ensure};
use diskmoor::Cloud;

use super::Plan;
use crate::{
    protocol::{Order, Pair},
    report::Rows,
    rig::{Quotas, Rig},
};

async fn start(plan: &Plan, cloud: Cloud) -> Result<Rig> {
    let rig = Rig::start(cloud, Quotas::On).await?;
    let [least, most] = plan.size([1000, 10_000], [100, 200]).map(Duration::from_millis);
    rig.set_timing(least..=most);
    Ok(rig)
}

/// By the simulator's own record.
fn attached(rig: &Rig, pairs: &[Pair]) -> usize {
    let is_attached = |(instance, disk): &&Pair| {
        rig.sim.holders(disk).is_ok_and(|holders| holders == std::slice::from_ref(instance))
    };
    pairs.iter().filter(is_attached).count()
}

pub(super) async fn one_vm(plan: &Plan, cloud: Cloud) -> Result<Rows> {
    let rows = Rows::new("16 disks to one VM", cloud);
    if !matches!(cloud, Cloud::Azure | Cloud::Vsphere) {
        return Ok(rows);
    }
    let mut rig = start(plan, cloud).await?;
    let pairs = rig.add_pairs(1, 16);
    rig.sim.with(|stage| stage.log.counts_only = false);
    rig.worker.order(Order::Attach(pairs.clone())).await?;
    ensure!(attached(&rig, &pairs) == pairs.len(), "a success was not true");
    let for_controllers = rig.sim.with(|stage| {
        let bodies =
            stage.log.requests.iter().map(|logged| String::from_utf8_lossy(&logged.request.body));
        bodies
            .filter(|body| body.contains("SCSIController") && !body.contains("\"VirtualDisk\""))
            .count()
    });
    let writes = rig.sim.counts().writes as f64 - for_controllers as f64;
    Ok(rows.add("writes, besides adding controllers", writes, 2.0))
}

pub(super) async fn many_vms(plan: &Plan, cloud: Cloud) -> Result<Rows> {
    let mut rig = start(plan, cloud).await?;
    let pairs = rig.add_pairs(plan.size(200, 4), 5);
    let done = rig.worker.attempt(Order::Attach(pairs.clone())).await?;
    done.errors.iter().take(3).for_each(|error| eprintln!("{cloud}: {error}"));
    ensure!(attached(&rig, &pairs) + done.errors.len() >= pairs.len(), "a success was not true");

    let (requests, is_aws) = (rig.requests() as f64, cloud == Cloud::Aws);
    // EC2 allows a burst of 50 writes and then 5 a second, so 1,000 take at least 190 s.
    Ok(Rows::new("1,000 attaches", cloud)
        .add("failed", done.errors.len() as f64, 0.0)
        .add("seconds", done.seconds, if is_aws { 1.1 * 190.0 } else { 300.0 })
        .add("% throttled", 100.0 * rig.sim.counts().throttled as f64 / requests, 2.0)
        .add("requests for each", requests / pairs.len() as f64, is_aws.then_some(2.5)))
}
