//! Power changes, with exact times on a paused clock.

use std::{sync::Arc, time::Duration};

use diskmoor_core::*;
use diskmoor_engine::Engine;
use tokio::time::{Instant, sleep, timeout};

use crate::model_driver::{ModelDriver, Style, engine};

const SECOND: Duration = Duration::from_secs(1);
const NEVER: Duration = Duration::from_secs(1_000_000);
const STOPPED: Presence<PowerState> = Presence::Present(PowerState::Stopped);

async fn off(engine: &Engine<ModelDriver>) -> Result<Presence<PowerState>> {
    engine.power_off(&"a1".into(), &PowerOffOptions::default()).await
}

async fn on(engine: &Engine<ModelDriver>) -> Result<()> {
    engine.power_on(&"a1".into(), &PowerOnOptions::default()).await
}

async fn attach(engine: &Engine<ModelDriver>, disk: &str) -> Result<Attachment> {
    engine.attach(&"a1".into(), &disk.into(), &AttachOptions::default()).await
}

async fn after<T>(pause: Duration, work: impl Future<Output = T>) -> T {
    sleep(pause).await;
    work.await
}

fn throttle() -> Error {
    Error::new(ErrorKind::Throttled, "slow down").with_retry_after(5 * SECOND)
}

#[tokio::test(start_paused = true)]
async fn a_power_off_waits_for_no_hung_attach() {
    let engine = engine(Style::Serial);
    engine.driver().model().hang("d1");
    let began = Instant::now();
    tokio::select! {
        biased;
        _ = attach(&engine, "d1") => panic!("it did not hang"),
        _ = attach(&engine, "d2") => panic!("it did not queue"),
        result = after(SECOND, off(&engine)) => assert_eq!(result.unwrap(), STOPPED),
    }
    assert!(began.elapsed() < 4 * SECOND);
    assert_eq!(engine.driver().model().lines(), ["attach d1 a1", "stop a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_power_off_is_sent_before_an_attach_that_came_first_and_is_unsent() {
    for delay in [0, 5, 15].map(Duration::from_millis) {
        let engine = engine(Style::Serial);
        let (attached, stopped) = tokio::join!(attach(&engine, "d1"), after(delay, off(&engine)));
        assert!(attached.is_ok() && stopped.is_ok());
        assert_eq!(engine.driver().model().lines(), ["stop a1", "attach d1 a1"], "{delay:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_power_off_that_cannot_be_sent_holds_a_disk_for_15_s_at_most() {
    let engine = engine(Style::Serial);
    let long = Error::new(ErrorKind::Throttled, "slow down").with_retry_after(100 * SECOND);
    engine.driver().model().refusals.push(long);
    let began = Instant::now();
    tokio::select! {
        biased;
        _ = off(&engine) => panic!("it was not throttled"),
        result = attach(&engine, "d1") => drop(result.unwrap()),
    }
    assert!((15 * SECOND..17 * SECOND).contains(&began.elapsed()), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_power_off_overtakes_a_start_that_hangs() {
    let engine = engine(Style::Serial);
    engine.driver().model().stopped.insert("a1".into());
    engine.driver().model().slow_power.insert("a1".into(), NEVER);
    let (started, stopped) = tokio::join!(on(&engine), after(SECOND, off(&engine)));
    let error = started.unwrap_err();
    assert_eq!((error.kind(), error.may_have_happened()), (ErrorKind::Conflict, true));
    assert_eq!(stopped.unwrap(), STOPPED);
    assert_eq!(engine.driver().model().lines(), ["start a1", "stop a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_power_on_waits_for_a_stop_that_was_sent_and_cancels_one_that_was_not() {
    let engine = engine(Style::Parallel);
    let (stopped, started) = tokio::join!(off(&engine), after(SECOND, on(&engine)));
    assert!(stopped.is_ok() && started.is_ok());

    engine.driver().model().refusals.push(throttle());
    let (stopped, started) = tokio::join!(off(&engine), after(SECOND, on(&engine)));
    assert!(!stopped.unwrap_err().may_have_happened() && started.is_ok());
    sleep(60 * SECOND).await;
    assert_eq!(engine.driver().model().lines(), ["stop a1", "start a1"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_once_the_caller_has_left() {
    let lost = Error::new(ErrorKind::Unavailable, "no reply").with_may_have_happened(true);
    for (refusal, unsettled) in [(throttle(), 0), (lost.with_retry_after(5 * SECOND), 1)] {
        let engine = engine(Style::Serial);
        engine.driver().model().refusals.push(refusal);
        timeout(SECOND, off(&engine)).await.unwrap_err();
        sleep(600 * SECOND).await;
        assert_eq!(engine.driver().model().lines(), [""; 0]);
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
        assert_eq!(engine.shutdown(SECOND).await.unsettled_power.len(), unsettled);
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_is_replaced_between_the_first_read_and_the_send_is_spared() {
    let engine = engine(Style::Serial);
    engine.driver().model().machines.insert("a1".into(), 1);
    let replace = async { engine.driver().model().machines.insert("a1".into(), 2) };
    let (result, _) = tokio::join!(off(&engine), after(Duration::from_millis(8), replace));
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::Conflict, false));
    assert_eq!(engine.driver().model().lines(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_stale_stopped_after_our_own_start_is_believed_by_nobody() {
    let mut driver = ModelDriver::new(Arc::default(), Style::Parallel, Tuning::default(), 1);
    driver.lag = 5 * SECOND;
    let (engine, id) = (Engine::new(driver), InstanceId::from("a1"));
    engine.driver().model().stopped.insert(id.clone());
    engine.driver().model().set("a1", "d1", AttachState::Attached);
    sleep(10 * SECOND).await;
    on(&engine).await.unwrap();
    engine.driver().model().stale_power.insert(id.clone(), PowerState::Stopped);

    assert_eq!(engine.power_state(&id).await.unwrap(), Presence::Present(PowerState::Starting));
    let status = engine.inspect_instances(std::slice::from_ref(&id)).await.remove(&id).unwrap();
    assert_eq!(status.unwrap().present().unwrap().power, PowerState::Starting);
    let if_stopped = DetachOptions::default().only_if_stopped(true);
    let error = engine.detach(&id, &"d1".into(), &if_stopped).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);

    let catch_up = async { engine.driver().model().stale_power.clear() };
    assert_eq!(tokio::join!(off(&engine), after(3 * SECOND, catch_up)).0.unwrap(), STOPPED);
    assert_eq!(engine.driver().model().lines(), ["start a1", "stop a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_never_ends_is_followed_to_the_limit_and_named_by_the_shutdown() {
    let engine = engine(Style::Grouping);
    engine.driver().model().slow_power.insert("a1".into(), NEVER);
    let error = off(&engine).await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_happened()), (ErrorKind::Timeout, true));
    assert!(error.message().contains("may still write"), "{error}");
    sleep(1800 * SECOND).await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    let unsettled = engine.shutdown(SECOND).await.unsettled_power;
    assert_eq!(unsettled, [UnsettledPower::new("a1".into(), PowerState::Stopping)]);
    assert_eq!(engine.driver().model().lines(), ["stop a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_joins_late_gets_its_answer_from_a_later_read() {
    let engine = engine(Style::Serial);
    engine.driver().model().stopped.insert("a1".into());
    let start_and_repeat = async {
        engine.driver().model().stopped.clear();
        off(&engine).await
    };
    let (first, second) =
        tokio::join!(off(&engine), after(Duration::from_millis(8), start_and_repeat));
    assert_eq!([first.unwrap(), second.unwrap()], [STOPPED; 2]);
    assert_eq!(engine.driver().model().lines(), ["stop a1"]);
}

#[tokio::test(start_paused = true)]
async fn a_power_off_that_waited_behind_another_spares_a_new_machine_too() {
    let engine = engine(Style::Serial);
    engine.driver().model().machines.insert("a1".into(), 1);
    engine.driver().model().refusals.push(throttle());
    let (instance, discarding) = ("a1".into(), PowerOffOptions::default().discard_local_data(true));
    let replace = async { engine.driver().model().machines.insert("a1".into(), 2) };
    let (first, second, _) = tokio::join!(
        off(&engine),
        after(SECOND, engine.power_off(&instance, &discarding)),
        after(2 * SECOND, replace)
    );
    assert_eq!([first, second].map(|it| it.unwrap_err().kind()), [ErrorKind::Conflict; 2]);
    assert_eq!(engine.driver().model().lines(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_found_the_instance_busy_goes_first_again() {
    let engine = engine(Style::Serial);
    let busy = Error::new(ErrorKind::Conflict, "busy").with_retryable(true);
    engine.driver().model().power_failures.push(busy.with_retry_after(10 * SECOND));
    let (stopped, attached) = tokio::join!(off(&engine), after(5 * SECOND, attach(&engine, "d1")));
    assert!(stopped.is_ok() && attached.is_ok());
    assert_eq!(engine.driver().model().lines(), ["stop a1", "attach d1 a1"]);
}
