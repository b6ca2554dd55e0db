//! OpenStack as the engine drives it.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use async_trait::async_trait;
use diskmoor_core::{
    Capabilities, DiskId, DiskStatus, InstanceId, InstanceStatus, PowerState, Presence, Result,
    Scope,
};
use diskmoor_engine::{
    Calls, Change, Charge, DiskMatches, DiskRead, Driver, Earlier, Goal, InstanceMatches, Intent,
    Link, Polling, PowerGoal, Profile, Progress, Purpose, Schedule, SharedReads,
};

use crate::{
    admit,
    client::Client,
    error::invalid,
    id,
    inventory::Inventory,
    listing,
    operation::{Operation, POLL_INTERVAL},
    power,
    service::Service,
    view::{self, Server, Volume},
    write::Writer,
};

#[derive(Debug)]
pub(crate) struct OpenStackDriver {
    client: Arc<Client>,
    inventory: Inventory,
    /// Whether Nova attaches a volume from another zone.
    crosses_zones: bool,
    writer: Writer,
}

impl OpenStackDriver {
    pub(crate) fn new(client: Client, crosses_zones: bool) -> Self {
        let client = Arc::new(client);
        Self {
            inventory: Inventory::new(Arc::clone(&client)),
            writer: Writer::new(Arc::clone(&client)),
            client,
            crosses_zones,
        }
    }

    /// Whether `volume` still needs its records read. While we follow an attach we know who is
    /// behind it, which halves the cost of each poll.
    fn needs_records(&self, volume: &mut Volume, purpose: Purpose) -> bool {
        volume.may_hide_holders()
            && !(purpose == Purpose::Change && self.writer.own_attaches.explain(volume))
    }
}

#[async_trait]
impl Driver for OpenStackDriver {
    type Instance = Server;
    type Disk = Volume;
    type Operation = Operation;
    type PowerOperation = Infallible;

    fn profile(&self) -> Profile {
        let mut capabilities = Capabilities::default();
        capabilities.shared = true;
        capabilities.power_control = true;
        capabilities.listing = true;
        Profile {
            operation_polls: Schedule::every(POLL_INTERVAL),
            polling: Polling::Shared,
            busy_read_spacing: POLL_INTERVAL,
            clears_leftovers: true,
            // One write a server is all that Nova works on, and a queued attach shows nowhere.
            ..Profile::new(capabilities)
        }
    }

    fn calls(&self) -> &Calls {
        self.client.calls()
    }

    async fn scope(&self) -> Result<Scope> {
        self.client.scope().await
    }

