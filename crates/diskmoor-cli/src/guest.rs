//! The machine that the program runs on, which `self` stands for.

use std::path::PathBuf;

use diskmoor::{ErrorKind, InstanceId, VolumeProvider};
use diskmoor_node::{Guest, Identity, METADATA_SERVICE};

use crate::failure::Failure;

/// What people write for this machine in place of an instance's ID.
pub(crate) const SELF: &str = "self";

#[derive(Default, clap::Args)]
#[command(next_help_heading = "This machine")]
pub(crate) struct GuestFlags {
    /// Let `self` ask the cloud's metadata service where DMI is not enough
    #[arg(
        long,
        global = true,
        value_name = "URL",
        num_args = 0..=1,
        require_equals = true,
        overrides_with = "metadata",
        default_missing_value = METADATA_SERVICE
    )]
    metadata: Option<String>,
    /// In a container: the folder that has the host's sys and dev
    #[arg(long, global = true, value_name = "FOLDER")]
    host_root: Option<PathBuf>,
}

impl GuestFlags {
    pub(crate) fn guest(&self) -> Guest {
        let guest = self.host_root.iter().fold(Guest::default(), Guest::root);
        self.metadata.iter().fold(guest, Guest::metadata_service)
    }

    pub(crate) async fn identify(&self) -> Result<Identity, Failure> {
        self.guest().identify().await.map_err(|error| {
            let advice = error.message().ends_with("was not asked for");
            let advice = advice.then_some("--metadata allows that.");
            Failure::from(error.with_context("cannot tell which instance this machine is"))
                .with_advice(advice)
        })
    }

    /// Fails unless `instance` is this machine. Another machine's LUN or slot could be in use here
    /// too, by a different disk.
    pub(crate) async fn confirm(
        &self,
        instance: &InstanceId,
        provider: &dyn VolumeProvider,
    ) -> Result<(), Failure> {
        let Identity { cloud, instance: own, .. } = self.identify().await?;
        let text = format!(
            "--wait-device looks at this machine, which is {own} on {cloud} and not {instance}"
        );
        let wanted = provider.resolve_instance(instance).await?;
        match provider.resolve_instance(&own).await {
            Ok(resolved) if resolved == wanted => Ok(()),
            Err(error) if error.kind() != ErrorKind::InvalidInput => Err(error.into()),
            _ => Err(Failure::new(ErrorKind::InvalidInput, text)),
        }
    }
}
