//! Keeps the engine's types out of a provider's public signatures.

/// Implements `VolumeProvider` for a tuple struct whose field 0 is an [`Engine`](crate::Engine).
#[macro_export]
macro_rules! impl_provider {
    ($provider:ty) => {
        const _: () = {
            use ::std::{collections::BTreeMap, time::Duration};
            use $crate::__core::*;

            impl VolumeProvider for $provider {
                fn name(&self) -> &str {
                    self.0.name()
                }

                fn capabilities(&self) -> Capabilities {
                    self.0.capabilities()
                }

                $crate::impl_provider! { @forward
                    scope() -> Result<Scope>;
                    resolve_instance<'i>(instance: &'i InstanceId) -> Result<InstanceId>;
                    resolve_disk<'d, 'i>(disk: &'d DiskId, instance: Option<&'i InstanceId>)
                        -> Result<DiskId>;
                    power_state<'i>(instance: &'i InstanceId) -> Result<Presence<PowerState>>;
                    disks_are_attached<'i, 'd>(instance: &'i InstanceId, disks: &'d [DiskId])
                        -> Result<BTreeMap<DiskId, bool>>;
                    inspect_instances<'i>(instances: &'i [InstanceId])
                        -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>>;
                    inspect_disks<'d>(disks: &'d [DiskId])
                        -> BTreeMap<DiskId, Result<Presence<DiskStatus>>>;
                    check_attach<'i, 'd, 'o>(
                        instance: &'i InstanceId, disk: &'d DiskId, options: &'o AttachOptions
                    ) -> Result<()>;
                    attach<'i, 'd, 'o>(
                        instance: &'i InstanceId, disk: &'d DiskId, options: &'o AttachOptions
                    ) -> Result<Attachment>;
                    detach<'i, 'd, 'o>(
                        instance: &'i InstanceId, disk: &'d DiskId, options: &'o DetachOptions
                    ) -> Result<()>;
                    power_off<'i, 'o>(instance: &'i InstanceId, options: &'o PowerOffOptions)
                        -> Result<Presence<PowerState>>;
                    power_on<'i, 'o>(instance: &'i InstanceId, options: &'o PowerOnOptions)
                        -> Result<()>;
                    list_instances<'o>(options: &'o ListOptions) -> Result<Vec<ListedInstance>>;
                    list_disks<'o>(options: &'o ListOptions) -> Result<Vec<ListedDisk>>;
                    check_permission<'i, 'd>(
                        permission: Permission, instance: &'i InstanceId, disk: &'d DiskId
                    ) -> Result<()>;
                    shutdown(timeout: Duration) -> ShutdownReport;
                }
            }
        };
    };
    // These are the signatures that `async_trait` makes. Returning the engine's future as it is saves
    // boxing it a second time.
    (@forward $($name:ident $(<$($life:lifetime),+>)? ($($arg:ident: $type:ty),*) -> $output:ty;)+) => {$(
        fn $name<'s, $($($life,)+)? 'f>(
            &'s self,
            $($arg: $type),*
        ) -> ::std::pin::Pin<Box<dyn Future<Output = $output> + Send + 'f>>
        where
            's: 'f,
            $($($life: 'f,)+)?
            Self: 'f,
        {
            self.0.$name($($arg),*)
        }
    )+};
}
