//! Everything that happens to the reconciler, chosen by a seed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use diskmoor_contract::{
    Fault,
    memory::{MemoryCloud, MemorySettings},
};
use diskmoor_core::{AttachOptions, AttachState, DiskId, InstanceId, PowerState, VolumeProvider};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use super::{
    agent::{Agent, Machine},
    judge::{Judge, ROUND_TRIP},
    mutant::Mutant,
};
use crate::{Handle, Node, Placement, Policy, Reconciler};

const NODES: usize = 4;
const FAULTS: [Fault; 8] = [
    Fault::Throttle,
    Fault::ThrottleWrites,
    Fault::ThrottleWrites,
    Fault::Outage,
    Fault::Silence,
    Fault::LoseNextReply,
    Fault::FailOperations,
    Fault::StaleReads,
];

/// One run of the reconciler's process.
struct Process {
    provider: Arc<dyn VolumeProvider>,
    handle: Handle,
    task: JoinHandle<()>,
}

pub(super) struct World {
    chance: fastrand::Rng,
    cloud: MemoryCloud,
    policy: Policy,
    mutant: Mutant,
    judge: Arc<Mutex<Judge>>,
    placements: BTreeMap<DiskId, Placement>,
    /// These disks are always placed together.
    group: Vec<DiskId>,
    process: Option<Process>,
}

impl World {
    pub(super) fn new(seed: u64, mutant: Mutant) -> Self {
        let mut chance = fastrand::Rng::with_seed(seed);
        let millis = |chance: &mut fastrand::Rng| Duration::from_millis(chance.u64(300..3000));
        // Where reads lag, only the cloud can stop a second holder, and only the check can mend a
        // record that a new process built from them.
        let stale = chance.bool();
        let settings = MemorySettings::default()
            .seed(seed)
            .attach_time(millis(&mut chance))
            .detach_time(millis(&mut chance))
            .round_trip(ROUND_TRIP)
            .writes_per_instance(if chance.bool() { 1 } else { 8 })
            .stale_window(Duration::from_secs(if stale { 3 } else { 0 }))
            .refuses_second_holder(stale);
        let policy = Policy::default()
            .check_every((stale || chance.bool()).then_some(Duration::from_secs(60)))
            .override_after((chance.u8(..4) == 0).then_some(Duration::from_secs(20)))
            .fence_after(chance.bool().then_some(Duration::from_secs(3)));

        let cloud = MemoryCloud::new(settings);
        let agents: Vec<_> =
            (0..NODES).map(|n| Agent::new(cloud.add_instance(format!("node-{n}")))).collect();
        let exclusive: Vec<_> = (0..4).map(|n| cloud.add_disk(format!("disk-{n}"))).collect();
        let shared = cloud.add_shared_disk("shared");
        cloud.attach_directly(&agents[0].id, &cloud.add_disk("bystander")).unwrap();
        // The shared disk is managed, and starts on a stopped node that is not ours to touch.
        let independent = cloud.add_instance("independent");
        cloud.attach_directly(&independent, &shared).unwrap();
        cloud.set_power(&independent, PowerState::Stopped).unwrap();
        let managed = exclusive.iter().chain([&shared]);
        let placements = managed.map(|disk| (disk.clone(), Placement::nowhere())).collect();
        let group = if seed.is_multiple_of(2) { exclusive[..2].to_vec() } else { Vec::new() };
        let judge = Judge {
            group: group.clone(),
            independent,
            cloud: cloud.clone(),
            agents,
            exclusive,
            shared,
            override_after: policy.override_after,
            unhealthy_since: BTreeMap::new(),
            attached: BTreeSet::new(),
            overridden: BTreeSet::new(),
            healthy_since: BTreeMap::new(),
            fence_after: policy.fence_after,
            removed_since: BTreeMap::new(),
            fenced: BTreeSet::new(),
            is_first_try: false,
            began: Instant::now(),
            log: Vec::new(),
            broken: None,
        };
        let judge = Arc::new(Mutex::new(judge));
        let mut world =
            Self { chance, cloud, policy, mutant, judge, placements, group, process: None };
        world.start_process();
        world
    }

