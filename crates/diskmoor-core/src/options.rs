//! What a caller can ask of one attach, detach or power change.

use std::{collections::BTreeMap, time::Duration};

/// How to attach. The default is exclusive and read-write.
///
/// ```
/// use diskmoor_core::AttachOptions;
///
/// let options = AttachOptions::default().shared(true).setting("cachingMode", "None");
/// assert!(options.shared && !options.read_only);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AttachOptions {
    /// The cloud must refuse writes. Unsupported where it cannot.
    pub read_only: bool,
    /// Other instances may hold the disk as well, if it was made for that.
    pub shared: bool,
    /// Cloud-specific settings. Names are matched in any letter case, and one that is not in
    /// [`Capabilities::settings`](crate::Capabilities::settings) is unsupported.
    pub settings: BTreeMap<String, String>,
    /// Replaces the provider's [`Tuning::timeout`](crate::Tuning::timeout) for this call.
    pub timeout: Option<Duration>,
}

impl AttachOptions {
    /// Sets [`read_only`](field@Self::read_only).
    #[must_use]
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Sets [`shared`](field@Self::shared).
    #[must_use]
    pub fn shared(mut self, shared: bool) -> Self {
        self.shared = shared;
        self
    }

    /// Adds to [`settings`](Self::settings).
    #[must_use]
    pub fn setting(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// Sets [`timeout`](field@Self::timeout).
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}

/// How to detach. The default is an ordinary detach, whatever the instance's power.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DetachOptions {
    /// Use the cloud's forced detach, which can lose unflushed writes. Unsupported where there is
    /// none.
    pub force: bool,
    /// Send nothing unless the instance is stopped or gone. Power is read after any queueing and
    /// before every send, and any other state is a conflict.
    pub only_if_stopped: bool,
    /// Replaces the provider's [`Tuning::timeout`](crate::Tuning::timeout) for this call.
    pub timeout: Option<Duration>,
}

impl DetachOptions {
    /// Sets [`force`](field@Self::force).
    #[must_use]
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }

    /// Sets [`only_if_stopped`](field@Self::only_if_stopped).
    #[must_use]
    pub fn only_if_stopped(mut self, only_if_stopped: bool) -> Self {
        self.only_if_stopped = only_if_stopped;
        self
    }

    /// Sets [`timeout`](field@Self::timeout).
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}

/// How to power off. The default refuses a stop that would erase data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PowerOffOptions {
    /// Stop the instance even if that erases its local disks, such as an instance store.
    pub discard_local_data: bool,
    /// Replaces the provider's [`Tuning::timeout`](crate::Tuning::timeout) for this call.
    pub timeout: Option<Duration>,
}

impl PowerOffOptions {
    /// Sets [`discard_local_data`](field@Self::discard_local_data).
    #[must_use]
    pub fn discard_local_data(mut self, discard_local_data: bool) -> Self {
        self.discard_local_data = discard_local_data;
        self
    }

    /// Sets [`timeout`](field@Self::timeout).
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}

/// How to power on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PowerOnOptions {
    /// Replaces the provider's [`Tuning::timeout`](crate::Tuning::timeout) for this call.
    pub timeout: Option<Duration>,
}

impl PowerOnOptions {
    /// Sets [`timeout`](field@Self::timeout).
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}
