//! Powers off the holder of a disk.

use std::slice::from_ref;

use diskmoor_core::{
    DiskId, Error, ErrorKind, InstanceId, PowerOffOptions, Result, VolumeProvider,
};

/// Powers `holder` off if a fresh read shows one of `disks` on it. That read spares a machine that
/// has let go since the decision, and a new machine that has taken the holder's name.
pub(crate) async fn fence(
    provider: &dyn VolumeProvider,
    holder: &InstanceId,
    disks: &[DiskId],
    options: &PowerOffOptions,
) -> Result<()> {
    let mut failure = None;
    for disk in disks {
        match provider.disks_are_attached(holder, from_ref(disk)).await {
            Ok(held) if held.get(disk) == Some(&true) => {
                return provider.power_off(holder, options).await.map(drop);
            }
            Ok(_) => {}
            Err(error) => failure = Some(error),
        }
    }
    let let_go = || {
        Error::new(ErrorKind::Conflict, "it no longer holds a disk that has to leave it")
            .with_retryable(true)
    };
    Err(failure.unwrap_or_else(let_go).with_context(format!("{holder} was not powered off")))
}
