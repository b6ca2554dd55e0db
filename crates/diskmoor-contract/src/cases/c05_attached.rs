//! Clause 5: attached means to this instance.

use std::collections::BTreeMap;

use diskmoor_core::{AttachState, DiskId, Presence};

use super::scene::{Scene, present};
use crate::{Fault, Rig, Step};

clause!(
    5,
    "c05",
    [
        answers_agree_with_the_disks_holders,
        every_disk_asked_gets_its_own_answer,
        answers_come_under_the_callers_spelling,
        a_disk_is_attached_only_to_its_holder,
        an_attach_under_way_is_true,
        an_attach_that_the_cloud_does_not_show_yet_is_true,
        a_detach_under_way_is_true,
        a_deleted_disk_is_false_and_spoils_no_other_answer,
        a_gone_instance_has_all_false,
        a_leftover_record_shows_among_the_holders,
        changes_by_others_show,
        a_stale_read_never_contradicts_a_finished_change
    ]
);

async fn answers_agree_with_the_disks_holders(rig: &dyn Rig) -> Step {
    let first = Scene::new(rig).await?;
    for scene in [first.other_instance().await?, first] {
        let truth = scene.state().await?;
        scene.expect_answer(truth.is_some()).await?;
        expect_shown(&scene, truth).await?;
    }
    Ok(())
}

async fn every_disk_asked_gets_its_own_answer(rig: &dyn Rig) -> Step {
    let held = Scene::attached(rig).await?;
    let free = rig.create_disk().await?;
    let elsewhere = held.other_disk().await?.other_instance().await?;
    elsewhere.attach().await?;
    let asked = [(free, false), (held.disk.clone(), true), (elsewhere.disk, false)];
    expect_answers(&held, &asked).await?;
    expect_answers(&held, &[asked[1].clone(), asked[1].clone()]).await?;
    expect_answers(&held, &[]).await
}

async fn answers_come_under_the_callers_spelling(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    let mut asked = vec![(scene.disk.clone(), true)];
    asked.extend(rig.disk_spellings(&scene.disk).await?.into_iter().map(|disk| (disk, true)));
    let free = rig.disk_spellings(&rig.create_disk().await?).await?;
    asked.extend(free.into_iter().map(|disk| (disk, false)));
    expect_answers(&scene, &asked).await
}

async fn a_disk_is_attached_only_to_its_holder(rig: &dyn Rig) -> Step {
    let holder = Scene::attached(rig).await?.other_client().await?;
    let other = holder.other_instance().await?;
    holder.expect_answer(true).await?;
    expect_shown(&holder, Some(AttachState::Attached)).await?;
    other.expect_answer(false).await?;
    expect_shown(&other, None).await
}

async fn an_attach_under_way_is_true(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let _attach = scene.held_attach().await?;
    scene.expect_answer(true).await?;
    expect_shown(&scene, Some(AttachState::Attaching)).await?;
    // Not every cloud shows it to others, but the two ways of asking must agree.
    let other = scene.other_client().await?;
    let [listed, _] = other.shown_states().await?;
    other.expect_answer(listed.is_some()).await
}

async fn an_attach_that_the_cloud_does_not_show_yet_is_true(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let _attach = scene.write_into(Fault::StallWrites, scene.attach()).await?;
    scene.expect_answer(true).await
}

async fn a_detach_under_way_is_true(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    let _detach = scene.held_detach().await?;
    scene.expect_answer(true).await?;
    expect_shown(&scene, Some(AttachState::Detaching)).await?;
    scene.other_client().await?.expect_answer(true).await
}

async fn a_deleted_disk_is_false_and_spoils_no_other_answer(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    let deleted = rig.create_disk().await?;
    rig.delete_disk(&deleted).await?;
    expect_answers(&scene, &[(deleted.clone(), false), (scene.disk.clone(), true)]).await?;

    let answers = scene.provider.inspect_disks(&[deleted.clone(), scene.disk.clone()]).await;
    let right = matches!(answers.get(&deleted), Some(Ok(Presence::Gone)))
        && matches!(answers.get(&scene.disk), Some(Ok(Presence::Present(_))));
    ensure!(right, "only {deleted} is gone, but inspect_disks says {answers:?}");
    Ok(())
}

async fn a_gone_instance_has_all_false(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    let asked = [(scene.disk.clone(), false), (rig.create_disk().await?, false)];
    rig.delete_instance(&scene.instance).await?;
    expect_answers(&scene, &asked).await?;
    expect_answers(&scene.other_client().await?, &asked).await
}

async fn a_leftover_record_shows_among_the_holders(rig: &dyn Rig) -> Step {
    let scene = Scene::attached(rig).await?;
    let gone = scene.resolved_instance().await?;
    rig.delete_instance_leaving_records(&scene.instance).await?;
    scene.expect_answer(false).await?;
    let holders = present(scene.disk_status().await?)?.holders;
    ensure!(holders.contains_key(&gone), "the holders are {holders:?}, without {gone}");
    Ok(())
}

async fn changes_by_others_show(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let other = scene.other_client().await?;
    scene.expect_answer(false).await?;
    other.attach().await?;
    scene.expect_answer(true).await?;
    other.detach().await?;
    scene.expect_answer(false).await
}

async fn a_stale_read_never_contradicts_a_finished_change(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    rig.inject(Fault::StaleReads).await?;
    scene.attach().await?;
    for _ in 0..5 {
        scene.expect_answer(true).await?;
    }
    scene.detach().await?;
    for _ in 0..5 {
        scene.expect_answer(false).await?;
    }
    Ok(())
}

async fn expect_answers(scene: &Scene<'_>, asked: &[(DiskId, bool)]) -> Step {
    let disks: Vec<_> = asked.iter().map(|(disk, _)| disk.clone()).collect();
    let answers = scene.provider.disks_are_attached(&scene.instance, &disks).await?;
    let expected: BTreeMap<_, _> = asked.iter().cloned().collect();
    ensure!(answers == expected, "disks_are_attached says {answers:?}, not {expected:?}");
    Ok(())
}

async fn expect_shown(scene: &Scene<'_>, expected: Option<AttachState>) -> Step {
    let shown = scene.shown_states().await?;
    ensure!(shown == [expected; 2], "the instance and the disk show {shown:?}, not {expected:?}");
    Ok(())
}
