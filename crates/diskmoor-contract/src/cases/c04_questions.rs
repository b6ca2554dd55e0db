//! Clause 4: questions change nothing.

use super::{scene::Scene, waiting::pause};
use crate::{Condition, Rig, Step};

clause!(
    4,
    "c04",
    [
        questions_leave_a_disk_where_it_is,
        questions_send_no_write,
        questions_leave_a_stopped_instance_its_disk,
        questions_leave_a_leftover_record,
        questions_about_a_hanging_attach_send_no_write
    ]
);

async fn questions_leave_a_disk_where_it_is(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let before = rig.holders(&scene.disk).await?;
    ask(&scene).await?;
    let after = rig.holders(&scene.disk).await?;
    ensure!(after == before, "the disk's holders went from {before:?} to {after:?}");
    Ok(())
}

async fn questions_send_no_write(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    ask_without_writing(&scene).await?;
    ask_without_writing(&scene.other_instance().await?).await?;
    ask_without_writing(&scene.other_disk().await?).await
}

async fn questions_leave_a_stopped_instance_its_disk(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    rig.set_condition(&scene.instance, Condition::Stopped).await?;
    ask(&scene).await?;
    scene.expect_held().await
}

async fn questions_leave_a_leftover_record(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    rig.delete_instance_leaving_records(&scene.instance).await?;
    ask(&scene).await?;
    ensure!(scene.state().await?.is_some(), "a question cleared the record");
    Ok(())
}

async fn questions_about_a_hanging_attach_send_no_write(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let _attach = scene.held_attach().await?;
    ask_without_writing(&scene.other_client().await?).await
}

async fn ask_without_writing(scene: &Scene<'_>) -> Step {
    let before = scene.writes().await?;
    ask(scene).await?;
    scene.expect_no_write_since(before).await
}

/// What the answers are is for other clauses to check, but there must be some.
async fn ask(scene: &Scene<'_>) -> Step {
    scene.provider.scope().await?;
    scene.resolved_disk().await?;
    let answers = scene.ask_everything().await;
    ensure!(answers.iter().any(|(_, result)| result.is_ok()), "all failed: {answers:?}");
    pause().await;
    Ok(())
}
