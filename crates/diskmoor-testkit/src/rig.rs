//! The contract's rig, over the simulator.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use diskmoor_contract::{Condition, Fault, Quirk, Record, Rig, Setup, Step, Traffic, fail, skip};
use diskmoor_core::{
    AttachState, DiskId, InstanceId, Network, PowerState, Presence, Tuning, VolumeProvider,
};
use diskmoor_sim::Simulator;
use diskmoor_sim::unstable::{
    Auth, Change, Deletion, DiskSpec, Fate, Hold, InstanceSpec, Phase, Power, Request, Stage,
};

use crate::{Adapter, Client, Feature, InProcess, faults, in_process::is_paused};

/// A simulator of its own for one test.
#[derive(Debug)]
pub struct SimRig<A> {
    pub(crate) adapter: A,
    sim: Simulator,
    /// Further ports of the same cloud, kept open for the providers that use them.
    twins: Mutex<Vec<Simulator>>,
    /// Whether the clock is paused, so that providers must not use sockets.
    is_in_process: AtomicBool,
    is_over_tls: bool,
    /// An empty cloud that the providers have as a further scope.
    other_scope: Option<Simulator>,
}

impl<A: Adapter> SimRig<A> {
    /// Starts an empty simulator. Providers reach it in process under [`paused`](crate::paused),
    /// and otherwise over plain HTTP.
    pub async fn start(adapter: A) -> Step<Self> {
        let sim = Simulator::builder(adapter.cloud()).start().await?;
        sim.with(|stage| adapter.prepare(stage));
        let is_in_process = AtomicBool::new(is_paused());
        Ok(Self {
            adapter,
            sim,
            twins: Mutex::default(),
            is_in_process,
            is_over_tls: false,
            other_scope: None,
        })
    }

    /// Starts an empty simulator on a paused clock, for one case of the contract.
    pub async fn in_process(adapter: A) -> Step<Self> {
        crate::paused(Self::start(adapter)).await
    }

    /// Starts an empty simulator that providers reach over TCP and TLS, on the real clock.
    pub async fn over_tls(adapter: A) -> Step<Self> {
        Ok(Self { is_over_tls: true, ..Self::start(adapter).await? })
    }

    /// Like [`in_process`](Self::in_process), for providers over two scopes of the same cloud. The
    /// first stays empty, so every ID has to be found in the second.
    pub async fn in_two_scopes(adapter: A) -> Step<Self> {
        let rig = Self::in_process(adapter).await?;
        let other = Simulator::builder(rig.adapter.cloud()).start().await?;
        other.with(|stage| rig.adapter.prepare(stage));
        Ok(Self { other_scope: Some(other), ..rig })
    }

    async fn build(&self, client: Client) -> Step<Arc<dyn VolumeProvider>> {
        let main = self.adapter.provider(client.clone()).await?;
        let Some(sim) = self.other_scope.clone() else { return Ok(main) };
        let (endpoint, transport) = (sim.endpoint().to_owned(), Some(InProcess::new(sim.clone())));
        let other = Client { sim, endpoint, transport, network: Network::default(), ..client };
        let members = [("empty", self.adapter.provider(other).await?), ("main", main)];
        Ok(Arc::new(diskmoor::Scopes::new(members)?))
    }

    /// The simulator.
    pub fn sim(&self) -> &Simulator {
        &self.sim
    }

    /// Runs `action` with the simulator locked.
    pub fn with<T>(&self, action: impl FnOnce(&mut Stage) -> T) -> T {
        self.sim.with(action)
    }

    /// What an ordinary provider is built from, for a test that builds its own.
    pub fn client(&self, tuning: Tuning) -> Client {
        let is_in_process = self.is_in_process.load(Ordering::Relaxed);
        Client {
            sim: self.sim.clone(),
            endpoint: self.sim.endpoint().to_owned(),
            tuning,
            network: Network::default(),
            transport: is_in_process.then(|| InProcess::new(self.sim.clone())),
            wrong_credentials: false,
            wrong_scope: false,
        }
    }

    /// The same, over TLS, without trust in the simulator's authority.
    pub fn tls_client(&self, tuning: Tuning) -> Step<Client> {
        self.use_sockets();
        let sim = self.sim.twin(true)?;
        self.twins.lock().unwrap_or_else(PoisonError::into_inner).push(sim.clone());
        Ok(Client { endpoint: sim.endpoint().to_owned(), sim, ..self.client(tuning) })
    }

