use std::time::Duration;

use diskmoor_core::*;
use futures::future::join_all;
use tokio::time::sleep;

use crate::cloud::{attach, engine, unpaced};

#[tokio::test(start_paused = true)]
async fn changes_that_queue_behind_a_write_go_out_as_one() {
    let engine = unpaced();
    let later = async |n: u64| {
        sleep(Duration::from_millis(20 * n)).await;
        attach(&engine, "vm", &format!("disk-{n}")).await
    };
    assert!(join_all((0..16).map(later)).await.iter().all(Result::is_ok));
    assert_eq!(engine.driver().logged("write"), ["write 1", "write 15"]);
}

#[tokio::test(start_paused = true)]
async fn calls_that_arrive_together_share_their_instances_first_write() {
    let engine = unpaced();
    let later = async |n: u64| {
        sleep(Duration::from_millis(10 * n)).await;
        let vm = if n == 0 { "first" } else { "vm" };
        attach(&engine, vm, &format!("disk-{n}")).await
    };
    assert!(join_all((0..9).map(later)).await.iter().all(Result::is_ok));
    assert_eq!(engine.driver().logged("write"), ["write 1", "write 8"]);
}

#[tokio::test(start_paused = true)]
async fn the_first_call_of_a_burst_waits_for_those_that_arrive_during_its_read() {
    let engine = unpaced();
    let later = async |n: u64| {
        sleep(Duration::from_millis(3 * n)).await;
        attach(&engine, "vm", &format!("disk-{n}")).await
    };
    assert!(join_all((0..16).map(later)).await.iter().all(Result::is_ok));
    assert_eq!(engine.driver().logged("write"), ["write 16"]);
}

#[tokio::test(start_paused = true)]
async fn a_lone_call_waits_for_no_other() {
    let engine = unpaced();
    for disk in ["a", "b"] {
        let writes = engine.driver().logged("write").len();
        let soon_after_its_read = async {
            sleep(Duration::from_millis(15)).await;
            assert_eq!(engine.driver().logged("write").len(), writes + 1);
        };
        tokio::join!(attach(&engine, "vm", disk), soon_after_its_read).0.unwrap();
    }
}

/// On one thread the changes would always be back in the queue before it is served again.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_group_stays_whole_after_a_write_that_only_prepares() {
    let story = async |n: u64| {
        sleep(Duration::from_millis(10 * n)).await;
        let engine = unpaced();
        engine.driver().state().needs_preparing = true;
        let disks: Vec<_> = (0..64).map(|n| format!("disk-{n}")).collect();
        let results = join_all(disks.iter().map(|disk| attach(&engine, "vm", disk))).await;
        assert!(results.iter().all(Result::is_ok));
        let writes = engine.driver().logged("write");
        let size = |index: usize| writes[index]["write ".len()..].parse::<usize>().unwrap();
        assert!(size(1) >= size(0), "{writes:?}");
    };
    join_all((0..100).map(story)).await;
}

#[tokio::test(start_paused = true)]
async fn one_bad_disk_fails_alone() {
    let engine = unpaced();
    let mut disks: Vec<_> = (0..15).map(|n| format!("disk-{n}")).collect();
    disks.insert(6, "bad".to_owned());
    let results = join_all(disks.iter().map(|disk| attach(&engine, "vm", disk))).await;
    for (disk, result) in disks.iter().zip(results) {
        assert_eq!(result.is_err(), disk == "bad", "{disk}");
    }
    // The first, and two for each halving.
    assert_eq!(engine.driver().logged("write").len(), 9);
}

#[tokio::test(start_paused = true)]
async fn a_token_is_kept_while_a_send_is_in_doubt_and_renewed_after_a_known_failure() {
    let failure = |kind| Error::new(kind, "no");
    let lost = failure(ErrorKind::Unavailable).with_may_have_happened(true);
    let engine = unpaced();
    let in_order = [failure(ErrorKind::Unavailable), lost, failure(ErrorKind::Throttled)];
    engine.driver().state().send_errors.extend(in_order.into_iter().rev());
    attach(&engine, "vm", "disk").await.unwrap();
    let tokens = engine.driver().state().tokens.clone();
    assert_ne!(tokens[0], tokens[1]);
    assert_eq!(tokens[1..], [tokens[1]; 3]);
}

#[tokio::test(start_paused = true)]
async fn power_is_read_again_after_waiting_for_quota() {
    let engine = engine(Tuning::default());
    attach(&engine, "vm", "disk").await.unwrap();
    engine.driver().state().stopped.insert("vm".into());
    let start_it = async {
        sleep(Duration::from_secs(5)).await;
        engine.driver().state().stopped.clear();
    };
    let (vm, disk, options) =
        ("vm".into(), "disk".into(), DetachOptions::default().only_if_stopped(true));
    let (result, ()) = tokio::join!(engine.detach(&vm, &disk, &options), start_it);
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(engine.driver().logged("write").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_times_out_in_the_queue_is_never_sent() {
    let engine = engine(Tuning::default().timeout(Duration::from_secs(3)));
    attach(&engine, "vm", "first").await.unwrap();
    let error = attach(&engine, "vm", "second").await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_happened()), (ErrorKind::Timeout, false));
    sleep(Duration::from_secs(600)).await;
    assert_eq!(engine.driver().logged("write").len(), 1);
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_driver_fails_its_change_and_no_later_one() {
    let engine = unpaced();
    assert_eq!(attach(&engine, "vm", "panic").await.unwrap_err().kind(), ErrorKind::Other);
    attach(&engine, "vm", "disk").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_detach_in_doubt_is_not_sent_again_once_its_caller_has_left() {
    let engine = unpaced();
    engine.driver().state().attached.insert(("vm".into(), "disk".into()));
    let lost = Error::new(ErrorKind::Unavailable, "no reply").with_may_have_happened(true);
    engine.driver().state().send_errors.push(lost);
    let options = DetachOptions::default().timeout(Duration::from_millis(50));
    let error = engine.detach(&"vm".into(), &"disk".into(), &options).await.unwrap_err();
    assert!(error.may_have_happened());
    sleep(Duration::from_secs(600)).await;
    assert_eq!(engine.driver().logged("write").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stale_read_after_a_refused_detach_is_not_believed() {
    let engine = unpaced();
    attach(&engine, "vm", "disk").await.unwrap();
    engine.driver().state().send_errors.push(Error::new(ErrorKind::Throttled, "slow down"));
    let lag = async {
        sleep(Duration::from_millis(50)).await;
        let truth = std::mem::take(&mut engine.driver().state().attached);
        sleep(Duration::from_secs(2)).await;
        engine.driver().state().attached = truth;
    };
    let (vm, disk, options) = ("vm".into(), "disk".into(), DetachOptions::default());
    tokio::join!(engine.detach(&vm, &disk, &options), lag).0.unwrap();
    assert!(engine.driver().state().attached.is_empty());
}
