//! The second half of the story: the reconciler does the same with nobody at the keyboard.

use std::time::Duration;

use diskmoor::{Error, ErrorKind, Result};
use diskmoor_reconciler::{Event, EventKind, Node, Placement, Policy, Reconciler};
use diskmoor_sim::Power;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{narrator::Narrator, simulated::Simulated};
use crate::failure::Failure;

const POWER_INTERVAL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(120);

/// Starts with the disk on the second instance, and ends with it on the first.
pub(super) async fn tell(cloud: &Simulated, narrator: &mut Narrator<'_>) -> Result<(), Failure> {
    let Simulated { provider, first, second, disk, .. } = cloud;
    cloud.set_power(first, Power::Running);
    let policy = Policy::default().power_interval(POWER_INTERVAL);
    let (reconciler, handle) = Reconciler::new(provider.clone(), policy);
    handle.set_node(first, Node::healthy());
    handle.set_node(second, Node::healthy());
    handle.want(disk, Placement::on([second.clone()]));
    let (sender, receiver) = mpsc::unbounded_channel();
    let _running =
        AbortOnDropHandle::new(tokio::spawn(reconciler.run(move |event| drop(sender.send(event)))));
    let mut events = Events { cloud, receiver };

    let may_mount =
        |kind: &_| matches!(kind, EventKind::Published(list) if list.disks.contains_key(disk));
    narrator.succeeds("start the reconciler", events.until(may_mount)).await?;

    handle.set_node(second, Node::unhealthy());
    handle.want(disk, Placement::on([first.clone()]));
    let kept = events.until(|kind| matches!(kind, EventKind::KeptBySilentNode(_))).await?;
    narrator.happens("db-2 falls silent", &kept)?;

    cloud.set_power(second, Power::Stopped);
    let detaching = events.until(|kind| matches!(kind, EventKind::Detaching(_))).await?;
    narrator.happens("db-2 powers off", &detaching)?;
    narrator.succeeds("the reconciler fails over", events.until(may_mount)).await
}

struct Events<'a> {
    cloud: &'a Simulated,
    receiver: mpsc::UnboundedReceiver<Event>,
}

impl Events<'_> {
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
                | EventKind::ReadFailed(error) => return Err(error.clone()),
                _ => {}
            }
        }
        Err(Error::new(ErrorKind::Timeout, "the reconciler did not take the next step"))
    }
}
