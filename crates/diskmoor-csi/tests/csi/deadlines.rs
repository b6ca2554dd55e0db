//! Callers that give up before the cloud is done.

use std::{fmt::Debug, time::Duration};

use diskmoor_contract::{Fault, memory::MemorySettings};
use diskmoor_csi::{AccessMode, Code, PublishRequest, Status};
use tokio::time::{sleep, timeout};

use crate::scene::{Scene, block, code, exclusive};

const DEADLINE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

async fn times_out<T: Debug>(call: impl Future<Output = T>) {
    timeout(DEADLINE, call).await.unwrap_err();
}

async fn succeeds<T>(call: impl Future<Output = Result<T, Status>>) -> T {
    timeout(DEADLINE, call).await.unwrap().unwrap()
}

/// One read takes longer than the deadline.
fn slow_cloud() -> Scene {
    Scene::with(MemorySettings::default().round_trip(Duration::from_secs(20)))
}

#[tokio::test(start_paused = true)]
async fn repeats_pick_up_a_slow_change_with_no_second_write() {
    let slow = Duration::from_secs(40);
    let scene = Scene::with(MemorySettings::default().attach_time(slow).detach_time(slow));
    times_out(scene.csi.publish(exclusive("data", "a"))).await;
    times_out(scene.csi.publish(exclusive("data", "a"))).await;
    succeeds(scene.csi.publish(exclusive("data", "a"))).await;
    assert_eq!((scene.holders("data"), scene.writes()), (vec!["a".to_owned()], 1));

    times_out(scene.csi.unpublish("data", "a")).await;
    times_out(scene.csi.unpublish("data", "a")).await;
    succeeds(scene.csi.unpublish("data", "a")).await;
    assert_eq!((scene.holders("data"), scene.writes()), (vec![], 2));
}

#[tokio::test(start_paused = true)]
async fn a_publish_succeeds_though_each_read_outlasts_the_deadline() {
    for pause in [1, 7, 60, 300].map(Duration::from_secs) {
        let scene = slow_cloud();
        let mut tries = 1;
        while timeout(DEADLINE, scene.csi.publish(exclusive("data", "a")))
            .await
            .map(Result::unwrap)
            .is_err()
        {
            tries += 1;
            assert!(tries < 12, "no answer with pauses of {pause:?}");
            sleep(pause).await;
        }
        assert_eq!((scene.holders("data"), scene.writes()), (vec!["a".to_owned()], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unheard_answer_is_not_used_while_the_cloud_can_be_asked() {
    let scene = Scene::new();
    scene.cloud.hold_operations();
    times_out(scene.csi.publish(exclusive("data", "a"))).await;
    scene.cloud.release_operations();
    sleep(DEADLINE).await;
    scene.cloud.detach_directly(&"a".into(), &"data".into());
    succeeds(scene.csi.publish(exclusive("data", "a"))).await;
    assert_eq!((scene.holders("data"), scene.writes()), (vec!["a".to_owned()], 2));
}

#[tokio::test(start_paused = true)]
async fn an_unheard_answer_ends_with_an_unpublish_and_with_age() {
    for unpublishes in [true, false] {
        let scene = slow_cloud();
        times_out(scene.csi.publish(exclusive("data", "a"))).await;
        sleep(LONGEST_PAUSE).await;
        match unpublishes {
            true => scene.csi.unpublish("data", "a").await.unwrap(),
            false => sleep(LONGEST_PAUSE).await,
        }
        times_out(scene.csi.publish(exclusive("data", "a"))).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_unpublish_still_detaches_and_its_repeat_asks_again() {
    let scene = slow_cloud();
    scene.cloud.attach_directly(&"a".into(), &"data".into()).unwrap();
    times_out(scene.csi.unpublish("data", "a")).await;
    sleep(LONGEST_PAUSE).await;
    assert!(scene.holders("data").is_empty());

    scene.cloud.attach_directly(&"a".into(), &"data".into()).unwrap();
    scene.csi.unpublish("data", "a").await.unwrap();
    assert!(scene.holders("data").is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_unpublish_cancels_an_unsent_publish_in_any_spelling() {
    for node in ["memory:///a", ""] {
        let scene = slow_cloud();
        times_out(scene.csi.publish(exclusive("data", "a"))).await;
        scene.csi.unpublish("memory:///data", node).await.unwrap();
        sleep(LONGEST_PAUSE).await;
        assert_eq!((scene.holders("data"), scene.writes()), (vec![], 0), "{node:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unpublish_waits_for_a_publish_that_was_sent() {
    for node in ["a", ""] {
        let scene = Scene::new();
        scene.cloud.inject(Fault::StallWrites).unwrap();
        times_out(scene.csi.publish(exclusive("data", "a"))).await;
        timeout(DEADLINE / 3, scene.csi.unpublish("data", node)).await.unwrap_err();
        scene.cloud.clear_faults();
        succeeds(scene.csi.unpublish("data", node)).await;
        sleep(LONGEST_PAUSE).await;
        assert_eq!((scene.holders("data"), scene.writes()), (vec![], 2), "{node:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_publish_cancels_an_unsent_unpublish() {
    for node in ["a", ""] {
        let scene = slow_cloud();
        scene.cloud.attach_directly(&"a".into(), &"data".into()).unwrap();
        let publish = async {
            sleep(DEADLINE).await;
            scene.csi.publish(exclusive("data", "a")).await.unwrap();
        };
        let (unpublished, ()) = tokio::join!(scene.csi.unpublish("data", node), publish);
        assert_eq!(code(unpublished), Code::Aborted);
        sleep(LONGEST_PAUSE).await;
        assert_eq!((scene.holders("data"), scene.writes()), (vec!["a".to_owned()], 0), "{node:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unpublish_leaves_a_publish_on_another_node_alone() {
    let scene = slow_cloud();
    times_out(scene.csi.publish(exclusive("data", "b"))).await;
    scene.csi.unpublish("data", "a").await.unwrap();
    sleep(LONGEST_PAUSE).await;
    assert_eq!(scene.holders("data"), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn overlapping_publishes_with_different_capabilities_do_not_both_succeed() {
    let scene = Scene::with(MemorySettings::default().attach_time(Duration::from_secs(5)));
    let other_mode = PublishRequest::new("data", "a", block(AccessMode::SingleNodeSingleWriter));
    let (first, second) =
        tokio::join!(scene.csi.publish(exclusive("data", "a")), scene.csi.publish(other_mode));
    first.unwrap();
    assert_eq!(code(second), Code::AlreadyExists);
}

#[tokio::test(start_paused = true)]
async fn a_kept_answer_does_not_outlive_a_publish_on_another_node() {
    let scene = slow_cloud();
    times_out(scene.csi.publish(exclusive("data", "a"))).await;
    sleep(Duration::from_secs(100)).await;
    assert_eq!(scene.holders("data"), ["a"]);
    scene.cloud.detach_directly(&"a".into(), &"data".into());
    scene.csi.publish(exclusive("data", "b")).await.unwrap();
    assert_eq!(code(scene.csi.publish(exclusive("data", "a")).await), Code::FailedPrecondition);
}
