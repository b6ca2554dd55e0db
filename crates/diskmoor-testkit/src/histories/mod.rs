//! Histories from Kubernetes' past, played to the reconciler through a real provider.
//!
//! Each starts with the disk in use on node `A`.

mod plane;

use std::{sync::Arc, time::Duration};

use diskmoor_contract::{Condition, Fault, Rig, Step, Stop, Suite};
use diskmoor_core::{AttachState, PowerState};
use diskmoor_reconciler::{EventKind, Grounds, Node, Policy};
use futures::FutureExt;
use plane::Plane;

use crate::{Adapter, SimRig};

const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

macro_rules! is {
    ($kind:pat) => {
        |kind| matches!(kind, $kind)
    };
}

pub(crate) fn add_to<T: Adapter + Clone>(mut suite: Suite, adapter: &T) -> Suite {
    macro_rules! add {
        ($($history:ident),+ $(,)?) => {$(
            let copy = adapter.clone();
            let name = concat!("histories::", stringify!($history));
            suite = suite.test(name, || play(copy, $history));
        )+};
    }
    add!(
        h1_a_stopped_node_loses_its_disk_at_once,
        h2_one_of_two_waiting_nodes_gets_the_disk,
        h3_a_silent_node_keeps_its_disk,
        h3_the_kubernetes_preset_waits_six_minutes,
        h4_a_vm_back_before_the_send_keeps_its_disk,
        h4_a_vm_back_during_the_detach_loses_its_disk,
        h4_a_vm_back_after_the_detach_changes_nothing,
        h5_a_deleted_vm_counts_as_detached,
        h5_a_leftover_record_is_cleared,
        h5_a_disk_that_has_moved_on_is_left_there,
        h6_a_removed_node_fails_over_when_stopped_or_gone,
        h6_a_removed_node_keeps_its_disk_while_it_runs,
        h7_an_ordinary_move_detaches_first,
        h8_a_disk_detached_behind_our_back_returns,
        h8_a_node_that_attaches_for_itself_is_left_alone,
        h8_a_restart_in_mid_operation_loses_nothing,
        h9_errors_are_never_taken_for_gone,
    );
    suite
}

/// On a runtime of its own, since skipping ahead would otherwise pass the suite's deadline.
async fn play<T: Adapter>(
    adapter: T,
    history: impl AsyncFnOnce(&Arc<dyn Rig>) -> Step + Send + 'static,
) -> Step {
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime
            .block_on(async { history(&(Arc::new(SimRig::in_process(adapter).await?) as _)).await })
    };
    tokio::task::spawn_blocking(run).await?
}

/// No periodic check: failover must never depend on it.
async fn start(rig: &Arc<dyn Rig>) -> Step<Plane> {
    Plane::start(rig, Policy::default().check_every(None)).await
}

/// `A` falls silent, and the disk is wanted on `B`.
fn fail_over(plane: &Plane) {
    plane.handle.set_node(&plane.nodes[A], Node::unhealthy());
    plane.want_on(&[B]);
}

async fn set(plane: &Plane, condition: Condition) -> Step {
    plane.rig.set_condition(&plane.nodes[A], condition).await
}

fn no_failures(plane: &Plane) -> Step {
    let failed = plane.times(None, is!(EventKind::DetachFailed(_) | EventKind::AttachFailed(_)));
    plane.ensure(failed.is_empty(), "an operation failed")
}

async fn still_on_a(plane: &Plane) -> Step {
    plane.ensure(plane.is_only_on(A).await? && plane.writes().await? == 0, "a write was sent")
}

async fn skip_ahead(time: Duration) {
    tokio::time::advance(time).await;
}

async fn h1_a_stopped_node_loses_its_disk_at_once(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    set(&plane, Condition::Stopped).await?;
    fail_over(&plane);
    plane.settles_on(B).await?;
    let detached = plane.event(A, is!(EventKind::Detached)).await?;
    plane.event(A, is!(EventKind::Detaching(Grounds::Stopped))).await?;
    plane.ensure(detached <= plane.event(B, is!(EventKind::Attaching)).await?, "attached first")?;
    let kept = plane.times(None, is!(EventKind::KeptBySilentNode(_)));
    plane.ensure(kept.is_empty(), "it waited")?;
    no_failures(&plane)
}

