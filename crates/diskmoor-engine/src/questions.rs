//! Answers questions about one instance from fresh reads, corrected by our own writes.

use std::{collections::BTreeMap, sync::Arc};

use diskmoor_core::{AttachOptions, DiskId, InstanceId, PowerState, Presence, Result};
use futures::future::try_join_all;
use tokio::time::sleep;

use crate::{
    driver::Driver, errors::instance_not_found, messages::Event, plan::Planner, runner::Runner,
    scheduler::Scheduler,
};

pub(crate) async fn power_state<D: Driver>(
    runner: &Arc<Runner<D>>,
    instance: &InstanceId,
) -> Result<Presence<PowerState>> {
    let cloud = &runner.cloud;
    let instance = cloud.resolve_instance(instance).await?;
    let reading = cloud.power_reads.read(&instance).await?;
    let Presence::Present(read) = reading.found else {
        runner.step(Event::InstanceGone(instance));
        return Ok(Presence::Gone);
    };
    let power = cloud.driver.power(&read);
    Ok(Presence::Present(runner.view(|scheduler| scheduler.power(&instance, power, reading.began))))
}

pub(crate) async fn disks_are_attached<D: Driver>(
    runner: &Arc<Runner<D>>,
    instance: &InstanceId,
    asked: &[DiskId],
) -> Result<BTreeMap<DiskId, bool>> {
    let cloud = &runner.cloud;
    asked.iter().try_for_each(|disk| cloud.check_disk_id(disk))?;
    let instance = cloud.resolve_instance(instance).await?;
    if asked.is_empty() {
        return Ok(BTreeMap::new());
    }
    let resolving: Vec<_> =
        asked.iter().map(|disk| cloud.resolve_disk(disk, Some(&instance))).collect();
    let held = holds(runner, &instance, &try_join_all(resolving).await?).await?;
    Ok(asked.iter().cloned().zip(held).collect())
}

/// Whether `instance` holds each of `disks`. A disk that we are writing to counts as held.
async fn holds<D: Driver>(
    runner: &Arc<Runner<D>>,
    instance: &InstanceId,
    disks: &[DiskId],
) -> Result<Vec<bool>> {
    let cloud = &runner.cloud;
    let is_written =
        |scheduler: &Scheduler, disk| scheduler.writes_to_disk(disk).any(|(on, _)| on == instance);
    loop {
        // A write can begin or end while the read is on its way, so look before and after it.
        let written_before: Vec<bool> =
            runner.view(|scheduler| disks.iter().map(|disk| is_written(scheduler, disk)).collect());
        let reading = cloud.question_reads.instances.read(instance).await?;
        let Presence::Present(read) = reading.found else {
            runner.step(Event::InstanceGone(instance.clone()));
            return Ok(vec![false; disks.len()]);
        };
        let mut held = cloud.driver.holds(&read, disks).await?;
        let (mut seen, mut is_stale) = (Vec::new(), false);
        runner.view(|scheduler| {
            for ((disk, held), written_before) in disks.iter().zip(&mut held).zip(written_before) {
                if written_before || is_written(scheduler, disk) {
                    *held = true;
                } else {
                    let expected = scheduler.outcomes().expected_of_disk(disk, reading.began);
                    is_stale |= expected.contradict(instance, *held);
                    seen.push((disk.clone(), *held));
                }
            }
        });
        runner.step(Event::DisksSeen(instance.clone(), seen));
        if !is_stale {
            return Ok(held);
        }
        sleep(cloud.profile.state_polls.interval).await;
    }
}

pub(crate) async fn check_attach<D: Driver>(
    runner: &Runner<D>,
    instance: &InstanceId,
    disk: &DiskId,
    options: &AttachOptions,
) -> Result<()> {
    let cloud = &runner.cloud;
    let options = cloud.attach_options(options)?;
    let (instance_id, disk_id) = &cloud.resolve_pair(instance, disk).await?;
    let instance = cloud.attach_reads.instances.read(instance_id).await?.found;
    let instance = &*instance.present().ok_or_else(instance_not_found)?;
    let disk = cloud.attach_reads.disks.read(disk_id).await?.found;
    Planner { cloud, instance_id, instance, disk_id, disk: Some(&disk) }.check_attach(&options)
}
