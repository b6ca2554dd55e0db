//! The trait, IDs, states and error of diskmoor.
//!
//! [`VolumeProvider`] is the whole interface, and its documentation is the contract that every
//! provider keeps. This crate knows no cloud and does no I/O. Most programs use it through the
//! `diskmoor` crate; depend on it directly to write a provider, or code that takes any provider.

mod error;
mod id;
mod options;
mod provider;
mod settings;
mod status;

/// The attribute that an implementation of [`VolumeProvider`] needs.
pub use async_trait::async_trait;

pub use error::{Error, ErrorKind, Result};
pub use id::{DiskId, InstanceId};
pub use options::{AttachOptions, DetachOptions};
pub use provider::{Capabilities, Scope, ShutdownReport, Unsettled, VolumeProvider};
pub use settings::{Network, Tuning};
pub use status::{
    AttachState, AttachedDisk, Attachment, DiskStatus, InstanceStatus, PowerState, Presence,
};
