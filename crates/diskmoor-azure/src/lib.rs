//! Attaches and detaches Azure managed disks, on standalone VMs and on the members of Flexible and
//! Uniform scale sets.
//!
//! ```no_run
//! use diskmoor_azure::AzureBuilder;
//! use diskmoor_core::{AttachOptions, VolumeProvider};
//!
//! # async fn example() -> diskmoor_core::Result<()> {
//! let azure = AzureBuilder::from_env()?.build().await?;
//! let compute = "/subscriptions/0000/resourceGroups/shop/providers/Microsoft.Compute";
//! let vm = format!("{compute}/virtualMachines/db-1").into();
//! let disk = format!("{compute}/disks/orders").into();
//! let options = AttachOptions::default().setting("cachingMode", "None");
//! println!("LUN {:?}", azure.attach(&vm, &disk, &options).await?.lun);
//! # Ok(())
//! # }
//! ```
//!
//! | Attach setting | Values |
//! |---|---|
//! | `cachingMode` | `None`, `ReadOnly` or `ReadWrite`. The default is `ReadOnly`, or `None` for a disk that allows no other |
//! | `excludeLuns` | LUNs not to give to this disk, such as `0,4-7` |

mod admit;
mod auth;
mod builder;
mod client;
mod cloud;
mod config;
mod driver;
mod error;
mod id;
mod inventory;
mod listing;
mod operation;
mod power;
mod quota;
mod resolve;
mod settings;
mod transport;
mod updates;
mod view;
mod wire;
mod write;

pub use builder::{Azure, AzureBuilder};