async fn h2_one_of_two_waiting_nodes_gets_the_disk(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    set(&plane, Condition::Stopped).await?;
    plane.handle.set_node(&plane.nodes[A], Node::unhealthy());
    plane.want_on(&[B, C]);
    let listed = async || Ok([B, C].into_iter().find(|node| plane.is_listed(*node)));
    let winner = plane.until("a winner", listed).await?;
    plane.settles_on(winner).await?;
    let loser = Some(B + C - winner);
    let told = plane.times(loser, is!(EventKind::MultiAttach(_)));
    plane.ensure(told.len() == 1, "the other node must have one multi-attach event")?;
    plane.ensure(plane.times(loser, is!(EventKind::Attaching)).is_empty(), "both were tried")
}

async fn h3_a_silent_node_keeps_its_disk(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    fail_over(&plane);
    plane.event(A, is!(EventKind::KeptBySilentNode(PowerState::Running))).await?;
    skip_ahead(Duration::from_secs(3000)).await;
    plane.more_requests(8).await?;
    still_on_a(&plane).await
}

async fn h3_the_kubernetes_preset_waits_six_minutes(rig: &Arc<dyn Rig>) -> Step {
    let plane = Plane::start(rig, Policy::kubernetes().check_every(None)).await?;
    let began = tokio::time::Instant::now();
    fail_over(&plane);
    plane.event(A, is!(EventKind::KeptBySilentNode(PowerState::Running))).await?;
    skip_ahead(Duration::from_secs(358).saturating_sub(began.elapsed())).await;
    let detaching = plane.event(A, is!(EventKind::Detaching(Grounds::Overridden))).await?;
    plane.ensure(detaching - began >= Duration::from_secs(360), "it did not wait six minutes")?;
    plane.settles_on(B).await?;
    plane.ensure(rig.traffic().await?.forced == 0, "the detach was forced")
}

/// Starts a failover in which `A` is put in `condition` as soon as an event matches `step`.
async fn restart_at(
    rig: &Arc<dyn Rig>,
    condition: Condition,
    step: fn(&EventKind) -> bool,
) -> Step<Plane> {
    let plane = start(rig).await?;
    // Also learns whether this cloud has the condition.
    set(&plane, condition).await?;
    set(&plane, Condition::Stopped).await?;
    let (rig, node) = (Arc::clone(rig), plane.nodes[A].clone());
    plane.on_event(move |event| {
        if step(&event.kind) {
            assert_eq!(rig.set_condition(&node, condition).now_or_never(), Some(Ok(())));
        }
    });
    fail_over(&plane);
    Ok(plane)
}

async fn h4_a_vm_back_before_the_send_keeps_its_disk(rig: &Arc<dyn Rig>) -> Step {
    let steps: [fn(&EventKind) -> bool; 2] =
        [is!(EventKind::Withdrawn), is!(EventKind::Detaching(Grounds::Stopped))];
    // `Starting` is how a reset shows, on a cloud that shows it at all.
    for condition in [Condition::Running, Condition::Starting] {
        for step in steps {
            let writes = rig.traffic().await?.writes;
            let plane = match restart_at(rig, condition, step).await {
                Err(Stop::Skip(_)) if condition == Condition::Starting => continue,
                started => started?,
            };
            plane.event(A, is!(EventKind::KeptBySilentNode(_))).await?;
            let kept = plane.is_only_on(A).await? && plane.writes().await? == writes;
            plane.ensure(kept, "a machine that was back lost its disk")?;

            set(&plane, Condition::Running).await?;
            plane.handle.set_node(&plane.nodes[A], Node::healthy());
            plane.want_on(&[A]);
            plane.settles_on(A).await?;
        }
    }
    Ok(())
}

