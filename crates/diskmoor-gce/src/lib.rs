//! Attaches and detaches Google Compute Engine disks: zonal and regional, Persistent Disk and
//! Hyperdisk.
//!
//! ```no_run
//! use diskmoor_core::{AttachOptions, VolumeProvider};
//! use diskmoor_gce::GceBuilder;
//!
//! # async fn example() -> diskmoor_core::Result<()> {
//! let gce = GceBuilder::from_env()?.build().await?;
//! let instance = "gce://shop/us-central1-a/db-1".into();
//! let disk = "projects/shop/zones/us-central1-a/disks/orders".into();
//! let attachment = gce.attach(&instance, &disk, &AttachOptions::default()).await?;
//! assert_eq!(attachment.device_paths[0], "/dev/disk/by-id/google-orders");
//! # Ok(())
//! # }
//! ```

mod admit;
mod alias;
mod auth;
mod builder;
mod client;
mod config;
mod credentials;
mod driver;
mod error;
mod id;
mod inventory;
mod listing;
mod operation;
mod power;
mod quota;
mod resolve;
mod view;
mod wire;

pub use builder::{Gce, GceBuilder};
