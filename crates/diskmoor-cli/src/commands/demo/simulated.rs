//! A simulated cloud with two instances and a disk, and the real provider pointed at it.

use std::{sync::Arc, time::Duration};

use diskmoor::{Cloud, DiskId, Error, ErrorKind, InstanceId, Result, Tuning, VolumeProvider};
use diskmoor_sim::{
    Power, Simulator,
    unstable::{self, Timing},
};

/// Long enough to see, where a real cloud takes from seconds to a minute.
const OPERATION_TIME: Duration = Duration::from_millis(200);

pub(super) struct Simulated {
    pub(super) title: &'static str,
    pub(super) provider: Arc<dyn VolumeProvider>,
    pub(super) first: InstanceId,
    pub(super) second: InstanceId,
    pub(super) disk: DiskId,
    simulator: Simulator,
}

impl Simulated {
    pub(super) async fn start(cloud: Cloud, tuning: Tuning) -> Result<Self> {
        let start = async { Simulator::builder(cloud.as_str().parse()?).start().await };
        let simulator = start.await.map_err(|error| {
            Error::new(ErrorKind::Other, format!("cannot simulate {cloud}: {error}"))
        })?;
        simulator.with(|stage| stage.world.timing = Timing::fixed(OPERATION_TIME));
        let (first, second) = (simulator.add_instance().into(), simulator.add_instance().into());
        let disk = simulator.add_disk().into();
        let (title, provider) = provider(cloud, &simulator, tuning).await?;
        Ok(Self { title, provider, first, second, disk, simulator })
    }

    /// Each name in the story, with its ID.
    pub(super) fn cast(&self) -> [(&str, &str); 3] {
        [
            ("db-1", self.first.as_str()),
            ("db-2", self.second.as_str()),
            ("data", self.disk.as_str()),
        ]
    }

    pub(super) fn set_power(&self, instance: &InstanceId, power: Power) {
        self.simulator.with(|stage| stage.world.set_power(instance.as_str(), power));
    }

    /// GCE and Nova wait a minute or two for a hung guest, so there the demo's guest still obeys.
    pub(super) fn hang(&self, instance: &InstanceId) {
        use diskmoor_sim::Cloud::{Gce, OpenStack};
        if !matches!(self.simulator.cloud(), Gce | OpenStack) {
            self.simulator.with(|stage| stage.world.hang_guest(instance.as_str()));
        }
    }

    /// Fails unless the simulator shows the disk on `holder` alone, and never on two instances.
    pub(super) fn check_moved_to(&self, holder: &InstanceId) -> Result<()> {
        let holders = self.simulator.holders(self.disk.as_str());
        let never_twice = self.simulator.with(|stage| stage.world.record.held_twice.is_empty());
        if never_twice && holders.is_ok_and(|holders| holders == [holder.as_str()]) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Other, "the simulator's record does not show a safe move"))
    }
}

/// These builders read no environment, so the user's own credentials and proxies play no part.
#[allow(unused, reason = "what is used depends on the features")]
async fn provider(
    cloud: Cloud,
    simulator: &Simulator,
    tuning: Tuning,
) -> Result<(&'static str, Arc<dyn VolumeProvider>)> {
    let origin = simulator.endpoint();
    let (secret, token) = (simulator.secret(), simulator.issue_token());
    Ok(match cloud {
        #[cfg(feature = "aws")]
        Cloud::Aws => {
            let key = diskmoor::aws::Credentials::new(unstable::aws::ACCESS_KEY_ID, secret);
            let builder =
                diskmoor::aws::Aws::builder().region(unstable::aws::REGION).credentials(key);
            ("AWS: EC2 and EBS", Arc::new(builder.endpoint(origin).tuning(tuning).build().await?))
        }
        #[cfg(feature = "gce")]
        Cloud::Gce => {
            let builder = diskmoor::gce::Gce::builder().token(token);
            (
                "GCE: persistent disks",
                Arc::new(builder.endpoint(origin).tuning(tuning).build().await?),
            )
        }
        #[cfg(feature = "azure")]
        Cloud::Azure => {
            let builder = diskmoor::azure::Azure::builder().token(token);
            (
                "Azure: managed disks",
                Arc::new(builder.endpoint(origin).tuning(tuning).build().await?),
            )
        }
        #[cfg(feature = "openstack")]
        Cloud::OpenStack => {
            let login =
                diskmoor::openstack::Credentials::password(unstable::openstack::USER, secret)
                    .project(unstable::openstack::PROJECT);
            let builder = diskmoor::openstack::OpenStack::builder().credentials(login);
            (
                "OpenStack: Nova and Cinder",
                Arc::new(builder.endpoint(origin).tuning(tuning).build().await?),
            )
        }
        #[cfg(feature = "vsphere")]
        Cloud::Vsphere => {
            let login = diskmoor::vsphere::Credentials::password(unstable::vsphere::USER, secret);
            let builder = diskmoor::vsphere::Vsphere::builder().credentials(login);
            (
                "vSphere: virtual disks",
                Arc::new(builder.endpoint(origin).tuning(tuning).build().await?),
            )
        }
        _ => {
            let message = format!("this program was built without diskmoor's `{cloud}` feature");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    })
}