    fn judge(&self) -> MutexGuard<'_, Judge> {
        self.judge.lock().unwrap()
    }

    pub(super) fn log(&self) -> Vec<String> {
        std::mem::take(&mut self.judge().log)
    }

    fn handle(&self) -> &Handle {
        &self.process.as_ref().unwrap().handle
    }

    fn start_process(&mut self) {
        let provider: Arc<dyn VolumeProvider> = Arc::new(self.mutant.provider(&self.cloud));
        let (reconciler, handle) = Reconciler::new(Arc::clone(&provider), self.policy.clone());
        let mut judge = self.judge.lock().unwrap();
        judge.attached.clear();
        handle.set_node(&judge.independent, Node::unhealthy().self_managed(true));
        let Judge { agents, fenced, .. } = &mut *judge;
        for agent in agents {
            agent.sent = None;
            if let Some(record) = agent.record {
                handle.set_node(&agent.id, record.fenced(fenced.contains(&agent.id)));
            }
        }
        for (disk, placement) in &self.placements {
            self.tell(&handle, disk, placement);
        }
        let mut filter = self.mutant.event_filter(handle.clone());
        let judge = Arc::clone(&self.judge);
        let task =
            tokio::spawn(reconciler.run(move |event| judge.lock().unwrap().hear(filter(event))));
        self.process = Some(Process { provider, handle, task });
    }

    fn tell(&self, handle: &Handle, disk: &DiskId, placement: &Placement) {
        let placement = self.mutant.placement(placement);
        if self.group.contains(disk) && self.mutant != Mutant::IgnoresGroups {
            handle.want_group(self.group.clone(), placement);
        } else {
            handle.want(disk, placement);
        }
    }

    async fn crash(&mut self) {
        self.judge().note("the reconciler crashes and starts again");
        let process = self.process.take().unwrap();
        process.task.abort();
        process.provider.shutdown(Duration::ZERO).await;
        self.start_process();
    }

    /// Lets time pass, and checks the invariants.
    async fn pass(&mut self, time: Duration) -> Result<(), String> {
        sleep(time).await;
        let mut judge = self.judge();
        judge.check();
        judge.broken.clone().map_or(Ok(()), Err)
    }

    pub(super) async fn random_step(&mut self) -> Result<(), String> {
        let node = self.chance.usize(..NODES);
        match self.chance.u8(..100) {
            0..18 => self.place_at_random(),
            18..50 => {
                let unmounts = self.chance.bool();
                self.run_agent(node, unmounts);
            }
            50..58 => self.power_off(node),
            58..70 => self.power_on(node),
            70..72 => self.set_machine(node, Machine::Suspended),
            72 => self.set_machine(node, Machine::Gone),
            73..76 => self.hang_or_recover(node),
            76..83 => self.judge_health(node),
            83 => self.set_record(node, None),
            84..91 => {
                let fault = FAULTS[self.chance.usize(..FAULTS.len())];
                // Stale reads are refused by a cloud that has none.
                if self.cloud.inject(fault).is_ok() {
                    self.judge().note(format_args!("fault: {fault:?}"));
                }
            }
            91..96 => {
                self.judge().note("the faults end");
                self.cloud.clear_faults();
            }
            96..98 if self.policy.check_every.is_some() => self.detach_behind_its_back(node),
            _ => self.crash().await,
        }
        let longest = [20, 300, 2000, 8000][self.chance.usize(..4)];
        let pause = Duration::from_millis(self.chance.u64(1..longest));
        self.pass(pause).await
    }

    fn place_at_random(&mut self) {
        let disk = self.chance.choice(self.placements.keys()).unwrap().clone();
        let mut nodes: Vec<_> = self.judge().agents.iter().map(|agent| agent.id.clone()).collect();
        nodes.push(self.judge().independent.clone());
        self.chance.shuffle(&mut nodes);
        nodes.truncate([0, 1, 1, 1, 2, 3][self.chance.usize(..6)]);
        self.place(disk, nodes);
    }

    fn place(&mut self, disk: DiskId, nodes: Vec<InstanceId>) {
        self.judge().note(format_args!("want {disk} on {nodes:?}"));
        let options = AttachOptions::default().shared(disk == self.judge().shared);
        let placement = Placement::on(nodes).options(options);
        for disk in if self.group.contains(&disk) { self.group.clone() } else { vec![disk] } {
            self.tell(self.handle(), &disk, &placement);
            self.placements.insert(disk, placement.clone());
        }
    }

    /// The agent fetches its list, mounts, perhaps unmounts, and reports.
    fn run_agent(&self, node: usize, unmounts: bool) {
        let mut judge = self.judge();
        let agent = &mut judge.agents[node];
        if !agent.is_heard() {
            return;
        }
        agent.received = agent.sent.clone().or(agent.received.take());
        agent.mount(&self.cloud);
        if unmounts {
            agent.unmount_withdrawn();
        }
        let news = agent.received.as_ref().map(|list| (list.revision, agent.mounts.clone()));
        if let Some(list) = &agent.received
            && agent.reported != news
        {
            agent.reported = news;
            self.handle().report(&agent.id, list.revision, agent.mounts.iter().cloned());
            let said = format!("{} reports {:?}", agent.id, agent.mounts);
            judge.note(said);
        }
    }

    /// The control plane may notice at once, or much later.
    fn hang_or_recover(&mut self, node: usize) {
        self.judge().agents[node].silent ^= true;
        if self.chance.bool() {
            self.judge_health(node);
        }
    }

    fn power_off(&mut self, node: usize) {
        self.set_machine(node, Machine::Stopped);
        if self.chance.bool() {
            self.judge_health(node);
        }
    }

    /// It mounts from the list that it had, before it hears from anyone.
    fn power_on(&mut self, node: usize) {
        self.set_machine(node, Machine::Running);
        let agent = &mut self.judge().agents[node];
        if agent.machine == Machine::Running {
            agent.mount(&self.cloud);
        }
    }

    fn set_machine(&mut self, node: usize, machine: Machine) {
        let leaves_records = self.chance.bool();
        let mut judge = self.judge();
        let agent = &mut judge.agents[node];
        let (id, was) = (agent.id.clone(), agent.machine);
        match (was, machine) {
            (Machine::Gone, _) | (Machine::Stopped, Machine::Suspended) => return,
            // One node stays, so that there is somewhere to converge to.
            (_, Machine::Gone) if node == 0 => return,
            (_, Machine::Gone) if leaves_records => self.cloud.delete_instance_leaving_records(&id),
            (_, Machine::Gone) => self.cloud.delete_instance(&id),
            (_, Machine::Running) => self.cloud.set_power(&id, PowerState::Running),
            (_, Machine::Suspended) => self.cloud.set_power(&id, PowerState::Suspended),
            (_, Machine::Stopped) => self.cloud.set_power(&id, PowerState::Stopped),
        }
        .unwrap();
        agent.machine = machine;
        if matches!(machine, Machine::Stopped | Machine::Gone) {
            agent.mounts.clear();
        } else if was == Machine::Stopped {
            agent.started = Instant::now();
        }
        judge.note(format_args!("{id} is {machine:?}"));
    }

    fn judge_health(&self, node: usize) {
        let heard = self.judge().agents[node].is_heard();
        self.set_record(node, Some(if heard { Node::healthy() } else { Node::unhealthy() }));
    }

    fn set_record(&self, node: usize, record: Option<Node>) {
        let mut judge = self.judge();
        judge.agents[node].record = record;
        let id = judge.agents[node].id.clone();
        judge.note(format_args!("the record of {id} is {record:?}"));
        match record {
            Some(record) => self.handle().set_node(&id, record),
            None => self.handle().remove_node(&id),
        }
        if record.is_none_or(|record| record.healthy) {
            judge.fenced.remove(&id);
        }
        match record {
            Some(_) => drop(judge.removed_since.remove(&id)),
            None => drop(judge.removed_since.entry(id.clone()).or_insert_with(Instant::now)),
        }
        if record.is_some_and(|record| record.healthy) {
            judge.unhealthy_since.remove(&id);
            judge.healthy_since.entry(id).or_insert_with(Instant::now);
        } else {
            judge.healthy_since.remove(&id);
            judge.unhealthy_since.entry(id).or_insert_with(Instant::now);
        }
    }

    fn detach_behind_its_back(&mut self, node: usize) {
        let mut judge = self.judge.lock().unwrap();
        let id = judge.agents[node].id.clone();
        let held = self.cloud.disks(&id).into_keys();
        let managed: Vec<_> = held.filter(|disk| self.placements.contains_key(disk)).collect();
        if let Some(disk) = self.chance.choice(managed) {
            judge.note(format_args!("someone detaches {disk} from {id}"));
            judge.agents[node].mounts.remove(&disk);
            self.cloud.detach_directly(&id, &disk);
        }
    }

    /// The faults stop, stopped and deleted machines stay so, and every disk must get where it is
    /// wanted.
    pub(super) async fn converge(&mut self) -> Result<(), String> {
        self.judge().note("calm");
        self.cloud.clear_faults();
        for node in 0..NODES {
            self.judge().agents[node].silent = false;
            if self.judge().agents[node].machine == Machine::Suspended {
                self.power_on(node);
            }
            if self.judge().agents[node].is_heard() {
                self.judge_health(node);
            }
        }
        // A stop that is out ends in this time.
        self.pass(Duration::from_secs(4)).await?;
        let mut alive = BTreeSet::new();
        for node in 0..NODES {
            // A deleted machine frees its disks with or without a record.
            if self.judge().agents[node].machine != Machine::Gone || self.chance.bool() {
                self.judge_health(node);
            } else {
                self.set_record(node, None);
            }
            let agent = &self.judge().agents[node];
            alive.extend(agent.is_heard().then(|| agent.id.clone()));
        }
        for (disk, placement) in self.placements.clone() {
            // Only changes are sent from here on, so that a lost wake-up shows.
            if !placement.nodes.is_subset(&alive) {
                self.place(disk, placement.nodes.intersection(&alive).cloned().collect());
            }
        }
        let mut settled_for = 0;
        for _ in 0..100 {
            (0..NODES).for_each(|node| self.run_agent(node, true));
            self.pass(Duration::from_secs(7)).await?;
            settled_for = if self.unsettled_disk().is_none() { settled_for + 1 } else { 0 };
            if settled_for == 3 {
                return Ok(());
            }
        }
        Err(format!("{:?} never settled where it is wanted", self.unsettled_disk()))
    }

    fn unsettled_disk(&self) -> Option<&DiskId> {
        let judge = self.judge();
        let is_settled = |disk: &DiskId, placement: &Placement| {
            let mut holders = self.cloud.holders(disk);
            holders.remove(&judge.independent);
            let most = if placement.options.shared { usize::MAX } else { 1 };
            let mounted = judge.agents.iter().filter(|agent| agent.mounts.contains(disk));
            let listed = judge.agents.iter().filter(|agent| {
                agent.sent.as_ref().is_some_and(|list| list.disks.contains_key(disk))
            });
            holders.len() == placement.nodes.len().min(most)
                && holders.keys().all(|holder| placement.nodes.contains(holder))
                && holders.values().all(|state| *state == AttachState::Attached)
                && mounted.map(|agent| &agent.id).eq(holders.keys())
                && listed.map(|agent| &agent.id).eq(holders.keys())
        };
        self.placements.iter().find(|(disk, place)| !is_settled(disk, place)).map(|(disk, _)| disk)
    }
}