    fn trusted_tls_client(&self, tuning: Tuning) -> Step<Client> {
        let client = self.tls_client(tuning)?;
        let network = Network::default().extra_ca(client.sim.ca_pem().unwrap_or_default());
        Ok(Client { network, ..client })
    }

    /// Goes on with the real clock, since a paused one would skip ahead while a socket is waited for.
    fn use_sockets(&self) {
        if self.is_in_process.swap(false, Ordering::Relaxed) {
            tokio::time::resume();
        }
    }

    fn need(&self, feature: Feature) -> Step {
        self.adapter.lacks(feature).map_or(Ok(()), skip)
    }

    fn add_disk(&self, spec: &DiskSpec) -> DiskId {
        self.with(|stage| stage.add_disk(spec)).into()
    }

    /// Runs a deletion of the rig's own, which must not count as a provider's.
    fn delete(&self, deletion: impl FnOnce(&mut Stage)) {
        self.with(|stage| {
            let by_providers = stage.world.record.deleted.clone();
            deletion(stage);
            stage.world.record.deleted = by_providers;
        });
    }
}

#[async_trait]
impl<A: Adapter> Rig for SimRig<A> {
    async fn provider(&self, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        let client =
            if self.is_over_tls { self.trusted_tls_client(tuning)? } else { self.client(tuning) };
        self.build(client).await
    }

    async fn provider_with(&self, setup: Setup, tuning: Tuning) -> Step<Arc<dyn VolumeProvider>> {
        self.need(Feature::Setup(setup))?;
        let client = match setup {
            Setup::WrongCredentials => Client { wrong_credentials: true, ..self.client(tuning) },
            Setup::WrongScope => Client { wrong_scope: true, ..self.client(tuning) },
            Setup::UntrustedTls => self.tls_client(tuning)?,
            Setup::TrustedTls => self.trusted_tls_client(tuning)?,
            Setup::UnverifiedTls => {
                let network = Network::default().insecure_skip_verify(true);
                Client { network, ..self.tls_client(tuning)? }
            }
            Setup::TlsToPlainPort => {
                self.use_sockets();
                let endpoint = self.sim.endpoint().replace("http:", "https:");
                Client { endpoint, ..self.client(tuning) }
            }
            _ => return fail(format_args!("the simulator's rig does not know {setup:?}")),
        };
        self.build(client).await
    }

    async fn create_instance(&self) -> Step<InstanceId> {
        Ok(self.with(|stage| stage.add_instance(&self.adapter.instance_spec())).into())
    }

    async fn create_disk(&self) -> Step<DiskId> {
        Ok(self.add_disk(&self.adapter.disk_spec()))
    }

    async fn create_shared_disk(&self) -> Step<DiskId> {
        self.need(Feature::SharedDisks)?;
        Ok(self.add_disk(&DiskSpec { shareable: true, ..self.adapter.disk_spec() }))
    }

    async fn create_distant_disk(&self) -> Step<DiskId> {
        self.need(Feature::Zones)?;
        Ok(self.add_disk(&DiskSpec { zone: 1, ..self.adapter.disk_spec() }))
    }

    async fn create_distant_instance(&self) -> Step<InstanceId> {
        self.need(Feature::Zones)?;
        let spec = InstanceSpec { zone: 1, ..self.adapter.instance_spec() };
        Ok(self.with(|stage| stage.add_instance(&spec)).into())
    }

    async fn create_instance_with_boot_disk(&self) -> Step<(InstanceId, DiskId)> {
        let instance = self.create_instance().await?;
        let boot = self.with(|stage| {
            let links = &stage.world.instance(instance.as_str())?.links;
            links.iter().find(|link| link.boot).map(|link| DiskId::new(&link.disk))
        });
        boot.map_or_else(|| fail("the front made no boot disk"), |boot| Ok((instance, boot)))
    }

    async fn create_full_instance(&self) -> Step<InstanceId> {
        let instance = self.create_instance().await?;
        self.with(|stage| self.adapter.fill(stage, instance.as_str()));
        Ok(instance)
    }

