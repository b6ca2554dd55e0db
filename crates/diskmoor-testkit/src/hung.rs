//! A hung guest, fenced by the reconciler through a real provider, on a paused clock.

use std::time::Duration;

use diskmoor_contract::{Quirk, Rig, Step, Suite, fail};
use diskmoor_core::Tuning;
use diskmoor_reconciler::{EventKind, Node, Placement, Policy, Reconciler};
use diskmoor_sim::Cloud;
use tokio::time::{Instant, sleep};

use crate::{Adapter, SimRig, paused};

const FENCE_AFTER: Duration = Duration::from_secs(30);

pub(crate) fn add_to<A: Adapter + Clone>(suite: Suite, adapter: &A) -> Suite {
    let adapter = adapter.clone();
    suite.test("hung::a_fence_takes_as_long_as_the_cloud_waits_for_the_guest", || {
        paused(fence(adapter))
    })
}

async fn fence<A: Adapter>(adapter: A) -> Step {
    let cloud_waits = Duration::from_secs(match adapter.cloud() {
        Cloud::Gce => 120,
        Cloud::OpenStack => 60,
        _ => 0,
    });
    let rig = SimRig::start(adapter).await?;
    let (hung, spare) = (rig.create_instance().await?, rig.create_instance().await?);
    let disk = rig.create_disk().await?;
    rig.attach_directly(&hung, &disk).await?;
    rig.add_quirk(&hung, Quirk::HungGuest).await?;

    let policy = Policy::default().fence_after(Some(FENCE_AFTER));
    let (reconciler, handle) = Reconciler::new(rig.provider(Tuning::default()).await?, policy);
    handle.set_node(&hung, Node::unhealthy());
    handle.set_node(&spare, Node::healthy());
    handle.want(&disk, Placement::on([spare.clone()]));
    let (start, mut steps) = (Instant::now(), Vec::new());
    let mut note = |kind: EventKind| match kind {
        EventKind::Fencing => steps.push(("fencing", start.elapsed())),
        EventKind::Fenced => steps.push(("fenced", start.elapsed())),
        EventKind::Detaching(_) => steps.push(("detaching", start.elapsed())),
        EventKind::FenceFailed(_) | EventKind::FenceCancelled => {
            steps.push(("no", start.elapsed()))
        }
        _ => {}
    };
    tokio::select! {
        () = reconciler.run(|event| note(event.kind)) => {}
        () = sleep(Duration::from_secs(200)) => {}
    }

    let is_soon_after = |at: Duration, due| (due..due + Duration::from_secs(5)).contains(&at);
    let is_timely = matches!(steps[..], [("fencing", sent), first, second]
        if is_soon_after(sent, FENCE_AFTER)
            && [first, second].iter().all(|(step, at)| *step != "no" && is_soon_after(*at, sent + cloud_waits)));
    if !is_timely || !rig.holders(&disk).await?.into_keys().eq([spare]) {
        return fail(format_args!("the steps were {steps:?}"));
    }
    Ok(())
}
