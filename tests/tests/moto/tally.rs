//! Counts what providers send, since moto does not.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aws_sdk_ec2::{
    config::{
        ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeTransmitInterceptorContextRef,
    },
    error::BoxError,
};
use diskmoor_contract::Traffic;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally(Arc<Mutex<Traffic>>);

impl Tally {
    pub(crate) fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Intercept for Tally {
    fn name(&self) -> &'static str {
        "Tally"
    }

    fn read_before_transmit(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = str::from_utf8(context.request().body().bytes().unwrap_or_default())?;
        let action =
            body.split('&').find_map(|pair| pair.strip_prefix("Action=")).ok_or("no action")?;
        let writes = !action.starts_with("Describe");
        let mut traffic = self.traffic();
        traffic.requests += 1;
        traffic.writes += u64::from(writes);
        traffic.forced += u64::from(body.contains("Force=true"));
        traffic.destructive += u64::from(
            writes
                && !matches!(
                    action,
                    "AttachVolume" | "DetachVolume" | "StopInstances" | "StartInstances"
                ),
        );
        Ok(())
    }
}
