//! The attach and detach half of a CSI driver, over any diskmoor provider. It neither provisions
//! nor mounts.
//!
//! [`Controller`] is the logic, in plain Rust types: a driver that has its own generated CSI types
//! calls it from its own handlers. `Server`, behind the default feature `server`, serves it with the
//! Identity service on a Unix socket.
//!
//! ```
//! use std::sync::Arc;
//!
//! use diskmoor_contract::memory::MemoryCloud;
//! use diskmoor_csi::{AccessMode, AccessType, Code, Controller, PublishRequest, VolumeCapability};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), diskmoor_csi::Status> {
//! let cloud = MemoryCloud::default();
//! cloud.add_instance("node-1");
//! cloud.add_instance("node-2");
//! cloud.add_disk("data");
//! let controller = Controller::new(Arc::new(cloud.provider()));
//!
//! let block = VolumeCapability::new(AccessType::Block, AccessMode::SingleNodeWriter);
//! controller.publish(PublishRequest::new("data", "node-1", block.clone())).await?;
//! let refused = controller.publish(PublishRequest::new("data", "node-2", block)).await;
//! assert_eq!(refused.unwrap_err().code(), Code::FailedPrecondition);
//! controller.unpublish("data", "node-1").await?;
//! # Ok(())
//! # }
//! ```

mod capability;
mod controller;
mod jobs;
mod list;
mod page;
mod publish;
mod records;
mod request;
#[cfg(all(unix, feature = "server"))]
mod server;
mod shared;
mod status;
mod unpublish;

pub use capability::{AccessMode, AccessType, ControllerCapability, VolumeCapability};
pub use controller::{Controller, Validation};
pub use page::{ListedVolume, VolumePage};
pub use request::{PublishContext, PublishRequest};
#[cfg(all(unix, feature = "server"))]
pub use server::{DriverName, Endpoint, Server};
pub use status::{Code, Status};
