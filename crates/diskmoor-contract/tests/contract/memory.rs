//! What the in-memory cloud promises beyond the contract.

use std::time::Duration;

use diskmoor_contract::{
    Fault, Step,
    memory::{Action, MemoryCloud, MemorySettings},
};
use diskmoor_core::{
    AttachOptions, DetachOptions, ErrorKind, PowerState, Presence, VolumeProvider,
};
use futures::future::join_all;
use tokio::time::{Instant, sleep};

use crate::slow;

pub(crate) async fn a_seed_decides_everything() -> Step {
    let first = history(7).await?;
    assert_eq!(first, history(7).await?);
    assert_ne!(first, history(8).await?);
    Ok(())
}

/// Two providers' writes, with their times, through a throttle, stale reads and a lost reply.
async fn history(seed: u64) -> Step<Vec<String>> {
    // Timers fire on whole milliseconds, so begin on one.
    sleep(Duration::from_millis(1)).await;
    let (cloud, start) = (MemoryCloud::new(slow().seed(seed)), Instant::now());
    let (providers, instance) = ([cloud.provider(), cloud.provider()], cloud.add_instance("vm"));
    let disks: Vec<_> = (0..6).map(|n| cloud.add_disk(format!("disk-{n}"))).collect();
    for fault in [Fault::ThrottleWrites, Fault::StaleReads, Fault::LoseNextReply] {
        cloud.inject(fault)?;
    }
    let options = AttachOptions::default();
    let pairs = disks.iter().zip(providers.iter().cycle());
    let attaches =
        join_all(pairs.map(|(disk, provider)| provider.attach(&instance, disk, &options)));
    let relent = async {
        sleep(Duration::from_secs(5)).await;
        cloud.clear_fault(Fault::ThrottleWrites);
    };
    let (results, ()) = tokio::join!(biased; attaches, relent);
    assert!(results.iter().all(Result::is_ok), "{results:?}");
    let writes = cloud.take_writes().into_iter();
    Ok(writes.map(|write| format!("{:?} {}", write.at - start, write.disk)).collect())
}

pub(crate) async fn by_default_nothing_takes_time() -> Step {
    let cloud = MemoryCloud::default();
    let (instance, disk, start) = (cloud.add_instance("vm"), cloud.add_disk("d"), Instant::now());
    let provider = cloud.provider();
    provider.attach(&instance, &disk, &AttachOptions::default()).await?;
    provider.detach(&instance, &disk, &DetachOptions::default()).await?;
    assert_eq!(start.elapsed(), Duration::ZERO);
    Ok(())
}

pub(crate) async fn writes_are_recorded_with_the_power_they_met() -> Step {
    let cloud = MemoryCloud::new(slow());
    let (provider, instance, disk) =
        (cloud.provider(), cloud.add_instance("vm"), cloud.add_disk("d"));
    provider.attach(&instance, &disk, &AttachOptions::default()).await?;
    cloud.set_power(&instance, PowerState::Stopped)?;
    cloud.inject(Fault::DenyWrites)?;
    let force = DetachOptions::default().force(true);
    assert!(provider.detach(&instance, &disk, &force).await.is_err());
    cloud.clear_faults();
    cloud.delete_instance_leaving_records(&instance)?;
    provider.detach(&instance, &disk, &DetachOptions::default()).await?;

    let writes = cloud.take_writes();
    let seen: Vec<_> = writes.iter().map(|w| (w.action, w.power, w.accepted)).collect();
    let expected = [
        (Action::Attach, Presence::Present(PowerState::Running), true),
        (Action::ForceDetach, Presence::Present(PowerState::Stopped), false),
        (Action::ClearLeftover, Presence::Gone, true),
    ];
    assert_eq!(seen, expected);
    assert!(writes[1].at - writes[0].at >= slow().attach_time);
    assert_eq!(cloud.take_writes(), []);
    Ok(())
}

pub(crate) async fn unread_writes_do_not_pile_up() -> Step {
    let cloud = MemoryCloud::default();
    let (provider, instance, disk) =
        (cloud.provider(), cloud.add_instance("vm"), cloud.add_disk("d"));
    for _ in 0..8_200 {
        provider.attach(&instance, &disk, &AttachOptions::default()).await?;
        provider.detach(&instance, &disk, &DetachOptions::default()).await?;
    }
    assert_eq!((cloud.traffic().writes, cloud.take_writes().len()), (16_400, 16_384));
    Ok(())
}

pub(crate) async fn a_lenient_cloud_lets_two_clients_race_for_a_disk() -> Step {
    for (refuses, holders) in [(true, 1), (false, 2)] {
        let cloud = MemoryCloud::new(slow().refuses_second_holder(refuses));
        let (one, two, disk) =
            (cloud.add_instance("1"), cloud.add_instance("2"), cloud.add_disk("d"));
        let (first, second, options) =
            (cloud.provider(), cloud.provider(), AttachOptions::default());
        let results = [first.attach(&one, &disk, &options), second.attach(&two, &disk, &options)];
        let succeeded = join_all(results).await.into_iter().flatten().count();
        assert_eq!((succeeded, cloud.holders(&disk).len()), (holders, holders));
    }
    Ok(())
}

pub(crate) async fn stale_reads_lag_for_no_longer_than_the_window() -> Step {
    let window = Duration::from_secs(5);
    let cloud = MemoryCloud::new(MemorySettings::default().stale_window(window));
    let (provider, instance) = (cloud.provider(), cloud.add_instance("vm"));
    let disks = [cloud.add_disk("d")];
    cloud.inject(Fault::StaleReads)?;
    cloud.attach_directly(&instance, &disks[0])?;
    let stale_answers = async || {
        let mut stale = 0;
        for _ in 0..40 {
            stale += u32::from(!provider.disks_are_attached(&instance, &disks).await?[&disks[0]]);
        }
        Step::Ok(stale)
    };
    assert!((1..40).contains(&stale_answers().await?));
    sleep(window).await;
    assert_eq!(stale_answers().await?, 0);
    Ok(())
}

pub(crate) async fn staging_refuses_what_cannot_be() -> Step {
    let cloud = MemoryCloud::default();
    let (instance, disk) = (cloud.add_instance("vm"), cloud.add_disk("d"));
    cloud.attach_directly(&instance, &disk)?;
    let results = [
        cloud.delete_disk(&disk),
        cloud.attach_directly(&cloud.add_instance("other"), &disk),
        cloud.set_power(&"nobody".into(), PowerState::Stopped),
        cloud.attach_directly(&instance, &"nothing".into()),
        cloud.inject(Fault::StaleReads),
    ];
    use ErrorKind::{Conflict, DiskNotFound, InstanceNotFound, Unsupported};
    let expected = [Conflict, Conflict, InstanceNotFound, DiskNotFound, Unsupported].map(Err);
    assert_eq!(results.map(|result| result.map_err(|error| error.kind())), expected);
    Ok(())
}
