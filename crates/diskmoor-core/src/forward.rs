//! Providers that pass each call on to another: pointers, and the user's layers.

use std::{collections::BTreeMap, fmt::Debug, pin::Pin, sync::Arc, time::Duration};

use crate::{
    AttachOptions, Attachment, Capabilities, DetachOptions, DiskId, DiskStatus, InstanceId,
    InstanceStatus, ListOptions, ListedDisk, ListedInstance, Permission, PowerOffOptions,
    PowerOnOptions, PowerState, Presence, Result, Scope, ShutdownReport, VolumeProvider,
};

/// Makes a [`ProviderLayer`] a [`VolumeProvider`].
#[derive(Clone, Debug)]
pub struct LayeredProvider<L>(pub L);

/// A method with the signature that `async_trait` would give it. `$body` is a future that is boxed
/// already, so passing a call on allocates nothing.
macro_rules! method {
    (
        $(#[$doc:meta])* $name:ident<$($life:lifetime),*>($($argument:ident: $type:ty),*)
        -> $answer:ty = |$this:ident| $body:expr
    ) => {
        $(#[$doc])*
        fn $name<'own, $($life,)* 'future>(
            &'own self,
            $($argument: $type),*
        ) -> Pin<Box<dyn Future<Output = $answer> + Send + 'future>>
        where
            'own: 'future,
            $($life: 'future,)*
            Self: 'future,
        {
            let $this = self;
            $body
        }
    };
}

/// Implements the trait by calling `$to::method($target, ..)`, where `$this` is `self`.
macro_rules! forward {
    (
        $(#[$doc:meta])* [$($header:tt)*], $to:ident, |$this:ident| $target:expr,
        $($name:ident<$($life:lifetime),*>($($argument:ident: $type:ty),*) -> $answer:ty;)*
    ) => {
        $(#[$doc])*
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

            $(method! {
                $name<$($life),*>($($argument: $type),*) -> $answer
                    = |$this| $to::$name($target, $($argument),*)
            })*
        }
    };
}

macro_rules! everything_that_forwards {
    ($($name:ident<$($life:lifetime),*>($($argument:ident: $type:ty),*) -> $answer:ty;)*) => {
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

            $(method! {
                #[doc = concat!("See [`VolumeProvider::", stringify!($name), "`].")]
                $name<$($life),*>($($argument: $type),*) -> $answer
                    = |this| this.inner().$name($($argument),*)
            })*
        }

        forward! {
            [impl<L: ProviderLayer> VolumeProvider for LayeredProvider<L>],
            ProviderLayer, |this| &this.0,
            $($name<$($life),*>($($argument: $type),*) -> $answer;)*
        }

        forward! {
            [impl<P: VolumeProvider + ?Sized> VolumeProvider for Arc<P>],
            VolumeProvider, |this| &**this,
            $($name<$($life),*>($($argument: $type),*) -> $answer;)*
        }

        forward! {
            /// A box of a concrete type is left out, because other crates may already implement the
            /// trait for a box of their own type.
            [impl VolumeProvider for Box<dyn VolumeProvider + '_>],
            VolumeProvider, |this| &**this,
            $($name<$($life),*>($($argument: $type),*) -> $answer;)*
        }
    };
}

everything_that_forwards! {
    scope<>() -> Result<Scope>;
    resolve_instance<'i>(instance: &'i InstanceId) -> Result<InstanceId>;
    resolve_disk<'d, 'i>(disk: &'d DiskId, instance: Option<&'i InstanceId>) -> Result<DiskId>;
    instance_exists<'i>(instance: &'i InstanceId) -> Result<bool>;
    power_state<'i>(instance: &'i InstanceId) -> Result<Presence<PowerState>>;
    disks_are_attached<'i, 'd>(instance: &'i InstanceId, disks: &'d [DiskId])
        -> Result<BTreeMap<DiskId, bool>>;
    inspect_instances<'i>(instances: &'i [InstanceId])
        -> BTreeMap<InstanceId, Result<Presence<InstanceStatus>>>;
    inspect_disks<'d>(disks: &'d [DiskId]) -> BTreeMap<DiskId, Result<Presence<DiskStatus>>>;
    check_attach<'i, 'd, 'o>(instance: &'i InstanceId, disk: &'d DiskId, options: &'o AttachOptions)
        -> Result<()>;
    attach<'i, 'd, 'o>(instance: &'i InstanceId, disk: &'d DiskId, options: &'o AttachOptions)
        -> Result<Attachment>;
    detach<'i, 'd, 'o>(instance: &'i InstanceId, disk: &'d DiskId, options: &'o DetachOptions)
        -> Result<()>;
    power_off<'i, 'o>(instance: &'i InstanceId, options: &'o PowerOffOptions)
        -> Result<Presence<PowerState>>;
    power_on<'i, 'o>(instance: &'i InstanceId, options: &'o PowerOnOptions) -> Result<()>;
    list_instances<'o>(options: &'o ListOptions) -> Result<Vec<ListedInstance>>;
    list_disks<'o>(options: &'o ListOptions) -> Result<Vec<ListedDisk>>;
    check_permission<'i, 'd>(permission: Permission, instance: &'i InstanceId, disk: &'d DiskId)
        -> Result<()>;
    scopes_of<'i>(instance: &'i InstanceId) -> Result<Vec<Scope>>;
    shutdown<>(timeout: Duration) -> ShutdownReport;
}