    fn check_disk_id(&self, disk: &DiskId) -> Result<()> {
        id::volume(disk).map(drop)
    }

    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        let server = id::server(instance)?;
        let Some(named) = server.region else { return Ok(server.id) };
        let ours = match self.client.configured_region() {
            Some(region) => Some(region.to_owned()),
            None => self.client.scope().await?.region,
        };
        match ours {
            Some(ours) if ours.eq_ignore_ascii_case(named) => Ok(server.id),
            Some(ours) => Err(invalid(format!(
                "{instance} is in region {named:?}, and this provider sees {}",
                diskmoor_io::text::first_word(&ours)
            ))
            .outside_scope()),
            None => Err(invalid(format!(
                "{instance} is in region {named:?}, and no region is configured"
            ))
            .with_setup_fault(true)),
        }
    }

    async fn resolve_disk(&self, disk: &DiskId, _: Option<&InstanceId>) -> Result<DiskId> {
        id::volume(disk)
    }

    async fn read_instance(
        &self,
        instance: &InstanceId,
        purpose: Purpose,
    ) -> Result<Presence<Server>> {
        let mut read = self.inventory.server(instance).await?;
        if let (Presence::Present(server), Purpose::Disks) = (&mut read, purpose)
            && let Err(error) = self.inventory.add_disk_states(server).await
        {
            // One of those reads fails if the server has been deleted meanwhile.
            let gone = !error.is_retryable()
                && self.inventory.server(instance).await.is_ok_and(|again| again.is_gone());
            return if gone { Ok(Presence::Gone) } else { Err(error) };
        }
        Ok(read)
    }

    async fn list_instances(
        &self,
        instances: &[InstanceId],
        purpose: Purpose,
    ) -> Result<BTreeMap<InstanceId, Presence<Server>>> {
        let mut servers = self.inventory.servers(instances).await?;
        if purpose == Purpose::Disks && !self.inventory.add_all_disk_states(&mut servers).await? {
            servers.clear();
        }
        Ok(servers
            .into_iter()
            .map(|server| (server.id.clone(), Presence::Present(server)))
            .collect())
    }

    async fn read_disk(&self, disk: &DiskId, purpose: Purpose) -> Result<Presence<Volume>> {
        let mut read = self.inventory.volume(disk).await?;
        if let Presence::Present(volume) = &mut read
            && self.needs_records(volume, purpose)
        {
            self.inventory.add_hidden_holders(volume).await?;
        }
        Ok(read)
    }

    async fn list_disks(
        &self,
        disks: &[DiskId],
        purpose: Purpose,
    ) -> Result<BTreeMap<DiskId, Presence<Volume>>> {
        let (mut whole, mut partial) = (Vec::new(), Vec::new());
        for mut volume in self.inventory.volumes(disks).await? {
            if self.needs_records(&mut volume, purpose) { &mut partial } else { &mut whole }
                .push(volume);
        }
        if self.inventory.add_all_hidden_holders(&mut partial).await? {
            whole.append(&mut partial);
        }
        Ok(whole.into_iter().map(|volume| (volume.id.clone(), Presence::Present(volume))).collect())
    }

    async fn all_instances(&self, matches: &mut InstanceMatches) -> Result<()> {
        listing::instances(&self.inventory, matches).await
    }

    async fn all_disks(&self, matches: &mut DiskMatches) -> Result<()> {
        listing::disks(&self.inventory, matches).await
    }

    fn power(&self, server: &Server) -> PowerState {
        server.power
    }

    fn instance_status(&self, server: &Server) -> Result<InstanceStatus> {
        server.to_status()
    }

    fn disk_status(&self, volume: &Volume) -> DiskStatus {
        volume.to_status()
    }

    fn link(&self, server: &Server, disk: &DiskId, read: DiskRead<'_, Volume>) -> Result<Link> {
        match read {
            DiskRead::NotRead => server.disks().map(|_| Link::NeedsDisk),
            DiskRead::Gone => view::link(server, disk, None),
            DiskRead::Present(volume) => view::link(server, disk, Some(volume)),
        }
    }

    fn admit(&self, server: &Server, change: &Change<Self>) -> Result<()> {
        let (volume, attach) = (change.read.as_deref(), change.goal.is_attach());
        if let Some(volume) = volume.filter(|_| attach && !self.crosses_zones) {
            admit::admit_zone(server, volume)?;
        }
        if let (Some(volume), Goal::Attach(options)) = (volume, &change.goal)
            && !options.shared
        {
            admit::admit_alone(volume)?;
        }
        admit::admit(server, volume, attach)
    }

    async fn earlier_work(&self, server: &Server, intent: Intent) -> Result<Earlier> {
        self.writer.unanswered_attach(self, &server.id, &intent.concludes).await
    }

    fn write_charges(&self, _: &Server, _: &[Change<Self>]) -> Vec<Charge> {
        vec![Service::Nova.charge()]
    }

    async fn send(
        &self,
        server: &Server,
        changes: &mut [Change<Self>],
    ) -> Result<Option<Operation>> {
        match changes.first() {
            Some(change) => self.writer.write(self, &server.id, change).await,
            None => Ok(None),
        }
    }

    async fn poll(
        &self,
        operation: &mut Operation,
        reads: &dyn SharedReads<Self>,
    ) -> Result<Progress> {
        operation.poll(reads, &self.client).await
    }

    async fn admit_power(&self, server: &Server, goal: PowerGoal) -> Result<()> {
        power::admit(server, goal)
    }

    fn power_charges(&self, _: &Server, _: PowerGoal) -> Vec<Charge> {
        vec![Service::Nova.charge()]
    }

    async fn send_power(
        &self,
        server: &Server,
        goal: PowerGoal,
        _: u128,
    ) -> Result<Option<Infallible>> {
        power::send(&self.client, &server.id, goal).await.map(|()| None)
    }

    async fn clear_leftover(&self, instance: &InstanceId, volume: &Volume) -> Result<()> {
        // Cinder's own guard asks Nova with our token, so it would not protect such a server.
        if self.inventory.is_stranger(instance).await? {
            return Err(view::held_by_stranger(instance, volume));
        }
        self.writer.delete_records(instance, volume).await
    }
}
