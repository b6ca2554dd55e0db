//! The first half of the story: a disk is moved by hand. Every line of it is checked.

use diskmoor::{AttachOptions, DetachOptions, ErrorKind, Result};
use diskmoor_sim::Power;

use super::{narrator::Narrator, simulated::Simulated};
use crate::failure::Failure;

pub(super) async fn tell(cloud: &Simulated, narrator: &mut Narrator<'_>) -> Result<(), Failure> {
    let Simulated { provider, first, second, disk, .. } = cloud;
    let attach = async |instance| -> Result<String> {
        let attachment = provider.attach(instance, disk, &AttachOptions::default()).await?;
        Ok(attachment.device_paths.into_iter().next().unwrap_or_default())
    };
    let detach = async || -> Result<String> {
        provider.detach(first, disk, &DetachOptions::default().only_if_stopped(true)).await?;
        Ok("data is free".to_owned())
    };

    narrator.succeeds("attach data to db-1", attach(first)).await?;
    let (held, running) = (ErrorKind::AttachedElsewhere, ErrorKind::Conflict);
    narrator.is_refused("attach data to db-2", held, "db-1 holds it", attach(second)).await?;
    narrator.is_refused("detach, if db-1 is stopped", running, "db-1 still runs", detach()).await?;

    cloud.set_power(first, Power::Stopped);
    let power = provider.power_state(first).await?;
    let holds = provider.disks_are_attached(first, std::slice::from_ref(disk)).await?;
    if !power.is_stopped_or_gone() || holds.get(disk) != Some(&true) {
        return Err(Failure::new(ErrorKind::Other, "db-1 does not show as stopped with its disk"));
    }
    narrator.happens("db-1 powers off", &format!("db-1 is {power}, not gone, and holds data"))?;

    narrator.succeeds("detach, if db-1 is stopped", detach()).await?;
    narrator.succeeds("attach data to db-2", attach(second)).await
}
