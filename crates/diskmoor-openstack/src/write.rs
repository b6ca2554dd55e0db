//! The three writes: Nova's attach and detach, and deleting a record that Nova does not know.

use std::{sync::Arc, time::Duration};

use diskmoor_core::{AttachState, DiskId, InstanceId, PowerState, Presence, Result};
use diskmoor_engine::{Change, Driver, Earlier, Goal, Link, Purpose};
use diskmoor_io::expiring::ExpiringMap;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    admit,
    client::{Client, Request},
    error,
    operation::{Operation, OwnAttaches, POLL_INTERVAL},
    service::Service::{Cinder, Nova},
    view::{self, Server, Stage, Volume},
};

/// Nova and Cinder disagree for under a second in every change. Past this, it is no such moment.
const SETTLE_LIMIT: Duration = Duration::from_secs(5);

/// What a second look makes of a broken link.
enum Remedy {
    /// It was a moment in someone's change.
    ReadAgain,
    /// The usual request will do.
    AskNova,
    /// Cinder has a reservation that Nova knows nothing of, and that gave no host access.
    DropReservation(Volume),
}

#[derive(Debug)]
pub(crate) struct Writer {
    client: Arc<Client>,
    pub(crate) own_attaches: OwnAttaches,
    /// The attaches of ours that got no answer.
    unanswered: ExpiringMap<(InstanceId, DiskId), ()>,
}

impl Writer {
    pub(crate) fn new(client: Arc<Client>) -> Self {
        Self { client, own_attaches: OwnAttaches::default(), unanswered: ExpiringMap::default() }
    }

    pub(crate) async fn write<D: Driver<Instance = Server, Disk = Volume>>(
        &self,
        reads: &D,
        server: &InstanceId,
        change: &Change<D>,
    ) -> Result<Option<Operation>> {
        let Change { disk, goal, link, .. } = change;
        if *link == Link::Broken {
            match Self::remedy(reads, server, disk, goal).await? {
                Remedy::ReadAgain => return Ok(None),
                Remedy::AskNova => {}
                Remedy::DropReservation(volume) => {
                    return self.delete_records(server, &volume).await.map(|()| None);
                }
            }
        }
        let operation = match goal {
            Goal::Attach(_) => self.attach(server, disk).await?,
            Goal::Detach(_) => self.detach(server, disk).await?,
        };
        Ok(Some(operation))
    }

    async fn attach(&self, server: &InstanceId, disk: &DiskId) -> Result<Operation> {
        let path = ["servers", server.as_str(), "os-volume_attachments"];
        let body = json!({ "volumeAttachment": { "volumeId": disk.as_str() } });
        // The request waits its turn on the server, unseen, and hanging up would cancel nothing.
        let limit = self.client.calls().tuning().follow_limit;
        let request = Request::post(Nova, "attach_volume", path, body).timeout(limit);
        let sent =
            self.client.write(&request, |reply| error::change_refusal(reply, server, disk)).await;
        if sent.as_ref().is_err_and(|error| error.may_have_happened()) {
            self.unanswered.put((server.clone(), disk.clone()), (), limit);
        }
        Ok(Operation::attach(server, disk, &sent?, &self.own_attaches))
    }

    async fn detach(&self, server: &InstanceId, disk: &DiskId) -> Result<Operation> {
        let path = ["servers", server.as_str(), "os-volume_attachments", disk.as_str()];
        let request = Request::delete(Nova, "detach_volume", path);
        let reply =
            self.client.write(&request, |reply| error::change_refusal(reply, server, disk)).await?;
        Ok(Operation::detach(server, disk, &reply))
    }

    /// Deletes `volume`'s records that name `server`, and no others.
    pub(crate) async fn delete_records(&self, server: &InstanceId, volume: &Volume) -> Result<()> {
        for record in volume.holds_of(server).filter_map(|hold| hold.record.as_deref()) {
            tracing::info!(%server, volume = %volume.id, record, "deleting a leftover attachment record");
            self.client.calls().pace(&[Cinder.charge()]).await;
            let request = Request::delete(Cinder, "delete_attachment", ["attachments", record]);
            self.client.write(&request, |reply| error::refusal(Cinder, reply)).await?;
        }
        Ok(())
    }

    async fn remedy(
        reads: &impl Driver<Instance = Server, Disk = Volume>,
        id: &InstanceId,
        disk: &DiskId,
        goal: &Goal,
    ) -> Result<Remedy> {
        let began = Instant::now();
        loop {
            // Cinder first. Nova lists a volume before it reserves it, so a reservation that a
            // later read of Nova does not show belongs to no attach under way.
            let volume = reads.read_disk(disk, Purpose::Change).await?.present();
            let asked = Instant::now();
            let Presence::Present(server) = reads.read_instance(id, Purpose::Change).await? else {
                return Ok(Remedy::ReadAgain);
            };
            // This read replaces the engine's power reading, so it must meet the same conditions.
            let is_stopped = server.power == PowerState::Stopped && asked.elapsed() < SETTLE_LIMIT;
            if matches!(goal, Goal::Detach(options) if options.only_if_stopped) && !is_stopped {
                return Ok(Remedy::ReadAgain);
            }
            let busy = admit::admit(&server, None, goal.is_attach()).is_err();
            if busy || view::link(&server, disk, volume.as_ref())? != Link::Broken {
                return Ok(Remedy::ReadAgain);
            }
            let listed = server.lists(disk)?;
            match volume {
                Some(volume)
                    if !listed && volume.holds_of(id).all(|hold| hold.stage == Stage::Reserved) =>
                {
                    // Cinder lets a server reserve a volume twice.
                    return Ok(if goal.is_attach() {
                        Remedy::AskNova
                    } else {
                        Remedy::DropReservation(volume)
                    });
                }
                Some(_) if listed && server.is_offloaded() && !goal.is_attach() => {
                    return Ok(Remedy::AskNova);
                }
                _ if began.elapsed() < SETTLE_LIMIT => sleep(POLL_INTERVAL).await,
                _ => return Err(view::disagreement(&server, disk, volume.as_ref())),
            }
        }
    }

    /// An attach whose answer was lost, say to a load balancer's time-out, may still be queued
    /// behind another volume, a reboot or a stop. It shows nowhere, so "not attached" holds only
    /// once the server has nothing under way.
    pub(crate) async fn unanswered_attach(
        &self,
        reads: &impl Driver<Instance = Server>,
        server: &InstanceId,
        disks: &[DiskId],
    ) -> Result<Earlier> {
        let mut attaches: Vec<_> = disks.iter().map(|it| (server.clone(), it.clone())).collect();
        attaches.retain(|attach| self.unanswered.get(attach).is_some());
        if attaches.is_empty() {
            return Ok(Earlier::None);
        }
        // Twice, since there is a gap between the end of one operation and the start of the next.
        for pause in [Duration::ZERO, POLL_INTERVAL] {
            sleep(pause).await;
            if let Presence::Present(read) = reads.read_instance(server, Purpose::Disks).await?
                && (read.task.is_some()
                    || read.disks()?.values().any(|disk| disk.state != AttachState::Attached))
            {
                return Ok(Earlier::Running);
            }
        }
        attaches.iter().for_each(|attach| self.unanswered.forget(attach));
        Ok(Earlier::Ended)
    }
}
