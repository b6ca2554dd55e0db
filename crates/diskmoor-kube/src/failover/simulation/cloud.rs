//! The cloud as one account sees it. An attach or a detach is a failure of the test.

use std::{collections::BTreeMap, time::Duration};

use diskmoor_core::{
    AttachOptions, AttachState, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, Error,
    ErrorKind, InstanceId, InstanceStatus, PowerOffOptions, PowerOnOptions, PowerState, Presence,
    Result, Scope, ShutdownReport, VolumeProvider, async_trait,
};
use tokio::time::sleep;

use super::Shared;

/// The account that the cluster's machines are meant to be in.
pub(super) const ACCOUNT: &str = "ours";

#[derive(Debug)]
pub(super) struct Cloud {
    pub(super) world: Shared,
    pub(super) account: &'static str,
}

/// How long a stop or a start takes.
pub(super) const POWER_TIME: u64 = 5;

impl Cloud {
    /// The change goes on if its caller leaves. On a lost host it never ends.
    async fn change_power(
        &self,
        id: &InstanceId,
        during: PowerState,
        end: PowerState,
    ) -> Result<()> {
        let power = || self.world.lock().unwrap().machines[id.as_str()].power;
        if self.world.lock().unwrap().denies_power {
            return Err(Error::new(ErrorKind::Denied, "no"));
        }
        if ![Some(during), Some(end)].contains(&power()) {
            self.world.lock().unwrap().sent_power(id.as_str(), during);
            tokio::spawn(end_change(self.world.clone(), id.to_string(), during, end));
        }
        for _ in 0..300 {
            if power() == Some(end) {
                return Ok(());
            }
            sleep(Duration::from_secs(1)).await;
        }
        Err(Error::new(ErrorKind::Timeout, "not confirmed").with_may_have_happened(true))
    }
}

async fn end_change(world: Shared, name: String, during: PowerState, end: PowerState) {
    sleep(Duration::from_secs(POWER_TIME)).await;
    let mut world = world.lock().unwrap();
    let now = world.second;
    let Some(machine) = world.machines.get_mut(&name).filter(|it| it.power == Some(during)) else {
        return;
    };
    (machine.power, machine.running_since) = (Some(end), now);
    if end == PowerState::Running {
        world.kubelets.get_mut(&name).unwrap().paused = false;
        world.report_boot(&name);
    }
}

#[async_trait]
impl VolumeProvider for Cloud {
    fn name(&self) -> &str {
        "aws"
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.power_control = true;
        capabilities
    }

    async fn scope(&self) -> Result<Scope> {
        let mut scope = Scope::default();
        scope.account = Some(self.account.to_owned());
        Ok(scope)
    }

    async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
        let bare = instance.as_str().trim_start_matches("aws://");
        let refusal = || Error::new(ErrorKind::InvalidInput, "not an instance");
        (!bare.contains("://")).then(|| bare.into()).ok_or_else(refusal)
    }

    async fn power_state(&self, instance: &InstanceId) -> Result<Presence<PowerState>> {
        let (power, hangs, fails, delay) = {
            let mut world = self.world.lock().unwrap();
            let (fails, delay) = (world.chance(0.05), world.rng.u64(20..800));
            let machine = &world.machines[instance.as_str()];
            (machine.power.filter(|_| machine.account == self.account), machine.hangs, fails, delay)
        };
        if hangs {
            std::future::pending::<()>().await;
        }
        sleep(Duration::from_millis(delay)).await;
        if fails {
            return Err(Error::new(ErrorKind::Unavailable, "try again"));
        }
        Ok(power.map_or(Presence::Gone, Presence::Present))
    }

    async fn inspect_disks(
        &self,
        disks: &[DiskId],
    ) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>> {
        let world = self.world.lock().unwrap();
        let read = |disk: &DiskId| {
            let mut status = DiskStatus::new(disk.clone(), "known");
            let holder = world.holders.get(disk.as_str());
            let is_visible = holder.is_none_or(|it| world.machines[it].account == self.account);
            status.holders.extend(holder.map(|it| (it.as_str().into(), AttachState::Attached)));
            (disk.clone(), Ok(if is_visible { Presence::Present(status) } else { Presence::Gone }))
        };
        disks.iter().map(read).collect()
    }

    async fn resolve_disk(&self, _: &DiskId, _: Option<&InstanceId>) -> Result<DiskId> {
        unexpected()
    }

    async fn disks_are_attached(
        &self,
        instance: &InstanceId,
        disks: &[DiskId],
    ) -> Result<BTreeMap<DiskId, bool>> {
        let world = self.world.lock().unwrap();
        let holds = |disk: &DiskId| world.holders.get(disk.as_str()) == Some(&instance.to_string());
        Ok(disks.iter().map(|disk| (disk.clone(), holds(disk))).collect())
    }

    async fn power_off(
        &self,
        instance: &InstanceId,
        _: &PowerOffOptions,
    ) -> Result<Presence<PowerState>> {
        let delay = self.world.lock().unwrap().send_delay;
        sleep(delay).await;
        self.change_power(instance, PowerState::Stopping, PowerState::Stopped).await?;
        Ok(Presence::Present(PowerState::Stopped))
    }

    async fn power_on(&self, instance: &InstanceId, _: &PowerOnOptions) -> Result<()> {
        self.change_power(instance, PowerState::Starting, PowerState::Running).await
    }

    async fn inspect_instances(
        &self,
        _: &[InstanceId],
    ) -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>> {
        unexpected()
    }

    async fn check_attach(&self, _: &InstanceId, _: &DiskId, _: &AttachOptions) -> Result<()> {
        unexpected()
    }

    async fn attach(&self, _: &InstanceId, _: &DiskId, _: &AttachOptions) -> Result<Attachment> {
        unexpected()
    }

    async fn detach(&self, _: &InstanceId, _: &DiskId, _: &DetachOptions) -> Result<()> {
        unexpected()
    }

    async fn shutdown(&self, _: Duration) -> ShutdownReport {
        unexpected()
    }
}

fn unexpected() -> ! {
    panic!("the controller has no reason to make this call")
}
