//! Which stops and starts EC2 allows, and which stops would erase data.

use std::time::Duration;

use diskmoor_core::{Error, ErrorKind, PowerState, Result};
use diskmoor_engine::PowerGoal;
use diskmoor_io::expiring::ExpiringMap;

use crate::{client::Client, error::lacks, view, wire::Instance};

/// Whether each instance type that has been met has an instance store.
#[derive(Debug, Default)]
pub(crate) struct InstanceStores(ExpiringMap<String, bool>);

impl InstanceStores {
    async fn has(&self, client: &Client, instance: &Instance) -> Result<bool> {
        let name = instance.instance_type.as_ref().ok_or_else(|| lacks("the instance's type"))?;
        if let Some(known) = self.0.get(name) {
            return Ok(known);
        }
        let found = client.has_instance_store(name).await?;
        self.0.put(name.clone(), found, Duration::MAX);
        Ok(found)
    }
}

/// Stop protection and the kinds of instance that can only be terminated are left for EC2 to refuse.
pub(crate) async fn admit(
    client: &Client,
    stores: &InstanceStores,
    instance: &Instance,
    goal: PowerGoal,
) -> Result<()> {
    let PowerGoal::Off { discard_local_data } = goal else { return Ok(()) };
    match view::power(instance) {
        PowerState::Suspended => {
            let text =
                "it may be hibernated, and EC2 cannot discard the memory that it would resume with";
            return Err(Error::new(ErrorKind::Unsupported, text));
        }
        PowerState::Starting => {
            let text = "EC2 cannot stop an instance that is still pending";
            return Err(Error::new(ErrorKind::Conflict, text).with_retryable(true));
        }
        _ if discard_local_data => return Ok(()),
        _ => {}
    }
    let unknown = |error: Error| {
        error.with_context("cannot tell whether a stop would erase an instance store")
    };
    match stores.has(client, instance).await.map_err(unknown)? {
        true => goal.check_erasing("its instance store"),
        false => Ok(()),
    }
}
