//! A simulated cloud with two instances and a disk, and the real provider pointed at it.

use std::{sync::Arc, time::Duration};

use diskmoor::{Cloud, DiskId, Error, ErrorKind, InstanceId, Result, Tuning, VolumeProvider};
use diskmoor_sim::{
    Simulator,
    unstable::{self, DiskSpec, InstanceSpec, Power, Timing},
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
        let (first, second, disk) = simulator.with(|stage| {
            stage.world.timing = Timing::fixed(OPERATION_TIME);
            (
                stage.add_instance(&InstanceSpec::default()).into(),
                stage.add_instance(&InstanceSpec::default()).into(),
                stage.add_disk(&DiskSpec::default()).into(),
            )
        });
        let (title, provider) = provider(cloud, &simulator, tuning).await?;
        Ok(Self { title, provider, first, second, disk, simulator })
    }

    pub(super) fn power_off(&self, instance: &InstanceId) {
        self.simulator.with(|stage| stage.world.set_power(instance.as_str(), Power::Stopped));
    }

    /// Whether the simulator shows the disk on the second instance alone, and never on both.
    pub(super) fn moved_safely(&self) -> bool {
        self.simulator.with(|stage| {
            let holds =
                |id: &InstanceId| stage.world.link(id.as_str(), self.disk.as_str()).is_some();
            holds(&self.second) && !holds(&self.first) && stage.world.record.held_twice.is_empty()
        })
    }
}

/// These builders read no environment, so the user's own credentials and proxies play no part.
async fn provider(
    cloud: Cloud,
    simulator: &Simulator,
    tuning: Tuning,
) -> Result<(&'static str, Arc<dyn VolumeProvider>)> {
    let origin = simulator.endpoint();
    let (secret, token) =
        simulator.with(|stage| (stage.world.auth.secret(), stage.world.auth.issue_token()));
    Ok(match cloud {
        Cloud::Aws => {
            let key = diskmoor::aws::Credentials::new(unstable::aws::ACCESS_KEY_ID, secret);
            let builder =
                diskmoor::aws::Aws::builder().region(unstable::aws::REGION).credentials(key);
            ("AWS: EC2 and EBS", Arc::new(builder.endpoint(origin).tuning(tuning).build().await?))
        }
        Cloud::Gce => {
            let builder = diskmoor::gce::Gce::builder().token(token);
            (
                "GCE: persistent disks",
                Arc::new(builder.endpoint(origin).tuning(tuning).build().await?),
            )
        }
        _ => return Err(Error::new(ErrorKind::Unsupported, format!("no demo for {cloud}"))),
    })
}
