//! Attaches and detaches vSphere virtual disks: VMDKs by path, and first class disks by ID.
//!
//! ```no_run
//! use diskmoor_core::{AttachOptions, VolumeProvider};
//! use diskmoor_vsphere::{Credentials, Vsphere};
//!
//! # async fn example() -> diskmoor_core::Result<()> {
//! let vsphere = Vsphere::builder()
//!     .endpoint("https://vcenter.example.com")
//!     .credentials(Credentials::password("k8s@vsphere.local", "secret"))
//!     .build()
//!     .await?;
//! let vm = "vsphere://4220824e-c2eb-ed46-47db-8e5746f5bde4".into();
//! let disk = "[datastore1] kubevols/db.vmdk".into();
//! let attachment = vsphere.attach(&vm, &disk, &AttachOptions::default()).await?;
//! println!("{:?}", attachment.device_paths);
//! // Logs out. vCenter has room for only so many sessions.
//! vsphere.shutdown(std::time::Duration::from_secs(30)).await;
//! # Ok(()) }
//! ```

mod admit;
mod auth;
mod builder;
mod client;
mod config;
mod credentials;
mod driver;
mod error;
mod id;
mod inventory;
mod operation;
mod power;
mod quota;
mod rest;
mod session;
mod slots;
mod soap;
mod transport;
mod view;
mod wire;
mod write;

pub use builder::{Vsphere, VsphereBuilder};
pub use credentials::Credentials;
