//! A driver that logs what the engine asks of it. Every request takes 10 ms.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use diskmoor_core::*;
use diskmoor_engine::*;
use tokio::time::sleep;

static WRITES: Quota = Quota { name: "writes", burst: 1.0, per_second: 0.1 };

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) attached: BTreeSet<(InstanceId, DiskId)>,
    pub(crate) stopped: BTreeSet<InstanceId>,
    pub(crate) log: Vec<String>,
    pub(crate) list_error: Option<ErrorKind>,
    /// What the next sends fail with.
    pub(crate) send_errors: Vec<Error>,
    /// The next send only prepares for its changes, as adding a controller does.
    pub(crate) needs_preparing: bool,
    pub(crate) tokens: Vec<u128>,
}

#[derive(Debug)]
pub(crate) struct Cloud {
    calls: Calls,
    state: Mutex<State>,
}

pub(crate) fn engine(tuning: Tuning) -> Engine<Cloud> {
    Engine::new(Cloud { calls: Calls::seeded("test", tuning, 1).unwrap(), state: Mutex::default() })
}

pub(crate) fn unpaced() -> Engine<Cloud> {
    engine(Tuning::default().pacing(false))
}

impl Cloud {
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn logged(&self, prefix: &str) -> Vec<String> {
        self.state().log.iter().filter(|line| line.starts_with(prefix)).cloned().collect()
    }

    /// The answer is the state on arrival, and takes the 10 ms to come back.
    async fn answer<T>(&self, line: String, answer: T) -> T {
        self.state().log.push(line);
        sleep(Duration::from_millis(10)).await;
        answer
    }

    fn status(&self, id: &InstanceId) -> Presence<InstanceStatus> {
        if id.as_str().starts_with("gone") {
            return Presence::Gone;
        }
        let state = self.state();
        let power =
            if state.stopped.contains(id) { PowerState::Stopped } else { PowerState::Running };
        let mut status = InstanceStatus::new(id.clone(), power, "");
        for (_, disk) in state.attached.iter().filter(|(instance, _)| instance == id) {
            status.disks.insert(disk.clone(), AttachedDisk::new(AttachState::Attached));
        }
        Presence::Present(status)
    }
}

#[async_trait]
impl Driver for Cloud {
    type Instance = InstanceStatus;
    type Disk = DiskStatus;
    type Operation = ();
    type PowerOperation = ();

    fn profile(&self) -> Profile {
        Profile {
            changes_per_write: 64,
            stale_window: Duration::from_secs(4),
            ..Profile::new(Capabilities::default())
        }
    }

    fn calls(&self) -> &Calls {
        &self.calls
    }

    async fn scope(&self) -> Result<Scope> {
        Ok(Scope::default())
    }

    fn check_disk_id(&self, _: &DiskId) -> Result<()> {
        Ok(())
    }

    async fn resolve_instance(&self, id: &InstanceId) -> Result<InstanceId> {
        Ok(id.clone())
    }

    async fn resolve_disk(&self, id: &DiskId, _: Option<&InstanceId>) -> Result<DiskId> {
        Ok(id.clone())
    }

    async fn read_instance(&self, id: &InstanceId, _: Purpose) -> Result<Presence<InstanceStatus>> {
        self.calls.read("get", &[], || self.answer(format!("get {id}"), Ok(self.status(id)))).await
    }

    async fn list_instances(
        &self,
        ids: &[InstanceId],
        _: Purpose,
    ) -> Result<BTreeMap<InstanceId, Presence<InstanceStatus>>> {
        let listed = ids.iter().filter(|id| !matches!(id.as_str(), "new" | "gone"));
        let found = listed.map(|id| (id.clone(), self.status(id))).collect();
        let answer =
            self.state().list_error.map_or(Ok(found), |kind| Err(Error::new(kind, "list")));
        self.answer(format!("list {}", ids.len()), answer).await
    }

    async fn read_disk(&self, id: &DiskId, _: Purpose) -> Result<Presence<DiskStatus>> {
        Ok(Presence::Present(DiskStatus::new(id.clone(), "")))
    }

    fn power(&self, instance: &InstanceStatus) -> PowerState {
        instance.power
    }

    fn instance_status(&self, instance: &InstanceStatus) -> Result<InstanceStatus> {
        Ok(instance.clone())
    }

    fn disk_status(&self, disk: &DiskStatus) -> DiskStatus {
        disk.clone()
    }

    fn link(
        &self,
        on: &InstanceStatus,
        disk: &DiskId,
        _: DiskRead<'_, DiskStatus>,
    ) -> Result<Link> {
        assert_ne!(disk.as_str(), "panic");
        let attached = on.disks.contains_key(disk);
        Ok(if attached { Link::Attached(Attachment::default()) } else { Link::Detached })
    }

    fn write_charges(&self, _: &InstanceStatus, _: &[Change<Self>]) -> Vec<Charge> {
        vec![WRITES.charge()]
    }

    async fn send(&self, on: &InstanceStatus, changes: &mut [Change<Self>]) -> Result<Option<()>> {
        let answer = {
            let mut state = self.state();
            state.tokens.push(changes[0].token);
            if let Some(error) = state.send_errors.pop() {
                Err(error)
            } else if std::mem::take(&mut state.needs_preparing) {
                Ok(Some(()))
            } else if changes.iter().any(|change| change.disk.as_str() == "bad") {
                Err(Error::new(ErrorKind::InvalidInput, "one of the disks is bad"))
            } else {
                for change in &*changes {
                    let pair = (on.id.clone(), change.disk.clone());
                    match change.goal {
                        Goal::Attach(_) => state.attached.insert(pair),
                        Goal::Detach(_) => state.attached.remove(&pair),
                    };
                }
                Ok(Some(()))
            }
        };
        self.calls
            .write("write", &[], self.answer(format!("write {}", changes.len()), answer))
            .await
    }

    async fn poll(&self, (): &mut (), _: &dyn SharedReads<Self>) -> Result<Progress> {
        Ok(Progress::Ended)
    }

    async fn send_power(&self, _: &InstanceStatus, _: PowerGoal, _: u128) -> Result<Option<()>> {
        unreachable!("the tests of power use the model's driver")
    }
}

pub(crate) async fn attach(
    engine: &Engine<Cloud>,
    instance: &str,
    disk: &str,
) -> Result<Attachment> {
    engine.attach(&instance.into(), &disk.into(), &AttachOptions::default()).await
}
