//! The second half of the story: the reconciler does the same with nobody at the keyboard, and then
//! fences a machine that hangs.

use std::time::Duration;

use diskmoor::{Error, ErrorKind, InstanceId, Result};
use diskmoor_reconciler::{Event, EventKind, Handle, Node, Placement, Policy, Reconciler};
use diskmoor_sim::Power;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{narrator::Narrator, simulated::Simulated};
use crate::failure::Failure;

const POWER_INTERVAL: Duration = Duration::from_millis(200);
const FENCE_AFTER: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(120);

/// Starts with the disk on the second instance, and ends with it on the first.
pub(super) async fn tell(cloud: &Simulated, narrator: &mut Narrator<'_>) -> Result<(), Failure> {
    let Simulated { first, second, disk, .. } = cloud;
    let (handle, mut events) = start(cloud, Policy::default(), second);
    narrator.succeeds("start the reconciler", events.until_mountable()).await?;

    handle.set_node(second, Node::unhealthy());
    handle.want(disk, Placement::on([first.clone()]));
    let kept = events.until(|kind| matches!(kind, EventKind::KeptBySilentNode(_))).await?;
    narrator.happens("db-2 falls silent", &kept)?;

    cloud.set_power(second, Power::Stopped);
    let detaching = events.until(|kind| matches!(kind, EventKind::Detaching(_))).await?;
    narrator.happens("db-2 powers off", &detaching)?;
    narrator.succeeds("the reconciler fails over", events.until_mountable()).await
}

/// Starts with the disk on the first instance, and ends with it on the second.
pub(super) async fn tell_of_a_hang(
    cloud: &Simulated,
    narrator: &mut Narrator<'_>,
) -> Result<(), Failure> {
    let Simulated { first, second, disk, .. } = cloud;
    let (handle, mut events) =
        start(cloud, Policy::default().fence_after(Some(FENCE_AFTER)), first);
    events.until_mountable().await?;

    cloud.hang(first);
    handle.set_node(first, Node::unhealthy());
    handle.want(disk, Placement::on([second.clone()]));
    let fencing = events.until(|kind| matches!(kind, EventKind::Fencing)).await?;
    narrator.happens("db-1 hangs, with fencing on", &fencing)?;
    let fenced = events.until(|kind| matches!(kind, EventKind::Fenced));
    narrator.succeeds("the cloud confirms the stop", fenced).await?;
    narrator.succeeds("the reconciler fails over", events.until_mountable()).await
}

/// Runs a reconciler, with both instances healthy, until its events are dropped.
fn start<'a>(cloud: &'a Simulated, policy: Policy, holder: &InstanceId) -> (Handle, Events<'a>) {
    let policy = policy.power_interval(POWER_INTERVAL);
    let (reconciler, handle) = Reconciler::new(cloud.provider.clone(), policy);
    for instance in [&cloud.first, &cloud.second] {
        cloud.set_power(instance, Power::Running);
        handle.set_node(instance, Node::healthy());
    }
    handle.want(&cloud.disk, Placement::on([holder.clone()]));
    let (sender, receiver) = mpsc::unbounded_channel();
    let task = tokio::spawn(reconciler.run(move |event| drop(sender.send(event))));
    (handle, Events { cloud, receiver, _running: AbortOnDropHandle::new(task) })
}

struct Events<'a> {
    cloud: &'a Simulated,
    receiver: mpsc::UnboundedReceiver<Event>,
    _running: AbortOnDropHandle<()>,
}

impl Events<'_> {
    async fn until_mountable(&mut self) -> Result<String> {
        let disk = &self.cloud.disk;
        self.until(
            |kind| matches!(kind, EventKind::Published(list) if list.disks.contains_key(disk)),
        )
        .await
    }

    /// The next `wanted` event in the reconciler's own words, with names in place of IDs.
    async fn until(&mut self, wanted: impl Fn(&EventKind) -> bool) -> Result<String> {
        while let Ok(Some(event)) = tokio::time::timeout(PATIENCE, self.receiver.recv()).await {
            match &event.kind {
                kind if wanted(kind) => {
                    let cast = self.cloud.cast().into_iter();
                    return Ok(
                        cast.fold(event.to_string(), |text, (name, id)| text.replace(id, name))
                    );
                }
                EventKind::AttachFailed(error)
                | EventKind::DetachFailed(error)
                | EventKind::FenceFailed(error)
                | EventKind::ReadFailed(error) => return Err(error.clone()),
                _ => {}
            }
        }
        Err(Error::new(ErrorKind::Timeout, "the reconciler did not take the next step"))
    }
}
