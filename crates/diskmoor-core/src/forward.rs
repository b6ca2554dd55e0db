//! Providers that pass each call on to another: pointers, and the user's layers.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{
    AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, InstanceId,
    InstanceStatus, ListOptions, ListedDisk, ListedInstance, Permission, PowerOffOptions,
    PowerOnOptions, PowerState, Presence, Result, Scope, ShutdownReport, VolumeProvider,
};

/// Makes a [`ProviderLayer`] a [`VolumeProvider`].
#[derive(Clone, Debug)]
pub struct LayeredProvider<L>(pub L);

/// Implements the trait by calling `$to::method($target, ..)`, where `$this` is `self`.
macro_rules! forward {
    (
        $(#[$doc:meta])* [$($header:tt)*], $to:ident, |$this:ident| $target:expr,
        $($name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*
    ) => {
        $(#[$doc])*
        #[async_trait]
        // A method that was left to its default body would never reach the inner provider.
        #[warn(clippy::missing_trait_methods)]
        $($header)* {
            fn name(&self) -> &str {
                let $this = self;
                $to::name($target)
            }

            fn capabilities(&self) -> Capabilities {
                let $this = self;
                $to::capabilities($target)
            }

            $(async fn $name(&self, $($argument: $type),*) -> $answer {
                let $this = self;
                $to::$name($target, $($argument),*).await
            })*
        }
    };
}

macro_rules! everything_that_forwards {
    ($($name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*) => {
        /// A wrapper around a provider, for logging, a guard or a test. Override the calls that you
        /// care about. Every other call goes to [`inner`](Self::inner), and so will those that later
        /// releases add.
        ///
        /// Each call is forwarded as itself. So a layer that overrides `power_state` does not see
        /// `instance_exists`, and one that forbids `detach` does not forbid `power_off`.
        ///
        /// ```
        /// use std::sync::Arc;
        ///
        /// use diskmoor_core::{
        ///     DetachOptions, DiskId, InstanceId, LayeredProvider, ProviderLayer, Result,
        ///     VolumeProvider, async_trait,
        /// };
        ///
        /// #[derive(Debug)]
        /// struct NeverForce(Arc<dyn VolumeProvider>);
        ///
        /// #[async_trait]
        /// impl ProviderLayer for NeverForce {
        ///     fn inner(&self) -> &dyn VolumeProvider {
        ///         &*self.0
        ///     }
        ///
        ///     async fn detach(&self, on: &InstanceId, disk: &DiskId, how: &DetachOptions) -> Result<()> {
        ///         self.0.detach(on, disk, &how.clone().force(false)).await
        ///     }
        /// }
        ///
        /// fn never_force(provider: Arc<dyn VolumeProvider>) -> Arc<dyn VolumeProvider> {
        ///     Arc::new(LayeredProvider(NeverForce(provider)))
        /// }
        /// ```
        #[async_trait]
        pub trait ProviderLayer: Debug + Send + Sync {
            /// The provider that gets every call which this layer does not override.
            fn inner(&self) -> &dyn VolumeProvider;

            /// See [`VolumeProvider::name`].
            fn name(&self) -> &str {
                self.inner().name()
            }

            /// See [`VolumeProvider::capabilities`].
            fn capabilities(&self) -> Capabilities {
                self.inner().capabilities()
            }

            $(
                #[doc = concat!("See [`VolumeProvider::", stringify!($name), "`].")]
                async fn $name(&self, $($argument: $type),*) -> $answer {
                    self.inner().$name($($argument),*).await
                }
            )*
        }

        forward! {
            [impl<L: ProviderLayer> VolumeProvider for LayeredProvider<L>],
            ProviderLayer, |this| &this.0,
            $($name($($argument: $type),*) -> $answer;)*
        }

        forward! {
            [impl<P: VolumeProvider + ?Sized> VolumeProvider for Arc<P>],
            VolumeProvider, |this| &**this,
            $($name($($argument: $type),*) -> $answer;)*
        }

        forward! {
            /// A box of a concrete type is left out, because other crates may already implement the
            /// trait for a box of their own type.
            [impl VolumeProvider for Box<dyn VolumeProvider + '_>],
            VolumeProvider, |this| &**this,
            $($name($($argument: $type),*) -> $answer;)*
        }
    };
}

everything_that_forwards! {
    scope() -> Result<Scope>;
    resolve_instance(instance: &InstanceId) -> Result<InstanceId>;
    resolve_disk(disk: &DiskId, instance: Option<&InstanceId>) -> Result<DiskId>;
    instance_exists(instance: &InstanceId) -> Result<bool>;
    power_state(instance: &InstanceId) -> Result<Presence<PowerState>>;
    disks_are_attached(instance: &InstanceId, disks: &[DiskId]) -> Result<BTreeMap<DiskId, bool>>;
    inspect_instances(instances: &[InstanceId])
        -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>>;
    inspect_disks(disks: &[DiskId]) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>>;
    check_attach(instance: &InstanceId, disk: &DiskId, options: &AttachOptions) -> Result<()>;
    attach(instance: &InstanceId, disk: &DiskId, options: &AttachOptions) -> Result<Attachment>;
    detach(instance: &InstanceId, disk: &DiskId, options: &DetachOptions) -> Result<()>;
    power_off(instance: &InstanceId, options: &PowerOffOptions) -> Result<Presence<PowerState>>;
    power_on(instance: &InstanceId, options: &PowerOnOptions) -> Result<()>;
    list_instances(options: &ListOptions) -> Result<Vec<ListedInstance>>;
    list_disks(options: &ListOptions) -> Result<Vec<ListedDisk>>;
    check_permission(permission: Permission, instance: &InstanceId, disk: &DiskId) -> Result<()>;
    scopes_of(instance: &InstanceId) -> Result<Vec<Scope>>;
    shutdown(timeout: Duration) -> ShutdownReport;
}
