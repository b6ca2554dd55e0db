//! The Events that the controller writes and `why` reads back.

/// The source of every Event that the controller writes.
pub(crate) const COMPONENT: &str = "diskmoor-failover";
pub(crate) const LIMIT_REACHED: &str = "FailoverLimitReached";
pub(crate) const MISMATCH: &str = "InstanceMismatch";
pub(crate) const NOT_FOUND: &str = "InstanceNotFound";
/// It withdraws an earlier [`MISMATCH`] or [`NOT_FOUND`].
pub(crate) const CONFIRMED: &str = "InstanceConfirmed";
