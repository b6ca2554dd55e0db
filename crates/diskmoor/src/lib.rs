//! Attaches disks to virtual machines and detaches them, on AWS, GCE, Azure, OpenStack and vSphere.
//!
//! [`VolumeProvider`] is the whole interface, and its documentation is the contract.
//! [`provider_for`] gives the provider for an ID, configured as that cloud's own tools are, and
//! [`ProviderBuilder`] does the same with settings. [`Scopes`] is one provider over several regions,
//! accounts or clouds.
//!
//! ```no_run
//! use diskmoor::{AttachOptions, DiskId, InstanceId};
//!
//! # async fn run() -> diskmoor::Result<()> {
//! let instance = InstanceId::new("aws:///us-east-1a/i-0123456789abcdef0");
//! let disk = DiskId::new("vol-0123456789abcdef0");
//! let cloud = diskmoor::provider_for(&instance).await?;
//! let attachment = cloud.attach(&instance, &disk, &AttachOptions::default()).await?;
//! println!("{:?}", attachment.device_paths);
//! # Ok(())
//! # }
//! ```
//!
//! # Features
//!
//! None is on by default. `aws`, `gce`, `azure`, `openstack` and `vsphere` each add one provider
//! and a module of that name, whose own builder takes explicit credentials and reads the
//! environment only on request. None compiles another cloud's SDK. `all` is all five.
//!
//! | Feature | Adds |
//! |---|---|
//! | `reconciler` | The module `reconciler`: a controller that keeps disks where you want them |
//! | `csi` | The module `csi`: CSI's attach and detach logic, without gRPC |
//! | `node` | The module `node`: finds an attachment's block device, and tells which instance this is |
//! | `memory` | The module `memory`: a cloud in memory, for tests |
//! | `serde` | `Serialize` and `Deserialize` for IDs, statuses, attachments, errors, publications and events |
//!
//! # Each cloud's own builder
//!
//! | Method | Of |
//! |---|---|
//! | `from_env`, `endpoint`, `network`, `transport`, `tuning`, `pin_account`, `pin_region`, `build` | All five |
//! | `from_file` | Azure, OpenStack and vSphere, which have a config file |
//! | `credentials`, `credentials_source` | AWS, OpenStack and vSphere, which take a key or a login |
//! | `token`, `token_file`, `token_source` | GCE and Azure, which take a bearer token |
//!
//! # Your own HTTP client
//!
//! Every builder's `transport` method takes an [`HttpTransport`], which then carries the provider's
//! requests: through your program's client, through a tunnel, or to a mock in a test.

mod builder;
mod cloud;
#[allow(unreachable_patterns, unused, reason = "what is used depends on the features")]
mod providers;
mod scopes;

pub use builder::{ProviderBuilder, provider_for};
pub use cloud::Cloud;
#[cfg(feature = "aws")]
pub use diskmoor_aws as aws;
#[cfg(feature = "azure")]
pub use diskmoor_azure as azure;
#[cfg(feature = "memory")]
pub use diskmoor_contract::memory;
pub use diskmoor_core::*;
#[cfg(feature = "csi")]
pub use diskmoor_csi as csi;
#[cfg(feature = "gce")]
pub use diskmoor_gce as gce;
#[cfg(feature = "node")]
pub use diskmoor_node as node;
#[cfg(feature = "openstack")]
pub use diskmoor_openstack as openstack;
#[cfg(feature = "reconciler")]
pub use diskmoor_reconciler as reconciler;
#[cfg(feature = "vsphere")]
pub use diskmoor_vsphere as vsphere;
pub use scopes::Scopes;
