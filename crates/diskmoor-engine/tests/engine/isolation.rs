//! What hangs delays only the calls that need it, and never makes a call unsafe.

use std::time::Duration;

use diskmoor_core::{AttachState::*, *};
use diskmoor_engine::Engine;
use futures::future::join_all;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use crate::model_driver::{ModelDriver, Style, engine};

type Provider = Engine<ModelDriver>;

const HOUR: Duration = Duration::from_secs(3600);
/// Enough for one operation of a second, with its reads and polls.
const SOON: Duration = Duration::from_secs(3);

fn attach(engine: &Provider, instance: &str, disk: &str) -> JoinHandle<Result<()>> {
    let (engine, instance, disk) = (engine.clone(), instance.into(), disk.into());
    let options = AttachOptions::default();
    tokio::spawn(async move { engine.attach(&instance, &disk, &options).await.map(drop) })
}

fn detach(
    engine: &Provider,
    instance: &str,
    disk: &str,
    options: DetachOptions,
) -> JoinHandle<Result<()>> {
    let (engine, instance, disk) = (engine.clone(), instance.into(), disk.into());
    tokio::spawn(async move { engine.detach(&instance, &disk, &options).await })
}

fn plain() -> DetachOptions {
    DetachOptions::default()
}

fn forced() -> DetachOptions {
    plain().force(true)
}

fn if_stopped() -> DetachOptions {
    plain().only_if_stopped(true)
}

