//! Clause 7: attach never takes a disk.

use diskmoor_core::{AttachOptions, Attachment, ErrorKind, Result};

use super::{
    scene::{Scene, refused},
    waiting::{Running, SHORT, pause},
};
use crate::{Condition, Fault, Rig, Step, fail, skip};

clause!(
    7,
    "c07",
    [
        a_disk_held_elsewhere_is_refused_by_name,
        a_stopped_holder_keeps_its_disk,
        a_suspended_holder_keeps_its_disk,
        an_unreachable_holder_keeps_its_disk,
        a_leftover_record_is_not_overridden,
        the_holder_is_found_without_a_write,
        of_two_attaches_at_once_exactly_one_wins,
        losing_a_race_to_another_client_names_the_winner,
        a_disk_on_its_way_out_is_not_taken_early,
        sharing_needs_a_disk_made_for_it,
        sharing_needs_the_callers_request,
        a_shared_disk_takes_a_second_holder_and_a_refusal_names_both
    ]
);

async fn a_disk_held_elsewhere_is_refused_by_name(rig: &dyn Rig) -> Step {
    is_kept(&Scene::attached(rig).await?).await
}

async fn a_stopped_holder_keeps_its_disk(rig: &dyn Rig) -> Step {
    is_kept_when(rig, Condition::Stopped).await
}

async fn a_suspended_holder_keeps_its_disk(rig: &dyn Rig) -> Step {
    is_kept_when(rig, Condition::Suspended).await
}

/// The holder may be beyond reading, so any error will do.
async fn an_unreachable_holder_keeps_its_disk(rig: &dyn Rig) -> Step {
    let holder = Scene::attached(rig).await?;
    let taker = holder.other_instance().await?.other_client().await?;
    rig.set_condition(&holder.instance, Condition::HostLost).await?;
    let result = taker.attach_with(AttachOptions::default().timeout(SHORT * 3)).await;
    ensure!(result.is_err(), "the attach succeeded");
    holder.expect_held().await
}

async fn a_leftover_record_is_not_overridden(rig: &dyn Rig) -> Step {
    let holder = Scene::attached(rig).await?;
    rig.delete_instance_leaving_records(&holder.instance).await?;
    is_kept(&holder).await
}

async fn the_holder_is_found_without_a_write(rig: &dyn Rig) -> Step {
    let holder = Scene::attached(rig).await?;
    let before = holder.writes().await?;
    is_kept(&holder).await?;
    holder.expect_no_write_since(before).await
}

async fn of_two_attaches_at_once_exactly_one_wins(rig: &dyn Rig) -> Step {
    let first = Scene::new(rig).await?;
    let second = first.other_instance().await?;
    let (winner, lost) = match tokio::join!(biased; first.attach(), second.attach()) {
        (Ok(_), lost) => (first, lost),
        (lost, Ok(_)) => (second, lost),
        (Err(one), Err(other)) => return fail(format!("both failed: {one}; {other}")),
    };
    names(lost, &[&winner]).await?;
    winner.expect_held().await
}

async fn losing_a_race_to_another_client_names_the_winner(rig: &dyn Rig) -> Step {
    let loser = Scene::new(rig).await?;
    let winner = loser.other_instance().await?;
    let attach = loser.write_into(Fault::StallWrites, loser.attach()).await?;
    rig.attach_directly(&winner.instance, &winner.disk).await?;
    rig.clear_faults().await?;
    names(attach.result().await?, &[&winner]).await?;
    winner.expect_held().await
}

async fn a_disk_on_its_way_out_is_not_taken_early(rig: &dyn Rig) -> Step {
    let holder = Scene::attached(rig).await?;
    let taker = holder.other_instance().await?;
    let detach = holder.held_detach().await?;
    let attach = Running::start(taker.attach());
    pause().await;
    ensure!(taker.state().await?.is_none(), "the attach began before the detach had finished");
    rig.release_operations().await?;
    detach.succeeds().await?;
    // It may wait for the holder to let go, or refuse.
    if let refusal @ Err(_) = attach.result().await? {
        names(refusal, &[&holder]).await?;
        taker.attach().await?;
    }
    taker.expect_held().await
}

async fn sharing_needs_a_disk_made_for_it(rig: &dyn Rig) -> Step {
    let holder = Scene::attached(rig).await?;
    if !holder.provider.capabilities().shared {
        return skip("the cloud has no shared disks");
    }
    let taker = holder.other_instance().await?;
    names(taker.attach_with(AttachOptions::default().shared(true)).await, &[&holder]).await?;
    holder.expect_held().await
}

async fn sharing_needs_the_callers_request(rig: &dyn Rig) -> Step {
    is_kept(&Scene::sharing(rig).await?).await
}

async fn a_shared_disk_takes_a_second_holder_and_a_refusal_names_both(rig: &dyn Rig) -> Step {
    let first = Scene::sharing(rig).await?;
    let second = first.other_instance().await?;
    second.attach_with(AttachOptions::default().shared(true)).await?;
    first.expect_holders(&[&first.instance, &second.instance]).await?;
    names(first.other_instance().await?.attach().await, &[&first, &second]).await?;
    first.expect_holders(&[&first.instance, &second.instance]).await
}

async fn is_kept_when(rig: &dyn Rig, condition: Condition) -> Step {
    let holder = Scene::attached(rig).await?;
    rig.set_condition(&holder.instance, condition).await?;
    is_kept(&holder).await
}

/// Neither the provider that attached the disk nor a new one gives it to another instance.
async fn is_kept(holder: &Scene<'_>) -> Step {
    let taker = holder.other_instance().await?;
    names(taker.attach().await, &[holder]).await?;
    names(taker.other_client().await?.attach().await, &[holder]).await?;
    holder.expect_held().await
}

async fn names(result: Result<Attachment>, holders: &[&Scene<'_>]) -> Step {
    let error = refused(result, ErrorKind::AttachedElsewhere)?;
    let mut expected = Vec::new();
    for holder in holders {
        expected.push(holder.resolved_instance().await?);
    }
    let mut named = error.holders().to_vec();
    expected.sort();
    named.sort();
    ensure!(named == expected, "the error names the holders {named:?}, not {expected:?}");
    ensure!(!error.may_have_happened(), "the refusal says that the attach may have happened");
    Ok(())
}
