//! Clause 10: calls may overlap.

use std::collections::BTreeSet;

use diskmoor_core::{Attachment, ErrorKind};
use futures::future::{join_all, try_join_all};

use super::scene::{Scene, refused};
use crate::{Fault, Rig, Step};

clause!(
    10,
    "c10",
    [
        attaches_at_once_get_distinct_slots,
        attaches_and_detaches_at_once_all_take_effect,
        identical_calls_at_once_agree,
        one_failure_spoils_no_call_beside_it,
        two_clients_at_once_get_distinct_slots,
        an_attach_made_meanwhile_is_not_undone,
        a_detach_made_meanwhile_is_not_undone,
        a_late_detach_spares_the_disk_that_took_its_slot
    ]
);

async fn attaches_at_once_get_distinct_slots(rig: &dyn Rig) -> Step {
    let scenes = disks_for(&Scene::new(rig).await?, 6).await?;
    let attachments = try_join_all(scenes.iter().map(Scene::attach)).await?;
    are_apart(&scenes, &attachments).await?;
    try_join_all(scenes.iter().map(Scene::detach)).await?;
    try_join_all(scenes.iter().map(Scene::expect_free)).await.map(drop)
}

async fn attaches_and_detaches_at_once_all_take_effect(rig: &dyn Rig) -> Step {
    let scenes = disks_for(&Scene::new(rig).await?, 5).await?;
    // The first disk stays throughout, the next two leave, and the last two come.
    let mut attachments = try_join_all(scenes[..3].iter().map(Scene::attach)).await?;
    attachments.truncate(1);
    let (_, new) = tokio::try_join!(
        biased;
        try_join_all(scenes[1..3].iter().map(Scene::detach)),
        try_join_all(scenes[3..].iter().map(Scene::attach)),
    )?;
    attachments.extend(new);
    try_join_all(scenes[1..3].iter().map(Scene::expect_free)).await?;
    are_apart(&[&scenes[..1], &scenes[3..]].concat(), &attachments).await
}

async fn identical_calls_at_once_agree(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let attachments = try_join_all((0..4).map(|_| scene.attach())).await?;
    ensure!(attachments.iter().all(|one| *one == attachments[0]), "they differ: {attachments:?}");
    scene.expect_held().await?;
    try_join_all((0..4).map(|_| scene.detach())).await?;
    scene.expect_free().await
}

async fn one_failure_spoils_no_call_beside_it(rig: &dyn Rig) -> Step {
    let mut scenes = disks_for(&Scene::new(rig).await?, 4).await?;
    rig.delete_disk(&scenes[1].disk).await?;
    let mut results = join_all(scenes.iter().map(Scene::attach)).await;
    scenes.remove(1);
    refused(results.remove(1), ErrorKind::DiskNotFound)?;
    are_apart(&scenes, &results.into_iter().collect::<Result<Vec<_>, _>>()?).await
}

async fn two_clients_at_once_get_distinct_slots(rig: &dyn Rig) -> Step {
    rig.allow_races().await?;
    let first = Scene::new(rig).await?;
    let second = first.other_disk().await?.other_client().await?;
    let scenes = [disks_for(&first, 3).await?, disks_for(&second, 3).await?].concat();
    let attachments = try_join_all(scenes.iter().map(Scene::attach)).await?;
    are_apart(&scenes, &attachments).await
}

async fn an_attach_made_meanwhile_is_not_undone(rig: &dyn Rig) -> Step {
    let ours = Scene::new(rig).await?;
    let theirs = ours.other_disk().await?;
    let attach = ours.write_into(Fault::StallWrites, ours.attach()).await?;
    rig.attach_directly(&theirs.instance, &theirs.disk).await?;
    rig.clear_faults().await?;
    let attachment = attach.succeeds().await?;
    theirs.expect_held().await?;
    let attachments = [attachment, theirs.attach().await?];
    are_apart(&[ours, theirs], &attachments).await
}

async fn a_detach_made_meanwhile_is_not_undone(rig: &dyn Rig) -> Step {
    let theirs = Scene::attached(rig).await?;
    let ours = theirs.other_disk().await?.other_client().await?;
    let attach = ours.write_into(Fault::StallWrites, ours.attach()).await?;
    rig.detach_directly(&theirs.instance, &theirs.disk).await?;
    rig.clear_faults().await?;
    attach.succeeds().await?;
    ours.expect_held().await?;
    theirs.expect_free().await
}

async fn a_late_detach_spares_the_disk_that_took_its_slot(rig: &dyn Rig) -> Step {
    let ours = Scene::attached(rig).await?.other_client().await?;
    let theirs = ours.other_disk().await?;
    let detach = ours.write_into(Fault::StallWrites, ours.detach()).await?;
    rig.detach_directly(&ours.instance, &ours.disk).await?;
    rig.attach_directly(&theirs.instance, &theirs.disk).await?;
    rig.clear_faults().await?;
    detach.succeeds().await?;
    ours.expect_free().await?;
    theirs.expect_held().await
}

/// `first`, and more disks for its instance until there are `count`.
async fn disks_for<'a>(first: &Scene<'a>, count: usize) -> Step<Vec<Scene<'a>>> {
    let mut scenes = vec![first.clone()];
    while scenes.len() < count {
        scenes.push(first.other_disk().await?);
    }
    Ok(scenes)
}

/// Each disk is attached, in a place of its own, and was reported where it is.
async fn are_apart(scenes: &[Scene<'_>], attachments: &[Attachment]) -> Step {
    let mut places = BTreeSet::new();
    for (scene, attachment) in scenes.iter().zip(attachments) {
        scene.expect_held().await?;
        let record = scene.rig.record(&scene.instance, &scene.disk).await?;
        let paths = &attachment.device_paths;
        if let Some(path) = &record.device_path {
            ensure!(paths.contains(path), "{} is at {path}, not at {paths:?}", scene.disk);
        }
        let slot = record.slot.map(|slot| format!("the slot {slot}"));
        for place in paths.first().cloned().into_iter().chain(slot) {
            ensure!(places.insert(place.clone()), "two disks were given {place}");
        }
    }
    Ok(())
}
