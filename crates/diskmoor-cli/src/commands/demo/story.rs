//! The story, which is the same on every cloud. Every line of it is checked.

use std::time::Duration;

use diskmoor::{AttachOptions, DetachOptions, ErrorKind, Result};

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
    let cast = [("db-1", first.as_str()), ("db-2", second.as_str()), ("data", disk.as_str())];
    narrator.introduce(cloud.title, cast)?;

    narrator.succeeds("attach data to db-1", attach(first)).await?;
    let (held, running) = (ErrorKind::AttachedElsewhere, ErrorKind::Conflict);
    narrator.is_refused("attach data to db-2", held, "db-1 holds it", attach(second)).await?;
    narrator.is_refused("detach, if db-1 is stopped", running, "db-1 still runs", detach()).await?;

    cloud.power_off(first);
    let power = provider.power_state(first).await?;
    let holds = provider.disks_are_attached(first, std::slice::from_ref(disk)).await?;
    check(!power.is_gone() && holds.get(disk) == Some(&true), "a stopped db-1 lost its disk")?;
    narrator.happens("db-1 powers off", &format!("db-1 is {power}, not gone, and holds data"))?;

    narrator.succeeds("detach, if db-1 is stopped", detach()).await?;
    narrator.succeeds("attach data to db-2", attach(second)).await?;

    provider.shutdown(Duration::from_secs(1)).await;
    check(cloud.moved_safely(), "the simulator's record does not show a safe move")
}

fn check(holds: bool, otherwise: &str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::new(ErrorKind::Other, otherwise)) }
}
