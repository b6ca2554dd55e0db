use std::time::Duration;

use diskmoor_core::*;
use futures::future::join_all;

use crate::cloud::unpaced;

fn ids(names: &[&str]) -> Vec<InstanceId> {
    names.iter().map(InstanceId::new).collect()
}

#[tokio::test(start_paused = true)]
async fn concurrent_questions_become_one_list() {
    let engine = unpaced();
    let ids: Vec<_> = (0..500).map(|n| InstanceId::new(format!("vm-{}", n % 100))).collect();
    let answers = join_all(ids.iter().map(|id| engine.instance_exists(id))).await;
    assert!(answers.into_iter().all(Result::unwrap));
    assert_eq!(engine.driver().logged(""), ["list 100"]);
}

#[tokio::test(start_paused = true)]
async fn questions_about_a_fleet_that_take_time_to_arrive_become_one_list() {
    let engine = unpaced();
    let ask = async |number: u64| {
        tokio::time::sleep(Duration::from_millis(number / 50 * 30)).await;
        engine.instance_exists(&InstanceId::new(format!("vm-{number}"))).await
    };
    assert!(join_all((0..500).map(ask)).await.into_iter().all(Result::unwrap));
    assert_eq!(engine.driver().logged(""), ["list 500"]);
}

#[tokio::test(start_paused = true)]
async fn a_miss_in_a_list_is_confirmed() {
    let engine = unpaced();
    let found = engine.inspect_instances(&ids(&["gone", "new", "old"])).await;
    let gone: Vec<_> = found.into_values().map(|status| status.unwrap().is_gone()).collect();
    assert_eq!(gone, [true, false, false]);
    assert_eq!(engine.driver().logged(""), ["list 3", "get gone", "get new"]);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_has_begun_is_not_shared() {
    let (engine, vm) = (unpaced(), InstanceId::new("vm"));
    let after_a_stop = async {
        tokio::time::sleep(Duration::from_millis(5)).await;
        engine.driver().state().stopped.insert(vm.clone());
        engine.power_state(&vm).await
    };
    let (first, second) = tokio::join!(engine.power_state(&vm), after_a_stop);
    assert_eq!(first.unwrap(), Presence::Present(PowerState::Running));
    assert_eq!(second.unwrap(), Presence::Present(PowerState::Stopped));
}

#[tokio::test(start_paused = true)]
async fn a_failed_list_falls_back_on_single_reads_unless_it_was_throttled() {
    for (kind, answered) in [(ErrorKind::Denied, true), (ErrorKind::Throttled, false)] {
        let engine = unpaced();
        engine.driver().state().list_error = Some(kind);
        let found = engine.inspect_instances(&ids(&["a", "b"])).await;
        assert!(found.values().all(|status| status.is_ok() == answered));
        assert_eq!(engine.driver().logged("get").is_empty(), !answered);
    }
}

#[tokio::test(start_paused = true)]
async fn an_id_that_no_cloud_could_have_is_refused_before_any_request() {
    let engine = unpaced();
    for id in ["", " \r\n", "a\0b", &"x".repeat(2049)] {
        let error = engine.instance_exists(&id.into()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
    assert!(engine.instance_exists(&" vm\r\n".into()).await.unwrap());
    assert_eq!(engine.driver().logged(""), ["get vm"]);
}