async fn h4_a_vm_back_during_the_detach_loses_its_disk(rig: &Arc<dyn Rig>) -> Step {
    // First while the write is on its way, then while the cloud works on it.
    for stalled in [true, false] {
        let plane = start(rig).await?;
        let writes = plane.writes().await?;
        set(&plane, Condition::Stopped).await?;
        if stalled {
            rig.inject(Fault::StallWrites).await?
        } else {
            rig.hold_operations().await?
        }
        fail_over(&plane);
        plane
            .until("the detach", async || Ok((plane.writes().await? > writes).then_some(())))
            .await?;
        set(&plane, Condition::Running).await?;
        rig.clear_faults().await?;
        rig.release_operations().await?;
        plane.event(A, is!(EventKind::StartedDuringFailover)).await?;
        plane.settles_on(B).await?;
    }
    Ok(())
}

async fn h4_a_vm_back_after_the_detach_changes_nothing(rig: &Arc<dyn Rig>) -> Step {
    let steps: [fn(&EventKind) -> bool; 2] = [is!(EventKind::Detached), is!(EventKind::Attached)];
    for step in steps {
        let plane = restart_at(rig, Condition::Running, step).await?;
        plane.settles_on(B).await?;
        no_failures(&plane)?;
    }
    Ok(())
}

async fn fails_over_from_a_deleted_vm(plane: &Plane) -> Step {
    fail_over(plane);
    plane.settles_on(B).await?;
    plane.event(A, is!(EventKind::Detaching(Grounds::Gone))).await?;
    no_failures(plane)
}

async fn h5_a_deleted_vm_counts_as_detached(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    rig.delete_instance(&plane.nodes[A]).await?;
    fails_over_from_a_deleted_vm(&plane).await
}

async fn h5_a_leftover_record_is_cleared(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    rig.delete_instance_leaving_records(&plane.nodes[A]).await?;
    plane.ensure(plane.is_only_on(A).await?, "no record was left")?;
    fails_over_from_a_deleted_vm(&plane).await
}

async fn h5_a_disk_that_has_moved_on_is_left_there(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    rig.delete_instance(&plane.nodes[A]).await?;
    let is_free = async || Ok(rig.holders(&plane.disk).await?.is_empty().then_some(()));
    plane.until("the cloud to let go", is_free).await?;
    rig.attach_directly(&plane.nodes[C], &plane.disk).await?;
    plane.handle.set_node(&plane.nodes[A], Node::unhealthy());
    plane.want_on(&[C]);
    plane.settles_on(C).await?;
    plane.ensure(plane.writes().await? == 0, "a write was sent")?;
    no_failures(&plane)
}

async fn h6_a_removed_node_fails_over_when_stopped_or_gone(rig: &Arc<dyn Rig>) -> Step {
    for gone in [false, true] {
        let plane = start(rig).await?;
        if gone {
            rig.delete_instance(&plane.nodes[A]).await?;
        } else {
            set(&plane, Condition::Stopped).await?;
        }
        plane.handle.remove_node(&plane.nodes[A]);
        plane.want_on(&[B]);
        plane.settles_on(B).await?;
        no_failures(&plane)?;
    }
    Ok(())
}

async fn h6_a_removed_node_keeps_its_disk_while_it_runs(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    plane.handle.remove_node(&plane.nodes[A]);
    plane.want_on(&[B]);
    plane.event(A, is!(EventKind::KeptBySilentNode(PowerState::Running))).await?;
    plane.more_requests(3).await?;
    still_on_a(&plane).await?;
    set(&plane, Condition::Stopped).await?;
    plane.settles_on(B).await?;
    no_failures(&plane)
}

/// Moves the disk towards `B` until the cloud holds the detach in mid-course.
async fn begin_ordinary_move(plane: &Plane) -> Step {
    plane.want_on(&[B]);
    plane.event(A, is!(EventKind::InUse)).await?;
    still_on_a(plane).await?;
    plane.rig.hold_operations().await?;
    plane.report(A, false)?;
    let is_detaching = async || {
        let holders = plane.rig.holders(&plane.disk).await?;
        Ok((holders.get(&plane.nodes[A]) == Some(&AttachState::Detaching)).then_some(()))
    };
    plane.until("the detach", is_detaching).await
}