    async fn holders(&self, disk: &DiskId) -> Step<BTreeMap<InstanceId, AttachState>> {
        Ok(self.with(|Stage { world, .. }| {
            let links = world.disk(disk.as_str()).into_iter().flat_map(|disk| &disk.links);
            let mut holders: BTreeMap<_, _> =
                links.map(|link| (InstanceId::new(&link.instance), state_of(link.phase))).collect();
            // An attach that is still queued has no link yet.
            for change in world.unfinished().flat_map(|operation| &operation.changes) {
                if let Change::Attach(link) = change
                    && link.disk == disk.as_str()
                {
                    holders
                        .entry(InstanceId::new(&link.instance))
                        .or_insert(AttachState::Attaching);
                }
            }
            holders
        }))
    }

    async fn record(&self, instance: &InstanceId, disk: &DiskId) -> Step<Record> {
        self.with(|Stage { world, .. }| {
            let Some(link) = world.link(instance.as_str(), disk.as_str()) else {
                return fail(format_args!("{instance} does not hold {disk}"));
            };
            let mut record = Record::default();
            record.slot = Some(link.slot.clone());
            record.device_path = self.adapter.device_path(world, link);
            record.read_only = Some(link.read_only);
            record.deleted_with_instance = Some(link.delete_with_instance);
            Ok(record)
        })
    }

    async fn set_condition(&self, instance: &InstanceId, condition: Condition) -> Step {
        self.need(Feature::Condition(condition))?;
        self.with(|s| self.adapter.set_condition(&mut s.world, instance.as_str(), condition));
        Ok(())
    }

    async fn delete_instance(&self, instance: &InstanceId) -> Step {
        let deletion = self.adapter.deletion();
        self.delete(|stage| stage.world.delete_instance(instance.as_str(), deletion));
        Ok(())
    }

    async fn delete_instance_leaving_records(&self, instance: &InstanceId) -> Step {
        self.need(Feature::LeftoverRecords)?;
        self.delete(|stage| stage.world.delete_instance(instance.as_str(), Deletion::Leftover));
        Ok(())
    }

    async fn restore_instance(&self, instance: &InstanceId) -> Step {
        self.need(Feature::SameIdAgain)?;
        if self.with(|stage| stage.restore_instance(instance.as_str())) {
            Ok(())
        } else {
            fail(format_args!("{instance} was never deleted"))
        }
    }

    async fn delete_disk(&self, disk: &DiskId) -> Step {
        self.delete(|stage| stage.world.delete_disk(disk.as_str()));
        Ok(())
    }

    async fn attach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Step {
        self.with(|stage| stage.attach_now(instance.as_str(), disk.as_str()));
        Ok(())
    }

    async fn detach_directly(&self, instance: &InstanceId, disk: &DiskId) -> Step {
        self.with(|stage| stage.world.remove_link(instance.as_str(), disk.as_str()));
        Ok(())
    }

    async fn instance_spellings(&self, instance: &InstanceId) -> Step<Vec<InstanceId>> {
        Ok(ids(self.with(|s| self.adapter.instance_spellings(&s.world, instance.as_str()))))
    }

    async fn disk_spellings(&self, disk: &DiskId) -> Step<Vec<DiskId>> {
        Ok(ids(self.with(|stage| self.adapter.disk_spellings(&stage.world, disk.as_str()))))
    }

    fn malformed_instances(&self) -> Vec<InstanceId> {
        ids(self.adapter.malformed_instances())
    }

    fn malformed_disks(&self) -> Vec<DiskId> {
        ids(self.adapter.malformed_disks())
    }

    async fn foreign_instances(&self) -> Step<Vec<InstanceId>> {
        self.need(Feature::ForeignIds)?;
        Ok(ids(self.adapter.foreign_instances()))
    }

    async fn inject(&self, fault: Fault) -> Step {
        self.need(Feature::Fault(fault))?;
        self.with(|stage| faults::inject(stage, fault))
    }

    async fn allow_listing(&self) -> Step {
        Ok(())
    }

    async fn tag_instance(&self, instance: &InstanceId, key: &str, value: &str) -> Step {
        self.with(|stage| {
            stage.world.edit_instance(instance.as_str(), |it| it.attrs.tag(key, value))
        });
        Ok(())
    }

    async fn tag_disk(&self, disk: &DiskId, key: &str, value: &str) -> Step {
        self.need(Feature::DiskTags)?;
        self.with(|stage| stage.world.edit_disk(disk.as_str(), |it| it.attrs.tag(key, value)));
        Ok(())
    }

