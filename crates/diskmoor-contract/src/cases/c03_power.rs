//! Clause 3: stopped means that it cannot write.

use diskmoor_core::{PowerState, Presence};

use super::scene::{Scene, few_attempts, present};
use crate::{Condition, Rig, Step};

clause!(
    3,
    "c03",
    [
        a_running_instance_is_running,
        power_is_read_afresh_after_a_stop_and_a_start,
        a_booting_instance_is_starting,
        an_instance_going_down_is_stopping,
        a_hibernated_instance_is_suspended,
        a_paused_instance_is_suspended,
        a_lost_host_is_unknown,
        a_restart_on_another_host_is_unknown
    ]
);

async fn a_running_instance_is_running(rig: &dyn Rig) -> Step {
    expect_power(&Scene::new(rig).await?, PowerState::Running).await
}

async fn power_is_read_afresh_after_a_stop_and_a_start(rig: &dyn Rig) -> Step {
    let scene = becomes(rig, Condition::Stopped, PowerState::Stopped).await?;
    rig.set_condition(&scene.instance, Condition::Running).await?;
    expect_power(&scene, PowerState::Running).await
}

async fn a_booting_instance_is_starting(rig: &dyn Rig) -> Step {
    becomes(rig, Condition::Starting, PowerState::Starting).await.map(drop)
}

async fn an_instance_going_down_is_stopping(rig: &dyn Rig) -> Step {
    becomes(rig, Condition::Stopping, PowerState::Stopping).await.map(drop)
}

async fn a_hibernated_instance_is_suspended(rig: &dyn Rig) -> Step {
    becomes(rig, Condition::Suspended, PowerState::Suspended).await.map(drop)
}

async fn a_paused_instance_is_suspended(rig: &dyn Rig) -> Step {
    becomes(rig, Condition::Paused, PowerState::Suspended).await.map(drop)
}

async fn a_lost_host_is_unknown(rig: &dyn Rig) -> Step {
    becomes(rig, Condition::HostLost, PowerState::Unknown).await.map(drop)
}

async fn a_restart_on_another_host_is_unknown(rig: &dyn Rig) -> Step {
    becomes(rig, Condition::Restarting, PowerState::Unknown).await.map(drop)
}

async fn becomes(rig: &dyn Rig, condition: Condition, power: PowerState) -> Step<Scene<'_>> {
    let scene = Scene::new(rig).await?.warmed(few_attempts()).await?;
    rig.set_condition(&scene.instance, condition).await?;
    expect_power(&scene, power).await?;
    Ok(scene)
}

async fn expect_power(scene: &Scene<'_>, expected: PowerState) -> Step {
    let power = scene.provider.power_state(&scene.instance).await?;
    ensure!(power == Presence::Present(expected), "power_state says {power}, not {expected}");
    match scene.instance_status().await {
        // The status includes the disks, which a lost host may hide.
        Err(_) if expected == PowerState::Unknown => {}
        status => {
            let power = present(status?)?.power;
            ensure!(power == expected, "inspect_instances says {power}, not {expected}");
        }
    }
    Ok(())
}
