//! An in-memory cloud and its provider, for testing code that takes a
//! [`VolumeProvider`](diskmoor_core::VolumeProvider).
//!
//! The provider runs on the same engine as the real ones, and passes the contract suite. The cloud
//! does no I/O and reads only Tokio's clock, so on a paused clock a seed decides everything.
//!
//! ```
//! use diskmoor_contract::memory::MemoryCloud;
//! use diskmoor_core::{AttachOptions, ErrorKind, VolumeProvider};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> diskmoor_core::Result<()> {
//! let cloud = MemoryCloud::default();
//! let (first, second) = (cloud.add_instance("node-1"), cloud.add_instance("node-2"));
//! let disk = cloud.add_disk("data");
//!
//! let provider = cloud.provider();
//! provider.attach(&first, &disk, &AttachOptions::default()).await?;
//! let refused = provider.attach(&second, &disk, &AttachOptions::default()).await.unwrap_err();
//! assert_eq!(refused.kind(), ErrorKind::AttachedElsewhere);
//! assert!(cloud.holders(&disk).contains_key(&first));
//! # Ok(())
//! # }
//! ```

mod cloud;
mod driver;
mod power;
mod provider;
mod rig;
mod settings;
mod world;
mod writes;

pub use cloud::MemoryCloud;
pub use provider::MemoryProvider;
pub use rig::MemoryRig;
pub use settings::MemorySettings;
pub use writes::{Action, PowerWrite, Write};

#[doc(no_inline)]
pub use crate::Fault;