    async fn allow_power_changes(&self) -> Step {
        Ok(())
    }

    async fn power(&self, instance: &InstanceId) -> Step<Presence<PowerState>> {
        Ok(match self.sim.power(instance.as_str()) {
            Ok(Power::Running) => Presence::Present(PowerState::Running),
            Ok(Power::Stopped) => Presence::Present(PowerState::Stopped),
            Ok(_) => Presence::Present(PowerState::Unknown),
            Err(_) => Presence::Gone,
        })
    }

    async fn add_quirk(&self, instance: &InstanceId, quirk: Quirk) -> Step {
        self.need(Feature::Quirk(quirk))?;
        let id = instance.as_str();
        match (quirk, self.adapter.quirk_attribute(quirk)) {
            (Quirk::HungGuest, _) => self.sim.hang_guest(id)?,
            (Quirk::LostHost, _) => self.sim.set_power(id, Power::HostLost)?,
            (_, Some((key, value))) => {
                self.with(|s| s.world.edit_instance(id, |it| it.attrs.set(key, value)))
            }
            (_, None) => return fail(format_args!("the adapter does not know {quirk:?}")),
        }
        Ok(())
    }

    async fn replace_machine(&self, instance: &InstanceId) -> Step {
        self.need(Feature::StopsByName)?;
        self.with(|stage| stage.world.replace_machine(instance.as_str()));
        Ok(())
    }

    async fn allow_hangs(&self) -> Step {
        Ok(())
    }

    async fn stall_instance(&self, instance: &InstanceId) -> Step {
        self.with(|stage| stage.stall_instance(instance.as_str()));
        Ok(())
    }

    async fn stall_zone_of(&self, instance: &InstanceId) -> Step {
        self.with(|stage| {
            let Some(found) = stage.world.instance(instance.as_str()) else {
                return fail(format_args!("{instance} does not exist"));
            };
            stage.stall_zone(&found.zone.clone());
            Ok(())
        })
    }

    async fn hang_next_operation(&self, disk: &DiskId) -> Step {
        self.with(|stage| stage.world.plan_fate(Some(disk.as_str()), Fate::Hang));
        Ok(())
    }

    async fn clear_faults(&self) -> Step {
        self.with(faults::clear);
        Ok(())
    }

    async fn hold_operations(&self) -> Step {
        self.with(|stage| stage.world.hold(Hold::BeforeFinish));
        Ok(())
    }

    async fn release_operations(&self) -> Step {
        self.with(|stage| stage.world.release());
        Ok(())
    }

    async fn traffic(&self) -> Step<Traffic> {
        Ok(self.with(|Stage { world, log, .. }| {
            let record = &world.record;
            let mut traffic = Traffic::default();
            traffic.requests = log.counts.total();
            traffic.writes = log.counts.writes;
            traffic.forced = record.forced.len() as u64;
            traffic.destructive = (record.deleted.len() + record.marked_for_deletion.len()) as u64;
            traffic.leaks = log.strays.iter().filter(|stray| carries_secret(stray)).count() as u64;
            traffic
        }))
    }

    async fn request_ids(&self) -> Step<Vec<String>> {
        self.need(Feature::RequestIds)?;
        Ok(self.with(|stage| {
            let responses = stage.log.requests.iter().filter_map(|logged| logged.response.as_ref());
            responses.flat_map(|response| self.adapter.request_ids(response)).collect()
        }))
    }

    async fn secrets(&self) -> Step<Vec<String>> {
        let mut secrets = self.with(|stage| self.adapter.other_secrets(&stage.world));
        secrets.push(Auth::MARKER.to_owned());
        Ok(secrets)
    }
}

fn ids<T, Id: From<T>>(texts: Vec<T>) -> Vec<Id> {
    texts.into_iter().map(Id::from).collect()
}

fn state_of(phase: Phase) -> AttachState {
    match phase {
        Phase::Attaching => AttachState::Attaching,
        Phase::Attached => AttachState::Attached,
        Phase::Detaching => AttachState::Detaching,
    }
}

fn carries_secret(request: &Request) -> bool {
    let values = request.headers.values().filter_map(|value| value.to_str().ok());
    let body = request.text();
    ["authorization", "cookie"].iter().any(|name| request.headers.contains_key(*name))
        || values.chain([&*body, &request.query]).any(|text| text.contains(Auth::MARKER))
}
