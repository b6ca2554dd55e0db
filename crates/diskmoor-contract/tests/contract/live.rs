//! The check of a real account, on the cloud in memory.

use std::{future::pending, sync::Arc, time::Duration};

use diskmoor_contract::{
    Fault, Outcome, Step,
    live::{Check, Event, Report},
    memory::{Action, MemoryCloud},
};
use diskmoor_core::{DiskId, ErrorKind, InstanceId, PowerState};
use tokio::time::{Instant, sleep};

use crate::{
    flawed::{Flaw, Flawed},
    slow,
};

/// Two instances, the first with a disk that is none of the check's business, and a scratch disk.
struct Account {
    cloud: MemoryCloud,
    instances: [InstanceId; 2],
    scratch: DiskId,
    data: DiskId,
}

impl Account {
    fn new() -> Step<Self> {
        let cloud = MemoryCloud::new(slow());
        let instances = [cloud.add_instance("one"), cloud.add_instance("two")];
        let (scratch, data) = (cloud.add_disk("scratch"), cloud.add_disk("data"));
        cloud.attach_directly(&instances[0], &data)?;
        Ok(Self { cloud, instances, scratch, data })
    }

    fn check_of(&self, [one, two, disk]: [&str; 3], flaw: Flaw) -> Check {
        let cloud = self.cloud.clone();
        Check::new([one.into(), two.into()], disk.into(), move || {
            let provider = Flawed::new(flaw, cloud.provider(), cloud.clone());
            async move { Ok(Arc::new(provider) as _) }
        })
    }

    fn check(&self) -> Check {
        self.check_of(["memory:///one", "two", "memory:///scratch"], Flaw::None)
    }

    async fn is_as_it_was(&self) {
        for wait in [Duration::ZERO, Duration::from_secs(600)] {
            sleep(wait).await;
            assert_eq!(self.cloud.holders(&self.scratch), [].into());
            assert!(self.cloud.holders(&self.data).contains_key(&self.instances[0]));
        }
        assert_eq!(self.cloud.take_power_writes(), []);
        for write in self.cloud.take_writes() {
            assert!(write.disk == self.scratch && write.action != Action::ForceDetach, "{write:?}");
        }
    }
}

const NO_POWER_FLAG: &str = "it stops an instance, which was not asked for";

fn reasons(report: &Report) -> Vec<&str> {
    let mut reasons: Vec<_> = report.rows.iter().filter_map(|row| row.outcome.reason()).collect();
    reasons.dedup();
    reasons
}

pub(crate) async fn by_default_it_only_reads() -> Step {
    let account = Account::new()?;
    let report = account.check().run(pending(), |_| {}).await?;
    assert!(report.is_success(), "{report:#?}");
    assert_eq!(report.rows[0].outcome, Outcome::Passed);
    assert_eq!(reasons(&report), ["it writes, which was not asked for", NO_POWER_FLAG]);
    assert_eq!(account.cloud.traffic().writes, 0);
    Ok(())
}

pub(crate) async fn with_writes_every_case_passes_and_the_disk_ends_free() -> Step {
    let (account, mut told) = (Account::new()?, 0);
    let count = |event: Event<'_>| told += usize::from(matches!(event, Event::Ended(_)));
    let report = account.check().write(true).run(pending(), count).await?;
    assert!(report.is_success() && reasons(&report) == [NO_POWER_FLAG], "{report:#?}");
    assert_eq!(told, report.rows.len());
    assert!(report.rows.iter().any(|row| row.took >= slow().attach_time));
    account.is_as_it_was().await;
    Ok(())
}

pub(crate) async fn a_case_that_does_not_fit_the_account_is_skipped() -> Step {
    let account = Account::new()?;
    account.cloud.set_power(&account.instances[0], PowerState::Stopped)?;
    account.cloud.add_shared_disk("scratch");
    let check = account.check_of(["one", "two", "scratch"], Flaw::None);
    let report = check.write(true).power(true).run(pending(), |_| {}).await?;
    let expected = [
        "the first instance was named by its plain ID",
        "the disk was named by its plain ID",
        "the disk is made for sharing",
        "the first instance is not running",
    ];
    assert_eq!(reasons(&report), expected);
    account.is_as_it_was().await;
    Ok(())
}

pub(crate) async fn what_is_unfit_is_refused_before_any_write() -> Step {
    let account = Account::new()?;
    account.cloud.set_instance_zone(&account.instances[1], "here")?;
    account.cloud.set_disk_zone(&account.cloud.add_disk("distant"), "there")?;
    account.cloud.attach_directly(&account.cloud.add_instance("three"), &account.scratch)?;
    for (ids, kind) in [
        (["one", "two", "data"], ErrorKind::AttachedElsewhere),
        (["one", "two", "scratch"], ErrorKind::AttachedElsewhere),
        (["one", "two", "nothing"], ErrorKind::DiskNotFound),
        (["one", "nobody", "distant"], ErrorKind::InstanceNotFound),
        (["one", "memory:///one", "distant"], ErrorKind::InvalidInput),
        (["one", "two", "distant"], ErrorKind::InvalidInput),
    ] {
        let result = account.check_of(ids, Flaw::None).write(true).run(pending(), |_| {}).await;
        assert_eq!(result.err().map(|error| error.kind()), Some(kind), "{ids:?}");
    }
    assert_eq!(account.cloud.traffic().writes, 0);
    Ok(())
}

