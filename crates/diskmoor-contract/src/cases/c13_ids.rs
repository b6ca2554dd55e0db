//! Clause 13: IDs are read as people bring them.

use diskmoor_core::{DiskId, ErrorKind, InstanceId, Presence, Result};
use futures::future::try_join_all;

use super::{
    scene::{Scene, all_refused, answer, few_attempts, in_context, present},
    waiting::Running,
};
use crate::{Rig, Step, fail};

clause!(
    13,
    "c13",
    [
        every_spelling_of_an_instance_is_that_instance,
        every_spelling_of_a_disk_is_that_disk,
        a_disk_is_attached_and_detached_under_any_spelling,
        spellings_share_one_operation,
        a_malformed_id_in_a_question_is_invalid_input,
        a_malformed_id_in_a_change_is_invalid_input,
        a_malformed_id_is_refused_before_any_request,
        an_id_stays_data_in_a_question,
        an_id_stays_data_in_a_change
    ]
);

async fn every_spelling_of_an_instance_is_that_instance(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let resolved = scene.resolved_instance().await?;
    let mut spellings = rig.instance_spellings(&scene.instance).await?;
    spellings.push(resolved.clone());
    for spelling in &spellings {
        let other = scene.on(spelling).other_client().await?;
        ensure!(other.provider.instance_exists(spelling).await?, "{spelling} is reported as gone");
        let ids = [other.resolved_instance().await?, present(other.instance_status().await?)?.id];
        ensure!(ids.iter().all(|id| *id == resolved), "{spelling} is {ids:?}, not {resolved}");
    }
    Ok(())
}

async fn every_spelling_of_a_disk_is_that_disk(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let resolved = scene.resolved_disk().await?;
    let mut spellings = rig.disk_spellings(&scene.disk).await?;
    spellings.push(resolved.clone());
    for spelling in &spellings {
        let id = scene.with(spelling).other_client().await?.resolved_disk().await?;
        ensure!(id == resolved, "{spelling} resolves to {id}, not {resolved}");
    }
    let id = present(scene.with(&resolved).disk_status().await?)?.id;
    ensure!(id == resolved, "inspect_disks calls it {id}, not {resolved}");
    Ok(())
}

async fn a_disk_is_attached_and_detached_under_any_spelling(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let spelt = spelt_otherwise(&scene).await?;
    let first = spelt[0].attach().await?;
    scene.expect_held().await?;
    for other in &spelt {
        other.expect_answer(true).await?;
        let again = other.attach().await?;
        ensure!(again == first, "{} on {} is {again:?}, not {first:?}", other.disk, other.instance);
    }
    spelt[spelt.len() - 1].detach().await?;
    scene.expect_free().await
}

async fn spellings_share_one_operation(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let spelt = spelt_otherwise(&scene).await?;
    let first = scene.held_attach().await?;
    let before = scene.writes().await?;
    let others = Running::start(try_join_all(spelt.iter().map(Scene::attach)));
    let others = others.waits_for("the first attach").await?;
    rig.release_operations().await?;
    first.succeeds().await?;
    others.succeeds().await?;
    scene.expect_no_write_since(before).await
}

async fn a_malformed_id_in_a_question_is_invalid_input(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    ask_with_malformed_ids(&scene).await?;
    let (good, bad) = (&scene.instance, &InstanceId::new(""));
    let answers = scene.provider.inspect_instances(&[bad.clone(), good.clone()]).await;
    let right = matches!(answers.get(good), Some(Ok(Presence::Present(_))))
        && matches!(answers.get(bad), Some(Err(_)));
    ensure!(right, "only the empty ID is malformed, but inspect_instances says {answers:?}");
    Ok(())
}

async fn a_malformed_id_in_a_change_is_invalid_input(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    change_with_malformed_ids(&scene).await?;
    scene.expect_free().await
}

async fn a_malformed_id_is_refused_before_any_request(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?;
    let before = rig.traffic().await?.requests;
    ask_with_malformed_ids(&scene).await?;
    change_with_malformed_ids(&scene).await?;
    let now = rig.traffic().await?.requests;
    ensure!(now == before, "the count of requests went from {before} to {now}");
    Ok(())
}

async fn an_id_stays_data_in_a_question(rig: &dyn Rig) -> Step {
    let scene = Scene::new(rig).await?.tuned(few_attempts()).await?;
    for id in hostile(scene.instance.as_str()) {
        finds_nothing(&id, scene.provider.instance_exists(&id.as_str().into()).await)?;
    }
    for id in hostile(scene.disk.as_str()) {
        let status = scene.with(&id.as_str().into()).disk_status().await;
        finds_nothing(&id, status.map(|status| !status.is_gone()))?;
    }
    Ok(())
}

