//! What a program on a Linux VM needs after an attach: the disk's block device, checked, and the
//! VM's own instance ID.
//!
//! The paths in an [`Attachment`](diskmoor_core::Attachment) are udev's links, which can be missing
//! or can lead to another disk. [`Guest`] reads none of them. It asks the kernel what each block
//! device says about itself. It never formats or mounts, and this crate has no cloud SDK.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use diskmoor_core::{AttachOptions, DiskId, Result, VolumeProvider};
//! use diskmoor_node::Guest;
//!
//! async fn attach_here(cloud: &dyn VolumeProvider, disk: &DiskId) -> Result<()> {
//!     let guest = Guest::default();
//!     let me = guest.identify().await?.instance;
//!     let attachment = cloud.attach(&me, disk, &AttachOptions::default()).await?;
//!     let device = guest.wait_for_device(&attachment, Duration::from_secs(60)).await?;
//!     println!("{}", device.path.display());
//!     Ok(())
//! }
//! ```

mod block;
mod device;
mod dmi;
mod evidence;
mod guest;
mod metadata;
mod wanted;

pub use device::Device;
pub use evidence::Evidence;
pub use guest::{Guest, Identity, IdentitySource, METADATA_SERVICE};
