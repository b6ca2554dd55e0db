//! Clause 2: stopped is not gone.

use super::scene::{Scene, few_attempts, present};
use crate::{Condition, Rig, Step};

clause!(
    2,
    "c02",
    [
        a_stopped_instance_exists_and_keeps_its_disks,
        a_suspended_instance_exists_and_keeps_its_disks,
        an_unreachable_instance_exists_and_keeps_its_disks
    ]
);

async fn a_stopped_instance_exists_and_keeps_its_disks(rig: &dyn Rig) -> Step {
    keeps_its_disks(rig, Condition::Stopped).await
}

async fn a_suspended_instance_exists_and_keeps_its_disks(rig: &dyn Rig) -> Step {
    keeps_its_disks(rig, Condition::Suspended).await
}

/// Its disks may be beyond reading, which is an error and never "none".
async fn an_unreachable_instance_exists_and_keeps_its_disks(rig: &dyn Rig) -> Step {
    let warm = Scene::attached(rig).await?.warmed(few_attempts()).await?;
    let (instance, disk) = (warm.resolved_instance().await?, warm.resolved_disk().await?);
    rig.set_condition(&warm.instance, Condition::HostLost).await?;
    for scene in [warm.tuned(few_attempts()).await?, warm] {
        ensure!(scene.provider.instance_exists(&scene.instance).await?, "instance_exists is false");
        ensure!(scene.is_attached().await.unwrap_or(true), "disks_are_attached is false");
        if let Ok(status) = scene.instance_status().await {
            ensure!(present(status)?.disks.contains_key(&disk), "it no longer lists its disk");
        }
        if let Ok(status) = scene.disk_status().await {
            ensure!(present(status)?.holders.contains_key(&instance), "its disk shows as free");
        }
    }
    Ok(())
}

async fn keeps_its_disks(rig: &dyn Rig, condition: Condition) -> Step {
    let warm = Scene::attached(rig).await?;
    rig.set_condition(&warm.instance, condition).await?;
    for scene in [warm.other_client().await?, warm] {
        ensure!(scene.provider.instance_exists(&scene.instance).await?, "instance_exists is false");
        scene.expect_answer(true).await?;
        let shown = scene.shown_states().await?;
        ensure!(shown.iter().all(Option::is_some), "the instance and the disk show {shown:?}");
    }
    Ok(())
}
