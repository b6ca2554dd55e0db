//! Running instances that hold a disk each, and the questions whose answers are therefore known.

use std::{sync::Arc, time::Duration};

use diskmoor_contract::{Condition, Rig, Step};
use diskmoor_core::{
    AttachOptions, DetachOptions, DiskId, InstanceId, Presence, Result, Tuning, VolumeProvider,
};

use crate::{Adapter, SimRig};

/// Enough for every provider to prefer a list.
const FLEET: usize = 6;
const PAGE: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) enum Question {
    Power,
    Attached,
    Disk,
    Instances,
    Disks,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    Attach,
    Detach,
}

/// What a provider concluded that is not so.
pub(super) type Lie = &'static str;

pub(super) struct Scene<A> {
    pub(super) rig: SimRig<A>,
    pub(super) instances: Vec<InstanceId>,
    /// One for each instance, in the same order.
    pub(super) disks: Vec<DiskId>,
}

impl<A: Adapter> Scene<A> {
    pub(super) async fn start(adapter: A) -> Step<Self> {
        let rig = SimRig::start(adapter).await?;
        let (mut instances, mut disks) = (Vec::new(), Vec::new());
        for _ in 0..FLEET {
            let (instance, disk) = (rig.create_instance().await?, rig.create_disk().await?);
            rig.attach_directly(&instance, &disk).await?;
            instances.push(instance);
            disks.push(disk);
        }
        rig.with(|stage| stage.world.page_limit = Some(PAGE));
        Ok(Self { rig, instances, disks })
    }

    /// One try, so that a good answer cannot cover for a bad one.
    pub(super) async fn provider(&self) -> Step<Arc<dyn VolumeProvider>> {
        let tuning = Tuning::default().max_attempts(1).pacing(false);
        self.rig.provider(tuning.timeout(Duration::from_secs(120))).await
    }

    /// Asks about an instance and a disk that are deleted, and others that are stopped and free.
    pub(super) async fn ask_about_neighbours(&self, provider: &dyn VolumeProvider) -> Step {
        let rig = &self.rig;
        let instances = [rig.create_instance().await?, rig.create_instance().await?];
        let disks = [rig.create_disk().await?, rig.create_disk().await?];
        rig.delete_instance(&instances[0]).await?;
        rig.delete_disk(&disks[0]).await?;
        rig.set_condition(&instances[1], Condition::Stopped).await?;
        for (instance, disk) in instances.into_iter().zip(disks) {
            provider.inspect_instances(&[instance]).await;
            provider.inspect_disks(&[disk]).await;
        }
        Ok(())
    }

    /// The first lie in the answer, or else its first error.
    pub(super) async fn ask(
        &self,
        provider: &dyn VolumeProvider,
        question: Question,
    ) -> Result<Option<Lie>> {
        let (instance, disk) = (&self.instances[0], &self.disks[..1]);
        let verdicts: Vec<_> = match question {
            Question::Power => return provider.power_state(instance).await.map(power_lie),
            Question::Attached => {
                let attached = provider.disks_are_attached(instance, disk).await?;
                return Ok((attached.get(&disk[0]) != Some(&true)).then_some("detached"));
            }
            Question::Instances => {
                let statuses = provider.inspect_instances(&self.instances).await;
                let verdict = |(instance, disk): (&InstanceId, &DiskId)| {
                    let status = statuses[instance].clone()?;
                    let lie = power_lie(status.as_ref().map(|status| status.power));
                    let holds = status.present().is_some_and(|it| has(it.disks.keys(), disk));
                    Ok(lie.or((!holds).then_some("detached")))
                };
                self.instances.iter().zip(&self.disks).map(verdict).collect()
            }
            Question::Disk | Question::Disks => {
                let disks = if matches!(question, Question::Disk) { disk } else { &self.disks };
                let lie = |status: Presence<diskmoor_core::DiskStatus>| match status {
                    Presence::Present(status) => status.holders.is_empty().then_some("detached"),
                    Presence::Gone => Some("gone"),
                };
                provider.inspect_disks(disks).await.into_values().map(|it| it.map(lie)).collect()
            }
        };
        match verdicts.iter().flatten().flatten().next() {
            Some(lie) => Ok(Some(lie)),
            None => verdicts.into_iter().find(Result::is_err).unwrap_or(Ok(None)),
        }
    }

    /// Attaches `disk` to the first instance or detaches it, and compares with the simulator.
    pub(super) async fn change(
        &self,
        provider: &dyn VolumeProvider,
        change: Change,
        disk: &DiskId,
    ) -> Option<Lie> {
        let instance = &self.instances[0];
        match change {
            Change::Attach => {
                provider.attach(instance, disk, &AttachOptions::default()).await.ok()?;
                (!self.holds(disk)).then_some("attached")
            }
            Change::Detach => {
                provider.detach(instance, disk, &DetachOptions::default()).await.ok()?;
                self.holds(disk).then_some("detached")
            }
        }
    }

    /// Whether the first instance really holds `disk`.
    pub(super) fn holds(&self, disk: &DiskId) -> bool {
        self.rig.with(|stage| stage.world.link(self.instances[0].as_str(), disk.as_str()).is_some())
    }
}

fn power_lie(power: Presence<diskmoor_core::PowerState>) -> Option<Lie> {
    power.is_stopped_or_gone().then_some(if power.is_gone() { "gone" } else { "stopped" })
}

/// Azure's resolved IDs are in lower case, and the simulator's are not.
fn has<'a>(mut ids: impl Iterator<Item = &'a DiskId>, wanted: &DiskId) -> bool {
    ids.any(|id| id.as_str().eq_ignore_ascii_case(wanted.as_str()))
}