async fn an_id_stays_data_in_a_change(rig: &dyn Rig) -> Step {
    let held = Scene::attached(rig).await?.tuned(few_attempts()).await?;
    let free = held.other_disk().await?;
    for id in hostile(held.instance.as_str()) {
        let instance = InstanceId::new(&id);
        finds_nothing(&id, free.on(&instance).attach().await.map(|_| true))?;
        finds_nothing(&id, held.on(&instance).detach().await.map(|()| false))?;
    }
    for id in hostile(free.disk.as_str()) {
        finds_nothing(&id, free.with(&DiskId::new(&id)).attach().await.map(|_| true))?;
    }
    for id in hostile(held.disk.as_str()) {
        finds_nothing(&id, held.with(&DiskId::new(&id)).detach().await.map(|()| false))?;
    }
    held.expect_held().await?;
    free.expect_free().await
}

/// At least one scene, and enough of them to use every other spelling of either ID.
async fn spelt_otherwise<'a>(scene: &Scene<'a>) -> Step<Vec<Scene<'a>>> {
    let mut instances = scene.rig.instance_spellings(&scene.instance).await?;
    let mut disks = scene.rig.disk_spellings(&scene.disk).await?;
    let count = instances.len().max(disks.len()).max(1);
    instances.resize(count, scene.instance.clone());
    disks.resize(count, scene.disk.clone());
    Ok(instances.iter().zip(&disks).map(|(instance, disk)| scene.on(instance).with(disk)).collect())
}

fn malformed(rig: &dyn Rig) -> (Vec<InstanceId>, Vec<DiskId>) {
    let (mut instances, mut disks) = (rig.malformed_instances(), rig.malformed_disks());
    instances.push("".into());
    disks.push("".into());
    (instances, disks)
}

async fn ask_with_malformed_ids(scene: &Scene<'_>) -> Step {
    let (instances, disks) = malformed(scene.rig);
    for instance in &instances {
        let bad = scene.on(instance);
        let mut answers = bad.ask_about_instance().await;
        answers.push(answer("resolve_instance", bad.resolved_instance().await));
        in_context(instance, all_refused(answers, ErrorKind::InvalidInput))?;
    }
    for disk in &disks {
        let bad = scene.with(disk);
        let answers = vec![
            answer("disks_are_attached", bad.is_attached().await),
            answer("inspect_disks", bad.disk_status().await),
            answer("resolve_disk", bad.resolved_disk().await),
            answer("check_attach", bad.check_attach().await),
        ];
        in_context(disk, all_refused(answers, ErrorKind::InvalidInput))?;
    }
    Ok(())
}

async fn change_with_malformed_ids(scene: &Scene<'_>) -> Step {
    let (instances, disks) = malformed(scene.rig);
    let bad_instances = instances.iter().map(|instance| scene.on(instance));
    let scenes: Vec<_> = bad_instances.chain(disks.iter().map(|disk| scene.with(disk))).collect();
    for bad in scenes {
        let refusals = all_refused(bad.try_changes().await, ErrorKind::InvalidInput);
        in_context((&bad.instance, &bad.disk), refusals)?;
    }
    Ok(())
}

/// Texts that mean `id`, or break a request, if they are pasted into a URL, a filter or XML.
fn hostile(id: &str) -> Vec<String> {
    let endings = ["?x=1", "#x", "/x/..", "&x=1", "*", "<!--x-->", "</x>", "\" OR \"a\"=\"a"];
    let mut stem = id.chars();
    stem.next_back();
    let wildcards = ["*", "?"].map(|wildcard| format!("{}{wildcard}", stem.as_str()));
    endings.iter().map(|ending| format!("{id}{ending}")).chain(wildcards).collect()
}

/// Such a text is malformed on this cloud, or else it names something that does not exist.
fn finds_nothing(id: &str, found: Result<bool>) -> Step {
    use ErrorKind::{DiskNotFound, InstanceNotFound, InvalidInput};
    match found {
        Ok(false) => Ok(()),
        Ok(true) => fail(format!("{id:?} was taken for something that exists")),
        Err(error) if matches!(error.kind(), InvalidInput | InstanceNotFound | DiskNotFound) => {
            Ok(())
        }
        Err(error) => fail(format!("{id:?} broke a request: {}: {error}", error.kind())),
    }
}
