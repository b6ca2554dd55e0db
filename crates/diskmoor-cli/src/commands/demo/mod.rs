//! `diskmoor demo`

mod by_hand;
mod failover;
mod narrator;
mod simulated;

use std::time::Duration;

use diskmoor::Cloud;
use serde_json::{Map, json};

use self::{narrator::Narrator, simulated::Simulated};
use crate::{context::Context, failure::Failure};

const BUILT_IN: &[Cloud] = &[
    #[cfg(feature = "aws")]
    Cloud::Aws,
    #[cfg(feature = "gce")]
    Cloud::Gce,
    #[cfg(feature = "azure")]
    Cloud::Azure,
    #[cfg(feature = "openstack")]
    Cloud::OpenStack,
    #[cfg(feature = "vsphere")]
    Cloud::Vsphere,
];

const OPENING: &str = "\
A database's machine fails, and its disk has to move without ever having two writers:
first by hand, then by the reconciler, and last from a machine that hangs.
Each cloud below is simulated on loopback, and reached through its real provider.";

const CLOSING: &str = "
The simulator's own record agrees: the disk moved three times, and never had two holders.
A real stop is slower: GCE waits 120 s for a hung guest, and OpenStack 60 s.
To ask a real cloud, start with: diskmoor inspect INSTANCE";

pub(crate) async fn run(context: &Context) -> Result<(), Failure> {
    context.tell(OPENING)?;
    let mut clouds = Map::new();
    for &cloud in context.flags.provider.as_ref().map_or(BUILT_IN, std::slice::from_ref) {
        let simulated = Simulated::start(cloud, context.tuning()).await?;
        let mut narrator = Narrator::new(context);
        narrator.introduce(simulated.title, simulated.cast())?;
        by_hand::tell(&simulated, &mut narrator).await?;
        simulated.check_moved_to(&simulated.second)?;
        failover::tell(&simulated, &mut narrator).await?;
        simulated.check_moved_to(&simulated.first)?;
        failover::tell_of_a_hang(&simulated, &mut narrator).await?;
        simulated.check_moved_to(&simulated.second)?;
        simulated.provider.shutdown(Duration::from_secs(1)).await;
        clouds.insert(cloud.to_string(), narrator.into_steps());
    }
    context.answer(json!({ "clouds": clouds }), CLOSING)
}