async fn h7_an_ordinary_move_detaches_first(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    begin_ordinary_move(&plane).await?;
    // Time in which to go wrong. A long poll sends no request that could be waited for.
    tokio::time::sleep(Duration::from_secs(1)).await;
    plane.ensure(plane.writes().await? == 1, "an attach was sent during the detach")?;
    rig.release_operations().await?;
    plane.settles_on(B).await?;
    let detached = plane.event(A, is!(EventKind::Detached)).await?;
    plane.ensure(detached <= plane.event(B, is!(EventKind::Attaching)).await?, "attached first")?;
    no_failures(&plane)
}

async fn h8_a_disk_detached_behind_our_back_returns(rig: &Arc<dyn Rig>) -> Step {
    let policy = Policy::default().check_every(Some(Duration::from_millis(500)));
    let plane = Plane::start(rig, policy).await?;
    rig.detach_directly(&plane.nodes[A], &plane.disk).await?;
    plane.event(A, is!(EventKind::Lost)).await?;
    plane.settles_on(A).await
}

async fn h8_a_node_that_attaches_for_itself_is_left_alone(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    set(&plane, Condition::Stopped).await?;
    plane.handle.set_node(&plane.nodes[A], Node::unhealthy().self_managed(true));
    plane.want_on(&[B]);
    plane.event(A, is!(EventKind::SelfManaged)).await?;
    plane.event(B, is!(EventKind::MultiAttach(_))).await?;
    skip_ahead(Duration::from_secs(600)).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    still_on_a(&plane).await
}

async fn h8_a_restart_in_mid_operation_loses_nothing(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    begin_ordinary_move(&plane).await?;
    let plane = plane.restart(B).await?;
    plane.event(A, is!(EventKind::InUse)).await?;
    plane.report(A, false)?;
    plane.event(A, is!(EventKind::Detaching(Grounds::Unmounted))).await?;

    // Once more, while the attach is under way.
    let cloud = Arc::clone(rig);
    plane.on_event(move |event| {
        if matches!(event.kind, EventKind::Attaching) {
            assert_eq!(cloud.hold_operations().now_or_never(), Some(Ok(())));
        }
    });
    rig.release_operations().await?;
    plane.until("the attach", async || Ok((plane.writes().await? >= 2).then_some(()))).await?;
    let plane = plane.restart(B).await?;
    // Compute lists a disk in mid-attach like any other, so there it is published at once.
    let has_learnt = async || {
        let attaching = !plane.times(Some(B), is!(EventKind::Attaching)).is_empty();
        Ok((attaching || plane.is_listed(B)).then_some(()))
    };
    plane.until("the new run to see the attach", has_learnt).await?;
    rig.release_operations().await?;
    plane.settles_on(B).await?;
    no_failures(&plane)
}

async fn h9_errors_are_never_taken_for_gone(rig: &Arc<dyn Rig>) -> Step {
    let plane = start(rig).await?;
    let failed_reads = || plane.times(Some(A), is!(EventKind::ReadFailed(_))).len();
    // The target passes its check first, so that only the holder's power stands in the way.
    fail_over(&plane);
    let is_kept = || !plane.times(Some(A), is!(EventKind::KeptBySilentNode(_))).is_empty();
    plane.until("the wait for its power", async || Ok(is_kept().then_some(()))).await?;
    for fault in [Fault::Outage, Fault::ProxyNotFound, Fault::Deny, Fault::Throttle] {
        rig.clear_faults().await?;
        rig.inject(fault).await?;
        // The first may belong to the fault before.
        let enough = failed_reads() + 2;
        plane.until("failed reads", async || Ok((failed_reads() >= enough).then_some(()))).await?;
    }
    let acted = plane.times(None, is!(EventKind::Detaching(_) | EventKind::Lost));
    plane.ensure(acted.is_empty(), "an error was acted on")?;
    still_on_a(&plane).await
}
