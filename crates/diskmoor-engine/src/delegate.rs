//! Keeps the engine's types out of a provider's public signatures.

/// Implements `VolumeProvider` for a tuple struct whose field 0 is an [`Engine`](crate::Engine).
#[macro_export]
macro_rules! impl_provider {
    ($provider:ty) => {
        const _: () = {
            use ::std::{collections::BTreeMap, time::Duration};
            use $crate::__core::{
                AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus,
                InstanceId, InstanceStatus, PowerState, Presence, Result, Scope, ShutdownReport,
                VolumeProvider, async_trait,
            };

            #[async_trait]
            impl VolumeProvider for $provider {
                fn name(&self) -> &str {
                    self.0.name()
                }

                fn capabilities(&self) -> Capabilities {
                    self.0.capabilities()
                }

                async fn scope(&self) -> Result<Scope> {
                    self.0.scope().await
                }

                async fn resolve_instance(&self, instance: &InstanceId) -> Result<InstanceId> {
                    self.0.resolve_instance(instance).await
                }

                async fn resolve_disk(
                    &self,
                    disk: &DiskId,
                    instance: Option<&InstanceId>,
                ) -> Result<DiskId> {
                    self.0.resolve_disk(disk, instance).await
                }

                async fn power_state(&self, instance: &InstanceId) -> Result<Presence<PowerState>> {
                    self.0.power_state(instance).await
                }

                async fn disks_are_attached(
                    &self,
                    instance: &InstanceId,
                    disks: &[DiskId],
                ) -> Result<BTreeMap<DiskId, bool>> {
                    self.0.disks_are_attached(instance, disks).await
                }

                async fn inspect_instances(
                    &self,
                    instances: &[InstanceId],
                ) -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>> {
                    self.0.inspect_instances(instances).await
                }

                async fn inspect_disks(
                    &self,
                    disks: &[DiskId],
                ) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>> {
                    self.0.inspect_disks(disks).await
                }

                async fn check_attach(
                    &self,
                    instance: &InstanceId,
                    disk: &DiskId,
                    options: &AttachOptions,
                ) -> Result<()> {
                    self.0.check_attach(instance, disk, options).await
                }

                async fn attach(
                    &self,
                    instance: &InstanceId,
                    disk: &DiskId,
                    options: &AttachOptions,
                ) -> Result<Attachment> {
                    self.0.attach(instance, disk, options).await
                }

                async fn detach(
                    &self,
                    instance: &InstanceId,
                    disk: &DiskId,
                    options: &DetachOptions,
                ) -> Result<()> {
                    self.0.detach(instance, disk, options).await
                }

                async fn shutdown(&self, timeout: Duration) -> ShutdownReport {
                    self.0.shutdown(timeout).await
                }
            }
        };
    };
}
