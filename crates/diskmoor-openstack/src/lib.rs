//! Attaches and detaches OpenStack Cinder volumes, through Nova.
//!
//! Servers and volumes are named by UUID, or a server by its Kubernetes `providerID`. Nova and
//! Cinder keep separate records, and every answer about a volume rests on both.
//!
//! ```no_run
//! use diskmoor_core::{AttachOptions, VolumeProvider};
//! use diskmoor_openstack::OpenStackBuilder;
//!
//! # async fn example() -> diskmoor_core::Result<()> {
//! let cloud = OpenStackBuilder::from_env()?.pin_account("databases").build().await?;
//! let server = "openstack:///0b7e5d1c-42aa-4c6f-9d10-5f3e8a7b6c21".into();
//! let volume = "93c1f7a0-6d2e-4b58-8a47-1e0c9b5d3f62".into();
//! let attachment = cloud.attach(&server, &volume, &AttachOptions::default()).await?;
//! println!("look for it at {:?}", attachment.device_paths);
//! # Ok(())
//! # }
//! ```

mod admit;
mod auth;
mod builder;
mod certificates;
mod client;
mod config;
mod credentials;
mod driver;
mod endpoints;
mod error;
mod id;
mod inventory;
mod listing;
mod operation;
mod power;
mod quota;
mod service;
mod transport;
mod view;
mod wire;
mod write;

pub use builder::{OpenStack, OpenStackBuilder};
pub use credentials::Credentials;