pub(crate) async fn the_disk_ends_free_after_failed_cases() -> Step {
    let account = Account::new()?;
    let check = account.check_of(["one", "two", "scratch"], Flaw::ReturnsBeforeTheAttachEnds);
    let report = check.write(true).run(pending(), |_| {}).await?;
    let failed = report.rows.iter().filter(|row| matches!(row.outcome, Outcome::Failed(_)));
    assert!(failed.count() > 1 && !report.is_success(), "{report:#?}");
    assert!(report.not_restored.is_none(), "{report:#?}");
    account.is_as_it_was().await;
    Ok(())
}

pub(crate) async fn the_disk_ends_free_whenever_it_is_stopped() -> Step {
    let start = Instant::now();
    Account::new()?.check().write(true).run(pending(), |_| {}).await?;
    let whole = start.elapsed();
    for step in 1..24 {
        let account = Account::new()?;
        let stop = sleep(whole * step / 25);
        let report = account.check().write(true).run(stop, |_| {}).await?;
        assert!(report.stopped && report.not_restored.is_none(), "at step {step}: {report:#?}");
        assert_eq!(reasons(&report), ["interrupted"]);
        account.is_as_it_was().await;
    }
    Ok(())
}

pub(crate) async fn a_stop_waits_for_a_write_that_the_cloud_does_not_show_yet() -> Step {
    let account = Account::new()?;
    let (cloud, check) = (&account.cloud, account.check().write(true));
    cloud.inject(Fault::StallWrites)?;
    let sent = || async {
        while cloud.traffic().writes == 0 {
            sleep(Duration::from_millis(100)).await;
        }
    };
    let relent = async {
        sent().await;
        sleep(Duration::from_secs(20)).await;
        cloud.clear_faults();
    };
    let (report, ()) = tokio::join!(biased; check.run(sent(), |_| {}), relent);
    assert!(report?.not_restored.is_none());
    assert_eq!(cloud.traffic().writes, 2, "the attach, and the detach that undoes it");
    account.is_as_it_was().await;
    Ok(())
}

pub(crate) async fn a_disk_that_cannot_be_freed_is_reported_and_ends_the_check() -> Step {
    let account = Account::new()?;
    let check = account.check().write(true);
    let deny = async {
        while account.cloud.holders(&account.scratch).is_empty() {
            sleep(Duration::from_millis(100)).await;
        }
        account.cloud.inject(Fault::DenyWrites)
    };
    let (report, ()) = tokio::try_join!(biased; check.run(pending(), |_| {}), deny)?;
    assert_eq!(report.not_restored.as_ref().map(|error| error.kind()), Some(ErrorKind::Denied));
    assert_eq!(reasons(&report), ["the disk is not free"]);
    assert!(!report.is_success());
    Ok(())
}

pub(crate) async fn a_disk_that_someone_else_took_is_left_to_them() -> Step {
    let account = Account::new()?;
    let third = account.cloud.add_instance("three");
    let take = |event: Event<'_>| {
        if matches!(event, Event::Began(case) if case.starts_with("c07")) {
            account.cloud.attach_directly(&third, &account.scratch).expect("it is free");
        }
    };
    let report = account.check().write(true).run(pending(), take).await?;
    assert_eq!(report.not_restored.expect("it is held").holders(), ["three".into()]);
    assert!(account.cloud.holders(&account.scratch).contains_key(&third));
    Ok(())
}

pub(crate) async fn the_first_instance_ends_running_whenever_a_power_check_is_stopped() -> Step {
    let (account, start) = (Account::new()?, Instant::now());
    let report = account.check().power(true).run(pending(), |_| {}).await?;
    let whole = start.elapsed();
    assert!(report.is_success(), "{report:#?}");
    let sent = account.cloud.take_power_writes().into_iter().map(|it| (it.instance, it.state));
    let expected = [PowerState::Stopping, PowerState::Starting];
    assert!(sent.eq(expected.map(|state| (account.instances[0].clone(), state))));
    account.is_as_it_was().await;
    for step in 1..24 {
        let account = Account::new()?;
        let report = account.check().power(true).run(sleep(whole * step / 25), |_| {}).await?;
        assert!(report.stopped && report.not_running.is_none(), "at step {step}: {report:#?}");
        sleep(Duration::from_secs(600)).await;
        let power = account.cloud.power(&account.instances[0]);
        assert_eq!(power.present(), Some(PowerState::Running), "at step {step}");
    }
    Ok(())
}