async fn soon(call: JoinHandle<Result<()>>) -> Result<()> {
    timeout(SOON, call).await.expect("the call was held up").unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_hung_zone_delays_no_question_about_another() {
    let engine = engine(Style::Serial);
    engine.driver().model().hang_zone('b', HOUR);
    let began = Instant::now();
    let ask = async |id: &str| (engine.power_state(&id.into()).await.is_ok(), began.elapsed());
    let answers = join_all(["a1", "b1", "a2", "b2"].map(ask)).await;
    let at_once = (true, Duration::from_millis(10));
    assert_eq!([answers[0], answers[2]], [at_once; 2]);
    assert!(!answers[1].0 && !answers[3].0);
}

#[tokio::test(start_paused = true)]
async fn a_hung_zone_delays_no_detach_in_another() {
    let engine = engine(Style::Serial);
    engine.driver().model().set("a1", "d1", Attached);
    engine.driver().model().hang_zone('b', HOUR);
    let _hung = detach(&engine, "b1", "d2", plain());
    soon(detach(&engine, "a1", "d1", plain())).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_forced_detach_overtakes_a_plain_one_that_is_still_on_its_first_read() {
    let engine = engine(Style::Grouping);
    engine.driver().model().set("a1", "d1", Attached);
    let first = detach(&engine, "a1", "d1", plain());
    sleep(Duration::from_millis(3)).await;
    soon(detach(&engine, "a1", "d1", forced())).await.unwrap();
    soon(first).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn inspect_answers_for_a_good_id_beside_ids_that_stall() {
    for bad in ["stalled", "b"] {
        let engine = engine(Style::Serial);
        engine.driver().model().hang_zone('b', HOUR);
        let mut ids: Vec<_> = (0..1000).map(|n| InstanceId::new(format!("{bad}{n}"))).collect();
        ids.push("z1".into());
        let mut answers = engine.inspect_instances(&ids).await;
        answers.remove(&"z1".into()).unwrap().unwrap();
        assert_eq!(answers.values().filter(|answer| answer.is_err()).count(), 1000);
    }
}

/// Detaches from the stopped `a1` and `b1`. `zone` stalls during the last reads, and `a1` starts.
async fn start_during_a_stall(zone: char) -> (Provider, Result<()>) {
    let engine = engine(Style::Serial);
    for (instance, disk) in [("a1", "d1"), ("b1", "d2")] {
        engine.driver().model().set(instance, disk, Attached);
        engine.driver().model().stopped.insert(instance.into());
    }
    let call = detach(&engine, "a1", "d1", if_stopped());
    let _other = detach(&engine, "b1", "d2", if_stopped());
    sleep(Duration::from_millis(12)).await;
    engine.driver().model().hang_zone(zone, Duration::from_secs(20));
    sleep(Duration::from_secs(5)).await;
    engine.driver().model().stopped.remove(&"a1".into());
    (engine.clone(), call.await.unwrap())
}

#[tokio::test(start_paused = true)]
async fn another_zone_cannot_age_the_power_reading_of_a_detach() {
    let (engine, result) = start_during_a_stall('b').await;
    let model = engine.driver().model();
    assert!(model.writes.iter().all(|write| write.was_stopped), "{:?}", model.writes);
    result.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_power_reading_that_arrives_late_is_taken_again() {
    let (engine, result) = start_during_a_stall('a').await;
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(engine.driver().model().lines(), ["detach d2 b1"]);
}

#[tokio::test(start_paused = true)]
async fn a_hung_attach_pins_no_other_disk() {
    for style in [Style::Serial, Style::Grouping] {
        let engine = engine(style);
        engine.driver().model().hang("d1");
        let _hung = attach(&engine, "a1", "d1");
        sleep(SOON).await;
        let queued = attach(&engine, "a1", "d2");
        sleep(SOON).await;
        soon(detach(&engine, "a1", "d2", plain())).await.unwrap();
        soon(attach(&engine, "a2", "d2")).await.unwrap();
        assert!(!soon(queued).await.unwrap_err().may_have_happened());
        assert_eq!(engine.driver().model().lines(), ["attach d1 a1", "attach d2 a2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_attach_behind_a_hung_write_is_answered_or_overtaken() {
    let engine = engine(Style::Serial);
    engine.driver().model().set("a1", "held", Attached);
    engine.driver().model().hang("d1");
    let _hung = attach(&engine, "a1", "d1");
    sleep(Duration::from_secs(20)).await;
    soon(attach(&engine, "a1", "held")).await.unwrap();
    let _waiting = attach(&engine, "a1", "d2");
    soon(attach(&engine, "a2", "d2")).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_forced_detach_does_not_wait_for_the_rest_of_a_hung_write() {
    let engine = engine(Style::Grouping);
    for disk in ["d1", "d2"] {
        engine.driver().model().set("a1", disk, Attached);
        engine.driver().model().hang(disk);
    }
    let [first, _second] = ["d1", "d2"].map(|disk| detach(&engine, "a1", disk, plain()));
    sleep(SOON).await;
    soon(detach(&engine, "a1", "d1", forced())).await.unwrap();
    let held = engine.disks_are_attached(&"a1".into(), &["d1".into()]).await.unwrap();
    assert!(!held[&"d1".into()]);
    soon(first).await.unwrap();
    assert_eq!(engine.driver().model().lines(), ["detach d1 a1", "detach d2 a1", "force d1 a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_forced_detach_goes_before_the_attach_that_waits_for_it() {
    let engine = engine(Style::Parallel);
    engine.driver().model().set("a1", "d1", Detaching);
    let waiting = attach(&engine, "a2", "d1");
    sleep(SOON).await;
    soon(detach(&engine, "a1", "d1", forced())).await.unwrap();
    soon(waiting).await.unwrap();
    assert_eq!(engine.driver().model().lines(), ["force d1 a1", "attach d1 a2"]);
}

#[tokio::test(start_paused = true)]
async fn a_forced_detach_aborts_a_hung_attach() {
    for style in [Style::Grouping, Style::Parallel] {
        let engine = engine(style);
        engine.driver().model().hang("d1");
        let hung = attach(&engine, "a1", "d1");
        sleep(SOON).await;
        soon(detach(&engine, "a1", "d1", forced())).await.unwrap();
        let error = soon(hung).await.unwrap_err();
        assert_eq!((error.kind(), error.may_have_happened()), (ErrorKind::Conflict, true));
        assert_eq!(engine.driver().model().lines(), ["attach d1 a1", "force d1 a1"]);
        assert!(engine.shutdown(SOON).await.unsettled.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_overtaken_attach_resumes_if_the_forced_detach_is_refused() {
    let engine = engine(Style::Grouping);
    engine.driver().model().slow_disks.insert("d1".into(), Duration::from_secs(10));
    let slow = attach(&engine, "a1", "d1");
    sleep(SOON).await;
    let refused = soon(detach(&engine, "a1", "d1", forced().only_if_stopped(true))).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Conflict);
    slow.await.unwrap().unwrap();
    assert_eq!(engine.driver().model().lines(), ["attach d1 a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_stale_read_is_not_believed_after_an_overtaken_detach_has_ended_by_itself() {
    for seed in 0..40 {
        let mut driver =
            ModelDriver::new(Default::default(), Style::Parallel, Tuning::default(), seed);
        driver.lag = Duration::from_millis(400);
        driver.model().set("a1", "d1", Attached);
        driver.model().slow_disks.insert("d1".into(), Duration::from_millis(10));
        let engine = Engine::new(driver);
        sleep(SOON).await;
        let sent = detach(&engine, "a1", "d1", plain());
        // The detach is over, and has not been polled yet.
        sleep(Duration::from_millis(200)).await;
        sent.abort();
        soon(detach(&engine, "a1", "d1", forced())).await.unwrap();
        soon(attach(&engine, "a1", "d1")).await.unwrap();
        assert_eq!(engine.driver().model().lines().last(), Some(&"attach d1 a1"), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_detach_that_meets_a_401_reads_the_power_again() {
    let engine = engine(Style::Serial);
    let expired = Error::new(ErrorKind::Unauthenticated, "expired").with_retryable(true);
    engine.driver().model().set("a1", "d1", Attached);
    engine.driver().model().stopped.insert("a1".into());
    engine.driver().model().refusals.push(expired);
    let call = detach(&engine, "a1", "d1", if_stopped());
    // The write has just been refused.
    sleep(Duration::from_millis(27)).await;
    assert!(engine.driver().model().refusals.is_empty());
    engine.driver().model().stopped.clear();
    assert_eq!(soon(call).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert!(engine.driver().model().writes.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_list_that_stalls_is_passed_by_single_reads() {
    let engine = engine(Style::Parallel);
    engine.driver().model().hang_zone('b', HOUR);
    let (good, hung) = ("a1".into(), "b1".into());
    let ask = |id| timeout(SOON, engine.power_state(id));
    let (good, hung) = tokio::join!(ask(&good), ask(&hung));
    assert!(matches!((good, hung), (Ok(Ok(_)), Err(_))));
}

#[tokio::test(start_paused = true)]
async fn shutdown_names_a_sent_detach_that_a_forced_one_overtook() {
    let engine = engine(Style::Parallel);
    engine.driver().model().set("a1", "d1", Attached);
    engine.driver().model().hang("d1");
    let _sent = detach(&engine, "a1", "d1", plain());
    sleep(SOON).await;
    engine.driver().model().refusals = vec![Error::new(ErrorKind::Throttled, "slow down"); 100];
    let _unsent = detach(&engine, "a1", "d1", forced());
    sleep(SOON).await;
    let unsettled = engine.shutdown(SOON).await.unsettled;
    assert_eq!(unsettled, [Unsettled::new("a1".into(), "d1".into(), Detaching)]);
}

#[tokio::test(start_paused = true)]
async fn no_unknown_outcome_is_kept_for_an_instance_that_is_deleted_during_its_attach() {
    let engine = engine(Style::Serial);
    engine.driver().model().hang("d1");
    let call = attach(&engine, "a1", "d1");
    sleep(SOON).await;
    engine.driver().model().deleted.insert("a1".into());
    assert_eq!(soon(call).await.unwrap_err().kind(), ErrorKind::InstanceNotFound);
    assert_eq!(engine.shutdown(SOON).await.unsettled, []);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_dropped_when_its_instance_reads_as_gone_or_after_a_day() {
    for (asks, hours, kept) in [(false, 1, 1), (true, 1, 0), (false, 25, 0)] {
        let engine = engine(Style::Serial);
        engine.driver().model().hang("d1");
        let _hung = attach(&engine, "a1", "d1");
        sleep(HOUR * hours).await;
        engine.driver().model().deleted.insert("a1".into());
        if asks {
            assert!(!engine.instance_exists(&"a1".into()).await.unwrap());
        }
        assert_eq!(engine.shutdown(SOON).await.unsettled.len(), kept, "{asks}, {hours}");
    }
}
