//! The trait, IDs, states and error of diskmoor.
//!
//! [`VolumeProvider`] is the whole interface, and its documentation is the contract that every
//! provider keeps. This crate knows no cloud and does no I/O. Most programs use it through the
//! `diskmoor` crate; depend on it directly to write a provider, or code that takes any provider.
//!
//! ```
//! use diskmoor_core::{DetachOptions, DiskId, InstanceId, Result, VolumeProvider};
//!
//! /// Frees `disk` if `node` can no longer write to it, and says whether it did.
//! async fn free(cloud: &dyn VolumeProvider, node: &InstanceId, disk: &DiskId) -> Result<bool> {
//!     if !cloud.power_state(node).await?.is_stopped_or_gone() {
//!         return Ok(false);
//!     }
//!     // The node may be started again before the detach is sent.
//!     cloud.detach(node, disk, &DetachOptions::default().only_if_stopped(true)).await?;
//!     Ok(true)
//! }
//! ```
//!
//! The feature `serde` makes IDs, statuses, list entries, attachments and errors serialisable.

mod error;
#[cfg(feature = "serde")]
mod error_serde;
mod forward;
mod id;
mod listing;
mod options;
mod provider;
mod provider_ext;
mod secret_store;
mod settings;
mod status;
mod text;
mod transport;

/// The attribute that an implementation of [`VolumeProvider`] needs.
pub use async_trait::async_trait;

pub use error::{Error, ErrorKind, Result};
pub use forward::{LayeredProvider, ProviderLayer};
pub use id::{DiskId, InstanceId};
pub use listing::{ListOptions, ListedDisk, ListedInstance};
pub use options::{AttachOptions, DetachOptions, PowerOffOptions, PowerOnOptions};
pub use provider::{
    Capabilities, Permission, Scope, ShutdownReport, Unsettled, UnsettledPower, VolumeProvider,
};
pub use provider_ext::VolumeProviderExt;
pub use secret_store::SecretStore;
pub use settings::{Network, Tuning};
pub use status::{
    AttachState, AttachedDisk, Attachment, DiskStatus, InstanceStatus, PowerState, Presence,
};
pub use transport::{HttpTransport, ResponseBody, TransportError};
// This is for diskmoor's own crates, and is outside the API promise.
#[doc(hidden)]
pub use text::plain_line;
